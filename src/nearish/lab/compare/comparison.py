"""The result of `compare`, and its three forms: text, a dict and an HTML report."""

import copy
import textwrap

from nearish.lab.compare.pair import Facts
from nearish.lab.compare.sections import sections
from nearish.storage.disk import PathLike
from nearish.storage.exports import exporting

LINE = 100  # characters of prose


class Comparison:
    """It prints as tables, and keeps no hold on the indexes."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts

    @property
    def verdict(self) -> str | None:
        """Where the difference in work comes from, or why that cannot be said. None unless both are graphs."""
        return self._facts["verdict"] and "\n\n".join(self._facts["verdict"]["text"])

    def to_dict(self) -> Facts:
        """Every figure, ready for JSON. docs/compare.md lists the keys."""
        return copy.deepcopy(self._facts)

    def to_html(self, path: PathLike) -> None:
        """Write the tables and plots as one file that loads nothing else."""
        from nearish.lab.compare.report import page

        with exporting(path) as stream:
            stream.write(page(self._facts).encode(errors="backslashreplace"))

    def __repr__(self) -> str:
        from nearish.terminal import grid, printable

        blocks = []
        for section in sections(self._facts):
            blocks.append(f"{section.heading}\n{'=' * len(section.heading)}")
            blocks += [textwrap.fill(printable(paragraph), LINE) for paragraph in section.text]
            blocks += [grid(headings, rows, range(1, len(headings))) for headings, *rows in section.tables]
        return "\n\n".join(blocks)
