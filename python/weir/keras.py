"""A weir.Loader for Keras' `fit`, `evaluate` and `predict`."""

from __future__ import annotations

from typing import Any

import keras

from weir._loader import Loader

__all__ = ["Batches"]


class Batches(keras.utils.PyDataset):  # type: ignore[misc]
    """`model.fit(Batches(loader), validation_data=Batches(loader.validation), epochs=10)`"""

    def __init__(self, loader: Loader) -> None:
        super().__init__()
        self.loader = loader
        self._epoch: int | None = None
        self._places: dict[int, int] = {}

    def __len__(self) -> int:
        return len(self.loader)

    def on_epoch_begin(self) -> None:
        self._epoch, self._places = None, {}

    def __getitem__(self, index: int) -> Any:
        if not 0 <= index < len(self):
            raise IndexError(index)
        if not self.loader.shuffled:
            return self.loader.read(0, index)
        if self._epoch is None:
            self._epoch, self.loader.epoch = self.loader.epoch, self.loader.epoch + 1
        # Keras asks in an order of its own. The rows are shuffled already, and the next are ready.
        return self.loader.read(self._epoch, self._places.setdefault(index, len(self._places)))
