"""`nuisance edit` lines. Their processes, channels and names are regular expressions, or `*`."""

import re
import warnings
from collections.abc import Callable, Collection
from dataclasses import dataclass
from math import copysign, exp, hypot, log

from limitflow.formats.combine.card import Card, Column, Effect, Nuisance
from limitflow.formats.combine.words import entry, expect
from limitflow.formats.translation import Translation
from limitflow.foundation.errors import InputError, suggest

_LOGARITHMIC = ("lnN", "lnU")


def apply_edit(card: Card, words: list[str], place: str, translation: Translation) -> None:
    """Apply the words after `nuisance edit` to what the card holds so far."""
    expect(words, 2, f"nuisance edit {'|'.join(_EDITS)} ...")
    action, arguments = words[0], [word for word in words[1:] if word != "ifexists"]
    if action not in _EDITS:
        raise InputError(f"`{action}` is no nuisance edit. {suggest(action, _EDITS)}")
    edit, form = _EDITS[action]
    expect(arguments, len(re.sub(r"\[.*?\]", "", form).split()), f"nuisance edit {action} {form}")
    if edit(_Editor(card, place, translation), *arguments) or "ifexists" in words:
        return
    if action in ("freeze", "rename"):
        raise InputError(f"`nuisance edit {action}` matches nothing. Correct it, or add `ifexists`.")
    translation.note("These nuisance edits match nothing", place)


@dataclass(frozen=True, slots=True)
class _Editor:
    """Each edit returns whether it has matched anything."""

    card: Card
    place: str
    translation: Translation

    def rename(self, *arguments: str) -> bool:
        if len(arguments) == 2:
            return self._rename_everywhere(*arguments)
        expect(arguments, 4, "nuisance edit rename [PROCESS CHANNEL] OLD NEW")
        process, channel, old, new = arguments[:4]
        columns, lines = (
            self._columns(process, channel),
            [own for own in self.card.nuisances if own.name == old],
        )
        for line in lines if old != new else ():
            target = self._line(new, line.kind, line.arguments)
            for column in columns:
                if target.effects.pop(column, None):
                    self.translation.note("As in Combine, a rename overwrites the earlier entries of", new)
                if column in line.effects:
                    target.effects[column] = line.effects.pop(column)
        return bool(columns and lines)

    def _rename_everywhere(self, old: str, new: str) -> bool:
        card, found = self.card, old in self.card.names
        for line in card.constrained:
            line.name = new if line.name == old else line.name
        for factors in card.rate_params.values():
            factors[:] = [(new if name == old else name, definition) for name, definition in factors]
        card.frozen = {new if name == old else name for name in card.frozen}
        return found

    def drop(self, process: str, channel: str, name: str, *_: str) -> bool:
        for factor in sorted(_matching(name, self.card.free_names)):
            self.translation.note("As in Combine, `nuisance edit drop` leaves a rateParam as it is", factor)
        for line, column in self._entries(process, channel, name):
            del line.effects[column]
        return bool(self._columns(process, channel) and _matching(name, self.card.names))

    def add(self, process: str, channel: str, name: str, kind: str, word: str, *options: str) -> bool:
        columns, effect = self._columns(process, channel), entry(word, kind, name)
        if effect and effect.sides == (1.0, 1.0):
            self.translation.note("As in Combine, `nuisance edit add` passes over the value 1 for", name)
        for column in columns if effect else ():
            assert effect
            self._put(name, kind, column, effect, options)
        return bool(columns)

    def merge(self, process: str, channel: str, kept: str, merged: str, *_: str) -> bool:
        entries = self._entries(process, channel, merged)
        for line, column in entries:
            self._put(kept, line.kind, column, line.effects[column], ["addq"])
            line.effects.pop(column)
        return bool(entries)

    def split(self, process: str, channel: str, old: str, *parts: str) -> bool:
        entries = self._entries(process, channel, old)
        for line, column in entries:
            for name, word in zip(parts[:2], parts[2:4], strict=True):
                if line.effects[column].sides != (1.0, 1.0) and (effect := entry(word, line.kind, name)):
                    self._put(name, line.kind, column, effect, ["overwrite"])
            del line.effects[column]
        return bool(entries)

    def flip(self, process: str, channel: str, name: str, *options: str) -> bool:
        entries = self._entries(process, channel, name)
        if not {"p2n", "n2p"} & set(options) or any(line.kind != "lnN" for line, _ in entries):
            raise InputError("`flip` takes lnN lines, and p2n or n2p. Correct it.")
        for line, column in entries:
            value, down, _ = effect = line.effects[column]
            if effect.sides[0] != 1.0 and ("p2n" if effect.sides[0] < 1.0 else "n2p") in options:
                line.effects[column] = effect._replace(value=1.0 / value, down=down and 1.0 / down)
        return bool(entries)

    def freeze(self, pattern: str, *_: str) -> bool:
        free = _matching(pattern, self.card.free_names)
        constrained = _matching(pattern, {line.name for line in self.card.constrained})
        for name in sorted(constrained - free) if free else ():
            self.translation.note(
                "As in Combine, a `freeze` that matches a rateParam does not also fix", name
            )
        self.card.frozen |= free or constrained
        return bool(free or constrained)

    def change_kind(self, pattern: str, kind: str, *_: str) -> bool:
        names = _matching(pattern, self.card.names)
        for line in (line for line in self.card.nuisances if line.name in names and line.kind != kind):
            kinds = {line.kind, kind}
            if kinds <= {*_LOGARITHMIC, "trG"} and "trG" in kinds:
                if any(effect.down for effect in line.effects.values()):
                    raise InputError(
                        f"a trG cannot have the asymmetric entries of '{line.name}'. Rewrite its line."
                    )
                change, effects = log if kind == "trG" else exp, line.effects.items()
                line.effects = {
                    column: Effect(change(own.value)) for column, own in effects if own.value != 1.0
                }
            elif not (
                kinds <= set(_LOGARITHMIC) or all(re.fullmatch(r"shape[NU2a]*\??", own) for own in kinds)
            ):
                raise InputError(f"the entries of '{line.name}' do not suit a {kind}. Rewrite its line.")
            line.kind, line.place = kind, self.place
        return bool(names)

    def _put(self, name: str, kind: str, column: Column, effect: Effect, options: Collection[str]) -> None:
        if any(line.name == name and line.kind != kind for line in self.card.nuisances):
            raise InputError(f"'{name}' has another type than {kind} already. Give it that one.")
        if not re.fullmatch(r"ln[NU]|trG|gmM|shape[NU2a]*\??", kind):
            raise InputError(f"an edit cannot add a '{kind}'. Use lnN or shape, or write a whole line.")
        effects = self._line(name, kind).effects
        if effect.sides == (1.0, 1.0):
            return
        if column in effects and effects[column].sides != (1.0, 1.0):
            if "addq" in options:
                effect = _in_quadrature(kind, effects[column], effect)
            elif "overwrite" not in options:
                raise InputError(f"'{name}' has an entry there already. Add `overwrite` or `addq`.")
        effects[column] = effect._replace(template=name)

    def _line(self, name: str, kind: str, arguments: tuple[float, ...] = ()) -> Nuisance:
        """Return the last line of this name and kind, or a new one."""
        for line in reversed(self.card.nuisances):
            if (line.name, line.kind) == (name, kind):
                return line
        self.card.constrained.append(line := Nuisance(self.place, name, kind, {}, arguments))
        return line

    def _entries(self, process: str, channel: str, name: str) -> list[tuple[Nuisance, Column]]:
        columns, names = self._columns(process, channel), _matching(name, self.card.names)
        lines = (line for line in self.card.nuisances if line.name in names)
        return [(line, column) for line in lines for column in columns if column in line.effects]

    def _columns(self, process: str, channel: str) -> list[Column]:
        processes = _matching(process, set(self.card.processes))
        channels = _matching(channel.replace("+", r"\+"), set(self.card.channels))
        return [own for own in self.card.columns if own.process in processes and own.channel in channels]


