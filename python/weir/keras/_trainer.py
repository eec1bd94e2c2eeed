"""A Keras model in the library: the passes over its rows, and its state on the way in and out."""

from __future__ import annotations

import contextlib
import functools
import json
import math
import signal
import sys
import threading
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import keras
import numpy as np

from weir import _native
from weir._call import calling
from weir._errors import Error, InputError, UsageError, in_keywords
from weir.keras._columns import Column, Floats, Shape
from weir.keras._data import Source, Span, Table
from weir.keras._model import (
    Description,
    dumps,
    graph_of,
    replaced,
    settings_of,
    strays,
    variables_in,
    walk,
    with_input_shape,
)
from weir.keras._objective import Objective
from weir.keras._optimizer import Optimizer

_REFUSED = "weir cannot run this model exactly as Keras does:"
_FLOAT_BYTES, _INDEX_BYTES = 4, 8
_WHOLE_LIMIT = 1 << 24  # From here on, float32 skips whole numbers.
_SCALARS = -1  # The variable whose moments are the optimiser's own numbers.


@dataclass
class Task:
    """What one graph is opened for."""

    source: Source
    objective: Objective | None  # None to predict.
    trains: bool = False
    held_bytes: int = 0  # By the call's other source.
    held_outputs: int = 0  # The rows whose outputs the call keeps.
    keep: Callable[[Floats], None] | None = None  # Gets each slot's outputs, which do not last.
    sample: Table = field(init=False)  # Rows of the shapes that the graph is for.

    def __post_init__(self) -> None:
        self.sample = self.source.sample

    def suits(self, table: Table) -> bool:
        inputs, targets, weights = table.shapes
        return inputs == self.sample.shapes.inputs and (
            not self.objective or self.objective.suits(targets, weights)
        )

    def reshape(self, table: Table) -> None:
        """For a batch of other shapes, as when each is padded to its own longest sequence."""
        self.sample, (_, targets, weights) = table, table.shapes
        if self.objective and not self.objective.suits(targets, weights):
            self.objective.reshape(targets, weights)

    @property
    def depends_on_batch(self) -> bool:
        """Whether inference must take Keras' batches, and not those that are fastest."""
        return bool(self.objective and self.objective.depends_on_batch)


class _Lent:
    """Memory of the library's, which stays open for as long as an array refers to it."""

    def __init__(self, handle: object, address: int, shape: Shape) -> None:
        self._handle = handle
        self.__array_interface__ = {
            "version": 3,
            "data": (address, False),
            "shape": shape,
            "typestr": np.dtype(np.float32).str,
        }


def _squeezed(shape: Sequence[int]) -> list[int]:
    return [size for size in shape if size != 1]


def _cast(values: Floats, dtype: str, name: str) -> None:
    """As Keras converts an input to the type that the model declares."""
    if dtype == "bool":
        np.not_equal(values, 0, out=values)
    elif dtype in ("float16", "bfloat16"):
        np.positive(values, out=values, dtype=dtype, casting="unsafe")
    elif "int" in dtype:
        np.trunc(values, out=values)
        if not max(values.max(), -values.min()) < _WHOLE_LIMIT:
            raise InputError(
                f"{name} is an input of {dtype}, which weir holds exactly only below "
                f"{_WHOLE_LIMIT:,}, and it has values from {values.min():.0f} to "
                f"{values.max():.0f}; number them from 0"
            )


