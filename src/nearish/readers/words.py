"""The text files of word2vec, GloVe and fastText: a word and its numbers on each line, between spaces."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

import pyarrow as pa
from pyarrow import csv

from nearish.errors import FileError
from nearish.readers.delimited import Delimited, parsed
from nearish.readers.dialect import NUMBER
from nearish.readers.lines import Block, blocks, first_block
from nearish.readers.request import Request
from nearish.readers.sheets import SAMPLE_ROWS, Piece, Sheet, in_threads
from nearish.readers.source import checked_dim

IS_NUMBER = re.compile(rf"{NUMBER}|(?i:[-+]?(nan|inf))").fullmatch


class Words(Sheet):
    key, vector = "word", "vector"
    schema = pa.schema([("word", pa.string()), ("vector", pa.list_(pa.float32()))])

    def __init__(self, path: Path, request: Request, dim: int, count: int | None, skipped: int) -> None:
        self._path, self._encoding, self.name = path, request.encoding, str(path)
        self._dim, self._claimed, self._skipped = checked_dim(dim, path), count, skipped

    def sample(self) -> Piece:
        return self._piece(first_block(self._path, self._encoding)).head()

    def pieces(self, names: Collection[str] | None, numbers: Collection[str] = ()) -> Iterator[Piece]:
        count = 0
        for piece in in_threads(self._piece, blocks(self._path, self._encoding)):
            count += len(piece.table)
            yield piece
        if self._claimed not in (None, count):
            raise FileError(
                f"{self._path} has {count:,} words and its first line says {self._claimed:,}; "
                "if it was cut on purpose, correct or remove that line"
            )

    def _piece(self, block: Block) -> Piece:
        block = block.after(max(0, self._skipped + 1 - block.line))
        table = self._quickly(block)
        return Piece(self._slowly(block) if table is None else table, block.place_of_filled)

    def _quickly(self, block: Block) -> pa.Table | None:
        numbers = [str(at) for at in range(self._dim)]
        trailing = [""] * block.data[: block.data.find(b"\n")].rstrip(b"\r").endswith(b" ")  # as fastText writes
        types = {"word": pa.string()} | dict.fromkeys(numbers, pa.float32()) | dict.fromkeys(trailing, pa.null())
        parse = csv.ParseOptions(delimiter=" ", quote_char=False)
        table = parsed(block, list(types), parse, csv.ConvertOptions(column_types=types, null_values=[""]))
        if table is None or not len(table):
            return None
        values = table.select(numbers).combine_chunks().to_batches()[0].to_tensor(null_to_nan=True).to_numpy()
        return pa.table({"word": table["word"], "vector": pa.FixedSizeListArray.from_arrays(values.ravel(), self._dim)})

    def _slowly(self, block: Block) -> pa.Table:
        """A word can hold spaces, as a few of GloVe's do; a line with a number too many is not taken for one."""
        words, vectors = [], []
        for _, line in block.filled():
            fields = _fields(line)
            length = 1
            while len(fields) - length > self._dim and not IS_NUMBER(fields[length]):
                length += 1
            words.append(" ".join(fields[:length]))
            vectors.append(fields[length:])
        return pa.table({"word": pa.array(words, pa.string()), "vector": pa.array(vectors, pa.list_(pa.string()))})


def _fields(line: str) -> list[str]:
    return re.split(r"[ \t]+", line.rstrip(" \t\r"))  # other spaces, such as U+00A0, can be words


def words_or_delimited(path: Path, request: Request) -> Sheet:
    """A .txt file may as well be a database's export, or a matrix with no words."""
    lines = list(first_block(path, request.encoding).filled())[:SAMPLE_ROWS]
    rows = [_fields(line) for _, line in lines]
    if not rows or " " not in lines[0][1].strip(" \r") or len(rows[0]) < 2 or not all(map(IS_NUMBER, rows[0][1:])):
        return Delimited(path, request)
    if len(rows[0]) == 2 and all(re.fullmatch("[0-9]{1,18}", each) for each in rows[0]):
        count, dim = map(int, rows[0])
        if (dim == 1 and count == len(rows) - 1) or any(len(row) != 2 for row in rows) or len(rows) == 1:
            return Words(path, request, dim, count, lines[0][0] + 1)
    if not rows[0][0] or (".vec" not in path.suffixes and all(IS_NUMBER(row[0]) for row in rows)):
        return Delimited(path, request)
    return Words(path, request, len(rows[0]) - 1, None, 0)
