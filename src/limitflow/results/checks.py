"""The results of checking, verifying and converting a model."""

from typing import Any

from limitflow.foundation.problems import Problem, some
from limitflow.results.base import Fitted, Result, Rows, optional, show


class Check(Result):
    """`problems` stand in the way of a result. `notices` do not. Each is listed for its first point only."""

    ok: bool
    points: int
    problems: list[Problem]
    notices: list[Problem]

    @property
    def exit_status(self) -> int:
        return 0 if self.ok else 2

    def rows(self) -> Rows:
        verdict = "No problems" if self.ok else f"{len(self.problems)} problem(s)"
        listed: Rows = [(entry.severity, str(entry)) for entry in (*self.problems, *self.notices)]
        return [*listed, (f"{verdict} in {self.points} model(s)." if self.points else f"{verdict}.",)]


class Comparison(Result):
    name: str
    twice_nll: float
    pyhf_twice_nll: float | None  # None if pyhf gives NaN, or cannot express the model
    difference: float | None
    agrees: bool
    floored: list[str] | None = optional()  # samples that stop at zero here
    refit_twice_nll: float | None = optional()  # None too if that fit failed


class Verification(Fitted):
    """`tolerance` is how far the two values of `twice_nll` may differ, given pyhf's round-off."""

    agrees: bool
    tolerance: float
    refit: bool
    fits: list[Comparison]
    by: str = "pyhf"  # or NumPy

    @property
    def exit_status(self) -> int:
        return 0 if self.agrees else 1

    def rows(self) -> Rows:
        columns = 6 if self.refit else 5
        rows: Rows = [("fit", "twice_nll", self.by, "difference", "agrees", f"{self.by}'s refit gains")]
        for fit in self.fits:
            gain = (
                "no result" if fit.refit_twice_nll is None else f"{fit.twice_nll - fit.refit_twice_nll:.2g}"
            )
            theirs = "NaN" if fit.difference is None else f"{fit.twice_nll + fit.difference:.6f}"
            verdict = "NO" if not fit.agrees else "but for a floor" if fit.floored else "yes"
            rows.append((fit.name, f"{fit.twice_nll:.6f}", theirs, show(fit.difference), verdict, gain))
        return [row[:columns] for row in rows]

    def remarks(self) -> list[str]:
        floors = [
            f"In the fit '{fit.name}', limitflow stops {some(fit.floored)} at zero and pyhf does not. "
            + ("The two agree on all else." if fit.agrees else "That is not all that differs.")
            for fit in self.fits
            if fit.floored
        ]
        return [*floors, *super().remarks()]


class Converted(Result):
    to: str
    files: tuple[str, ...]  # those written, the main one first
    notes: tuple[str, ...]  # what the format changes or cannot hold
    document: dict[str, Any] | None = optional()  # the JSON of pyhf and hs3

    def rows(self) -> Rows:
        return [("to", self.to), *(("wrote", file) for file in self.files)]
