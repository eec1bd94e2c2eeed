"""Keras' functions of a target and an output, in NumPy, under Keras' names and with its arguments.

Each takes float32 arrays whose first axis is the rows, and gives a value for each position: a row,
a step or a pixel. Shapes that Keras would broadcast across the rows raise ValueError."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Formula = Callable[..., Any]

FORMULAS: dict[str, Formula] = {}


def _formula(function: Formula) -> Formula:
    FORMULAS[function.__name__] = function
    return function


def epsilon() -> float:
    import keras

    return float(keras.config.epsilon())


def keras_release() -> tuple[int, ...]:
    import keras

    return tuple(map(int, keras.__version__.split(".")[:2]))


def is_on_tensorflow() -> bool:
    import keras

    return bool(keras.config.backend() == "tensorflow")


def _mismatch(truth: Array, output: Array) -> ValueError:
    return ValueError(f"a row's output is {output.shape[1:]}, but its target is {truth.shape[1:]}")


def _same_rank(truth: Array, output: Array) -> list[Array]:
    if truth.ndim != output.ndim:
        raise _mismatch(truth, output)
    return [truth, output]


def lined_up(truth: Array, output: Array) -> list[Array]:
    """A last axis of size 1 that only one has is dropped, or gained if the other is a vector."""
    pair = [truth, output]
    longer = int(output.ndim > truth.ndim)
    if pair[longer].ndim == pair[1 - longer].ndim + 1 and pair[longer].shape[-1] == 1:
        if pair[longer].ndim == 2:
            pair[1 - longer] = pair[1 - longer][:, None]
        else:
            pair[longer] = pair[longer][..., 0]
    return _same_rank(*pair)


def alike(truth: Array, output: Array) -> list[Array]:
    pair = lined_up(truth, output)
    if pair[0].shape != pair[1].shape:
        raise _mismatch(truth, output)
    return pair


def class_numbers(truth: Array, output: Array, axis: int = -1) -> Array:
    """The target without any axis for the classes."""
    numbers = truth.squeeze(axis) if truth.ndim == output.ndim and truth.shape[axis] == 1 else truth
    if numbers.shape != np.moveaxis(output, axis, -1).shape[:-1]:
        raise _mismatch(truth, output)
    return numbers


def sigmoid(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))


def _softplus(x: Array) -> Any:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def _log_softmax(x: Array, axis: int) -> Any:
    x = x - x.max(axis, keepdims=True)
    return x - np.log(np.exp(x).sum(axis, keepdims=True))


def _clipped(p: Array) -> Any:
    return np.clip(p, epsilon(), 1 - epsilon())


def _pick(values: Array, numbers: Array) -> Any:
    return np.take_along_axis(values, numbers[..., None], -1)[..., 0]


# Accuracies.


@_formula
def accuracy(truth: Array, output: Array) -> Any:
    return np.equal(*lined_up(truth, output))


@_formula
def binary_accuracy(truth: Array, output: Array, threshold: float = 0.5) -> Any:
    truth, output = lined_up(truth, output)
    return truth == (output > np.float32(threshold))


@_formula
def sparse_categorical_accuracy(truth: Array, output: Array) -> Any:
    return class_numbers(truth, output) == output.argmax(-1)


@_formula
def categorical_accuracy(truth: Array, output: Array) -> Any:
    return sparse_categorical_accuracy(truth.argmax(-1), output)


@_formula
def sparse_top_k_categorical_accuracy(truth: Array, output: Array, k: int = 5) -> Any:
    """A class that ties with the k-th is among the first k."""
    numbers = class_numbers(truth, output).astype(np.intp)
    known = np.clip(numbers, 0, output.shape[-1] - 1)
    score = _pick(output, known)
    return ((output > score[..., None]).sum(-1) < k) & (known == numbers) & np.isfinite(score)


@_formula
def top_k_categorical_accuracy(truth: Array, output: Array, k: int = 5) -> Any:
    return sparse_top_k_categorical_accuracy(truth.argmax(-1), output, k)


# Regression.


def error_of(truth: Array, output: Array) -> Any:
    truth, output = lined_up(truth, output)
    return output - truth


@_formula
def mean_squared_error(truth: Array, output: Array) -> Any:
    return np.square(error_of(truth, output)).mean(-1)


@_formula
def mean_absolute_error(truth: Array, output: Array) -> Any:
    return np.abs(error_of(truth, output)).mean(-1)


@_formula
def mean_absolute_percentage_error(truth: Array, output: Array) -> Any:
    truth, output = lined_up(truth, output)
    return 100 * (np.abs(output - truth) / np.maximum(np.abs(truth), epsilon())).mean(-1)


@_formula
def mean_squared_logarithmic_error(truth: Array, output: Array) -> Any:
    return mean_squared_error(*(np.log(np.maximum(x, epsilon()) + 1) for x in (truth, output)))


@_formula
def huber(truth: Array, output: Array, delta: float = 1.0) -> Any:
    error = error_of(truth, output)
    slope = np.clip(error, -delta, delta)
    return (slope * (error - slope / 2)).mean(-1)


@_formula
def log_cosh(truth: Array, output: Array) -> Any:
    error = error_of(truth, output)
    return (error + _softplus(-2 * error) - np.float32(np.log(2))).mean(-1)


def cosine(truth: Array, output: Array, axis: int = -1) -> Any:
    truth, output = (
        x / np.maximum(np.linalg.norm(x, axis=axis, keepdims=True), epsilon())
        for x in lined_up(truth, output)
    )
    return (truth * output).sum(axis)


@_formula
def cosine_similarity(truth: Array, output: Array, axis: int = -1) -> Any:
    """The loss, which is the metric's negative."""
    return -cosine(truth, output, axis)


