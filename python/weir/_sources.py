"""Arrays and DataFrames as the library reads them: an .npy file or an Arrow stream that is made a
piece at a time, and never exists whole."""

from __future__ import annotations

import io
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from weir import _hdf5
from weir._arrow import Streamed, batches
from weir._call import is_list
from weir._errors import InputError, UsageError, warn_left_out
from weir._frames import Column, cells_of, columns_of, is_categorical, is_frame, is_stream

if TYPE_CHECKING:
    from weir._native import VirtualFile

_PIECE_BYTES = 512 << 10
_GLANCE_ROWS = 1000
_OF_AN_ARRAY = "array column "
# Keywords that give a value for each row, and the flags that then name their columns.
BESIDE_ROWS = {"sample_weight": "weight", "groups": "group"}


def is_path(value: object) -> bool:
    return isinstance(value, str | bytes | os.PathLike)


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
    dtype = _hdf5.dtype_of(array) if _hdf5.is_dataset(array) else dtype
    header = io.BytesIO()
    entries: dict[str, Any] = {
        "descr": np.lib.format.dtype_to_descr(dtype),
        "fortran_order": False,
        "shape": tuple(array.shape),
    }
    if _hdf5.is_dataset(array) and (fill := _hdf5.fill_value(array)) is not None:
        entries["fill"] = repr(fill)
    np.lib.format.write_array_header_1_0(header, entries)
    yield header.getvalue()
    if _hdf5.is_dataset(array):
        yield from _hdf5.pieces(array)
        return
    count = array.shape[0] if array.shape else 0
    yield from _in_pieces(count, lambda rows: np.asarray(array[rows], dtype).tobytes())


def _labels(value: Any) -> Any:
    """Among names, which pandas holds as objects, anything else is a missing label."""
    array = _sliceable(value)
    if _hdf5.is_dataset(array):
        return array
    if array.dtype.kind in "OT" and any(isinstance(label, str) for label in np.ravel(array)):
        names = [label if isinstance(label, str) else "" for label in np.ravel(array)]
        return np.array(names).reshape(array.shape)
    return array


@dataclass
class Source:
    """What is to be read, and the keywords that it is read with."""

    keywords: dict[str, Any]
    names: list[bytes] = field(default_factory=list)
    files: list[VirtualFile] = field(default_factory=list)

    def add(self, name: str, pieces: Callable[[], Iterator[bytes]]) -> bytes:
        self.files.append((name, _Pieces(pieces)))
        return name.encode()


def _follows_from(target: Any, feature: Any) -> bool:
    """Whether the target is the feature in another form, as its logarithm or its code is. The same
    column a day later is not."""
    pairs = [
        (x, y)
        for x, y in zip(cells_of(feature), cells_of(target), strict=True)
        if not {str(x), str(y)} & {"None", "nan", "<NA>", "NaT"}
    ]
    target_of = dict(pairs)
    if any(target_of[x] != y for x, y in pairs):
        return False
    if all(isinstance(cell, Real) for pair in pairs for cell in pair):
        ordered = [target_of[x] for x in sorted(target_of)]
        if sorted(ordered) in (ordered, ordered[::-1]):
            return True
    return 2 * len(target_of) <= len(pairs) or all(x == y for x, y in pairs)


def _own_names(y: list[Column]) -> list[str]:
    return [
        name if name and isinstance(name, str) else f"target{i + 1 if len(y) > 1 else ''}"
        for i, (name, _) in enumerate(y)
    ]


def _name_targets(x: list[Column], y: list[Column], drop: Any) -> tuple[list[int], list[str]]:
    """The places of the features that are not a target over again, and names that they lack."""
    places, names = list(range(len(x))), _own_names(y)
    for i, (_, target) in enumerate(y):
        for place in [place for place in places if str(x[place].name) == names[i]]:
            if isinstance(x[place].values, Streamed):
                if names[i] not in (drop if is_list(drop) else str(drop).split(",")):
                    raise InputError(
                        f"the stream has a column {names[i]!r}, from which y may be made; give "
                        f"drop={names[i]!r}, or give y another name if it is not"
                    )
            elif _follows_from(target, x[place].values):
                places.remove(place)
                warn_left_out({names[i]: "the target is made from it"})
        while any(str(x[place].name) == names[i] for place in places):
            names[i] += "_"
    return places, names


def _match_targets(
    x: list[Column], y: list[Column], targets: list[str]
) -> tuple[list[int], list[str]]:
    """The same, where the targets' names are settled."""
    if len(y) != len(targets):
        raise InputError(f"y has {len(y)} columns, where {len(targets)} are needed")
    own = _own_names(y)
    places = [place for place, column in enumerate(x) if str(column.name) not in targets]
    return places, own if set(own) == set(targets) else targets


