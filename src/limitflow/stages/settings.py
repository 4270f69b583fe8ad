"""The top level of analysis.yaml. The histogram sections, `what_if` and `plots` have their own modules."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from limitflow.inference.options import MAX_TOYS
from limitflow.inputs.histograms.quantities import Masses
from limitflow.inputs.what_if import WhatIf
from limitflow.inputs.yaml_files import OneOrMore, Section, problem_at
from limitflow.present.settings import PlotSettings

VERSION = 1
MOST_JOBS = 10_000


def _from_percent(given: Any) -> Any:
    return float(given[:-1]) / 100 if isinstance(given, str) and given.endswith("%") else given


def folder_name(name: str) -> str:
    """Return `name` if it can name a folder, for Snakemake too."""
    if not re.fullmatch(r"(?![. -])[^/\\{}\x00-\x1f]{1,80}(?<! )", name):
        raise ValueError("this names folders. Use up to 80 characters, no / \\ { }, and start with a letter.")
    return name


Fraction = Annotated[float, BeforeValidator(_from_percent), Field(gt=0, lt=1)]
Toys = Annotated[int, Field(ge=10, le=MAX_TOYS)]
Prior = Literal["flat", "sqrt", "jeffreys"]
Parameters = Annotated[OneOrMore[str], Field(min_length=1, max_length=2)]


class Options(Section):
    """Keywords of one Python function. What is left out takes the function's own default."""

    toys: Toys | None = None

    def keywords(self) -> dict[str, Any]:
        return self.model_dump(exclude={"names"}, exclude_none=True)


class LookElsewhere(Section):
    toys: NonNegativeInt = 1000


class Inference(Section):
    calculator: Literal["auto", "asymptotic", "toys"] = "auto"
    method: Literal["cls", "clsb", "pcl", "bayes", "hybrid"] = "cls"
    test_stat: Literal["qtilde", "q"] = "qtilde"
    cl: Fraction = 0.95
    asimov: Literal["post-fit", "pre-fit"] = "post-fit"
    toys: Toys | None = None
    toys_at: OneOrMore[str] = Field(default=[])
    precision: Fraction | None = None
    seed: NonNegativeInt = 0
    prior: Prior | None = None
    min_power: Fraction | None = None
    look_elsewhere: LookElsewhere = Field(default_factory=LookElsewhere)

    @model_validator(mode="after")
    def _check_method(self) -> Self:
        for key, method in (("prior", "bayes"), ("min_power", "pcl")):
            if getattr(self, key) is not None and self.method != method:
                raise problem_at((key,), f"this belongs to `method: {method}`. Set that, or remove it.")
        if self.method == "hybrid" and self.calculator == "asymptotic":
            raise problem_at(("calculator",), "the hybrid method needs toys. Write `auto` or `toys`.")
        return self


class Jobs(Section):
    points: int = Field(default=2, ge=1, le=MOST_JOBS)
    toys: int = Field(default=0, ge=0, le=MOST_JOBS)  # none: the jobs of the points throw their own


class CrossSections(Section):
    file: str | None = None
    scale: PositiveFloat = 1.0
    uncertainty: Fraction | None = None  # relative; replaces the table's

    @model_validator(mode="before")
    @classmethod
    def _file_alone(cls, given: Any) -> Any:
        return {"file": given} if isinstance(given, str) else given


class Construction(Options):
    cl: Fraction | None = None
    nuisances: Literal["auto", "plug-in", "berger-boos", "supremum"] | None = None
    beta: Fraction | None = None


class Interval(Construction):
    method: Literal["auto", "minos", "feldman-cousins", "bayes"] | None = None
    prior: Prior | None = None


class Region(Construction):
    names: Parameters
    method: Literal["likelihood", "feldman-cousins"] | None = None


class Coverage(Construction):
    method: (
        Literal["minos", "feldman-cousins", "bayes", "cls", "clsb", "pcl", "hybrid", "bayes-limit"] | None
    ) = None
    prior: Prior | None = None
    mus: OneOrMore[float] | None = None
    true: dict[str, OneOrMore[float]] | None = None
    inner_toys: Toys | None = None


class Ensemble(Options):
    mus: OneOrMore[float] | None = None
    configurations: Literal["bracket", "random"] | None = None
    vary: OneOrMore[str] | None = None
    width: PositiveFloat | None = None
    draws: PositiveInt | None = None


class Diagnostics(Section):
    points: OneOrMore[str] | None = None  # None: the largest excess
    verify: NonNegativeInt = 3
    scans: OneOrMore[Parameters] = Field(default=[])
    regions: OneOrMore[Region] = Field(default=[])
    groups: dict[str, OneOrMore[str]] = Field(default={})
    injection: OneOrMore[NonNegativeFloat] | None = None
    gof_toys: Toys | None = None
    interval: Interval | None = None
    coverage: Coverage | None = None
    ensemble: Ensemble | None = None

    @field_validator("interval", "coverage", "ensemble", mode="before")
    @classmethod
    def _switch(cls, given: Any) -> Any:
        """A key without options, or `true`, asks for the defaults."""
        return {} if given is None or given is True else None if given is False else given


class Settings(Section):
    """What every analysis has."""

    version: int = VERSION
    name: Annotated[str, AfterValidator(folder_name)] | None = None
    blind: OneOrMore[str] = Field(default=[])
    inference: Inference = Field(default_factory=Inference)
    jobs: Jobs = Field(default_factory=Jobs)
    what_if: dict[str, WhatIf] = Field(default={})
    cross_sections: CrossSections = Field(default_factory=CrossSections)
    published: str | None = None
    inspire: NonNegativeInt = 0
    diagnostics: Diagnostics = Field(default_factory=Diagnostics)
    plots: PlotSettings = Field(default_factory=PlotSettings)

    @field_validator("version")
    @classmethod
    def _known_version(cls, version: int) -> int:
        if version != VERSION:
            raise ValueError(f"this limitflow reads version {VERSION}. Write that, or upgrade limitflow.")
        return version


class ModelSource(Section):
    """An existing model, in place of the histogram sections."""

    model: str
    patches: OneOrMore[str] = Field(default=[])
    points: OneOrMore[str] = Field(default=[])
    regions: OneOrMore[str] = Field(default=[])
    axes: OneOrMore[str] = Field(default=[])
    measurement: str | None = None
    poi: str | None = None
    masses: Masses = Field(default=[])
    drop: OneOrMore[str] = Field(default=[])
    rates_from_histograms: bool = False
    keywords: dict[str, str] = Field(default={})
