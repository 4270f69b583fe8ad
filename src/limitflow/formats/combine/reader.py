"""A Combine datacard as a model, or as one for each mass."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from limitflow.formats.combine.card_model import CardModel
from limitflow.formats.combine.parser import parse_card
from limitflow.formats.combine.shapes import ShapeFinder
from limitflow.formats.root.histogram_files import RootFiles
from limitflow.formats.translation import Translation
from limitflow.foundation.files import read_file
from limitflow.foundation.problems import some
from limitflow.foundation.size_limits import SizeLimit
from limitflow.model.specification import Specification


def read_datacard(
    path: Path,
    *,
    masses: Iterable[float] = (),
    drop: Iterable[str] = (),
    rates_from_histograms: bool = False,
    keywords: Mapping[str, str] | None = None,
    blind: Collection[str] = (),
) -> tuple[dict[float | None, Specification], tuple[str, ...]]:
    """Return the model of each mass, and notes on what is approximate. What cannot be expressed is refused.

    `drop` names parameters or groups to leave out. `keywords` gives values for `$WORD` in `shapes` lines.
    The data of `blind` channels are not read, and stand as zeros.
    """
    translation = Translation(path, drop)
    card = parse_card(read_file(path, SizeLimit.TEXT_SIZE).decode("utf-8-sig", "replace"), translation)
    labels = {f"{mass:.12g}": mass for mass in sorted(map(float, masses))}
    models = {}
    with RootFiles() as files:
        finder = ShapeFinder(card, path.parent, files, keywords or {})
        _check_masses(len(labels), finder, translation)
        for words in [{"MASS": label} for label in labels] or [{}]:
            at_mass = replace(finder, keywords={**finder.keywords, **words})
            model = CardModel(at_mass, translation, rates_from_histograms=rates_from_histograms, blind=blind)
            models[labels.get(words.get("MASS", ""))] = model.specification()
    return models, translation.finish()


def _check_masses(count: int, finder: ShapeFinder, translation: Translation) -> None:
    line = next((line for line in finder.card.shapes.values() if "$MASS" in line.file + line.nominal), None)
    if line is None and count > 1:
        translation.error("", "several masses are given, but no `shapes` line has $MASS", "Give at most one.")
    elif line is not None and not count:
        found = f" The file has {some(masses, 40)}." if (masses := finder.masses()) else ""
        translation.error(line.place, "$MASS has no value", f"Give --mass (in analysis.yaml: masses).{found}")
        translation.raise_errors()
