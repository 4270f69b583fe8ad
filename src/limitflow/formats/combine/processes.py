"""One column of a datacard as a sample, with the modifiers that its nuisance lines call for."""

import math
from dataclasses import dataclass, field

import numpy as np

from limitflow.formats.combine.card import Column, Effect
from limitflow.formats.root.histogram_files import Histogram
from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import InputError
from limitflow.model.modifiers import Histosys, Modifier, Normsys
from limitflow.model.specification import Sample
from limitflow.model.template_modifiers import differs, split_rate

_NEGLIGIBLE_RATE = 1e-3  # Combine leaves out a smaller change of rate by a shape variation

ASYMMETRIC = "Asymmetric rate changes differ slightly from Combine's within 1 sigma (by 0.5% for 0.9/1.2)"
SCALED = "Shapes with a scale are rescaled to 1 sigma, and blend a little unlike Combine's within it"
OTHER_MORPHING = "shapeN and shapeL variations keep their 1 sigma templates, but morph as `shape` does"


@dataclass(slots=True)
class Process:
    """Yields and shapes are kept at the scale of the histograms until `sample` applies `scale`."""

    column: Column
    histogram: Histogram | None
    raw: Floats  # negative bins included
    scale: float
    keeps_total: bool  # whether Combine makes up for floored bins
    rates: dict[str, tuple[float, float]] = field(default_factory=dict)  # down and up
    shapes: dict[str, tuple[Floats, Floats]] = field(default_factory=dict)
    factors: list[Modifier] = field(default_factory=list)

    @property
    def yields(self) -> Floats:
        return self.scale * self.floored(self.raw)

    @property
    def variances(self) -> Floats:
        return self.scale**2 * self.histogram.variances if self.histogram else np.zeros(1)

    def add_rate(self, name: str, down: float, up: float) -> list[str]:
        """Add a log-normal. Like `add_shape`, return the approximations made."""
        if not 1e-30 < min(down, up) <= max(down, up) < 1e30:
            raise InputError(f"'{name}' changes the rate of {self.column} beyond reason. Correct its entry.")
        if down == up == 1:
            return []
        earlier = self.rates.get(name, (1.0, 1.0))
        self.rates[name] = earlier[0] * down, earlier[1] * up
        return [] if math.isclose(down * up, 1, rel_tol=1e-3) else [ASYMMETRIC]

    def add_shape(self, effect: Effect, down: Floats, up: Floats, *, splits_rate: bool) -> list[str]:
        """Add a variation whose histograms lie `1 / effect.value` sigma away."""
        if effect.down is not None or effect.value > 100:
            raise InputError(f"the entry for {self.column} must be a scale such as 1, since it has shapes.")
        if min(down.sum(), up.sum()) <= 0:
            raise InputError(
                f"a variation '{effect.template}' of {self.column} has no positive total. "
                "Fill its histogram, or write - in that column."
            )
        notes = [SCALED] * (effect.value != 1) + [OTHER_MORPHING] * bool({"N", "L"} & set(effect.kind))
        if splits_rate:
            up, down, rate_up, rate_down = split_rate(self.raw, up, down)
            if differs(1.0, rate_down, rate_up, by=_NEGLIGIBLE_RATE):
                with np.errstate(over="ignore"):
                    notes += self.add_rate(effect.name, *np.power([rate_down, rate_up], effect.value))
        down, up = (self.raw + effect.value * (varied - self.raw) for varied in (down, up))
        if differs(self.raw, down, up, by=1e-7):  # single precision
            self.shapes[effect.name] = self.floored(down), self.floored(up)
        return notes

    def sample(self) -> Sample:
        rates = (Normsys(name, up, down) for name, (down, up) in self.rates.items())
        shapes = (
            Histosys(name, self.scale * up, self.scale * down) for name, (down, up) in self.shapes.items()
        )
        return Sample(
            self.column.process, self.yields, [*self.factors, *rates, *shapes], self.column.is_signal
        )

    def floored(self, yields: Floats) -> Floats:
        if self.histogram is None or yields.min() >= 0:
            return yields
        floored = yields.clip(min=0)
        return floored * (yields.sum() / floored.sum()) if self.keeps_total and yields.sum() > 0 else floored
