"""The data beside the model's yields, before and after the fit."""

from collections.abc import Mapping

import numpy as np
from scipy import sparse
from scipy.special import kl_div

from limitflow.diagnostics.projections import Binnings, projections, samples_of
from limitflow.engine import LoadedModel, Model
from limitflow.foundation.arrays import Floats, Ints
from limitflow.foundation.options import public
from limitflow.inference.fitting import BestFit, fit
from limitflow.inference.holding import Fix
from limitflow.model.specification import WINDOW, Binning
from limitflow.results.predictions import ChannelYields, Distribution, Prediction, Total, Yield, Yields

_TANGENT = 1e-4  # the step of a derivative, in errors of the parameter
_SUMS_AT_ONCE = 200


@public
def yields(model: LoadedModel, *, fix: Fix = None, binning: Binnings = None) -> Yields:
    """Compare the data with the model's yields, before and after the fit.

    Before the fit, each constrained parameter contributes half the difference between its ±1σ
    variations, in quadrature. After it, the covariance is propagated linearly. Masked channels are
    predicted too.

    Examples
    --------
    >>> (channel,) = yields(load("workspaces/counting.json")).channels.values()
    >>> channel.observed, round(channel.postfit.total.value, 1)
    (55.0, 55.0)
    """
    layout, best, binning = model.layout, fit(model, fix=fix), binning or model.specification.binning
    model = model.whole
    stages = (_Stage(model, None), _Stage(model, best))
    channels = {}
    for index, name in enumerate(layout.channels):
        observed = (
            None if name in model.blind else model.data[slice(*layout.channel_start[index : index + 2])]
        )
        prefit, postfit = (stage.predict(index, observed, binning) for stage in stages)
        label = binning[name].label if name in binning else ""
        channels[name] = ChannelYields(
            label, None if observed is None else float(observed.sum()), prefit, postfit
        )
    names = sorted({layout.samples[sample] for sample in np.flatnonzero(layout.is_signal)})
    totals = {name: _total(own, name not in model.specification.masked) for name, own in channels.items()}
    labels = dict(model.specification.labels)
    return Yields(channels, names, totals, _spectra(model, binning), labels, active_bounds=best.active_bounds)


def _spectra(model: Model, binning: Mapping[str, Binning]) -> dict[str, list[str]]:
    layout, formulas = model.layout, model.layout.formulas
    with_shapes = layout.sample_channel[layout.cell_sample[formulas.cell[formulas.is_shape]]]
    names = [layout.channels[index] for index in np.unique(with_shapes)]
    whole = [name for name in names if name in binning and name.removesuffix(WINDOW) not in {*names} - {name}]
    return {name: [own for own in (name, name + WINDOW) if own in names] for name in whole}


def _total(channel: ChannelYields, is_fitted: bool) -> Total:
    """The significance is equation 25 of ATL-PHYS-PUB-2020-025, and negative for a deficit."""
    n, b, error = channel.observed, channel.postfit.total.value, channel.postfit.total.error
    if n is None or b <= 0.0:
        return Total(b, error, n, None, is_fitted)
    events = b * b / max(error**2, 1e-7 * b)  # of a control region that gives this error
    scale = (n + events) / (b + events)
    half_q = kl_div(n, scale * b) + kl_div(events, scale * events)
    return Total(b, error, n, float(np.sign(n - b) * np.sqrt(2.0 * max(half_q, 0.0))), is_fitted)


class _Stage:
    """The model before the fit, or after it."""

    def __init__(self, model: Model, best: BestFit | None) -> None:
        self.layout, self.best = model.layout, best
        if best is None:
            theta, steps = model.start, model.constraints.estimates()[1] * ~model.box.fixed
            self.slopes = _half_differences(model, theta, steps)
        else:
            errors = best.covariance.errors
            theta, steps = best.values, _TANGENT * np.where(errors > 0.0, errors, 1e-2)
            self.slopes = _half_differences(model, theta, steps) @ sparse.diags_array(1.0 / steps)
        self.cells = model.yields(theta)

    def predict(self, channel: int, observed: Floats | None, binning: Mapping[str, Binning]) -> Prediction:
        samples = dict(samples_of(self.layout, channel))
        spans = list(samples.values())
        cells = slice(spans[0].start, spans[-1].stop)
        values = self.cells[cells].reshape(len(samples), -1)
        distributions = [
            Distribution(
                label=project.label,
                edges=project.edges,
                observed=None if observed is None else project(observed),
                samples=dict(zip(samples, map(project, values), strict=True)),
                total=project(values.sum(axis=0)),
                error=self._errors(cells, np.tile(project.target, len(samples)), len(project.edges) - 1),
            )
            for project in projections(self.layout, channel, binning)
        ]
        errors = self._errors(cells, np.arange(len(samples)).repeat(values.shape[1]), len(samples))
        by_sample = map(Yield, values.sum(axis=1).tolist(), errors)
        total = Yield(float(values.sum()), *self._errors(cells, np.zeros(values.size, np.int64), 1))
        return Prediction(dict(zip(samples, by_sample, strict=True)), total, distributions)

    def _errors(self, cells: slice, target: Ints, count: int) -> list[float]:
        """Return the errors of `count` sums, where `target` says to which one each cell belongs."""
        adding = sparse.csr_array(
            (np.ones(target.size), (target, np.arange(target.size))), (count, target.size)
        )
        slopes = adding @ self.slopes[cells]
        variances = []
        for start in range(0, count, _SUMS_AT_ONCE):
            part = slopes[start : start + _SUMS_AT_ONCE]
            spread = part.T if self.best is None else self.best.covariance.times(part.T.toarray())
            variances.append(part.multiply(spread.T).sum(axis=1))
        errors: list[float] = np.sqrt(np.maximum(np.concatenate(variances), 0.0)).tolist()
        return errors


def _half_differences(model: Model, theta: Floats, steps: Floats) -> sparse.csr_array:
    """Return (yields at +step - yields at -step) / 2 for each parameter, with shape (cells, parameters).

    The parameters of one per-bin modifier touch different cells, so they all move at once.
    """
    layout, cell_count = model.layout, model.layout.nominal.size
    in_formulas = layout.formulas.tape.needed_for(layout.formulas.value, theta.size)
    stems, family = np.unique(
        np.where(in_formulas, model.names, layout.parameters.stems), return_inverse=True
    )
    entries = []
    for stem in range(stems.size):
        step = np.where(family == stem, steps, 0.0)
        difference = (model.yields(theta + step) - model.yields(theta - step)) / 2.0
        owner = np.full(cell_count, np.argmax(family == stem))
        for table in (layout.factors, layout.mc_statistics):
            per_cell = family[table.parameter] == stem
            owner[table.cell[per_cell]] = table.parameter[per_cell]
        moved = np.flatnonzero(difference)
        entries.append((difference[moved], moved, owner[moved]))
    values, cells, parameters = map(np.concatenate, zip(*entries, strict=True))
    return sparse.csr_array((values, (cells, parameters)), (cell_count, theta.size))
