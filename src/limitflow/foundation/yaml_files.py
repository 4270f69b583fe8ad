"""YAML as people type it, checked against a strict schema, with line numbers in every error."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeAlias, TypeVar, get_args, get_origin

import yaml
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    create_model,
    model_validator,
)
from pydantic_core import ErrorDetails, PydanticCustomError

from limitflow.foundation.errors import InputError, suggest
from limitflow.foundation.files import read_file
from limitflow.foundation.options import Option, from_percent, keywords_of
from limitflow.foundation.size_limits import SizeLimit

Place: TypeAlias = tuple[str | int, ...]
Item = TypeVar("Item")
Schema = TypeVar("Schema", bound=BaseModel)

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}")
_DECIMAL = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)(?P<exponent>[eE][-+]?[0-9]+)?")


def as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


#: A list that may be written as its only item.
OneOrMore = Annotated[list[Item], BeforeValidator(as_list)]


def problem_at(place: Place, problem: str) -> ValueError:
    """Return an error for a validator to raise, which points at keys below the validated section."""
    return PydanticCustomError("placed", "{problem}", {"place": place, "problem": problem})


def _allow_short_forms(schema: dict[str, Any], section: type["Section"]) -> None:
    if section.main_key or hasattr(section, "_short_form"):
        del schema["type"]
    else:
        schema["type"] = ["object", "null"]


class Section(BaseModel):
    """A mapping whose unknown keys are errors. A key left without a value takes its default."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        defer_build=True,
        json_schema_extra=_allow_short_forms,
    )

    #: A value that is no mapping is short for this key's.
    main_key: ClassVar[str] = ""

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: Any) -> Any:
        if given is None:
            return {}
        if not isinstance(given, dict):
            return {cls.main_key: given} if cls.main_key and not isinstance(given, cls) else given
        fields = {field.alias or name: field for name, field in cls.model_fields.items()}
        for key in given:
            if key not in fields:
                raise problem_at((key,), f"unknown key. {suggest(str(key).lower(), fields)}")
        return {
            key: _keyword(value, fields[key].annotation)
            for key, value in given.items()
            if value is not None or type(None) in get_args(fields[key].annotation)
        }


def section_of(function: Callable[..., Any], without: Collection[str] = (), **keys: str) -> Any:
    """Return a section with a function's options. `keys` gives those that have another name in YAML."""
    fields: dict[str, Any] = {}
    for name, keyword in keywords_of(function).items():
        if keyword.is_positional or keyword.option.is_python_only or name in without:
            continue
        hint, option = _as_typed(keyword.type, keyword.option), {"alias": keys[name]} if name in keys else {}
        described = Field(keyword.default, description=keyword.help, **option)  # type: ignore[call-overload]
        fields[name] = hint | None if keyword.default is None else hint, described
    return create_model(function.__name__, __base__=Section, **fields)


def _as_typed(written: Any, option: Option) -> Any:
    if get_origin(written) is list:
        return OneOrMore[_as_typed(get_args(written)[0], option)]  # type: ignore[misc]
    if get_origin(written) is tuple:
        return tuple[tuple(_as_typed(own, option) for own in get_args(written))]  # type: ignore[misc]
    if get_origin(written) is dict and option.may_lack_value:
        return OneOrMore[str] | dict[str, get_args(written)[1] | None]  # type: ignore[misc]
    if get_origin(written) is dict:
        return dict[str, _as_typed(get_args(written)[1], option)]  # type: ignore[misc]
    if option.between:
        bounded = Annotated[written, Field(gt=option.between[0], lt=option.between[1])]
        return Annotated[bounded, BeforeValidator(from_percent)] if option.is_fraction else bounded
    return Annotated[written, Field(ge=option.within[0], le=option.within[1])] if option.within else written


