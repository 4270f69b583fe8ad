"""Seeded, simulated workspaces of the kinds on which fits and the asymptotic formulae go wrong."""

from typing import Any

import numpy as np

from benchmarks.simulated import Json, modifier, sample, workspace


def rugged(seed: int) -> Json:
    """Return 8 to 15 bins of three backgrounds with 11 to 16 noisy shapes, half of them one-sided.

    A third of the models have free factors, and a third have rate and MC uncertainties as well.
    """
    rng = np.random.default_rng([1, seed])
    x = np.linspace(0.0, 1.0, rng.integers(8, 16))
    height = 10 ** rng.uniform(1.5, 4.0)
    backgrounds = [share * height * np.exp(-rng.uniform(0.5, 3.5) * x) for share in (1.0, 0.5, 0.2)]
    modifiers: list[list[Json]] = [[], [], []]
    truth = np.sum(backgrounds, axis=0)
    noise = rng.uniform(0.005, 0.02)
    for index in range(rng.integers(11, 17)):
        size, pull = rng.uniform(0.02, 0.2), rng.normal()
        opposite = rng.choice([-1.0, 0.0, 0.8], p=[0.5, 0.35, 0.15])  # what down does, in units of up
        for nominal, own in zip(backgrounds, modifiers, strict=True):
            effect = size * np.interp(x, [0.0, 1.0], rng.uniform(-1.0, 1.0, 2))
            up, down = (nominal * (side * effect + rng.normal(0.0, noise, x.size)) for side in (1, opposite))
            own.append(_shape(f"shape_{index}", nominal + up, nominal + down))
            truth = truth + abs(pull) * (up if pull > 0.0 else down)
    if rng.random() < 1 / 3:
        for index in rng.choice(3, rng.integers(1, 4), replace=False):
            modifiers[index].append(modifier("normfactor", f"factor_{index}", None))
    if rng.random() < 1 / 3:
        for index, (nominal, own) in enumerate(zip(backgrounds, modifiers, strict=True)):
            own.append(_rate(f"rate_{index}", rng, 0.3))
            own.append(modifier("staterror", "mc", (noise * nominal).tolist()))
    signal = _signal_shape(rng, x) * rng.uniform(2.0, 8.0) * height**0.5
    counts = rng.poisson(np.maximum(truth, 0.0) + rng.choice([0.0, 0.0, 1.0]) * signal)
    return _search(signal, [], backgrounds, modifiers, counts)


def non_gaussian(seed: int) -> Json:
    """Return up to six well-filled bins with one-sided variations, large MC errors or an uncertain signal.

    Each model has each of these with a chance of a half, at a random strength.
    """
    rng = np.random.default_rng([2, seed])
    x = np.linspace(0.0, 1.0, rng.integers(1, 7))
    height = 10 ** rng.uniform(1.3, 3.3)
    backgrounds = [share * height * np.exp(-rng.uniform(0.0, 2.0) * x) for share in (1.0, 0.3)]
    one_sided, mc_error, signal_error = rng.uniform(0.0, 1.0, 3) * (rng.random(3) < 0.5)
    modifiers: list[list[Json]] = [[], []]
    for index in range(rng.integers(1, 6)):
        which = rng.integers(2)
        opposite = rng.choice([0.0, 0.9]) if rng.random() < 1.5 * one_sided else -1.0
        effect = rng.uniform(0.02, 0.25) * rng.uniform(-1.0, 1.0, x.size if index % 2 else 1)
        up, down = 1.0 + effect, 1.0 + opposite * effect
        if index % 2:
            entry = _shape(f"shape_{index}", backgrounds[which] * up, backgrounds[which] * down)
        else:
            entry = modifier("normsys", f"rate_{index}", {"hi": up[0], "lo": down[0]})
        modifiers[which].append(entry)
    if mc_error:
        which = rng.integers(2)
        errors = mc_error * backgrounds[which] * rng.uniform(0.3, 1.0, x.size)
        modifiers[which].append(modifier(rng.choice(["staterror", "shapesys"]), "mc", errors.tolist()))
    factors = {"hi": 1.0 + 0.5 * signal_error, "lo": 1.0 - 0.5 * signal_error}
    of_signal = [modifier("normsys", "signal_rate", factors)] if signal_error else []
    signal = _signal_shape(rng, x) * (2.0 * height**0.5 + 0.1 * height)
    counts = rng.poisson(np.sum(backgrounds, axis=0) + rng.choice([0.0, 0.0, 1.0, 2.0]) * signal)
    return _search(signal, of_signal, backgrounds, modifiers, counts)


def _signal_shape(rng: np.random.Generator, x: Any) -> Any:
    peak = np.exp(-0.5 * ((x - rng.uniform(0.2, 1.0)) / rng.uniform(0.1, 0.4)) ** 2)
    return peak / peak.max()


def _shape(name: str, up: Any, down: Any) -> Json:
    return modifier("histosys", name, {"hi_data": up.tolist(), "lo_data": down.tolist()})


def _rate(name: str, rng: np.random.Generator, largest: float) -> Json:
    up, down = rng.uniform(0.0, largest), rng.uniform(-largest, 0.3 * largest)
    return modifier("normsys", name, {"hi": 1.0 + up, "lo": 1.0 + down})


def _search(
    signal: Any, of_signal: list[Json], backgrounds: list[Any], modifiers: list[list[Json]], counts: Any
) -> Json:
    samples = [sample("signal", signal, [modifier("normfactor", "mu", None), *of_signal])]
    samples += [
        sample(f"background_{index}", nominal, own)
        for index, (nominal, own) in enumerate(zip(backgrounds, modifiers, strict=True))
    ]
    return workspace({"SR": (samples, counts)})
