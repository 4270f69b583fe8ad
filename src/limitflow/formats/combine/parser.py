"""The grammar of a datacard, and of the lines below `rate` in particular."""

import re
from collections.abc import Collection
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import TypeAlias

from limitflow.formats.combine.card import AutoMCStats, Card, Effect, Param, RateParam
from limitflow.formats.combine.columns import KEYWORDS, check_declared, read_table
from limitflow.formats.combine.nuisance_edits import apply_edit
from limitflow.formats.combine.words import (
    Line,
    entry,
    expect,
    is_entry,
    is_number,
    number,
    split_lines,
    split_range,
)
from limitflow.formats.translation import Translation
from limitflow.foundation.errors import InputError, suggest

_SHAPES = tuple(f"shape{form}{mark}" for form in ("", "N", "L", "2", "N2", "L2") for mark in ("", "?"))
_REFUSED = {  # what it is, and the nearest thing that works
    "lnU": ("a flat uncertainty (lnU)", "A rateParam with a range floats a rate within limits."),
    "shapeU": ("a flat shape uncertainty (shapeU)", "As `shape`, it gets a Gaussian constraint."),
    "gmM": ("a Gamma-distributed factor (gmM)", "Write it as lnN or gmN."),
    "trG": ("a truncated Gaussian (trG)", "Write it as lnN."),
    "unif": ("a uniform uncertainty (unif)", "A rateParam with a range floats a rate within limits."),
    "dFD": ("a Fermi-Dirac uncertainty (dFD)", "Write it as lnN."),
    "dFD2": ("a Fermi-Dirac uncertainty (dFD2)", "Write it as lnN."),
    "constr": ("a constraint on a formula (constr)", "Constrain single parameters with `param`."),
    "discrete": ("a choice between functions (discrete)", "Fill histograms from one function."),
}
_FORMULA = ("a rateParam given by a formula or a file", "A product can be written as several rateParams.")
_PER_COLUMN = ("lnN", "gmN", "lnU", "shapeU", *_SHAPES)
_OTHERS = ("param", "rateParam", "flatParam", "extArg", "autoMCStats", "group", "edit")
_KINDS = {kind.lower(): kind for kind in (*_PER_COLUMN, *_REFUSED, *_OTHERS)}
_IN_KMAX = {*_PER_COLUMN, *_REFUSED, "param"} - {"discrete"}

_Refusals: TypeAlias = dict[str, tuple[str, tuple[str, str]]]  # the place and reason, by name


def parse_card(text: str, translation: Translation) -> Card:
    """Read a card, less what the user drops. Problems below `rate` are recorded, and not yet raised."""
    lines = split_lines(text)
    end = next((index + 1 for index, line in enumerate(lines) if _is_rate_line(line)), 0)
    if not end:
        remedy = "MODEL is a datacard, a pyhf workspace, an archive or folder, HistFactory XML or HS3."
        translation.error("", "it is read as a datacard, but has no line `rate` with numbers", remedy)
        translation.raise_errors()
    card = read_table(lines[:end], translation)
    for line in lines[:end]:
        if line.words[0].lower() not in KEYWORDS and _kind(line) and any(map(is_entry, line.words[2:])):
            translation.error(line.place, f"'{line.words[0]}' stands above `rate`", "Move it below.")

    lines = lines[end:]
    kinds = [_kind(line) for line in lines]
    if not {"edit", ""} & set(kinds):
        check_declared(card, "kmax", sum(kind in _IN_KMAX for kind in kinds), "nuisances", translation)
    refused: _Refusals = {}
    for line, kind in zip(lines, kinds, strict=True):
        with translation.catching(line.place):
            if reason := _read_line(card, line, kind):
                refused[_name(line)] = line.place, reason
    for effect in card.effects:
        if effect.kind in _REFUSED:
            refused[effect.name] = effect.place, _REFUSED[effect.kind]
        elif effect.kind not in _PER_COLUMN:
            translation.error(effect.place, f"'{effect.kind}' does not fit here", "Use lnN or shape.")

    _check_names(card, {*card.names, *map(_name, lines)}, translation)
    _leave_out(card, refused, translation)
    return card


def _is_rate_line(line: Line) -> bool:
    return line.words[0].lower() == "rate" and any(map(is_number, line.words[1:]))


def _kind(line: Line) -> str:
    return _KINDS.get("".join(line.words[1:2]).lower(), "")


def _name(line: Line) -> str:
    return line.words[0].removesuffix("[nofloat]") or line.words[0]


def _read_line(card: Card, line: Line, kind: str) -> tuple[str, str] | None:
    """Add a line to the card, or return why it cannot be expressed."""
    name, words = _name(line), line.words[2:]
    if name != line.words[0]:
        card.frozen.add(name)
    if kind in _PER_COLUMN:
        _read_effects(card, line, kind)
    elif kind in _REFUSED:
        return _REFUSED[kind]
    elif kind == "rateParam":
        expect(words, 3, "NAME rateParam CHANNEL PROCESS START [LOW,HIGH]")
        if re.search("[@:]", words[2]):
            return _FORMULA
        card.rate_params.append(_rate_param(card, line))
    elif kind == "param":
        if name in card.params:
            raise InputError(f"{card.params[name].place} constrains '{name}' too. Remove one.")
        card.params[name] = _param(line)
    elif kind == "autoMCStats":
        _read_mc_statistics(card, name, words)
    elif kind == "group":
        _read_group(card, line)
    elif kind == "edit":
        apply_edit(card, words, line.place)
    elif not kind:
        if name.lower() in KEYWORDS:
            raise InputError(f"a `{name}` line belongs above the first `rate` line. Move or remove it.")
        expect(line.words, 2, "NAME TYPE ENTRIES, or start a comment with #")
        raise InputError(f"'{line.words[1]}' is no type of line. {suggest(line.words[1], _KINDS.values())}")
    return None  # flatParam and extArg change nothing without a formula


