"""Searching from DuckDB, judged by DuckDB's own distance functions."""

import gc
import json
import weakref

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from oracle import clustered

import nearish
import nearish.sql

DIM = 8
VECTORS, QUERIES = clustered(300, DIM), clustered(2500, DIM, seed=1)  # DuckDB's batches hold 2,048
IDS = np.arange(300) * 7 + 1000


def table(ids, vectors, **columns):
    return pa.table({"id": ids, "embedding": pa.FixedSizeListArray.from_arrays(vectors.ravel(), DIM), **columns})


@pytest.fixture
def index():
    return nearish.build(VECTORS, metric="euclidean", ids=IDS, attributes={"shelf": IDS % 5})


@pytest.fixture
def db(index):
    with duckdb.connect() as db:
        db.from_arrow(table(IDS, VECTORS, shelf=IDS % 5, title=[f"Title {id}" for id in IDS])).create("articles")
        db.from_arrow(table(np.arange(len(QUERIES)), QUERIES)).create("queries")
        nearish.sql.register(db, "articles", index)
        yield db


def rows(db, query, *parameters):
    return db.execute(query, parameters).fetchall()


def test_a_search_joins_with_its_table(db):
    found = rows(
        db,
        """SELECT a.title, s.distance
        FROM articles_search((SELECT embedding FROM articles WHERE id = 1007), top_n := 11) s
        JOIN articles a USING (id) WHERE id <> 1007 ORDER BY s.distance""",
    )
    scanned = rows(
        db,
        """SELECT title, array_distance(embedding, (SELECT embedding FROM articles WHERE id = 1007)) AS d
        FROM articles WHERE id <> 1007 ORDER BY d LIMIT 10""",
    )
    assert found == [(title, pytest.approx(distance, rel=1e-5)) for title, distance in scanned]


@pytest.mark.parametrize(
    ("arguments", "condition", "limit"),
    [
        ("", "true", "10"),
        (", top_n := 1 + q.id % 3, recall := 0.99, exact := q.id % 2 = 0", "true", "1 + q.id % 3"),
        (""", filter := '{"shelf": {"$lt": 2}}'""", "a.shelf < 2", "10"),
        (", filter := {'shelf': q.id % 7}", "a.shelf = q.id % 7", "10"),
        (", among := (SELECT list(id) FROM articles WHERE title LIKE '%11%')", "a.title LIKE '%11%'", "10"),
        (", among := (SELECT list(id) FROM articles WHERE false)", "false", "10"),
        (", among := (SELECT list(id) FROM articles WHERE id % 400 = q.id)", "a.id % 400 = q.id", "10"),
        (", exclude := [1000 + q.id, NULL, 5]", "a.id <> 1000 + q.id", "10"),
    ],
)
def test_a_table_of_queries(db, arguments, condition, limit):
    found = f"SELECT q.id, s.rank, s.id FROM queries q, articles_search(q.embedding{arguments}) s ORDER BY ALL"
    scanned = f"""
        SELECT q.id, row_number() OVER (
            PARTITION BY q.id ORDER BY list_distance(q.embedding::DOUBLE[], a.embedding::DOUBLE[])
        ) AS rank, a.id
        FROM queries q, articles a WHERE {condition} AND q.id % 20 < 3 QUALIFY rank <= {limit} ORDER BY ALL"""
    assert [row for row in rows(db, found) if row[0] % 20 < 3] == rows(db, scanned)


def test_similar_and_within(db):
    near = """SELECT a.id, b.id FROM articles a, articles b WHERE {} QUALIFY
        row_number() OVER (PARTITION BY a.id ORDER BY array_distance(a.embedding, b.embedding)) <= {} ORDER BY ALL"""
    similar = "SELECT a.id, s.id FROM articles a, articles_similar(id, top_n := 3) s ORDER BY ALL"
    assert rows(db, similar) == rows(db, near.format("a.id <> b.id", 3))
    within = "SELECT a.id, s.id FROM articles a, articles_within(embedding, 1.5) s ORDER BY ALL"
    assert rows(db, within) == rows(db, near.format("array_distance(a.embedding, b.embedding) <= 1.5", 300))


