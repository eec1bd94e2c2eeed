"""Whole models as people write them, and random graphs, beside Keras' own training."""

import random

import numpy as np
import pytest
from conftest import THOROUGH
from keras_models.compare import trains_like_keras


def test_an_autoencoder(keras):
    def build():
        layers, penalty = keras.layers, keras.regularizers
        encoder = keras.Sequential(
            [
                keras.Input((12, 12, 1)),
                layers.Conv2D(6, 3, 2, "same", activation="relu"),
                layers.Conv2D(8, 3, 2, "same", activation="relu", kernel_regularizer="l2"),
                layers.Flatten(),
                layers.Dense(5, activity_regularizer=penalty.L1(1e-3)),
            ]
        )
        decoder = keras.Sequential(
            [
                layers.Dense(72, "relu"),
                layers.Reshape((3, 3, 8)),
                layers.Conv2DTranspose(6, 3, 2, "same", activation="relu"),
                layers.UpSampling2D(),
                layers.Conv2D(1, 3, padding="same", activation="sigmoid"),
            ]
        )
        model = keras.Sequential([encoder, decoder])
        model.compile("adam", "binary_crossentropy", metrics=["mae"])
        return model

    x = np.random.default_rng(0).random((20, 12, 12, 1))
    trains_like_keras(build, x, x, validation_split=0.2, tight=True, double=True)


def test_a_u_net(keras):
    layers = keras.layers

    def block(x, filters):
        for _ in range(2):
            x = layers.Conv2D(filters, 3, padding="same", use_bias=False)(x)
            x = layers.ReLU()(layers.BatchNormalization()(x))
        return x

    def build():
        x = image = keras.Input((None, None, 3))
        skips = []
        for filters in 8, 16:
            skips.append(block(x, filters))
            x = layers.MaxPooling2D()(skips[-1])
        x = block(x, 32)
        for up in (
            layers.Conv2DTranspose(16, 3, 2, "same"),
            layers.UpSampling2D(interpolation="bilinear"),
        ):
            x = block(layers.Concatenate()([up(x), skips[-1]]), skips.pop().shape[-1])
        model = keras.Model(image, layers.Conv2D(3, 1, activation="softmax")(x))
        model.compile(
            keras.optimizers.SGD(0.01, 0.9), "categorical_crossentropy", metrics=["accuracy"]
        )
        return model

    draw = np.random.default_rng(0)
    x, y = draw.random((8, 16, 12, 3)), np.eye(3)[draw.integers(0, 3, (8, 16, 12))]
    trains_like_keras(build, x, y, tight=True, double=True)


def test_a_two_tower_recommender(keras):
    layers = keras.layers

    def build():
        user, item = (keras.Input((), dtype="int32", name=name) for name in ("user", "item"))
        seen, age = keras.Input((4,), dtype="int32", name="seen"), keras.Input((1,), name="age")
        items = layers.Embedding(30, 6, embeddings_regularizer="l2")
        history = layers.GlobalAveragePooling1D()(items(seen))
        query = layers.Dense(6)(layers.concatenate([layers.Embedding(9, 5)(user), history, age]))
        match = layers.Dot(1, normalize=True)([query, layers.Dense(6, "tanh")(items(item))])
        outputs = {
            "click": layers.Activation("sigmoid", name="click")(3 * match),
            "rating": layers.Add(name="rating")([match, layers.Embedding(30, 1)(item)]),
        }
        model = keras.Model({"user": user, "item": item, "seen": seen, "age": age}, outputs)
        model.compile(
            keras.optimizers.Adagrad(0.05),
            {"click": "binary_crossentropy", "rating": "huber"},
            loss_weights={"click": 1.0, "rating": 0.3},
            metrics={"click": ["auc", "accuracy"], "rating": ["mae"]},
        )
        return model

    draw = np.random.default_rng(0)
    x = {
        "user": draw.integers(0, 9, 24),
        "item": draw.integers(0, 30, 24),
        "seen": draw.integers(0, 30, (24, 4)),
        "age": draw.normal(size=24),
    }
    y = {"click": draw.integers(0, 2, 24), "rating": draw.uniform(1, 5, 24)}
    trains_like_keras(build, x, y, validation_split=0.25, tight=True, double=True)


