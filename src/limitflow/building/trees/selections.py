"""From the levels of analysis.yaml to what one part of a sample asks of its files."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from limitflow.building.config import Coordinates, HistogramAnalysis
from limitflow.building.sections import SourceSection
from limitflow.building.trees.columns import branch_of
from limitflow.building.trees.requests import Fill
from limitflow.formats.point_names import coordinate, point_name
from limitflow.foundation.errors import InputError, suggest
from limitflow.foundation.files import find
from limitflow.foundation.patterns import fill, is_wildcard
from limitflow.foundation.problems import some
from limitflow.model.formula_words import names_in, spelled, substituted

Item = TypeVar("Item")

_FB_PER_PB = 1000.0


@dataclass(frozen=True, slots=True)
class TreePart:
    """One histogram, added up over its files."""

    files: tuple[Path, ...]
    fill: Fill
    events: float | None = None  # that its cross section and the luminosity give, before any selection
    sum_of_weights: str | float | None = None

    def __str__(self) -> str:
        cuts, weights = " and ".join(self.fill.selections), " * ".join(self.fill.weights)
        terms = [self.fill.observable, cuts and f"if {cuts}", weights and f"weight {weights}"]
        return f"{self.fill.tree} ({', '.join(filter(None, terms))})"


@dataclass(frozen=True, slots=True)
class Levels:
    """The entries that describe a part, from the outermost. Those of a variation come last."""

    config: HistogramAnalysis
    channel: str
    own: Sequence[SourceSection]
    varied: Sequence[SourceSection]
    is_data: bool

    def part(self, folder: Path, values: Mapping[str, str], point: Coordinates) -> TreePart:
        """`values` fill the placeholders."""
        config, levels = self.config, [*self.own, *self.varied]
        channel = config.channels[self.channel]
        patterns = _last([config.trees.file, *(own.file for own in levels)])
        if not patterns:
            raise InputError(
                "it has no file. Say where the trees are, as in `trees: '{sample}.root:events'`."
            )
        tree = _last([config.trees.tree, *(own.tree or own.histogram for own in levels)]) or ""
        observable = str(_last([config.observable, channel.observable, *(own.observable for own in levels)]))
        selections = [own.select for own in self.varied if own.select]
        selections = selections or [own.select for own in (channel, *self.own) if own.select]
        if self.is_data and (window := channel.window):
            selections.append(f"not {window[0]!r} <= ({observable}) < {window[1]!r}")
        edges = channel.bins or config.bins
        assert edges is not None

        def written(text: str) -> str:
            return self._with_branches(fill(text, values) if "{" in text else text)

        request = Fill(
            fill(tree, values).strip("/"),
            tuple(map(written, [*filter(None, [config.select]), *selections])),
            tuple(map(written, self._weights())),
            written(observable),
            tuple(edges),
            "/".join(
                own.replace("/", "_")
                for own in (self.channel, values["sample"] + "_varied" * bool(self.varied))
            ),
        )
        files = [path for pattern in patterns for path in _files(folder, fill("./" + pattern, values))]
        return TreePart(tuple(dict.fromkeys(files)), request, *self._normalisation(point))

    def _weights(self) -> list[str]:
        config, is_simulated = self.config, not self.is_data and all(own.simulated for own in self.own)
        weights = [
            own.weight for own in (config, config.channels[self.channel]) if own.weight and is_simulated
        ]
        weights += [own.weight for own in self.own if own.weight]
        if varied := _last([own.weight for own in self.varied]):
            if not (is_simulated or weights):
                return []
            weights[slice(0, 1) if config.weight and is_simulated else slice(-1, None)] = [varied]
        branches = [branch for text in weights for branch in dict.fromkeys(map(branch_of, names_in(text)))]
        if twice := [name for name in dict.fromkeys(branches) if branches.count(name) > 1]:
            raise InputError(
                f"the weights {some([repr(own) for own in weights])} multiply, so '{twice[0]}' would count "
                "twice. Give it at one level only."
            )
        return weights

    def _with_branches(self, formula: str) -> str:
        for others in (own.branches for own in (*self.own, *self.varied) if own.branches):
            names = ((name, branch_of(name)) for name in names_in(formula))
            texts = {name: spelled(others[own] + name[len(own) :]) for name, own in names if own in others}
            formula = substituted(formula, texts)
        return formula

    def _normalisation(self, point: Coordinates) -> tuple[float | None, str | float | None]:
        trees, levels = self.config.trees, [*self.own, *self.varied]
        cross_section = _last([own.cross_section for own in levels])
        is_scaled = any("scale" in own.model_fields_set or not own.simulated for own in levels)
        if cross_section is None and trees.luminosity and not (self.is_data or is_scaled):
            raise InputError(
                "it lacks a `cross_section`. Add one or, if its weights give events, `scale: 1`."
            )
        if cross_section is None:
            return None, None
        owner = next(own for own in reversed(levels) if own.cross_section is not None)
        if len(owner.sum) > 1:
            raise InputError(
                "each of its parts would get the whole `cross_section`. Give each its own, or list files."
            )
        if isinstance(cross_section, dict):
            places = {point_name(point), *(map(coordinate, point.values()) if len(point) == 1 else ())}
            if not (found := [own for key, own in cross_section.items() if {key, coordinate(key)} & places]):
                raise InputError(
                    f"its `cross_section` has no entry for {point_name(point) or 'it'}. Add one."
                )
            cross_section = found[0]
        total = _last([trees.sum_of_weights, *(own.sum_of_weights for own in levels)])
        if total is None or trees.luminosity is None:
            raise InputError(
                "a `cross_section` needs `luminosity` and `sum_of_weights` under `trees`. Add them."
            )
        has_own = any(own.sum_of_weights for own in self.varied)
        if not isinstance(total, str) and not has_own and any(own.file or own.id for own in self.varied):
            raise InputError(
                "a variation has other files, and the nominal `sum_of_weights`. Give it its own."
            )
        return cross_section * _FB_PER_PB * trees.luminosity, total


def _last(given: Sequence[Item | None]) -> Item | None:
    return next((own for own in reversed(given) if own is not None and own != []), None)


def _files(folder: Path, pattern: str) -> list[Path]:
    path = folder / os.path.expanduser(pattern.removeprefix("./").replace("\\", "/"))  # noqa: PTH111
    fixed = next((own for own in (path, *path.parents) if not is_wildcard(str(own))), Path())
    if fixed == path and path.is_file():
        return [path]
    if found := [] if fixed == path else find(fixed, str(path.relative_to(fixed)).replace("[", "[[]")):
        return found
    raise InputError(
        f"there is no file {path}. {suggest(path.name, [own.name for own in find(path.parent, '*')])}"
    )