def _read_effects(card: Card, line: Line, kind: str) -> None:
    name, words, events = _name(line), line.words[2:], 0.0
    if kind == "gmN":
        expect(words, 1, "NAME gmN EVENTS WEIGHTS")
        if (events := number(words.pop(0))) < 0:
            raise InputError(f"'{name}' has a negative number of events. Correct it.")
    width = len(card.columns)
    # Words after the last column are a comment, unless they all look like further columns.
    if len(words) < width or (words[width:] and all(map(is_entry, words[width:]))):
        raise InputError(f"'{name}' has {len(words)} entries for {width} columns. Write - for no effect.")
    for column, word in zip(card.columns, words, strict=False):
        if word != "-" and (found := entry(word))[1]:
            card.effects.append(Effect(line.place, name, kind, column, found[1], found[0], name, events))


def _rate_param(card: Card, line: Line) -> RateParam:
    name, _, channel, process, *rest = line.words
    start, bounds = split_range(rest)
    expect(start, 1, "NAME rateParam CHANNEL PROCESS START [LOW,HIGH]")
    init = number(start[0])
    if any(map(is_number, start[1:3])):
        raise InputError(f"'{name}' has several start values. Write a range as [low,high].")
    if bounds and not bounds[0] <= init <= bounds[1]:
        raise InputError(f"'{name}' starts at {init:g}, outside its range. Change one of them.")
    channels = _matching(channel, card.channels, "channel")
    processes = set(_matching(process, card.processes, "process"))
    columns = (column for key in channels for column in card.channels[key] if column.process in processes)
    return RateParam(line.place, name, tuple(columns), init, bounds)


def _matching(pattern: str, names: Collection[str], what: str) -> list[str]:
    if found := [pattern] if pattern in names else [name for name in names if fnmatchcase(name, pattern)]:
        return found
    raise InputError(f"no {what} matches '{pattern}'. {suggest(pattern, names)}")


def _param(line: Line) -> Param:
    words, bounds = split_range(line.words[2:])
    expect(words, 2, "NAME param MEAN WIDTH [LOW,HIGH]")
    widths = [abs(number(word)) for word in words[1].split("/", 1)]
    if not all(widths):
        raise InputError(f"'{_name(line)}' has no width. To fix it, write `nuisance edit freeze NAME`.")
    return Param(line.place, number(words[0]), widths[0], widths[-1], bounds)


def _read_mc_statistics(card: Card, pattern: str, words: list[str]) -> None:
    expect(words, 1, "CHANNEL autoMCStats THRESHOLD [INCLUDE-SIGNAL] [HIST-MODE]")
    threshold, include_signal, mode = map(number, [*words, "0", "0"][:3])
    rule = AutoMCStats(threshold, include_signal=bool(include_signal), splits_rate=mode != 2)
    card.mc_statistics.update(dict.fromkeys(_matching(pattern, card.channels, "channel"), rule))


def _read_group(card: Card, line: Line) -> None:
    name, sign, members = line.words[0], "".join(line.words[2:3]), line.words[3:]
    if sign != ("+=" if name in card.groups else "="):
        raise InputError(f"start a group with `{name} group = NAMES`, and extend it with `+=`.")
    card.groups.setdefault(name, {}).update(dict.fromkeys(members, line.place))


def _check_names(card: Card, known: set[str], translation: Translation) -> None:
    for group, members in card.groups.items():
        for name in sorted(members.keys() - known):
            message = f"the group '{group}' lists '{name}', which is no parameter"
            translation.error(members[name], message, suggest(name, sorted(known)))
    taken = {"r", *card.params, *(factor.name for factor in card.rate_params)}
    for effect in card.effects:
        if effect.name in taken:
            message = f"'{effect.name}' also names the signal strength, a rateParam or a param"
            translation.error(effect.place, message, "Rename one of them.")
    for factor in card.rate_params:
        if factor.name == "r":
            translation.error(factor.place, "'r' is the signal strength", "Rename the rateParam.")


def _leave_out(card: Card, refused: _Refusals, translation: Translation) -> None:
    """Remove what the user drops. What cannot be expressed is an error unless it is among that."""
    factors = {factor.name for factor in card.rate_params}
    dropped = {
        name
        for name in sorted({*card.names, *card.params, *refused})
        if translation.drops(name, *(group for group, members in card.groups.items() if name in members))
    }
    for name, (place, reason) in refused.items():
        if name not in dropped:
            translation.refuse(place, name, *reason)
    for name in sorted(card.params.keys() - card.names - dropped):
        message = f"`param` constrains '{name}', which no rateParam has"
        remedy = f"Correct the name, or give --drop {name}. {suggest(name, sorted(factors))}"
        translation.error(card.params[name].place, message, remedy)
    left_out = dropped | refused.keys()
    card.effects = [effect for effect in card.effects if effect.name not in left_out]
    card.rate_params = [factor for factor in card.rate_params if factor.name not in left_out]
    if card.mc_statistics and translation.drops("autoMCStats"):
        card.mc_statistics = {name: replace(rule, threshold=-1) for name, rule in card.mc_statistics.items()}
