"""One input, target or weight for all the rows, in whatever the caller keeps it in. Rows are
converted to float32 a piece at a time, so nothing is copied whole."""

from __future__ import annotations

import contextlib
import math
import mmap
import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from weir._errors import InputError

Floats: TypeAlias = NDArray[np.float32]
Rows: TypeAlias = slice | NDArray[np.int64]
Shape: TypeAlias = tuple[int, ...]

_PIECE_VALUES = 1 << 15
# One fault may map a whole huge page of a file, so pages are given back in such units.
_HUGE_PAGE_BYTES = 2 << 20
_MADV_PAGEOUT = 21


class Column:
    """An array, or anything else that is indexed by rows as NumPy's arrays are."""

    copies = 1  # Of a piece, that reading it makes.

    def __init__(self, values: Any, name: str) -> None:
        self.name, self._values = name, values
        self.rows: int = values.shape[0]
        self.shape: Shape = tuple(map(int, values.shape[1:]))
        self.width = math.prod(self.shape)
        self._piece_rows = max(1, _PIECE_VALUES // max(1, self.width))

    @property
    def temporary_bytes(self) -> int:
        return self.copies * self._piece_rows * self.width * np.dtype(np.float64).itemsize

    def _read(self, rows: Rows) -> Any:
        return self._values[rows]

    def gather(self, rows: Rows, out: Floats) -> None:
        """`out` is (rows, *shape)."""
        for first in range(0, len(out), self._piece_rows):
            end = min(first + self._piece_rows, len(out))
            if isinstance(rows, slice):
                piece: Rows = slice(rows.start + first, rows.start + end)
            elif end - first == 1:  # A slice needs no copy.
                piece = slice(int(rows[first]), int(rows[first]) + 1)
            else:
                piece = rows[first:end]
            try:
                out[first:end] = self._read(piece)
            except (TypeError, ValueError) as error:
                raise InputError(f"{self.name} must hold numbers: {error}") from None


class _Contiguous(Column):
    """For these `take` is several times faster than indexing. It would copy any other whole."""

    def _read(self, rows: Rows) -> Any:
        return self._values[rows] if isinstance(rows, slice) else self._values.take(rows, 0)


class _Mapped(Column):
    """An array in a mapped file, whose pages would stay resident once read."""

    def __init__(self, values: Any, name: str, mapping: mmap.mmap, is_private: bool) -> None:
        super().__init__(np.asarray(values), name)
        self._mapping = mapping
        # Dropping the pages of a private mapping would lose the caller's changes to them.
        self._advice = _MADV_PAGEOUT if is_private else mmap.MADV_DONTNEED
        self._offset = values.ctypes.data - np.frombuffer(mapping, np.uint8).ctypes.data
        reaches = [
            (size - 1) * step for size, step in zip(self.shape, values.strides[1:], strict=True)
        ]
        self._row_reach = sum(min(0, r) for r in reaches), sum(max(0, r) for r in reaches)
        self._window_rows = max(
            1, _HUGE_PAGE_BYTES // max(1, self.width * values.itemsize, abs(values.strides[0]))
        )

    @property
    def temporary_bytes(self) -> int:
        window_bytes = self._window_rows * abs(self._values.strides[0])
        reach_bytes = window_bytes + self._row_reach[1] - self._row_reach[0]
        mapped_bytes = min(
            reach_bytes, window_bytes * self.width + 2 * _HUGE_PAGE_BYTES * self.width
        )
        return int(
            2 * super().temporary_bytes
            + min(mapped_bytes + 2 * _HUGE_PAGE_BYTES, len(self._mapping))
        )

    def _release(self, first_row: int, last_row: int) -> None:
        ends = [self._offset + row * self._values.strides[0] for row in (first_row, last_row)]
        start = max(0, min(ends) + self._row_reach[0] - _HUGE_PAGE_BYTES)
        start -= start % mmap.PAGESIZE
        end = max(ends) + self._row_reach[1] + _HUGE_PAGE_BYTES
        with contextlib.suppress(OSError):  # The pages may be locked.
            self._mapping.madvise(self._advice, start, end - start)

    def _read(self, rows: Rows) -> Any:
        if isinstance(rows, slice):
            rows = np.arange(rows.start, rows.stop)
        piece = np.empty((len(rows), *self.shape), np.float32)
        order = np.argsort(rows)
        ends = np.flatnonzero(np.diff(rows[order] // self._window_rows)) + 1
        for places in np.split(order, ends):
            near = rows[places]
            piece[places] = self._values[near]
            self._release(int(near[0]), int(near[-1]))
        return piece


class _Ascending(Column):
    """A dataset of h5py's or the like, which takes rows only in order."""

    copies = 3

    def _read(self, rows: Rows) -> Any:
        if isinstance(rows, slice):
            return self._values[rows]
        order = np.argsort(rows)
        piece = np.empty((len(rows), *self.shape), np.float32)
        piece[order] = self._values[rows[order]]
        return piece


class _Sparse(Column):
    copies = 3

    def _read(self, rows: Rows) -> Any:
        return self._values[rows].toarray()


class _Pandas(Column):
    copies = 3

    def _read(self, rows: Rows) -> Any:
        return self._values.iloc[rows].to_numpy(np.float32, na_value=np.nan)


class _Polars(Column):
    copies = 3

    def _read(self, rows: Rows) -> Any:
        return self._values[rows].to_numpy()


class _Torch(Column):
    copies = 2

    def _read(self, rows: Rows) -> Any:
        return self._values[rows].float().cpu().numpy()


def _package_of(values: object) -> str:
    """Of the class or, for a subclass, of the last base that is a table's or a tensor's."""
    known = ("pandas", "polars", "scipy", "torch", "tensorflow")
    packages = (base.__module__.partition(".")[0] for base in type(values).__mro__)
    return next((package for package in packages if package in known), "")


def is_column(values: object) -> bool:
    return hasattr(values, "__array__") or (
        _package_of(values) == "scipy" and hasattr(values, "tocsr")
    )


def _array_column(array: Any, name: str) -> Column:
    if array.dtype.kind not in "biufO" and array.dtype.name != "bfloat16":
        raise InputError(f"{name} must hold real numbers, and holds {array.dtype}")
    owner = array
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    is_mapped = isinstance(owner, np.memmap) and isinstance(owner.base, mmap.mmap)
    if is_mapped and array.size > 0 and len(owner.base) > 2 * _HUGE_PAGE_BYTES:
        return _Mapped(array, name, owner.base, owner.mode == "c")
    is_plain = array.flags.c_contiguous and array.flags.aligned
    return (_Contiguous if is_plain else Column)(np.asarray(array), name)


def _check_frame(frame: Any, name: str) -> None:
    """NumPy would turn dates into counts of nanoseconds in silence."""
    labels = frame.columns if len(frame.shape) == 2 else [frame.name]
    for label, dtype in zip(
        labels, frame.dtypes if len(frame.shape) == 2 else [frame.dtype], strict=True
    ):
        if hasattr(dtype, "is_numeric"):
            is_number = dtype.is_numeric() or str(dtype) == "Boolean"
        else:
            stored = dtype.categories.dtype if hasattr(dtype, "categories") else dtype
            is_number = stored.kind in "biuf" or stored == np.dtype(object)
        if not is_number:
            holder = "it" if label is None else f"its column {label!r}"
            raise InputError(
                f"{name} must hold numbers, and {holder} holds {dtype}; encode that, "
                "or pass weir.ingest(frame, ...), which makes categories one-hot"
            )


def _is_one_array(frame: Any) -> bool:
    """Whether `to_numpy` copies nothing."""
    blocks: Any = getattr(frame._mgr, "blocks", [])
    return len(blocks) == 1 and isinstance(blocks[0].values, np.ndarray)


def column_of(values: Any, name: str) -> Column:
    package = _package_of(values)
    if not hasattr(values, "shape") or package == "tensorflow":
        try:
            values = np.asarray(memoryview(values) if package else values)  # It copies no tensor.
        except ValueError as error:
            raise InputError(f"{name} must have rows of numbers, of one shape: {error}") from None
    if not tuple(values.shape):
        raise InputError(f"{name} is one value, and must have one for each row")
    if isinstance(values, np.ndarray):
        return _array_column(values, name)
    if package in ("pandas", "polars"):
        if package == "pandas" and not hasattr(values, "iloc"):
            return _array_column(np.asarray(values), name)
        _check_frame(values, name)
        if package == "pandas" and _is_one_array(values):
            return _array_column(values.to_numpy(), name)
        return (_Pandas if package == "pandas" else _Polars)(values, name)
    if package == "scipy":
        return _Sparse(values.tocsr(), name)
    if package == "torch":
        return _Torch(values.detach(), name)
    jax = sys.modules.get("jax")
    if (jax and isinstance(values, jax.Array)) or not hasattr(values, "__getitem__"):
        return _array_column(np.asarray(values), name)
    return _Ascending(values, name)
