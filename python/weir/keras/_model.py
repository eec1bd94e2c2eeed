"""Reading a Keras model without running it: its JSON, its variables, and what the JSON would hide
from the importer."""

from __future__ import annotations

import contextlib
import json
import re
import threading
import warnings
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import FunctionType
from typing import Any

import keras

from weir._errors import InputError, warn
from weir.keras._formulas import keras_release

# What Keras would call on a model or a layer, had it run the model itself.
_METHODS = (
    "call",
    "train_step",
    "test_step",
    "predict_step",
    "compute_loss",
    "compute_mask",
    "compute_metrics",
    "get_metrics_result",
)
# Where layers keep the layers within them. Of two names for one, a .keras file has the first.
_PROJECTIONS = ("query_dense", "key_dense", "value_dense", "output_dense")
_PARTS = (
    *("cell", "layer", "forward_layer", "backward_layer", "_dropout_layer"),
    *_PROJECTIONS,
    *(f"_{name}" for name in (*_PROJECTIONS, "gate_dense")),
)
# Serialising changes objects and the warnings' filters for a moment. Two threads that overlapped
# would each put back what the other had set.
_serializing = threading.RLock()


def is_keras_own(item: object) -> bool:
    return type(item).__module__.startswith("keras.")


def _runs_over_steps(layer: object) -> bool:
    layers = keras.layers
    return isinstance(layer, layers.RNN | layers.Bidirectional | layers.TimeDistributed)


def is_subclassed(model: Any) -> bool:
    return not is_keras_own(model) or type(model).__name__ not in ("Sequential", "Functional")


def refusal(item: Any, reason: str) -> str:
    """A line in the form of the importer's."""
    kind = type(item).__name__
    return f"- {item.name} ({kind}): {reason}" if hasattr(item, "name") else f"- {kind}: {reason}"


def graph_of(model: Any) -> Any:
    """The Functional model that a Sequential one runs, once it is built."""
    return getattr(model, "_functional", None) or model


def by_input(model: Any, x: Any) -> list[Any]:
    """The leaves of `x` in the order of the model's inputs. A dict's other entries are left out."""
    wanted = getattr(graph_of(model), "_inputs_struct", None)
    if wanted is None:
        return list(keras.tree.flatten(x))
    tensors = keras.tree.flatten(wanted)
    if isinstance(x, Mapping):
        by_name = isinstance(wanted, Mapping)
        names = list(wanted) if by_name else [tensor.name for tensor in tensors]
        if missing := [name for name in names if name not in x]:
            raise InputError(f"x lacks the model's inputs {missing}, and has {list(x)}")
        x = type(wanted)((name, x[name]) for name in names) if by_name else [x[n] for n in names]
    elif isinstance(wanted, Mapping) and list(wanted) != sorted(wanted):
        raise InputError(f"the model takes a dict with the keys {list(wanted)}, and x is no dict")
    leaves = keras.tree.flatten(x)
    if len(leaves) != len(tensors) or None in leaves:
        given = sum(leaf is not None for leaf in leaves)
        raise InputError(f"the model expects {len(tensors)} input(s), and x has {given}")
    return list(leaves)


def build(model: Any, shapes: Sequence[tuple[int, ...]]) -> None:
    """Makes the variables of a Sequential model that was given no Input."""
    if (
        isinstance(model, keras.Sequential)
        and not is_subclassed(model)
        and graph_of(model) is model
    ):
        if len(shapes) != 1:
            raise InputError(f"a Sequential model takes one input, and x has {len(shapes)}")
        model.build((None, *shapes[0]))


def _members(model: Any) -> list[Any]:
    """Its layers and operations; none for what is not a model of Keras' own."""
    if is_subclassed(model):
        return []
    return list(model._layers if isinstance(model, keras.Sequential) else model.operations)


def _parts(layer: Any) -> dict[str, Any]:
    """The layers within one that is no model, by the names that the importer gives them."""
    if not is_keras_own(layer) or not getattr(layer, "_layers", None) or _members(layer):
        return {}
    found: dict[int, tuple[str, Any]] = {}
    for attribute in _PARTS:
        if isinstance(part := getattr(layer, attribute, None), keras.Layer):
            found.setdefault(id(part), (f".{attribute}", part))
    parts, earlier = dict(found.values()), Counter[str]()
    for cell in getattr(layer, "cells", ()):
        kind = re.sub("(?<=[a-z])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", type(cell).__name__).lower()
        parts[f".cells/{kind}" + (f"_{earlier[kind]}" if earlier[kind] else "")] = cell
        earlier[kind] += 1
    return parts


