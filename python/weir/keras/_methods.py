"""`fit`, `evaluate` and `predict`, step for step as a Keras model's own methods go."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Any

import keras
import numpy as np

from weir._call import check_keywords
from weir._errors import UsageError, warn
from weir._keywords import Running
from weir.keras._batches import shares_a_model
from weir.keras._callbacks import Callbacks, directed, refusals_of
from weir.keras._columns import Floats, is_column
from weir.keras._data import Source
from weir.keras._model import graph_of, is_subclassed
from weir.keras._objective import Objective
from weir.keras._sources import Sources
from weir.keras._trainer import Task, Trainer

if TYPE_CHECKING:
    from typing_extensions import Unpack


def _check_call(model: Any, keywords: Mapping[str, Any], **counts: Any) -> None:
    check_keywords(keywords, Running.__annotations__)
    if not isinstance(model, keras.Model):
        raise TypeError(f"the first argument must be a model of Keras 3, not {type(model)}")
    for name, count in counts.items():
        if count is not None and not (isinstance(count, numbers.Integral) and int(count) >= 0):
            raise UsageError(f"{name} must be a whole number that is not negative, not {count!r}")


def _check_compiled(model: Any, trains: bool = False) -> None:
    if not model.compiled:
        raise UsageError("You must call `compile()` before using the model.")
    if trains and model.optimizer is None:
        raise UsageError("the model was compiled without an optimizer")


def _limited(count: int | None, what: str) -> int | None:
    """Keras has global limits for a quick trial of a program."""
    most = getattr(keras.config, f"max_{what}", lambda: None)()
    if most and (not count or count > most):
        warn(f"Limiting {what} to {most}")
        return int(most)
    return count or None


def _executed(model: Any, steps: int | None) -> int | None:
    """Keras ends a pass only between executions."""
    return steps and math.ceil(steps / model.steps_per_execution) * model.steps_per_execution


def _objective(model: Any, *sources: Source, class_weight: Any = None) -> Objective | None:
    """For sources whose rows differ only in having weights."""
    if is_subclassed(model):
        return None
    shapes = [source.sample.shapes for source in sources]
    if not all(one.targets for one in shapes):
        raise UsageError("the loss needs targets, and `y` is None")
    by_output = zip(*(one.weights for one in shapes), strict=True)
    weights = [next((shape for shape in given if shape is not None), None) for given in by_output]
    return Objective(model, shapes[0].targets, weights, class_weight)


def _fits_one_graph(first: Source, second: Source) -> bool:
    one, other = first.sample.shapes, second.sample.shapes
    return (one.inputs, one.targets) == (other.inputs, other.targets) and all(
        None in pair or pair[0] == pair[1] for pair in zip(one.weights, other.weights, strict=True)
    )


def _fit_tasks(
    model: Any, trainer: Trainer, source: Source, held_out: Source | None, class_weight: Any
) -> tuple[Task, Task]:
    """For training and for validation, which as a rule share a graph. Each is planned now, so that
    neither is refused later."""
    shares = held_out is None or _fits_one_graph(source, held_out)
    sources = [source, held_out] if held_out and shares else [source]
    objective = _objective(model, *sources, class_weight=class_weight)
    training = testing = Task(source, objective, True, held_out.held_bytes if held_out else 0)
    trainer.open(training)
    if held_out and (not shares or (training.depends_on_batch and held_out.batch != source.batch)):
        testing = Task(held_out, _objective(model, held_out), False, source.held_bytes)
        trainer.open(testing)
        trainer.open(training)
    return training, testing


def _test(
    model: Any, trainer: Trainer, task: Task, source: Source, steps: int | None, hooks: Callbacks
) -> dict[str, Any]:
    assert task.objective
    source.rewind()
    model.stop_evaluating = False
    hooks("on_test_begin")
    done = 0
    for done in trainer.run(task, source, _executed(model, steps), False):
        hooks.stepped("test", done, task.objective.logs)
        if model.stop_evaluating:
            break
    logs = task.objective.logs() if done else {}
    hooks("on_test_end", logs)
    return logs


def _train(
    model: Any, trainer: Trainer, task: Task, steps: int | None, hooks: Callbacks
) -> dict[str, Any]:
    assert task.objective
    most_batches = 1 if hooks.guards or model.stop_training else None
    done = 0
    for done in trainer.run(task, task.source, _executed(model, steps), True, most_batches):
        hooks.stepped("train", done, task.objective.logs)
        if model.stop_training:
            break
    return task.objective.logs() if done else {}


def _validates(epoch: int, frequency: Any) -> bool:
    return bool(
        epoch + 1 in frequency if isinstance(frequency, list) else (epoch + 1) % frequency == 0
    )


def fit(
    model: Any,
    x: Any = None,
    y: Any = None,
    batch_size: int | None = None,
    epochs: int = 1,
    verbose: Any = "auto",
    callbacks: Any = None,
    validation_split: float = 0.0,
    validation_data: Any = None,
    shuffle: Any = True,
    class_weight: Mapping[Any, float] | None = None,
    sample_weight: Any = None,
    initial_epoch: int = 0,
    steps_per_epoch: int | None = None,
    validation_steps: int | None = None,
    validation_batch_size: int | None = None,
    validation_freq: int | list[int] = 1,
    **keywords: Unpack[Running],
) -> Any:
    """`model.fit(...)`, in planned memory. It returns the `History`, and leaves the weights and the
    optimiser's state in the model, even after an exception or Ctrl-C.

    Whatever weir cannot do exactly as Keras does raises one UsageError before training.
    """
    _check_call(
        model,
        keywords,
        batch_size=batch_size,
        epochs=epochs,
        initial_epoch=initial_epoch,
        steps_per_epoch=steps_per_epoch,
        validation_steps=validation_steps,
        validation_batch_size=validation_batch_size,
    )
    _check_compiled(model, trains=True)
    is_period = isinstance(validation_freq, numbers.Integral) and int(validation_freq) > 0
    if not is_period and not isinstance(validation_freq, list):
        raise UsageError(f"Expected `validation_freq` to be a list or int, not {validation_freq!r}")
    if class_weight is not None and sample_weight is not None:
        raise UsageError("You cannot give `class_weight` and `sample_weight` at the same time.")
    epochs = epochs and (_limited(epochs, "epochs") or 0)
    steps = _limited(steps_per_epoch, "steps_per_epoch")
    validation_steps = _limited(validation_steps, "steps_per_epoch")
    share = validation_split if validation_data is None else 0
    refusals = refusals_of(
        callbacks, "train", *["test"] * bool(share or validation_data is not None)
    )
    if shares_a_model():
        refusals.append("- the distribution: weir.keras trains in one process, on one device")
    options = {"quiet": verbose == 0, **keywords}
    with ExitStack() as stack:
        sources, data = Sources(model, stack, options), (x, y, sample_weight)
        shuffles = bool(shuffle) and shuffle != "batch"  # The order within a batch changes nothing.
        source = sources.open(data, batch_size, steps, trains=True, shuffle=shuffles, share=share)
        held_out = None
        if share or validation_data is not None:
            data = data if share else keras.utils.unpack_x_y_sample_weight(validation_data)
            if data[1] is None and is_column(data[0]):
                raise UsageError("validation_data has no targets; give it as (x, y)")
            batch = validation_batch_size or batch_size
            held_out = sources.open(data, batch, validation_steps, share=share)
        trainer = stack.enter_context(closing(Trainer(model, options, refusals, trains=True)))
        training, testing = _fit_tasks(model, trainer, source, held_out, class_weight)
        assert training.objective
        hooks = Callbacks(model, trainer, callbacks, verbose, steps or source.batches, epochs)
        stack.enter_context(directed(hooks.all, training.objective.directions))

        source.rewind()
        model.stop_training = False
        logs: dict[str, Any] = {}
        hooks("on_train_begin")
        for epoch in range(getattr(model, "_initial_epoch", None) or initial_epoch, epochs):
            hooks("on_epoch_begin", epoch)
            logs = _train(model, trainer, training, steps, hooks)
            if held_out and _validates(epoch, validation_freq):
                scores = _test(model, trainer, testing, held_out, validation_steps, hooks)
                logs |= {f"val_{name}": score for name, score in scores.items()}
            hooks("on_epoch_end", epoch, logs)
            if model.stop_training:
                break
        trainer.close()
        hooks("on_train_end", logs)
    return model.history


def evaluate(
    model: Any,
    x: Any = None,
    y: Any = None,
    batch_size: int | None = None,
    verbose: Any = "auto",
    sample_weight: Any = None,
    steps: int | None = None,
    callbacks: Any = None,
    return_dict: bool = False,
    **keywords: Unpack[Running],
) -> Any:
    """`model.evaluate(...)`, in planned memory: the loss, or a list of it and the metrics."""
    _check_call(model, keywords, batch_size=batch_size, steps=steps)
    _check_compiled(model)
    steps = _limited(steps, "steps_per_epoch")
    options = {"quiet": verbose == 0, **keywords}
    with ExitStack() as stack:
        source = Sources(model, stack, options).open((x, y, sample_weight), batch_size, steps)
        trainer = stack.enter_context(
            closing(Trainer(model, options, refusals_of(callbacks, "test")))
        )
        task = Task(source, _objective(model, source))
        trainer.open(task)
        hooks = Callbacks(model, trainer, callbacks, verbose, steps or source.batches)
        logs = _test(model, trainer, task, source, steps, hooks)
    assert task.objective
    return logs if return_dict else task.objective.in_order(logs)


class _Predictions:
    """An array for each output. They grow in place if a stream has more rows than were expected."""

    def __init__(self, model: Any, outputs: list[dict[str, Any]], rows: int) -> None:
        self._graph, self._rows = graph_of(model), 0
        self._arrays = [
            np.empty((rows, *output["shape"]), tensor.dtype)
            for output, tensor in zip(outputs, self._graph.outputs, strict=True)
        ]

    def _resize(self, rows: int) -> None:
        for array in self._arrays:
            array.resize((rows, *array.shape[1:]), refcheck=False)

    def add(self, outputs: Floats) -> None:
        first, self._rows, start = self._rows, self._rows + len(outputs), 0
        if self._rows > len(self._arrays[0]):
            self._resize(self._rows + self._rows // 4)
        for array in self._arrays:
            width = math.prod(array.shape[1:])
            array[first : self._rows].reshape(-1, width)[:] = outputs[:, start : start + width]
            start += width

    def packed(self) -> Any:
        self._resize(self._rows)
        packed = keras.tree.pack_sequence_as(self._graph.output, self._arrays)
        return packed[0] if isinstance(packed, list | tuple) and len(packed) == 1 else packed


def predict(
    model: Any,
    x: Any,
    batch_size: int | None = None,
    verbose: Any = "auto",
    steps: int | None = None,
    callbacks: Any = None,
    **keywords: Unpack[Running],
) -> Any:
    """`model.predict(...)`, in planned memory: NumPy arrays in the structure of the outputs."""
    _check_call(model, keywords, batch_size=batch_size, steps=steps)
    steps = _limited(steps, "steps_per_epoch")
    options = {"quiet": verbose == 0, **keywords}
    with ExitStack() as stack:
        sources = Sources(model, stack, options, predicts=True)
        source = sources.open((x, None, None), batch_size, steps)
        executed = _executed(model, steps)
        most_rows = (
            source.rows,
            source.batches and source.batches * source.batch,
            executed and executed * source.batch,
        )
        task = Task(source, None, held_outputs=min(filter(None, most_rows), default=0))
        trainer = stack.enter_context(
            closing(Trainer(model, options, refusals_of(callbacks, "predict")))
        )
        trainer.open(task)
        hooks = Callbacks(model, trainer, callbacks, verbose, steps or source.batches)
        predictions = _Predictions(model, trainer.summary["outputs"], task.held_outputs)
        task.keep = predictions.add
        model.stop_predicting = False
        hooks("on_predict_begin")
        for done in trainer.run(task, source, executed, False):
            hooks.stepped("predict", done, dict)
            if model.stop_predicting:
                break
        hooks("on_predict_end")
    return predictions.packed()
