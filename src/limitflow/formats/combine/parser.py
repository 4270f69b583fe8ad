"""The grammar of a datacard, and of the lines below `rate` in particular."""

import re
from dataclasses import replace

from limitflow.formats.combine import factor_lines
from limitflow.formats.combine.card import AutoMCStats, Card, Nuisance, Param
from limitflow.formats.combine.columns import KEYWORDS, check_declared, read_table
from limitflow.formats.combine.nuisance_edits import apply_edit
from limitflow.formats.combine.words import (
    Line,
    entry,
    expect,
    is_entry,
    is_number,
    matching,
    number,
    split_lines,
    split_range,
)
from limitflow.formats.translation import Translation
from limitflow.foundation.errors import InputError, suggest

_SHAPES = tuple(f"shape{form}{mark}" for form in ("", "N", "2", "N2", "2a", "N2a") for mark in ("", "?"))
#: The lines with an entry for each column, and the numbers that come before those.
PER_COLUMN = dict.fromkeys(("lnN", "lnU", "gmM", "trG", "shapeU", *_SHAPES), "") | {
    "gmN": "EVENTS",
    "unif": "LOW HIGH",
}
_LINEAR = "Combine 10.6 refuses it too. Write `shape`, which differs only within 1σ."
_REFUSED = {  # what it is, and what to do
    **dict.fromkeys(
        ("shapeL", "shapeL?", "shapeL2", "shapeL2?"), ("a shape with a corner (shapeL)", _LINEAR)
    ),
    **dict.fromkeys(("dFD", "dFD2"), ("a Fermi-Dirac uncertainty", "Write it as unif or trG.")),
    "discrete": ("a choice between functions (discrete)", "Fill histograms from one function."),
}
_IN_FILE = ("a function in a RooWorkspace", "Write it as a rateParam with a formula.")
_OTHERS = ("param", "constr", "rateParam", "flatParam", "extArg", "autoMCStats", "group", "edit")
_KINDS = {kind.lower(): kind for kind in (*PER_COLUMN, *_REFUSED, *_OTHERS)}
_IN_KMAX = {*PER_COLUMN, *_REFUSED, "param", "constr"} - {"discrete"}


def split_card(text: str, translation: Translation) -> tuple[list[Line], list[Line]]:
    """Return the lines down to `rate`, and the rest."""
    lines = split_lines(text)
    end = next((index + 1 for index, line in enumerate(lines) if _is_rate_line(line)), 0)
    if not end:
        remedy = "MODEL is a datacard, a pyhf workspace, an archive or folder, HistFactory XML or HS3. "
        remedy += "A table of yields needs --covariance."
        translation.error("", "it is read as a datacard, but has no line `rate` with numbers", remedy)
        translation.raise_errors()
    return lines[:end], lines[end:]


def parse_card(table: list[Line], lines: list[Line], translation: Translation) -> Card:
    """Read a card, less what the user drops. Problems below `rate` are recorded, and not yet raised."""
    card = read_table(table, translation)
    for line in table:
        if line.words[0].lower() not in KEYWORDS and _kind(line) and any(map(is_entry, line.words[2:])):
            translation.error(line.place, f"'{line.words[0]}' stands above `rate`", "Move it below.")

    kinds = [_kind(line) for line in lines]
    if not {"edit", ""} & set(kinds):
        check_declared(card, "kmax", sum(kind in _IN_KMAX for kind in kinds), "nuisances", translation)
    refused = {}
    for line, kind in zip(lines, kinds, strict=True):
        is_in_file = kind in ("rateParam", "extArg") and re.search(r"\.root:", " ".join(line.words[2:]))
        if kind in _REFUSED or is_in_file:
            refused[_name(line)] = line.place, _REFUSED.get(kind, _IN_FILE)
            continue
        with translation.catching(line.place):
            _read_line(card, line, kind, translation)

    known = {*card.names, *map(_name, lines)}
    for group, members in card.groups.items():
        for name in sorted(members.keys() - known):
            message = f"the group '{group}' lists '{name}', which is no parameter"
            translation.error(members[name], message, suggest(name, sorted(known)))
    dropped = _leave_out(card, sorted({*card.names, *refused}), translation)
    for name, (place, reason) in refused.items():
        if name not in dropped:
            translation.refuse(place, name, *reason)
    return card


def _is_rate_line(line: Line) -> bool:
    return line.words[0].lower() == "rate" and any(map(is_number, line.words[1:]))


def _kind(line: Line) -> str:
    return _KINDS.get("".join(line.words[1:2]).lower(), "")


def _name(line: Line) -> str:
    """Return the name as Combine has it."""
    name = line.words[0].removesuffix("[nofloat]") or line.words[0]
    return f"theta{name}" if name[0] in "0123456789" else name