def _inner(layer: Any) -> dict[str, Any]:
    return {member.name: member for member in _members(layer)} or _parts(layer)


def _own_weights(layer: Any) -> list[Any]:
    others = {id(variable) for part in _parts(layer).values() for variable in part.weights}
    return [variable for variable in getattr(layer, "weights", ()) if id(variable) not in others]


def walk(model: Any) -> Iterator[Any]:
    yield model
    for member in _members(model) or _parts(model).values():
        yield from walk(member)


def variables_in(model: Any, entries: Sequence[Mapping[str, Any]]) -> list[Any]:
    """Keras' variable for each of the summary's."""
    members: dict[int, dict[str, Any]] = {}
    variables = []
    for entry in entries:
        layer = model
        for name in entry["layer"]:
            if id(layer) not in members:
                members[id(layer)] = _inner(layer)
            layer = members[id(layer)].get(name)
        weights = _own_weights(layer)
        variables.append(weights[entry["index"]] if entry["index"] < len(weights) else None)
    return variables


def strays(model: Any, listed: Sequence[Any]) -> Iterator[str]:
    """Refusals of the variables that count in Keras, yet do not follow from the JSON."""
    known = {*map(id, listed)}
    for layer in walk(model):
        for variable in _own_weights(layer):
            if id(variable) not in known and not isinstance(layer, keras.Model):
                known.add(id(variable))
                yield refusal(layer, f"its arguments do not account for its {variable.name}")
    for variable in model.trainable_weights:
        if id(variable) not in known and variable.regularizer is not None:
            yield refusal(model, f"its {variable.name} has a regularizer, and is in no layer of it")


def with_input_shape(entry: Mapping[str, Any], shape: Sequence[int]) -> dict[str, Any] | None:
    """Keras holds a Sequential model only to the shapes of its variables, so one that pools may
    take longer rows than it was built for. None if this is not such a case."""
    if entry.get("class_name") != "Sequential" or not entry["config"].get("layers"):
        return None
    first, *rest = entry["config"]["layers"]
    stored = keras.saving.deserialize_keras_object(first["config"].get("batch_shape")) or ()
    if len(stored) != 1 + len(shape) or all(
        size in (None, given) for size, given in zip(stored[1:], shape, strict=True)
    ):
        return None
    first = {**first, "config": {**first["config"], "batch_shape": [None, *shape]}}
    return {**entry, "config": {**entry["config"], "layers": [first, *rest]}}


def settings_of(model: Any) -> list[Any]:
    """The numbers that a callback might change between epochs, such as a dropout's rate. This is
    much quicker than to serialise the model."""
    variables, optimizer = model.weights, model.optimizer
    layers = [layer for layer in model._flatten_layers() if not isinstance(layer, keras.Model)]
    holders = (
        optimizer,
        *layers,
        *(getattr(variable, "regularizer", None) for variable in variables),
    )
    return [
        id(optimizer._learning_rate),
        [holder.trainable for holder in (*layers, *variables)],
        *(
            item
            for one in holders
            for item in getattr(one, "__dict__", {}).items()
            if isinstance(item[1], float)
        ),
    ]


def _hidden_from_json(layer: Any) -> Iterator[str]:
    for method in _METHODS:
        replaced = vars(layer).get(method)
        if replaced and not getattr(replaced, "__module__", "").startswith("keras."):
            yield f"its {method} has been replaced, and weir runs no code of a model's"
    if getattr(layer, "_losses", None) and not getattr(layer, "activity_regularizer", None):
        yield "it has a loss from add_loss"
    if any(getattr(layer, hooks, None) for hooks in ("_forward_hooks", "_forward_pre_hooks")):
        yield "it has a hook of PyTorch's, and weir runs no code of a model's"


@contextlib.contextmanager
def replaced(items: Sequence[Any], name: str, method_for: Callable[[Any], Any]) -> Iterator[None]:
    """Meanwhile each item has `method_for(item)` as that method."""
    earlier = [vars(item).get(name) for item in items]
    for item in items:
        vars(item)[name] = method_for(item)
    try:
        yield
    finally:
        for item, method in zip(items, earlier, strict=True):
            vars(item).pop(name, None)
            if method:
                vars(item)[name] = method


