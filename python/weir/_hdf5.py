"""An h5py dataset's values in order, as FILE.h5:/path gives them. They are read through h5py, which
may have filters that the library lacks, or a file that is still open for writing."""

from __future__ import annotations

import itertools
import math
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from weir._errors import InputError

_WINDOW_BYTES = 4 << 20
_MOST_CHUNKS = 256  # HDF5 takes kilobytes for each chunk of one read.
_CELL = "S1025"  # Longer than a class's name may be, so that one too long is still refused.


def is_dataset(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("h5py"), "Dataset", ()))


def _enum_names(dataset: Any) -> dict[int, bytes]:
    """An enum with one value to a row is labels, which keep their names."""
    labels = sys.modules["h5py"].check_enum_dtype(dataset.dtype) or {}
    is_labels = dataset.size == dataset.shape[0] if dataset.shape else False
    return {value: name.encode() for name, value in labels.items()} if is_labels else {}


def holds_text(dataset: Any) -> bool:
    return bool(sys.modules["h5py"].check_string_dtype(dataset.dtype) or _enum_names(dataset))


def dtype_of(dataset: Any) -> np.dtype[Any]:
    """Of the values that `pieces` gives."""
    if holds_text(dataset) and dataset.dtype.kind != "S":
        return np.dtype(_CELL)
    if dataset.dtype.hasobject:
        raise InputError(
            f"{dataset.name} holds references or rows of varying length; save it as one array"
        )
    return np.dtype(str(dataset.dtype.str))


def fill_value(dataset: Any) -> float | None:
    """netCDF's mark of a missing value, in an array of numbers."""
    fill = np.ravel(dataset.attrs.get("_FillValue", ()))
    is_number = fill.size == 1 and fill.dtype.kind in "iuf" and not holds_text(dataset)
    return float(fill[0]) if is_number else None


def _through_a_file(dataset: Any, band: range, window_rows: int) -> Iterator[NDArray[Any]]:
    """A band of whole chunks that does not fit the window. Each is decoded once, into a file."""
    starts = map(range, itertools.repeat(0), dataset.shape[1:], dataset.chunks[1:])
    tiles = [
        tuple(slice(at, at + size) for at, size in zip(corner, dataset.chunks[1:], strict=True))
        for corner in itertools.product(*starts)
    ]
    with tempfile.TemporaryFile() as file:
        offsets = []
        for tile in tiles:
            offsets.append(file.tell())
            file.write(dataset[(slice(band.start, band.stop), *tile)])
        for first in range(0, len(band), window_rows):
            rows = min(window_rows, len(band) - first)
            window = np.empty((rows, *dataset.shape[1:]), dataset.dtype)
            for tile, offset in zip(tiles, offsets, strict=True):
                part = window[(slice(None), *tile)]
                file.seek(offset + first * part[:1].nbytes)
                part[...] = np.frombuffer(file.read(part.nbytes), part.dtype).reshape(part.shape)
            yield window


def _windows(dataset: Any, window_rows: int) -> Iterator[NDArray[Any]]:
    rows, step = len(dataset), window_rows
    if chunk := dataset.chunks:
        across = math.prod(-(-a // b) for a, b in zip(dataset.shape[1:], chunk[1:], strict=True))
        step = chunk[0] * max(1, min(window_rows // chunk[0], _MOST_CHUNKS // across))
        if step > window_rows and across > 1 and not dataset.dtype.hasobject:
            for first in range(0, rows, step):
                yield from _through_a_file(dataset, range(rows)[first : first + step], window_rows)
            return
    for first in range(0, rows, step):
        band = dataset[first : first + step]
        yield from (band[at : at + window_rows] for at in range(0, len(band), window_rows))


def pieces(dataset: Any) -> Iterator[bytes]:
    if not dataset.shape or not dataset.size:
        return
    dtype, names = dtype_of(dataset), _enum_names(dataset)
    row_bytes = dtype.itemsize * math.prod(dataset.shape[1:])
    for window in _windows(dataset, max(1, _WINDOW_BYTES // row_bytes)):
        values = [names.get(value, b"") for value in window.ravel().tolist()] if names else window
        yield np.asarray(values, dtype).tobytes()
