"""What `x` may be, besides arrays: weir's datasets and loaders, and other programs' batches."""

from __future__ import annotations

import math
import random
import sys
import types
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from typing import Any

import keras
import numpy as np

from weir._dataset import Dataset
from weir._errors import BudgetError, InputError, UsageError, in_keywords
from weir._loader import Loader
from weir.keras._batches import Batches
from weir.keras._data import DEFAULT_BATCH, Arrays, Source, Stream, Table
from weir.keras._model import build, graph_of, is_subclassed

_READ_VALUES = 1 << 16  # Small batches are read from a dataset many at a time.
# What each model's inputs and classes stood for in the dataset that it was last fitted on.
_meanings: weakref.WeakKeyDictionary[Any, dict[str, Any]] = weakref.WeakKeyDictionary()


def _is_a(data: object, name: str) -> bool:
    """By name, so that no framework is imported to ask."""
    return any(base.__name__ == name for base in type(data).__mro__)


def _split_place(rows: int, share: float) -> int:
    """The first of the rows that validate."""
    if not 0 < share < 1:
        raise UsageError(f"validation_split must be between 0 and 1, and is {share}")
    place = math.floor(rows * (1.0 - share))
    if place in (0, rows):
        raise UsageError(
            f"{rows} rows are too few to split by validation_split={share}; give more rows, or "
            "another share"
        )
    return place


def _class_targets(model: Any, classes: int) -> Callable[[Any], Any]:
    """Numbers for a sparse loss or a single output, and otherwise one-hot rows."""
    (loss, *_), width = keras.tree.flatten(model.loss), graph_of(model).outputs[0].shape[-1]
    name = (
        loss if isinstance(loss, str) else getattr(loss, "__name__", type(loss).__name__)
    ).lower()
    is_sparse = "sparse" in name
    is_binary = width == 1 and any(word in name for word in ("binary", "entropy", "bce", "hinge"))
    if (is_binary and classes > 2) or (
        width > 1 and (classes > width if is_sparse else classes != width)
    ):
        raise InputError(
            f"the dataset has {classes} classes, and the model's output has {width} units"
        )
    if is_sparse:
        return lambda y: y
    return (lambda y: y[:, None]) if width == 1 else (lambda y: y[:, None] == np.arange(classes))


def _targets_for(model: Any, loader: Loader) -> Callable[[Any], Any]:
    """From a loader's `y` to the model's. Several outputs share out the columns in order."""
    if loader.summary.get("target_steps"):
        raise InputError(
            "this dataset has targets for each step, and Keras would not pass over those that are "
            "missing or padded; give the arrays, or train the model with weir.train"
        )
    if is_subclassed(model):
        return lambda y: y
    outputs = graph_of(model).outputs
    if loader.classes is not None and len(outputs) == 1:
        return _class_targets(model, len(loader.classes))
    widths = [math.prod(size or 0 for size in output.shape[1:]) for output in outputs]
    if horizon := loader.summary.get("forecast", {}).get("horizon"):
        if widths != [horizon * len(loader.summary["targets"])]:
            raise InputError(
                f"the loader gives {horizon} steps of {loader.summary['targets']}, which do not "
                f"fit the model's outputs of {', '.join(map(str, widths))} values"
            )
        return lambda y: y.reshape(-1, *outputs[0].shape[1:])
    if loader.classes is not None or sum(widths) != len(loader.summary["targets"]):
        raise InputError(
            f"the dataset's targets are {loader.summary['targets']}, and do not fit the model's "
            f"outputs of {', '.join(map(str, widths))} values"
        )
    ends = np.cumsum(widths)[:-1]
    return lambda y: [
        part.reshape(-1, *output.shape[1:])
        for part, output in zip(np.split(y, ends, 1), outputs, strict=True)
    ]


def _describe_feed(summary: Mapping[str, Any], loader: Loader) -> str:
    shape = "x".join(map(str, loader.shape))
    if summary["kind"] == "table":
        features = [column for column in summary["columns"] if column["role"] == "feature"]
        kinds = {column["kind"] for column in features}
        fed = f"{shape} inputs from {len(features)} columns, unscaled"
        fed += ", with categories one-hot in sorted order" * ("category" in kinds)
        fed += ", with dates as days since 1970" * ("date" in kinds)
    else:
        is_bytes = summary["kind"] == "image" and math.isclose(summary["scale"], 1 / 255)
        fed = f"rows of {shape}, " + ("with pixels from 0 to 255" if is_bytes else "unscaled")
    return f"the model is fed {fed}" + ", from the train set" * ("sets" in summary)


