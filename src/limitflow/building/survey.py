"""Guess channels, samples and the naming pattern from the names of histograms alone."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import product, takewhile
from typing import TypeAlias

from limitflow.building.addresses import ANY, variation_in
from limitflow.foundation.patterns import fill

Endings: TypeAlias = tuple[str, str]  # of an up and a down variation

_ENDINGS = [
    (spelling(up), spelling(down))
    for up, down in (("up", "down"), ("up", "dn"), ("high", "low"), ("plus", "minus"), ("hi", "lo"))
    for spelling in (str.title, str.lower, str.upper)
] + [("p", "m")]
_END = r"(?=$|[_\-./:])"
_NOMINAL = re.compile(
    rf"[_\-/]*((?<![a-z])(?:nominal|nom|central|nosys)|Nominal|Nom|NOMINAL|NOSYS|NoSys){_END}"
)
_DATA = [
    re.compile(rf"{word}(_?\d+[A-H]?)?{_END}")
    for word in (
        r"(?i:data_?obs)",
        r"(?:(?i:pseudo|asimov)_?)?(?:data|Data|DATA)",
        r"(?i:\bobs(erved)?|asimov)",
    )
]
_TRIED = 60  # names on which each candidate pattern is tried


@dataclass(frozen=True, slots=True)
class Survey:
    pattern: str
    data_word: str
    data_pattern: str | None  # None if no name looks like data
    channels: list[str]
    samples: dict[str, dict[str, str]]  # the nominal name, by sample and channel
    data: dict[str, str]  # the name, by channel
    nominal: str
    endings: list[Endings]
    one_sided: bool


def is_data(sample: str) -> bool:
    return any(word.fullmatch(sample) for word in _DATA)


def survey(names: Collection[str]) -> Survey:
    """Take the data as the anchor: what stands in its place is a sample, and what differs is a channel."""
    endings, varied, one_sided = _variations(names)
    plain = [name for name in names if name not in varied]
    words = Counter(found[1] for name in plain if (found := _NOMINAL.search(name)))
    nominal = words.most_common(1)[0][0] if 2 * words.total() >= len(plain) else ""
    bare = {_NOMINAL.sub("", name, count=1).lstrip("_-/") if nominal else name: name for name in plain}
    data_word, around_data = _data_frames(bare)
    base, channels = _nominal_pattern(around_data)
    frames = {channel: fill(base, {"channel": channel, "sample": ANY}) for channel in channels}
    samples: dict[str, dict[str, str]] = {}
    for name, original in bare.items():
        fitting = [
            (sample, channel) for channel, frame in frames.items() if (sample := variation_in(name, frame))
        ]
        if fitting := [entry for entry in fitting if "/" not in entry[0] and ":" not in entry[0]]:
            sample, channel = min(fitting, key=lambda entry: len(entry[0]))
            samples.setdefault(sample, {})[channel] = original
    data = samples.pop(data_word, {})
    if nominal:
        samples = {name: own for name, own in samples.items() if any(map(_NOMINAL.search, own.values()))}
    evidence = sorted(varied) + [name for own in samples.values() for name in own.values() if nominal]
    pattern = _with_variation(base, channels, samples, evidence[:: len(evidence) // _TRIED + 1])
    as_samples = not nominal or any(map(_NOMINAL.search, data.values()))
    data_pattern = (pattern if as_samples else base).replace("{sample}", data_word) if data else None
    return Survey(pattern, data_word, data_pattern, channels, samples, data, nominal, endings, one_sided)


def _variations(names: Collection[str]) -> tuple[list[Endings], set[str], bool]:
    """Return the endings in use, commonest first, the varied names, and whether any lacks its pair."""
    found: dict[Endings, set[str]] = {}
    for up, down in _ENDINGS:
        ups = _partnered(up, down, names)
        paired = ups.keys() | _partnered(down, up, names).keys()
        # Data in SR_high and SR_low, or in W_plus and W_minus, show these to be channels.
        channels = up.lower() != "up" and any(word.search(name) for name in paired for word in _DATA)
        if ups and not channels and not (found and up == "p"):
            glue = re.search(r"([_\-./]+1?)?$", _common_end(ups.values()))
            start = glue[0] if glue else ""
            found[start + up, start + down] = paired
    varied: set[str] = set().union(*found.values())
    # Only `up` is distinctive enough to be believed without its partner.
    usual = [pair for pair in found if pair[0].lower().endswith("up") and pair[0] != "up"]
    for endings in usual or [("_Up", "_Down"), ("Up", "Down"), ("_up", "_down")]:
        if alone := _ending_in(endings, names) - varied:
            found[endings] = found.get(endings, set()) | alone
            break
    everything: set[str] = set().union(*found.values())
    return sorted(found, key=lambda pair: -len(found[pair])), everything, everything != varied


def _partnered(own: str, other: str, names: Collection[str]) -> dict[str, str]:
    """Return the names that also exist with the other ending, each with what precedes its own."""
    ending = re.compile(own + _END)
    return {
        name: name[: found.start()]
        for name in names
        for found in ending.finditer(name)
        if name[: found.start()] + other + name[found.end() :] in names
    }


def _ending_in(endings: Endings, names: Collection[str]) -> set[str]:
    either = re.compile(f"({re.escape(endings[0])}|{re.escape(endings[1])}){_END}")
    return set(filter(either.search, names))


def _data_frames(names: Collection[str]) -> tuple[str, list[tuple[str, str]]]:
    """Return the word for the data, and what stands before and after it in each name."""
    for expression in _DATA:
        if hits := [(name, found) for name in names if (found := expression.search(name))]:
            word = Counter(found[0] for _, found in hits).most_common(1)[0][0]
            return word, [
                (name[: found.start()], name[found.end() :]) for name, found in hits if found[0] == word
            ]
    # Without data, the samples are the files, or else the last parts of the names.
    frames = [
        ("", name[name.index(".root:") :]) if ".root:" in name else (name[: name.rfind("/") + 1], "")
        for name in names
    ]
    return "", list(dict.fromkeys(frames))


def _nominal_pattern(frames: list[tuple[str, str]]) -> tuple[str, list[str]]:
    """Return the pattern and the channels. These differ before the sample, after it, or in both places."""
    befores, afters = (set(texts) for texts in zip(*frames, strict=True))
    side = 0 if len(befores) > 1 or len(afters) == 1 else 1
    start, end = _around_channel([frame[side] for frame in frames])
    patterns: dict[str, list[str]] = {}
    for frame in frames:
        channel = frame[side].removeprefix(start).removesuffix(end)
        pieces = [start + ("{channel}" if channel else "") + end, frame[1 - side]]
        if channel and len(befores) == len(afters) > 1:
            pieces[1] = pieces[1].replace(channel, "{channel}")
        patterns.setdefault("{sample}".join(pieces[::-1] if side else pieces), []).append(channel)
    # Several patterns are several observables, which must not be fitted together.
    return max(patterns.items(), key=lambda entry: len(entry[1]))


def _around_channel(texts: list[str]) -> tuple[str, str]:
    """Return the start and the end that texts share, in whole words. A folder's name stays whole."""
    if len(set(texts)) == 1:
        folder = re.fullmatch(r"(.*?)[^/:]+(/[^/]*)", texts[0])
        return (folder[1], folder[2]) if folder else (texts[0], "")
    start = _common_start(texts)
    end = _common_end(text.removeprefix(start) for text in texts)
    word = r"[^/:]*" if "/" in end else r"[^_\-./:]*"
    return re.sub(f"{word}$", "", start), re.sub(f"^{word}", "", end)


