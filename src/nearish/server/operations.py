"""What each request does. An operation checks its message, which is quick, and returns the work that answers it."""

from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from msgspec import UNSET

import nearish
from nearish.catalog.id_arrays import text_size
from nearish.memory import Array
from nearish.server import decoding, encoding, messages
from nearish.server.encoding import encode
from nearish.server.limits import Refusal, within
from nearish.server.served import Served

# A request within all of these takes little longer than one plain search.
QUICK_ROWS = 16
QUICK_HITS = 1000
QUICK_EFFORT = 1000


class Work(NamedTuple):
    run: Callable[[], bytes]
    quick: bool = False


def search(served: Served, asked: messages.Search) -> Work:
    """The nearest items to a vector, or to each of a batch."""
    if decoding.given(asked.vector) == decoding.given(asked.vectors):
        raise Refusal(422, "give either vector, for one query, or vectors, for a batch")
    if decoding.given(asked.vector):
        return _finding(served, asked, served.index.search, decoding.vector(asked.vector, served.dim), None)
    queries = decoding.vectors(asked.vectors, served.dim, served.limits)
    return _finding(served, asked, served.index.search, queries, len(queries))


def raw_search(served: Served, asked: messages.RawSearch, body: bytes) -> Work:
    """Search by raw bytes: one vector of little-endian float32, or `count` of them."""
    if asked.count is None:
        queries = decoding.from_bytes(body, 1, served.dim, "; for a batch, add ?count=N")[0]
    else:
        within(asked.count, served.limits.batch, "the number of queries")
        queries = decoding.from_bytes(body, asked.count, served.dim)
    return _finding(served, asked, served.index.search, queries, asked.count)


def similar(served: Served, asked: messages.Similar) -> Work:
    """The nearest items to a stored item, or to each of a batch, without the item itself."""
    if (asked.id is None) == (asked.ids is None):
        raise Refusal(422, "give either id, for one item, or ids, for a batch")
    if asked.ids is None:
        return _finding(served, asked, served.index.similar, served.ids(asked.id), None)
    return _finding(served, asked, served.index.similar, _batch_of(served, asked.ids), len(asked.ids))


def _batch_of(served: Served, ids: list[int | str]) -> Any:
    within(len(ids), served.limits.batch, "the number of ids")
    return served.ids(ids)


def _finding(
    served: Served, asked: messages.Finding, find: Callable[..., nearish.Hits], queries: Any, batch: int | None
) -> Work:
    count = 1 if batch is None else batch
    most = served.limits.hits_with_attributes if asked.attributes else served.limits.hits
    within(count * asked.k, most, "queries × k, with attributes," if asked.attributes else "queries × k")

    def run() -> bytes:
        hits = find(
            queries,
            asked.k,
            recall=asked.recall,
            effort=asked.effort,
            exact=asked.exact,
            where=decoding.where(asked.where),
            among=served.ids(asked.among),
            exclude=served.ids(asked.exclude),
            threads=served.threads,
        )
        records, room = None, served.limits.answer_bytes
        if asked.attributes:
            records = encoding.records(hits.items(_columns(asked.attributes), max_bytes=room))
        else:
            size = sum(map(text_size, hits.ids)) if isinstance(hits.ids, list) else text_size(hits.ids)
            within(size, room, "the size of the hits' ids in bytes")
        if records is not None and batch is not None:
            records = [records[start:stop] for start, stop in pairwise([0, *accumulate(map(len, hits.ids))])]
        ids, distances = encoding.listed(hits.ids, asked.string_ids), encoding.listed(hits.distances)
        return encode(messages.Hits(ids, distances, UNSET if records is None else records))

    scans = asked.exact or asked.recall == 1 or (asked.effort or 0) > QUICK_EFFORT
    return Work(run, count <= QUICK_ROWS and count * asked.k <= QUICK_HITS and not scans)


def _columns(wanted: bool | list[str]) -> list[str] | None:
    return None if wanted is True else wanted or []


def _getting(served: Served, ids: list[int | str], vectors: bool) -> Any:
    if vectors:
        within(4 * len(ids) * served.dim, served.limits.body_bytes, "the size of these vectors in bytes")
    return _batch_of(served, ids)


def get(served: Served, asked: messages.Get) -> Work:
    """The vectors and attributes of items."""
    ids, columns = _getting(served, asked.ids, asked.vectors), _columns(asked.attributes)

    def run() -> bytes:
        vectors, table = served.index.fetch(ids, columns, vectors=asked.vectors, max_bytes=served.limits.answer_bytes)
        return encode(
            messages.Items(
                encoding.listed(table["id"].to_numpy(), asked.string_ids),
                UNSET if vectors is None else encoding.listed(vectors),
                encoding.records(table) if asked.attributes else UNSET,
            )
        )

    return Work(run, len(ids) <= QUICK_ROWS)


def raw_get(served: Served, asked: messages.RawGet) -> Work:
    """The vectors of items, as little-endian float32 in the order asked."""
    ids = _getting(served, asked.ids, True)
    return Work(lambda: served.index.get(ids).astype(decoding.FLOAT32, copy=False).tobytes(), len(ids) <= QUICK_ROWS)


def upsert(served: Served, asked: messages.Upsert) -> Work:
    """Add or replace items. They are on disk when the answer comes."""
    return _upserting(served, asked, decoding.vectors(asked.vectors, served.dim, served.limits))


def raw_upsert(served: Served, asked: messages.RawUpsert, body: bytes) -> Work:
    """Upsert raw bytes: a vector of little-endian float32 for each id."""
    return _upserting(served, asked, decoding.from_bytes(body, len(asked.ids), served.dim))


def _upserting(served: Served, asked: messages.RawUpsert, vectors: Array) -> Work:
    def run() -> bytes:
        ids, attributes = _batch_of(served, asked.ids), None
        if asked.attributes is not None:
            from nearish.server.attributes import typed  # it loads Arrow

            attributes = typed(asked.attributes, len(ids), served.index.items([]).schema, served.limits)
        written = served.index.upsert(vectors, ids, attributes)
        if served.id_type is None:
            served.learn()
        return encode(messages.Upserted(len(written)))

    return Work(run)


def remove(served: Served, asked: messages.Remove) -> Work:
    """Remove the items that have these ids and pass this filter. Unknown ids are passed over."""
    where = decoding.where(asked.where)
    if where in ({}, []) or (where is None and asked.ids is None):
        raise Refusal(422, "give ids, or a where that is not empty")
    return Work(lambda: encode(messages.Removed(served.index.remove(served.ids(asked.ids), where=where))))
