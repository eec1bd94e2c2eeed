"""What a model was compiled to minimise and to report: which loss and metrics each output has, the
targets that the graph is fed, and Keras' logs. Nothing here builds or runs anything in Keras.

The graph computes a loss for each row alone. The few losses that look at a whole batch depend on it
only through the targets and weights, so that part is done here, as the rows are fed. Under a mask,
which only the graph knows, it gives each row's part of the divisor too."""

import copy
import inspect
import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from weir._errors import InputError, UsageError
from weir.keras import _metrics
from weir.keras._formulas import Array, epsilon, is_on_tensorflow
from weir.keras._metrics import Metric, Rows, Shape, Unsupported, ratio, spread

Path = tuple[str | int, ...]

_PIECE_VALUES = 1 << 15  # That a metric is given at once, unless one row or batch has more.
_METRIC_BYTES = 48  # The most that a metric's temporaries take for a value.


# Matching what was given for each output with the model's outputs.


def _children(tree: Any) -> list[tuple[Any, Any]] | None:
    if isinstance(tree, Mapping):
        return list(tree.items())
    return list(enumerate(tree)) if isinstance(tree, list | tuple) else None


def _walk(tree: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """The leaves, in the order in which they were written."""
    if (children := _children(tree)) is None:
        yield path, tree
    for key, child in children or ():
        yield from _walk(child, (*path, key))


def _leaves(tree: Any) -> dict[Path, Any]:
    """In Keras' flat order, which takes a dict's by their keys."""
    return dict(sorted(_walk(tree), key=lambda leaf: leaf[0]))


class _Outputs:
    def __init__(self, model: Any) -> None:
        self.tree = (getattr(model, "_functional", None) or model).output
        tensors = _leaves(self.tree)
        self.paths = list(tensors)
        self.names = [x._keras_history[0].name for x in tensors.values()]
        self.shapes: list[Shape] = [tuple(x.shape[1:]) for x in tensors.values()]

    def label(self, index: int) -> str:
        """What comes before "_loss" in the logs."""
        *outer, last = self.paths[index] or (0,)
        return "/".join(map(str, (*outer, self.names[index] if isinstance(last, int) else last)))

    def prefix(self, index: int) -> str:
        """What comes before a metric's name in the logs."""
        if len(self.paths) == 1:
            return ""
        return f"{self.label(index) if max(map(len, self.paths)) == 1 else self.names[index]}_"

    def match(self, given: Any, what: str) -> list[Any]:
        """From a list in flat order, a dict by layers' names, or the outputs' own structure."""
        children = _children(given)
        if isinstance(given, Mapping) and not isinstance(self.tree, Mapping):
            if given.keys() <= set(self.names):
                return [given.get(name) for name in self.names]
        elif children and not isinstance(given, Mapping) and len(given) == len(self.paths):
            return list(given)
        known = {path[:end] for path in self.paths for end in range(len(path) + 1)}
        found: dict[Path, Any] = {}
        waiting: list[tuple[Path, Any]] = [((), given)]
        for path, part in waiting:
            children = _children(part)
            if path in self.paths:
                found[path] = part
            elif path in known and children is not None:
                waiting += [((*path, key), child) for key, child in children]
            elif part is not None:
                raise self.mismatch(what)
        if not isinstance(given, Mapping) and len(found) < len(self.paths):
            raise self.mismatch(what)
        return [found.get(path) for path in self.paths]

    def mismatch(self, what: str) -> UsageError:
        labels = ", ".join(repr(self.label(i)) for i in range(len(self.paths)))
        return UsageError(
            f"`{what}` does not match the model's outputs ({labels}); give a list with an entry "
            "for each, or a dict by those names"
        )

    def one_each(self, given: Any, what: str, shared: bool = False) -> list[Any]:
        leaves = list(_leaves(given).values())
        if len(leaves) == 1 and (len(self.paths) == 1 or (shared and leaves[0] is given)):
            return leaves * len(self.paths)
        matched = self.match(given, what)
        if any(_children(one) is not None for one in matched):
            raise self.mismatch(what)
        return matched


def _compiled(model: Any, part: str, name: str) -> Any:
    return getattr(getattr(model, f"_compile_{part}", None), f"_user_{name}", None)


def by_output(model: Any, given: Any, shared: bool = False) -> list[Any]:
    """Targets, or `shared` sample weights, as a list with a leaf or None for each output."""
    outputs = _Outputs(model)
    if not shared and not isinstance(given, Mapping):
        losses = outputs.one_each(_compiled(model, "loss", "loss"), "loss", shared=True)
        leaves = list(_leaves(given).values())
        if len(leaves) == sum(loss is not None for loss in losses):
            return [None if loss is None else leaves.pop(0) for loss in losses]
    return outputs.one_each(given, "sample_weight" if shared else "y", shared)


def _loss_weights(outputs: _Outputs, losses: Any, weights: Any) -> list[Any]:
    """Keras pairs them with the losses in flat order, unless both go by layers' names."""
    by_names = isinstance(losses, Mapping) and not isinstance(outputs.tree, Mapping)
    paths, values = list(_leaves(losses)), list(_leaves(weights).values())
    if weights is not None and not by_names and len(paths) == len(values) > 1:
        paired = dict(zip(paths, values, strict=True))
        return (
            [paired.get(path) for path in outputs.paths] if isinstance(losses, Mapping) else values
        )
    return outputs.one_each(weights, "loss_weights", shared=True)


def _order_of_losses(outputs: _Outputs, losses: Any) -> list[int]:
    """It decides the order of what `evaluate` returns. Keras takes a dict of losses as it was
    written, and on TensorFlow a dict of outputs too."""
    paths = outputs.paths
    if isinstance(losses, Mapping) and isinstance(outputs.tree, Mapping):
        paths = [path for path, _ in _walk(losses) if path in outputs.paths]
    elif is_on_tensorflow():
        paths = [path for path, _ in _walk(outputs.tree)]
    return [outputs.paths.index(path) for path in paths]


# Losses.


def _serialised(loss: Any, target: Shape, output: Shape) -> dict[str, Any]:
    """A name, function, class or object as an object of a class. The importer judges that."""
    import keras

    if isinstance(loss, str) and loss.lower() in ("crossentropy", "ce"):
        loss = _metrics.kind_of_task(target, output) + "Crossentropy"
    is_object = isinstance(loss, keras.losses.Loss)
    is_own = isinstance(loss, str) or _metrics.is_keras_own(loss)
    config = {}
    if is_object and is_own:  # Some releases leave arguments out of get_config.
        arguments = {
            "reduction": loss.reduction,
            "dtype": loss.dtype,
            **getattr(loss, "_fn_kwargs", {}),
        }
        config = {name: _metrics.plain(value) for name, value in arguments.items()}
        loss = getattr(loss, "fn", loss)
    name = loss if isinstance(loss, str) else getattr(loss, "__name__", type(loss).__name__)
    if not (
        isinstance(loss, str) or (_metrics.is_keras_own(loss) and ".losses" in loss.__module__)
    ):
        return {"module": "", "class_name": name, "config": {}}
    classes = [one for one in dir(keras.losses) if inspect.isclass(getattr(keras.losses, one))]
    name = _metrics.class_named(name, classes) or name
    return {"module": "keras.losses", "class_name": name, "config": config}


def _batch_sums(values: Array, batch: int) -> Array:
    """For each row, the sum of all values of its batch, in a shape that broadcasts with them."""
    of_rows = values.reshape(len(values), -1).sum(1, dtype=np.float64)
    sums = np.add.reduceat(of_rows, np.arange(0, len(values), batch))
    return np.repeat(sums, batch)[: len(values)].reshape(-1, *[1] * (values.ndim - 1))


class _Loss:
    """One output's loss: its entry in the request, and what it is fed."""

    def __init__(self, loss: dict[str, Any], target: Shape, weights: Any, output: Shape) -> None:
        config = loss["config"]
        reduction, axis = config.get("reduction", "mean"), config.get("axis", -1)
        self.target, self.weights = target, weights
        self.is_masked = False  # Known once the graph is open.
        self.ignored = config.get("ignore_class")
        self.takes_signs = loss["class_name"] in ("Hinge", "SquaredHinge")
        if self.ignored is not None:  # It needs a weight for each position.
            sizes = [None, *target]
            if len(target) == len(output):
                del sizes[axis]
            self.weights = tuple(sizes[1:])
        self.divides_by_weights = (
            reduction == "mean_with_sample_weight" and self.weights is not None
        )
        self.divides_by_count = self.ignored is not None and reduction in (
            "mean",
            "sum_over_batch_size",
        )
        if self.divides_by_weights:
            given = (*self.weights, *[1] * len(output))
            if any(size == 1 != wanted for size, wanted in zip(given, output[:-1], strict=False)):
                raise Unsupported("mean_with_sample_weight needs a weight for each step or pixel")
        if self.divides_by_weights or self.divides_by_count:
            config["reduction"] = "sum"
        elif reduction == "mean_with_sample_weight":
            config["reduction"] = "mean"
        self.depends_on_batch = self.takes_signs or config.get("reduction") == "sum"
        self.entry = {
            "loss": loss,
            "epsilon": epsilon(),
            "target": list(target),
            "sample_weight": None if self.weights is None else list(self.weights),
            "prepared": True,
            "masked_reduction": reduction,
        }

    def inputs(self, truth: Array, weights: Array | None, batch: int) -> list[Array]:
        rows = len(truth)
        if self.takes_signs:
            is_binary = _batch_sums((truth != 0) & (truth != 1), batch) == 0
            truth = np.where(is_binary, 2 * truth - 1, truth)
        if self.weights is None:
            return [truth]
        weights = spread(np.ones(1) if weights is None else weights, (rows, *self.weights))
        if self.is_masked:
            return [truth, weights]
        if self.ignored is not None:
            counts = truth != self.ignored
            truth, counts = np.where(counts, truth, 0), counts.reshape(weights.shape)
            weights = weights * counts
            if self.divides_by_count:
                weights = ratio(weights, _batch_sums(counts, batch))
        if self.divides_by_weights:
            weights = ratio(weights, _batch_sums(weights, batch))
        return [truth, weights]


class _ClassWeights:
    """As in Keras, a class that is not listed has the weight 1."""

    def __init__(
        self, given: Mapping[Any, float], targets: Sequence[Shape | None], output: Shape
    ) -> None:
        if len(targets) > 1:
            raise UsageError("`class_weight` needs a model with one output; use `sample_weight`")
        target = targets[0] or ()
        positions = target if len(target) < len(output) else target[:-1]
        if math.prod(size or 1 for size in positions) > 1:
            raise UsageError("`class_weight` needs one class for each row; use `sample_weight`")
        try:
            table = sorted((int(key), float(value)) for key, value in given.items())
        except (AttributeError, TypeError, ValueError):
            raise UsageError(
                "`class_weight` must be a dict from class numbers to weights"
            ) from None
        self.classes, self.weights = np.array([*table, (np.inf, 1)]).T

    def of(self, truth: Array) -> Array:
        truth = truth.reshape(len(truth), -1)
        classes = truth.argmax(1) if truth.shape[1] > 1 else np.round(truth[:, 0])
        places = np.searchsorted(self.classes[:-1], classes)
        return np.where(self.classes[places] == classes, self.weights[places], 1).astype(np.float32)


# Metrics, and the logs.


class _Report(NamedTuple):
    """A metric of one output."""

    key: str  # In the logs.
    name: str
    metric: Metric
    output: int
    is_weighted: bool


class _Total(NamedTuple):
    """A loss among the graph's outputs."""

    column: int
    sums_batch: bool
    key: str  # Of the log that it counts towards.
    divisor: int | None = None  # The column by whose sum a batch's is divided.


def _place(tensors: Sequence[Mapping[str, Any]]) -> list[slice]:
    """Their columns in a row."""
    ends = np.cumsum([0, *(math.prod(tensor["shape"]) for tensor in tensors)]).tolist()
    return [slice(*pair) for pair in itertools.pairwise(ends)]


def _has_suffix(tensor: Mapping[str, Any], suffix: str) -> bool:
    """A name that was taken already goes on with ~ and a number."""
    return bool(tensor["name"].partition("~")[0].endswith(suffix))


def _kind(thing: Any) -> str:
    return "metric" if isinstance(thing, str) else getattr(thing, "__name__", type(thing).__name__)


class Objective:
    """`targets` and `weights` have the shape of a row, or None, for each of the model's outputs."""

    def __init__(
        self,
        model: Any,
        targets: Sequence[Shape | None],
        weights: Sequence[Shape | None],
        class_weight: Mapping[Any, float] | None = None,
    ) -> None:
        self._model, self._class_weight = model, class_weight
        self.refusals: list[str] = []
        self.directions = {"loss": "down"}
        self._outputs, self._targets = _Outputs(model), targets
        self._class_weights = None
        if class_weight is not None:
            self._class_weights = _ClassWeights(class_weight, targets, self._outputs.shapes[0])
            weights = [weights[0] or ()]
        self._weights = weights
        self._entries: list[dict[str, Any]] = [{} for _ in targets]
        self._losses: dict[int, _Loss] = {}
        self._loss_keys: dict[int, str] = {}
        self._reports: list[_Report] = []
        self._add_losses(model)
        self._add_metrics(model)
        self._metrics = list({id(one.metric): one.metric for one in self._reports}.values())
        self.request = {"losses": self._entries, "predicts": bool(self._reports)}
        # Whether the logs would change with the batch. If so, a slot must hold whole batches.
        self.depends_on_batch = (
            self._check_activity(model)
            or any(loss.depends_on_batch for loss in self._losses.values())
            or any(metric.by_batch for metric in self._metrics)
        )
        self.row_bytes, self.held_bytes = self._temporary_bytes()
        self.reset()

    def suits(self, targets: Sequence[Shape | None], weights: Sequence[Shape | None]) -> bool:
        pairs = zip(weights, self._weights, strict=True)
        return targets == self._targets and all(given in (None, own) for given, own in pairs)

    def reshape(self, targets: Sequence[Shape | None], weights: Sequence[Shape | None]) -> None:
        """Goes on with rows of other shapes. The totals so far are kept."""
        kept = {name: vars(self)[name] for name in ("_rows", "_sums", "_reports", "_metrics")}
        vars(self).update(vars(Objective(self._model, targets, weights, self._class_weight)) | kept)

    def _target(self, index: int, need: str) -> Shape:
        if (target := self._targets[index]) is None:
            label = self._outputs.label(index)
            raise UsageError(f"the output {label!r} has {need}, but `y` has no target for it")
        return target

    def _add_losses(self, model: Any) -> None:
        outputs, given = self._outputs, _compiled(model, "loss", "loss")
        losses = outputs.one_each(given, "loss", shared=True)
        factors = _loss_weights(outputs, given, _compiled(model, "loss", "loss_weights"))
        chosen = [i for i, loss in enumerate(losses) if loss is not None]
        if not chosen:
            raise UsageError("the model has no loss; give `loss` to its `compile`")
        for i in chosen:
            name = f"{outputs.label(i)}_loss" if len(chosen) > 1 else "loss"
            target, output = self._target(i, "a loss"), outputs.shapes[i]
            try:
                weight = 1.0 if factors[i] is None else float(_metrics.plain(factors[i]))
                loss = _Loss(
                    _serialised(losses[i], target, output), target, self._weights[i], output
                )
            except Unsupported as reason:
                self.refusals.append(f"- {name} ({_metrics.name_of(losses[i])}): {reason}")
                continue
            self._losses[i] = loss
            self._entries[i] = {**loss.entry, "name": name, "weight": weight}
        # Early releases of Keras 3 log only the sum.
        if len(chosen) > 1 and hasattr(model._compile_loss, "metrics"):
            order = [i for i in _order_of_losses(outputs, given) if i in chosen]
            self._loss_keys = {i: f"{outputs.label(i)}_loss" for i in order}
            self.directions |= dict.fromkeys(self._loss_keys.values(), "down")

    def _listed_metrics(self, model: Any) -> Iterator[tuple[Any, int, bool]]:
        for what in ("metrics", "weighted_metrics"):
            given = _compiled(model, "metrics", what)
            if not given:
                continue
            lists = [given] if len(self._targets) == 1 else self._outputs.match(given, what)
            for index, metrics in enumerate(lists):
                for metric in _leaves(metrics).values():
                    if metric is not None:
                        yield metric, index, what == "weighted_metrics"

    def _add_metrics(self, model: Any) -> None:
        uses: Counter[str] = Counter()
        shared: dict[int, Metric] = {}  # An object that is listed twice has one state.
        for given, i, is_weighted in self._listed_metrics(model):
            name, prefix = _metrics.name_of(given), self._outputs.prefix(i)
            stem = prefix + (f"weighted_{name}" if is_weighted and uses[prefix + name] else name)
            key = f"{stem}_{uses[stem]}" if uses[stem] else stem
            uses[stem] += 1
            try:
                target = self._target(i, "metrics")
                metric, direction = _metrics.resolve(given, target, self._outputs.shapes[i])
            except Unsupported as reason:
                self.refusals.append(f"- {key} ({_kind(given)}): {reason}")
                continue
            if hasattr(given, "update_state") and not isinstance(given, type):
                metric = shared.setdefault(id(given), metric)
            self._reports.append(_Report(key, name, metric, i, is_weighted))
            if metric.sees_mask(is_weighted and self._weights[i] is not None):
                self._entries[i]["mask"] = True
            if metric.wants_logits:
                self._entries[i]["logits"] = True
            if direction:
                self.directions[key] = direction

    def _check_activity(self, model: Any) -> bool:
        """Whether a layer has an activity regulariser. The importer sees only what is stored."""
        layers = [x for x in model._flatten_layers() if x.activity_regularizer is not None]
        for layer in layers:
            kind = type(layer).__name__
            if (
                kind != "ActivityRegularization"
                and "activity_regularizer" not in layer.get_config()
            ):
                self.refusals.append(
                    f"- {layer.name} ({kind}): Keras does not store its activity_regularizer; "
                    "put an ActivityRegularization layer after it instead"
                )
        return bool(layers)

    def _temporary_bytes(self) -> tuple[int, int]:
        """For each row of a slot, and besides."""

        def values(index: int) -> int:
            output, target = self._outputs.shapes[index], self._targets[index] or ()
            known = math.prod(size or 1 for size in output)
            given = math.prod(size or 1 for size in target)
            return given * (output[-1] or 1) if None in output else max(known, given)

        whole = [values(one.output) for one in self._reports if one.metric.by_batch]
        whole += [
            math.prod(size or 1 for size in loss.target)
            for loss in self._losses.values()
            if loss.depends_on_batch or self._class_weights
        ]
        in_pieces = [max(values(one.output), _PIECE_VALUES) for one in self._reports]
        return _METRIC_BYTES * max(whole, default=0), _METRIC_BYTES * max(in_pieces, default=0)

    def bind(self, summary: Mapping[str, Any]) -> None:
        """Finds its columns in an open graph. The totals so far are kept."""
        self._batch = summary["batch"]
        count = sum(1 + (loss.weights is not None) for loss in self._losses.values())
        self._inputs = _place(summary["inputs"])[-count:]
        tensors = list(zip(summary["outputs"], _place(summary["outputs"]), strict=True))
        predicted = len(self._targets) if self._reports else 0
        self._predictions = [(tensor["shape"], columns) for tensor, columns in tensors[:predicted]]
        self._logits: dict[int, slice] = {}
        self._masks: dict[int, tuple[Sequence[int], slice]] = {}
        self._totals: list[_Total] = []
        rest = tensors[predicted:]
        for i, entry in enumerate(self._entries):
            if entry.get("logits") and rest and _has_suffix(rest[0][0], f".logits{i}"):
                self._logits[i] = rest.pop(0)[1]
            if entry.get("mask") and rest and _has_suffix(rest[0][0], f".mask{i}"):
                tensor, columns = rest.pop(0)
                self._masks[i] = tensor["shape"], columns
            if i in self._losses:
                unweighted = rest.pop(0)[1] if entry["weight"] != 1 else rest[0][1]
                tensor, columns = rest.pop(0)
                sums = tensor["reduction"] == "sum"
                divisor = rest.pop(0)[1].start if tensor["reduction"] == "ratio" else None
                self._losses[i].is_masked = _has_suffix(tensor, ".masked")
                self.depends_on_batch |= divisor is not None
                self._totals.append(_Total(columns.start, sums, "loss", divisor))
                if i in self._loss_keys:
                    self._totals.append(_Total(unweighted.start, sums, self._loss_keys[i], divisor))
        for tensor, columns in rest:
            self._totals.append(_Total(columns.start, tensor["reduction"] == "sum", "loss"))
        self._try_metrics()

    def _try_metrics(self) -> None:
        """Shapes that do not suit a metric are refused before any training."""
        for report in self._reports:
            i = report.output
            shapes = self._targets[i], self._predictions[i][0]
            weights = self._weights[i] if report.is_weighted else None
            rows = Rows(
                *(np.zeros((1, *x), np.float32) for x in (*shapes, weights) if x is not None)
            )
            mask = np.zeros((1, *self._masks[i][0]), np.float32) if i in self._masks else None
            try:
                rows = report.metric.under_mask(rows, mask)
                with np.errstate(all="ignore"):
                    copy.copy(report.metric).count(rows)
            except (ValueError, IndexError) as reason:
                raise UsageError(f"the metric {report.key!r} does not fit: {reason}") from None

    def reset(self) -> None:
        self._rows = 0
        self._sums = dict.fromkeys(("loss", *self._loss_keys.values()), 0.0)
        for metric in self._metrics:
            metric.reset()

    def feed(
        self,
        slot: Array,
        targets: Sequence[Array | None],
        weights: Sequence[Array | None],
        training: bool,
    ) -> tuple[Sequence[Any], Sequence[Any]]:
        """Fills the columns after the model's own inputs. The result is for `update`."""
        if training and self._class_weights and targets[0] is not None:
            if weights[0] is not None:
                raise UsageError("give `class_weight` or `sample_weight`, not both")
            weights = [self._class_weights.of(targets[0])]
        places = iter(self._inputs)
        for i, loss in self._losses.items():
            for values in loss.inputs(np.asarray(targets[i]), weights[i], self._batch):
                slot[:, next(places)] = values.reshape(len(slot), -1)
        return targets, weights

    def update(
        self, fed: tuple[Sequence[Any], Sequence[Any]], outputs: Array, penalty: float
    ) -> None:
        (targets, weights), rows = fed, len(outputs)
        tail = rows % self._batch
        self._rows += rows
        self._sums["loss"] += penalty * rows
        for column, sums_batch, key, divisor in self._totals:
            total = outputs[:, column].sum(dtype=np.float64)
            # Keras weighs each batch's loss by its rows.
            if divisor is not None:
                total = ratio(
                    *(_batch_sums(outputs[:, i], self._batch) for i in (column, divisor))
                ).sum()
            elif sums_batch:
                of_tail = outputs[rows - tail :, column].sum(dtype=np.float64)
                total = (total - of_tail) * self._batch + of_tail * tail
            self._sums[key] += float(total)
        with np.errstate(all="ignore"):
            for report in self._reports:
                self._measure(report, targets[report.output], weights[report.output], outputs)

    def _measure(
        self, report: _Report, truth: Array, weights: Array | None, outputs: Array
    ) -> None:
        shape, columns = self._predictions[report.output]
        behind = self._logits.get(report.output)
        rows = Rows(
            truth,
            outputs[:, columns].reshape(-1, *shape),
            weights if report.is_weighted else None,
            None if behind is None else outputs[:, behind].reshape(-1, *shape),
        )
        steps, place = self._masks.get(report.output, ((), None))
        masks = None if place is None else outputs[:, place].reshape(-1, *steps)
        piece = max(1, _PIECE_VALUES // max(truth[0].size, math.prod(shape)))
        piece = self._batch if report.metric.by_batch else piece
        try:
            for first in range(0, len(truth), piece):
                mask = None if masks is None else masks[first : first + piece]
                report.metric.add(report.metric.under_mask(rows.part(first, piece), mask))
        except ValueError as reason:
            raise InputError(f"in the metric {report.key!r}, {reason}") from None

    def logs(self) -> dict[str, Any]:
        logs: dict[str, Any] = {key: total / self._rows for key, total in self._sums.items()}
        with np.errstate(all="ignore"):
            for report in self._reports:
                result = np.asarray(report.metric.result())
                logs[report.key] = result.astype(np.float32) if result.ndim else float(result)
        return dict(sorted(logs.items()))

    def in_order(self, logs: Mapping[str, Any]) -> Any:
        """What `evaluate` returns. Keras looks metrics up by their own names, without an output's,
        and puts the logs that it does not find in that way last."""
        names = ["loss", *(report.name for report in self._reports), *self._loss_keys.values()]
        keys = [name for name in names if name in logs] + sorted(logs.keys() - set(names))
        return [logs[key] for key in keys] if len(keys) > 1 else logs[keys[0]]