def test_columns_named_like_the_macros_parameters_and_results(db):
    query = """SELECT count(*) FROM (SELECT embedding AS query, 2 AS rank, 9 AS top_n, 5 AS among FROM queries LIMIT 4),
        articles_search(query, top_n := rank)"""
    assert rows(db, query) == [(8,)]


def test_a_null_query_has_no_hits(db):
    assert rows(db, "FROM articles_search((SELECT embedding FROM articles WHERE id = -1))") == []
    some = "SELECT q.id, count(*) FROM queries q, articles_search(if(q.id = 9, embedding::FLOAT[], NULL)) GROUP BY 1"
    assert rows(db, some) == [(9, 10)]


def test_parameters(db, index):
    found = rows(
        db,
        "SELECT id FROM articles_search(?, top_n := ?, filter := ?, among := ?)",
        QUERIES[0],
        3,
        '{"shelf": 1}',
        None,
    )
    assert [id for (id,) in found] == index.search(QUERIES[0], 3, where={"shelf": 1}).ids.tolist()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("articles_search([1, 2])", "length 2.*length 8"),
        ("queries, articles_search([if(id = 77, NULL, 1), id, 0, 0, 0, 0, 0, 0])", r"for the query \[None, 77"),
        ("queries, articles_search(embedding, top_n := 0)", "1 or more"),
        ("queries, articles_search(embedding, filter := {'colour': 1})", "colour"),
        ("queries, articles_search(embedding, filter := '[{}]')", "JSON object"),
        ("""articles_similar(1000, filter := '{"shelf": {"$lt": 3}, "shelf": {"$gt": 0}}')""", "one key twice"),
        ("articles_similar(3)", "for the query 3"),
    ],
)
def test_errors_name_the_cause(db, call, message):
    with pytest.raises(duckdb.Error, match=message):
        rows(db, f"FROM {call}")


def test_macros_and_views_follow_writes(db, index):
    db.execute(f"PREPARE nearest AS SELECT id FROM articles_search({[50] * DIM}, top_n := 1)")
    assert rows(db, "EXECUTE nearest") != [(5,)]
    index.add([50] * DIM, 5, {"colour": "red"})
    assert rows(db, "EXECUTE nearest") == [(5,)]
    assert rows(db, "SELECT id, shelf FROM articles_items WHERE colour = 'red'") == [(5, None)]
    assert rows(db, "SELECT name, count FROM nearish_indexes") == [("articles", 301)]


def test_names_and_ids_stay_text(db):
    name, ids = "x\"(q) AS 1; DROP TABLE articles; --.'", ["007", "'); DROP TABLE articles; --", "é"]
    nearish.sql.register(db, name, nearish.build(VECTORS[:3], metric="dot", ids=ids, attributes={name: ids}))
    prefix = '"' + name.replace('"', '""')
    assert {id for (id,) in rows(db, f'SELECT id FROM {prefix}_similar"(?)', ids[1])} == {"007", "é"}
    found = rows(db, f'SELECT id FROM {prefix}_search"(?, filter := ?)', QUERIES[0], json.dumps({name: ids[1]}))
    assert found == [(ids[1],)]
    assert rows(db, f"SELECT id FROM {prefix}_search\"(?, among := ['007'])", QUERIES[0]) == [("007",)]
    assert rows(db, f'SELECT {prefix}" FROM {prefix}_items"') == [(id,) for id in ids]
    assert rows(db, "SELECT name FROM nearish_indexes") == [("articles",), (name,)]
    nearish.sql.unregister(db, name)
    assert rows(db, "SELECT count(*) FROM articles") == [(300,)]
    assert rows(db, "SELECT count(*) FROM duckdb_views() WHERE temporary AND NOT internal") == [(3,)]


def test_registering_again_replaces_and_unregistering_lets_go(db):
    other = nearish.build(VECTORS[:2], metric="cosine", ids=["a", "b"])
    nearish.sql.register(db, "ARTICLES", other)
    assert rows(db, "SELECT id FROM articles_similar('a')") == [("b",)]
    assert rows(db, "SELECT name FROM nearish_indexes") == [("ARTICLES",)]
    nearish.sql.unregister(db, "articles")
    assert rows(db, "SHOW TABLES") == [("articles",), ("queries",)]
    held = weakref.ref(other)
    del other
    gc.collect()
    assert held() is None


