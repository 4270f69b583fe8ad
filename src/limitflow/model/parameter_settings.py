"""Checking a model's POIs and its settings for parameters, and writing them over the defaults."""

from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from limitflow.foundation.problems import Problems, some
from limitflow.model.constraints import BIFURCATED, POISSON, UNCONSTRAINED
from limitflow.model.modifiers import FormulaInput, Lumi, Staterror
from limitflow.model.numbering import ParameterSets
from limitflow.model.specification import Parameter, Poi, Specification

_LUMI = '{"name": "lumi", "auxdata": [1], "sigmas": [0.02], "inits": [1], "bounds": [[0.9, 1.1]]}'


def apply_settings(settings: Mapping[str, Parameter], sets: ParameterSets, problems: Problems) -> None:
    for name, parameter in settings.items():
        if name in sets.first and _is_well_formed(name, parameter, sets, problems):
            _apply(name, parameter, sets, problems)
    if sets.kinds.get("lumi") is Lumi:
        lumi = settings.get("lumi", Parameter())
        needed = ["auxdata", "inits", "bounds"] + ([] if lumi.fixed else ["sigmas"])
        if missing := [f"'{key}'" for key in needed if getattr(lumi, key) is None]:
            message = f"the measurement gives no {some(missing)} for the luminosity"
            problems.error(message, f"Its parameters need an entry like {_LUMI}.", modifier="lumi")


def find_pois(
    pois: Sequence[Poi], sets: ParameterSets, formulas: Collection[str], problems: Problems
) -> dict[int, Poi]:
    for poi in pois:
        if poi.name in formulas:
            problems.error("the POI is a formula", "Choose one of its parameters.", modifier=poi.name)
        elif poi.name not in sets.first:
            problems.notice(
                f"no sample has the POI '{poi.name}'",
                "That is right for a background-only model. Otherwise add a signal or correct the name.",
            )
        elif sets.size[poi.name] > 1:
            message = f"the POI has {sets.size[poi.name]} parameters, one per bin"
            remedy = "Choose a POI with one parameter, such as a normfactor."
            problems.error(message, remedy, modifier=poi.name)
    return {sets.first[poi.name]: _in_range(poi, sets) for poi in pois if poi.name in sets.first}


def _in_range(poi: Poi, sets: ParameterSets) -> Poi:
    """A mass cannot be zero. If the range of a formula's POI lacks that, its start is the null hypothesis."""
    table, index = sets.parameters, sets.first[poi.name]
    if (
        sets.kinds[poi.name] is not FormulaInput
        or table.lower[index] <= poi.background_only <= table.upper[index]
    ):
        return poi
    start = float(table.inits[index])
    return Poi(poi.name, start, float(min(table.upper[index], start + max(abs(start), 1.0))))


def check_unused(
    model: Specification, sets: ParameterSets, problems: Problems, elsewhere: Callable[[], Collection[str]]
) -> None:
    """Refuse a setting that misses a parameter by a typing slip, which would otherwise float unnoticed.

    `elsewhere` gives the names that are real in other models of the same study.
    """
    pois = {poi.name for poi in model.pois}
    unused = [
        name
        for name, own in model.parameters.items()
        if not (name in sets.first or name in pois or own.formula)
    ]
    if not unused:
        return
    real = elsewhere()
    by_length: dict[int, list[str]] = {}
    for name in sets.first:
        by_length.setdefault(len(name), []).append(name)
    harmless = []
    for name in (name for name in unused if name not in real):
        near = (other for size in range(len(name) - 1, len(name) + 2) for other in by_length.get(size, ()))
        if meant := next((other for other in near if _one_slip_apart(name, other)), None):
            message = f"the measurement has settings for '{name}', which no sample uses"
            problems.error(message, f"Did you mean '{meant}'? Correct the name, or remove the entry.")
        else:
            harmless.append(f"'{name}'")
    if harmless:
        message = f"the measurement has settings for {some(harmless)}, which no sample uses"
        problems.notice(message, "They have no effect, and can be removed.")


def _one_slip_apart(typed: str, real: str) -> bool:
    """Tell whether only letter case, and one wrong, missing, extra or swapped character, separate them."""
    typed, real, half = typed.casefold(), real.casefold(), len(typed) // 2
    if not (real.startswith(typed[:half]) or real.endswith(typed[half + 1 :])):
        return False
    same = next((i for i, (a, b) in enumerate(zip(typed, real, strict=False)) if a != b), len(typed))
    a, b = typed[min(same, len(real)) :], real[min(same, len(real)) :]
    return a[1:] == b[1:] or a[1:] == b or a == b[1:] or (a[:2] == b[1::-1] and a[2:] == b[2:])


