"""The joint posterior of several parameters."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np

from limitflow.counting.likelihood_regions import ONE_SIGMA
from limitflow.engine import LoadedModel, Model, minimise, valleys
from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import InputError
from limitflow.foundation.files import replacing
from limitflow.foundation.options import Level, NuisancePrior, Option, Progress, public
from limitflow.inference.bayes.hamiltonian import Hamiltonian
from limitflow.inference.bayes.mixing import CHAINS, MIXED_R_HAT, Mixing, check_mixed
from limitflow.inference.bounds import active_bounds
from limitflow.inference.calculation import Seed
from limitflow.inference.calculators.toys import random_stream
from limitflow.inference.fitting import fit
from limitflow.results.fits import JointPosterior, Marginal

_WARM_UP = (10, 20, 40, 80)  # sweeps
#: The chains grow by this factor while they have not mixed, at most so many times.
_GROWTH, _ROUNDS = 2, 5
#: They also go on until an end's error is below this fraction of the standard deviation.
_PRECISION = 0.02
_MOST_NUMBERS = 10**8  # in the chains that are kept


@public
def posterior(
    model: LoadedModel,
    *names: Annotated[str, Option("The parameters. By default, the POIs.")],
    cl: Level = ONE_SIGMA,
    nuisance_prior: NuisancePrior = "flat",
    draws: Annotated[int, Option(within=(16, 10**5))] = 500,
    chains_file: Path | str | None = None,
    seed: Seed = 0,
    progress: Progress = None,
) -> JointPosterior:
    """Sample the joint posterior of several parameters, with flat priors within their bounds.

    The sampler is Hamiltonian Monte Carlo (Neal, arXiv:1206.1901), with 32 chains.

    Parameters
    ----------
    draws
        The draws that each chain keeps. Where the chains are slow, they run longer and are thinned.
    chains_file
        Writes the draws of all free parameters as NetCDF, which ArviZ reads.

    Examples
    --------
    >>> result = posterior(load("workspaces/search.json"), "mu", "jes")
    >>> round(result.marginals["mu"].median, 1), result.correlations[0][1] < 0
    (0.9, True)
    """
    indices = [*dict.fromkeys(map(model.index, names))] or [i for i in model.pois if not model.box.fixed[i]]
    if not indices or model.box.fixed[indices].any():
        raise InputError(f"{model.origin}: a posterior needs parameters that are not fixed. Name some.")
    netcdf = _netcdf() if chains_file else None
    sampler = _warm_sampler(model, nuisance_prior, seed)
    kept = np.union1d(sampler.free, indices) if chains_file else np.array(sorted(indices))
    shown, draws = np.searchsorted(kept, indices), draws + draws % 2
    if draws * CHAINS * kept.size > _MOST_NUMBERS:
        raise InputError(f"The chains would hold over {_MOST_NUMBERS:,} numbers. Ask for fewer draws.")
    chains, mixing = np.empty((0, CHAINS, kept.size)), Mixing()
    for doubling in range(_ROUNDS + 1):
        stretches = [
            _stretch(sampler, mixing, draws, progress)[..., kept]
            for _ in range(_GROWTH ** max(doubling - 1, 0))
        ]
        chains = np.vstack([chains, np.vstack(stretches)[:: len(stretches)]])[:: _GROWTH if doubling else 1]
        marginals = [_marginal(chains[..., column], cl) for column in shown]
        sampling = mixing.summary()
        wanted = _PRECISION * np.sqrt(500 / draws) * (2.0 if doubling else 1.0) * (1.0 - cl) ** -0.3
        if sampling.r_hat <= MIXED_R_HAT and all(own.error <= wanted * own.std for own in marginals):
            break
    check_mixed(model, sampling)
    if netcdf and chains_file:
        _write(netcdf, Path(chains_file), {model.names[i]: chains[..., n].T for n, i in enumerate(kept)})
    return JointPosterior(
        cl=cl,
        marginals={model.names[i]: own for i, own in zip(indices, marginals, strict=True)},
        correlations=np.atleast_2d(np.corrcoef(chains[..., shown].reshape(-1, shown.size).T)).tolist(),
        sampling=sampling,
        posterior={model.names[i]: chains[..., n].T.tolist() for i, n in zip(indices, shown, strict=True)},
        blind=bool(model.blind),
        active_bounds=active_bounds(model, model.box, sampler.extremes()),
    )


def _warm_sampler(model: Model, nuisance_prior: str, seed: int) -> Hamiltonian:
    best = minimise(model, model.data, fit(model).values, model.box).required(model.origin, "the fit")
    starts = valleys(model, best.parameters[0], model.box)
    sampler = Hamiltonian(model, model.box, starts, nuisance_prior, random_stream(seed, "joint posterior"))
    for sweeps in _WARM_UP:
        places, gradients = [], []
        for _ in range(sweeps):
            places.append(sampler.u.copy())
            gradients.append(sampler.advance(tuning=True))
        sampler.learn(np.array(places[sweeps // 4 :]), np.array(gradients[sweeps // 4 :]))
    return sampler


def _stretch(sampler: Hamiltonian, mixing: Mixing, sweeps: int, progress: Progress) -> Floats:
    thetas = np.empty((sweeps, *sampler.thetas.shape))
    for theta in thetas:
        sampler.advance(tuning=False)
        theta[:] = sampler.parameters()
        if progress:
            progress(CHAINS)
    mixing.add(thetas[..., sampler.free])
    return thetas


def _marginal(draws: Floats, cl: float) -> Marginal:
    """`draws` has a column for each chain."""
    levels = (1.0 - cl) / 2, 0.5, (1.0 + cl) / 2
    lower, median, upper = np.quantile(draws, levels).tolist()
    groups = [np.quantile(own, levels[::2]) for own in np.split(draws, 16, axis=1)]
    error = float(np.std(groups, axis=0, ddof=1).max() / np.sqrt(len(groups)))
    return Marginal(float(draws.mean()), float(draws.std()), median, lower, upper, error)


def _netcdf() -> Any:
    try:
        import h5netcdf
    except ImportError:
        raise InputError("A file of chains needs h5netcdf. Install limitflow[chains].") from None
    return h5netcdf


def _write(netcdf: Any, path: Path, draws: dict[str, Floats]) -> None:
    with replacing(path) as draft, netcdf.File(draft, "w") as file:
        group = file.create_group("posterior")
        group.dimensions = dict(zip(("chain", "draw"), next(iter(draws.values())).shape, strict=True))
        for name, size in zip(("chain", "draw"), next(iter(draws.values())).shape, strict=True):
            group.create_variable(name, (name,), data=np.arange(size))
        for name, own in draws.items():  # a slash would open a group, and the two axes have their names
            written = f"{name}_" if name in group.dimensions else name.replace("/", "\N{DIVISION SLASH}")
            group.create_variable(written, ("chain", "draw"), data=own)
