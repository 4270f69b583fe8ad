"""A figure that keeps its style, needs no pyplot, and is saved whole and reproducibly."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib import color_sequences
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from limitflow.foundation.errors import InputError, suggest
from limitflow.foundation.files import replacing

_RC: dict[str, Any] = {
    "axes.formatter.limits": (-4, 5),
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "axes.labelsize": 12,
    "axes.prop_cycle": cycler(color=color_sequences["petroff10"]),  # safe for the colour-blind
    "axes.titlesize": 11,
    "axes.titley": 1.0,  # spares the search for a free place
    "figure.dpi": 150,
    "font.size": 11,
    "legend.fontsize": 10,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "svg.hashsalt": "limitflow",
    "xaxis.labellocation": "right",
    "yaxis.labellocation": "top",
    "xtick.direction": "in",
    "xtick.major.size": 6,
    "xtick.minor.size": 3,
    "xtick.major.pad": 5,
    "xtick.top": True,
    "ytick.direction": "in",
    "ytick.major.size": 6,
    "ytick.minor.size": 3,
    "ytick.right": True,
}
#: What each format must leave out, so that the same figure gives the same bytes.
_METADATA: dict[str, dict[str, None]] = {".pdf": {"CreationDate": None}, ".png": {}, ".svg": {"Date": None}}


class StyledFigure(Figure):
    """Matplotlib reads some settings only while it renders, so the figure carries them along."""

    def __init__(self, settings: dict[str, Any], **options: Any) -> None:
        super().__init__(**options)
        self.settings = settings
        FigureCanvasAgg(self)

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with matplotlib.style.context(self.settings, after_reset=True):
            if engine := self.get_layout_engine():
                # Left on, the engine would cost a layout and an extra drawing for each format.
                engine.execute(self)
                self.set_layout_engine(None)
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        self.savefig(image := io.BytesIO(), format="png")
        return image.getvalue()


@contextmanager
def styled_figure(size: tuple[float, float], mplhep: str | None) -> Iterator[Figure]:
    settings = _RC | _mplhep_settings(mplhep) if mplhep else _RC
    with matplotlib.style.context(settings, after_reset=True):
        yield StyledFigure(settings, figsize=size, layout="constrained")


def _mplhep_settings(name: str) -> dict[str, Any]:
    """Return the style's fonts, colours and ticks. Its sizes suit only its own canvas.

    Its default for math would make digits italic.
    """
    from mplhep import styles

    taken = ("font.", "mathtext.", "xtick.", "ytick.", "axes.prop_cycle", "axes.unicode_minus")
    settings = {
        key: value
        for key, value in getattr(styles, name).items()
        if key.startswith(taken) and not key.endswith(("size", "width", "pad", "mathtext.default"))
    }
    settings["pdf.fonttype"] = 3  # these fonts are OpenType, which matplotlib would mislabel as TrueType
    # matplotlib falls back from one family to the next for letters that a font lacks.
    family = settings.get("font.family", "sans-serif")
    return settings | {"font.family": [family if isinstance(family, str) else family[0], "DejaVu Sans"]}


def check_format(path: Path) -> None:
    if path.suffix.lower() not in _METADATA:
        raise InputError(
            f"{path}: the name of a figure ends in its format. {suggest(path.suffix, _METADATA)}"
        )


def save(figure: Figure, path: Path) -> None:
    """Write one file, in the format that its suffix names. The figure's label becomes its title."""
    check_format(path)
    with replacing(path) as draft:
        figure.savefig(draft, metadata={"Title": figure.get_label(), **_METADATA[path.suffix.lower()]})


def save_both(figure: Figure, folder: Path, name: str) -> list[Path]:
    """Write `name.png` and `name.pdf`."""
    paths = [folder / f"{name}{suffix}" for suffix in (".png", ".pdf")]
    for path in paths:
        save(figure, path)
    return paths