class _UsersStream(Stream):
    runs_users_code = True


def _batches_in(dataset: Any) -> int | None:
    try:
        count: int | None = dataset.num_batches
    except (AttributeError, NotImplementedError):
        count = len(dataset)
    if count == 0:
        raise InputError("x gives no batches")
    return count


class _PyDatasetStream(_UsersStream):
    """As in Keras, its hooks follow the epochs, however few of its batches those take, and
    `on_epoch_end` also comes before the first, which many a dataset needs to shuffle its rows."""

    def __init__(self, table_of: Callable[[Any], Table], dataset: Any, shuffle: bool) -> None:
        def batches() -> Iterator[Any]:
            now = _batches_in(dataset)  # Its hooks may have dropped rows.
            places = range(min(now or sys.maxsize, count or sys.maxsize))
            for place in random.sample(places, len(places)) if shuffle and count else places:
                yield dataset[place]

        self._dataset, self._is_in_epoch = dataset, False
        self.begin_epoch()
        count = _batches_in(dataset)
        super().__init__(table_of, batches, count, dataset[0])

    def begin_epoch(self) -> None:
        if not self._is_in_epoch and hasattr(self._dataset, "on_epoch_begin"):
            self._dataset.on_epoch_begin()
        self._is_in_epoch = True

    def end_epoch(self) -> None:
        self._is_in_epoch = False
        self._dataset.on_epoch_end()

    def rewind(self) -> None:
        super().rewind()
        self.end_epoch()


