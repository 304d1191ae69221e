"""Any sequence of writes, saves and opens leaves an index equal to a dict, and its searches to a NumPy scan."""

import contextlib
import itertools

import numpy as np
import oracle
import pytest
from contract.shop import KINDS
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

import nearish

DIM = 8
SEEDS = st.integers(0, 2**16)
NUMBERS = st.lists(st.integers(-3, 25), max_size=6, unique=True)
RECORDS = st.fixed_dictionaries(
    {},
    optional={
        "size": st.none() | st.integers(0, 4),
        "tags": st.none() | st.lists(st.sampled_from("xy"), max_size=2),
    },
)
ITEMS = st.dictionaries(st.integers(-3, 25), RECORDS, min_size=1, max_size=6)
FILTERS = st.sampled_from(
    [
        ({"size": 2}, lambda item: item["size"] == 2),
        ({"size": None}, lambda item: item["size"] is None),
        ({"size": {"$gte": 3}}, lambda item: item["size"] in (3, 4)),
        ({"size": {"$nin": [0, 1]}}, lambda item: item["size"] not in (0, 1)),
        ({"tags": {"$contains": "x"}}, lambda item: "x" in (item["tags"] or [])),
        ({"$or": [{"size": 0}, {"$not": {"tags": None}}]}, lambda item: item["size"] == 0 or item["tags"] is not None),
    ]
)
BLANK = {"size": None, "tags": None}


class Machine(RuleBasedStateMachine):
    def __init__(self, kind, folder):
        super().__init__()
        self.kind, self.folder = kind, folder
        self.files = (folder / f"{number}.nearish" for number in itertools.count())
        self.numbers = itertools.count(100)
        self.index = self.path = None
        self.vectors, self.records = {}, {}

    @initialize(metric=st.sampled_from(oracle.METRICS), name=st.sampled_from([int, str]), bulk=st.booleans())
    def start(self, metric, name, bulk):
        self.metric, self.name = metric, name
        self.index = nearish.Index(DIM, metric=metric, kind=self.kind)
        self.upsert({0: BLANK}, seed=0)  # filters may name only columns that exist
        if bulk:
            self.add_many(1500, seed=0)

    def teardown(self):
        if self.index is not None:
            self.index.close()

    def remember(self, ids, records, vectors=None):
        for each, record in zip(ids, records, strict=True):
            self.records[each] = self.records.get(each, BLANK) | record
        if vectors is not None:
            self.vectors.update(zip(ids, vectors, strict=True))

    def forget(self, ids):
        known = [each for each in ids if each in self.records]
        for each in known:
            del self.records[each], self.vectors[each]
        return len(known)

    def passing(self, passes):
        return [each for each, record in self.records.items() if passes(record)]

    @rule(items=ITEMS, seed=SEEDS)
    def add(self, items, seed):
        ids, vectors = list(map(self.name, items)), oracle.clustered(len(items), DIM, seed=seed)
        exists = any(each in self.records for each in ids)
        with pytest.raises(nearish.NearishError) if exists else contextlib.nullcontext():
            assert self.index.add(vectors, ids, list(items.values())).tolist() == ids
            self.remember(ids, items.values(), vectors)

    @rule(count=st.sampled_from([40, 600]), seed=SEEDS)
    def add_many(self, count, seed):
        ids, vectors = [self.name(next(self.numbers)) for _ in range(count)], oracle.clustered(count, DIM, seed=seed)
        self.index.add(vectors, ids, {"size": np.arange(count) % 5})
        self.remember(ids, [{"size": row % 5} for row in range(count)], vectors)

    @rule(items=ITEMS, seed=SEEDS)
    def upsert(self, items, seed):
        ids, vectors = list(map(self.name, items)), oracle.clustered(len(items), DIM, seed=seed)
        self.index.upsert(vectors, ids, list(items.values()))
        self.remember(ids, items.values(), vectors)

    @rule(records=st.lists(RECORDS, min_size=1, max_size=4), seed=SEEDS)
    def update(self, records, seed):
        ids = np.random.default_rng(seed).permutation(list(self.records))[: len(records)].tolist()
        self.index.update(ids, records[: len(ids)])
        self.remember(ids, records[: len(ids)])

    @rule(numbers=NUMBERS)
    def remove(self, numbers):
        ids = list(map(self.name, numbers))
        assert self.index.remove(ids) == self.forget(ids)

    @rule(condition=FILTERS)
    def remove_where(self, condition):
        where, passes = condition
        assert self.index.remove(where=where) == self.forget(self.passing(passes))

    @rule()
    def save_and_open(self):
        self.path = next(self.files)
        self.index.save(self.path)
        self.index.close()
        self.index = nearish.open(self.path, write=True)

    @rule()
    def open_again(self):
        if self.path:
            with nearish.open(self.path) as reader:  # it has to replay the writer's log
                self.assert_holds_the_model(reader)
            self.index.close()
            self.index = nearish.open(self.path, write=True)

    @rule(condition=st.none() | FILTERS, excluded=NUMBERS, k=st.sampled_from([1, 10, 50]), seed=SEEDS)
    def search(self, condition, excluded, k, seed):
        where, passes = condition or (None, lambda record: True)
        queries, exclude = oracle.clustered(60, DIM, seed=2**20 + seed), list(map(self.name, excluded))
        rows = {each: row for row, each in enumerate(set(self.passing(passes)) - set(exclude))}
        table = oracle.distances(np.reshape([self.vectors[each] for each in rows], (-1, DIM)), queries, self.metric)
        for exact in (False, True):
            hits = self.index.search(queries, k, where=where, exclude=exclude, exact=exact)
            assert hits.ids.shape == (len(queries), min(k, len(rows)))
            if rows:
                found = [[rows[each] for each in ids] for ids in hits.ids.tolist()]
                oracle.assert_recall(found, table, k, 1 if exact else 0.95)

    @invariant()
    def holds_the_model(self):
        self.assert_holds_the_model(self.index)

    def assert_holds_the_model(self, index):
        assert len(index) == len(self.records)
        assert {item.pop("id"): item for item in index.items().to_pylist()} == self.records
        assert index.get(list(self.vectors)).tobytes() == b"".join(map(np.ndarray.tobytes, self.vectors.values()))


@pytest.mark.parametrize("kind", KINDS)
def test_an_index_behaves_like_a_dict_and_a_scan(kind, tmp_path_factory):
    run_state_machine_as_test(
        lambda: Machine(kind, tmp_path_factory.mktemp("machine")),
        settings=settings(max_examples=10, stateful_step_count=25),
    )
