"""The `nearish` command. Its status is 0 on success, 1 on failure and 2 on wrong usage."""

import io
import sys
from collections.abc import Sequence

import typer

from nearish.cli import bench, build, change, compare, demo, examine, explain, output, plan, search, serve
from nearish.errors import NearishError

app = typer.Typer(
    help="Nearest-neighbour search at the recall you ask for. Try `nearish demo`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in (
    *(demo.demo, build.build, search.search, change.add, change.remove, examine.info, examine.verify),
    *(explain.explain, explain.edges, compare.compare, bench.bench, plan.plan, serve.serve, examine.warmup),
):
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
