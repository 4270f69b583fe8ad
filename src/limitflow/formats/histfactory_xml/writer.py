"""A model as HistFactory XML."""

import xml.etree.ElementTree as ET
from collections.abc import Iterator
from math import inf
from pathlib import Path
from urllib.parse import quote

import numpy as np

from limitflow.formats.root.to_root import RootChannel, RootModel, RootModifier, RootSample
from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import InputError
from limitflow.foundation.files import write_file
from limitflow.foundation.problems import repeated
from limitflow.model.modifiers import (
    Histosys,
    Lumi,
    Normfactor,
    Normsys,
    Numbers,
    Shapefactor,
    Shapesys,
    Staterror,
)

_SCHEMA = "HistFactorySchema.dtd"
#: ROOT scales every sample by the luminosity, and this factor undoes that. pyhf takes it for a fixed 1.
_WITHOUT_LUMI = "without_Lumi"
_USUAL_BOUNDS = ((-5, 5), (0, np.inf), (1e-10, np.inf))


def write_xml(model: RootModel, path: Path) -> list[Path]:
    """Write the top-level file, and the rest into the folder `<stem>_files` beside it."""
    import pyhf

    from limitflow.formats.root.writing import write_histograms

    measurement = _measurement(model)
    _refuse_shared_factors(model)
    model.translation.raise_errors()
    folder = Path(f"{path.stem}_files")
    writer = _ChannelWriter(model, f"./{folder}/histograms.root")
    files = {folder / _SCHEMA: (pyhf.schema.path / _SCHEMA).read_bytes()}
    top = ET.Element("Combination", OutputFilePrefix=f"./{path.stem}")
    if model.blind:  # ROOT refuses any element or attribute that it does not know
        top.append(ET.Comment(f" limitflow blind: {' '.join(model.blind)} "))
    for channel in model.channels:
        name = f"channel_{channel.name}.xml"
        files[folder / name] = _text(writer.channel(channel), _SCHEMA)
        ET.SubElement(top, "Input").text = f"./{folder}/{name}"
    if any(not _has_lumi(sample) for channel in model.channels for sample in channel.samples) and _lumi_moves(
        model
    ):
        nominal = _luminosity(model)
        dependents = f"Lumi[{nominal},0,{10 * nominal}]"
        ET.SubElement(
            top, "Function", Name=_WITHOUT_LUMI, Expression=f"{nominal}/Lumi", Dependents=dependents
        )
        ET.SubElement(measurement, "ParamSetting", Const="True").text = _WITHOUT_LUMI
    top.append(measurement)
    files[Path(path.name)] = _text(top, f"{quote(str(folder))}/{_SCHEMA}")
    write_histograms(path.parent / writer.file, writer.histograms)
    for file, content in files.items():
        write_file(path.parent / file, content)
    return [path.parent / file for file in (*reversed(files), Path(writer.file))]


class _ChannelWriter:
    """Makes the element of each channel, and collects the histograms that they name."""

    def __init__(self, model: RootModel, file: str) -> None:
        self.model, self.file = model, file
        self.histograms: dict[str, tuple[Floats, Floats, Floats]] = {}

    def channel(self, channel: RootChannel) -> ET.Element:
        element, stem = ET.Element("Channel", Name=channel.name, InputFile=self.file), f"hist{channel.name}"
        ET.SubElement(
            element, "Data", HistoName=self._add(f"{stem}_data", channel.observed), InputFile=self.file
        )
        kind = "Poisson" if channel.has_poisson_statistics else "Gaussian"
        ET.SubElement(element, "StatErrorConfig", RelErrorThreshold="0", ConstraintType=kind)
        for sample in channel.samples:
            # ROOT multiplies every sample by the nominal luminosity, even one without its uncertainty.
            scale = 1.0 if _has_lumi(sample) else 1 / _luminosity(self.model)
            name = self._add(f"{stem}_{sample.name}", scale * sample.nominal)
            attributes = {
                "HistoName": name,
                "InputFile": self.file,
                "NormalizeByTheory": str(_has_lumi(sample)),
            }
            written = ET.SubElement(element, "Sample", {"Name": sample.name, **attributes})
            if not _has_lumi(sample) and _lumi_moves(self.model):
                ET.SubElement(written, "NormFactor", Name=_WITHOUT_LUMI, Val="1", Low="0", High="2")
            for entry in sample.modifiers:
                written.extend(self._parts(entry, sample, scale, f"{name}_{entry.modifier.name}"))
        return element

    def _parts(
        self, entry: RootModifier, sample: RootSample, scale: float, stem: str
    ) -> Iterator[ET.Element]:
        name, index = entry.modifier.name, self.model.variables[entry.variables[0]]
        match entry.modifier.times(scale):
            case Normfactor():
                start, low, high = map(
                    str, (self.model.layout.parameters.inits[index], *self.model.bounds(index))
                )
                yield ET.Element("NormFactor", Name=name, Val=start, Low=low, High=high)
            case Normsys(up=up, down=down):
                yield ET.Element("OverallSys", Name=name, High=str(up), Low=str(down))
            case Histosys(up=highs, down=lows):
                low, high = self._add(f"{stem}_Low", lows), self._add(f"{stem}_High", highs)
                yield ET.Element("HistoSys", Name=name, HistoNameLow=low, HistoNameHigh=high)
            case Shapefactor():
                yield ET.Element("ShapeFactor", Name=name)
            case Staterror(errors=errors):
                relative = self._add(
                    stem, np.divide(errors, np.where(sample.nominal, scale * sample.nominal, inf))
                )
                yield ET.Element("StatError", Activate="True", HistoName=relative)
            case Shapesys():
                kind, relative = (
                    "Poisson" if entry.is_poisson else "Gaussian",
                    self._add(stem, entry.relative_errors),
                )
                yield ET.Element("ShapeSys", Name=name, ConstraintType=kind, HistoName=relative)

    def _add(self, name: str, values: Numbers) -> str:
        while name in self.histograms:
            name += "_"
        self.histograms[name] = np.arange(len(values) + 1.0), np.asarray(values), np.zeros(len(values))
        return name


