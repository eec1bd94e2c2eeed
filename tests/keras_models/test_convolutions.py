"""Convolutions, their transposes and pooling, against Keras."""

import itertools

import numpy as np
import pytest
from keras_models.compare import trains_like_keras


def stack(keras, shape, *layers):
    return keras.Sequential([keras.Input(shape), *layers])


def side_by_side(keras, shape, layers):
    """Each layer after the same trained one, so that its input has a gradient."""
    x = keras.Input(shape)
    shared = keras.layers.Dense(shape[-1], "tanh")(x)
    flat = [keras.layers.Flatten()(layer(shared)) for layer in layers]
    return keras.Model(x, keras.layers.Concatenate()(flat))


def test_images(keras):
    conv = keras.layers.Conv2D
    trains_like_keras(
        lambda: stack(
            keras,
            (19, 22, 4),
            conv(6, (2, 5), padding="same", groups=2, activation="tanh"),
            conv(9, 3, dilation_rate=(2, 3), padding="same", use_bias=False),
            conv(9, (3, 2), dilation_rate=2, groups=3, trainable=False),
            conv(12, 3, activation="elu"),
            conv(4, 4, strides=(1, 3), padding="same"),
            conv(6, 1, groups=2),
            conv(3, (3, 1), strides=(2, 1), activation="softmax"),
        ),
        tight=True,
        double=True,
    )


def test_sequences(keras):
    conv = keras.layers.Conv1D
    trains_like_keras(
        lambda: stack(
            keras,
            (61, 2),
            conv(32, 7, padding="same", activation="tanh"),
            conv(32, 3, padding="causal", dilation_rate=4, activation="relu"),
            conv(6, 2, padding="causal", dilation_rate=64, groups=2, use_bias=False),
            conv(5, 4, padding="same", dilation_rate=3),
            conv(4, 3, padding="causal", strides=2),
            conv(3, 1),
            conv(2, 2, strides=3),
        ),
        tight=True,
        double=True,
    )


def transposed_arguments():
    for size, stride, padding in itertools.product((1, 2, 3, 4), (1, 2, 3), ("valid", "same")):
        for output_padding in None, *range(1, stride):
            yield dict(
                kernel_size=size, strides=stride, padding=padding, output_padding=output_padding
            )
        yield dict(kernel_size=size, dilation_rate=stride, padding=padding)


def test_transposed_sequences_under_every_window(keras):
    conv = keras.layers.Conv1DTranspose
    trains_like_keras(
        lambda: side_by_side(keras, (5, 3), [conv(2, **each) for each in transposed_arguments()]),
        epochs=1,
        double=True,
    )


def test_transposed_images(keras):
    conv = keras.layers.Conv2DTranspose
    trains_like_keras(
        lambda: stack(
            keras,
            (3, 2, 5),
            conv(9, 2, strides=2, activation="relu"),
            conv(8, 3, padding="same", activation="tanh"),
            conv(3, (3, 4), strides=(2, 1), padding="same", use_bias=False),
            conv(4, (2, 3), dilation_rate=(3, 2), trainable=False),
            conv(2, (3, 2), strides=(2, 3), padding="same", output_padding=(1, 2)),
            conv(2, 1, activation="gelu"),
        ),
        tight=True,
        double=True,
    )


@pytest.mark.parametrize("kind", ["Max", "Average"])
def test_pooling(keras, kind):
    def poolings(axes, *windows):
        layer = getattr(keras.layers, f"{kind}Pooling{axes}D")
        whole = getattr(keras.layers, f"Global{kind}Pooling{axes}D")
        return [layer(*window) for window in windows] + [whole(), whole(keepdims=True)]

    images = (2,), (3, 2, "same"), ((1, 3), (2, 1), "same"), ((3, 2),), (17, 2), (2, 3, "same")
    steps = (2,), (5, 2, "same"), (300, 7), (3, 4)
    trains_like_keras(lambda: side_by_side(keras, (20, 19, 3), poolings(2, *images)), double=True)
    trains_like_keras(lambda: side_by_side(keras, (321, 2), poolings(1, *steps)), tight=True)


def test_a_global_maximum_shares_its_gradient_among_ties(keras):
    x = np.float32([[[1, 0], [0, 1], [0, 0]]] * 4)
    layers = keras.layers
    trains_like_keras(
        lambda: stack(
            keras, (3, 2), layers.Conv1D(2, 1, kernel_initializer="ones"), layers.GlobalMaxPool1D()
        ),
        x,
        epochs=1,
    )


@pytest.mark.parametrize("shape", [(3, 12), (3, 12, 9)])
def test_channels_first(keras, shape):
    if keras.backend.backend() == "tensorflow":
        pytest.skip("TensorFlow has no channels_first on the CPU")

    def layer(name, *arguments, **keywords):
        kind = getattr(keras.layers, name.format(f"{len(shape) - 1}D"))
        return kind(*arguments, **keywords, data_format="channels_first")

    for last, keepdims in ("GlobalMaxPooling{}", True), ("GlobalAveragePooling{}", False):
        trains_like_keras(
            lambda last=last, keepdims=keepdims: stack(
                keras,
                shape,
                layer("Conv{}", 4, 3, activation="softmax"),
                layer("MaxPooling{}", 2),
                layer("Conv{}Transpose", 5, 3, strides=2),
                layer("AveragePooling{}", 2),
                layer(last, keepdims=keepdims),
            )
        )


def u_net(keras, shape, widths, normalises=False):
    layers = keras.layers

    def twice(x, width):
        for _ in range(2):
            x = layers.Conv2D(width, 3, padding="same", use_bias=not normalises)(x)
            x = layers.Activation("relu")(layers.BatchNormalization()(x) if normalises else x)
        return x

    x = image = keras.Input(shape)
    skips = []
    for width in widths[:-1]:
        skips.append(twice(x, width))
        x = layers.MaxPooling2D()(skips[-1])
    x = twice(x, widths[-1])
    for width in widths[-2::-1]:
        x = layers.Conv2DTranspose(width, 2, strides=2)(x)
        x = twice(layers.Concatenate()([x, skips.pop()]), width)
    return keras.Model(image, layers.Conv2D(1, 1, activation="sigmoid")(x))


@pytest.mark.parametrize("normalises", [False, True])
def test_a_u_net(keras, normalises):
    trains_like_keras(
        lambda: u_net(keras, (16, 12, 3), (8, 16, 40), normalises), epochs=1, tight=True
    )


def test_a_black_background_leaves_relu_shut(keras):
    """The biases start at 0, so the least rounding error there would let gradients through."""
    x = np.zeros((4, 24, 24, 1), np.float32)
    draw = np.random.default_rng(0)
    for image in x:
        image[tuple(draw.integers(0, 24, (2, 5)))] = 1
    trains_like_keras(lambda: u_net(keras, x.shape[1:], (16, 32)), x, epochs=1)

    def conv():
        return keras.layers.Conv1D(32, 3, activation="relu")

    steps = x.reshape(4, -1, 1)[:, :200]
    trains_like_keras(lambda: stack(keras, (200, 1), conv(), conv()), steps, epochs=1)
