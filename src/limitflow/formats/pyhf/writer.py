"""A `Specification` as a pyhf workspace."""

from collections.abc import Callable
from typing import Any

import numpy as np

from limitflow.formats.pyhf.documents import Workspace
from limitflow.formats.pyhf.reader import BLIND_MARK
from limitflow.foundation.errors import InputError
from limitflow.model.modifiers import BinUncertainty, Histosys, Modifier, Normsys
from limitflow.model.specification import Poi, Sample, Specification


def write_workspace(
    model: Specification, write: Callable[[Sample], dict[str, Any]] | None = None
) -> Workspace:
    """Return the workspace that a model was read from, or else write one. `write` may cache samples."""
    if model.source is not None:
        return model.source
    poi = model.pois[0].name if model.pois else ""
    if list(model.pois) not in ([], [Poi(poi)]) or any(own.constraint for own in model.parameters.values()):
        raise InputError(
            "A pyhf workspace has one POI, tested at 0 and 1, and its modifiers' own constraints."
        )
    settings = [
        {"name": name, **{key: _plain(value) for key, value in vars(own).items() if value is not None}}
        for name, own in model.parameters.items()
    ]
    settings += [{"name": BLIND_MARK + name} for name in model.blind]
    return {
        "version": "1.0.0",
        "measurements": [{"name": model.name, "config": {"poi": poi, "parameters": settings}}],
        "observations": [{"name": own.name, "data": _plain(own.observed)} for own in model.channels],
        "channels": [
            {"name": own.name, "samples": list(map(write or write_sample, own.samples))}
            for own in model.channels
        ],
    }


def write_sample(sample: Sample) -> dict[str, Any]:
    modifiers = [{"name": own.name, "type": own.kind, "data": _data(own)} for own in sample.modifiers]
    return {"name": sample.name, "data": _plain(sample.nominal), "modifiers": modifiers}


def _data(modifier: Modifier) -> Any:
    match modifier:
        case Normsys():
            return {"hi": float(modifier.up), "lo": float(modifier.down)}
        case Histosys():
            return {"hi_data": _plain(modifier.up), "lo_data": _plain(modifier.down)}
        case BinUncertainty():
            return _plain(modifier.errors)
    return None


def _plain(values: Any) -> Any:
    return np.asarray(values).tolist()
