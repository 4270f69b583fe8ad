"""The results of a whole analysis, as the JSON files under results/ hold them."""

from dataclasses import field, replace
from typing import Any, Literal, NamedTuple, Self

from limitflow.model.specification import Binning
from limitflow.results.base import Result, optional
from limitflow.results.diagnostics import (
    Correlations,
    Findings,
    GoodnessOfFit,
    Impacts,
    Injection,
    PerChannel,
    Pulls,
)
from limitflow.results.fits import (
    Bias,
    Bracket,
    ConfidenceRegion,
    Coverage,
    EnsembleTest,
    FitResult,
    Interval,
    JointPosterior,
    Scan,
)
from limitflow.results.hypothesis_tests import (
    CLs,
    CLsCurve,
    GlobalSignificance,
    Power,
    Significance,
    ToyDistributions,
    UpperLimit,
    by_formulae,
)
from limitflow.results.measurements import Measurement, ModelIndependent, Parts, PoiScan
from limitflow.results.predictions import Templates, Yields


class Answers(Result):
    """The results of one model."""

    status: Literal["ok", "no signal", "failed"] = "ok"
    region: str | None = None
    message: str | None = optional()  # why it failed
    bad_input: bool | None = optional()
    limit: UpperLimit | None = None
    cls: CLs | None = None
    significance: Significance | None = None
    measurement: Measurement | None = optional()
    cls_up: float | None = optional()  # the observed CLs with the signal cross section moved by one sigma
    cls_down: float | None = optional()

    @property
    def limits(self) -> tuple[float | None, float | None]:
        """The observed and the median expected limit."""
        return (self.limit.observed, self.limit.expected[2]) if self.limit else (None, None)


class CrossSection(Result):
    value: float
    uncertainty: float | None = None


class PublishedLimits(Result):
    observed: float | None
    expected: float | None
    as_cross_section: bool


class Compared(NamedTuple):
    kind: str  # Observed or Expected
    ours: float
    published: float
    asymptotic: float | None  # by the formulae, which papers mostly use, if ours is from toys


class PointAnswers(Answers):
    """A signal point, with the answers of its best region."""

    point: str = field(kw_only=True)
    values: dict[str, float | str] = field(default_factory=dict)
    cross_section: CrossSection | None = None
    published: PublishedLimits | None = None
    regions: dict[str, Answers] = field(default_factory=dict)
    what_if: dict[str, Answers] = field(default_factory=dict)

    def supposing(self, what_if: str) -> Self:
        """Return the point with the answers of a what-if in place of its own."""
        return replace(self, **vars(self.what_if.get(what_if, Answers("failed"))))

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
        formulae = (None, None) if self.limit.calculator == "asymptotic" else by_formulae(self.limit)
        rows = zip(("Observed", "Expected"), self.limits, published, formulae, strict=True)
        return [
            Compared(kind, scale * ours, theirs, asymptotic and scale * asymptotic)
            for kind, ours, theirs, asymptotic in rows
            if ours and theirs
        ]


class Summary(Result):
    """results.json."""

    points: tuple[PointAnswers, ...]
    analysis: str = ""
    goal: str = "search"
    axes: tuple[str, ...] = ()
    regions: tuple[str, ...] = ()
    blind: tuple[str, ...] = ()
    binning: dict[str, Binning] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    notices: tuple[str, ...] = ()
    cl: float = 0.95
    cross_section_unit: str | None = None
    provenance: dict[str, Any] = field(default_factory=dict)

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


class LargestExcess(Result):
    """global_significance.json."""

    result: GlobalSignificance | None = None
    reason: str | None = optional()  # why there is none


_OfFits = (
    FitResult
    | Scan
    | ConfidenceRegion
    | Interval
    | Coverage
    | EnsembleTest
    | Bracket
    | Bias
    | Power
    | JointPosterior
    | CLsCurve
    | ToyDistributions
)
_OfDiagnostics = Findings | Pulls | Correlations | Impacts | GoodnessOfFit | Injection | PerChannel
#: No two of these have the same fields, so their JSON tells them apart.
Diagnostic = _OfFits | _OfDiagnostics | Yields | Templates | PoiScan | Parts | ModelIndependent


class Diagnosis(Result):
    """One entry of diagnostics.json."""

    results: dict[str, Diagnostic]
    skipped: dict[str, str]  # why a diagnostic gave no result
    point: str = ""
    region: str | None = None
