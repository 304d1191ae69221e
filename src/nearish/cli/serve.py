"""`nearish serve`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from nearish.cli import output
from nearish.cli.options import IndexFile, Threads
from nearish.extras import require
from nearish.server.limits import Limits

MB = 10**6


def serve(
    path: IndexFile,
    write: Annotated[bool, typer.Option("--write", help="Take upserts and removals, as the file's writer.")] = False,
    host: Annotated[str, typer.Option(help="The address to listen on. Any but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    token_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Holds the token that requests need. Or set NEARISH_TOKEN.")
    ] = None,
    refresh: Annotated[
        float,
        typer.Option(min=0, max=86400, metavar="SECONDS", help="How often to follow the file's writer; 0 is never."),
    ] = 0.5,
    max_body: Annotated[int, typer.Option(min=1, metavar="MB", help="The largest request.")] = Limits.body_bytes // MB,
    queue: Annotated[int, typer.Option(min=1, help="Requests to hold before answering 503.")] = Limits.queue,
    threads: Threads = None,
) -> None:
    """Serve an index over HTTP: read-only, and to this machine alone, unless told otherwise."""
    for module in ("fastapi", "fastapi_offline", "httptools", "msgspec", "prometheus_client", "uvicorn"):
        require(module, extra="serve", purpose="nearish serve")
    from nearish.server import running

    # The token is never an argument, since any user can list those.
    token = token_file.read_text("utf-8-sig", "replace").strip() if token_file else os.environ.get("NEARISH_TOKEN")

    def ready(url: str, count: int) -> None:
        mode = "taking writes" if write else "read-only"
        output.say(f"Serving {path} ({output.counted(count, 'item')}, {mode}) at {url}")

    limits = Limits(body_bytes=max_body * MB, queue=queue)
    running.serve(
        path,
        host=host,
        port=port,
        write=write,
        token=token,
        limits=limits,
        refresh=refresh,
        threads=threads,
        ready=ready,
    )
