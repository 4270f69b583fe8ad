"""The samples of one channel: yields in the bins of the fit, and their modifiers."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from limitflow.building.binning import Rebinning
from limitflow.building.config import HistogramAnalysis
from limitflow.building.functions.samples import Function
from limitflow.building.reading import Template, VariationInputs
from limitflow.building.sections import Uncertainty
from limitflow.building.smoothing import smooth
from limitflow.building.strengths import Strengths
from limitflow.building.treatments import Ledger, Treatment
from limitflow.foundation.arrays import Bools, Floats, Ints
from limitflow.foundation.errors import InputError
from limitflow.foundation.patterns import fill
from limitflow.model.modifiers import (
    Histosys,
    Lumi,
    Modifier,
    Normfactor,
    Normsys,
    Shapefactor,
    Shapesys,
    Staterror,
)
from limitflow.model.specification import Sample
from limitflow.model.template_modifiers import differs, mc_statistics, split_rate


@dataclass(frozen=True, slots=True)
class _Yields:
    """A sample before its MC statistics are added."""

    nominal: Floats
    variances: Floats | None  # None if it has no part in the MC statistics
    modifiers: list[Modifier]


class SampleBuilder:
    def __init__(
        self,
        config: HistogramAnalysis,
        channel: str,
        rebin: Rebinning,
        kept: Ints,
        ledger: Ledger,
        strengths: Strengths,
    ) -> None:
        self.config, self.channel, self.rebin, self.kept, self.ledger = config, channel, rebin, kept, ledger
        self.strengths = strengths
        self._entries = cache(self._entries_of)
        self._backgrounds: dict[str, _Yields] = {}

    def backgrounds(self, templates: dict[str, Template], functions: Mapping[str, Function]) -> list[Sample]:
        """A sample with a function has that in the place of its template, or as a factor on it."""
        self._backgrounds = {
            name: self._yields(name, own, functions.get(name)) for name, own in templates.items()
        }
        return self._finished(self._backgrounds, self._mc_statistics("", self._backgrounds))

    def signals(self, templates: dict[str, Template], functions: Mapping[str, Function]) -> list[Sample]:
        """Call this after `backgrounds`, whose MC statistics the signal may share."""
        signals = {name: self._yields(name, own, functions.get(name)) for name, own in templates.items()}
        if self.config.mc_statistics.signal == "shared":
            return self._finished(signals, self._mc_statistics("", signals, joining=self._backgrounds))
        return self._finished(signals, self._mc_statistics("_signal", signals))

    def _finished(self, samples: dict[str, _Yields], statistics: dict[str, list[Modifier]]) -> list[Sample]:
        return [
            Sample(
                name,
                own.nominal,
                own.modifiers + statistics.get(name, []),
                name not in self.config.backgrounds,
            )
            for name, own in samples.items()
        ]

    def _yields(self, sample: str, template: Template, function: Function | None) -> _Yields:
        sample, strength = template.slice_of or (sample, self.config.strength_of(self.channel, sample))
        template = _without_empty_bins(template) if template.at_values else template
        config, nominal = self.config, self._binned(sample, template.nominal)
        yields, variances = self._flat(nominal), self._flat(self.rebin(template.variances))
        in_statistics = config.in_mc_statistics(sample)
        modifiers = [*self._factors(sample), *(function.modifiers if function else ())]
        if function and function.nominal is not None:
            yields, in_statistics, template = function.nominal, False, replace(template, variations={})
        if strength not in (None, "1"):
            modifiers.insert(
                0, Normfactor(str(strength)) if template.slice_of else self.strengths.factor(str(strength))
            )
        if config.samples[sample].coefficients:
            modifiers.append(self.strengths.polynomial(self.channel, sample, nominal.size, self.kept))
        if template.at_values:
            sides = {
                value: self._flat(self._binned(sample, own)) for value, own in template.at_values.items()
            }
            ratios = {value: own / np.where(yields == 0.0, np.inf, yields) for value, own in sides.items()}
            modifiers.append(self.strengths.interpolated(self.channel, sample, ratios))
        rates: dict[str, tuple[float, float]] = {}
        for name, entry in self._entries(sample):
            if entry.rate:
                rates[name] = entry.rate
            elif entry.luminosity:
                modifiers.append(Lumi(name))
            elif entry.per_bin == "errors":
                modifiers += _shapesys(name, yields, variances)
                in_statistics = False
            elif entry.per_bin:
                modifiers += _shapesys(name, yields, (entry.per_bin * yields) ** 2)
        for name, (low, high) in (function.rates if function else {}).items():
            given_down, given_up = rates.pop(name, (1.0, 1.0))
            modifiers.append(
                Normsys(name, given_up * high, given_down * low)
            )  # the shape needs its parameter
        shapes = []
        for name, variation in template.variations.items():
            up, down = map(self._flat, self._sides(name, sample, nominal, variation))
            up, down, rate_up, rate_down = split_rate(yields, up, down)
            if variation.settings.one_sided == "mirror-apart" and rate_down != 1.0 and rate_up != 1.0:
                up, down = (
                    (2 * yields - down, down)
                    if variation.up is None
                    else (up, 2 * yields - up if variation.down is None else down)
                )
            keep = variation.settings.keep
            if keep != "both" and not self._allows(Treatment.PART_DROPPED, name, sample):
                keep = "both"
            if keep != "shape":
                given_down, given_up = rates.get(name, (1.0, 1.0))
                rates[name] = (given_down * rate_down, given_up * rate_up)
            if keep != "rate" and self._matters(Treatment.SHAPE_PRUNED, name, sample, yields, up, down):
                shapes.append(Histosys(name, up=up, down=down))
        modifiers += [
            Normsys(name, up=rate[1], down=rate[0])
            for name, rate in rates.items()
            if self._matters(Treatment.RATE_PRUNED, name, sample, 1.0, *rate)
        ]
        return _Yields(yields, variances if in_statistics else None, modifiers + shapes)

    def _factors(self, sample: str) -> Iterator[Modifier]:
        for key, free in self.config.free.items():
            if self.config.acts_on(free, self.channel, sample):
                name = fill(key, {"channel": self.channel, "sample": sample})
                if name == self.config.common_poi:
                    raise InputError(
                        f"free.{key} gives '{sample}' the factor '{name}', which is the POI. The POI scales "
                        "every signal already. Leave this sample out of `samples`, or rename one of the two."
                    )
                yield Shapefactor(name) if free.per_bin else Normfactor(name)

    def _entries_of(self, sample: str) -> list[tuple[str, Uncertainty]]:
        """Return the uncertainties on a sample that come from analysis.yaml alone, by parameter name."""
        place, entries = {"channel": self.channel, "sample": sample}, {}
        for key, entry in self.config.uncertainties_on(self.channel, sample):
            if entry.rate or entry.luminosity or entry.per_bin:
                # pyhf lets no two samples share a shapesys.
                apart = [f"_{{{what}}}" for what in place if entry.per_bin and f"{{{what}}}" not in key]
                name = fill(key + "".join(apart), place)
                if name in entries:
                    raise InputError(
                        f"uncertainties.{key} gives '{sample}' in channel '{self.channel}' two values. "
                        "Narrow the `samples` or `channels` of one."
                    )
                entries[name] = entry
        return list(entries.items())

    def _sides(self, name: str, sample: str, nominal: Floats, variation: VariationInputs) -> list[Floats]:
        """Return up and down, after what analysis.yaml asks to be done to them."""
        settings, given = variation.settings, (variation.up, variation.down)
        up, down = (nominal if side is None else self._binned(sample, side) for side in given)
        if settings.smooth and self._allows(Treatment.SMOOTHED, name, sample):
            up, down = smooth(nominal, up), smooth(nominal, down)
        if variation.up is None or variation.down is None:
            if settings.one_sided != "nominal" and self._allows(Treatment.MIRRORED, name, sample):
                return [nominal + (up - down), nominal - (up - down)]
        elif settings.symmetrise and self._allows(Treatment.SYMMETRISED, name, sample):
            return [nominal + (up - down) / 2, nominal - (up - down) / 2]
        return [up, down]

    def _binned(self, sample: str, contents: Floats) -> Floats:
        binned = self.rebin(contents)
        unwanted = self.config.negative_bins == "zero" and binned.min() < 0
        if unwanted and self.ledger.allows(Treatment.NEGATIVE_ZEROED, self.channel, sample):
            return np.maximum(binned, 0.0)
        return binned

    def _flat(self, binned: Floats) -> Floats:
        return binned.ravel()[self.kept]

    def _allows(self, treatment: Treatment, name: str, sample: str) -> bool:
        return self.ledger.allows(treatment, name, f"{self.channel}/{sample}")

    def _matters(
        self, pruning: Treatment, name: str, sample: str, nominal: Floats | float, *sides: Floats | float
    ) -> bool:
        threshold = self.config.prune.rate if pruning is Treatment.RATE_PRUNED else self.config.prune.shape
        if not differs(nominal, *sides):
            return False
        return (
            not threshold or differs(nominal, *sides, by=threshold) or not self._allows(pruning, name, sample)
        )

    def _mc_statistics(
        self, suffix: str, samples: dict[str, _Yields], joining: dict[str, _Yields] | None = None
    ) -> dict[str, list[Modifier]]:
        own = {name: sample.variances for name, sample in samples.items() if sample.variances is not None}
        if not own:
            return {}
        others = {name: sample for name, sample in (joining or {}).items() if sample.variances is not None}
        precise = self._below_threshold(others or samples, "signal" if suffix else "backgrounds")
        yields = {name: (samples | others)[name].nominal for name in (*own, *others)}
        variances = {name: np.where(precise, 0.0, own.get(name, 0.0)) for name in yields}
        return mc_statistics(f"staterror_{self.channel}{suffix}", yields, variances)

    def _below_threshold(self, samples: dict[str, _Yields], group: str) -> Bools:
        error = np.sqrt(sum(sample.variances for sample in samples.values() if sample.variances is not None))
        total = sum(sample.nominal for sample in samples.values())
        precise: Bools = (error > 0) & (error < self.config.mc_statistics.threshold * total)
        place = group if group == "signal" else f"{precise.sum()} of {precise.size} bins of the {group}"
        return precise & bool(precise.any() and self.ledger.allows(Treatment.MC_PRUNED, self.channel, place))


def _without_empty_bins(template: Template) -> Template:
    """Put a trace where only the other templates have events, since those act as ratios."""
    trace = 1e-9 * np.max(np.abs([*template.at_values.values()]), axis=0) * (template.nominal == 0.0)
    variations = {
        name: replace(
            own,
            **{
                key: trace + side * (trace == 0.0)
                for key in ("up", "down")
                if (side := getattr(own, key)) is not None
            },
        )
        for name, own in template.variations.items()
    }
    return replace(template, nominal=template.nominal + trace, variations=variations)


def _shapesys(name: str, yields: Floats, variances: Floats) -> list[Modifier]:
    """One Poisson-constrained factor per bin. Like MC statistics, it survives on empty bins."""
    modifiers = mc_statistics(name, {name: yields}, {name: variances})[name]
    return [Shapesys(name, own.errors) if isinstance(own, Staterror) else own for own in modifiers]
