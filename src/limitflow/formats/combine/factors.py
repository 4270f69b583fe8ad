"""Parameters that multiply yields as they are: gmN and rateParam. Each function returns their settings."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from limitflow.formats.combine.card import Effect, Param, RateParam
from limitflow.formats.combine.processes import Process
from limitflow.foundation.errors import InputError
from limitflow.model.modifiers import Normfactor, Shapesys
from limitflow.model.specification import Parameter, Sample

CONTROL_NOTE = "A gmN on several bins becomes, exactly, a free factor and a channel that counts its N events"
CONSTRAINED_NOTE = (
    "A rateParam with a `param` constraint is given in units of its width. Its shift adds to those of "
    "shape variations, where Combine multiplies"
)


def add_gamma(effects: Sequence[Effect], processes: Sequence[Process]) -> tuple[Parameter, Sample | None]:
    """Add a Poisson-constrained factor, whose value 1 stands for N events, or for one if N is 0.

    A shapesys covers one bin of one sample. Otherwise also return the sample of a control channel.
    """
    name, events = effects[0].name, effects[0].events
    unit = max(events, 1.0)
    if any(effect.events != events or effect.down for effect in effects):
        raise InputError(f"'{name}' needs one number of events, and plain weights. Correct it.")
    for effect, process in zip(effects, processes, strict=True):
        rate, total = float(process.yields.sum()), float(process.raw.sum())
        if total < 1e-30 or not math.isclose(rate, events * effect.value, rel_tol=0.05, abs_tol=1e-3):
            raise InputError(
                f"{events:g} events of weight {effect.value:g} do not give the rate {rate:g} "
                f"of {effect.column}. Correct one of them."
            )
        process.scale = effect.value * unit / total
    setting = Parameter(bounds=[[1e-10, round(1 + (10 * unit**0.5 + 30) / unit, 6)]])
    if len(processes) == 1 and processes[0].raw.size == 1:
        processes[0].factors.append(Shapesys(name, [effects[0].value * unit**0.5]))
        return setting if events == unit else replace(setting, auxdata=[events]), None
    for process in processes:
        process.factors.append(Normfactor(name))
    return setting, Sample("control", [unit], [Normfactor(name)])


def add_free_factor(
    factor: RateParam, processes: Sequence[Process], observed: Mapping[str, list[float]]
) -> Parameter:
    """Without a range, allow a hundred times what any process needs to explain all events of its channel."""
    needs = [1.0, abs(factor.init)]
    for process in processes:
        process.factors.append(Normfactor(factor.name))
        if (total := abs(process.yields.sum())) > 1e-30:
            needs.append((sum(observed.get(process.column.channel, ())) + 1) / total)
    reach = 10.0 ** math.ceil(math.log10(max(needs)) + 2)
    return Parameter(inits=[factor.init], bounds=[factor.bounds or (-reach, reach)])


def add_constrained_factor(factor: RateParam, param: Param, processes: Sequence[Process]) -> Parameter:
    """Multiply by `mean + width * alpha`, which is linear in alpha like a histosys."""
    low, high = param.bounds or factor.bounds or (param.mean - 4 * param.down, param.mean + 4 * param.up)
    if abs(param.mean) < 1e-30 or not low <= param.mean <= high:
        raise InputError(f"the mean of '{factor.name}' is 0, or outside its range. Give it another.")
    for process in processes:
        process.scale *= param.mean
        nominal = process.floored(process.raw)
        down, up = 1 - param.down / param.mean, 1 + param.up / param.mean
        process.shapes[factor.name] = nominal * down, nominal * up
    return Parameter(bounds=[[(low - param.mean) / param.down, (high - param.mean) / param.up]])
