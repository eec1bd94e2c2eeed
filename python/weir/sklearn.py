"""Estimators for scikit-learn's pipelines, cross-validation and searches."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from weir._errors import SameSeedWarning, UsageError
from weir._sources import is_frame
from weir._train import train

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["Classifier", "Regressor"]


class _Estimator(BaseEstimator):  # type: ignore[misc]
    """The parameters are weir.train's keywords, and None keeps a default. `run_` is the result."""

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
        epochs: int = 10,
        patience: int | None = None,
        metric: str | None = None,
        val: float | None = None,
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

    def _rows(self, X: Any, *, fitting: bool) -> Any:
        """A DataFrame stays one, so that weir sees its names and its text."""
        as_frame = is_frame(X) and all(isinstance(name, str) for name in X.columns)
        if as_frame and (fitting or self.run_.features):
            return validate_data(self, X, reset=fitting, skip_check_array=True)
        if not fitting and self.run_.features:
            import pandas

            X = validate_data(self, X, reset=False, dtype=None, ensure_all_finite=False)
            return pandas.DataFrame(X, columns=self.feature_names_in_)
        return validate_data(
            self,
            X,
            reset=fitting,
            allow_nd=True,
            ensure_all_finite="allow-nan",
            ensure_min_samples=2 if fitting else 1,
        )

    def _fit(self, X: Any, y: Any, **own: Any) -> None:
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
        y = validate_data(self, y=y, multi_output=True, y_numeric=True)
        self._has_one_target = y.ndim == 1
        self._fit(self._rows(X, fitting=True), y, task="regression")
        return self

    def predict(self, X: Any) -> NDArray[np.float64]:
        outputs = self._outputs(X)
        return outputs[:, 0] if self._has_one_target else outputs


class Classifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    __doc__ = _Estimator.__doc__

    def fit(self, X: Any, y: Any) -> Self:
        y = column_or_1d(validate_data(self, y=y), warn=True)
        check_classification_targets(y)
        self.classes_, places = np.unique(y, return_inverse=True)
        weights = self.class_weight
        if isinstance(weights, Mapping):
            if unknown := [label for label in weights if label not in self.classes_.tolist()]:
                raise UsageError(f"class_weight names {unknown[0]!r}, which is not a class of y")
            weights = {place: weights.get(label, 1) for place, label in enumerate(self.classes_)}
        self._fit(self._rows(X, fitting=True), places, task="classification", class_weight=weights)
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        return self._outputs(X)

    def predict(self, X: Any) -> Any:
        places = self._outputs(X).argmax(axis=1)
        return self.classes_[places]
