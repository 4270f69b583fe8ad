"""Write simulated.root beside this file: a falling spectrum, smeared by a detector."""

from pathlib import Path

import numpy as np
import uproot
from scipy.stats import norm

TRUTH_EDGES, RECO_EDGES = np.linspace(100, 500, 21), np.linspace(100, 500, 41)


def response(resolution: float, scale: float = 1.0) -> np.ndarray:
    """Return the chance of each reconstructed bin (rows) for each truth bin, at an efficiency of 70%."""
    centres = scale * (TRUTH_EDGES[1:] + TRUTH_EDGES[:-1]) / 2
    return 0.7 * np.diff(norm.cdf(RECO_EDGES[:, None], centres, resolution), axis=0)


def simulate(path: Path) -> None:
    truth = 20000 * np.exp(-TRUTH_EDGES[:-1] / 120)
    background = 900 * np.exp(-RECO_EDGES[:-1] / 150)
    responses = {"": response(9), "_scaleUp": response(9, 1.003), "_scaleDown": response(9, 0.997)}
    responses |= {"_resolutionUp": response(9.5), "_resolutionDown": response(8.5)}
    nature = truth * np.linspace(0.9, 1.3, truth.size)  # a harder spectrum than the prediction
    counts = np.random.default_rng(1).poisson(responses[""] @ nature + background)
    with uproot.recreate(path) as file:
        file["truth"] = truth, TRUTH_EDGES
        file["SR/data"] = counts.astype(float), RECO_EDGES
        file["SR/background"] = background, RECO_EDGES
        for variation, matrix in responses.items():
            file[f"SR/signal{variation}"] = matrix * truth, RECO_EDGES, TRUTH_EDGES


if __name__ == "__main__":
    simulate(Path(__file__).with_name("simulated.root"))
