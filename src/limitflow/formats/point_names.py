"""The names and coordinates of signal points."""

import math
import re
from collections.abc import Mapping


def coordinate(text: str) -> float | str:
    """Return the value of a point on one axis. `125p5`, as in many file names, is 125.5."""
    try:
        number = float(text.replace("p", "."))
    except ValueError:
        return text
    return number if math.isfinite(number) else text


def point_name(point: Mapping[str, float | str]) -> str:
    """Return a name such as `mass_125p5`, in the characters that a patchset allows."""
    values = {axis: coordinate(str(value)) for axis, value in point.items()}
    name = "_".join(f"{axis}_{x if isinstance(x, str) else format(x, '.12g')}" for axis, x in values.items())
    return re.sub(r"\W", "_", name.replace(".", "p").replace("-", "m"), flags=re.ASCII)


def values_in_name(name: str) -> tuple[float, ...]:
    """Read the masses from a name such as `sbottom_1300_205_60`, `C1N2_Wh_152p5_22p5` or `mass200`."""
    for prefix in ("", "[A-Za-z]+"):
        matches = (
            re.fullmatch(prefix + r"(\d+(?:[p.]\d+)?)(?:GeV)?", word) for word in re.split("[_-]", name)
        )
        if values := tuple(float(match[1].replace("p", ".")) for match in matches if match):
            return values
    return ()
