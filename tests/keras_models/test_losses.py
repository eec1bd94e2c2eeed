"""Losses, their weights and activity regularisers. Each loss has a head of its own in one model, so
its gradient shows in that head's weights and its value in that head's log."""

import numpy as np
import pytest
from keras_models.compare import assert_same_logs, trains_like_keras

import weir

ROWS, CLASSES = 10, 3


def draw(kind, *shape):
    random = np.random.default_rng(len(kind) + sum(shape))
    shape = (ROWS, *shape)
    if kind == "classes":
        return random.integers(0, CLASSES, shape)
    if kind == "one-hot":
        return np.eye(shape[-1], dtype=np.float32)[random.integers(0, shape[-1], shape[:-1])]
    if kind == "binary":
        return random.integers(0, 2, shape).astype(np.float32)
    values = random.uniform(0.1, 1, shape) if kind == "positive" else random.normal(size=shape)
    return values.astype(np.float32)


def with_heads(keras, heads, shape=(4,), units=CLASSES, **arguments):
    """`heads` has the activation, the loss and the targets of each output."""
    x = keras.Input(shape)
    dense = keras.layers.Dense
    model = keras.Model(x, [dense(units, one[0], name=f"y{i}")(x) for i, one in enumerate(heads)])
    model.compile(keras.optimizers.SGD(0.05), [one[1] for one in heads], **arguments)
    return model


def heads_train_like_keras(keras, heads, shape=(4,), units=CLASSES, x=None, **arguments):
    x = draw("real", *shape) if x is None else x
    targets = [one[2] for one in heads]
    trains_like_keras(lambda: with_heads(keras, heads, shape, units), x, targets, **arguments)


def regressions(losses, *shape):
    real, positive = draw("real", *shape), draw("positive", *shape)
    return [
        (None, "mse", real),
        (None, losses.mean_absolute_error, real),
        (None, "MAPE", 30 * positive),
        (None, "msle", real),
        (None, losses.Huber(delta=0.7), real),
        (None, losses.LogCosh, 20 * real),
        ("softplus", "poisson", positive),
        ("sigmoid", "kld", draw("binary", *shape) * positive),
        (None, "hinge", draw("binary", *shape)),
        (None, "squared_hinge", 2 * draw("binary", *shape) - 1),
        (None, losses.MeanSquaredError(reduction="sum"), real),
    ]


def binary_crossentropies(losses, *shape):
    binary, focal = draw("binary", *shape), losses.BinaryFocalCrossentropy
    return [
        ("sigmoid", "binary_crossentropy", binary),
        ("sigmoid", losses.BinaryCrossentropy(label_smoothing=0.2), binary),
        (None, losses.BinaryCrossentropy(from_logits=True), draw("positive", *shape)),
        ("sigmoid", "binary_focal_crossentropy", binary),
        ("sigmoid", focal(gamma=0.0), binary),
        (None, focal(True, 0.3, 1.5, from_logits=True, label_smoothing=0.1), binary),
    ]


def categorical_crossentropies(losses, *shape):
    one_hot, classes = draw("one-hot", *shape, CLASSES), draw("classes", *shape)
    dense, sparse = losses.CategoricalCrossentropy, losses.SparseCategoricalCrossentropy
    focal, sparse_focal = (
        losses.CategoricalFocalCrossentropy,
        losses.SparseCategoricalFocalCrossentropy,
    )
    return [
        ("softmax", "categorical_crossentropy", one_hot),
        ("sigmoid", dense(label_smoothing=0.2), one_hot),
        (None, dense(from_logits=True), draw("binary", *shape, CLASSES)),
        ("softmax", "sparse_categorical_crossentropy", classes),
        ("softmax", "crossentropy", classes[..., None]),
        ("softplus", sparse(label_smoothing=0.2), classes),
        (None, sparse(from_logits=True, label_smoothing=0.1), classes),
        ("softmax", sparse(ignore_class=1), classes),
        (None, sparse(True, ignore_class=-1, reduction="sum"), classes - 1),
        ("softmax", focal(alpha=[0.2, 0.5, 0.9], label_smoothing=0.1), one_hot),
        (None, focal(alpha=0.4, gamma=1.0, from_logits=True), one_hot),
        ("softmax", sparse_focal(alpha=[0.2, 0.5, 0.9], ignore_class=2), classes),
        ("softmax", losses.CategoricalGeneralizedCrossEntropy(q=0.7), classes),
        (None, "categorical_hinge", one_hot),
    ]


