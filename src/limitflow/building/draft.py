"""A first analysis.yaml, written from the names in ROOT files."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from limitflow.building.roles import NameFamily, Roles, assign_roles
from limitflow.building.survey import Survey, survey
from limitflow.building.treatments import listing
from limitflow.formats.root.histogram_files import RootFiles
from limitflow.foundation.errors import InputError

_MOST_WITHOUT_DATA = 40  # More channels and samples than this are surely plots of many observables.


def draft_analysis(root_files: Sequence[Path], folder: Path) -> str:
    """Return the histogram sections for some ROOT files, as YAML to be saved in `folder`."""
    paths = list(dict.fromkeys(Path(os.path.abspath(path)) for path in root_files))  # noqa: PTH100
    top = Path(os.path.commonpath([path.parent for path in paths]))
    with RootFiles() as files:
        listed = [(path.relative_to(top).as_posix(), name) for path in paths for name in files.names(path)]
    where = {name: file for file, name in listed}
    if len(where) < len(listed):  # the files' names tell the histograms apart
        where = {f"{file}:{name}": "" for file, name in listed}
    found = survey(where) if where else None
    roles = assign_roles(found.samples if found else ())
    if not (found and roles.signals and roles.backgrounds):
        raise InputError(
            f"{listing(map(str, root_files))}: the histograms ({listing(where) or 'none'}) show no "
            "signal and background that share a naming pattern. Name more files, or write "
            "analysis.yaml by hand."
        )
    if not found.data and len(found.channels) + len(roles.backgrounds) > _MOST_WITHOUT_DATA:
        raise InputError(
            f"{listing(map(str, root_files))}: no histogram is named like data, so it is unclear which of "
            f"the {len(listed)} belong in the fit. Write analysis.yaml by hand, as in examples/cms_h4l."
        )
    seen_from_folder = Path(os.path.relpath(top.resolve(), folder.resolve()))
    prefix = (top if root_files[0].is_absolute() else seen_from_folder).as_posix() + "/"
    return "".join(_sections(found, roles, where, prefix.removeprefix("./")))


def _sections(found: Survey, roles: Roles, where: Mapping[str, str], prefix: str) -> Iterator[str]:
    files = {own.id: _file_pattern(own, found.samples, where) for own in roles.backgrounds + roles.signals}
    default = max(files.values(), key=list(files.values()).count)
    named = {channel or "SR": channel for channel in found.channels}

    def entry(family: NameFamily) -> dict[str, Any]:
        present = {channel for sample in family.members.values() for channel in found.samples[sample]}
        return _without_defaults(
            id=family.axes and family.id,
            file=files[family.id] != default and prefix + files[family.id],
            channels=len(present) < len(named) and [key for key in named if named[key] in present],
        )

    (up, down), *other_endings = found.endings or [("Up", "Down")]
    file, _, histogram = _joined(prefix, default, found.pattern).rpartition(":")
    yield "# Drafted from the names of the histograms. Check each section, and add rate uncertainties.\n"
    conventions = _without_defaults(nominal=found.nominal, up=up != "Up" and up, down=down != "Down" and down)
    yield _section("histograms", {"file": file, "histogram": histogram} | conventions)
    yield "\n# No event may be in two channels.\n"
    yield _section("channels", {key: _without_defaults(blind=named[key] not in found.data) for key in named})
    if found.data_pattern:
        data = NameFamily(found.data_word, (), {(): found.data_word})
        location = _joined(prefix, _file_pattern(data, {data.id: found.data}, where), found.data_pattern)
        like_samples = location == f"{file}:{histogram}".replace("{sample}", found.data_word)
        yield "\n" + _section("data", found.data_word if like_samples else location)
    else:
        yield "# No histogram is named like data. Name it with `data:`, and remove `blind`.\n"
    yield "\n# Which samples are signal is a guess. They are added up.\n"
    yield _section("signal", {family.name: entry(family) for family in roles.signals})
    yield from _points(roles)
    yield "\n# These are added up, so remove any that is an alternative to another.\n"
    yield _section("backgrounds", {family.id: entry(family) for family in roles.backgrounds})
    if roles.left_out:
        yield f"# Left out as totals, other data or other signals: {listing(map(ascii, roles.left_out))}\n"
    one_sided = {"one_sided": "mirror"} if found.one_sided else {}
    others = [{"up": "{name}" + own[0], "down": "{name}" + own[1]} | one_sided for own in other_endings]
    shapes = [{"shape": True} | one_sided, *others] if others else one_sided or "shape"
    yield "\n" + (_section("uncertainties", {"*": shapes}) if found.endings else "uncertainties:\n")
    yield "  # luminosity: 2%\n  # top_rate: {rate: 10%, samples: top}\n"


def _points(roles: Roles) -> Iterator[str]:
    axes = roles.signals[0].axes
    points = [[int(x) if x.isdigit() and x == str(int(x)) else x for x in point] for point in roles.points]
    if axes == ("mass",):
        yield _section("masses", [point[0] for point in points])
    elif axes:
        yield "points:\n" + "".join(f"  - {_inline(dict(zip(axes, own, strict=True)))}\n" for own in points)


def _file_pattern(
    family: NameFamily, names: Mapping[str, Mapping[str, str]], where: Mapping[str, str]
) -> str:
    """Return the file of a family, with placeholders if it has several. `names` is by sample and channel."""
    files, patterns = set(), set()
    for point, sample in family.members.items():
        for channel, name in names[sample].items():
            files.add(pattern := where[name])
            for key, text in (
                ("sample", sample),
                ("channel", channel),
                *zip(family.axes, point, strict=True),
            ):
                pattern = pattern.replace(text, f"{{{key}}}") if text else pattern
            patterns.add(pattern)
    if len(patterns) > 1 < len(files):
        raise InputError(
            f"The files {listing(sorted(files))} hold one sample, but their names follow no pattern. "
            "Merge them with hadd, or write analysis.yaml by hand."
        )
    return files.pop() if len(files) == 1 else patterns.pop()


def _joined(prefix: str, file: str, pattern: str) -> str:
    return f"{prefix}{file}:{pattern}" if file else prefix + pattern


def _without_defaults(**settings: Any) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if value}


def _section(key: str, value: Any) -> str:
    """Write a mapping with one line for each entry, and anything else on one line."""
    if isinstance(value, dict):
        return f"{key}:\n" + "".join(
            f"  {_inline({name: own})[1:-1].removesuffix(' {}')}\n" for name, own in value.items()
        )
    return f"{key}: {_inline([value])[1:-1]}\n"


def _inline(value: Any) -> str:
    return yaml.safe_dump(
        value, default_flow_style=True, sort_keys=False, allow_unicode=True, width=1e9
    ).strip()