class YamlFile:
    """The values of a YAML file, and the line of each.

    Keys are always text. A value becomes a number only if that loses nothing of what was typed, so
    `no`, `007` and `1.10` can be names. The schema converts them where it wants a flag or a number.
    """

    def __init__(self, path: Path, content: Any = None) -> None:
        """Given the `content`, there is no file, and `path` only names it in messages."""
        self.path, self._has_lines = path, content is None
        self._lines: dict[Place, int] = {(): 1}
        root = self._compose() if content is None else None
        self.content: Any = content or {} if root is None else self._convert(root, ())

    def validate(self, schema: type[Schema], content: Any = None) -> Schema:
        """Check the whole file, or `content`, a selection of its top-level keys, against a schema."""
        try:
            return schema.model_validate(self.content if content is None else content)
        except ValidationError as error:
            raise InputError("\n".join(self._explain(error.errors(include_url=False)))) from None

    def where(self, *place: str | int) -> str:
        """Name the file, the line and the keys that lead to a value."""
        keys = ".".join(str(step) for step in place if isinstance(step, str))
        line = f", line {self._lines[self._existing(place)]}" * self._has_lines
        return f"{self.path}{line}" + (f": {keys}" if keys else "")

    @contextmanager
    def blaming(self, *place: str | int) -> Iterator[None]:
        """Put a place in this file before any InputError from inside the block."""
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.where(*place)}: {error}") from None

    def _compose(self) -> yaml.Node | None:
        source = read_file(self.path, SizeLimit.TEXT_SIZE)
        try:
            depth = 0  # The composer recurses, so the limits are checked on the flat events first.
            for count, event in enumerate(yaml.parse(source, _LOADER)):
                depth += isinstance(event, yaml.CollectionStartEvent)
                depth -= isinstance(event, yaml.CollectionEndEvent)
                self._check_size(depth, count // 3, event)
            root: yaml.Node | None = yaml.compose(source, _LOADER)
        except yaml.MarkedYAMLError as error:
            raise InputError(f"{self.path}, {_syntax_problem(error, source)}") from None
        except yaml.YAMLError:
            raise InputError(f"{self.path} is not UTF-8 text. Save it as UTF-8.") from None
        return root

    def _check_size(self, depth: int, values: int, at: Any) -> None:
        if depth > SizeLimit.NESTING.most or values > SizeLimit.YAML_NODES.most:
            origin = f"{self.path}, line {at.start_mark.line + 1}"
            SizeLimit.NESTING.enforce(depth, origin)
            SizeLimit.YAML_NODES.enforce(values, origin)

    def _convert(self, node: yaml.Node, place: Place) -> Any:
        self._check_size(len(place), len(self._lines), node)
        self._lines.setdefault(place, node.start_mark.line + 1)
        if isinstance(node, yaml.ScalarNode):
            return node.value if node.style else _plain_value(node.value)
        if isinstance(node, yaml.SequenceNode):
            return [self._convert(item, (*place, index)) for index, item in enumerate(node.value)]
        mapping: dict[str, Any] = {}
        for key, value in node.value:
            at = f"{self.path}, line {key.start_mark.line + 1}"
            if not isinstance(key, yaml.ScalarNode):
                raise InputError(f"{at}: a key must be text. Put quotes around one that has brackets.")
            inner = (*place, key.value)
            if key.value in mapping:
                raise InputError(
                    f"{at}: '{key.value}' repeats the key on line {self._lines[inner]}. Keep one."
                )
            self._lines[inner] = key.start_mark.line + 1
            mapping[key.value] = self._convert(value, inner)
        for merged in as_list(mapping.pop("<<", [])):
            if not isinstance(merged, dict):
                raise InputError(f"{self.where(*place, '<<')}: only a mapping can be merged.")
            mapping.update({key: value for key, value in merged.items() if key not in mapping})
        return mapping

    def _existing(self, steps: Place) -> Place:
        """Leave out the steps that pydantic adds for unions and short forms."""
        place: Place = ()
        for step in steps:
            if (*place, step) in self._lines:
                place = (*place, step)
        return place

    def _explain(self, errors: list[ErrorDetails]) -> list[str]:
        problems: dict[Place, list[str]] = {}
        for error in errors:
            steps, problem = error["loc"], error["msg"].removeprefix("Value error, ")
            if error["type"] == "placed":
                steps = (*steps, *error["ctx"]["place"])
            elif error["type"] == "missing" and isinstance(steps[-1], str):
                problem = f"the key '{steps[-1]}' is missing. Add it."
            elif error["type"] != "value_error":
                problem = re.sub(r" or instance of \w+|, unable to parse.*", "", problem)
                problem = problem.replace("Input should", "should").replace("valid dictionary", "mapping")
                problem += f", not {repr(error['input'])[:60]}"
            problems.setdefault(self._existing(steps) if self._has_lines else steps[:4], []).append(problem)
        return [
            f"{self.where(*place)}: {'; or '.join(dict.fromkeys(texts))}"
            for place, texts in list(problems.items())[:30]
        ]


def _keyword(value: Any, annotation: Any) -> Any:
    """Accept the fixed words of a field in any letter case."""
    choices = [*get_args(annotation), *(word for member in get_args(annotation) for word in get_args(member))]
    return value.lower() if isinstance(value, str) and value.lower() in choices else value


def _plain_value(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _WHOLE.fullmatch(text):
        return int(text)
    if (number := _DECIMAL.fullmatch(text)) and (number["exponent"] or repr(float(text)) == text):
        return float(text)
    return text


def _syntax_problem(error: yaml.MarkedYAMLError, source: bytes) -> str:
    mark = error.problem_mark or error.context_mark
    line = mark.line if mark else 0
    text = b"".join(source.splitlines()[line : line + 1])
    problem = f"line {line + 1}: {error.problem}"
    if error.context_mark and error.context_mark.line != line:
        problem += f" ({error.context}, begun on line {error.context_mark.line + 1})"
    if re.match(rb"\s*\t", text):
        return f"line {line + 1}: the line is indented with a tab, which YAML forbids. Use spaces."
    if "\N{NO-BREAK SPACE}".encode() in b"".join(source.splitlines()[max(line - 1, 0) : line + 1]):
        return f"{problem}. This line or the one above has a no-break space. Type an ordinary one."
    if text.startswith(b"```"):
        return f"line {line + 1}: this is a Markdown fence. Remove it."
    if re.search(rb"[{*%@\\]", text):
        return f"{problem}. Put single quotes around text that holds any of {{ }} [ ] * % @ \\."
    return f"{problem}. Check the indentation, the brackets and the space after each colon."
