"""Every figure, against DuckDB queries over `edges()` and the stored vectors."""

from itertools import product

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from pytest import approx

import nearish

K, BEAM = 5, 8
STUDENT = 2.201  # for 12 queries, from a table


class Study:
    """The comparison of two indexes, and their tables. `distances` has each query's to each item on each side."""

    def __init__(self, a, b, queries, **settings):
        self.indexes, self.db = {"a": a, "b": b}, duckdb.connect(config={"threads": 1})
        self.facts = nearish.compare(a, b, queries, k=K, effort=BEAM, control=False, **settings).to_dict()
        self.starts = [start["id"] for start in self.facts["starts"]]
        for side, index in self.indexes.items():
            ids, precision = index.items()["id"], index.info()["precision"]
            asked = queries.astype(np.float16).astype(np.float32) if precision == "float16" else queries
            self.db.register(side, index.edges())
            self.db.register(f"items_{side}", pa.table({"id": ids, "at": range(len(ids)), "v": list(index.get(ids))}))
            self.db.register(f"queries_{side}", pa.table({"query": range(len(asked)), "v": list(asked)}))
            self.db.execute(f"""
                CREATE TABLE distances_{side} AS
                SELECT query, id, list_cosine_distance(i.v::DOUBLE[], q.v::DOUBLE[]) AS d
                FROM items_{side} i, queries_{side} q""")
        self.db.register("sampled", pa.table({"id": self.facts["sample"] or [*{*a.graph().ids, *b.graph().ids}]}))
        self.db.execute("""
            CREATE TABLE shared AS
            SELECT source, target, a.rank AS rank_a, b.rank AS rank_b,
                   a.distance::DOUBLE AS da, b.distance::DOUBLE AS db
            FROM a JOIN b USING (source, target);
            CREATE TABLE nodes AS
            SELECT source, x.n AS degree_a, y.n AS degree_b, coalesce(s.n, 0) AS shared,
                   coalesce(s.n, 0) / (x.n + y.n - coalesce(s.n, 0)) AS jaccard
            FROM (SELECT source, count(*) AS n FROM a GROUP BY 1) x
            JOIN (SELECT source, count(*) AS n FROM b GROUP BY 1) y USING (source)
            LEFT JOIN (SELECT source, count(*) AS n FROM shared GROUP BY 1) s USING (source);
            CREATE TABLE first AS
            SELECT id AS target, x.d AS da, y.d AS db FROM distances_a x JOIN distances_b y USING (query, id)
            WHERE query = 0""")

    def rows(self, sql, *values):
        found = self.db.execute(sql, values)
        return [dict(zip([column[0] for column in found.description], row, strict=True)) for row in found.fetchall()]

    def check(self, figures, sql, *values):
        [expected] = self.rows(sql, *values)
        assert {name: figures[name] for name in expected} == approx(expected, rel=1e-6)

    def walks(self, graph, start, vectors):
        """A beam search for each query. Nodes are numbered by their distance to it, so a sorted list is the beam."""
        info, lists = self.indexes[vectors].info(), self.indexes[graph].graph().targets
        return self.rows(
            f"""
            WITH RECURSIVE
            ranked AS (SELECT *, row_number() OVER (PARTITION BY query ORDER BY d) AS n
                       FROM distances_{vectors} JOIN items_{graph} USING (id)),
            lists AS (SELECT s.query, s.n, list(t.n) AS targets
                      FROM {graph} JOIN ranked s ON s.id = source JOIN ranked t ON t.id = target AND t.query = s.query
                      GROUP BY ALL),
            walk AS (SELECT query, [n] AS seen, []::BIGINT[] AS path FROM ranked WHERE id = $1
                     UNION ALL
                     SELECT walk.query, list_sort(list_distinct(seen || targets)), list_append(path, n)
                     FROM walk JOIN lists ON lists.query = walk.query
                      AND n = list_filter(seen[:{BEAM}], lambda x: NOT list_contains(path, x))[1]),
            ended AS (SELECT * FROM walk QUALIFY len(path) = max(len(path)) OVER (PARTITION BY query))
            SELECT query, max(len(path)) AS expanded, count(*) AS evaluated, count_if(n <= {K})::INT / {K} AS recall,
                   count(DISTINCT "at" // $2)
                     + count(DISTINCT "at" // $3) FILTER (list_contains(path, n)) AS page_reads,
                   list(id ORDER BY list_position(path, n)) FILTER (list_contains(path, n)) AS ids,
                   list(d ORDER BY list_position(path, n)) FILTER (list_contains(path, n)) AS distances
            FROM ended JOIN ranked USING (query) WHERE list_contains(seen, n) GROUP BY query ORDER BY query""",
            self.starts[start],
            8192 // (info["dim"] * np.dtype(info["precision"]).itemsize),
            8192 // (4 * lists.shape[1]),
        )


