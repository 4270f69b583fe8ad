"""The lines that define free parameters and formulas: rateParam, extArg and constr."""

from limitflow.formats.combine.card import Card, Definition
from limitflow.formats.combine.words import expect, is_number, matching, number, split_range
from limitflow.formats.root.formulas import from_root
from limitflow.foundation.errors import InputError
from limitflow.model.formula_words import spelled


def read_rate_param(card: Card, name: str, words: list[str], place: str) -> None:
    expect(words, 3, "NAME rateParam CHANNEL PROCESS START [LOW,HIGH]")
    channel, process, *rest = words
    if len(rest) >= 2 and not is_number(rest[0].partition("[")[0]):
        definition = Definition(place, formula=from_root("".join(rest[:-1]), rest[-1].split(",")))
    elif "@" in rest[0]:
        raise InputError(
            f"the formula of '{name}' lacks its parameters. List them after it, as in @0*@1 a,b."
        )
    else:
        definition = _value(rest, place)
    channels = matching(channel, card.channels, "channel")
    for own_process in matching(process, card.processes, "process"):
        for own_channel in channels:
            card.rate_params.setdefault((own_channel, own_process), []).append((name, definition))


def external_argument(words: list[str], place: str) -> Definition:
    expect(words, 1, "NAME extArg START [LOW,HIGH], or [const] in the place of the range")
    if words[-1] == "[const]" and len(words) > 1:
        return Definition(place, number(words[0]), is_constant=True)
    return _value(words, place)


def penalty(words: list[str], place: str) -> Definition:
    """Return a constr, divided by its width. That is a number, a parameter, or like `delta[0.1]`."""
    expect(words, 2, "NAME constr FORMULA [PARAMETERS] WIDTH")
    formula = from_root(words[0], words[1].strip("{}").split(",") if len(words) > 2 else [])
    name, _, value = words[-1].rstrip("]").partition("[")
    width = repr(number(value or name)) if value or is_number(name) else spelled(name)
    return Definition(place, formula=f"({formula}) / {width}")


def _value(words: list[str], place: str) -> Definition:
    values, bounds = split_range(words)
    expect(values, 1, "a start before the range, as in 1 [0,5]")
    start = number(values[0])
    if any(map(is_number, values[1:3])):
        raise InputError("it has several start values. Write a range as [low,high].")
    if bounds and not bounds[0] <= start <= bounds[1]:
        raise InputError(f"it starts at {start:g}, outside its range. Change one of them.")
    return Definition(place, start, bounds)
