"""The decorators that compile functions. Each has one signature, read from its annotations, and compiles on first use.

Numba's own cache would go stale when an inlined helper changes, and it wants a writable folder. So kernels are cached
here, under a hash of all kernel sources and the processor.
"""

import contextlib
import os
import pickle
import sys
import uuid
from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

import numba
import xxhash
from numba.core import caching, compiler, compiler_machinery, lowering, registry, serialize, typed_passes
from numba.core.compiler_lock import global_compiler_lock
from numba.core.typing import signature

from nearish.simd.pointers import PointerType, checked, numba_type

Function = TypeVar("Function", bound=Callable[..., Any])
Result = TypeVar("Result")

_OPTIONS = {
    "nopython": True,
    "nogil": True,
    "_nrt": False,  # kernels allocate nothing, so they count no references
    "error_model": "numpy",
    "fastmath": {"contract"},
    "no_cfunc_wrapper": True,
    "no_rewrites": True,
    "boundscheck": False,
}


@cache
def cache_folder() -> Path:
    """Where this version's machine code for this processor lives: under NEARISH_CACHE_DIR, or the user's cache."""
    package = Path(__file__).parent.parent
    machine = registry.cpu_target.target_context.codegen().magic_tuple()
    stamp = xxhash.xxh3_64(repr((numba.__version__, sys.implementation.cache_tag, machine)).encode())
    for source in sorted([*package.glob("simd/*.py"), *package.glob("kernels/*.py")]):
        stamp.update(source.read_bytes())
    root = os.environ.get("NEARISH_CACHE_DIR") or numba.misc.appdirs.user_cache_dir("nearish", False)
    return Path(root) / stamp.hexdigest()


@cache
def _announce() -> None:
    print("nearish: compiling for this processor. This happens once; `nearish warmup` does it ahead.", file=sys.stderr)


class _Cache(caching.NullCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        self.path = cache_folder() / f"{function.__module__}.{function.__name__}"

    def load_overload(self, _: Any, context: Any) -> Any:
        with contextlib.suppress(OSError):
            saved = self.path.read_bytes()
            if saved[:8] == xxhash.xxh3_64_digest(saved[8:]):
                return compiler.CompileResult._rebuild(context, *pickle.loads(saved[8:]))
        _announce()
        return None

    def save_overload(self, _: Any, result: Any) -> None:
        code = serialize.dumps(result._reduce())
        draft = self.path.with_name(uuid.uuid4().hex)
        with contextlib.suppress(OSError):  # with nowhere to write, the code lives in memory alone
            self.path.parent.mkdir(parents=True, exist_ok=True, mode=0o755)
            try:
                draft.write_bytes(xxhash.xxh3_64_digest(code) + code)
                draft.replace(self.path)
            finally:
                draft.unlink(missing_ok=True)


def signature_of(function: Callable[..., Any]) -> Any:
    kinds = {name: numba_type(annotation) for name, annotation in function.__annotations__.items()}
    return signature(kinds.pop("return"), *kinds.values())


class _Lower(lowering.Lower):  # type: ignore[misc]
    def pre_lower(self) -> None:
        super().pre_lower()
        # Kernels are vectorised by hand and their loops are short. Unrolled, they compile and run more slowly.
        self.function.attributes.add("optsize")


class _Lowering(typed_passes.NativeLowering):  # type: ignore[misc]
    _name = "nearish_lowering"
    lowering_class = _Lower


compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)(_Lowering)


class _Compiler(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.passes = [
            (_Lowering if step is typed_passes.NativeLowering else step, name) for step, name in passes.passes
        ]
        passes.finalize()
        return [passes]


class _Routine(registry.CPUDispatcher):  # type: ignore[misc]
    def get_call_template(self, args: Any, kws: Any) -> Any:
        if not self.overloads:
            self.compile(signature_of(self.py_func))
            self.disable_compile()
        return super().get_call_template(args, kws)


def routine(function: Function, inlined: bool = False) -> Function:
    """A compiled function that only other compiled functions call."""
    options = _OPTIONS | {"no_cpython_wrapper": True, "forceinline": inlined}
    return cast(Function, _Routine(function, targetoptions=options, pipeline_class=_Compiler))


def inline(function: Function) -> Function:
    """A routine that is always inlined."""
    return routine(function, inlined=True)


class Kernel(Generic[Result]):
    """A compiled function that Python calls, without the GIL. Arrays go in as pointers."""

    def __init__(self, function: Callable[..., Result]) -> None:
        self.function, self.signature = function, signature_of(function)
        self.__doc__ = function.__doc__

    @cached_property
    def unchecked(self) -> Callable[..., Result]:
        """The machine code itself, for hot paths that have made sure of their arrays' types."""
        self.dispatcher = registry.CPUDispatcher(self.function, targetoptions=dict(_OPTIONS), pipeline_class=_Compiler)
        if self.function.__module__.startswith("nearish.kernels."):  # the sources that the cache is stamped with
            self.dispatcher._cache = _Cache(self.function)
        return cast(Callable[..., Result], self.dispatcher.compile(self.signature))

    def __call__(self, *args: Any) -> Result:
        for value, kind in zip(args, self.signature.args, strict=True):
            if isinstance(kind, PointerType):
                checked(value, kind)
        return self.unchecked(*args)


def kernel(function: Callable[..., Result]) -> Kernel[Result]:
    return Kernel(function)


if hasattr(os, "register_at_fork"):  # a child must not inherit a compiler that another thread is using
    _lock = global_compiler_lock._lock
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
