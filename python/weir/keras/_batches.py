"""A weir.Loader for Keras' `fit`, `evaluate` and `predict`."""

from __future__ import annotations

import math
import sys
from typing import Any

import keras

from weir._loader import Loader

# Beyond either of these, a batch that is read out of turn costs more than a step does.
_MOST_SEEKABLE_ROWS, _MOST_SEEKABLE_VALUES = 1 << 16, 1 << 24


def _distribution() -> Any:
    return keras.distribution.distribution() if hasattr(keras, "distribution") else None


def _keras_shard() -> tuple[int, int]:
    """Which of how many processes this is, as Keras 3.16 and later deal out the indices."""
    distribution = _distribution()
    if not getattr(distribution, "auto_shard_dataset", False):
        return 0, 1
    return getattr(distribution, "data_shard_id", 0), getattr(distribution, "num_data_shards", 1)


def shares_a_model() -> bool:
    """Whether other processes train the same model. Keras joins any process group of PyTorch's."""
    torch = sys.modules.get("torch.distributed")
    in_group = torch is not None and torch.is_available() and torch.is_initialized()
    return in_group or _distribution() is not None


class Batches(keras.utils.PyDataset):  # type: ignore[misc]
    """`model.fit(Batches(loader), validation_data=Batches(loader.validation), epochs=10)`

    The indices number the batches of the whole dataset, and Keras gives each process its own. Where
    processes train together but Keras gives each all the indices, they number the loader's share.
    """

    def __init__(self, loader: Loader) -> None:
        super().__init__()
        self.loader = loader
        self._epoch: int | None = None
        self._turns: dict[int, int] = {}

    @property
    def _source(self) -> Loader:
        """Chosen late, since the distribution may be set after this object is made."""
        loader = self.loader
        is_ours_to_share = _keras_shard()[1] == 1 and (loader._was_given_share or shares_a_model())
        return loader if loader.world_size == 1 or is_ours_to_share else loader._whole

    def __len__(self) -> int:
        return len(self._source)

    def on_epoch_begin(self) -> None:
        self._epoch, self._turns = None, {}

    def __getitem__(self, index: int) -> Any:
        source = self._source
        if not 0 <= index < len(source):
            raise IndexError(index)
        if not source.shuffled:
            return source.read(0, index)
        if self._epoch is None:
            self._epoch, self.loader.epoch = self.loader.epoch, self.loader.epoch + 1
        values = source.rows * math.prod(source.shape)
        if source.rows <= _MOST_SEEKABLE_ROWS and values <= _MOST_SEEKABLE_VALUES:
            return source.read(self._epoch, index)
        # Keras shuffles the indices, but the rows are shuffled already. So a process reads in turn
        # as many batches as it has indices, after those of the processes before it.
        shard, shards = _keras_shard()
        first = sum(len(range(earlier, len(source), shards)) for earlier in range(shard))
        turn = self._turns.setdefault(index, len(self._turns))
        return source.read(self._epoch, (first + turn) % len(source))
