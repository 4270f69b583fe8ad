"""One HistFactory channel file as samples."""

import xml.etree.ElementTree as ET
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from limitflow.formats.histfactory_xml.elements import locate
from limitflow.formats.root.from_root import (
    ALPHA,
    SampleDraft,
    add_bin_factors,
    gamma_names,
    relative_errors,
    shared_errors,
)
from limitflow.formats.root.histogram_files import Histogram, RootFiles
from limitflow.formats.translation import Translation, note_flow
from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import InputError
from limitflow.model.modifiers import Histosys, Lumi, Modifier, Normfactor, Normsys, Shapefactor
from limitflow.model.specification import Sample
from limitflow.model.template_modifiers import whole_counts

_ROOT_THRESHOLD = 0.05


@dataclass(slots=True)
class XmlChannel:
    element: ET.Element
    top: Path
    files: RootFiles
    translation: Translation
    binning: Histogram | None = None  # the first histogram
    observed: list[float] | None = None
    histograms: dict[str, Histogram] = field(default_factory=dict)  # by origin
    paths: dict[str, Path] = field(default_factory=dict)  # by what the XML calls them
    gammas: set[str] = field(default_factory=set)  # ROOT's names of its constrained per-bin factors
    errors: dict[ET.Element, Floats] = field(default_factory=dict)  # relative if of a ShapeSys

    @property
    def name(self) -> str:
        return self.element.attrib["Name"]

    def find_histograms(self, *, is_blind: bool) -> None:
        """Read and check every histogram, and leave its origin as its name in the element."""
        with self.translation.catching(f"channel '{self.name}'"):
            if not is_blind:
                self._read_data()
        for sample in self.element.iter("Sample"):
            place = f"channel '{self.name}', sample '{sample.get('Name')}'"
            sample.attrib.setdefault("NormalizeByTheory", "True")
            with self.translation.catching(place):
                note_flow(nominal := self._read(sample, self.element), self.translation)
                for part in sample:
                    with self.translation.catching(place):
                        self._find_part(part, sample, nominal)

    def samples(self, constant: Collection[str], lumi: float) -> list[Sample]:
        """Return the samples. `constant` holds ROOT's names of the parameters that are fixed."""
        samples = []
        carriers: dict[str, list[tuple[SampleDraft, ET.Element]]] = {}  # by name, "" for the StatError
        for element in self.element.iter("Sample"):
            # ROOT multiplies every sample by the luminosity. NormalizeByTheory decides on its uncertainty.
            scale = 1.0 if element.get("NormalizeByTheory") == "True" else lumi
            modifiers = [modifier.times(scale) for modifier in self._modifiers(element)]
            samples.append(SampleDraft(element.attrib["Name"], scale * self._values(element), modifiers))
            for part in (part for part in element if part in self.errors):
                carriers.setdefault(part.get("Name", ""), []).append((samples[-1], part))
                self.errors[part] = self.errors[part] * (scale if part.tag == "StatError" else 1.0)
        for name, pairs in carriers.items():
            users, parts = [sample for sample, _ in pairs], [part for _, part in pairs]
            if name:
                relative = self.errors[parts[0]] * self._floating(name, constant)
                errors = shared_errors(np.array([sample.nominal for sample in users]), relative)
                poisson = parts[0].get("ConstraintType") == "Poisson"
                add_bin_factors(name, users, errors, poisson=poisson, translation=self.translation)
            else:
                self._add_statistics(users, np.array([self.errors[part] for part in parts]), constant)
        return [Sample(*sample) for sample in samples]

    def _modifiers(self, sample: ET.Element) -> Iterator[Modifier]:
        """Yield all but the constrained per-bin factors."""
        if sample.get("NormalizeByTheory") == "True":
            yield Lumi("lumi")
        for part in sample:
            name = part.get("Name", "")
            match part.tag:
                case "OverallSys":
                    yield Normsys(name, float(part.attrib["High"]), float(part.attrib["Low"]))
                case "HistoSys":
                    yield Histosys(name, self._values(part, "High"), self._values(part, "Low"))
                case "NormFactor":
                    yield Normfactor(name)
                case "ShapeFactor":
                    yield Shapefactor(name)

    def _values(self, element: ET.Element, side: str = "") -> Floats:
        return self.histograms[element.attrib[f"HistoName{side}"]].values

    def _read_data(self) -> None:
        data = next((data for data in self.element.iter("Data") if not data.get("Name")), None)
        if data is None or not data.get("HistoName", self.element.get("HistoName")):
            raise InputError(f"it has no <Data>. Add it, or give --blind {self.name} for expected results.")
        note_flow(histogram := self._read(data, self.element), self.translation)
        self.observed = whole_counts(histogram.values).tolist()

    def _find_part(self, part: ET.Element, sample: ET.Element, nominal: Histogram) -> None:
        # What a part leaves open, ROOT takes from the channel and not from the sample.
        file = self.element.get("InputFile") or sample.get("InputFile", "")
        above = ET.Element(
            "", InputFile=part.get("InputFile", file), HistoPath=self.element.get("HistoPath", "")
        )
        if part.tag == "HistoSys":
            self._read(part, above, "High")
            self._read(part, above, "Low")
        elif part.tag == "ShapeSys":
            self.errors[part] = self._read(part, above).values
        elif part.get("Activate") == "True" and part.get("HistoName"):
            self.errors[part] = np.abs(self._read(part, above).values * nominal.values)
        elif part.get("Activate") == "True":
            self.errors[part] = np.sqrt(np.abs(nominal.variances))
        if part.tag in ("HistoSys", "OverallSys"):
            part.set("Name", ALPHA + part.attrib["Name"])

    def _read(self, element: ET.Element, above: ET.Element, side: str = "") -> Histogram:
        file = element.get(f"HistoFile{side}") or element.get("InputFile") or above.get("InputFile")
        folder = element.get(f"HistoPath{side}", above.get("HistoPath", ""))
        name = element.get(f"HistoName{side}") or above.get("HistoName")
        if not file or not name:
            raise InputError(f"<{element.tag}> names no histogram. Give it InputFile and HistoName.")
        path = self.paths.get(file) or self.paths.setdefault(file, locate(file, self.top, self.translation))
        name = "/".join(filter(None, f"{folder}/{name}".split("/")))
        histogram = self.files.read(path, name)
        self.binning = self.binning or histogram
        if histogram.contents.shape != self.binning.contents.shape:  # ROOT goes by bin number
            histogram.check_same_bins(self.binning)
        element.set(f"HistoName{side}", histogram.origin)
        self.histograms[histogram.origin] = histogram
        return histogram

    def _add_statistics(self, samples: list[SampleDraft], errors: Floats, constant: Collection[str]) -> None:
        name, config = f"staterror_{self.name}", self.element.find("StatErrorConfig")
        relative = relative_errors(np.array([sample.nominal for sample in samples]), errors)
        threshold = 0.0 if config is None else float(config.get("RelErrorThreshold", _ROOT_THRESHOLD))
        if config is None:
            change = "Without <StatErrorConfig>, MC errors are Gaussian, and kept below ROOT's default of 5%"
            self.translation.note(change, name)
        elif ((relative > 0) & (relative < threshold)).any():
            self.translation.note(f"MC errors below RelErrorThreshold = {threshold:g} are left out", name)
        kept = ((relative >= threshold) | (relative == 0)) & self._floating(f"stat_{self.name}", constant)
        poisson = config is not None and config.get("ConstraintType") == "Poisson"
        add_bin_factors(name, samples, errors * kept, poisson=poisson, translation=self.translation)

    def _floating(self, stem: str, constant: Collection[str]) -> list[bool]:
        names = gamma_names(stem, *(len(edges) - 1 for edges in (self.binning.edges if self.binning else ())))
        self.gammas.update(names)
        return [name not in constant for name in names]