def _covariance(a: Array, b: Array, axis: int) -> Any:
    return ((a - a.mean(axis, keepdims=True)) * (b - b.mean(axis, keepdims=True))).mean(axis)


@_formula
def pearson_correlation(truth: Array, output: Array, axis: int = -1) -> Any:
    truth, output = lined_up(truth, output)
    return _covariance(truth, output, axis) / (truth.std(axis) * output.std(axis))


@_formula
def concordance_correlation(truth: Array, output: Array, axis: int = -1) -> Any:
    truth, output = lined_up(truth, output)
    spread = truth.var(axis) + output.var(axis) + np.square(truth.mean(axis) - output.mean(axis))
    return 2 * _covariance(truth, output, axis) / (spread + epsilon())


@_formula
def poisson(truth: Array, output: Array) -> Any:
    truth, output = _same_rank(truth, output)
    return (output - truth * np.log(output + epsilon())).mean(-1)


@_formula
def kl_divergence(truth: Array, output: Array) -> Any:
    truth, output = (np.clip(x, epsilon(), 1) for x in _same_rank(truth, output))
    return (truth * np.log(truth / output)).sum(-1)


# Hinges. The first two must be given one batch at a time.


def _margin_missed(truth: Array, output: Array) -> Any:
    truth, output = _same_rank(truth, output)
    signs = 2 * truth - 1 if ((truth == 0) | (truth == 1)).all() else truth
    return np.maximum(1 - signs * output, 0)


@_formula
def hinge(truth: Array, output: Array) -> Any:
    return _margin_missed(truth, output).mean(-1)


@_formula
def squared_hinge(truth: Array, output: Array) -> Any:
    return np.square(_margin_missed(truth, output)).mean(-1)


@_formula
def categorical_hinge(truth: Array, output: Array) -> Any:
    truth, output = _same_rank(truth, output)
    return np.maximum(((1 - truth) * output).max(-1) - (truth * output).sum(-1) + 1, 0)


# Cross-entropies. `behind` holds the logits that TensorFlow's back end finds behind the output.


def _smoothed(truth: Array, smoothing: float, classes: int) -> Any:
    return truth * (1 - smoothing) + smoothing / classes if smoothing else truth


def _binary_terms(truth: Array, output: Array, logits: Array | None) -> Any:
    if logits is not None:
        logits = logits.reshape(output.shape)
        return np.maximum(logits, 0) - truth * logits + _softplus(-np.abs(logits))
    p = _clipped(output)
    return -(truth * np.log(p) + (1 - truth) * np.log(1 - p))


