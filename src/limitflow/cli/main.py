"""The entry point: parse the arguments, run the command, and turn errors into an exit status."""

import gc
import os
import sys
from collections.abc import Sequence
from io import TextIOWrapper

import click

import limitflow
from limitflow.cli.commands import all_commands


def main() -> None:
    """Run as a process."""
    # Our own threads share the cores. A BLAS pool takes time to start, and its size changes the rounding.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    gc.set_threshold(100_000)  # imports and JSON make many objects, and no garbage
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        status = run(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        os._exit(0)
    except KeyboardInterrupt:  # a normal exit would wait for the threads
        os._exit(130)
    gc.freeze()  # spares the collections at exit
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    """Run one command line, and return 0, 1 (failed computation) or 2 (bad input)."""
    top = click.version_option(limitflow.__version__, message="limitflow %(version)s")(all_commands())
    try:
        with top.make_context(
            "limitflow", [*arguments] or ["--help"], help_option_names=["-h", "--help"]
        ) as context:
            return top.invoke(context) or 0
    except click.exceptions.Exit as done:
        return done.exit_code
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "limitflow"
        status, message = 2, f"{error.format_message()}\nSee `{command} --help`."
    except BrokenPipeError:
        raise
    except limitflow.InputError as error:
        status, message = 2, str(error)
    except OSError as error:
        status, message = 2, f"{error.filename}: {error.strerror}." if error.filename else str(error)
    except (limitflow.ComputationError, MemoryError) as error:
        status, message = 1, str(error) or "there is not enough memory."
    print(f"error: {message}", file=sys.stderr)
    return status
