"""The filled histograms, kept as one ROOT file for each file of events.

A histogram's name ends in a digest of what was asked, and of the state of that file. So whatever is found
under the right name is up to date.
"""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import numpy as np

from limitflow.building.trees.filling import fill_file
from limitflow.building.trees.requests import Request
from limitflow.formats.root.histogram_files import RootFiles
from limitflow.foundation.arrays import Floats
from limitflow.foundation.digests import digest
from limitflow.foundation.errors import InputError
from limitflow.foundation.files import file_name, from_here, keep_file, note_stamp, witnessed

#: Raise it when the same request gets another answer.
_VERSION = 1


def filled(
    path: Path, requests: Collection[Request], store: Path | None, *, keep: bool = False
) -> dict[Request, Floats]:
    """Return the answers of `fill_file`, from the store where it has them. `keep` updates the store."""
    stamp = note_stamp(path)
    if store is None:
        return fill_file(path, requests)
    target = store / f"{file_name(path.stem)}_{digest(str(from_here(path.absolute())))[:8]}.root"
    keys = {own: digest([_VERSION, stamp, repr(own)])[:16] for own in requests}
    names = {own: f"{own.label}_{key}" for own, key in keys.items()}
    stored, stored_names = _stored(target, set(keys.values()))
    missing = [own for own in requests if keys[own] not in stored]
    answers = {own: stored[key] for own, key in keys.items() if key in stored}
    answers |= fill_file(path, missing) if missing else {}
    if keep and (missing or stored_names != set(names.values())):
        from limitflow.formats.root.writing import write_histograms

        contents = {
            name: (np.array(own.edges), answers[own][0], answers[own][1]) for own, name in names.items()
        }
        write_histograms(target, contents)
    elif keep:
        keep_file(target)
    return answers


def _stored(path: Path, keys: set[str]) -> tuple[dict[str, Floats], set[str]]:
    """Return those of these that the file has, and all its names. A damaged file is as good as none."""
    with suppress(InputError), witnessed(None), RootFiles() as files:
        if path.is_file():
            found = {name[-16:]: files.read(path, name) for name in files.names(path) if name[-16:] in keys}
            return {key: np.array([own.contents, own.checked_sumw2()]) for key, own in found.items()}, {
                *files.names(path)
            }
    return {}, set()
