"""A `pyhf.Model` in the engine."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyhf

from limitflow.engine import Model
from limitflow.foundation.arrays import Floats, Ints
from limitflow.foundation.errors import InputError
from limitflow.foundation.problems import problems_in
from limitflow.study.signal_points import signal_points
from limitflow.study.sources import read_study

_INTERPOLATIONS = {"normsys": "code4", "histosys": "code4p"}


class InexactError(Exception):
    """The engine would not give this model's likelihood. The message says why."""


@dataclass(frozen=True, slots=True)
class CompiledPdf:
    model: Model
    slots: Ints  # where pyhf's data go in the engine's data vector

    def data(self, values: Floats) -> Floats:
        data = np.zeros_like(self.model.data)
        data[self.slots] = values
        return data

    def has_same_value(self, pdf: Any, model: Model, theta: Floats) -> bool:
        """Say whether pyhf's likelihood of the data of `model` is ours at one point, up to its round-off."""
        data = model.data[self.slots]
        log_likelihood = np.asarray(pdf.logpdf(pyhf.tensorlib.astensor(theta), pyhf.tensorlib.astensor(data)))
        precision = 1e-12 if log_likelihood.dtype == np.float64 else 1e-5
        theirs = -2.0 * float(log_likelihood[0])
        scale = np.abs(model.rates(theta)).sum() + np.abs(data).sum() + abs(theirs)
        return bool(abs(model.twice_nll(theta) - theirs) <= 1e-6 + precision * scale)


def fingerprint(pdf: Any) -> tuple[Any, ...]:
    """Return what scripts change on a model after they have built it."""
    main, constraints = pdf.main_model, pdf.constraint_model
    appliers = main.modifiers_appliers.values()
    settings = (
        *(type(getattr(applier, "interpolator", None)) for applier in appliers),
        *(getattr(applier, "interpcode", None) for applier in appliers),
        np.asarray(getattr(constraints.constraints_gaussian, "sigmas", ())).tobytes(),
        np.asarray(getattr(constraints.constraints_poisson, "batched_factors", ())).tobytes(),
    )
    methods = (getattr(getattr(pdf, name), "__func__", None) for name in ("logpdf", "make_pdf"))
    return (
        (np.asarray(main.nominal_rates).tobytes(), settings),
        main.clip_sample_data,
        main.clip_bin_data,
        *methods,
    )


def compile_pdf(pdf: Any) -> CompiledPdf:
    """Compile a model from its specification, and check the outcome against pyhf."""
    _, clip_samples, clip_bins, *methods = fingerprint(pdf)
    if clip_samples is not None or clip_bins is not None:
        raise InexactError("it clips its rates")
    if methods != [pyhf.Model.logpdf, pyhf.Model.make_pdf] or pdf.batch_size:
        raise InexactError("it is batched, or has a likelihood of its own")
    for kind in dict.fromkeys(kind for _, kind in pdf.config.modifiers):
        applier = pdf.main_model.modifiers_appliers[kind]
        if type(applier) is not pyhf.modifiers.histfactory_set.get(kind, (None, None))[1]:
            raise InexactError(f"it has the custom modifier '{kind}'")
        if kind in _INTERPOLATIONS and applier.interpcode != _INTERPOLATIONS[kind]:
            raise InexactError(f"its {kind} has the interpolation {applier.interpcode}")

    settings = [entry for entry in pdf.spec.get("parameters", ()) if entry["name"] in pdf.config.par_map]
    workspace = {
        "channels": pdf.spec["channels"],
        "observations": [
            {"name": name, "data": [0] * bins} for name, bins in pdf.config.channel_nbins.items()
        ],
        "measurements": [{"name": "pyhf", "config": {"poi": "", "parameters": settings}}],
        "version": "1.0.0",
    }
    try:
        model = signal_points(read_study(workspace), announce=False)[0].model()
    except InputError as error:
        raise InexactError(f"its check fails ({problems_in(error)[0].message})") from None
    constrained = np.flatnonzero(model.constraints.is_constrained)
    compiled = CompiledPdf(model, np.concatenate([np.arange(model.bins), model.bins + constrained]))
    if model.compiled.packed.floored_factors:
        raise InexactError("the polynomial of one of its normsys dips below zero, where the engine stops")
    if list(model.names) != pdf.config.par_names or not _agrees(compiled, pdf):
        raise InexactError("its likelihood is not the one that its specification describes")
    return compiled


def _agrees(compiled: CompiledPdf, pdf: Any) -> bool:
    """Compare at a point where every parameter matters. Counts of zero allow rates of any sign."""
    model = compiled.model
    steps = np.where(model.constraints.is_continuous, np.minimum(model.constraints.width, 1), 0.3)
    theta = model.start + steps * np.random.default_rng(0).uniform(0.1, 0.9, steps.size)
    rates = np.asarray(pdf.expected_actualdata(theta))
    precision = 1e-9 if rates.dtype == np.float64 else 1e-4
    same_rates = np.allclose(
        model.rates(theta), rates, precision, precision * np.abs(model.layout.nominal).max()
    )
    return same_rates and compiled.has_same_value(pdf, model, theta)
