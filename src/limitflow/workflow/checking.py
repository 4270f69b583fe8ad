"""All of a model's problems at once."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from limitflow.foundation.errors import InputError
from limitflow.foundation.options import public
from limitflow.foundation.problems import Problem, problems_in
from limitflow.inference.holding import Fix
from limitflow.model.layout import Layout
from limitflow.results.checks import Check
from limitflow.study.choices import (
    Bands,
    Bounds,
    Expectations,
    Goals,
    Masks,
    MeasurementName,
    PoiNames,
    Starts,
    Strengths,
)
from limitflow.study.signal_points import SignalPoint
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
    RegionNames,
)
from limitflow.workflow.loading import points_of


@public
def check(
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
) -> Check:
    """List all of a model's problems, at every signal point and without a fit.

    Examples
    --------
    >>> check("workspaces/search.json")
    No problems in 1 model(s).
    """
    try:
        points = points_of(locals())
    except InputError as error:
        return _listed(0, [(None, problem) for problem in problems_in(error)])
    return check_points(points)


def check_points(points: Sequence[SignalPoint]) -> Check:
    return _listed(len(points), [(point.region, problem) for point in points for problem in _examine(point)])


def _listed(points: int, found: Iterable[tuple[str | None, Problem]]) -> Check:
    """Keep each problem for the first point of a region that has it."""
    distinct: dict[tuple[str | None, Problem], Problem] = {}
    for region, problem in found:
        distinct.setdefault((region, replace(problem, file="")), problem)
    errors = [problem for problem in distinct.values() if problem.severity == "error"]
    notices = [problem for problem in distinct.values() if problem.severity == "notice"]
    return Check(not errors, points, errors, notices)


def _examine(point: SignalPoint) -> Sequence[Problem]:
    try:
        model = point.unfitted()
        layout, is_search = model.layout, model.usage.goal == "search"
    except InputError as error:
        return problems_in(error)
    if not point.has_signal:
        message, remedy = (
            f"the patch of '{point.name}' adds no signal",
            "The point is listed without results.",
        )
        return [Problem(message, remedy, point.origin, severity="notice")]
    reasons = _untestable(layout, needs_poi=point.name is not None) if is_search else ()
    return [*(Problem(*reason, point.origin) for reason in reasons), *layout.notices]


def _untestable(layout: Layout, *, needs_poi: bool) -> Iterator[tuple[str, str]]:
    """Yield the reasons why a model that can be fitted gives no limit."""
    if (poi := layout.poi) is None:
        if needs_poi:
            yield "the patch adds a sample, but none has the POI", "Give the signal the POI as a normfactor."
        return
    name = layout.parameters.names[poi]
    if layout.parameters.fixed[poi]:
        yield f"the POI '{name}' is fixed, so it cannot be tested", 'Remove "fixed" from its settings.'
    if not layout.acting_on(layout.cells_with_yield())[poi]:
        yield (
            f"the POI '{name}' has no effect, as every yield it acts on is zero",
            "Check the signal's yields.",
        )
