"""Fits, limits and intervals for HistFactory likelihoods.

Names are imported on first use, so that the command line starts without NumPy or numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

_EXPORTS = {
    "ComputationError": "errors",
    "InputError": "errors",
    "Model": "engine.model",
    "check": "checking",
    "cls": "inference.hypotest",
    "cls_curve": "inference.hypotest",
    "convert": "converting",
    "correlations": "inference.diagnostics.pulls",
    "count": "counting.experiments",
    "count_coverage": "counting.coverage",
    "count_on_off": "counting.on_off",
    "coverage": "inference.coverage",
    "diagnose": "inference.diagnostics.diagnosis",
    "ensemble": "inference.bias",
    "findings": "inference.diagnostics.findings",
    "fit": "inference.fitting",
    "global_significance": "inference.look_elsewhere",
    "gof": "inference.diagnostics.goodness",
    "impacts": "inference.diagnostics.impacts",
    "injection": "inference.diagnostics.injection",
    "interval": "inference.intervals",
    "likelihood_region": "counting.regions",
    "limit": "inference.limits",
    "load": "loading",
    "load_points": "loading",
    "neyman": "counting.belts",
    "per_channel": "inference.diagnostics.per_channel",
    "pulls": "inference.diagnostics.pulls",
    "pyhf_optimizer": "dropin.optimizer",
    "region": "inference.regions",
    "scan": "inference.scanning",
    "significance": "inference.discovery",
    "templates": "inference.diagnostics.templates",
    "threshold": "counting.regions",
    "toy_distributions": "inference.hypotest",
    "verify": "inference.verification",
    "yields": "inference.diagnostics.yields",
}
__all__ = sorted(_EXPORTS)

if TYPE_CHECKING:
    from limitflow.checking import check as check
    from limitflow.converting import convert as convert
    from limitflow.counting.belts import neyman as neyman
    from limitflow.counting.coverage import count_coverage as count_coverage
    from limitflow.counting.experiments import count as count
    from limitflow.counting.on_off import count_on_off as count_on_off
    from limitflow.counting.regions import likelihood_region as likelihood_region
    from limitflow.counting.regions import threshold as threshold
    from limitflow.dropin.optimizer import pyhf_optimizer as pyhf_optimizer
    from limitflow.engine.model import Model as Model
    from limitflow.errors import ComputationError as ComputationError
    from limitflow.errors import InputError as InputError
    from limitflow.inference.bias import ensemble as ensemble
    from limitflow.inference.coverage import coverage as coverage
    from limitflow.inference.diagnostics.diagnosis import diagnose as diagnose
    from limitflow.inference.diagnostics.findings import findings as findings
    from limitflow.inference.diagnostics.goodness import gof as gof
    from limitflow.inference.diagnostics.impacts import impacts as impacts
    from limitflow.inference.diagnostics.injection import injection as injection
    from limitflow.inference.diagnostics.per_channel import per_channel as per_channel
    from limitflow.inference.diagnostics.pulls import correlations as correlations
    from limitflow.inference.diagnostics.pulls import pulls as pulls
    from limitflow.inference.diagnostics.templates import templates as templates
    from limitflow.inference.diagnostics.yields import yields as yields
    from limitflow.inference.discovery import significance as significance
    from limitflow.inference.fitting import fit as fit
    from limitflow.inference.hypotest import cls as cls
    from limitflow.inference.hypotest import cls_curve as cls_curve
    from limitflow.inference.hypotest import toy_distributions as toy_distributions
    from limitflow.inference.intervals import interval as interval
    from limitflow.inference.limits import limit as limit
    from limitflow.inference.look_elsewhere import global_significance as global_significance
    from limitflow.inference.regions import region as region
    from limitflow.inference.scanning import scan as scan
    from limitflow.inference.verification import verify as verify
    from limitflow.loading import load as load
    from limitflow.loading import load_points as load_points


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'limitflow' has no attribute {name!r}")
    return globals().setdefault(name, getattr(import_module(f"limitflow.{_EXPORTS[name]}"), name))


def __dir__() -> list[str]:
    return __all__
