"""The record of what is done to the histograms, and the means to leave any of it undone."""

from collections.abc import Collection, Iterable
from enum import Enum
from typing import NamedTuple

_LISTED = 12


class Treatment(Enum):
    REBINNED = "Rebinned"
    CUT = "Restricted to a range"
    FLOW_DROPPED = "Underflow and overflow left out"
    FLOW_FOLDED = "Underflow or overflow added to the outer bins"
    EMPTY_DROPPED = "Bins without data or prediction left out"
    NEGATIVE_ZEROED = "Negative bins set to zero"
    MIRRORED = "One-sided variation mirrored"
    SYMMETRISED = "Variation symmetrised"
    SMOOTHED = "Variation smoothed"
    PART_DROPPED = "Only the rate or the shape of a variation kept"
    RATE_PRUNED = "Negligible rate pruned"
    SHAPE_PRUNED = "Negligible shape pruned"
    MC_PRUNED = "MC uncertainty below the threshold left out"


class Change(NamedTuple):
    treatment: Treatment
    subject: str  # a channel or an uncertainty


class Ledger:
    """Every treatment asks here first, so none goes unlisted and the effect of each can be measured."""

    def __init__(self, undone: Collection[Change] = ()) -> None:
        self._undone = frozenset(undone)
        self._places: dict[Change, dict[str, None]] = {}

    def allows(self, treatment: Treatment, subject: str, place: str) -> bool:
        """Record a change, unless it is to be left undone."""
        change = Change(treatment, subject)
        if change in self._undone:
            return False
        self._places.setdefault(change, {})[place] = None
        return True

    def sentences(self) -> dict[Change, str]:
        return {
            change: f"{change.treatment.value}: {change.subject} ({', '.join(places)})."
            for change, places in self._places.items()
        }


def listing(names: Iterable[str]) -> str:
    """Join names, each once, and count those past the first few."""
    distinct = list(dict.fromkeys(names))
    rest = f" and {len(distinct) - _LISTED} more" if len(distinct) > _LISTED else ""
    return ", ".join(distinct[:_LISTED]) + rest
