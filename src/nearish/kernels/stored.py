"""The stored vectors: checking them, reading them at any precision, and exact distances."""

from nearish.kernels.pages import Pages, Reader, ask, take
from nearish.simd import portable as v
from nearish.simd.emit import Floats
from nearish.simd.jit import inline, kernel, routine
from nearish.simd.native import load_halves
from nearish.simd.pointers import F32, I32, I64, U8, Struct, as_f32, as_i32, as_u8
from nearish.simd.portable import f32

COSINE, EUCLIDEAN, DOT = range(3)
FLOAT32, FLOAT16, INT8 = range(3)  # a value takes 4 >> precision bytes
INT8_HEADER = 8  # an int8 row starts with two floats: its least value and its step
LARGEST = 1e15  # squares and products of values up to this stay finite in float32
SHORTEST = 1e-15  # and the direction of a shorter vector is lost in them


class Stored(Struct):
    """Rows from `first` to `split` are in `base`, which may be a read-only mapping; later ones are in `extra`.

    If `base` is null they are in `pages`, and only `ask_row` and `take_row` reach them.
    """

    base: U8
    pages: Pages
    extra: U8
    first: int
    split: int
    stride: int  # bytes in a vector
    pitch: int  # and from one row to the next
    dim: int
    precision: int
    metric: int
    zoom: float  # Euclidean gaps are multiplied by this, so that the squares of tiny ones do not vanish


@inline
def fetch(at: U8, size: int) -> None:
    for line in range(0, size, 64):
        v.prefetch(at + line)


@inline
def approach(at: U8, size: int) -> None:
    """Prefetch both ends of what will be prefetched whole a little later, so that its pages are looked up by then."""
    v.prefetch(at)
    v.prefetch(at + (size - 1))


@inline
def row_at(s: Stored, row: int) -> U8:
    return s.base + (row - s.first) * s.pitch if row < s.split else s.extra + (row - s.split) * s.pitch


@inline
def ask_row(s: Stored, io: Reader, ticket: int, row: int, size: int) -> None:
    if row < s.split and not s.base:
        ask(s.pages, io, ticket, row * s.pitch, size, True)
    else:
        fetch(row_at(s, row), size)


@inline
def take_row(s: Stored, io: Reader, ticket: int, row: int) -> U8:
    """Null if the row is damaged."""
    return take(s.pages, io, ticket) if row < s.split and not s.base else row_at(s, row)


@inline
def fetch_row(s: Stored, row: int) -> None:
    fetch(row_at(s, row), s.stride + (63 if s.stride & 63 else 0))


@inline
def _values(s: Stored, at: U8, i: int) -> Floats:
    if s.precision == FLOAT32:
        return v.load(as_f32(at) + i)
    if s.precision == FLOAT16:
        return load_halves(at + 2 * i)
    return v.to_floats(v.widen_bytes(at + INT8_HEADER + i)) * as_f32(at)[1] + as_f32(at)[0]


@inline
def _last_values(s: Stored, at: U8) -> Floats:
    """What is left of a row after its whole vectors, with zeros after it."""
    return v.select(v.first_lanes(s.dim & 15), _values(s, at, s.dim & ~15), v.splat(0))


@routine
def decode(s: Stored, row: int, out: F32) -> None:
    """Write a row's values, and zeros up to the next whole vector."""
    at = row_at(s, row)
    for i in range(0, s.dim & ~15, 16):
        v.store(out + i, _values(s, at, i))
    if s.dim & 15:
        v.store(out + (s.dim & ~15), _last_values(s, at))


@inline
def dot(x: F32, y: F32, count: int) -> float:
    sums = v.splat(0)
    for i in range(0, count, 16):
        sums = v.fma(v.load(x + i), v.load(y + i), sums)
    return v.total(sums)


@inline
def rescale(x: F32, count: int, factor: float) -> None:
    for i in range(0, count, 16):
        v.store(x + i, v.load(x + i) * factor)


