"""Sums of table look-ups over 4-bit codes, 32 rows at a time (André et al., Quick ADC).

A block holds byte 0 of its 32 codes, then byte 1, and so on; a code has a multiple of four bytes. Each nibble has a
table of 16 entries under 64, so four look-ups add up in a byte before anything is widened.
"""

from nearish.simd import portable as v
from nearish.simd.emit import Floats, Ints
from nearish.simd.jit import inline, routine
from nearish.simd.native import add_shorts, even_sums, fold_shorts, look_up, odd_bytes
from nearish.simd.pointers import F32, U8
from nearish.simd.portable import f32

BLOCK = 32
MIDDLE = 32  # the entry that stands for zero
LONGEST = 512  # bytes of code whose sum fits in 16 bits


@inline
def position(slot: int) -> int:
    """Where a slot's bytes are within a block's runs of 32: slots 0 to 15 have the even places."""
    return 2 * (slot & 15) + (slot >> 4 & 1)


@inline
def store_table(tables: U8, nibble: int, entries: Ints) -> None:
    v.store_bytes(tables + 16 * nibble, entries)


@inline
def accumulate(tables: U8, first: Ints, second: Ints, pairs: Ints, odd: Ints) -> tuple[Ints, Ints]:
    """Add the entries that four bytes of 32 codes pick."""
    both = look_up(v.load_tables(tables), v.load_tables(tables + 16), first)
    both += look_up(v.load_tables(tables + 64), v.load_tables(tables + 80), second)
    return add_shorts(pairs, both), add_shorts(odd, odd_bytes(both))


@inline
def totals(pairs: Ints, odd: Ints, size: int) -> tuple[Floats, Floats]:
    zero = 2 * MIDDLE * size
    return v.to_floats(fold_shorts(even_sums(pairs, odd)) - zero), v.to_floats(fold_shorts(odd) - zero)


@inline
def block_sums(tables: U8, block: U8, size: int, coming: U8) -> tuple[Floats, Floats]:
    """For slots 0 to 15 and 16 to 31, the sum of the entries that `size` bytes of code pick, less `MIDDLE` each.

    It prefetches as much at `coming`. Spread through the arithmetic like this, prefetches seldom wait for each other.
    """
    pairs = odd = v.splat_int(0)
    for i in range(0, BLOCK * size, 128):
        v.prefetch(coming + i)
        v.prefetch(coming + i + 64)
        pairs, odd = accumulate(tables + i, v.load_ints(block + i), v.load_ints(block + i + 64), pairs, odd)
    return totals(pairs, odd, size)


@routine
def sign_tables(x: F32, bits: int, tables: U8) -> float:
    """Tables whose sum is x · signs, where a set bit is +1 and a clear one −1. Returns the step of their entries."""
    peak = f32(1e-30)
    for i in range(0, bits, 4):
        peak = v.fmax(peak, (abs(x[i]) + abs(x[i + 1])) + (abs(x[i + 2]) + abs(x[i + 3])))
    up, down = v.splat(f32(MIDDLE - 1) / peak), v.splat(f32(1 - MIDDLE) / peak)
    a, b = v.select(0xAAAA, up, down), v.select(0xCCCC, up, down)
    c, d = v.select(0xF0F0, up, down), v.select(0xFF00, up, down)
    for i in range(0, bits, 4):
        store_table(tables, i >> 2, v.rounded((a * x[i] + b * x[i + 1]) + (c * x[i + 2] + d * x[i + 3])) + MIDDLE)
    return peak / f32(MIDDLE - 1)


@inline
def store_signs(block: U8, slot: int, first_bit: int, mask: int) -> None:
    """Write 16 bits of one slot's code."""
    at = block + 4 * first_bit + position(slot)
    at[0], at[BLOCK] = mask & 255, mask >> 8
