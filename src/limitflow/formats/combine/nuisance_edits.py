"""`nuisance edit` lines. Their processes, channels and names are regular expressions, or `*`."""

import re
import warnings
from dataclasses import replace
from itertools import filterfalse

from limitflow.formats.combine.card import Card, Column, Effect
from limitflow.formats.combine.words import entry, expect
from limitflow.foundation.errors import InputError


def apply_edit(card: Card, words: list[str], place: str) -> None:
    """Apply the words after `nuisance edit` to what the card holds so far."""
    expect(words, 2, "nuisance edit rename|drop|add|freeze|changepdf ...")
    action, arguments = words[0], [word for word in words[1:] if word != "ifexists"]
    if action not in _EDITS:
        raise InputError(f"`nuisance edit {action}` is not read. Write its result as ordinary lines.")
    edit, form = _EDITS[action]
    expect(arguments, len(re.sub(r"\[.*?\]", "", form).split()), f"nuisance edit {action} {form}")
    if not edit(card, arguments, place) and "ifexists" not in words:
        raise InputError(f"`nuisance edit {action}` matches nothing. Correct it, or add `ifexists`.")


def _rename(card: Card, arguments: list[str], _: str) -> bool:
    everywhere = len(arguments) == 2
    expect(arguments, 2 if everywhere else 4, "nuisance edit rename [PROCESS CHANNEL] OLD NEW")
    process, channel, old, new = ("*", "*", *arguments) if everywhere else arguments[:4]
    columns, found = _columns(card, process, channel), old in card.names
    card.effects = [
        replace(effect, name=new) if effect.name == old and effect.column in columns else effect
        for effect in card.effects
    ]
    if everywhere:
        card.rate_params = [
            replace(factor, name=new) if factor.name == old else factor for factor in card.rate_params
        ]
        card.params = {new if name == old else name: param for name, param in card.params.items()}
        card.frozen = {new if name == old else name for name in card.frozen}
        return found
    return bool(columns) and any(effect.name in (old, new) for effect in card.effects)


def _drop(card: Card, arguments: list[str], _: str) -> bool:
    columns, names = _columns(card, *arguments[:2]), _matching(arguments[2], card.names)
    card.effects = [
        effect for effect in card.effects if not (effect.name in names and effect.column in columns)
    ]
    card.rate_params = [
        replace(factor, columns=tuple(filterfalse(columns.__contains__, factor.columns)))
        if factor.name in names
        else factor
        for factor in card.rate_params
    ]
    return bool(columns and names)


def _add(card: Card, arguments: list[str], place: str) -> bool:
    process, channel, name, kind, word, *options = arguments
    columns, (down, value) = _columns(card, process, channel), entry(word)
    others = [effect for effect in card.effects if not (effect.name == name and effect.column in columns)]
    if len(others) < len(card.effects) and "overwrite" not in options:
        raise InputError(f"'{name}' has an entry there already. Add `overwrite`, with the value you want.")
    added = (
        Effect(place, name, kind, column, value, down, name) for column in card.columns if column in columns
    )
    card.effects = [*others, *(added if value else ())]
    return bool(columns)


def _freeze(card: Card, arguments: list[str], _: str) -> bool:
    names = _matching(arguments[0], card.names)
    card.frozen |= names
    return bool(names)


def _change_kind(card: Card, arguments: list[str], place: str) -> bool:
    names, kind = _matching(arguments[0], card.names), arguments[1]
    if any(effect.name in names and effect.kind[:2] != kind[:2] for effect in card.effects):
        raise InputError(f"the entries of '{arguments[0]}' do not suit a {kind}. Rewrite its line.")
    card.effects = [
        replace(effect, kind=kind, place=place) if effect.name in names else effect for effect in card.effects
    ]
    return bool(names)


def _columns(card: Card, process: str, channel: str) -> set[Column]:
    processes = _matching(process, set(card.processes))
    channels = _matching(channel, set(card.channels))
    return {column for column in card.columns if column.process in processes and column.channel in channels}


def _matching(pattern: str, names: set[str]) -> set[str]:
    if pattern == "*" or pattern in names:
        return names if pattern == "*" else {pattern}
    try:
        with warnings.catch_warnings(action="error"):
            return set(filter(re.compile(pattern).fullmatch, names))
    except (re.error, Warning, OverflowError, RecursionError) as error:
        raise InputError(f"'{pattern}' is not a regular expression ({error}). Correct it.") from None


_EDITS = {
    "rename": (_rename, "[PROCESS CHANNEL] OLD NEW"),
    "drop": (_drop, "PROCESS CHANNEL NAME"),
    "add": (_add, "PROCESS CHANNEL NAME TYPE VALUE [overwrite]"),
    "freeze": (_freeze, "NAME"),
    "changepdf": (_change_kind, "NAME TYPE"),
}
