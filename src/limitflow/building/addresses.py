"""Which histograms, in which files, make up a sample. Nothing is read here."""

import glob
import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from limitflow.building.config import Coordinates, HistogramAnalysis
from limitflow.building.sections import SourceSection
from limitflow.foundation.errors import InputError
from limitflow.foundation.files import find
from limitflow.foundation.patterns import fill, matches

#: Stands for {variation} while looking for the variations that exist. No name can hold it.
ANY = "\0"


class Address(NamedTuple):
    file: Path
    histogram: str


@dataclass(frozen=True, slots=True)
class Summand:
    """One term in the sum that makes a sample in a channel."""

    file: str | None
    histogram: str | None
    sample: str
    channel: str
    scale: float = 1.0

    def within(self, source: SourceSection) -> "Summand":
        return replace(
            self,
            file=source.file or self.file,
            histogram=source.histogram or self.histogram,
            sample=source.id.replace("{sample}", self.sample) if source.id else self.sample,
            scale=self.scale * source.scale,
        )


class Sources:
    def __init__(self, config: HistogramAnalysis, folder: Path) -> None:
        self.config, self.folder = config, folder

    def parts(self, channel: str, sample: str | None, other: SourceSection | None = None) -> list[Summand]:
        """Return the terms of a sample (None for the data), or of the `other` that stands in for it."""
        config = self.config
        source = config.data if sample is None else config.samples[sample]
        defaults = [
            Summand(config.histograms.file, config.histograms.histogram, sample or "data", channel_id)
            for channel_id in config.channel_ids(channel)
        ]
        if other and (other.sum or (other.id and "{sample}" not in other.id)):
            source = source.model_copy(update={"sum": []})
        parts = [part for default in defaults for part in _expand(source, default, channel)]
        if other:
            parts = [part for own in parts for part in _expand(other, own, channel)]
        return parts

    def address(self, part: Summand, point: Coordinates, variation: str | None = None) -> Address:
        """Return where a part's nominal histogram is, or one variation of it."""
        if not part.file or not part.histogram:
            raise InputError(
                f"'{part.sample}' has no {'histogram' if part.file else 'file'}. Say where histograms are, "
                "as in `histograms: inputs.root:{channel}/{sample}{mass}_{variation}`."
            )
        values = dict.fromkeys(("mass", *self.config.axes), "") | point
        values |= {"channel": part.channel, "variation": variation or self.config.histograms.nominal}
        values["sample"] = fill(part.sample, values) if "{" in part.sample else part.sample
        file = Path(fill("./" + part.file if part.file[0] in "{[" else part.file, values).replace("\\", "/"))
        name = re.sub("/+", "/", fill(part.histogram, values)).strip("/")
        return Address(self.folder / os.path.expanduser(file), name)  # noqa: PTH111 (never raises)

    def check(self, unblinded: Collection[str]) -> None:
        """Refuse what would silently be left out, or silently be read twice."""
        config = self.config
        places = [(c, sample) for c in config.channels for sample in config.samples if self.parts(c, sample)]
        needed = config.backgrounds if config.signal_points else config.samples  # the part that points share
        for channel in config.channels.keys() - {c for c, sample in places if sample in needed}:
            raise InputError(f"Channel '{channel}' has no background. Add it to the `channels` of one.")
        for sample in config.samples.keys() - {sample for _, sample in places}:
            raise InputError(f"Sample '{sample}' is in no channel. Check the `channels` of its parts.")
        for (section, key, *_), effect in config.effects():
            if not any(config.acts_on(effect, *place) for place in places):
                raise InputError(
                    f"{section}.{key} acts on nothing. Check that its `samples` are in its `channels`."
                )
        self._check_distinct(places)
        self._check_distinct([(channel, None) for channel in unblinded])

    def _check_distinct(self, places: Sequence[tuple[str, str | None]]) -> None:
        """A pattern that lacks a placeholder gives different things the same histogram."""
        config = self.config
        readers: dict[object, str] = {}
        for channel, sample in places:
            parts = self.parts(channel, sample)
            total = config.samples[sample].normalise if sample else None
            for point in config.simulated_points if sample in config.signal else [{}]:
                terms = tuple((self.address(part, point), part.scale) for part in parts)
                reader = " at ".join([f"'{sample or 'data'}' in channel '{channel}'", *point.values()])
                first = readers.setdefault((terms, total), reader)
                if terms and (first != reader or len(set(terms)) < len(terms)):
                    address = max(terms, key=terms.count)[0]
                    raise InputError(
                        f"{address.file}:{address.histogram} would be read twice, for {first} and for "
                        f"{reader}. Put {{channel}}, {{sample}} and {{mass}} in the pattern."
                    )


def variation_files(pattern: Path) -> dict[str, Path]:
    """Return the files that exist for a path with ANY in it, by what ANY stands for."""
    wildcards = glob.escape(str(pattern.relative_to(pattern.anchor))).replace(ANY, "*")
    texts = {variation_in(str(path), str(pattern)): path for path in find(Path(pattern.anchor), wildcards)}
    return {text: path for text, path in sorted(texts.items()) if text}


def variation_in(name: str, pattern: str) -> str:
    """Return what ANY must stand for to turn the pattern into the name, or "" if nothing does."""
    pieces = pattern.split(ANY)
    length = (len(name) - sum(map(len, pieces))) // (len(pieces) - 1)
    text = name[len(pieces[0]) :][: max(length, 0)]
    return text if text.join(pieces) == name else ""


def _expand(source: SourceSection, outer: Summand, channel: str) -> Iterator[Summand]:
    if matches(channel, source.channels) or matches(outer.channel, source.channels):
        part = outer.within(source)
        if not source.sum:
            yield part
        for term in source.sum:
            yield from _expand(term, part, channel)
