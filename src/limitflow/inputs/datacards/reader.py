"""A Combine datacard as a study: one model, or a signal point for each mass."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from limitflow.files import read_file
from limitflow.inputs.datacards.model import CardModel
from limitflow.inputs.datacards.parser import parse_card
from limitflow.inputs.datacards.shapes import ShapeFinder
from limitflow.inputs.point_names import point_name
from limitflow.inputs.root_files import RootFiles
from limitflow.inputs.translation import Translation, binning_of
from limitflow.size_limits import Limit
from limitflow.workspace.problems import some
from limitflow.workspace.splitting import split_background
from limitflow.workspace.study import Point, Region, Study


def read_datacard(
    path: Path,
    *,
    masses: Iterable[float] = (),
    drop: Iterable[str] = (),
    rates_from_histograms: bool = False,
    keywords: Mapping[str, str] | None = None,
    blind: Collection[str] = (),
) -> Study:
    """Translate a card. What is approximate stands in the notes; what cannot be expressed is refused.

    `drop` names parameters or groups to leave out. `keywords` gives values for `$WORD` in `shapes` lines.
    The data of `blind` channels are not read, and stand as zeros.
    """
    translation = Translation(path, drop)
    card = parse_card(read_file(path, Limit.TEXT_SIZE).decode("utf-8-sig", "replace"), translation)
    labels = {f"{mass:.12g}": mass for mass in sorted(map(float, masses))}
    workspaces = []
    with RootFiles() as files:
        finder = ShapeFinder(card, path.parent, files, keywords or {})
        _check_masses(len(labels), finder, translation)
        for mass in [{"MASS": label} for label in labels] or [{}]:
            at_mass = replace(finder, keywords={**finder.keywords, **mass})
            model = CardModel(at_mass, translation, rates_from_histograms=rates_from_histograms, blind=blind)
            workspaces.append(model.workspace())
    if len(workspaces) == 1:
        region = Region(workspaces[0], str(path))
    else:
        signals = {name for name, is_signal in card.processes.items() if is_signal}
        background, patches = split_background(workspaces, signals)
        points = tuple(
            Point(point_name({"mass": mass}), (mass,), patch)
            for mass, patch in zip(labels.values(), patches, strict=True)
        )
        region = Region(background, str(path), points)
    return Study(
        (region,),
        axes=("mass",) if region.points else (),
        binning={channel: binning_of(histogram) for channel, histogram in model.binning.items()},
        notes=translation.finish(),
        groups={
            name: kept for name, group in card.groups.items() if (kept := sorted(group.keys() & model.used))
        },
    )


def _check_masses(count: int, finder: ShapeFinder, translation: Translation) -> None:
    line = next((line for line in finder.card.shapes.values() if "$MASS" in line.file + line.nominal), None)
    if line is None and count > 1:
        translation.error("", "several masses are given, but no `shapes` line has $MASS", "Give at most one.")
    elif line is not None and not count:
        found = f" The file has {some(masses, 40)}." if (masses := finder.masses()) else ""
        translation.error(line.place, "$MASS has no value", f"Give --mass (in analysis.yaml: masses).{found}")
        translation.raise_errors()
