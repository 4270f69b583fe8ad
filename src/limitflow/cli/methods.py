"""The commands for intervals and regions, and those that test a method on toys."""

from argparse import ArgumentTypeError
from typing import Any

import limitflow
from limitflow.cli import options as shared
from limitflow.cli.options import Collect, Command, Option, number, positive
from limitflow.cli.runner import model_command


def _true_values(text: str) -> tuple[str, list[float]]:
    """Read NAME=VALUE,VALUE,..."""
    name, _, values = text.rpartition("=")
    if not name:
        raise ArgumentTypeError(f"'{text}' is not of the form NAME=VALUE or NAME=VALUE,VALUE")
    return name, [number(value) for value in values.split(",")]


def _global_significance(model: str, **given: Any) -> None:
    from limitflow.cli.output import Destination, progress_bar

    destination = Destination(**shared.take(given, shared.OUTPUT))
    loading = shared.take(given, shared.LOADING)
    points = limitflow.load_points(model, **loading)
    if any(len(point.values) > 1 for point in points):
        raise limitflow.InputError(f"{model}: the points form a grid. Choose one line of it with --point.")
    points.sort(key=lambda point: list(point.values.values()))
    with progress_bar(None, " toys") as advance:
        models = [point.model() for point in points if point.has_signal]
        result = limitflow.global_significance(models, progress=advance, **given)
    inputs = {f"{point.name} {key}": digest for point in points for key, digest in point.digests.items()}
    destination.deliver(result, loading | given, inputs)


_SAMPLING = (shared.TOYS, shared.SEED)
_CONSTRUCTION = (
    Option(
        "--nuisances",
        choices=("auto", "plug-in", "berger-boos", "supremum"),
        help="their true values in Feldman-Cousins toys (default: auto, which is plug-in where that covers)",
    ),
    Option("--beta", type=number, help="for berger-boos (default: the smaller of 0.003 and (1 - CL) / 10)"),
)
_MUS = Option("--mu", dest="mus", action="append", type=number, metavar="MU", help="a true POI (repeatable)")

COMMANDS = (
    model_command(
        "interval",
        "Give a two-sided interval for the POI (68.27% by default).",
        Option("--method", choices=("auto", "minos", "feldman-cousins", "bayes"), help="default: auto"),
        shared.CL,
        *_CONSTRUCTION,
        shared.PRIOR,
        shared.CALCULATOR,
        *_SAMPLING,
    ),
    model_command(
        "region",
        "Give a confidence region of one or two parameters (68.27% by default).",
        Option("names", nargs="*", metavar="NAME", help="default: the POI"),
        Option("--method", choices=("likelihood", "feldman-cousins"), help="default: likelihood"),
        shared.CL,
        *_CONSTRUCTION,
        *_SAMPLING,
    ),
    model_command(
        "coverage",
        "Measure a method's coverage on toys, and check Wilks' theorem.",
        Option(
            "--method",
            choices=("minos", "feldman-cousins", "bayes", "cls", "clsb", "pcl", "hybrid", "bayes-limit"),
            help="default: minos",
        ),
        _MUS,
        Option(
            "--true",
            action=Collect,
            type=_true_values,
            metavar="NAME=VALUE,...",
            help="true nuisance values (repeatable)",
        ),
        shared.CL,
        *_CONSTRUCTION,
        shared.PRIOR,
        shared.CALCULATOR,
        *_SAMPLING,
        Option(
            "--inner-toys", type=positive, metavar="N", help="toys for each toy, if the method needs them"
        ),
    ),
    model_command(
        "ensemble",
        "Measure the bias, the spread and the pulls of the fitted POI.",
        _MUS,
        Option(
            "--configurations",
            choices=("bracket", "random"),
            help="of the nuisance parameters (default: bracket)",
        ),
        Option("--vary", action="append", metavar="NAME", help="a nuisance parameter to move (repeatable)"),
        Option("--width", type=number, help="how far they move, in errors (default: 1)"),
        Option("--draws", type=positive, metavar="N", help="random configurations (default: 6)"),
        *_SAMPLING,
    ),
    Command(
        "global-significance",
        "Correct the largest excess of a mass scan for the look-elsewhere effect.",
        (shared.MODEL, *_SAMPLING, *shared.LOADING, shared.THREADS, *shared.OUTPUT),
        _global_significance,
    ),
)
