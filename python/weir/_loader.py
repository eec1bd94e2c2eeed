"""weir's batches for a model of another framework."""

from __future__ import annotations

import json
import math
import os
import threading
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from weir import _native
from weir._call import calling, check_keywords
from weir._errors import InputError, UsageError
from weir._keywords import Feeding, Path
from weir._run import labels_of
from weir._sources import is_path

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

_DLPACK_CPU, _DLPACK_CUDA = 1, 2
_DLPACK_TYPES = {"float32": (2, 32), "float64": (2, 64), "int64": (0, 64)}


class DeviceArray:
    """Part of a batch in a GPU's memory, for `torch.from_dlpack` or `jax.numpy.from_dlpack`."""

    def __init__(
        self, batch: object, address: int, shape: tuple[int, ...], dtype: str, device: str
    ) -> None:
        self._batch, self._address = batch, address
        self.shape, self.dtype, self.device = shape, np.dtype(dtype), device

    def __dlpack_device__(self) -> tuple[int, int]:
        kind, _, index = self.device.partition(":")
        return (_DLPACK_CUDA, int(index)) if kind == "cuda" else (_DLPACK_CPU, 0)

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: Any = None,
        dl_device: Any = None,
        copy: bool | None = None,
    ) -> object:
        """The batch has arrived, so there is nothing for `stream` to wait for."""
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError(f"this array is lent as it lies on {self.device}, and is not copied")
        dtype = _DLPACK_TYPES[self.dtype.name]
        return _native.to_dlpack(
            self._batch, self._address, self.shape, dtype, self.__dlpack_device__()
        )

    def __repr__(self) -> str:
        return f"<weir.DeviceArray {self.shape} of {self.dtype} on {self.device}>"


class _HostArray(DeviceArray):
    @property
    def __array_interface__(self) -> dict[str, Any]:
        return {
            "version": 3,
            "data": (self._address, False),
            "shape": self.shape,
            "typestr": self.dtype.str,
        }


def _share(rank: int | None, world_size: int | None) -> dict[str, object]:
    """Slurm's variables are left alone, since its tasks are as often separate trainings."""
    launched = "RANK" in os.environ and "WORLD_SIZE" in os.environ and world_size != 1
    if launched:
        return {
            "rank": os.environ["RANK"] if rank is None else rank,
            "world_size": os.environ["WORLD_SIZE"] if world_size is None else world_size,
        }
    if rank is None and world_size not in (None, 1):
        raise UsageError("world_size= needs rank=, or every process would read the same share")
    return {"rank": rank, "world_size": world_size}


