"""A blind window within a channel, as a blind channel of its own beside the sidebands."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from limitflow.foundation.arrays import Bools, Floats, Ints
from limitflow.foundation.errors import InputError
from limitflow.model.modifiers import Modifier
from limitflow.model.specification import WINDOW, Channel, Parameter, Sample


def window_bins(channel: str, window: tuple[float, float], axes: Sequence[Floats]) -> Bools:
    """Mark the bins that reach into the window."""
    edges = axes[0]
    slack = 1e-6 * np.diff(edges)
    inside = (edges[1:] > window[0] + slack) & (edges[:-1] < window[1] - slack)
    if len(axes) > 1 or inside.all() or not inside.any():
        raise InputError(
            f"channels.{channel}.blind: a window needs one axis, with bins inside and outside it. "
            "Correct the range, or write `blind: true`."
        )
    return inside


class WindowPart:
    """The sidebands, or the window. What has a value for each bin gets a name of its own in the window."""

    def __init__(self, bins: Bools, *, is_window: bool) -> None:
        self.bins: Ints = np.flatnonzero(bins)
        self.suffix = WINDOW * is_window

    def channel(self, whole: Channel) -> Channel:
        assert whole.binning is not None
        binning = replace(whole.binning, kept=tuple(self.bins.tolist()))
        samples, observed = list(map(self.sample, whole.samples)), self._cut(whole.observed)
        part = replace(
            whole, name=whole.name + self.suffix, samples=samples, observed=observed, binning=binning
        )
        return part.blinded() if self.suffix else part

    def sample(self, whole: Sample) -> Sample:
        return replace(
            whole, nominal=self._cut(whole.nominal), modifiers=list(map(self._modifier, whole.modifiers))
        )

    def _modifier(self, whole: Modifier) -> Modifier:
        arrays = {own.name: getattr(whole, own.name) for own in fields(whole)}
        changes = {key: self._cut(value) for key, value in arrays.items() if np.ndim(value)}
        return replace(whole, name=whole.name + self.suffix * whole.is_per_bin, **changes)

    def settings(self, samples: Sequence[Sample], whole: Mapping[str, Parameter]) -> dict[str, Parameter]:
        """Return the settings of the per-bin formulas on these samples."""
        names = {own.name for sample in samples for own in sample.modifiers if own.is_per_bin} & whole.keys()
        return {name + self.suffix: self._setting(whole[name]) for name in sorted(names)}

    def _setting(self, whole: Parameter) -> Parameter:
        if whole.edges is not None:
            return replace(whole, bins=self.bins.tolist())
        return replace(whole, formula=[whole.formulas[index] for index in self.bins])

    def _cut(self, values: Any) -> Any:
        return np.asarray(values)[self.bins]
