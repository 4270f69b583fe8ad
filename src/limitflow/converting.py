"""Writing a model in another format."""

import logging
import os
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from limitflow.engine.model import Model
from limitflow.errors import InputError, suggest
from limitflow.files import write_file
from limitflow.inputs.histfactory.hs3_writer import to_hs3
from limitflow.inputs.histfactory.to_root import to_root
from limitflow.inputs.histfactory.xml_writer import write_xml
from limitflow.results import OPTIONAL, Result, Rows
from limitflow.workspace.readable import readable_json

FORMATS = ("pyhf", "xml", "hs3")


@dataclass(frozen=True, repr=False)
class Converted(Result):
    to: str
    files: tuple[str, ...]  # those written, the main one first
    notes: tuple[str, ...]  # what the format changes or cannot hold
    document: dict[str, Any] | None = field(default=None, metadata=OPTIONAL)  # the JSON of pyhf and hs3

    def rows(self) -> Rows:
        return [("to", self.to), *(("wrote", file) for file in self.files)]


def convert(model: Model, *, to: str = "pyhf", output: str | os.PathLike[str] | None = None) -> Converted:
    """Return a model as a pyhf workspace or HS3, and write it to `output` if that is given.

    XML is several files, so it needs `output`: the top-level file, or a folder for `model.xml`.
    """
    if to not in FORMATS:
        raise InputError(f"There is no format '{to}'. {suggest(to, FORMATS)}")
    path = None if output is None else Path(output)
    notes = [
        f"The counts of the blind channel '{name}' are placeholders. The file says so to limitflow only."
        for name in model.blind
    ]
    document, files = None, []
    if to == "pyhf":
        document = deepcopy(model.workspace)
    else:
        translated = to_root(model.workspace, model.layout)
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
    return Converted(to, tuple(map(str, files)), tuple(notes), document)
