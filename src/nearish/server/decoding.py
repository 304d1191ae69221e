"""From a request's bytes to messages, vectors and filters.

A decoder holds the GIL until it returns, so a batch is decoded a vector at a time and other requests run in between.
"""

import json
from functools import cache
from typing import Any, TypeVar
from urllib.parse import parse_qsl

import msgspec
import numpy as np
from msgspec import Raw

from nearish.inputs import unique_keys
from nearish.memory import Array
from nearish.server.limits import Limits, Refusal, within
from nearish.server.messages import Message, Search, Upsert

Decoded = TypeVar("Decoded")

FLOAT32 = np.dtype("<f4")


def _decode(text: bytes | Raw, kind: type[Decoded], what: str) -> Decoded:
    try:
        return msgspec.json.decode(text, type=kind)
    except msgspec.ValidationError as error:
        raise Refusal(422, f"in {what}: {error!s:.300}") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Refusal(400, f"{what} is not valid JSON: {error}") from None


@cache
def _outline(kind: type[Message]) -> type[msgspec.Struct]:
    """The same fields, with none decoded."""
    fields = [(name, Raw, Raw()) for name in kind.__struct_fields__]
    return msgspec.defstruct(kind.__name__, fields, forbid_unknown_fields=True)


def from_body(body: bytes, kind: type[Message], limits: Limits) -> Message:
    if len(body) <= limits.json_values:
        return _decode(body, kind, "the body")
    # A value of two bytes can take a hundred in memory, so they are counted before they are decoded.
    outline = msgspec.structs.asdict(_decode(body, _outline(kind), "the body"))
    vectors = outline["vectors"] if issubclass(kind, Search | Upsert) else None  # in a get, it is a flag
    rest = msgspec.json.encode({name: None if raw is vectors else raw for name, raw in outline.items() if raw})
    values = sum(rest.count(mark) for mark in (b",", b"[", b"{"))
    within(values, limits.json_values, "the number of JSON values other than vectors")
    message = _decode(rest, kind, "the body")
    return msgspec.structs.replace(message, vectors=vectors) if vectors else message


def from_query(query: bytes, kind: type[Message]) -> Message:
    """Each parameter is a field of the message, as JSON."""
    if not query:
        return _decode(b"{}", kind, "the query string")
    pairs = parse_qsl(query.decode("latin-1"), keep_blank_values=True, encoding="latin-1")  # keeps the bytes
    fields = {name: _decode(text.encode("latin-1"), Raw, f"the parameter {name!r:.80}") for name, text in pairs}
    if len(fields) < len(pairs):
        raise Refusal(422, "a parameter is given twice; give a list as JSON, such as ids=[1,2]")
    return _decode(msgspec.json.encode(fields), kind, "the query string")


def given(raw: Raw) -> bool:
    return len(raw) > 0 and raw != Raw(b"null")


def where(raw: Raw) -> Any:
    """A repeated key would silently drop a condition, and a removal would then take too much."""
    if not given(raw):
        return None
    try:
        found = json.loads(bytes(raw), object_pairs_hook=unique_keys)
    except ValueError as error:
        raise Refusal(422, f"in where: {error}") from None
    if not isinstance(found, dict | list):
        raise Refusal(422, 'where must be an object, such as {"brand": "acme"}')
    return found


def from_bytes(data: bytes, count: int, dim: int, advice: str = "") -> Array:
    """`count` vectors. Naming the count catches float64 and another model's dimension, which would divide evenly."""
    if len(data) != 4 * count * dim:
        raise Refusal(
            422,
            f"got {len(data):,} bytes, but {count:,} × {dim} little-endian float32 take {4 * count * dim:,}{advice}",
        )
    return np.frombuffer(data, FLOAT32).reshape(count, dim)


def _numbers(text: bytes, dim: int, what: str) -> Array:
    count = text.count(b",") + 1
    if count <= dim:
        numbers = _decode(text, list[float], what)
        count = len(numbers)
    if count != dim:
        raise Refusal(422, f"{what} has {count:,} values, but the index has {dim} dimensions")
    with np.errstate(over="ignore"):  # the index names the row that became infinite
        return np.fromiter(numbers, np.float32, dim)


def vector(raw: Raw, dim: int) -> Array:
    text = bytes(raw)
    if text.startswith(b'"'):
        return from_bytes(_decode(text, bytes, "the vector"), 1, dim).reshape(dim)
    return _numbers(text, dim, "the vector")


def vectors(raw: Raw, dim: int, limits: Limits) -> Array:
    text = bytes(raw)
    if text.startswith(b'"'):
        data = _decode(text, bytes, "the vectors")
        count = -(-len(data) // (4 * dim))
        within(count, limits.batch, "the number of vectors")
        return from_bytes(data, count, dim)
    # The text is valid JSON, so in a list of lists of numbers each closing bracket but the last ends a row.
    rows = text[1:-1].split(b"]", limits.batch + 1)
    if len(rows) > limits.batch + 1:
        within(text.count(b"]") - 1, limits.batch, "the number of vectors")
    if not text.startswith(b"[") or rows.pop().strip():
        raise Refusal(422, "vectors must be a list with a list of numbers for each vector, or base64")
    decoded = [_numbers(row.lstrip(b", \t\r\n") + b"]", dim, f"row {at} of the vectors") for at, row in enumerate(rows)]
    return np.array(decoded, np.float32).reshape(len(rows), dim)
