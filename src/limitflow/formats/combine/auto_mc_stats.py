"""autoMCStats: the uncertainty from the finite size of the simulated samples.

Combine's one Gaussian per bin has the width `sqrt(sum (c_i e_i)^2)`, where c_i is the fitted normalisation
of process i. A shared staterror would have a fixed relative width instead. But profiling one Gaussian
`c_i e_i x_i` per process gives exactly Combine's likelihood, and a histosys on one bin is such a term.
"""

import numpy as np

from limitflow.formats.combine.card import AutoMCStats
from limitflow.formats.combine.processes import Process
from limitflow.foundation.arrays import Floats
from limitflow.model.modifiers import Histosys, Modifier, Shapesys, Staterror
from limitflow.model.specification import Parameter
from limitflow.model.template_modifiers import mc_statistics

#: Past this many bins times processes, histosys would make files large and fits slow.
MOST_EXACT_CELLS = 300
NOTES = {
    True: "autoMCStats has a parameter per bin and process, which together act as Combine's one per bin",
    False: "autoMCStats has a staterror per process, whose errors follow shape variations, unlike Combine's",
}
_SIGMAS = 7


def add_mc_statistics(
    processes: list[Process], rule: AutoMCStats, weights: Floats, *, exact: bool
) -> dict[str, Parameter]:
    """Give the processes of a channel their MC uncertainties, and return the parameters' settings.

    `weights` holds the start of each process's rateParams, which count towards the threshold.
    """
    yields = np.array([process.yields for process in processes])
    variances = np.array([process.variances for process in processes])
    counted = weights * [rule.include_signal or not process.column.is_signal for process in processes]
    total_variance = counted**2 @ variances
    variances[:, total_variance == 0] = 0
    events = _effective_events(yields, variances)
    is_sparse = _effective_events(counted @ yields, total_variance) <= rule.threshold
    poisson = is_sparse & (events <= rule.threshold) & (variances > 0) & (yields**2 >= 0.998 * variances)

    settings = {}
    for index, process in enumerate(processes):
        name, nominal = f"stat_{process.column.channel}_{process.column.process}", yields[index]
        if poisson[index].any():
            errors = np.where(poisson[index], nominal / np.sqrt(events[index].clip(min=1)), 0.0)
            process.factors.append(Shapesys(f"{name}_poisson", errors))
            settings[f"{name}_poisson"] = Parameter(bounds=[[1e-10, 30.0]] * nominal.size)
        gaussian = np.where(poisson[index], 0.0, variances[index])
        if exact:
            process.factors += _bin_shifts(name, nominal, np.sqrt(gaussian))
            continue
        for modifier in mc_statistics(name, {"": nominal}, {"": gaussian})[""]:
            process.factors.append(modifier)
            if isinstance(modifier, Staterror):  # only the bin's total has to stay positive
                reach = (_SIGMAS * np.divide(modifier.errors, np.where(nominal > 0, nominal, 1))).clip(min=1)
                settings[name] = Parameter(bounds=np.column_stack([1 - reach, 1 + reach]).round(3).tolist())
    return settings


def _bin_shifts(name: str, nominal: Floats, errors: Floats) -> list[Modifier]:
    return [
        Histosys(f"{name}_bin{index}", up=nominal + shift, down=nominal - shift)
        for index, shift in enumerate(np.diag(errors))
        if errors[index]
    ]


def _effective_events(yields: Floats, variances: Floats) -> Floats:
    events: Floats = np.floor(0.5 + yields**2 / np.where(variances > 0, variances, np.inf))
    return events
