"""NumPy's .npy files."""

import tokenize
from pathlib import Path

import numpy as np

from nearish.errors import FileError
from nearish.memory import Array
from nearish.readers.source import Source, matrix


def load(path: Path) -> Array:
    """The array, mapped. Mapping refuses Python objects, so nothing is ever unpickled."""
    try:
        return np.lib.format.open_memmap(path, mode="r")  # type: ignore[no-untyped-call, no-any-return, unused-ignore]
    except (ValueError, OverflowError, SyntaxError, TypeError, tokenize.TokenError) as error:
        raise FileError(
            f"{path} is not a whole .npy file of numbers or fixed-width text ({error}); write it with numpy.save"
        ) from error


def read(path: Path) -> Source:
    return Source(matrix(load(path), str(path)))
