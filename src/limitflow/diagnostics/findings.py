"""What a reviewer would ask about a fit, in plain words."""

from collections.abc import Iterator, Sequence

import numpy as np

from limitflow.diagnostics.pulls import correlations_of, pulls_of
from limitflow.diagnostics.template_variations import interpolated
from limitflow.engine import LoadedModel, Search, minimise, with_value
from limitflow.foundation.arrays import Floats, Ints
from limitflow.foundation.options import public
from limitflow.inference.fitting import BestFit, fit
from limitflow.inference.holding import Fix
from limitflow.results.diagnostics import Finding, Findings

STRONG_PULL = 2.0  # widths of the constraint
STRONG_CONSTRAINT = 0.5  # of that width
DEGENERATE = 0.95  # correlation
NEAR_MINIMUM = 4.0  # rise of -2 ln L: a second minimum below it lies within the 2σ interval
MATERIAL = 0.1  # statistical errors by which a variation moves the bins, in quadrature
#: Variations tried for a second minimum, times bins and parameters. The most asymmetric come first.
_SEARCH_WORK = 10_000_000
_NAMED = 5  # parameters that one sentence lists


@public
def findings(model: LoadedModel, *, fix: Fix = None) -> Findings:
    """Say in plain words what stands out in the fit.

    That is second minima, degeneracy, bounds, strong pulls or constraints, and one-sided variations.
    docs/diagnostics.md gives the threshold of each.

    Examples
    --------
    >>> findings(load("workspaces/counting.json"))
    Nothing stands out.
    """
    best = fit(model, fix=fix)
    alphas = interpolated(model)
    alphas = alphas[~best.box.fixed[alphas]]
    one_sided, asymmetry = _asymmetries(best, alphas)
    most = max(_SEARCH_WORK // (model.bins * len(model.names)), 5)
    suspects = alphas[
        np.argsort(-asymmetry, kind="stable")[: min(np.count_nonzero(asymmetry > MATERIAL), most)]
    ]
    ranked = np.argsort(-one_sided, kind="stable")[: np.count_nonzero(one_sided > MATERIAL)]
    names = [model.names[index] for index in alphas[ranked]]
    same_way = _about("one-sided", names, names, "The up and down variations move bins the same way for {}.")
    return Findings(
        [*_second_minima(best, suspects), *_degenerate(best), *_pulled(best), *same_way],
        active_bounds=best.active_bounds,
    )


def _about(kind: str, names: Sequence[str], entries: Sequence[str], sentence: str) -> Iterator[Finding]:
    """Yield one finding for all the parameters, if there are any."""
    if names:
        listed = [*entries[:_NAMED], *[f"{len(entries) - _NAMED} more"] * (len(entries) > _NAMED)]
        yield Finding(
            kind,
            list(names),
            sentence.format(" and ".join(filter(None, [", ".join(listed[:-1]), listed[-1]]))),
        )


def _pulled(best: BestFit) -> Iterator[Finding]:
    pulls = pulls_of(best).pulls
    bounded = {name: f"{name} = {entry.value:.3g}" for name, entry in pulls.items() if entry.at_bound}
    yield from _about(
        "at bound",
        [*bounded],
        [*bounded.values()],
        "The fit ends on a bound for {}, where errors from the curvature mean little.",
    )

    sizes = {
        name: entry.pull for name, entry in pulls.items() if entry.pull and abs(entry.pull) > STRONG_PULL
    }
    names = sorted(sizes, key=lambda name: -abs(sizes[name]))
    yield from _about(
        "pull", names, [f"{name} ({sizes[name]:+.1f}σ)" for name in names], "The data pull strongly on {}."
    )

    left = {
        name: entry.constraint
        for name, entry in pulls.items()
        if entry.constraint and entry.constraint < STRONG_CONSTRAINT
    }
    names = sorted(left.keys() - bounded.keys(), key=lambda name: (left[name], name))
    entries = [f"{name} (to {left[name]:.0%})" for name in names]
    yield from _about("constraint", names, entries, "The fit shrinks the stated uncertainty of {}.")


def _degenerate(best: BestFit) -> Iterator[Finding]:
    flat = [
        name for name, entry in pulls_of(best).pulls.items() if entry.error is None and not entry.at_bound
    ]
    yield from _about(
        "degenerate",
        flat,
        flat,
        "The likelihood has no curvature in {}, alone or in combination, so the fit gives no error there.",
    )
    pairs = [
        pair for pair in correlations_of(best, DEGENERATE, 100).table()[1:] if abs(pair[2]) >= DEGENERATE
    ]
    names = list(dict.fromkeys(name for pair in pairs for name in pair[:2]))
    entries = [f"{first} from {second} (correlation {value:+.3f})" for first, second, value in pairs]
    yield from _about("degenerate", names, entries, "The data can hardly tell {}.")


def _asymmetries(best: BestFit, alphas: Ints) -> tuple[Floats, Floats]:
    """Return each parameter's one-sided part and its whole asymmetry, in statistical errors of the bins."""
    model, sizes = best.model, np.zeros((alphas.size, 2))
    noise = np.sqrt(np.maximum(model.rates(best.values), 1.0))
    for row, index in enumerate(alphas):
        up, centre, down = (
            model.rates(np.array([with_value(best.values, index, alpha) for alpha in (1, 0, -1)])) / noise
        )
        up, down = up - centre, down - centre
        sizes[row] = np.linalg.norm([np.minimum(abs(up), abs(down)) * (up * down > 0.0), up + down], axis=1)
    return sizes[:, 0], sizes[:, 1]


def _second_minima(best: BestFit, suspects: Ints) -> Iterator[Finding]:
    """Descend from the default start, and from either side of each asymmetric variation."""
    model, box = best.model, best.box
    starts = np.where(box.fixed, best.values, model.start)[None]
    if suspects.size:
        aside = [with_value(best.values, index, alpha) for index in suspects for alpha in (1.5, -1.5)]
        held = minimise(
            model,
            model.data,
            np.clip(aside, box.lower, box.upper),
            box,
            held=suspects.repeat(2),
            search=Search.NEAREST,
        )
        starts = np.vstack([starts, held.parameters[np.isfinite(held.deviance)]])
    minima = minimise(model, model.data, starts, box, search=Search.NEAREST)
    errors = np.where(best.covariance.errors > 0.0, best.covariance.errors, np.inf)
    found: list[int] = []
    for row in np.argsort(minima.deviance):
        rise, there = minima.deviance[row] - best.deviance, minima.parameters[row]
        distances = np.abs(there - best.values) / errors
        index = int(np.argmax(distances))
        if not rise < NEAR_MINIMUM or distances[index] < 0.2 or index in found or len(found) == _NAMED:
            continue
        found.append(index)
        poi = model.layout.poi
        shown = (
            [index, poi] if poi is not None and poi != index and there[poi] != best.values[poi] else [index]
        )
        place = " and ".join(f"{model.names[k]} = {there[k]:.3g} (not {best.values[k]:.3g})" for k in shown)
        yield Finding(
            "second minimum",
            [model.names[index]],
            f"There is a second minimum at {place}, where -2 ln L differs by {rise:+.2g}.",
        )
