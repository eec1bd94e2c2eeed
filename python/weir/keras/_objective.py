"""The compiled losses: their targets on the way in, and the logs on the way out."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import keras


def by_output(model: Any, y: Any, shared: bool = False) -> list[Any]:
    return list(keras.tree.flatten(y))


class Objective:
    def __init__(self, model: Any, targets: Any, weights: Any, class_weight: Any = None) -> None:
        self.refusals: list[str] = []
        if (
            model.loss != "mse"
            or model._compile_metrics
            or class_weight
            or any(w is not None for w in weights)
        ):
            self.refusals.append('- loss: only "mse" is supported, with no metrics or weights')
        loss = keras.saving.serialize_keras_object(keras.losses.MeanSquaredError())
        losses = [{"loss": loss, "weight": 1.0, "target": shape} for shape in targets]
        self.request = {"losses": losses, "predicts": False}
        self.row_bytes = self.held_bytes = 0
        self.depends_on_batch = False
        self.directions = {"loss": "down"}
        self._width = sum(map(math.prod, targets))

    def bind(self, summary: Mapping[str, Any]) -> None:
        pass

    def reset(self) -> None:
        self._sum, self._rows = 0.0, 0

    def feed(self, slot: Any, targets: Any, weights: Any, training: bool) -> Any:
        start = slot.shape[1] - self._width
        for target in targets:
            flat = target.reshape(len(slot), -1)
            slot[:, start : start + flat.shape[1]] = flat
            start += flat.shape[1]

    def update(self, fed: Any, outputs: Any, penalty: float) -> None:
        self._sum += float(outputs.sum(dtype=float)) + penalty * len(outputs)
        self._rows += len(outputs)

    def logs(self) -> dict[str, Any]:
        return {"loss": self._sum / self._rows}

    def in_order(self, logs: Mapping[str, Any]) -> Any:
        return logs["loss"]
