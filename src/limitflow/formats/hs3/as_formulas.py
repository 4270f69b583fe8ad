"""What ROOT's HistFactory has no modifier for, rewritten as formulas with the same likelihood."""

from dataclasses import replace
from typing import Any

import numpy as np

from limitflow.formats.hs3.shape_writer import shape_on, with_writable_shapes
from limitflow.formats.root.from_root import can_reach_floor
from limitflow.formats.root.interpolations import Interpolation, Varied, interpolated, smooth_shift
from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import InputError
from limitflow.model.constraints import CONSTRAINTS
from limitflow.model.formula_words import spelled
from limitflow.model.interpolation import LOGNORMAL_WIDTH
from limitflow.model.layout import Layout
from limitflow.model.mc_statistics import effective_events
from limitflow.model.modifiers import (
    Histosys,
    McStatistics,
    McTerm,
    Modifier,
    Normfactor,
    Normsys,
    Shapefactor,
)
from limitflow.model.sample_arrays import Morphing
from limitflow.model.specification import Channel, Parameter, Sample, Specification


def as_formulas(model: Specification, layout: Layout) -> Specification:
    if layout.formulas.is_shape.any():
        model = with_writable_shapes(model, layout)
    rewriter = _Rewriter(model, layout)
    rewritten = replace(
        model, channels=list(map(rewriter.channel, model.channels)), parameters=rewriter.settings
    )
    for name in rewritten.formula_inputs() - rewritten.modifiers().keys():
        if name in rewriter.index and layout.parameters.kinds[rewriter.index[name]] in _REWRITTEN:
            rewriter.settings[name] = _in_full(layout, rewriter.index[name])
    return rewritten


_REWRITTEN = (Histosys.kind, Normsys.kind, McStatistics.kind)


def _in_full(layout: Layout, index: int) -> Parameter:
    """Return the settings of a parameter that has lost its modifier, and with it its defaults."""
    parameters, table = layout.parameters, layout.constraints
    constraint: dict[str, Any] = {}
    if kind := CONSTRAINTS.get(int(table.codes[index])):
        constraint = {
            "constraint": kind,
            "auxdata": [table.auxdata[index]],
            kind.width_key: [table.width[index]],
        }
        constraint |= {} if table.asymmetry[index] == 1.0 else {"asymmetry": [table.asymmetry[index]]}
    bounds = [[parameters.lower[index], parameters.upper[index]]]
    return Parameter(
        inits=[parameters.inits[index]], bounds=bounds, fixed=bool(parameters.fixed[index]), **constraint
    )


