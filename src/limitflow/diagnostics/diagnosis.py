"""All the diagnostics of one model."""

from collections.abc import Callable
from typing import cast

from limitflow.diagnostics.findings import findings
from limitflow.diagnostics.goodness import gof
from limitflow.diagnostics.groups import Groups
from limitflow.diagnostics.impacts import impacts
from limitflow.diagnostics.injection import Injected, injection
from limitflow.diagnostics.per_channel import per_channel
from limitflow.diagnostics.projections import Binnings
from limitflow.diagnostics.pulls import correlations, pulls
from limitflow.diagnostics.template_variations import templates
from limitflow.diagnostics.yields import yields
from limitflow.engine import LoadedModel
from limitflow.foundation.errors import ComputationError, InputError
from limitflow.foundation.files import file_name
from limitflow.foundation.options import Threads, public
from limitflow.inference.calculation import Calculator, Seed, Toys
from limitflow.results.analyses import Diagnosis, Diagnostic
from limitflow.results.base import Result


@public
def diagnose(
    model: LoadedModel,
    *,
    binning: Binnings = None,
    groups: Groups = None,
    gof_toys: Toys = None,
    injected: Injected = None,
    seed: Seed = 0,
    threads: Threads = None,
) -> Diagnosis:
    """Run every diagnostic. One that does not apply to the model, or fails, leaves the others whole.

    Parameters
    ----------
    gof_toys
        The toys of the goodness of fit. By default it takes them only if χ² does not hold.

    Examples
    --------
    >>> list(diagnose(load("workspaces/counting.json")).skipped)
    ['per_channel']
    """
    calculator: Calculator = "toys" if gof_toys else "auto"
    steps: dict[str, Callable[[], Result]] = {
        "findings": lambda: findings(model),
        "pulls": lambda: pulls(model),
        "correlations": lambda: correlations(model),
        "impacts": lambda: impacts(model, groups=groups, threads=threads),
        "yields": lambda: yields(model, binning=binning),
        "gof": lambda: gof(model, calculator=calculator, toys=gof_toys, seed=seed, threads=threads),
        "injection": lambda: injection(model, injected=injected),
        "per_channel": lambda: per_channel(model),
        "templates": lambda: templates(model, binning=binning),
    }
    diagnosis = Diagnosis({}, {})
    for key, step in steps.items():
        try:
            diagnosis.results.update(by_key(key, step()))
        except (InputError, ComputationError) as error:
            diagnosis.skipped[key] = str(error)
    return diagnosis


def by_key(key: str, result: Result) -> dict[str, Diagnostic]:
    """A result for each POI gets a key for each."""
    return {
        f"{key}_{file_name(poi)}" if poi else key: cast(Diagnostic, own) for poi, own in result.each().items()
    }
