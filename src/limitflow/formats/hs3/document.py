"""The parts of HS3 that describe a binned model. Other keys are passed over."""

import math
from typing import Annotated, Any, Self, TypeVar

import numpy as np
from pydantic import (
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from limitflow.formats.root.interpolations import Interpolation, Varied
from limitflow.formats.translation import Translation
from limitflow.foundation.arrays import Floats, Ints
from limitflow.foundation.errors import InputError
from limitflow.foundation.size_limits import SizeLimit

Finite = Annotated[float, Field(allow_inf_nan=False)]
Part = TypeVar("Part", bound=BaseModel)
InterpolationKey = int | str | dict[str, str | None]

#: By the names of the HS3 standard, and by those of ROOT after 6.40: how it acts, within ±1 and beyond.
_INTERPOLATIONS: dict[object, int] = {
    **{"lin": 0, "log": 1, "parabolic": 2, "poly6": 4},
    **{("add", "poly1", None): 0, ("mult", "exp", None): 1, ("add", "poly2", "poly1"): 2},
    **{("add", "poly6", "poly1"): 4, ("mult", "poly6", "exp"): 5, ("mult", "poly6", "poly1"): 6},
    **{("add", "poly1", "poly1"): 0, ("mult", "exp", "exp"): 1},
    **{0: 0, 1: 1, 2: 2, 3: 2, 4: 4, 5: 5, 6: 6},
}


def interpolation_of(key: InterpolationKey | None, *, of_rate: bool) -> Interpolation:
    """For a rate, ROOT's code 4 means what 5 means for a histogram."""
    if key is None or key == 4:
        return Interpolation.POLYNOMIAL_EXPONENTIAL if of_rate else Interpolation.POLYNOMIAL_LINEAR
    plain = tuple(map(key.get, ("type", "in", "out"))) if isinstance(key, dict) else key
    if plain not in _INTERPOLATIONS:
        raise InputError(f"the interpolation {key} is not known. Use lin, log, parabolic, poly6, or 0 to 6.")
    return Interpolation(_INTERPOLATIONS[plain])


class Named(BaseModel):
    model_config = ConfigDict(extra="allow")
    name: str


class Hs3Variable(Named):
    value: Finite | None = None
    const: bool = False
    min: float | None = None
    max: float | None = None


class Hs3Axis(Named):
    min: Finite = 0.0
    max: Finite = 1.0
    nbins: int = Field(1, ge=1, le=SizeLimit.BINS.most)
    edges: list[Finite] = []

    def bin_edges(self) -> Floats:
        return np.array(self.edges) if self.edges else np.linspace(self.min, self.max, self.nbins + 1)


class Hs3Contents(BaseModel):
    contents: list[Finite] = Field(min_length=1)
    errors: list[Finite] | None = None


class ModifierData(BaseModel):
    hi: Finite | Hs3Contents | None = None
    lo: Finite | Hs3Contents | None = None
    vals: list[Finite] = []


class Hs3Modifier(BaseModel):
    type: str
    name: str = Field(validation_alias=AliasChoices("name", "parameter", "type"))
    parameter: str | None = None
    parameters: list[str] = []
    data: ModifierData | None = None
    interpolation: InterpolationKey | None = None
    constraint: str | None = Field(  # a type such as "Gauss", or the name of a distribution
        None, validation_alias=AliasChoices("constraint_name", "constraint_type", "constraint")
    )
    constraints: list[str | None] = []


class Hs3Sample(Named):
    data: Hs3Contents
    modifiers: list[Hs3Modifier] = []


class StatError(BaseModel):
    threshold: Finite = Field(0.0, alias="relThreshold")
    constraint: str = Field("Poisson", validation_alias=AliasChoices("constraint_type", "constraint"))


class Hs3Channel(Named):
    axes: list[Hs3Axis] = Field([], max_length=3)
    samples: list[Hs3Sample] = Field(min_length=1)
    staterror: StatError = StatError.model_validate({})
    default_interpolation: InterpolationKey | None = None

    @property
    def shape(self) -> list[int]:
        sizes = [len(axis.edges) - 1 if axis.edges else axis.nbins for axis in self.axes]
        return sizes or [len(self.samples[0].data.contents)]

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        bins = math.prod(self.shape)
        for sample in self.samples:
            if min(self.shape) < 1 or any(
                len(own) != bins for own in (sample.data.contents, sample.data.errors) if own
            ):
                raise ValueError(f"the sample '{sample.name}' does not have the channel's {bins} bins")
        return self

    def centres(self) -> dict[str, list[float]]:
        """Return each bin's coordinate on each axis."""
        middles = [(edges[1:] + edges[:-1]) / 2 for edges in (axis.bin_edges() for axis in self.axes)]
        grids = np.meshgrid(*middles, indexing="ij")
        return {axis.name: grid.ravel().tolist() for axis, grid in zip(self.axes, grids, strict=True)}

    def factor_order(self) -> Ints:
        """Return the place of each bin among ROOT's per-bin factors, where the first axis runs fastest."""
        return np.arange(math.prod(self.shape)).reshape(self.shape, order="F").ravel()


class Hs3Distribution(Named):
    type: str = "distribution without a type"  # as ROOT writes one that it cannot export
    x: Any = None
    mean: Any = None
    sigma: Any = None
    sigmaL: Any = None
    sigmaR: Any = None
    gamma: Any = None
    beta: Any = None
    mu: Any = None


class Hs3Function(Named):
    type: str = ""
    expression: str | None = None
    factors: list[str | Finite] = []
    summands: list[str | Finite] = []
    x: Any = None
    coefficients: list[str | Finite] = []
    vars: list[str] = []
    nom: Any = 1.0
    high: list[Any] = []
    low: list[Any] = []
    codes: list[InterpolationKey] = Field(
        [], validation_alias=AliasChoices("interpolationCodes", "interpolations")
    )

    def variations(self) -> list[Varied]:
        """Return those of an interpolation0d. One code may serve for all."""
        codes = self.codes * len(self.vars) if len(self.codes) == 1 else self.codes or [0] * len(self.vars)
        is_aligned = len(codes) == len(self.vars) == len(self.high) == len(self.low)
        if not is_aligned or not all(
            isinstance(own, int | float) for own in (self.nom, *self.high, *self.low)
        ):
            raise InputError(f"'{self.name}' needs a code and two numbers for each parameter. Add them.")
        interpolations = [interpolation_of(code, of_rate=True) for code in codes]
        return list(map(Varied, interpolations, self.vars, self.high, self.low))


class Dataset(Named):
    type: str
    axes: list[Hs3Axis] = []
    contents: list[Finite] = []
    entries: list[list[Finite]] = []
    weights: list[Finite] | None = None


class Likelihood(Named):
    distributions: list[str] = Field(min_length=1)
    data: list[str]
    aux_distributions: list[str] = []


class Hs3Analysis(Named):
    likelihood: str
    parameters_of_interest: list[str] = []
    domains: list[str] = []
    init: str = "default_values"


class Domain(Named):
    axes: Annotated[list[Hs3Variable], BeforeValidator(lambda given: given or [])] = []


class ParameterPoint(Named):
    parameters: list[Hs3Variable] = []


class OurMarks(BaseModel):
    blind: list[str] = []


class Miscellany(BaseModel):
    limitflow: OurMarks = OurMarks()


class Hs3Document(BaseModel):
    distributions: list[Hs3Distribution]
    likelihoods: list[Likelihood] = Field(min_length=1)
    data: list[Dataset]
    analyses: list[Hs3Analysis] = []
    domains: list[Domain] = []
    parameter_points: list[ParameterPoint] = []
    functions: list[Hs3Function] = []
    misc: Miscellany = Miscellany()


def validate_part(schema: type[Part], content: Any, place: str, translation: Translation) -> Part:
    try:
        return schema.model_validate(content)
    except ValidationError as error:
        for problem in error.errors():
            where = " ".join(filter(None, (place, "/".join(map(str, problem["loc"])))))
            translation.error(where, problem["msg"], "Write it as in the HS3 that ROOT exports.")
        translation.raise_errors()
        raise
