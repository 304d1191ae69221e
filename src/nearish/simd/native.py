"""The vector operations with a variant for each instruction set. Every variant gives the same bits.

Byte products take their left side from 0..127. That is valid as unsigned (x86) and as signed (Arm), and AVX2's
16-bit sums cannot saturate on it.
"""

from collections.abc import Callable

from llvmlite import ir
from numba.core import cgutils

from nearish.simd.emit import (
    LANES,
    Builder,
    Floats,
    Ints,
    V,
    Value,
    by_parts,
    call,
    float32,
    i8,
    i16,
    i32,
    i64,
    op,
    overloaded,
    pick,
    read,
    spread,
    to_flags,
    write,
)
from nearish.simd.pointers import F32, I32, U8
from nearish.simd.portable import FLOATS, INTS
from nearish.simd.target import TARGET

BYTES, SHORTS = V(i8, 64), V(i16, 32)


def _pair_products(b: Builder, x: Value, y: Value) -> Value:
    x, y = b.bitcast(x, BYTES), b.bitcast(y, BYTES)
    if TARGET == "avx2":
        return by_parts(b, 2, lambda p, q: call(b, "llvm.x86.avx2.pmadd.ub.sw", V(i16, 16), p, q), x, y)
    x, y, eight = b.bitcast(x, SHORTS), b.bitcast(y, SHORTS), spread(b, i16(8), 32)
    even = b.mul(b.and_(x, spread(b, i16(255), 32)), b.ashr(b.shl(y, eight), eight))
    return b.add(even, b.mul(b.lshr(x, eight), b.ashr(y, eight)))


def _pair_sums(b: Builder, pairs: Value) -> Value:
    if TARGET == "avx2":
        return by_parts(b, 2, lambda p: call(b, "llvm.x86.avx2.pmadd.wd", V(i32, 8), p, spread(b, i16(1))), pairs)
    words, sixteen = b.bitcast(pairs, INTS), spread(b, i32(16))
    return b.add(b.ashr(b.shl(words, sixteen), sixteen), b.ashr(words, sixteen))


def _dot4(b: Builder, sums: Value, x: Value, y: Value) -> Value:
    operands = sums, b.bitcast(x, BYTES), b.bitcast(y, BYTES)
    if TARGET == "avx512":
        return call(b, "llvm.x86.avx512.vpdpbusd.512", INTS, *operands)
    if TARGET == "neon":
        return by_parts(
            b, 4, lambda *parts: call(b, "llvm.aarch64.neon.sdot.v4i32.v16i8", V(i32, 4), *parts), *operands
        )
    return b.add(sums, _pair_sums(b, _pair_products(b, x, y)))


def _dot8(b: Builder, sums: Value, x0: Value, y0: Value, x1: Value, y1: Value) -> Value:
    if TARGET in ("avx512", "neon"):
        return _dot4(b, _dot4(b, sums, x0, y0), x1, y1)
    return b.add(sums, _pair_sums(b, b.add(_pair_products(b, x0, y0), _pair_products(b, x1, y1))))


def _dot4_short(b: Builder, sums: Value, x: Value, y: Value) -> Value:
    if TARGET in ("avx512", "neon"):
        return _dot4(b, sums, x, y)
    return b.bitcast(b.add(b.bitcast(sums, SHORTS), _pair_products(b, x, y)), INTS)


def _short_totals(b: Builder, sums: Value, less: Value) -> Value:
    sixteen = spread(b, i32(16))
    if TARGET not in ("avx512", "neon"):
        sums = b.add(sums, b.lshr(sums, sixteen))
    return b.ashr(b.shl(b.sub(sums, spread(b, b.trunc(less, i32))), sixteen), sixteen)


def _shuffle(b: Builder, table: Value, at: Value) -> Value:
    """table[at], for bytes under 16, within each run of 16 bytes."""
    if TARGET == "plain":
        found = table
        for position in range(64):
            index = b.add(b.extract_element(at, i32(position)), i8(position & 48))
            found = b.insert_element(found, b.extract_element(table, index), i32(position))
        return found
    parts, name = {
        "avx512": (1, "llvm.x86.avx512.pshuf.b.512"),
        "avx2": (2, "llvm.x86.avx2.pshuf.b"),
        "neon": (4, "llvm.aarch64.neon.tbl1.v16i8"),
    }[TARGET]
    return by_parts(b, parts, lambda x, y: call(b, name, x.type, x, y), table, at)


def _look_up(b: Builder, low_tables: Value, high_tables: Value, codes: Value) -> Value:
    nibble = spread(b, i32(0x0F0F0F0F))
    low, high = (
        _shuffle(b, b.bitcast(tables, BYTES), b.bitcast(b.and_(part, nibble), BYTES))
        for tables, part in ((low_tables, codes), (high_tables, b.lshr(codes, spread(b, i32(4)))))
    )
    return b.bitcast(b.add(low, high), INTS)


