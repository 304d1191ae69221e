"""Build and serve imitations of a real set that are larger than a cap on memory. It needs Linux and much disk.

    python -m benchmarks.scale mpnet-768 --kind diskann --precision float16 --counts 3.8e6 --hops
    python -m benchmarks.scale sift-128 --kind ivfpq --precision int8 --option subspaces=32 --counts 1e5 1e6 1e7 2e7

Each build and each server is a process of its own, whose memory is its peak resident size, mapped pages included.
"""

import argparse
import json
import math
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import nearish
from benchmarks.imitation import SPREADS, Imitation, hops
from benchmarks.makers import DATA, made
from benchmarks.report import Report
from benchmarks.sets import Dataset, K
from nearish.jobs import Progress

WARMING = 5000  # queries
BUILD = """
import json, sys, nearish
from benchmarks.scale import resident, stages
nearish.build(sys.argv[1], path=sys.argv[2], progress=stages(), **json.loads(sys.argv[3])).close()
print(json.dumps(resident("VmHWM")))
"""
SERVE = "import json, sys; from benchmarks.scale import serve; print(json.dumps(serve(*sys.argv[1:])))"


def resident(field: str = "VmRSS") -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def stages() -> Progress:
    """Prints each stage as it begins, with the time and the peak memory so far."""
    began, seen = time.perf_counter(), set()

    def report(stage: str, done: int, total: int) -> None:
        if stage not in seen and not stage.startswith("Linking nodes"):
            seen.add(stage)
            print(
                f"    {time.perf_counter() - began:6.0f} s {resident('VmHWM') / 1e6:6.0f} MB  {stage}", file=sys.stderr
            )

    return report


def _in_a_process(code: str, *arguments: object) -> dict:
    return json.loads(subprocess.check_output([sys.executable, "-c", code, *map(str, arguments)]))


def _latencies(index: nearish.Index, queries: np.ndarray, name: str) -> dict[str, float]:
    seconds = []
    for query in queries:
        began = time.perf_counter()
        index.search(query, K)
        seconds.append(time.perf_counter() - began)
    return {f"{name}_p{rank}_ms": 1000 * float(np.percentile(seconds, rank)) for rank in (50, 99)}


def serve(path: str, questions: str) -> dict[str, float]:
    """Cold is after the system has dropped the file. Warm is after it has read it, and after other queries."""
    with np.load(questions) as loaded:
        queries, warming, reaches = loaded["queries"], loaded["warming"], loaded["reaches"]
    nearish.warmup()
    with Path(path).open("rb", buffering=0) as file:
        before, began = resident(), time.perf_counter()
        index = nearish.open(path)
        figures = {"open_s": time.perf_counter() - began}
        index.search(warming[0], K)
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        figures |= _latencies(index, queries, "cold")
        index.close()
        index = nearish.open(path)  # so that its own cache has not seen the queries
        while index.info()["kind"] != "diskann" and file.read(1 << 20):
            pass
    index.search(warming, K, threads=1)
    figures |= _latencies(index, queries, "warm")
    figures |= {"peak_bytes": resident("VmHWM"), "bytes_a_vector": (resident("VmHWM") - before) / len(index)}
    traces = index.explain(queries, K, misses=False)
    reads = [trace.page_reads + trace.cached_pages for trace in traces]
    recalls = [
        (trace.hits.distances <= reach + 2e-6 * max(1, reach)).mean()
        for trace, reach in zip(traces, reaches, strict=True)
    ]
    figures |= {"recall": np.mean(recalls), "recall_error": np.std(recalls) / len(recalls) ** 0.5}
    figures |= {"reads": np.mean(reads), "reads_p99": np.percentile(reads, 99)}
    return {name: float(value) for name, value in figures.items()} | {"held_bytes": index.info()["memory_bytes"]}


def measure(imitation: Imitation, count: int, settings: dict, folder: Path, report: Report) -> float:
    """One size. Returns the seconds of its build."""
    source, path, questions = (folder / name for name in ("vectors.npy", "index.nearish", "questions.npz"))
    asked = int(np.clip(2e9 / count, 1000, 3000))  # as many as NumPy finds the neighbours of in good time
    queries, warming = imitation.sample(asked, seed=1), imitation.sample(WARMING, seed=2)
    reaches = imitation.write(source, count, "u1" if imitation.bytes else settings["precision"], queries)
    np.savez(questions, queries=queries, warming=warming, reaches=reaches)
    began = time.perf_counter()
    peak = _in_a_process(BUILD, source, path, json.dumps(settings))
    seconds, name = time.perf_counter() - began, f"{settings['kind']}, {count:,} rows at {settings['precision']}"
    source.unlink()
    report.check(
        f"{name}: peak bytes building", peak, most=settings["memory"], build_s=seconds, file=path.stat().st_size
    )
    served = _in_a_process(SERVE, path, questions)
    report.check(f"{name}: peak bytes serving", served.pop("peak_bytes"), most=settings["memory"], **served)
    report.check(f"{name}: recall", served["recall"], least=0.95 - 2 * served["recall_error"])
    planned = nearish.plan(count, queries.shape[1], **{key: settings[key] for key in settings.keys() - {"metric"}})
    for what, measured in ("disk_bytes", path.stat().st_size), ("memory_bytes", served["held_bytes"]):
        error = abs(planned[what] / measured - 1)
        report.check(
            f"{name}: error of the plan's {what}", error, most=0.1, planned_ms=1000 * planned["latency_seconds"]
        )
    if settings["kind"] == "diskann":
        report.check(f"{name}: reads of 4 KiB", served["reads"], most=60)
    if count >= 20_000_000:
        report.check(f"{name}: bytes a vector in memory", served["bytes_a_vector"], most=32)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.scale", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("set", choices=SPREADS)
    add("--counts", nargs="*", type=float, default=[])
    add("--kind", default="diskann")
    add("--precision", default="float32")
    add("--option", action="append", default=[], metavar="NAME=NUMBER")
    add("--memory", type=float, default=2e9, help="bytes")
    add("--hops", action="store_true", help="compare the imitation with the real set, at that set's size")
    add("--folder", type=Path, help="keep the last index here; by default all files are temporary")
    options = parser.parse_args()
    data = Dataset.load(made(options.set))
    nearish.warmup()
    imitation, report = Imitation(data), Report(DATA / "results.jsonl", misses=[]).about("scale", data.name)
    if options.hops:
        real = hops(data.vectors, data.queries[:1000], data.metric)
        imitated = hops(imitation.sample(len(data.vectors), seed=0), imitation.sample(1000, seed=1), data.metric)
        report.check("hops, for the real set's", imitated / real, least=0.85, real=real, imitated=imitated)
    settings = {"metric": data.metric, "kind": options.kind, "precision": options.precision, "memory": options.memory}
    settings |= {name: int(value) for name, value in (option.split("=") for option in options.option)}
    costs = []
    with tempfile.TemporaryDirectory(dir=DATA) as folder:
        for count in map(int, options.counts):
            costs.append(
                measure(imitation, count, settings, options.folder or Path(folder), report) / count / math.log(count)
            )
    if len(costs) > 1:
        report.check("build time over n log n, greatest rise", max(np.divide(costs[1:], costs[:-1])), most=1)


if __name__ == "__main__":
    main()
