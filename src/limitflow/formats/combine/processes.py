"""One column of a datacard as a sample, with the modifiers that its lines call for."""

from dataclasses import dataclass, field

import numpy as np

from limitflow.formats.combine.card import AutoMCStats, Column
from limitflow.formats.root.histogram_files import Histogram
from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import InputError
from limitflow.model.modifiers import Histosys, McStatistics, Modifier, Normfactor, Normsys
from limitflow.model.sample_arrays import Morphing
from limitflow.model.specification import Sample

#: Combine leaves out a smaller change of rate by a shape variation.
_NEGLIGIBLE_RATE = 1e-3
#: The least content of a bin: in events with autoMCStats, and else as a fraction of the total.
FLOOR = 1e-9


@dataclass(slots=True)
class Process:
    """Yields are kept at the scale of the histograms until `sample` applies `scale`."""

    column: Column
    histogram: Histogram | None
    scale: float
    rule: AutoMCStats | None = None
    rates: dict[str, tuple[float, float]] = field(default_factory=dict)  # down and up
    shapes: dict[str, tuple[Floats, Floats, float]] = field(default_factory=dict)  # down, up and the entry
    is_logarithmic: bool = False
    is_padded: bool = False  # whether another channel has more bins
    factors: list[str] = field(default_factory=list)
    mc_statistics: McStatistics | None = None

    @property
    def contents(self) -> Floats:
        return self.histogram.values if self.histogram else np.ones(1)

    @property
    def nominal(self) -> Floats:
        return np.maximum(self.contents, 0.0) * self._positive_scale if self._is_cropped else self.contents

    @property
    def _is_cropped(self) -> bool:
        """Whether Combine sets negative bins to zero before it morphs, and not only afterwards."""
        return self.is_logarithmic or (self.is_padded and self.rule is None and bool(self.shapes))

    @property
    def _positive_scale(self) -> float:
        return float(self.contents.sum() / np.maximum(self.contents, 0.0).sum())

    def add_rate(self, name: str, down: float, up: float) -> None:
        """Lines of one name multiply."""
        earlier = self.rates.get(name, (1.0, 1.0))
        down, up = self.rates[name] = down * earlier[0], up * earlier[1]
        if not 1e-30 < min(down, up) <= max(down, up) < 1e30:
            raise InputError(f"'{name}' changes the rate of {self.column} beyond reason. Correct its entry.")

    def add_shape(self, name: str, down: Floats, up: Floats, entry: float, *, is_logarithmic: bool) -> None:
        """Add the templates at ±1/entry σ. Their totals act as a lognormal."""
        if name in self.shapes or (self.shapes and is_logarithmic != self.is_logarithmic):
            problem = (
                f"'{name}' twice" if name in self.shapes else "both shape and shapeN, which Combine refuses"
            )
            raise InputError(f"{self.column} has {problem}. Remove or change one.")
        self.is_logarithmic, total = is_logarithmic, float(self.contents.sum())
        below, above = float(down.sum()) / total, float(up.sum()) / total
        splits_rate = self.rule is None or self.rule.splits_rate
        if splits_rate or is_logarithmic:
            if min(below, above) <= 0.0:
                side = "Down" if below <= 0.0 else "Up"
                raise InputError(
                    f"the {side} template of '{name}' has no positive total for {self.column}. Fill it."
                )
            down, up = down / below, up / above
        self.shapes[name] = down, up, entry
        if splits_rate and max(abs(below - 1.0), abs(above - 1.0)) >= _NEGLIGIBLE_RATE:
            self.add_rate(name, below**entry, above**entry)

    def sample(self) -> Sample:
        modifiers: list[Modifier] = [*map(Normfactor, self.factors)]
        modifiers += [
            Normsys(name, up, down, True) for name, (down, up) in self.rates.items() if (down, up) != (1, 1)
        ]
        is_changed = self._is_cropped and self.contents.min() < 0.0
        narrowest = min([1.0, *(entry for _, _, entry in self.shapes.values())])
        for name, (down, up, entry) in self.shapes.items():
            if entry != 1.0 or self.is_logarithmic or is_changed:
                down, up = (self._at_one_sigma(side, entry) for side in (down, up))
            modifiers.append(Histosys(name, up, down, narrowest / entry))
        modifiers += [self.mc_statistics] if self.mc_statistics else []
        sample = Sample(self.column.process, self.nominal, modifiers, self.column.is_signal, self._morphing())
        return sample if self.scale == 1.0 else sample.times(self.scale)

    def _at_one_sigma(self, template: Floats, entry: float) -> Floats:
        nominal = self.contents
        if not self.is_logarithmic:
            return self.nominal + entry * (template - nominal) * (
                self._positive_scale if self._is_cropped else 1.0
            )
        ratios = np.divide(
            template, nominal, out=np.ones(nominal.size), where=(template > 0.0) & (nominal > 0.0)
        )
        return np.asarray(self.nominal * ratios**entry)

    def _morphing(self) -> Morphing:
        total = float(self.contents.sum())
        floor = FLOOR * total if self.rule is None else FLOOR
        if total <= 0.0 or not (self.shapes or self.contents.min() < floor) or self.histogram is None:
            return Morphing()
        if self.is_logarithmic:
            return Morphing(None if self.rule is None else floor, keeps_total=True, is_logarithmic=True)
        return Morphing(floor, keeps_total=self.rule is None)
