"""Masks: which layers pass one on, those that use one, and the losses and metrics under one."""

import re

import numpy as np
import pytest
from keras_models.compare import assert_same_logs, trains_like_keras

import weir

pytestmark = pytest.mark.filterwarnings("ignore:Layer .* was passed an input with a mask")

ROWS, STEPS, WIDTH = 10, 5, 4
DRAW = np.random.default_rng(0)


def padded(draw, value=0.0):
    """Steps are missing anywhere, and each row keeps one or more."""
    kept = draw.random((ROWS, STEPS)) < 0.6
    kept[np.arange(ROWS), draw.integers(0, STEPS, ROWS)] = True
    values = draw.normal(0.5, 1, (ROWS, STEPS, WIDTH))
    return np.where(kept[..., None], values, value).astype(np.float32), kept


(X, KEPT), (OTHER, _) = padded(DRAW), padded(DRAW, -1)
TOKENS = (DRAW.integers(1, 7, (ROWS, STEPS)) * KEPT).astype(np.int32)
LABELS = DRAW.integers(0, 3, (ROWS, STEPS))
STEP_WEIGHTS = DRAW.uniform(0.5, 2, (ROWS, STEPS)).astype(np.float32)


def pooled(keras, branches):
    """A model in which each branch's mean shows whether it has a mask, and which."""
    layers = keras.layers
    first, second = keras.Input((STEPS, WIDTH)), keras.Input((STEPS, WIDTH))
    a = layers.Dense(WIDTH, bias_initializer="ones")(layers.Masking()(first))
    b = layers.Dense(WIDTH, bias_initializer="random_normal")(layers.Masking(-1.0)(second))
    means = [layers.GlobalAveragePooling1D()(y) for y in branches(a, b, first)]
    model = keras.Model([first, second], layers.Concatenate()(means))
    model.compile(keras.optimizers.SGD(0.02), "mse")
    return model


def single_layers(keras):
    layers = keras.layers
    keeps_shapes = keras.backend.backend() != "jax"  # There, doing nothing keeps a mask.
    return [
        layers.Dense(2),
        layers.Activation("softmax"),
        layers.Identity(),
        layers.ActivityRegularization(l2=1e-3),
        layers.Masking(1.0),
        layers.ReLU(),
        layers.LeakyReLU(),
        layers.ELU(),
        layers.PReLU(),
        layers.Conv1D(2, 2, padding="same"),
        layers.Conv1DTranspose(2, 1),
        layers.DepthwiseConv1D(1),
        layers.SeparableConv1D(2, 1),
        layers.MaxPooling1D(2, 1, "same"),
        layers.AveragePooling1D(1),
        layers.GlobalMaxPooling1D(keepdims=True),
        layers.GlobalAveragePooling1D(keepdims=True),
        layers.BatchNormalization(),
        layers.LayerNormalization(),
        layers.GroupNormalization(2),
        layers.RMSNormalization(),
        layers.UnitNormalization(),
        layers.Normalization(mean=1.0, variance=2.0),
        layers.Rescaling(2.0),
        layers.Dropout(0.0),
        layers.AlphaDropout(0.0),
        layers.SpatialDropout1D(0.0),
        layers.GaussianDropout(0.0),
        layers.GaussianNoise(0.0),
        layers.Reshape((STEPS, WIDTH) if keeps_shapes else (WIDTH, STEPS)),
        layers.Permute((1, 2) if keeps_shapes else (2, 1)),
        layers.ZeroPadding1D(0),
        layers.Cropping1D(0 if keeps_shapes else 1),
        layers.UpSampling1D(1),
        keras.Sequential([layers.Flatten(), layers.RepeatVector(STEPS)]),
        layers.EinsumDense("abc,cd->abd", (STEPS, 2)),
        layers.TimeDistributed(layers.Dense(2)),
        layers.SimpleRNN(2, return_sequences=True),
        layers.Bidirectional(layers.GRU(2, return_sequences=True)),
        layers.LSTM(2, return_sequences=True, go_backwards=True),
    ]


def test_each_layer_keeps_or_drops_a_mask(keras):
    def branches(a, *_):
        keeping, dropping = keras.layers.Conv1D(2, 1), keras.layers.Dense(2)
        keeping.supports_masking, dropping.supports_masking = True, False
        return [layer(a) for layer in (*single_layers(keras), keeping, dropping)]

    trains_like_keras(lambda: pooled(keras, branches), [X, OTHER], epochs=1)


