"""Keras' metrics in NumPy. Each keeps a few float64 totals, to which rows are added in any number
of pieces, so memory does not depend on how many rows there are. Decisions, such as which side of a
threshold an output is on, are taken in float32 as Keras takes them."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from weir.keras import _formulas
from weir.keras._formulas import FORMULAS, Array, Formula, alike, epsilon, keras_release

Shape = tuple[int | None, ...]


class Rows(NamedTuple):
    truth: Array
    output: Array
    weights: Array | None = None
    logits: Array | None = None

    def part(self, first: int, count: int) -> "Rows":
        return Rows(*(x if x is None else x[first : first + count] for x in self))  # type: ignore[arg-type]


class Unsupported(Exception):
    """The text goes on from "name (Class): "."""


def spread(weights: Array, shape: Sequence[int]) -> Array:
    """Weights for rows, or for positions, as a view with one for each value of `shape`."""
    sizes = weights.shape
    if sizes[len(shape) :] in ((), (1,)):
        sizes = (*sizes, *[1] * len(shape))[: len(shape)]
        if all(size in (1, wanted) for size, wanted in zip(sizes, shape, strict=True)):
            return np.broadcast_to(weights.reshape(sizes), shape)
    raise ValueError(
        f"a row has values of shape {tuple(shape[1:])}, but sample weights of {weights.shape[1:]}"
    )


def ratio(a: Any, b: Any) -> Any:
    """0 where `b` is 0."""
    return np.where(b == 0, 0, a / np.where(b == 0, 1, b))


class Metric:
    by_batch = False  # Whether it must be given exactly one of Keras' batches at a time.
    wants_logits = False

    def __init__(self) -> None:
        self.totals: Any = 0

    def reset(self) -> None:
        self.totals = 0

    def sees_mask(self, has_weights: bool) -> bool:
        """In Keras, only the metrics that wrap a function leave masked steps out."""
        return False

    def under_mask(self, rows: Rows, mask: Array | None) -> Rows:
        if mask is None or not self.sees_mask(rows.weights is not None):
            return rows
        weights = mask if rows.weights is None else mask * spread(rows.weights, mask.shape)
        return rows._replace(weights=weights)

    def add(self, rows: Rows) -> None:
        self.totals = self.totals + self.count(rows)

    def count(self, rows: Rows) -> Any:
        """What these rows add to the totals."""
        raise NotImplementedError

    def result(self) -> Any:
        raise NotImplementedError


class Mean(Metric):
    def __init__(self, formula: Formula, /, **arguments: Any) -> None:
        super().__init__()
        self.formula, self.arguments = formula, arguments
        parameters = _parameters_of(formula)
        self.wants_logits = "behind" in parameters
        axis = arguments.get("axis", parameters.get("axis", -1))
        self.by_batch = formula in (_formulas.hinge, _formulas.squared_hinge) or axis is None
        if axis is not None and 0 in np.ravel(axis):
            raise Unsupported("its axis 0 runs across the rows of a batch")

    def sees_mask(self, has_weights: bool) -> bool:
        return has_weights or keras_release() >= (3, 12)

    def values(self, rows: Rows) -> Array:
        behind = {"behind": rows.logits} if self.wants_logits else {}
        return np.asarray(self.formula(rows.truth, rows.output, **self.arguments, **behind))

    def counted(self, rows: Rows, values: Array) -> Any:
        """Which values are not of the ignored class."""
        ignored = self.arguments.get("ignore_class")
        return True if ignored is None else rows.truth.reshape(values.shape) != ignored

    def count(self, rows: Rows) -> Any:
        values = self.values(rows)
        if rows.weights is None:
            count = len(values) if values.ndim else 1
            return np.array([values.mean(dtype=np.float64) * count, count])
        if values.ndim == 0:
            raise ValueError(
                "it has one value for a batch, which sample weights or a mask cannot weigh"
            )
        weights = spread(rows.weights, values.shape) * self.counted(rows, values)
        sums = [x.sum(dtype=np.float64) for x in (values * weights, weights)]
        return np.array(sums) / values[0].size

    def result(self) -> Any:
        return ratio(*self.totals)


class MeanLoss(Mean):
    """A Loss object as a metric. Each batch counts once, whatever its size."""

    def __init__(self, formula: Formula, sums: bool, /, **arguments: Any) -> None:
        super().__init__(formula, **arguments)
        self.sums, self.by_batch = sums, True

    def sees_mask(self, has_weights: bool) -> bool:
        return True

    def values(self, rows: Rows) -> Array:
        if self.formula is not _formulas.sparse_categorical_crossentropy:
            truth, output = _formulas.lined_up(rows.truth, rows.output)
            rows = Rows(truth, output, logits=rows.logits if output is rows.output else None)
        values = super().values(rows)
        count = 1 if self.sums else values.size * np.mean(self.counted(rows, values))
        return np.asarray(ratio(values.sum(dtype=np.float64), count))


class RootMeanSquare(Mean):
    def __init__(self) -> None:
        super().__init__(_squared_errors)

    def sees_mask(self, has_weights: bool) -> bool:
        return False

    def result(self) -> Any:
        return np.sqrt(super().result())


def _squared_errors(truth: Array, output: Array) -> Any:
    return np.square(_formulas.error_of(truth, output))


def _tables(rows: Rows) -> tuple[Array, Array, Array]:
    """The target, the output and the weights, each of shape (rows, columns)."""
    truth, output = alike(rows.truth, rows.output)
    if output.ndim != 2:
        raise ValueError(f"it needs a vector for each row, not {output.shape[1:]}")
    weights = np.ones(1) if rows.weights is None else rows.weights
    return truth, output, spread(weights, output.shape)


class R2(Metric):
    def __init__(
        self, class_aggregation: str | None = "uniform_average", num_regressors: int = 0
    ) -> None:
        super().__init__()
        self.aggregation, self.regressors = class_aggregation, num_regressors
        self.origin: Array | None = None  # The first row, from which squares lose few digits.

    def reset(self) -> None:
        self.totals, self.origin = 0, None

    def count(self, rows: Rows) -> Any:
        truth, output, weights = _tables(rows)
        if self.origin is None:
            self.origin = truth[0].astype(np.float64)
        offset = truth - self.origin
        sums = [
            (x * weights).sum(0, dtype=np.float64)
            for x in (1, offset, np.square(offset), np.square(output - truth))
        ]
        return np.array([*sums, np.full(truth.shape[1], weights.any(1).sum())])

    def result(self) -> Any:
        weight, offsets, squares, residual, (rows, *_) = self.totals
        variation = squares - offsets * offsets / weight
        scores = np.where(variation == 0, residual == 0, 1 - ratio(residual, variation))
        if self.aggregation == "uniform_average":
            scores = scores.mean()
        elif self.aggregation is not None:
            scores = (scores * variation).sum() / variation.sum()
        if 0 < self.regressors < rows - 1:
            return 1 - (1 - scores) * (rows - 1) / (rows - 1 - self.regressors)
        return scores


class FScore(Metric):
    def __init__(
        self, average: str | None = None, beta: float = 1, threshold: float | None = None
    ) -> None:
        super().__init__()
        self.average, self.beta, self.threshold = average, beta, threshold

    def count(self, rows: Rows) -> Any:
        truth, output, weights = _tables(rows)
        if self.threshold is None:
            chosen = (output >= output.max(1, keepdims=True)) & (np.abs(output) > 1e-9)
        else:
            chosen = output > np.float32(self.threshold)
        return np.array(
            [(x * weights).sum(0, dtype=np.float64) for x in (chosen * truth, chosen, truth)]
        )

    def result(self) -> Any:
        hits, chosen, true = self.totals.sum(1) if self.average == "micro" else self.totals
        precision, recall = hits / (chosen + epsilon()), hits / (true + epsilon())
        square = self.beta**2
        scores = (1 + square) * precision * recall / (square * precision + recall + epsilon())
        if self.average == "weighted":
            return (scores * true).sum() / (true.sum() + epsilon())
        return scores if self.average is None else scores.mean()


# Metrics of the confusion matrix at thresholds.


class Counts(NamedTuple):
    """Each is of shape (thresholds, labels)."""

    true_positives: Array
    false_positives: Array
    true_negatives: Array
    false_negatives: Array

    @property
    def precision(self) -> Any:
        return ratio(self.true_positives, self.true_positives + self.false_positives)

    @property
    def recall(self) -> Any:
        return ratio(self.true_positives, self.true_positives + self.false_negatives)

    @property
    def specificity(self) -> Any:
        return ratio(self.true_negatives, self.true_negatives + self.false_positives)


class Confusion(Metric):
    """Its totals are a histogram of how many thresholds an output exceeds, so the cost of a value
    does not grow with their number."""

    top_k: int | None = None
    class_id: int | None = None
    multi_label = False

    def __init__(self, thresholds: Any) -> None:
        super().__init__()
        given = np.ravel(thresholds).astype(np.float32)
        self.thresholds = np.sort(given)
        self.places = np.searchsorted(self.thresholds, given)
        even = np.linspace(0, 1, len(given))
        self.is_even = len(given) > 2 and np.allclose(given, even, atol=2 * epsilon())

    def levels(self, output: Array) -> Any:
        if len(self.thresholds) == 1:
            return output > self.thresholds[0]
        if not self.is_even:
            return np.searchsorted(self.thresholds, np.fmax(output, -np.inf))
        # Keras finds these by multiplying, which rounds otherwise than comparing would.
        levels = np.ceil(np.fmin(output, 1) * np.float32(len(self.thresholds) - 1))
        least = int(self.thresholds[0] < 0)
        return np.where(output > 0, levels, least).astype(np.intp)

    def count(self, rows: Rows) -> Any:
        truth, output = alike(rows.truth, rows.output)
        weights = None if rows.weights is None else spread(rows.weights, output.shape)
        if self.top_k is not None:
            ranks = np.argsort(-output, kind="stable").argsort()
            output = np.where(ranks < self.top_k, output, -np.inf)
        if self.class_id is not None:
            truth, output = truth[..., self.class_id], output[..., self.class_id]
            weights = None if weights is None else weights[..., self.class_id]
        labels = output.shape[-1] if self.multi_label else 1
        size = len(self.thresholds) + 1
        cells = self.levels(output) + size * (truth != 0)
        if labels > 1:
            cells = cells * labels + np.arange(labels)
        flat_weights = None if weights is None else weights.ravel()
        return np.bincount(cells.ravel(), flat_weights, 2 * size * labels).reshape(2, size, labels)

    def counts(self) -> Counts:
        at_least = self.totals[:, ::-1].cumsum(1, dtype=np.float64)[:, ::-1]
        above = at_least[:, 1 + self.places]
        below = at_least[:, :1] - above
        return Counts(above[1], above[0], below[0], below[1])


class AtThresholds(Confusion):
    def __init__(
        self,
        quantity: str,
        /,
        thresholds: float | Sequence[float] | None = None,
        top_k: int | None = None,
        class_id: int | None = None,
    ) -> None:
        preset = 0.5 if top_k is None else -np.inf
        super().__init__(preset if thresholds is None else thresholds)
        self.quantity, self.top_k, self.class_id = quantity, top_k, class_id

    def result(self) -> Any:
        return getattr(self.counts(), self.quantity).squeeze()


def _counted(quantity: str, /, thresholds: float | Sequence[float] | None = None) -> Metric:
    return AtThresholds(quantity, thresholds)


class BestAt(Confusion):
    """The most of one quantity among the thresholds that give at least so much of another."""

    def __init__(
        self, best: str, held: str, least: float, num_thresholds: int, class_id: int | None
    ) -> None:
        super().__init__(np.linspace(0, 1, num_thresholds) if num_thresholds > 1 else 0.5)
        self.best, self.held, self.least, self.class_id = best, held, least, class_id

    def result(self) -> Any:
        counts = self.counts()
        enough = getattr(counts, self.held).astype(np.float32) >= np.float32(self.least)
        return getattr(counts, self.best)[enough].max(initial=0)


def _precision_at(recall: float, num_thresholds: int = 200, class_id: int | None = None) -> Metric:
    return BestAt("precision", "recall", recall, num_thresholds, class_id)


def _recall_at(precision: float, num_thresholds: int = 200, class_id: int | None = None) -> Metric:
    return BestAt("recall", "precision", precision, num_thresholds, class_id)


def _sensitivity_at(
    specificity: float, num_thresholds: int = 200, class_id: int | None = None
) -> Metric:
    return BestAt("recall", "specificity", specificity, num_thresholds, class_id)


def _specificity_at(
    sensitivity: float, num_thresholds: int = 200, class_id: int | None = None
) -> Metric:
    return BestAt("specificity", "recall", sensitivity, num_thresholds, class_id)


class AreaUnderCurve(Confusion):
    def __init__(
        self,
        num_thresholds: int = 200,
        curve: str = "ROC",
        summation_method: str = "interpolation",
        thresholds: Sequence[float] | None = None,
        multi_label: bool = False,
        num_labels: int | None = None,
        label_weights: Sequence[float] | None = None,
        from_logits: bool = False,
    ) -> None:
        inner = np.linspace(0, 1, num_thresholds)[1:-1] if thresholds is None else thresholds
        super().__init__([-epsilon(), *inner, 1 + epsilon()])
        self.curve, self.method, self.from_logits = curve, summation_method, from_logits
        self.multi_label, self.labels = multi_label, num_labels
        self.label_weights = None if label_weights is None else np.array(label_weights, np.float32)

    def count(self, rows: Rows) -> Any:
        truth, output = alike(rows.truth, rows.output)
        weights = rows.weights
        if self.multi_label and output.shape[1:] != (self.labels or output.shape[-1],):
            raise ValueError(f"it needs a vector of labels for each row, not {output.shape[1:]}")
        if self.label_weights is not None:
            by_label = np.broadcast_to(self.label_weights, output.shape)
            if not self.multi_label:
                weights = by_label if weights is None else by_label * spread(weights, output.shape)
        output = _formulas.sigmoid(output) if self.from_logits else output
        return super().count(Rows(truth, output, weights))

    def points(self, counts: Counts) -> tuple[Any, Any]:
        hits, false_alarms, rejections, misses = counts
        if self.curve == "ROC":
            return ratio(false_alarms, false_alarms + rejections), counts.recall
        if self.curve == "PR":
            return counts.recall, counts.precision
        odds = ratio(hits + misses, false_alarms + rejections)  # Precision-recall gain.
        recall_gain = np.where(hits == 0, 0, np.maximum(1 - odds * ratio(misses, hits), 0))
        return recall_gain, 1 - odds * ratio(false_alarms, hits)

    def strips(self, counts: Counts) -> Any:
        """The area between each pair of thresholds."""
        if (self.curve, self.method) == ("PR", "interpolation"):
            return _precision_recall_strips(counts)
        x, y = self.points(counts)
        height: Any = {"minoring": np.min, "majoring": np.max}.get(self.method, np.mean)
        return (x[:-1] - x[1:]) * height([y[:-1], y[1:]], axis=0)

    def result(self) -> Any:
        areas = self.strips(self.counts()).sum(0)
        if self.multi_label and self.label_weights is not None:
            return ratio((areas * self.label_weights).sum(), self.label_weights.sum())
        return areas.mean()


def _precision_recall_strips(counts: Counts) -> Any:
    """Between thresholds, hits are taken to be linear in the number chosen; precision is not."""
    hits, chosen = counts.true_positives, counts.true_positives + counts.false_positives
    more_hits = hits[:-1] - hits[1:]
    slope = ratio(more_hits, np.maximum(chosen[:-1] - chosen[1:], 0))
    growth = np.where((chosen[:-1] > 0) & (chosen[1:] > 0), ratio(chosen[:-1], chosen[1:]), 1)
    integral = slope * (more_hits + (hits[1:] - slope * chosen[1:]) * np.log(growth))
    return ratio(integral, np.maximum(hits[1:] + counts.false_negatives[1:], 0))


# Intersection over union.


class IoU(Metric):
    whole_weights = True  # Keras drops their fractions unless the metric's dtype is a float.

    def __init__(
        self,
        num_classes: int,
        target_class_ids: Sequence[int] | None = None,
        ignore_class: int | None = None,
        sparse_y_true: bool = True,
        sparse_y_pred: bool = True,
        axis: int = -1,
    ) -> None:
        super().__init__()
        self.classes, self.ignored, self.axis = num_classes, ignore_class, axis
        self.chosen = list(range(num_classes) if target_class_ids is None else target_class_ids)
        self.is_sparse = (sparse_y_true, sparse_y_pred)

    def count(self, rows: Rows) -> Any:
        truth, output = alike(
            *(
                x.astype(np.intp) if is_sparse else x.argmax(self.axis)
                for x, is_sparse in zip((rows.truth, rows.output), self.is_sparse, strict=True)
            )
        )
        counts = (np.minimum(truth, output) >= 0) & (np.maximum(truth, output) < self.classes)
        if self.ignored is not None:
            counts &= truth != self.ignored
        weights = spread(np.ones(1) if rows.weights is None else rows.weights, truth.shape)[counts]
        weights = np.trunc(weights) if self.whole_weights else weights
        truth, output = truth[counts], output[counts]
        both = np.bincount(truth, weights * (truth == output), self.classes)
        each = [np.bincount(x, weights, self.classes) for x in (truth, output)]
        return np.array([both, each[0] + each[1] - both])

    def result(self) -> Any:
        both, either = self.totals[:, self.chosen]
        seen = either > 1e-9
        return (both / (either + epsilon()))[seen].sum() / (seen.sum() + epsilon())


class BinaryIoU(IoU):
    def __init__(self, target_class_ids: Sequence[int] = (0, 1), threshold: float = 0.5) -> None:
        super().__init__(2, target_class_ids)
        self.threshold = np.float32(threshold)

    def count(self, rows: Rows) -> Any:
        return super().count(rows._replace(output=rows.output >= self.threshold))


def _one_hot_iou(
    num_classes: int,
    target_class_ids: Sequence[int] | None = None,
    ignore_class: int | None = None,
    sparse_y_pred: bool = False,
    axis: int = -1,
) -> Metric:
    return IoU(num_classes, target_class_ids, ignore_class, False, sparse_y_pred, axis)


# The table, and finding in it what a model was compiled with.


class Row(NamedTuple):
    make: Callable[..., Metric]
    direction: str | None  # Which way is better, for callbacks that watch it.
    left_out: str = ""  # Parameters of `make` that Keras' class does not have.


def _mean(formula: Formula, direction: str = "down", left_out: str = "") -> Row:
    return Row(partial(Mean, formula), direction, left_out)


CLASSES = {
    "Accuracy": _mean(_formulas.accuracy, "up"),
    "BinaryAccuracy": _mean(_formulas.binary_accuracy, "up"),
    "CategoricalAccuracy": _mean(_formulas.categorical_accuracy, "up"),
    "SparseCategoricalAccuracy": _mean(_formulas.sparse_categorical_accuracy, "up"),
    "TopKCategoricalAccuracy": _mean(_formulas.top_k_categorical_accuracy, "up"),
    "SparseTopKCategoricalAccuracy": _mean(_formulas.sparse_top_k_categorical_accuracy, "up"),
    "MeanSquaredError": _mean(_formulas.mean_squared_error),
    "RootMeanSquaredError": Row(RootMeanSquare, "down"),
    "MeanAbsoluteError": _mean(_formulas.mean_absolute_error),
    "MeanAbsolutePercentageError": _mean(_formulas.mean_absolute_percentage_error),
    "MeanSquaredLogarithmicError": _mean(_formulas.mean_squared_logarithmic_error),
    "LogCoshError": _mean(_formulas.log_cosh),
    "CosineSimilarity": _mean(_formulas.cosine, "up"),
    "PearsonCorrelation": _mean(_formulas.pearson_correlation, "up"),
    "ConcordanceCorrelation": _mean(_formulas.concordance_correlation, "up"),
    "R2Score": Row(R2, "up"),
    "BinaryCrossentropy": _mean(_formulas.binary_crossentropy, left_out="axis"),
    "CategoricalCrossentropy": _mean(_formulas.categorical_crossentropy),
    "SparseCategoricalCrossentropy": _mean(_formulas.sparse_categorical_crossentropy),
    "KLDivergence": _mean(_formulas.kl_divergence),
    "Poisson": _mean(_formulas.poisson),
    "Hinge": _mean(_formulas.hinge),
    "SquaredHinge": _mean(_formulas.squared_hinge),
    "CategoricalHinge": _mean(_formulas.categorical_hinge),
    "AUC": Row(AreaUnderCurve, "up"),
    "Precision": Row(partial(AtThresholds, "precision"), "up"),
    "Recall": Row(partial(AtThresholds, "recall"), "up"),
    "TruePositives": Row(partial(_counted, "true_positives"), None),
    "FalsePositives": Row(partial(_counted, "false_positives"), None),
    "TrueNegatives": Row(partial(_counted, "true_negatives"), None),
    "FalseNegatives": Row(partial(_counted, "false_negatives"), None),
    "PrecisionAtRecall": Row(_precision_at, "up"),
    "RecallAtPrecision": Row(_recall_at, "up"),
    "SensitivityAtSpecificity": Row(_sensitivity_at, "up"),
    "SpecificityAtSensitivity": Row(_specificity_at, "up"),
    "F1Score": Row(FScore, "up", "beta"),
    "FBetaScore": Row(FScore, "up"),
    "IoU": Row(IoU, "up"),
    "MeanIoU": Row(IoU, "up", "target_class_ids"),
    "BinaryIoU": Row(BinaryIoU, "up"),
    "OneHotIoU": Row(_one_hot_iou, "up"),
    "OneHotMeanIoU": Row(_one_hot_iou, "up", "target_class_ids"),
}

_ABBREVIATIONS = {
    "bce": "BinaryCrossentropy",
    "kld": "KLDivergence",
    "mae": "MeanAbsoluteError",
    "mape": "MeanAbsolutePercentageError",
    "mse": "MeanSquaredError",
    "msle": "MeanSquaredLogarithmicError",
}

_OWN_CODE = "it is not one of Keras' own metrics, and weir runs no code of a model's"


@cache
def _parameters_of(function: Callable[..., Any]) -> dict[str, Any]:
    """With their defaults."""
    return {name: x.default for name, x in inspect.signature(function).parameters.items()}


def _arguments_of(make: Callable[..., Metric]) -> list[str]:
    if isinstance(make, partial) and make.func in (Mean, MeanLoss):
        return [name for name in _parameters_of(make.args[0]) if name != "behind"][2:]
    return list(_parameters_of(make))


def supported() -> dict[str, Any]:
    """The table, as a group of the importer's."""
    classes = [
        {
            "name": name,
            "arguments": " ".join(x for x in _arguments_of(row.make) if x != row.left_out),
        }
        for name, row in CLASSES.items()
    ]
    wrapper = {
        "name": "MeanMetricWrapper",
        "arguments": "fn",
        "limits": "fn must be one of Keras' own functions",
    }
    return {"title": "Metrics", "classes": [*classes, wrapper]}


