"""Trained models."""

from __future__ import annotations

import json
import math
import os
import pathlib
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from weir import _native
from weir._call import calling
from weir._errors import InputError, UsageError
from weir._frames import index_columns, is_frame
from weir._keywords import Columns, Path, Reading
from weir._sources import Source, source_of, with_named_columns
from weir._temporary import temporary_folder

if TYPE_CHECKING:
    from typing_extensions import Unpack


def _open(folder: Path) -> tuple[object, Any]:
    """The library's handle, and its description."""
    handle, text = _native.open_run(os.fsencode(folder))
    return handle, json.loads(text)


def labels_of(names: list[str]) -> NDArray[Any] | None:
    """The library names classes by text. Those that were numbers or booleans become so again."""
    if not names:
        return None
    if all(re.fullmatch(r"0|-?[1-9]\d{0,17}", name) for name in names):
        return np.array(names, dtype=np.int64)
    if all(name in ("false", "true") for name in names):
        return np.array([name == "true" for name in names])
    if all(re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.\d*[1-9])?", name) for name in names):
        return np.array(names, dtype=np.float64)
    return np.array(names)


class Run:
    """A trained model: in its folder, or in memory if it was trained without `out`.

    `weir.train` and `weir.load` make one. `result` is what `weir train --json` prints, and
    `settings` all the flags that decided it. A forecast has a `lookback` and a `horizon`, which for
    other models are None. An ensemble has a model for each of its `trials`.
    """

    def __init__(self, path: Path) -> None:
        self.path: pathlib.Path | None = pathlib.Path(path).absolute()
        self._files: dict[str, bytes] = {}
        _, description = _open(path)
        self._digest = description["digest"]
        self.settings: dict[str, Any] = description["settings"]
        self.result: dict[str, Any] = description["result"]
        self.features: list[str] = description["features"]
        self.targets: list[str] = description["targets"]
        self.target_steps: int | None = description.get("target_steps")
        self._steps = description.get("masks") or ([self.target_steps] if self.target_steps else [])
        self._hidden_width = description["hidden_width"]
        self._type = np.dtype(description["target_type"])
        self.classes = labels_of(description["classes"])
        forecast = description.get("forecast", {})
        self.lookback: int | None = forecast.get("lookback")
        self.horizon: int | None = forecast.get("horizon")
        self.quantiles: list[float] = (forecast or description).get("quantiles", [])
        self.labels: list[str] | None = description.get("labels")
        self._odds = np.exp(description.get("decision_biases", 0), dtype=np.float64)
        best = self.path / "best" if (self.path / "study.json").exists() else self.path
        self._inner = best.relative_to(self.path)
        self.folds = [Run(best / f"fold-{i}") for i in range(len(list(best.glob("fold-*/"))))]
        self.trials = [Run(best / f"trial-{i}") for i in self.result.get("ensemble", [])]

    def _hold_in_memory(self, read: dict[bytes, bytes] | None = None) -> Run:
        """Frees it of its folder. The checkpoint, which is most of that, is left out. `read` has
        the files so far, so that a backbone which folds share is held once."""
        assert self.path
        read = {} if read is None else read
        folder = self.path / self._inner
        for file in folder.glob("*.*"):
            if file.name != "checkpoint.safetensors":
                data = file.read_bytes()
                self._files[file.name] = read.setdefault(data, data)
        for part in self.folds + self.trials:
            assert part.path
            within = part.path.name
            part._hold_in_memory(read)
            self._files |= {f"{within}/{name}": data for name, data in part._files.items()}
        self.path, self._inner = None, pathlib.Path()
        return self

    @contextmanager
    def _unpacked(self) -> Iterator[pathlib.Path]:
        if self.path:
            yield self.path
            return
        with temporary_folder() as folder:
            for file, data in self._files.items():
                path = folder / file
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(data)
            yield folder

    def _open(self, folder: pathlib.Path) -> object:
        handle, description = _open(folder)
        if description["digest"] != self._digest:
            raise InputError(
                f"{str(folder)!r} now holds another model; weir.load opens that one, and a run "
                "that is trained without out= keeps its own"
            )
        return handle

    @contextmanager
    def _opened(self) -> Iterator[object]:
        with self._unpacked() as folder:
            yield self._open(folder)

    @contextmanager
    def _folder(self) -> Iterator[pathlib.Path]:
        """For the calls that take a path."""
        with self._unpacked() as folder:
            if self.path:
                self._open(folder)
            yield folder / self._inner

    def _score(self, key: str) -> float:
        """Of a study's folds, the mean."""
        score = self.result.get(key)
        return math.nan if score is None else float(score)

    @property
    def val_loss(self) -> float:
        """At the best epoch, and NaN without validation. A regression's is in standard units."""
        return self._score("val_loss")

    @property
    def val_accuracy(self) -> float:
        return self._score("val_accuracy")

    @property
    def val_rmse(self) -> float:
        """In the target's own units."""
        return self._score("val_rmse")

    @property
    def history(self) -> dict[str, list[float]]:
        """A list for `epoch`, `loss`, each `val_` score, `lr` and `train_seconds`."""
        if self.folds or self.trials:
            parts = "folds" if self.folds else "trials"
            raise UsageError(
                f"this model averages several {parts}; each of its .{parts} has a history"
            )
        with self._folder() as folder:
            columns = json.loads(_native.history(os.fsencode(folder)))
        return {
            name: [math.nan if value is None else value for value in values]
            for name, values in columns.items()
        }

    def _source(self, source: Any, keywords: Mapping[str, Any]) -> Source:
        source = with_named_columns(source, self.features)
        x = source[0] if isinstance(source, tuple) and source else source
        if self.features and isinstance(x, np.ndarray) and not is_frame(x):
            raise InputError(
                "this model takes named columns; give pandas.DataFrame(X, columns=run.features)"
            )
        if not self.features and is_frame(x):
            raise InputError("this model was trained on arrays; give the DataFrame's .to_numpy()")
        return source_of(source, keywords, self.targets, index_columns(x))

    def _outputs(self, source: Any, keywords: Mapping[str, Any], *, features: bool) -> bytearray:
        read, float64 = self._source(source, keywords), self._type == np.float64 and not features
        with self._opened() as run, calling(["source"], read.keywords, read.files) as call:
            return _native.predict(call, run, _only(read.names), float64, features)

    def _values(self, source: Any, keywords: Mapping[str, Any]) -> NDArray[Any]:
        values = self._outputs(source, keywords, features=False)
        if self.horizon:
            shape: tuple[int, ...] = -1, self.horizon, len(self.targets), len(self.quantiles) or 1
            return np.frombuffer(values, self._type).reshape(shape)
        if self.quantiles:
            shape = -1, len(self.targets), len(self.quantiles)
            return np.frombuffer(values, self._type).reshape(shape)
        width = len(self.targets if self.classes is None else self.classes)
        return np.frombuffer(values, self._type).reshape(-1, *self._steps, width)

    def predict(self, source: Any, **keywords: Unpack[Reading]) -> NDArray[Any]:
        """Each row's class, or its target in its own units; (rows, targets) if there are several.
        Labels come as (rows, labels) of 0 and 1.

        `source` is a dataset, or anything that `weir.ingest` reads. Targets are float32, or float64
        if one is stored with an offset. Targets for each step have an axis of steps after the rows.
        A padded step has NaN or, among classes, is masked as in `numpy.ma`. Masks come as
        (rows, height, width), and an autoencoder gives each row's reconstruction error.

        A forecast gives (rows, horizon) or (rows, horizon, targets): what it forecasts once each
        row is known, and NaN where there is too little history.
        """
        return self._choose(self._values(source, keywords))

    def _choose(self, values: NDArray[Any]) -> NDArray[Any]:
        if self.horizon or self.quantiles:
            values = values[..., self.quantiles.index(0.5) if self.quantiles else 0]
        if self.labels:
            classes, padded = (values * self._odds > 1 - values).astype(np.int64), np.isnan(values)
        elif self.classes is not None:
            classes = np.asarray(self.classes[(values * self._odds).argmax(axis=-1)])
            padded = np.isnan(values[..., 0])
        else:
            return values[..., 0] if len(self.targets) == 1 else values
        return np.ma.masked_array(classes, padded) if padded.any() else classes

    def predict_quantiles(self, source: Any, **keywords: Unpack[Reading]) -> NDArray[Any]:
        """What `predict` gives, with a last axis for `quantiles`."""
        if not self.quantiles:
            raise UsageError("this model has no quantiles; train it with quantiles=")
        values = self._values(source, keywords)
        return values[..., 0, :] if len(self.targets) == 1 else values

    def predict_proba(self, source: Any, **keywords: Unpack[Reading]) -> NDArray[np.float32]:
        """(rows, classes) or (rows, steps, classes), in the order of `classes` or `labels`."""
        if self.classes is None and not self.labels:
            raise UsageError("predict_proba is for classes, and this model predicts numbers")
        return self._values(source, keywords)

    def predict_features(self, source: Any, **keywords: Unpack[Reading]) -> NDArray[np.float32]:
        """(rows, width) of the last hidden layer, or of an autoencoder's narrowest."""
        values = self._outputs(source, keywords, features=True)
        return np.frombuffer(values, np.float32).reshape(-1, self._hidden_width)

    def predict_csv(
        self,
        source: Any,
        path: Path,
        *,
        keep: Columns | None = None,
        name: str | None = None,
        proba: bool = False,
        as_typed: bool = False,
        features: bool = False,
        **keywords: Unpack[Reading],
    ) -> int:
        """Writes the file that `weir predict -o` does, in level memory, and gives its rows."""
        read = self._source(source, keywords)
        flags = {**read.keywords, "keep": keep, "name": name, "proba": proba, "as_typed": as_typed}
        flags["features"] = features
        with self._opened() as run, calling(["source", "predict"], flags, read.files) as call:
            written = _native.predict_csv(call, run, _only(read.names), os.fsencode(path))
        return int(json.loads(written)["rows"])

    def evaluate(self, source: Any, **keywords: Unpack[Reading]) -> dict[str, Any]:
        """What `weir eval --json` prints. `source` has the targets, or is `(X, y)`."""
        read = self._source(source, keywords)
        with self._opened() as run, calling(["source"], read.keywords, read.files) as call:
            return dict(json.loads(_native.evaluate(call, run, _only(read.names))))

    def explain(self, source: Any, **keywords: Unpack[Reading]) -> dict[str, Any]:
        """What `weir explain --json` prints, for a `source` as `evaluate` takes it. The report
        then draws it."""
        read = self._source(source, keywords)
        with self._folder() as folder, calling(["source"], read.keywords, read.files) as call:
            text = _native.explain(call, os.fsencode(folder), _only(read.names))
            if not self.path and (kept := folder / "explanation.json").exists():
                self._files[kept.name] = kept.read_bytes()
        return dict(json.loads(text))

    def save(self, path: Path, *, overwrite: bool = False) -> None:
        """Writes the folder that `weir.load` and the `weir` command open."""
        with self._folder() as folder:
            _native.copy_run(os.fsencode(folder), os.fsencode(path), overwrite)

    def export(self, path: Path, *, quiet: bool = False) -> dict[str, Any]:
        """Writes an ONNX or `.keras` file with the scaling built in, and describes what it takes
        and gives."""
        with self._opened() as run, calling([], {"quiet": quiet}) as call:
            return dict(json.loads(_native.export(call, run, os.fsencode(path))))

    def report(self, path: Path) -> None:
        """Writes one HTML page about the training."""
        with self._folder() as folder:
            _native.report(os.fsencode(folder), os.fsencode(path))

    def __repr__(self) -> str:
        place = repr(str(self.path))[1:-1] if self.path else "in memory"
        return f"<weir.Run {place}: {self.settings['model']}, val_loss {self.val_loss:.4f}>"


def _only(names: list[bytes]) -> bytes:
    if len(names) != 1:
        raise UsageError("a model reads one source at a time; ingest several into one dataset")
    return names[0]


def load(path: Path) -> Run:
    """Opens a run, or the best trial of a study."""
    return Run(path)
