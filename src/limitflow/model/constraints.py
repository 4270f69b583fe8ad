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

    def draw(self, asimov: Floats, width: Floats, rng: np.random.Generator) -> Floats:
        """Return the data of toys, unless they are counts."""
        return asimov + width * rng.standard_normal(asimov.shape)


class NormalConstraint(Constraint):
    """Normal(auxdata; θ, width)."""

    code = 1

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

    code, width_key, is_count = 2, "factors", True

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


NORMAL, POISSON = NormalConstraint(), PoissonConstraint()
CONSTRAINTS = {kind.code: kind for kind in (NORMAL, POISSON)}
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

    @cached_property
    def kinds(self) -> list[tuple[Constraint, Ints]]:
        """Each kind that occurs, with its parameters."""
        listed = ((kind, np.flatnonzero(self.codes == code)) for code, kind in CONSTRAINTS.items())
        return [(kind, own) for kind, own in listed if own.size]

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
