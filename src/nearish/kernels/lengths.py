"""The exact lengths of a graph's edges."""

from nearish.kernels.stored import Stored, decode_directed, distance, fetch_row, score
from nearish.simd import portable as v
from nearish.simd.jit import kernel
from nearish.simd.pointers import F32, I32

AHEAD = 3  # rows on their way from memory


@kernel
def measure_edges(s: Stored, work: F32, rows: I32, count: int, degree: int, out: F32) -> None:
    """Each of `count` lists is a source and `degree` targets. Write the distance to each that is not negative."""
    for i in range(count):
        first = i * (degree + 1)
        decode_directed(s, rows[first], work)
        for slot in range(degree):
            target, coming = rows[first + 1 + slot], rows[v.imin(first + 1 + slot + AHEAD, count * (degree + 1) - 1)]
            if coming >= 0:
                fetch_row(s, coming)
            if target >= 0:
                out[i * degree + slot] = distance(s, score(s, s.metric, work, target))
