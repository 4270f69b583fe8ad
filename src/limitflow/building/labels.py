"""Matching the bins of one channel's histograms by their labels.

ROOT gives labels to bins in the order in which events first show them. So two samples can have the same
categories in other bins, and a sample lacks those that none of its events falls into.
"""

from dataclasses import replace

import numpy as np

from limitflow.formats.root.histogram_files import Histogram
from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import InputError


class MoreLabels(Exception):
    """A histogram has labels that the earlier ones lack, so the channel must be read again."""


class ChannelBins:
    """The bins of one channel: those of the first histogram that has the most labels."""

    def __init__(self, first: Histogram) -> None:
        self.reference = first
        self._reordered: Histogram | None = None
        self._unlabelled: Histogram | None = None
        self._misfit: Histogram | None = None  # a later histogram may have its labels too

    def aligned(self, histogram: Histogram) -> Histogram:
        """Return the histogram in the channel's bins."""
        if histogram.contents.ndim == self.reference.contents.ndim:
            pairs = list(zip(histogram.bin_labels, self.reference.bin_labels, strict=True))
            named = [({*filter(None, own or ())}, {*filter(None, usual or ())}) for own, usual in pairs]
            if all(own >= usual for own, usual in named) and any(own > usual for own, usual in named):
                self.reference, self._misfit = histogram, None
                raise MoreLabels
            if any(usual and own - usual for own, usual in named):
                self._misfit = self._misfit or histogram
                return self.reference
            for axis, (own, usual) in enumerate(pairs):
                if own and usual and own != usual:
                    histogram = self._reordered = self._in_order(histogram, axis, own, usual)
                elif usual and not own:
                    self._unlabelled = histogram
        if self._reordered and self._unlabelled:
            raise InputError(
                f"{self._unlabelled.origin} has no bin labels, and {self._reordered.origin} has them in "
                f"another order than {self.reference.origin}. Label the bins of all histograms."
            )
        histogram.check_same_bins(self.reference)
        return histogram

    def check_complete(self) -> None:
        """Call this once all histograms are read: until then, one with unknown labels is passed over."""
        if self._misfit:
            self._misfit.check_same_bins(self.reference)

    def _in_order(self, histogram: Histogram, axis: int, own: list[str], usual: list[str]) -> Histogram:
        """Move each labelled bin to its place. Bins without a label keep their order."""
        sources, targets = ([i for i, label in enumerate(labels) if not label] for labels in (own, usual))
        has_all = {*own} - {""} == {*usual} - {""} and len(own) == len(usual)
        places = dict(zip(sources, targets, strict=True)) if has_all and len(sources) == len(targets) else {}
        places |= {i: usual.index(label) for i, label in enumerate(own) if label and label in usual}
        left_over = [i for i in range(len(own)) if i not in places]
        is_lost = any(own[i] or histogram.contents.take(i + 1, axis).any() for i in left_over)
        if (
            is_lost
            or len(set(places.values())) < len(places)
            or len({*usual} - {""}) + len(targets) < len(usual)
        ):
            histogram.check_same_bins(self.reference)  # which says what differs

        def moved(values: Floats) -> Floats:
            old = np.moveaxis(values, axis, 0)
            new = np.zeros((len(usual) + 2, *old.shape[1:]))
            new[[0, -1, *(place + 1 for place in places.values())]] = old[[0, -1, *(i + 1 for i in places)]]
            return np.moveaxis(new, 0, axis)

        return replace(
            histogram,
            contents=moved(histogram.contents),
            sumw2=None if histogram.sumw2 is None else moved(histogram.sumw2),
            edges=(*histogram.edges[:axis], self.reference.edges[axis], *histogram.edges[axis + 1 :]),
            bin_labels=(*histogram.bin_labels[:axis], usual, *histogram.bin_labels[axis + 1 :]),
        )
