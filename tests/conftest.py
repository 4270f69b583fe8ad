import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from matplotlib.figure import Figure
from matplotlib.text import Text

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def data():
    """The folder of public analyses, which is not part of the repository."""
    folder = Path(os.environ.get("LIMITFLOW_DATA", ROOT.parent / "shared" / "data")).resolve()
    if not folder.is_dir():
        if "LIMITFLOW_DATA" in os.environ:
            pytest.fail(f"LIMITFLOW_DATA names {folder}, which is no folder")
        pytest.skip("the public analyses are absent: set LIMITFLOW_DATA to their folder")
    return folder


@pytest.fixture(scope="session")
def workspaces():
    """The folder of the committed, simulated workspaces."""
    return ROOT / "workspaces"


@pytest.fixture
def example(data, tmp_path):
    """Build the study of an example that starts from histograms."""

    def build(name):
        from limitflow.building.build import build_study
        from limitflow.workflow.analysis import read_analysis

        text = (ROOT / "examples" / name / "analysis.yaml").read_text(encoding="utf-8")
        path = tmp_path / "analysis.yaml"
        path.write_text(text.replace("../../../shared/data", str(data)), encoding="utf-8")
        return build_study(read_analysis(path).source, tmp_path)

    return build


class Drawing:
    """What a saved figure shows: its words, and the coordinates of its lines, areas and points."""

    def __init__(self, figure):
        self.text = " | ".join(text.get_text() for text in figure.findobj(Text) if text.get_visible())
        parts = [[]]
        for axes in figure.axes:
            parts += [line.get_xydata() for line in axes.lines]
            parts += [image.get_array() for image in axes.images]
            parts += [bar.get_patch_transform().transform(bar.get_path().vertices) for bar in axes.patches]
            for collection in axes.collections:
                parts += [collection.get_offsets(), *(path.vertices for path in collection.get_paths())]
                parts += [] if collection.get_array() is None else [collection.get_array()]
        self.numbers = np.concatenate([np.ravel(part) for part in parts]).astype(float)

    def shows(self, wanted):
        if isinstance(wanted, str):
            return wanted in self.text
        return all(np.isclose(self.numbers, value, rtol=1e-6).any() for value in np.ravel(wanted))


@pytest.fixture
def drawings(monkeypatch):
    """The figures that this test saves."""
    saved, save = [], Figure.savefig

    def recorded(figure, *arguments, **options):
        save(figure, *arguments, **options)
        saved.append(Drawing(figure))

    monkeypatch.setattr(Figure, "savefig", recorded)
    return saved
