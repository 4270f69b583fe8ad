"""Limits on any signal in one channel, as in the model-independent tables of SUSY searches."""

from dataclasses import replace
from typing import Annotated, Any

from limitflow.diagnostics.yields import yields
from limitflow.engine import LoadedModel, Model
from limitflow.foundation.errors import InputError, suggest
from limitflow.foundation.options import Level, Option, Progress, Threads, public
from limitflow.foundation.problems import Problems
from limitflow.inference import asimov_counts
from limitflow.inference.calculation import Calculator, Precision, Seed, Toys
from limitflow.inference.discovery import significance
from limitflow.inference.hypotest import cls
from limitflow.inference.limits import limit
from limitflow.model.assembly import assemble
from limitflow.model.edits import fix_parameter
from limitflow.model.masking import masked
from limitflow.model.merging import with_one_bin
from limitflow.model.modifiers import Normfactor
from limitflow.model.specification import Channel, Poi, Sample
from limitflow.results.measurements import ModelIndependent

EVENTS = "signal events"


@public
def model_independent(
    model: LoadedModel,
    *,
    channel: str,
    luminosity: Annotated[float | None, Option(between=(0, 1e30))] = None,
    cl: Level = 0.95,
    calculator: Calculator = "auto",
    toys: Toys = None,
    precision: Precision = 0.02,
    seed: Seed = 0,
    threads: Threads = None,
    progress: Progress = None,
) -> ModelIndependent:
    """Set a CLs limit on the number of signal events in one channel, whose bins are added up.

    The model's own signal is switched off, and the other channels that are not masked serve as control
    regions (Baak and others, Eur. Phys. J. C 75 (2015) 153).

    Parameters
    ----------
    channel
        The signal region. It may be masked.
    luminosity
        In inverse femtobarns, for the limit on the visible cross section.

    Examples
    --------
    >>> round(model_independent(load("workspaces/search.json"), channel="SR").s95_observed)
    81
    """
    if channel not in model.layout.channels:
        hint = suggest(channel, model.layout.channels)
        raise InputError(f"{model.origin}: there is no channel '{channel}'. {hint}")
    counting = _with_free_signal(model, channel)
    options: dict[str, Any] = {"calculator": calculator, "toys": toys, "precision": precision}
    options |= {"seed": seed, "threads": threads, "progress": progress}
    found, excess = limit(counting, cl=cl, **options), significance(counting, **options)
    at_limit = cls(counting, mu=found.observed, **options) if found.observed else None
    controls = counting.changed(counting.specification, masked(counting.layout, [channel]))
    total = yields(controls).totals[channel]
    return ModelIndependent(
        channel,
        total.observed,
        total.value,
        total.error,
        found.observed,
        found.expected,
        found.observed / luminosity if found.observed and luminosity else None,
        at_limit.clb if at_limit else None,
        excess.p0,
        excess.z,
        calculator=found.calculator,
        observed_error=found.observed_error,
        toys=found.toys,
        active_bounds=found.active_bounds,
    )


def _with_free_signal(model: Model, name: str) -> Model:
    def with_signal(channel: Channel) -> Channel:
        signal = Sample(EVENTS, [1.0], [Normfactor(EVENTS)], is_signal=True)
        return replace(channel, samples=[*channel.samples, signal], is_masked=False)

    specification = model.specification.with_samples(lambda own: replace(own, is_signal=False))
    for index, poi in model.layout.pois.items():
        specification = fix_parameter(specification, model.names[index], poi.background_only, 1)
    try:
        specification = with_one_bin(specification, name).with_channels([name], with_signal)
    except InputError as error:
        raise InputError(f"{model.origin}: {error}") from None
    specification = replace(specification, pois=[Poi(EVENTS)])
    layout = assemble(specification, Problems(model.origin))
    search = Model(specification, layout, model.usage._replace(goal="search"))
    return asimov_counts.filled(search) if search.blind else search
