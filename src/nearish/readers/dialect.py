"""How a delimited file is written: its separator, its decimal mark, its header, and what lies around the rows."""

import csv
import io
import itertools
import re
import statistics
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from nearish.errors import InputError
from nearish.readers.cells import SQLCMD_WIDTH, VECTOR_TEXT
from nearish.readers.lines import MAX_LINE, Block
from nearish.readers.sheets import MAX_COLUMNS

DELIMITERS = "\t;|,"  # in order of preference: text holds commas more often than it holds tabs
NULLS = ("", "NULL", r"\N")  # as databases write them
SNIFFED_ROWS = 100
NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
QUOTED = r'"(?:[^"]++|"")*+"'

IS_VALUE = re.compile(rf"{NUMBER}$|[-+]?\d+,\d+([eE][-+]?\d+)?$|{VECTOR_TEXT}").match
IS_DECIMAL_COMMA = re.compile(r"-?(0,\d+|\d{4,},\d+|\d+,(\d\d?|\d{4,}))([eE][-+]?\d+)?").fullmatch  # unlike 1,234
IS_RULE = re.compile(r"[-+ ]*--[-+ ]*").fullmatch  # under the header of sqlcmd and psql
IS_FOOTER = re.compile(r"\(\d+ rows?( affected)?\)|\x1a").fullmatch
# bcp and sqlcmd put no quotes around a vector, even between commas, and sqlcmd may cut off its end.
IN_VECTOR = r"[-+.\deE, ]"
VECTOR = rf"\[ *[-+.\d]{IN_VECTOR}*+(?:\]|(?=\r?$))|\[{IN_VECTOR}{{{SQLCMD_WIDTH - 1}}}(?=,)"
BARE_VECTOR = re.compile(rf"(?<![^,\n]) *(?:{QUOTED}|({VECTOR}))".encode(), re.M)


@dataclass(frozen=True)
class Dialect:
    delimiter: str = ","
    bare_vectors: bool = False
    padded: bool = False  # spaces around the fields are not part of them
    decimal: str = "."
    names: tuple[str, ...] = ()  # empty for a column with no name
    headed: bool = True
    skipped: int = 0  # lines before the first row
    empty_rows: bool = False

    def end_of(self, data: bytes) -> int:
        """Where the last whole row ends: a quoted field can hold line ends, and a quote inside a field is just text."""
        before = re.escape(self.delimiter) + r"\n" + " " * self.padded
        closed = re.compile(rf'(?:[^"]*+(?:(?<![^{before}]){QUOTED}|(?<=[^{before}])"))*+[^"]*+'.encode())
        end = data.rfind(b"\n") + 1
        while end and b'"' in data and (found := closed.match(data, 0, end)) and found.end() < end:
            end = data.rfind(b"\n", 0, found.end()) + 1
        return end

    def quoted(self, block: Block) -> Block:
        if not self.bare_vectors:
            return block
        return block._replace(data=BARE_VECTOR.sub(lambda m: b'"%s"' % m[1].strip() if m[1] else m[0], block.data))

    def rows(self, block: Block) -> Iterator[tuple[int, list[str]]]:
        """The slow way, which knows each row's line (from 0). It passes over blank rows."""
        csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE))
        block = self.quoted(block)
        block.text()  # names a line that is not UTF-8
        text = io.TextIOWrapper(
            io.BytesIO(block.data), "utf-8", newline=""
        )  # lazy, as one row may be all that is wanted
        reader = csv.reader(text, delimiter=self.delimiter, skipinitialspace=self.padded)
        line = 0
        for fields in reader:
            filled = _filled(fields)
            counts = filled or (self.empty_rows and len(fields) == len(self.names))
            if counts and not (len(filled) == 1 and IS_FOOTER(filled[0])):
                yield line, [field.strip() for field in fields] if self.padded else fields
            line = reader.line_num


def _sniffed(dialect: Dialect, block: Block) -> list[tuple[int, list[str]]]:
    return list(itertools.islice(dialect.rows(block), SNIFFED_ROWS))


def _regularity(dialect: Dialect, block: Block) -> int:
    """How many of the first rows have the usual number of fields."""
    rows = [fields for _, fields in _sniffed(replace(dialect, padded=True), block)]
    widths = Counter(len(fields) for fields in rows if len(fields) > 1)
    most = max(widths.values(), default=0)
    return most if 2 * widths.total() > len(rows) or dialect.delimiter == "," else 0


