"""A Combine datacard as a model, or as one for each mass."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from limitflow.formats.combine.card_model import CardModel
from limitflow.formats.combine.csv_shapes import CsvShapes
from limitflow.formats.combine.parser import parse_card, split_card
from limitflow.formats.combine.physics_model import PhysicsModel
from limitflow.formats.combine.shapes import ShapeFinder, refuse_workspaces
from limitflow.formats.compression import decompressed
from limitflow.formats.translation import Translation, files_as_in_root
from limitflow.foundation.errors import InputError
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
    maps: Sequence[str] = (),
    blind: Collection[str] = (),
) -> tuple[dict[float | None, Specification], tuple[str, ...]]:
    """Return the model of each mass, and notes on where Combine does not do what a card seems to say.

    `drop` names parameters or groups to leave out. `keywords` gives values for `$WORD` in `shapes` lines.
    The data of `blind` channels are not read, and stand as zeros.
    """
    translation = Translation(path, drop)
    content = decompressed(read_file(path, SizeLimit.TEXT_SIZE), path)
    SizeLimit.TEXT_SIZE.enforce(len(content), path)
    table, lines = split_card(content.decode("utf-8-sig", "replace"), translation)
    labels = {f"{mass:.12g}": mass for mass in sorted(map(float, masses))}
    models = {}
    with files_as_in_root(translation) as files:
        refuse_workspaces(table, path.parent, files, translation)
        card = parse_card(table, lines, translation)
        try:
            physics = PhysicsModel(card, maps)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        finder = ShapeFinder(card, path.parent, files, CsvShapes(), keywords or {})
        _check_masses(len(labels), finder, translation)
        for words in [{"MASS": label} for label in labels] or [{}]:
            at_mass = replace(finder, keywords={**finder.keywords, **words})
            model = CardModel(
                at_mass, physics, translation, rates_from_histograms=rates_from_histograms, blind=blind
            )
            models[labels.get(words.get("MASS", ""))] = model.specification()
    return models, translation.finish()


def _check_masses(count: int, finder: ShapeFinder, translation: Translation) -> None:
    line = next((line for line in finder.card.shapes.values() if "$MASS" in line.file + line.nominal), None)
    formulas = (own.formula or "" for factors in finder.card.rate_params.values() for _, own in factors)
    if line is None and count > 1 and not any("MH" in formula for formula in formulas):
        translation.error("", "several masses are given, but no `shapes` line has $MASS", "Give at most one.")
    elif line is not None and not count:
        found = f" The file has {some(masses, 40)}." if (masses := finder.masses()) else ""
        translation.error(line.place, "$MASS has no value", f"Give --mass (in analysis.yaml: masses).{found}")
        translation.raise_errors()
