"""A random search for the parameters of one channel's shapes, over all scales."""

from collections.abc import Collection, Mapping
from math import inf

import numpy as np

from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import InputError
from limitflow.model.shapes.integration import shape_of
from limitflow.model.shapes.named import FAMILIES
from limitflow.model.shapes.probes import behind, values_of
from limitflow.model.specification import Channel, Parameter

_POPULATION, _SURVIVORS, _GENERATIONS = 200, 24, 5
_YIELD_ROUNDS = 12
_BUMPS = 6


def start_of(setting: Parameter | None) -> float:
    """A name without a setting is an uncertainty's."""
    return 0.0 if setting is None else 1.0 if setting.inits is None else float(setting.inits[0])


class ShapeSearch:
    """Each trial is a row of the shapes' unknown parameters. The samples' yields are fitted to each."""

    def __init__(self, channel: Channel, settings: Mapping[str, Parameter], unknown: Collection[str]) -> None:
        self._settings, self._counts, self._rng = (
            settings,
            np.asarray(channel.observed),
            np.random.default_rng(0),
        )
        self._samples = [
            (
                np.asarray(own.nominal),
                [settings[name] for name in sorted(own.factors) if settings.get(name, Parameter()).edges],
            )
            for own in channel.samples
        ]
        #: The free yield of each sample, if it has one.
        self._yields = [next(iter(sorted(own.factors & set(unknown))), None) for own in channel.samples]
        self._shapes = {
            id(own): shape_of(own.formulas[0], tuple(own.edges or ()), bool(own.is_factor))
            for _, shapes in self._samples
            for own in shapes
        }
        parameters = behind([name for own in self._shapes.values() for name in own.parameters], settings)
        self.names = [name for name in parameters if name in unknown]
        self._given = {name: np.array([start_of(settings.get(name))]) for name in parameters}
        self._roles = {name: role for own in self._shapes.values() for name, role in own.roles.items()}
        #: Polynomials, exponentials and the dijet function each have one minimum.
        calls = [
            {name for name, _ in own.calls.values()} if own.root in own.calls else {""}
            for own in self._shapes.values()
        ]
        self.is_rugged = len(calls) > 1 or not calls[0] <= {*FAMILIES, "exponential", "power_law"}
        bounds = [(settings[name].bounds or [(-inf, inf)])[0] for name in self.names]
        self._lower, self._upper = np.array(bounds, float).reshape(-1, 2).T
        first = next(own for _, shapes in self._samples for own in shapes)
        edges, bins = (
            np.array(first.edges),
            np.arange(self._counts.size) if first.bins is None else np.array(first.bins),
        )
        self._span, self._middles = np.ptp(edges), (edges[1:] + edges[:-1])[bins] / 2
        self._bumps = _bumps(self._middles, np.diff(edges)[bins], self._counts)

    def finds(self, known: Mapping[str, float] | None = None) -> list[dict[str, float]]:
        """Return starts for fits: the best of each generation, and others that differ widely."""
        if not self.names:
            return [{}]
        rng, plain = self._rng, np.outer([1.0, 0.0, -1.0], np.ones(len(self.names)))
        drawn = self._drawn(2 * _POPULATION)
        if known:  # one part of it may be right
            is_kept = rng.random(drawn.shape) < rng.choice([0.0, 0.5], (len(drawn), 1))
            drawn = np.where(is_kept, [known[name] for name in self.names], drawn)
        first = population = self._best(np.vstack([plain, drawn]))
        best: list[Floats] = []
        for _ in range(_GENERATIONS):
            parents = population[rng.integers(len(population), size=_POPULATION)]
            kind = rng.random(parents.shape) * len(self.names)
            changed = parents * np.exp(
                rng.normal(size=kind.shape) * 10.0 ** rng.uniform(-2.5, 0.0, kind.shape)
            )
            children = np.where(kind < 0.7, self._drawn(_POPULATION), np.where(kind < 1.7, changed, parents))
            population = self._best(np.vstack([population, children]))
            best.insert(0, population[0])
        rows = np.vstack([*best, first[: 4 + 2 * len(self.names)]])
        columns = dict(zip(self.names, rows.T, strict=True))
        scales = self._fitted(self.shares(columns))[0]
        columns |= {name: own for name, own in zip(self._yields, scales, strict=True) if name}
        return [dict(zip(columns, row, strict=True)) for row in np.transpose([*columns.values()]).tolist()]

    def shares(self, columns: Mapping[str, Floats]) -> Floats:
        """Return the yields before any other factor, by sample, trial and bin. An impossible shape is NaN."""
        found = []
        for nominal, shapes in self._samples:
            for setting in shapes:
                shape = self._shapes[id(setting)]
                values = shape.estimate(
                    values_of(shape.parameters, self._settings, {**self._given, **columns})
                )
                nominal = (
                    nominal
                    * np.where(values < -1e-12, np.nan, values)[
                        :, slice(None) if setting.bins is None else list(setting.bins)
                    ]
                )
            found.append(np.atleast_2d(nominal))
        return np.array(np.broadcast_arrays(*found))

    def _fitted(self, shares: Floats) -> tuple[Floats, Floats]:
        """Return the factor of each sample with a shape, by expectation-maximisation, and -ln L."""
        is_free = np.array([bool(shapes) for _, shapes in self._samples])[:, None]
        with np.errstate(all="ignore"):
            totals = shares.sum(axis=2)
            scales = np.where(is_free, self._counts.sum() / is_free.sum() / totals, 1.0)
            for _ in range(_YIELD_ROUNDS if len(shares) > 1 else 1):
                rates = np.einsum("st,stb->tb", scales, shares) + 1e-12
                scales *= np.where(
                    is_free, np.einsum("stb,tb->st", shares, self._counts / rates) / totals, 1.0
                )
            return scales, rates.sum(axis=1) - np.log(rates) @ self._counts

    def _best(self, rows: Floats) -> Floats:
        rows = np.unique(np.clip(rows, self._lower, self._upper), axis=0)
        scores = self._fitted(self.shares(dict(zip(self.names, rows.T, strict=True))))[1]
        if not (is_usable := np.isfinite(scores)).any():
            raise InputError(
                "its shape is negative or undefined for all values that were tried. Give starts."
            )
        return np.asarray(rows[is_usable][np.argsort(scores[is_usable], kind="stable")[:_SURVIVORS]])

    def _drawn(self, count: int) -> Floats:
        """Draw each parameter as its role suggests. One without any gets numbers of every kind and size."""
        rng, span, size = self._rng, self._span, (count, len(self.names))
        signs, bumps = rng.choice([-1.0, 1.0], size), self._bumps[rng.integers(len(self._bumps), size=size)]
        widths = np.where(rng.random(size) < 0.7, bumps[..., 1], span / 10) * np.exp(
            0.5 * rng.normal(size=size)
        )
        kinds = {
            "mean": np.where(rng.random(size) < 0.8, bumps[..., 0], rng.choice(self._middles, size)),
            "sigma": widths,
            "width": widths,
            "shift": signs * widths,
            "slope": signs / span * 10.0 ** rng.uniform(-1.0, 1.5, size),
            "exponent": signs * 10.0 ** rng.uniform(-2.0, 1.3, size),
            "n": 10.0 ** rng.uniform(-0.3, 1.0, size),
            "fraction": rng.beta(0.6, 0.6, size),
            "zero": np.zeros(size),
            "any": signs * 10.0 ** rng.uniform(-9.0, 6.0, size),
        }
        chosen = rng.integers(len(kinds), size=size)
        for column, name in enumerate(self.names):
            if (role := self._roles.get(name, "").partition("_")[0].replace("alpha", "n")) in kinds:
                chosen[:, column] = list(kinds).index(role)
        drawn = np.choose(chosen, list(kinds.values()))
        with np.errstate(invalid="ignore"):
            within = self._lower + (self._upper - self._lower) * rng.random(size)
        return np.where(np.isfinite(within) & ((drawn < self._lower) | (drawn > self._upper)), within, drawn)


