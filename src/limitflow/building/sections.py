"""The entries that make up the histogram sections of analysis.yaml, each with its short forms."""

import re
from itertools import pairwise
from math import inf
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from limitflow.building.quantities import Rate, RelativeSize
from limitflow.foundation.size_limits import SizeLimit
from limitflow.foundation.yaml_files import OneOrMore, Section
from limitflow.model.shapes.named import FAMILIES

Flow = Literal["drop", "fold", "fold-underflow", "fold-overflow"]
Side = Literal["up", "down"]
Factor = Annotated[float, Field(gt=-1e30, lt=1e30)]
SumOfWeights = Annotated[PositiveFloat | str, Field(union_mode="left_to_right")]
_FILE_AND_HISTOGRAM = re.compile(r"(?P<file>.*?\.(?:root|parquet|pq))(?::(?P<histogram>.*))?", re.IGNORECASE)


class Histograms(Section):
    """Where histograms are, unless a sample says otherwise."""

    file: str | None = None
    histogram: str | None = None
    nominal: str = ""  # what {variation} stands for in the nominal histogram
    up: str = "Up"
    down: str = "Down"
    flow: Flow = "drop"

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, given: Any) -> Any:
        if isinstance(given, str):
            return _location(given) or {"file": given}
        return given


class Trees(Section):
    """Where events are, unless a sample says otherwise."""

    file: OneOrMore[str] = Field(default=[])
    tree: str | None = None
    luminosity: PositiveFloat | None = Field(default=None, description="In fb⁻¹, for `cross_section`.")
    sum_of_weights: SumOfWeights | None = None

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, given: Any) -> Any:
        if isinstance(given, str) and (found := _location(given)):
            return {"file": found["file"], "tree": found["histogram"]}
        return {"file": given} if isinstance(given, str | list) else given


class EventFormulas(Section):
    """Of event trees. The selections and the weights of all levels apply together."""

    select: str | None = None
    weight: str | None = None
    observable: str | None = None


class SourceSection(EventFormulas):
    """One histogram per channel, or a sum. What is not given comes from the enclosing entry."""

    id: str | None = None  # what {sample} stands for
    file: OneOrMore[str] = Field(default=[])  # several only of trees
    histogram: str | None = None
    tree: str | None = None
    branches: dict[str, str] = Field(default={}, description="Branches to read in the place of others.")
    cross_section: NonNegativeFloat | dict[str, NonNegativeFloat] | None = Field(
        default=None, description="In pb."
    )
    sum_of_weights: SumOfWeights | None = None
    simulated: bool = Field(default=True, description="If not, only its own `weight` applies.")
    scale: Factor = 1.0
    channels: OneOrMore[str] = Field(default=["*"])
    sum: list["SourceSection"] = Field(default=[])

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, given: Any) -> Any:
        if isinstance(given, list):
            return {"sum": given}
        if isinstance(given, str | int):
            return _location(str(given)) or {"id": given}
        return given

    @property
    def is_of_events(self) -> bool:
        """Whether it says anything that only a tree can answer."""
        return any((self.tree, self.select, self.weight, self.observable, self.branches, self.cross_section))


class Unfolding(Section):
    """The sample's histograms are response matrices, with the truth on one axis."""

    truth: str  # as file.root:histogram
    truth_axis: Literal["x", "y"] = "y"
    label: str | None = None  # by default the title of the truth histogram's axis
    regularisation: NonNegativeFloat = 0.0
    main_key = "truth"

    @field_validator("truth")
    @classmethod
    def _is_a_histogram(cls, given: str) -> str:
        if not (_location(given) or {}).get("histogram"):
            raise ValueError("name the truth histogram like `inputs.root:truth`.")
        return given

    @property
    def location(self) -> dict[str, str]:
        return _location(self.truth) or {}


class ShapeSection(Section):
    function: str = Field(description="A formula in x, or a shape's name alone.")
    order: Annotated[int, Field(ge=1, le=20)] | Literal["auto"] | None = None
    energy: PositiveFloat | None = Field(default=None, description="The √s of a dijet function.")
    main_key = "function"

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if (self.function in FAMILIES) != (self.order is not None):
            raise ValueError(
                f"{', '.join(FAMILIES)} need an order, and no other shape takes one. "
                "Write {function: chebyshev, order: 3}."
            )
        if (self.function == "dijet") != (self.energy is not None):
            raise ValueError("dijet needs an `energy`, such as 13000, and no other shape takes one.")
        return self


