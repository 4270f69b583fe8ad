"""An analysis.yaml, read and checked."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Annotated, Any, cast

from limitflow.building.config import HistogramAnalysis
from limitflow.engine import Goal
from limitflow.foundation.errors import InputError, suggest
from limitflow.foundation.files import from_here, witnessed
from limitflow.foundation.options import Option
from limitflow.foundation.yaml_files import Section, YamlFile
from limitflow.present.settings import PlotSettings
from limitflow.study.choices import Choices
from limitflow.study.rebuilding import last_build
from limitflow.study.what_if import WhatIf
from limitflow.workflow import demo
from limitflow.workflow.paths import Paths
from limitflow.workflow.reruns.records import earlier, write_record
from limitflow.workflow.settings import ModelSection, Settings

FILE_NAME = "analysis.yaml"
AnalysisFile = Annotated[
    Path | None,
    Option("An analysis.yaml, or its folder. By default the one here, or else the simulated demo."),
]


@dataclass(frozen=True, slots=True)
class Analysis:
    yaml: YamlFile
    name: str
    settings: Settings
    source: ModelSection | HistogramAnalysis
    in_memory: Mapping[Any, Any] | None = None  # the histograms that it was given as objects

    @property
    def file(self) -> Path:
        return self.yaml.path.absolute()

    @property
    def paths(self) -> Paths:
        return Paths(self.name)

    @property
    def is_demo(self) -> bool:
        return self.file.resolve() == demo.ANALYSIS.resolve()

    @property
    def folder(self) -> Path:
        """What the paths in the file are relative to."""
        return self.paths.simulation if self.is_demo else self.yaml.path.parent

    @property
    def blind(self) -> list[str]:
        marked = self.source.blind_channels if isinstance(self.source, HistogramAnalysis) else ()
        return sorted({*self.settings.blind, *marked})

    @property
    def fill_jobs(self) -> int:
        source = self.source
        has_trees = isinstance(source, HistogramAnalysis) and any(map(source.is_from_trees, source.channels))
        return self.settings.jobs.fill * has_trees

    @property
    def what_ifs(self) -> dict[str, WhatIf]:
        return {name: entry.relative_to(self.folder) for name, entry in self.settings.what_if.items()}

    @property
    def choices(self) -> Choices:
        owners = (self.settings, self.source) if isinstance(self.source, ModelSection) else (self.settings,)
        given = {name: getattr(own, name) for own in owners for name in Choices._fields if hasattr(own, name)}
        return Choices(**given)._replace(goal=self.goal)

    @property
    def goal(self) -> Goal:
        """Without a signal there is only the background to fit, and a spectrum can only be measured."""
        source, goal = self.source, self.settings.goal or "search"
        if isinstance(source, HistogramAnalysis) and goal == "search":
            is_unfolded = any(own.unfold for own in source.signal.values())
            return "measurement" if is_unfolded else "search" if source.pois else "background-only"
        return cast(Goal, goal)

    @property
    def point(self) -> list[str] | None:
        """The points that are asked for, if not all."""
        return self.source.point if isinstance(self.source, ModelSection) else None

    @property
    def selection(self) -> dict[str, Any]:
        """What picks from the stored workspaces, and changes them, as provenance."""
        return {"point": self.point, **self.choices.given}

    @property
    def plot_settings(self) -> PlotSettings:
        plots = self.settings.plots
        labels = self.source.labels if isinstance(self.source, HistogramAnalysis) else {}
        return plots.model_copy(update={"labels": labels | plots.labels})

    @property
    def built(self) -> list[Any]:
        """What the last build wrote into workspaces/, which of it is gone, and whose the folders are."""
        folder, last = self.paths.workspaces, last_build(self.paths.workspaces)
        missing = [name for name in last.files if not (folder / name).is_file()]
        return [asdict(last), missing, self.identity, *map(earlier, self.paths.owners)]

    @property
    def identity(self) -> str:
        return "demo" if self.is_demo else os.path.relpath(self.file.resolve(), Path.cwd())

    def blinded(self, channels: Sequence[str]) -> "Analysis":
        return replace(
            self, settings=self.settings.model_copy(update={"blind": [*self.settings.blind, *channels]})
        )

    def path(self, written: str | Path) -> Path:
        return self.folder / Path(written).expanduser()

    def check_owner(self) -> None:
        """Refuse to use the folders of another analysis with the same name."""
        if (owner := owner_of(self.name)) not in (None, self.identity):
            raise InputError(
                f"{self.yaml.path} is called '{self.name}', and so is {owner}, whose model and results are "
                f"in {self.paths.workspaces} and {self.paths.folder}. Give this one a line such as "
                f"`name: {self.name}_2`."
            )

    def take_ownership(self) -> None:
        for path in self.paths.owners:
            if earlier(path) != (content := {"analysis": self.identity}):
                with witnessed(None):  # it outlasts every run
                    write_record(path, "owner", content)

    def lock(self) -> AbstractContextManager[object]:
        """Keep other runs out until the result is closed, or this process ends."""
        from filelock import FileLock, Timeout

        self.paths.local.mkdir(parents=True, exist_ok=True)
        try:
            return FileLock(self.paths.local / "lock").acquire(timeout=0)
        except Timeout:
            raise InputError(
                f"Another run of '{self.name}' is under way here. Wait for it, or stop it."
            ) from None


def owner_of(name: str) -> str | None:
    """Return the analysis that has used this name in the working folder, if it still has that name."""
    for path in Paths(name).owners:
        if (owner := earlier(path).get("analysis")) == "demo":
            return "demo"
        if isinstance(owner, str) and Path(owner).is_file():
            with suppress(InputError):  # if it is being edited, it may well keep its name
                if read_analysis(Path(owner)).name != name:
                    continue
            return owner
    return None


def read_analysis(path: Path) -> Analysis:
    """Read an analysis.yaml, or the one in a folder."""
    return _checked(YamlFile(from_here(path / FILE_NAME if path.is_dir() else path)))


def analysis_in_memory(content: Mapping[str, Any]) -> Analysis:
    """Take the keys of an analysis.yaml as a dictionary, whose histograms may be objects."""
    from limitflow.building.objects import without_objects

    plain, histograms = without_objects(content)
    return replace(_checked(YamlFile(Path("analysis"), plain)), in_memory=histograms)


def _checked(yaml: YamlFile) -> Analysis:
    if not isinstance(yaml.content, dict) or not yaml.content:
        raise InputError(f"{yaml.path} holds no `key: value` lines. `limitflow init` writes a first draft.")
    schema = ModelSection if "model" in yaml.content else HistogramAnalysis
    _check_keys(yaml, schema)
    shared = {key: value for key, value in yaml.content.items() if key in Settings.model_fields}
    own = {key: value for key, value in yaml.content.items() if key not in shared}
    settings = yaml.validate(Settings, shared)
    source = yaml.validate(ModelSection, own) if "model" in own else yaml.validate(HistogramAnalysis, own)
    named_after = yaml.path.resolve().parent.name if yaml.path.stem == "analysis" else yaml.path.stem
    return Analysis(yaml, settings.name or default_name(named_after), settings, source)


def default_name(text: str) -> str:
    """Turn the name of a file or folder into that of an analysis."""
    return re.sub(r"[^\w.+-]+", "_", text).lstrip(".-")[:80] or "analysis"


def _keys(section: type[Section]) -> list[str]:
    return [field.alias or name for name, field in section.model_fields.items()]


def _check_keys(yaml: YamlFile, schema: type[ModelSection | HistogramAnalysis]) -> None:
    known = [*_keys(Settings), *_keys(schema)]
    for key in yaml.content:
        if key in known:
            continue
        if key in _keys(HistogramAnalysis):
            remedy = "this describes histograms, and `model` is a finished model. Keep one of the two."
        elif key in _keys(ModelSection):
            remedy = "this belongs beside `model`. Add that, or remove it."
        else:
            remedy = f"unknown key. {suggest(key.lower(), [*known, 'model'])}"
        raise InputError(f"{yaml.where(key)}: {remedy}")


def find_analysis(path: Path | None) -> Analysis:
    """Read the file given, else the analysis.yaml of the working folder, else the demo."""
    return read_analysis(path or (Path(FILE_NAME) if Path(FILE_NAME).exists() else demo.ANALYSIS))