def is_keras_own(thing: Any) -> bool:
    """Of a class or a function. A program's own may have the name of one of Keras'."""
    return str(getattr(thing, "__module__", "")).startswith("keras.")


def class_named(text: str, names: Sequence[str]) -> str | None:
    """The class that a name such as "mse", "kl_divergence" or "AUC" stands for."""
    wanted = _ABBREVIATIONS.get(text.lower(), text).replace("_", "").lower()
    return next((name for name in names if name.lower() == wanted), None)


def plain(value: Any) -> Any:
    """An argument in the types of JSON."""
    if isinstance(value, list | tuple):
        return [plain(x) for x in value]
    if hasattr(value, "assign"):
        raise Unsupported("it is given a variable, which could change while weir trains")
    if hasattr(value, "shape") and not isinstance(value, np.ndarray | np.generic):
        import keras

        value = keras.ops.convert_to_numpy(value)
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def name_of(metric: Any) -> str:
    """As in Keras' logs, before the output's name is put in front."""
    if isinstance(metric, str):
        return metric
    preset = _parameters_of(metric).get("name") if isinstance(metric, type) else None
    if isinstance(name := preset or getattr(metric, "name", None), str):
        return name
    words = re.sub(r"\W", "", getattr(metric, "__name__", type(metric).__name__))
    return re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", words).lower()


