"""An optimiser's state between weir and Keras.

Keras never frees all that it makes for a variable, so an optimiser that weir has trained stays
unbuilt, and its moments wait beside it. For that time it is of a subclass that builds it, and
fills it in, as soon as anything asks for its variables.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import keras
import numpy as np

from weir.keras._columns import Floats
from weir.keras._model import is_keras_own, refusal, serialized

# Keras' lists of variables, in the order of weir's moments from 1.
_MOMENTS = {
    "SGD": ("momentums",),
    "Adam": ("_momentums", "_velocities"),
}
_METHODS = ("update_step", "apply", "apply_gradients")
_NEED_VARIABLES = {"built", "build", "variables", "_variables", "_trackable_children"}
_set_class = object.__dict__["__class__"].__set__


@dataclass
class Waiting:
    """What an unbuilt optimiser's variables will hold."""

    variables: list[Any]  # The model's, that it will be built for.
    moments: dict[tuple[int, int], Floats] = field(default_factory=dict)  # By id and moment.
    refresh: Callable[[], None] | None = None  # Brings the moments up to date during a fit.


@functools.cache
def _waiting_class(base: type) -> type:
    def get(self: Any, name: str) -> Any:
        if name in _NEED_VARIABLES:
            _build(self)
        return base if name == "__class__" else object.__getattribute__(self, name)

    members = {"__getattribute__": get, "__module__": base.__module__, "__slots__": ()}
    return type(base)(base.__name__, (base,), members)  # type: ignore[misc,no-any-return]


def _build(optimizer: Any) -> None:
    waiting = vars(optimizer)["_weir_waiting"]
    if waiting.refresh:
        waiting.refresh()
    del vars(optimizer)["_weir_waiting"]
    _set_class(optimizer, optimizer.__class__)
    with keras.name_scope(optimizer.name):
        optimizer.build(waiting.variables)
    for variable in waiting.variables:
        for moment, kept in Optimizer(optimizer).built_moments(variable):
            if (values := waiting.moments.pop((id(variable), moment), None)) is not None:
                kept.assign(values)


class Optimizer:
    def __init__(self, optimizer: Any) -> None:
        self.keras = optimizer

    @property
    def waiting(self) -> Waiting | None:
        return vars(self.keras).get("_weir_waiting")

    def json(self) -> Any:
        unknown = {"class_name": type(self.keras).__name__}
        return (is_keras_own(self.keras) and serialized(self.keras)) or unknown

    def refusals(self) -> list[str]:
        return [
            refusal(self.keras, f"its {method} has been replaced, and weir runs no such code")
            for method in _METHODS
            if method in vars(self.keras)
        ]

    def moments(self) -> dict[int, str]:
        """The attribute that holds each moment of weir's."""
        names = _MOMENTS.get(type(self.keras).__name__, ())
        if not getattr(self.keras, "momentum", True):
            names = names[:-1]
        return dict(enumerate(names, 1))

    def adopt(self, variables: list[Any]) -> None:
        """Stands for building it. Like Keras, it refuses variables that it was not built for."""
        waiting = self.waiting
        if waiting and {*map(id, variables)} <= {*map(id, waiting.variables)}:
            return
        if self.keras.built:
            self.keras._check_variables_are_known(variables)
            return
        vars(self.keras)["_weir_waiting"] = Waiting(variables)
        _set_class(self.keras, _waiting_class(type(self.keras)))

    def built_moments(self, variable: Any) -> Iterator[tuple[int, Any]]:
        index = self.keras._get_variable_index(variable)
        for moment, name in self.moments().items():
            yield moment, getattr(self.keras, name)[index]

    def give_moments(self, variable: Any, write: Callable[[int, Any], None]) -> None:
        """Those that it does not have yet are left as weir starts them."""
        if waiting := self.waiting:
            for moment in self.moments():
                if (values := waiting.moments.get((id(variable), moment))) is not None:
                    write(moment, values)
        else:
            for moment, kept in self.built_moments(variable):
                write(moment, kept.numpy())

    def take_moments(self, variable: Any, read: Callable[[int], Floats]) -> None:
        if waiting := self.waiting:
            for moment in self.moments():
                waiting.moments[id(variable), moment] = read(moment)
        else:
            for moment, kept in self.built_moments(variable):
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
        return float(rate.numpy()) if isinstance(rate, keras.Variable) else 0
