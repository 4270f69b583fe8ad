"""Coordinates without bounds, in which a posterior is nearly Gaussian, and a metric for them."""

import numpy as np
from scipy.special import expit, logit

from limitflow.foundation.arrays import Bools, Floats

#: A bound further away than so many standard deviations is left to reject the few steps beyond it.
_NEAR = 4.5
#: A factor's coordinate is its logarithm, up to so many times its typical value.
_LOGARITHMIC_UP_TO = 5.0
#: The metric keeps the directions whose variance differs from the rest by this factor.
_NOTABLE = 1.6
#: When a metric learns, the earlier one counts as so many draws.
_PRIOR_DRAWS = 20.0


class Coordinates:
    """One near bound is moved away by ln(1 + eᵘ), and two by the logistic function."""

    def __init__(
        self, centre: Floats, errors: Floats, lower: Floats, upper: Floats, is_factor: Bools
    ) -> None:
        below = np.isfinite(lower) & (is_factor | (centre - lower < _NEAR * errors))
        above = upper - centre < _NEAR * errors
        self._one, self._two = np.flatnonzero(below != above), np.flatnonzero(below & above)
        self._origin = np.where(below, lower, upper)[self._one]
        reach = np.where(is_factor, _LOGARITHMIC_UP_TO * np.maximum(centre - lower, errors), errors)
        self._scale = np.where(below, reach, -errors)[self._one]
        self._low, self._span = lower[self._two], (upper - lower)[self._two]
        margin = np.minimum(0.5 * errors, 0.2 * (upper - lower))
        self._inside = np.where(below, lower + margin, lower), np.where(above, upper - margin, upper)

    def of(self, thetas: Floats) -> Floats:
        """Return the coordinates of these parameters, after moving them off their bounds."""
        u = np.clip(thetas, *self._inside)
        distance = (u[..., self._one] - self._origin) / self._scale
        u[..., self._one] = distance + np.log(-np.expm1(-distance))
        u[..., self._two] = logit((u[..., self._two] - self._low) / self._span)
        return np.asarray(u)

    def parameters(self, u: Floats) -> tuple[Floats, Floats]:
        """Return them, and ln of the Jacobian's determinant up to a constant."""
        thetas, one, two = u.copy(), u[..., self._one], u[..., self._two]
        soft = _softplus(one)
        thetas[..., self._one] = self._origin + self._scale * soft
        thetas[..., self._two] = self._low + self._span * expit(two)
        return thetas, (one - soft).sum(axis=-1) + (two - 2.0 * _softplus(two)).sum(axis=-1)

    def slopes(self, u: Floats) -> tuple[Floats, Floats]:
        """Return those of each parameter, and of ln of the determinant."""
        slopes, of_jacobian = np.ones(u.shape), np.zeros(u.shape)
        one, two = expit(u[..., self._one]), expit(u[..., self._two])
        slopes[..., self._one], of_jacobian[..., self._one] = self._scale * one, 1.0 - one
        slopes[..., self._two], of_jacobian[..., self._two] = self._span * two * (1.0 - two), 1.0 - 2.0 * two
        return slopes, of_jacobian


def _softplus(u: Floats) -> Floats:
    return np.asarray(np.maximum(u, 0.0) + np.log1p(np.exp(-np.abs(u))))


class Metric:
    """A root R of a covariance: a scale for each coordinate, and a stretch along a few directions."""

    def __init__(self, covariance: Floats) -> None:
        self.widths = np.sqrt(np.diag(covariance))
        correlation = covariance / np.outer(self.widths, self.widths)
        conditional = np.diag(_power(correlation, -1.0)) ** -0.25
        self._scale = self.widths * conditional
        values, vectors = np.linalg.eigh(correlation / np.outer(conditional, conditional))
        notable = np.abs(np.log(np.maximum(values, 1e-16))) > np.log(_NOTABLE)
        self._directions = vectors[:, notable]
        self._stretch = np.sqrt(np.maximum(values[notable], 1e-16)) - 1.0

    def step(self, momenta: Floats) -> Floats:
        """Multiply each row by R."""
        return self._scale * self._stretched(momenta, self._stretch)

    def force(self, gradients: Floats) -> Floats:
        """Multiply each row by the transpose of R."""
        return self._stretched(self._scale * gradients, self._stretch)

    def _stretched(self, rows: Floats, stretch: Floats) -> Floats:
        return np.asarray(rows + (rows @ self._directions * stretch) @ self._directions.T)

    def learned(self, offsets: Floats, gradients: Floats) -> "Metric":
        """Return the geometric mean of the draws' covariance and the inverse of their gradients'.

        For a Gaussian that is exact, however few the draws. This metric fills in where they are too few.
        """
        whitened = self._stretched(offsets / self._scale, 1.0 / (1.0 + self._stretch) - 1.0)
        forces, unit = self.force(gradients), np.eye(self._scale.size)
        sizes = np.linalg.norm(forces, axis=1, keepdims=True)
        forces *= np.minimum(1.0, 4.0 * np.median(sizes) / np.maximum(sizes, 1e-300))  # a few are at cliffs
        spread, stiffness = (
            (own.T @ own + _PRIOR_DRAWS * unit) / (len(own) + _PRIOR_DRAWS)
            for own in (whitened - whitened.mean(axis=0), forces)
        )
        root = _power(stiffness, 0.5)
        inverse_root = np.linalg.inv(root)
        mean = inverse_root @ _power(root @ spread @ root, 0.5) @ inverse_root
        return Metric(self.step(self.step(mean).T))


def _power(matrix: Floats, power: float) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray(vectors * np.maximum(values, 1e-14 * values[-1]) ** power @ vectors.T)