def _common_start(texts: Iterable[str]) -> str:
    columns = takewhile(lambda letters: len(set(letters)) == 1, zip(*texts, strict=False))
    return "".join(letters[0] for letters in columns)


def _common_end(texts: Iterable[str]) -> str:
    return _common_start(text[::-1] for text in texts)[::-1]


def _with_variation(base: str, channels: list[str], samples: Collection[str], evidence: list[str]) -> str:
    """Put {variation} where it explains the most names."""
    if not evidence:
        return base
    choices = {"channel": "|".join(map(re.escape, channels)), "sample": "|".join(map(re.escape, samples))}

    def explained(pattern: str) -> int:
        pieces = re.split(r"\{(\w+)\}", pattern.replace("[", "").replace("]", ""))
        expression = "".join(
            f"(?:{choices.get(piece, '[^:]+')})" if index % 2 else re.escape(piece)
            for index, piece in enumerate(pieces)
        )
        return sum(map(bool, map(re.compile(expression).fullmatch, evidence)))

    return max(_insertions(base), key=explained)


def _insertions(base: str) -> Iterator[str]:
    """The likeliest come first: long separators, and late positions."""
    places = {0, len(base)} | {
        at for found in re.finditer(r"\{\w+\}|[/:]|\.root", base) for at in found.span()
    }
    for separator, at in product(("__", "_", "/", "-", ".", ""), sorted(places, reverse=True)):
        # Without brackets, an empty {variation} would take the base's own separator with it.
        after = f"{separator}{{variation}}"
        bare = separator != "/" and base[at - 1 : at] not in ("_", "-", ".")
        yield base[:at] + (after if bare else f"[{after}]") + base[at:]
        if separator:
            yield base[:at] + f"[{{variation}}{separator}]" + base[at:]
