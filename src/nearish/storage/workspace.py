"""The folder in which a build keeps what does not fit in memory, and the steps that it has finished."""

import contextlib
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from nearish.errors import DamagedFileError, FileError, InputError
from nearish.jobs import Job
from nearish.kernels.pages import PAGE
from nearish.memory import VECTOR, Array, FileMap, allocate, round_up
from nearish.storage import disk, file
from nearish.storage.nested import Nested, flatten, unflatten
from nearish.storage.paged import Paged, page_sums
from nearish.storage.sections import Streamed, in_chunks


class Memory:
    """Where a build works when it has no folder. It remembers nothing."""

    budget: float = float("inf")  # bytes that the rows at hand may take

    def remembered(self, step: str, make: Callable[[], Nested]) -> Nested:
        """What `make` gives, or gave in an earlier run of the same build."""
        made = make()
        return made | {name: part.joined() for name, part in made.items() if isinstance(part, Streamed)}

    def forget(self, pattern: str) -> None:
        """Give back the space of the steps with such names."""

    def allocate(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        """Zeros. Whoever fills them calls `memory.release` as it goes."""
        return allocate(shape, dtype)


class Workspace(Memory):
    def __init__(self, index: Path, budget: float) -> None:
        self.folder, self.budget, self._key = disk.beside(index, "build"), budget, ""

    @contextlib.contextmanager
    def opened(self) -> Iterator[Self]:
        """The finished steps outlast a build that is killed or interrupted, but not one that ends or is refused."""
        with disk.explained("work in", self.folder):
            self.folder.mkdir(mode=0o700, exist_ok=True)
            try:
                yield self
            except InputError:
                if self._key:  # until then, the steps may be those of a build that this call only mistyped
                    self.forget("*")
                raise
            else:
                self.forget("*")
            finally:
                with contextlib.suppress(OSError):  # unless it is empty
                    self.folder.rmdir()

    def claim(self, key: str) -> None:
        """Name the build. Steps that another one left are dropped."""
        self._key = key
        for path in self.folder.glob("*.step*"):
            if not path.name.startswith(key):
                path.unlink()

    def require_space(self, size: int) -> None:
        free = shutil.disk_usage(self.folder).free + sum(path.stat().st_size for path in self.folder.glob("*.step*"))
        if free < size:
            raise FileError(
                f"the build needs about {size / 1e9:,.2f} GB of disk in {self.folder.parent}, and {free / 1e9:,.2f} GB "
                "are free; free some space, or choose another path or a smaller precision"
            )

    def remembered(self, step: str, make: Callable[[], Nested]) -> Nested:
        path = self.folder / f"{self._key}-{step}.step"
        with contextlib.suppress(DamagedFileError):
            if path.exists():
                return self._read(path)
        file.write(path, *flatten(make()), Job(1))
        return self._read(path)

    @staticmethod
    def _read(path: Path) -> Nested:
        meta, arrays, _ = file.read(path, lambda _: set(), Job(1))
        return unflatten(meta, arrays)

    def forget(self, pattern: str) -> None:
        for path in self.folder.glob(f"*-{pattern}.step*"):
            path.unlink()

    def _nameless(self) -> Any:
        return tempfile.TemporaryFile(dir=self.folder)

    def allocate(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        with self._nameless() as stream:
            for start in range(0, size + VECTOR, file.CHUNK):  # a hole would turn a full disk into a crash
                stream.write(bytes(min(file.CHUNK, size + VECTOR - start)))
            stream.flush()
            return np.frombuffer(FileMap(stream.fileno(), 0), np.uint8)[:size].view(dtype).reshape(shape)

    def spool(self, blocks: Iterable[Array], width: int) -> Paged:
        """Rows of `width` bytes, in a file that goes when they do."""
        size, sums = 0, [np.empty(0, np.int32)]
        with self._nameless() as stream:
            for chunk in in_chunks((block.reshape(-1).data for block in blocks), file.CHUNK):
                size += len(chunk)
                padded = chunk if len(chunk) % PAGE == 0 else bytes(chunk).ljust(round_up(len(chunk), PAGE), b"\0")
                stream.write(padded)
                sums.append(page_sums(padded))
            stream.flush()
            return Paged(self.folder, stream.fileno(), 0, (size // width, width), np.concatenate(sums))
