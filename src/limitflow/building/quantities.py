"""The ways in which analysis.yaml spells numbers: percentages, rate factors and series of masses."""

import math
from typing import Annotated, Any

from pydantic import BeforeValidator, WithJsonSchema

from limitflow.formats.point_names import coordinate
from limitflow.foundation.size_limits import SizeLimit
from limitflow.foundation.yaml_files import Section, as_list


def _number(value: Any) -> tuple[float, bool]:
    """Return a number, and whether it was a percentage."""
    text = str(value).strip().replace("−", "-")
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        raise ValueError(f"{text[:60]!r} is no number. Write it like 0.5 or 5%, with a point.") from None
    if not math.isfinite(number):
        raise ValueError(f"{text[:60]!r} is no finite number. Write it like 0.5 or 5%.")
    return (number / 100, True) if text.endswith("%") else (number, False)


def _fraction(value: Any) -> float:
    number, percent = _number(value)
    if number < 0 or (number >= 1 and not percent):
        raise ValueError(f"{value} is no relative size. Write a percentage such as 5%, or 0.05.")
    return number


def _rate(value: Any) -> tuple[float, float]:
    sides = value.split("/") if isinstance(value, str) else as_list(value)
    numbers = [_number(side.lstrip("±") if isinstance(side, str) else side) for side in sides]
    match numbers:
        case [(size, True)]:
            down, up = 1 - size, 1 + size
        case [(factor, False)] if 0.5 < factor < 3:
            down, up = 1 / factor, factor
        case [(factor, False)]:
            raise ValueError(
                f"{factor:g} could be a factor, a fraction or a percentage. Write a percentage such as "
                "5%, or both factors as [down, up]."
            )
        case [(first, True), (second, True)] if min(first, second) > 0 and "+" not in str(sides[0]):
            raise ValueError(
                "both sides would raise the yield. Write the signs, as in [-3%, +5%] or [+3%, +5%]."
            )
        case [(first, False), (second, False)] if 0 < min(first, second) <= max(first, second) < 0.5:
            raise ValueError(
                "as factors, both sides would more than halve the yield. Write changes with their signs, "
                "as in [-3%, +5%]."
            )
        case [_, _]:
            down, up = (number + percent for number, percent in numbers)
        case _:
            raise ValueError("write a rate as 5%, as 1.05 or as [down, up].")
    if min(down, up) <= 0:
        raise ValueError("rate factors must be above 0. Write [down, up] as in [0.9, 1.2] or [-10%, 20%].")
    return down, up


class _Series(Section):
    first: float
    last: float
    step: float


def _masses(value: Any) -> Any:
    if not isinstance(value, dict):
        masses = as_list(value)
    else:
        series = _Series.model_validate(value)
        if series.step <= 0 or series.last < series.first:
            raise ValueError("a series rises from `first` to `last`, by a positive `step`.")
        steps = min((series.last - series.first) / series.step, SizeLimit.SERIES.most)
        SizeLimit.SERIES.enforce(int(steps) + 1, "the series")
        masses = [f"{series.first + index * series.step:.12g}" for index in range(int(steps + 1e-9) + 1)]
    if words := [mass for mass in masses if isinstance(coordinate(str(mass)), str)]:
        raise ValueError(f"{str(words[0])[:60]!r} is no mass. List numbers, as in [100, 125.5, 150].")
    return masses


#: A relative size, from `5%` or `0.05`.
RelativeSize = Annotated[float, BeforeValidator(_fraction)]
#: The factors (down, up), from `5%`, `1.05`, `[0.97, 1.05]`, `0.97/1.05` or `[-3%, 5%]`.
Rate = Annotated[tuple[float, float], BeforeValidator(_rate), WithJsonSchema({})]
#: Masses as they are spelled in histogram names, from a list or `{first, last, step}`.
Masses = Annotated[list[str], BeforeValidator(_masses), WithJsonSchema({})]
