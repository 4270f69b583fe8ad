"""The parameters that a model's modifiers ask for, with pyhf's order and defaults."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from limitflow.size_limits import Limit
from limitflow.workspace.layout import Constraint, Parameters
from limitflow.workspace.problems import Findings, some
from limitflow.workspace.samples import KINDS, Sample

PER_BIN = ("shapefactor", "shapesys", "staterror")
#: Stands for no upper bound where a file must give one.
FAR = 1e6

# pyhf stops factors at 10. Nobody chose that for their analysis, so it is left out.
DEFAULTS = {  # init, lower, upper, constraint, auxdata, width
    "histosys": (0.0, -5.0, 5.0, Constraint.NORMAL, 0.0, 1.0),
    "lumi": (1.0, 0.0, np.inf, Constraint.NORMAL, 1.0, 1.0),
    "normfactor": (1.0, 0.0, np.inf, Constraint.NONE, 0.0, 0.0),
    "normsys": (0.0, -5.0, 5.0, Constraint.NORMAL, 0.0, 1.0),
    "shapefactor": (1.0, 0.0, np.inf, Constraint.NONE, 0.0, 0.0),
    "shapesys": (1.0, 1e-10, np.inf, Constraint.POISSON, 1.0, 1.0),
    "staterror": (1.0, 1e-10, np.inf, Constraint.NORMAL, 1.0, 1.0),
}


@dataclass(frozen=True, slots=True)
class ParameterSets:
    """The parameters, grouped by modifier name."""

    parameters: Parameters
    first: dict[str, int]
    size: dict[str, int]
    first_in_channel: dict[tuple[str, str], int]  # of each per-bin name and channel


def parameter_sets(samples: Sequence[Sample], findings: Findings) -> ParameterSets:
    """Number the parameters of samples that are sorted by channel and name."""
    kinds = _kinds(samples, findings)
    carriers: dict[str, dict[str, list[Sample]]] = defaultdict(lambda: defaultdict(list))
    for sample in samples:
        for kind in PER_BIN:
            for name in sample.modifiers[kind]:
                if kinds[name] == kind:
                    carriers[name][sample.channel].append(sample)

    first, size, first_in_channel = {}, dict.fromkeys(kinds, 1), {}
    total = 0
    for name, kind in kinds.items():
        first[name] = total
        if kind in PER_BIN:
            _check_sharing(name, kind, carriers[name], findings)
            size[name] = 0
            for channel, found in carriers[name].items():
                offset = size[name] if kind == "staterror" else 0
                first_in_channel[name, channel] = total + offset
                size[name] = max(size[name], offset + found[0].nominal.size)
        total += size[name]
    Limit.PARAMETERS.enforce(total, findings.file)

    labels: list[str] = []
    for name, kind in kinds.items():
        labels += [f"{name}[{index}]" for index in range(size[name])] if kind in PER_BIN else [name]
    kind_index = np.repeat([KINDS.index(kind) for kind in kinds.values()], list(size.values())).astype(int)
    defaults = np.array([DEFAULTS[kind] for kind in KINDS])[kind_index]
    inits, lower, upper, constraint, auxdata, width = defaults.T.copy()
    parameters = Parameters(
        names=tuple(labels),
        kinds=tuple(map(KINDS.__getitem__, kind_index.tolist())),
        inits=inits,
        lower=lower,
        upper=upper,
        has_written_bounds=np.zeros(total, dtype=bool),
        fixed=np.zeros(total, dtype=bool),
        constraint=constraint.astype(np.int64),
        auxdata=auxdata,
        width=width,
    )
    sets = ParameterSets(parameters, first, size, first_in_channel)
    _set_widths(sets, carriers, findings)
    return sets


def _kinds(samples: Sequence[Sample], findings: Findings) -> dict[str, str]:
    """Return the type of each name, in the order of the parameters."""
    kinds: dict[str, str] = {}
    for kind in KINDS:
        used = dict.fromkeys(chain.from_iterable(sample.modifiers[kind] for sample in samples))
        for name in sorted(used) if kind == "staterror" else used:
            earlier = kinds.setdefault(name, kind)
            if earlier != kind and (earlier, kind) != ("histosys", "normsys"):
                user = next(sample for sample in samples if name in sample.modifiers[kind])
                findings.error(
                    f"the name is used for a {kind} here and for a {earlier} too",
                    "Rename one: only a normsys and a histosys can share a parameter.",
                    channel=user.channel,
                    sample=user.name,
                    modifier=name,
                )
    return kinds


def _check_sharing(name: str, kind: str, carriers: dict[str, list[Sample]], findings: Findings) -> None:
    groups = carriers.values()
    if kind == "shapesys" and sum(map(len, groups)) > 1:
        users = [f"'{sample.name}' in '{sample.channel}'" for sample in chain(*groups)]
        remedy = "Give each its own name, or use a staterror to share one factor within a channel."
        findings.error(f"a shapesys belongs to one sample, but is on {some(users)}", remedy, modifier=name)
    elif kind == "shapefactor" and len({found[0].nominal.size for found in groups}) > 1:
        sizes = [f"'{channel}' has {found[0].nominal.size}" for channel, found in carriers.items()]
        message = f"the shapefactor is shared by channels with different numbers of bins ({some(sizes)})"
        findings.error(message, "Give it one name per channel, or use the same binning.", modifier=name)
    elif kind == "staterror" and len({tuple(sample.name for sample in found) for found in groups}) > 1:
        message = f"the staterror is on different samples in the channels {some(list(carriers))}"
        findings.error(message, "Give it one name per channel.", modifier=name)


def _set_widths(
    sets: ParameterSets, carriers: dict[str, dict[str, list[Sample]]], findings: Findings
) -> None:
    """Work out the constraints of shapesys and staterror. A bin without one has its factor fixed."""
    parameters = sets.parameters
    yields, variances = np.zeros((2, len(parameters.names)))
    negative = np.zeros(yields.size, dtype=bool)
    for (name, channel), start in sets.first_in_channel.items():
        if parameters.kinds[start] != "shapefactor":
            for sample in carriers[name][channel]:
                bins = slice(start, start + sample.nominal.size)
                yields[bins] += sample.nominal
                variances[bins] += sample.errors[name] ** 2
                negative[bins] |= sample.errors[name] < 0
    kinds = np.array(parameters.kinds, dtype=object)
    is_shapesys, is_staterror = kinds == "shapesys", kinds == "staterror"
    usable = (yields > 0) & (variances > 0) & ~(negative & is_shapesys)
    parameters.fixed[:] = (is_shapesys | is_staterror) & ~usable
    poisson, normal = is_shapesys & usable, is_staterror & usable
    parameters.width[poisson] = parameters.auxdata[poisson] = yields[poisson] ** 2 / variances[poisson]
    parameters.width[normal] = np.sqrt(variances[normal]) / yields[normal]

    if lost := [parameters.names[index] for index in np.flatnonzero(parameters.fixed & (variances > 0))]:
        findings.notice(
            f"the uncertainty {some(lost)} has no effect, because the format fixes a per-bin factor "
            "where the yield is zero or negative",
            "To keep such an uncertainty, write it as a histosys that moves only that bin.",
        )
