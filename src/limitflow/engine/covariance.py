"""The covariance of a fit, from the exact Hessian."""

import numpy as np

from limitflow.engine.likelihood import Model
from limitflow.engine.minima import Box
from limitflow.foundation.arrays import Bools, Floats, Ints

#: An eigenvalue of the Hessian, scaled to a unit diagonal, below which a direction counts as flat.
FLAT = 1e-12
#: An empty bin with a smaller rate is at its wall.
AT_WALL = 1e-6


def at_bound(theta: Floats, box: Box) -> Bools:
    return ~box.fixed & ((theta <= box.lower) | (theta >= box.upper))


class Covariance:
    """Twice the inverse Hessian of `twice_nll`, kept in factors so that it scales with the bins.

    Local parameters of different bins are uncoupled, so they are inverted bin by bin. Fixed
    parameters have no variance. `errors` is NaN where curvature gives none: along a flat direction,
    or on a bound beyond which the likelihood is not convex.

    Where the fit presses against a bound, or against the wall at zero rate of an empty bin, the
    likelihood rises linearly, and the Hessian alone would give far too large an error. That direction
    gets the curvature with which -2 ln L rises by 1 over the same distance as the profile does.
    """

    def __init__(self, model: Model, theta: Floats, data: Floats, box: Box) -> None:
        packed, box = model.compiled.packed, model.with_shapes_chosen(box, theta)
        self._shared = shared = packed.shared
        self._bin = packed.local_bin[shared:]
        self._rank = _rank_in_group(self._bin)
        depth = int(self._rank.max(initial=-1)) + 1
        # One product gives the columns of all local parameters of the same rank at once.
        probes = np.zeros((shared + depth, packed.parameters))
        probes[np.concatenate([np.arange(shared), shared + self._rank]), np.arange(packed.parameters)] = 1.0
        products = 0.5 * model.compiled.differentiate(data, theta, probes)
        self._blocks_shape = (packed.bins, depth)

        gradient, bounded = model.compiled.work.objective.gradient.copy(), at_bound(theta, box)
        is_empty = (data[: model.bins] < AT_WALL) & (model.compiled.work.rates.total[: model.bins] < AT_WALL)
        moving = ~box.fixed & ~bounded
        walls, normals = _walls(model, theta, np.flatnonzero(is_empty), moving)
        multipliers = np.zeros(model.bins)
        if walls.size:
            multipliers[walls] = np.linalg.lstsq(normals[:, moving].T, gradient[moving])[0]
            products = 0.5 * model.compiled.differentiate(data, theta, probes, multipliers)
        self.errors = self._errors(products, box.fixed, bounded)
        if bounded.any() or walls.size:
            variances = np.sum(normals.T * self.times(normals.T), axis=0)
            variances[(normals[:, np.isnan(self.errors)] != 0.0).any(axis=1)] = np.inf
            products += (probes @ normals.T * _added_curvature(multipliers[walls], variances)) @ normals
            slopes = np.where(bounded, gradient - multipliers[walls] @ normals, 0.0)
            products += probes * _added_curvature(slopes, np.nan_to_num(self.errors**2, nan=np.inf))
            self.errors = self._errors(products, box.fixed, bounded)

    def _errors(self, products: Floats, fixed: Bools, bounded: Bools) -> Floats:
        undefined = self._invert(products, ~fixed)
        if undefined.any() and bounded.any():
            undefined = self._invert(products, ~fixed & ~bounded) | bounded
        local = self._local[self._bin, self._rank, self._rank]
        local = local + np.sum(self._response @ self._dense * self._response, axis=1)
        variances = np.concatenate([np.diag(self._dense), local])
        return np.where(undefined, np.nan, np.sqrt(np.maximum(variances, 0.0)))

    def _invert(self, products: Floats, free: Bools) -> Bools:
        shared, (bins, depth) = self._shared, self._blocks_shape
        blocks = np.zeros((bins, depth, depth))
        blocks[self._bin, self._rank] = products[shared:, shared:].T
        block_free = np.zeros((bins, depth), bool)
        block_free[self._bin, self._rank] = free[shared:]
        self._local, flat_local = _pseudo_inverse(blocks, block_free)

        coupling = products[:shared, shared:].T
        self._response = self._local_times(coupling)  # how the local parameters follow the shared
        reduced = products[:shared, :shared] - coupling.T @ self._response
        self._dense, flat = _pseudo_inverse(reduced, free[:shared])
        return np.concatenate([flat, flat_local[self._bin, self._rank]])

    def _local_times(self, columns: Floats) -> Floats:
        padded = np.zeros((*self._blocks_shape, columns.shape[1]))
        padded[self._bin, self._rank] = columns
        return (self._local @ padded)[self._bin, self._rank]

    def times(self, vectors: Floats) -> Floats:
        """Multiply a vector, or each column of a (parameters, n) array, by the covariance."""
        columns = vectors.reshape(len(vectors), -1)
        local = columns[self._shared :]
        shared = self._dense @ (columns[: self._shared] - self._response.T @ local)
        return self._with_local_rows(shared, local).reshape(vectors.shape)

    def columns(self, indices: Ints) -> Floats:
        """Return the columns of the given parameters, with shape (parameters, n)."""
        indices = np.asarray(indices, np.int64)
        is_local = indices >= self._shared
        places = indices[is_local] - self._shared
        shared, units = np.empty((self._shared, indices.size)), np.zeros((self._bin.size, indices.size))
        shared[:, ~is_local] = self._dense[:, indices[~is_local]]
        shared[:, is_local] = -(self._dense @ self._response[places].T)
        units[places, np.flatnonzero(is_local)] = 1.0
        return self._with_local_rows(shared, units)

    def _with_local_rows(self, shared: Floats, local: Floats) -> Floats:
        return np.vstack([shared, self._local_times(local) - self._response @ shared])

    def matrix(self, indices: Ints | None = None) -> Floats:
        """Return the covariance among the given parameters, by default all."""
        indices = np.arange(self.errors.size) if indices is None else np.asarray(indices)
        return self.columns(indices)[indices]


