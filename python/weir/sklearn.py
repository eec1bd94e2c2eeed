"""Estimators for scikit-learn's pipelines, cross-validation and searches."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from weir._errors import SameSeedWarning, UsageError
from weir._frames import cells_of, columns_of, is_frame, is_stream, opened
from weir._keywords import Columns
from weir._train import train

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["Classifier", "Regressor"]

_GLANCE_ROWS = 100
_FEWEST_TELLING_ROWS = 20  # As in ingest.


def _names_of(y: Any) -> list[Any]:
    return [name for name, _ in columns_of(y)] if is_frame(y) else [getattr(y, "name", None)]


def _with_places(X: Any, y: NDArray[Any], places: NDArray[Any]) -> Any:
    """A Classifier trains on the places of y's classes. A column that is y is given them too, so
    that ingest sees that it is the target."""
    if np.array_equal(y, places) or is_stream(X) or not (is_frame(X) or X.ndim == 2):
        return X
    columns, head = columns_of(X), y[:_GLANCE_ROWS].tolist()
    copies = [
        i
        for i, (_, values) in enumerate(columns)
        if list(map(_plain, cells_of(values, slice(_GLANCE_ROWS)))) == head
        and list(map(_plain, cells_of(values))) == y.tolist()
    ]
    if len(copies) in (0, len(columns)) or len(y) < _FEWEST_TELLING_ROWS:
        return X
    if is_frame(X):
        return {name: places if i in copies else own for i, (name, own) in enumerate(columns)}
    X = X.astype(np.result_type(X, places))
    X[:, copies] = places[:, None]
    return X


def _plain(cell: Any) -> Any:
    """pandas.NA cannot be compared."""
    return cell if isinstance(cell, str | int | float) else None


class _Estimator(BaseEstimator):  # type: ignore[misc]
    """The parameters are weir.train's keywords, and None keeps a default. `run_` is the result.

    Forecasts are left to weir.train, since `predict` is not given the history of `y`.
    """

    def __init__(
        self,
        model: str = "dense:64,relu,dense",
        *,
        optimizer: str = "adam",
        lr: float | None = None,
        momentum: float | None = None,
        weight_decay: float | None = None,
        schedule: str | None = None,
        loss: str | None = None,
        class_weight: str | Mapping[Any, float] | None = None,
        batch: int = 32,
        epochs: int | None = None,
        patience: int | None = None,
        metric: str | None = None,
        val: float | None = None,
        split: str | None = None,
        split_seed: int | None = None,
        group: str | int | None = None,
        time: Columns | None = None,
        categorical: Columns | None = None,
        drop: Columns | None = None,
        na: str | Sequence[str] | None = None,
        not_na: str | Sequence[str] | None = None,
        positive: Any = None,
        seed: int = 0,
        augment: str | None = None,
        resize: int | str | None = None,
        init: Any = None,
        freeze: bool = False,
        device: str | None = None,
        threads: int | None = None,
        mem: int | str | None = None,
        gpu_mem: int | str | None = None,
        quiet: bool = True,
    ) -> None:
        self.model = model
        self.optimizer = optimizer
        self.lr = lr
        self.momentum = momentum
        self.weight_decay = weight_decay
        self.schedule = schedule
        self.loss = loss
        self.class_weight = class_weight
        self.batch = batch
        self.epochs = epochs
        self.patience = patience
        self.metric = metric
        self.val = val
        self.split = split
        self.split_seed = split_seed
        self.group = group
        self.time = time
        self.categorical = categorical
        self.drop = drop
        self.na = na
        self.not_na = not_na
        self.positive = positive
        self.seed = seed
        self.augment = augment
        self.resize = resize
        self.init = init
        self.freeze = freeze
        self.device = device
        self.threads = threads
        self.mem = mem
        self.gpu_mem = gpu_mem
        self.quiet = quiet

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        return tags

    def _names_columns(self) -> bool:
        given = self.group, self.categorical, self.drop, None if self.time == "row" else self.time
        return any(columns is not None for columns in given)

    def _rows(self, X: Any, *, fitting: bool) -> Any:
        """A frame stays one, so that weir sees its names and its text. An array becomes one if the
        parameters name its columns."""
        X = opened(X)
        as_table = bool(self._names_columns() if fitting else self.run_.features)
        names = [name for name, _ in columns_of(X)] if is_frame(X) else [None]
        if all(isinstance(name, str) for name in names) and (fitting or as_table):
            if fitting:
                self._column_names = names
                self.feature_names_in_, self.n_features_in_ = np.array(names, object), len(names)
            return X
        if as_table:
            X = validate_data(self, X, reset=fitting, dtype=None, ensure_all_finite=False)
            if fitting:
                self._column_names = [f"column{i + 1}" for i in range(X.shape[1])]
            return dict(zip(self._column_names, X.T, strict=True))
        return validate_data(
            self,
            X,
            reset=fitting,
            allow_nd=True,
            ensure_all_finite="allow-nan",
            ensure_min_samples=2 if fitting else 1,
        )

    def _fit(self, X: Any, y: NDArray[Any], names: list[Any], **own: Any) -> None:
        """`names` are those that y came with, by which it is known if it is still in X."""
        if is_frame(X) and all(isinstance(name, str) and name for name in names):
            y = dict(zip(names, y.reshape(len(y), -1).T, strict=True))  # type: ignore[assignment]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", SameSeedWarning)  # Fitting again is routine here.
            self.run_ = train((X, y), **(self.get_params(deep=False) | own))

    def _outputs(self, X: Any) -> NDArray[np.float64]:
        check_is_fitted(self, "run_")
        running = {
            name: getattr(self, name) for name in ("device", "threads", "mem", "gpu_mem", "quiet")
        }
        return self.run_._values(self._rows(X, fitting=False), running).astype(np.float64)


class Regressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    __doc__ = _Estimator.__doc__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        given, y = y, validate_data(self, y=y, multi_output=True, y_numeric=True)
        self._has_one_target = y.ndim == 1
        self._fit(self._rows(X, fitting=True), y, _names_of(given), task="regression")
        return self

    def predict(self, X: Any) -> NDArray[np.float64]:
        outputs = self._outputs(X)
        return outputs[:, 0] if self._has_one_target else outputs


class Classifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    __doc__ = _Estimator.__doc__

    def fit(self, X: Any, y: Any) -> Self:
        given, y = y, column_or_1d(validate_data(self, y=y), warn=True)
        check_classification_targets(y)
        self.classes_, places = np.unique(y, return_inverse=True)
        weights = self.class_weight
        if isinstance(weights, Mapping):
            for label in weights:
                self._place_of(label, "class_weight")
            weights = {place: weights.get(label, 1) for place, label in enumerate(self.classes_)}
        positive = None if self.positive is None else self._place_of(self.positive, "positive")
        X = _with_places(self._rows(X, fitting=True), y, places)
        own = {"task": "classification", "class_weight": weights, "positive": positive}
        self._fit(X, places, _names_of(given), **own)
        return self

    def _place_of(self, label: Any, parameter: str) -> int:
        if label not in self.classes_.tolist():
            raise UsageError(f"{parameter} names {label!r}, which is not a class of y")
        return int(self.classes_.tolist().index(label))

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        return self._outputs(X)

    def predict(self, X: Any) -> Any:
        places = self._outputs(X).argmax(axis=1)
        return self.classes_[places]
