"""NumPy's .npy and .npz files. Nothing is ever unpickled."""

import contextlib
import tokenize
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

from nearish.errors import FileError
from nearish.memory import Array
from nearish.readers.arrays import Part, Region, chosen
from nearish.readers.request import Request, reading


def _region(path: Path, file: IO[bytes], size: int) -> Region:
    layout = np.lib.format
    try:
        header = layout.read_array_header_1_0 if layout.read_magic(file) == (1, 0) else layout.read_array_header_2_0
        shape, fortran, dtype = header(file)
    except (ValueError, OverflowError, SyntaxError, TypeError, tokenize.TokenError) as error:
        raise FileError(f"{path} is not a whole NumPy file ({error}); write it with numpy.save") from error
    region = Region(path, file.tell(), shape, dtype, fortran)
    if not dtype.hasobject:
        region.check_size(size)
    return region


def _only_array(path: Path) -> Region:
    with reading(path), path.open("rb") as file:
        region = _region(path, file, path.stat().st_size)
    if region.dtype.hasobject:
        raise FileError(f"{path} holds Python objects, which are never unpickled; save numbers or fixed-width text")
    return region


def load(path: Path) -> Array:
    return _only_array(path).whole()


def read(path: Path, request: Request) -> Part:
    request.refuse_names(path)
    return Part(path, _only_array(path))


@contextlib.contextmanager
def _member(path: Path, name: str) -> Iterator[IO[bytes]]:
    with zipfile.ZipFile(path) as archive, archive.open(name) as file:
        yield file


def read_archive(path: Path, request: Request) -> Part:
    arrays = {}
    with reading(path, RuntimeError), zipfile.ZipFile(path) as archive:
        for entry in archive.infolist():
            if entry.filename.endswith(".npy"):
                with archive.open(entry) as file:
                    region = _region(path, file, entry.file_size)
                arrays[entry.filename[:-4]] = replace(region, member=partial(_member, path, entry.filename))
    return chosen(path, arrays, request)