def _as_table(x: Any) -> dict[str, Any]:
    array = None if is_path(x) or is_stream(x) else _sliceable(x)
    if array is None or array.ndim != 2:
        raise UsageError(
            "sample_weight= and groups= go with a DataFrame or an (N, F) array; for a file or a "
            "stream, name one of its columns with weight= or group="
        )
    return {f"{_OF_AN_ARRAY}{i}": array[:, i] for i in range(array.shape[1])}


def with_named_columns(data: Any, features: Sequence[str]) -> Any:
    """An array that came with weights or groups was read as a table, and so is any later one."""
    x, *rest = data if isinstance(data, tuple) and data else [data]
    was_array = features and all(name.startswith(_OF_AN_ARRAY) for name in features)
    if not was_array or is_frame(x) or is_path(x):
        return data
    return (_as_table(x), *rest) if rest else _as_table(x)


def _take_columns_beside(source: Source) -> list[Column]:
    beside = []
    for keyword, flag in BESIDE_ROWS.items():
        if (values := source.keywords.pop(keyword, None)) is None:
            continue
        if source.keywords.get(flag) is not None:
            raise UsageError(f"give either {keyword}= or {flag}=, not both")
        if np.ndim(values := np.asarray(values)) != 1:
            raise InputError(f"{keyword} has the shape {values.shape}; give one value for each row")
        source.keywords[flag] = name = f"({keyword})"
        beside.append(Column(name, values))
    return beside


def _add_frame(
    source: Source, table: Any, given: Any, targets: list[str] | None, index: Sequence[Column]
) -> None:
    for keyword in ("delimiter", "encoding", "no_header"):
        if source.keywords.get(keyword):
            raise UsageError(f"{keyword}= is for a file's text, not a DataFrame; leave it out")
    if is_stream(given):
        raise InputError("y cannot be a stream; put it in X, and name it with target=")
    once = is_stream(table)
    x, y = columns_of(table), [] if given is None else columns_of(given)
    held = y if once else x
    rows = len(held[0].values) if held else None
    for name, values in held:
        if len(values) != rows:
            raise InputError(f"column {name!r} has {len(values)} values, and the first has {rows}")
    places, names = list(range(len(x))), list[str]()
    if y:
        for _, values in y:
            if len(values) != rows:
                raise InputError(f"there are {len(values)} targets for {rows or 0} rows")
        if source.keywords.get("target") is not None:
            raise UsageError("give the targets either as y or by target=, not both")
        if targets is None:
            places, names = _name_targets(x, y, source.keywords.get("drop"))
            source.keywords["target"] = list(names)
        else:
            places, names = _match_targets(x, y, targets)
    names = [str(x[place].name) for place in places] + names
    columns = [x[place].values for place in places] + [values for _, values in y]
    for level in index:
        if len(level.values) != rows:
            raise InputError(f"{level.name} has {len(level.values)} values for {rows} rows")
        if level.name not in names:
            names.append(level.name)
            columns.append(level.values)
    name = "the stream" if once else "the DataFrame"
    source.files.append((name, lambda: batches(names, columns, rows), once))
    source.names = [name.encode()]


def source_of(
    data: Any,
    keywords: Mapping[str, Any],
    targets: list[str] | None = None,
    index: Sequence[Column] = (),
) -> Source:
    """`data` is a path, a list of them, an array, a DataFrame, or one of those and y in a tuple.

    `targets` are the names that a DataFrame's y must go by, where a model or dataset has them.
    `index` has the levels of its index that are to follow its columns.
    """
    source = Source(dict(keywords))
    x, y = data, source.keywords.pop("labels", None)
    if isinstance(data, tuple):
        if len(data) not in (2, 3) or y is not None or any(map(is_path, data[2:])):
            raise UsageError(
                "a tuple is (X, y) or (X, y, sample_weight), and takes no labels=; give several "
                "files as a list"
            )
        x, y, *weights = data
        if weights:
            source.keywords["sample_weight"] = weights[0]
    if beside := _take_columns_beside(source):
        x = x if is_frame(x) and not is_stream(x) else _as_table(x)
    if is_frame(x):
        _add_frame(source, x, y, targets, [*index, *beside])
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


def declares_classes(y: Any) -> bool:
    """Whether the type of a `y` in memory is categories or text, even if they look like numbers."""
    if _hdf5.is_dataset(y):
        return _hdf5.holds_text(y)
    if y is None or is_path(y) or is_stream(y):
        return False
    if not is_frame(y) and _sliceable(y).ndim not in (1, 2):
        return False
    columns = columns_of(y)
    if len(columns) != 1:
        return False
    first_cells = cells_of(columns[0].values, slice(_GLANCE_ROWS))
    is_date = getattr(getattr(columns[0].values, "dtype", None), "kind", "") == "M"
    is_text = not is_date and any(isinstance(cell, str) for cell in first_cells)
    return is_text or is_categorical(columns[0].values)
