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


def test_padding_before_a_convolution(keras):
    """It joins a valid convolution's own, unless it is too wide or is read twice."""
    layers = keras.layers

    def build():
        image = keras.Input((13, 14, 3))
        x = layers.Conv2D(4, 3, strides=2)(layers.ZeroPadding2D(((0, 1), (2, 0)))(image))
        x = layers.DepthwiseConv2D((3, 5))(layers.ZeroPadding2D(((2, 0), (1, 4)))(x))
        x = layers.Conv2D(33, 2, activation="tanh")(layers.ZeroPadding2D(((0, 1), (1, 0)))(x))
        x = layers.Conv2D(32, 3)(layers.ZeroPadding2D(((2, 0), (0, 1)))(x))
        x = layers.DepthwiseConv2D(2, strides=2)(layers.ZeroPadding2D(2)(x))
        x = layers.ZeroPadding2D(1)(x)
        x = layers.concatenate([layers.SeparableConv2D(2, 3)(x), layers.AveragePooling2D(3, 1)(x)])
        x = layers.Reshape((-1, 32))(
            layers.Conv2D(32, 2, padding="same")(layers.ZeroPadding2D()(x))
        )
        x = layers.Conv1D(2, 3, dilation_rate=2)(layers.ZeroPadding1D((4, 1))(x))
        return keras.Model(image, x)

    trains_like_keras(build, tight=True, double=True)


@pytest.mark.parametrize("frozen", [False, True])
def test_inverted_residuals(keras, frozen):
    """Batch norm applies each of these activations itself, over more rows than stay cached."""
    layers = keras.layers

    def normalised(x, activation):
        return activation(layers.BatchNormalization(momentum=0.9, trainable=not frozen)(x))

    def build():
        x = image = keras.Input((12, 12, 3))
        for first, second in ("relu6", "silu"), ("hard_swish", "relu"):
            y = normalised(layers.Conv2D(18, 1, use_bias=False)(x), layers.Activation(first))
            y = layers.DepthwiseConv2D(3, padding="same", use_bias=False)(y)
            x = x + layers.Conv2D(3, 1)(normalised(y, layers.Activation(second)))
        return keras.Model(image, x)

    trains_like_keras(build, tight=True, double=True)
