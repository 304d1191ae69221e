"""The `nearish` command. Its status is 0 on success, 1 on failure and 2 on wrong usage."""

import importlib
import io
import pkgutil
import sys
from collections.abc import Sequence

import typer

from nearish.cli import bench, change, demo, examine, output, search
from nearish.errors import NearishError

app = typer.Typer(
    help="Nearest-neighbour search at the recall you ask for. Try `nearish demo`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(demo.demo)
app.command()(change.build)
app.command()(search.search)
app.command()(change.add)
app.command()(change.remove)
app.command()(examine.info)
app.command()(examine.verify)
app.command()(bench.bench)
app.command()(examine.warmup)
for _module in pkgutil.iter_modules(__path__):
    for _command in getattr(importlib.import_module(f"{__name__}.{_module.name}"), "COMMANDS", ()):
        app.command()(_command)


def main(arguments: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # an id may not fit the terminal's encoding
    try:
        app(arguments, prog_name="nearish")
    except (NearishError, OSError) as error:
        output.note(f"error: {error}")
        sys.exit(1)
    except MemoryError:
        output.note("error: out of memory; try fewer rows or a smaller k, or build with --memory")
        sys.exit(1)
