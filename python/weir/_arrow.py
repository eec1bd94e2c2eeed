"""Columns in memory as Arrow's C structs, a batch at a time and with no Arrow library. Buffers are
lent where they lie, and copied only where their layout is not Arrow's."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable, Iterator, Sequence
from ctypes import CFUNCTYPE, POINTER, Structure, addressof, c_char_p, c_int, c_int64, c_void_p
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from weir._errors import InputError

_COPIED_BYTES = 1 << 20  # To a batch, or else for each column of a wide one:
_COPIED_COLUMN_BYTES = 4 << 10
_FIRST_ROWS, _MOST_ROWS = 64, 1 << 16

_Release = CFUNCTYPE(None, c_void_p)


class _Schema(Structure):
    _fields_ = (
        ("format", c_char_p),
        ("name", c_char_p),
        ("metadata", c_void_p),
        ("flags", c_int64),
        ("n_children", c_int64),
        ("children", POINTER(c_void_p)),
        ("dictionary", c_void_p),
        ("release", _Release),
        ("private_data", c_void_p),
    )


class _Array(Structure):
    _fields_ = (
        ("length", c_int64),
        ("null_count", c_int64),
        ("offset", c_int64),
        ("n_buffers", c_int64),
        ("n_children", c_int64),
        ("buffers", POINTER(c_void_p)),
        ("children", POINTER(c_void_p)),
        ("dictionary", c_void_p),
        ("release", _Release),
        ("private_data", c_void_p),
    )


class _Stream(Structure):
    _fields_ = (
        ("get_schema", CFUNCTYPE(c_int, c_void_p, c_void_p)),
        ("get_next", CFUNCTYPE(c_int, c_void_p, c_void_p)),
        ("get_last_error", CFUNCTYPE(c_char_p, c_void_p)),
        ("release", _Release),
        ("private_data", c_void_p),
    )


class _Received:
    """A struct that its producer fills, and that is released when this is dropped."""

    def __init__(self, struct: Any) -> None:
        self.struct, self._address = struct, addressof(struct)

    def __del__(self) -> None:
        if self.struct.release:
            self.struct.release(self._address)


address_in: Callable[[object, bytes], int] = ctypes.PYFUNCTYPE(
    c_void_p, ctypes.py_object, c_char_p
)(("PyCapsule_GetPointer", ctypes.pythonapi))


def _addresses(structs: Sequence[Structure]) -> Any:
    return (c_void_p * len(structs))(*map(addressof, structs))


class Stream:
    """Any object with __arrow_c_stream__, opened. Its batches can be taken only once."""

    def __init__(self, source: Any) -> None:
        self._capsule = source.__arrow_c_stream__()
        self._struct = _Stream.from_address(address_in(self._capsule, b"arrow_array_stream"))
        self._schema = self._receive(self._struct.get_schema, _Schema())
        self.schema: _Schema = self._schema.struct
        children = self.schema.children[: self.schema.n_children]
        self.fields = [_Schema.from_address(address) for address in children]

    def _receive(self, get: Any, struct: Structure) -> _Received:
        if code := get(addressof(self._struct), addressof(struct)):
            cause = self._struct.get_last_error(addressof(self._struct)) or b"error %d" % code
            raise InputError(f"the Arrow stream failed: {cause.decode(errors='replace').strip()}")
        return _Received(struct)

    def next_batch(self) -> _Received:
        """After the last, its struct has no `release`."""
        return self._receive(self._struct.get_next, _Array())

    def names(self) -> list[str]:
        if self.schema.format != b"+s":
            raise InputError("the Arrow stream has values, not a table's columns")
        return [(field.name or b"").decode(errors="replace") for field in self.fields]


class Streamed(NamedTuple):
    """A column of a stream, whose values cannot be looked at beforehand."""

    stream: Stream
    place: int


# ---- Some rows of one column ---------------------------------------------------------------------


class _Piece(NamedTuple):
    schema: _Schema
    array: _Array
    owners: Any  # Whatever those two point into.
    copied_bytes: int


_Exporter = Callable[[slice], _Piece]


def _piece(kind: str, rows: int, nulls: NDArray[Any] | None, *data: NDArray[Any]) -> _Piece:
    valid = None if nulls is None or not nulls.any() else np.packbits(~nulls, bitorder="little")
    buffers = [np.ascontiguousarray(buffer) for buffer in data]
    pointers = [None if valid is None else valid.ctypes.data, *(b.ctypes.data for b in buffers)]
    array = _Array(rows, -1, 0, len(pointers), 0, (c_void_p * len(pointers))(*pointers))
    copied_bytes = sum(buffer.nbytes for buffer in buffers if buffer.base is None)
    return _Piece(_Schema(kind.encode()), array, (valid, buffers), copied_bytes)


def _text_of(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    text = cell.decode(errors="surrogateescape") if isinstance(cell, bytes) else str(cell)
    return "" if text in ("None", "nan", "NaN", "NaT", "<NA>") else text


def _texts(cells: list[Any]) -> _Piece:
    try:
        whole = "".join(cells)
    except TypeError:
        cells = list(map(_text_of, cells))
        whole = "".join(cells)
    if not whole.isascii():
        cells = [cell.encode(errors="surrogatepass") for cell in cells]
    offsets = np.zeros(len(cells) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, cells), np.int64, len(cells)), out=offsets[1:])
    text = np.frombuffer(whole.encode(errors="surrogatepass"), np.uint8)
    piece = _piece("U", len(cells), None, offsets, text)
    return piece._replace(copied_bytes=piece.copied_bytes + 2 * len(text))


def _times(values: NDArray[Any], zone: str) -> _Piece:
    unit, is_date = np.datetime_data(values.dtype)[0], values.dtype.kind == "M"
    if is_date and unit in ("Y", "M", "W", "D"):
        return _piece("tdD", len(values), np.isnat(values), values.astype("M8[D]").astype(np.int32))
    if unit not in ("ms", "us", "ns"):
        unit = "ns" if unit in ("ps", "fs", "as") else "s"
    ticks = values.astype(f"{values.dtype.kind}8[{unit}]").astype(np.int64)
    kind = f"ts{unit[0]}:{zone}" if is_date else f"tD{unit[0]}"
    return _piece(kind, len(values), np.isnat(values), ticks)


_NUMBERS = {"i": " cs i   l", "u": " CS I   L", "f": "  e f   g"}  # Formats, by size in bytes.


def _values(values: NDArray[Any], nulls: NDArray[Any] | None = None) -> _Piece:
    kind, size = values.dtype.kind, min(values.dtype.itemsize, 8)
    if kind == "b":
        return _piece("b", len(values), nulls, np.packbits(values, bitorder="little"))
    if kind in _NUMBERS:
        native = values.astype(f"{kind}{size}", copy=False)
        return _piece(_NUMBERS[kind][size], len(values), nulls, native)
    return _times(values, "") if kind in "Mm" else _texts(values.tolist())


def _has_only_days(values: NDArray[Any]) -> bool:
    """pandas has no type for dates, and holds them as midnights."""
    for first in range(0, len(values), _MOST_ROWS):
        some = values[first : first + _MOST_ROWS]
        if not ((some == some.astype("M8[D]")) | np.isnat(some)).all():
            return False
    return True


def _from_pyarrow(values: Any) -> _Piece:
    chunks = getattr(values, "chunks", [values])
    array = chunks[0] if len(chunks) == 1 else values.combine_chunks()
    capsules = array.__arrow_c_array__()
    return _Piece(
        _Schema.from_address(address_in(capsules[0], b"arrow_schema")),
        _Array.from_address(address_in(capsules[1], b"arrow_array")),
        capsules,
        array.nbytes if len(chunks) > 1 else 0,
    )


def _from_polars(series: Any) -> _Piece:
    if str(series.dtype) == "Object":  # Arrow would get their addresses.
        return _texts(series.to_list())
    stream = Stream(series.rechunk())
    batch = stream.next_batch()
    copied_bytes = series.estimated_size() if series.n_chunks() > 1 else 0
    return _Piece(stream.schema, batch.struct, (stream, batch), copied_bytes)


def _coded(codes: NDArray[Any], categories: _Piece) -> _Piece:
    piece = _values(codes, codes < 0)
    piece.schema.dictionary = addressof(categories.schema)
    piece.array.dictionary = addressof(categories.array)
    return piece._replace(owners=(piece.owners, categories))


def _pandas_exporter(values: Any) -> _Exporter:
    pandas, dtype = sys.modules["pandas"], values.dtype
    array = getattr(values, "array", values)
    if isinstance(dtype, np.dtype):
        plain = values.to_numpy()
        if dtype.kind == "M" and _has_only_days(plain):
            return lambda rows: _values(plain[rows].astype("M8[D]"))
        return _exporter(plain)
    if isinstance(dtype, pandas.CategoricalDtype):
        categories = _pandas_exporter(dtype.categories)(slice(None))
        return lambda rows: _coded(array.codes[rows], categories)
    if isinstance(dtype, pandas.DatetimeTZDtype):
        return lambda rows: _times(array[rows].tz_convert(None).to_numpy(), "UTC")
    if str(getattr(dtype, "storage", "")).startswith("pyarrow"):
        return _exporter(array.__arrow_array__())
    if hasattr(dtype, "numpy_dtype") and dtype.kind in "biuf":  # Int64 and the like.
        zero = dtype.numpy_dtype.type(0)
        return lambda rows: _values(
            array[rows].to_numpy(dtype.numpy_dtype, na_value=zero), array[rows].isna()
        )
    is_sparse = isinstance(dtype, pandas.SparseDtype)
    stored = np.result_type(dtype.subtype, type(dtype.fill_value)) if is_sparse else object
    return lambda rows: _values(np.asarray(array[rows], stored))


def _exporter(values: Any) -> _Exporter:
    if isinstance(values, np.ndarray):
        return lambda rows: _values(values[rows])
    if hasattr(values, "to_pylist"):
        if hasattr(sys.modules["pyarrow"].Array, "__arrow_c_array__"):
            return lambda rows: _from_pyarrow(values[rows])
        return lambda rows: _texts(values[rows].to_pylist())
    if hasattr(values, "rechunk"):
        if hasattr(values, "__arrow_c_stream__"):
            return lambda rows: _from_polars(values[rows])
        return lambda rows: _texts(values[rows].to_list())
    return _pandas_exporter(values)


# ---- A table -------------------------------------------------------------------------------------


def _renamed(field: _Schema, name: str) -> _Schema:
    copy = _Schema.from_buffer_copy(field)
    copy.name = name.encode(errors="replace")
    return copy


def _rows_of(batch: _Array, place: int, first: int) -> _Array:
    child = _Array.from_buffer_copy(_Array.from_address(batch.children[place]))
    child.offset += batch.offset + first
    child.length = batch.length - first
    return child


def batches(names: Sequence[str], columns: Sequence[Any], rows: int | None) -> Iterator[int]:
    """The addresses that native/stream.c takes. A stream's columns come first, and `rows` is the
    length of the others, if there are any."""
    streamed = [column for column in columns if isinstance(column, Streamed)]
    exporters = [_exporter(column) for column in columns[len(streamed) :]]
    pieces = [export(slice(1)) for export in exporters]
    own = [stream.fields[place] for stream, place in streamed]
    fields = list(map(_renamed, own + [piece.schema for piece in pieces], names))
    schema = _Schema(b"+s", n_children=len(fields), children=_addresses(fields))
    yield addressof(schema)

    budget_bytes = max(_COPIED_BYTES, _COPIED_COLUMN_BYTES * len(exporters))
    done, step = 0, _FIRST_ROWS
    for batch in _batches_of(streamed[0].stream) if streamed else [_Array(rows)]:
        start, end = done, done + batch.length
        if rows is not None and end > rows:
            raise InputError(f"there are {rows} targets, and the stream has more rows")
        while done < end:
            count = min(step, end - done)
            pieces = [export(slice(done, done + count)) for export in exporters]
            arrays = [_rows_of(batch, place, done - start) for _, place in streamed]
            arrays += [piece.array for piece in pieces]
            table = _Array(count, n_children=len(arrays), children=_addresses(arrays))
            yield addressof(table)
            done += count
            copied_bytes = sum(piece.copied_bytes for piece in pieces)
            step = max(1, min(16 * step, budget_bytes * count // max(copied_bytes, 1), _MOST_ROWS))
    if rows not in (None, done):
        raise InputError(f"there are {rows} targets for {done} rows")


def _batches_of(stream: Stream) -> Iterator[_Array]:
    while (batch := stream.next_batch()).struct.release:
        yield batch.struct
        del batch  # Before the next is made.
