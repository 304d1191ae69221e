"""The vector store, under LangChain's standard tests and with metadata as loaders make it."""

import datetime

import numpy as np
import pytest
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_tests.integration_tests import VectorStoreIntegrationTests

import nearish
from nearish.langchain import NearishVectorStore

EMBEDDING = DeterministicFakeEmbedding(size=8)
METADATA = {
    "a": {"page": 1, "tags": ["x", "y"], "id": 7, "draft": True},
    "b": {"page": 2.5, "tags": [], "distance": "far", "big": 2**53 + 1},
    "c": {"page": "iv", "tags": ["y", 3], "metadata": {"deep": [1, None]}, "big": 2**53},
    "d": {"page": None, "$odd": 1},
}


@pytest.mark.filterwarnings("ignore:.*is not an async function")  # half of them are
@pytest.mark.asyncio
class TestStandard(VectorStoreIntegrationTests):
    @pytest.fixture
    def vectorstore(self):
        return NearishVectorStore(self.get_embeddings())


@pytest.fixture
def store():
    store = NearishVectorStore(EMBEDDING)
    for id, metadata in METADATA.items():  # one at a time, so that the first cannot fix the type of a key
        store.add_texts([f"text {id}"], [metadata], ids=[id])
    return store


def matching(store, filter):
    return "".join(sorted(document.id for document in store.similarity_search("q", 10, filter=filter)))


def test_metadata_comes_back_as_given(store):
    assert repr({each.id: each.metadata for each in store.get_by_ids(list("abzcd"))}) == repr(METADATA)
    assert {each.id: each.metadata for each in store.similarity_search("q")} == METADATA


@pytest.mark.parametrize(
    ("filter", "ids"),
    [
        ({}, "abcd"),
        ({"page": 1}, "a"),
        ({"page": {"$gt": 0, "$lte": 2.5}}, "ab"),
        ({"page": {"$in": ["iv", 1, None]}}, "acd"),
        ({"page": {"$nin": ["iv", 1]}}, "bd"),
        ({"page": {"$ne": None}}, "abc"),
        ({"page": {"$not": {"$lt": 2}}}, "bcd"),
        ({"page": True}, ""),
        ({"id": 7, "draft": True}, "a"),
        ({"big": 2**53 + 1}, "b"),
        ({"big": {"$gt": 0.5}}, "bc"),
        ({"$or": [{"tags": {"$contains": 3}}, {"$not": {"tags": {"$contains": "y"}}}]}, "bcd"),
        ({"absent": "x"}, ""),
        ({"absent": None}, "abcd"),
    ],
)
def test_filters(store, filter, ids):
    assert matching(store, filter) == ids


@pytest.mark.parametrize(
    "filter", [{"absent": {"$like": "x"}}, {"$xor": []}, {"page": {"$in": "iv"}}, {"page": {}}, {"$or": []}, len]
)
def test_a_bad_filter_is_never_ignored(store, filter):
    with pytest.raises(nearish.InputError):
        store.similarity_search("q", filter=filter)


def test_a_replaced_document_loses_its_old_metadata(store):
    store.add_documents([Document("new", id="a", metadata={"page": "i"})])
    assert matching(store, {"$or": [{"page": 1}, {"draft": True}, {"tags": {"$contains": "x"}}]}) == ""
    assert matching(store, {"page": "i"}) == "a"


def test_deleting(store):
    with pytest.raises(nearish.InputError, match="ids or a filter"):
        store.delete()
    store.delete([])
    store.delete(filter={"tags": {"$contains": "y"}})
    assert matching(store, None) == "bd"


@pytest.mark.parametrize("value", [{"url": "x"}, {}, [], [{"url": "x"}], [None], [["x"]], 2**70, float("nan")])
def test_none_matches_only_a_missing_key_or_a_null(store, value):
    store.add_texts(["e", "f"], [{"source": value}, {"source": None}], ids=["e", "f"])
    assert matching(store, {"source": {"$ne": None}}) == matching(store, {"source": {"$nin": [None, "x"]}}) == "e"
    store.delete(filter={"source": None})
    assert matching(store, None) == "e"
    store.add_texts(["e"], [{}], ids=["e"])
    assert matching(store, {"source": None}) == "e"


@pytest.mark.parametrize(
    ("test", "kept"),
    [({"$ne": "y"}, "ace"), ({"$ne": 3}, "c"), ({"$nin": ["x", 3.0]}, "ac"), ({"$not": {"$in": ["x"]}}, "a")],
)
def test_a_negation_spares_the_lists_that_hold_its_item(store, test, kept):
    store.add_texts(["e"], [{"tags": "y"}], ids=["e"])
    assert matching(store, {"tags": {"$not": test}}) == kept
    store.delete(filter={"tags": test})
    assert matching(store, None) == kept


def test_a_refused_write_adds_nothing(store):
    with pytest.raises(nearish.InputError, match="document 'f'"):
        store.add_texts(["e", "f"], [{}, {"seen": datetime.date(2024, 1, 1)}], ids=["e", "f"])
    assert matching(store, None) == "abcd"


class UnitEmbedding(DeterministicFakeEmbedding):
    def _get_embedding(self, seed):
        vector = super()._get_embedding(seed)
        return (vector / np.linalg.norm(vector)).tolist()


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "dot"])
def test_retrievers_agree_with_langchains_own_store(metric):
    texts, embedding = [f"text {number}" for number in range(60)], UnitEmbedding(size=8)
    ours = NearishVectorStore.from_texts(texts, embedding, ids=texts, metric=metric)
    theirs = InMemoryVectorStore.from_texts(texts, embedding, ids=texts)
    for search_type in ("similarity", "mmr"):
        found, expected = (each.as_retriever(search_type=search_type).invoke("q") for each in (ours, theirs))
        assert found == expected
    cosines = [(each, pytest.approx(score, abs=1e-5)) for each, score in theirs.similarity_search_with_score("q")]
    assert ours.similarity_search_with_relevance_scores("q", recall=0.99) == cosines


def test_a_store_in_a_file(tmp_path):
    path = tmp_path / "documents.nearish"
    with NearishVectorStore.from_documents([Document("one", id="a", metadata={"page": 1})], EMBEDDING, path=path):
        reader = NearishVectorStore(EMBEDDING, path, write=False)
    with NearishVectorStore(EMBEDDING, path) as writer, reader:
        writer.add_texts(["two"], [{"page": 2}], ids=["b"])
        reader.index.refresh()
        assert matching(reader, {"page": {"$gt": 0}}) == "ab"
        with pytest.raises(nearish.ReadOnlyError):
            reader.delete(["a"])


def test_another_index_is_left_alone(tmp_path):
    nearish.build(np.eye(8), metric="dot").save(tmp_path / "other.nearish")
    with pytest.raises(nearish.InputError, match="holds no documents"):
        NearishVectorStore(EMBEDDING, tmp_path / "other.nearish")


def test_a_file_in_the_home_folder_is_opened_again(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    NearishVectorStore.from_texts(["soup"], EMBEDDING, ids=["s"], path="~/documents.nearish").close()
    with NearishVectorStore(EMBEDDING, "~/documents.nearish") as store:
        assert matching(store, None) == "s"


def test_a_lone_string_is_one_id(store):
    assert store.get_by_ids("ab") == []
