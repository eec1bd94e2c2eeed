"""Notices and progress on stderr: one line that is redrawn in a terminal or a notebook, and a line
for each epoch or trial in a log."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

_REDRAW_SECONDS = 0.1
_said_of_devices: set[str] = set()


@dataclass(frozen=True, kw_only=True)
class Epoch:
    """What a training's callback gets. Without validation rows the `val_` scores are NaN.

    Epoch 0 is the weights of `init`, before any training, and its `loss` is NaN.
    """

    number: int
    loss: float
    val_loss: float
    metric: str
    val_metric: float
    best: bool


class Progress(NamedTuple):
    """weir_progress."""

    stage: str
    unit: str
    done: int
    total: int
    resident_bytes: int
    planned_bytes: int
    epoch: int
    epochs: int
    loss: float
    val_loss: float
    val_metric: float
    metric: str
    best: bool
    trial: int
    state: str
    settings: str
    rank: int

    def position(self) -> str:
        if self.stage == "trial":
            return f"trial {self.trial} {self.state} ({self.done}/{self.total})"
        epoch = f"epoch {self.epoch}/{self.epochs}" if self.epochs else f"epoch {self.epoch}"
        if self.stage == "epoch":
            return epoch
        title = epoch if self.epoch else self.stage
        share = f"{self.done / self.total:.0%}" if self.total else f"{self.done:,} {self.unit}"
        return f"{title} {'validating ' if self.stage == 'validate' else ''}{share}"

    def line(self) -> str:
        fields = [self.position()]
        if self.epoch and math.isfinite(self.loss):
            fields.append(f"loss {self.loss:.4f}")
        if self.metric and not math.isnan(self.val_loss):
            fields += [f"val_loss {self.val_loss:.4f}", f"val_{self.metric} {self.val_metric:.5g}"]
        fields += [
            "best" if self.best else "",
            self.settings,
            f"{self.resident_bytes / 2**20:.0f} MiB",
        ]
        return "  ".join(filter(None, fields))


class Display:
    def __init__(self, quiet: bool, callback: Callable[[Epoch], object] | None) -> None:
        self._stream = None if quiet else sys.stderr
        self._callback = callback
        self._redraws = bool(self._stream and ("ipykernel" in sys.modules or self._stream.isatty()))
        self._drawn_width = 0
        self._drawn_seconds = -math.inf
        self._last_result = ""

    def _draw(self, text: str, end: str = "") -> None:
        if self._stream:
            start = "\r" if self._drawn_width else ""
            print(start + text.ljust(self._drawn_width), end=end, file=self._stream, flush=True)
        self._drawn_width = 0 if end else len(text)
        self._drawn_seconds = time.monotonic()

    def notice(self, message: str) -> None:
        if self._stream and message.startswith("using "):  # The choice of a device, at every call.
            if message in _said_of_devices:
                return
            _said_of_devices.add(message)
        self._draw(f"note: {message}", end="\n")

    def progress(self, *fields: Any) -> None:
        now = Progress(*fields)
        if self._stream and now.rank == 0:
            self._show(now)
        if self._callback and now.stage == "epoch":
            self._callback(
                Epoch(
                    number=now.epoch,
                    loss=now.loss,
                    val_loss=now.val_loss,
                    metric=now.metric,
                    val_metric=now.val_metric,
                    best=now.best,
                )
            )

    def _show(self, now: Progress) -> None:
        is_result = now.stage in ("epoch", "trial")
        if not self._redraws:
            if is_result:
                self._draw(now.line(), end="\n")
            return
        if is_result:
            self._last_result = now.line()
        if time.monotonic() - self._drawn_seconds >= _REDRAW_SECONDS:
            self._draw(now.line())

    def close(self) -> None:
        """Leaves the last epoch or trial in view, and nothing else."""
        if self._last_result or self._drawn_width:
            self._draw(self._last_result, end="\n" if self._last_result else "\r")
