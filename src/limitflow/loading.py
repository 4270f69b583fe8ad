"""From any MODEL to models that are ready to fit, one for each signal point."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from limitflow.engine.model import Model
from limitflow.errors import InputError, suggest
from limitflow.inputs.sources import Source, read_study, several
from limitflow.provenance import digest
from limitflow.workspace.blinding import without_counts
from limitflow.workspace.edits import all_samples, is_signal, poi_name, scale_yields
from limitflow.workspace.flatten import Background, flatten
from limitflow.workspace.measurements import with_measurement
from limitflow.workspace.patching import apply_patch
from limitflow.workspace.problems import Findings, Problem, some
from limitflow.workspace.schema import check_form
from limitflow.workspace.study import Binning, Point, Region, Study, Workspace

if TYPE_CHECKING:
    from limitflow.inputs.what_if import Combination, WhatIf

_MOST_NOTICES = 10


def load(source: Source, **options: Any) -> Model:
    """Return the model of a workspace, or of one point of a study. The options are `load_points`'s."""
    points = load_points(source, **options)
    if len(points) > 1:
        names = list(dict.fromkeys(point.name for point in points))
        regions = list(dict.fromkeys(point.region for point in points))
        choice = f"point= ({some(names)})" if len(names) > 1 else f"region= ({some(regions)})"
        raise InputError(
            f"There are {len(points)} models here. Choose one with {choice}, or use load_points."
        )
    return points[0].model()


def load_points(
    source: Source,
    *,
    point: str | Iterable[str] | None = None,
    measurement: str | None = None,
    poi: str | None = None,
    blind: str | Iterable[str] | None = None,
    announce: bool = True,
    **reading: Any,
) -> list["SignalPoint"]:
    """Return the named signal points of a MODEL, or all. Each builds its model when asked.

    The other options are those of `read_study`: patch, region, mass, drop, rates_from_histograms
    and keywords. Notes and notices are logged, unless `announce` is false.
    """
    study = read_study(source, measurement=measurement, blind=blind, **reading)
    points = _Reading(study, measurement, poi, announce).points
    names = set(several(point))
    known = dict.fromkeys(entry.name for entry in points if entry.name is not None)
    for name in sorted(names - known.keys(), key=str):
        raise InputError(
            f"{study.regions[0].origin}: there is no point '{name}'. {suggest(str(name), known)}"
        )
    for note in study.notes if announce else ():
        logging.getLogger("limitflow").warning("%s", note)
    return [entry for entry in points if entry.name in names] if names else points


