"""Each option is declared once, as an argument of its Python function.

The signature gives its type and default, and the docstring its help. An option that several functions share
is an `Annotated` type that carries the help with it. From these come the checks of a Python call, the
command line, the keys of analysis.yaml with their JSON Schema, and the manual's list of options.
"""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, wraps
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, Union, cast, get_args, get_origin

from limitflow.foundation.errors import InputError, check_range, suggest

PublicFunction = TypeVar("PublicFunction", bound=Callable[..., Any])


class Option(NamedTuple):
    """What a type does not say about an option. It goes into `Annotated`."""

    help: str = ""
    within: tuple[float, float] | None = None  # the range of a number, with its ends
    between: tuple[float, float] | None = None  # the same, without them
    flags: tuple[str, ...] = ()  # on the command line, in place of --name
    as_text: Any = None  # the type that people can write, if `written_type` cannot tell
    is_python_only: bool = False
    may_lack_value: bool = False  # NAME alone may stand for NAME=VALUE

    @property
    def is_fraction(self) -> bool:
        """If so, people may write it as a percentage."""
        return self.between == (0, 1)


class Keyword(NamedTuple):
    """One argument of a function."""

    name: str
    type: Any  # as it can be written: a plain type or Literal, or a list, dict or tuple of those
    default: Any
    help: str
    option: Option
    is_positional: bool

    @property
    def is_required(self) -> bool:
        return self.default is inspect.Parameter.empty

    def checked(self, value: Any) -> Any:
        """Return the value, unless it is none of the choices or lies outside the range."""
        if get_origin(self.type) is Literal and isinstance(value, str) and value not in get_args(self.type):
            raise InputError(f"{self.name} cannot be '{value}'. {suggest(value, get_args(self.type))}")
        if value is None or not (ends := self.option.within or self.option.between):
            return value
        for number in value if isinstance(value, Iterable) else [value]:
            if self.option.is_fraction and 1 < number < 100:
                raise InputError(f"{self.name} must lie between 0 and 1. Did you mean {number / 100:g}?")
            check_range(self.name, number, *ends, strict=bool(self.option.between), whole=self.type is int)
        return int(value) if self.type is int else value


class UnknownOptionError(InputError, TypeError):
    """An option does not apply to this function."""


def public(function: PublicFunction) -> PublicFunction:
    """Check the options of every call, and add the help of shared ones to the docstring."""
    keywords = keywords_of(function)

    @wraps(function)
    def checked(*arguments: Any, **options: Any) -> Any:
        for name, value in options.items():
            if name not in keywords:
                raise UnknownOptionError(
                    f"{function.__name__} has no option '{name}'. {suggest(name, keywords)}"
                )
            options[name] = keywords[name].checked(value)
        return function(*arguments, **options)

    description, _, examples = _sections(function)
    listed = "".join(f"{own.name}\n    {own.help}\n" for own in keywords.values())
    checked.__doc__ = f"{description}\n\nParameters\n----------\n{listed}\nExamples\n--------\n{examples}"
    return cast(PublicFunction, checked)


@cache
def keywords_of(function: Callable[..., Any]) -> dict[str, Keyword]:
    explained = re.findall(r"^(\w+)\n((?: .*\n?)+)", _sections(function)[1], re.MULTILINE)
    helps = {name: " ".join(text.split()) for name, text in explained}
    keywords = {}
    for name, argument in inspect.signature(function).parameters.items():
        if argument.kind is argument.VAR_KEYWORD:
            continue
        is_annotated = get_origin(argument.annotation) is Annotated
        hint, option = get_args(argument.annotation) if is_annotated else (argument.annotation, Option())
        default, written = argument.default, option.as_text or written_type(hint)
        if argument.kind is argument.VAR_POSITIONAL:
            default, written = (), list[written]  # type: ignore[valid-type]
        is_positional = argument.kind is not argument.KEYWORD_ONLY
        keywords[name] = Keyword(name, written, default, helps.get(name, option.help), option, is_positional)
    return keywords


def written_type(hint: Any) -> Any:
    """Reduce a type to what can be written as text. Of a union, that is a collection or else the first."""
    origin, parts = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        members = [written_type(part) for part in parts if part is not NoneType]
        return next((own for own in members if get_origin(own) in (list, dict)), members[0])
    if origin in (Sequence, Iterable):
        return list[written_type(parts[0])]  # type: ignore[misc]
    return dict[str, written_type(parts[1])] if origin is Mapping else hint  # type: ignore[misc]


def from_percent(given: Any) -> Any:
    return float(given[:-1]) / 100 if isinstance(given, str) and given.endswith("%") else given


def summary_of(function: Callable[..., Any]) -> str:
    """Return a docstring up to its list of parameters."""
    return _sections(function)[0]


def _sections(function: Callable[..., Any]) -> tuple[str, str, str]:
    text, _, examples = (inspect.getdoc(function) or "").partition("\n\nExamples\n--------\n")
    description, _, parameters = text.partition("\n\nParameters\n----------\n")
    return description, parameters, examples


Level = Annotated[float, Option("The confidence level.", between=(0, 1))]
Threads = Annotated[int | None, Option("By default, all cores. No result depends on it.", within=(1, 4096))]
Progress = Annotated[
    Callable[[int], object] | None,
    Option("Is told how many more toys or refits are done.", is_python_only=True),
]
OutputFile = Annotated[
    Path | str | None, Option("The file to write, in place of standard output.", flags=("-o", "--output"))
]
PriorName = Literal["flat", "sqrt", "jeffreys"]
Prior = Annotated[
    PriorName | Callable[[Any], Any],
    Option("The POI's prior for a Bayesian method. sqrt is 1/√μ. In Python, it may be a function of μ."),
]
NuisancePriorName = Literal["flat", "sqrt", "uniform", "student"]
NuisancePrior = Annotated[
    NuisancePriorName,
    Option(
        "For a Bayesian method. sqrt gives each free factor 1/√θ. uniform and student put a box of the same "
        "variance, or a t distribution with 4 degrees of freedom, in the place of each Gaussian constraint."
    ),
]
Robustness = Annotated[bool, Option("Repeats a Bayesian result under each of the nuisance priors.")]
HidePois = Annotated[
    bool, Option("Leaves out the POIs' central values, so that the fit can be reviewed first.")
]
MinPower = Annotated[float, Option("The least power that the method pcl allows.", between=(0, 1))]
