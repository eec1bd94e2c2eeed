"""An optimiser's state between weir and Keras.

Keras never frees all that it makes for a variable, so an optimiser that weir has trained stays
unbuilt, and its moments wait beside it. For that time it is of a subclass that builds it, and
fills it in, as soon as anything asks for its variables.
"""

from __future__ import annotations

import contextlib
import functools
import math
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import keras
import numpy as np

from weir.keras._columns import Floats
from weir.keras._model import is_keras_own, refusal, serialized

_METHODS = ("update_step", "apply", "apply_gradients")
_NEED_VARIABLES = {"built", "build", "variables", "_variables", "_trackable_children"}
_set_class = object.__dict__["__class__"].__set__


@dataclass
class Waiting:
    """What an unbuilt optimiser's variables will hold."""

    variables: list[Any]  # The model's, that it will be built for.
    layout: Mapping[str, Any]  # The summary's "optimizer".
    moments: dict[tuple[int, int], Floats] = field(default_factory=dict)  # By id and moment.
    refresh: Callable[[], None] | None = None  # Brings the moments up to date during a fit.


@functools.cache
def _waiting_class(base: type) -> type:
    def get(self: Any, name: str) -> Any:
        layout = object.__getattribute__(self, "_weir_waiting").layout
        if name in _NEED_VARIABLES or name in layout["moments"] or name in layout["scalars"]:
            _build(self)
        return base if name == "__class__" else object.__getattribute__(self, name)

    def new(_: type, *arguments: Any, **keywords: Any) -> Any:
        """`type(optimizer)(...)` is a common way to get a fresh one."""
        return base(*arguments, **keywords)

    members = {"__getattribute__": get, "__new__": new, "__module__": base.__module__}
    return type(base)(base.__name__, (base,), {**members, "__slots__": ()})


def _attributes(layout: Mapping[str, Any], variable: Any) -> Mapping[str, int]:
    """Where Keras keeps each moment. Those of no variable are the optimiser's own numbers."""
    return dict(layout["scalars" if variable is None else "moments"])


def _built_moments(
    optimizer: Any, layout: Mapping[str, Any], variable: Any
) -> Iterator[tuple[int, Any]]:
    for name, moment in _attributes(layout, variable).items():
        kept = getattr(optimizer, name)
        yield moment, kept if variable is None else kept[optimizer._get_variable_index(variable)]


def _build(optimizer: Any) -> None:
    waiting = vars(optimizer)["_weir_waiting"]
    if waiting.refresh:
        waiting.refresh()
    _set_class(optimizer, optimizer.__class__)
    del vars(optimizer)["_weir_waiting"]
    # TensorFlow asks while it traces its step, which would then repeat these assignments.
    is_tensorflow = keras.backend.backend() == "tensorflow"
    with sys.modules["tensorflow"].init_scope() if is_tensorflow else contextlib.nullcontext():
        with keras.name_scope(optimizer.name):
            optimizer.build(waiting.variables)
        for variable in (None, *waiting.variables):
            for moment, kept in _built_moments(optimizer, waiting.layout, variable):
                if (values := waiting.moments.pop((id(variable), moment), None)) is not None:
                    kept.assign(values)


class Optimizer:
    def __init__(self, optimizer: Any) -> None:
        self.keras = optimizer
        self._layout: Mapping[str, Any] = {}
        # Whether this call will be the first to keep the moments outside the library.
        self._adds_moments = not (self.waiting.moments if self.waiting else self.keras.built)

    @property
    def waiting(self) -> Waiting | None:
        waiting: Waiting | None = vars(self.keras).get("_weir_waiting")
        return waiting

    def _decays(self, variable: Any) -> bool:
        if hasattr(self.keras, "_is_excluded_from_weight_decay"):  # The other needs it built.
            return not self.keras._is_excluded_from_weight_decay(variable)
        return bool(self.keras._use_weight_decay(variable))

    def request(self, places: Sequence[tuple[dict[str, Any], Any]]) -> dict[str, Any]:
        """Its part of the library's request. `places` has each variable of the model's."""
        own = is_keras_own(self.keras) and serialized(self.keras)
        decays = own and self.keras.weight_decay
        return {
            "optimizer": own or self._outline(),
            "undecayed": [place for place, v in places if decays and not self._decays(v)],
            "holds_moments": self._adds_moments,
        }

    def _outline(self) -> dict[str, Any]:
        """Enough of one that cannot be serialised for the library to name the user's class."""
        kind, rate = type(self.keras), type(getattr(self.keras, "_learning_rate", None))
        config = {"learning_rate": {"class_name": rate.__name__}}
        return {"module": kind.__module__, "class_name": kind.__name__, "config": config}

    @property
    def added_bytes(self) -> int:
        """Those moments' size, once it has adopted its variables."""
        variables = self.waiting.variables if self.waiting and self._adds_moments else ()
        values = sum(math.prod(variable.shape) for variable in variables)
        return values * len(self._layout.get("moments", ())) * np.dtype(np.float32).itemsize

    def refusals(self, variables: Sequence[Any]) -> list[str]:
        reasons = [
            f"its {method} has been replaced, and weir runs no such code"
            for method in _METHODS
            if method in vars(self.keras)
        ]
        if keras.config.epsilon() != 1e-7 and any(hasattr(v.constraint, "axis") for v in variables):
            reasons.append("constraints on norms need keras.config.epsilon() to be 1e-7")
        return [refusal(self.keras, reason) for reason in reasons]

    def adopt(self, variables: list[Any], layout: Mapping[str, Any]) -> None:
        """Stands for building it. Like Keras, it refuses variables that it was not built for."""
        waiting, self._layout = self.waiting, layout
        if waiting and {*map(id, variables)} <= {*map(id, waiting.variables)}:
            return
        if self.keras.built:
            self.keras._check_variables_are_known(variables)
            return
        vars(self.keras)["_weir_waiting"] = Waiting(variables, layout)
        base: type = type(self.keras)
        _set_class(self.keras, _waiting_class(base))

    def give_moments(self, variable: Any, write: Callable[[int, Any], None]) -> None:
        """Those that it does not have yet are left as weir starts them."""
        if waiting := self.waiting:
            for moment in _attributes(self._layout, variable).values():
                if (values := waiting.moments.get((id(variable), moment))) is not None:
                    write(moment, values)
        else:
            for moment, kept in _built_moments(self.keras, self._layout, variable):
                write(moment, kept.numpy())

    def take_moments(self, variable: Any, read: Callable[[int], Floats]) -> None:
        if waiting := self.waiting:
            for moment in _attributes(self._layout, variable).values():
                waiting.moments[id(variable), moment] = read(moment)
        else:
            for moment, kept in _built_moments(self.keras, self._layout, variable):
                kept.assign(read(moment))

    @property
    def steps(self) -> int:
        return int(self.keras.iterations.numpy())

    @steps.setter
    def steps(self, steps: int) -> None:
        self.keras.iterations.assign(np.array(steps, self.keras.iterations.dtype))

    @property
    def rate(self) -> float:
        """0 for a schedule, which weir follows by itself."""
        rate = self.keras._learning_rate
        # In early releases of Keras 3, its own variables are not instances of keras.Variable.
        return float(rate.numpy()) if hasattr(rate, "numpy") else 0
