"""The vector store."""

import os
import threading
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.vectorstores import VectorStore
from langchain_core.vectorstores.utils import maximal_marginal_relevance

import nearish
from nearish import Index, InputError
from nearish.langchain.metadata import METADATA, TEXT, Where, as_attributes, as_document, as_where


class NearishVectorStore(VectorStore):
    """Documents in an index: in memory, or in the file at `path`, where each write is on disk when it returns.

    `settings` are those of `nearish.Index`. They apply to a new index, which the first documents make, since they
    tell its dimension. An existing file keeps its own, and with `write=False` any number of processes can open it.
    """

    def __init__(
        self,
        embedding: Embeddings,
        path: str | os.PathLike[str] | None = None,
        *,
        write: bool = True,
        metric: str = "cosine",
        **settings: Any,
    ) -> None:
        self._embedding = embedding
        self._settings: dict[str, Any] = settings | {"metric": metric, "path": path}
        self._writing = threading.Lock()
        self.index: Index | None = None
        if path is not None and (not write or Path(path).expanduser().exists()):
            self.index = nearish.open(path, write)
            if len(self.index) and not {TEXT, METADATA} <= set(_columns(self.index)):
                self.index.close()
                raise InputError(f"{path} holds no documents: it was not made by NearishVectorStore. Give another path")

    @classmethod
    def from_texts(
        cls,
        texts: list[str],
        embedding: Embeddings,
        metadatas: list[dict[str, Any]] | None = None,
        *,
        ids: list[str] | None = None,
        **kwargs: Any,
    ) -> Self:
        store = cls(embedding, **kwargs)
        try:
            store.add_texts(texts, metadatas, ids=ids)
        except BaseException:
            store.close()  # the caller has no store to unlock the file with
            raise
        return store

    @property
    def embeddings(self) -> Embeddings:
        return self._embedding

    def close(self) -> None:
        if self.index is not None:
            self.index.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    # Writing

    def add_documents(self, documents: list[Document], ids: Sequence[str | None] | None = None, **_: Any) -> list[str]:
        """Add documents, replacing whole any that have the same ids. One without an id gets a UUID."""
        given = [document.id for document in documents] if ids is None else ids
        if len(given) != len(documents):
            raise InputError(f"got {len(given)} ids for {len(documents)} documents; give one for each")
        if not documents:
            return []
        names = [str(uuid.uuid4() if id is None else id) for id in given]
        records = [as_attributes(name, document) for name, document in zip(names, documents, strict=True)]
        vectors = self._embedding.embed_documents([document.page_content for document in documents])
        with self._writing:
            if self.index is None:
                self.index = Index(len(vectors[0]), **self._settings)
            cleared = dict.fromkeys(_columns(self.index))  # an upsert keeps the attributes that it leaves out
            for row, name in enumerate(names):
                if name in self.index:
                    records[row] = cleared | records[row]
            self.index.upsert(vectors, names, records)
        return names

    def delete(self, ids: list[str] | None = None, filter: Where | None = None) -> bool:  # type: ignore[override]
        """Remove the documents that have these ids and pass this filter. Unknown ids are skipped."""
        if ids is None and not filter:
            raise InputError("delete needs ids or a filter; to delete all, pass store.index.items()['id']")
        if self.index is not None and len(self.index):
            with self._writing:
                self.index.remove(ids, where=_where(self.index, filter))
        return True

    # Reading

    def get_by_ids(self, ids: Sequence[str], /) -> list[Document]:
        if self.index is None:
            return []
        with self._writing:  # so that none is deleted between the two steps
            items = self.index.items([id for id in ([ids] if isinstance(ids, str) else ids) if id in self.index])
        return _documents(items)

    def similarity_search_with_score_by_vector(
        self, embedding: Sequence[float], k: int = 4, filter: Where | None = None, **kwargs: Any
    ) -> list[tuple[Document, float]]:
        """Documents with their distances, nearest first. `kwargs` go to `Index.search`, as `recall=0.99` does."""
        if self.index is None or not len(self.index):
            return []
        hits = self.index.search(embedding, k, where=_where(self.index, filter), **kwargs)
        return list(zip(_documents(hits.to_arrow()), hits.distances.tolist(), strict=True))

    def similarity_search_with_score(self, query: str, k: int = 4, **kwargs: Any) -> list[tuple[Document, float]]:
        return self.similarity_search_with_score_by_vector(self._embedding.embed_query(query), k, **kwargs)

    def similarity_search_by_vector(self, embedding: list[float], k: int = 4, **kwargs: Any) -> list[Document]:
        return [document for document, _ in self.similarity_search_with_score_by_vector(embedding, k, **kwargs)]

    def similarity_search(self, query: str, k: int = 4, **kwargs: Any) -> list[Document]:
        return self.similarity_search_by_vector(self._embedding.embed_query(query), k, **kwargs)

    def max_marginal_relevance_search_by_vector(
        self, embedding: list[float], k: int = 4, fetch_k: int = 20, lambda_mult: float = 0.5, **kwargs: Any
    ) -> list[Document]:
        with self._writing:  # as in get_by_ids
            documents = self.similarity_search_by_vector(embedding, max(k, fetch_k), **kwargs)
            if self.index is None or not documents:
                return []
            vectors = self.index.get([document.id for document in documents])
        return [documents[i] for i in maximal_marginal_relevance(np.array(embedding), list(vectors), lambda_mult, k)]

    def max_marginal_relevance_search(
        self, query: str, k: int = 4, fetch_k: int = 20, lambda_mult: float = 0.5, **kwargs: Any
    ) -> list[Document]:
        embedding = self._embedding.embed_query(query)
        return self.max_marginal_relevance_search_by_vector(embedding, k, fetch_k, lambda_mult, **kwargs)

    def _select_relevance_score_fn(self) -> Callable[[float], float]:
        """For embeddings of unit length, every metric's score is the cosine, or 0 where that is negative."""
        metric = (self._settings if self.index is None else self.index.info())["metric"]

        def relevance(distance: float) -> float:
            cosine = {"cosine": 1 - distance, "euclidean": 1 - distance**2 / 2, "dot": -distance}[metric]
            return min(max(cosine, 0.0), 1.0)

        return relevance


def _columns(index: Index) -> list[str]:
    names: list[str] = index.items([]).column_names[1:]
    return names


def _where(index: Index, filter: Where | None) -> Where | None:
    return None if filter is None or filter == {} else as_where(filter, set(_columns(index)))


def _documents(items: Any) -> list[Document]:
    return [as_document(item) for item in items.select(["id", TEXT, METADATA]).to_pylist()] if len(items) else []