def test_a_cursor_has_its_own_indexes(db):
    with db.cursor() as cursor:
        nearish.sql.register(cursor, "articles", nearish.build(VECTORS[:2], metric="dot"))
        assert rows(cursor, "SELECT id FROM articles_similar(0)") == [(1,)]
    assert len(rows(db, "FROM articles_similar(1000)")) == 10


def test_what_register_refuses(db, index):
    db.execute("CREATE TABLE Order_Items AS SELECT 1")
    for connection, name, given, message in [
        (db, "order", index, "already has a 'Order_Items'"),
        (db, "a\0", index, "printable"),
        (db, "a", VECTORS, "nearish.Index"),
        (None, "a", index, "duckdb.connect"),
    ]:
        with pytest.raises(nearish.InputError, match=message):
            nearish.sql.register(connection, name, given)
    assert rows(db, "FROM order_items") == [(1,)]


def test_an_index_that_starts_empty(db):
    index = nearish.Index(DIM, metric="dot")
    nearish.sql.register(db, "new", index)
    assert rows(db, "FROM new_search(?)", QUERIES[0]) == []
    index.add(VECTORS[0], "a")
    with pytest.raises(duckdb.Error, match="register it again"):
        rows(db, "FROM new_search(?)", QUERIES[0])


def test_a_file_beside_a_read_only_database(index, tmp_path):
    index.save(tmp_path / "a.nearish")
    duckdb.connect(tmp_path / "a.duckdb").close()
    with duckdb.connect(tmp_path / "a.duckdb", read_only=True) as db:
        nearish.sql.register(db, "a", tmp_path / "a.nearish")
        assert rows(db, "SELECT id FROM a_search(?, top_n := 1)", VECTORS[4]) == [(IDS[4],)]


def test_a_path_follows_its_file_until_it_is_unregistered(db, index, tmp_path):
    path = tmp_path / "a.nearish"
    nearish.build(VECTORS, metric="euclidean", kind="vamana").save(path)
    nearish.sql.register(db, "a", path)
    with nearish.open(path, write=True) as writer:
        writer.add(QUERIES[0], 300)
        assert rows(db, "SELECT id FROM a_search(?, top_n := 1, exact := true)", QUERIES[0]) == [(300,)]
        writer.update(7, {"colour": "red"})
        assert rows(db, "SELECT id FROM a_items WHERE colour = 'red'") == [(7,)]
        writer.remove(0)
        assert rows(db, "SELECT min(source) FROM a_edges") == [(1,)]
        writer.remove([1, 2])
        assert rows(db, "SELECT count FROM nearish_indexes WHERE name = 'a'") == [(298,)]

    opened = [nearish.sql._entries[db]["a"].index]
    nearish.sql.register(db, "a", path)
    opened.append(nearish.sql._entries[db]["a"].index)
    for name in ("a", "articles"):
        nearish.sql.unregister(db, name)
    assert [repr(each) for each in opened] == ["<nearish.Index, closed>"] * 2
    assert len(index) == 300


def test_building_from_a_query_and_listing_the_graph(db):
    result = db.sql("SELECT id, embedding, title FROM articles WHERE shelf > 0")
    index = nearish.build(
        nearish.read(result, vector="embedding", id="id"), metric="euclidean", kind="vamana", degree=8
    )
    nearish.sql.register(db, "some", index)
    listed = "SELECT name, kind, count, options->>'degree', start FROM nearish_indexes"
    assert rows(db, listed) == [
        ("articles", "exact", 300, None, None),
        ("some", "vamana", 240, "8", str(index.info()["start"])),
    ]
    assert rows(db, "SELECT id, title FROM some_items ORDER BY id") == rows(
        db, "SELECT id, title FROM articles WHERE shelf > 0"
    )

    edges = """SELECT count(*), count(DISTINCT source), max(rank),
        max(abs(distance - array_distance(a.embedding, b.embedding)))
        FROM some_edges JOIN articles a ON a.id = source JOIN articles b ON b.id = target"""
    assert rows(db, edges) == [(len(index.edges()), 240, 8, pytest.approx(0, abs=1e-4))]
    with pytest.raises(duckdb.Error, match="exact"):
        rows(db, "FROM articles_edges")
