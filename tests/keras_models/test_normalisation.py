"""The normalising layers, beside Keras' own."""

import numpy as np
import pytest
from keras_models.compare import trains_like_keras

import weir

SHAPE = 3, 5, 4


def side_by_side(keras, make_layers, shape=SHAPE):
    """Each layer gets an input that is trained, and variables that are not at their presets."""

    def build():
        x = keras.Input(shape)
        hidden = keras.layers.Dense(shape[-1], "tanh")(x)
        model = keras.Model(x, [layer(hidden) for layer in make_layers(keras.layers)])
        draw = np.random.default_rng(1)
        for variable in model.weights[2:]:
            if "float" in variable.dtype:
                variable.assign(draw.uniform(0.5, 1.5, variable.shape))
        return model

    return build


def test_batch_norm(keras):
    def make(layers):
        norm = layers.BatchNormalization
        return [
            norm(),
            norm(momentum=0.5, epsilon=1.001e-5),
            norm(axis=1, scale=False, momentum=0),
            norm(axis=-2, center=False),
            norm(scale=False, center=False),
            norm(trainable=False),
        ]

    trains_like_keras(side_by_side(keras, make), tight=True, double=True)


def test_batch_norm_takes_a_last_batch_of_one_row(keras):
    build = side_by_side(keras, lambda layers: [layers.BatchNormalization()], (6,))
    trains_like_keras(build, rows=9)


def test_a_shared_batch_norm_moves_its_statistics_in_each_call(keras):
    def build():
        x, norm = keras.Input((4,)), keras.layers.BatchNormalization(momentum=0.8)
        return keras.Model(x, norm(keras.layers.Dense(4, "tanh")(norm(x))))

    trains_like_keras(build, rows=12, tight=True)


def test_a_call_with_training_false(keras):
    def build():
        x, layers = keras.Input((4,)), keras.layers
        base = keras.Sequential([layers.Dense(5), layers.BatchNormalization(), layers.Dropout(0.5)])
        hidden = base(layers.BatchNormalization()(x), training=False)
        return keras.Model(x, layers.BatchNormalization()(layers.Dense(3, "tanh")(hidden)))

    if tuple(map(int, keras.__version__.split(".")[:2])) < (3, 16):
        pytest.skip("before 3.16 Keras' fit overrides the argument, so the dropout is random")
    trains_like_keras(build, rows=12)


def test_layer_norm_and_its_relatives(keras):
    def make(layers):
        norm = layers.LayerNormalization
        return [
            norm(),
            norm(axis=1, epsilon=1e-6, center=False),
            norm(axis=[1, 3], scale=False),
            norm(axis=[1, 2, 3]),
            layers.RMSNormalization(),
            layers.RMSNormalization(axis=[2, 3], epsilon=0.1),
            layers.UnitNormalization(),
            layers.UnitNormalization(axis=[1, 2]),
        ]

    trains_like_keras(side_by_side(keras, make), tight=True, double=True)


@pytest.mark.filterwarnings("ignore:.*rms_scaling")
def test_layer_norm_that_only_scales(keras):
    trains_like_keras(side_by_side(keras, lambda ls: [ls.LayerNormalization(rms_scaling=True)]))


@pytest.mark.parametrize("shape", [(4, 3, 6), (6,)])
def test_group_norm(keras, shape):
    def make(layers):
        norm = layers.GroupNormalization
        of_images = [norm(-1, center=False), norm(2, axis=1)] if len(shape) > 1 else []
        return [norm(2), norm(1, scale=False, epsilon=0.1), *of_images]

    trains_like_keras(side_by_side(keras, make, shape), tight=True, double=True)


def test_normalization(keras):
    def build():
        x, norm = keras.Input(SHAPE), keras.layers.Normalization
        sample = np.random.default_rng(2).normal(2, 3, (20, *SHAPE))
        adapted = [norm(), norm(axis=None), norm(axis=(1, 3)), norm(axis=2, invert=True)]
        for layer in adapted:
            layer.adapt(sample)
        given = [
            norm(mean=[1, 2, 3, 4], variance=[4, 3, 2, 1]),
            norm(axis=None, mean=1, variance=2),
        ]
        hidden = keras.layers.Dense(SHAPE[-1])(x)
        return keras.Model(x, [layer(hidden) for layer in adapted + given])

    trains_like_keras(build, double=True)


def test_normalization_of_a_constant_column(keras):
    x = np.array([[1, 5], [3, 5], [8, 5]], np.float32)
    model = keras.Sequential([keras.Input((2,)), keras.layers.Normalization()])
    model.layers[0].adapt(x)
    x[0, 1] = 6
    expected = model.predict(x, verbose=0)
    np.testing.assert_allclose(weir.keras.predict(model, x, verbose=0), expected, rtol=1e-6)


def test_renorm_is_refused(keras):
    model = keras.Sequential([keras.Input((2,)), keras.layers.BatchNormalization(renorm=True)])
    with pytest.raises(weir.UsageError, match="renorm=true is not supported"):
        weir.keras.predict(model, np.zeros((2, 2)))
