"""The rows of a call, and the order in which its passes take them."""

from __future__ import annotations

import math
import numbers
import random
import types
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import keras
import numpy as np

from weir import _native
from weir._errors import InputError, UsageError
from weir._loader import Loader
from weir.keras._batches import Batches
from weir.keras._columns import Column, Rows, Shape, column_of, is_column
from weir.keras._model import build, by_input, is_subclassed
from weir.keras._objective import by_output

DEFAULT_BATCH = 32


class Shapes(NamedTuple):
    """Of a row: for each of the model's inputs, and then for each of its outputs."""

    inputs: list[Shape]
    targets: list[Shape | None]
    weights: list[Shape | None]


def _columns_in(data: Any, name: str) -> Any:
    """The same structure of lists and dicts, with a Column for each array."""
    if data is None:
        return None
    if isinstance(data, Mapping):
        return {key: _columns_in(item, f"{name}[{key!r}]") for key, item in data.items()}
    if isinstance(data, list | tuple) and not _is_of_numbers(data):
        return [_columns_in(item, f"{name}[{place}]") for place, item in enumerate(data)]
    if not isinstance(data, list | tuple | range) and not is_column(data):
        raise InputError(
            f"Unrecognized data type: {name} is a {type(data).__name__}, and not an array, a "
            "frame, or a list or dict of those"
        )
    return column_of(data, name)


def _is_of_numbers(data: Any) -> bool:
    while isinstance(data, list | tuple) and data:
        data = data[0]
    return isinstance(data, numbers.Number | np.bool_)


class Table:
    """Columns of one length, in the order of the model's inputs and outputs."""

    def __init__(self, model: Any, x: Any, y: Any = None, sample_weight: Any = None) -> None:
        if x is None:
            raise UsageError("x is None, and must be the rows for the model")
        x, y = _columns_in(x, "x"), _columns_in(y, "y")
        sample_weight = _columns_in(sample_weight, "sample_weight")
        self.inputs: list[Column] = by_input(model, x)
        build(model, [column.shape for column in self.inputs])
        self.targets: list[Column | None] = []
        self.weights: list[Column | None] = []
        if y is not None and not is_subclassed(model):
            self.targets = by_output(model, y)
            self.weights = [None] * len(self.targets)
            if sample_weight is not None:
                self.weights = by_output(model, sample_weight, shared=True)
        self.columns = [c for c in (*self.inputs, *self.targets, *self.weights) if c is not None]
        self.rows = self.inputs[0].rows
        if any(column.rows != self.rows for column in self.columns):
            sizes = ", ".join(f"{column.name} has {column.rows}" for column in self.columns)
            raise InputError(
                "Data cardinality is ambiguous. All arrays must have the same number of rows, "
                f"but {sizes}"
            )
        if self.rows == 0:
            raise InputError("x has no rows")
        self.shapes = Shapes(
            [column.shape for column in self.inputs],
            [column and column.shape for column in self.targets],
            [column and column.shape for column in self.weights],
        )


@dataclass(frozen=True)
class Span:
    """Consecutive batches, of which only the last may be short."""

    table: Table
    first: int
    count: int
    batch: int
    shuffle: tuple[int, int] | None = None  # A seed, and the rows that it puts in order.

    def rows(self, skipped: int, count: int) -> Rows:
        first = self.first + skipped
        if self.shuffle is None:
            return slice(first, first + count)
        order = np.empty(count, np.int64)
        _native.keras_shuffle(*self.shuffle, first, count, order.ctypes.data)
        return order


class Source(ABC):
    """As in Keras, an epoch of so many steps goes on where the last one stopped, and ends early if
    the data does."""

    sample: Table  # Some of its rows.
    batch: int
    tail = 0  # The rows of the last batch, if it is known to be short.
    batches: int | None
    rows: int | None = None
    held_bytes = 0

    @abstractmethod
    def rewind(self) -> None: ...

    @abstractmethod
    def _spans(self, steps: int | None) -> Iterator[Span]: ...

    def close(self) -> None:  # noqa: B027
        """Frees what it opened."""

    def spans(self, steps: int | None) -> Iterator[Span]:
        taken = 0
        for span in self._spans(steps):
            taken += math.ceil(span.count / span.batch)
            yield span
        if steps and taken < steps:
            warnings.warn(
                f"Your input ran out of data after {taken} of {steps} steps, which ends the epoch",
                stacklevel=5,
            )


class Arrays(Source):
    rows: int
    batches: int

    def __init__(
        self, table: Table, rows: range, batch: int | None, steps: int | None, shuffle: bool
    ) -> None:
        self.sample, self._first, self.rows = table, rows.start, len(rows)
        wanted = batch or (math.ceil(self.rows / steps) if steps else DEFAULT_BATCH)
        self.batch = min(int(wanted), self.rows)
        self.batches, self.tail = math.ceil(self.rows / self.batch), self.rows % self.batch
        # Python's generator is among those that keras.utils.set_random_seed sets.
        self._seed = random.getrandbits(63) if shuffle else None
        self._place = 0

    def rewind(self) -> None:
        self._place = 0

    def _spans(self, steps: int | None) -> Iterator[Span]:
        first, left = self._place, self.rows - self._place
        count = min(steps * self.batch, left) if steps else left
        self._place = (first + count) % self.rows
        shuffle = None
        if self._seed is not None:
            self._seed += first == 0
            shuffle = self._seed, self.rows
        yield Span(self.sample, self._first + first, count, self.batch, shuffle)


