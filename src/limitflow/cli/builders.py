"""The kinds of command."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain
from typing import Any, get_args

import click

import limitflow as lf
from limitflow.cli.arguments import call, command, take
from limitflow.cli.output import Destination, progress_bar
from limitflow.formats.pyhf.readable import readable_json
from limitflow.foundation.options import Keyword, keywords_of, summary_of
from limitflow.results.base import Result


def on_points(function: Callable[..., Result], figure: Callable[..., Result] | None = None) -> click.Command:
    """Call a function on each point of MODEL. For a single point, `--plot` draws `figure` instead."""
    from limitflow.cli.runner import run_on_points

    source, *loading = keywords_of(lf.load_points).values()
    _, *own = keywords_of(function).values()
    return command(
        function,
        _joined([source], own, loading, _of(run_on_points), _of(Destination)),
        partial(run_on_points, function, figure),
    )


def without_model(function: Callable[..., Result], *first: Any) -> click.Command:
    """Call a function once. `first` are arguments that the command's name stands for."""

    def work(**given: Any) -> int:
        destination = Destination.taken_from(given)
        result: Result = call(function, *first, **given)
        destination.deliver(result, {name: value for name, value in given.items() if name != "source"})
        return result.exit_status

    return command(function, [*[*keywords_of(function).values()][len(first) :], *_of(Destination)], work)


def count() -> click.Command:
    models = get_args(keywords_of(lf.count)["model"].type)
    coverage = {model: without_model(lf.count_coverage, model) for model in models}
    commands = {model: without_model(lf.count, model) for model in models} | {
        "on-off": without_model(lf.count_on_off),
        "coverage": click.Group(commands=coverage, help=summary_of(lf.count_coverage)),
    }
    return click.Group(commands=commands, help=summary_of(lf.count))


def global_significance() -> click.Command:
    def work(**given: Any) -> None:
        destination, loading = Destination.taken_from(given), take(given, lf.load_points)
        points = call(lf.load_points, **loading)
        points.sort(key=lambda point: list(point.values.values()))
        with progress_bar(None, " toys") as advance:
            models = [point.model() for point in points if point.has_signal]
            result = lf.global_significance(models, progress=advance, **given)
        inputs = {f"{point.name} {key}": digest for point in points for key, digest in point.digests.items()}
        del loading["source"]
        destination.deliver(result, loading | given, inputs)

    keywords = [*_of(lf.global_significance), *keywords_of(lf.load_points).values(), *_of(Destination)]
    return command(lf.global_significance, keywords, work)


def convert() -> click.Command:
    def work(**given: Any) -> str:
        options = take(given, lf.convert)
        converted = lf.convert(call(lf.load, **given), **options)
        return repr(converted) if converted.files else readable_json(converted.document).rstrip()

    return command(lf.convert, [*_of(lf.convert), *keywords_of(lf.load).values()], work)


def init() -> click.Command:
    from limitflow.study.sources import Reading
    from limitflow.workflow.first_draft import init

    reading = [keyword for keyword in _of(lf.load) if keyword.name in Reading._fields]
    return command(init, [keywords_of(init)["sources"], *reading], partial(call, init))


def run() -> click.Command:
    from limitflow.workflow.launch import run

    built = _plain(run)
    return _PassingOn(None, callback=built.callback, params=built.params, help=built.help)


def build() -> click.Command:
    from limitflow.workflow.jobs.build import build_now

    return _plain(build_now)


def schema() -> click.Command:
    from limitflow.workflow.schema import schema

    return _plain(schema)


def stage() -> click.Command:
    from limitflow.workflow.jobs.stages import stage

    return _plain(stage)


class _PassingOn(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Everything after --snakemake is a value of that option."""
        end = args.index("--snakemake") if "--snakemake" in args else len(args)
        return super().parse_args(ctx, [*args[:end], *(f"--snakemake={word}" for word in args[end + 1 :])])


def _plain(function: Callable[..., Any]) -> click.Command:
    return command(function, keywords_of(function).values(), partial(call, function))


def _of(function: Callable[..., Any]) -> list[Keyword]:
    """Return the keywords that go by name."""
    return [keyword for keyword in keywords_of(function).values() if not keyword.is_positional]


def _joined(*lists: Iterable[Keyword]) -> Iterable[Keyword]:
    return {keyword.name: keyword for keyword in chain(*lists)}.values()
