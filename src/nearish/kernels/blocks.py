"""Scanning a list of 4-bit codes, by the tables in a query's `codes`."""

from nearish.kernels.lists import RUN, Lists
from nearish.kernels.nibbles import BLOCK, accumulate, block_sums, totals
from nearish.kernels.query import Query
from nearish.simd import portable as v
from nearish.simd.emit import Floats
from nearish.simd.jit import inline, routine
from nearish.simd.pointers import F32

AHEAD = 2048  # bytes that a scan prefetches by
OTHER_RUN = RUN + 80  # floats from one query's bounds to its partner's


@inline
def store_bounds(lists: Lists, q: Query, slot: int, sums: Floats, out: F32) -> None:
    """The lower bounds of 16 slots, from the sums over their codes."""
    scaled = v.fma(sums, v.splat(q.unit), v.splat(-q.doubt))
    v.store(out, v.fma(scaled, v.load(lists.steps + slot), v.load(lists.biases + slot) + q.base))


@routine
def lower_bounds(lists: Lists, q: Query, start: int, count: int, out: F32) -> None:
    tables, size = q.codes, lists.size
    for i in range(0, count, BLOCK):
        block = lists.codes + (start + i) * size
        low, high = block_sums(tables, block, size, block + AHEAD)
        store_bounds(lists, q, start + i, low, out + i)
        store_bounds(lists, q, start + i + 16, high, out + i + 16)


@routine
def lower_bounds_of_two(lists: Lists, qa: Query, qb: Query, start: int, count: int, out_a: F32, out_b: F32) -> None:
    """Two queries share the work of loading the codes and splitting them into nibbles."""
    tables_a, tables_b, size = qa.codes, qb.codes, lists.size
    for i in range(0, count, BLOCK):
        block = lists.codes + (start + i) * size
        pairs_a = odd_a = pairs_b = odd_b = v.splat_int(0)
        for j in range(0, BLOCK * size, 128):
            first, second = v.load_ints(block + j), v.load_ints(block + j + 64)
            pairs_a, odd_a = accumulate(tables_a + j, first, second, pairs_a, odd_a)
            pairs_b, odd_b = accumulate(tables_b + j, first, second, pairs_b, odd_b)
        low, high = totals(pairs_a, odd_a, size)
        store_bounds(lists, qa, start + i, low, out_a + i)
        store_bounds(lists, qa, start + i + 16, high, out_a + i + 16)
        low, high = totals(pairs_b, odd_b, size)
        store_bounds(lists, qb, start + i, low, out_b + i)
        store_bounds(lists, qb, start + i + 16, high, out_b + i + 16)
