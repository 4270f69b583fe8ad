"""The parameters of `McStatistics` modifiers, with Combine's names and ranges."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from limitflow.foundation.arrays import Floats
from limitflow.foundation.problems import Problems, some
from limitflow.model.modifiers import McTerm
from limitflow.model.sample_arrays import PlacedSample

#: The parameters reach this many standard deviations.
REACH = 7.0


class McParameter(NamedTuple):
    name: str
    modifier: str
    bin: int  # within the channel
    samples: list[int]
    errors: list[float]
    events: float = 0.0  # of a Poisson term, and else 0


def mc_parameters(samples: Sequence[PlacedSample], problems: Problems) -> list[McParameter]:
    found: dict[str, McParameter] = {}
    channels: dict[str, dict[str, None]] = {}
    for index, sample in enumerate(samples):
        if (modifier := sample.arrays.mc_statistics) is None:
            continue
        channels.setdefault(modifier.name, {})[sample.channel] = None
        errors = np.asarray(modifier.errors, float)
        events = effective_events(sample.arrays.nominal, errors**2).clip(min=1.0).tolist()
        for place, name in enumerate(modifier.parameter_names(sample.name)):
            if name:
                count = events[place] if modifier.terms[place] == McTerm.POISSON else 0.0
                parameter = found.setdefault(name, McParameter(name, modifier.name, place, [], [], count))
                parameter.samples.append(index)
                parameter.errors.append(errors[place])
    for name, users in channels.items():
        if len(users) > 1:
            message = f"the MC statistics of the channels {some(list(users))} have one name"
            problems.error(message, "Give it one name per channel.", modifier=name)
    return sorted(found.values(), key=lambda own: (own.modifier, own.bin))


def effective_events(yields: Floats, variances: Floats) -> Floats:
    """Return the nearest number of unweighted events that has this relative error, or 0 without an error."""
    return np.asarray(np.floor(0.5 + yields**2 / np.where(variances > 0.0, variances, np.inf)))


def poisson_range(events: Floats) -> tuple[Floats, Floats]:
    """Return Garwood's interval for the mean."""
    tail = scipy.special.ndtr(-REACH)
    return scipy.special.gammaincinv(events, tail), scipy.special.gammainccinv(events + 1.0, tail)
