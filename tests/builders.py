"""Small simulated workspaces for tests."""

from pathlib import Path

import numpy as np

import limitflow as lf
from limitflow.formats.root.writing import write_histograms
from limitflow.study.rebuilding import plan_update


def modifier(name, kind, data=None):
    return {"name": name, "type": kind, "data": data}


def normsys(name, hi, lo):
    return modifier(name, "normsys", {"hi": hi, "lo": lo})


def histosys(name, hi, lo):
    return modifier(name, "histosys", {"hi_data": floats(hi), "lo_data": floats(lo)})


def floats(values):
    return np.atleast_1d(np.asarray(values, dtype=float)).tolist()


def sample(name, yields, *modifiers):
    return {"name": name, "data": floats(yields), "modifiers": list(modifiers)}


def workspace(channels, parameters=()):
    """Take `{channel: (samples, observed)}`."""
    return {
        "version": "1.0.0",
        "channels": [{"name": name, "samples": samples} for name, (samples, _) in channels.items()],
        "observations": [{"name": name, "data": floats(counts)} for name, (_, counts) in channels.items()],
        "measurements": [{"name": "measurement", "config": {"poi": "mu", "parameters": list(parameters)}}],
    }


def as_workspace(model):
    return lf.convert(model, to="limitflow").document


def differences(function, theta, step=1e-5):
    moves = step * np.eye(theta.size)
    return np.array([function(theta + move) - function(theta - move) for move in moves]) / (2 * step)


def hessian_of(model, theta, data=None):
    return model.compiled.differentiate(model.data if data is None else data, theta, np.eye(theta.size))


def counting(observed, background, signal=1.0, *background_modifiers):
    samples = [
        sample("signal", signal, modifier("mu", "normfactor")),
        sample("background", background, *background_modifiers),
    ]
    return workspace({"SR": (samples, observed)})


def on_off(on, off, tau, bounds=(0, 200)):
    """A count of signal and background, and one of `tau` times the background."""
    background = modifier("b", "normfactor")
    channels = {
        "on": ([sample("signal", 1, modifier("mu", "normfactor")), sample("background", 1, background)], on),
        "off": ([sample("background", tau, background)], off),
    }
    return lf.load(workspace(channels, [{"name": "b", "bounds": [list(bounds)], "inits": [np.mean(bounds)]}]))


def gaussian_signals(response, measured, lowest=-50):
    """POIs mu, mu1, ... that bins measure as `response @ mus`, each bin with a unit Gaussian error."""
    names = ["mu", *(f"mu{i}" for i in range(1, len(response[0])))]
    signals = [
        sample(name, 1000 * column, modifier(name, "normfactor"))
        for name, column in zip(names, np.transpose(response), strict=True)
    ]
    channels = {
        "SR": ([*signals, sample("background", [1e6] * len(measured))], 1e6 + 1000 * np.array(measured))
    }
    bounds = [{"name": name, "bounds": [[lowest, 50]]} for name in names]
    return lf.load(workspace(channels, bounds), poi=names)


def random_workspace(seed, scale=30.0):
    """Up to three channels with all seven modifiers, some names shared, and Poisson data."""
    rng = np.random.default_rng(seed)
    channels = {}
    for channel in ("SR", "CR", "aux")[: rng.integers(1, 4)]:
        bins = rng.integers(2, 6)
        samples = []
        for name in ("signal", "top", "fakes"):
            yields = rng.uniform(0.2, 1.0, bins) * scale * (0.3 if name == "signal" else 1.0)
            shapes = [
                histosys(shared, yields * rng.uniform(0.95, 1.2, bins), yields * rng.uniform(0.8, 1.05, bins))
                for shared in ("jes", "shower")
            ]
            rates = [
                normsys(shared, rng.uniform(0.97, 1.3), rng.uniform(0.7, 1.03))
                for shared in ("jes", "btag", f"{name}_rate")
            ]
            optional = [*shapes, *rates, modifier(f"stat_{channel}", "staterror", floats(0.1 * yields))]
            if name == "fakes":
                optional.append(modifier(f"fakes_{channel}", "shapesys", floats(0.3 * yields)))
                if channel == "aux":
                    optional.append(modifier("free_shape", "shapefactor"))
            if name == "top":
                optional.append(modifier("top_norm", "normfactor"))
            chosen = [entry for entry in optional if rng.random() < 0.7]
            if name == "signal":
                chosen += [modifier("mu", "normfactor"), modifier("lumi", "lumi")]
            samples.append(sample(name, yields, *chosen))
        channels[channel] = (samples, rng.poisson(np.sum([entry["data"] for entry in samples], axis=0)))
    lumi = {"name": "lumi", "auxdata": [1.0], "sigmas": [0.03], "inits": [1.0], "bounds": [[0.5, 1.5]]}
    return workspace(channels, [lumi])


