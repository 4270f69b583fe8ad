"""Writing a model in another format."""

import logging
from copy import deepcopy
from pathlib import Path
from typing import Literal

from limitflow.engine import LoadedModel
from limitflow.formats.histfactory_xml.writer import write_xml
from limitflow.formats.hs3.writer import to_hs3
from limitflow.formats.pyhf.readable import readable_json
from limitflow.formats.pyhf.writer import write_workspace
from limitflow.formats.root.to_root import RootModel
from limitflow.foundation.errors import InputError
from limitflow.foundation.files import write_file
from limitflow.foundation.options import OutputFile, public
from limitflow.results.checks import Converted


@public
def convert(
    model: LoadedModel, *, to: Literal["pyhf", "xml", "hs3"] = "pyhf", output: OutputFile = None
) -> Converted:
    """Write one signal point in another format.

    Parameters
    ----------
    to
        The format. XML is several files, so it needs an output: the top-level file, or a folder.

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
    if to == "pyhf":
        document = deepcopy(write_workspace(model.specification))
    else:
        translated = RootModel(model.specification, model.layout)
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
