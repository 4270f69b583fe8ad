"""One entry of `what_if:` in analysis.yaml, and its effect on a model."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from limitflow.foundation.errors import InputError, suggest
from limitflow.foundation.patterns import is_wildcard, matches
from limitflow.foundation.problems import Problems
from limitflow.foundation.yaml_files import OneOrMore, Section
from limitflow.model import edits
from limitflow.model.combining import combine
from limitflow.model.modifiers import BinUncertainty
from limitflow.model.specification import Parameter, Specification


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

    def relative_to(self, folder: Path) -> Self:
        """Return the same changes, with their paths taken from `folder`."""
        if self.combine is None:
            return self
        paths = {
            "model": folder / self.combine.model,
            "patch": [folder / path for path in self.combine.patch],
        }
        return self.model_copy(update={"combine": self.combine.model_copy(update=paths)})

    def applied(
        self,
        model: Specification,
        problems: Problems,
        partner: Specification | None = None,
        siblings: Callable[[], list[Specification]] = list,
    ) -> Specification:
        """Make every change but the luminosity projection, which needs a fit.

        `partner` is the model to combine with. A name must be in this model or in one of its `siblings`,
        the other points and regions of the study: they need not all have the same.
        """
        matcher = _Matcher(problems.file, siblings)
        if self.combine and partner:
            model = combine(model, partner, _correlated(self.combine, model, partner, matcher), problems)
            problems.raise_errors()
        if dropped := matcher.find(model, self.drop_channel, _channels):
            model = edits.drop_channels(model, dropped)
        if dropped := matcher.find(model, self.drop_uncertainty, _uncertainties):
            model = edits.drop_modifiers(model, dropped)
        if scaled := matcher.find(model, self.scale_uncertainty, _uncertainties):
            model = edits.scale_uncertainties(
                model, {n: self.scale_uncertainty[by] for n, by in scaled.items()}
            )
        model = _fixed(model, self.fix, matcher) if self.fix else model
        given = matcher.find(model, self.observed, _channels)  # counts that are made up need no hiding
        return model.with_channels(
            given,
            lambda channel: replace(channel, observed=self.observed[given[channel.name]], is_blind=False),
        )


def _channels(model: Specification) -> list[str]:
    return [channel.name for channel in model.channels]


def _parameters(model: Specification) -> list[str]:
    pois = {poi.name for poi in model.pois}
    formulas = {name for name, own in model.parameters.items() if own.formula}
    names = dict.fromkeys([*model.modifiers(), *edits.parameter_counts(model)])
    return [name for name in names if name not in pois and name not in formulas]


def _uncertainties(model: Specification) -> list[str]:
    modifiers = model.modifiers()

    def is_constrained(name: str) -> bool:
        own = model.parameters.get(name, Parameter())
        return own.is_constrained and bool(
            own.constraint or (name in modifiers and modifiers[name].constraint)
        )

    return list(filter(is_constrained, _parameters(model)))


_WORDS: dict[object, str] = {_channels: "channel", _parameters: "parameter", _uncertainties: "uncertainty"}


class _Matcher(NamedTuple):
    origin: str
    siblings: Callable[[], list[Specification]] = list

    def find(
        self, model: Specification, patterns: Collection[str], names_in: Callable[[Specification], list[str]]
    ) -> dict[str, str]:
        """Return the pattern that each matching name follows: its own name, or else the last one given."""
        names = names_in(model) if patterns else []
        found: dict[str, str] = {}
        for pattern in patterns:
            members = model.groups.get(pattern, ()) if names_in is not _channels else ()
            chosen = _matches(names, pattern) or [name for name in names if name in members]
            if not chosen and not any(_matches(names_in(other), pattern) for other in self.siblings()):
                is_free = names_in is _uncertainties and pattern in _parameters(model)
                hint = "It is a free factor: use `fix`." if is_free else suggest(pattern, names)
                raise InputError(
                    f"{self.origin}: the what-if names no {_WORDS[names_in]} with '{pattern}'. {hint}"
                )
            found |= dict.fromkeys(chosen, pattern)
        return found | {name: name for name in found if name in patterns}


def _fixed(model: Specification, values: Mapping[str, float], matcher: _Matcher) -> Specification:
    """Hold whole parameters, and then single bins, which are named like `name[3]`."""
    sizes = edits.parameter_counts(model)
    bins = {
        key: found
        for key in values
        if key not in sizes and (found := re.fullmatch(r"(.+)\[(\d{1,9})\]", key))
    }
    for name, pattern in matcher.find(model, [key for key in values if key not in bins], _parameters).items():
        members = [name] if name in sizes else [own for own in sizes if own.startswith(f"{name}_bin")]
        for member in members:  # each term of MC statistics has its own name
            model = edits.fix_parameter(model, member, values[pattern], sizes[member])
    for key, found in bins.items():
        for name in matcher.find(model, [found[1]], _parameters):
            if (index := int(found[2])) >= sizes[name]:
                raise InputError(
                    f"{matcher.origin}: the what-if fixes '{key}', but '{name}' has {sizes[name]} "
                    "parameter(s). Count them from 0."
                )
            if sizes[name] == 1:
                model = edits.fix_parameter(model, name, values[key], 1)
            else:
                model = edits.fix_bin(model, name, values[key], index, sizes[name])
    return model


def _correlated(
    combination: Combination, first: Specification, second: Specification, matcher: _Matcher
) -> dict[str, str]:
    given = combination.correlate
    pairs = given if isinstance(given, dict) else {pattern: pattern for pattern in given}
    ours = matcher.find(first, pairs, _parameters)
    theirs = _Matcher(str(combination.model)).find(second, pairs.values(), _parameters)
    if isinstance(given, dict):
        return {other: name for name, other in given.items() if name in ours and other in theirs}
    per_bin = {name for name, modifier in second.modifiers().items() if isinstance(modifier, BinUncertainty)}
    return {name: name for name in ours if name in theirs and (name in given or name not in per_bin)}


def _matches(names: list[str], pattern: str) -> list[str]:
    return [pattern] if pattern in names else [name for name in names if matches(name, [pattern])]
