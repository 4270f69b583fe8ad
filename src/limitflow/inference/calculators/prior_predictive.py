"""Cousins-Highland toys: the constrained nuisance parameters are drawn from their priors."""

from collections.abc import Sequence

import numpy as np
import scipy

from limitflow.engine import Box, Model, minimise, with_value
from limitflow.foundation.arrays import Floats, Ints
from limitflow.inference.calculation import Calculation
from limitflow.inference.calculators.toys import ToySource
from limitflow.inference.hypotheses import Hypotheses
from limitflow.model.specification import Parameter


class PriorPredictive(ToySource):
    """Counts averaged over the priors that the constraints imply, cut off at the bounds.

    A toy's auxiliary slots record the values that were drawn. Its fit sees the observed auxiliary data.
    """

    def __init__(self, model: Model, tested: Sequence[int] = ()) -> None:
        super().__init__(model)
        settings, box = model.specification.parameters, model.box
        is_flat = [not settings.get(name, Parameter()).is_constrained for name in model.names]  # as an lnU is
        self.drawn = (
            model.constraints.is_constrained | (is_flat & (box.upper - box.lower < np.inf))
        ) & ~box.fixed
        self.drawn[[*model.pois, *tested]] = False

    def centred(self, theta: Floats, box: Box) -> Floats:
        """Free factors have no prior. They are fitted with the other parameters at their priors' centres."""
        model = self.model
        fit = minimise(model, model.data, np.where(self.drawn, model.start, theta), box.fixing(self.drawn))
        return np.asarray(fit.parameters[0]) if np.isfinite(fit.deviance[0]) else theta

    def draw(self, truths: Floats, rows: Ints, rng: np.random.Generator) -> Floats:
        model, thetas = self.model, truths[rows]
        for kind, parameters in model.constraints.kinds:
            own = parameters[self.drawn[parameters]]
            constraint = model.data[model.bins + own], model.constraints.width[own]
            low, high = (
                kind.prior_cdf(bound[own], *constraint) for bound in (model.box.lower, model.box.upper)
            )
            thetas[:, own] = kind.prior_quantile(rng.uniform(low, high, (len(thetas), own.size)), *constraint)
        if (flat := np.flatnonzero(self.drawn & ~model.constraints.is_constrained)).size:
            thetas[:, flat] = rng.uniform(
                model.box.lower[flat], model.box.upper[flat], (len(thetas), flat.size)
            )
        return np.hstack([rng.poisson(np.maximum(model.rates(thetas), 0.0)), thetas])

    def as_fitted(self, data: Floats) -> Floats:
        return np.where(np.arange(data.shape[1]) < self.model.bins, data, self.model.data)

    def log_likelihood(self, truth: Floats, data: Floats) -> Floats:
        counts, thetas = np.split(data, [self.model.bins], axis=1)
        rates = np.maximum(self.model.rates(np.where(self.drawn, thetas, truth)), 0.0)
        return np.asarray(-scipy.special.kl_div(counts, rates).sum(axis=1))


class HybridHypotheses(Hypotheses):
    """Hypotheses whose toys come from the priors."""

    source: PriorPredictive

    def __init__(self, model: Model, options: Calculation) -> None:
        super().__init__(model, options)
        self.source = PriorPredictive(model)

    def truth(self, mu: float) -> Floats:
        model, theta = self.model, super().truth(mu)
        if self.options.asimov == "pre-fit":
            return theta
        fitted = with_value(theta, model.poi, self.null if model.blind else mu)
        return with_value(self.source.centred(fitted, self.box.fixing(model.poi)), model.poi, mu)


def for_toys(tested: Hypotheses) -> Hypotheses:
    """Return the hypotheses whose toys the options ask for."""
    is_hybrid = tested.options.nuisances == "cousins-highland"
    return HybridHypotheses(tested.model, tested.options) if is_hybrid else tested
