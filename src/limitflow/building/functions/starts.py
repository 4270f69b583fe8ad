"""Starting values from nothing: a random search over all scales, and fits from its best finds."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from math import inf
from typing import NamedTuple

import numpy as np

from limitflow.engine import PRECISE, Model, Search
from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import InputError
from limitflow.foundation.problems import Problems
from limitflow.model.assembly import assemble
from limitflow.model.edits import with_settings, with_settings_in_use
from limitflow.model.shapes.integration import shape_of
from limitflow.model.shapes.probes import behind, values_of
from limitflow.model.specification import Channel, Parameter, Specification

_POPULATION, _SURVIVORS, _GENERATIONS = 240, 20, 6
#: The fits start from the best of each generation, and from so many more of the first.
_FURTHER_STARTS = 8
#: More would only record round-off.
_DIGITS = 9


class Found(NamedTuple):
    starts: dict[str, float]
    deviance: float


def fitted_starts(
    channel: Channel,
    settings: Mapping[str, Parameter],
    unknown: Collection[str],
    hints: Sequence[Mapping[str, float]] = (),
) -> Found:
    """Fit the `unknown` parameters to one channel's counts, with all others at their starts."""
    model = with_settings_in_use(Specification([channel], (), settings))
    counts, rng = np.asarray(channel.observed), np.random.default_rng(0)
    trials: list[dict[str, float]] = [{} for _ in range(_GENERATIONS + _FURTHER_STARTS)]
    for sample in channel.samples:
        for name in sorted(sample.factors & model.parameters.keys()):
            if (shape := model.parameters[name]).edges is not None:
                search = _Search(shape, model.parameters, unknown, counts, np.asarray(sample.nominal), rng)
                trials = [own | known for own, known in zip(search.finds(), trials, strict=True)]
    trials += [trials[0] | dict(own) for own in hints]
    return refined(model, unknown, refined(model, unknown, trials).starts)


def refined(
    model: Specification, unknown: Collection[str], trials: Mapping[str, float] | list[dict[str, float]]
) -> Found:
    """Return the best of the fits from one start or from several."""
    trials = trials if isinstance(trials, list) else [dict(trials)]
    for name in trials[0].keys() & model.parameters.keys():
        model = with_settings(model, name, inits=[trials[0][name]])
    fitted = Model(model, assemble(model, Problems("analysis.yaml")))
    starts = np.array(
        [
            [own.get(name, start) for name, start in zip(fitted.names, fitted.start, strict=True)]
            for own in trials
        ]
    )
    is_unknown = np.isin(fitted.names, list(unknown))
    box = fitted.box.fixing(~is_unknown if len(model.channels) == 1 else [])
    fits = fitted.compiled.minimise(fitted.data, starts, box, -1, PRECISE, Search.NEAREST)
    # Where no fit converges, as along a valley without an end, the lowest place still makes a start.
    ends = np.vstack([fits.parameters, starts])
    deviances = np.nan_to_num(fitted.deviance(ends), nan=inf, posinf=inf)
    deviances[: len(starts)] -= 1e-3 * fits.converged
    best = int(np.argmax(deviances <= deviances.min() + 1e-4))
    if deviances[best] == inf:
        raise InputError(
            "no values of its parameters give every bin with events a positive yield. Check the shape."
        )
    found = {fitted.names[k]: float(f"{ends[best, k]:.{_DIGITS}g}") for k in np.flatnonzero(is_unknown)}
    return Found(
        {name: _inside(value, model.parameters[name]) for name, value in found.items()},
        float(fitted.deviance(ends[best])[0]),
    )


def _inside(value: float, setting: Parameter) -> float:
    return float(np.clip(value, *setting.bounds[0])) if setting.bounds else value


def start_of(setting: Parameter | None) -> float:
    """A name without a setting is an uncertainty's."""
    return 0.0 if setting is None else 1.0 if setting.inits is None else float(setting.inits[0])


