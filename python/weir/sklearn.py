"""Estimators for scikit-learn's pipelines, cross-validation and searches."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from weir._errors import SameSeedWarning, UsageError
from weir._frames import cells_of, columns_of, is_frame, is_stream, opened
from weir._keywords import Columns
from weir._train import train

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["Classifier", "Regressor"]

_FOR_THREE_AXES = "dense:64,relu,dense"  # Which may be signals or grey images.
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

    `random_state` takes the place of `seed` if it is given. `fit` takes `sample_weight` and
    `groups` for the rows of X, and `eval_set` to validate on: (X, y), or a list of that one pair.

    Forecasts are left to weir.train, since `predict` is not given the history of `y`.
    """

    def __init__(
        self,
        model: str | None = None,
        *,
        effort: str | None = None,
        members: int | None = None,
        bag: int | None = None,
        average: float | None = None,
        beta2: float | None = None,
        quantiles: str | float | Sequence[float] | None = None,
        optimizer: str = "adam",
        lr: float | None = None,
        momentum: float | None = None,
        weight_decay: float | None = None,
        schedule: str | None = None,
        loss: str | None = None,
        class_weight: str | Mapping[Any, float] | None = None,
        batch: int | None = None,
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
        random_state: Any = None,
        augment: str | None = None,
        resize: int | str | None = None,
        init: Any = None,
        freeze: bool = False,
        unfreeze: int | None = None,
        device: str | None = None,
        threads: int | None = None,
        mem: int | str | None = None,
        gpu_mem: int | str | None = None,
        quiet: bool = True,
    ) -> None:
        self.model = model
        self.effort = effort
        self.members = members
        self.bag = bag
        self.average = average
        self.beta2 = beta2
        self.quantiles = quantiles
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
        self.random_state = random_state
        self.augment = augment
        self.resize = resize
        self.init = init
        self.freeze = freeze
        self.unfreeze = unfreeze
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
        as_table = bool(self._names_columns() if fitting else self._column_names)
        if fitting:
            self._column_names: list[Any] = []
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

    def _held_out(self, eval_set: Any) -> tuple[Any, NDArray[Any]]:
        pairs = eval_set if isinstance(eval_set, list) else [eval_set]
        if len(pairs) != 1 or not isinstance(pairs[0], tuple | list) or len(pairs[0]) != 2:
            raise UsageError("eval_set is (X, y), or a list of that one pair")
        return self._rows(pairs[0][0], fitting=False), np.asarray(pairs[0][1])

    def _fit(self, X: Any, y: NDArray[Any], names: list[Any], **own: Any) -> None:
        """`names` are those that y came with, by which it is known if it is still in X."""
        if is_frame(X) and all(isinstance(name, str) and name for name in names):
            y = dict(zip(names, y.reshape(len(y), -1).T, strict=True))  # type: ignore[assignment]
        keywords = self.get_params(deep=False) | own
        if (state := keywords.pop("random_state")) is not None:
            is_seed = isinstance(state, Integral)
            keywords["seed"] = state if is_seed else check_random_state(state).randint(2**31)
        if not is_frame(X) and X.ndim == 3 and self.model is None and self.init is None:
            keywords["model"] = _FOR_THREE_AXES
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", SameSeedWarning)  # Fitting again is routine here.
            self.run_ = train((X, y), **keywords)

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

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, eval_set: Any = None, groups: Any = None
    ) -> Self:
        given, y = y, validate_data(self, y=y, multi_output=True, y_numeric=True)
        self._has_one_target = y.ndim == 1
        X = self._rows(X, fitting=True)
        held_out = None if eval_set is None else self._held_out(eval_set)
        own = {"sample_weight": sample_weight, "groups": groups, "val_data": held_out}
        self._fit(X, y, _names_of(given), task="regression", **own)
        return self

    def predict(self, X: Any) -> NDArray[np.float64]:
        outputs = self._outputs(X)
        if self.run_.quantiles:
            outputs = outputs[..., self.run_.quantiles.index(0.5)]
        return outputs[:, 0] if self._has_one_target else outputs

    def predict_quantiles(self, X: Any) -> NDArray[np.float64]:
        """What `predict` gives, with a last axis for `run_.quantiles`."""
        outputs = self._outputs(X)
        if not self.run_.quantiles:
            raise UsageError("this model has no quantiles; fit it with quantiles=")
        return outputs[:, 0] if self._has_one_target else outputs


class Classifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    __doc__ = _Estimator.__doc__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, eval_set: Any = None, groups: Any = None
    ) -> Self:
        given, y = y, validate_data(self, y=y, multi_output=True)
        X = self._rows(X, fitting=True)
        held_out = None if eval_set is None else self._held_out(eval_set)
        beside = {"sample_weight": sample_weight, "groups": groups}
        if y.ndim == 2 and type_of_target(y) == "multilabel-indicator":
            self.classes_, self._label_type = np.arange(y.shape[1]), y.dtype
            self._fit(X, y, _names_of(given), task="multilabel", val_data=held_out, **beside)
            return self
        check_classification_targets(y := column_or_1d(y, warn=True))
        self.classes_, places = np.unique(y, return_inverse=True)
        if held_out:
            labels, at = np.unique(held_out[1].ravel(), return_inverse=True)
            known = np.array([self._place_of(label, "eval_set") for label in labels.tolist()])
            held_out = held_out[0], known[at]
        weights = self.class_weight
        if isinstance(weights, Mapping):
            for label in weights:
                self._place_of(label, "class_weight")
            weights = {place: weights.get(label, 1) for place, label in enumerate(self.classes_)}
        positive = None if self.positive is None else self._place_of(self.positive, "positive")
        X = _with_places(X, y, places)
        own = {"task": "classification", "class_weight": weights, "positive": positive}
        self._fit(X, places, _names_of(given), val_data=held_out, **own, **beside)
        return self

    def _place_of(self, label: Any, parameter: str) -> int:
        if label not in self.classes_.tolist():
            raise UsageError(f"{parameter} names {label!r}, which is not a class of y")
        return int(self.classes_.tolist().index(label))

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        outputs = self._outputs(X)
        if not self.run_.labels:
            outputs /= outputs.sum(axis=1, keepdims=True)  # scikit-learn checks it in float64.
        return outputs

    def predict(self, X: Any) -> Any:
        outputs = self._outputs(X)
        if self.run_.labels:
            return self.run_._choose(outputs).astype(self._label_type)
        return self.classes_[(outputs * self.run_._odds).argmax(axis=1)]
