"""The attention layers, EinsumDense, and the usual ways of adding positions."""

import warnings

import numpy as np
import pytest
from keras_models.compare import assert_same_outputs, trains_like_keras

import weir

pytestmark = pytest.mark.filterwarnings("ignore:.*mask attached to it")


def joined(keras, inputs, outputs):
    """One output that has them all, and no mask."""
    flat = [keras.ops.reshape(y, (-1, int(np.prod(y.shape[1:])))) for y in outputs]
    return keras.Model(inputs, keras.ops.concatenate(flat, 1))


def padded(rows=10, steps=6):
    """Tokens with zeros at the end, at the start and in between."""
    tokens = np.random.default_rng(1).integers(1, 9, (rows, steps)).astype(np.float32)
    tokens[0::4, 3:] = tokens[1::4, :2] = tokens[2::4, 2] = 0
    return tokens


def embedded(keras, tokens, width=4):
    start = keras.initializers.RandomNormal(stddev=1)
    return keras.layers.Embedding(9, width, start, mask_zero=True)(tokens)


def test_heads_and_their_arguments(keras):
    layers, heads = keras.layers, keras.layers.MultiHeadAttention

    def build():
        x, other, key = keras.Input((5, 4)), keras.Input((7, 3)), keras.Input((7, 2))
        shared = heads(2, 3, bias_initializer="random_normal")
        tamed = heads(
            2,
            2,
            kernel_regularizer="l2",
            activity_regularizer=keras.regularizers.L2(0.003),
            kernel_constraint=keras.constraints.MaxNorm(0.5, axis=[0, 1]),
        )
        outputs = [
            shared(y := shared(x, x), y, use_causal_mask=True),
            heads(3, 2, value_dim=5, use_bias=False)(x, other, key),
            heads(1, 4, output_shape=(2, 3))(query=x, value=other, use_causal_mask=True),
            heads(2, 2, use_gate=True, sliding_window=2)(x, other),
            tamed(x, x),
            *heads(2, 3, sliding_window=3)(x, x, return_attention_scores=True),
            layers.GroupQueryAttention(3, 4, 2, use_gate=True)(x, x, use_causal_mask=True),
        ]
        return joined(keras, [x, other, key], outputs)

    trains_like_keras(build, tight=True, double=True)


def test_attention_over_some_axes(keras):
    heads = keras.layers.MultiHeadAttention

    def build():
        x, mask = keras.Input((2, 3, 4)), keras.Input((3, 3), dtype="bool")
        outputs = [heads(2, 2, attention_axes=axes)(x, x) for axes in (None, 1, (2, 1))]
        outputs.append(heads(2, 2, attention_axes=-2)(x, x, attention_mask=mask))
        return joined(keras, [x, mask], outputs)

    trains_like_keras(build)


def test_masks_that_are_given(keras):
    heads = keras.layers.MultiHeadAttention

    def build():
        x = keras.Input((4, 3))
        masks = [keras.Input(shape, dtype="bool") for shape in [(4, 4), (2, 4, 4), (1, 4), (4,)]]
        constants = [np.tri(4, dtype=bool).T, np.array([[[1, 0, 1, 1]]], bool)]
        outputs = [heads(2, 2)(x, x, attention_mask=mask) for mask in masks[:3] + constants]
        outputs.append(heads(2, 2)(x, x, value_mask=masks[3]))
        outputs += heads(2, 2)(x, x, attention_mask=masks[0], return_attention_scores=True)
        return joined(keras, [x, *masks], outputs)

    draw = np.random.default_rng(0)
    x = [draw.normal(size=(10, 4, 3)).astype(np.float32)]
    x += [draw.random((10, *shape)) < 0.6 for shape in [(4, 4), (2, 4, 4), (1, 4), (4,)]]
    for mask in x[1:]:
        mask[..., 1] = True  # Keras' back ends disagree on the gradient of a query that is blind.
    trains_like_keras(build, x)


def test_queries_that_see_no_key(keras):
    """They get the mean of the values or zeros, by the layer and its arguments."""
    layers, tokens = keras.layers, keras.Input((6,))
    calls = [
        lambda x: [layers.MultiHeadAttention(2, 2)(x, x, use_causal_mask=True)],
        lambda x: [layers.MultiHeadAttention(2, 2, dropout=0.5)(x, x)],
        lambda x: layers.MultiHeadAttention(2, 2)(x, x, return_attention_scores=True),
        lambda x: [layers.GroupQueryAttention(2, 2, 1)(x, x)],
        lambda x: [layers.Attention()([layers.Dense(4)(x * 1), x], use_causal_mask=True)],
    ]
    model = joined(keras, tokens, [y for call in calls for y in call(embedded(keras, tokens))])
    x = padded()
    x[3] = 0
    assert_same_outputs(weir.keras.predict(model, x, verbose=0), model.predict(x, verbose=0))


