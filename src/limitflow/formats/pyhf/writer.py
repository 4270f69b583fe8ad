"""A `Specification` as a pyhf workspace, with additions if it needs any."""

from collections.abc import Callable
from dataclasses import asdict
from math import isfinite
from typing import Any

import numpy as np

from limitflow.formats.pyhf import additions
from limitflow.formats.pyhf.documents import Workspace
from limitflow.formats.pyhf.reader import BLIND_MARK
from limitflow.model.modifiers import BinUncertainty, Histosys, McStatistics, Modifier, Normsys
from limitflow.model.sample_arrays import Morphing
from limitflow.model.specification import Parameter, Poi, Sample, Specification


def write_workspace(
    model: Specification, write: Callable[[Sample], dict[str, Any]] | None = None
) -> Workspace:
    """Return the workspace that a model was read from, or else write one. `write` may cache samples."""
    if model.source is not None:
        return model.source
    settings = [_setting(name, own) for name, own in model.parameters.items()]
    settings += [{"name": BLIND_MARK + name} for name in model.blind]
    config: dict[str, Any] = {"poi": model.pois[0].name if model.pois else "", "parameters": settings}
    if not _has_plain_poi(model):
        config["pois"] = list(map(asdict, model.pois))
    scaling, is_extended = model.following(poi.name for poi in model.pois), not is_plain(model)

    def entry(sample: Sample) -> dict[str, Any]:
        written = (write or write_sample)(sample)
        is_implied = sample.is_signal != scaling.isdisjoint(sample.factors)
        return written | {"signal": sample.is_signal} if is_extended and not is_implied else written

    return {
        "version": additions.VERSION if is_extended else "1.0.0",
        "measurements": [{"name": model.name, "config": config}],
        "observations": [{"name": own.name, "data": _plain(own.observed)} for own in model.channels],
        "channels": [{"name": own.name, "samples": list(map(entry, own.samples))} for own in model.channels],
    }


def is_plain(model: Specification) -> bool:
    """Say whether pyhf can express the model."""
    settings = (_setting("", own) for own in model.parameters.values())
    return (
        _has_plain_poi(model)
        and not any("constraint" in own or "formula" in own or _is_unbounded(own) for own in settings)
        and all(own.morphing == Morphing() and all(map(_is_plain, own.modifiers)) for own in model.samples)
    )


def _has_plain_poi(model: Specification) -> bool:
    return list(model.pois) == [Poi(poi.name) for poi in model.pois[:1]]


def _is_unbounded(setting: dict[str, Any]) -> bool:
    return any(None in pair for pair in setting.get("bounds", ()))


def _is_plain(modifier: Modifier) -> bool:
    match modifier:
        case Normsys():
            return not modifier.is_lognormal
        case Histosys():
            return modifier.width == 1.0
    return not isinstance(modifier, McStatistics)


def _setting(name: str, own: Parameter) -> dict[str, Any]:
    given = {key: value for key, value in vars(own).items() if value is not None and "constrain" not in key}
    entry = {"name": name, **{key: _plain(value) for key, value in given.items()}}
    if own.bounds is not None:
        entry["bounds"] = [[end if isfinite(end) else None for end in pair] for pair in entry["bounds"]]
    if own.constraint or not own.is_constrained:
        entry["constraint"] = own.constraint.name if own.constraint else additions.NO_CONSTRAINT
    return entry


def write_sample(sample: Sample) -> dict[str, Any]:
    entry = {"name": sample.name, "data": _plain(sample.nominal)}
    floor, keeps_total, is_logarithmic = sample.morphing
    entry |= {} if floor is None else {"floor": float(floor)}
    entry |= {
        key: True for key, is_so in (("keeps_total", keeps_total), ("logarithmic", is_logarithmic)) if is_so
    }
    return entry | {"modifiers": list(map(_modifier, sample.modifiers))}


def _modifier(modifier: Modifier) -> dict[str, Any]:
    kind = modifier.kind
    data: Any = None
    match modifier:
        case Normsys():
            kind = "lognormal" if modifier.is_lognormal else kind
            data = {"hi": float(modifier.up), "lo": float(modifier.down)}
        case Histosys():
            data = {"hi_data": _plain(modifier.up), "lo_data": _plain(modifier.down)}
            data |= {} if modifier.width == 1.0 else {"width": modifier.width}
        case McStatistics():
            data = {"errors": _plain(modifier.errors), "terms": list(map(str, modifier.terms))}
        case BinUncertainty():
            data = _plain(modifier.errors)
    return {"name": modifier.name, "type": kind, "data": data}


def _plain(values: Any) -> Any:
    return np.asarray(values).tolist()