@_formula
def binary_crossentropy(
    truth: Array,
    output: Array,
    from_logits: bool = False,
    label_smoothing: float = 0,
    axis: int = -1,
    *,
    behind: Array | None = None,
) -> Any:
    truth, output = alike(_smoothed(truth, label_smoothing, 2), output)
    logits = output if from_logits and behind is None else behind
    return _binary_terms(truth, output, logits).mean(axis)


@_formula
def binary_focal_crossentropy(
    truth: Array,
    output: Array,
    apply_class_balancing: bool = False,
    alpha: float = 0.25,
    gamma: float = 2,
    from_logits: bool = False,
    label_smoothing: float = 0,
    axis: int = -1,
    *,
    behind: Array | None = None,
) -> Any:
    truth, output = alike(_smoothed(truth, label_smoothing, 2), output)
    if from_logits:
        output, behind = sigmoid(output), output if is_on_tensorflow() else None
    missed = truth * (1 - output) + (1 - truth) * output
    terms = missed**gamma * _binary_terms(truth, output, behind)
    if apply_class_balancing:
        terms *= truth * alpha + (1 - truth) * (1 - alpha)
    return terms.mean(axis)


def _log_probabilities(output: Array, axis: int, from_logits: bool, behind: Array | None) -> Any:
    if from_logits or behind is not None:
        return _log_softmax(output if behind is None else behind, axis)
    return np.log(_clipped(output / output.sum(axis, keepdims=True)))


@_formula
def categorical_crossentropy(
    truth: Array,
    output: Array,
    from_logits: bool = False,
    label_smoothing: float = 0,
    axis: int = -1,
    *,
    behind: Array | None = None,
) -> Any:
    truth, output = alike(_smoothed(truth, label_smoothing, output.shape[axis]), output)
    return -(truth * _log_probabilities(output, axis, from_logits, behind)).sum(axis)


@_formula
def sparse_categorical_crossentropy(
    truth: Array,
    output: Array,
    from_logits: bool = False,
    ignore_class: int | None = None,
    axis: int = -1,
    *,
    behind: Array | None = None,
) -> Any:
    numbers, classes = class_numbers(truth, output, axis), output.shape[axis]
    counts = numbers != ignore_class if ignore_class is not None else np.True_
    numbers = np.where(counts, numbers, 0)
    if (wrong := numbers[~((numbers > -1) & (numbers < classes))]).size:
        raise ValueError(f"the class number {wrong[0]:g} is not from 0 to {classes - 1}")
    if ignore_class is not None:
        behind = None  # Keras masks the output, which hides them.
    if behind is None and not from_logits and is_on_tensorflow():
        behind = np.log(_clipped(output))
    logs = np.moveaxis(_log_probabilities(output, axis, from_logits, behind), axis, -1)
    return np.where(counts, -_pick(logs, numbers.astype(np.intp)), 0)


@_formula
def categorical_focal_crossentropy(
    truth: Array,
    output: Array,
    alpha: float | Sequence[float] = 0.25,
    gamma: float = 2,
    from_logits: bool = False,
    label_smoothing: float = 0,
    axis: int = -1,
) -> Any:
    truth, output = alike(_smoothed(truth, label_smoothing, output.shape[axis]), output)
    p = np.exp(_log_softmax(output, axis)) if from_logits else output
    p = _clipped(p / p.sum(axis, keepdims=True))
    return -(np.asarray(alpha, np.float32) * (1 - p) ** gamma * truth * np.log(p)).sum(axis)


# Overlap. Without an axis these give one value for the batch.


def _overlap(truth: Array, output: Array, axis: int | Sequence[int] | None) -> list[Any]:
    truth, output = alike(truth, output)
    axes = tuple(axis) if isinstance(axis, Sequence) else axis
    return [x.sum(axes) for x in (truth * output, truth, output)]


@_formula
def dice(truth: Array, output: Array, axis: int | Sequence[int] | None = None) -> Any:
    both, true, predicted = _overlap(truth, output, axis)
    return 1 - 2 * both / (true + predicted + epsilon())


@_formula
def tversky(
    truth: Array,
    output: Array,
    alpha: float = 0.5,
    beta: float = 0.5,
    axis: int | Sequence[int] | None = None,
) -> Any:
    both, true, predicted = _overlap(truth, output, axis)
    return 1 - both / (both + alpha * (predicted - both) + beta * (true - both) + epsilon())
