"""Where the files of an analysis go, under the working folder."""

from pathlib import Path

from limitflow.foundation.files import file_name

TABLES = (
    "limits",
    "significance",
    "cls",
    "regions",
    "cross_section_limits",
    "what_if",
    "comparison",
    "changes",
)


class Paths:
    def __init__(self, name: str) -> None:
        self.workspaces = Path("workspaces", name)
        self.plots = Path("plots", name)
        self.main_figures = [
            self.plots / f"{name}.{kind}" for name in ("brazil", "p0") for kind in ("pdf", "png")
        ]
        self.folder = folder = Path("results", name)
        self.simulation = folder / "inputs"
        self.filled = folder / "histograms"
        self.sources = folder / "sources.json"
        self.model = folder / "model.json"
        self.points = folder / "points"
        self.toys = folder / "toys"
        self.results = folder / "results.json"
        self.limits = self.table("limits")
        self.significance = self.table("significance")
        self.global_significance = folder / "global_significance.json"
        self.diagnostics = folder / "diagnostics.json"
        self.verification = folder / "verification.json"
        self.changes = folder / "changes.json"
        self.tables = folder / "tables"
        self.contours = folder / "contours"
        self.report = folder / "report.html"
        self.summary = folder / "summary.txt"
        self.hepdata = folder / "hepdata"
        self.submission = folder / "hepdata.zip"
        self.logs = folder / "logs"
        #: Results that a later run may reuse, and the lists of figures.
        self.reusable = folder / ".reusable"
        #: They name the analysis.yaml that these folders belong to.
        self.owners = [home / ".analysis.json" for home in (self.workspaces, folder)]
        #: What holds for this working folder only: the jobs' receipts, and the times of files.
        self.local = Path(".snakemake", "limitflow", name)
        self.run = self.local / "run.json"

    def table(self, name: str) -> Path:
        return self.folder / f"{name}.csv"

    def figures(self, stage: str) -> Path:
        """The list of the files that a stage drew."""
        return self.reusable / f"{stage}.json"

    def log(self, job: str) -> Path:
        return self.logs / f"{job}.log"

    def job_log(self, job: str) -> Path:
        """Where a job's errors go while it runs, so that a refused run changes no output."""
        return self.local / "logs" / f"{job}.log"

    def trigger(self, job: str) -> Path:
        return self.local / f"{job}.trigger"

    def done(self, job: str) -> Path:
        return self.local / f"{job}.done"

    def point(self, point: str, region: str | None, what_if: str | None = None) -> Path:
        folders = [f"what_if_{what_if}" if what_if else None, region]
        return self.points.joinpath(*map(file_name, filter(None, folders)), f"{file_name(point)}.json")
