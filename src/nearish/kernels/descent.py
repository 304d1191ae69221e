"""One step of NN-descent: the nearest among a row's neighbours and theirs."""

from nearish.kernels.links import Pruner, rank_candidates
from nearish.kernels.pools import key_row
from nearish.kernels.scratch import POOL, Scratch
from nearish.simd import portable as v
from nearish.simd.jit import kernel
from nearish.simd.pointers import I32, as_u8


@kernel
def descend(p: Pruner, s: Scratch, nodes: I32, count: int, given: I32, width: int, onward: int, out: I32) -> None:
    """Write in each node's row of `out` the nearest `p.pool` of its `given` rows and the first `onward` of theirs."""
    pool, onward = s.hot.rows, v.imin(onward, v.imin(width, POOL // width - 1))
    for i in range(count):
        own, size = given + nodes[i] * width, width
        for j in range(width):
            pool[j] = own[j]
            v.prefetch(as_u8(given + v.imax(own[j], 0) * width))
        for j in range(width):
            for at in range(onward if own[j] >= 0 else 0):
                pool[size] = given[own[j] * width + at]
                size += 1
        s.hot.size = size
        found = rank_candidates(p, s, nodes[i], s.hot)
        for j in range(p.pool):
            out[nodes[i] * p.pool + j] = key_row(s.keys[j]) if j < found else -1
