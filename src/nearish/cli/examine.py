"""`nearish info`, `verify` and `warmup`."""

import time
from typing import Any

import nearish
from nearish.cli import output
from nearish.cli.options import AsJson, IndexFile, Kinds, known_kinds
from nearish.progress import bars


def _shown(value: Any) -> str:
    match value:
        case dict():
            return ", ".join(f"{key}={_shown(each)}" for key, each in value.items())
        case list():
            return ", ".join(map(_shown, value))
        case float():
            return f"{value:.4g}"
    return str(value)


def info(path: IndexFile, as_json: AsJson = False) -> None:
    """Show what an index holds, and how it was built."""
    with nearish.open(path) as index:
        facts = index.info()
    if as_json:
        output.say(output.to_json(facts))
        return
    facts |= {name: output.size(facts[name]) for name in ("bytes", "memory_bytes")} | {"count": f"{facts['count']:,}"}
    rows = [(name, _shown(value)) for name, value in facts.items() if value not in (None, "", [], {})]
    output.table(("", ""), rows)


def verify(path: IndexFile, as_json: AsJson = False) -> None:
    """Check every byte of an index file against its checksums."""
    with bars() as progress:
        nearish.verify(path, progress=progress)
    output.result(as_json, {"path": path, "ok": True}, f"{path} is whole.")


def warmup(kinds: Kinds = None, as_json: AsJson = False) -> None:
    """Compile the kernels now, so that no later call waits for them."""
    chosen, began = known_kinds(kinds), time.perf_counter()
    if not chosen or "auto" in chosen:
        chosen = list(nearish.KINDS)
    with bars() as progress:
        nearish.warmup(chosen, progress=progress)
    seconds = time.perf_counter() - began
    output.result(as_json, {"kinds": chosen, "seconds": seconds}, f"Ready in {seconds:.1f} s: {', '.join(chosen)}.")
