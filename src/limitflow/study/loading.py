"""From any MODEL to models that are ready to fit, one for each signal point."""

from collections.abc import Mapping, Sequence
from typing import Any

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
)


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
    study = read_study(options["source"], Reading(*(options[name] for name in Reading._fields)))
    return signal_points(study, options["point"], Choices(*(options[name] for name in Choices._fields)))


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
