"""Tables in memory whose columns have names: those of pandas, polars and Arrow, NumPy's record
arrays, and dictionaries of columns. No library is imported for this: whoever has such a table has
done that."""

from __future__ import annotations

import csv
import io
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from weir._errors import InputError


class Column(NamedTuple):
    name: Any
    values: Any  # Whatever the library has for one column. It can be sliced.


def _is_a(value: object, library: str, *kinds: str) -> bool:
    module = sys.modules.get(library)
    return any(isinstance(value, getattr(module, kind, ())) for kind in kinds)


def _is_record_array(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == 1 and bool(value.dtype.names)


def is_frame(value: object) -> bool:
    return (
        _is_a(value, "pandas", "DataFrame")
        or _is_a(value, "polars", "DataFrame", "LazyFrame")
        or _is_a(value, "pyarrow", "Table", "RecordBatch")
        or _is_record_array(value)
        or (isinstance(value, Mapping) and not hasattr(value, "toarray"))  # Not SciPy's dok_array.
    )


def _is_series(value: object) -> bool:
    return (
        _is_a(value, "pandas", "Series")
        or _is_a(value, "polars", "Series")
        or _is_a(value, "pyarrow", "Array", "ChunkedArray")
    )


def _column(name: Any, values: Any) -> Column:
    if not _is_series(values) and not _is_a(values, "pandas", "Categorical"):
        values = np.asarray(values)
        if values.ndim != 1:
            raise InputError(
                f"column {name!r} has the shape {values.shape}, not one value to a row"
            )
    return Column(name, values)


def columns_of(table: Any) -> list[Column]:
    """Of a frame, a series, or an array of one or two dimensions, whose columns have no names."""
    if _is_a(table, "polars", "LazyFrame"):
        raise InputError("a LazyFrame is not read; give its .collect()")
    if _is_a(table, "polars", "DataFrame"):
        return [Column(series.name, series) for series in table.get_columns()]
    if _is_a(table, "pyarrow", "Table", "RecordBatch"):
        return list(map(Column, table.schema.names, table.columns))
    if _is_record_array(table):
        return [_column(name, table[name]) for name in table.dtype.names]
    if is_frame(table):
        return [_column(name, values) for name, values in table.items()]
    if _is_series(table) or np.ndim(table) != 2:
        return [_column(getattr(table, "name", None), table)]
    return [Column(None, values) for values in np.asarray(table).T]


def cells_of(values: Any, rows: slice = slice(None)) -> list[Any]:
    """As Python's own values, which print with all their digits."""
    piece = values.iloc[rows] if hasattr(values, "iloc") else values[rows]
    if hasattr(piece, "to_pylist"):
        return list(piece.to_pylist())
    if isinstance(piece, np.ndarray) and piece.dtype.kind in "MS":
        piece = piece.astype(str)
    return list(piece.to_list() if hasattr(piece, "to_list") else piece.tolist())


def is_categorical(values: Any) -> bool:
    """Whether the column's type says that it holds categories."""
    kind = str(getattr(values, "dtype", None) or getattr(values, "type", ""))
    return kind.startswith(("category", "Categorical", "Enum", "dictionary"))


def csv_text(rows: Any) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


class Frame:
    """Some of a table's columns, and then further ones, as the rows of one CSV file."""

    def __init__(self, table: Any, places: Sequence[int], further: Sequence[Column]) -> None:
        self._table, self._places, self._further = table, list(places), list(further)
        own = columns_of(table)
        self._columns = [own[place] for place in places] + self._further

    def csv(self, rows: slice) -> bytes:
        if _is_a(self._table, "pandas", "DataFrame"):
            return self._pandas_csv(rows).encode()
        cells = (cells_of(column.values, rows) for column in self._columns)
        filled = (["NA" if cell is None else cell for cell in column] for column in cells)
        return csv_text(zip(*filled, strict=True)).encode()

    def _pandas_csv(self, rows: slice) -> str:
        """pandas writes it, so that a DataFrame gives just what its own CSV file would."""
        pandas = sys.modules["pandas"]
        parts = [self._table.iloc[rows].iloc[:, self._places]]
        for _, values in self._further:
            is_own = hasattr(values, "iloc")
            parts.append(values.iloc[rows] if is_own else pandas.Series(cells_of(values, rows)))
        piece = pandas.concat([part.reset_index(drop=True) for part in parts], axis=1)
        return str(piece.to_csv(header=False, index=False, na_rep="NA", lineterminator="\r\n"))
