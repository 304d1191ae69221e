"""Typed pointers and structs: how kernels see memory.

A kernel takes a NumPy array as a bare pointer and a `Struct` as the address of its fields. A call then costs
nanoseconds an argument, and no property of an array (its shape, whether it is writable) compiles a second version.
"""

import operator
import struct
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Protocol, Self, TypeVar, get_args, get_origin

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.core.typing import signature, templates
from numba.extending import (
    NativeValue,
    intrinsic,
    lower_builtin,
    lower_cast,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    unbox,
)

T = TypeVar("T")
BYTE, WORD = ir.IntType(8), ir.IntType(64)
FIELD = 8  # every field of a struct takes this many bytes


class Ptr(Protocol[T]):
    """What a kernel may do with a pointer. It is false when null, which is how `None` arrives."""

    def __getitem__(self, at: int) -> T: ...
    def __setitem__(self, at: int, value: T) -> None: ...
    def __add__(self, step: int) -> Self: ...
    def __bool__(self) -> bool: ...


F32 = Annotated[Ptr[float], np.float32]
I64 = Annotated[Ptr[int], np.int64]
I32 = Annotated[Ptr[int], np.int32]
U8 = Annotated[Ptr[int], np.uint8]


class PointerType(types.CPointer):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        super().__init__(dtype)
        self.name, self.element = f"Ptr[{dtype}]", np.dtype(str(dtype))


class StructType(types.Type):  # type: ignore[misc]
    def __init__(self, layout: type["Struct"]) -> None:
        self.layout = layout
        super().__init__(layout.__name__)

    @property
    def key(self) -> type["Struct"]:
        return self.layout

    def can_convert_to(self, _: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, StructType) and issubclass(self.layout, other.layout) else None


def numba_type(annotation: Any) -> Any:
    """The Numba type that an annotation stands for. In kernels, `float` is float32."""
    if get_origin(annotation) is Annotated:
        return PointerType(from_dtype(np.dtype(get_args(annotation)[1])))
    if get_origin(annotation) is tuple:
        return types.Tuple([numba_type(part) for part in get_args(annotation)])
    scalars = {int: types.int64, float: types.float32, bool: types.boolean, None: types.none}
    return getattr(annotation, "numba_type", None) or scalars[annotation]


def checked(array: Any, pointer: PointerType) -> Any:
    """`array`, if a kernel may take it as `pointer`. Any array may be taken as bytes."""
    fits = array is None or (array.flags.c_contiguous and pointer.element in (array.dtype, np.uint8))
    if not fits:
        raise TypeError(f"{pointer} needs a contiguous array of that type, not {array.dtype} by {array.strides}")
    return array


def _writer(kind: Any) -> Callable[[Any], bytes]:
    """From a value to the bytes of a field of this type."""
    pack = struct.Struct("f4x" if kind == types.float32 else "q").pack
    if isinstance(kind, PointerType):
        return lambda array: pack(checked(array, kind).ctypes.data)
    return (lambda inner: pack(inner.address)) if isinstance(kind, StructType) else pack


class Struct:
    """Named fields that kernels read. It keeps its arrays alive; a field left out is zero or null to a kernel.

    Kernels may assign to the fields of a subclass declared with `mutable=True`; Python sees the first values only.
    In a kernel, `s + n` is the n-th struct after `s`.
    """

    fields: ClassVar[dict[str, Any]] = {}
    mutable: ClassVar[bool] = False
    numba_type: ClassVar[StructType]
    _writers: ClassVar[dict[str, tuple[int, Callable[[Any], bytes]]]]

    if TYPE_CHECKING:

        def __add__(self, step: int) -> Self: ...

    def __init_subclass__(cls, mutable: bool = False) -> None:
        cls.fields = cls.fields | {name: numba_type(kind) for name, kind in cls.__annotations__.items()}
        cls.mutable, cls.numba_type = mutable, StructType(cls)
        cls._writers = {name: (FIELD * at, _writer(kind)) for at, (name, kind) in enumerate(cls.fields.items())}

    def __init__(self, **values: Any) -> None:
        self.__dict__.update(dict.fromkeys(self.fields), **values)
        self._values = values
        self._memory = np.zeros(FIELD * len(self.fields), np.uint8)
        self.address: int = self._memory.ctypes.data
        memory = self._memory.data
        for name, value in values.items():
            if value is not None:
                at, write = self._writers[name]
                memory[at : at + FIELD] = write(value)

    def replace(self, **changes: Any) -> Self:
        return type(self)(**(self._values | changes))

    def state(self) -> dict[str, Any]:
        """Its values as nested dicts of numbers and arrays."""
        return {name: value.state() if isinstance(value, Struct) else value for name, value in self._values.items()}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        nested = {name: cls.fields[name].layout.restore(part) for name, part in state.items() if isinstance(part, dict)}
        return cls(**(state | nested))

    @classmethod
    def joined(cls, structs: list[Self]) -> Self:
        """The first of the structs, laid out so that a kernel finds the others after it."""
        first = structs[0].replace()
        first.__dict__.update(_others=structs, _memory=np.concatenate([each._memory for each in structs]))
        first.address = first._memory.ctypes.data
        return first

    @classmethod
    def nbytes(cls) -> int:
        return FIELD * len(cls.fields)


