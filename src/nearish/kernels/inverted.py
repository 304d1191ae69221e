"""Inverted lists: the nearest centroids of a point, and a batch of queries that goes list by list."""

import math
from collections.abc import Callable
from typing import Any

from nearish.kernels.lists import Lists, fetch_list
from nearish.kernels.pools import cheapest, count_under, rough_log2, threshold
from nearish.kernels.query import UNUSABLE, Request, as_query, lay_out, note
from nearish.kernels.scratch import Scratch
from nearish.kernels.shortlist import begin_all, finish_all
from nearish.kernels.tiles import COSTS, GROUP, aim, consecutive, group_costs, member, scan
from nearish.simd import portable as v
from nearish.simd.jit import inline, kernel, routine
from nearish.simd.pointers import F32, I32, I64, Struct, as_i32, caster
from nearish.simd.portable import f32

CROWDING = 0.1  # how much sooner a query stops when many lists are about as near: each of them is less likely to matter
LEEWAY = 4  # the factor by which a query may probe more or fewer lists than a typical one


class Visits(Struct, mutable=True):
    """Which queries of a batch probe which list, chained by turn.

    A list has two turns: an early one for the queries that it is nearest to, since it gives them the bound that spares
    work elsewhere, and a late one. A query meets its lists in the same order whatever else is in its batch.
    """

    heads: I32  # by turn: 1 + its latest visit
    nexts: I32
    queries: I32
    size: int
    turns: int


@inline
def add_visit(visits: Visits, turn: int, query: int) -> None:
    at = visits.size
    visits.nexts[at], visits.queries[at] = visits.heads[turn], query
    visits.heads[turn] = visits.size = at + 1


@routine
def next_turn(visits: Visits, first: int) -> int:
    """The first turn from `first` on that has visits, or `visits.turns`."""
    for turn in range(first, visits.turns, 16):
        mask = v.splat_int(0) < v.load_ints(visits.heads + turn)
        if mask:
            return turn + v.lowest_bit(mask)
    return visits.turns


VISITS_HEADER = 128
as_visits: Callable[[Any], Visits] = caster(Visits)


class Inverted(Struct):
    lists: Lists
    centroids: Lists  # one list, of tiles


@routine
def _centroid_costs(centroids: Lists, s: Scratch, stride: int, first: int, size: int) -> None:
    for i in range(first, first + size):
        aim(centroids, as_query(s.arena + i * stride), s, 0, 0, 0)
    group_costs(centroids, 0, centroids.sizes[0], s, stride, consecutive(s, first), size)


@kernel
def assign(centroids: Lists, s: Scratch, stride: int, points: F32, width: int, count: int, out: I32) -> None:
    """The nearest centroid of each point."""
    for first in range(0, count, GROUP):
        size = v.imin(GROUP, count - first)
        for i in range(size):
            lay_out(s.arena + i * stride, stride, width, 1, 0).point = points + (first + i) * width
        _centroid_costs(centroids, s, stride, 0, size)
        for i in range(size):
            out[first + i] = cheapest(s.floats + i * COSTS, centroids.sizes[0])


@kernel
def add_by_home(points: F32, homes: I32, count: int, width: int, sums: F32) -> None:
    for row in range(count):
        total = sums + homes[row] * width
        for i in range(0, width, 16):
            v.store(total + i, v.load(total + i) + v.load(points + row * width + i))


def visit_bytes(probes: int) -> int:
    """What a batch's arena needs for each query, beyond the query itself."""
    return VISITS_HEADER + 8 * probes


@routine
def _adaptive_cut(costs: F32, count: int, least: float, farthest: float) -> float:
    """The greatest cost c with c × (the number of costs up to c)^CROWDING ≤ `least` × `farthest`."""
    low, high = least, least * farthest
    for _ in range(10):
        middle = low * f32(0.5) + high * f32(0.5)
        crowd = rough_log2(f32(count_under(costs, count, middle)))
        if f32(math.log2(middle / (least * farthest))) + f32(CROWDING) * crowd <= 0:
            low = middle
        else:
            high = middle
    return low


@routine
def plan_visits(index: Inverted, r: Request, s: Scratch, count: int) -> Visits:
    """Find the `r.effort` nearest lists of each query.

    With `r.farthest`, that is only the most: a query whose nearest list stands out from the others needs fewer.
    """
    lists, at = index.lists.count, s.arena + count * r.stride
    probes = v.imin(int(r.effort), lists)
    visits = as_visits(at)
    visits.heads, visits.nexts = s.marks, as_i32(at + VISITS_HEADER)
    visits.queries = visits.nexts + count * probes
    visits.size, visits.turns = 0, 2 * lists
    for first in range(0, count, GROUP):
        size = v.imin(GROUP, count - first)
        _centroid_costs(index.centroids, s, r.stride, first, size)
        for i in range(size):
            costs = s.floats + i * COSTS
            nearest, wanted = cheapest(costs, lists), probes
            if r.farthest > 0 and costs[nearest] > 0:
                cut = _adaptive_cut(costs, lists, costs[nearest], r.farthest)
                wanted = v.imin(probes, v.imax(1 + probes // LEEWAY**2, count_under(costs, lists, cut)))
            cut, left = threshold(costs, lists, wanted, wanted), wanted - 1
            add_visit(visits, nearest, first + i)
            note(r.probed_lists, nearest)
            for start in range(0, lists, 16):
                mask = (v.load(costs + start) <= cut) & v.first_lanes(lists - start)
                while mask and left:
                    home = start + v.lowest_bit(mask)
                    mask &= mask - 1
                    if home != nearest:
                        add_visit(visits, lists + home, first + i)
                        note(r.probed_lists, home)
                        left -= 1
    return visits


@kernel
def search_inverted(
    index: Inverted,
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
    """Go list by list, and score every query that probes a list while it is in cache."""
    if not begin_all(r, s, given, count, offsets, without):
        return UNUSABLE
    lists, visits, group = index.lists, plan_visits(index, r, s, count), s.trail.rows
    following = next_turn(visits, 0)
    while following < visits.turns:
        turn, following = following, next_turn(visits, following + 1)
        fetch_list(lists, following % lists.count, r.space.width)
        home, visit, size = turn % lists.count, visits.heads[turn], 0
        visits.heads[turn] = 0
        while visit:
            group[size], visit = visits.queries[visit - 1], visits.nexts[visit - 1]
            aim(lists, member(s, r.stride, group, size), s, home, r.space.width, r.sigmas)
            size += 1
            if size == GROUP or not visit:
                scan(lists, lists.starts[home], lists.starts[home] + lists.sizes[home], r, s, group, size)
                size = 0
    return finish_all(r, s, count, rows, distances, reports)
