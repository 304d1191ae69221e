"""Each vector operation against NumPy, on the instruction set that this process compiles for.

It imports nothing but NumPy, Numba and the operations, so that it also runs under an emulator (docs/development.md).
"""

import os

import numpy as np
import pytest

from nearish.simd import native
from nearish.simd import portable as v
from nearish.simd.jit import kernel
from nearish.simd.pointers import F32, I32, U8
from nearish.simd.target import TARGET


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_the_target_is_the_one_asked_for():
    assert os.environ.get("EXPECTED_TARGET", TARGET) == TARGET


@kernel
def _products(x: U8, y: U8, small: U8, count: int, out: I32) -> None:
    for i in range(count):
        a, b, before = v.load_ints(x + 128 * i), v.load_ints(x + 128 * i + 64), v.splat_int(i)
        v.store(out + 32 * i, native.dot4(before, a, v.load_ints(y + 128 * i)))
        both = native.dot8(before, a, v.load_ints(small + 128 * i), b, v.load_ints(small + 128 * i + 64))
        v.store(out + 32 * i + 16, both)


def test_byte_products(rng):
    x, y, small = (rng.integers(low, high + 1, (50, 2, 16, 4)) for low, high in ((0, 127), (-127, 127), (-63, 63)))
    x[:2], y[0], y[1], small[0], small[1] = 127, 127, -127, 63, -63  # the sums that could saturate
    out = np.empty((50, 2, 16), np.int32)
    _products(x.astype(np.uint8), y.astype(np.int8), small.astype(np.int8), 50, out)
    out -= np.arange(50, dtype=np.int32)[:, None, None]
    np.testing.assert_array_equal(out[:, 0], (x * y)[:, 0].sum(axis=2))
    np.testing.assert_array_equal(out[:, 1], (x * small).sum(axis=(1, 3)))


@kernel
def _short_products(x: U8, y: I32, less: I32, count: int, words: int, out: I32) -> None:
    for i in range(count):
        sums = v.splat_int(0)
        for j in range(i * words, (i + 1) * words):
            sums = native.dot4_short(sums, v.load_ints(x + 64 * j), v.splat_int(y[j]))
        v.store(out + 16 * i, native.short_totals(sums, less[i]))


def test_byte_products_modulo_16_bits(rng):
    x, y = rng.integers(0, 128, (50, 100, 16, 4)), rng.integers(-127, 128, (50, 100, 1, 4))
    x[:2], y[0], y[1] = 127, 127, -127  # the sums that could saturate
    less, out = rng.integers(-(2**22), 2**22, 50, np.int32), np.empty((50, 16), np.int32)
    _short_products(x.astype(np.uint8), y.astype(np.int8).view(np.int32), less, 50, 100, out)
    np.testing.assert_array_equal(out, ((x * y).sum(axis=(1, 3)) - less[:, None]).astype(np.int16))


@kernel
def _tags(values: F32, count: int, out: F32) -> None:
    for i in range(0, count, 16):
        v.store(out + i, v.tagged(v.load(values + i), 2047, v.lanes() + i))