def kind_of_task(target: Shape, output: Shape) -> str:
    """What Keras takes "accuracy" and "crossentropy" to mean."""
    if not output:
        raise Unsupported(
            "Keras would look for classes across the rows; give the output a last axis"
        )
    if output[-1] == 1:
        return "Binary"
    return "SparseCategorical" if len(target) < len(output) or target[-1] == 1 else "Categorical"


def _made(make: Callable[..., Metric], arguments: Mapping[str, Any]) -> Metric:
    known = _arguments_of(make)
    values = {name: plain(value) for name, value in arguments.items()}
    dtype = str(values.pop("dtype", None) or "float32")
    for name, value in values.items():
        if name not in known and name != "name" and value:
            raise Unsupported(f"{name}={value} is not supported")
    try:
        metric = make(**{name: values[name] for name in known if name in values})
    except TypeError:
        raise Unsupported("it needs arguments, so give an object of its class") from None
    if isinstance(metric, IoU):
        metric.whole_weights = "int" in dtype
    elif dtype not in ("float32", "float64"):
        raise Unsupported(f"dtype={dtype} is not supported")
    return metric


def _formula_for(function: Any) -> Formula:
    if not is_keras_own(function):
        raise Unsupported(_OWN_CODE)
    if function.__module__.endswith("regression_metrics"):
        return _formulas.cosine  # Its only function, which has the name of the loss.
    if (name := getattr(function, "__name__", "")) not in FORMULAS:
        raise Unsupported("this metric is not supported")
    return FORMULAS[name]


