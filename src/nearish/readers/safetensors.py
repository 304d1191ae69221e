"""Safetensors files: the length of a JSON header, the header, and the arrays' bytes.

The format's own library cannot give NumPy a bfloat16 array or a mapping.
"""

import json
import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nearish.errors import FileError
from nearish.memory import Array
from nearish.readers.arrays import Part, Region, Stored, chosen
from nearish.readers.request import Request, reading

MAX_HEADER = 100_000_000  # the format's own limit
TYPES = {"BOOL": "?", "BF16": "<u2"} | {
    f"{kind.upper()}{bits}": f"<{kind}{bits // 8}"
    for kind in "fiu"
    for bits in (8, 16, 32, 64)
    if (kind, bits) != ("f", 8)
}


@dataclass(frozen=True)
class BFloat16:
    """The upper halves of float32 values."""

    halves: Region
    shape: tuple[int, ...]
    dtype = np.dtype(np.float32)

    def whole(self) -> Array:
        return _widened(self.halves.whole())

    def blocks(self, rows: int) -> Iterator[Array]:
        return map(_widened, self.halves.blocks(rows))


def _widened(halves: Array) -> Array:
    bits: Array = np.left_shift(np.asarray(halves), 16, dtype=np.uint32)
    return bits.view(np.float32)


def _array(path: Path, start: int, entry: dict[str, Any]) -> Stored:
    begin, end = map(operator.index, entry["data_offsets"])
    region = Region(path, start + begin, tuple(map(operator.index, entry["shape"])), np.dtype(TYPES[entry["dtype"]]))
    if begin < 0 or end - begin != math.prod(region.shape) * region.dtype.itemsize:
        raise ValueError("an array's shape does not match its bytes")
    region.check_size(path.stat().st_size)
    return BFloat16(region, region.shape) if entry["dtype"] == "BF16" else region


def read(path: Path, request: Request) -> Part:
    with reading(path, ValueError, TypeError, KeyError, AttributeError, RecursionError), path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        if length > min(MAX_HEADER, path.stat().st_size - 8):
            raise FileError(f"{path} is cut short or is not a safetensors file")
        entries = json.loads(file.read(length))
        entries.pop("__metadata__", None)
        arrays = {name: _array(path, 8 + length, each) for name, each in entries.items() if each["dtype"] in TYPES}
    return chosen(path, arrays, request)
