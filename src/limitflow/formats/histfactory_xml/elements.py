"""HistFactory's XML files: finding them, parsing them and checking their elements."""

import xml.etree.ElementTree as ET
from pathlib import Path, PurePosixPath

from limitflow.formats.translation import Translation
from limitflow.foundation.errors import InputError, suggest
from limitflow.foundation.files import from_here, note_reading, read_file
from limitflow.foundation.size_limits import SizeLimit

_SOURCE = "InputFile HistoPath HistoName"
_VARIED = "InputFile HistoFileHigh HistoPathHigh HistoFileLow HistoPathLow"
_GRAMMAR = {  # required attributes, optional attributes, children
    "Combination": ("", "OutputFilePrefix Mode", "Input Measurement Function"),
    "Input": ("", "", ""),
    "Function": ("Name", "Expression Dependents", ""),
    "Measurement": (
        "Name Lumi LumiRelErr",
        "BinLow BinHigh Mode ExportOnly",
        "POI ParamSetting ConstraintTerm Asimov",
    ),
    "POI": ("", "", ""),
    "ParamSetting": ("", "Val Const", ""),
    "ConstraintTerm": ("Type", "RelativeUncertainty", ""),
    "Asimov": ("", "Name FixParams", ""),
    "Channel": ("Name", _SOURCE, "Data StatErrorConfig Sample"),
    "Data": ("", f"Name {_SOURCE}", ""),
    "StatErrorConfig": ("", "RelErrorThreshold ConstraintType", ""),
    "Sample": (
        "Name",
        f"NormalizeByTheory {_SOURCE}",
        "StatError HistoSys OverallSys ShapeSys NormFactor ShapeFactor HistoFactor",
    ),
    "StatError": ("Activate", f"HistoFile {_SOURCE}", ""),
    "HistoSys": ("Name HistoNameHigh HistoNameLow", _VARIED, ""),
    "HistoFactor": ("Name", f"HistoNameHigh HistoNameLow {_VARIED}", ""),
    "OverallSys": ("Name High Low", "", ""),
    "ShapeSys": ("Name HistoName", "InputFile HistoFile HistoPath ConstraintType", ""),
    "NormFactor": ("Name Val High Low", "Const", ""),
    "ShapeFactor": ("Name", "Const", ""),
}
_NUMBERS = ("Lumi", "LumiRelErr", "Val", "High", "Low", "RelErrorThreshold", "RelativeUncertainty")
_TRUTH = {"true": "True", "false": "False", "1": "True", "0": "False"}
_CHOICES = {
    "Const": _TRUTH,
    "Activate": _TRUTH,
    "NormalizeByTheory": _TRUTH,
    "ConstraintType": {"gaussian": "Gaussian", "gauss": "Gaussian", "poisson": "Poisson", "pois": "Poisson"},
    "Type": {kind.lower(): kind for kind in ("Gaussian", "Gamma", "LogNormal", "Uniform", "NoConstraint")},
}


def parse_xml(path: Path, tag: str, translation: Translation) -> ET.Element:
    """Return a file's top element, with choices such as `true` spelled as in the schema."""
    try:
        top = ET.fromstring(read_file(path, SizeLimit.TEXT_SIZE))
    except (ET.ParseError, LookupError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"{path.name} is not well-formed XML ({error}). Correct it there.") from None
    if top.tag != tag:
        remedy = "Give the top-level file, whose <Input> elements name the channel files."
        raise InputError(f"{path.name} holds <{top.tag}>, where <{tag}> is expected. {remedy}")
    _check(top, path.name if tag == "Channel" else "", translation)
    return top


def _check(element: ET.Element, above: str, translation: Translation) -> None:
    name = f' Name="{element.get("Name")}"' if "Name" in element.attrib else ""
    place = "" if element.tag == "Combination" else f"{above} <{element.tag}{name}>".strip()
    required, optional, children = (names.split() for names in _GRAMMAR[element.tag])
    for key in required:
        if not element.get(key, "").strip():
            translation.error(place, f"the attribute {key} is missing", "Add it.")
    for key, value in element.items():
        if key not in required + optional:
            translation.error(place, f"the attribute {key} is not known", suggest(key, required + optional))
        elif key in _NUMBERS and not _is_number(value):
            translation.error(place, f'{key}="{value}" is not a number', "Write it like 1.05.")
        elif key in _CHOICES:
            element.set(key, _CHOICES[key].get(value.strip().lower(), ""))
            if not element.get(key):
                known = dict.fromkeys(_CHOICES[key].values())
                translation.error(place, f'{key}="{value}" is not known', suggest(value, known))
    for child in element:
        if child.tag in children:
            _check(child, above if element.tag == "Channel" else place, translation)
        else:
            translation.error(place, f"<{child.tag}> does not belong here", suggest(child.tag, children))


def _is_number(text: str) -> bool:
    try:
        return abs(float(text)) < 1e30
    except ValueError:
        return False


def locate(written: str, top: Path, translation: Translation) -> Path:
    """Find a file that the XML names.

    ROOT takes paths from the folder it runs in, which is that of the top-level file or one a little above.
    If the analysis has moved, the end of the path is looked for in the nearest two.
    """
    path = PurePosixPath(written.strip())
    folders = [*map(from_here, top.absolute().parents[:4]), Path()]
    for start in range(len(path.parts)):
        for folder in folders[: 2 if start else None]:
            if (found := note_reading(folder.joinpath(*path.parts[start:]))).is_file():
                if start:
                    translation.note("Files have moved, and are read from", str(found))
                return found
    return top.parent / path
