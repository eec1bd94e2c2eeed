"""Keras' callbacks round weir's passes, which take many steps at a time."""

from __future__ import annotations

import contextlib
import enum
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import keras

from weir.keras._model import refusal
from weir.keras._trainer import Trainer

_REDRAW_SECONDS = 0.05
_BATCH_HOOKS = {
    "train": ("on_batch_begin", "on_batch_end", "on_train_batch_begin", "on_train_batch_end"),
    "test": ("on_test_batch_begin", "on_test_batch_end"),
    "predict": ("on_predict_batch_begin", "on_predict_batch_end"),
}


class _Reach(enum.Enum):
    """What a callback may touch. To bring all of Keras' variables up to date can take as long as a
    small model's epoch, so that is done only for those that might look."""

    LOGS = enum.auto()
    RATE = enum.auto()
    WEIGHT_LISTS = enum.auto()  # Only through get_weights and set_weights.
    READS = enum.auto()
    ANYTHING = enum.auto()


_REACHES = {
    "keras.CSVLogger": _Reach.LOGS,
    "keras.History": _Reach.LOGS,
    "keras.ProgbarLogger": _Reach.LOGS,
    "keras.TerminateOnNaN": _Reach.LOGS,
    "optuna_integration.KerasPruningCallback": _Reach.LOGS,
    "optuna_integration.TFKerasPruningCallback": _Reach.LOGS,
    "keras.ReduceLROnPlateau": _Reach.RATE,
    "keras.EarlyStopping": _Reach.WEIGHT_LISTS,
    "keras.ModelCheckpoint": _Reach.READS,
    "keras.TensorBoard": _Reach.READS,
}


def _reach_of(callback: Any) -> _Reach:
    if any(name.startswith("on_") for name in vars(callback)):
        return _Reach.ANYTHING
    package = type(callback).__module__.partition(".")[0]
    return _REACHES.get(f"{package}.{type(callback).__name__}", _Reach.ANYTHING)


def _batch_work(callback: Any, hook: str) -> str | None:
    """Why the hook would have to run after every step, if it would."""
    method = getattr(callback, hook, None)
    owner, _, _ = getattr(method, "__qualname__", "").partition(".")
    if not getattr(method, "__module__", "").startswith("keras."):
        return method and f"it has {hook}"
    if owner in ("Callback", "ProgbarLogger", "TerminateOnNaN"):
        return None
    if owner == "TensorBoard":
        if callback._should_trace:
            return "it has a profile_batch"
        return None if callback.update_freq == "epoch" else 'its update_freq is not "epoch"'
    if hasattr(callback, "save_freq"):
        return None if callback.save_freq == "epoch" else 'its save_freq is not "epoch"'
    return f"it has {hook}"


def listed(callbacks: Any) -> list[Any]:
    if isinstance(callbacks, keras.callbacks.CallbackList):
        return list(callbacks.callbacks)
    return list(keras.tree.flatten(callbacks)) if callbacks else []


def refusals_of(callbacks: Any, *stages: str) -> list[str]:
    hooks = [hook for stage in stages for hook in _BATCH_HOOKS[stage]]
    lines = []
    for callback in listed(callbacks):
        if reason := next(filter(None, (_batch_work(callback, hook) for hook in hooks)), None):
            lines.append(refusal(callback, f"{reason}, and weir calls back only between epochs"))
    return lines


@contextlib.contextmanager
def directed(callbacks: Sequence[Any], directions: Mapping[str, str]) -> Iterator[None]:
    """With mode="auto" a callback asks the compiled metrics which way is better, and those are
    never built here."""
    changed = []
    for callback in callbacks:
        if hasattr(callback, "_set_monitor_op") and getattr(callback, "mode", None) == "auto":
            direction = directions.get(callback.monitor.removeprefix("val_"))
            if direction:
                callback.mode = "max" if direction == "up" else "min"
                changed.append(callback)
    try:
        yield
    finally:
        for callback in changed:
            callback.mode = "auto"


class Callbacks:
    """Each hook finds the model as it is in the library, and what it changes goes back there."""

    def __init__(
        self,
        model: Any,
        trainer: Trainer,
        callbacks: Any,
        verbose: Any,
        steps: int | None,
        epochs: int | None = None,
    ) -> None:
        """Only `fit` has `epochs`."""
        if not isinstance(callbacks, keras.callbacks.CallbackList):
            callbacks = keras.callbacks.CallbackList(
                callbacks,
                add_history=epochs is not None,
                add_progbar=verbose != 0,
                model=model,
                verbose=verbose,
                epochs=1 if epochs is None else epochs,
                steps=steps,
            )
        self._list, self._trainer = callbacks, trainer
        self.all: list[Any] = callbacks.callbacks
        self._bars = [c for c in self.all if isinstance(c, keras.callbacks.ProgbarLogger)]
        self._drawn_seconds = -math.inf
        # These must see every step's loss.
        self.guards = [c for c in self.all if isinstance(c, keras.callbacks.TerminateOnNaN)]

    def __call__(self, hook: str, *arguments: Any) -> None:
        default = getattr(keras.callbacks.Callback, hook)
        reaches = {
            _reach_of(callback)
            for callback in self.all
            if getattr(getattr(callback, hook), "__func__", None) is not default
        }
        trainer = self._trainer
        sees = bool(reaches & {_Reach.READS, _Reach.ANYTHING})
        if sees:
            trainer.give_state()
        elif _Reach.RATE in reaches:
            trainer.give_steps()
        lends = _Reach.WEIGHT_LISTS in reaches and not sees
        with trainer.lending_weights() if lends else contextlib.nullcontext():
            getattr(self._list, hook)(*arguments)
        if _Reach.ANYTHING in reaches:
            trainer.take_changes()
        elif _Reach.RATE in reaches:
            trainer.take_rate()

    def stepped(self, stage: str, steps: int, logs: Callable[[], dict[str, Any]]) -> None:
        for guard in self.guards if stage == "train" else ():
            guard.on_batch_end(steps - 1, logs())
        if not self._bars:
            return
        is_due = time.monotonic() - self._drawn_seconds >= _REDRAW_SECONDS
        for bar in self._bars:
            bar.seen = steps
            if is_due and bar.verbose == 1:
                getattr(bar, f"on_{stage}_batch_end")(steps - 1, logs())
                self._drawn_seconds = time.monotonic()