def test_regression_losses(keras):
    heads = [
        *regressions(keras.losses, CLASSES),
        (None, "cosine_similarity", draw("binary", CLASSES)),  # Some of its rows are all 0.
        (None, "mae", draw("real", 1)),
    ]
    heads_train_like_keras(keras, heads, tight=True, double=True)


def test_one_target_for_a_row_may_lack_its_axis(keras):
    heads = [*regressions(keras.losses), *binary_crossentropies(keras.losses)]
    heads_train_like_keras(keras, heads, units=1, sample_weight=draw("positive"))


def test_crossentropies(keras):
    losses = keras.losses
    heads = [*binary_crossentropies(losses, CLASSES), *categorical_crossentropies(losses)]
    heads_train_like_keras(keras, heads, tight=True, double=True)


def test_losses_of_steps_with_a_weight_for_each(keras):
    losses = keras.losses
    heads = [
        *regressions(losses, 2, CLASSES)[3:],
        *binary_crossentropies(losses, 2, CLASSES)[:3],
        *categorical_crossentropies(losses, 2),
        (None, losses.Huber(reduction="mean_with_sample_weight"), draw("real", 2, CLASSES)),
    ]
    weights = [draw("positive", 2, *[1] * (i % 2)) for i in range(len(heads))]
    weights[0] = draw("positive", 1)
    heads_train_like_keras(keras, heads, (2, 4), sample_weight=weights, epochs=1)


def test_axes(keras):
    losses, shape = keras.losses, (CLASSES, 2, 5)
    masks, classes = draw("binary", *shape), draw("classes", 2, 5)
    one_hot = np.moveaxis(draw("one-hot", 2, 5, CLASSES), -1, 1)
    heads = [
        (None, losses.CosineSimilarity(axis=1), draw("real", *shape)),
        ("sigmoid", losses.BinaryCrossentropy(axis=-2), masks),
        ("softplus", losses.CategoricalCrossentropy(axis=1, label_smoothing=0.1), one_hot),
        (None, losses.CategoricalFocalCrossentropy(axis=1, from_logits=True), one_hot),
        (None, losses.SparseCategoricalCrossentropy(axis=1, from_logits=True), classes),
        (
            "softplus",
            losses.SparseCategoricalCrossentropy(axis=1, ignore_class=0),
            classes[:, None],
        ),
        ("sigmoid", losses.Dice(axis=(1, 2, 3)), masks),
        ("sigmoid", losses.Tversky(0.3, 0.9, axis=(1, 2)), masks),
    ]
    weights = [draw("positive", 2, 5) for _ in heads]
    weights[1], weights[6], weights[7] = (draw("positive", *x) for x in [(CLASSES, 5), (), (5,)])
    heads_train_like_keras(keras, heads, (CLASSES, 2, 4), 5, sample_weight=weights, epochs=1)


def test_saturated_outputs(keras):
    """Each logit is far from 0, so a probability is clipped or is nowhere near it."""
    losses = keras.losses
    heads = [*binary_crossentropies(losses, CLASSES), *categorical_crossentropies(losses)]
    unbounded = losses.CategoricalGeneralizedCrossEntropy  # Its slope at 0 is infinite.
    heads = [one for one in heads if one[0] != "softplus" and not isinstance(one[1], unbounded)]

    def build():
        model = with_heads(keras, heads, (CLASSES,))
        model.set_weights([np.eye(CLASSES), np.zeros(CLASSES)] * len(heads))
        model.optimizer.learning_rate = 1e-4
        return model

    x = 120 * draw("one-hot", CLASSES)[::-1] - 60
    trains_like_keras(build, x.copy(), [head[2] for head in heads], epochs=1)


def test_hinges_convert_labels_only_in_a_batch_of_0_and_1(keras):
    labels = draw("binary", CLASSES)
    labels[5, 1] = -1
    heads = [(None, "hinge", labels), (None, "squared_hinge", labels)]
    heads_train_like_keras(keras, heads)


