"""autoMCStats: which term stands for the finite size of each simulated sample in each bin."""

import numpy as np

from limitflow.formats.combine.card import AutoMCStats
from limitflow.formats.combine.processes import FLOOR, Process
from limitflow.foundation.arrays import Floats
from limitflow.model.mc_statistics import effective_events
from limitflow.model.modifiers import McStatistics, McTerm

#: A yield below this many of its errors has too few effective events for a Poisson term.
_LEAST_FOR_POISSON = 0.999
_TERMS = np.array([McTerm.NONE, McTerm.SHARED, McTerm.POISSON, McTerm.GAUSSIAN], object)


def add_mc_statistics(name: str, processes: list[Process], rule: AutoMCStats, factors: Floats) -> None:
    """`factors` holds each process's product of factors at the start, which counts towards the threshold."""
    yields = np.maximum([process.nominal for process in processes], FLOOR)
    variances = np.array([own.histogram.variances if own.histogram else np.zeros(1) for own in processes])
    counted = factors * [rule.include_signal or not process.column.is_signal for process in processes]
    total_variance, errors = counted**2 @ variances, np.sqrt(variances)
    conditions = [
        (total_variance == 0.0) | (variances == 0.0),
        np.tile(effective_events(counted @ yields, total_variance) > rule.threshold, (len(processes), 1)),
        (effective_events(yields, variances) <= rule.threshold) & (yields >= _LEAST_FOR_POISSON * errors),
    ]
    for process, own_errors, chosen in zip(
        processes, errors, np.select(conditions, [0, 1, 2], 3), strict=True
    ):
        if chosen.any():
            process.mc_statistics = McStatistics(name, own_errors, _TERMS[chosen].tolist())
