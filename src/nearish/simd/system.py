"""Calls from kernels to the operating system, by symbol name so that the machine code can be cached.

A call that this system lacks gives −1, as a refused one does.
"""

import mmap
import platform
import sys
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from nearish.simd.emit import Builder, Value, call, i32, i64, op
from nearish.simd.pointers import U8

POSIX, LINUX = sys.platform != "win32", sys.platform == "linux"
_WILL_NEED = 3
# Linux's asynchronous reads have no wrappers in the C library.
_NUMBERS = {
    "x86_64": {"io_setup": 206, "io_getevents": 208, "io_submit": 209},
    "aarch64": {"io_setup": 0, "io_getevents": 4, "io_submit": 2},
}.get(platform.machine() if LINUX else "", {})


def _system_call(name: str, count: int) -> Callable[..., int]:
    def emit(b: Builder, *values: Value) -> Value:
        if name not in _NUMBERS:
            return i64(-1)
        function = cgutils.get_or_insert_function(b.module, ir.FunctionType(i64, [i64], var_arg=True), "syscall")
        return b.call(function, [i64(_NUMBERS[name]), *values])

    return op(int, *[int] * count)(emit)


def _read_at(b: Builder, descriptor: Value, at: Value, size: Value, offset: Value) -> Value:
    return call(b, "pread", i64, b.trunc(descriptor, i32), at, size, offset) if POSIX else i64(-1)


def _will_read(b: Builder, descriptor: Value, size: Value, offset: Value) -> None:
    if LINUX:
        call(b, "posix_fadvise", i32, b.trunc(descriptor, i32), offset, size, i32(_WILL_NEED))


def _unmap(b: Builder, at: Value, size: Value) -> None:
    if POSIX:
        call(b, "madvise", i32, at, size, i32(mmap.MADV_DONTNEED))


address: Callable[[Any], int] = op(int, U8)(lambda b, at: b.ptrtoint(at, i64))
read_at: Callable[[int, U8, int, int], int] = op(int, int, U8, int, int)(_read_at)
# Start reading into the system's cache, without waiting.
will_read: Callable[[int, int, int], None] = op(None, int, int, int)(_will_read)
# Take a file's mapped pages out of the resident set. They come back when they are touched.
unmap: Callable[[U8, int], None] = op(None, U8, int)(_unmap)
io_setup, io_submit, io_getevents = map(_system_call, ("io_setup", "io_submit", "io_getevents"), (2, 3, 5))
