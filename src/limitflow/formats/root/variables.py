"""Parameters as RooFit's factory declares them, such as `mu[1,0,5]`."""

import re

from limitflow.foundation.errors import InputError
from limitflow.model.specification import Parameter


def split_arguments(text: str) -> list[str]:
    """Split at the commas outside quotes and square brackets."""
    return [part.strip() for part in re.findall(r"""(?:"[^"]*"|'[^']*'|\[[^\]]*\]|[^,])+""", text)]


def declared_variable(text: str) -> tuple[str, Parameter | None]:
    """Read `name`, `name[value]`, `name[low,high]` or `name[start,low,high]`."""
    name, bracket, inside = text.strip().removesuffix("]").partition("[")
    if not bracket:
        return name, None
    try:
        numbers = [float(word) for word in inside.split(",")]
    except ValueError:
        numbers = []
    match numbers:
        case [value]:
            return name, Parameter(inits=[value], bounds=[[value - 1.0, value + 1.0]], fixed=True)
        case [low, high]:
            return name, Parameter(inits=[(low + high) / 2], bounds=[[low, high]])
        case [start, low, high]:
            return name, Parameter(inits=[start], bounds=[[low, high]])
    raise InputError(f"'{text}' declares no parameter. Write it like {name}[1,0,5].")
