"""The words and the look that a user chooses for all figures."""

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import AfterValidator, Field, PositiveFloat

from limitflow.foundation.yaml_files import Section
from limitflow.present.text import checked_label, literal, typeset

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Label = Annotated[str, AfterValidator(checked_label)]

GREEN, YELLOW = "#3fb54a", "#ffdd33"  # the 68% and 95% bands
BLUE, RED, GREY = "#1f5fbf", "#bd1f01", "#717581"


class Style(Section):
    experiment: Label = ""
    status: Label = ""  # such as "Preliminary" or "Simulation"
    energy: PositiveFloat | None = None  # TeV
    luminosity: PositiveFloat | None = None  # inverse femtobarns
    mplhep: Literal["ALICE", "ATLAS", "CMS", "DUNE", "LHCb2"] | None = None
    #: By the name of an axis, a parameter, a channel, a sample or a region.
    labels: dict[str, Label] = Field(default_factory=dict)
    units: dict[str, Label] = Field(default_factory=dict)

    def label(self, name: str) -> str:
        """Return the user's label for a name, or else the name itself, ready for matplotlib."""
        if name in self.labels:
            return typeset(self.labels[name])
        return "μ" if name == "mu" else literal(name)

    def axis_label(self, name: str) -> str:
        return f"{self.label(name)} [{typeset(self.units[name])}]" if name in self.units else self.label(name)

    def quantity(self, name: str, value: str) -> str:
        """Return a value followed by the unit of `name`."""
        return f"{value} {typeset(self.units[name])}" if name in self.units else value

    def figure(self, width: float = 6.4, height: float = 4.8) -> AbstractContextManager["Figure"]:
        """Open an empty figure of this size in inches. Fill it inside the `with` block."""
        from limitflow.present.canvas import styled_figure

        return styled_figure((width, height), self.mplhep)

    def header(self, axes: "Axes") -> None:
        """Write the experiment, its status, the energy and the luminosity above the frame."""
        anchor = axes.set_title(typeset(self.experiment), loc="left", weight="bold", size=14)
        if self.status:
            axes.annotate(
                typeset(self.status),
                (1, 1) if self.experiment else (0, 1),
                xycoords=(anchor, "axes fraction") if self.experiment else "axes fraction",
                xytext=(5 if self.experiment else 0, 6),  # 6 points is the titles' own padding
                textcoords="offset points",
                style="italic",
                annotation_clip=False,
            )
        conditions = [f"{self.energy:g} TeV"] if self.energy else []
        conditions += [f"{self.luminosity:g} fb$^{{-1}}$"] if self.luminosity else []
        axes.set_title(", ".join(conditions), loc="right")
