"""What the result of a test says about its toys."""

from dataclasses import dataclass, field
from math import inf
from typing import Any

from limitflow.engine.model import Model
from limitflow.inference.pool import Sample
from limitflow.inference.toys import report_failures
from limitflow.results import OPTIONAL, Fitted, Rows


@dataclass(frozen=True, repr=False, kw_only=True)
class TestResult(Fitted):
    """All but `calculator` are None, and absent from the JSON, for an asymptotic result."""

    __test__ = False  # not for pytest

    calculator: str
    observed_error: float | None = field(default=None, metadata=OPTIONAL)  # Monte Carlo
    toys: int | None = field(default=None, metadata=OPTIONAL)  # per hypothesis
    precision_reached: bool | None = field(default=None, metadata=OPTIONAL)  # None if `toys` was given
    failed_toys: int | None = field(default=None, metadata=OPTIONAL)
    failed_data: list[list[float]] | None = field(default=None, metadata=OPTIONAL)
    asymptotic: float | None = field(default=None, metadata=OPTIONAL)  # the observed value by the formulae

    def to_dict(self) -> dict[str, Any]:
        record = super().to_dict()
        shared = {key: record.pop(key) for key in TestResult.__dataclass_fields__ if key in record}
        return record | shared

    def rows(self) -> Rows:
        hidden = ("failed_data", "precision_reached" * (self.precision_reached is True))
        return [row for row in super().rows() if row[0] not in hidden]


def toy_fields(
    model: Model, sample: Sample, precise: bool | None, error: float, asymptotic: float
) -> dict[str, Any]:
    return {
        "calculator": "toys",
        "observed_error": unless_blind(model, error),
        "toys": sample.toys,
        "precision_reached": precise,
        "failed_toys": len(sample.failed_data),
        "failed_data": report_failures(model, sample.failed_data, 2 * sample.toys),
        "asymptotic": unless_blind(model, asymptotic),
    }


def unless_blind(model: Model, observed: float) -> float | None:
    return None if model.blind or observed == inf else float(observed)
