"""The compiled likelihood: rates, derivatives and the minimiser."""

from limitflow.engine.covariance import Covariance, at_bound
from limitflow.engine.likelihood import Goal, LoadedModel, Model, Usage, with_value
from limitflow.engine.minima import Box, Minima, Search
from limitflow.engine.minimiser import PRECISE, TOY_TOLERANCE, minimise
from limitflow.engine.other_minima import valleys
