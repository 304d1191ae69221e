"""A table of queries through DuckDB against the library's own batch, and the time of one query."""

import timeit
from functools import partial

import numpy as np
import pyarrow as pa

from benchmarks.arena import Arena
from benchmarks.report import Report
from benchmarks.sets import K

SETS = ("minilm-384",)
QUERIES = 20_000
BATCH = f"SELECT q.id AS query, s.* FROM queries q, items_search(q.embedding, top_n := {K}) s"
LISTS = f"SELECT id, unnest(h, recursive := true) FROM (SELECT id, items_hits(embedding, top_n := {K}) h FROM queries)"
SINGLE = f"FROM items_search((SELECT embedding FROM queries WHERE id = 7), top_n := {K})"


def run(arena: Arena, report: Report) -> None:
    import duckdb

    import nearish.sql

    data, index = arena.data, arena.nearish().index
    # Stored rows make up the number. Repeated queries would let DuckDB skip searches.
    queries = np.vstack([data.queries, np.random.default_rng(0).permutation(data.vectors[:QUERIES])])[:QUERIES]
    table = pa.table(
        {"id": np.arange(len(queries)), "embedding": pa.FixedSizeListArray.from_arrays(queries.ravel(), data.dim)}
    )
    for threads in (1, None):
        with duckdb.connect(config={"threads": threads} if threads else {}) as connection:
            connection.from_arrow(table).create("queries")
            nearish.sql.register(connection, "items", index, threads=threads)
            calls = (
                lambda: connection.sql(BATCH).to_arrow_table(),
                lambda: connection.sql(LISTS).to_arrow_table(),
                partial(index.search, queries, K, threads=threads),
                lambda: connection.execute(SINGLE).fetchall(),
            )
            rounds = [[timeit.timeit(call, number=1) for call in calls] for _ in range(arena.rounds + 1)]
        through, listed, direct, single = np.min(rounds, axis=0)
        what = f"SQL / Index.search on {'one thread' if threads else 'every core'}"
        report.check(what, direct / through, least=0.7, qps=round(len(queries) / through), single_ms=single * 1e3)
        report.check(f"{what}, as lists", direct / listed, least=0.7, qps=round(len(queries) / listed))