class SampleSection(SourceSection):
    label: str | None = None
    normalise: Factor | None = None
    mc_statistics: bool = True
    strength: dict[str, str] = Field(default={}, description="A formula, or one for each channel.")
    coefficients: str | None = Field(default=None, description="A table of a polynomial for each bin.")
    interpolate: dict[str, dict[float, SourceSection]] = Field(
        default={}, max_length=1, description="A parameter, with a template for each of some values."
    )
    unfold: Unfolding | None = None
    shape: dict[str, Annotated[OneOrMore[ShapeSection], Field(min_length=1)]] = Field(
        default={}, description="A function in the place of a histogram. A list is an envelope."
    )
    total: dict[str, str] = Field(
        default={}, alias="yield", description="The events of a shape, as a formula."
    )
    from_simulation: OneOrMore[str] = Field(
        default=[], description="Names in a signal's shape, fitted to its histograms."
    )
    transfer: dict[str, str] = Field(default={}, description="A function of x that multiplies the template.")

    @field_validator("strength", "shape", "total", "transfer", mode="before")
    @classmethod
    def _for_all_channels(cls, given: Any) -> Any:
        return given if isinstance(given, dict) and "function" not in given else {"*": given}

    @model_validator(mode="after")
    def _is_a_shape_or_not(self) -> Self:
        if not self.shape and (self.total or self.from_simulation):
            raise ValueError(
                "`yield` and `from_simulation` belong to a `shape`. For a template, use `normalise`."
            )
        if self.shape and (self.interpolate or self.unfold):
            raise ValueError("`interpolate` and `unfold` need templates. Remove them, or the `shape`.")
        return self

    @model_validator(mode="after")
    def _has_two_templates(self) -> Self:
        if any(len(own) < 2 for own in self.interpolate.values()):
            raise ValueError("`interpolate` needs templates at two values or more. Add them.")
        return self


class AutoBins(Section):
    """Bins are merged, from the upper end, until each has this much background with this MC error."""

    min_background: NonNegativeFloat = 3.0
    max_error: Annotated[RelativeSize, Field(gt=0)] = 0.2

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, given: Any) -> Any:
        return {} if given == "auto" else given


class EvenBins(Section):
    n: int = Field(ge=1, le=SizeLimit.BINS.most)
    low: float = Field(alias="from")
    high: float = Field(alias="to")


def _listed(given: Any) -> Any:
    if not isinstance(given, dict):
        return given
    even = EvenBins.model_validate(given)
    return [float(f"{even.low + (even.high - even.low) * step / even.n:.15g}") for step in range(even.n + 1)]


def _rising(edges: list[float]) -> list[float]:
    if len(edges) < 2 or any(low >= high for low, high in pairwise(edges)):
        raise ValueError("list at least two edges in rising order, or write {n: 20, from: 0, to: 400}.")
    return edges


Bins = Annotated[
    list[float],
    BeforeValidator(_listed, json_schema_input_type=list[float] | EvenBins),
    AfterValidator(_rising),
]


class AxisSettings(Section):
    label: str | None = None
    rebin: PositiveInt | list[float] | AutoBins = 1
    range: tuple[float, float] | None = None
    main_key = "label"


class ChannelSection(EventFormulas):
    id: OneOrMore[str] = Field(default=[])  # what {channel} stands for; several are added up
    label: str | None = None
    blind: bool | tuple[float, float] = False  # all of it, or a window
    bins: Bins | None = None
    fit: bool = True  # false marks a validation region
    axis: OneOrMore[AxisSettings] = Field(default=[])
    rebin: PositiveInt | list[float] | AutoBins | None = None
    range: tuple[float, float] | None = None
    flow: Flow | None = None
    main_key = "id"

    @property
    def window(self) -> tuple[float, float] | None:
        return self.blind if isinstance(self.blind, tuple) else None

    def axis_settings(self, index: int) -> AxisSettings:
        """The channel's own `rebin` and `range` are those of its first axis."""
        settings = self.axis[index] if index < len(self.axis) else AxisSettings()
        own = {key: value for key in ("rebin", "range") if (value := getattr(self, key)) is not None}
        return settings.model_copy(update=own) if index == 0 else settings


class EffectSection(Section):
    """What acts on some samples in some channels."""

    samples: OneOrMore[str] | None = None
    channels: OneOrMore[str] = Field(default=["*"])
    label: str | None = None
    category: str | None = None


class FactorSection(Section):
    start: float = 1.0
    range: tuple[float, float] | None = None  # by default from zero up

    @model_validator(mode="after")
    def _starts_in_range(self) -> Self:
        lower, upper = self.range or (0.0, inf)
        if (
            "start" not in self.model_fields_set
            and isinstance(self, PoiSection)
            and not lower <= 1.0 <= upper
        ):
            vars(self)["start"] = (lower + upper) / 2
        if not lower <= self.start <= upper:
            raise ValueError(f"the start {self.start:g} is outside the range {[lower, upper]}. Set both.")
        return self


class PoiSection(FactorSection):
    name: str = "mu"
    main_key = "name"


class ConstraintSection(Section):
    mean: float
    width: PositiveFloat


