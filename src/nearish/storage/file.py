"""The index file: a preamble, a JSON header, a table of checksums, then page-aligned sections.

Every byte is under a checksum, padding included. docs/files.md gives the layout.
"""

import contextlib
import itertools
import mmap
import os
import struct
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import xxhash

from nearish.errors import DamagedFileError, FileError
from nearish.jobs import Job
from nearish.kernels.pages import PAGE
from nearish.memory import VECTOR, Array, FileMap, allocate, round_up
from nearish.storage import disk
from nearish.storage.paged import Paged, page_sums
from nearish.storage.sections import (
    Arrays,
    Meta,
    Section,
    blocks,
    checksum,
    decode_header,
    describe,
    encode_header,
    in_chunks,
    is_sealed,
    sealed,
)

MAGIC = b"\x89NEARISH"
VERSION = 1
CHUNK = 4 << 20  # bytes under one checksum: a core's share of work, still in cache when it is hashed
# A matrix of bytes whose name ends so stays on disk. A second section has a checksum for each of its pages.
PAGED, PAGE_SUMS = ".paged", ".sums"
STAYS_ON_DISK = sys.platform != "win32"  # Windows cannot replace a file that is open or mapped

# Magic, version, bytes of JSON, offset of the first section, size of the file, identity. Every version starts so.
PREAMBLE = struct.Struct("<8sQQQQ16s")
PREAMBLE_SIZE = PREAMBLE.size + 8  # with its own checksum


class Contents(NamedTuple):
    meta: Meta
    arrays: dict[str, Array]
    identity: str
    """A digest of the whole file."""


class _Chunk(NamedTuple):
    section: str
    start: int  # within the section
    offset: int  # within the file
    size: int


def _padded(section: Section) -> int:
    """The section's bytes in the file. Kernels may read one vector past the end of a mapped array."""
    return round_up(section.size + VECTOR, PAGE)


def _chunks(sections: list[Section], offset: int) -> Iterator[_Chunk]:
    for section in sections:
        size = _padded(section)
        for start in range(0, size, CHUNK):
            yield _Chunk(section.name, start, offset + start, min(CHUNK, size - start))
        offset += size