class Stream(Source):
    """Batches that something else has made. `begin` starts a pass over them."""

    def __init__(
        self,
        model: Any,
        begin: Callable[[], Iterator[Any]],
        batches: int | None,
        predicts: bool,
        first: Any = None,
    ) -> None:
        self._model, self._begin, self.batches, self._predicts = model, begin, batches, predicts
        self._pass: Iterator[Any] | None = None
        self._taken = 0
        self._peeked: Table | None = None
        if first is None:
            self._pass = begin()
            if (first := next(self._pass, None)) is None:
                raise InputError("x gives no batches")
            self._peeked = self._table(first)
        self.sample = self._table(first)
        self.batch = self.sample.rows

    def _table(self, batch: Any) -> Table:
        parts = keras.utils.unpack_x_y_sample_weight(batch)
        return Table(self._model, *parts[: 1 if self._predicts else 3])

    def rewind(self) -> None:
        if self._peeked is None:
            self._pass, self._taken = None, 0

    def _next(self) -> Table | None:
        table, self._peeked = self._peeked, None
        if table is not None:
            return table
        self._pass = self._pass or self._begin()
        if (batch := next(self._pass, None)) is None:
            return None
        table = self._table(batch)
        if table.shapes != self.sample.shapes:
            raise InputError(
                f"weir plans for rows of one shape, but x gave {self.sample.shapes} and then "
                f"{table.shapes}; pad them to one"
            )
        return table

    def _spans(self, steps: int | None) -> Iterator[Span]:
        taken = 0
        while taken != steps and (table := self._next()):
            taken, self._taken = taken + 1, self._taken + 1
            self.batch = max(self.batch, table.rows)
            yield Span(table, 0, table.rows, self.batch)
        if taken != steps or self._taken == self.batches:
            next(self._pass or iter(()), None)  # Which lets it end its epoch.
            self.rewind()


def _loader_stream(model: Any, loader: Loader, predicts: bool) -> Stream:
    if loader.summary["device"] != "cpu":
        raise UsageError("open the loader without device=, and give that to this call")
    if len(loader) == 0:
        raise InputError("the loader gives no batches")
    stream = Stream(model, loader.__iter__, len(loader), predicts, loader.read(loader.epoch, 0))
    stream.rows = min(loader.rows, len(loader) * stream.batch)
    stream.tail = stream.rows % stream.batch
    return stream


def _py_dataset_stream(model: Any, dataset: Any, shuffle: bool, predicts: bool) -> Stream:
    try:
        count = dataset.num_batches
    except (AttributeError, NotImplementedError):
        count = len(dataset)
    if count == 0:
        raise InputError("x gives no batches")

    def begin() -> Iterator[Any]:
        if hasattr(dataset, "on_epoch_begin"):
            dataset.on_epoch_begin()
        places = range(count or 1 << 62)
        for place in random.sample(places, count) if shuffle and count else places:
            yield dataset[place]
        dataset.on_epoch_end()

    return Stream(model, begin, count, predicts, dataset[0])


def _is_a(data: object, *names: str) -> bool:
    """By name, so that no framework is imported to ask."""
    return any(base.__name__ in names for base in type(data).__mro__)


def _stream_of(model: Any, data: Any, shuffle: bool, predicts: bool) -> Stream | None:
    if isinstance(data, Loader | Batches):
        return _loader_stream(model, getattr(data, "loader", data), predicts)
    if isinstance(data, keras.utils.PyDataset):
        return _py_dataset_stream(model, data, shuffle, predicts)
    if _is_a(data, "DatasetV2"):
        count = int(data.cardinality())
        return Stream(model, data.as_numpy_iterator, count if count >= 0 else None, predicts)
    if _is_a(data, "DataLoader"):
        is_sized = hasattr(getattr(data, "dataset", None), "__len__")
        return Stream(model, data.__iter__, len(data) if is_sized else None, predicts)
    if isinstance(data, types.GeneratorType):
        return Stream(model, data.__iter__, None, predicts)
    return None


def split_place(rows: int, share: float) -> int:
    """The first of the rows that validate."""
    if not 0 < share < 1:
        raise UsageError(f"validation_split must be between 0 and 1, and is {share}")
    place = math.floor(rows * (1.0 - share))
    if place in (0, rows):
        raise UsageError(
            f"{rows} rows are too few to split by validation_split={share}; give more rows, or "
            "another share"
        )
    return place


def source_of(
    model: Any,
    data: tuple[Any, Any, Any],
    batch: int | None,
    steps: int | None,
    *,
    shuffle: bool = False,
    predicts: bool = False,
    share: float = 0,
    is_tail: bool = False,
) -> Source:
    """`data` is x, y and sample_weight. With a `share` of validation_split, it gives one side."""
    x, y, sample_weight = data
    if stream := _stream_of(model, x, shuffle, predicts):
        if y is not None or sample_weight is not None:
            raise UsageError(
                f"x is a {type(x).__name__}, whose batches hold the targets and any weights, so "
                "`y` and `sample_weight` should not be passed"
            )
        if share:
            raise UsageError(
                "`validation_split` is only supported for arrays, frames and a weir.Dataset, and "
                f"x is a {type(x).__name__}; give validation_data"
            )
        return stream
    table = Table(model, x, y, sample_weight)
    place = split_place(table.rows, share) if share else table.rows
    return Arrays(
        table, range(place, table.rows) if is_tail else range(place), batch, steps, shuffle
    )