class ParameterSection(Section):
    """A parameter that formulas use."""

    start: float | None = None
    range: tuple[float, float] | None = None  # by default without bounds
    constraint: ConstraintSection | None = None
    fixed: bool = False
    main_key = "start"

    @property
    def first_value(self) -> float:
        lower, upper = self.range or (-inf, inf)
        usual = (
            self.constraint.mean if self.constraint else 1.0 if lower < 1.0 < upper else (lower + upper) / 2
        )
        return usual if self.start is None else self.start

    @model_validator(mode="after")
    def _starts_in_range(self) -> Self:
        if self.range and not self.range[0] <= self.first_value <= self.range[1]:
            raise ValueError(
                f"the start {self.first_value:g} is outside the range {list(self.range)}. Set both."
            )
        return self


class Free(EffectSection, FactorSection):
    """A factor without a constraint."""

    samples: OneOrMore[str]
    per_bin: bool = False
    fixed: bool = False
    main_key = "samples"


class Uncertainty(EffectSection):
    rate: Rate | None = None
    luminosity: Annotated[RelativeSize, Field(gt=0)] | None = None
    per_bin: Literal["errors"] | RelativeSize | None = None
    ignore: bool = False
    shape: bool = False
    up: str | SourceSection | None = None  # text stands for {variation}
    down: str | SourceSection | None = None
    alternative: SourceSection | None = None
    one_sided: Literal["mirror", "mirror-apart", "nominal"] | None = None
    symmetrise: bool = False
    smooth: bool = False
    keep: Literal["both", "shape", "rate"] = "both"
    # Of trees, these are short for `up` and `down`.
    weight: dict[Side, str] = Field(default={})
    tree: dict[Side, str] = Field(default={})
    file: dict[Side, OneOrMore[str]] = Field(default={})
    branch: dict[Side, dict[str, str]] = Field(default={})

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, given: Any) -> Any:
        if isinstance(given, str) and given.lower() in ("shape", "ignore"):
            return {given.lower(): True}
        if isinstance(given, str) and not re.search(r"\d", given):
            raise ValueError(f"'{given}' is no uncertainty. Write shape, ignore, or a rate such as 5%.")
        if isinstance(given, dict):
            return given | {side: own for side in ("up", "down") if (own := _of_trees(given, side))}
        return {"rate": given} if isinstance(given, str | float | int | list) else given

    @field_validator("up", "down", mode="before")
    @classmethod
    def _file_is_a_source(cls, given: Any) -> Any:
        return _location(given) or given if isinstance(given, str) else given

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        others = [kind for kind in (self.luminosity, self.per_bin, self.ignore or None) if kind is not None]
        if len(others) + (self.rate is not None or self.has_shape) != 1:
            raise ValueError(
                "give one of rate, shape, luminosity, per_bin and ignore, or a rate and a shape."
            )
        if self.alternative and (self.up or self.down):
            raise ValueError("`alternative` takes the place of `up` and `down`. Give one or the other.")
        sides = [own for own in (self.up, self.down) if own]
        if any((self.weight, self.tree, self.file, self.branch)) and len(sides) < 2 and not self.one_sided:
            raise ValueError("give `up` and `down`, or say `one_sided: mirror` or `one_sided: nominal`.")
        return self

    @property
    def has_shape(self) -> bool:
        settings = (self.up, self.down, self.alternative, self.one_sided, self.symmetrise, self.smooth)
        return self.shape or any(settings) or self.keep != "both"


class McStatisticsRule(Section):
    enabled: bool = True
    threshold: RelativeSize = 0.0
    signal: Literal["separate", "shared"] = "separate"
    main_key = "enabled"


class Prune(Section):
    rate: RelativeSize = 0.0
    shape: RelativeSize = 0.0

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, given: Any) -> Any:
        return {"rate": given, "shape": given} if isinstance(given, str | float | int) else given


def _location(text: str) -> dict[str, str] | None:
    found = _FILE_AND_HISTOGRAM.fullmatch(text)
    return found.groupdict() if found else None


def _of_trees(entry: dict[str, Any], side: str) -> dict[str, Any]:
    """Return the source that an uncertainty's `weight`, `tree`, `file` and `branch` describe."""
    keys = {"weight": "weight", "tree": "tree", "file": "file", "branch": "branches"}
    source = {
        new: entry[key][side]
        for key, new in keys.items()
        if isinstance(entry.get(key), dict) and side in entry[key]
    }
    if source and entry.get(side):
        raise ValueError(f"`{side}` takes the place of weight, tree, file and branch. Give one or the other.")
    return source


def _entries(given: Any) -> Any:
    """One name may have a list of entries, or a rate for each sample."""
    if isinstance(given, dict) and isinstance(given.get("rate"), dict):
        if "samples" in given:
            raise ValueError("a rate for each sample takes the place of `samples`. Give one or the other.")
        return [given | {"samples": sample, "rate": rate} for sample, rate in given["rate"].items()]
    if isinstance(given, list) and given and all(isinstance(entry, dict) for entry in given):
        return [expanded for entry in given for expanded in _entries(entry)]
    return [given]


#: The entries under one name, which all follow one parameter.
Entries = Annotated[list[Uncertainty], BeforeValidator(_entries)]
