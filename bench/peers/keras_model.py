"""One of the benchmark's models in Keras."""

from collections.abc import Callable
from functools import partial
from typing import Any

import keras

from bench.models import Model

LAYERS: dict[str, Callable[..., keras.Layer]] = {
    "dense": lambda units: keras.layers.Dense(int(units)),
    "conv": lambda filters, side: keras.layers.Conv2D(int(filters), int(side)),
    "maxpool": lambda side: keras.layers.MaxPooling2D(int(side)),
    "flatten": keras.layers.Flatten,
    "relu": keras.layers.ReLU,
    "batchnorm": keras.layers.BatchNormalization,
    "dropout": lambda rate: keras.layers.Dropout(float(rate)),
}


def fit_of(side: str) -> Callable[..., Any]:
    """The one line that differs: `model.fit(...)` for "keras", and `weir.keras.fit(model, ...)`."""
    if side == "keras":
        return lambda model, *arguments, **options: model.fit(*arguments, **options)
    import weir.keras  # So that Keras' side does not pay for it.

    return partial(weir.keras.fit, device="cpu")


def compiled(model: Model, outputs: int, *, inputs: int = 0, **options: Any) -> keras.Model:
    """It is built at once if its `inputs` are given."""
    layers = (layer.split(":") for layer in f"{model.spec}:{outputs}".split(","))
    first = [keras.Input((inputs,))] if inputs else []
    network = keras.Sequential(first + [LAYERS[name](*arguments) for name, *arguments in layers])
    optimizer = keras.optimizers.get(model.optimizer)
    optimizer.learning_rate = model.rate
    network.compile(optimizer, **options)
    return network