def serialized(item: Any) -> Any:
    """What `to_json` would hold for it, or None if the user's code in it cannot be serialised."""
    with _serializing, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # That a lambda is unsafe to load.
        try:
            return keras.saving.serialize_keras_object(item)
        except (OSError, TypeError, ValueError, NotImplementedError, AttributeError):
            return None


def _opaque_initializers(layers: Sequence[Any]) -> list[Any]:
    """They have done their work, and a Constant may hold a whole table of embeddings."""
    found = {
        id(one): one
        for layer in layers
        for one in vars(layer).values()
        if isinstance(one, keras.initializers.Constant)
        or (isinstance(one, keras.Initializer) and not is_keras_own(one))
    }
    return list(found.values())


def _training_argument(entry: Mapping[str, Any]) -> bool | None:
    """What the layer's last call says, as in `base(x, training=False)`."""
    calls = entry.get("inbound_nodes") or [{}]
    given = calls[-1].get("kwargs", {}).get("training")
    is_honoured = keras_release() >= (3, 16)  # Earlier ones override it.
    return given if isinstance(given, bool) and is_honoured else None


def _depends_on_training(layer: Any) -> bool:
    if hasattr(layer, "recurrent_dropout"):
        return bool(layer.dropout or layer.recurrent_dropout)
    is_batch_norm = isinstance(layer, keras.layers.BatchNormalization) and layer.trainable
    return is_batch_norm or getattr(layer, "seed_generator", None) is not None


def _mark_users_activations(layer: Any, config: dict[str, Any]) -> None:
    """Some releases store a function without its module, so a user's could pass for Keras'."""
    for key in "activation", "recurrent_activation":
        if key in config and isinstance(activation := getattr(layer, key, None), FunctionType):
            module, name = activation.__module__, activation.__name__
            if not str(module).startswith("keras.src.activations"):
                config[key] = {"module": module, "class_name": "function", "config": name}


