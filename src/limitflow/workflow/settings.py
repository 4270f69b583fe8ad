"""The top level of analysis.yaml. The histogram sections, `what_if` and `plots` have their own modules."""

import re
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    field_validator,
    model_validator,
)

import limitflow
from limitflow.building.quantities import Masses
from limitflow.foundation.options import from_percent, keywords_of
from limitflow.foundation.yaml_files import OneOrMore, Section, problem_at, section_of
from limitflow.present.settings import PlotSettings
from limitflow.study.choices import Choices
from limitflow.study.what_if import WhatIf

VERSION = 1
MOST_JOBS = 10_000


def folder_name(name: str) -> str:
    """Return `name` if it can name a folder, for Snakemake too."""
    if not re.fullmatch(r"(?![. -])[^/\\{}\x00-\x1f]{1,80}(?<! )", name):
        raise ValueError("this names folders. Use up to 80 characters, no / \\ { }, and start with a letter.")
    return name


Fraction = Annotated[float, BeforeValidator(from_percent), Field(gt=0, lt=1)]
OneOrTwo = Annotated[OneOrMore[str], Field(min_length=1, max_length=2)]

# These sections are the options of a Python function, less those that the workflow sets.
_LimitOptions: Any = section_of(limitflow.limit, ("store", "threads"))
_RegionOptions: Any = section_of(limitflow.region, ("seed", "threads"))
IntervalSection: Any = section_of(limitflow.interval, ("seed", "threads"))
CoverageSection: Any = section_of(limitflow.coverage, ("seed", "threads"))
EnsembleSection: Any = section_of(limitflow.ensemble, ("seed", "threads"))
BracketSection: Any = section_of(limitflow.bracket, ("seed", "threads"))
PowerSection: Any = section_of(limitflow.power, ("seed", "threads"))
_PosteriorOptions: Any = section_of(limitflow.posterior, ("seed", "chains_file"))
BiasSection: Any = section_of(limitflow.bias, ("seed", "threads"))
_DiagnoseOptions: Any = section_of(limitflow.diagnose, ("seed", "threads"), injected="injection")
#: The options of `load` that have a plural name in analysis.yaml.
PLURALS = {"patch": "patches", "point": "points", "region": "regions", "mass": "masses"}
#: Those that an analysis of histograms has too.
_EVERYWHERE = set(Choices._fields) - {"measurement", "poi"}
_LoadOptions: Any = section_of(limitflow.load, ("blind", "mass", *_EVERYWHERE), **PLURALS)
_ChoiceOptions: Any = section_of(limitflow.load, keywords_of(limitflow.load).keys() - _EVERYWHERE)


class LookElsewhere(Section):
    toys: NonNegativeInt = Field(default=1000, description="For the global significance. 0 turns it off.")


class Inference(_LimitOptions):
    toys_at: OneOrMore[str] = Field(default=[], description="Points that use toys whatever the calculator.")
    look_elsewhere: LookElsewhere = Field(default_factory=LookElsewhere)

    @model_validator(mode="after")
    def _check_method(self) -> Self:
        owners = {"prior": "bayes", "nuisance_prior": "bayes", "robustness": "bayes", "min_power": "pcl"}
        for key, method in owners.items():
            if key in self.model_fields_set and self.method != method:
                raise problem_at((key,), f"this belongs to `method: {method}`. Set that, or remove it.")
        if self.beta is not None and (self.nuisances != "berger-boos" or self.beta >= 1.0 - self.cl):
            raise problem_at(("beta",), "this needs `nuisances: berger-boos`, and must be below 1 - cl.")
        if self.nuisances != "plug-in" and (
            self.method in ("bayes", "hybrid") or self.calculator == "asymptotic"
        ):
            raise problem_at(
                ("nuisances",), "this needs toys, and the method cls, clsb or pcl. Set those, or remove it."
            )
        if self.method == "hybrid" and self.calculator == "asymptotic":
            raise problem_at(("calculator",), "the hybrid method needs toys. Write `auto` or `toys`.")
        return self


