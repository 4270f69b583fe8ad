"""The signal points of a study, and the steps from one of them to a model that is ready to fit."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from limitflow.engine import Model, Usage
from limitflow.formats.pyhf.patchsets import Point
from limitflow.foundation.digests import digest
from limitflow.foundation.errors import InputError, suggest
from limitflow.foundation.patterns import matches
from limitflow.foundation.problems import Problem, Problems
from limitflow.inference import asimov_counts
from limitflow.inference.holding import as_mapping, held, held_at_best_fit, matching
from limitflow.inference.normal import BANDS
from limitflow.inference.shape_accuracy import with_accurate_shapes
from limitflow.model.assembly import assemble
from limitflow.model.specification import Channel, Specification, modifier_names
from limitflow.study.choices import Choices
from limitflow.study.regions import Region, Study
from limitflow.study.sources import Reading, read_study, several

if TYPE_CHECKING:
    from limitflow.study.what_if import Combination, WhatIf

_MOST_NOTICES = 10
_log = logging.getLogger("limitflow")


def signal_points(
    study: Study,
    point: str | Iterable[str] | None = None,
    choices: Choices | None = None,
    *,
    announce: bool = True,
) -> list["SignalPoint"]:
    """Return the named points, or all. Notes and notices are logged, unless `announce` is false."""
    points, names = _Siblings(study, choices or Choices(), announce).points, set(several(point))
    known = dict.fromkeys(entry.name for entry in points if entry.name is not None)
    for name in sorted(names - known.keys(), key=str):
        raise InputError(
            Problem(f"there is no point '{name}'", suggest(str(name), known), study.regions[0].origin)
        )
    for note in study.notes if announce else ():
        _log.warning("%s", note)
    return [entry for entry in points if entry.name in names] if names else points


class SignalPoint:
    """One point of one region. A fault in it shows only when its model is asked for."""

    def __init__(self, siblings: "_Siblings", region: Region, point: Point | None) -> None:
        self._siblings, self._region, self._point = siblings, region, point
        study = siblings.study
        self.name, self.region, self.origin = (
            point.name if point else None,
            region.name,
            region.origin_of(point),
        )
        self.values = dict(zip(study.axes, point.values, strict=True)) if point else {}
        self.binning, self.groups, self.blind = study.binning, study.groups, study.blind
        self.notes, self.masked, self.spectra, self.parts = (
            study.notes,
            study.masked,
            study.spectra,
            study.parts,
        )

    def __repr__(self) -> str:
        return f"<SignalPoint of {self.origin}>"

    @cached_property
    def digests(self) -> dict[str, str]:
        """The SHA-256 of the inputs, after blinding."""
        masks = {"masked": digest(list(self.masked))} if self.masked else {}
        if self._point is None:
            return {"workspace": self._region.digest} | masks
        with suppress(InputError):
            return {"background": self._region.digest, "patch": digest(self._point.patch)} | masks
        return {"background": self._region.digest} | masks

    @cached_property
    def has_signal(self) -> bool:
        """False if the patch leaves the model without a signal, and adds no other yield in its place."""
        if self._point is None:
            return True
        with suppress(InputError):
            model = self.specification(problems := Problems(self.origin))
            problems.raise_errors()
            known = {sample.name for sample in self._region.background_samples}
            filled = (sample for sample in model.samples if any(sample.nominal))
            if any(sample.is_signal or sample.name not in known for sample in filled):
                return True
            varied = model.modifiers().get(model.pois[0].name) if model.pois else None
            return varied is not None and not varied.is_factor
        return True  # `model` will say what is wrong

    def specification(self, problems: Problems) -> Specification:
        """Return the model as it is read, with placeholders in its blind channels."""
        choices = self._siblings.choices
        model = self._region.specification(self._point, problems, choices.measurement, choices.poi_in_file)
        model.labels = self._siblings.study.labels
        model.groups, model.spectra, model.parts = self.groups, self.spectra, self.parts
        model = model.with_channels(self.masked, Channel.masked) if self.masked else model
        model = choices.applied(model, problems)
        if self.binning:
            source = model.source  # a workspace has no place for these, so it still holds
            model = model.with_channels(
                self.binning, lambda own: replace(own, binning=self.binning[own.name])
            )
            model.source = source
        return model.with_channels(self.blind, Channel.blinded) if self.blind else model

    def unfitted(self, what_if: "WhatIf | None" = None) -> Model:
        """Build the model as far as that needs no fit. Its layout holds every notice."""
        problems = Problems(self.origin)
        specification = self.specification(problems)
        if what_if:
            problems.raise_errors()
            partner = self._siblings.partner(what_if.combine, self, problems) if what_if.combine else None
            specification = what_if.applied(specification, problems, partner, self._siblings.specifications)
        model, choices = self._checked(specification, problems), self._siblings.choices
        values = {name: value for name, value in as_mapping(choices.fix).items() if value is not None}
        matching(model, [*as_mapping(choices.fix), *(choices.expect or ())])
        if model.usage.goal == "background-only":
            values = {poi.name: poi.background_only for poi in model.layout.pois.values()} | values
        return held(model, values)

    def model(self, what_if: "WhatIf | None" = None) -> Model:
        """Build the model, with the changes of `what_if`."""
        model = self.unfitted(what_if)
        self._siblings.announce(model.layout.notices)
        model, choices = with_accurate_shapes(model), self._siblings.choices
        if choices.expect:
            model = asimov_counts.expecting(model, choices.expect)
            said = ", ".join(f"{name} = {value:g}" for name, value in choices.expect.items())
            self._siblings.announce(
                [Problem(f"all results are on Asimov data, with {said}", file=self.origin, severity="notice")]
            )
        elif model.blind:
            model = asimov_counts.filled(model)
        model = held_at_best_fit(
            model, [name for name, value in as_mapping(choices.fix).items() if value is None]
        )
        if what_if and (scale := what_if.luminosity_scale):
            model = asimov_counts.projected(model, scale)
        return model

    def _checked(self, specification: Specification, problems: Problems) -> Model:
        layout = assemble(specification, problems, lambda: modifier_names(self._region.background_samples))
        choices = self._siblings.choices
        if layout.poi is None and (poi := choices.poi_in_file) is not None:
            hint = suggest(poi, layout.parameters.names)
            raise InputError(Problem(f"there is no parameter '{poi}'", hint, self.origin))
        known = (
            {*layout.parameters.names, *layout.parameters.stems} if self.groups else ()
        )  # an edit may have taken some away
        groups = {label: [name for name in names if name in known] for label, names in self.groups.items()}
        specification.groups = {label: names for label, names in groups.items() if names}
        kept = frozenset(
            poi.name for poi in specification.pois if matches(poi.name, list(choices.bounds or ()))
        )
        goal = choices.goal or self._siblings.study.goal
        return Model(
            specification,
            layout,
            Usage(self.name, tuple(BANDS[choices.bands]), goal, kept, tuple(self.values.values())),
        )


class _Siblings:
    """What all points of one call share."""

    def __init__(self, study: Study, choices: Choices, announces: bool) -> None:
        self.study, self.choices, self._announces = study, choices, announces
        self._said: dict[tuple[str, str | None], Problem] = {}
        self._partners: dict[str, list[SignalPoint]] = {}
        self._specifications: list[Specification] = []

    @property
    def points(self) -> list[SignalPoint]:
        return [SignalPoint(self, own, point) for own in self.study.regions for point in own.points or [None]]

    def specifications(self) -> list[Specification]:
        """Return the models of all points that can be read. They are read once."""
        for point in () if self._specifications else self.points:
            with suppress(InputError):
                self._specifications.append(point.specification(Problems(point.origin)))
        return self._specifications

    def announce(self, notices: Iterable[Problem]) -> None:
        """Log each notice for the first point that has it, and only so many."""
        for notice in notices if self._announces else ():
            if self._said.setdefault((notice.message, notice.channel), notice) is not notice:
                continue
            if len(self._said) <= _MOST_NOTICES:
                _log.warning("%s", notice)
            elif len(self._said) == _MOST_NOTICES + 1:
                _log.warning("There are more notices. `limitflow check` lists them all.")

    def partner(self, combination: "Combination", point: SignalPoint, problems: Problems) -> Specification:
        """Return the model to combine a point with: the only one, or that of the same name or values."""
        key = combination.model_dump_json()
        if key not in self._partners:
            reading = Reading(combination.patch, combination.region, combination.measurement)
            study = read_study(combination.model, reading)
            self._partners[key] = signal_points(
                study, choices=Choices(combination.measurement), announce=False
            )
        others = self._partners[key]
        values = list(point.values.values())
        matches = [other for other in others if other.name in (None, point.name)] or [
            other for other in others if values and list(other.values.values()) == values
        ]
        if len(matches) != 1:
            problem = (
                "several regions. Choose one with `region`" if matches else "no such point. Add it there"
            )
            raise InputError(f"{point.origin}: {combination.model} has {problem}.")
        if matches[0].blind:
            raise InputError(f"{combination.model}: a blinded model cannot be added. Start from it instead.")
        notes = matches[0]._siblings.study.notes
        problems.found += [Problem(note, file=str(combination.model), severity="notice") for note in notes]
        return matches[0].unfitted().specification
