"""Measure nearish against its targets and against other libraries, making any data set that is missing.

    uv run --group benchmarks python -m benchmarks                  every suite: hours on two cores
    uv run --group benchmarks python -m benchmarks peers promise --sets minilm-384 --peers symqg-32 scann

Builds use every core and searches one. Sets are kept in $ANN_DATA (default ~/.cache/ann-data).
"""

import argparse
import importlib
import pkgutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks.arena import Arena, Extra
from benchmarks.libraries import PEERS
from benchmarks.makers import DATA, MAKERS, made
from benchmarks.report import Report
from benchmarks.sets import Dataset

# Each has `run(arena, report)`, its default `SETS`, and `rivals(arena)` if it races peers.
SUITES = {
    name: importlib.import_module(f"benchmarks.suites.{name}")
    for _, name, _ in pkgutil.iter_modules([str(Path(__file__).with_name("suites"))])
}


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="suites:\n" + "\n".join(f"  {name:<9}{suite.__doc__.splitlines()[0]}" for name, suite in SUITES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help="default: all")
    add("--sets", nargs="+", metavar="SET", help=f"{', '.join(MAKERS)} or an HDF5 file; default: each suite's own")
    add("--peers", nargs="*", choices=PEERS, metavar="PEER", help=f"only these of: {', '.join(PEERS)}")
    add("--kinds", nargs="+", metavar="KIND", help="only these kinds, in the suites `kinds` and `auto`")
    add("--rounds", type=int, default=3, help="timed passes, of which the best counts (default 3)")
    add("--prebuild", action="store_true", help="build and save the suites' peers, and time no search")
    add("--cache", type=Path, default=DATA / "peers", help="where the peers' indexes are kept")
    add("--no-cache", action="store_true", help="build the peers again, to time their builds in this run")
    add("--output", type=Path, default=DATA / "results.jsonl", help="JSON lines are appended here")
    options = parser.parse_args(arguments)
    unknown = [name for name in options.suites if name not in SUITES]
    unknown += [name for name in options.sets or () if name not in MAKERS and not Path(name).is_file()]
    if unknown:
        parser.error(f"no such suite or set: {', '.join(unknown)}")
    return options


def main(arguments: Sequence[str] | None = None, extras: Mapping[str, Extra] | None = None) -> None:
    """Run the command. A script can pass `extras`, entrants of its own that join the `peers` suite."""
    options = parse(arguments)
    suites = {name: suite for name, suite in SUITES.items() if name in (options.suites or SUITES)}
    sets = options.sets or [name for name in MAKERS if any(name in suite.SETS for suite in suites.values())]
    paths = {name: made(name) if name in MAKERS else Path(name) for name in sets}
    report = Report(options.output, misses=[])
    cache = None if options.no_cache else options.cache
    for dataset, path in paths.items():
        arena = Arena(Dataset.load(path), cache, options.rounds, options.peers, options.kinds, extras or {})
        for name, suite in suites.items():
            if not options.sets and dataset not in suite.SETS:
                continue
            section = report.about(name, arena.data.name)
            if not options.prebuild:
                suite.run(arena, section)
            elif hasattr(suite, "rivals"):
                for peer in suite.rivals(arena):
                    section.figures(peer, **arena.load_or_build(peer).figures)
    print(f"\nTargets missed: {len(report.misses)}. The results are in {options.output}.", *report.misses, sep="\n  ")
