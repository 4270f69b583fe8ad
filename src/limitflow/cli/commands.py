"""The list of commands. One is built, from its Python function, only when it is called."""

from collections.abc import Callable
from types import ModuleType

import click

import limitflow as lf

#: For each command: its line in the list, and how to build it with the module `builders`.
COMMANDS: dict[str, tuple[str, Callable[[ModuleType], click.Command]]] = {
    "init": ("Write a first analysis.yaml.", lambda b: b.init()),
    "run": ("Run the workflow.", lambda b: b.run()),
    "build": ("Write only the workspaces.", lambda b: b.build()),
    "schema": ("Print the JSON Schema of analysis.yaml.", lambda b: b.schema()),
    "fit": ("Find the best fit and its errors.", lambda b: b.on_points(lf.fit, figure=lf.pulls)),
    "measure": ("Measure the POIs, with their errors.", lambda b: b.on_points(lf.measure)),
    "cls": ("Test one value of the POI.", lambda b: b.on_points(lf.cls, figure=lf.cls_curve)),
    "limit": ("Set upper limits.", lambda b: b.on_points(lf.limit, figure=lf.cls_curve)),
    "significance": ("Test the background-only hypothesis.", lambda b: b.on_points(lf.significance)),
    "power": ("Give the chance to discover or exclude.", lambda b: b.on_points(lf.power)),
    "model-independent": ("Limit any signal in a channel.", lambda b: b.on_points(lf.model_independent)),
    "global-significance": ("Allow for the look-elsewhere effect.", lambda b: b.global_significance()),
    "scan": ("Profile the likelihood.", lambda b: b.on_points(lf.scan)),
    "toy-distributions": ("Compare toys with the formulae.", lambda b: b.on_points(lf.toy_distributions)),
    "interval": ("Give a two-sided interval.", lambda b: b.on_points(lf.interval)),
    "region": ("Give a confidence region.", lambda b: b.on_points(lf.region)),
    "posterior": ("Sample a joint posterior.", lambda b: b.on_points(lf.posterior)),
    "coverage": ("Measure a method's coverage on toys.", lambda b: b.on_points(lf.coverage)),
    "ensemble": ("Measure the bias and the pulls of the POI.", lambda b: b.on_points(lf.ensemble)),
    "bracket": ("Cover extreme nuisance parameters.", lambda b: b.on_points(lf.bracket)),
    "bias": ("Generate with one background shape, fit with another.", lambda b: b.on_points(lf.bias)),
    "findings": ("Say what stands out in the fit.", lambda b: b.on_points(lf.findings)),
    "pulls": ("List pulls and constraints.", lambda b: b.on_points(lf.pulls)),
    "correlations": ("List the correlations that matter.", lambda b: b.on_points(lf.correlations)),
    "impacts": ("Rank the nuisance parameters.", lambda b: b.on_points(lf.impacts)),
    "yields": ("Compare the data with the model.", lambda b: b.on_points(lf.yields)),
    "gof": ("Test the goodness of fit.", lambda b: b.on_points(lf.gof)),
    "injection": ("Inject a signal, and fit it back.", lambda b: b.on_points(lf.injection)),
    "per-channel": ("Fit the POI in each channel.", lambda b: b.on_points(lf.per_channel)),
    "parts": ("Compare the parts of a combination.", lambda b: b.on_points(lf.parts)),
    "templates": ("Show the variations at ±1σ.", lambda b: b.on_points(lf.templates)),
    "check": ("List all of a model's problems.", lambda b: b.without_model(lf.check)),
    "verify": ("Recompute the likelihood with pyhf.", lambda b: b.on_points(lf.verify)),
    "convert": ("Write a model in another format.", lambda b: b.convert()),
    "count": ("Exact intervals and p-values for one number.", lambda b: b.count()),
    "threshold": ("Convert a level to a rise of -2 ln L.", lambda b: b.without_model(lf.threshold)),
    "stage": ("", lambda b: b.stage()),  # only the workflow's rules call it
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for name, (line, _) in COMMANDS.items() if line]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        from limitflow.cli import builders

        return COMMANDS[cmd_name][1](builders) if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, COMMANDS[name][0]) for name in self.list_commands(ctx)])


def all_commands() -> click.Group:
    about = "Fits, limits and intervals for binned likelihoods."
    return _Commands(help=about, epilog="`limitflow COMMAND --help` lists a command's options.")
