"""The stored vectors, which every distance that a user sees is computed from."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NoReturn, Self

import numpy as np

from nearish.errors import InputError
from nearish.jobs import Job
from nearish.kernels import stored as kernels
from nearish.kernels.scratch import scratch
from nearish.kernels.stored import INT8_HEADER, LARGEST, SHORTEST, Stored
from nearish.memory import Array, allocate, with_room
from nearish.storage.paged import Paged

METRICS = {"cosine": kernels.COSINE, "euclidean": kernels.EUCLIDEAN, "dot": kernels.DOT}
PRECISIONS = {"float32": kernels.FLOAT32, "float16": kernels.FLOAT16, "int8": kernels.INT8}
LARGEST_HALF = 65_504.0
TINY = 1e-9  # a spread of values whose squares still have digits to spare
CHUNK = 1 << 20  # values converted at a time
WINDOW = 32 << 20  # bytes of a paged store that are in memory at a time


def row_bytes(dim: int, precision: str) -> int:
    return dim + INT8_HEADER if precision == "int8" else dim * np.dtype(precision).itemsize


def _floats(values: Array) -> Array:
    if values.dtype == np.float32:
        return np.ascontiguousarray(values)
    with np.errstate(over="ignore"):  # what overflows is refused as out of range
        return np.ascontiguousarray(values, np.float32)


def check(vectors: Array, dim: int, metric: str, noun: str = "row", precision: str = "float32", first: int = 0) -> None:
    """Raise an error that names the first vector that cannot be stored or searched for, counting from `first`."""
    if vectors.shape[1] != dim:
        raise InputError(f"{noun} {first} has {vectors.shape[1]} dimensions, but the index has {dim}")
    largest, size = LARGEST_HALF if precision == "float16" else LARGEST, CHUNK // dim
    for start in range(0, len(vectors), size):
        chunk = _floats(vectors[start : start + size])
        row = kernels.first_unusable(chunk, len(chunk), dim, METRICS[metric], largest)
        if row < 0 and metric == "cosine" and precision == "float16":
            vanishing = np.flatnonzero(np.abs(chunk).max(axis=1) <= 2.0**-25)
            row = vanishing[0] if len(vanishing) else -1
        if row >= 0:
            raise InputError(f"{noun} {first + start + row} {_fault(vectors[start + row], largest, precision)}")


def _fault(vector: Array, largest: float, precision: str) -> str:
    column = int(np.argmin(np.abs(_floats(vector)) <= largest))
    value = float(vector[column])
    if not np.isfinite(value):
        return f"holds {'NaN' if np.isnan(value) else 'infinity'} in column {column}; drop or repair it"
    if abs(value) > largest:
        return f"holds {value:g} in column {column}, beyond the ±{largest:g} allowed at {precision}; scale the vectors"
    if not vector.any():
        return "is a zero vector, which has no direction under cosine; drop it or use another metric"
    limit = "rounds to zero at float16" if precision == "float16" else f"is shorter than {SHORTEST:g}"
    return f"{limit}, so it has no direction under cosine; scale the vectors"


def _pack(values: Array, precision: str, out: Array) -> None:
    if precision != "int8":
        out.view(precision)[...] = values
        return
    low, high = values.min(axis=1, keepdims=True), values.max(axis=1, keepdims=True)
    whole = (values == np.rint(values)).all(axis=1, keepdims=True) & (high - low <= 255)  # bytes are kept exactly
    step = np.where(whole | (high - low < 1e-35), np.float32(1), (high - low) / np.float32(255))
    out[:, :INT8_HEADER] = np.hstack([low, step]).view(np.uint8)
    out[:, INT8_HEADER:] = np.rint((values - low) / step)


def _unpack(packed: Array, precision: str) -> Array:
    if precision != "int8":
        return packed.view(precision).astype(np.float32, copy=False)
    header = packed[:, :INT8_HEADER].copy().view(np.float32).astype(np.float64)
    values: Array = packed[:, INT8_HEADER:] * header[:, 1:] + header[:, :1]
    return values.astype(np.float32)


def _packs_exactly(values: Array, precision: str, out: Array) -> bool:
    with np.errstate(over="ignore"):
        _pack(values, precision, out)
    if precision == "int8" and (out[:, 4:INT8_HEADER].view(np.float32) != 1).any():
        return False  # a kernel without a fused multiply-add would round other steps differently
    return np.array_equal(_unpack(out, precision).view(np.int32), values.view(np.int32))


@dataclass(frozen=True)
class Store:
    """Rows of bytes that only grow. `base` is never written, so it may be a mapped or a paged file.

    A row starts with its vector; a structure may keep more after it. Searches read a paged store themselves, and all
    other kernels get some of its rows from `windows`, `taken` or `holding`.
    """

    dim: int
    metric: str
    precision: str
    base: Array | Paged
    extra: Array
    count: int = 0
    zoom: float = 1.0
    squares: float = 0.0  # summed over a sample of what was added, and over what rounding changed in it
    rounding: float = 0.0
    first: int = 0  # the row that `base` starts with, in a window
    narrow: bool = False  # whether it stands for float32, in a smaller precision that holds every value exactly

    @classmethod
    def empty(cls, dim: int, metric: str, precision: str) -> Self:
        nothing = allocate((0, row_bytes(dim, precision)), np.uint8)
        return cls(dim, metric, precision, nothing, nothing)

    def over(self, base: Array | Paged) -> Self:
        """The same kind of store, of these rows."""
        return replace(self, base=base, extra=allocate((0, base.shape[1]), np.uint8), count=len(base))

    @property
    def paged(self) -> bool:
        return isinstance(self.base, Paged)

    @property
    def split(self) -> int:
        return self.first + len(self.base)

    @property
    def digest(self) -> bytes:
        assert isinstance(self.base, Paged)
        return self.base.sums.tobytes()

    def refuse(self, queries: Array) -> NoReturn:
        """Raise the error that made a search call one of these queries unusable."""
        check(np.atleast_2d(queries), self.dim, self.metric, "query row")
        assert isinstance(self.base, Paged)
        raise self.base.damage()

    @cached_property
    def struct(self) -> Stored:
        return Stored(
            **({"pages": self.base.struct} if isinstance(self.base, Paged) else {"base": self.base}),
            extra=self.extra,
            first=self.first,
            split=self.split,
            stride=row_bytes(self.dim, self.precision),
            pitch=self.base.shape[1],
            dim=self.dim,
            precision=PRECISIONS[self.precision],
            metric=METRICS[self.metric],
            zoom=self.zoom,
        )

    def pieces(self) -> list[Any]:
        return [self.base, self.extra[: self.count - len(self.base)]]

    def _converted(self, precision: str, job: Job) -> Self | None:
        """The same rows at another precision, unless that changes a bit of one."""
        base, step = allocate((self.count, row_bytes(self.dim, precision)), np.uint8), CHUNK // 4 // self.dim
        failures: list[int] = []

        def convert(start: int, stop: int) -> None:
            for first in range(start, stop, step):
                last = min(stop, first + step)
                if not (failures or _packs_exactly(self.vectors(np.arange(first, last)), precision, base[first:last])):
                    failures.append(first)

        job.run(convert, self.count, least=step)
        return None if failures else replace(self, precision=precision, narrow=precision != "float32").over(base)

    def narrowed(self, job: Job) -> Self:
        """In the fewest bytes that lose nothing. Pixels and the output of float16 models often come as float32."""
        if self.precision != "float32":
            return self
        small = row_bytes(self.dim, "int8") < row_bytes(self.dim, "float16")  # not in few dimensions, for its header
        return (small and self._converted("int8", job)) or self._converted("float16", job) or self

    def widened(self, job: Job) -> Self:
        return (self.narrow and self._converted("float32", job)) or self

    def appended(self, vectors: Array, job: Job) -> Self:
        used = self.count - len(self.base)
        extra = with_room(self.extra, used, used + len(vectors))
        added = extra[used : used + len(vectors), : self.struct.stride]
        failures: list[int] = []

        def pack(start: int, stop: int) -> None:
            values = _floats(vectors[start:stop])
            if not self.narrow:
                _pack(values, self.precision, added[start:stop])
            elif not _packs_exactly(values, self.precision, added[start:stop]):
                failures.append(start)

        job.run(pack, len(vectors), "Storing vectors", CHUNK // 4 // self.dim)
        if failures:
            return self.widened(job).appended(vectors, job)
        grown = replace(self, extra=extra, count=self.count + len(vectors))
        if self.precision == "float32" or self.narrow:
            return grown
        sample = slice(None, None, 1 + len(vectors) // 1000)
        given = np.asarray(vectors[sample], np.float64)
        error = given - _unpack(added[sample].copy(), self.precision)
        return replace(grown, squares=self.squares + (given**2).sum(), rounding=self.rounding + (error**2).sum())

    def taken(self, rows: Array, job: Job) -> Self:
        """A store of these rows alone."""
        base = allocate((len(rows), self.struct.stride), np.uint8)

        def copy(start: int, stop: int) -> None:
            for first in range(start, stop, 2048):
                base[first : min(stop, first + 2048)] = self.packed(rows[first : min(stop, first + 2048)])

        job.run(copy, len(rows), "Gathering vectors", 1024)
        return replace(self, first=0).over(base)

    def holding(self, rows: Array, job: Job | None = None) -> tuple[Self, Array]:
        """A store that kernels can read these rows from, and their numbers in it."""
        if self.paged:
            return self.taken(rows, job or Job(1)), np.arange(len(rows), dtype=np.int32)
        return self, rows.astype(np.int32, copy=False)

    def windows(self, start: int, job: Job, stage: str) -> Iterator[tuple[Self, Job]]:
        """Stores that between them let kernels read the rows from `start` on, by their own numbers, in order.

        Each ends at its `count`, and comes with the job to work on it with.
        """
        if not self.paged or start >= self.split:
            yield self, job
            return
        quiet, step = Job(job.threads), max(1, WINDOW // self.struct.stride)
        for first in range(start, self.count, step):
            stop = min(self.count, first + step)
            yield replace(self.taken(np.arange(first, stop), quiet), first=first, count=stop), quiet
            job.report(stage, stop - start, self.count - start)

    def zoomed(self) -> Self:
        """With the zoom that keeps the squares of its gaps from vanishing."""
        sample = self.vectors(np.arange(0, self.count, 1 + self.count // 256))
        size = float(np.ptp(sample, axis=0).max()) if len(sample) else 0.0
        return replace(self, zoom=2.0 ** round(math.log2(TINY / size)) if 0 < size < TINY else 1.0)

    def packed(self, rows: Array) -> Array:
        """The rows' vectors as they are stored."""
        width, split = self.struct.stride, self.split
        if len(rows) == 1 and not isinstance(self.base, Paged):  # a slice, in a fifth of the time
            row = rows.item()
            piece, at = (self.base, row - self.first) if row < split else (self.extra, row - split)
            return piece[at : at + 1, :width].copy()
        early = rows < split
        if not early.any():
            return self.extra[rows - split, :width]
        if not early.all():
            packed = np.empty((len(rows), width), np.uint8)
            packed[early], packed[~early] = self.packed(rows[early]), self.packed(rows[~early])
            return packed
        if isinstance(self.base, Paged):
            return self.base.read(rows, np.empty((len(rows), width), np.uint8))
        return self.base[rows - self.first, :width]

    def vectors(self, rows: Array) -> Array:
        return _unpack(self.packed(rows), self.precision)

    def fingerprints(self, rows: Array, seed: int, job: Job) -> Array:
        """A hash of each row's vector."""
        hashes = np.empty(len(rows), np.int64)

        def work(start: int, stop: int) -> None:
            for first in range(start, stop, 4096):
                store, some = self.holding(rows[first : min(stop, first + 4096)])
                kernels.fingerprint(store.struct, some, len(some), seed, scratch().work, hashes[first:])

        job.run(work, len(rows), "Finding copies" if self.paged else "", 1024)
        return hashes