def _separated(block: Block) -> Dialect:
    bare = any(found[1] for found in BARE_VECTOR.finditer(block.data))
    first = next(block.filled(), (0, ""))[1].strip()
    if re.fullmatch(rf"(?:{NUMBER} ++)++{NUMBER}", first):  # numpy.savetxt
        return Dialect(" ", padded=True)
    dialects = [Dialect(each, bare_vectors=bare and each == ",") for each in DELIMITERS]
    without_vectors = block._replace(data=re.sub(rb"\[[-+.\deE, ]++", b"[", block.data))
    scores = [_regularity(replace(each, bare_vectors=False), without_vectors) for each in dialects]
    return dialects[scores.index(max(scores)) if any(scores) else -1]


def _filled(fields: list[str]) -> list[str]:
    return [field.strip() for field in fields if field.strip()]


def _width(fields: list[str]) -> int:
    return max((at + 1 for at, field in enumerate(fields) if field.strip()), default=0)


def _is_header(fields: list[str], following: list[list[str]]) -> bool:
    """Names are not values, except for years and the like, and the 0, 1, 2 that pandas gives to a matrix's columns."""
    values = [field for field in _filled(fields) if IS_VALUE(field) or field in NULLS]
    if len(values) > 1 and values == [str(number) for number in range(len(values))]:
        return len(values) > 3 or any("." in field for row in following[:5] for field in row)  # or a row of integers
    if not values or not following or not all(map(str.isdecimal, values)):
        return not values
    columns = zip(fields, *following, strict=False)
    return any(
        name.strip() not in NULLS and not IS_VALUE(name.strip()) and all(IS_VALUE(each.strip()) for each in below)
        for name, *below in columns
    )


def _start(rows: list[tuple[int, list[str]]]) -> int:
    """The header, or else the first row of values. What comes before it is a title."""
    width = statistics.median_low(_width(fields) for _, fields in rows)
    usual = statistics.median_high(len(_filled(fields)) for _, fields in rows)

    def is_full(fields: list[str]) -> bool:
        return len(fields) >= width and (2 * len(_filled(fields)) > usual or (len(fields) > 1 and all(fields[1:])))

    start = None
    for at, (line, fields) in enumerate(rows):
        values = [field for field in _filled(fields) if IS_VALUE(field)]
        if 2 * len(values) > len(_filled(fields)) or any(value[0] in "[{" for value in values):
            return at if start is None else start
        if is_full(fields):
            set_apart = at and line > rows[at - 1][0] + 1 and not values and all(fields) and at == (start or 0) + 1
            if start is not None and not (set_apart and rows[-1][0] < 2 * len(rows) - 2):
                break
            start = at
    return start or 0


def dialect_of(block: Block) -> Dialect:
    dialect = _separated(block)
    if not (rows := _sniffed(dialect, block)):
        return dialect
    ruled = any(all(map(IS_RULE, _filled(fields))) for _, fields in rows[1:5])
    later = [field for _, fields in rows for field in fields[1:] if field]
    spaced = 3 * sum(field.startswith(" ") for field in later) > len(later)
    if ruled or spaced or any(field.startswith(' "[') for field in later):
        rows = _sniffed(dialect := replace(dialect, padded=True), block)
    (line, first), *rest = rows[_start(rows) :]
    if len(first) > MAX_COLUMNS:
        raise InputError(f"{block.place(line)}: the row has {len(first):,} fields; the limit is {MAX_COLUMNS:,}")
    if headed := _is_header(first, [fields for _, fields in rest]):
        names = tuple(field.strip() for field in first)
        line += 1 + sum(field.count("\n") for field in first)
        if rest and all(map(IS_RULE, _filled(rest[0][1]))):
            line = rest.pop(0)[0] + 1
    else:
        rest.insert(0, (line, first))
        names = ("",) * statistics.mode(len(fields) for _, fields in rest)
    names = names[: max(_width(list(names)), *(_width(fields[: len(names)]) for _, fields in rest), 1)]
    cells = [field.strip() for _, fields in rest for field in fields[:64]]
    commas, points = (
        sum(bool(IS_DECIMAL_COMMA(cell)) for cell in cells),
        sum("." in cell and bool(re.fullmatch(NUMBER, cell)) for cell in cells),
    )
    decimal = "," if dialect.delimiter != "," and commas > points else "."
    return replace(dialect, decimal=decimal, names=names, headed=headed, skipped=line)
