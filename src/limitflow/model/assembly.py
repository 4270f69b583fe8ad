"""From a `Specification` to a checked `Layout`."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np

from limitflow.foundation.arrays import Floats, Ints
from limitflow.foundation.problems import Problems, repeated, some
from limitflow.foundation.size_limits import SizeLimit
from limitflow.model import factor_tables
from limitflow.model.feasibility import check_rates
from limitflow.model.floors import announce_floors
from limitflow.model.formula_assembly import FormulaValues, formulas_in_use
from limitflow.model.formula_reach import stop_at_roots
from limitflow.model.layout import HistosysTable, Layout, MorphingTable, NormsysTable
from limitflow.model.masking import masked
from limitflow.model.modifiers import Histosys, Modifier, Normfactor, Normsys, Shapefactor
from limitflow.model.numbering import ParameterSets, parameter_sets
from limitflow.model.parameter_settings import apply_settings, check_unused, find_pois
from limitflow.model.sample_arrays import PlacedSample
from limitflow.model.specification import Channel, Poi, Sample, Specification, modifier_names


def assemble(
    model: Specification, problems: Problems, elsewhere: Callable[[], Collection[str]] = set
) -> Layout:
    """Check a model and return its arrays, or raise a ModelError that lists every problem.

    `problems` may hold what the reader has found. `elsewhere` gives the names that are real in other
    models of the same study.
    """
    try:
        with np.errstate(over="raise"):
            return _assemble(model, problems, elsewhere)
    except (OverflowError, FloatingPointError):
        problems.error("a number is too large to compute with", "Look for a slip in an exponent.")
        raise problems.refusal() from None


def check_sample(sample: Sample, channel: str, problems: Problems) -> PlacedSample | None:
    """Record a sample's problems, and return it with its arrays if it has any."""
    arrays, found = sample.checked
    problems.found += [replace(own, file=problems.file, channel=channel, sample=sample.name) for own in found]
    return PlacedSample(channel, sample.name, sample.is_signal, arrays) if arrays else None


def _assemble(model: Specification, problems: Problems, elsewhere: Callable[[], Collection[str]]) -> Layout:
    is_whole = not any(problem.sample for problem in problems.errors)  # or the reader has left one out
    channels = sorted(model.channels, key=attrgetter("name"))
    for name in repeated(channel.name for channel in channels):
        problems.error("several channels have this name", "Rename or remove one.", channel=name)
    by_channel = {channel.name: _usable_samples(channel, problems) for channel in channels}
    samples = list(chain(*by_channel.values()))
    sizes = {name: found[0].arrays.nominal.size for name, found in by_channel.items() if found}
    SizeLimit.BINS.enforce(sum(sizes.values()), problems.file)
    counts = [_counts(channel, sizes.get(channel.name), problems) for channel in channels]
    sets, order = _parameters(model, samples, problems)
    if not is_whole or len(samples) < len(model.samples):
        problems.raise_errors()  # what follows would blame the settings for the samples that were left out
    can_be_built = all(map(len, counts)) and not any(problem.sample for problem in problems.errors)
    apply_settings(model.parameters, sets, problems)
    check_unused(model, sets, problems, elsewhere)
    pois = find_pois(model.pois, sets, order, problems)
    formulas = FormulaValues(model.parameters, order, sets.parameters, sets.constraints, problems)
    _check_formula_sizes(samples, formulas, problems)
    if order or not can_be_built:
        problems.raise_errors()

    layout = _layout(problems.file, sizes, np.concatenate(counts), samples, sets, formulas, pois)
    stop_at_roots(layout)
    check_rates(layout, problems)
    announce_floors(layout, problems)
    problems.raise_errors()
    if model.masked:
        layout = _masked(layout, model.masked, problems)
    return replace(layout, notices=tuple(problems.found))


def _masked(whole: Layout, channels: Collection[str], problems: Problems) -> Layout:
    if len(channels) == len(whole.channels):
        problems.error("every channel is masked", "Leave one to fit.")
        problems.raise_errors()
    layout = masked(whole, channels)
    idle = np.flatnonzero(layout.parameters.fixed & ~whole.parameters.fixed)
    if names := list(dict.fromkeys(whole.parameters.stems[k] for k in idle if k not in whole.pois)):
        problems.notice(
            f"only masked channels measure {some(names)}", "It stays at its start, without an error."
        )
    return layout


def _parameters(
    model: Specification, samples: Sequence[PlacedSample], problems: Problems
) -> tuple[ParameterSets, list[str]]:
    """Return the parameters, and the names of the formulas in the order of their use."""
    has_formulas = any(own.formula for own in model.parameters.values())
    used = modifier_names(model.samples) if has_formulas else set()
    order, inputs = formulas_in_use(model.parameters, used, problems)
    declared = {*model.parameters, *(poi.name for poi in model.pois)}
    return parameter_sets(samples, order, [name for name in inputs if name in declared], problems), order