class _Search:
    """Compares one shape with the counts, whatever its yield."""

    def __init__(
        self,
        setting: Parameter,
        settings: Mapping[str, Parameter],
        unknown: Collection[str],
        counts: Floats,
        template: Floats,
        rng: np.random.Generator,
    ) -> None:
        self.shape = shape_of(setting.formulas[0], tuple(setting.edges or ()), bool(setting.is_factor))
        self.settings, self.counts, self.template, self.rng = settings, counts, template, rng
        self.bins = np.arange(counts.size) if setting.bins is None else np.array(setting.bins)
        parameters = behind(self.shape.parameters, settings)
        self.names = [name for name in parameters if name in unknown]
        self.given = {name: np.array([start_of(settings.get(name))]) for name in parameters}
        bounds = [(settings[name].bounds or [(-inf, inf)])[0] for name in self.names]
        self.lower, self.upper = np.array(bounds, float).reshape(-1, 2).T

    def finds(self) -> list[dict[str, float]]:
        if not self.names:
            return [{}] * (_GENERATIONS + _FURTHER_STARTS)
        plain = np.outer([1.0, 0.0, -1.0], np.ones(len(self.names)))
        first = population = self._best(np.vstack([plain, self._drawn(2 * _POPULATION)]))
        best: list[Floats] = []
        for _ in range(_GENERATIONS):
            parents = population[self.rng.integers(len(population), size=_POPULATION)]
            kind, moves = (
                self.rng.random(parents.shape) * len(self.names),
                self.rng.normal(size=parents.shape),
            )
            changed = parents * np.exp(moves * 10.0 ** self.rng.uniform(-2.5, 0.0, parents.shape))
            children = np.where(kind < 0.5, self._drawn(_POPULATION), np.where(kind < 1.5, changed, parents))
            population = self._best(np.vstack([population, children]))
            best.insert(0, population[0])
        rows = np.vstack([*best, first[np.arange(_FURTHER_STARTS) % len(first)]])
        return [dict(zip(self.names, row, strict=True)) for row in rows.tolist()]

    def _drawn(self, count: int) -> Floats:
        """Draw numbers near 1, places and widths on the axis, slopes along it, and numbers of any size."""
        rng, edges, size = self.rng, self.shape.edges, (count, len(self.names))
        span, signs, middles = (
            np.ptp(edges),
            rng.choice([-1.0, 1.0], size),
            (edges[1:] + edges[:-1])[self.bins] / 2,
        )
        weights = self.counts**2 + 1e-9
        with np.errstate(invalid="ignore"):
            within = self.lower + (self.upper - self.lower) * rng.random(size)
        kinds = [
            np.zeros(size),
            signs * 10.0 ** rng.uniform(-2.0, 1.3, size),
            10.0 ** rng.uniform(-0.5, 1.0, size),
            rng.choice(middles, size, p=weights / weights.sum()),
            span * 10.0 ** rng.uniform(-2.5, 0.0, size),
            signs / span * 10.0 ** rng.uniform(-1.0, 1.5, size),
            signs * 10.0 ** rng.uniform(-9.0, 6.0, size),
        ]
        drawn = np.choose(rng.integers(len(kinds), size=size), kinds)
        return np.where(np.isfinite(within) & ((drawn < self.lower) | (drawn > self.upper)), within, drawn)

    def _best(self, rows: Floats) -> Floats:
        rows = np.unique(np.clip(rows, self.lower, self.upper), axis=0)
        given = self.given | dict(zip(self.names, rows.T, strict=True))
        shares = self.shape.estimate(values_of(self.shape.parameters, self.settings, given))[:, self.bins]
        with np.errstate(all="ignore"):
            yields = shares * self.template
            scores = -np.log(yields / yields.sum(axis=1, keepdims=True) + 1e-12) @ self.counts
        if not (is_usable := np.isfinite(scores) & (shares >= 0.0).all(axis=1)).any():
            raise InputError(
                "its shape is negative or undefined for all values that were tried. Give starts."
            )
        return np.asarray(rows[is_usable][np.argsort(scores[is_usable], kind="stable")[:_SURVIVORS]])


def with_starts(settings: Mapping[str, Parameter], starts: Mapping[str, float]) -> dict[str, Parameter]:
    return {
        name: replace(own, inits=[starts[name]]) if name in starts else own for name, own in settings.items()
    }
