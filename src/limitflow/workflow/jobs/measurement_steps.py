"""The diagnostics of a measurement, and of a background-only fit."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations
from typing import Any

import limitflow
from limitflow.diagnostics.groups import Groups
from limitflow.engine import Model
from limitflow.foundation.files import file_name
from limitflow.inference.holding import CONSTRAINED
from limitflow.results.base import Result
from limitflow.results.measurements import PoiScan
from limitflow.workflow.jobs.job import Job

#: So many POIs get a scan, and so many a contour with each other. `diagnostics` can ask for more.
_SCANNED, _PAIRED = 6, 3

Steps = Iterator[tuple[str, Callable[[], Result], bool]]


def measurement_steps(job: Job, model: Model, groups: Groups, seed: int) -> Steps:
    """Yield the name of each result, how to compute it, and False, since none has been asked for."""
    settings, threads = job.analysis.settings, job.threads
    pois, toys = (
        [model.names[index] for index in model.pois if not model.box.fixed[index]],
        settings.diagnostics.gof_toys,
    )
    hide: dict[str, Any] = {"hide_pois": settings.hide_pois}
    yield "pulls", partial(limitflow.pulls, model, **hide), False
    yield "correlations", partial(limitflow.correlations, model), False
    if pois:
        yield "impacts", partial(limitflow.impacts, model, groups=groups, threads=threads, **hide), False
    calculator: Any = "toys" if toys else "auto"
    yield (
        "gof",
        partial(limitflow.gof, model, calculator=calculator, toys=toys, seed=seed, threads=threads),
        False,
    )
    yield "templates", partial(limitflow.templates, model), False
    if settings.hide_pois:  # all the rest would give the values away
        return
    yield "findings", partial(limitflow.findings, model), False
    yield "yields", partial(limitflow.yields, model), False
    if len(pois) == 1:
        yield "per_channel", partial(limitflow.per_channel, model), False
    for name in pois[:_SCANNED]:
        yield file_name(f"profile_{name}"), partial(_scan, model, name, threads), False
    for pair in combinations(pois[:_PAIRED], 2):
        yield (
            file_name("_".join(["contour", *pair])),
            partial(limitflow.scan, model, *pair, threads=threads),
            False,
        )


def _scan(model: Model, name: str, threads: int) -> PoiScan:
    scan = partial(limitflow.scan, model, name, points=61, threads=threads)
    return PoiScan(scan(), scan(fix=[CONSTRAINED]))