class Sources:
    """Opens the sources of one call. `stack` closes them."""

    def __init__(
        self, model: Any, stack: ExitStack, keywords: Mapping[str, Any], predicts: bool = False
    ) -> None:
        self._model, self._stack, self._keywords, self._predicts = model, stack, keywords, predicts
        self._trained_on: Dataset | None = None

    def open(
        self,
        data: tuple[Any, Any, Any],
        batch: int | None,
        steps: int | None,
        *,
        trains: bool = False,
        shuffle: bool = False,
        share: float = 0,
    ) -> Source:
        """`data` is x, y and sample_weight. A `share` of them validates, and the rest trains."""
        x, y, sample_weight = data
        if isinstance(x, Dataset):
            stream: Stream | None = self._dataset(x, batch, steps, trains, shuffle, share)
        elif (stream := self._stream(x, shuffle)) and share:
            raise UsageError(
                "`validation_split` is only supported for arrays, frames and a weir.Dataset, and "
                f"x is a {type(x).__name__}; give validation_data"
            )
        if stream and (y is not None or sample_weight is not None):
            raise UsageError(
                f"x is a {type(x).__name__}, which holds the targets too, so `y` and "
                "`sample_weight` should not be passed"
            )
        if stream:
            return stream
        table = Table(self._model, x, y, sample_weight)
        rows = range(table.rows)
        if share:
            place = _split_place(table.rows, share)
            rows = rows[:place] if trains else rows[place:]
        return Arrays(table, rows, batch, steps, shuffle)

    def _table(self, batch: Any) -> Table:
        parts = keras.utils.unpack_x_y_sample_weight(batch)
        return Table(self._model, *parts[: 1 if self._predicts else 3])

    def _stream(self, data: Any, shuffle: bool) -> Stream | None:
        if isinstance(data, Loader | Batches):
            return self._loader(getattr(data, "loader", data))
        if isinstance(data, keras.utils.PyDataset):
            return _PyDatasetStream(self._table, data, shuffle)
        if _is_a(data, "DatasetV2"):
            count = int(data.cardinality())
            return _UsersStream(self._table, data.as_numpy_iterator, count if count >= 0 else None)
        if _is_a(data, "DataLoader"):
            is_sized = hasattr(getattr(data, "dataset", None), "__len__")
            return _UsersStream(self._table, data.__iter__, len(data) if is_sized else None)
        if isinstance(data, types.GeneratorType):
            return _UsersStream(self._table, data.__iter__, None)
        return None

    def _loader(self, loader: Loader, batch: int | None = None) -> Stream:
        if loader.summary["device"] != "cpu":
            raise UsageError("open the loader without device=, and give that to this call")
        if len(loader) == 0:
            raise InputError("the loader gives no batches")
        shapes, windows = [loader.shape], loader.summary.get("forecast")
        if windows and windows["future_channels"]:
            shapes.append((windows["horizon"], windows["future_channels"]))
        build(self._model, shapes)
        has_targets = bool(loader.summary["targets"])
        targets = _targets_for(self._model, loader) if has_targets and not self._predicts else None

        def table_of(read: Any) -> Table:
            x, y = read if has_targets else (read, None)
            if not windows and np.isnan(x.min()):
                raise InputError(
                    f"{loader._dataset} has missing values, which the model cannot take; fill them "
                    "in, or pass weir.Loader(dataset), which imputes and standardises"
                )
            return Table(self._model, x, targets(y) if targets else None)

        stream = Stream(table_of, loader.__iter__, None, loader.read(loader.epoch, 0), batch)
        stream.rows = min(loader.rows, len(loader) * loader.summary["batch"])
        stream.batches, stream.tail = (
            math.ceil(stream.rows / stream.batch),
            stream.rows % stream.batch,
        )
        return stream

    def _check_dataset(self, dataset: Dataset, trains: bool) -> None:
        """A column's place and a class's number depend on the names that the dataset holds."""
        features = [c for c in dataset.summary["columns"] if c["role"] == "feature"]
        if gaps := [column["name"] for column in features if column.get("missing")]:
            raise InputError(
                f"{dataset.path} has missing values in {gaps}, which the model cannot take; fill "
                "them in, or pass weir.Loader(dataset), which imputes and standardises"
            )
        meaning = {"columns": [(c["name"], sorted(c.get("categories", ()))) for c in features]}
        if not self._predicts:
            meaning["classes"] = sorted(one["name"] for one in dataset.summary["classes"])
        if trains:
            _meanings[self._model] = meaning
        for what, names in meaning.items():
            if _meanings.get(self._model, meaning)[what] != names:
                raise InputError(
                    f"{dataset.path} has other {what.replace('columns', 'columns or categories')} "
                    "than the dataset that the model is fitted on; ingest it with like= that one"
                )

    def _dataset(
        self,
        dataset: Dataset,
        batch: int | None,
        steps: int | None,
        trains: bool,
        shuffle: bool,
        share: float,
    ) -> Stream:
        self._check_dataset(dataset, trains)
        sets = dataset.summary.get("sets", {"train": dataset.rows})
        rows, holds_out = sets["train"], not trains and bool(share)
        options: dict[str, Any] = {"val": 0}
        if share:
            place = _split_place(rows, share)
            options, rows = {"val": share, "split": "tail"}, rows - place if holds_out else place
        elif not trains and "sets" in dataset.summary:
            if not (self._trained_on and self._trained_on.path == dataset.path and sets["val"]):
                raise UsageError(
                    f"{dataset.path} came in sets, and it is not clear which is meant; ingest that "
                    "set's folder alone, with like= this dataset"
                )
            options, rows, holds_out = {"split": "given"}, sets["val"], True
        batch = batch or (math.ceil(rows / steps) if steps else DEFAULT_BATCH)
        options |= {
            "batch": batch * max(1, _READ_VALUES // (batch * math.prod(dataset.shape))),
            "seed": random.getrandbits(31) if shuffle else None,
            "in_order": not shuffle,
            "validation": holds_out,
            "scale": 1,
            **{name: self._keywords.get(name) for name in ("mem", "threads", "quiet")},
        }
        loader = Loader.__new__(Loader)
        try:
            loader._open(str(dataset.path), options, drop_last=False)
        except BudgetError as error:
            raise BudgetError(f"to read the dataset alone, {in_keywords(str(error))}") from None
        self._stack.enter_context(loader)
        if trains:
            self._trained_on = dataset
        if (trains or not self._trained_on) and not self._keywords.get("quiet"):
            print(f"note: {_describe_feed(dataset.summary, loader)}", file=sys.stderr)
        stream = self._loader(loader, batch)
        stream.held_bytes = loader.summary["plan"]["host_bytes"]
        return stream
