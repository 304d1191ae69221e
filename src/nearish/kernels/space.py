"""The space in which every structure works, whatever the metric.

Items and queries become centred points of about unit length, padded with zeros to `width`. An item also has a bias,
and its cost for a query is |query|² + bias − 2 query·item: an increasing linear function of its score. Under cosine and
Euclidean distance the bias is |item|², so the cost is a squared distance. Under dot it is the item's product with the
mean query.
"""

from nearish.kernels.stored import DOT, Stored, decode_directed, dot
from nearish.simd import portable as v
from nearish.simd.jit import inline, kernel, routine
from nearish.simd.pointers import F32, I32, Struct
from nearish.simd.portable import f32


class Space(Struct):
    width: int  # a multiple of 64
    item_mean: F32
    item_scale: float
    query_mean: F32
    query_scale: float
    gain: float  # from a score by cosine, or else by Euclidean distance, to a squared distance between points
    item_matrix: I32  # null, or with `query_matrix` a change of basis that keeps inner products
    query_matrix: I32


@routine
def multiply(matrix: I32, x: F32, inputs: int, out: F32, outputs: int) -> None:
    """out = x @ matrix, for a matrix stored as panels of 64 columns, with two bfloat16 in each entry."""
    for column in range(0, outputs, 64):
        a = b = c = d = v.splat(0)
        for i in range(inputs):
            value, first, second = v.splat(x[i]), v.load_ints(matrix), v.load_ints(matrix + 16)
            a, b = v.fma(v.low_half(first), value, a), v.fma(v.high_half(first), value, b)
            c, d = v.fma(v.low_half(second), value, c), v.fma(v.high_half(second), value, d)
            matrix += 32
        v.store(out + column, a)
        v.store(out + column + 16, b)
        v.store(out + column + 32, c)
        v.store(out + column + 48, d)


@inline
def centre(x: F32, shrink: float, mean: F32, scale: float, dim: int, width: int, out: F32) -> None:
    """out = (shrink × x − mean) × scale, and zeros up to `width`."""
    for i in range(0, dim, 16):
        v.store(out + i, (v.load(x + i) * shrink - v.load(mean + i)) * scale)
    for i in range((dim + 15) & ~15, width, 16):
        v.store(out + i, v.splat(0))


@routine
def place_item(s: Stored, space: Space, row: int, work: F32, point: F32) -> float:
    """Write a row's point, and return its bias."""
    decode_directed(s, row, work)
    centred = work if space.item_matrix else point
    centre(work, 1, space.item_mean, space.item_scale, s.dim, space.width, centred)
    if s.metric != DOT:
        return dot(point, point, s.dim)
    if space.item_matrix:
        multiply(space.item_matrix, centred, s.dim, point, space.width)
    return f32(-2) * space.query_scale * dot(centred, space.query_mean, s.dim)


@kernel
def place_items(s: Stored, space: Space, rows: I32, count: int, work: F32, points: F32, biases: F32) -> None:
    for i in range(count):
        biases[i] = place_item(s, space, rows[i], work, points + i * space.width)
