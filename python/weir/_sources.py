"""Arrays and DataFrames as the library reads them: an .npy or a CSV file that is made a piece at a
time, and never exists whole."""

from __future__ import annotations

import csv
import io
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from weir._errors import InputError, UsageError

if TYPE_CHECKING:
    from weir._native import VirtualFile

_PIECE_BYTES = 512 << 10
_FEW_CLASSES, _ROWS_OF_A_CLASS = 20, 10


def is_path(value: object) -> bool:
    return isinstance(value, str | bytes | os.PathLike)


def is_frame(value: object) -> bool:
    """pandas is not imported for this: whoever has a DataFrame has done that."""
    return isinstance(value, getattr(sys.modules.get("pandas"), "DataFrame", ()))


class _Pieces:
    """A weir_virtual_file's `read`, over pieces that `start` can make again from the first."""

    def __init__(self, start: Callable[[], Iterator[bytes]]) -> None:
        self._start = start
        self._pieces: Iterator[bytes] = iter(())
        self._rest = memoryview(b"")

    def __call__(self, offset: int, room: memoryview) -> int:
        if offset == 0:
            self._pieces, self._rest = self._start(), memoryview(b"")
        self._rest = self._rest or memoryview(next(self._pieces, b""))
        count = min(len(room), len(self._rest))
        room[:count], self._rest = self._rest[:count], self._rest[count:]
        return count