class Loader:
    """Batches `(x, y)` of a dataset. Each pass over it is an epoch, in an order of its own.

    `x` is float32, prepared as for weir's own models. `y` is int64 places in `classes`, or
    (rows, targets) in their own units: float32, or float64 if one is stored with an offset. A
    dataset without targets gives `x` alone. They are NumPy arrays or, with `device="cuda"`,
    DeviceArrays. A batch that is kept is never overwritten.

    `scale` multiplies stored pixels in place of the dataset's own, so 1 gives them raw, as it does
    a table's values. Process `rank` of `world_size` reads its own equal share of each epoch; both
    default to torchrun's.

    Where the rows have weights, a batch is `(x, y, weights)`.

    With `horizon` or `lookback` a row is a window: `x` is (rows, lookback, channels), and `y` is
    (rows, horizon, targets). With `known`, `x` is a pair of that and (rows, horizon, channels).
    """

    def __init__(
        self,
        dataset: Path,
        *,
        shuffle: bool = True,
        drop_last: bool = False,
        scale: float | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        **keywords: Unpack[Feeding],
    ) -> None:
        check_keywords(keywords, Feeding.__annotations__)
        if not all(path is None or is_path(path) for path in (dataset, keywords.get("val_data"))):
            raise TypeError("a loader streams a dataset from disk; make one with weir.ingest")
        options = {**keywords, **_share(rank, world_size), "in_order": not shuffle, "scale": scale}
        self._open(os.path.abspath(dataset), options, drop_last)
        self._was_given_share = rank is not None or world_size is not None

    def _open(self, dataset: str, keywords: dict[str, Any], drop_last: bool) -> None:
        with calling(["loader", "train"], keywords) as call:
            self._handle, text = _native.open_loader(call, os.fsencode(dataset))
        self._dataset, self._keywords, self._drop_last = dataset, keywords, drop_last
        # By process, since a fork may leave a lock held by a thread that is gone.
        self._locks: dict[int, threading.Lock] = defaultdict(threading.Lock)
        self.summary: dict[str, Any] = json.loads(text)
        self.epoch = 0  # That of the next pass. Set it to resume.
        self.shuffled = not keywords["in_order"]
        self.rows: int = self.summary["rows"]
        self.rank: int = self.summary["rank"]
        self.world_size: int = self.summary["world_size"]
        self.shape: tuple[int, ...] = tuple(self.summary["shape"])
        self.classes = labels_of(self.summary["classes"])
        whole_batches = self.rows // self.summary["batch"]
        self._batches: int = whole_batches if drop_last else self.summary["batches"]

    def _reopen(self, drop_last: bool, **changes: object) -> Loader:
        other = Loader.__new__(Loader)
        other._open(self._dataset, {**self._keywords, **changes}, drop_last)
        other._was_given_share = self._was_given_share
        if other.summary["digest"] != self.summary["digest"]:
            raise InputError(
                f"{self._dataset} was replaced or added to after this loader was opened; "
                "open a new one"
            )
        return other

    @cached_property
    def validation(self) -> Loader:
        """A loader of all the rows that `val`, `fold` or `val_data` holds out: in order, without
        augmentation, and prepared as the training rows are."""
        return self._reopen(drop_last=False, validation=True, in_order=True, augment=None)

    @cached_property
    def _whole(self) -> Loader:
        """A loader of every rank's share."""
        return self._reopen(self._drop_last, rank=0, world_size=1)

    def _array(self, batch: object, address: int, shape: tuple[int, ...], dtype: str) -> Any:
        device = self.summary["device"]
        if device == "cpu":
            return np.asarray(_HostArray(batch, address, shape, dtype, device))
        return DeviceArray(batch, address, shape, dtype, device)

    def read(self, epoch: int, index: int) -> Any:
        """One batch of one epoch. The one after the last is ready; others take longer."""
        handle = self._handle
        if handle is None:
            raise UsageError("this loader is closed")
        with self._locks[os.getpid()]:
            batch, rows, x_address, y_address, w_address = _native.read_batch(handle, epoch, index)
        x = self._array(batch, x_address, (rows, *self.shape), "float32")
        steps = self.summary.get("target_steps")
        sets = rows, *(self.summary.get("masks") or ([steps] if steps else []))
        weights = [self._array(batch, w_address, (rows,), "float32")] if w_address else []
        if self.classes is not None:
            return x, self._array(batch, y_address, sets, "int64"), *weights
        targets, dtype = len(self.summary["targets"]), self.summary["target_type"]
        if windows := self.summary.get("forecast"):
            ahead = rows, windows["horizon"]
            if channels := windows["future_channels"]:
                x_address += math.prod(x.shape) * x.dtype.itemsize
                x = x, self._array(batch, x_address, (*ahead, channels), "float32")
            return x, self._array(batch, y_address, (*ahead, targets), dtype)
        return (
            (x, self._array(batch, y_address, (*sets, targets), dtype), *weights) if targets else x
        )

    def __iter__(self) -> Iterator[Any]:
        epoch, self.epoch = self.epoch, self.epoch + 1
        return (self.read(epoch, index) for index in range(len(self)))

    def __len__(self) -> int:
        return self._batches

    def close(self) -> None:
        """Ends its threads and frees its memory now. Batches that are kept stay as they are."""
        self._handle = None
        for name in ("validation", "_whole"):
            if other := self.__dict__.pop(name, None):
                other.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a weir.Loader cannot go to another process; open one there. It decodes ahead by "
            "itself, and needs no worker processes"
        )
