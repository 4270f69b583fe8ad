"""A channel with all its bins added up."""

from dataclasses import replace

import numpy as np

from limitflow.foundation.errors import InputError
from limitflow.model.edits import without_settings
from limitflow.model.modifiers import BinUncertainty, Histosys, McStatistics, McTerm, Modifier
from limitflow.model.specification import Sample, Specification


def with_one_bin(model: Specification, name: str) -> Specification:
    (channel,) = (own for own in model.channels if own.name == name)
    assert channel.observed is not None
    if len(channel.observed) == 1:
        return model
    samples = [_merged(sample, name) for sample in channel.samples]
    merged = replace(channel, samples=samples, observed=[float(np.sum(channel.observed))], binning=None)
    edited = model.with_channels([name], lambda _: merged)
    return without_settings(edited, model.modifiers().keys() - edited.modifiers().keys())


def _merged(sample: Sample, channel: str) -> Sample:
    modifiers: list[Modifier] = []
    for own in sample.modifiers:
        if isinstance(own, Histosys):
            if not sample.morphing.keeps_total:
                modifiers.append(replace(own, up=[np.sum(own.up)], down=[np.sum(own.down)]))
        elif isinstance(own, BinUncertainty):  # a new name, since other channels may have the old one
            summed = replace(
                own, name=f"{own.name} in all of {channel}", errors=[float(np.linalg.norm(own.errors))]
            )
            modifiers.append(
                replace(summed, terms=[McTerm.SHARED]) if isinstance(summed, McStatistics) else summed
            )
        elif own.is_per_bin:
            raise InputError(
                f"'{own.name}' has a factor for each bin of '{channel}'. Give the channel one bin."
            )
        else:
            modifiers.append(own)
    morphing = sample.morphing._replace(keeps_total=False, is_logarithmic=False)
    return replace(sample, nominal=[float(np.sum(sample.nominal))], modifiers=modifiers, morphing=morphing)
