"""An HS3 document with HistFactory distributions as a study."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from limitflow.errors import InputError, suggest
from limitflow.inputs.histfactory import hs3_schema as hs3
from limitflow.inputs.histfactory.from_root import shorten_names
from limitflow.inputs.histfactory.hs3_channels import ChannelReader
from limitflow.inputs.histfactory.hs3_parameters import Parameters
from limitflow.inputs.translation import Translation, assemble
from limitflow.workspace.blinding import with_blind_marks
from limitflow.workspace.problems import repeated
from limitflow.workspace.study import Axis, Binning, Region, Study


def read_hs3(content: Any, origin: str, *, measurement: str | None = None, drop: Iterable[str] = ()) -> Study:
    """Translate one analysis: the one named `measurement`, or else the first that is not on Asimov data."""
    translation = Translation(origin, drop)
    document = hs3.validate(hs3.Document, content, "", translation)
    analysis, likelihood = _choose(document, measurement, translation)
    parameters = Parameters(document, analysis)
    reader, datasets = ChannelReader(parameters, translation), {data.name: data for data in document.data}
    samples, observed, binning = {}, {}, {}
    for distribution, data in zip(likelihood.distributions, likelihood.data, strict=True):
        found = parameters.distributions[distribution]
        if translation.drops(distribution):
            continue
        if found.type != "histfactory_dist":
            translation.refuse("", distribution, f"a {found.type}", "Only histfactory_dist is read.")
            continue
        name = distribution.removeprefix("model_")
        name = distribution if name in parameters.distributions else name
        channel = hs3.validate(hs3.Channel, found.model_dump(), f"distribution '{distribution}'", translation)
        samples[name] = reader.samples(channel, name)
        with translation.catching(f"data '{data}'"):
            observed[name] = _counts(datasets[data], channel)
            if channel.axes:
                binning[name] = Binning(
                    tuple(Axis("", tuple(axis.bin_edges().tolist())) for axis in channel.axes)
                )
    for name in likelihood.aux_distributions:
        if name not in parameters.used_constraints and not translation.drops(name):
            translation.refuse(
                "", name, "a constraint that belongs to no modifier", "Name it in its modifier."
            )
    poi, *others = analysis.parameters_of_interest or [""]
    for name in others:
        translation.note(f"The POI is {poi}, so these float like nuisance parameters", name)
    notes = translation.finish()
    workspace = assemble(samples, observed, measurement=analysis.name, poi=poi, settings=reader.settings)
    workspace = with_blind_marks(shorten_names(workspace), document.misc.limitflow.blind)
    return Study((Region(workspace, origin),), binning=binning, notes=notes)


def _choose(
    document: hs3.Document, name: str | None, translation: Translation
) -> tuple[hs3.Analysis, hs3.Likelihood]:
    likelihoods = {likelihood.name: likelihood for likelihood in document.likelihoods}
    listed = document.analyses or [hs3.Analysis(name=key, likelihood=key) for key in likelihoods]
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


def _counts(data: hs3.Dataset, channel: hs3.Channel) -> list[float]:
    if data.type == "binned":
        return data.contents
    edges = [axis.bin_edges() for axis in channel.axes]
    try:
        entries = np.reshape(data.entries, (len(data.entries), len(edges)))
        counts: list[float] = np.histogramdd(entries, edges, weights=data.weights)[0].ravel().tolist()
    except (ValueError, IndexError) as error:
        raise InputError(f"it cannot be put into the bins of '{channel.name}'. Give binned data.") from error
    return counts
