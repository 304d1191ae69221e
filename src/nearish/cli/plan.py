"""`nearish plan`."""

from typing import Annotated

import typer

import nearish
from nearish.cli import output
from nearish.cli.options import AsJson, DefaultRecall, Kind, KindOptions, Precision, kind_options, known_kinds


def _time(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:,.1f} s"
    return f"{1000 * seconds:.2g} ms" if seconds < 0.01 else f"{1000 * seconds:.0f} ms"


def plan(
    count: Annotated[float, typer.Option(help="Vectors, such as 1e9.")],
    dim: Annotated[int, typer.Option(help="Their dimensions.")],
    recall: DefaultRecall = 0.95,
    precision: Precision = "float32",
    memory: Annotated[str, typer.Option(help="Of each machine.")] = "64GB",
    kind: Kind = "auto",
    option: KindOptions = None,
    as_json: AsJson = False,
) -> None:
    """Estimate the kind, memory, disk, shards and latency of an index before building it."""
    known_kinds([kind], "--kind")
    facts = nearish.plan(
        count, dim, recall=recall, precision=precision, memory=memory, kind=kind, **kind_options(option)
    )
    if as_json:
        output.say(output.to_json(facts))
        return

    def size(name: str) -> str:
        each = f" ({output.size(facts[f'shard_{name}'])} a shard)" if facts["shards"] > 1 else ""
        return output.size(facts[name]) + each

    cache = f", and up to {output.size(facts['cache_bytes'])} of cache" * bool(facts["cache_bytes"])
    rows = [
        ("kind", facts["kind"]),
        ("shards", f"{facts['shards']:,}, each on a machine with {memory}"),
        ("memory", size("memory_bytes") + cache),
        ("disk", f"{size('disk_bytes')}; a shard's build needs {output.size(facts['shard_build_disk_bytes'])}"),
        ("latency", f"about {_time(facts['latency_seconds'])} a query, warm"),
        ("full scan", f"at least {_time(facts['scan_seconds'])} a query on one core, at the bandwidth of memory"),
    ]
    output.table(("", ""), rows)
