"""Text for a terminal. Users' text is shown, never interpreted."""

import sys
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text


def printable(text: str) -> str:
    """The text with its control characters spelled out, so that none reaches the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def grid(headings: Sequence[str], rows: Iterable[Sequence[str]], right: Iterable[int] = ()) -> str:
    """A table whose `right` columns are aligned as numbers. Empty headings give no header."""
    headed = any(headings)
    table = Table(box=box.SIMPLE_HEAD if headed else None, show_header=headed, show_edge=False, padding=(0, 0, 0, 1))
    numeric = set(right)
    for column, heading in enumerate(headings):
        table.add_column(Text(printable(heading)), justify="right" if column in numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    width = None if sys.stdout.isatty() else 1000  # a pipe gets one line a row
    console = Console(width=width, color_system=None, force_jupyter=False)
    with console.capture() as drawn:
        console.print(table)
    return "\n".join(line.rstrip() for line in drawn.get().splitlines())