def test_validation_has_its_own_batches_and_weights(keras):
    losses, x = keras.losses, draw("real", 4)
    heads = [
        (None, losses.MeanSquaredError(reduction="sum"), draw("real", CLASSES)),
        (None, losses.Huber(reduction="mean_with_sample_weight"), draw("real", CLASSES)),
        ("softmax", losses.SparseCategoricalCrossentropy(ignore_class=1), draw("classes")),
    ]
    held_out = (x[:8], [head[2][:8] for head in heads])
    heads_train_like_keras(
        keras,
        heads,
        sample_weight=draw("positive"),
        validation_data=held_out,
        validation_batch_size=3,
    )


def test_an_output_of_one_number_for_a_row(keras):
    def build():
        x = keras.Input((4,))
        model = keras.Model(x, keras.layers.Reshape(())(keras.layers.Dense(1)(x)))
        model.compile("sgd", "mse", metrics=["mae", "root_mean_squared_error"])
        return model

    trains_like_keras(build)
    with pytest.raises(weir.UsageError, match="give the output a last axis of size 1"):
        weir.keras.evaluate(build(), draw("real", 4), draw("real"), sample_weight=draw("positive"))


@pytest.mark.parametrize(
    ("units", "loss", "targets"),
    [
        (CLASSES, "sparse_categorical_crossentropy", draw("classes")),
        (CLASSES, "categorical_crossentropy", draw("one-hot", CLASSES)),
        (1, "binary_crossentropy", draw("positive", 1)),
    ],
    ids=["sparse", "one-hot", "rounded"],
)
def test_class_weights_count_in_training_only(keras, units, loss, targets):
    def build():
        last = keras.layers.Dense(units, "softmax" if units > 1 else "sigmoid")
        model = keras.Sequential([keras.Input((4,)), last])
        model.compile("sgd", loss, metrics=["accuracy"], weighted_metrics=["accuracy"])
        return model

    class_weight = {1: 3.0, 2: 0.25, 7: 9.0}
    trains_like_keras(
        build, draw("real", 4), targets, class_weight=class_weight, validation_split=0.3
    )


def two_heads(keras, structure):
    x = keras.Input((4,))
    dense = keras.layers.Dense
    return keras.Model(x, structure(dense(2, name="zeta")(x), dense(1, name="alpha")(x)))


def as_list(zeta, alpha):
    return [zeta, alpha]


def by_name(zeta, alpha):
    return {"zeta": zeta, "alpha": alpha}


def by_key(zeta, alpha):
    return {"z": zeta, "a": alpha}


def nested(zeta, alpha):
    return {"both": [zeta, {"a": alpha}]}


@pytest.mark.parametrize(
    ("outputs", "losses", "weights", "metrics", "targets"),
    [
        (as_list, as_list, as_list, as_list, as_list),
        (as_list, by_name, by_name, by_name, by_name),
        (as_list, by_name, as_list, as_list, as_list),
        (as_list, as_list, by_name, by_name, as_list),
        (by_key, by_key, by_key, by_key, by_key),
        (by_key, as_list, as_list, as_list, by_key),
        (nested, nested, nested, nested, nested),
    ],
    ids=lambda structure: structure.__name__,
)
def test_several_outputs(keras, outputs, losses, weights, metrics, targets):
    def build():
        model = two_heads(keras, outputs)
        model.compile(
            "sgd",
            losses("mse", "mae"),
            loss_weights=weights(0.0, 2.5),
            metrics=metrics(["mse", "mae", "mse"], ["mae"]),
            weighted_metrics=metrics(["mse", "mse"], ["msle"]),
        )
        return model

    x, y = draw("real", 4), targets(draw("real", 2), draw("real"))
    weight = None if targets is by_name else draw("positive")  # Keras cannot take both.
    _, model = trains_like_keras(build, x, y, epochs=1, batch_size=ROWS, sample_weight=weight)
    expected = model.evaluate(x, y, verbose=0)
    assert weir.keras.evaluate(model, x, y, verbose=0) == pytest.approx(expected, rel=1e-5)


