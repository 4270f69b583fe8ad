"""Writing a model in another format."""

import logging
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Literal

from limitflow.engine import LoadedModel, Model
from limitflow.formats.histfactory_xml.writer import write_xml
from limitflow.formats.hs3.as_formulas import as_formulas
from limitflow.formats.hs3.writer import to_hs3
from limitflow.formats.pyhf.nearest import nearest_plain
from limitflow.formats.pyhf.readable import readable_json
from limitflow.formats.pyhf.writer import is_plain, write_workspace
from limitflow.formats.root.to_root import RootModel
from limitflow.foundation.errors import ComputationError, InputError
from limitflow.foundation.files import write_file
from limitflow.foundation.options import OutputFile, public
from limitflow.foundation.problems import Problems, some
from limitflow.inference.limits import limit
from limitflow.model.assembly import assemble
from limitflow.model.edits import drop_channels
from limitflow.model.modifiers import Staterror
from limitflow.model.sample_arrays import Morphing
from limitflow.model.specification import Specification
from limitflow.results.checks import Converted


@public
def convert(
    model: LoadedModel, *, to: Literal["pyhf", "xml", "hs3", "limitflow"] = "pyhf", output: OutputFile = None
) -> Converted:
    """Write one signal point in another format.

    Parameters
    ----------
    to
        The format. limitflow is pyhf JSON with any additions that the model needs. That and hs3 are exact.
        pyhf and xml come as near as they can, and say what that does to the limit. xml needs an output.

    Examples
    --------
    >>> convert(load("workspaces/search.json"), to="hs3").document["metadata"]["hs3_version"]
    '0.2'
    """
    path = None if output is None else Path(output)
    notes = [
        f"The counts of the blind channel '{name}' are placeholders. The file says so to limitflow only."
        for name in model.blind
    ]
    document, files = None, []
    if masked := model.specification.masked:
        notes.append(f"The masked channels are left out: {some(masked)}.")
        fitted = drop_channels(model.specification, masked)
        model = model.changed(fitted, assemble(fitted, Problems(model.origin)))
    specification, layout = model.specification, model.layout
    if to == "hs3" and not is_plain(specification):
        specification = as_formulas(specification, layout)
    elif to != "limitflow" and not is_plain(_beyond_root(specification) if to == "xml" else specification):
        specification, changes = nearest_plain(specification, layout)
    if specification is not model.specification:
        layout = assemble(specification, Problems(model.origin))
        notes += [] if to == "hs3" else [*changes, _effect(model, Model(specification, layout))]
    if to in ("pyhf", "limitflow"):
        document = deepcopy(write_workspace(specification))
    else:
        translated = RootModel(specification, layout)
        if to == "hs3":
            document = to_hs3(translated)
        elif path is None:
            raise InputError("XML is several files. Name the top-level one, as in --output model.xml.")
        else:
            files = write_xml(translated, path if path.suffix.lower() == ".xml" else path / "model.xml")
        notes += translated.translation.finish()
    if document is not None and path is not None:
        write_file(path, readable_json(document))
        files = [path]
    for note in notes:
        logging.getLogger("limitflow").warning("%s", note)
    return Converted(to, tuple(map(str, files)), tuple(notes), document=document)


def _beyond_root(model: Specification) -> Specification:
    """Leave out the additions that XML has too: floors at zero, Poisson MC statistics and further POIs."""
    modifiers = model.modifiers()
    settings = {
        name: replace(own, constraint=None) if type(modifiers.get(name)) is Staterror else own
        for name, own in model.parameters.items()
    }
    model = model.with_samples(
        lambda own: replace(own, morphing=Morphing()) if own.morphing == Morphing(0.0) else own
    )
    return replace(model, parameters=settings, pois=model.pois[:1])


def _effect(exact: Model, nearest: Model) -> str:
    """Say how the asymptotic limits change."""
    try:
        before, after = (limit(own, calculator="asymptotic") for own in (exact, nearest))
    except (InputError, ComputationError) as error:
        return f"What that does to the limit is not known: {error}"
    pairs = {
        "observed": (before.observed, after.observed),
        "expected": (before.expected[2], after.expected[2]),
    }
    changes = [
        f"the {name} limit from {a:.4g} to {b:.4g} ({b / a - 1:+.2%})"
        for name, (a, b) in pairs.items()
        if a and b
    ]
    return f"That takes {', and '.join(changes)}." if changes else "What that does to the limit is not known."
