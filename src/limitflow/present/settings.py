"""The `plots:` section of analysis.yaml."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from limitflow.foundation.yaml_files import OneOrMore
from limitflow.present.selection import parse_conditions
from limitflow.present.style import Style


def _readable(text: str) -> str:
    parse_conditions(text)
    return text


Selection = Annotated[str, AfterValidator(_readable)]


class PlotSettings(Style):
    """A style, and which parts of a grid to show. What is not given is chosen from the points."""

    axes: OneOrMore[str] = Field(default_factory=list)  # the axes to draw first: horizontal, then vertical
    scales: dict[str, Literal["linear", "log"]] = Field(default_factory=dict)
    planes: OneOrMore[Selection] = Field(default_factory=list)
    slices: OneOrMore[Selection] = Field(default_factory=list)
