"""An HS3 document, of HistFactory distributions or of shapes, as a model."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from limitflow.formats.hs3.distributions import PER_BIN, ChannelReader, gammas_of
from limitflow.formats.hs3.document import (
    Dataset,
    Hs3Analysis,
    Hs3Channel,
    Hs3Document,
    Likelihood,
    validate_part,
)
from limitflow.formats.hs3.shape_reader import ShapeReader
from limitflow.formats.hs3.variables import Variables
from limitflow.formats.root.from_root import finished_model
from limitflow.formats.translation import Translation
from limitflow.foundation.errors import InputError, suggest
from limitflow.foundation.problems import repeated
from limitflow.model.constraints import NORMAL
from limitflow.model.edits import (
    renamed,
    with_modifiers,
    with_settings,
    with_settings_in_use,
    without_settings,
)
from limitflow.model.modifiers import Lumi, Normfactor
from limitflow.model.specification import Axis, Binning, Channel, Parameter, Poi, Specification


def read_hs3(
    content: Any, origin: str, *, measurement: str | None = None, drop: Iterable[str] = ()
) -> tuple[Specification, tuple[str, ...]]:
    """Return the analysis named `measurement`, or else the first that is not on Asimov data, and notes."""
    translation = Translation(origin, drop)
    document = validate_part(Hs3Document, content, "", translation)
    analysis, likelihood = _choose(document, measurement, translation)
    parameters = Variables(document, analysis)
    datasets, found_channels = {data.name: data for data in document.data}, []
    channels, constraints = list[Channel](), list(likelihood.aux_distributions)
    for distribution, data in zip(likelihood.distributions, likelihood.data, strict=True):
        found = parameters.distributions[distribution]
        if translation.drops(distribution):
            continue
        name = distribution.removeprefix("model_")
        name = distribution if name in parameters.distributions else name
        if found.type != "histfactory_dist":
            with translation.catching(f"distribution '{distribution}'"):
                shapes = ShapeReader(parameters, translation, name, datasets[data])
                channels.append(shapes.channel(distribution))
                constraints += shapes.constraints
            continue
        channel = validate_part(Hs3Channel, found.model_dump(), f"distribution '{distribution}'", translation)
        found_channels.append((name, channel, data))
    apart = parameters.subjects([own for own in likelihood.aux_distributions if not translation.drops(own)])
    reader = ChannelReader(parameters, translation, _shared_gammas(found_channels), apart)
    for name, channel, data in found_channels:
        samples = reader.samples(channel, name)
        with translation.catching(f"data '{data}'"):
            counts = _counts(datasets[data], channel)
            axes = tuple(Axis("", tuple(axis.bin_edges().tolist())) for axis in channel.axes)
            channels.append(Channel(name, samples, counts, Binning(axes) if axes else None))
    for name in constraints:
        if name not in parameters.used_constraints and not translation.drops(name):
            with translation.catching(f"distribution '{name}'"):
                parameters.add_constraint(name)
    for name in (name for name in reader.bin_names if parameters.settings.get(name, Parameter()).constraint):
        translation.error("", f"'{name}' has two constraints", "Keep one.")
    translation.raise_errors()
    model = Specification(channels, (), parameters.settings, analysis.name)
    model = _tidied(model, reader.bin_names, analysis.parameters_of_interest, translation)
    return model.with_channels(document.misc.limitflow.blind, Channel.blinded), translation.finish()


def _shared_gammas(channels: list[tuple[str, Hs3Channel, str]]) -> list[str]:
    def named(name: str, channel: Hs3Channel) -> set[str]:
        bins = len(channel.samples[0].data.contents)
        modifiers = (own for sample in channel.samples for own in sample.modifiers)
        return {gammas_of(own, name, bins)[0] for own in modifiers if own.type in PER_BIN}

    return repeated(gamma for name, channel, _ in channels for gamma in named(name, channel))


def _tidied(
    model: Specification, bin_names: dict[str, str], pois: list[str], translation: Translation
) -> Specification:
    """Use pyhf's terms where they say the same, and our names for single bins in formulas."""
    model = renamed(without_settings(model, bin_names), bin_names)
    modifiers, settings = model.modifiers(), dict(model.parameters)
    for name, own in settings.items():
        if name in modifiers and not modifiers[name].is_factor and not own.constraint:
            settings[name] = replace(own, is_constrained=False)
    model = replace(model, parameters=settings)
    gaussians = [name for name, own in settings.items() if own.constraint is NORMAL and not own.formula]
    factors = [name for name in gaussians if type(modifiers.get(name)) is Normfactor and name not in pois]
    name = "Lumi" if "Lumi" in factors else next(iter(factors), "")
    if name and "lumi" not in {*modifiers, *settings} - {name}:
        if name.lower() != "lumi":
            translation.note("The first normfactor with a Gaussian constraint is named lumi", name)
        model = with_modifiers(with_settings(model, name, constraint=None), [name], lambda *_: [Lumi(name)])
        model = renamed(model, {name: "lumi"})
    return finished_model(with_settings_in_use(replace(model, pois=list(map(Poi, pois)))), pois)


def _choose(
    document: Hs3Document, name: str | None, translation: Translation
) -> tuple[Hs3Analysis, Likelihood]:
    likelihoods = {likelihood.name: likelihood for likelihood in document.likelihoods}
    listed = document.analyses or [Hs3Analysis(name=key, likelihood=key) for key in likelihoods]
    analyses = {analysis.name: analysis for analysis in listed}
    if name is None:
        real = [key for key, entry in analyses.items() if "asimov" not in (key + entry.likelihood).lower()]
        name, *others = real or list(analyses)
        for other in others:
            translation.note(f"The analysis is {name}; --measurement selects another", other)
        if not real:
            translation.error(
                "", "it has only Asimov data", f"To treat them as observed, give --measurement {name}."
            )

    def require(wanted: Iterable[str], known: Iterable[str], what: str) -> None:
        for missing in sorted(set(wanted) - set(known)):
            translation.error("", f"there is no {what} '{missing}'", suggest(missing, known))
        translation.raise_errors()

    require([name], analyses, "analysis")
    require([analyses[name].likelihood], likelihoods, "likelihood")
    likelihood = likelihoods[analyses[name].likelihood]
    if len(likelihood.data) != len(likelihood.distributions) or repeated(likelihood.distributions):
        message = "its distributions and data do not pair up"
        translation.error(
            f"likelihood '{likelihood.name}'", message, "List each distribution once, with its data."
        )
    require(likelihood.distributions, [entry.name for entry in document.distributions], "distribution")
    require(likelihood.data, [entry.name for entry in document.data], "data set")
    return analyses[name], likelihood


def _counts(data: Dataset, channel: Hs3Channel) -> list[float]:
    if data.type == "binned":
        return data.contents
    edges = [axis.bin_edges() for axis in channel.axes]
    try:
        entries = np.reshape(data.entries, (len(data.entries), len(edges)))
        counts: list[float] = np.histogramdd(entries, edges, weights=data.weights)[0].ravel().tolist()
    except (ValueError, IndexError) as error:
        raise InputError(f"it cannot be put into the bins of '{channel.name}'. Give binned data.") from error
    return counts
