"""Each kind against its counterpart in FAISS at recall 0.95, and the memory of ivfpq."""

import subprocess
import sys
import tempfile
from pathlib import Path

import nearish
from benchmarks.arena import Arena
from benchmarks.race import race
from benchmarks.report import Report
from benchmarks.sets import K
from nearish.lab.timing import by_either

SETS = ("minilm-384", "sift-128")
RECALL = 0.95
TWICE = {"single": 2, "batch": 2}
# Our kinds, the builds of FAISS of which the best counts, and the ratio to reach.
CONTESTS = [
    (("hnsw", "vamana"), ("faiss-hnsw-16", "faiss-hnsw-32"), TWICE),
    (("ivf",), ("faiss-ivf-sq8", "faiss-ivf-sq8-fine"), TWICE),
    (("ivfpq",), ("faiss-ivfpq", "faiss-ivfpq-fine"), {"single": 1, "batch": 2}),
    (("lsh",), ("faiss-lsh-256", "faiss-lsh-512"), TWICE),
    (("exact",), ("faiss-flat",), TWICE),
]
# A check on what info() says: the anonymous memory that a second copy adds, in a process with none to reuse.
RESIDENT_GROWTH = """
import re, sys, nearish
def resident(): return int(re.findall(r"RssAnon:\\s*(\\d+)", open("/proc/self/status").read())[0]) * 1024
first, before = nearish.open(sys.argv[1]), resident()
second = nearish.open(sys.argv[1])
print(resident() - before)
"""


def rivals(arena: Arena) -> list[str]:
    return [name for kinds, names, _ in CONTESTS if arena.kinds(kinds) for name in arena.peers(names)]


def run(arena: Arena, report: Report) -> None:
    for all_kinds, all_names, least in CONTESTS:
        if not (kinds := arena.kinds(all_kinds)):
            continue
        names = arena.peers(all_names)
        searchers = {kind: by_either(arena.nearish(kind).index, K) for kind in kinds}
        searchers |= {name: arena.searcher(name) for name in names}
        speeds = race(searchers, arena.data.truth(), [RECALL], arena.rounds, field=names)
        for name in names:
            report.speeds(name, speeds[name], **arena.peer(name).figures)
        for kind in kinds:
            built = arena.nearish(kind)
            report.speeds(kind, speeds[kind], **built.figures, options=built.index.info()["options"])
            report.ratios(speeds, kind, names, least)
    if arena.kinds(["ivfpq"]):
        ivfpq_memory(arena, report)


def ivfpq_memory(arena: Arena, report: Report) -> None:
    data = arena.data
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "ivfpq.nearish")
        arena.nearish("ivfpq").index.save(path)
        growth = int(subprocess.check_output([sys.executable, "-c", RESIDENT_GROWTH, path]))
        with nearish.open(path) as index:
            resident = growth / len(index)
            held = index.info()["memory_bytes"] / len(index)
            report.promise("ivfpq, opened, ", data.truth(), index.search(data.queries, K, recall=RECALL).ids, RECALL)
    report.figures("ivfpq, opened", bytes_a_vector=held, resident_growth=resident)
    if data.dim <= 128:
        report.check("ivfpq, opened, bytes a vector in memory", max(held, resident), most=48)
