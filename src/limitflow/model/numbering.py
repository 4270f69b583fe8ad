"""The parameters that a model's modifiers ask for, with pyhf's order and defaults."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TypeAlias

import numpy as np

from limitflow.foundation.problems import Problems, some
from limitflow.foundation.size_limits import SizeLimit
from limitflow.model.constraints import POISSON, UNCONSTRAINED, ConstraintTable
from limitflow.model.layout import ParameterTable
from limitflow.model.mc_statistics import McParameter, mc_parameters, poisson_range
from limitflow.model.modifiers import (
    MODIFIERS,
    FormulaInput,
    Histosys,
    McStatistics,
    Modifier,
    Normfactor,
    Normsys,
    Shapefactor,
    Shapesys,
    Staterror,
)
from limitflow.model.sample_arrays import PlacedSample

PER_BIN = (Shapefactor, Shapesys, Staterror)

#: The samples that have each per-bin modifier, by its name and then by channel.
_Carriers: TypeAlias = dict[str, dict[str, list[PlacedSample]]]


@dataclass(frozen=True, slots=True)
class ParameterSets:
    """The parameters, grouped by modifier name."""

    parameters: ParameterTable
    constraints: ConstraintTable
    kinds: dict[str, type[Modifier]]
    first: dict[str, int]
    size: dict[str, int]
    first_in_channel: dict[tuple[str, str], int]  # of each per-bin name and channel
    mc_parameters: list[McParameter]  # each counts as a name of its own


def parameter_sets(
    samples: Sequence[PlacedSample], formulas: Collection[str], inputs: Sequence[str], problems: Problems
) -> ParameterSets:
    """Number the parameters of samples that are sorted by channel and name, and the inputs of formulas."""
    statistics = mc_parameters(samples, problems)
    kinds = _kinds(samples, inputs, statistics, problems)
    for name in kinds.keys() & formulas:
        if (kind := kinds.pop(name)) not in (Normfactor, Shapefactor):
            remedy = "Only a normfactor or a shapefactor can be a formula."
            problems.error(f"the {kind.kind} has a formula", remedy, modifier=name)
    carriers: _Carriers = defaultdict(lambda: defaultdict(list))
    for sample in samples:
        for kind in PER_BIN:
            for name in sample.arrays.names[kind]:
                if kinds.get(name) is kind:
                    carriers[name][sample.channel].append(sample)

    first, size, first_in_channel = {}, dict.fromkeys(kinds, 1), {}
    total = 0
    for name, kind in kinds.items():
        first[name] = total
        if kind in PER_BIN:
            _check_sharing(name, kind, carriers[name], problems)
            size[name] = 0
            for channel, found in carriers[name].items():
                offset = size[name] if kind is Staterror else 0
                first_in_channel[name, channel] = total + offset
                size[name] = max(size[name], offset + found[0].arrays.nominal.size)
        total += size[name]
    SizeLimit.PARAMETERS.enforce(total, problems.file)

    labels: list[str] = []
    stems: list[str] = []
    kind_names: list[str] = []
    stem_of = {own.name: own.modifier for own in statistics}
    for name, kind in kinds.items():
        labels += [f"{name}[{index}]" for index in range(size[name])] if kind in PER_BIN else [name]
        stems += [stem_of.get(name, name)] * size[name]
        kind_names += [kind.kind] * size[name]
    defaults = [(k.start, *k.bounds, k.constraint.code if k.constraint else UNCONSTRAINED) for k in MODIFIERS]
    kind_index = np.repeat(list(map(MODIFIERS.index, kinds.values())), list(size.values())).astype(int)
    inits, lower, upper, codes = np.array(defaults)[kind_index].T.copy()
    written, fixed = np.zeros((2, total), dtype=bool)
    parameters = ParameterTable(
        tuple(labels), tuple(stems), tuple(kind_names), inits, lower, upper, written, fixed
    )
    width = 1.0 * (codes != UNCONSTRAINED)
    constraints = ConstraintTable(codes.astype(np.int64), inits * width, width, np.ones(total))
    sets = ParameterSets(parameters, constraints, kinds, first, size, first_in_channel, statistics)
    _set_widths(sets, carriers, problems)
    _set_simulated_events(sets)
    return sets


def _kinds(
    samples: Sequence[PlacedSample], inputs: Sequence[str], statistics: list[McParameter], problems: Problems
) -> dict[str, type[Modifier]]:
    """Return the kind of each name, in the order of the parameters."""
    kinds: dict[str, type[Modifier]] = {}
    for kind in MODIFIERS:
        used = dict.fromkeys(chain.from_iterable(sample.arrays.names[kind] for sample in samples))
        if kind is FormulaInput:
            used = dict.fromkeys(name for name in inputs if name not in kinds)
        elif kind is McStatistics:
            used = dict.fromkeys(own.name for own in statistics)
        for name in sorted(used) if kind is Staterror else used:
            earlier = kinds.setdefault(name, kind)
            if earlier is not kind and (earlier, kind) != (Histosys, Normsys):
                user = next((own for own in samples if name in own.arrays.names[kind]), samples[0])
                problems.error(
                    f"the name is used for a {kind.kind} here and for a {earlier.kind} too",
                    "Rename one: only a normsys and a histosys can share a parameter.",
                    channel=user.channel,
                    sample=user.name,
                    modifier=name,
                )
    return kinds


def _check_sharing(
    name: str, kind: type[Modifier], carriers: dict[str, list[PlacedSample]], problems: Problems
) -> None:
    groups = carriers.values()
    if kind is Shapesys and sum(map(len, groups)) > 1:
        users = [f"'{sample.name}' in '{sample.channel}'" for sample in chain(*groups)]
        remedy = "Give each its own name, or use a staterror to share one factor within a channel."
        problems.error(f"a shapesys belongs to one sample, but is on {some(users)}", remedy, modifier=name)
    elif kind is Shapefactor and len({found[0].arrays.nominal.size for found in groups}) > 1:
        sizes = [f"'{channel}' has {found[0].arrays.nominal.size}" for channel, found in carriers.items()]
        message = f"the shapefactor is shared by channels with different numbers of bins ({some(sizes)})"
        problems.error(message, "Give it one name per channel, or use the same binning.", modifier=name)
    elif kind is Staterror and len({tuple(sample.name for sample in found) for found in groups}) > 1:
        message = f"the staterror is on different samples in the channels {some(list(carriers))}"
        problems.error(message, "Give it one name per channel.", modifier=name)


def _set_simulated_events(sets: ParameterSets) -> None:
    """The parameter of a Poisson term of MC statistics is a number of events."""
    if counted := {sets.first[own.name]: own.events for own in sets.mc_parameters if own.events}:
        own, events = list(counted), np.array(list(counted.values()))
        sets.constraints.codes[own] = POISSON.code
        sets.parameters.inits[own] = sets.constraints.auxdata[own] = events
        sets.parameters.lower[own], sets.parameters.upper[own] = poisson_range(events)


def _set_widths(sets: ParameterSets, carriers: _Carriers, problems: Problems) -> None:
    """Work out the constraints of shapesys and staterror. A bin without one has its factor fixed."""
    parameters, constraints = sets.parameters, sets.constraints
    yields, variances = np.zeros((2, len(parameters.names)))
    negative, is_shapesys, is_staterror = np.zeros((3, yields.size), dtype=bool)
    for (name, channel), start in sets.first_in_channel.items():
        for sample in carriers[name][channel] if sets.kinds[name] is not Shapefactor else ():
            bins, errors = slice(start, start + sample.arrays.nominal.size), sample.arrays.errors[name]
            yields[bins] += sample.arrays.nominal
            variances[bins] += errors**2
            negative[bins] |= errors < 0
            (is_shapesys if sets.kinds[name] is Shapesys else is_staterror)[bins] = True
    usable = (yields > 0) & (variances > 0) & ~(negative & is_shapesys)
    parameters.fixed[:] = (is_shapesys | is_staterror) & ~usable
    poisson, normal = is_shapesys & usable, is_staterror & usable
    constraints.width[poisson] = constraints.auxdata[poisson] = yields[poisson] ** 2 / variances[poisson]
    constraints.width[normal] = np.sqrt(variances[normal]) / yields[normal]

    if lost := [parameters.names[index] for index in np.flatnonzero(parameters.fixed & (variances > 0))]:
        problems.notice(
            f"the uncertainty {some(lost)} has no effect, because the format fixes a per-bin factor "
            "where the yield is zero or negative",
            "To keep such an uncertainty, write it as a histosys that moves only that bin.",
        )
