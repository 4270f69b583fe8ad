"""Yield tables for a paper."""

from limitflow.present.rounding import rounded
from limitflow.results.predictions import ChannelYields, Yield, Yields

_CHANNELS_PER_TABLE = 4
_NEGLIGIBLE = 1e-6  # events
_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"[": "{[}", "*": "{*}"}  # they would be read as arguments of the line break before them
    | {
        character: rf"\text{name}{{}}"
        for character, name in zip(
            '\\~^<>|"',
            ("backslash", "asciitilde", "asciicircum", "less", "greater", "bar", "quotedbl"),
            strict=True,
        )
    }
)


def as_latex(result: Yields) -> str:
    """Return `tabular` environments, post-fit and then pre-fit, with a column for each channel."""
    channels = list(result.channels.items())
    pages = [
        dict(channels[start : start + _CHANNELS_PER_TABLE])
        for start in range(0, len(channels), _CHANNELS_PER_TABLE)
    ]
    return "\n".join(_tabular(page, stage) for stage in ("post", "pre") for page in pages)


def _tabular(channels: dict[str, ChannelYields], stage: str) -> str:
    predictions = [getattr(channel, f"{stage}fit") for channel in channels.values()]
    samples = dict.fromkeys(name for prediction in predictions for name in prediction.samples)

    def line(name: str, cells: list[str]) -> str:
        return " & ".join([name.translate(_ESCAPES), *cells]) + r" \\"

    counts = ["blind" if each.observed is None else f"{each.observed:.10g}" for each in channels.values()]
    lines = [
        rf"\begin{{tabular}}{{l{'r' * len(channels)}}}",
        r"\hline",
        line(f"{stage.title()}-fit", [name.translate(_ESCAPES) for name in channels]),
        r"\hline",
        *(line(name, [_rounded(each.samples.get(name)) for each in predictions]) for name in samples),
        r"\hline",
        line("Total", [_rounded(each.total) for each in predictions]),
        line("Observed", counts),
        r"\hline",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _rounded(entry: Yield | None) -> str:
    if entry is None or max(abs(entry.value), entry.error) < _NEGLIGIBLE:
        return "--"
    numbers = rounded(entry.value, entry.error) if entry.error else rounded(entry.value)
    return "$" + r" \pm ".join(numbers) + "$"
