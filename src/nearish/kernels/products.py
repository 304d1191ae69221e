"""Product codes (Jégou et al.): a rotated residual's direction, as the nearest codeword in each of its subspaces.

The tables depend on the query alone, not on the list: what the centroid adds is folded into each row's bias.
"""

from nearish.kernels.blocks import OTHER_RUN, lower_bounds, lower_bounds_of_two, store_bounds
from nearish.kernels.bytes import ROUNDING, project_point
from nearish.kernels.inverted import Inverted, Visits, next_turn, plan_visits
from nearish.kernels.lists import RUN, Lists, code_start, fetch_list, place_residual, subtract
from nearish.kernels.nibbles import BLOCK, MIDDLE, store_table
from nearish.kernels.planes import Projection
from nearish.kernels.pools import cheapest
from nearish.kernels.query import QUERY_HEADER, UNUSABLE, Query, Request, as_query
from nearish.kernels.scratch import Scratch
from nearish.kernels.shortlist import begin_all, finish_all, offer_all
from nearish.kernels.signs import scan_recent
from nearish.kernels.space import Space
from nearish.kernels.stored import Stored, fetch, rescale
from nearish.simd import portable as v
from nearish.simd.emit import Floats
from nearish.simd.jit import inline, kernel, routine
from nearish.simd.pointers import F32, I32, I64, U8, Struct, as_f32
from nearish.simd.portable import f32

BYTE_ERROR = f32(0.025)  # the share of its length by which rotating a point in bytes moves it


class Codebook(Struct):
    words: F32  # by subspace, dimension and codeword
    half_squares: F32  # by subspace and codeword
    subspaces: int
    span: int  # dimensions in a subspace
    entries: int  # 16 or 256


class Products(Struct):
    inverted: Inverted
    book: Codebook
    rotation: Projection  # its matrix is null where the space is mixed well enough
    noise: float  # the deviation of a sum over a code, for a query at distance 1 from the centroid


@inline
def _products(book: Codebook, x: F32, subspace: int, entry: int) -> Floats:
    """x times 16 codewords of a subspace."""
    sums, first = v.splat(0), subspace * book.span
    for i in range(first, first + book.span):
        sums = v.fma(v.load(book.words + i * book.entries + entry), v.splat(x[i]), sums)
    return sums


@routine
def _rotate(index: Products, point: F32, width: int, s: Scratch, out: F32) -> None:
    if index.rotation.matrix:
        project_point(index.rotation, point, s, out)
    else:
        for i in range(0, index.book.subspaces * index.book.span, 16):
            v.store(out + i, v.load(point + i) if i < width else v.splat(0))


@routine
def _encode(book: Codebook, s: Scratch, x: F32, out: U8) -> None:
    for subspace in range(book.subspaces):
        for entry in range(0, book.entries, 16):
            half_squares = v.load(book.half_squares + subspace * book.entries + entry)
            v.store(s.top + entry, half_squares - _products(book, x, subspace, entry))
        out[subspace] = cheapest(s.top, book.entries)


@kernel
def nearest_words(book: Codebook, s: Scratch, vectors: F32, count: int, out: U8) -> None:
    for i in range(count):
        _encode(book, s, vectors + i * book.subspaces * book.span, out + i * book.subspaces)


