"""The plain pyhf model that comes nearest to one with additions."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from limitflow.formats.translation import Translation
from limitflow.foundation.arrays import Floats
from limitflow.foundation.problems import Problems
from limitflow.model.constraints import POISSON
from limitflow.model.formula_assembly import FormulaValues, formulas_in_use
from limitflow.model.layout import Layout
from limitflow.model.mc_statistics import effective_events
from limitflow.model.modifiers import (
    FAR,
    BinUncertainty,
    Histosys,
    McStatistics,
    McTerm,
    Modifier,
    Normfactor,
    Normsys,
    Shapesys,
    Staterror,
)
from limitflow.model.sample_arrays import Morphing
from limitflow.model.specification import Channel, Parameter, Poi, Sample, Specification, modifier_names
from limitflow.model.template_modifiers import mc_statistics

_REMEDY = "Keep the model as it is with --to limitflow or --to hs3, or leave that part out with --drop."


def nearest_plain(model: Specification, layout: Layout) -> tuple[Specification, tuple[str, ...]]:
    """Return it with notes on what has changed. What has no near equivalent is refused."""
    approximation = _Approximation(model, layout)
    channels = [replace(own, samples=list(map(approximation.sample, own.samples))) for own in model.channels]
    used = modifier_names(sample for channel in channels for sample in channel.samples)
    settings = {
        name: approximation.setting(name, own) for name, own in model.parameters.items() if name in used
    }
    for name, own in model.parameters.items():
        if own.formula and own.constraint:
            approximation.refuse(name, "is a penalty on a formula")
    for poi in model.pois[1:]:
        approximation.translation.note("These POIs become free factors", poi.name)
    if model.pois and model.pois[0] != Poi(model.pois[0].name):
        approximation.refuse(model.pois[0].name, "is tested at other values than 0 and 1")
    plain = replace(
        model, channels=[*channels, *approximation.controls], parameters=settings, pois=model.pois[:1]
    )
    return plain, approximation.translation.finish()


class _Approximation:
    def __init__(self, model: Specification, layout: Layout) -> None:
        self.model, self.layout, self.translation = model, layout, Translation(layout.origin)
        self.controls: list[Channel] = []
        problems, parameters = Problems(layout.origin), layout.parameters
        order = formulas_in_use(model.parameters, modifier_names(model.samples), problems)[0]
        self._formulas = FormulaValues(model.parameters, order, parameters, layout.constraints, problems)
        self._index = {name: index for index, name in enumerate(parameters.names)}
        self._centres, self._widths = layout.constraints.estimates()
        self._as_normsys: set[str] = set()

    def refuse(self, name: str, what: str) -> None:
        self.translation.error("", f"'{name}' {what}, and pyhf has nothing like it", _REMEDY)

    def sample(self, sample: Sample) -> Sample:
        nominal, (floor, keeps_total, _) = np.array(sample.nominal, float), sample.morphing
        if sample.morphing != Morphing():
            self.translation.note("Shapes morph linearly, and can take a yield below zero, in", sample.name)
            nominal = nominal if floor is None else np.maximum(nominal, floor)
            nominal *= np.sum(sample.nominal) / nominal.sum() if keeps_total else 1.0
        modifiers: list[Modifier] = []
        scale = 1.0
        for own in sample.modifiers:
            given = self.model.parameters.get(own.name, Parameter())
            if isinstance(own, Normfactor) and (given.formula or given.constraint not in (None, POISSON)):
                centre, rates = self._as_rate(own.name)
                scale, modifiers = scale * centre, modifiers + rates
            elif given.formula or not given.is_constrained:
                self.refuse(own.name, "has a formula for each bin" if given.formula else "has no constraint")
            else:
                modifiers += self._nearest(own, sample.name, nominal, keeps_total)
        if len({(type(own), own.name) for own in modifiers}) < len(modifiers):
            self.refuse(sample.name, "depends on one parameter through two factors")
        return Sample(sample.name, nominal, modifiers, sample.is_signal).times(scale)

    def _nearest(self, own: Modifier, sample: str, nominal: Floats, keeps_total: bool) -> Iterator[Modifier]:
        match own:
            case Normsys(is_lognormal=True):
                self.translation.note("These lognormals become normsys, which differ within ±1σ", own.name)
                yield replace(own, is_lognormal=False)
            case Histosys():
                up, down = (
                    np.multiply(side, nominal.sum() / np.sum(side) if keeps_total else 1.0)
                    for side in (own.up, own.down)
                )
                yield Histosys(own.name, up, down)
            case McStatistics():
                self.translation.note("MC errors get a fixed relative size in", own.name)
                yield from _statistics(own, sample, nominal)
            case _:
                yield own

    def _as_rate(self, name: str) -> tuple[float, list[Modifier]]:
        """Return the central value of a factor, and a normsys if one Gaussian parameter moves it."""
        tape, parameters = self._formulas.tape, self.layout.parameters
        value = self._formulas.values[name][0] if name in self._formulas.values else self._index[name]
        moving = np.flatnonzero(tape.needed_for(np.array([value]), len(parameters.names)) & ~parameters.fixed)
        thetas = np.tile(parameters.inits[:, None], 3)
        thetas[moving] = self._centres[moving, None] + self._widths[moving, None] * [0.0, 1.0, -1.0]
        centre, up, down = np.broadcast_to(tape.values(thetas)[value], 3).tolist()
        if not moving.size:
            return centre, []
        if (
            moving.size > 1
            or not self.layout.constraints.is_continuous[moving[0]]
            or not min(centre, up, down) > 0
        ):
            self.refuse(name, "is a formula of free or of several parameters, or changes sign within 1σ")
            return 1.0, []
        self._as_normsys.add(parameter := parameters.names[moving[0]])
        self.translation.note(
            "These become a normsys in units of their width, exact only at 0 and ±1σ", parameter
        )
        return centre, [Normsys(parameter, up / centre, down / centre)]

    def setting(self, name: str, own: Parameter) -> Parameter:
        modifier = self.model.modifiers().get(name) if own.constraint else None
        if name in self._as_normsys:
            index, parameters = self._index[name], self.layout.parameters
            ends = (
                np.array([parameters.lower[index], parameters.upper[index]]) - self._centres[index]
            ) / self._widths[index]
            return Parameter(bounds=[ends.clip(-FAR, FAR)])
        if isinstance(modifier, Normfactor) and own.auxdata is not None:
            self.translation.note(
                "A Poisson constraint becomes, exactly, a channel that counts its events", name
            )
            control = Sample("control", own.factors or [1.0], [Normfactor(name)])
            self.controls.append(Channel(f"{name}_control", [control], own.auxdata))
        elif isinstance(modifier, BinUncertainty):
            self.translation.note("These get pyhf's constraint, of the same width", name)
        elif own.constraint:
            self.refuse(name, "has a constraint of its own")
        reach = FAR * max(1.0, float(np.max(np.abs(own.inits if own.inits is not None else 1.0))))
        bounds = own.bounds and np.nan_to_num(np.array(own.bounds), posinf=reach, neginf=-reach).tolist()
        kept = replace(own, bounds=bounds)
        return Parameter(inits=own.inits, bounds=bounds, fixed=own.fixed) if own.constraint else kept


def _statistics(own: McStatistics, sample: str, nominal: Floats) -> Iterator[Modifier]:
    errors = {term: np.where(np.array(own.terms) == term, own.errors, 0.0) for term in McTerm}
    if errors[McTerm.SHARED].any():
        yield Staterror(own.name, errors[McTerm.SHARED])
    if (poisson := errors[McTerm.POISSON]).any():
        events = effective_events(nominal, poisson**2).clip(min=1.0)
        yield Shapesys(f"{own.name}_{sample}_poisson", (poisson > 0.0) * nominal / np.sqrt(events))
    yield from mc_statistics(f"{own.name}_{sample}", {"": nominal}, {"": errors[McTerm.GAUSSIAN] ** 2})[""]
