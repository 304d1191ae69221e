"""The write-ahead log: records of what changed since the index file was written.

A record counts once the log's head says that the log is that long. What lies past that length (a write that was
killed, failed or is still under way) is never read, and any fault before it is damage.
"""

import contextlib
import itertools
import os
import struct
import time
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import xxhash

from nearish.errors import DamagedFileError
from nearish.memory import Array, round_up
from nearish.storage import disk
from nearish.storage.sections import (
    Arrays,
    Meta,
    blocks,
    checksum,
    decode_header,
    describe,
    encode_header,
    is_sealed,
    sealed,
)

MAGIC = b"\x89NEARLOG"
HEAD = struct.Struct("<8s16s16sQ")  # magic, the file's identity, the log's own, the committed length
HEAD_SIZE = HEAD.size + 8  # with its checksum
FRAME = struct.Struct("<QQ")  # bytes in the record, and in its JSON
WORD = 8  # arrays start on a multiple of this, and a checksum is this long

Record = tuple[Meta, dict[str, Array]]


class Position(NamedTuple):
    """How far a log has been written or read. Without a token, it is the file alone."""

    identity: str
    token: bytes = b""
    """Tells apart two logs that extended equal files."""
    end: int = HEAD_SIZE

    def head(self) -> bytes:
        return sealed(HEAD.pack(MAGIC, bytes.fromhex(self.identity), self.token, self.end))


def path_of(index: Path) -> Path:
    return disk.beside(index, "wal")


def _damaged(index: Path, reason: str) -> DamagedFileError:
    return DamagedFileError(
        f"{path_of(index)} is damaged: {reason}; restore it from a copy, or delete it to open {index.name} "
        "without the latest writes"
    )


def _read_head(index: Path, stream: BinaryIO) -> Position:
    head = bytearray(HEAD_SIZE)
    for _ in range(5):  # a read is not atomic, and the writer may be committing just now
        if disk.read_at(stream, memoryview(head), 0) and head.startswith(MAGIC) and is_sealed(bytes(head)):
            _, identity, token, end = HEAD.unpack_from(head)
            if not HEAD_SIZE <= end <= os.fstat(stream.fileno()).st_size:
                raise _damaged(index, "it is cut short")
            return Position(identity.hex(), token, end)
        time.sleep(0.001)
    raise _damaged(index, "its first bytes fail their checksum")


def _decode(raw: Array) -> tuple[Record, int]:
    """The record that starts `raw`, and its size."""
    size, header_size = FRAME.unpack_from(raw.data)
    if not FRAME.size + WORD <= size <= len(raw):
        raise ValueError("a record overruns the log")
    if checksum(raw[: size - WORD].data) != int.from_bytes(raw[size - WORD : size].data, "little"):
        raise ValueError("a record fails its checksum")
    offset = FRAME.size + header_size
    meta, sections = decode_header(raw[FRAME.size : offset].tobytes())
    arrays = {}
    for section in sections:
        arrays[section.name] = section.view(raw[offset:size])
        offset += round_up(section.size, WORD)
    return (meta, arrays), size


def read(index: Path, since: Position | None = None) -> tuple[Position | None, list[Record]]:
    """Where the log of `index` ends (None if it has none), and its records: after `since`, if that is in this log."""
    with disk.explained("read", path_of(index)):
        try:
            stream = path_of(index).open("rb", buffering=0)
        except (FileNotFoundError, NotADirectoryError):
            return None, []
        with stream:
            position = _read_head(index, stream)
            start = min(since.end, position.end) if since and since.token == position.token else HEAD_SIZE
            raw = np.zeros(position.end - start, np.uint8)
            disk.read_at(stream, raw.data, start)
    records = []
    while len(raw):
        try:
            record, size = _decode(raw)
        except (ValueError, struct.error) as error:
            raise _damaged(index, f"the record at byte {position.end - len(raw):,} fails its checksum") from error
        records.append(record)
        raw = raw[size:]
    return position, records


def create(index: Path, identity: str) -> Position:
    """Start an empty log that extends the file with this identity."""
    position = Position(identity, os.urandom(16))
    with disk.explained("write", path_of(index)), disk.replacing(path_of(index), like=index) as stream:
        stream.write(position.head())
    return position


def append(index: Path, position: Position, meta: Meta, arrays: Arrays) -> Position:
    """Put a record on disk at `position`, and return its end. It counts only after `commit`."""
    sections = describe(arrays)
    header = encode_header(meta, sections)
    header = header.ljust(round_up(len(header), WORD))
    size = FRAME.size + len(header) + sum(round_up(section.size, WORD) for section in sections) + WORD
    bodies = (itertools.chain(blocks(arrays[s.name]), [memoryview(bytes(-s.size % WORD))]) for s in sections)
    hasher = xxhash.xxh3_64()
    with disk.explained("write", path_of(index)), path_of(index).open("r+b") as stream:
        stream.seek(position.end)
        for part in itertools.chain([memoryview(FRAME.pack(size, len(header)) + header)], *bodies):
            hasher.update(part)
            stream.write(part)
        stream.write(hasher.intdigest().to_bytes(WORD, "little"))
        disk.sync(stream)
    return position._replace(end=position.end + size)


def commit(index: Path, position: Position) -> None:
    """Make the records up to `position` count. It rewrites part of one sector, so it needs no space and cannot tear."""
    with disk.explained("write", path_of(index)), path_of(index).open("r+b") as stream:
        stream.write(position.head())
        disk.sync(stream)


def roll_back(index: Path, position: Position) -> None:
    """Give back the space of what was appended after `position` and never committed."""
    with contextlib.suppress(OSError):  # those bytes are never read, so leaving them does no harm
        os.truncate(path_of(index), position.end)


def delete(index: Path) -> None:
    with disk.explained("delete", path_of(index)):
        if path_of(index).exists():
            disk.delete(path_of(index))
            disk.sync_folder(index.parent)