def test_operations_drop_a_mask_unless_they_give_back_their_input(keras):
    ops = keras.ops

    def branches(a, b, _):
        return [
            *(a + 1, a * 1, a - b, -a, a[..., 1:], ops.relu(a), ops.softmax(a)),
            *(ops.cast(a, "float32"), ops.convert_to_tensor(a), ops.copy(a), ops.stop_gradient(a)),
            *(
                ops.reshape(a, (-1, WIDTH, STEPS)),
                ops.transpose(a, (0, 2, 1)),
                ops.tile(a, (1, 1, 1)),
            ),
            ops.concatenate([a, b], -1),
        ]

    trains_like_keras(lambda: pooled(keras, branches), [X, OTHER], epochs=1)


def test_layers_of_several_inputs(keras):
    layers = keras.layers

    def branches(a, b, plain):
        kinds = layers.Add, layers.Average, layers.Multiply, layers.Maximum, layers.Minimum
        vector = layers.GlobalMaxPooling1D()(b)
        return [
            *(kind()(x) for kind in kinds for x in ([a, b], [plain, a], [a, b, plain, a])),
            *(layers.Concatenate(axis)(x) for axis in (1, 2) for x in ([a, b], [a, plain])),
            layers.Subtract()([a, b]),
            layers.Multiply()([a, vector]),
            layers.Multiply()([a, layers.ReLU()(a)]),
            layers.Dot(2)([a, b]),
            layers.Attention()([a, b]),
            layers.AdditiveAttention()([plain, b]),
        ]

    trains_like_keras(lambda: pooled(keras, branches), [X, OTHER], epochs=1)


def test_attention_takes_masks_away_from_the_layers_that_keras_runs_after_it(keras):
    layers = keras.layers

    def branches(a, b, _):
        attended = layers.MultiHeadAttention(1, 2)(a, b)
        deeper = layers.ReLU()(layers.Dense(2)(a))
        return [layers.Dense(2)(a), attended, layers.Dense(2)(b), deeper, b]

    trains_like_keras(lambda: pooled(keras, branches), [X, OTHER], epochs=1)


def test_masks_as_arguments_and_through_models(keras):
    layers, ops = keras.layers, keras.ops

    def nested(layer):
        x = keras.Input((STEPS, WIDTH))
        return keras.Model(x, layer(x))

    def branches(a, b, plain):
        some = ops.any(ops.not_equal(plain, 0), axis=-1)
        most = ops.logical_or(some, ops.all(plain < 1, axis=2))
        pooling = layers.GlobalAveragePooling1D(keepdims=True)
        return [
            pooling(b, mask=some),
            pooling(b, most),
            pooling(b, mask=ops.cast(some, "float32")),
            layers.BatchNormalization()(b, mask=some),
            layers.Reshape((1, STEPS))(layers.Softmax()(ops.sum(b, -1), mask=some)),
            nested(layers.Dense(2))(a),
            nested(layers.Conv1D(2, 1))(a),
            nested(layers.Dense(2))(b, mask=some),
            nested(layers.Masking())(plain),
            keras.Sequential([layers.Dense(2), layers.BatchNormalization()])(a),
            keras.Sequential([layers.Masking(), layers.Dense(2, bias_initializer="ones")])(plain),
        ]

    trains_like_keras(lambda: pooled(keras, branches), [X, OTHER], epochs=1)


def test_batch_norm_takes_its_statistics_from_the_unmasked_steps(keras):
    layers = keras.layers

    def build():
        model = keras.Sequential(
            [
                keras.Input((STEPS,), dtype="int32"),
                layers.Embedding(7, 32, mask_zero=True, embeddings_initializer="he_normal"),
                layers.BatchNormalization(momentum=0.5),
                layers.ReLU(),
                layers.Dense(32, "tanh"),
                layers.BatchNormalization(scale=False),
                layers.Dense(32),
                layers.BatchNormalization(trainable=False),
                layers.Flatten(),  # So that the padded steps have a gradient too.
                layers.Dense(2),
            ]
        )
        model.compile(keras.optimizers.SGD(0.002), "mse")
        return model

    trains_like_keras(build, TOKENS, tight=True, double=True)


def tagger(keras, heads):
    tokens = keras.Input((STEPS,), dtype="int32")
    x = keras.layers.Embedding(7, 8, mask_zero=True, embeddings_initializer="he_normal")(tokens)
    return keras.Model(tokens, heads(x))


