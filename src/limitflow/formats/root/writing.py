"""Writing one-dimensional histograms to a ROOT file."""

from collections.abc import Mapping
from pathlib import Path
from typing import TypeAlias

import numpy as np
import uproot
from uproot.writing.identify import to_TAxis, to_TH1x

from limitflow.foundation.arrays import Floats
from limitflow.foundation.files import replacing

#: The edges, the values and the variances, with or without the underflow and the overflow.
Contents: TypeAlias = tuple[Floats, Floats, Floats]


def write_histograms(path: Path, histograms: Mapping[str, Contents], title: str = "") -> None:
    """Write a TH1D for each `folder/name`."""
    converted = {}
    for name, (edges, values, variances) in histograms.items():
        has_flow = values.size > edges.size
        contents, squares = (own if has_flow else np.pad(own, 1) for own in (values, variances))
        values, variances = contents[1:-1], squares[1:-1]
        centres, total = (edges[:-1] + edges[1:]) / 2, values.sum()
        converted[name] = to_TH1x(
            fName=None,
            fTitle=title,
            data=contents,
            fEntries=total,
            fTsumw=total,
            fTsumw2=variances.sum(),
            fTsumwx=values @ centres,
            fTsumwx2=values @ centres**2,
            fSumw2=squares,
            fXaxis=to_TAxis("xaxis", "", len(values), edges[0], edges[-1], edges),
        )
    with replacing(path) as draft, uproot.recreate(draft) as file:
        file.update(converted)