@routine
def decode_directed(s: Stored, row: int, out: F32) -> None:
    """`decode`, at unit length under cosine."""
    decode(s, row, out)
    if s.metric == COSINE:
        rescale(out, s.dim, f32(1) / v.sqrt(dot(out, out, s.dim)))


@routine
def score_at(s: Stored, metric: int, vector: F32, at: U8, coming: U8) -> float:
    """The distance from a zero-padded vector to a row, but squared and zoomed under Euclidean distance.

    Cosine is half the squared gap between unit vectors, which keeps the digits that 1 − dot would cancel.
    It prefetches the row at `coming` as it goes.
    """
    whole, pace = s.dim & ~15, 64 >> s.precision + (metric == COSINE)
    fetch(coming + (whole << 2 >> s.precision), 128 if s.stride & 63 else 0)
    last = _last_values(s, at) if s.dim & 15 else v.splat(0)
    ending = v.load(vector + whole) if s.dim & 15 else v.splat(0)
    if metric == DOT:
        sums = last * ending
        for i in range(0, whole, 16):
            v.prefetch(coming)
            coming += pace
            sums = v.fma(_values(s, at, i), v.load(vector + i), sums)
        return -v.total(sums)
    shrink, zoom = f32(1), s.zoom
    if metric == COSINE:
        sums = last * last
        for i in range(0, whole, 16):
            v.prefetch(coming)
            coming += pace
            x = _values(s, at, i)
            sums = v.fma(x, x, sums)
        shrink, zoom = f32(1) / v.sqrt(v.total(sums)), f32(0.5**0.5)
    gap = (last * shrink - ending) * zoom
    sums = gap * gap
    for i in range(0, whole, 16):
        v.prefetch(coming)
        coming += pace
        gap = (_values(s, at, i) * shrink - v.load(vector + i)) * zoom
        sums = v.fma(gap, gap, sums)
    return v.total(sums)


@inline
def score(s: Stored, metric: int, vector: F32, row: int) -> float:
    at = row_at(s, row)
    return score_at(s, metric, vector, at, at)


@inline
def distance(s: Stored, scored: float) -> float:
    """A score as the user's distance."""
    if s.metric == EUCLIDEAN:
        return v.sqrt(scored) / s.zoom
    return v.fmin(scored, 2) if s.metric == COSINE else scored + f32(0)  # no negative zero


@routine
def usable(vector: F32, dim: int, metric: int, largest: float) -> bool:
    """Whether a vector is finite, in range and, under cosine, has a direction. Reads nothing past its end."""
    fine, sums, rest = 0xFFFF, v.splat(0), f32(0)
    for i in range(0, dim & ~15, 16):
        x = v.load(vector + i)
        fine &= v.magnitude(x) <= largest
        sums = v.fma(x, x, sums)
    for i in range(dim & ~15, dim):
        fine *= -largest <= vector[i] <= largest
        rest += vector[i] * vector[i]
    return fine == 0xFFFF and (metric != COSINE or v.total(sums) + rest >= f32(SHORTEST**2))


@kernel
def first_unusable(vectors: F32, count: int, dim: int, metric: int, largest: float) -> int:
    for row in range(count):
        if not usable(vectors + row * dim, dim, metric, largest):
            return row
    return -1


@kernel
def fingerprint(s: Stored, rows: I32, count: int, seed: int, work: F32, out: I64) -> None:
    """Hash each row. Rows that the metric cannot tell apart to the last bit get the same hash."""
    for i in range(count):
        decode_directed(s, rows[i], work)
        state, words = seed, as_i32(as_u8(work))
        for j in range(s.dim):
            state = (state ^ words[j]) * 0x2545F4914F6CDD1D + j
            state ^= (state >> 32) & 0xFFFFFFFF
        out[i] = state * 0x2545F4914F6CDD1D
