"""The requests and answers, as types that both decode JSON and describe it in the OpenAPI document.

Vectors and filters stay undecoded (`Raw`) here, so that `decoding` can check their size first.
"""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Raw, Struct, UnsetType, field

from nearish.server.limits import Limits


def _described(description: str, *shapes: dict[str, Any]) -> Meta:
    return Meta(description=description, extra_json_schema={"anyOf": list(shapes)})


def _list_of(item: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": item}


_NUMBERS = _list_of({"type": "number"})
_BASE64 = {"type": "string", "contentEncoding": "base64"}
_FILTER = 'A filter on attributes, such as {"price": {"$lt": 30}}'

Id = Annotated[int | str, Meta(description="An integer id may be given as a string of its digits.")]
IdFilter = list[Id | list[Id] | None] | None
Vector = Annotated[Raw, _described("Numbers, or base64 of little-endian float32.", _NUMBERS, _BASE64)]
Vectors = Annotated[Raw, _described("Lists of numbers, or base64 of all their float32.", _list_of(_NUMBERS), _BASE64)]
Where = Annotated[Raw, _described(f"{_FILTER}.", {"type": "object"})]
Wheres = Annotated[
    Raw,
    _described(f"{_FILTER}, or a list with one for each query.", {"type": "object"}, _list_of({"type": "object"})),
]
Columns = Annotated[bool | list[str], Meta(description="Whether to return the attributes, or which.")]
StringIds = Annotated[bool, Meta(description="Return integer ids as strings, which JavaScript does not round.")]


class Message(Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class Finding(Message, kw_only=True):
    k: Annotated[int, Meta(ge=1, le=Limits.k, description="Neighbours for each query.")] = 10
    recall: Annotated[float | None, Meta(description="The recall to deliver, in place of the index's.")] = None
    effort: Annotated[int | float | None, Meta(description="The kind's own knob, in place of a recall.")] = None
    exact: Annotated[bool, Meta(description="Scan every matching item.")] = False
    where: Wheres = field(default_factory=Raw)
    among: Annotated[IdFilter, Meta(description="Ids to keep to, or a list of them for each query.")] = None
    exclude: Annotated[IdFilter, Meta(description="Ids to leave out, or a list of them for each query.")] = None
    attributes: Columns = False
    string_ids: StringIds = False


class Search(Finding, kw_only=True):
    """Give `vector` for one query, or `vectors` for a batch."""

    vector: Vector = field(default_factory=Raw)
    vectors: Vectors = field(default_factory=Raw)


class RawSearch(Finding, kw_only=True):
    count: Annotated[Annotated[int, Meta(ge=0)] | None, Meta(description="The number of queries in a batch.")] = None


class Similar(Finding, kw_only=True):
    """Give `id` for one item, or `ids` for a batch."""

    id: Id | None = None
    ids: list[Id] | None = None


class RawGet(Message, kw_only=True):
    ids: list[Id]


class Get(RawGet, kw_only=True):
    vectors: Annotated[bool, Meta(description="Whether to return the vectors.")] = True
    attributes: Columns = True
    string_ids: StringIds = False


class RawUpsert(Message, kw_only=True):
    ids: list[Id]
    attributes: Annotated[
        list[dict[str, Any] | None] | dict[str, Any] | None,
        Meta(description="An object for each item, or one object of columns. Those left out keep their values."),
    ] = None


class Upsert(RawUpsert, kw_only=True):
    vectors: Vectors


class Remove(Message, kw_only=True):
    """Give `ids`, `where` or both."""

    ids: list[Id] | None = None
    where: Where = field(default_factory=Raw)


class Hits(Struct):
    """Nearest first. For a batch, each field has a list for each query. A distance that overflows is null."""

    ids: list[int | str | list[int | str]]
    distances: list[float | list[float | None] | None]
    attributes: list[dict[str, Any] | list[dict[str, Any]]] | UnsetType = UNSET


class Items(Struct):
    ids: list[int | str]
    vectors: list[list[float]] | UnsetType = UNSET
    attributes: list[dict[str, Any]] | UnsetType = UNSET


class Upserted(Struct):
    upserted: int


class Removed(Struct):
    removed: int


class Health(Struct):
    """`stale` means that the file cannot be read just now, so answers come from its last readable contents."""

    status: Literal["ok", "stale"]


class Problem(Struct):
    detail: Annotated[str, Meta(description="The cause, and what to do.")]
