"""The first part of a datacard, down to the `rate` line: channels, processes and their histograms."""

from collections import defaultdict
from difflib import get_close_matches

from limitflow.formats.combine.card import Card, Column, Shapes
from limitflow.formats.combine.words import Line, expect, is_number, number
from limitflow.formats.translation import Translation
from limitflow.foundation.errors import InputError, suggest
from limitflow.foundation.problems import repeated

KEYWORDS = ("imax", "jmax", "kmax", "shapes", "bin", "observation", "process", "rate")


def read_table(lines: list[Line], translation: Translation) -> Card:
    """Read lines that end with `rate`. Those that start with no keyword are titles, as in Combine."""
    card = Card()
    rows: dict[str, list[Line]] = defaultdict(list)
    for line in lines:
        keyword, *words = line.words
        keyword = keyword.lower()
        with translation.catching(line.place):
            if keyword in ("imax", "jmax", "kmax"):
                expect(words, 1, f"{keyword} NUMBER, or {keyword} *")
                card.places[keyword] = line.place
                if words[0] != "*":
                    card.declared[keyword] = number(words[0])
            elif keyword == "shapes":
                _read_shapes(words, line.place, card)
            elif keyword in KEYWORDS:
                card.places[keyword] = line.place
                rows[keyword].append(Line(line.place, words))
            elif ".root" in "".join(words) and get_close_matches(keyword, ["shapes"]):
                raise InputError(f"'{keyword}' is no keyword. Did you mean 'shapes'?")
    if not rows["bin"] or len(rows["process"]) < 2 or len(rows["observation"]) > 1:
        remedy = "Above `rate`, write one `observation` line, a `bin` line and two `process` lines."
        translation.error(card.places["rate"], "the table of processes is not complete", remedy)
    translation.raise_errors()

    _read_columns(card, [rows["bin"][-1], *rows["process"][-2:], rows["rate"][0]], translation)
    for counts in rows["observation"]:
        with translation.catching(counts.place):
            channels = rows["bin"][-2].words if rows["bin"][1:] else list(card.channels)
            _read_observation(card, counts.words, channels)
    check_declared(card, "imax", len(card.channels), "channels", translation)
    check_declared(card, "jmax", len(card.processes) - 1, "processes after the first", translation)
    return card


def check_declared(card: Card, keyword: str, found: int, what: str, translation: Translation) -> None:
    if card.declared.get(keyword, found) != found:
        message = f"{keyword} is {card.declared[keyword]:g}, but the number of {what} is {found}"
        remedy = f"Look for a missing or extra entry, or write `{keyword} *`."
        translation.error(card.places[keyword], message, remedy)


def _read_shapes(words: list[str], place: str, card: Card) -> None:
    expect(words, 3 if "FAKE" in words[2:3] else 4, "shapes PROCESS CHANNEL FILE HISTOGRAM [VARIATIONS]")
    process, channel, *patterns = words
    if earlier := card.shapes.get((process, channel)):
        raise InputError(f"{earlier.place} gives shapes for '{process}' in '{channel}' too. Remove one.")
    card.shapes[process, channel] = Shapes(place, *patterns[:3])


def _read_columns(card: Card, rows: list[Line], translation: Translation) -> None:
    channels, names, numbers, rates = rows
    if all(map(is_number, names.words)) and not all(map(is_number, numbers.words)):
        names, numbers = numbers, names
    for row in rows:
        if not row.words or len(row.words) != len(channels.words):
            message = (
                f"it has {len(row.words)} columns, and `bin` on {channels.place} has {len(channels.words)}"
            )
            translation.error(row.place, message, "Give each process of each channel one entry.")
    translation.raise_errors()

    for row in (numbers, rates):
        for word in row.words:
            with translation.catching(row.place):
                number(word)
    translation.raise_errors()
    for channel, name, index, rate in zip(
        *(row.words for row in (channels, names, numbers, rates)), strict=True
    ):
        card.columns.append(Column(channel, name, float(index) <= 0, float(rate)))

    for column in card.columns:
        card.channels.setdefault(column.channel, []).append(column)
        if card.processes.setdefault(column.process, column.is_signal) != column.is_signal:
            message = f"'{column.process}' is signal (0 or less) in one channel and background in another"
            translation.error(numbers.place, message, "Give it the same number everywhere.")
    for twice in repeated(map(str, card.columns)):
        translation.error(names.place, f"{twice} has two columns", "Rename or merge them.")


def _read_observation(card: Card, counts: list[str], channels: list[str]) -> None:
    if len(counts) != len(channels):
        raise InputError(f"there are {len(counts)} observations for {len(channels)} channels. Give each one.")
    for channel, count in zip(channels, counts, strict=True):
        try:
            card.observed[channel] = number(count)
        except InputError:  # its message would show a count that may be blind
            raise InputError(f"the observation of '{channel}' is not a usable number. Correct it.") from None
    for channel in card.channels:
        if channel not in card.observed:
            raise InputError(f"the channel '{channel}' has no observation. {suggest(channel, channels)}")
    if len(channels) > len(card.channels):
        raise InputError("a channel is listed twice, or has no processes. Correct the `bin` line above.")
