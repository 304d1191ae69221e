"""Points as bytes: rounding them, costs from their products, and projecting them by a matrix of bytes.

An item's code is its point rounded to ±63 steps, plus `ZERO`. What it is multiplied with is signed.
"""

from nearish.kernels.planes import Projection
from nearish.kernels.query import Query
from nearish.kernels.scratch import Scratch
from nearish.kernels.space import Space, place_item
from nearish.kernels.stored import Stored, dot
from nearish.simd import portable as v
from nearish.simd.jit import inline, kernel, routine
from nearish.simd.native import dot4
from nearish.simd.pointers import F32, U8, Struct, as_f32, as_i32
from nearish.simd.portable import f32

ZERO = 64
LEVELS = 63
ROUNDING = f32(12**-0.5)  # the standard deviation of rounding to a step of 1
FOOTER = 12  # a code ends in three floats, which the zeros that pad a query multiply away
STEP, SQUARE, BIAS = range(3)


def code_size(dim: int) -> int:
    return (dim + FOOTER + 63) & -64


class Codes(Struct):
    """A code of `size` bytes at the start of each `stride`."""

    data: U8
    stride: int
    size: int  # a multiple of 64
    dim: int


@inline
def code_at(c: Codes, row: int) -> U8:
    return c.data + row * c.stride


@inline
def footer(c: Codes, code: U8) -> F32:
    return as_f32(code + (c.size - FOOTER))


@routine
def quantise(x: F32, count: int, levels: int, zero: int, out: U8) -> tuple[float, int]:
    """Round x to within ±`levels` steps of `zero`. Returns the step, and the sum in steps."""
    peaks = v.splat(1e-30)
    for i in range(0, count, 16):
        peaks = v.maximum(peaks, v.magnitude(v.load(x + i)))
    peak, sums = v.greatest(peaks), v.splat_int(0)
    for i in range(0, count, 16):
        code = v.rounded(v.load(x + i) * (f32(levels) / peak))
        v.store_bytes(out + i, code + zero)
        sums += code
    return peak / f32(levels), v.total_int(sums)


@routine
def encode_point(c: Codes, point: F32, bias: float, row: int) -> None:
    code = code_at(c, row)
    v.store(code + (c.size - 64), v.splat_int(ZERO * 0x01010101))
    step = quantise(point, c.dim, LEVELS, ZERO, code)[0]
    ending = footer(c, code)
    ending[STEP], ending[SQUARE], ending[BIAS] = step, dot(point, point, c.dim), bias


@kernel
def encode_codes(c: Codes, stored: Stored, space: Space, s: Scratch, start: int, stop: int) -> None:
    for row in range(start, stop):
        encode_point(c, s.point, place_item(stored, space, row, s.work, s.point), row)


@inline
def product(code: U8, signed: U8, size: int, coming: U8) -> int:
    """It prefetches as much at `coming`."""
    sums = v.splat_int(0)
    for i in range(0, size, 64):
        v.prefetch(coming + i)
        sums = dot4(sums, v.load_ints(code + i), v.load_ints(signed + i))
    return v.total_int(sums)


@routine
def aim(c: Codes, q: Query) -> None:
    """Round a query's point for `cost`."""
    v.store(q.codes + (c.size - 64), v.splat_int(0))
    step, total = quantise(q.point, c.dim, 127, 0, q.codes)
    q.unit, q.offset = f32(-2) * step, f32(ZERO * total)
    q.doubt, q.blur = f32(2) * ROUNDING * v.sqrt(q.norm), f32(2) * ROUNDING * step


@inline
def cost(c: Codes, q: Query, code: U8, coming: U8) -> float:
    ending = footer(c, code)
    return q.norm + ending[BIAS] + q.unit * ending[STEP] * (f32(product(code, q.codes, c.size, coming)) - q.offset)


@inline
def cost_error(c: Codes, q: Query, code: U8) -> float:
    """The standard deviation of what rounding both sides adds to `cost`."""
    ending = footer(c, code)
    own = q.doubt * ending[STEP]
    return v.sqrt(own * own + q.blur * q.blur * ending[SQUARE])


@routine
def project(p: Projection, code: U8, step: float, out: F32) -> None:
    """out = point @ matrix, from the point's code."""
    at, words, unit = p.matrix, as_i32(code), step * p.step
    for column in range(0, p.outputs, 64):
        a = b = c = d = v.splat_int(0)
        for i in range(p.inputs // 4):
            word = v.splat_int(words[i])
            a, b = dot4(a, word, v.load_ints(at)), dot4(b, word, v.load_ints(at + 64))
            c, d = dot4(c, word, v.load_ints(at + 128)), dot4(d, word, v.load_ints(at + 192))
            at += 256
        sums, part = p.sums + column, out + column
        v.store(part, v.to_floats(a - v.load_ints(sums) * ZERO) * unit)
        v.store(part + 16, v.to_floats(b - v.load_ints(sums + 16) * ZERO) * unit)
        v.store(part + 32, v.to_floats(c - v.load_ints(sums + 32) * ZERO) * unit)
        v.store(part + 48, v.to_floats(d - v.load_ints(sums + 48) * ZERO) * unit)


@inline
def project_point(p: Projection, point: F32, s: Scratch, out: F32) -> None:
    project(p, s.codes, quantise(point, p.inputs, LEVELS, ZERO, s.codes)[0], out)
