"""The source that sheets make: a vector, an id and attributes from each row."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearish.errors import InputError
from nearish.memory import Array
from nearish.readers import cells
from nearish.readers.column_types import Types
from nearish.readers.layout import layout_of
from nearish.readers.request import RENAMED_ID, Request
from nearish.readers.sheets import Piece, Sheet, in_threads, is_text, no_rows
from nearish.readers.source import BATCH_BYTES, MOST_COMPRESSION, Batch, Stream, checked_dim, stacked

IS_TOTAL = re.compile(r"\s*(grand )?(totals?|sum):?\s*", re.IGNORECASE).fullmatch
MOST_GUESSED = 2 << 30  # bytes set aside for files that give no count


class Rows(NamedTuple):
    vectors: Array
    labels: Piece  # the id and the attributes, not yet in their final types


class RecordSource(Stream):
    def __init__(self, sheets: Sequence[Sheet], request: Request, files: Sequence[Path] = ()) -> None:
        self._sheets, self._request, self.files = sheets, request, tuple(files)
        samples = ((sheet, sheet.sample()) for sheet in sheets)
        sheet, sample = next((each for each in samples if len(each[1].table)), None) or (sheets[0], sheets[0].sample())
        self._layout = layout_of(sheet, sample.table, request)
        self._check_alike(sheet)
        self.dim = checked_dim(len(self._layout.vector) if self._layout.wide else self._length(sample), sheet.name)
        counts = [sheet.count for sheet in sheets if sheet.count is not None]
        self._claimed = sum(counts)
        self.count = self._claimed if len(counts) == len(sheets) and not request.skip_null else None
        self._types: Types | None = None

    def _check_alike(self, model: Sheet) -> None:
        """Files may differ in their attributes, unless those could be further dimensions."""
        for sheet in self._sheets:
            if sheet is not model and not sheet.ragged and (names := sheet.names()):
                odd = set(names) ^ set(model.names()) if self._layout.wide else set(self._layout.vector) - set(names)
                if odd:
                    raise InputError(f"only one of {model.name} and {sheet.name} has the column {min(odd)!r}")

    def _length(self, sample: Piece) -> int:
        """The usual length among the first vectors, so that the odd one is blamed even if it comes first."""
        (name,) = self._layout.vector
        if pa.types.is_fixed_size_list(kind := cells.plain(sample.table[name]).type):
            return int(kind.list_size)
        pieces: Iterator[Piece] = iter([sample])
        if cells.is_missing(sample, [name]).all():
            pieces = (piece for each in self._sheets for piece in each.pieces([name]))
        for piece in pieces:
            if len((piece := self._present(piece)).table):
                lengths = np.asarray(pc.list_value_length(cells.as_lists(piece, name)))
                values, first, counts = np.unique(lengths, return_index=True, return_counts=True)
                return int(values[np.lexsort((first, -counts))[0]])
        raise InputError(f"{self._sheets[0].name} holds no vectors in its column {name!r}")

    def _present(self, piece: Piece) -> Piece:
        """The rows that have a vector."""
        missing = cells.is_missing(piece, self._layout.vector)
        if not missing.any():
            return piece
        if not self._request.skip_null:
            raise piece.fault(
                int(missing.argmax()), "the vector is null or missing; skip_null (--skip-null) skips such rows"
            )
        return piece.where(~missing)

    def _labels(self, piece: Piece) -> Piece:
        return piece._replace(table=piece.table.select(self._layout.labels(piece.table.column_names)))

    def _checked(self, piece: Piece) -> Rows:
        piece, layout = self._present(piece), self._layout
        if not len(piece.table):
            return Rows(np.empty((0, self.dim), np.float32), self._labels(piece))
        if layout.wide:
            vectors = cells.from_columns(piece, layout.vector)
        else:
            vectors = cells.from_lists(piece, layout.vector[0], self.dim)
        if not (finite := np.isfinite(vectors)).all():
            row, at = divmod(int(finite.argmin()), self.dim)
            what = f"the column {layout.vector[at]!r}" if layout.wide else f"value {at} of the vector"
            raise piece.fault(row, f"{what} is null, NaN, infinite or beyond float32; correct it or drop the row")
        if layout.id is not None and (missing := _no_id(piece, layout.id)) >= 0:
            raise piece.fault(missing, f"the id ({layout.id!r}) is null or missing; give every item an id")
        return Rows(vectors, self._labels(piece))

    def _pieces(self, with_vectors: bool = True) -> Iterator[Piece]:
        layout = self._layout
        names = None if layout.columns is None else {each for each in (layout.id, *layout.columns) if each is not None}
        for sheet in self._sheets:
            if with_vectors:
                wanted = None if names is None else names.union(layout.vector)
                yield from sheet.pieces(wanted, layout.vector if layout.wide else ())
            else:
                yield from sheet.labels(names, layout.vector)

    def _rows(self) -> Iterator[Rows]:
        rows = in_threads(self._checked, self._pieces())
        return _without_totals(rows) if self._layout.wide else rows

    def _settled(self, labels: Iterator[Piece]) -> Types:
        types = Types(self._request.text, self._layout.id)
        for sheet in self._sheets:
            if sheet.schema is not None:
                types.see(self._labels(Piece.at(no_rows(sheet.schema), sheet.name)))
        for piece in labels:
            types.see(piece)
        for name in self._layout.columns or ():
            if name not in types.found:
                raise InputError(f"no row of {self._sheets[0].name} has the key {name!r:.80}")
        return types

    def _stream(self) -> Iterator[Batch]:
        if self._types is None:  # text has no schema, and its last line can change a column's type
            pieces: Iterator[Piece] = iter(())
            if any(sheet.schema is None for sheet in self._sheets):
                skips = self._request.skip_null
                pieces = map(self._present, self._pieces()) if skips else self._pieces(with_vectors=False)
            self._types = self._settled(map(self._labels, pieces))
        held: list[Rows] = []
        size = 0
        for rows in self._rows():
            held.append(rows)
            size += rows.vectors.nbytes + rows.labels.table.nbytes
            if size >= BATCH_BYTES:
                batch, held, size = self._merged(held, self._types), [], 0
                yield batch
                del batch  # before the next one is made
        if any(len(rows.vectors) for rows in held):
            yield self._merged(held, self._types)

    def _merged(self, held: list[Rows], types: Types) -> Batch:
        vectors = np.concatenate([rows.vectors for rows in held])
        return self._batch(vectors, types.joined(rows.labels.table for rows in held))

    def _expected(self) -> int:
        """The rows to make room for. Room that is never touched costs little, and growing is slow."""
        plain = sum(path.stat().st_size for path in self.files) // (4 * self.dim)
        if not self._claimed:
            return min(plain, MOST_GUESSED // (4 * self.dim))
        return min(self._claimed, plain * MOST_COMPRESSION) if self.files else self._claimed

    def _collect(self) -> Batch:
        labels: list[Piece] = []

        def blocks() -> Iterator[Array]:
            for vectors, piece in self._rows():
                labels.append(piece.detached())
                yield vectors

        vectors = stacked(blocks(), self.dim, np.float32, self._expected())
        return self._batch(vectors, self._settled(iter(labels)).joined(piece.table for piece in labels))

    def _batch(self, vectors: Array, labels: pa.Table) -> Batch:
        name, ids = self._layout.id, None
        if name is not None:
            ids = _as_ids(labels[name], name) if len(vectors) else np.empty(0, np.int64)
            labels = labels.drop_columns([name] if name in labels.column_names else [])
        labels = labels.rename_columns([RENAMED_ID if each == "id" else each for each in labels.column_names])
        return Batch(vectors, ids, labels if labels.num_columns else None)


def _without_totals(pieces: Iterator[Rows]) -> Iterator[Rows]:
    """A spreadsheet's last row may add up the others. A word's vector can be labelled "total" too, but is no sum."""
    sums, last = np.zeros(1), None
    for rows in pieces:
        if len(rows.vectors):
            sums, last = sums + rows.vectors.sum(axis=0), rows
        yield rows
    if (
        last
        and last.labels.table.num_columns
        and np.allclose(sums, 2 * last.vectors[-1], rtol=0.01, atol=0.01 * np.abs(sums).max())
    ):
        row = len(last.vectors) - 1
        if any(IS_TOTAL(str(value)) for value in last.labels.table.slice(row).to_pylist()[0].values()):
            raise last.labels.fault(row, "the row adds up the others, so it is no item; delete it")


def _no_id(piece: Piece, name: str) -> int:
    """The first row with no id, or -1."""
    if name not in piece.table.column_names:
        return 0
    return int(pc.index(column.is_null(), True).as_py()) if (column := piece.table[name]).null_count else -1


def _as_ids(column: pa.ChunkedArray, name: str) -> Array:
    if isinstance(column.type, pa.UuidType):
        return np.array([str(each) for each in column.to_pylist()], object)
    values = cells.plain(column)
    try:
        return np.asarray(values if is_text(values.type) else _whole_numbers(values))
    except pa.ArrowException as error:
        raise InputError(
            f"the column {name!r} holds {values.type}, and ids are 64-bit integers or strings ({error}); "
            "name another with id= (--id), or none with id=False (--no-id)"
        ) from error


def _whole_numbers(values: pa.Array) -> pa.Array:
    if pa.types.is_temporal(values.type) or pa.types.is_boolean(values.type):
        raise pa.ArrowInvalid("these are neither")
    whole = values.cast(pa.int64())
    if pa.types.is_floating(values.type):
        whole.cast(values.type)  # fails past the integers that a float holds exactly
    return whole