def background_only(top=20.0, observed=(22, 48)):
    """A control and a signal region without signal."""
    norm = modifier("top_norm", "normfactor")
    channels = {
        "CR": ([sample("top", 40.0, norm)], observed[1]),
        "SR": ([sample("top", top, norm, normsys("jes", 1.1, 0.9))], observed[0]),
    }
    return workspace(channels)


def signal_patch(events):
    signal = sample("signal", events, modifier("mu", "normfactor"))
    return [{"op": "add", "path": "/channels/1/samples/1", "value": signal}]


def wild_workspace(seed):
    """Yields from 0.1 to 1e7, empty and negative bins, and large variations that are often one-sided."""
    rng = np.random.default_rng(seed)
    scale, size = 10 ** rng.choice([-1, 0, 0.5, 1, 2, 4, 7]), rng.choice([0.1, 0.4])
    channels = {}
    for channel in range(rng.integers(1, 4)):
        bins = rng.integers(1, 6)
        top = scale * rng.exponential(1, bins)
        other = scale * rng.exponential(1, bins) * (rng.random(bins) > 0.1)
        if rng.random() < 0.15:
            other = -0.3 * top * rng.random(bins)
        signal = min(scale, 3 * scale**0.5) * rng.exponential(1, bins)
        samples = []
        for name, yields in (("signal", signal), ("top", top), ("other", other)):
            chosen = []
            for shared in ("a", "b", "c", "d", "e"):
                if rng.random() < 0.4:
                    chosen.append(normsys(shared, *floats(np.exp(size * rng.normal(size=2)))))
                if rng.random() < 0.4:
                    chosen.append(histosys(shared, *yields * np.maximum(0, rng.normal(1, size, (2, bins)))))
            errors = floats(abs(yields) * size * rng.random(bins))
            if rng.random() < 0.5:
                chosen.append(modifier(f"stat_{channel}", "staterror", errors))
            if rng.random() < 0.4:
                chosen.append(modifier(f"{name}_{channel}", "shapesys", errors))
            if name == "signal" or rng.random() < 0.3:
                chosen.append(modifier("mu" if name == "signal" else f"{name}_norm", "normfactor"))
            samples.append(sample(name, yields, *chosen))
        channels[f"channel_{channel}"] = (samples, rng.poisson(top + other))
    return workspace(channels)


def write_study(study, folder, **options):
    """Store a study, and return the files that hold hand edits."""
    update = plan_update(study, folder, **options)
    update.apply()
    return update.edited


def write_counts(path, histograms):
    """Write a ROOT file with these contents, by name, in bins of unit width."""
    contents = {name: np.array(values, float) for name, values in histograms.items()}
    write_histograms(
        Path(path), {name: (np.arange(v.size + 1.0), v, v / 100) for name, v in contents.items()}
    )


SHAPE_CARD = """imax 1
jmax 1
kmax 1
shapes * * shapes.root $CHANNEL/$PROCESS
bin extra
observation -1
bin extra extra
process signal top
process 0 1
rate -1 -1
lumi lnN 1.1 1.1
"""


def write_shapes(signal):
    """Write the file that SHAPE_CARD names."""
    write_counts("shapes.root", {"extra/data_obs": [110, 52], "extra/top": [100, 50], "extra/signal": signal})
