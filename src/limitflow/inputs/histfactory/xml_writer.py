"""A model as HistFactory XML. pyhf writes it, and what pyhf would lose is put back."""

import copy
import xml.etree.ElementTree as ET
from collections import Counter
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from limitflow.errors import InputError
from limitflow.files import replacing, write_file
from limitflow.inputs.histfactory.from_root import ALPHA
from limitflow.inputs.histfactory.to_root import RootModel
from limitflow.workspace.edits import scale_sample
from limitflow.workspace.parameters import FAR

_SCHEMA = "HistFactorySchema.dtd"
_USUAL_BOUNDS = ((-5, 5), (0, np.inf), (1e-10, np.inf))


def write_xml(model: RootModel, path: Path) -> list[Path]:
    """Write the top-level file, and the rest into the folder `<stem>_files` beside it."""
    import pyhf
    import uproot

    measurement = _measurement(model)
    _refuse_shared_factors(model)
    model.translation.raise_errors()
    folder = Path(f"{path.stem}_files")
    histograms = _Histograms(f"./{folder}/histograms.root")
    files = {folder / _SCHEMA: (pyhf.schema.path / _SCHEMA).read_bytes()}
    top = ET.Element("Combination", OutputFilePrefix=f"./{path.stem}")
    if model.blind:  # ROOT refuses any element or attribute that it does not know
        top.append(ET.Comment(f" limitflow blind: {' '.join(model.blind)} "))
    for element, channel in zip(_channels(model, histograms), model.channels, strict=True):
        name = f"channel_{channel['name']}.xml"
        files[folder / name] = _text(_complete(element, channel), _SCHEMA)
        ET.SubElement(top, "Input").text = f"./{folder}/{name}"
    top.append(measurement)
    files[Path(path.name)] = _text(top, f"{quote(str(folder))}/{_SCHEMA}")
    with replacing(path.parent / histograms.file_path) as draft, uproot.recreate(draft) as root:
        root.update(histograms)
    for file, content in files.items():
        write_file(path.parent / file, content)
    return [path.parent / file for file in (*reversed(files), Path(histograms.file_path))]


class _Histograms(dict[str, Any]):
    """Stands in for pyhf's ROOT file, since uproot rewrites its list of keys after each single addition."""

    def __init__(self, file_path: str) -> None:
        self.file_path = file_path


def _channels(model: RootModel, histograms: _Histograms) -> list[ET.Element]:
    from pyhf import writexml

    spec, usual = _for_pyhf(model), writexml._ROOT_DATA_FILE
    writexml._ROOT_DATA_FILE = histograms
    try:
        return [writexml.build_channel(spec, channel, spec["observations"]) for channel in spec["channels"]]
    except KeyError as error:
        raise InputError(
            f"{model.layout.origin}: two histograms get one name ({error}). Rename a sample."
        ) from None
    finally:
        writexml._ROOT_DATA_FILE = usual


def _for_pyhf(model: RootModel) -> dict[str, Any]:
    """Names get an underscore, which `_complete` takes off, since pyhf leaves out anything named lumi."""
    parameters, lumi = model.layout.parameters, _luminosity(model)
    channels = copy.deepcopy(model.channels)
    for channel in channels:
        for index, sample in enumerate(channel["samples"]):
            for modifier in sample["modifiers"]:
                modifier["name"] += "" if modifier["type"] == "lumi" else "_"
            if not _has_lumi(sample):  # ROOT multiplies it by the nominal luminosity all the same
                channel["samples"][index] = scale_sample(sample, 1 / lumi)
    inits, bounds = (
        parameters.inits.tolist(),
        np.column_stack(
            [parameters.lower, np.where(parameters.upper < np.inf, parameters.upper, FAR)]
        ).tolist(),
    )
    factors = [
        {"name": f"{name}_", "inits": [inits[index]], "bounds": [bounds[index]]}
        for name, index in model.variables.items()
        if parameters.kinds[index] == "normfactor"
    ]
    return {
        "channels": channels,
        "observations": [{"name": channel["name"], "data": channel["observed"]} for channel in channels],
        "measurements": [{"name": "", "config": {"poi": "", "parameters": factors}}],
    }


