"""The kinds of constraint. A constraint is the likelihood of one *auxiliary datum*, given one parameter.

Each kind is one class here, and has its derivatives in `engine/kernels/constraints.py`. Nothing else needs
to know the kinds. The methods take arrays whose last axis runs over the parameters of that kind.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from math import lgamma, log, pi
from typing import ClassVar

import numpy as np
import scipy  # its submodules load on first use

from limitflow.foundation.arrays import Bools, Floats, Ints


class Constraint(ABC):
    code: ClassVar[int]  # stands for the kind in arrays
    name: ClassVar[str]  # and in files
    width_key: ClassVar[str] = "sigmas"  # the setting of a `Parameter` that gives the width
    #: A count is drawn and fitted like a bin. Any other datum has the standard deviation `width`.
    is_count: ClassVar[bool] = False

    @abstractmethod
    def asimov(self, theta: Floats, width: Floats) -> Floats:
        """Return the auxiliary datum that is expected at `theta`."""

    @abstractmethod
    def twice_nll(self, theta: Floats, auxdata: Floats, width: Floats) -> Floats:
        """Return -2 ln of the constraint, with all its constants."""

    @abstractmethod
    def estimate(self, auxdata: Floats, width: Floats) -> tuple[Floats, Floats]:
        """Return the value and the error of the parameter, by the auxiliary datum alone."""

    @abstractmethod
    def prior_cdf(self, theta: Floats, auxdata: Floats, width: Floats) -> Floats:
        """Return the probability below `theta`, if the constraint is taken as a prior."""

    @abstractmethod
    def prior_quantile(self, levels: Floats, auxdata: Floats, width: Floats) -> Floats:
        """Return the inverse of `prior_cdf`."""

    def prior_sigma(self, auxdata: Floats, width: Floats) -> Floats:
        """Return the standard deviation of that prior."""
        return self.estimate(auxdata, width)[1]

    def best_twice_nll(self, auxdata: Floats, width: Floats) -> Floats:
        """Return the lowest `twice_nll`, from which the kernels count."""
        return self.twice_nll(self.estimate(auxdata, width)[0], auxdata, width)

    def with_asymmetry(self, asymmetry: Floats) -> "Constraint":
        """Return the kind as it is for parameters of these asymmetries."""
        return self

    def draw(self, asimov: Floats, width: Floats, rng: np.random.Generator) -> Floats:
        """Return the data of toys, unless they are counts."""
        return asimov + width * rng.standard_normal(asimov.shape)


class NormalConstraint(Constraint):
    """Normal(auxdata; θ, width)."""

    code, name = 1, "normal"

    def asimov(self, theta: Floats, width: Floats) -> Floats:
        return theta

    def twice_nll(self, theta: Floats, auxdata: Floats, width: Floats) -> Floats:
        return np.asarray(((theta - auxdata) / width) ** 2 + 2.0 * np.log(width) + log(2.0 * pi))

    def estimate(self, auxdata: Floats, width: Floats) -> tuple[Floats, Floats]:
        return auxdata, width

    def prior_cdf(self, theta: Floats, auxdata: Floats, width: Floats) -> Floats:
        return np.asarray(scipy.special.ndtr((theta - auxdata) / width))

    def prior_quantile(self, levels: Floats, auxdata: Floats, width: Floats) -> Floats:
        return np.asarray(auxdata + width * scipy.special.ndtri(levels))


class PoissonConstraint(Constraint):
    """Poisson(auxdata; θ τ), where the width is τ. As a prior, it is a gamma distribution."""

    code, name, width_key, is_count = 2, "poisson", "factors", True

    def asimov(self, theta: Floats, width: Floats) -> Floats:
        return theta * width

    def twice_nll(self, theta: Floats, auxdata: Floats, width: Floats) -> Floats:
        return poisson_twice_nll(auxdata, theta * width)

    def estimate(self, auxdata: Floats, width: Floats) -> tuple[Floats, Floats]:
        return auxdata / width, np.sqrt(np.where(auxdata > 0.0, auxdata, 1.0)) / width

    def prior_cdf(self, theta: Floats, auxdata: Floats, width: Floats) -> Floats:
        return np.asarray(scipy.special.gammainc(auxdata + 1.0, np.maximum(theta, 0.0) * width))

    def prior_quantile(self, levels: Floats, auxdata: Floats, width: Floats) -> Floats:
        return np.asarray(scipy.special.gammaincinv(auxdata + 1.0, levels) / width)

    def prior_sigma(self, auxdata: Floats, width: Floats) -> Floats:
        return np.sqrt(auxdata + 1.0) / width

    def best_twice_nll(self, auxdata: Floats, width: Floats) -> Floats:
        return saturated_twice_nll(auxdata)


class BifurcatedConstraint(NormalConstraint):
    """A Gaussian with the width `width` for θ below the datum, and `asymmetry` times that above."""

    code, name = 3, "bifurcated"

    def __init__(self, asymmetry: Floats | float = 1.0) -> None:
        self.asymmetry = asymmetry

    def with_asymmetry(self, asymmetry: Floats) -> Constraint:
        return BifurcatedConstraint(asymmetry)

    def twice_nll(self, theta: Floats, auxdata: Floats, width: Floats) -> Floats:
        pull = (theta - auxdata) / np.where(theta > auxdata, self.asymmetry * width, width)
        return np.asarray(pull**2 + 2.0 * np.log(0.5 * (1.0 + self.asymmetry) * width) + log(2.0 * pi))

    def estimate(self, auxdata: Floats, width: Floats) -> tuple[Floats, Floats]:
        return auxdata, 0.5 * (1.0 + self.asymmetry) * width

    def prior_cdf(self, theta: Floats, auxdata: Floats, width: Floats) -> Floats:
        pull, ratio = (theta - auxdata) / width, self.asymmetry
        below, above = scipy.special.ndtr(pull), 0.5 + ratio * (scipy.special.ndtr(pull / ratio) - 0.5)
        return np.asarray(np.where(pull > 0.0, above, below) * 2.0 / (1.0 + ratio))

    def prior_quantile(self, levels: Floats, auxdata: Floats, width: Floats) -> Floats:
        area = 0.5 * levels * (1.0 + self.asymmetry) - 0.5  # from the peak
        ratio = np.where(area > 0.0, self.asymmetry, 1.0)
        return np.asarray(auxdata + ratio * width * scipy.special.ndtri(0.5 + area / ratio))

    def prior_sigma(self, auxdata: Floats, width: Floats) -> Floats:
        return np.asarray(width * np.sqrt((1.0 - 2.0 / pi) * (self.asymmetry - 1.0) ** 2 + self.asymmetry))

    def draw(self, asimov: Floats, width: Floats, rng: np.random.Generator) -> Floats:
        return asimov - self.prior_quantile(rng.random(asimov.shape), np.zeros(width.shape), width)


NORMAL, POISSON, BIFURCATED = NormalConstraint(), PoissonConstraint(), BifurcatedConstraint()
CONSTRAINTS = {kind.code: kind for kind in (NORMAL, POISSON, BIFURCATED)}
UNCONSTRAINED = 0  # in the place of a code


def poisson_twice_nll(counts: Floats, rates: Floats) -> Floats:
    """Return -2 ln Poisson(count; rate). The counts need not be whole."""
    return np.asarray(2.0 * scipy.special.kl_div(counts, rates) + saturated_twice_nll(counts))


def saturated_twice_nll(counts: Floats) -> Floats:
    """Return -2 ln Poisson(count; count)."""
    values, is_small, is_large = np.zeros(counts.size), (counts > 0.0) & (counts < 30.0), counts >= 30.0
    small, large = counts[is_small], counts[is_large]
    values[is_small] = np.array(list(map(lgamma, small + 1.0))) + small - small * np.log(small)
    # Stirling's series, since the direct form cancels to nothing for huge counts.
    values[is_large] = 0.5 * np.log(2.0 * pi * large) + (1 / 12 - 1 / (360 * large**2)) / large
    return 2.0 * values


@dataclass(frozen=True, eq=False)
class ConstraintTable:
    """One entry for each parameter. Without a constraint, the datum and the width are 0."""

    codes: Ints
    auxdata: Floats
    width: Floats
    asymmetry: Floats

    @cached_property
    def kinds(self) -> list[tuple[Constraint, Ints]]:
        """Each kind that occurs, with its parameters."""
        listed = ((kind, np.flatnonzero(self.codes == code)) for code, kind in CONSTRAINTS.items())
        return [(kind.with_asymmetry(self.asymmetry[own]), own) for kind, own in listed if own.size]

    @cached_property
    def is_constrained(self) -> Bools:
        return np.asarray(self.codes != UNCONSTRAINED)

    @cached_property
    def is_count(self) -> Bools:
        return np.isin(self.codes, [kind.code for kind, _ in self.kinds if kind.is_count], kind="sort")

    @cached_property
    def is_continuous(self) -> Bools:
        return self.is_constrained & ~self.is_count

    def asimov(self, theta: Floats) -> Floats:
        """Return the expected auxiliary data of one parameter vector, or of rows of them."""
        auxdata = np.zeros(np.shape(theta))
        for kind, own in self.kinds:
            auxdata[..., own] = kind.asimov(theta[..., own], self.width[own])
        return auxdata

    def estimates(self) -> tuple[Floats, Floats]:
        """Return each parameter's value and error before the fit. Both are 0 without a constraint."""
        values, errors = np.zeros((2, self.codes.size))
        for kind, own in self.kinds:
            values[own], errors[own] = kind.estimate(self.auxdata[own], self.width[own])
        return values, errors