def _walls(model: Model, theta: Floats, empty: Ints, moving: Bools) -> tuple[Ints, Floats]:
    """Return the empty bins that a moving parameter could take below zero, and their rates' gradients."""
    if not empty.size:
        return empty, np.empty((0, theta.size))
    shared, local = model.jacobian_parts(theta)
    count, local_bin = shared.shape[1], model.compiled.packed.local_bin[shared.shape[1] :]
    reach = np.abs(shared) @ moving[:count] + np.bincount(
        local_bin, np.abs(local) * moving[count:], model.bins
    )
    walls = empty[reach[empty] > 100.0 * AT_WALL]
    return walls, np.hstack([shared[walls], (local_bin == walls[:, None]) * local])


def _added_curvature(slopes: Floats, variances: Floats) -> Floats:
    """Return 1 / x² - 1 / variance, where x solves 2 |slope| x + x² / variance = 1."""
    curvatures = 1.0 / np.maximum(variances, 1e-100)
    return np.asarray(2.0 * np.abs(slopes) * (np.abs(slopes) + np.sqrt(slopes**2 + curvatures)))


def _rank_in_group(groups: Ints) -> Ints:
    order = np.argsort(groups, kind="stable")
    rank = np.empty_like(groups)
    rank[order] = np.arange(groups.size) - np.searchsorted(groups[order], groups[order])
    return rank


def _pseudo_inverse(matrices: Floats, free: Bools) -> tuple[Floats, Bools]:
    """Invert over the free parameters, and flag those that take part in a flat or concave direction."""
    diagonal = np.diagonal(matrices, axis1=-2, axis2=-1)
    curved = free & (diagonal > 0.0)
    scale = curved / np.sqrt(np.where(curved, diagonal, 1.0))
    scales = scale[..., :, None] * scale[..., None, :]
    unit = np.eye(free.shape[-1])
    scaled = matrices * scales * (1.0 - unit) + unit
    try:
        np.linalg.cholesky(scaled - FLAT * unit)
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(scaled)
        flat = (values < FLAT)[..., None, :]
        inverse = np.where(flat, 0.0, vectors / np.maximum(values, FLAT)[..., None, :]) @ vectors.mT
        return inverse * scales, free & (~curved | (np.sum(flat * vectors**2, axis=-1) > 1e-6))
    return np.linalg.inv(scaled) * scales, free & ~curved
