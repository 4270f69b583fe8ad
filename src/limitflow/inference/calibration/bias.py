"""What a wrong choice of the background's shape does to the fitted signal."""

from math import sqrt
from typing import Annotated

import numpy as np

from limitflow.engine import LoadedModel, Model, minimise
from limitflow.engine.covariance import Covariance
from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import InputError
from limitflow.foundation.options import Option, Progress, Threads, public
from limitflow.inference.asimov_counts import open_channels
from limitflow.inference.calculation import Calculation, Seed, Toys
from limitflow.inference.calculators.toys import Ensemble, report_failures
from limitflow.inference.holding import held
from limitflow.inference.statistics import Statistic, poi_box, profile_ratios
from limitflow.results.base import finite
from limitflow.results.fits import Bias, ShapeBias

TOYS = 1000
ENVELOPE = "envelope"


@public
def bias(
    model: LoadedModel,
    *,
    mu: Annotated[float | None, Option("The true POI. By default, no signal.")] = None,
    toys: Toys = None,
    seed: Seed = 0,
    threads: Threads = None,
    progress: Progress = None,
) -> Bias:
    """Generate with each shape of the background, and fit with each, and with their envelope.

    A shape generates as it is fitted to the data without signal. The spurious signal is the fitted POI less
    the true one, on Asimov data. A toy's pull is its signed distance from the truth, √(-2Δ ln L).
    With several envelopes, all take their first shape, then their second, and so on.

    Examples
    --------
    >>> same = bias(load("workspaces/bump.json"), toys=100).pairs[0]
    >>> same.generated == same.fitted, abs(same.spurious_signal) < 0.01
    (True, True)
    """
    if not model.layout.formulas.is_shape.any():
        raise InputError(
            f"{model.origin}: it has no fitted shape. For the bias of templates, use `ensemble`."
        )
    settings, toys = Calculation(seed=seed, threads=threads, progress=progress), toys or TOYS
    poi, null, shapes = model.poi, model.hypotheses.background_only, _with_each_shape(model)
    true, fitters = null if mu is None else mu, shapes | ({ENVELOPE: model} if len(shapes) > 1 else {})
    pairs, failed = [], 0
    for name, generator in shapes.items():
        truth = _background_fit(generator, generator.data if not model.blind else None, null)
        truth[poi] = true
        asimov = generator.expected_data(truth)
        starts = [_background_fit(own, asimov, true) for own in fitters.values()]

        def measure(data: Floats, _: Floats, starts: list[Floats] = starts) -> Floats:
            found = (
                profile_ratios(own, data, [true], Statistic.T, start)
                for own, start in zip(fitters.values(), starts, strict=True)
            )
            return np.column_stack(
                [np.copysign(np.sqrt(ratios[:, 0]), best - true) for ratios, best in found]
            )

        sample = Ensemble(generator, truth, measure, settings, f"bias {name}").take(toys)
        report_failures(model, sample.failed_data, toys, "are left out")
        failed += len(sample.failed_data)
        for (fitted, own), start, pulls in zip(fitters.items(), starts, sample.values.T, strict=True):
            box, pulls = poi_box(own, Statistic.T), pulls[np.isfinite(pulls)]
            best = (
                minimise(own, asimov, start, box)
                .required(model.origin, "the fit to Asimov data")
                .parameters[0]
            )
            error, width = Covariance(own, best, asimov, box).errors[poi], float(pulls.std())
            pairs.append(
                ShapeBias(
                    name,
                    fitted,
                    float(pulls.mean()),
                    width / sqrt(pulls.size),
                    width,
                    float(best[poi] - true),
                    finite(error),
                )
            )
    return Bias(model.names[poi], true, pairs, toys, failed)


def _with_each_shape(model: Model) -> dict[str, Model]:
    envelopes = [own for own in model.layout.formulas.envelopes if not model.box.fixed[own.parameter]]
    models = {}
    for number in range(max((len(own.shapes) for own in envelopes), default=1)):
        chosen = {own: min(number, len(own.shapes) - 1) for own in envelopes}
        label = ", ".join(dict.fromkeys(own.label(index) for own, index in chosen.items())) or "the model's"
        models[label] = held(model, {model.names[own.parameter]: index for own, index in chosen.items()})
    return models


def _background_fit(model: Model, data: Floats | None, mu: float) -> Floats:
    """Fit with the POI held: to the given data, or else to the open channels."""
    fitted, start = open_channels(model) if data is None else model.with_data(data), model.start.copy()
    start[model.poi] = mu
    fits = minimise(fitted, fitted.data, start, fitted.box, held=model.poi)
    return np.array(fits.required(model.origin, "the fit of a background shape").parameters[0])
