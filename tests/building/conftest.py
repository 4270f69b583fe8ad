import textwrap

import numpy as np
import pytest
import uproot
from uproot.writing.identify import to_TAxis, to_TH1x

from limitflow.building.build import build_study
from limitflow.building.config import HistogramAnalysis
from limitflow.foundation.yaml_files import YamlFile


class Folder:
    """Simulated ROOT files and an analysis.yaml beside them."""

    def __init__(self, path):
        self.path = path

    @staticmethod
    def th1(values, errors=None, edges=None, flow=(0, 0), dtype=float):
        """Without `errors`, the histogram has no Sumw2."""
        edges = np.arange(len(values) + 1.0) if edges is None else np.array(edges, dtype=float)
        contents = np.array([flow[0], *values, flow[1]], dtype=dtype)
        sumw2 = None if errors is None else np.pad(np.square(errors, dtype=float), 1)
        axis = to_TAxis("xaxis", "mass", len(values), edges[0], edges[-1], edges)
        return to_TH1x(None, "", contents, 1.0, 1.0, 1.0, 1.0, 1.0, sumw2, axis)

    def write(self, histograms, file="in.root"):
        """A list stands for a histogram without errors."""
        (self.path / file).parent.mkdir(parents=True, exist_ok=True)
        with uproot.recreate(self.path / file) as root:
            for name, own in histograms.items():
                root[name] = self.th1(own, np.zeros(len(own))) if isinstance(own, list) else own
        return self.path / file

    def config(self, text="", **sections):
        """The sections, as YAML text, replace those of a one-channel analysis."""
        sections = {
            "histograms": "in.root:{sample}{mass}_{variation}",
            "channels": "SR",
            "signal": "sig",
            "backgrounds": "bkg",
        } | sections
        lines = "".join(f"{key}: {value}\n" for key, value in sections.items() if value)
        (self.path / "analysis.yaml").write_text(lines + textwrap.dedent(text), encoding="utf-8")
        return YamlFile(self.path / "analysis.yaml").validate(HistogramAnalysis)

    def build(self, text="", blind=(), **sections):
        return build_study(self.config(text, **sections), self.path, blind)

    def samples(self, text="", **sections):
        """Return the first channel as `{sample: {"data": yields, (type, name): modifier data}}`."""
        channel = self.build(text, **sections).regions[0].background["channels"][0]
        return {
            sample["name"]: {"data": sample["data"]}
            | {(entry["type"], entry["name"]): entry["data"] for entry in sample["modifiers"]}
            for sample in channel["samples"]
        }


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


@pytest.fixture
def plain():
    return {"data": [52, 31, 19, 9], "bkg": [50, 30, 20, 10], "sig": [1, 4, 4, 1]}
