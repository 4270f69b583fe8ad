"""From any MODEL to models that are ready to fit, one for each signal point."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from limitflow.engine import Model
from limitflow.foundation.errors import InputError
from limitflow.foundation.options import public
from limitflow.foundation.problems import some
from limitflow.inference.holding import Fix
from limitflow.study.choices import (
    Bands,
    Bounds,
    Choices,
    Expectations,
    Goals,
    Masks,
    MeasurementName,
    PoiNames,
    Starts,
    Strengths,
)
from limitflow.study.regions import Study
from limitflow.study.signal_points import SignalPoint, signal_points
from limitflow.study.sources import (
    BlindChannels,
    CardKeywords,
    CardMaps,
    CardMasses,
    CovarianceFile,
    DroppedNames,
    ModelSource,
    Patches,
    PointNames,
    RatesFromHistograms,
    Reading,
    RegionNames,
    read_study,
    several,
)

if TYPE_CHECKING:
    from limitflow.workflow.analysis import Analysis


@public
def load(
    source: ModelSource,
    *,
    patch: Patches = None,
    point: PointNames = None,
    region: RegionNames = None,
    measurement: MeasurementName = None,
    poi: PoiNames = None,
    blind: BlindChannels = None,
    mass: CardMasses = None,
    keywords: CardKeywords = None,
    drop: DroppedNames = None,
    rates_from_histograms: RatesFromHistograms = False,
    map: CardMaps = None,
    covariance: CovarianceFile = None,
    bounds: Bounds = None,
    start: Starts = None,
    strength: Strengths = None,
    bands: Bands = "sigma",
    fix: Fix = None,
    mask: Masks = None,
    expect: Expectations = None,
    goal: Goals = None,
) -> Model:
    """Read one model: a workspace, or one signal point of a larger source.

    Its likelihood is HistFactory's (Cranmer, Lewis, Moneta, Shibata and Verkerke, CERN-OPEN-2012-016).

    Examples
    --------
    >>> load("workspaces/background.json", patch="workspaces/signals.json", point="mass_200").point
    'mass_200'
    """
    return only_point(points_of(locals())).model()


@public
def load_points(
    source: ModelSource,
    *,
    patch: Patches = None,
    point: PointNames = None,
    region: RegionNames = None,
    measurement: MeasurementName = None,
    poi: PoiNames = None,
    blind: BlindChannels = None,
    mass: CardMasses = None,
    keywords: CardKeywords = None,
    drop: DroppedNames = None,
    rates_from_histograms: RatesFromHistograms = False,
    map: CardMaps = None,
    covariance: CovarianceFile = None,
    bounds: Bounds = None,
    start: Starts = None,
    strength: Strengths = None,
    bands: Bands = "sigma",
    fix: Fix = None,
    mask: Masks = None,
    expect: Expectations = None,
    goal: Goals = None,
) -> list[SignalPoint]:
    """Read the signal points of a MODEL. Each builds its model when its `model()` is called.

    Examples
    --------
    >>> points = load_points("workspaces/background.json", patch="workspaces/signals.json")
    >>> len(points), points[0].values
    (5, {'mass': 200.0})
    """
    return points_of(locals())


def points_of(options: Mapping[str, Any]) -> list[SignalPoint]:
    """Return the points, given all arguments of `load`."""
    return signal_points(*study_of(options))


def study_of(options: Mapping[str, Any]) -> tuple[Study, PointNames, Choices]:
    """Return the arguments of `signal_points`. What is given here wins over an analysis.yaml."""
    source, point = options["source"], options["point"]
    choices = Choices(*(options[name] for name in Choices._fields))
    if _is_analysis(source):
        from limitflow.workflow.jobs.build import read_source

        analysis = _analysis(source).blinded(several(options["blind"]))  # before any shape is fitted
        source, point = read_source(analysis), point or analysis.point
        choices = analysis.choices._replace(**choices.given)
    return read_study(source, Reading(*(options[name] for name in Reading._fields))), point, choices


def _is_analysis(source: Any) -> bool:
    if isinstance(source, dict):
        is_workspace = not source.keys().isdisjoint(("measurements", "observations", "distributions"))
        return not is_workspace and not source.keys().isdisjoint(("signal", "backgrounds", "model"))
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in (".yaml", ".yml")


def _analysis(source: Any) -> "Analysis":
    from limitflow.workflow.analysis import analysis_in_memory, owner_of, read_analysis

    analysis = analysis_in_memory(source) if isinstance(source, dict) else read_analysis(Path(source))
    if analysis.settings.hide_pois:
        raise InputError(
            f"{analysis.yaml.where('hide_pois')}: this would show the POIs. Use `limitflow run`."
        )
    if not isinstance(source, dict) and owner_of(analysis.name) == analysis.identity:
        message = "%s is built anew. For the model as it stands, with any hand edits, give %s."
        logging.getLogger("limitflow").warning(message, source, analysis.paths.workspaces)
    return analysis


def only_point(points: Sequence[SignalPoint]) -> SignalPoint:
    if len(points) > 1:
        names = list(dict.fromkeys(point.name for point in points))
        regions = list(dict.fromkeys(point.region for point in points))
        option, choices = ("point", names) if len(names) > 1 else ("region", regions)
        raise InputError(
            f"There are {len(points)} models here. "
            f"Choose one with --{option}, or {option}= in Python: {some(choices)}."
        )
    return points[0]
