"""The `compare` call."""

from typing import Any

from nearish.errors import InputError
from nearish.index import Index
from nearish.inputs import job_for
from nearish.jobs import Progress
from nearish.lab.compare.comparison import Comparison
from nearish.lab.compare.graphs import PARTS, Graphs, why_not_graphs
from nearish.lab.compare.pair import Facts, Pair
from nearish.lab.compare.queries import ask
from nearish.lab.compare.results import caveats, results
from nearish.lab.compare.verdict import verdict

BEAM = 48


def compare(
    a: Index,
    b: Index,
    queries: Any = None,
    *,
    like: Any = None,
    k: int = 10,
    effort: Any = None,
    starts: Any = None,
    sample: Any = None,
    control: Index | bool = True,
    queries_b: Any = None,
    names: tuple[str, str] | None = None,
    title: str | None = None,
    threads: int | None = None,
    progress: Progress | bool | None = None,
) -> Comparison:
    """How two indexes of the same items differ, and for two graphs, why one works harder than the other.

    The queries are `queries`, or the stored items `like`, or else 1,000 items at random. Two graphs are walked at one
    `effort` (48 by default) from both `starts`. `sample`, a count or ids, limits the edges that are compared. `control`
    builds `a` again with another seed, or is such a build. docs/compare.md describes every argument and figure.
    """
    pair = Pair.of(a, b, title)
    described, obstacle = pair.facts(names), why_not_graphs(pair)
    if obstacle and (starts is not None or sample is not None or isinstance(control, Index)):
        raise InputError(f"the indexes {obstacle}, so only their results are compared; drop starts, sample and control")
    efforts = _efforts(pair, k, effort, graphs=not obstacle)
    graphs = None if obstacle else Graphs(pair, starts, sample, control)
    with job_for(threads, progress) as job:
        asked = ask(pair, queries, queries_b, like, k, job)
        first = None if asked[0].own is None else pair.item(pair.nodes_of(asked[0].own[:1])[0])
        facts: Facts = {
            "indexes": described,
            "shared_items": len(pair.shared),
            "queries": {"count": len(asked[0]), "k": int(k), "first_item": first},
            "results": results(pair, asked, efforts, job),
        } | (graphs.facts(asked, efforts[0], job) if graphs else dict.fromkeys(PARTS))
    if graphs:
        facts["verdict"]["text"] = verdict(facts)
    notes = graphs.notes if graphs else [f"The indexes {obstacle}, so only their results are compared."]
    return Comparison(facts | {"notes": notes + caveats(facts)})


def _efforts(pair: Pair, k: int, effort: Any, graphs: bool) -> list[Any]:
    """One for each side, as plain numbers."""
    efforts = list(effort) if isinstance(effort, list | tuple) else [effort, effort]
    if len(efforts) != 2:
        raise InputError(f"effort must be one number, or one for each index; got {effort!r:.80}")
    for index, info, each in zip(pair.indexes, pair.infos, efforts, strict=True):
        index.search([1.0] * info["dim"], k, effort=each, among=[])  # refuses a bad k or effort
    if graphs and efforts[0] != efforts[1]:
        raise InputError("two graphs are walked at the same effort; give one number")
    default = max(BEAM, int(k)) if graphs else None
    return [default if each is None else int(each) if each % 1 == 0 else float(each) for each in efforts]
