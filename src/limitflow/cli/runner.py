"""Running one function on every selected point of a MODEL."""

import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import limitflow as lf
from limitflow.cli.arguments import call, take
from limitflow.cli.output import Destination, progress_bar
from limitflow.foundation.errors import InputError
from limitflow.foundation.options import Threads, keywords_of
from limitflow.foundation.threads import available_threads
from limitflow.results.base import Result
from limitflow.results.provenance import provenance
from limitflow.study.batch import Outcome, evaluate
from limitflow.study.signal_points import SignalPoint

_Function = Callable[..., Result]


def run_on_points(
    function: _Function, figure: _Function | None, *, threads: Threads = None, **given: Any
) -> int:
    """Show the results, name the points that failed, and return the exit status."""
    own = take(given, function)  # a function's own `fix` acts on that call alone
    destination, loading = Destination.taken_from(given), take(given, lf.load_points)
    given |= own
    points = lf.load_points(loading.pop("source"), **loading)
    threads = keywords_of(run_on_points)["threads"].checked(threads) or available_threads()
    single = len(points) == 1
    if not single and "chains_file" in given:
        raise InputError("A file of chains holds one signal point. Choose one with --point.")

    with progress_bar(None if single else len(points), " done" if single else " points") as advance:
        resources = {"threads": max(1, threads // len(points)), "progress": advance if single else None}
        options, outcomes = given | take(resources, function), []
        for outcome in evaluate(points, lambda point: call(function, point.model(), **options), threads):
            outcomes.append(outcome)
            advance(1)

    errors = [outcome.error for outcome in outcomes if outcome.error is not None]
    if len(errors) == len(outcomes):  # one cause, most likely, and nothing to show
        raise errors[0]
    regions = len({point.region for point in points}) > 1
    outcomes = [part for outcome in outcomes for part in _for_each_poi(outcome)]
    if destination.wants_json:
        destination.write_records(_record(outcome, regions, loading | given) for outcome in outcomes)
    else:
        destination.write_tables([(_label(outcome, regions), outcome.result) for outcome in outcomes])
    for outcome in outcomes:
        if outcome.error is not None:
            print(f"error: point {_name(outcome.point, regions)} failed: {outcome.error}", file=sys.stderr)

    answered = [(outcome.point, outcome.result) for outcome in outcomes if outcome.result is not None]
    if destination.plot is not None:
        drawn = answered
        if figure is not None and len(answered) == 1 and given.get("method", "cls") == "cls":
            drawn = [(point, figure(point.model(), **take(options, figure))) for point, _ in answered]
        destination.draw([(_name(point, regions), _place(point, regions), result) for point, result in drawn])
    if errors:
        return 2 if all(isinstance(error, InputError) for error in errors) else 1
    return max((result.exit_status for _, result in answered), default=0)


def _for_each_poi(outcome: Outcome[Result]) -> list[Outcome[Result]]:
    return (
        [replace(outcome, result=own) for own in outcome.result.each().values()]
        if outcome.result
        else [outcome]
    )


def _name(point: SignalPoint, regions: bool) -> str | None:
    return "_".join(filter(None, (point.region, point.name))) if regions else point.name


def _place(point: SignalPoint, regions: bool) -> dict[str, Any]:
    return {"region": point.region, **point.values} if regions else point.values


def _label(outcome: Outcome[Result], regions: bool) -> dict[str, Any]:
    label = {"point": outcome.point.name} | ({"region": outcome.point.region} if regions else {})
    return label if outcome.status == "ok" else label | {"status": outcome.status}


def _record(outcome: Outcome[Result], regions: bool, settings: dict[str, Any]) -> dict[str, Any]:
    record = _label(outcome, regions) | ({"axes": outcome.point.values} if outcome.point.values else {})
    if outcome.result is None:
        return record | ({"message": str(outcome.error)} if outcome.error else {})
    record |= {"expect": settings["expect"]} if "expect" in settings else {}
    return record | outcome.result.to_dict() | {"provenance": provenance(outcome.point.digests, settings)}
