"""Response matrices: a template for each bin of a truth histogram."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from limitflow.building.config import HistogramAnalysis
from limitflow.formats.root.histogram_files import Histogram, RootFiles, same_edges
from limitflow.foundation.errors import InputError
from limitflow.model.specification import Axis, Spectrum


def read_spectra(config: HistogramAnalysis, folder: Path, files: RootFiles) -> dict[str, Spectrum]:
    spectra, unfolded = {}, {name: own.unfold for name, own in config.signal.items() if own.unfold}
    for name, unfolding in unfolded.items():
        truth = files.read(folder / unfolding.location["file"], unfolding.location["histogram"])
        if len(truth.edges) != 1:
            raise InputError(f"{truth.origin}: a truth histogram has one axis. Unroll it.")
        stem = "mu" if len(unfolded) == 1 else f"mu_{name}"
        pois = tuple(f"{stem}_{number}" for number in range(1, truth.values.size + 1))
        spectra[name] = Spectrum(
            Axis(unfolding.label or truth.titles[0], tuple(truth.edges[0].tolist())),
            tuple(truth.values.tolist()),
            pois,
        )
    return spectra


def truth_slice(response: Histogram, spectrum: Spectrum, axis: int, bins: list[int]) -> Histogram:
    """Return the reconstructed events that come from some truth bins, of which 0 is the underflow."""
    wanted = np.array(spectrum.axis.edges)
    if (
        len(response.edges) != 2
        or response.edges[axis].size != wanted.size
        or not same_edges(wanted, response.edges[axis])
    ):
        raise InputError(
            f"{response.origin} is no TH2 with the truth histogram's bins on its {'xy'[axis]} axis. "
            "Give the response matrix, and set `truth_axis` if that is the other one."
        )
    contents, sumw2 = (
        own if own is None else own.take(bins, axis).sum(axis) for own in (response.contents, response.sumw2)
    )
    kept = slice(1 - axis, 2 - axis)
    assert contents is not None
    return replace(
        response,
        contents=contents,
        sumw2=sumw2,
        edges=(response.edges[1 - axis],),
        titles=response.titles[kept],
        bin_labels=response.bin_labels[kept],
    )