def _add_shorts(b: Builder, x: Value, y: Value) -> Value:
    x, y = b.bitcast(x, SHORTS), b.bitcast(y, SHORTS)
    if TARGET != "avx2":
        return b.bitcast(b.add(x, y), INTS)
    # Folding as it goes leaves the upper half zero, which frees registers that AVX2 is short of.
    low = b.add(pick(b, range(16), x), b.add(pick(b, range(16), y), pick(b, range(16, 32), y)))
    return b.bitcast(pick(b, range(32), low, ir.Constant(low.type, None)), INTS)


def _odd_bytes(b: Builder, x: Value) -> Value:
    return b.bitcast(b.lshr(b.bitcast(x, SHORTS), spread(b, i16(8), 32)), INTS)


def _even_sums(b: Builder, sums: Value, odd: Value) -> Value:
    return b.bitcast(b.sub(b.bitcast(sums, SHORTS), b.shl(b.bitcast(odd, SHORTS), spread(b, i16(8), 32))), INTS)


def _fold_shorts(b: Builder, x: Value) -> Value:
    x = b.bitcast(x, SHORTS)
    return b.zext(b.add(pick(b, range(16), x), pick(b, range(16, 32), x)), INTS)


def _load_halves(b: Builder, at: Value) -> Value:
    if TARGET != "plain":
        return b.fpext(read(b, at, V(ir.HalfType(), LANES)), FLOATS)
    # LLVM would call a helper that the process may lack. Finite values only need their exponent rebiased.
    bits = b.and_(b.shl(b.sext(read(b, at, V(i16, LANES)), INTS), spread(b, i32(13))), spread(b, i32(-0x70000001)))
    return b.fmul(b.bitcast(bits, FLOATS), spread(b, float32(2.0**112)))


def _store_selected(b: Builder, at: Value, mask: Value, x: Value) -> None:
    x, at = b.bitcast(x, INTS), b.bitcast(at, i32.as_pointer())
    if TARGET == "avx512":
        write(b, at, call(b, "llvm.x86.avx512.mask.compress.v16i32", INTS, x, x, to_flags(b, mask)))
    elif TARGET == "avx2":
        orders = bytearray(i for bits in range(256) for on in (1, 0) for i in range(8) if bits >> i & 1 == on)
        table = b.module.globals.get("selection_orders") or cgutils.global_constant(
            b, "selection_orders", ir.Constant(ir.ArrayType(i8, len(orders)), orders)
        )
        for start in (0, 8):
            bits = b.and_(b.lshr(mask, i64(start)), i64(255))
            order = b.zext(read(b, b.gep(table, [i64(0), b.shl(bits, i64(3))]), V(i8, 8)), V(i32, 8))
            write(b, at, call(b, "llvm.x86.avx2.permd", order.type, pick(b, range(start, start + 8), x), order))
            at = b.gep(at, [b.ctpop(bits)])
    else:
        for position in range(LANES):
            b.store(b.extract_element(x, i32(position)), at)
            at = b.gep(at, [b.and_(b.lshr(mask, i64(position)), i64(1))])


# dot4(sums, x, y): add to each lane the products of its four bytes, x in 0..127 and y signed.
dot4: Callable[[Ints, Ints, Ints], Ints] = op(Ints, Ints, Ints, Ints)(_dot4)
# dot8(sums, x0, y0, x1, y1): two of them with y in -63..63, which saves AVX2 a quarter of its multiplications.
dot8: Callable[[Ints, Ints, Ints, Ints, Ints], Ints] = op(Ints, Ints, Ints, Ints, Ints, Ints)(_dot8)
# `dot4` modulo 2¹⁶, which saves AVX2 half of its multiplications. The sums start from zero, and mean something only
# through short_totals(sums, less), which subtracts a number from each and gives what is left as a signed 16-bit value.
dot4_short: Callable[[Ints, Ints, Ints], Ints] = op(Ints, Ints, Ints, Ints)(_dot4_short)
short_totals: Callable[[Ints, int], Ints] = op(Ints, Ints, int)(_short_totals)
# For each byte, low_tables[its low nibble] + high_tables[its high nibble]. Each run of 16 bytes has its own tables.
look_up: Callable[[Ints, Ints, Ints], Ints] = op(Ints, Ints, Ints, Ints)(_look_up)
# Summing bytes without widening each: sum them as 16-bit pairs, sum the odd ones too, and subtract at the end.
# The sums start from zero, and mean something only through `fold_shorts`.
add_shorts: Callable[[Ints, Ints], Ints] = op(Ints, Ints, Ints)(_add_shorts)
odd_bytes: Callable[[Ints], Ints] = op(Ints, Ints)(_odd_bytes)
even_sums: Callable[[Ints, Ints], Ints] = op(Ints, Ints, Ints)(_even_sums)
fold_shorts: Callable[[Ints], Ints] = op(Ints, Ints)(_fold_shorts)  # 16-bit lane i + lane i + 16, modulo 2¹⁶
load_halves: Callable[[U8], Floats] = op(Floats, U8)(_load_halves)  # 16 finite float16
# Store the lanes in a mask side by side. Up to 16 lanes are overwritten.
store_selected: Callable[[F32 | I32, int, Floats | Ints], None] = overloaded(
    (_store_selected, None, F32, int, Floats), (_store_selected, None, I32, int, Ints)
)