def _in_pieces(rows: int, encode: Callable[[slice], bytes]) -> Iterator[bytes]:
    """Each piece's size tells how many rows the next should have."""
    first, step = 0, 1
    while first < rows:
        piece = encode(slice(first, first + step))
        yield piece
        first, step = (
            first + step,
            max(1, min(64 * step, _PIECE_BYTES * step // max(1, len(piece)))),
        )


def _sliceable(value: Any) -> Any:
    """What NumPy can be given a slice at a time, as an h5py dataset or a memmap can."""
    if isinstance(value, np.ma.MaskedArray) or hasattr(value, "toarray"):
        raise InputError(
            f"a {type(value).__name__} is not read; give its .filled(numpy.nan) or its .toarray()"
        )
    is_stored = isinstance(getattr(value, "dtype", None), np.dtype) and not hasattr(value, "iloc")
    return value if is_stored else np.asarray(value)


def _npy(array: Any) -> Iterator[bytes]:
    dtype = np.dtype(np.float64) if array.dtype == object else array.dtype
    header = io.BytesIO()
    description = np.lib.format.dtype_to_descr(dtype)
    np.lib.format.write_array_header_1_0(
        header, {"descr": description, "fortran_order": False, "shape": tuple(array.shape)}
    )
    yield header.getvalue()
    count = array.shape[0] if array.shape else 0
    yield from _in_pieces(count, lambda rows: np.asarray(array[rows], dtype).tobytes())


def _labels(value: Any) -> Any:
    """Among names, which pandas holds as objects, anything else is a missing label."""
    array = _sliceable(value)
    if array.dtype.kind in "OT" and any(isinstance(label, str) for label in np.ravel(array)):
        names = [label if isinstance(label, str) else "" for label in np.ravel(array)]
        return np.array(names).reshape(array.shape)
    return array


def _csv(frames: list[Any], names: list[str]) -> Iterator[bytes]:
    header = io.StringIO()
    csv.writer(header).writerow(names)
    yield header.getvalue().encode()

    def encode(rows: slice) -> bytes:
        parts = [frame.iloc[rows].reset_index(drop=True) for frame in frames]
        piece = sys.modules["pandas"].concat(parts, axis=1)
        text: str = piece.to_csv(header=False, index=False, na_rep="NA", lineterminator="\r\n")
        return text.encode()

    yield from _in_pieces(len(frames[0]), encode)


@dataclass
class Source:
    """What is to be read, and the keywords that it is read with."""

    keywords: dict[str, Any]
    names: list[bytes] = field(default_factory=list)
    files: list[VirtualFile] = field(default_factory=list)

    def add(self, name: str, pieces: Callable[[], Iterator[bytes]]) -> bytes:
        self.files.append((name, _Pieces(pieces)))
        return name.encode()


def _target_names(y: Any, features: list[str]) -> list[str]:
    names = [name if isinstance(name, str) else "" for name in y.columns]
    for i, name in enumerate(names):
        names[i] = name or ("target" if len(names) == 1 else f"target{i + 1}")
        while names[i] in features:
            names[i] += "_"
    return names


def _add_frame(source: Source, x: Any, y: Any, targets: list[str] | None) -> None:
    for keyword in ("delimiter", "decimal", "encoding", "no_header"):
        if source.keywords.get(keyword):
            raise UsageError(f"{keyword}= is for a file's text, not a DataFrame; leave it out")
    pandas = sys.modules["pandas"]
    frames, names = [x], [str(name) for name in x.columns]
    if y is not None:
        y = pandas.DataFrame(y)
        if len(y) != len(x):
            raise InputError(f"there are {len(y)} targets for {len(x)} rows")
        if source.keywords.get("target") is not None:
            raise UsageError("give the targets either as y or by target=, not both")
        own = _target_names(y, names)
        if targets is None:
            source.keywords["target"] = own
        elif len(own) != len(targets):
            raise InputError(f"y has {len(own)} columns, where {len(targets)} are needed")
        frames.append(y)
        names += own if targets is None or set(own) == set(targets) else targets
    if targets is not None:
        # A model ignores this column, but a row of blank text is then no blank line to pass over.
        frames.append(pandas.DataFrame(np.broadcast_to(np.int8(1), len(x)), copy=False))
        names.append("a row of a DataFrame")
    source.keywords |= {"delimiter": ",", "decimal": "."}
    source.names = [source.add("the DataFrame", lambda: _csv(frames, names))]


def source_of(data: Any, keywords: Mapping[str, Any], targets: list[str] | None = None) -> Source:
    """`data` is a path, a list of them, an array, a DataFrame, or one of those and y in a tuple.

    `targets` are the names that a DataFrame's y must go by, where a model or dataset has them.
    """
    source = Source(dict(keywords))
    x, y = data, source.keywords.pop("labels", None)
    if isinstance(data, tuple):
        if len(data) != 2 or y is not None:
            raise UsageError(
                "a tuple is (X, y), and takes no labels=; give several files as a list"
            )
        x, y = data
    if is_frame(x):
        _add_frame(source, x, y, targets)
        return source
    if is_path(x) or (isinstance(x, list) and all(map(is_path, x))):
        source.names = [os.fsencode(path) for path in ([x] if is_path(x) else x)]
    else:
        array = _sliceable(x)
        source.names = [source.add("the array X", lambda: _npy(array))]
    if y is not None and not is_path(y):
        labels = _labels(y)
        y = source.add("the array y", lambda: _npy(labels))
    source.keywords["labels"] = y
    return source


def categories_of(data: Any) -> list[str]:
    """The columns that pandas holds as categories, which their CSV would not show."""
    x = data[0] if isinstance(data, tuple) and data else data
    if not is_frame(x):
        return []
    return [str(name) for name, dtype in x.dtypes.items() if dtype.name == "category"]


def task_of(y: Any) -> str | None:
    """One rule for a `y` in memory, whatever holds X. None leaves it to the library."""
    if y is None or is_path(y):
        return None
    if getattr(getattr(y, "dtype", None), "name", None) == "category":
        return "classification"
    labels = np.asarray(_labels(y))
    if labels.size != len(np.atleast_1d(labels)):
        return None
    if labels.dtype.kind in "iu":
        distinct = len(np.unique(labels))
        are_classes = distinct < _FEW_CLASSES or distinct <= labels.size / _ROWS_OF_A_CLASS
    elif labels.dtype.kind in "fO":
        values = labels.astype(float)
        are_classes = bool(np.all((values == 0) | (values == 1) | np.isnan(values)))
    else:
        are_classes = labels.dtype.kind in "bSU"
    return "classification" if are_classes else "regression"
