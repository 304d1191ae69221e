"""Random histories of writes against a list of dicts. Every catalog along the way must stay as it was made."""

import json
import operator
import random

import numpy as np
import pytest

from nearish.catalog import Catalog, runs

VALUES = {
    "n": lambda rng: rng.randrange(30),
    "word": lambda rng: rng.choice("abcdefgh"),
    "tags": lambda rng: rng.choices("xyz", k=rng.randrange(3)),
}
ORDERINGS = {"$lt": operator.lt, "$lte": operator.le, "$gt": operator.gt, "$gte": operator.ge, "$eq": operator.eq}


def random_record(rng):
    return {name: make(rng) if rng.random() < 0.9 else None for name, make in VALUES.items() if rng.random() < 0.7}


def random_filter(rng, depth=0):
    """A filter, and the same test as a Python function of a record."""
    choice = rng.randrange(8 if depth < 3 else 5)
    name = rng.choice(["n", "word"])
    value, values = VALUES[name](rng), [VALUES[name](rng), VALUES[name](rng), *rng.choice([[], [None]])]
    if choice == 0:
        symbol, compare = rng.choice(list(ORDERINGS.items()))
        return {name: {symbol: value}}, lambda item: item.get(name) is not None and compare(item[name], value)
    if choice == 1:
        return {name: value}, lambda item: item.get(name) == value
    if choice == 2:
        return {name: {"$ne": value}}, lambda item: item.get(name) != value
    if choice == 3:
        return {name: {"$in": values}}, lambda item: item.get(name) in values
    if choice == 4:
        return {"tags": {"$contains": "x"}}, lambda item: "x" in (item.get("tags") or [])
    (one, first), (other, second) = random_filter(rng, depth + 1), random_filter(rng, depth + 1)
    if choice == 5:
        return {"$not": one}, lambda item: not first(item)
    if choice == 6:
        return {"$and": [one, other]}, lambda item: first(item) and second(item)
    return {"$or": [one, other]}, lambda item: first(item) or second(item)


def write(rng, catalog, items, name):
    """One random write to a catalog and to its model, which has a dict for each row and None for a removed one."""
    items = list(items)
    live = {item["id"]: row for row, item in enumerate(items) if item}
    count = rng.choice([1, 1, 1, 2, 5, 20])
    rows = rng.sample(list(live.values()), min(count, len(live)))
    action = rng.choices(["upsert", "update", "remove", "compact", "reopen"], [12, 8, 4, 1, 1])[0]
    if action == "upsert":
        ids, records = list(map(name, rng.sample(range(600), count))), [random_record(rng) for _ in range(count)]
        for each, record in zip(ids, records, strict=True):
            items.append((items[live[each]] if each in live else {"id": each}) | record)
            if each in live:
                items[live[each]] = None
        return catalog.appended(count, ids, records, replacing=catalog.rows_of(ids)), items
    if action == "update":
        records = [random_record(rng) for _ in rows]
        for row, record in zip(rows, records, strict=True):
            items[row] = items[row] | record
        return catalog.updated(np.array(rows), records), items
    if action == "remove":
        return catalog.removed(np.array(rows)), [None if row in rows else item for row, item in enumerate(items)]
    if action == "compact":
        kept = [row for row, item in enumerate(items) if item or rng.random() < 0.1]
        return catalog.taken(np.array(kept)), [items[row] for row in kept]
    meta, arrays = catalog.state()
    return Catalog.restore(json.loads(json.dumps(meta)), arrays), items


def check(rng, catalog, items, name):
    live = {item["id"]: row for row, item in enumerate(items) if item}
    ids = list(map(name, range(600)))
    assert catalog.rows_of(ids).tolist() == [live.get(each, -1) for each in ids]
    rows = rng.choices(list(live.values()), k=40)
    assert catalog.table(np.array(rows)).to_pylist() == [dict.fromkeys(VALUES) | items[row] for row in rows]
    for _ in range(4):
        where, passes = random_filter(rng)
        found = [row for row in catalog.matching(where).tolist() if items[row]]
        assert found == [row for row in live.values() if passes(items[row])], where


@pytest.mark.parametrize("name", [int, str])
@pytest.mark.parametrize("seed", range(2))
def test_every_catalog_of_a_branching_history_matches_its_model(name, seed, monkeypatch):
    monkeypatch.setattr(runs, "SMALL", 1)  # so that a few hundred rows make several runs
    monkeypatch.setattr(runs, "RATIO", 2)
    rng = random.Random(seed)
    items = [{"id": name(row)} | {column: make(rng) for column, make in VALUES.items()} for row in range(300)]
    history = [(Catalog.empty().appended(300, [item["id"] for item in items], items), items)]
    for _ in range(150):
        history.append(write(rng, *history[-1 if rng.random() < 0.85 else rng.randrange(len(history))], name))
        check(rng, *history[-1], name)
    for catalog, items in history[::5]:
        check(rng, catalog, items, name)