@pytest.fixture(scope="module")
def whole(built, cloud):
    """b differs in precision, seed, degree, start and the order of its rows."""
    b = built(slice(None, None, -1), precision="float16", seed=3, degree=12, start=cloud[1][7])
    return Study(built(), b, cloud[2])


@pytest.fixture(scope="module", params=["whole", "sampled", "other items"])
def study(request, whole, built, cloud):
    if request.param == "other items":
        return Study(built(slice(380), start=cloud[1][50]), built(slice(30, None), precision="int8"), cloud[2])
    return whole if request.param == "whole" else Study(*whole.indexes.values(), cloud[2], sample=60)


def test_size(study):
    for side, start in zip("ab", study.starts, strict=True):
        size = study.facts["size"][side]
        sql = f"""
            SELECT count(DISTINCT source) AS sources, count(*) AS edges, count(DISTINCT target) AS destinations,
                   count(*) / count(DISTINCT source) AS mean_degree
            FROM {side} WHERE source IN (FROM sampled)"""
        study.check(size, sql)
        sql = f"""
            WITH RECURSIVE reached AS (SELECT ? AS id UNION SELECT target FROM {side} JOIN reached ON source = id)
            SELECT count(*) AS nodes, count_if(id NOT IN (FROM reached))::INT AS unreachable
            FROM items_{side} JOIN sampled USING (id)"""
        study.check(size, sql, start)
        sql = f"""
            SELECT avg(n) AS mean, min(n) AS least, max(n) AS greatest, count_if(n = 0)::INT AS zero
            FROM (SELECT count(target) AS n FROM items_{side} JOIN sampled USING (id) LEFT JOIN {side} ON target = id
                  GROUP BY id)"""
        study.check(size["in_degree"], sql)


def test_overlap(study):
    overlap, nodes = study.facts["overlap"], "FROM nodes WHERE source IN (FROM sampled)"
    study.check(overlap, f"SELECT count(*) AS sources, count_if(jaccard = 1)::INT AS identical {nodes}")
    for name in ("shared", "jaccard"):
        study.check(overlap[name], f"SELECT avg({name}) AS mean, min({name}) AS least, max({name}) AS greatest {nodes}")
    bins = study.rows(f"SELECT least(19, floor(jaccard * 20 + 1e-9))::INT AS bin {nodes}")
    assert overlap["histogram"] == [bins.count({"bin": number}) for number in range(20)]
    least = study.rows(f"SELECT source {nodes} ORDER BY jaccard, source LIMIT 5")
    assert [node["id"] for node in overlap["least_alike"]] == [row["source"] for row in least]


def test_start_neighbourhoods(study):
    sql = """
        SELECT degree_a, degree_b, nodes.shared, jaccard, count_if(rank_a = rank_b)::INT AS same_rank,
               avg(abs(rank_a - rank_b)) AS mean_movement, max(abs(rank_a - rank_b)) AS largest_movement
        FROM nodes JOIN shared USING (source) WHERE source = ? GROUP BY ALL"""
    for start, figures in zip(study.starts, study.facts["start_neighbourhoods"], strict=True):
        study.check(figures, sql, start)


