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
from nearish.readers.quotes import LIST, NULLS, QUOTED, Quotes
from nearish.readers.sheets import MAX_COLUMNS

DELIMITERS = "\t;|,"  # in order of preference: text holds commas more often than it holds tabs
SNIFFED_ROWS = 100
NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"

IS_VALUE = re.compile(rf"{NUMBER}$|[-+]?\d+,\d+([eE][-+]?\d+)?$|{VECTOR_TEXT}").match
IS_DECIMAL_COMMA = re.compile(r"-?(0,\d+|\d{4,},\d+|\d+,(\d\d?|\d{4,}))([eE][-+]?\d+)?").fullmatch  # unlike 1,234
IS_FRACTION = re.compile(r"[-+]?(?:\d*[.,]\d+(?:[eE][-+]?\d+)?|\d+[eE]-\d+)").fullmatch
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
    quoting: bool | None = None  # whether its writer quotes fields, where the first rows show that
    decimal: str = "."
    names: tuple[str, ...] = ()  # empty for a column with no name
    headed: bool = True
    skipped: int = 0  # lines before the first row
    empty_rows: bool = False

    @property
    def quotes(self) -> Quotes:
        return Quotes(self.delimiter, self.padded, self.quoting)

    def quoted(self, block: Block) -> Block:
        if not self.bare_vectors:
            return block
        return block._replace(data=BARE_VECTOR.sub(lambda m: b'"%s"' % m[1].strip() if m[1] else m[0], block.data))

    def rows(self, block: Block) -> Iterator[tuple[int, list[str]]]:
        """The slow way, which knows each row's line (from 0). It passes over blank rows."""
        csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE))
        block = self.quoted(block)
        block.text()  # names a line that is not UTF-8
        text = io.TextIOWrapper(io.BytesIO(block.data), "utf-8", newline="")  # lazy: one row may be all that is wanted
        reader = csv.reader(text, delimiter=self.delimiter, skipinitialspace=self.padded)
        line = 0
        for fields in reader:
            filled = _filled(fields)
            counts = filled or (self.empty_rows and len(fields) == len(self.names))
            if counts and not (len(filled) == 1 and IS_FOOTER(filled[0])):
                yield line, [field.strip() for field in fields] if self.padded else fields
            line = reader.line_num


def _sniffed(dialect: Dialect, block: Block) -> list[tuple[int, list[str]]]:
    mended, stop = dialect.quotes.mended(block.data, len(block.data), len(block.data), last=False)
    return list(itertools.islice(dialect.rows(block._replace(data=mended + block.data[stop:])), SNIFFED_ROWS))


def _quoting(dialect: Dialect, block: Block, first: int) -> bool | None:
    """Quotes are used if they enclose vectors or line ends. A stray one among lines that need none shows otherwise."""
    rows = block.after(first)
    if re.search(f'"{LIST}"'.encode(), rows.data):
        return True
    mended, stop = dialect.quotes.mended(rows.data, len(rows.data), len(rows.data), last=False)
    if len(mended) == stop:
        closed = dialect.rows(rows._replace(data=mended))
        return any("\n" in "".join(fields) for _, fields in itertools.islice(closed, SNIFFED_ROWS)) or None
    lines = [dialect.quotes.fields(line.encode()) for _, line in rows.filled() if not IS_FOOTER(line.strip())]
    all_quoted = any(all(line[at].startswith(b'"') for line in lines) for at in range(min(map(len, lines))))
    return False if len(set(map(len, lines))) == 1 and not all_quoted else None


def _regularity(dialect: Dialect, block: Block) -> tuple[int, int]:
    """How many of the first rows have the usual number of fields. In a tie, fewer that start with a stray quote win."""
    rows = [fields for _, fields in _sniffed(replace(dialect, padded=True), block)]
    widths = Counter(len(fields) for fields in rows if len(fields) > 1)
    most = max(widths.values(), default=0) if 2 * widths.total() > len(rows) or dialect.delimiter == "," else 0
    return most, -sum(fields[0].startswith('"') for fields in rows)


def _separated(block: Block) -> Dialect:
    bare = any(found[1] for found in BARE_VECTOR.finditer(block.data))
    first = next(block.filled(), (0, ""))[1].strip()
    if re.fullmatch(rf"(?:{NUMBER} ++)++{NUMBER}", first):  # numpy.savetxt
        return Dialect(" ", padded=True)
    dialects = [Dialect(each, bare_vectors=bare and each == ",") for each in DELIMITERS]
    without_vectors = block._replace(data=re.sub(rb"\[[-+.\deE, ]++", b"[", block.data))
    scores = [_regularity(replace(each, bare_vectors=False), without_vectors) for each in dialects]
    return dialects[scores.index(max(scores)) if max(scores)[0] else -1]


def _filled(fields: list[str]) -> list[str]:
    return [field.strip() for field in fields if field.strip()]


def _width(fields: list[str]) -> int:
    return max((at + 1 for at, field in enumerate(fields) if field.strip()), default=0)


def _is_header(fields: list[str], following: list[list[str]]) -> bool:
    """Names are not values, except for years and the like, and the 0, 1, 2 or 1, 2, 3 of a matrix's columns."""
    values = [field for field in _filled(fields) if IS_VALUE(field) or field in NULLS]
    if len(values) > 1 and values == [str(number) for number in range(len(values))]:
        return len(values) > 3 or any("." in field for row in following[:5] for field in row)  # or a row of integers
    if len(values) > 1 and values == [str(number + 1) for number in range(len(values))]:
        below = [
            each for row in following[:5] for name, each in zip(fields, row, strict=False) if IS_VALUE(name.strip())
        ]
        if below and 2 * sum(bool(IS_FRACTION(each.strip())) for each in below) >= len(below):
            return True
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
    dialect = replace(dialect, quoting=_quoting(dialect, block, rows[_start(rows)][0]))
    if dialect.quoting is False:
        rows = _sniffed(dialect, block)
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