def _is_well_formed(name: str, parameter: Parameter, sets: ParameterSets, problems: Problems) -> bool:
    kind, size, before = sets.kinds[name], sets.size[name], len(problems.found)
    allowed, constraint = ["inits", "bounds"], parameter.constraint or kind.constraint
    if constraint and parameter.is_constrained:
        allowed += ["auxdata", *(["asymmetry"] if constraint is BIFURCATED else [])]
        if kind.is_factor or parameter.constraint:  # as in pyhf, a variation's own constraint has the width 1
            allowed.append(constraint.width_key)
    is_own = parameter.constraint and kind.constraint is None  # so that nothing else gives its numbers
    for key in ("inits", "bounds", "auxdata", "sigmas", "factors", "asymmetry"):
        if is_own and key in allowed[2:] and getattr(parameter, key) is None:
            problems.error(f"its constraint lacks '{key}' in the measurement", "Add it.", modifier=name)
        if (values := getattr(parameter, key)) is None:
            continue
        if key not in allowed:
            message = f"the measurement gives it '{key}', which a {kind.kind} does not have"
            problems.error(message, "Remove that key.", modifier=name)
        elif len(values) != size:
            message = f"the measurement gives it {len(values)} '{key}' for {size} parameter(s)"
            problems.error(message, "Give one item per parameter.", modifier=name)
        elif key == "bounds" and any(len(pair) != 2 or pair[0] > pair[1] for pair in values):
            message = "its 'bounds' in the measurement are not ranges"
            problems.error(message, "Write each as [lower, upper].", modifier=name)
        elif key in ("sigmas", "factors", "asymmetry") and min(values) <= 0:
            message = f"its '{key}' in the measurement are not all positive"
            remedy = 'Give positive values. To hold the parameter constant, set "fixed": true.'
            problems.error(message, remedy, modifier=name)
        elif key == "auxdata" and constraint and constraint.is_count and min(values) < 0:
            message = "its 'auxdata' in the measurement are counts, but one is negative"
            problems.error(message, "Correct it.", modifier=name)
    return len(problems.found) == before


def _apply(name: str, given: Parameter, sets: ParameterSets, problems: Problems) -> None:
    parameters, constraints = sets.parameters, sets.constraints
    span = slice(sets.first[name], sets.first[name] + sets.size[name])
    if given.constraint:
        constraints.codes[span] = given.constraint.code
        if (sets.kinds[name], given.constraint) == (Staterror, POISSON):  # the errors still give its width
            constraints.auxdata[span] = constraints.width[span] = constraints.width[span] ** -2.0
        elif given.constraint is not sets.kinds[name].constraint:
            constraints.width[span] = 1.0
    if not given.is_constrained:
        constraints.codes[span], constraints.width[span], constraints.auxdata[span] = UNCONSTRAINED, 0.0, 0.0
    for column, values in (
        (parameters.inits, given.inits),
        (parameters.fixed, given.fixed),
        (constraints.auxdata, given.auxdata),
        (constraints.width, given.sigmas),
        (constraints.width, given.factors),
        (constraints.asymmetry, given.asymmetry),
    ):
        if values is not None:
            column[span] = values
    if given.bounds is not None:
        parameters.lower[span], parameters.upper[span] = zip(*given.bounds, strict=True)
        parameters.has_written_bounds[span] = True
        if sets.size[name] > 1:  # the only way to hold some bins and not others
            parameters.fixed[span] |= parameters.lower[span] == parameters.upper[span]
    inits = parameters.inits[span]
    inside = np.clip(inits, parameters.lower[span], parameters.upper[span])
    if (inside == inits).all():
        return
    if given.inits is not None or given.fixed:
        index = span.start + int(np.argmax(inside != inits))
        message = (
            f"its initial value {parameters.inits[index]:g} lies outside its bounds "
            f"[{parameters.lower[index]:g}, {parameters.upper[index]:g}]"
        )
        problems.error(message, "Change 'inits' or 'bounds' in the measurement.", modifier=name)
    else:
        inits[:] = np.where(parameters.fixed[span], inits, inside)  # a default start is only a start