def test_tags_replace_the_lowest_bits(rng):
    values, out = rng.standard_cauchy(2048).astype(np.float32), np.empty(2048, np.float32)
    values[:3] = 0, -0.0, 3e38
    _tags(values, 2048, out)
    np.testing.assert_array_equal(out.view(np.int32), values.view(np.int32) // 2048 * 2048 + np.arange(2048))


@kernel
def _look_ups(tables: U8, codes: U8, count: int, found: U8, sums: I32) -> None:
    pairs = odd = v.splat_int(0)
    for i in range(count):
        some = native.look_up(v.load_tables(tables), v.load_tables(tables + 16), v.load_ints(codes + 64 * i))
        v.store(found + 64 * i, some)
        pairs, odd = native.add_shorts(pairs, some), native.add_shorts(odd, native.odd_bytes(some))
    v.store(sums, native.fold_shorts(native.even_sums(pairs, odd)))
    v.store(sums + 16, native.fold_shorts(odd))


def test_table_look_ups_and_their_sums(rng):
    tables, codes = rng.integers(0, 128, (2, 2, 16), np.uint8), rng.integers(0, 256, (120, 2, 32), np.uint8)
    found, sums = np.empty_like(codes), np.empty((2, 16), np.int32)
    _look_ups(tables, codes, len(codes), found, sums)
    half = np.arange(2)[:, None]
    expected = tables[half, 0, codes & 15] + tables[half, 1, codes >> 4]
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(sums, expected.sum(axis=(0, 1)).reshape(16, 2).T)


@kernel
def _halves(halves: U8, count: int, out: F32) -> None:
    for i in range(0, count, 16):
        v.store(out + i, native.load_halves(halves + 2 * i))


def test_every_finite_float16():
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    halves, out = halves[np.isfinite(halves)], np.empty(63_488, np.float32)
    _halves(halves, len(halves), out)
    np.testing.assert_array_equal(out.view(np.int32), halves.astype(np.float32).view(np.int32))


@kernel
def _selections(values: F32, floats: F32, ints: I32) -> None:
    for mask in range(1 << 16):
        native.store_selected(floats + 32 * mask, mask, v.load(values))
        native.store_selected(ints + 32 * mask, mask, v.rounded(v.load(values)))


def test_storing_selected_lanes_for_every_mask():
    floats, ints = np.zeros((1 << 16, 32), np.float32), np.zeros((1 << 16, 32), np.int32)
    _selections(np.arange(16, dtype=np.float32), floats, ints)
    chosen = np.arange(1 << 16)[:, None] >> np.arange(16) & 1
    written = np.arange(16) < chosen.sum(axis=1, keepdims=True)
    for out in (floats, ints):
        np.testing.assert_array_equal(out[:, :16][written], np.nonzero(chosen)[1])
        assert not out[:, 16:].any()


@kernel
def _arithmetic(xs: F32, ys: F32, at: U8, out: F32, ints: I32) -> None:
    x, y = v.load(xs), v.load(ys)
    v.store(out, v.fma(x, y, x - y * 2))
    v.store(out + 16, v.select(x < y, v.minimum(x, y), v.magnitude(v.maximum(x, y))))
    v.store(out + 32, v.hadamard(x))
    v.store(out + 48, v.shifted(x, y))
    v.store(out + 64, v.gather(xs, at))
    v.store(out + 80, v.to_floats(v.rounded(x) + v.widen_bytes(at)))
    v.store(out + 96, v.high_half(v.load_ints(at + 16)))
    v.store(out + 112, v.low_half(v.load_ints(at + 16)))
    out[128], out[129], out[130] = v.total(x), v.least(x), v.greatest(x)
    ints[0], ints[1], ints[2] = x <= y, v.total_int(v.rounded(x)), v.lane(v.rounded(x), 5)
    ints[3], ints[4], ints[5] = v.equal(v.widen_bytes(at), v.splat_int(3)), v.first_lanes(5), v.first_lanes(99)
    v.store_bytes(at, v.rounded(x))
    v.store(at + 16, v.flip_top_bits(v.load_ints(at + 16)))


def test_arithmetic(rng):
    x, y = (rng.normal(size=(2, 16)) * 30).astype(np.float32)
    at = np.concatenate([rng.permutation(16), rng.integers(0, 120, 64)]).astype(np.uint8)
    given, out, ints = at.copy(), np.empty(131, np.float32), np.empty(6, np.int32)
    _arithmetic(x, y, at, out, ints)
    words, bits = given[16:].view(np.uint32), 1 << np.arange(16)
    expected = [
        x * y + x - 2 * y,
        np.where(x < y, x, np.abs(x)),
        (-1.0) ** np.bitwise_count(np.arange(16)[:, None] & np.arange(16)) @ x,
        np.append(x[-1], y[:-1]),
        x[given[:16]],
        np.rint(x) + given[:16],
        (words & 0xFFFF0000).view(np.float32),
        (words << 16).view(np.float32),
        [x.sum(), x.min(), x.max()],
    ]
    np.testing.assert_allclose(out, np.concatenate(expected), rtol=1e-4)
    assert ints.tolist() == [bits @ (x <= y), np.rint(x).sum(), np.rint(x[5]), bits @ (given[:16] == 3), 31, 0xFFFF]
    np.testing.assert_array_equal(at, np.append(np.rint(x).astype(np.int8).view(np.uint8), given[16:] ^ 128))


def test_an_array_of_another_type_is_refused():
    with pytest.raises(TypeError, match="contiguous array"):
        _halves(np.zeros(32, np.uint8), 16, np.zeros(16, np.float64))
