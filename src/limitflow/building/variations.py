"""Which variations exist in the files, and which uncertainty each belongs to."""

from collections.abc import Collection
from functools import cache
from typing import TypeAlias

from limitflow.building.addresses import ANY, Address, variation_files, variation_in
from limitflow.building.sections import Histograms, SourceSection, Uncertainty
from limitflow.formats.root.histogram_files import RootFiles
from limitflow.foundation.patterns import SEPARATORS, NameIndex, is_wildcard, matches

#: One side of an uncertainty: the text of {variation}, another source, or nothing.
Side: TypeAlias = str | SourceSection | None


class Catalogue:
    def __init__(self, files: RootFiles) -> None:
        self._files = files
        self._index = cache(lambda path: NameIndex(files.names(path)))
        self._variation_files = cache(variation_files)
        self.seen: dict[Address, str] = {}

    def find(self, pattern: Address, nominal: Address) -> dict[str, Address]:
        """Return the histograms that fit an address with ANY in it, by the text of {variation}."""
        file, name = pattern
        candidates = {}
        if ANY in str(file):
            candidates = {
                text: Address(path, name.replace(ANY, text))
                for text, path in self._variation_files(file).items()
                if name.replace(ANY, text) in self._files.names(path)
            }
        elif ANY in name:
            near = self._index(file).around(name.partition(ANY)[0], name.rpartition(ANY)[2])
            candidates = {variation_in(other, name): Address(file, other) for other in near}
        found = {text: at for text, at in candidates.items() if text and at != nominal}
        self.seen |= {address: text for text, address in found.items()}
        return found


def is_glued(pattern: Address) -> bool:
    return any(text.partition(ANY)[0][-1:].isalnum() for text in map(str, pattern) if ANY in text)


def sides(entry: Uncertainty, name: str, conventions: Histograms) -> tuple[Side, Side]:
    """Return where the up and the down variation of an uncertainty are."""
    if entry.alternative:
        return entry.alternative, None
    up, down = (
        own or (ending if "{name}" in ending else "{name}" + ending)
        for own, ending in ((entry.up, conventions.up), (entry.down, conventions.down))
    )
    return _named(up, name), _named(down, name)


def uses(
    entries: list[tuple[str, Uncertainty]], texts: Collection[str], conventions: Histograms, glued: bool
) -> list[tuple[str, Uncertainty, str]]:
    """Return the key, the entry and the name of each uncertainty that the entries give one sample.

    A wildcard never takes a histogram that another name has. Names in full choose first, and then the
    shorter names: `jes_up` is `jes` with `_up`, and not `jes_` with `up` as well.
    """
    found = [
        (key, entry, name)
        for key, entry in entries
        for name in _names_under(key, entry, texts, conventions, glued)
    ]
    owners: dict[str, str] = {}
    taken = set()
    for index, (key, entry, name) in sorted(
        enumerate(found), key=lambda item: is_wildcard(item[1][0]) * len(item[1][2])
    ):
        own = [side for side in sides(entry, name, conventions) if isinstance(side, str) and side in texts]
        if is_wildcard(key) and any(owners.get(text, name) != name for text in own):
            taken.add(index)
        else:
            owners.update({text: name for text in own if text not in owners})
    return [use for index, use in enumerate(found) if index not in taken]


def _names_under(
    key: str, entry: Uncertainty, texts: Collection[str], conventions: Histograms, glued: bool
) -> list[str]:
    """Return the uncertainties that a key stands for, among the variations of one sample.

    Beside a histogram `top_fake`, a wildcard does not take `top_fake_jesUp` for a variation of `top`.
    `glued` says that the pattern has no separator before {variation}, so a name may end anywhere.
    """
    if not is_wildcard(key):
        return [key]
    patterns = [str(side) for side in sides(entry, ANY, conventions)]
    names: dict[str, None] = {}
    longer_names = set()
    for text in texts:
        if name := max((variation_in(text, pattern) for pattern in patterns), key=len):
            names[name] = None
        elif text.endswith(conventions.nominal):
            longer_names.add(text.removesuffix(conventions.nominal).rstrip(SEPARATORS))

    def of_another_sample(name: str) -> bool:
        ends = (end for end in range(1, len(name)) if glued or name[end] in SEPARATORS)
        return bool(longer_names) and any(name[:end] in longer_names for end in ends)

    return [name for name in names if matches(name, [key]) and not of_another_sample(name)]


def _named(side: Side, name: str) -> Side:
    return side.replace("{name}", name) if isinstance(side, str) else side
