"""`fit`, `evaluate` and `predict`, step for step as a Keras model's own methods go."""

from __future__ import annotations

import math
import numbers
import warnings
from collections.abc import Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import keras
import numpy as np

from weir._call import check_keywords
from weir._errors import UsageError
from weir._keywords import Running
from weir.keras._callbacks import Callbacks, directed, refusals_of
from weir.keras._data import Source, source_of
from weir.keras._model import graph_of, is_subclassed
from weir.keras._objective import Objective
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
        warnings.warn(f"Limiting {what} to {most}", stacklevel=3)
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


def _open_trainer(
    stack: ExitStack,
    model: Any,
    keywords: Mapping[str, Any],
    verbose: Any,
    refusals: list[str],
    *tasks: Task,
) -> Trainer:
    """Each task is planned, so that none is refused later. The last stays open."""
    trains = any(task.trains for task in tasks)
    trainer = Trainer(model, {"quiet": verbose == 0, **keywords}, refusals, trains)
    stack.callback(trainer.close)
    for task in tasks:
        trainer.open(task)
    return trainer


def _test(
    model: Any, trainer: Trainer, task: Task, source: Source, steps: int | None, hooks: Callbacks
) -> dict[str, Any]:
    assert task.objective
    source.rewind()
    model.stop_evaluating = False
    hooks("on_test_begin")
    logs: dict[str, Any] = {}
    slots = 0
    for slot in trainer.run(task, source.spans(_executed(model, steps)), False):
        slots += 1
        hooks.stepped("test", slot.steps, task.objective.logs)
        if model.stop_evaluating:
            break
    if slots:
        logs = task.objective.logs()
    hooks("on_test_end", logs)
    return logs


def _train(
    model: Any, trainer: Trainer, task: Task, steps: int | None, hooks: Callbacks
) -> dict[str, Any]:
    assert task.objective
    most_batches = 1 if hooks.guards or model.stop_training else None
    slots = 0
    for slot in trainer.run(task, task.source.spans(_executed(model, steps)), True, most_batches):
        slots += 1
        hooks.stepped("train", slot.steps, task.objective.logs)
        if model.stop_training:
            break
    trainer.give_steps()
    return task.objective.logs() if slots else {}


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
    with ExitStack() as stack:
        data = x, y, sample_weight
        shuffles = bool(shuffle) and shuffle != "batch"  # The order within a batch changes nothing.
        source = source_of(model, data, batch_size, steps, shuffle=shuffles, share=share)
        stack.callback(source.close)
        held_out = None
        if share or validation_data is not None:
            data = data if share else keras.utils.unpack_x_y_sample_weight(validation_data)
            batch = validation_batch_size or batch_size
            held_out = source_of(
                model, data, batch, validation_steps, share=share, is_tail=bool(share)
            )
            stack.callback(held_out.close)
        if held_out is None or _fits_one_graph(source, held_out):
            sources = [source, held_out] if held_out else [source]
            objective = _objective(model, *sources, class_weight=class_weight)
            training = testing = Task(
                source, objective, True, held_out.held_bytes if held_out else 0
            )
            tasks = [training]
        else:
            objective = _objective(model, source, class_weight=class_weight)
            training = Task(source, objective, True, held_out.held_bytes)
            testing = Task(held_out, _objective(model, held_out), False, source.held_bytes)
            tasks = [training, testing, training]
        refusals = refusals_of(callbacks, "train", *["test"] * (held_out is not None))
        trainer = _open_trainer(stack, model, keywords, verbose, refusals, *tasks)
        assert objective
        hooks = Callbacks(
            model,
            trainer,
            callbacks,
            True,
            verbose=verbose,
            epochs=epochs,
            steps=steps or source.batches,
        )
        stack.enter_context(directed(hooks.all, objective.directions))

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
    with ExitStack() as stack:
        source = source_of(model, (x, y, sample_weight), batch_size, steps)
        stack.callback(source.close)
        task = Task(source, _objective(model, source))
        trainer = _open_trainer(
            stack, model, keywords, verbose, refusals_of(callbacks, "test"), task
        )
        hooks = Callbacks(
            model,
            trainer,
            callbacks,
            False,
            verbose=verbose,
            epochs=1,
            steps=steps or source.batches,
        )
        logs = _test(model, trainer, task, source, steps, hooks)
    assert task.objective
    return logs if return_dict else task.objective.in_order(logs)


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
    with ExitStack() as stack:
        source = source_of(model, (x, None, None), batch_size, steps, predicts=True)
        stack.callback(source.close)
        task = Task(source, None)
        trainer = _open_trainer(
            stack, model, keywords, verbose, refusals_of(callbacks, "predict"), task
        )
        hooks = Callbacks(
            model,
            trainer,
            callbacks,
            False,
            verbose=verbose,
            epochs=1,
            steps=steps or source.batches,
        )
        graph = graph_of(model)
        results = [
            np.empty((source.rows or 0, *output["shape"]), tensor.dtype)
            for output, tensor in zip(trainer.summary["outputs"], graph.outputs, strict=True)
        ]
        model.stop_predicting = False
        hooks("on_predict_begin")
        rows = 0
        for slot in trainer.run(task, source.spans(_executed(model, steps)), False):
            first, rows, start = rows, rows + len(slot.outputs), 0
            for result in results:
                if rows > len(result):
                    result.resize((rows * 5 // 4, *result.shape[1:]), refcheck=False)
                width = math.prod(result.shape[1:])
                result[first:rows].reshape(-1, width)[:] = slot.outputs[:, start : start + width]
                start += width
            hooks.stepped("predict", slot.steps, dict)
            if model.stop_predicting:
                break
        for result in results:
            result.resize((rows, *result.shape[1:]), refcheck=False)
        hooks("on_predict_end")
    packed = keras.tree.pack_sequence_as(graph.output, results)
    return packed[0] if isinstance(packed, list | tuple) and len(packed) == 1 else packed
