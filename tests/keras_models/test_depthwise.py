"""Depthwise and separable convolutions, and what fuses around them, against Keras."""

import pytest

from keras_models.compare import trains_like_keras


def stack(keras, shape, *layers):
    return keras.Sequential([keras.Input(shape), *layers])


def test_depthwise_images(keras):
    layer = keras.layers.DepthwiseConv2D
    trains_like_keras(
        lambda: stack(
            keras,
            (17, 20, 3),
            layer(3, padding="same", depth_multiplier=2, activation="tanh"),
            layer((2, 5), dilation_rate=(2, 1), use_bias=False),
            layer(5, strides=2, padding="same", trainable=False),
            layer(3, padding="same", dilation_rate=2, depth_multiplier=3),
            layer((3, 2), strides=3),
        ),
        tight=True,
        double=True,
    )


def test_depthwise_sequences(keras):
    layer = keras.layers.DepthwiseConv1D
    trains_like_keras(
        lambda: stack(
            keras,
            (30, 1),
            layer(4, padding="same", depth_multiplier=3, activation="tanh"),
            layer(3, dilation_rate=3, use_bias=False, depth_multiplier=2),
            layer(7, strides=2, padding="same"),
        ),
        double=True,
    )


@pytest.mark.parametrize("shape", [(21, 3), (11, 12, 3)])
def test_separable(keras, shape):
    layer = getattr(keras.layers, f"SeparableConv{len(shape) - 1}D")
    trains_like_keras(
        lambda: stack(
            keras,
            shape,
            layer(5, 3, padding="same", depth_multiplier=2, activation="tanh"),
            layer(4, 2, dilation_rate=2, use_bias=False),
            layer(2, 3, strides=2, padding="same"),
        )
    )