def _bumps(middles: Floats, widths: Floats, counts: Floats) -> Floats:
    """Return the places and widths at which the counts stand out most against both sides."""
    events, lengths = (np.append(0.0, np.cumsum(own)) for own in (counts, widths))
    found = [(0.0, middles[np.argmax(counts / widths)], widths.sum() / 10)]
    for size in (
        np.unique(np.geomspace(1, max(counts.size // 3, 1), 8).astype(int)) if counts.size > 2 else ()
    ):
        sums, spans = events[size:] - events[:-size], lengths[size:] - lengths[:-size]
        densities = (sums + 0.5) / spans
        expected = np.sqrt(densities[: -2 * size] * densities[2 * size :]) * spans[size:-size]
        excess = (sums[size:-size] - expected) / np.sqrt(expected + sums[size:-size])
        is_peak = excess >= np.maximum(np.append(excess[1:], -inf), np.append(-inf, excess[:-1]))
        places = (middles[size - 1 :] + middles[: middles.size - size + 1])[size:-size] / 2
        found += zip(excess[is_peak], places[is_peak], spans[size:-size][is_peak] / 3, strict=True)
    chosen: list[tuple[float, float]] = []
    for _, place, width in sorted(found, reverse=True):
        if len(chosen) < _BUMPS and all(abs(place - other) > 2 * min(width, own) for other, own in chosen):
            chosen += [(place, width)]
    return np.array(chosen[:2] * 2 + chosen)