@dataclass(frozen=True, repr=False, eq=False)
class SignalPoint:
    """One point of one region. A fault in it shows only when its model is asked for."""

    _reading: "_Reading"
    _base: "_Base"
    _point: Point | None

    def __repr__(self) -> str:
        return f"<SignalPoint of {self.origin}>"

    @property
    def name(self) -> str | None:
        return self._point.name if self._point else None

    @property
    def region(self) -> str | None:
        return self._base.region.name

    @property
    def origin(self) -> str:
        return self._base.region.origin_of(self._point) if self._point else self._base.region.origin

    @property
    def values(self) -> dict[str, float | str]:
        return dict(zip(self._reading.study.axes, self._point.values, strict=True)) if self._point else {}

    @property
    def binning(self) -> dict[str, Binning]:
        return self._reading.study.binning

    @property
    def groups(self) -> dict[str, list[str]]:
        return self._reading.study.groups

    @property
    def blind(self) -> tuple[str, ...]:
        return self._reading.study.blind

    @cached_property
    def digests(self) -> dict[str, str]:
        """The SHA-256 of the inputs, after blinding."""
        if self._point is None:
            return {"workspace": self._base.digest}
        with suppress(InputError):
            return {"background": self._base.digest, "patch": digest(self._point.patch)}
        return {"background": self._base.digest}

    @cached_property
    def has_signal(self) -> bool:
        """False if the patch leaves the POI nothing to scale and adds no other yield in its place."""
        if self._point is None:
            return True
        try:
            workspace = self.workspace()
            poi = poi_name(workspace)
            known = {sample["name"] for sample in all_samples(self._base.region.background)}
            samples = [sample for sample in all_samples(workspace) if any(sample["data"])]
            return any(sample["name"] not in known for sample in samples) or any(
                is_signal(sample, poi) for sample in samples
            )
        except (InputError, KeyError, TypeError):
            return True  # `model` will say what is wrong

    def workspace(self, findings: Findings | None = None) -> Workspace:
        """Return the complete workspace, with the chosen measurement first."""
        workspace, reading = self._base.region.background, self._reading
        if self._point:
            workspace = apply_patch(workspace, self._point.patch, self.origin, findings)
        if reading.measurement is not None or reading.poi is not None or self.blind:
            check_form(workspace, self.origin)
            workspace = with_measurement(workspace, reading.measurement, reading.poi, self.origin)
        return without_counts(workspace, self.blind) if self.blind else workspace

    def edited(self, what_if: "WhatIf | None" = None) -> Model:
        """Build the model as far as that needs no fit. Its layout holds every notice."""
        findings = Findings(self.origin)
        workspace = self.workspace(findings)
        if what_if:
            from limitflow.inputs.what_if import edited

            check_form(workspace, self.origin, samples=True)
            partner = self._reading.partner(what_if.combine, self, findings) if what_if.combine else None
            workspace = edited(workspace, what_if, findings, partner=partner, elsewhere=self._reading.names)
        model = self.unfilled(workspace)
        model.layout = replace(model.layout, notices=(*findings.problems, *model.layout.notices))
        if what_if:  # counts that are made up need no hiding
            model.blind = tuple(name for name in model.blind if not what_if.gives_counts_of(name))
        return model

    def model(self, what_if: "WhatIf | None" = None) -> Model:
        """Build the model, with the changes of `what_if`."""
        model = self.edited(what_if)
        self._reading.announce(model.layout.notices)
        if model.blind:
            from limitflow.inference.blinding import filled

            model = filled(model)
        if what_if and what_if.luminosity_scale:
            from limitflow.inference.blinding import projected

            model = projected(model, self.unfilled(scale_yields(model.workspace, what_if.luminosity_scale)))
        return model

    def unfilled(self, workspace: Workspace) -> Model:
        """Check and flatten a workspace of this point, and leave its blind counts as they are."""
        background = self._base.samples if self._point else None
        layout = flatten(workspace, origin=self.origin, background=background)
        if layout.poi is None and (poi := self._reading.poi) is not None:
            raise InputError(
                f"{self.origin}: there is no parameter '{poi}'. {suggest(poi, layout.parameters.names)}"
            )
        blind = tuple(name for name in layout.channels if name in self.blind)
        return Model(layout, workspace, point=self.name, blind=blind)


class _Base:
    """What the points of one region share."""

    def __init__(self, region: Region) -> None:
        self.region = region

    @cached_property
    def samples(self) -> Background:
        return Background(self.region.background)

    @cached_property
    def digest(self) -> str:
        return digest(self.region.background)


class _Reading:
    """What all points of one call share."""

    def __init__(self, study: Study, measurement: str | None, poi: str | None, announces: bool) -> None:
        self.study, self.measurement, self.poi, self._announces = study, measurement, poi, announces
        self._said: dict[tuple[str, str | None], Problem] = {}
        self._names: dict[str, list[str]] = {}
        self._partners: dict[str, list[SignalPoint]] = {}

    @property
    def points(self) -> list[SignalPoint]:
        bases = map(_Base, self.study.regions)
        return [SignalPoint(self, base, point) for base in bases for point in base.region.points or [None]]

    def names(self, what: str) -> list[str]:
        """Return the names of one kind in all well-formed points. They are gathered once."""
        from limitflow.inputs.what_if import names_in

        if what not in self._names:
            found: set[str] = set()
            for point in self.points:
                with suppress(InputError):
                    check_form(workspace := point.workspace(), point.origin, samples=True)
                    found.update(names_in(workspace, what))
            self._names[what] = sorted(found)
        return self._names[what]

    def announce(self, notices: Iterable[Problem]) -> None:
        """Log each notice for the first point that has it, and only so many."""
        log = logging.getLogger("limitflow")
        for notice in notices if self._announces else ():
            if self._said.setdefault((notice.message, notice.channel), notice) is not notice:
                continue
            if len(self._said) <= _MOST_NOTICES:
                log.warning("%s", notice)
            elif len(self._said) == _MOST_NOTICES + 1:
                log.warning("There are more notices. `limitflow check` lists them all.")

    def partner(self, combination: "Combination", point: SignalPoint, findings: Findings) -> Workspace:
        """Return the workspace to combine a point with: the only one, or that of the same name or values."""
        key = combination.model_dump_json()
        if key not in self._partners:
            options = combination.model_dump(include={"patch", "region", "measurement"})
            self._partners[key] = load_points(combination.model, announce=False, **options)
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
        for note in matches[0]._reading.study.notes:
            findings.problems.append(
                Problem(note.removesuffix("."), "", str(combination.model), severity="notice")
            )
        return matches[0].edited().workspace