register_model(PointerType)(models.PointerModel)
register_model(StructType)(models.OpaqueModel)


def _unbox_array(pointer: PointerType, array: Any, c: Any) -> Any:
    kind = c.context.get_value_type(pointer)
    result = cgutils.alloca_once_value(c.builder, kind(None))
    with c.builder.if_then(c.builder.icmp_unsigned("!=", array, c.pyapi.borrow_none())):
        data = cgutils.pointer_add(c.builder, array, object.__basicsize__, kind.as_pointer())  # PyArray_DATA
        c.builder.store(c.builder.load(data), result)
    return NativeValue(c.builder.load(result))


def _unbox_struct(_: StructType, value: Any, c: Any) -> Any:
    name = cgutils.add_global_variable(c.builder.module, c.pyapi.pyobj, "address_name")  # made once, not at each call
    name.linkage, name.initializer = "internal", c.pyapi.pyobj(None)
    with c.builder.if_then(cgutils.is_null(c.builder, c.builder.load(name))):
        c.builder.store(c.pyapi.unserialize(c.pyapi.serialize_object("address")), name)
    address = c.pyapi.object_getattr(value, c.builder.load(name))
    pointer = c.pyapi.long_as_voidptr(address)
    c.pyapi.decref(address)
    return NativeValue(pointer, is_error=cgutils.is_null(c.builder, address))


def _field(context: Any, builder: Any, kind: StructType, base: Any, name: str) -> Any:
    fields = kind.layout.fields
    pointer = context.get_data_type(fields[name]).as_pointer()
    return cgutils.pointer_add(builder, base, FIELD * list(fields).index(name), pointer)


def _get_field(context: Any, builder: Any, kind: StructType, base: Any, name: str) -> Any:
    value = builder.load(_field(context, builder, kind, base, name))
    if not kind.layout.mutable:
        value.set_metadata("invariant.load", builder.module.add_metadata([]))  # may be hoisted out of loops
    return context.data_model_manager[kind.layout.fields[name]].from_data(builder, value)


def _set_field(context: Any, builder: Any, typed: Any, values: Any, name: str) -> None:
    kind = typed.args[0]
    if not kind.layout.mutable:
        raise TypeError(f"{kind} is not mutable")
    field = kind.layout.fields[name]
    value = context.cast(builder, values[1], typed.args[1], field)
    context.pack_value(builder, field, value, _field(context, builder, kind, values[0], name))


def _advance(context: Any, builder: Any, typed: Any, values: Any) -> Any:
    kind = typed.args[0]
    step = kind.layout.nbytes() if isinstance(kind, StructType) else 1
    return builder.gep(values[0], [builder.mul(values[1], WORD(step))])


class _Fields(templates.AttributeTemplate):  # type: ignore[misc]
    key = StructType

    def generic_resolve(self, kind: StructType, name: str) -> Any:
        return kind.layout.fields.get(name)


def type_operator(symbol: Any, typer: Callable[..., Any]) -> None:
    """Type `symbol` wherever `typer(*argument types)` returns a signature."""
    generic = {"generic": lambda self, args, kws: typer(*args)}
    templates.infer_global(symbol)(type("Operator", (templates.AbstractTemplate,), generic))


def _type_advance(base: Any, step: Any) -> Any:
    fits = isinstance(base, PointerType | StructType) and isinstance(step, types.Integer)
    return signature(base, base, types.int64) if fits else None


unbox(PointerType)(_unbox_array)
unbox(StructType)(_unbox_struct)
templates.infer_getattr(_Fields)
lower_getattr_generic(StructType)(_get_field)
lower_setattr_generic(StructType)(_set_field)
lower_cast(StructType, StructType)(lambda context, builder, source, target, value: value)
type_operator(
    bool, lambda *args: signature(types.boolean, *args) if args and isinstance(args[0], PointerType) else None
)
lower_builtin(bool, PointerType)(lambda context, builder, typed, values: cgutils.is_not_null(builder, values[0]))
for _symbol in (operator.add, operator.iadd):
    type_operator(_symbol, _type_advance)
    for _kind in (PointerType, StructType):
        lower_builtin(_symbol, _kind, types.Integer)(_advance)


def caster(annotation: Any) -> Callable[[Any], Any]:
    """A kernel function that takes any pointer as `annotation`."""
    target = numba_type(annotation)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(target))

    cast: Callable[[Any], Any] = intrinsic(lambda _, pointer: (signature(target, pointer), emit))
    return cast


as_f32: Callable[[Any], F32] = caster(F32)
as_i64: Callable[[Any], I64] = caster(I64)
as_i32: Callable[[Any], I32] = caster(I32)
as_u8: Callable[[Any], U8] = caster(U8)