def _body_offset(header_size: int, sections: list[Section]) -> int:
    return round_up(PREAMBLE_SIZE + header_size + 8 * sum(-(-_padded(s) // CHUNK) for s in sections), PAGE)


def write(path: disk.PathLike, meta: Meta, arrays: Arrays, job: Job) -> str:
    """Replace the file whole or not at all, and return its identity. The caller holds its writer's lock."""
    path = disk.resolve(path)
    paged = [section for section in describe(arrays) if section.name.endswith(PAGED)]
    sums = {s.name + PAGE_SUMS: np.zeros(_padded(s) // PAGE, np.int32) for s in paged}  # these sort later
    arrays = {**arrays, **sums}
    sections = describe(arrays)
    header = encode_header(meta, sections)
    body = _body_offset(len(header), sections)
    size = body + sum(map(_padded, sections))
    with disk.explained("write", path), disk.replacing(path, like=path) as stream:
        stream.seek(body)
        table = bytearray()
        for section in sections:
            padding = memoryview(bytes(_padded(section) - section.size))
            for number, chunk in enumerate(in_chunks(itertools.chain(blocks(arrays[section.name]), [padding]), CHUNK)):
                stream.write(chunk)
                table += checksum(chunk).to_bytes(8, "little")
                if section in paged:
                    sums[section.name + PAGE_SUMS][number * CHUNK // PAGE :][: len(chunk) // PAGE] = page_sums(chunk)
                job.report("Saving", stream.tell(), size)
        front = (header + table).ljust(body - PREAMBLE_SIZE, b"\0")
        name = xxhash.xxh3_128_digest(front)
        stream.seek(0)
        stream.write(sealed(PREAMBLE.pack(MAGIC, VERSION, len(header), body, size, name)) + front)
    return name.hex()


class _Reader:
    """An open index file whose preamble is sound. It goes on reading that file even if the path is replaced."""

    def __init__(self, path: Path, stream: BinaryIO) -> None:
        self.path, self.stream = path, stream
        preamble = stream.read(PREAMBLE_SIZE)
        if not MAGIC.startswith(preamble[:8]) and sum(a == b for a, b in zip(MAGIC, preamble, strict=False)) < 7:
            raise FileError(f"{path} is not a nearish index, or has lost its start; make one with nearish.build")
        if len(preamble) < PREAMBLE_SIZE:
            raise self.damaged(f"it is cut short at {len(preamble)} bytes")
        if not is_sealed(preamble):
            raise self.damaged("its first bytes fail their checksum")
        _, version, self.header_size, self.body, self.size, name = PREAMBLE.unpack_from(preamble)
        self.identity: str = name.hex()
        if version > VERSION:
            raise FileError(f"{path} has format version {version}, and this nearish reads {VERSION}; upgrade nearish")
        actual = os.fstat(stream.fileno()).st_size
        if actual != self.size:
            raise self.damaged(f"it has {actual:,} bytes and should have {self.size:,}")
        if not PREAMBLE_SIZE + self.header_size <= self.body <= self.size:
            raise self.damaged("its header does not fit in it")

    def damaged(self, reason: str) -> DamagedFileError:
        return disk.damaged(self.path, reason)

    def header(self) -> tuple[Meta, list[Section], dict[_Chunk, int]]:
        """The settings, the sections and each chunk's checksum, all checked against the file's real size."""
        front = bytearray(self.body - PREAMBLE_SIZE)
        disk.read_at(self.stream, memoryview(front), PREAMBLE_SIZE)
        if xxhash.xxh3_128_hexdigest(front) != self.identity:
            raise self.damaged("its header fails its checksum")
        try:
            meta, sections = decode_header(bytes(front[: self.header_size]))
        except ValueError as error:
            raise self.damaged("its header cannot be understood") from error
        if (
            self.body != _body_offset(self.header_size, sections)
            or self.body + sum(map(_padded, sections)) != self.size
            or len({section.name for section in sections}) != len(sections)
        ):
            raise self.damaged("its header describes other sections than it holds")
        chunks = list(_chunks(sections, self.body))
        digests = struct.unpack_from(f"<{len(chunks)}Q", front, self.header_size)
        return meta, sections, dict(zip(chunks, digests, strict=True))

    def check(self, checksums: dict[_Chunk, int], buffers: dict[str, Array], job: Job, stage: str) -> None:
        """Check every chunk, and keep those of the sections that have a buffer."""
        chunks = list(checksums)

        def work(first: int, last: int) -> None:
            scratch = np.empty(CHUNK, np.uint8).data
            for chunk in chunks[first:last]:
                kept = buffers[chunk.section][chunk.start :][: chunk.size].data if chunk.section in buffers else b""
                rest = scratch[: chunk.size - len(kept)]
                whole = disk.read_at(self.stream, memoryview(kept), chunk.offset)
                whole &= disk.read_at(self.stream, rest, chunk.offset + len(kept))
                if not whole or checksum(kept, rest) != checksums[chunk]:
                    where = f"bytes {chunk.offset:,} to {chunk.offset + chunk.size:,}"
                    raise self.damaged(f"{where} (section {chunk.section!r}) fail their checksum")

        job.run(work, len(chunks), stage, least=1 if self.size > CHUNK else len(chunks))


@contextlib.contextmanager
def _opened(path: disk.PathLike) -> Iterator[_Reader]:
    path = disk.resolve(path)
    with disk.explained("read", path):
        disk.refuse_special(path)
        with path.open("rb", buffering=0) as stream:
            yield _Reader(path, stream)


def read(path: disk.PathLike, mapped: Callable[[Meta], set[str]], job: Job) -> Contents:
    """Check and load the file. The arrays that `mapped` names are read-only, and stay on disk until touched.

    Paged arrays are not read at all, so their damage is found when they are.
    """
    with _opened(path) as reader:
        meta, sections, checksums = reader.header()
        offsets = {chunk.section: chunk.offset for chunk in checksums if chunk.start == 0}
        paged = {name for name in offsets if name.endswith(PAGED)} if STAYS_ON_DISK else set()
        on_disk = (mapped(meta) & offsets.keys()) - paged if STAYS_ON_DISK else set()
        raw = {s.name: allocate(s.size, np.uint8) for s in sections if s.name not in on_disk | paged}
        unpaged = {chunk: digest for chunk, digest in checksums.items() if chunk.section not in paged}
        reader.check(unpaged, raw, job, "Opening")
        if on_disk:
            whole = np.frombuffer(FileMap(reader.stream.fileno(), reader.size, access=mmap.ACCESS_READ), np.uint8)
            raw |= {name: whole[offsets[name] :] for name in on_disk}
        arrays: dict[str, Any] = {s.name: s.view(raw[s.name]) for s in sections if s.name not in paged}
        for section in sections:
            sums = arrays.pop(section.name + PAGE_SUMS, np.empty(0))
            if section.name in paged:
                is_matrix = section.dtype == np.uint8 and len(section.shape) == 2
                if not (is_matrix and sums.dtype == np.int32 and sums.size == _padded(section) // PAGE):
                    raise reader.damaged(f"section {section.name!r} lacks the checksums of its pages")
                descriptor = reader.stream.fileno()
                arrays[section.name] = Paged(reader.path, descriptor, offsets[section.name], section.shape, sums)
        return Contents(meta, arrays, reader.identity)


def identity(path: disk.PathLike) -> str:
    with _opened(path) as reader:
        return reader.identity


def verify(path: disk.PathLike, job: Job) -> None:
    """Check every byte, in constant memory."""
    with _opened(path) as reader:
        reader.check(reader.header()[2], {}, job, "Verifying")
