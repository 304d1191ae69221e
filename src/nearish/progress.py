"""Progress bars on standard error."""

import contextlib
from collections.abc import Iterator

from nearish.jobs import Progress


@contextlib.contextmanager
def bars() -> Iterator[Progress]:
    """A progress callback that draws a bar for the current stage, and erases it at the end.

    Where standard error is not a terminal, each stage gets one plain line instead, as suits a log.
    """
    from rich import progress as rich
    from rich.console import Console

    console = Console(stderr=True)
    display = rich.Progress(
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.TaskProgressColumn(),
        rich.TimeElapsedColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,  # drawing holds the GIL
        disable=not console.is_terminal,
    )
    task = display.add_task("", visible=False)
    current = None

    def report(stage: str, done: int, total: int) -> None:
        nonlocal current
        if stage != current:
            current = stage
            display.reset(task, description=stage, total=total, visible=True)
            if not console.is_terminal:
                console.out(stage, highlight=False)
        display.update(task, completed=done, total=total)

    with display:
        yield report