def test_an_output_without_a_loss_and_one_that_is_frozen(keras):
    def build(losses):
        model = two_heads(keras, as_list)
        model.get_layer("zeta").trainable = False
        model.compile("sgd", losses)
        return model

    x, y = draw("real", 4), [draw("real", 2), draw("real", 1)]
    trains_like_keras(lambda: build(["mse", "mae"]), x, y)
    model = build([None, "mae"])
    expected = model.evaluate(x, y, verbose=0)
    assert weir.keras.evaluate(model, x, y, verbose=0) == pytest.approx(expected, rel=1e-5)
    assert weir.keras.evaluate(model, x, y[1], verbose=0) == pytest.approx(expected, rel=1e-5)


def test_activity_regularisers(keras):
    layers, regularizers = keras.layers, keras.regularizers

    def build():
        x = keras.Input((2, 4))
        shared = layers.Dense(4, "tanh", activity_regularizer=regularizers.L1L2(0.03, 0.05))
        frozen = layers.Dense(4, activity_regularizer="l2", trainable=False)
        inner = keras.Sequential([shared, layers.ActivityRegularization(0.02, 0.04)])
        y = layers.Dense(3, activity_regularizer=regularizers.L1(0.1))(frozen(shared(inner(x))))
        return keras.Model(x, y)

    trains_like_keras(build, validation_split=0.3, tight=True)


@pytest.mark.parametrize(("version", "sums"), [("3.13.2", True), ("3.14.0", False)])
def test_earlier_releases_sum_an_activity_regulariser(keras, monkeypatch, version, sums):
    model = keras.Sequential([keras.Input((2,)), keras.layers.ActivityRegularization(l2=0.5)])
    model.compile("sgd", "mse")
    x = draw("real", 2)
    monkeypatch.setattr(keras, "__version__", version)
    of_rows = 0.5 * np.square(x).sum(1)
    batches = [part.sum() if sums else part.mean() for part in np.split(of_rows, [4, 8])]
    logs = weir.keras.evaluate(model, x, x, batch_size=4, verbose=0, return_dict=True)
    assert_same_logs(logs, {"loss": np.average(batches, weights=[4, 4, 2])})


def test_tensorflow_takes_the_logits_from_behind_the_output(keras, monkeypatch):
    """It then neither clips nor normalises, and it has its own gradient for multi-hot targets."""
    x = np.float32([[40, -40, 0], [-30, 2, 30]])
    labels, several = np.float32([1, 0]), np.float32([[0, 1, 1], [1, 1, 0]])
    heads = [
        ("sigmoid", "binary_crossentropy", several),
        ("sigmoid", "sparse_categorical_crossentropy", labels),
        ("softmax", "categorical_crossentropy", several),
    ]
    model = with_heads(keras, heads, (3,), metrics=[[head[1]] for head in heads])
    model.set_weights([np.eye(3), np.zeros(3)] * 3)
    for module in (keras.backend, keras.config):
        monkeypatch.setattr(module, "backend", lambda: "tensorflow")
    logs = weir.keras.fit(model, x, [head[2] for head in heads], verbose=0).history

    logits = x.astype(np.float64)
    log_p = logits - np.log(np.exp(logits).sum(1, keepdims=True))
    expected = [
        (np.logaddexp(0, logits) - several * logits).mean(),
        -log_p[[0, 1], [1, 0]].mean(),
        -(several * log_p).sum(1).mean(),
    ]
    for i, value in enumerate(expected):
        assert logs[f"y{i}_loss"] == pytest.approx([value], rel=1e-5)
        assert logs[f"y{i}_{heads[i][1]}"] == pytest.approx([value], rel=1e-5)
    slope = (np.exp(log_p) - several).mean(0)
    np.testing.assert_allclose(model.get_weights()[-1], -0.05 * slope, atol=1e-7)


def test_tensorflow_finds_the_logits_of_a_softmax_along_any_axis(keras, monkeypatch):
    model = keras.Sequential([keras.Input((2, 3)), keras.layers.Softmax(axis=1)])
    model.compile("sgd", keras.losses.CategoricalCrossentropy(axis=1))
    monkeypatch.setattr(keras.backend, "backend", lambda: "tensorflow")
    x, y = np.float32([[[50, 60, 70], [0, 0, 0]]]), np.float32([[[0, 0, 0], [1, 1, 1]]])
    assert weir.keras.evaluate(model, x, y, verbose=0) == pytest.approx(60)


