"""A small model and its rows, for the tests of weir.keras itself."""

import numpy as np

_draw = np.random.default_rng(0)
X = _draw.normal(size=(22, 4)).astype(np.float32)
Y = (X @ _draw.normal(size=(4, 2))).astype(np.float32)
QUIET = {"batch_size": 4, "shuffle": False, "verbose": 0}


def network(keras, optimizer="adam", loss="mse", *, inputs=(4,), outputs=2, last=None, **compiling):
    """It starts from the same weights every time."""
    keras.utils.set_random_seed(0)
    layers = [keras.layers.Dense(3, "tanh"), keras.layers.Dense(outputs, last)]
    model = keras.Sequential([keras.Input(inputs), *layers] if inputs else layers)
    model.compile(optimizer, loss, **compiling)
    return model


def assert_same_bits(model, other):
    for got, wanted in zip(model.get_weights(), other.get_weights(), strict=True):
        np.testing.assert_array_equal(got, wanted)


def assert_close(variables, others):
    for got, wanted in zip(variables, others, strict=True):
        np.testing.assert_allclose(got.numpy(), wanted.numpy(), 1e-3, 1e-6, err_msg=got.path)
