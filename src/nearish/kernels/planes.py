"""What signatures are made with. A request can name some, so this lies below the kernels that use it."""

from nearish.kernels.lists import Lists
from nearish.simd.pointers import F32, I32, U8, Struct


class Projection(Struct):
    """A matrix in bytes, as panels of 64 columns in which each column's entries come four at a time."""

    matrix: U8
    sums: I32  # of each column
    step: float
    inputs: int  # a multiple of 4
    outputs: int  # a multiple of 64


class Hyperplanes(Struct):
    """Independent ones from `gaussian`, or else a random rotation: rounds of shuffling and Hadamard transforms."""

    bits: int
    gaussian: Projection
    width: int  # of the rotation; zero with `gaussian`
    shuffles: I32
    flips: F32  # ±1/8, which also normalises
    noise: float  # the deviation of a sum by signs, for a query of unit length


class Signatures(Struct):
    lists: Lists  # one
    planes: Hyperplanes
    mapping: U8  # the file that the list is mapped from, if a scan must not leave it resident
    mapping_size: int