class _Filling:
    """The rows of a slot, as they are gathered."""

    def __init__(self, inputs: Floats, span: Span, dtypes: Sequence[str]) -> None:
        self.inputs, self.rows, self._dtypes = inputs, 0, dtypes
        self.steps = 0  # Of the pass, up to the last of these rows.
        self.targets = [self._room(column) for column in span.table.targets]
        self.weights = [self._room(column) for column in span.table.weights]

    def _room(self, column: Column | None) -> Floats | None:
        return np.empty((len(self.inputs), *column.shape), np.float32) if column else None

    def add(self, span: Span, skipped: int, count: int) -> None:
        rows, table = span.rows(skipped, count), span.table
        here, start = slice(self.rows, self.rows + count), 0
        for column, dtype in zip(table.inputs, self._dtypes, strict=True):
            out = self.inputs[here, start : start + column.width].reshape(count, *column.shape)
            column.gather(rows, out)
            _cast(out, dtype, column.name)
            start += column.width
        rooms = (*self.targets, *self.weights)
        for other, room in zip((*table.targets, *table.weights), rooms, strict=True):
            if other is not None and room is not None:
                other.gather(rows, room[here])
        self.rows += count

    def filled(self, rooms: list[Floats | None]) -> list[Floats | None]:
        return [None if room is None else room[: self.rows] for room in rooms]


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ctrl-C waits, so that a model is never left with some weights old and some new."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    caught = []
    signal.signal(signal.SIGINT, lambda *arguments: caught.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    if caught:
        handler(*caught[0])


class Trainer:
    """One graph is open at a time. For another, as when the validation rows have another shape,
    the state goes back to Keras and out again."""

    def __init__(
        self, model: Any, keywords: Mapping[str, Any], refusals: Sequence[str], trains: bool = False
    ) -> None:
        self._model, self._keywords = model, keywords
        self._description = Description(model)
        self._optimizer = Optimizer(model.optimizer) if trains else None
        self._refusals = [*self._description.refusals, *refusals]
        if self._optimizer:
            self._refusals += self._optimizer.refusals(getattr(model, "trainable_weights", ()))
            self._description.warn_of_reach()
        # Where Keras traces its step, it too reads the settings only once.
        is_eager = trains and (keras.backend.backend() == "torch" or model.run_eagerly)
        self._settings = settings_of(model) if is_eager else None
        self._task: Task | None = None
        self._handle: object = None
        self.summary: dict[str, Any] = {}
        self._batch = self._tail = 0
        self._variables: dict[int, Any] = {}
        self._trained: dict[int, Any] = {}
        self._steps = 0  # The optimiser's.
        self._weights_are_newer = self._moments_are_newer = False
        # The states of the random layers give the seed, and move on with every step, as in Keras.
        generators = (getattr(layer, "seed_generator", None) for layer in walk(model))
        self._seeds = list({id(one): one.state for one in generators if one}.values())
        self._draws = 0

    def _request(self, task: Task, batch: int, tail: int) -> dict[str, Any]:
        sample = task.sample
        targets = sum(column.width for column in sample.columns[len(sample.inputs) :])
        largest = max((math.prod(v.shape) for v in getattr(self._model, "weights", ())), default=0)
        request = {
            **self._description.request,
            "inputs": sample.shapes.inputs,
            "predicts": True,
            "rows": batch + tail if task.trains else task.source.rows or sys.maxsize,
            "batch": batch,
            "any_batch": not task.trains and not task.depends_on_batch,
            "seed": zlib.crc32(b"".join(state.numpy().tobytes() for state in self._seeds)),
            # Two slots' targets, and the order of the rows.
            "row_bytes": 2 * targets * _FLOAT_BYTES + _INDEX_BYTES,
            # A variable is copied on its way from the library, and then by Keras.
            "held_bytes": 2 * largest * _FLOAT_BYTES
            + task.held_bytes
            + task.source.held_bytes
            + max(column.temporary_bytes for column in sample.columns),
            "held_outputs": task.held_outputs,
        }
        if task.objective:
            request |= task.objective.request
            request["row_bytes"] += task.objective.row_bytes
            request["held_bytes"] += task.objective.held_bytes
        if task.trains and self._optimizer:
            request |= self._optimizer.request(self._description.places)
        elif self._optimizer:
            request["held_bytes"] += self._optimizer.added_bytes
        return request

    def _open_library(self, request: Mapping[str, Any], refusals: list[str]) -> tuple[object, str]:
        """Python's refusals and the importer's come in one error."""
        try:
            with calling([], self._keywords) as call:
                opened = _native.keras_open(call, dumps(request))
        except Error as error:
            message = str(error)
            if message.startswith(_REFUSED):
                refusals = [*message.splitlines()[1:], *refusals]
            elif not refusals:
                raise type(error)(in_keywords(message)) from None
        if refusals:
            raise UsageError("\n".join([_REFUSED, *dict.fromkeys(refusals)]))
        return opened

    def _match_variables(self, new_shape: Shape | None) -> dict[int, Any]:
        """Those that the graph uses, by their numbers in the summary."""
        model, entries = self._model, self.summary["variables"]
        listed = variables_in(model, entries)
        used = {n: listed[n] for n, entry in enumerate(entries) if "tensor" in entry}
        lacking = [
            f"- {entry['layer'][-1]}: its arguments call for a {entry['name']} that it lacks"
            for entry, variable in zip(entries, listed, strict=True)
            if variable is None and "tensor" in entry
        ]
        if refusals := [*lacking, *strays(model, listed)]:
            raise UsageError("\n".join([_REFUSED, *refusals]))
        if new_shape and any(
            _squeezed(v.shape) != _squeezed(entries[n]["shape"]) for n, v in used.items()
        ):
            raise InputError(
                f"the model takes {model.input_shape}, but is given rows of "
                + "x".join(map(str, new_shape))
            )
        return used

    def open(self, task: Task, batch: int | None = None, tail: int | None = None) -> None:
        self.close()
        self._batch = task.source.batch if batch is None else batch
        self._tail = task.source.tail if tail is None else tail
        refusals = [*self._refusals, *(task.objective.refusals if task.objective else ())]
        request = self._request(task, self._batch, self._tail)
        shape = request["inputs"][0]
        resized = with_input_shape(request["model"], shape)
        handle, text = self._open_library(
            request | {"model": resized or request["model"]}, refusals
        )
        self.summary = json.loads(text)
        self._variables = self._match_variables(shape if resized else None)
        self._task, self._handle = task, handle
        self._dtypes = [tensor.dtype for tensor in graph_of(self._model).inputs]
        self._widths = [
            sum(math.prod(tensor["shape"]) for tensor in self.summary[ends])
            for ends in ("inputs", "outputs")
        ]
        if task.objective:
            task.objective.bind(self.summary)
        if task.trains and self._optimizer:
            self._optimizer.adopt(self._model.trainable_variables, self.summary["optimizer"])
            trained = {*map(id, self._model.trainable_weights)}
            self._trained = {n: v for n, v in self._variables.items() if id(v) in trained}
            if waiting := self._optimizer.waiting:
                waiting.refresh = self._give_moments
        self.take_state()

    def close(self) -> None:
        """Gives Keras all that was learnt."""
        if self._task is None:
            return
        waiting = self._optimizer and self._optimizer.waiting
        try:
            with _uninterrupted():
                self._give_all()
                for state in self._seeds if self._draws else ():
                    state.assign(state.numpy() + np.array([0, self._draws], state.dtype))
        finally:
            self._task, self._handle, self._draws = None, None, 0
            self._variables, self._trained = {}, {}
            if waiting:
                waiting.refresh = None

    # The state.

    def _write(self, number: int, moment: int, values: Any) -> None:
        values = np.ascontiguousarray(values, np.float32)
        _native.keras_write(self._handle, number, moment, values.ctypes.data, values.size)

    def _read(self, number: int, moment: int) -> Floats:
        values = np.empty(() if number == _SCALARS else self._variables[number].shape, np.float32)
        _native.keras_read(self._handle, number, moment, values.ctypes.data, values.size)
        return values

    def _give_moments(self) -> None:
        if self._optimizer and self._trained and self._moments_are_newer:
            for number, variable in self._trained.items():
                self._optimizer.take_moments(variable, functools.partial(self._read, number))
            self._optimizer.take_moments(None, functools.partial(self._read, _SCALARS))
            self._optimizer.steps = self._steps
            self._moments_are_newer = False

    def give_steps(self) -> None:
        if self._optimizer and self._trained:
            self._optimizer.steps = self._steps

    def _changed_weights(self) -> Iterator[tuple[int, Any]]:
        for number, variable in self._variables.items() if self._weights_are_newer else ():
            if number in self._trained or self.summary["variables"][number].get("statistic"):
                yield number, variable

    def give_state(self) -> None:
        """Brings Keras' variables up to date. An unbuilt optimiser asks for its own."""
        if not self._weights_are_newer or not self._optimizer:
            return
        with _uninterrupted():
            for number, variable in self._changed_weights():
                variable.assign(self._read(number, 0))
            self._weights_are_newer = False
            if self._optimizer.waiting:
                self.give_steps()
            else:
                self._give_moments()

    def _give_all(self) -> None:
        with _uninterrupted():
            self.give_state()
            self._give_moments()

    @contextlib.contextmanager
    def lending_weights(self) -> Iterator[None]:
        """Meanwhile the model's get_weights and set_weights are true, though its variables lag."""
        model = self._model

        def get_weights() -> list[Any]:
            numbers = {id(variable): number for number, variable in self._changed_weights()}
            return [
                self._read(numbers[id(v)], 0) if id(v) in numbers else v.numpy()
                for v in model.weights
            ]

        def set_weights(weights: list[Any]) -> None:
            self.give_state()
            type(model).set_weights(model, weights)
            self.take_state()

        with (
            replaced([model], "get_weights", lambda _: get_weights),
            replaced([model], "set_weights", lambda _: set_weights),
        ):
            yield

    def take_rate(self) -> None:
        if self._optimizer and self._trained:
            _native.keras_set_optimizer(self._handle, self._steps, self._optimizer.rate)

    def take_state(self) -> None:
        for number, variable in self._variables.items():
            self._write(number, 0, variable.numpy())
        if self._optimizer and self._trained and not self._moments_are_newer:
            self._optimizer.give_moments(None, functools.partial(self._write, _SCALARS))
            for number, variable in self._trained.items():
                self._optimizer.give_moments(variable, functools.partial(self._write, number))
        self._steps = self._optimizer.steps if self._optimizer else 0
        self.take_rate()

    def take_changes(self) -> None:
        """After a callback that may have done anything."""
        if self._settings is None or self._settings == (settings := settings_of(self._model)):
            self.take_state()
            return
        task = self._task
        self.close()
        self._settings, self._description = settings, Description(self._model)
        self._optimizer = Optimizer(self._model.optimizer)
        if task:
            self.open(task)

    # Passes.

    def _lent(self, address: int, rows: int, width: int) -> Floats:
        return np.asarray(_Lent(self._handle, address, (rows, width)))

    def _fillings(
        self, task: Task, spans: Iterator[Span], training: bool, most_batches: int | None
    ) -> Iterator[_Filling | Span]:
        """Full slots, or a span that the open graph cannot take. Where the batches matter, they are
        the graph's, and a short one ends its slot."""
        filling, steps, is_batched = None, 0, training or task.depends_on_batch
        for span in spans:
            tail = span.count % span.batch
            if (
                (is_batched and span.batch != self._batch)
                or (training and tail not in (0, self._tail))
                or not task.suits(span.table)
            ):
                if filling:
                    yield filling
                    filling = None
                yield span
            done = 0
            while done < span.count:
                if filling is None:
                    rows = self.summary["slot_rows"]
                    rows = min(rows, most_batches * self._batch) if most_batches else rows
                    address = _native.keras_inputs(self._handle)
                    filling = _Filling(
                        self._lent(address, rows, self._widths[0]), span, self._dtypes
                    )
                count = min(span.count - done, len(filling.inputs) - filling.rows)
                filling.add(span, done, count)
                done += count
                filling.steps = steps + math.ceil(done / span.batch)
                ends_short = is_batched and tail > 0 and done == span.count
                if filling.rows == len(filling.inputs) or ends_short:
                    yield filling
                    filling = None
            steps += math.ceil(span.count / span.batch)
        if filling:
            yield filling

    def _start(self, task: Task, filling: _Filling, training: bool) -> Any:
        fed = None
        if task.objective:
            targets, weights = filling.filled(filling.targets), filling.filled(filling.weights)
            fed = task.objective.feed(filling.inputs[: filling.rows], targets, weights, training)
        steps = math.ceil(filling.rows / self._batch)
        if training:
            self._draws += steps
            self._steps += steps
            self._weights_are_newer = self._moments_are_newer = True
        _native.keras_start(self._handle, filling.rows, training)
        return fed

    def _finish(self, task: Task, steps: int, rows: int, fed: Any, training: bool) -> int:
        try:
            address, penalty = _native.keras_finish(self._handle)
        except Error:
            if training:  # Keras keeps the weights that it had, which no bad row has touched.
                self._weights_are_newer = self._moments_are_newer = False
            raise
        outputs = self._lent(address, rows, self._widths[1])
        if task.objective:
            task.objective.update(fed, outputs, penalty)
        if task.keep:
            task.keep(outputs)
        return steps

    def _open_for(self, task: Task, span: Span) -> None:
        before = [output["shape"] for output in self.summary["outputs"]]
        task.reshape(span.table)
        self.open(task, span.batch, span.count % span.batch)
        after = [output["shape"] for output in self.summary["outputs"]]
        if task.keep and after != before:
            raise InputError(
                f"the predictions have rows of {before} and then of {after}, which make no one "
                "array; pad the batches to one length, or predict each in a call of its own"
            )

    def run(
        self,
        task: Task,
        source: Source,
        steps: int | None,
        training: bool,
        most_batches: int | None = None,
    ) -> Iterator[int]:
        """One pass, which gives the steps so far after each slot. A card works on one slot while
        the next is gathered, but nothing is under way when the caller resumes, so it may stop."""
        if task is not self._task:
            self.open(task)
        if task.objective:
            task.objective.reset()
        source.begin_epoch()
        started = None
        for item in self._fillings(task, source.spans(steps), training, most_batches):
            if started:
                yield self._finish(task, *started, training)
                started = None
            if isinstance(item, Span):
                self._open_for(task, item)
            else:
                started = item.steps, item.rows, self._start(task, item, training)
        if started:
            yield self._finish(task, *started, training)
        # A bad row takes the model back to what Keras has, so that must be no older than this pass.
        if source.runs_users_code or (training and source.has_unseen_rows):
            self._give_all()
        source.end_epoch()