def _check_formula_sizes(
    samples: Sequence[PlacedSample], formulas: FormulaValues, problems: Problems
) -> None:
    for channel, sample, _, arrays in samples if formulas.values else ():
        for kind, size in ((Normfactor, 1), (Shapefactor, arrays.nominal.size)):
            for name in arrays.names[kind]:
                if name in formulas.values and len(formulas.values[name]) != size:
                    message = f"the {kind.kind} needs {size} formula(s), and has {len(formulas.values[name])}"
                    remedy = "Give a normfactor one, and a shapefactor one for each bin."
                    problems.error(message, remedy, channel=channel, sample=sample, modifier=name)


def _usable_samples(channel: Channel, problems: Problems) -> list[PlacedSample]:
    """Return them sorted by name."""
    name = channel.name
    checked = (check_sample(sample, name, problems) for sample in channel.samples)
    samples = sorted(filter(None, checked), key=attrgetter("name"))
    for twice in repeated(sample.name for sample in samples):
        remedy = "Rename one if both count, or remove one."
        problems.error("the channel has several samples of this name", remedy, channel=name, sample=twice)
    sizes = Counter(sample.arrays.nominal.size for sample in samples)
    if len(sizes) <= 1:
        return samples
    usual = sizes.most_common(1)[0][0]
    for sample in samples:
        if (size := sample.arrays.nominal.size) != usual:
            message = f"it has {size} bins where another sample has {usual}"
            problems.error(message, "Give them the same binning.", channel=name, sample=sample.name)
    return [sample for sample in samples if sample.arrays.nominal.size == usual]


def _counts(channel: Channel, bins: int | None, problems: Problems) -> Floats:
    """Return the observed counts, or none at all if they are missing or faulty."""
    if channel.observed is None:
        return np.empty(0)
    counts = np.array(channel.observed, dtype=float)
    if bins not in (None, counts.size):
        message = f"the observation has {counts.size} bins where the samples have {bins}"
        problems.error(message, "Give one count per bin.", channel=channel.name)
    elif negative := np.flatnonzero(counts < 0).tolist():
        message = f"the observed count is negative in bin {some(negative)} (counting from 0)"
        problems.error(message, "Give the counts before any subtraction.", channel=channel.name)
    else:
        return counts
    return np.empty(0)


def _layout(
    origin: str,
    sizes: dict[str, int],
    observed: Floats,
    samples: Sequence[PlacedSample],
    sets: ParameterSets,
    formulas: FormulaValues,
    pois: dict[int, Poi],
) -> Layout:
    arrays = [sample.arrays for sample in samples]
    channel_index = {name: index for index, name in enumerate(sizes)}
    channel_start = _starts(list(sizes.values()))
    sample_channel = np.array([channel_index[sample.channel] for sample in samples])
    sample_start = _starts([own.nominal.size for own in arrays])
    shift = np.repeat(channel_start[sample_channel] - sample_start[:-1], np.diff(sample_start))

    def joined(field: str) -> Any:
        return np.concatenate(list(map(attrgetter(field), arrays)))

    def owners(field: str) -> Ints:
        return np.repeat(np.arange(len(arrays)), [getattr(own, field).size for own in arrays])

    def parameters_of(kind: type[Modifier], field: str) -> Ints:
        names = [own.names[kind] for own in arrays]
        numbers = np.fromiter(map(sets.first.__getitem__, chain(*names)), dtype=np.int64)
        return np.asarray(numbers[_starts(list(map(len, names)))[owners(field)] + joined(field)])

    shifted_cells = sample_start[owners("up")] + joined("shape_bin")
    factors, cell_weight = factor_tables.factors(samples, sample_start, sets, origin)
    morphings = [own.morphing for own in arrays]
    return Layout(
        origin=origin,
        channels=tuple(sizes),
        channel_start=channel_start,
        observed=observed,
        samples=tuple(sample.name for sample in samples),
        sample_channel=sample_channel,
        sample_start=sample_start,
        is_signal=np.array([sample.is_signal for sample in samples]),
        cell_bin=np.arange(sample_start[-1]) + shift,
        nominal=joined("nominal"),
        cell_weight=cell_weight,
        parameters=sets.parameters,
        constraints=sets.constraints,
        pois=pois,
        normsys=NormsysTable(
            owners("hi"),
            parameters_of(Normsys, "rate_modifier"),
            joined("hi"),
            joined("lo"),
            joined("is_lognormal"),
        ),
        histosys=HistosysTable(
            shifted_cells,
            parameters_of(Histosys, "shape_modifier"),
            joined("up"),
            joined("down"),
            joined("width"),
        ),
        factors=factors,
        formulas=factor_tables.formula_factors(samples, sample_start, formulas),
        morphing=MorphingTable(
            np.array([-np.inf if own.floor is None else own.floor for own in morphings], float),
            np.array([own.keeps_total for own in morphings]),
            np.array([own.is_logarithmic for own in morphings]),
        ),
        mc_statistics=factor_tables.gaussian_terms(sample_start, sets),
    )


def _starts(sizes: list[int]) -> Ints:
    return np.cumsum([0, *sizes], dtype=np.int64)