@kernel
def encode_products(
    index: Products, stored: Stored, space: Space, s: Scratch, rows: I32, homes: I32, slots: I32, count: int
) -> None:
    lists, book, picks, direction, centroid = index.inverted.lists, index.book, s.tables, s.other, s.floats
    for i in range(count):
        slot = slots[i]
        length = v.sqrt(place_residual(lists, stored, space, s, rows[i], homes[i], slot))
        rescale(s.point, space.width, f32(1) / v.fmax(length, f32(1e-30)))
        _rotate(index, s.point, space.width, s, direction)
        if i == 0 or homes[i] != homes[i - 1]:
            _rotate(index, lists.centroids + homes[i] * space.width, space.width, s, centroid)
        _encode(book, s, direction, picks)
        along = lean = f32(0)
        for j in range(book.subspaces * book.span):
            word = book.words[j * book.entries + picks[j // book.span]]
            along, lean = along + word * direction[j], lean + word * centroid[j]
        lists.steps[slot] = length / v.fmax(along, f32(0.1))  # unbiased along the residual itself
        lists.biases[slot] += f32(2) * lists.steps[slot] * lean
        for j in range(lists.size):
            if book.entries == 16:
                code_start(lists, slot)[BLOCK * j] = picks[2 * j] | picks[2 * j + 1] << 4
            else:
                lists.codes[(slot & ~15) * lists.size + 16 * j + (slot & 15)] = picks[j]


@routine
def _fill_tables(index: Products, q: Query, s: Scratch, width: int) -> None:
    book = index.book
    _rotate(index, q.point, width, s, s.point)
    exact, peaks = s.floats if book.entries == 16 else as_f32(q.codes), v.splat(1e-30)
    for subspace in range(book.subspaces):
        for entry in range(0, book.entries, 16):
            some = _products(book, s.point, subspace, entry)
            v.store(exact + subspace * book.entries + entry, some)
            peaks = v.maximum(peaks, v.magnitude(some))
    q.unit, q.blur = f32(-2), BYTE_ERROR**2 * q.norm / f32(book.subspaces * book.span)
    if book.entries == 16:
        step = v.greatest(peaks) / f32(MIDDLE - 1)
        for subspace in range(book.subspaces):
            store_table(q.codes, subspace, v.rounded(v.load(exact + 16 * subspace) * (f32(1) / step)) + MIDDLE)
        q.unit *= step
        q.blur += (step * ROUNDING) ** 2 * f32(book.subspaces)


@routine
def _byte_lower_bounds(lists: Lists, q: Query, start: int, count: int, out: F32) -> None:
    """`lower_bounds` for 8-bit codes, which lie in blocks of 16."""
    at, tables = lists.codes + start * lists.size, as_f32(q.codes)
    for i in range(0, count, 16):
        sums = v.splat(0)
        for subspace in range(lists.size):
            sums += v.gather(tables + 256 * subspace, at)
            at += 16
        store_bounds(lists, q, start + i, sums, out + i)


@inline
def _arrive(index: Products, r: Request, s: Scratch, visits: Visits, visit: int, home: int) -> Query:
    """The query that makes a visit, set up for the list. It prefetches the one after the next."""
    later, width = visits.nexts[visit - 1], r.space.width
    if later and visits.nexts[later - 1]:
        fetch(s.arena + visits.queries[visits.nexts[later - 1] - 1] * r.stride, QUERY_HEADER + 512)
    q = as_query(s.arena + visits.queries[visit - 1] * r.stride)
    q.base = subtract(q.point, index.inverted.lists.centroids + home * width, width, s.other)
    q.doubt = f32(2) * r.sigmas * v.sqrt(index.noise * index.noise * q.base + q.blur)
    return q


@routine
def _serve(index: Products, r: Request, s: Scratch, visits: Visits, visit: int, home: int) -> None:
    """Scan a list for a chain of visits, two at a time where that helps."""
    lists, nibbles = index.inverted.lists, index.book.entries == 16
    stop = lists.starts[home] + lists.sizes[home]
    while visit:
        q = partner = _arrive(index, r, s, visits, visit, home)
        visit = visits.nexts[visit - 1]
        paired = nibbles and visit != 0
        if paired:
            partner, visit = _arrive(index, r, s, visits, visit, home), visits.nexts[visit - 1]
        for start in range(lists.starts[home], stop, RUN):
            size, others = v.imin(RUN, stop - start), s.floats + OTHER_RUN
            if paired:
                lower_bounds_of_two(lists, q, partner, start, size, s.floats, others)
                offer_all(r, partner, s, lists.rows + start, others, size)
            elif nibbles:
                lower_bounds(lists, q, start, size, s.floats)
            else:
                _byte_lower_bounds(lists, q, start, size, s.floats)
            offer_all(r, q, s, lists.rows + start, s.floats, size)


@kernel
def search_products(
    index: Products,
    r: Request,
    s: Scratch,
    given: F32,
    count: int,
    offsets: I64,
    without: I32,
    rows: I64,
    distances: F32,
    reports: F32,
) -> int:
    if not begin_all(r, s, given, count, offsets, without):
        return UNUSABLE
    lists, visits = index.inverted.lists, plan_visits(index.inverted, r, s, count)
    for i in range(count):
        _fill_tables(index, as_query(s.arena + i * r.stride), s, r.space.width)
    following = next_turn(visits, 0)
    while following < visits.turns:
        turn, following = following, next_turn(visits, following + 1)
        fetch_list(lists, following % lists.count, r.space.width)
        _serve(index, r, s, visits, visits.heads[turn], turn % lists.count)
        visits.heads[turn] = 0
    scan_recent(r, s, count)
    return finish_all(r, s, count, rows, distances, reports)
