"""Whether Wilks' theorem holds for a model, so that MINOS intervals cover."""

from collections.abc import Sequence
from math import erf, sqrt

import numpy as np

from limitflow.counting.likelihood_regions import delta_threshold
from limitflow.foundation.arrays import Floats
from limitflow.inference.calculators.toys import Ensemble, report_failures
from limitflow.inference.hypotheses import Hypotheses
from limitflow.inference.intervals.construction import likelihood_ratios
from limitflow.results.fits import WilksCheck

#: The coverage may be that of an interval which is this much too narrow or too wide.
TOLERANCE = 0.05


def check_wilks(tested: Hypotheses, cl: float, ends: Sequence[float]) -> WilksCheck:
    """Measure the coverage at the finite `ends` of the MINOS interval and between them."""
    model, delta = tested.model, delta_threshold(cl)
    toys = int(tested.options.toys or min(max(2000, round(200 / (1.0 - cl))), 10**5))
    mus = sorted({mu for mu in (*ends, tested.observed.best) if np.isfinite(mu)})

    def measure(data: Floats, truths: Floats) -> Floats:
        return likelihood_ratios(model, data, truths, tested.box, [model.poi])[0]

    coverage = []
    for mu in mus:
        truth = tested.observed.fit_at(mu).parameters[0]
        sample = Ensemble(model, truth, measure, tested.options, "wilks").take(toys)
        report_failures(model, sample.failed_data, toys)
        ratios = sample.values  # a failed toy is not covered
        # At an end, toys that equal the data lie on the threshold. The worse side of that step counts.
        sides = (float(np.mean(ratios <= delta * factor)) for factor in (0.999, 1.001))
        coverage.append(max(sides, key=lambda covered: abs(covered - cl)))
    noise = 2.0 * sqrt(cl * (1.0 - cl) / toys)
    low, high = (erf((1.0 + side * TOLERANCE) * sqrt(delta / 2)) + side * noise for side in (-1, 1))
    trusted = (
        low <= min(coverage)
        and max(coverage) <= high
        and toys * (1.0 - cl) >= 5
        and bool(np.isfinite(ends).all())
    )
    return WilksCheck(trusted, tuple(mus), tuple(coverage), (low, min(high, 1.0)), toys)
