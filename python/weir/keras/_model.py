"""Reading a Keras model without running it: its JSON, its variables, and what the JSON would hide
from the importer."""

from __future__ import annotations

import contextlib
import json
import warnings
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import keras

from weir._errors import InputError

# What Keras would call on a model or a layer, had it run the model itself.
_METHODS = (
    "call",
    "train_step",
    "test_step",
    "predict_step",
    "compute_loss",
    "compute_metrics",
    "get_metrics_result",
)


def is_keras_own(item: object) -> bool:
    return type(item).__module__.startswith("keras.")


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


def walk(model: Any) -> Iterator[Any]:
    yield model
    for member in _members(model):
        yield from walk(member)


def variables_in(model: Any, entries: Sequence[Mapping[str, Any]]) -> dict[int, Any]:
    """Keras' variable for each of the summary's that the graph uses, by its number there."""
    members: dict[int, dict[str, Any]] = {}
    variables = {}
    for number, entry in enumerate(entries):
        layer = model
        for name in entry["layer"]:
            if id(layer) not in members:
                members[id(layer)] = {member.name: member for member in _members(layer)}
            layer = members[id(layer)][name]
        if "tensor" in entry:
            variables[number] = layer.weights[entry["index"]]
    return variables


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
def _without(method: str, items: Sequence[Any], result: Any) -> Iterator[None]:
    """Meanwhile, that method of each item gives `result(item)`."""
    for item in items:
        vars(item)[method] = lambda item=item: result(item)
    try:
        yield
    finally:
        for item in items:
            vars(item).pop(method, None)


def serialized(item: Any) -> Any:
    """What `to_json` would hold for it, or None if the user's code in it cannot be serialised."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # That a lambda is unsafe to load.
        try:
            return keras.saving.serialize_keras_object(item)
        except (OSError, TypeError, ValueError, NotImplementedError, AttributeError):
            return None


class Description:
    """A model's JSON for the importer, and the `refusals` that only Python can see."""

    def __init__(self, model: Any) -> None:
        layers = list({id(layer): layer for layer in walk(model)}.values())
        self.refusals = [
            refusal(layer, reason)
            for layer in layers
            if is_keras_own(layer)
            for reason in _hidden_from_json(layer)
        ]
        self._numbers = {id(layer): number for number, layer in enumerate(layers)}
        self._trains = model.trainable
        # The importer refuses these by their classes, so none of their code need run.
        opaque = [x for x in layers if not is_keras_own(x) or type(x).__name__ == "Lambda"]
        self.json = self._serialize(model, layers, opaque)
        if self.json is None:
            with _without("get_config", opaque, lambda _: {}):
                broken = [x for x in layers if not _members(x) and serialized(x) is None]
            reason = "one of its arguments is code of the model's, and weir runs none"
            self.refusals += [refusal(layer, reason) for layer in broken or [model]]
            self.json = self._serialize(model, layers, opaque + broken) or {}
        self._annotate(model, self.json)

    def _serialize(self, model: Any, layers: list[Any], opaque: list[Any]) -> Any:
        compiled = [layer for layer in layers if getattr(layer, "compiled", False)]
        with (
            _without("get_config", opaque, lambda layer: {"name": layer.name}),
            _without("get_compile_config", compiled, lambda _: None),
        ):
            return serialized(model)

    def _annotate(self, layer: Any, entry: dict[str, Any]) -> None:
        entry["shared_object_id"] = self._numbers[id(layer)]
        if not is_keras_own(layer):
            entry["module"] = None  # It may have registered itself under a name of Keras'.
        config = entry.get("config", {})
        for key, ends in ("input_layers", "_inputs_struct"), ("output_layers", "_outputs_struct"):
            if isinstance(getattr(layer, ends, None), OrderedDict) and key in config:
                config[key] = [config[key][name] for name in getattr(layer, ends)]
        members = {member.name: member for member in _members(layer)}
        for inner in config.get("layers", ()) if members else ():
            self._annotate(members[inner.get("name") or inner["config"]["name"]], inner)


def dumps(request: Mapping[str, Any]) -> str:
    return json.dumps(request, default=lambda number: number.item(), separators=(",", ":"))
