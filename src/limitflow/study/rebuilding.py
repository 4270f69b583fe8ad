"""Bringing a stored study up to date, without ever taking a hand edit from it."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any

import orjson

from limitflow.formats.pyhf.blinding import with_blind_marks
from limitflow.formats.pyhf.documents import Workspace
from limitflow.formats.pyhf.readable import readable_json
from limitflow.formats.pyhf.reader import marked_blind
from limitflow.formats.pyhf.splitting import Entry
from limitflow.foundation.digests import digest
from limitflow.foundation.errors import InputError
from limitflow.foundation.files import note_reading, witnessed, write_file
from limitflow.foundation.problems import some
from limitflow.study.regions import Region, Study
from limitflow.study.store import BACKGROUND, read_stored, stored_documents, stored_files

_RECORD = ".written.json"
_VERSION = 2


@dataclass(frozen=True, slots=True)
class Build:
    """What was last built into a folder. A file with any other content has been edited by hand."""

    version: int = _VERSION
    blind: list[str] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)  # the digest of each
    unfinished: list[list[str]] = field(
        default_factory=list
    )  # names and digests that a killed build had begun

    def wrote(self, name: str, content_digest: str) -> bool:
        return self.files.get(name) == content_digest or [name, content_digest] in self.unfinished


@dataclass(frozen=True, slots=True)
class Update:
    """The changes that a folder needs. Nothing is touched before `apply`."""

    folder: Path
    changes: dict[str, bytes | None]  # None removes the file
    edited: list[Path]
    before: Build
    after: Build

    def study(self) -> Study:
        """Return the study as it will be, hand edits included."""
        return read_stored(
            self.folder, {self.folder / name: content for name, content in self.changes.items()}
        )

    def apply(self) -> None:
        begun = [[name, self.after.files[name]] for name, content in self.changes.items() if content]
        if begun:
            self._record(replace(self.before, unfinished=self.before.unfinished + begun))
        for name, content in self.changes.items():
            if content is None:
                (self.folder / name).unlink()
                with suppress(OSError):
                    for parent in PurePosixPath(name).parents[:-1]:
                        (self.folder / parent).rmdir()
            else:
                write_file(self.folder / name, content)
        if begun or self.after != self.before:
            self._record(self.after)

    def _record(self, build: Build) -> None:
        write_file(self.folder / _RECORD, readable_json(asdict(build)))


def plan_update(study: Study, folder: Path, *, keep_edits: bool = False) -> Update:
    """Find what to write and remove. An edited file is left as it is.

    If a model that it is part of has changed at the source too, that is an error, unless `keep_edits`
    says that the edit is to stand.
    """
    contents = _contents(study)
    fresh = {name: digest(content) for name, content in contents.items()}
    with witnessed(None):  # these are what a build writes, and not what it is made from
        last, on_disk = last_build(folder), _digests_on_disk(folder)
    edited = [
        name
        for name, found in on_disk.items()
        if found != fresh.get(name) and not last.wrote(name, found) and (name in fresh or name in last.files)
    ]
    changed = {name for name in {*last.files, *edited} if last.files.get(name) != fresh.get(name)}
    if edited and last.version == 1:
        for older in _as_first_release(study):
            changed -= {
                name for name, content in _contents(older).items() if last.wrote(name, digest(content))
            }
    if clashes := [folder / name for name in edited if any(_same_model(name, other) for other in changed)]:
        if set(last.blind) != set(study.blind):
            raise InputError(
                f"The blinded channels have changed, and {some(clashes)} was edited by hand. Move the edited "
                "file out of the folder, run again, and repeat the edit on the new file."
            )
        if not keep_edits:
            raise InputError(
                f"{some(clashes)} was edited by hand, and the histograms or source it was built from have "
                "changed too. Nothing was overwritten.\n"
                "To drop the edit, delete the file, or move it out of the folder, and run again.\n"
                "To keep the file as it is, and not take up the changes to it, run "
                "`limitflow build ANALYSIS --keep-edits`."
            )
    stale = [name for name, found in on_disk.items() if name not in fresh and last.wrote(name, found)]
    due = {name: contents[name] for name in fresh if name not in edited and on_disk.get(name) != fresh[name]}
    after = Build(blind=list(study.blind), files=fresh)
    return Update(folder, dict.fromkeys(stale) | due, [folder / name for name in edited], last, after)


def last_build(folder: Path) -> Build:
    """Without a readable record, every file counts as edited, so none is lost."""
    with suppress(OSError, ValueError, TypeError):
        build = Build(**orjson.loads(note_reading(folder / _RECORD).read_bytes()))
        if all(type(getattr(build, key)) is type(empty) for key, empty in asdict(Build()).items()):
            return build
    return Build()


def edited_files(folder: Path) -> list[Path]:
    """Return the files that were changed or added since the last build."""
    last = last_build(folder)
    return [folder / name for name, found in _digests_on_disk(folder).items() if not last.wrote(name, found)]


def _contents(study: Study) -> dict[str, bytes]:
    return {name: readable_json(value).encode() for name, value in stored_documents(study)}


def _digests_on_disk(folder: Path) -> dict[str, str]:
    return {path.relative_to(folder).as_posix(): digest(note_reading(path)) for path in stored_files(folder)}


def _same_model(first: str, second: str) -> bool:
    """Tell whether two files are one and the same, or a background and one of its patches."""
    paths = PurePosixPath(first), PurePosixPath(second)
    return first == second or any(
        a == b.parent.parent / BACKGROUND and b.parent.name == "patches" for a, b in (paths, paths[::-1])
    )


def _as_first_release(study: Study) -> Iterator[Study]:
    """Yield the study in each way in which a build of version 1 may have written it.

    That marked no blind channels, and gave the free factors of analysis.yaml the bounds 0 and 10. From other
    formats, it wrote the keys in another order, and patched the channels from the last to the first.
    """

    def with_settings(workspace: Workspace, change: Callable[[Entry], Entry]) -> Workspace:
        first, *others = workspace["measurements"]
        config = first["config"] | {"parameters": list(map(change, first["config"]["parameters"]))}
        return workspace | {"measurements": [first | {"config": config}, *others]}

    def bounded(entry: Entry) -> Entry:
        is_free = entry.keys() == {"name", "inits"}
        return entry | {"bounds": [[0.0, 10.0]] * len(entry["inits"])} if is_free else entry

    def as_from_xml(entry: Entry) -> Entry:
        return dict.fromkeys(("name", "auxdata", "sigmas")) | entry if entry["name"] == "lumi" else entry

    def backwards(operation: Entry) -> int:
        channel = re.match(r"/channels/(\d+)", operation["path"])
        return -int(channel[1]) if channel else 1

    def forms(region: Region) -> Iterator[Region]:
        plain = (
            with_blind_marks(region.background, ()) if marked_blind(region.background) else region.background
        )
        yield replace(region, source=plain)
        yield replace(region, source=with_settings(plain, bounded))
        reordered = dict.fromkeys(("channels", "observations", "measurements")) | plain
        yield replace(region, source=with_settings(reordered, as_from_xml))
        yield replace(region, source=_lo_before_hi(with_settings(reordered, as_from_xml)))
        points = (replace(point, source=sorted(point.patch, key=backwards)) for point in region.points)
        yield replace(region, source=reordered, points=tuple(points))

    with suppress(LookupError, TypeError, ValueError):  # a faulty workspace is refused later
        for regions in zip(*map(forms, study.regions), strict=True):
            yield replace(study, regions=regions)


def _lo_before_hi(value: Any) -> Any:
    if not isinstance(value, dict):
        return list(map(_lo_before_hi, value)) if isinstance(value, list) else value
    keys = reversed(value) if list(value) in (["hi", "lo"], ["hi_data", "lo_data"]) else value
    return {key: _lo_before_hi(value[key]) for key in keys}
