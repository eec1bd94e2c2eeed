"""Tables whose columns have names: those of pandas, polars and Arrow, NumPy's record arrays,
dictionaries of columns, and any Arrow stream. No library is imported for this: whoever has such a
table has done that."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from weir._arrow import Stream, Streamed
from weir._errors import InputError


class Column(NamedTuple):
    name: Any
    values: Any  # Whatever the library has for one column. It can be sliced, unless Streamed.


def _is_a(value: object, library: str, *kinds: str) -> bool:
    module = sys.modules.get(library)
    return any(isinstance(value, getattr(module, kind, ())) for kind in kinds)


def _is_record_array(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == 1 and bool(value.dtype.names)


def _is_held(value: object) -> bool:
    return (
        _is_a(value, "pandas", "DataFrame")
        or _is_a(value, "polars", "DataFrame")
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


def is_stream(value: object) -> bool:
    """Whether it is a table that comes a batch at a time, and perhaps only once."""
    if isinstance(value, Stream) or _is_a(value, "polars", "LazyFrame"):
        return True
    return hasattr(type(value), "__arrow_c_stream__") and not (_is_held(value) or _is_series(value))


def is_frame(value: object) -> bool:
    return _is_held(value) or is_stream(value)


def opened(table: Any) -> Any:
    """A table whose columns can be asked for again. A stream is opened for that."""
    if isinstance(table, Stream) or not is_stream(table):
        return table
    if _is_a(table, "polars", "LazyFrame"):
        table = table.collect_batches() if hasattr(table, "collect_batches") else None
        if not hasattr(table, "__arrow_c_stream__"):
            raise InputError("this release of polars streams no LazyFrame; give its .collect()")
    return Stream(table)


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
    if is_stream(table):
        stream = opened(table)
        return [Column(name, Streamed(stream, i)) for i, name in enumerate(stream.names())]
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


def index_columns(table: Any) -> list[Column]:
    """The levels of a pandas frame's index that have a name which no column has. Dates without a
    name are called "index"."""
    if not _is_a(table, "pandas", "DataFrame"):
        return []
    columns, taken = [], set(map(str, table.columns))
    for level, name in enumerate(table.index.names):
        if name is None and table.index.nlevels > 1:
            continue
        values = table.index.get_level_values(level)
        if _is_a(values, "pandas", "PeriodIndex"):
            values = values.to_timestamp()
        if name is None and not _is_a(values, "pandas", "DatetimeIndex"):
            continue
        column = Column("index" if name is None else str(name), values)
        if column.name not in taken:
            columns.append(column)
            taken.add(column.name)
    return columns


def is_indexed_by_time(table: Any) -> bool:
    """Whether it is a pandas frame whose index is dates, oldest first."""
    if not _is_a(table, "pandas", "DataFrame"):
        return False
    index = table.index
    is_dated = _is_a(index, "pandas", "DatetimeIndex", "PeriodIndex") and len(index) > 1
    if not is_dated or index[0] == index[-1]:
        return False
    if index.is_monotonic_decreasing and not any(dtype.kind == "M" for dtype in table.dtypes):
        raise InputError(
            "the frame's index is dates, newest first; give .sort_index() to validate on the "
            "latest rows or to forecast, or .reset_index(drop=True) to ignore the dates"
        )
    return bool(index.is_monotonic_increasing)


def is_categorical(values: Any) -> bool:
    """Whether the column's type says that it holds categories."""
    kind = str(getattr(values, "dtype", None) or getattr(values, "type", ""))
    return kind.startswith(("category", "Categorical", "Enum", "dictionary"))