def draw_layer(keras, draw, x):
    """A layer that suits `x`, which is an image."""
    layers, size = keras.layers, min(x.shape[1:3])
    activation = draw.choice([None, "relu", "tanh", "silu", "gelu", "elu", "hard_sigmoid"])
    window = {"kernel_size": (draw.randint(1, 3), draw.randint(1, 3)), "padding": "same"}
    window |= draw.choice([{}, {"strides": 2}, {"dilation_rate": 2}])
    choices = [
        lambda: layers.Conv2D(draw.randint(1, 9), **window, activation=activation),
        lambda: layers.SeparableConv2D(draw.randint(1, 9), **window, activation=activation),
        lambda: layers.DepthwiseConv2D(**window, use_bias=draw.random() < 0.5),
        lambda: layers.Dense(draw.randint(1, 9), activation, trainable=draw.random() < 0.8),
        lambda: layers.BatchNormalization(axis=draw.choice([-1, -1, 1])),
        lambda: layers.GroupNormalization(1),
        lambda: layers.PReLU("ones", shared_axes=[1, 2]),
        lambda: layers.Activation(activation),
        lambda: layers.Permute(draw.sample([1, 2, 3], 3)),
        lambda: layers.AveragePooling2D(min(size, 2), 1),
        lambda: layers.MaxPooling2D(2, padding="same"),
        lambda: layers.ZeroPadding2D(((0, 1), (1, 0))),
        lambda: layers.Cropping2D(((size > 2, 0), (0, size > 2))),
        lambda: layers.Conv2DTranspose(3, 2, 2) if size < 5 else layers.Rescaling(0.5, 1),
    ]
    return draw.choice(choices)()


def draw_sequence_layer(keras, draw):
    """A layer that takes a sequence, and gives one of as many steps."""
    layers, units = keras.layers, draw.randint(1, 5)

    def recurrent(**arguments):
        kind = draw.choice([layers.LSTM, layers.GRU, layers.SimpleRNN])
        activation = draw.choice(["tanh", "tanh", "relu", "softsign"])
        arguments |= {"use_bias": draw.random() < 0.8, "trainable": draw.random() < 0.9}
        return kind(units, activation, return_sequences=True, **arguments)

    choices = [
        recurrent,
        lambda: recurrent(go_backwards=True, zero_output_for_mask=draw.random() < 0.5),
        lambda: layers.Bidirectional(recurrent(), draw.choice(["concat", "sum", "mul", "ave"])),
        lambda: layers.RNN([layers.GRUCell(2), layers.LSTMCell(units)], return_sequences=True),
        lambda: layers.TimeDistributed(layers.Dense(units, "tanh")),
        lambda: layers.TimeDistributed(layers.PReLU("ones")),
        lambda: layers.Conv1D(units, 2, padding="causal"),
        lambda: layers.Dense(units, "elu"),
    ]
    layer = draw.choice(choices)()
    if isinstance(layer, layers.RNN | layers.Bidirectional | layers.TimeDistributed):
        layer.supports_masking = draw.random() < 0.7
    return layer


def draw_sequence_graph(keras, seed):
    draw, layers, inputs = random.Random(seed), keras.layers, keras.Input((4, 3))
    made = [layers.Masking()(inputs) if draw.random() < 0.7 else inputs]
    for _ in range(draw.randint(2, 4)):
        layer, x = draw_sequence_layer(keras, draw), made[-1]
        y = layer(x)
        y = layer(y) if y.shape == x.shape and draw.random() < 0.3 else y
        made.append(layers.concatenate([y, draw.choice(made)]) if draw.random() < 0.3 else y)
    last = draw.choice([layers.GRU(2), layers.GlobalAveragePooling1D(), layers.Flatten()])
    return keras.Model(inputs, layers.Dense(2)(last(made[-1])))


@pytest.mark.filterwarnings("ignore:.*does not support masking")
@pytest.mark.parametrize("seed", range(100 if THOROUGH else 3))
def test_a_random_graph_of_sequences(keras, seed):
    draw = np.random.default_rng(seed)
    real = (draw.random((6, 4)) < 0.6) | np.eye(4, dtype=bool)[draw.integers(0, 4, 6)]
    x = draw.normal(size=(6, 4, 3)) * real[..., None]
    trains_like_keras(lambda: draw_sequence_graph(keras, seed), x, epochs=1, tight=True)


def draw_graph(keras, seed):
    draw, layers = random.Random(seed), keras.layers
    inputs = [keras.Input((6, 7, 3)) for _ in range(draw.randint(1, 2))]
    made = [layers.Conv2D(4, 3, padding="same")(x) for x in inputs]
    unused = list(made)
    for _ in range(draw.randint(5, 12)):
        x = draw.choice(made[-3:])
        alike = draw.choice([other for other in made if other.shape[:3] == x.shape[:3]])
        unused = [other for other in unused if other is not x]
        if draw.random() < 0.7:
            layer = draw_layer(keras, draw, x)
            y = layer(x)
            y = layer(y) if y.shape == x.shape and draw.random() < 0.3 else y
        elif alike.shape == x.shape:
            y = draw.choice(
                [x + alike, x * keras.ops.sigmoid(alike), 2 * x - alike, layers.average([x, alike])]
            )
        else:
            y = layers.concatenate([x, alike])
        made.append(y)
        unused.append(y)
    return keras.Model(
        inputs, [layers.Dense(2)(layers.GlobalAveragePooling2D()(x)) for x in unused]
    )


@pytest.mark.parametrize("seed", range(200 if THOROUGH else 12))
def test_a_random_graph(keras, seed):
    def build():
        model = draw_graph(keras, seed)
        model.compile(keras.optimizers.SGD(0.005), ["mse"] * len(model.outputs))
        return model

    trains_like_keras(build, rows=12, tight=True, double=seed % 4 == 0)