@pytest.mark.parametrize("label", [CLASSES, -1, np.nan])
def test_a_class_number_out_of_range_is_an_error(keras, label):
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(CLASSES, "softmax")])
    model.compile("sgd", "sparse_categorical_crossentropy")
    start, y = model.get_weights(), draw("classes").astype(np.float32)
    y[7] = label
    with pytest.raises(weir.InputError, match=rf"(?i)loss.*{label}"):
        weir.keras.fit(model, draw("real", 4), y, verbose=0)
    np.testing.assert_array_equal(model.get_weights()[0], start[0])


def test_what_cannot_be_exact_is_refused_at_once(keras):
    losses, real = keras.losses, draw("real", CLASSES)

    def mean_squared_error(truth, output):
        return truth - output

    class Huber(losses.Huber):
        pass

    refused = [
        (mean_squared_error, real, r"\(mean_squared_error\): it is not one of Keras' own"),
        (Huber(), real, r"\(Huber\): it is not one of Keras' own"),
        (losses.Circle(), real, r"\(Circle\): this loss is not supported"),
        ("mean_error", real, r"\(mean_error\): this loss is not supported"),
        (losses.Dice(), real, "without axis= it sums across the rows"),
        (losses.CosineSimilarity(axis=0), real, "its axis 0 runs across the rows"),
        (losses.LogCosh(reduction=None), real, "reduction=none is not supported"),
        (losses.Poisson(dtype="float16"), real, "it computes in float16"),
        ("mae", draw("real"), r"the output is \(rows, 3\), but the target is \(rows\)"),
        ("categorical_crossentropy", draw("real", 1), r"but the target is \(rows, 1\)"),
        ("sparse_categorical_crossentropy", real, r"needs class numbers of shape \(rows\)"),
        (losses.Tversky(keras.Variable(0.5), axis=1), real, "it is given a variable"),
        (losses.CategoricalFocalCrossentropy([0.1, 0.2]), real, "one for each class"),
    ]
    model = with_heads(keras, [(None, loss) for loss, _, _ in refused])
    with pytest.raises(weir.UsageError) as refusal:
        weir.keras.fit(model, draw("real", 4), [target for _, target, _ in refused])
    for i, (_, _, reason) in enumerate(refused):
        refusal.match(rf"- y{i}_loss .*{reason}")


def test_a_regulariser_of_the_program_or_one_that_is_not_stored_is_refused(keras):
    x = keras.Input((4,))
    inner = keras.Model(x, keras.layers.Dense(2, activity_regularizer=keras.ops.sum, name="d")(x))
    inner.activity_regularizer = keras.regularizers.L2()
    model = keras.Sequential([keras.Input((4,)), inner])
    model.compile("sgd", "mse")
    with pytest.raises(weir.UsageError, match=r"d \(Dense\): activity_regularizer=sum") as refusal:
        weir.keras.fit(model, draw("real", 4), draw("real", 2))
    refusal.match(r"\(Functional\): Keras does not store its activity_regularizer")


@pytest.mark.parametrize(
    ("compiled", "arguments", "message"),
    [
        (
            {"loss": ["mse"] * 3},
            {},
            r"`loss` does not match the model's outputs \('zeta', 'alpha'\)",
        ),
        ({"loss": {"beta": "mse"}}, {}, "`loss` does not match"),
        ({"loss_weights": [1.0, 2.0, 3.0]}, {}, "`loss_weights` does not match"),
        ({"metrics": ["mae"]}, {}, "`metrics` does not match"),
        ({}, {"y": {"zeta": draw("real", 2)}}, "'alpha' has a loss, but `y` has no target"),
        ({}, {"class_weight": {0: 2}}, "`class_weight` needs a model with one output"),
        ({}, {"sample_weight": [draw("real", 5)] * 2}, r"the sample weights are \(rows, 5\)"),
    ],
)
def test_what_does_not_match_the_outputs_is_named(keras, compiled, arguments, message):
    model = two_heads(keras, as_list)
    model.compile("sgd", **{"loss": ["mse", "mse"], **compiled})
    arguments = {"y": [draw("real", 2), draw("real", 1)], **arguments}
    with pytest.raises(weir.UsageError, match=message):
        weir.keras.fit(model, draw("real", 4), **arguments)
