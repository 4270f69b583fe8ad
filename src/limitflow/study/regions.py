"""What any MODEL is read into: one or more likelihoods, each with its signal points."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial

from limitflow.engine import Goal
from limitflow.formats.pyhf.blinding import blinded_patch, without_counts
from limitflow.formats.pyhf.documents import Patch, Workspace
from limitflow.formats.pyhf.patching import apply_patch
from limitflow.formats.pyhf.patchsets import Point
from limitflow.formats.pyhf.reader import WorkspaceReader, marked_blind, with_measurement
from limitflow.formats.pyhf.schema import check_form
from limitflow.formats.pyhf.splitting import split_background
from limitflow.formats.pyhf.writer import write_sample, write_workspace
from limitflow.foundation.digests import digest
from limitflow.foundation.errors import InputError, suggest
from limitflow.foundation.problems import Problems
from limitflow.model.specification import Binning, Channel, Sample, Specification, Spectrum


@dataclass(eq=False)
class Region:
    """One likelihood, as a background workspace with a patch for each point. That is how it is stored.

    Without points, the background is the complete model. A region from another format holds its models as
    they were `built`, and makes their JSON only when that is asked for.
    """

    source: Workspace | Callable[[], Workspace]
    origin: str  # names the file in messages
    points: tuple[Point, ...] = ()
    name: str | None = None  # None in a study with one region
    built: Mapping[str | None, Specification] = field(
        default_factory=dict, init=False
    )  # not in a changed copy

    @cached_property
    def background(self) -> Workspace:
        return self.source() if callable(self.source) else self.source

    @cached_property
    def background_samples(self) -> list[Sample]:
        if self.built:
            return [sample for sample in next(iter(self.built.values())).samples if not sample.is_signal]
        return list(self._reader.background_samples)

    @cached_property
    def digest(self) -> str:
        return digest(self.background)

    @cached_property
    def _reader(self) -> WorkspaceReader:
        return WorkspaceReader(self.background if self.points else None)

    def origin_of(self, point: Point | None) -> str:
        return point.origin(self.origin) if point else self.origin

    def specification(
        self, point: Point | None, problems: Problems, measurement: str | None = None, poi: str | None = None
    ) -> Specification:
        """Return the model of one point, by default with the first measurement and its POI."""
        model = self.built.get(point.name if point else None)
        if model and measurement in (None, model.name):
            return model if poi is None else model.testing(poi)
        workspace = self.background
        if point:
            workspace = apply_patch(workspace, point.patch, problems.file, problems)
        if measurement is not None or poi is not None:
            check_form(workspace, problems.file)
            workspace = with_measurement(workspace, measurement, poi, problems.file)
        return self._reader.read(workspace, problems)

    def channel_names(self) -> list[str]:
        if self.built:
            return [channel.name for model in self.built.values() for channel in model.channels]
        check_form(self.background, self.origin)
        return [entry["name"] for part in ("channels", "observations") for entry in self.background[part]]

    def blinded(self, channels: Collection[str]) -> "Region":
        if self.built:
            models = {name: own.with_channels(channels, Channel.blinded) for name, own in self.built.items()}
            return _built_region(models, self.origin, {point.name: point.values for point in self.points})
        points = (
            replace(
                point, source=partial(blinded_patch, self.background, point, self.origin_of(point), channels)
            )
            for point in self.points
        )
        return replace(self, source=without_counts(self.background, channels), points=tuple(points))


@dataclass(frozen=True, slots=True)
class Study:
    regions: tuple[Region, ...]
    axes: tuple[str, ...] = ()  # such as ("mass",)
    binning: dict[str, Binning] = field(default_factory=dict)  # by channel, where known
    notes: tuple[str, ...] = ()  # everything that the reader changed, approximated or left out
    blind: tuple[str, ...] = ()  # channels whose observed counts are placeholders
    groups: Mapping[str, Sequence[str]] = field(default_factory=dict)  # parameters, by a label
    masked: tuple[str, ...] = ()  # channels that are predicted, but not fitted
    spectra: Mapping[str, Spectrum] = field(default_factory=dict)
    parts: Mapping[str, Sequence[str]] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    goal: Goal = "search"  # of the analysis that built it

    def blinded(self, channels: Iterable[str]) -> "Study":
        """Put the nominal background in place of these channels' counts, and of those marked as blind."""
        marked = [name for own in self.regions if not own.built for name in marked_blind(own.background)]
        new = [name for name in dict.fromkeys([*channels, *marked]) if name not in self.blind]
        if not new:
            return self
        known = dict.fromkeys(name for region in self.regions for name in region.channel_names())
        for name in new:
            if name not in known:
                raise InputError(f"There is no channel '{name}' to blind. {suggest(name, known)}")
        return replace(
            self, regions=tuple(own.blinded(new) for own in self.regions), blind=(*self.blind, *new)
        )


def built_study(
    models: Mapping[str | None, Specification],
    origin: str,
    notes: Sequence[str] = (),
    places: Mapping[str, Mapping[str, float | str]] | None = None,
) -> Study:
    """Return one complete model, named None, or signal points that each have a place on the same axes."""
    *_, last = models.values()
    binnings = [model.binning for model in models.values()]
    values = {name: tuple(place.values()) for name, place in (places or {}).items()}
    return Study(
        (_built_region(models, origin, values),),
        axes=tuple(next(iter(places.values()))) if places else (),
        binning={
            name: own
            for name, own in last.binning.items()
            if all(bins.get(name, own) == own for bins in binnings)
        },
        notes=tuple(notes),
        blind=tuple(channel.name for channel in last.channels if channel.is_blind),
        groups=last.groups,
        masked=last.masked,
        spectra=last.spectra,
        parts=last.parts,
        labels=last.labels,
    )


def _built_region(
    models: Mapping[str | None, Specification], origin: str, values: Mapping[str, tuple[float | str, ...]]
) -> Region:
    @cache
    def written() -> tuple[Workspace, list[Patch]]:
        once = cache(write_sample)
        workspaces = [write_workspace(model, once) for model in models.values()]
        signals = {sample.name for model in models.values() for sample in model.samples if sample.is_signal}
        return split_background(workspaces, signals) if values else (workspaces[0], [])

    def patch(index: int) -> Patch:
        return written()[1][index]

    points = (Point(name, own, partial(patch, index)) for index, (name, own) in enumerate(values.items()))
    region = Region(lambda: written()[0], origin, tuple(points))
    region.built = models
    return region
