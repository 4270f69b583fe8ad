"""Write the demo's simulated histograms and cross sections."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
from scipy.special import ndtr

from limitflow.formats.root.writing import Contents, write_histograms
from limitflow.foundation.arrays import Floats
from limitflow.foundation.files import write_file
from limitflow.foundation.yaml_files import YamlFile
from limitflow.workflow.demo import ANALYSIS

SEED = 6
LUMINOSITY = 140.0  # per femtobarn
EXCESS_MASS, EXCESS_STRENGTH = 800.0, 0.18

#: Expected yields, given a value for each uncertainty that is not at its nominal of 0.
_Bins: TypeAlias = Callable[..., Floats]


@dataclass(frozen=True, slots=True)
class _Channel:
    edges: Floats
    efficiency: float  # for the signal
    resolution: float
    backgrounds: dict[str, float]  # events above the first edge


_SEARCH_EDGES = np.geomspace(320, 2560, 31).round()
_CHANNELS = {
    "barrel": _Channel(_SEARCH_EDGES, 0.35, 0.04, {"drell_yan": 9000, "top": 2200, "diboson": 600}),
    "endcap": _Channel(_SEARCH_EDGES, 0.25, 0.06, {"drell_yan": 11000, "top": 1800, "diboson": 700}),
    "control": _Channel(_SEARCH_EDGES[:19:2], 0.0, 0.05, {"top": 8000, "diboson": 700}),
}
_FALL = {"drell_yan": 3.0, "top": 4.0, "diboson": 2.7}
_SHAPES = {
    "drell_yan": ("muon_scale", "muon_efficiency", "pdf"),
    "top": ("muon_scale", "muon_efficiency", "top_pt"),
    "diboson": ("muon_scale", "muon_efficiency"),
    "resonance": ("muon_scale", "muon_resolution"),
}


def simulate(folder: Path) -> None:
    """Write the files that the demo's analysis.yaml names. The same histograms come out every time."""
    noise, collisions = np.random.default_rng(SEED).spawn(2)
    masses = YamlFile(ANALYSIS).content["masses"]
    backgrounds: dict[str, Contents] = {}
    signals: dict[str, Contents] = {}
    data: dict[str, Contents] = {}
    for name, channel in _CHANNELS.items():
        truth = EXCESS_STRENGTH * _resonance(channel, EXCESS_MASS)()
        for sample in channel.backgrounds:
            yields = _background(channel, sample)
            backgrounds |= dict(_templates(f"{name}/{sample}", channel, yields, _SHAPES[sample], noise))
            truth += yields() * (1.08 if sample == "top" else 1.0)
        for mass in masses if channel.efficiency else []:
            yields, shapes = _resonance(channel, mass), _SHAPES["resonance"]
            signals |= dict(_templates(f"{name}/resonance_{mass}", channel, yields, shapes, noise))
        counts = collisions.poisson(truth).astype(float)
        data[f"{name}/data"] = (channel.edges, counts, counts)
    for file, histograms in (("backgrounds", backgrounds), ("signals", signals), ("data", data)):
        write_histograms(folder / f"{file}.root", histograms, title="simulated")
    rows = [
        f"{mass},{_cross_section(mass):.5g},{_cross_section(mass) * (0.04 + mass / 30_000):.3g}\n"
        for mass in range(300, 2301, 50)
    ]
    header = "# Simulated: no real model predicts these.\nmass,cross_section_fb,uncertainty_fb\n"
    write_file(folder / "cross_sections.csv", header + "".join(rows))


def _cross_section(mass: float) -> float:
    return float(1.8 * (mass / 1000) ** -3.6 * np.exp(-(mass - 1000) / 1200))


def _background(channel: _Channel, sample: str) -> _Bins:
    def yields(muon_scale: int = 0, muon_efficiency: int = 0, pdf: int = 0, top_pt: int = 0) -> Floats:
        x = channel.edges / channel.edges[0] / (1 + 0.005 * muon_scale)
        above = channel.backgrounds[sample] * x ** -_FALL[sample] * np.exp(-0.25 * (x - 1))
        tilt = 1 + (-0.015 * muon_efficiency + 0.03 * pdf + 0.07 * top_pt) * np.log(x[:-1])
        return np.asarray(-np.diff(above) * tilt)

    return yields


def _resonance(channel: _Channel, mass: float) -> _Bins:
    def yields(muon_scale: int = 0, muon_resolution: int = 0) -> Floats:
        peak, width = mass * (1 + 0.005 * muon_scale), mass * channel.resolution * (1 + 0.1 * muon_resolution)
        events = _cross_section(mass) * LUMINOSITY * channel.efficiency
        return np.asarray(events * np.diff(ndtr((channel.edges - peak) / width)))

    return yields


def _templates(
    name: str, channel: _Channel, yields: _Bins, shapes: tuple[str, ...], noise: np.random.Generator
) -> Iterator[tuple[str, Contents]]:
    """Draw weighted MC events. The variations reweight the same events, so they share the noise."""
    expected = yields()
    events = 50_000 * (expected / expected.sum()) ** (1.0 if "resonance" in name else 0.55)
    drawn = np.divide(noise.poisson(events), events, out=np.zeros_like(events), where=events > 0)
    variations = {"": expected} | {
        f"_{shape}{ending}": yields(**{shape: sign})
        for shape in shapes
        for ending, sign in (("Up", 1), ("Down", -1))
    }
    for ending, values in variations.items():
        variances = np.divide(values**2 * drawn, events, out=np.zeros_like(events), where=events > 0)
        yield name + ending, (channel.edges, values * drawn, variances)