class Description:
    """A model's part of the library's `request`, and the `refusals` that only Python can see."""

    def __init__(self, model: Any) -> None:
        layers = list({id(layer): layer for layer in walk(model)}.values())
        self.refusals = [
            refusal(layer, reason)
            for layer in layers
            if is_keras_own(layer)
            for reason in _hidden_from_json(layer)
        ]
        # Each variable, with its place as the summary gives that.
        self.places: list[tuple[dict[str, Any], Any]] = []
        self._numbers = {id(layer): number for number, layer in enumerate(layers)}
        self._is_trainable = model.trainable
        self._exceptions: list[dict[str, Any]] = []
        self._switched_off_by: str | None = None  # The last call with training=False.
        self._reached: dict[str, list[str]] = {}
        entry = self._serialize(model, layers)
        self._annotate(model, entry, [])
        self.request = {
            "model": entry,
            "keras": keras.__version__,
            "backend": keras.backend.backend(),
            "image_data_format": keras.config.image_data_format(),
            "trainable": self._exceptions,
        }

    def _serialize(self, model: Any, layers: list[Any]) -> dict[str, Any]:
        def named(layer: Any) -> Callable[[], dict[str, str]]:
            return lambda: {"name": layer.name}

        compiled = [layer for layer in layers if getattr(layer, "compiled", False)]
        # The importer refuses these by their classes, so none of their code need run.
        opaque = [x for x in layers if not is_keras_own(x) or type(x).__name__ == "Lambda"]
        with (
            _serializing,
            replaced(_opaque_initializers(layers), "get_config", lambda _: dict),
            replaced(compiled, "get_compile_config", lambda _: lambda: None),
            replaced(opaque, "get_config", named),
        ):
            if entry := serialized(model):
                return dict(entry)
            broken = [x for x in layers if not _members(x) and serialized(x) is None]
            reason = "one of its arguments cannot be serialised, and weir runs no code of a model's"
            self.refusals += [refusal(layer, reason) for layer in broken or [model]]
            with replaced(broken, "get_config", named):
                return serialized(model) or {}

    def _annotate(self, layer: Any, entry: dict[str, Any], path: list[str]) -> None:
        """Adds what the objects know and their JSON does not."""
        entry["shared_object_id"] = self._numbers[id(layer)]
        config = entry.get("config", {})
        if (given := _training_argument(entry)) is not None:
            self._switched_off_by = None if given else layer.name
        elif (cause := self._switched_off_by) and cause not in path and _depends_on_training(layer):
            self._reached.setdefault(cause, []).append(layer.name)
        if not is_keras_own(layer):
            entry["module"] = None  # It may have registered itself under a name of Keras'.
        elif not isinstance(layer, keras.Model):
            self._annotate_variables(layer, config, path)
            if getattr(layer, "rms_scaling", False):  # Early releases do not store it.
                config["rms_scaling"] = True
            if getattr(layer, "implementation", 2) != 2:  # No release of Keras 3 does.
                config["implementation"] = layer.implementation
            if _runs_over_steps(layer):  # Its value depends on the release, and may be set.
                config["supports_masking"] = layer.supports_masking
            elif getattr(type(layer), "compute_mask", None) is keras.Layer.compute_mask:
                config["keeps_mask"] = bool(layer.supports_masking)
            _mark_users_activations(layer, config)
            self._annotate_parts(layer, config, path)
        for key, ends in ("input_layers", "_inputs_struct"), ("output_layers", "_outputs_struct"):
            if isinstance(getattr(layer, ends, None), OrderedDict) and key in config:
                config[key] = [config[key][name] for name in getattr(layer, ends)]
        members = {member.name: member for member in _members(layer)}
        for inner in config.get("layers", ()) if members else ():
            name = inner.get("name") or inner["config"]["name"]
            self._annotate(members[name], inner, [*path, name])

    def _annotate_parts(self, layer: Any, config: dict[str, Any], path: list[str]) -> None:
        cells, parts = iter(config.get("cells", ())), _parts(layer)
        for name, part in parts.items():
            key = "layer" if name == ".forward_layer" else name[1:]
            if entry := next(cells, None) or config.get(key):
                self._annotate(part, entry, [*path, name])
                continue
            # It has no JSON, so the importer reads its layer's arguments.
            stored = dict(config)
            self._annotate_variables(part, config, [*path, name])
            if len(parts) > 1 and config != stored:
                reason = f"its {name[1:]} has a regularizer or a constraint of its own"
                self.refusals.append(refusal(layer, reason))
            if getattr(part, "implementation", 2) != 2:  # Keras 3 does not store it.
                config["implementation"] = part.implementation

    def _annotate_variables(self, layer: Any, config: dict[str, Any], path: list[str]) -> None:
        """Keras goes by a variable's own settings, which may have been changed since the layer made
        it, as may the layer's."""
        for index, variable in enumerate(_own_weights(layer)):
            place = {"layer": path, "index": index}
            self.places.append((place, variable))
            is_trained = variable.trainable and self._is_trainable
            is_stored = is_trained == config.get("trainable", layer.trainable)
            if not is_stored and index < len(layer._trainable_variables):
                self._exceptions.append({**place, "trainable": is_trained})
            is_depthwise = variable.name == "kernel" and "depthwise_regularizer" in config
            prefix = "depthwise" if is_depthwise else variable.name.removesuffix("_kernel")
            for kind in "regularizer", "constraint":
                key, own = f"{prefix}_{kind}", getattr(variable, kind, None)
                if key in config and own is not getattr(layer, key, None):
                    config[key] = serialized(own) or (own and {"class_name": type(own).__name__})
                elif (
                    key not in config and own is not None and len(config) > 1 and not layer._layers
                ):
                    self.refusals.append(refusal(layer, f"its {variable.name} has a {kind}"))

    def warn_of_reach(self) -> None:
        for name, later in self._reached.items():
            names = ", ".join(later[:3]) + (f" and {len(later) - 3} more" if len(later) > 3 else "")
            warn(
                f"in Keras {keras.__version__}, training=False on the call of {name} also holds "
                f"for the layers after it, so {names} will act as in inference while the model "
                "trains. weir does as Keras does. To avoid that, leave the argument out; a batch "
                "norm that is not trainable acts as in inference anyway"
            )


def dumps(request: Mapping[str, Any]) -> str:
    """JSON lacks two of Python's words, so infinity becomes the largest float32, and NaN a text."""
    text = json.dumps(request, default=lambda number: number.item(), separators=(",", ":"))
    words = {"Infinity": "3.4028234e38", "NaN": '"NaN"'}
    if not any(word in text for word in words):
        return text
    return re.sub(r'"(?:[^"\\]|\\.)*"|Infinity|NaN', lambda at: words.get(at[0], at[0]), text)