def test_edge_distances(study):
    sql = """
        SELECT count(*) AS edges, avg(abs(da - db)) AS mean_difference, max(abs(da - db)) AS largest_difference,
               avg(abs(da - db) / da) AS mean_relative_difference
        FROM shared WHERE source IN (FROM sampled)"""
    study.check(study.facts["edge_distances"], sql)


def test_ranking(study):
    moves = """
        SELECT source, abs(da - db) AS gap, abs(row_number() OVER (PARTITION BY source ORDER BY da, target)
                                              - row_number() OVER (PARTITION BY source ORDER BY db, target)) AS move
        FROM ({}) JOIN first USING (target)"""
    sql = f"""
        SELECT count(*) AS candidates, count_if(move = 0)::INT AS same_rank, avg(move) AS mean_rank_difference,
               max(move) AS largest_rank_difference, avg(gap) AS mean_distance_difference
        FROM ({moves.format("SELECT source, target FROM a UNION SELECT source, target FROM b")}) WHERE source = ?"""
    for start, figures in zip(study.starts, study.facts["ranking"]["starts"], strict=True):
        study.check(figures, sql, start)
    sql = f"""
        SELECT count(*) AS occurrences, count_if(move = 0)::INT AS same_rank, avg((move = 0)::INT) AS same_rank_share,
               count(DISTINCT source) AS nodes, max(move) AS largest_displacement,
               count(DISTINCT source) - count(DISTINCT source) FILTER (move > 0) AS identical_nodes
        FROM ({moves.format("SELECT source, target FROM shared")}) WHERE source IN (FROM sampled)"""
    study.check(study.facts["ranking"]["neighbourhoods"], sql)


@pytest.fixture(scope="module")
def cube(whole):
    return {corner: whole.walks(*corner) for corner in product("ab", (0, 1), "ab")}


def test_traversal(whole, cube):
    traversal = whole.facts["traversal"]
    for walk, (side, start) in zip(traversal["walks"], product("ab", (0, 1)), strict=True):
        expected = cube[side, start, side]
        for name in ("expanded", "evaluated", "page_reads", "recall"):
            assert walk["by_query"][name] == [row[name] for row in expected]
            assert walk[name] == approx(np.mean([row[name] for row in expected]))
        assert walk["distance_by_hop"]["first"] == approx(expected[0]["distances"], rel=1e-5)
        assert walk["distance_by_hop"]["mean"][2] == approx(
            np.mean([row["distances"][2] for row in expected]), rel=1e-5
        )
    for start, parting in enumerate(traversal["parting"]):
        paths = [(a["ids"], b["ids"]) for a, b in zip(cube["a", start, "a"], cube["b", start, "b"], strict=True)]
        hops = [next((hop for hop in range(99) if a[: hop + 1] != b[: hop + 1]), None) for a, b in paths]
        parted = [hop for hop in hops if hop is not None]
        assert parting["by_query"] == hops
        assert [parting["earliest_hop"], parting["median_hop"]] == [min(parted), np.median(parted)]


@pytest.mark.parametrize("name", ["expanded", "evaluated", "page_reads", "recall"])
def test_effects(whole, cube, name):
    values = np.reshape([[row[name] for row in rows] for rows in cube.values()], (2, 2, 2, -1))
    weights = np.array([[1 / 3, 1 / 6], [1 / 6, 1 / 3]])[..., None]  # Shapley's, by how the other two factors stand
    changes = {"total": values[1, 1, 1] - values[0, 0, 0]}
    for axis, cause in enumerate(("edges", "start", "precision")):
        changes[cause] = (np.diff(values, axis=axis).squeeze(axis) * weights).sum(axis=(0, 1))
    for cause, change in changes.items():
        margin, effect = STUDENT * change.std(ddof=1) / np.sqrt(12), whole.facts["verdict"]["effects"][name][cause]
        assert [effect["mean"], effect["mean_absolute"]] == approx([change.mean(), np.abs(change).mean()], abs=1e-9)
        assert [effect["mean"] - effect["low"], effect["high"] - effect["mean"]] == approx([margin] * 2, rel=1e-3)
        assert [effect["more_share"], effect["less_share"]] == [(change > 1e-9).mean(), (change < -1e-9).mean()]