def test_blocks_on_padded_tokens(keras):
    """MultiHeadAttention takes the masks off its inputs, which the second pooling shows.

    That pooling also gives a gradient to padded queries. Without dropout those take the mean of the
    values, and PyTorch's gradient there is not the slope of that mean. 1e-12 drops nothing.
    """
    layers, rate = keras.layers, 1e-12 if keras.backend.backend() == "torch" else 0

    def build():
        tokens = keras.Input((6,))
        x = embedded(keras, tokens)
        y = layers.LayerNormalization()(x)
        x = layers.Add()([x, layers.MultiHeadAttention(2, 2, dropout=rate)(y, y)])
        z = layers.Dense(4)(x)
        attended = layers.MultiHeadAttention(2, 2, dropout=1e-12)(z, z)
        last = layers.Add()([z, attended])
        pooled = [layers.GlobalAveragePooling1D()(part) for part in (x, last, attended)]
        y = embedded(keras, tokens)
        pooled.append(layers.GlobalAveragePooling1D()(layers.MultiHeadAttention(2, 2)(y, y)))
        return joined(keras, tokens, pooled)

    trains_like_keras(build, padded(), tight=True, double=True)


def test_attention_without_heads(keras):
    layers = keras.layers

    def build():
        tokens, given = keras.Input((6,)), keras.Input((5, 4))
        x, query = embedded(keras, tokens), layers.Dense(4)(given)
        outputs = [
            layers.Attention(use_scale=True)([query, layers.Dense(3)(x), x]),
            layers.Attention()([x, x], use_causal_mask=True),
            *layers.Attention(True, "concat")([query, x], return_attention_scores=True),
            *layers.Attention(True)([x, query], return_attention_scores=True),
            layers.AdditiveAttention()([x, x], use_causal_mask=True),
            layers.AdditiveAttention(use_scale=False)([query, query]),
        ]
        return joined(keras, [tokens, given], outputs)

    given = np.random.default_rng(0).normal(size=(10, 5, 4)).astype(np.float32)
    trains_like_keras(build, [padded(), given])


def test_einsum_dense_and_the_operations(keras):
    layers, ops = keras.layers, keras.ops
    equations = [
        ("abcd,de->abce", (2, 3, 5), "e"),
        ("abcd,cdef->abef", (2, 2, 2), "ef"),
        ("...x,xy->...y", 3, None),
        ("abcd,be->aecd", (5, 3, 4), "e"),
        ("ab...,bc->ac...", 3, "c"),
        ("abcd,dbe->ace", (3, 2), "ce"),
    ]

    def build():
        x, mask = keras.Input((2, 3, 4)), keras.Input((3, 2, 2), dtype="bool")
        outputs = [
            layers.EinsumDense(equation, shape, "tanh", bias, bias_initializer="random_normal")(x)
            for equation, shape, bias in equations
        ]
        q, k = layers.Dense(4)(x), layers.Dense(4)(x)
        outputs.append(ops.dot_product_attention(q, k, x, is_causal=True))
        outputs.append(ops.dot_product_attention(q, k, q, mask=mask, scale=0.3))
        return joined(keras, [x, mask], [*outputs, ops.cumsum(q, 2), ops.cumsum(k, -1)])

    draw = np.random.default_rng(0)
    mask = (draw.random((10, 3, 2, 2)) < 0.5) | np.eye(2, dtype=bool)
    trains_like_keras(build, [draw.normal(size=(10, 2, 3, 4)).astype(np.float32), mask])


def test_ways_of_adding_positions(keras):
    """Keras stores an Embedding of a range as a constant, and trains only one of an input."""
    layers, ops = keras.layers, keras.ops

    def build():
        tokens = keras.Input((6,))
        x = layers.Embedding(9, 4)(tokens) + np.sin(np.arange(24, dtype=np.float32)).reshape(6, 4)
        x = x + ops.stop_gradient(layers.Embedding(6, 4)(ops.arange(6)))  # For PyTorch.
        x = layers.Add()([x, ops.stop_gradient(layers.Embedding(6, 4)(ops.arange(6)[None]))])
        x = x + layers.Embedding(6, 4)(ops.cumsum(ops.ones_like(tokens), 1) - 1)
        return keras.Model(tokens, layers.MultiHeadAttention(2, 2)(x, x))

    trains_like_keras(build, padded())


def test_dropout_of_the_weights_keeps_their_mean(keras):
    """Every value is 1, so an output is the sum of a query's weights after dropout."""
    x = keras.Input((50, 1))
    attended = keras.layers.Attention(dropout=0.2)([keras.layers.Dense(1)(x), x])
    model = keras.Model(x, attended)
    model.compile(keras.optimizers.SGD(0.0), "mse")
    ones = np.ones((64, 50, 1), np.float32)
    loss = weir.keras.fit(model, ones, ones, verbose=0).history["loss"][0]
    assert loss == pytest.approx(0.2 / 0.8 / 50, rel=0.15)
    np.testing.assert_allclose(weir.keras.predict(model, ones, verbose=0), 1, rtol=1e-6)


def test_what_cannot_be_exact_is_refused(keras):
    layers = keras.layers
    x, flat = keras.Input((3, 3)), keras.Input((3,), dtype="bool")
    with warnings.catch_warnings(action="ignore"):
        outputs = [
            layers.EinsumDense("abc,bcd->abd", (3, 2))(x),
            layers.MultiHeadAttention(1, 2)(x, x, attention_mask=flat),
            layers.MultiHeadAttention(1, 2, dropout=0.1)(x, x, training=True),
        ]
    rows = [np.ones((3, 3, 3), np.float32), np.ones((3, 3), bool)]
    with pytest.raises(weir.UsageError) as refusal:
        weir.keras.predict(keras.Model([x, flat], outputs), rows)
    for reason in "its kernel must have", "attention_mask does not line up", "training=True":
        assert reason in str(refusal.value)