def _in_quadrature(kind: str, first: Effect, second: Effect) -> Effect:
    logs = [(log(a), log(b)) for a, b in zip(first.sides, second.sides, strict=True)]
    if kind not in _LOGARITHMIC or any(a * b < 0.0 for a, b in logs):
        raise InputError("only lnN and lnU entries of the same direction add in quadrature. Write the sum.")
    down, up = (exp(copysign(hypot(a, b), a or -1.0)) for a, b in logs)
    return Effect(up, None if first.down is second.down is None else down)


def _matching(pattern: str, names: set[str]) -> set[str]:
    if pattern == "*" or pattern in names:
        return names if pattern == "*" else {pattern}
    return set(filter(compiled(pattern).fullmatch, names))


def compiled(pattern: str) -> re.Pattern[str]:
    try:
        with warnings.catch_warnings(action="error"):
            return re.compile(pattern)
    except (re.error, Warning, OverflowError, RecursionError) as error:
        raise InputError(f"'{pattern}' is not a regular expression ({error}). Correct it.") from None


_EDITS: dict[str, tuple[Callable[..., bool], str]] = {
    "rename": (_Editor.rename, "[PROCESS CHANNEL] OLD NEW"),
    "drop": (_Editor.drop, "PROCESS CHANNEL NAME"),
    "add": (_Editor.add, "PROCESS CHANNEL NAME TYPE VALUE [overwrite|addq]"),
    "merge": (_Editor.merge, "PROCESS CHANNEL KEPT MERGED"),
    "split": (_Editor.split, "PROCESS CHANNEL OLD FIRST SECOND VALUE VALUE"),
    "flip": (_Editor.flip, "PROCESS CHANNEL NAME p2n|n2p"),
    "freeze": (_Editor.freeze, "NAME"),
    "changepdf": (_Editor.change_kind, "NAME TYPE"),
}
