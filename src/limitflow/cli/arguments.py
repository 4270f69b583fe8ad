"""The keywords of a Python function as the parameters of a command.

An option that the user omits is not passed on, so each default stands once: in the function.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import chain
from math import isfinite
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click

from limitflow.foundation.errors import InputError
from limitflow.foundation.options import Keyword, Option, from_percent, keywords_of, summary_of


def command(
    function: Callable[..., Any], keywords: Iterable[Keyword], work: Callable[..., int | str | None]
) -> click.Command:
    """Describe a command by a function's docstring. `work` returns an exit status, or a text to print."""

    def callback(**values: Any) -> int | None:
        given = {name: value for name, value in values.items() if value is not None}
        _check_destinations(given)
        outcome = work(**given)
        return print(outcome) if isinstance(outcome, str) else outcome

    keywords = [keyword for keyword in keywords if not keyword.option.is_python_only]
    positional = (f"{_metavar(own)}: {own.help}" for own in keywords if own.is_positional)
    about = "\n\n".join([summary_of(function), *positional])
    return click.Command(None, callback=callback, params=list(map(_parameter, keywords)), help=about)


def call(function: Callable[..., Any], *first: Any, **given: Any) -> Any:
    """Call a function with values by name, although some may go by position."""
    named = [own for own in keywords_of(function).values() if own.is_positional and own.name in given]
    values = (given.pop(own.name) if get_origin(own.type) is list else [given.pop(own.name)] for own in named)
    return function(*first, *chain(*values), **given)


def take(given: dict[str, Any], function: Callable[..., Any]) -> dict[str, Any]:
    """Remove the values of a function's options from `given`, and return them."""
    return {name: given.pop(name) for name in keywords_of(function) if name in given}


def _check_destinations(given: dict[str, Any]) -> None:
    """Refuse, before any work is done, to write onto a folder or an input."""
    inputs = [Path(name).resolve() for name in (given.get("source", "-"), *given.get("patch", ()))]
    for key in ("output", "plot"):
        if (path := given.get(key)) and (path.is_dir() or path.resolve() in inputs):
            raise InputError(
                f"{path} is {'a folder' if path.is_dir() else 'an input'}. Give --{key} another file."
            )


def _parameter(keyword: Keyword) -> click.Parameter:
    collection = get_origin(keyword.type) if get_origin(keyword.type) in (list, dict) else None
    item = get_args(keyword.type)[-1] if collection else keyword.type
    is_pair = get_origin(item) is tuple

    def convert(context: click.Context, parameter: click.Parameter, given: Any) -> Any:
        try:
            return None if given in (None, (), False) else _value(keyword.type, given, keyword.option)
        except ValueError as error:
            raise click.BadParameter(f"{error}.") from None

    common: dict[str, Any] = {"callback": convert, "required": keyword.is_required, "type": click.UNPROCESSED}
    if keyword.is_positional:
        return click.Argument(
            [keyword.name], nargs=-1 if collection else 1, metavar=_metavar(keyword), **common
        )
    flags = keyword.option.flags or [f"--{keyword.name.replace('_', '-')}"]
    notes = ["Repeatable."] * bool(collection) + [f"Default: {keyword.default}."] * _shows_default(keyword)
    help = " ".join([keyword.help, *notes])
    if keyword.type is bool:
        return click.Option([*flags, keyword.name], is_flag=True, callback=convert, help=help)
    metavar = f"NAME={_written(item).replace('NAME', 'TEXT')}" if collection is dict else _written(item)
    return click.Option(
        [*flags, keyword.name],
        multiple=bool(collection),
        nargs=1 + is_pair,
        metavar=metavar,
        help=help,
        **common,
    )


def _shows_default(keyword: Keyword) -> bool:
    return not keyword.is_required and keyword.default not in (None, ()) and keyword.type is not bool


def _metavar(keyword: Keyword) -> str:
    name = "MODEL" if keyword.name == "source" else keyword.name.upper()
    return name if keyword.is_required else f"[{name}]" + "..." * (get_origin(keyword.type) is list)


def _written(kind: Any) -> str:
    if get_origin(kind) is Literal:
        return "|".join(get_args(kind))
    if get_origin(kind) is list:
        return f"{_written(get_args(kind)[0])},..."
    return {int: "N", float: "X", str: "NAME", Path: "PATH"}.get(kind, "LOW HIGH")


def _value(kind: Any, given: Any, option: Option) -> Any:
    """Read text, or a tuple of texts. Ranges and choices are left for the function to check."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (list, tuple):
        items = [part.strip() for part in given.split(",")] if isinstance(given, str) else given
        return [_value(parts[0], item, option) for item in items]
    if origin is dict:
        pairs: dict[str, Any] = {}
        for name, equals, text in (item.partition("=") for item in given):
            if not (name and (equals or option.may_lack_value)):
                raise ValueError(f"'{name}{equals}{text}' is not of the form NAME=VALUE")
            if pairs.setdefault(name, value := _value(parts[1], text, option) if equals else None) != value:
                raise ValueError(f"'{name}' is given two different values")
        return pairs
    if kind in (int, float):
        return _number(given, option) if kind is float else _whole(given)
    return Path(given) if kind is Path else given


def _number(text: str, option: Option) -> float:
    with suppress(ValueError):
        if isfinite(value := float(from_percent(text) if option.is_fraction else text)):
            return value
    raise ValueError(f"'{text}' is not a finite number")


def _whole(text: str) -> int:
    """`1e4` counts."""
    value = int(text) if text.isdecimal() else _number(text, Option())
    if value != int(value):
        raise ValueError(f"'{text}' is not a whole number")
    return int(value)
