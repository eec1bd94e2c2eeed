"""The random layers: beside Keras at a rate of 0, and otherwise by their distributions."""

import numpy as np
import pytest
from keras_models.compare import trains_like_keras
from scipy import stats

import weir

SHAPE = 12, 10, 8
LAYERS = "Dropout", "AlphaDropout", "SpatialDropout2D", "GaussianDropout", "GaussianNoise"


def test_at_a_rate_of_zero(keras):
    def build():
        layers = [getattr(keras.layers, name)(0.0) for name in LAYERS]
        return keras.Sequential([keras.Input(SHAPE), keras.layers.Dense(2), *layers])

    trains_like_keras(build)


def test_they_do_nothing_outside_training(keras):
    layers = [getattr(keras.layers, name)(0.4) for name in LAYERS]
    x = np.random.default_rng(0).normal(size=(3, *SHAPE)).astype(np.float32)
    model = keras.Sequential([keras.Input(SHAPE), *layers])
    np.testing.assert_array_equal(weir.keras.predict(model, x, verbose=0), x)


def in_training(keras, layer, shape=SHAPE, rows=1, value=2.0):
    """The mean over one batch of what the layer makes of `value`. One step of SGD takes a bias from
    0 to that, with its sign changed."""
    size, layers = int(np.prod(shape)), keras.layers
    bias = layers.Dense(size, kernel_initializer="zeros")
    x = keras.Input(shape)
    zero = keras.Input((1,))
    model = keras.Model([x, zero], layers.Reshape((size,))(layer(x)) + bias(zero))
    model.compile(keras.optimizers.SGD(size / 2), "mse")
    inputs = [np.full((rows, *shape), value), np.zeros((rows, 1))]
    weir.keras.fit(model, inputs, np.zeros((rows, size)), batch_size=rows, verbose=0)
    return -bias.bias.numpy().reshape(shape).astype(np.float64)


def assert_share(chosen, share):
    assert stats.binomtest(int(chosen.sum()), chosen.size, share).pvalue > 1e-4


def test_each_has_keras_distribution(keras):
    keras.utils.set_random_seed(0)
    shape, layers = (20_000,), keras.layers
    for layer in layers.Dropout(0.3), layers.AlphaDropout(0.3):
        expected = np.unique(
            keras.ops.convert_to_numpy(layer(np.full((1, 99), 2.0), training=True))
        )
        found = in_training(keras, layer, shape)
        dropped = np.isclose(found, expected[0], atol=1e-5)
        np.testing.assert_allclose(found[~dropped], expected[1], rtol=1e-5)
        assert_share(dropped, 0.3)
    for layer, deviation in (layers.GaussianNoise(0.7), 0.7), (layers.GaussianDropout(0.2), 1):
        found = (in_training(keras, layer, shape) - 2) / deviation
        assert stats.kstest(found, "norm").pvalue > 1e-4
        assert abs(np.corrcoef(found[1:], found[:-1])[0, 1]) < 0.03


@pytest.mark.parametrize(
    ("name", "arguments", "shared_axes"),
    [
        ("SpatialDropout2D", {}, (0, 1)),
        ("SpatialDropout2D", {"data_format": "channels_first"}, (1, 2)),
        ("Dropout", {"noise_shape": (None, 1, 30, 1)}, (0, 2)),
        ("Dropout", {"noise_shape": (None, None, 30, 1)}, (2,)),
        ("Dropout", {"noise_shape": (1, 1, 30, 30)}, (0,)),
    ],
)
def test_draws_are_shared_along_some_axes(keras, name, arguments, shared_axes):
    keras.utils.set_random_seed(0)
    layer = getattr(keras.layers, name)(0.5, **arguments)
    rows = 4 if arguments.get("noise_shape", [None])[0] == 1 else 1
    found = in_training(keras, layer, (30, 30, 30), rows).round(3)
    assert set(np.unique(found)) == {0, 4}
    np.testing.assert_array_equal(found.min(shared_axes), found.max(shared_axes))
    assert_share(found.max(shared_axes) == 0, 0.5)


def test_whole_rows_are_dropped_each_by_itself(keras):
    from keras.src.applications.convnext import StochasticDepth

    keras.utils.set_random_seed(0)
    for layer in keras.layers.Dropout(0.5, (None, 1, 1)), StochasticDepth(0.5):
        found = in_training(keras, layer, (3, 2), rows=2001)
        assert np.ptp(found) < 1e-4 and 1e-4 < abs(found.mean() - 2) < 0.2


def test_what_cannot_be_drawn_is_refused(keras):
    x = keras.Input(SHAPE)
    apart = keras.layers.Dropout(0.5, (None, 12, 1, 8))(x)
    with pytest.raises(weir.UsageError, match="noise_shape="):
        weir.keras.predict(keras.Model(x, apart), np.zeros((1, *SHAPE)))