def _measurement(model: RootModel) -> ET.Element:
    parameters, translation = model.layout.parameters, model.translation
    lumi, nominal = model.variables.get("Lumi"), _luminosity(model)
    error = 0.0 if lumi is None else float(model.layout.constraints.width[lumi]) / nominal
    element = ET.Element("Measurement", Name="measurement", Lumi=str(nominal), LumiRelErr=str(error))
    ET.SubElement(element, "POI").text = " ".join(model.pois)
    centres = model.layout.constraints.estimates()[0]
    fixed: dict[float, list[str]] = {1.0: ["Lumi"]} if lumi is None else {}
    for name, index in model.variables.items():
        kind, bounds = parameters.kinds[index], (parameters.lower[index], parameters.upper[index])
        if parameters.fixed[index]:
            fixed.setdefault(float(parameters.inits[index]), []).append(name)
        elif kind not in ("normfactor", "shapefactor", "lumi") and not np.isclose(
            centres[index], kind not in ("normsys", "histosys")
        ):
            message = f"XML cannot hold the 'auxdata' of '{parameters.stems[index]}'"
            translation.error("", message, "Convert to hs3, or remove that setting.")
        elif kind not in ("normfactor", "lumi") and bounds not in _USUAL_BOUNDS:
            change = "XML holds no bounds but those of normfactors, so ROOT's apply to"
            translation.note(change, parameters.names[index].partition("[")[0])
    for value, names in fixed.items():
        ET.SubElement(element, "ParamSetting", Val=str(value), Const="True").text = " ".join(names)
    return element


def _lumi_moves(model: RootModel) -> bool:
    index, parameters = model.variables.get("Lumi"), model.layout.parameters
    return index is not None and not (
        parameters.fixed[index] and parameters.inits[index] == _luminosity(model)
    )


def _has_lumi(sample: RootSample) -> bool:
    return any(isinstance(entry.modifier, Lumi) for entry in sample.modifiers)


def _luminosity(model: RootModel) -> float:
    index = model.variables.get("Lumi")
    nominal = 1.0 if index is None else float(model.layout.constraints.auxdata[index])
    if nominal <= 0:
        raise InputError(f"{model.layout.origin}: XML needs a positive luminosity. Correct its 'auxdata'.")
    return nominal


def _refuse_shared_factors(model: RootModel) -> None:
    for channel in model.channels:
        modifiers = (entry.modifier for sample in channel.samples for entry in sample.modifiers)
        for name in repeated(modifier.name for modifier in modifiers if isinstance(modifier, Shapesys)):
            message = f"XML has one shared StatError per channel, and '{name}' is a second"
            model.translation.error(f"channel '{channel.name}'", message, "Convert to hs3, or merge the two.")


def _text(element: ET.Element, schema: str) -> bytes:
    ET.indent(element)
    return f'<!DOCTYPE {element.tag} SYSTEM "{schema}">\n{ET.tostring(element, "unicode")}\n'.encode()
