"""`nearish demo`."""

from typing import Annotated, Any

import numpy as np
import typer

import nearish
from nearish.cli import output
from nearish.cli.options import AsJson
from nearish.errors import InputError
from nearish.lab.bench import held_out
from nearish.lab.docstrings import Embedding, sentences
from nearish.lab.timing import by_recall, single_speed
from nearish.lab.truth import Truth
from nearish.progress import bars

PHRASES = ["close the connection to the server", "convert a date to another time zone", "round to the nearest integer"]
K = 10


def demo(
    phrases: Annotated[list[str] | None, typer.Argument(metavar="PHRASE", help="Your own, to look up.")] = None,
    as_json: AsJson = False,
) -> None:
    """Index the sentences in Python's own sources, look some phrases up, and race a full scan."""
    phrases = phrases or PHRASES
    with bars() as progress:
        progress("Embedding the docstrings and comments of Python and NumPy", 0, 1)
        texts = sentences()
        embed = Embedding(texts)
        vectors, wanted = embed(texts), embed(phrases)
        for phrase, vector in zip(phrases, wanted, strict=True):
            if not vector.any():
                raise InputError(f"the demo knows no word of {phrase!r}; try one such as {PHRASES[0]!r}")
        known = np.flatnonzero(vectors.any(axis=1))
        stored, asked = (known[rows] for rows in held_out(len(known)))
        truth = Truth.scan(vectors[stored], vectors[asked], "cosine", K, progress)
        index = nearish.build(truth.vectors, metric="cosine", progress=progress)
        progress("Timing", 0, 1)
        searches = _race(index, truth)

    hits = index.search(wanted, 3)
    examples = {
        phrase: [{"distance": float(away), "text": texts[stored[row]]} for row, away in zip(rows, aways, strict=True)]
        for phrase, rows, aways in zip(phrases, hits.ids, hits.distances, strict=True)
    }
    facts = {"count": len(index), "dim": vectors.shape[1], "kind": index.info()["kind"]}
    facts |= {"examples": examples, "queries": len(asked), "searches": searches}
    if as_json:
        output.say(output.to_json(facts))
    else:
        _print(facts)


def _race(index: nearish.Index, truth: Truth) -> list[dict[str, Any]]:
    scan = nearish.build(truth.vectors, metric=truth.metric, kind="exact")  # our fastest full scan, to be fair to it
    entrants = [(f"recall={recall}", by_recall(index, K), recall) for recall in (0.9, 0.95, 0.99)]
    return [
        {
            "search": name,
            "recall": truth.recall(searcher.batch(truth.queries, setting)),
            "queries_a_second": single_speed(searcher, truth.queries, setting),
        }
        for name, searcher, setting in [*entrants, ("full scan", by_recall(scan, K), 1.0)]
    ]


def _print(facts: dict[str, Any]) -> None:
    output.say(
        f"Indexed {facts['count']:,} sentences from the sources of Python and NumPy "
        f"({facts['dim']} dimensions, kind {facts['kind']})."
    )
    for phrase, hits in facts["examples"].items():
        output.say()
        output.say(f'Nearest to "{phrase}":')
        output.table(("", ""), ((f"{hit['distance']:.2f}", hit["text"]) for hit in hits))
    output.say()
    output.say(f"{facts['queries']:,} sentences that it has not seen, one at a time on one thread:")
    output.say()
    scan = facts["searches"][-1]["queries_a_second"]
    rows = (
        (name, f"{recall:.3f}", f"{speed:,.0f}", f"{speed / scan:.1f}×")
        for name, recall, speed in (search.values() for search in facts["searches"])
    )
    output.table(("search", f"recall@{K}", "queries a second", "speed-up"), rows, right=(1, 2, 3))
