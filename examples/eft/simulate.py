"""Write simulated.root and coefficients.csv beside this file: ten operators that change six spectra."""

import csv
from itertools import combinations_with_replacement
from pathlib import Path

import numpy as np
import uproot

OPERATORS = [f"c{number}" for number in range(1, 11)]
CHANNELS, EDGES = [f"SR{number}" for number in range(1, 7)], np.linspace(0, 800, 9)
PAIRS = list(combinations_with_replacement(range(len(OPERATORS)), 2))


def simulate(folder: Path) -> None:
    """Each bin's signal is a sum of squared amplitudes, so that no coefficients make it negative."""
    random, rows = np.random.default_rng(1), []
    with uproot.recreate(folder / "simulated.root") as file:
        for channel in CHANNELS:
            signal, background = 3000 * np.exp(-EDGES[:-1] / 200), 1000 * np.exp(-EDGES[:-1] / 150)
            file[f"{channel}/signal"], file[f"{channel}/background"] = (signal, EDGES), (background, EDGES)
            file[f"{channel}/data"] = random.poisson(signal + background).astype(float), EDGES
            for number, edge in enumerate(EDGES[1:], start=1):
                # The first row interferes with the Standard Model, and the second does not.
                amplitudes = random.normal(0, 0.2 * edge / EDGES[-1], (2, len(OPERATORS)))
                squares = amplitudes.T @ amplitudes
                quadratic = [squares[i, j] * (1 if i == j else 2) for i, j in PAIRS]
                rows.append([channel, number, *np.round([*2 * amplitudes[0], *quadratic], 6)])
    terms = [*OPERATORS, *(f"{OPERATORS[i]}*{OPERATORS[j]}" for i, j in PAIRS)]
    with (folder / "coefficients.csv").open("w", newline="", encoding="utf-8") as table:
        csv.writer(table).writerows([["channel", "bin", *terms], *rows])


if __name__ == "__main__":
    simulate(Path(__file__).parent)
