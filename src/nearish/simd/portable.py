"""The vector operations that LLVM lowers well for every instruction set from one definition."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.typing import signature
from numba.extending import lower_builtin

from nearish.simd.emit import (
    LANES,
    Builder,
    Floats,
    Ints,
    V,
    Value,
    VectorType,
    call,
    float32,
    i1,
    i8,
    i32,
    i64,
    op,
    overloaded,
    pick,
    read,
    spread,
    to_flags,
    to_mask,
    write,
)
from nearish.simd.pointers import F32, I32, U8, type_operator

Vector = TypeVar("Vector", Floats, Ints)
FLOATS, INTS = V(float32, LANES), V(i32, LANES)
_ROUNDER = 1.5 * 2**23  # adding this leaves the nearest integer in a float's low bits

f32: Callable[[float], float] = np.float32  # type: ignore[assignment]


def _smaller(b: Builder, x: Value, y: Value) -> Value:
    return b.select(b.fcmp_ordered("<", x, y), x, y)


def _larger(b: Builder, x: Value, y: Value) -> Value:
    return b.select(b.fcmp_ordered(">", x, y), x, y)


def _fold(b: Builder, x: Value, combine: Callable[[Value, Value], Value]) -> Value:
    for half in (8, 4, 2, 1):
        x = combine(pick(b, range(half), x), pick(b, range(half, 2 * half), x))
    return b.extract_element(x, i32(0))


def _round(b: Builder, x: Value) -> Value:
    rounder = spread(b, float32(_ROUNDER))
    return b.sub(b.bitcast(b.fadd(x, rounder), INTS), b.bitcast(rounder, INTS))


def _hadamard(b: Builder, x: Value) -> Value:
    for step in (1, 2, 4, 8):
        signs = ir.Constant(FLOATS, [-1.0 if lane & step else 1.0 for lane in range(LANES)])
        x = call(b, "llvm.fmuladd.v16f32", FLOATS, x, signs, pick(b, (lane ^ step for lane in range(LANES)), x))
    return x


def _gather(b: Builder, table: Value, at: Value) -> Value:
    found = ir.Constant(FLOATS, None)
    for lane in map(i32, range(LANES)):
        found = b.insert_element(found, b.load(b.gep(table, [b.zext(b.load(b.gep(at, [lane])), i64)])), lane)
    return found


def _load_tables(b: Builder, at: Value) -> Value:
    first, second = (pick(b, [0, 1, 2, 3] * 2, read(b, b.gep(at, [i64(offset)]), V(i32, 4))) for offset in (0, 32))
    return pick(b, range(LANES), first, second)


def _mixed(b: Builder, x: Value) -> Value:
    x = b.mul(x, spread(b, i32(0x2C1B3C6D)))
    return b.xor(x, b.lshr(x, spread(b, i32(15))))


def _tagged(b: Builder, x: Value, mask: Value, tags: Value) -> Value:
    return b.bitcast(b.or_(b.and_(b.bitcast(x, INTS), spread(b, b.trunc(b.not_(mask), i32))), tags), FLOATS)


def _prefetch(b: Builder, at: Value) -> None:
    call(b, "llvm.prefetch.p0", ir.VoidType(), at, i32(0), i32(3), i32(1))


def _select(b: Builder, mask: Value, x: Value, y: Value) -> Value:
    return b.select(to_flags(b, mask), x, y)


load: Callable[[F32], Floats] = op(Floats, F32)(lambda b, at: read(b, at, FLOATS))
load_ints: Callable[[I32], Ints] = overloaded(*((lambda b, at: read(b, at, INTS), Ints, kind) for kind in (I32, U8)))
store: Callable[[Any, Floats | Ints], None] = overloaded(
    (write, None, F32, Floats), (write, None, I32, Ints), (write, None, U8, Ints)
)
# The 16 bytes at a pointer twice, then twice the 16 that start 32 bytes on.
load_tables: Callable[[U8], Ints] = op(Ints, U8)(_load_tables)
# 16 unsigned bytes, to and from a lane each.
widen_bytes: Callable[[U8], Ints] = op(Ints, U8)(lambda b, at: b.zext(read(b, at, V(i8, LANES)), INTS))
store_bytes: Callable[[U8, Ints], None] = op(None, U8, Ints)(lambda b, at, x: write(b, at, b.trunc(x, V(i8, LANES))))
# table[at[0]], ..., table[at[15]]
gather: Callable[[F32, U8], Floats] = op(Floats, F32, U8)(_gather)
prefetch: Callable[[U8], None] = op(None, U8)(_prefetch)
null: Callable[[], U8] = op(U8)(lambda b: i8.as_pointer()(None))

splat: Callable[[float], Floats] = op(Floats, float)(spread)
splat_int: Callable[[int], Ints] = op(Ints, int)(lambda b, x: spread(b, b.trunc(x, i32)))
to_floats: Callable[[Ints], Floats] = op(Floats, Ints)(lambda b, x: b.sitofp(x, FLOATS))
rounded: Callable[[Floats], Ints] = op(Ints, Floats)(_round)  # for magnitudes under 2²²
lane: Callable[[Ints, int], int] = op(int, Ints, int)(lambda b, x, i: b.sext(b.extract_element(x, i), i64))
mixed: Callable[[Ints], Ints] = op(Ints, Ints)(_mixed)  # one to one, and each bit moves many
flip_top_bits: Callable[[Ints], Ints] = op(Ints, Ints)(
    lambda b, x: b.xor(x, spread(b, i32(-0x7F7F7F80)))
)  # of each byte
# The two bfloat16 in each lane.
high_half: Callable[[Ints], Floats] = op(Floats, Ints)(
    lambda b, x: b.bitcast(b.and_(x, spread(b, i32(-65536))), FLOATS)
)
low_half: Callable[[Ints], Floats] = op(Floats, Ints)(lambda b, x: b.bitcast(b.shl(x, spread(b, i32(16))), FLOATS))

fma: Callable[[Floats, Floats, Floats], Floats] = op(Floats, Floats, Floats, Floats)(
    lambda b, x, y, z: call(b, "llvm.fmuladd.v16f32", FLOATS, x, y, z)
)
magnitude: Callable[[Floats], Floats] = op(Floats, Floats)(lambda b, x: call(b, "llvm.fabs.v16f32", FLOATS, x))
minimum: Callable[[Floats, Floats], Floats] = op(Floats, Floats, Floats)(_smaller)
maximum: Callable[[Floats, Floats], Floats] = op(Floats, Floats, Floats)(_larger)
hadamard: Callable[[Floats], Floats] = op(Floats, Floats)(_hadamard)  # not normalised
lanes: Callable[[], Ints] = op(Ints)(lambda b: ir.Constant(INTS, list(range(LANES))))  # 0, 1, ..., 15
# tagged(x, mask, tags): x with the bits of the mask replaced by the tags.
tagged: Callable[[Floats, int, Ints], Floats] = op(Floats, Floats, int, Ints)(_tagged)
# The last lane of the first vector, then all but the last of the second.
shifted: Callable[[Floats, Floats], Floats] = op(Floats, Floats, Floats)(lambda b, x, y: pick(b, range(15, 31), x, y))
equal: Callable[[Ints, Ints], int] = op(int, Ints, Ints)(lambda b, x, y: to_mask(b, b.icmp_signed("==", x, y)))
select: Callable[[int, Vector, Vector], Vector] = overloaded(*((_select, v, int, v, v) for v in (Floats, Ints)))

total: Callable[[Floats], float] = op(float, Floats)(lambda b, x: _fold(b, x, b.fadd))
total_int: Callable[[Ints], int] = op(int, Ints)(lambda b, x: b.sext(_fold(b, x, b.add), i64))
least: Callable[[Floats], float] = op(float, Floats)(lambda b, x: _fold(b, x, partial(_smaller, b)))
greatest: Callable[[Floats], float] = op(float, Floats)(lambda b, x: _fold(b, x, partial(_larger, b)))

# Scalars. Numba's own min, max and sqrt compile more slowly, and mixing types in them gives float64.
popcount: Callable[[int], int] = op(int, int)(lambda b, x: b.ctpop(x))
lowest_bit: Callable[[int], int] = op(int, int)(lambda b, x: b.cttz(x, i1(0)))
sqrt: Callable[[float], float] = op(float, float)(lambda b, x: call(b, "llvm.sqrt.f32", float32, x))
fmin: Callable[[float, float], float] = op(float, float, float)(_smaller)
fmax: Callable[[float, float], float] = op(float, float, float)(_larger)
imin: Callable[[int, int], int] = op(int, int, int)(lambda b, x, y: b.select(b.icmp_signed("<", x, y), x, y))
imax: Callable[[int, int], int] = op(int, int, int)(lambda b, x, y: b.select(b.icmp_signed(">", x, y), x, y))
float_bits: Callable[[float], int] = op(int, float)(lambda b, x: b.sext(b.bitcast(x, i32), i64))
bits_float: Callable[[int], float] = op(float, int)(lambda b, x: b.bitcast(b.trunc(x, i32), float32))
# The mask of the first n lanes, for any n >= 0.
first_lanes: Callable[[int], int] = op(int, int)(
    lambda b, n: b.sub(b.shl(i64(1), b.select(b.icmp_signed("<", n, i64(LANES)), n, i64(LANES))), i64(1))
)


def _define(symbols: tuple[Any, ...], on_floats: Callable[..., Value], on_ints: Callable[..., Value]) -> None:
    def typer(x: Any, y: Any) -> Any:
        if not (isinstance(x, VectorType) and (y == x or isinstance(y, types.Number))):
            return None
        return signature(x if len(symbols) > 1 else types.int64, x, y if y == x else x.lane)

    def emit(_: Any, b: Builder, typed: Any, values: Any) -> Value:
        x, y = values
        emitter = on_floats if typed.args[0] == Floats.numba_type else on_ints
        return emitter(b, x, y if isinstance(y.type, V) else spread(b, y))

    for symbol in symbols:
        type_operator(symbol, typer)
        for right in (VectorType, types.Number):
            lower_builtin(symbol, VectorType, right)(emit)


_FUSE = ("contract",)
_define((operator.add, operator.iadd), lambda b, x, y: b.fadd(x, y, flags=_FUSE), lambda b, x, y: b.add(x, y))
_define((operator.sub, operator.isub), lambda b, x, y: b.fsub(x, y, flags=_FUSE), lambda b, x, y: b.sub(x, y))
_define((operator.mul, operator.imul), lambda b, x, y: b.fmul(x, y, flags=_FUSE), lambda b, x, y: b.mul(x, y))
for _symbol, _sign in ((operator.lt, "<"), (operator.le, "<=")):
    _define(
        (_symbol,),
        lambda b, x, y, sign=_sign: to_mask(b, b.fcmp_ordered(sign, x, y)),
        lambda b, x, y, sign=_sign: to_mask(b, b.icmp_signed(sign, x, y)),
    )