class _Rewriter:
    def __init__(self, model: Specification, layout: Layout) -> None:
        self.model, self.layout, self.settings = model, layout, dict(model.parameters)
        self.index = {name: index for index, name in enumerate(layout.parameters.names)}

    def channel(self, channel: Channel) -> Channel:
        errors: dict[
            str, tuple[int, list[str]]
        ] = {}  # the bin of each Gaussian term, and its samples' errors
        samples = [
            self._sample(sample, f"{channel.name}_{sample.name}", errors) for sample in channel.samples
        ]
        if errors:
            terms: list[list[str]] = [[] for _ in samples[0].nominal]
            for name, (place, own) in errors.items():
                total = own[0] if len(own) == 1 else f"sqrt({' + '.join(f'({error})**2' for error in own)})"
                terms[place].append(f"{spelled(name)} * {total}")
            shifts = self._define(f"{channel.name}_mc_shifts", [" + ".join(own) or "0" for own in terms])
            samples.append(Sample("mc_statistics", np.ones(len(terms)), [Shapefactor(shifts)]))
        return replace(channel, samples=samples)

    def _sample(self, sample: Sample, stem: str, errors: dict[str, tuple[int, list[str]]]) -> Sample:
        statistics = next((own for own in sample.modifiers if isinstance(own, McStatistics)), None)
        has_no_normsys = statistics or shape_on(sample, self.model)
        rates = [
            own
            for own in sample.modifiers
            if isinstance(own, Normsys) and (own.is_lognormal or has_no_normsys)
        ]
        shapes = [own for own in sample.modifiers if isinstance(own, Histosys)]
        is_native = all(own.width == 1.0 for own in shapes) and not sample.morphing.is_logarithmic
        if (floor := sample.morphing.floor) is not None and sample.morphing != Morphing(
            0.0 if shapes else None
        ):
            is_native = is_native and not can_reach_floor(sample, self.model.parameters, floor)
        gone = [*rates, statistics, *([] if is_native else shapes)]
        modifiers: list[Modifier] = [
            own for own in sample.modifiers if all(own is not other for other in gone)
        ]
        if rates:
            modifiers.append(Normfactor(self._define(f"{stem}_rate", " * ".join(map(_rate, rates)))))
        nominal = np.array(sample.nominal, float)
        if statistics:
            modifiers += self._mc_statistics(statistics, sample, modifiers, stem, errors)
        if not is_native:
            nominal = np.where(nominal > 0.0, nominal, 1.0)
            modifiers.append(Shapefactor(self._morphed(sample, stem, nominal)))
        return Sample(
            sample.name,
            nominal,
            modifiers,
            sample.is_signal,
            Morphing(0.0 if is_native and shapes and floor is not None else None),
        )

    def _morphed(self, sample: Sample, stem: str, unit: Floats) -> str:
        """Define the sample's yields, in units of `unit`, before any factor."""
        arrays, morphing = sample.checked[0], sample.morphing
        assert arrays is not None
        shifts: list[list[str]] = [[] for _ in unit]
        columns = (arrays.shape_bin, arrays.shape_modifier, arrays.up, arrays.down, arrays.width)
        for place, modifier, up, down, width in zip(*columns, strict=True):
            shifts[place].append(smooth_shift(spelled(arrays.names[Histosys][modifier]), up, down, width))
        cells = []
        for place, (nominal, own) in enumerate(zip(arrays.nominal.tolist(), shifts, strict=True)):
            shift = " + ".join(own) or "0"
            text = (
                f"{max(nominal, 0.0)!r} * exp({shift})"
                if morphing.is_logarithmic
                else f"{nominal!r} + {shift}"
            )
            floored = text if morphing.floor is None else f"max({text}, {morphing.floor!r})"
            cells.append(spelled(self._define(f"{stem}_bin{place}", floored)))
        scale = f"{float(arrays.nominal.sum())!r} / ({' + '.join(cells)})" if morphing.keeps_total else "1"
        scale = spelled(self._define(f"{stem}_scale", scale))
        return self._define(
            f"{stem}_shape",
            [f"{scale} * {own} / {size!r}" for own, size in zip(cells, unit.tolist(), strict=True)],
        )

    def _mc_statistics(
        self,
        statistics: McStatistics,
        sample: Sample,
        factors: list[Modifier],
        stem: str,
        errors: dict[str, tuple[int, list[str]]],
    ) -> list[Modifier]:
        """Note the Gaussian terms in `errors`, and return the factor of the Poisson terms."""
        if any(own.is_per_bin for own in factors):
            raise InputError(
                f"{self.layout.origin}: '{sample.name}' has per-bin factors beside its mc_statistics, "
                "which HS3 cannot express. Remove one of them."
            )
        product = " * ".join(spelled(own.name) for own in factors if own.is_factor) or "1"
        sizes, counts = np.array(statistics.errors, float), []
        events = effective_events(np.array(sample.nominal, float), sizes**2).clip(min=1.0).tolist()
        for place, name in enumerate(statistics.parameter_names(sample.name)):
            is_count = name and statistics.terms[place] == McTerm.POISSON
            counts.append(f"{spelled(name)} / {events[place]!r}" if is_count else "1")
            if name and not is_count:
                errors.setdefault(name, (place, []))[1].append(f"{product} * {float(sizes[place])!r}")
        return [Shapefactor(self._define(f"{stem}_events", counts))] if set(counts) != {"1"} else []

    def _define(self, name: str, formula: str | list[str]) -> str:
        while name in self.settings or name in self.index:
            name += "_"
        self.settings[name] = Parameter(formula=formula)
        return name


def _rate(rate: Normsys) -> str:
    if rate.is_lognormal:
        return (
            f"exp({smooth_shift(spelled(rate.name), np.log(rate.up), -np.log(rate.down), LOGNORMAL_WIDTH)})"
        )
    return interpolated(1.0, [Varied(Interpolation.POLYNOMIAL_EXPONENTIAL, rate.name, rate.up, rate.down)])
