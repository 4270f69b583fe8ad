"""A rough covariance from the Fisher information, for methods that explore around a fit."""

import numpy as np

from limitflow.engine import Box, Model
from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import InputError

MOST_PARAMETERS = 4000


def prior_widths(model: Model) -> Floats:
    """Return each constraint's standard deviation, or that of a flat distribution between the bounds."""
    parameters = model.layout.parameters
    widths: Floats = np.minimum(parameters.upper - parameters.lower, 1e50) / np.sqrt(12.0)
    for kind, own in model.constraints.kinds:
        widths[own] = kind.prior_sigma(model.constraints.auxdata[own], model.constraints.width[own])
    return widths


def covariance_root(model: Model, theta: Floats, box: Box) -> Floats:
    """Return the symmetric root of a rough covariance, with shape (free parameters, parameters).

    It uses the expected information, which stays positive on a bound and between two minima.
    """
    free = ~model.with_shapes_chosen(box, theta).fixed & (box.upper > box.lower)
    if np.count_nonzero(free) > MOST_PARAMETERS:
        raise InputError(
            f"{model.origin}: this method explores at most {MOST_PARAMETERS} nuisance parameters, "
            f"not {np.count_nonzero(free)}. Merge bins, or use a method that profiles them."
        )
    jacobian = model.jacobian(theta)[:, free]
    information = jacobian.T @ (jacobian / np.maximum(model.rates(theta), 1.0)[:, None])
    information += np.diag(prior_widths(model)[free] ** -2.0)
    scale = np.diag(information) ** -0.5
    values, vectors = np.linalg.eigh(information * scale * scale[:, None])
    root = np.zeros((scale.size, theta.size))
    root[:, free] = vectors / np.sqrt(np.maximum(values, 1e-14)) @ vectors.T * scale
    return root
