"""Which histograms or trees, in which files, make up a sample."""

import glob
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from limitflow.building.config import Coordinates, HistogramAnalysis
from limitflow.building.sections import SourceSection
from limitflow.building.trees.event_files import opened
from limitflow.building.trees.selections import Levels, TreePart
from limitflow.foundation.errors import InputError, about
from limitflow.foundation.files import find, note_stamp
from limitflow.foundation.patterns import fill, matches

#: Stands for {variation} while looking for the variations that exist. No name can hold it.
ANY = "\0"
#: The file in which histograms seem to be that were given as objects.
MEMORY = "<memory>.root"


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
    levels: tuple[SourceSection, ...] = ()  # the entries that describe it, from the outermost
    place: tuple[str, str | None, int | None] = (
        "",
        None,
        None,
    )  # channel, sample, and its first varied level

    def within(self, source: SourceSection) -> "Summand":
        return replace(
            self,
            file=source.file[0] if source.file else self.file,
            levels=(*self.levels, source),
            histogram=source.histogram or self.histogram,
            sample=source.id.replace("{sample}", self.sample) if source.id else self.sample,
            scale=self.scale * source.scale,
        )


class Sources:
    def __init__(self, config: HistogramAnalysis, folder: Path) -> None:
        self.config, self.folder = config, folder
        self.tree_parts: dict[Address, TreePart] = {}  # of every address so far that is filled from events
        self._addresses: dict[TreePart, Address] = {}
        self._is_histogram = cache(_is_histogram)

    def parts(self, channel: str, sample: str | None, other: SourceSection | None = None) -> list[Summand]:
        """Return the terms of a sample (None for the data), or of the `other` that stands in for it."""
        config = self.config
        source = config.data if sample is None else config.samples[sample]
        if sample and not config.has_histograms(channel, sample):
            return []
        usual = config.histograms.file, config.histograms.histogram
        defaults = [
            Summand(*usual, sample or "data", channel_id, place=(channel, sample, None))
            for channel_id in config.channel_ids(channel)
        ]
        if other and (other.sum or (other.id and "{sample}" not in other.id)):
            source = source.model_copy(update={"sum": []})
        parts = [part for default in defaults for part in _expand(source, default, channel)]
        if other:
            can_vary = [
                all(level.simulated for level in own.levels[1:])
                and (not other.is_of_events or self._is_from_tree(own, {}))
                for own in parts
            ]
            varied = [
                _expand(other, replace(own, place=(channel, sample, len(own.levels))), channel)
                if can
                else [own]
                for own, can in zip(parts, can_vary, strict=True)
            ]
            parts = list(chain(*varied)) if any(can_vary) else []
        return parts

    def _is_from_tree(self, part: Summand, values: Mapping[str, str]) -> bool:
        """In a channel with an observable, all is, but for a name that stands for a histogram in its file."""
        if not self.config.is_from_trees(part.place[0]):
            return False
        if not any(own.histogram for own in part.levels) or any(own.is_of_events for own in part.levels):
            return True
        values = values or self._values(part, self.config.simulated_points[0], None)
        return not (part.file and self._is_histogram(self._in_file(part, values)))

    def address(self, part: Summand, point: Coordinates, variation: str | None = None) -> Address:
        """Return where a part's nominal histogram is, or one variation of it."""
        if self._is_from_tree(part, values := self._values(part, point, None)):
            return self._in_tree(part, values, point)
        if not part.file or not part.histogram:
            raise InputError(
                f"'{part.sample}' has no {'histogram' if part.file else 'file'}. Say where histograms are, "
                "as in `histograms: inputs.root:{channel}/{sample}{mass}_{variation}`."
            )
        if any(len(own.file) > 1 or own.is_of_events for own in part.levels):
            raise InputError("it is a histogram here, and has keys for trees or a list of files. Use `sum`.")
        return self._in_file(part, self._values(part, point, variation))

    def _values(self, part: Summand, point: Coordinates, variation: str | None) -> dict[str, str]:
        values = dict.fromkeys(("mass", *self.config.axes), "") | point
        values |= {"channel": part.channel, "variation": variation or self.config.histograms.nominal}
        return values | {"sample": fill(part.sample, values) if "{" in part.sample else part.sample}

    def _in_file(self, part: Summand, values: Mapping[str, str]) -> Address:
        pattern = str(part.file)
        file = Path(fill("./" + pattern if pattern[0] in "{[" else pattern, values).replace("\\", "/"))
        name = re.sub("/+", "/", fill(str(part.histogram), values)).strip("/")
        return Address(self.folder / os.path.expanduser(file), name)  # noqa: PTH111 (never raises)

    def _in_tree(self, part: Summand, values: Mapping[str, str], point: Coordinates) -> Address:
        channel, sample, first = part.place
        own, varied = part.levels[:first], () if first is None else part.levels[first:]
        found = Levels(self.config, channel, own, varied, is_data=sample is None).part(
            self.folder, values, point
        )
        if found not in self._addresses:
            self._addresses[found] = address = Address(found.files[0], f"{found} #{len(self._addresses) + 1}")
            self.tree_parts[address] = found
        return self._addresses[found]

    def check(self, unblinded: Collection[str]) -> None:
        """Refuse what would silently be left out, or silently be read twice."""
        config = self.config
        pairs = ((channel, sample) for channel in config.channels for sample in config.samples)
        places = [place for place in pairs if self.parts(*place) or config.shape_in(*place)]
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
                with about(f"'{sample or 'data'}' in channel '{channel}'"):
                    terms = tuple((self.address(part, point), part.scale) for part in parts)
                reader = " at ".join([f"'{sample or 'data'}' in channel '{channel}'", *point.values()])
                first = readers.setdefault((terms, total), reader)
                if terms and (first != reader or len(set(terms)) < len(terms)):
                    address = max(terms, key=terms.count)[0]
                    raise InputError(
                        f"{address.file}:{address.histogram} would be read twice, for {first} and for "
                        f"{reader}. Put {{channel}}, {{sample}} and {{mass}} in the pattern."
                    )


def _is_histogram(address: Address) -> bool:
    if not note_stamp(address.file):
        return address.file.name == MEMORY
    with opened(address.file) as file:
        return file.classes.get(address.histogram, "").startswith("TH")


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
