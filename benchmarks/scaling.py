"""What ten times the work costs, and what a second thread gains."""

from collections.abc import Callable, Iterator
from contextlib import chdir
from pathlib import Path
from tempfile import mkdtemp

import limitflow as lf
from benchmarks import simulated
from benchmarks.inputs import DATA, REPOSITORY, benchmark, json_lines, six, write_json
from benchmarks.race import Race
from benchmarks.tables import Row, Table, checked, close, duration, memory, number, row, target
from benchmarks.timing import LIMITFLOW, Timed, command, isolated, timed, typical

MOST_GROWTH = 12
#: Takes a size and a scratch folder. Its answer says whether the result was right.
Sized = Callable[[int, Path], Timed]


def scaling(race: Race) -> Iterator[Table]:
    (folder := race.folder / "scaling").mkdir()
    growths: list[tuple[str, Sized, int, str]] = [
        ("Bins with a parameter each: load, fit, errors and limits", _bins, 2_000, "CLs at the limit"),
        ("Signal points: `limitflow limit`", _points, 125, "pyhf, at one point"),
        ("Toys per hypothesis: CLs, 100 parameters", _toys, 2_000, "the formulae, to 10% or 3σ"),
        ("Copies of cms_htt's 1 channel: build", _build, 1, "the copies are equal"),
    ]
    rows = [row(label, _growth, work, size, folder, by) for label, work, size, by in growths]
    yield Table("Ten times the work", ["Work", "Size", "Time", "Peak memory", "Target", "Checked by"], rows)
    rows = [
        row(name, isolated, _threads, name, toys) for name, toys in (("sbottom", 10_000), ("1Lbb", 2_000))
    ]
    header = ["Toys per second", "One thread", "Two threads", "Ratio", "Target", "Checked by"]
    yield Table("Two threads against one", header, rows)


def _growth(work: Sized, size: int, folder: Path, by: str) -> Row:
    small, large = (isolated(work, count, folder) for count in (size, 10 * size))
    slower, larger = large.seconds / small.seconds, large.megabytes / small.megabytes
    return [
        f"{size:,} → {10 * size:,}",
        f"{duration(small.seconds)} → {duration(large.seconds)} ({number(slower)}×)",
        f"{memory(small.megabytes)} → {memory(large.megabytes)} ({number(larger)}×)",
        target(f"{MOST_GROWTH}×", max(slower, larger) <= MOST_GROWTH),
        checked(small.answer and large.answer, by),
    ]


def _warm(work: Callable[[], object]) -> Timed:
    work()
    return typical(lambda: timed(work))


def _bins(bins: int, folder: Path) -> Timed:
    path = write_json(folder / "bins.json", simulated.per_bin(bins))

    def work() -> object:
        model = lf.load(path)
        return lf.fit(model).parameters, lf.limit(model, calculator="asymptotic")

    run = _warm(work)
    at_limit = lf.cls(lf.load(path), mu=run.answer[1].observed, calculator="asymptotic")
    return run._replace(answer=close([at_limit.observed], [0.05], 0.01))


def _points(points: int, folder: Path) -> Timed:
    paths = [write_json(folder / name, part) for name, part in zip("bp", simulated.grid(points), strict=True)]
    run = command(*LIMITFLOW, "limit", paths[0], "-p", paths[1], "--calculator", "asymptotic", "--json")
    results = json_lines(run.answer[0])

    import pyhf

    workspace = pyhf.Workspace(
        lf.convert(lf.load(paths[0], patch=paths[1], point=results[-1]["point"])).document
    )
    pyhf.set_backend("numpy", pyhf.optimize.scipy_optimizer(tolerance=1e-8))
    model = workspace.model()
    at_limit = pyhf.infer.hypotest(results[-1]["observed"], workspace.data(model), model)
    return run._replace(answer=len(results) == points and close([at_limit], [0.05], 0.02))


def _toys(toys: int, _: Path) -> Timed:
    """The model has enough events, and small enough uncertainties, for the formulae to hold."""
    model = lf.load(simulated.shared(100, 50))
    lf.cls(model, calculator="toys", toys=10)
    run = timed(lambda: lf.cls(model, mu=0.5, calculator="toys", toys=toys))
    found = run.answer
    return run._replace(answer=close([found.observed], [found.asymptotic], 0.1, 3 * found.observed_error))


def _build(copies: int, folder: Path) -> Timed:
    from limitflow.cli.main import run as limitflow

    analysis = _copies_of_cms_htt(copies, folder)

    def work() -> Path:
        with chdir(output := mkdtemp(dir=folder)):
            limitflow(["build", str(analysis)])
        return Path(output, "workspaces", "cms_htt")

    run = _warm(work)
    channels = lf.convert(lf.load(run.answer, point="mass_200")).document["channels"]
    yields = [[sample["data"] for sample in channel["samples"]] for channel in channels]
    return run._replace(answer=yields == [yields[0]] * copies)


def _copies_of_cms_htt(copies: int, folder: Path) -> Path:
    """Write a ROOT file that repeats the example's channel, and the example's analysis.yaml for it."""
    import uproot
    import yaml

    from limitflow.formats.root.writing import write_histograms

    analysis = yaml.safe_load((REPOSITORY / "examples" / "cms_htt" / "analysis.yaml").read_text())
    with uproot.open(DATA / "cms_mssm_htt" / "common" / "htt_input.root") as file:
        channel = file[analysis["channels"]["btag"]["id"]].items(cycle=False)
        contents = {name: (h.axis().edges(), h.values(), h.variances()) for name, h in channel}
    analysis["channels"] = {f"copy_{index}": {} for index in range(copies)}
    analysis["histograms"] = "copies.root:" + analysis["histograms"].partition(":")[2]
    write_histograms(
        folder / "copies.root",
        {f"{copy}/{name}": content for copy in analysis["channels"] for name, content in contents.items()},
    )
    (path := folder / "analysis.yaml").write_text(yaml.safe_dump(analysis, sort_keys=False))
    return path


def _threads(name: str, toys: int) -> Row:
    model = lf.load(benchmark(name))
    one, two = (_warm(lambda n=n: lf.cls(model, calculator="toys", toys=toys, threads=n)) for n in (1, 2))
    gain = one.seconds / two.seconds
    same = six(one.answer.to_dict()) == six(two.answer.to_dict())
    rates = [number(2 * toys / run.seconds) for run in (one, two)]
    return [*rates, f"{number(gain)}×", target("1.8×", gain >= 1.8), checked(same, "equal results")]
