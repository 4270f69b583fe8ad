"""The answers at every signal point, as results.json holds them.

These records mirror the results of `inference`, so that drawing needs no engine.
"""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from limitflow.workspace.study import Binning


class Banded(BaseModel):
    """An observed value and the five expected ones, from -2 sigma to +2 sigma."""

    observed: float | None = None
    expected: tuple[float | None, ...] | None = None
    observed_error: float | None = None
    expected_error: tuple[float | None, ...] | None = None
    is_bound: bool | None = None  # the observed value is only an upper bound
    calculator: str
    asymptotic: float | None = None  # what the formulae give, beside a result from toys
    asymptotic_expected: tuple[float | None, ...] | None = None
    active_bounds: tuple[str, ...] = ()

    @property
    def by_formulae(self) -> tuple[float | None, float | None]:
        """The observed and the median expected value by the asymptotic formulae."""
        if self.calculator == "asymptotic":
            return self.observed, self.expected[2] if self.expected else None
        return self.asymptotic, self.asymptotic_expected[2] if self.asymptotic_expected else None


class CLs(Banded):
    mu: float = 1.0
    expected_clsb: float | None = None


class Limit(Banded):
    poi: str = "mu"
    cl: float = 0.95
    method: str = "cls"


class Significance(BaseModel):
    p0: float | None = None
    z: float | None = None
    expected_z: float | None = None
    expected_p0: float | None = None
    observed_error: float | None = None
    is_bound: bool | None = None
    calculator: str


class CrossSection(BaseModel):
    value: float
    uncertainty: float | None = None


class Published(BaseModel):
    observed: float | None = None
    expected: float | None = None
    as_cross_section: bool


class Compared(NamedTuple):
    kind: str  # Observed or Expected
    ours: float
    published: float
    asymptotic: float | None  # by the formulae, which papers mostly use, if ours is from toys


class Answers(BaseModel):
    status: Literal["ok", "no signal", "failed"] = "ok"
    message: str | None = None
    region: str | None = None
    cls: CLs | None = None
    limit: Limit | None = None
    significance: Significance | None = None

    @property
    def limits(self) -> tuple[float | None, float | None]:
        """The observed and the median expected limit."""
        if not self.limit:
            return None, None
        return self.limit.observed, self.limit.expected[2] if self.limit.expected else None


class Point(Answers):
    point: str
    values: dict[str, float | str] = {}
    cls_up: float | None = None  # the observed CLs with the signal cross section moved by one sigma
    cls_down: float | None = None
    cross_section: CrossSection | None = None
    published: Published | None = None
    regions: dict[str, Answers] = {}
    what_if: dict[str, Answers] = {}

    def supposing(self, what_if: str) -> "Point":
        """Return the point with the answers of a what-if in place of its own."""
        return self.model_copy(update=dict(self.what_if.get(what_if, Answers(status="failed"))))

    def beside_published(self) -> list[Compared]:
        """Return each kind of limit that both we and the paper have."""
        if not (self.published and self.limit):
            return []
        scale = 1.0
        if self.published.as_cross_section:
            if not self.cross_section:
                return []
            scale = self.cross_section.value
        published = (self.published.observed, self.published.expected)
        formulae = (None, None) if self.limit.calculator == "asymptotic" else self.limit.by_formulae
        rows = zip(("Observed", "Expected"), self.limits, published, formulae, strict=True)
        return [
            Compared(kind, scale * ours, theirs, asymptotic and scale * asymptotic)
            for kind, ours, theirs, asymptotic in rows
            if ours and theirs
        ]


class Summary(BaseModel):
    analysis: str = ""
    axes: tuple[str, ...] = ()
    points: tuple[Point, ...]
    cl: float = 0.95
    blind: tuple[str, ...] = ()
    regions: tuple[str, ...] = ()
    cross_section_unit: str | None = None
    binning: dict[str, Binning] = {}
    notes: tuple[str, ...] = ()
    changes: tuple[dict[str, Any], ...] = ()
    provenance: dict[str, Any] = {}

    @property
    def poi(self) -> str:
        return next((point.limit.poi for point in self.points if point.limit), "mu")

    @property
    def mu(self) -> float:
        """The value of the POI that CLs tests."""
        return next((point.cls.mu for point in self.points if point.cls), 1.0)

    @property
    def level(self) -> str:
        """Such as `95% CL`."""
        credible = any(point.limit and point.limit.method == "bayes" for point in self.points)
        return f"{100 * self.cl:.4g}% {'credibility' if credible else 'CL'}"

    @property
    def what_ifs(self) -> list[str]:
        return list(dict.fromkeys(name for point in self.points for name in point.what_if))


class GlobalSignificance(BaseModel):
    most_significant: str | None = None
    local_z: float
    global_p: float
    global_p_error: float
    global_z: float
    is_bound: bool
    trials_factor: float
    toys: int

    def __str__(self) -> str:
        if self.is_bound:
            return f"p < {self.global_p:.2g} (> {self.global_z:.1f}σ)"
        return f"p = {self.global_p:.2g} ({self.global_z:.1f}σ)"


def read_global_significance(document: Mapping[str, Any] | None) -> GlobalSignificance | None:
    result = (document or {}).get("result")
    return GlobalSignificance.model_validate(result) if result else None