def _complete(element: ET.Element, channel: dict[str, Any]) -> ET.Element:
    """Add the constraints, for which ROOT has other defaults."""
    element.insert(1, ET.Element("StatErrorConfig", RelErrorThreshold="0", ConstraintType="Gaussian"))
    for written, sample in zip(element.iter("Sample"), channel["samples"], strict=True):
        modifiers = (modifier for modifier in sample["modifiers"] if modifier["type"] != "lumi")
        for part, modifier in zip(written, modifiers, strict=True):
            if "Name" in part.attrib:
                part.set("Name", modifier["name"])
            if modifier["type"] == "shapesys" and modifier["constraint"] == "Gauss":
                part.set("ConstraintType", "Gaussian")
    return element


def _measurement(model: RootModel) -> ET.Element:
    parameters, translation = model.layout.parameters, model.translation
    lumi, nominal = model.variables.get("Lumi"), _luminosity(model)
    error = 0.0 if lumi is None else float(parameters.width[lumi]) / nominal
    element = ET.Element("Measurement", Name="measurement", Lumi=str(nominal), LumiRelErr=str(error))
    ET.SubElement(element, "POI").text = model.poi
    samples = (sample for channel in model.channels for sample in channel["samples"])
    for sample in samples if lumi is not None and not parameters.fixed[lumi] else ():
        if not _has_lumi(sample):
            change = "ROOT 6.40 ignores NormalizeByTheory, so unlike in HS3 its luminosity error would act on"
            translation.note(change, sample["name"])
    fixed: dict[float, list[str]] = {1.0: ["Lumi"]} if lumi is None else {}
    for name, index in model.variables.items():
        kind, bounds = parameters.kinds[index], (parameters.lower[index], parameters.upper[index])
        if parameters.fixed[index]:
            fixed.setdefault(float(parameters.inits[index]), []).append(name)
        elif kind in ("normsys", "histosys") and parameters.auxdata[index]:
            message = f"XML cannot hold the 'auxdata' of '{name.removeprefix(ALPHA)}'"
            translation.error("", message, "Convert to hs3, or remove that setting.")
        elif kind not in ("normfactor", "lumi") and bounds not in _USUAL_BOUNDS:
            change = "XML holds no bounds but those of normfactors, so ROOT's apply to"
            translation.note(change, parameters.names[index].partition("[")[0])
    for value, names in fixed.items():
        ET.SubElement(element, "ParamSetting", Val=str(value), Const="True").text = " ".join(names)
    return element


def _has_lumi(sample: dict[str, Any]) -> bool:
    return any(modifier["type"] == "lumi" for modifier in sample["modifiers"])


def _luminosity(model: RootModel) -> float:
    index = model.variables.get("Lumi")
    nominal = 1.0 if index is None else float(model.layout.parameters.auxdata[index])
    if nominal <= 0:
        raise InputError(f"{model.layout.origin}: XML needs a positive luminosity. Correct its 'auxdata'.")
    return nominal


def _refuse_shared_factors(model: RootModel) -> None:
    for channel in model.channels:
        uses = Counter(
            m["name"] for sample in channel["samples"] for m in sample["modifiers"] if m["type"] == "shapesys"
        )
        for name in (name for name, count in uses.items() if count > 1):
            message = f"XML has one shared StatError per channel, and '{name}' is a second"
            model.translation.error(
                f"channel '{channel['name']}'", message, "Convert to hs3, or merge the two."
            )


def _text(element: ET.Element, schema: str) -> bytes:
    ET.indent(element)
    return f'<!DOCTYPE {element.tag} SYSTEM "{schema}">\n{ET.tostring(element, "unicode")}\n'.encode()
