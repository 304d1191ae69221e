"""The 64-byte vector types, and the helpers that write operations on them as LLVM IR."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, ClassVar, Self

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing import signature
from numba.extending import intrinsic, models, register_model

from nearish.simd.pointers import numba_type

Builder = Any
Value = Any
i1, i8, i16, i32, i64 = (ir.IntType(bits) for bits in (1, 8, 16, 32, 64))
float32 = ir.FloatType()
V = ir.VectorType
LANES = 16


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, lane: Any) -> None:
        self.lane = lane
        super().__init__(f"Vector[{lane}]")


register_model(VectorType)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, V(manager.lookup(kind.lane).get_value_type(), LANES))
)


class _Vector:
    """Arithmetic takes a vector or a scalar on the right. A comparison gives a mask: an int with a bit a lane."""

    if TYPE_CHECKING:

        def __add__(self, other: Self | float) -> Self: ...
        def __sub__(self, other: Self | float) -> Self: ...
        def __mul__(self, other: Self | float) -> Self: ...
        def __lt__(self, other: Self | float) -> int: ...
        def __le__(self, other: Self | float) -> int: ...


class Floats(_Vector):
    """16 float32."""

    numba_type: ClassVar[VectorType] = VectorType(types.float32)


class Ints(_Vector):
    """16 int32, or the 64 bytes that they are made of."""

    numba_type: ClassVar[VectorType] = VectorType(types.int32)


def overloaded(*forms: tuple[Any, ...]) -> Callable[..., Any]:
    """A kernel function with these forms: each is `(emit, result, *parameters)`, with `emit(builder, *values)`."""

    def resolve(typing: Any, *given: Any) -> Any:
        for emit, *annotations in forms:
            result, *parameters = map(numba_type, annotations)
            if all(typing.can_convert(*pair) is not None for pair in zip(given, parameters, strict=True)):

                def generate(context: Any, builder: Builder, _: Any, values: Any, emit: Any = emit) -> Value:
                    value = emit(builder, *values)
                    return context.get_dummy_value() if value is None else value

                return signature(result, *parameters), generate
        return None

    by_arity = {  # Numba reads the parameters off the function
        0: lambda typing: resolve(typing),
        1: lambda typing, a: resolve(typing, a),
        2: lambda typing, a, b: resolve(typing, a, b),
        3: lambda typing, a, b, c: resolve(typing, a, b, c),
        4: lambda typing, a, b, c, d: resolve(typing, a, b, c, d),
        5: lambda typing, a, b, c, d, e: resolve(typing, a, b, c, d, e),
    }
    function: Callable[..., Any] = intrinsic(by_arity[len(forms[0]) - 2])
    return function


def op(result: Any, *parameters: Any) -> Callable[[Callable[..., Value]], Callable[..., Any]]:
    """Make `emit(builder, *values)` a kernel function with one signature."""
    return lambda emit: overloaded((emit, result, *parameters))


def call(b: Builder, name: str, result: Any, *args: Value) -> Value:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return b.call(cgutils.get_or_insert_function(b.module, kind, name), args)


def read(b: Builder, pointer: Value, kind: Any) -> Value:
    return b.load(b.bitcast(pointer, kind.as_pointer()), align=1)


class _WholeStore(ir.StoreInstr):  # type: ignore[misc]
    """Volatile, or LLVM would make a masked store of one that changes some lanes, and those are slow on AMD."""

    def descr(self, buffer: list[str]) -> None:
        super().descr(buffer)
        buffer[-1] = buffer[-1].replace("store", "store volatile", 1)


def write(b: Builder, pointer: Value, value: Value) -> None:
    b.store(value, b.bitcast(pointer, value.type.as_pointer()), align=1).__class__ = _WholeStore


def pick(b: Builder, lanes: Iterable[int], first: Value, second: Value = None) -> Value:
    """The given lanes of `first` followed by `second`."""
    order = list(lanes)
    return b.shuffle_vector(first, first if second is None else second, ir.Constant(V(i32, len(order)), order))


def spread(b: Builder, scalar: Value, lanes: int = LANES) -> Value:
    return pick(b, [0] * lanes, b.insert_element(ir.Constant(V(scalar.type, lanes), None), scalar, i32(0)))


def by_parts(b: Builder, parts: int, emit: Callable[..., Value], *vectors: Value) -> Value:
    """Apply `emit` to each of `parts` equal slices of the vectors, and join the results."""
    if parts == 1:
        return emit(*vectors)
    halves = [[pick(b, range(i * x.type.count // 2, (i + 1) * x.type.count // 2), x) for x in vectors] for i in (0, 1)]
    low, high = (by_parts(b, parts // 2, emit, *half) for half in halves)
    return pick(b, range(2 * low.type.count), low, high)


def to_mask(b: Builder, flags: Value) -> Value:
    return b.zext(b.bitcast(flags, i16), i64)


def to_flags(b: Builder, mask: Value) -> Value:
    return b.bitcast(b.trunc(mask, i16), V(i1, LANES))
