"""An inverted index over one run of a column: its distinct values in order, and the positions that hold each."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearish.catalog.runs import locate
from nearish.memory import Array

Codes = range | list[int]
"""Distinct values, named by their rank in a run."""

SORT_COST = 8  # sorting a matching position takes about as long as testing this many positions in a full pass


def as_numpy(array: pa.Array) -> Array:
    """Numbers or booleans without nulls. Arrow's own `to_numpy` imports pandas, which is slow to load."""
    if pa.types.is_boolean(array.type):
        return as_numpy(array.cast(pa.uint8())).view(bool)
    return np.from_dlpack(array)


class Postings:
    """Nulls are left out. A list column is indexed by its items, and is asked for one item at a time.

    Keys are compared as Python objects, which is exact between integers, floats, fractions and decimals.
    """

    def __init__(self, values: pa.Array) -> None:
        size, lists = len(values), pa.types.is_list(values.type)
        holders = np.flatnonzero(as_numpy(values.is_valid()))
        values = values.drop_null()
        if lists:
            items = values.flatten()
            known = pc.invert(items.is_null(nan_is_null=True))
            holders = np.repeat(holders, as_numpy(values.value_lengths()))[as_numpy(known)]
            values = items.filter(known)
        self._keys, codes = _ranked(values)
        order = codes.astype(np.min_scalar_type(len(self._keys))).argsort(kind="stable")  # a radix sort, for few keys
        self._positions, ordered = holders[order], codes[order]
        self._codes: Array | None = None
        if lists:
            first = (np.diff(self._positions, prepend=-1) != 0) | (np.diff(ordered, prepend=-1) != 0)
            self._positions, ordered = self._positions[first], ordered[first]  # a list may repeat an item
        else:
            self._codes = np.full(size, -1, np.int32)
            self._codes[holders] = codes
        self._starts = np.append(0, np.bincount(ordered, minlength=len(self._keys)).cumsum()).data

    def compare(self, operator: str, key: Any) -> Codes:
        """The codes of the values for which `value operator key` holds. For `$in`, `key` is a set."""
        keys = self._keys
        match operator:
            case "$eq":
                start = bisect_left(keys, key)
                return range(start, bisect_right(keys, key, start, min(start + 2, len(keys))))  # 0.0 and -0.0 are two
            case "$lt":
                return range(bisect_left(keys, key))
            case "$lte":
                return range(bisect_right(keys, key))
            case "$gt":
                return range(bisect_right(keys, key), len(keys))
            case "$gte":
                return range(bisect_left(keys, key), len(keys))
        if len(keys) < len(key):
            return [code for code, value in enumerate(keys) if value in key]
        return [code for each in key for code in self.compare("$eq", each)]

    def count(self, codes: Codes) -> int:
        return sum(stop - start for start, stop in self._stretches(codes))

    def positions(self, codes: Codes) -> Array:
        """The ascending positions that hold one of the values."""
        parts = [self._positions[start:stop] for start, stop in self._stretches(codes)] or [self._positions[:0]]
        if len(codes) < 2:
            return parts[0]
        if self._codes is None:
            return np.unique(parts[0])
        if sum(map(len, parts)) * SORT_COST > len(self._codes):
            return np.flatnonzero(self._among(self._codes, codes))
        return np.sort(np.concatenate(parts))

    def holds(self, positions: Array, codes: Codes) -> Array:
        """Whether each position holds one of the values."""
        if not codes:
            return np.zeros(len(positions), bool)
        if self._codes is None:
            return locate(self.positions(codes), positions)[1]
        return self._among(self._codes[positions], codes)

    def _stretches(self, codes: Codes) -> list[tuple[int, int]]:
        if isinstance(codes, range):
            return [(self._starts[codes.start], self._starts[codes.stop])]
        return [(self._starts[code], self._starts[code + 1]) for code in codes]

    @staticmethod
    def _among(found: Array, codes: Codes) -> Array:
        return (found >= codes.start) & (found < codes.stop) if isinstance(codes, range) else np.isin(found, codes)


def _ranked(values: pa.Array) -> tuple[Sequence[Any], Array]:
    """The distinct values in ascending order, and the rank of each value among them."""
    if not len(values):
        return [], np.empty(0, np.int32)
    if pa.types.is_temporal(values.type):
        values = values.view(pa.int32() if values.type.bit_width == 32 else pa.int64())
    encoded = values.dictionary_encode()
    order = pc.sort_indices(encoded.dictionary)
    keys = encoded.dictionary.take(order)
    ranks = np.empty(len(keys), np.int32)
    ranks[as_numpy(order)] = np.arange(len(keys))
    plain = pa.types.is_integer(keys.type) or pa.types.is_floating(keys.type)
    # A memoryview yields Python numbers without holding an object for each.
    return as_numpy(keys).data if plain else keys.to_pylist(), ranks[as_numpy(encoded.indices)]
