"""The rows of a call, and the order in which its passes take them."""

from __future__ import annotations

import itertools
import math
import numbers
import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from weir import _native
from weir._errors import InputError, UsageError, warn
from weir.keras._columns import Column, Rows, Shape, column_of, is_column
from weir.keras._model import build, by_input, is_subclassed
from weir.keras._objective import by_output

DEFAULT_BATCH = 32


class Shapes(NamedTuple):
    """Of a row: for each of the model's inputs, and then for each of its outputs."""

    inputs: list[Shape]
    targets: list[Shape | None]
    weights: list[Shape | None]

    @property
    def ranks(self) -> list[list[int | None]]:
        parts = self.inputs, self.targets, self.weights
        return [[None if shape is None else len(shape) for shape in part] for part in parts]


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
            [column.shape if column else None for column in self.targets],
            [column.shape if column else None for column in self.weights],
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
    runs_users_code = False  # Which may look at the model, as when it mines hard examples.
    has_unseen_rows = True  # A stream may always bring new ones.

    def begin_epoch(self) -> None:
        return

    def end_epoch(self) -> None:
        return

    @abstractmethod
    def rewind(self) -> None: ...

    @abstractmethod
    def _spans(self, steps: int | None) -> Iterator[Span]: ...

    def spans(self, steps: int | None) -> Iterator[Span]:
        taken = 0
        for span in self._spans(steps):
            taken += math.ceil(span.count / span.batch)
            yield span
        if steps and taken < steps:
            warn(f"Your input ran out of data after {taken} of {steps} steps, which ends the epoch")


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
        self.has_unseen_rows &= self._place > 0
        shuffle = None
        if self._seed is not None:
            self._seed += first == 0
            shuffle = self._seed, self.rows
        yield Span(self.sample, self._first + first, count, self.batch, shuffle)


class Stream(Source):
    """Batches that something else has made. `begin` starts a pass over them, and `first` is one
    that was read out of turn. With a `batch`, each holds several batches of that many rows."""

    def __init__(
        self,
        table_of: Callable[[Any], Table],
        begin: Callable[[], Iterator[Any]],
        batches: int | None,
        first: Any = None,
        batch: int | None = None,
    ) -> None:
        self._table_of, self._begin, self.batches = table_of, begin, batches
        self._pass: Iterator[Any] | None = None
        self._taken, self._cuts = 0, batch is not None
        if first is None:
            rest = begin()
            if (first := next(rest, None)) is None:
                raise InputError("x gives no batches")
            self._pass = itertools.chain([first], rest)
        self.sample = table_of(first)
        self.batch = min(batch or self.sample.rows, self.sample.rows)
        self._rest: Span | None = None

    def rewind(self) -> None:
        if self._taken > 0:
            self._pass, self._rest, self._taken = None, None, 0

    def _next(self) -> Span | None:
        if self._pass is None:
            self._pass = self._begin()
        if (batch := next(self._pass, None)) is None:
            return None
        table = self._table_of(batch)
        if table.shapes.ranks != self.sample.shapes.ranks:
            raise InputError(
                f"batches may differ only in the sizes of their axes, but x gave "
                f"{self.sample.shapes} and then {table.shapes}"
            )
        if not self._cuts:
            self.batch = max(self.batch, table.rows)
        return Span(table, 0, table.rows, self.batch)

    def _spans(self, steps: int | None) -> Iterator[Span]:
        taken = 0
        while taken != steps and (span := self._rest or self._next()):
            count = min(span.count, (steps - taken) * span.batch) if steps else span.count
            rest = replace(span, first=span.first + count, count=span.count - count)
            self._rest = rest if rest.count else None
            batches = math.ceil(count / span.batch)
            taken, self._taken = taken + batches, self._taken + batches
            yield replace(span, count=count)
        if taken != steps or self._taken == self.batches:
            next(self._pass or iter(()), None)  # Which lets it end its epoch.
            self._pass, self._taken = None, 0
