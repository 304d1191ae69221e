"""A text file as blocks of whole lines in UTF-8, each of which knows its first line's number."""

import codecs
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from nearish.errors import FileError, InputError
from nearish.readers.request import reading
from nearish.readers.sheets import PIECE_BYTES

MAX_LINE = 16 << 20
SAMPLE_BYTES, SAMPLE_LINES = 1 << 17, 12  # the start of a file has at least this much


class Block(NamedTuple):
    path: Path
    line: int  # of its start, from 1
    data: bytes

    def place(self, lines: int) -> str:
        return f"{self.path}, line {self.line + lines}"

    def text(self) -> str:
        try:
            return self.data.decode()
        except UnicodeDecodeError as error:
            place = self.place(self.data.count(b"\n", 0, error.start))
            raise FileError(f"{place}: this is not UTF-8; give encoding= (--encoding), such as cp1252") from error

    def filled(self) -> Iterator[tuple[int, str]]:
        """The lines that are not blank, numbered from 0."""
        return ((at, line) for at, line in enumerate(self.text().split("\n")) if line.strip(" \t\r\x1a"))

    def place_of_filled(self, row: int) -> str:
        numbers = [at for at, _ in self.filled()] if row or self.data[:1].isspace() else [0]
        return self.place(numbers[min(row, len(numbers) - 1)] if numbers else 0)

    def after(self, lines: int) -> "Block":
        parts = self.data.split(b"\n", lines) if lines else [self.data]
        return Block(self.path, self.line + lines, parts[-1] if len(parts) > lines else b"")


def last_line_end(data: bytes) -> int:
    return data.rfind(b"\n") + 1


def whole_lines(block: Block, last: bool) -> tuple[bytes, int]:
    end = len(block.data) if last else last_line_end(block.data)
    return block.data[:end], end


Cut = Callable[[Block, bool], tuple[bytes, int]]
"""The whole records at the start of some text, which may be the file's last, and where in the text they end."""


def blocks(path: Path, encoding: str | None, cut: Cut = whole_lines, size: int | None = None) -> Iterator[Block]:
    size = size or PIECE_BYTES
    with reading(path, pa.ArrowException, UnicodeError, LookupError):
        with pa.input_stream(path) as start:
            encoding = codecs.lookup(encoding or json.detect_encoding(start.read(4))).name
        "".encode(encoding)  # refuses a codec that is not for text
        with pa.input_stream(path) as file:
            stream = file if encoding.startswith("utf-8") else pa.transcoding_input_stream(file, encoding, "utf-8")
            line, data = 1, stream.read(max(size, SAMPLE_BYTES)).removeprefix(codecs.BOM_UTF8)
            old_mac = b"\n" not in data and b"\r" in data[:-1]
            while data:
                if old_mac:
                    data = data.replace(b"\r", b"\n")
                more = stream.read(size)
                records, end = cut(Block(path, line, data), not more)
                if end:
                    yield Block(path, line, records)
                    line += int(np.count_nonzero(np.frombuffer(data, np.uint8, end) == ord("\n")))
                if len(data) - end > MAX_LINE:
                    raise InputError(
                        f"{path}, line {line}: the row is longer than the limit of {MAX_LINE >> 20} MB; "
                        "is a quote left open, or is the whole file on one line?"
                    )
                data, size = data[end:] + more, max(size, min(len(data) - end, PIECE_BYTES))


def first_block(path: Path, encoding: str | None, cut: Cut = whole_lines) -> Block:
    data = b""
    for block in blocks(path, encoding, cut, SAMPLE_BYTES):
        data += block.data
        if data.count(b"\n") >= SAMPLE_LINES:
            break
    return Block(path, 1, data)
