"""One entry of `what_if:` in analysis.yaml, and its effect on a workspace."""

import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from limitflow.errors import InputError, suggest
from limitflow.inputs.patterns import is_wildcard, matches
from limitflow.inputs.yaml_files import OneOrMore, Section
from limitflow.workspace import edits
from limitflow.workspace.combining import combine
from limitflow.workspace.problems import Findings
from limitflow.workspace.study import Workspace


class Combination(Section):
    model: Path
    correlate: OneOrMore[str] | dict[str, str] = Field(union_mode="left_to_right")
    patch: OneOrMore[Path] = Field(default_factory=list)
    region: str | None = None
    measurement: str | None = None

    @model_validator(mode="after")
    def _check_pairs(self) -> Self:
        if isinstance(pairs := self.correlate, dict) and any(map(is_wildcard, [*pairs, *pairs.values()])):
            raise ValueError("`correlate` cannot pair names with * or ?. Write each pair in full.")
        return self


class WhatIf(Section):
    """Changes to every point's model, made in the order of these fields. Names may hold `*` and `?`."""

    combine: Combination | None = None
    drop_channel: OneOrMore[str] = Field(default_factory=list)
    drop_uncertainty: OneOrMore[str] = Field(default_factory=list)
    scale_uncertainty: dict[str, PositiveFloat] = Field(default_factory=dict)
    fix: dict[str, float] = Field(default_factory=dict)
    observed: dict[str, OneOrMore[NonNegativeFloat]] = Field(default_factory=dict)
    luminosity_scale: PositiveFloat | None = None

    @model_validator(mode="after")
    def _check_something_changes(self) -> Self:
        if not any(vars(self).values()):
            raise ValueError(f"it changes nothing. Give one of: {', '.join(type(self).model_fields)}")
        return self

    def gives_counts_of(self, channel: str) -> bool:
        return matches(channel, self.observed)

    def relative_to(self, folder: Path) -> Self:
        """Return the same changes, with their paths taken from `folder`."""
        if self.combine is None:
            return self
        paths = {
            "model": folder / self.combine.model,
            "patch": [folder / path for path in self.combine.patch],
        }
        return self.model_copy(update={"combine": self.combine.model_copy(update=paths)})


def edited(
    workspace: Workspace,
    what_if: WhatIf,
    findings: Findings,
    *,
    partner: Workspace | None = None,
    elsewhere: Callable[[str], list[str]] | None = None,
) -> Workspace:
    """Make every change but the luminosity projection, which needs a fit.

    `partner` is the workspace to combine with. A name must be in this model or `elsewhere`, which
    gives the `names_in` all points and regions of the study: they need not all have the same.
    """
    matcher = _Matcher(elsewhere, findings.file)
    if what_if.combine and partner:
        workspace = combine(
            workspace, partner, _correlated(what_if.combine, workspace, partner, matcher), findings
        )
        findings.raise_errors()
    if dropped := matcher.find(workspace, what_if.drop_channel, "channel"):
        workspace = edits.drop_channels(workspace, dropped)
    if dropped := matcher.find(workspace, what_if.drop_uncertainty, "uncertainty"):
        workspace = edits.drop_modifiers(workspace, dropped)
    if scaled := matcher.find(workspace, what_if.scale_uncertainty, "uncertainty"):
        workspace = edits.scale_uncertainties(workspace, _values(scaled, what_if.scale_uncertainty))
    if what_if.fix:
        workspace = _fixed(workspace, what_if.fix, matcher)
    if replaced := matcher.find(workspace, what_if.observed, "channel"):
        counts = {name: what_if.observed[pattern] for name, pattern in replaced.items()}
        workspace = edits.replace_observed(workspace, counts)
    return workspace


class _Matcher:
    def __init__(self, elsewhere: Callable[[str], list[str]] | None, origin: str) -> None:
        self._elsewhere = elsewhere
        self.origin = origin

    def find(self, workspace: Workspace, patterns: Collection[str], what: str) -> dict[str, str]:
        """Return the pattern that each matching name follows: its own name, or else the last one given."""
        names = names_in(workspace, what) if patterns else []
        found: dict[str, str] = {}
        for pattern in patterns:
            chosen = _matches(names, pattern)
            if not chosen and not (self._elsewhere and _matches(self._elsewhere(what), pattern)):
                is_free = what == "uncertainty" and pattern in names_in(workspace, "parameter")
                hint = "It is a free factor: use `fix`." if is_free else suggest(pattern, names)
                raise InputError(f"{self.origin}: the what-if names no {what} with '{pattern}'. {hint}")
            found |= dict.fromkeys(chosen, pattern)
        return found | {name: name for name in found if name in patterns}


def _fixed(workspace: Workspace, values: Mapping[str, float], matcher: _Matcher) -> Workspace:
    """Hold whole parameters, and then single bins, which are named like `name[3]`."""
    sizes = edits.parameter_counts(workspace)
    bins = {
        key: found
        for key in values
        if key not in sizes and (found := re.fullmatch(r"(.+)\[(\d{1,9})\]", key))
    }
    whole = matcher.find(workspace, [key for key in values if key not in bins], "parameter")
    workspace = edits.fix_parameters(workspace, _values(whole, values))
    for key, found in bins.items():
        for name in matcher.find(workspace, [found[1]], "parameter"):
            if (index := int(found[2])) >= sizes[name]:
                raise InputError(
                    f"{matcher.origin}: the what-if fixes '{key}', but '{name}' has {sizes[name]} "
                    "parameter(s). Count them from 0."
                )
            if sizes[name] == 1:
                workspace = edits.fix_parameters(workspace, {name: values[key]})
            else:
                workspace = edits.fix_bin(workspace, name, index, values[key])
    return workspace


def _correlated(
    combination: Combination, first: Workspace, second: Workspace, matcher: _Matcher
) -> dict[str, str]:
    given = combination.correlate
    pairs = given if isinstance(given, dict) else {pattern: pattern for pattern in given}
    ours = matcher.find(first, pairs, "parameter")
    theirs = _Matcher(None, str(combination.model)).find(second, pairs.values(), "parameter")
    if isinstance(given, dict):
        return {other: name for name, other in given.items() if name in ours and other in theirs}
    kinds = edits.modifier_kinds(second)
    per_bin = {name for name in theirs if kinds[name] in ("shapesys", "staterror") and name not in given}
    return {name: name for name in ours if name in theirs and name not in per_bin}


def names_in(workspace: Workspace, what: str) -> list[str]:
    """Return the names of every "channel", "parameter" or "uncertainty"."""
    if what == "channel":
        return [channel["name"] for channel in workspace["channels"]]
    kinds = edits.modifier_kinds(workspace)
    kinds.pop(edits.poi_name(workspace), None)
    return [name for name, kind in kinds.items() if what == "parameter" or kind in edits.CONSTRAINED]


def _matches(names: list[str], pattern: str) -> list[str]:
    return [pattern] if pattern in names else [name for name in names if matches(name, [pattern])]


def _values(found: Mapping[str, str], by_pattern: Mapping[str, float]) -> dict[str, float]:
    return {name: by_pattern[pattern] for name, pattern in found.items()}
