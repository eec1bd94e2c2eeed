"""Writes the files of Keras releases that the tests do not install, and what each model predicts.

python write.py 2       with tf_keras and TensorFlow
python write.py 3       with Keras 3.3 and any back end
python write.py 3.10    with that release
"""

import sys
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parent
RANDOM = np.random.default_rng(0)


def nested(keras):
    """A layer is shared by two models, one of which is called twice, and has a frozen part."""
    layers = keras.layers
    shared = layers.Dense(3, name="shared")
    inner = keras.Input((3,))
    frozen = layers.Dense(3, trainable=False)(inner)
    first = keras.Model(inner, shared(layers.BatchNormalization()(frozen)), name="first")
    inner = keras.Input((3,))
    second = keras.Model(inner, layers.Dense(3, "tanh")(shared(inner)), name="second")
    last = keras.Sequential([keras.Input((3,)), layers.LeakyReLU(0.1), layers.Dense(2)])
    inputs = keras.Input((3,))
    y = second(first(layers.Normalization()(inputs), training=False))
    return keras.Model(inputs, last(layers.Add()([y, second(y)])))


def operations(keras):
    import tensorflow as tf

    x = keras.Input((3,))
    y = 1 - (2 * keras.layers.Dense(3)(x) + x - 1) / np.array([1, 2, 3], np.float32)
    y = tf.concat([y, -x, tf.nn.relu(x), x**2, tf.exp(x), tf.abs(y), tf.tanh(y)], -1)
    y = tf.reduce_mean(tf.reshape(y, [-1, 3, 7]), axis=1)[:, 1:4][..., :3]
    y = tf.nn.bias_add(tf.expand_dims(y, -1)[:, :, 0], [0.1, 0.2, 0.3])
    y = tf.maximum(tf.cast(tf.clip_by_value(y, -1, 2), tf.float32), tf.sigmoid(x) - 1)
    return keras.Model(x, keras.layers.Dense(2)(y))


def convolutions(keras):
    layers = keras.layers
    return keras.Sequential(
        [
            layers.Conv2D(2, 3, activation="swish", input_shape=(6, 6, 1)),
            layers.BatchNormalization(),
            layers.DepthwiseConv2D(2, activation=layers.LeakyReLU()),
            layers.SeparableConv2D(2, 2, kernel_regularizer="l2"),
            layers.ThresholdedReLU(0.05),
            layers.Conv2DTranspose(2, 2),
            layers.SpatialDropout2D(0.1),
            layers.Flatten(),
            layers.Dense(2, kernel_constraint="max_norm"),
        ]
    )


def attention(keras):
    layers, x = keras.layers, keras.Input((5, 3))
    y = layers.MultiHeadAttention(2, 2, value_dim=3)(x, x, use_causal_mask=True)
    y = layers.MultiHeadAttention(1, 4, use_bias=False)(query=y, value=x, key=y)
    y = layers.AdditiveAttention()([layers.Attention(use_scale=True)([y, x]), x])
    y = layers.EinsumDense("abc,cde->abde", (5, 2, 2), bias_axes="de")(y)
    return keras.Model(x, layers.Dense(2)(layers.Flatten()(y)))


def recurrent(keras):
    """It passes masks on, which Keras 3.16 would not, and to a layer that has initial states."""
    layers, x = keras.layers, keras.Input((5, 3))
    step = keras.Sequential([layers.Dense(2), layers.BatchNormalization(), layers.Dense(2)])
    y = layers.TimeDistributed(step)(layers.Masking()(x))
    backward = layers.GRU(2, return_sequences=True, go_backwards=True, trainable=False)
    y = layers.Bidirectional(layers.LSTM(2, return_sequences=True), backward_layer=backward)(y)
    _, *states = layers.Bidirectional(layers.GRU(2, return_state=True), trainable=False)(y)
    y = layers.LSTM(2, return_sequences=True)(y, initial_state=states)
    return keras.Model(x, layers.RNN([layers.GRUCell(2), layers.SimpleRNNCell(2)])(y))


def early_recurrent(keras):
    """With the defaults that held until Keras 2.3."""
    layers, old = keras.layers, {"recurrent_activation": "hard_sigmoid", "implementation": 1}
    pattern = layers.SimpleRNN(1, return_sequences=True)  # Each Bidirectional makes its own copies.
    return keras.Sequential(
        [
            layers.LSTM(2, return_sequences=True, input_shape=(5, 3), **old),
            layers.Bidirectional(pattern),
            layers.Bidirectional(pattern),
            layers.GRU(2, reset_after=False, **old),
        ]
    )


def masks(keras, not_equal):
    """Merges and the argument `mask` pass on other masks than they do today."""
    layers = keras.layers
    x = keras.Input((12,))
    steps = layers.Reshape((6, 2))(x)
    first, second = (layers.ReLU(threshold=least)(steps) for least in (0.4, 0.6))
    a, b = (layers.Dense(2)(layers.Masking()(y)) for y in (first, second))
    branches = [
        layers.Add()([a, steps]),
        layers.Multiply()([a, b]),
        layers.Concatenate()([a, b]),
        layers.Rescaling(2.0)(b),
        layers.BatchNormalization()(b, mask=not_equal(first[:, :, 0], 0)),
    ]
    means = [layers.GlobalAveragePooling1D()(y) for y in branches]
    return keras.Model(x, layers.Dense(2)(layers.Concatenate()(means)))


def save(model, *names):
    model.set_weights(
        [
            RANDOM.uniform(0.2 if each.ndim < 2 else -1, 1, each.shape).astype(each.dtype)
            for each in map(np.asarray, model.get_weights())
        ]
    )
    for layer in model.layers:
        if type(layer).__name__ == "Normalization":
            layer.finalize_state()
    x = RANDOM.uniform(0, 1, (12, *model.input_shape[1:])).astype(np.float32)
    if any(type(layer).__name__ == "Masking" for layer in model.layers):
        x[RANDOM.random(x.shape[:2]) < 0.25] = 0
    np.savez(FOLDER / f"{names[0].split('.')[0]}.npz", x=x, y=model.predict(x, verbose=0))
    for name in names:
        if name.endswith(".json"):
            (FOLDER / name).write_text(model.to_json())
        elif "weights" in name:
            model.save_weights(str(FOLDER / name))
        else:
            model.save(str(FOLDER / name))


if sys.argv[1] == "2":
    import tensorflow as tf
    import tf_keras

    save(nested(tf_keras), "nested-2.h5", "nested-2.keras")
    save(operations(tf_keras), "operations-2.h5")
    save(attention(tf_keras), "attention-2.h5", "attention-2.keras")
    save(convolutions(tf_keras), "convolutions-2.json", "convolutions-2.old-weights.h5")
    save(recurrent(tf_keras), "recurrent-2.h5", "recurrent-2.keras")
    save(early_recurrent(tf_keras), "early_recurrent-2.h5")
    save(masks(tf_keras, tf.not_equal), "masks-2.h5")
else:
    import keras

    if sys.argv[1] == "3":
        save(nested(keras), "nested-3.keras")
        save(masks(keras, keras.ops.not_equal), "masks-3.keras")
    else:
        save(recurrent(keras), "recurrent-3.keras")