class Jobs(Section):
    fill: int = Field(default=2, ge=1, le=MOST_JOBS)  # they share the files of events
    points: int = Field(default=2, ge=1, le=MOST_JOBS)
    toys: int = Field(default=0, ge=0, le=MOST_JOBS)  # none: the jobs of the points throw their own


class CrossSections(Section):
    file: str | None = None
    scale: PositiveFloat = 1.0
    uncertainty: Fraction | None = None  # relative; replaces the table's
    main_key = "file"


class RegionSection(_RegionOptions):
    names: Annotated[OneOrMore[str], Field(min_length=1)]


class PosteriorSection(_PosteriorOptions):
    names: OneOrMore[str] = Field(default=[], description="By default, the POIs.")


class Diagnostics(_DiagnoseOptions):
    points: OneOrMore[str] | None = Field(default=None, description="By default, the largest excess.")
    verify: NonNegativeInt = Field(default=3, description="The number of points that pyhf checks.")
    scans: OneOrMore[OneOrTwo] = Field(default=[])
    regions: OneOrMore[RegionSection] = Field(default=[])
    model_independent: OneOrMore[str] = Field(default=[], description="Channels that get such limits.")
    interval: IntervalSection | None = None
    coverage: CoverageSection | None = None
    ensemble: EnsembleSection | None = None
    bracket: BracketSection | None = None
    bias: BiasSection | None = None
    power: PowerSection | None = None
    posterior: PosteriorSection | None = None

    @field_validator(
        "interval", "coverage", "ensemble", "bracket", "bias", "power", "posterior", mode="before"
    )
    @classmethod
    def _switch(cls, given: Any) -> Any:
        """A key without options, or `true`, asks for the defaults."""
        return {} if given is None or given is True else None if given is False else given


class Settings(_ChoiceOptions):
    """What every analysis has."""

    version: int = VERSION
    name: Annotated[str, AfterValidator(folder_name)] | None = None
    blind: OneOrMore[str] = Field(default=[])
    hide_pois: bool = Field(default=False, description="Hides the central values of a measurement.")
    inference: Inference = Field(default_factory=Inference)
    jobs: Jobs = Field(default_factory=Jobs)
    what_if: dict[str, WhatIf] = Field(default={})
    cross_sections: CrossSections = Field(default_factory=CrossSections)
    published: str | None = None
    inspire: NonNegativeInt = 0
    diagnostics: Diagnostics = Field(default_factory=Diagnostics)
    plots: PlotSettings = Field(default_factory=PlotSettings)

    @model_validator(mode="after")
    def _check_hiding(self) -> Self:
        if self.hide_pois and self.goal != "measurement":
            raise problem_at(
                ("hide_pois",), "this belongs to `goal: measurement`. To hide data, use `blind`."
            )
        return self

    @field_validator("version")
    @classmethod
    def _known_version(cls, version: int) -> int:
        if version != VERSION:
            raise ValueError(f"this limitflow reads version {VERSION}. Write that, or upgrade limitflow.")
        return version


class ModelSection(_LoadOptions):
    """An existing model, in place of the histogram sections."""

    model: Annotated[OneOrMore[str], Field(min_length=1)]
    correlate: OneOrMore[str] | dict[str, OneOrMore[str]] | None = Field(
        default=None,
        union_mode="left_to_right",
        description="With several models: the parameters that they share.",
    )
    masses: Masses = Field(default=[], description="The values of $MASS in a datacard.")
    axes: OneOrMore[str] = Field(default=[], description="New names for the axes of the signal points.")

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if len(self.model) > 1 and self.correlate is None:
            raise problem_at(
                ("model",), "list the parameters that these share under `correlate`, or write []."
            )
        if len(self.model) == 1 and self.correlate is not None:
            raise problem_at(("correlate",), "this needs several models. List them, or remove it.")
        for name in (
            self.model_fields_set - {"model", "correlate", "poi", "point", "axes"} if self.model[1:] else ()
        ):
            key = PLURALS.get(name, name)
            raise problem_at(
                (key,), "this belongs to one part. Give that an analysis.yaml, and list it under `model`."
            )
        return self