def _from_class(name: str | None, arguments: Mapping[str, Any]) -> tuple[Metric, str | None]:
    if name not in CLASSES:
        raise Unsupported("this metric is not supported")
    return _made(CLASSES[name].make, arguments), CLASSES[name].direction


def _from_function(function: Any, arguments: Mapping[str, Any]) -> tuple[Metric, str | None]:
    metric = _made(partial(Mean, _formula_for(function)), arguments)
    return metric, "down" if ".losses" in function.__module__ else "up"


def _from_loss(loss: Any) -> tuple[Metric, str | None]:
    if loss.reduction in (None, "none"):
        raise Unsupported(f"reduction={loss.reduction} is not supported")
    make = partial(MeanLoss, _formula_for(getattr(loss, "fn", None)), loss.reduction == "sum")
    return _made(make, loss._fn_kwargs), "down"


def _resolve(given: Any, target: Shape, output: Shape) -> tuple[Metric, str | None]:
    if isinstance(given, str):
        if given.lower() in ("accuracy", "acc"):
            return _from_class(kind_of_task(target, output) + "Accuracy", {})
        return _from_class(class_named(given, list(CLASSES)), {})
    if not is_keras_own(given):
        raise Unsupported(_OWN_CODE)
    if isinstance(given, type):
        is_loss = ".losses" in given.__module__
        return _from_loss(given()) if is_loss else _from_class(given.__name__, {})
    if inspect.isfunction(given):
        return _from_function(given, {})
    if hasattr(given, "reduction"):
        return _from_loss(given)
    arguments = getattr(given, "_fn_kwargs", {})
    if type(given).__name__ == "MeanMetricWrapper":
        return _from_function(given._fn, arguments)
    return _from_class(type(given).__name__, {**given.get_config(), **arguments})


def resolve(given: Any, target: Shape, output: Shape) -> tuple[Metric, str | None]:
    """The metric for a name, function, class or object of Keras', and which way is better."""
    metric, direction = _resolve(given, target, output)
    # With no other axis, Keras' "last axis" is the batch's.
    metric.by_batch |= not output and not target
    return metric, direction
