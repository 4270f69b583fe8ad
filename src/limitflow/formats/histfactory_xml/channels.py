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
    factors_with_errors,
    gamma_names,
    is_beyond_pyhf,
    relative_errors,
    shared_errors,
)
from limitflow.formats.root.histogram_files import Histogram, RootFiles
from limitflow.formats.translation import Translation, note_flow
from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import InputError
from limitflow.model.modifiers import Histosys, Lumi, Modifier, Normfactor, Normsys, Shapefactor
from limitflow.model.specification import Parameter, Sample
from limitflow.model.template_modifiers import whole_counts

_ROOT_THRESHOLD = 0.05
_FILE_IN_PATH = "A HistoPath names another file than InputFile. ROOT reads it only if it is open already"
_ALWAYS_LUMINOSITY = 'As in ROOT, the luminosity scales these in spite of NormalizeByTheory="False"'


@dataclass(slots=True)
class XmlChannel:
    element: ET.Element
    top: Path
    files: RootFiles
    translation: Translation
    settings: dict[str, Parameter]  # of the per-bin factors of all channels
    shared: Collection[str]  # the ShapeSys that several channels have
    binning: Histogram | None = None  # the first histogram
    observed: list[float] | None = None
    histograms: dict[str, Histogram] = field(default_factory=dict)  # by origin
    paths: dict[str, Path] = field(default_factory=dict)  # by what the XML calls them
    gammas: set[str] = field(default_factory=set)  # ROOT's names of its constrained per-bin factors
    free_gammas: dict[str, list[str]] = field(default_factory=dict)  # and of its ShapeFactors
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
            if sample.get("NormalizeByTheory") == "False":
                self.translation.note(_ALWAYS_LUMINOSITY, sample.attrib["Name"])
            above = ET.Element("", self.element.attrib | sample.attrib)
            with self.translation.catching(place):
                note_flow(nominal := self._read(sample, above), self.translation)
                for part in sample:
                    with self.translation.catching(place):
                        self._find_part(part, above, nominal)

    def samples(self, constant: Collection[str]) -> list[Sample]:
        """Return the samples. `constant` holds ROOT's names of the parameters that are fixed."""
        samples = []
        carriers: dict[str, list[tuple[SampleDraft, ET.Element]]] = {}  # by name, "" for the StatError
        for element in self.element.iter("Sample"):
            samples.append(
                SampleDraft(element.attrib["Name"], self._values(element), [*self._modifiers(element)])
            )
            for part in (part for part in element if part in self.errors):
                carriers.setdefault(part.get("Name", ""), []).append((samples[-1], part))
        for name, pairs in carriers.items():
            users, parts = [sample for sample, _ in pairs], [part for _, part in pairs]
            if name:
                self._add_shapesys(name, users, parts[0], constant)
            else:
                self._add_statistics(users, np.array([self.errors[part] for part in parts]), constant)
        return [Sample(*sample) for sample in samples]

    def _add_shapesys(
        self, name: str, samples: list[SampleDraft], first: ET.Element, constant: Collection[str]
    ) -> None:
        relative = self.errors[first].clip(min=0.0) * self._floating(name, constant)
        poisson, yields = first.get("ConstraintType") == "Poisson", np.array([own.nominal for own in samples])
        if name in self.shared or is_beyond_pyhf(samples, relative):
            self.settings.setdefault(name, factors_with_errors(relative, poisson=poisson))
            for sample in samples:
                sample.modifiers.append(Shapefactor(name))
        else:
            self._add_factors(name, samples, shared_errors(yields, relative), poisson)

    def _add_factors(self, name: str, samples: list[SampleDraft], errors: Floats, poisson: bool) -> None:
        setting = add_bin_factors(name, samples, errors, poisson=poisson, translation=self.translation)
        if setting and setting.constraint:
            self.settings[name] = setting

    def _modifiers(self, sample: ET.Element) -> Iterator[Modifier]:
        """Yield all but the constrained per-bin factors."""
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
                    self.free_gammas[name] = self._gamma_names(name)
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
        file = part.get("InputFile") or part.get("HistoFile") or sample.get("InputFile", "")
        above = ET.Element("", InputFile=file, HistoPath=sample.get("HistoPath", ""))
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
        if ".root:" in folder:
            other, _, folder = folder.partition(":")
            if other != file:
                self.translation.note(_FILE_IN_PATH, other)
            file = other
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
        given = {} if config is None else config.attrib
        threshold = float(given.get("RelErrorThreshold", _ROOT_THRESHOLD))
        if ((relative > 0) & (relative < threshold)).any():
            self.translation.note(
                f"As in ROOT, MC errors below RelErrorThreshold = {threshold:g} are left out", name
            )
        kept = ((relative >= threshold) | (relative == 0)) & self._floating(f"stat_{self.name}", constant)
        self._add_factors(name, samples, errors * kept, given.get("ConstraintType", "Poisson") == "Poisson")

    def _gamma_names(self, stem: str) -> list[str]:
        return gamma_names(stem, *(len(edges) - 1 for edges in (self.binning.edges if self.binning else ())))

    def _floating(self, stem: str, constant: Collection[str]) -> list[bool]:
        self.gammas.update(names := self._gamma_names(stem))
        return [name not in constant for name in names]