def _read_line(card: Card, line: Line, kind: str, translation: Translation) -> None:
    name, words = _name(line), line.words[2:]
    if line.words[0].endswith("[nofloat]"):
        translation.note("As in Combine's fits and asymptotic limits, [nofloat] does not fix", name)
    if kind in PER_COLUMN:
        card.constrained.append(_nuisance(card, line, kind))
    elif kind == "param":
        card.constrained.append(_param(line))
    elif kind == "rateParam":
        factor_lines.read_rate_param(card, name, words, line.place)
    elif kind == "extArg":
        card.external[name] = factor_lines.external_argument(words, line.place)
    elif kind == "constr":
        card.penalties[name] = factor_lines.penalty(words, line.place)
    elif kind == "flatParam":
        card.flat.add(name)
    elif kind == "autoMCStats":
        _read_mc_statistics(card, line.words[0], words)
    elif kind == "group":
        _read_group(card, line)
    elif kind == "edit":
        apply_edit(card, words, line.place, translation)
    elif name.lower() in KEYWORDS:
        raise InputError(f"a `{name}` line belongs above the first `rate` line. Move or remove it.")
    else:
        expect(line.words, 2, "NAME TYPE ENTRIES, or start a comment with #")
        raise InputError(f"'{line.words[1]}' is no type of line. {suggest(line.words[1], _KINDS.values())}")


def _nuisance(card: Card, line: Line, kind: str) -> Nuisance:
    name, count = _name(line), len(PER_COLUMN[kind].split())
    expect(line.words[2:], count, f"NAME {kind} {PER_COLUMN[kind]} ENTRIES")
    arguments, words = tuple(map(number, line.words[2 : 2 + count])), line.words[2 + count :]
    if kind == "gmN" and arguments[0] < 0:
        raise InputError(f"'{name}' has a negative number of events. Correct it.")
    width = len(card.columns)
    # Words after the last column are a comment, unless they all look like further columns.
    if len(words) < width or (words[width:] and all(map(is_entry, words[width:]))):
        raise InputError(f"'{name}' has {len(words)} entries for {width} columns. Write - for no effect.")
    entries = {word: entry(word, kind, name) for word in dict.fromkeys(words[:width])}
    columns = zip(card.columns, map(entries.__getitem__, words), strict=False)
    return Nuisance(line.place, name, kind, {column: own for column, own in columns if own}, arguments)


def _param(line: Line) -> Param:
    words, bounds = split_range(line.words[2:])
    expect(words, 2, "NAME param MEAN WIDTH [LOW,HIGH]")
    widths = [abs(number(word)) for word in words[1].split("/", 1)]
    if not all(widths):
        raise InputError(f"'{_name(line)}' has no width. To fix it, write `nuisance edit freeze NAME`.")
    return Param(line.place, _name(line), number(words[0]), widths[0], widths[-1], bounds)


def _read_mc_statistics(card: Card, pattern: str, words: list[str]) -> None:
    expect(words, 1, "CHANNEL autoMCStats THRESHOLD [INCLUDE-SIGNAL] [HIST-MODE]")
    threshold, include_signal, mode = map(number, [*words, "0", "0"][:3])
    rule = AutoMCStats(threshold, include_signal=bool(include_signal), splits_rate=mode != 2)
    card.mc_statistics.update(dict.fromkeys(matching(pattern, card.channels, "channel"), rule))


def _read_group(card: Card, line: Line) -> None:
    name, sign, members = line.words[0], "".join(line.words[2:3]), line.words[3:]
    if sign != ("+=" if name in card.groups else "="):
        raise InputError(f"start a group with `{name} group = NAMES`, and extend it with `+=`.")
    card.groups.setdefault(name, {}).update(dict.fromkeys(members, line.place))


def _leave_out(card: Card, names: list[str], translation: Translation) -> set[str]:
    """Remove what the user drops, and return its names."""
    dropped = {
        name
        for name in names
        if translation.drops(name, *(group for group, members in card.groups.items() if name in members))
    }
    held = dropped & {line.name for line in card.constrained if isinstance(line, Param)}
    card.frozen |= held  # at their means, which need not be 1
    card.constrained = [line for line in card.constrained if line.name not in dropped - held]
    card.penalties = {name: own for name, own in card.penalties.items() if name not in dropped}
    for key, factors in card.rate_params.items():
        card.rate_params[key] = [factor for factor in factors if factor[0] not in dropped - held]
    if card.mc_statistics and translation.drops("autoMCStats"):
        card.mc_statistics = {name: replace(rule, threshold=-1) for name, rule in card.mc_statistics.items()}
    return dropped
