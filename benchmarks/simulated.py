"""Simulated workspaces of any size. Each is seeded, and nothing in them was measured."""

from typing import Any

import numpy as np

Json = dict[str, Any]


def per_bin(bins: int) -> Json:
    """Return a peak on a falling spectrum, with an MC uncertainty in each bin and three shared ones."""
    rng, x = np.random.default_rng(1), np.linspace(0.0, 1.0, bins)
    background = 5.0 + 200.0 * np.exp(-4.0 * x)
    errors = background * rng.uniform(0.03, 0.15, bins)
    modifiers = [modifier("staterror", "mc", errors.tolist()), _normsys("rate", 0.05)]
    modifiers += [
        _histosys("slope", background, 0.05 * (x - 0.5)),
        _histosys("bend", background, 0.03 * x**2),
    ]
    signal = _peak(x, 0.4, 12.0 * bins**0.5)
    counts = rng.poisson(np.maximum(rng.normal(background, errors), 0.0) + 0.3 * signal)
    return workspace({"SR": ([_signal(signal), sample("background", background, modifiers)], counts)})


def shared(parameters: int, bins: int) -> Json:
    """Return ten channels of three backgrounds. Each parameter moves the rate or shape of three samples."""
    rng, x = np.random.default_rng(2), np.linspace(0.0, 1.0, bins // 10)
    yields = rng.uniform(20.0, 300.0, (30, 1)) * np.exp(-rng.uniform(0.5, 3.0, (30, 1)) * x)
    samples = [sample(f"background_{i % 3}", values, []) for i, values in enumerate(yields)]
    truth = yields.copy()
    for index in range(parameters):
        name, pull = f"systematic_{index}", rng.normal()
        for i in rng.choice(len(samples), 3, replace=False):
            size = rng.normal(0.0, 0.5 / parameters**0.5)
            effect = size * np.cos(rng.uniform(0.0, 12.0) * x + rng.uniform(0.0, 6.0)) if index % 2 else size
            samples[i]["modifiers"].append(
                _histosys(name, yields[i], effect) if index % 2 else _normsys(name, size)
            )
            truth[i] *= 1.0 + pull * effect
    signal = _peak(x, 0.5, 40.0)
    counts = rng.poisson(truth.reshape(10, 3, -1).sum(axis=1) + 0.3 * signal)
    return workspace(
        {f"SR{c}": ([_signal(signal), *samples[3 * c : 3 * c + 3]], counts[c]) for c in range(10)}
    )


def differential(pois: int, parameters: int, bins: int) -> Json:
    """Return `shared` with a signal for each POI: overlapping peaks, as in an unfolding."""
    document, x = shared(parameters, bins), np.linspace(0.0, 1.0, bins // 10)
    rng, per_channel = np.random.default_rng(3), pois // 10
    for c, (channel, seen) in enumerate(zip(document["channels"], document["observations"], strict=True)):
        peaks = [_peak(x, (k + 0.5) / per_channel, 2000.0) for k in range(per_channel)]
        names = [f"mu_{c * per_channel + k}" for k in range(per_channel)]
        channel["samples"][:1] = [
            sample(name, peak, [modifier("normfactor", name, None), _normsys(f"systematic_{2 * c}", 0.03)])
            for name, peak in zip(names, peaks, strict=True)
        ]
        seen["data"] = (seen["data"] + rng.poisson(sum(peaks))).tolist()
    document["measurements"][0]["config"]["poi"] = "mu_0"
    return document


def grid(points: int) -> tuple[Json, Json]:
    """Return a background of 100 parameters on 50 bins, and a patchset of signals for it."""
    from pyhf.utils import digest

    background, x = shared(100, 50), np.linspace(0.0, 1.0, 5)
    for channel in background["channels"]:
        del channel["samples"][0]
    patches = [
        {
            "metadata": {"name": f"mass_{mass}", "values": [mass]},
            "patch": [
                {
                    "op": "add",
                    "path": f"/channels/{c}/samples/0",
                    "value": _signal(_peak(x, mass / points, 20.0)),
                }
                for c in range(10)
            ],
        }
        for mass in range(points)
    ]
    metadata = {
        "description": "Simulated signals",
        "labels": ["mass"],
        "digests": {"sha256": digest(background)},
        "references": {"hepdata": "ins0000000"},
    }
    return background, {"version": "1.0.0", "metadata": metadata, "patches": patches}


def counting(signal: list[float], background: list[float], counts: list[int], error: float = 0.0) -> Json:
    """Return a counting experiment. `error` is the relative uncertainty of its background."""
    modifiers = [_normsys("rate", error)] if error else []
    return workspace({"SR": ([_signal(signal), sample("background", background, modifiers)], counts)})


def _peak(x: Any, centre: float, events: float) -> Any:
    shape = np.exp(-0.5 * ((x - centre) / 0.1) ** 2)
    return events * shape / shape.sum()


def modifier(kind: str, name: str, data: Any) -> Json:
    return {"type": kind, "name": name, "data": data}


def _normsys(name: str, size: float) -> Json:
    return modifier("normsys", name, {"hi": 1.0 + size, "lo": 1.0 - 0.8 * size})


def _histosys(name: str, nominal: Any, effect: Any) -> Json:
    up, down = nominal * (1.0 + effect), nominal * (1.0 - 0.8 * effect)
    return modifier("histosys", name, {"hi_data": up.round(5).tolist(), "lo_data": down.round(5).tolist()})


def sample(name: str, yields: Any, modifiers: list[Json]) -> Json:
    return {"name": name, "data": np.round(yields, 5).tolist(), "modifiers": modifiers}


def _signal(yields: Any) -> Json:
    return sample("signal", yields, [modifier("normfactor", "mu", None)])


def workspace(channels: dict[str, tuple[list[Json], Any]]) -> Json:
    return {
        "version": "1.0.0",
        "channels": [{"name": name, "samples": samples} for name, (samples, _) in channels.items()],
        "observations": [
            {"name": name, "data": np.asarray(counts).tolist()} for name, (_, counts) in channels.items()
        ],
        "measurements": [{"name": "simulated", "config": {"poi": "mu", "parameters": []}}],
    }