def test_losses_and_metrics_leave_masked_steps_out(keras):
    losses, metrics, dense = keras.losses, keras.metrics, keras.layers.Dense
    sparse = losses.SparseCategoricalCrossentropy
    values = DRAW.normal(size=(ROWS, STEPS, 2)).astype(np.float32)
    truths = (LABELS[..., None] > 0).astype(np.float32)
    heads = [
        (3, "softmax", lambda: "sparse_categorical_crossentropy", LABELS, "accuracy"),
        (3, None, lambda: sparse(from_logits=True, ignore_class=1), LABELS, "accuracy"),
        (3, "softmax", lambda: sparse(ignore_class=2, reduction="sum"), LABELS[..., None], None),
        (3, "softmax", lambda: "categorical_crossentropy", np.eye(3)[LABELS], "accuracy"),
        (2, None, lambda: losses.Huber(reduction="mean_with_sample_weight"), values, "mae"),
        (2, None, lambda: "mse", values, metrics.RootMeanSquaredError),
        (1, "sigmoid", lambda: "binary_crossentropy", truths, metrics.Precision),
    ]

    def build():
        model = tagger(keras, lambda x: [dense(*head[:2])(x) for head in heads])

        def listed():
            return [[m() if isinstance(m, type) else m] if m else [] for *_, m in heads]

        model.compile(
            keras.optimizers.SGD(0.02),
            [head[2]() for head in heads],
            loss_weights=[1, 2, 0.1, 1, 1, 1, 0.5],
            metrics=listed(),
            weighted_metrics=[*listed()[:-1], ["accuracy"]],
        )
        return model

    y = [head[3] for head in heads]
    validation = {"validation_data": (TOKENS, y), "validation_batch_size": 3}
    trains_like_keras(build, TOKENS, y, epochs=1, **validation)
    weights = [STEP_WEIGHTS] * len(heads)
    model, reference = trains_like_keras(build, TOKENS, y, sample_weight=weights, epochs=1)
    arguments = {"batch_size": 4, "sample_weight": weights, "verbose": 0, "return_dict": True}
    assert_same_logs(
        dict(sorted(weir.keras.evaluate(model, TOKENS, y, **arguments).items())),
        dict(sorted(reference.evaluate(TOKENS, y, **arguments).items())),
    )


def test_time_distributed_hides_its_logits_from_the_loss(keras):
    """So a hopeless step's loss stops at that of a probability of 1e-7, on any back end."""

    def build():
        dense = keras.layers.Dense(
            3, "softmax", bias_initializer=keras.initializers.Constant([0, 0, -30])
        )
        model = tagger(keras, keras.layers.TimeDistributed(dense))
        model.compile("sgd", "sparse_categorical_crossentropy", weighted_metrics=["accuracy"])
        return model

    trains_like_keras(build, TOKENS, LABELS, sample_weight=STEP_WEIGHTS, epochs=1)


def test_slices_divide_by_the_steps_of_the_whole_batch(keras):
    """The second batch is all padding, and the wide layer makes slices worth their while."""
    tokens = np.concatenate([TOKENS[:6], 0 * TOKENS[:6], TOKENS[6:]])
    labels = np.concatenate([LABELS[:6], LABELS[:6], LABELS[6:]])

    def build():
        dense = keras.layers.Dense
        model = tagger(keras, lambda x: dense(3, "softmax")(dense(4096, "tanh")(x)))
        model.compile(keras.optimizers.SGD(0.1), "sparse_categorical_crossentropy")
        return model

    trains_like_keras(build, tokens, labels, batch_size=6, tight="sliced", double=True)


def test_any_label_will_do_at_a_masked_step_and_a_row_may_have_one_weight(keras):
    model = tagger(keras, keras.layers.Dense(3, "softmax"))
    model.compile("sgd", "sparse_categorical_crossentropy")
    by_row = STEP_WEIGHTS[:, 0]
    by_step = np.repeat(by_row[:, None], STEPS, 1)
    expected = model.evaluate(TOKENS, LABELS, 4, 0, by_step)
    got = weir.keras.evaluate(model, TOKENS, np.where(KEPT, LABELS, -100), 4, 0, by_row)
    assert got == pytest.approx(expected, rel=1e-5)


def test_what_keras_would_broadcast_across_rows_is_refused(keras):
    layers = keras.layers
    for head, y, arguments, reason in [
        (layers.Softmax(), X, {}, "its mask has other axes than its input"),
        (layers.BatchNormalization(axis=1), X, {}, "under a mask, its axis must be the last"),
        (layers.Dense(1), X[..., 0], {}, "but the output's mask is (rows, 5)"),
        (layers.Dense(3), LABELS, {"class_weight": {0: 2}}, "one class for each row"),
    ]:
        model = keras.Sequential([keras.Input((STEPS, WIDTH)), layers.Masking(), head])
        model.compile("sgd", "mse")
        with pytest.raises(weir.UsageError, match=re.escape(reason)):
            weir.keras.fit(model, X, y, verbose=0, **arguments)
