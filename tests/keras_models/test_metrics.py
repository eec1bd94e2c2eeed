"""Metrics against Keras' own, on a model that gives back its input, so both see the same bits."""

import tracemalloc

import numpy as np
import pytest

import weir

ROWS, CLASSES = 45, 4


def draw(kind, *shape):
    random = np.random.default_rng(len(kind) + sum(shape))
    shape = (ROWS, *shape)
    if kind == "classes":
        values = random.integers(0, CLASSES, shape)
    elif kind == "one-hot":
        values = np.eye(shape[-1])[random.integers(0, shape[-1], shape[:-1])]
    elif kind == "binary":
        values = random.integers(0, 2, shape)
    elif kind == "probabilities":  # With ties, both ends, and values on the thresholds.
        values = np.where(
            random.random(shape) < 0.4, random.integers(0, 5, shape) / 4, random.random(shape)
        )
    else:
        values = random.uniform(0.1, 3, shape) if kind == "positive" else random.normal(size=shape)
    return values.astype(np.float32)


def echo(keras, shape, **arguments):
    model = keras.Sequential([keras.Input(shape), keras.layers.Identity()])
    model.compile("sgd", "mse", **arguments)
    return model


def scores_like_keras(keras, metrics, output, truth, weights=None, loss="mse"):
    """`metrics()` makes the list. With `weights`, it is scored both with and without them."""
    model = echo(keras, output.shape[1:])
    weighted = None if weights is None else metrics()
    model.compile("sgd", loss, metrics=metrics(), weighted_metrics=weighted)
    arguments = {"sample_weight": weights, "batch_size": 32, "verbose": 0, "return_dict": True}
    logs = weir.keras.evaluate(model, output, truth, **arguments)
    assert not model._compile_metrics.built
    expected = model.evaluate(output, truth, **arguments)
    assert list(logs) == list(expected)
    for key, wanted in expected.items():
        assert np.shape(logs[key]) == np.shape(wanted), key
        np.testing.assert_allclose(logs[key], wanted, rtol=2e-5, atol=1e-6, err_msg=key)
    return model


@pytest.mark.parametrize("shape", [(3,), (2, 3)], ids=["rows", "steps"])
def test_regression(keras, shape):
    metrics = keras.metrics

    def listed():
        return [
            *["mse", "MAE", "mape", "msle", "log_cosh_error", "poisson", "KLDivergence"],
            *[
                "root_mean_squared_error",
                "cosine_similarity",
                metrics.CosineSimilarity(axis=len(shape)),
            ],
            *[metrics.PearsonCorrelation, metrics.ConcordanceCorrelation(), metrics.Accuracy()],
            *[metrics.huber, keras.losses.cosine_similarity, metrics.mean_absolute_error],
            metrics.MeanMetricWrapper(metrics.huber, name="wide", delta=2.0),
        ]

    weights = draw("positive", *shape[:-1])
    scores_like_keras(keras, listed, draw("positive", *shape), draw("real", *shape), weights)


@pytest.mark.parametrize("columns", [1, 3])
def test_r2(keras, columns):
    r2 = keras.metrics.R2Score
    truth = draw("real", columns)
    truth[:, 2:] = 2  # Without variance.
    weights = draw("positive") * draw("binary")

    def listed():
        return ["r2_score", r2(None), r2("variance_weighted_average"), r2(num_regressors=4)]

    scores_like_keras(
        keras, listed, truth + draw("positive", columns) / 4, truth.squeeze(), weights
    )


def at_thresholds(metrics):
    counts = ["TruePositives", "FalsePositives", "TrueNegatives", "FalseNegatives"]
    return [
        *[getattr(metrics, name)(name=name) for name in counts],
        metrics.FalseNegatives([0.75, 0.1, 0.75], name="listed"),
        metrics.Precision([0, 0.5, 1], name="even"),
        metrics.Precision(name="precision"),
        metrics.Recall(0.25, name="recall"),
        metrics.AUC(name="auc"),
        metrics.AUC(5, "PR", name="pr"),
        metrics.AUC(9, "PR", "minoring", name="under"),
        metrics.AUC(9, "ROC", "majoring", name="over"),
        metrics.AUC(9, "PRGAIN", name="gain"),
        metrics.AUC(2, name="ends"),
        metrics.AUC(thresholds=[0.7, 0.25, 0.5], name="chosen"),
        metrics.PrecisionAtRecall(0.6, name="at"),
        metrics.RecallAtPrecision(0.5, 21, name="at"),
        metrics.SensitivityAtSpecificity(0.4, name="at"),
        metrics.SpecificityAtSensitivity(0.3, 1, name="at"),
    ]


def test_two_classes(keras):
    metrics = keras.metrics

    def listed():
        iou = metrics.BinaryIoU([1], 0.25, name="iou", dtype="float32")
        return ["accuracy", metrics.BinaryAccuracy(threshold=0.75), iou, *at_thresholds(metrics)]

    scores_like_keras(keras, listed, draw("probabilities", 1), draw("binary"), draw("positive"))


def test_several_labels(keras):
    metrics, by_label = keras.metrics, [1.0, 0.5, 2.0, 0.0]
    focal = metrics.binary_focal_crossentropy

    def listed():
        return [
            *["bce", metrics.binary_accuracy, focal],
            metrics.MeanMetricWrapper(focal, "w", apply_class_balancing=True, from_logits=True),
            metrics.BinaryCrossentropy(from_logits=True, label_smoothing=0.1),
            metrics.AUC(multi_label=True, name="each"),
            metrics.AUC(20, "PR", multi_label=True, num_labels=4, label_weights=by_label, name="a"),
            metrics.AUC(label_weights=by_label, from_logits=True, name="flat"),
            metrics.Precision(top_k=2, name="top"),
            metrics.Recall(0.3, top_k=3, class_id=1, name="one"),
            metrics.PrecisionAtRecall(0.5, class_id=2, name="at"),
            metrics.F1Score(threshold=0.5),
            metrics.F1Score("micro", threshold=0.25),
            metrics.FBetaScore("macro", 2.0),
            metrics.FBetaScore("weighted", 0.5, 0.75),
        ]

    output, truth = draw("probabilities", CLASSES), draw("binary", CLASSES)
    scores_like_keras(keras, listed, output, truth, draw("positive"))


@pytest.mark.parametrize("shape", [(), (3, 2)], ids=["rows", "pixels"])
def test_one_hot_classes(keras, shape):
    metrics = keras.metrics

    def listed():
        return [
            *["acc", "categorical_crossentropy", "categorical_hinge"],
            metrics.TopKCategoricalAccuracy(2),
            metrics.CategoricalCrossentropy(from_logits=True, label_smoothing=0.2),
            metrics.categorical_focal_crossentropy,
            metrics.OneHotMeanIoU(CLASSES, name="mean_iou", ignore_class=1),
            metrics.OneHotIoU(CLASSES, [0, 2], name="iou", dtype="float32"),
            metrics.Recall(name="recall"),
        ]

    output, truth = draw("probabilities", *shape, CLASSES), draw("one-hot", *shape, CLASSES)
    scores_like_keras(keras, listed, output, truth, np.ceil(draw("positive", *shape)))


@pytest.mark.parametrize("shape", [(), (1,), (3,)], ids=["rows", "column", "steps"])
def test_class_numbers(keras, shape):
    metrics, steps = keras.metrics, shape if shape != (1,) else ()

    def listed():
        return [
            *["accuracy", "sparse_categorical_crossentropy"],
            metrics.SparseTopKCategoricalAccuracy(2),
            metrics.SparseCategoricalCrossentropy(from_logits=True, ignore_class=2),
            metrics.MeanIoU(CLASSES + 1, name="mean_iou", sparse_y_pred=False),
            metrics.IoU(CLASSES, [1, 3], name="iou", ignore_class=0, sparse_y_pred=False),
        ]

    output, truth = draw("probabilities", *steps, CLASSES), draw("classes", *shape)
    weights = draw("positive", *steps)
    scores_like_keras(keras, listed, output, truth, weights, "sparse_categorical_crossentropy")


def test_what_looks_at_a_whole_batch(keras):
    losses = keras.losses

    def listed():
        return [
            *["hinge", "squared_hinge", losses.dice, losses.Tversky(0.2, 0.6, axis=1)],
            *[losses.Huber(0.2), losses.MeanAbsoluteError(reduction="sum")],
            *[losses.BinaryCrossentropy(from_logits=True), losses.CosineSimilarity],
        ]

    truth = draw("binary", 3)
    truth[40, 0] = -1
    scores_like_keras(keras, listed, draw("probabilities", 3), truth)


def test_evaluate_lists_results_in_the_order_of_compile(keras):
    shared = keras.metrics.MeanSquaredError("shared")
    metrics = {
        "metrics": ["mse", shared, "mae", "mse"],
        "weighted_metrics": ["mae", shared, "mape"],
    }
    model = echo(keras, (2,), **metrics)
    data = {"x": draw("real", 2), "y": draw("positive", 2), "sample_weight": draw("positive")}
    results = weir.keras.evaluate(model, **data, verbose=0)
    assert results == pytest.approx(model.evaluate(**data, verbose=0), rel=1e-5)


def test_many_rows_are_scored_in_little_memory(keras):
    from sklearn.metrics import r2_score

    random = np.random.default_rng(0)
    truth = (1e4 + random.normal(size=(300_000, 4))).astype(np.float32)  # Too far out for float32.
    output = truth + random.normal(size=truth.shape).astype(np.float32) / 2
    model = echo(keras, (4,), metrics=["r2_score", "auc"])
    weir.keras.evaluate(model, output[:9], truth[:9], verbose=0)
    tracemalloc.start()
    logs = weir.keras.evaluate(model, output, truth, verbose=0, return_dict=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert logs["r2_score"] == pytest.approx(r2_score(truth.astype(float), output.astype(float)))
    assert peak < truth.nbytes / 2


def test_metrics_that_cannot_be_exact_are_refused_at_once(keras):
    metrics = keras.metrics

    def mean_absolute_error(truth, output):
        return truth - output

    class AUC(metrics.AUC):
        pass

    refused = [
        (mean_absolute_error, r"mean_absolute_error \(mean_absolute_error\): it is not one of"),
        (AUC(name="mine"), r"mine \(AUC\): it is not one of Keras' own"),
        (
            metrics.MeanMetricWrapper(lambda a, b: a, name="w"),
            r"w \(MeanMetricWrapper\): it is not",
        ),
        ("acuracy", r"acuracy \(metric\): this metric is not supported"),
        ("MeanIoU", "it needs arguments"),
        (metrics.Sum(), r"sum \(Sum\): this metric is not supported"),
        (
            metrics.SparseTopKCategoricalAccuracy(from_sorted_ids=True),
            "from_sorted_ids=True is not",
        ),
        (metrics.CosineSimilarity(axis=0), "its axis 0 runs across the rows"),
        (metrics.Poisson(dtype="float16"), "dtype=float16 is not supported"),
    ]
    model = echo(keras, (3,), metrics=[metric for metric, _ in refused])
    with pytest.raises(weir.UsageError) as refusal:
        weir.keras.evaluate(model, draw("real", 3), draw("real", 3))
    for _, reason in refused:
        refusal.match(reason)


@pytest.mark.parametrize("metric", ["hinge", "poisson", "categorical_accuracy"])
def test_a_metric_that_would_pair_different_rows_is_refused(keras, metric):
    model = echo(keras, (1,), metrics=[metric])
    with pytest.raises(weir.UsageError, match=rf"the metric '{metric}' does not fit"):
        weir.keras.evaluate(model, draw("real", 1), draw("binary"))


def test_the_table_has_the_arguments_of_keras_classes(keras):
    import inspect

    from weir.keras._metrics import supported

    for row in supported()["classes"]:
        parameters = inspect.signature(getattr(keras.metrics, row["name"])).parameters
        ignored = {"name", "dtype", "kwargs", "from_sorted_ids"}
        assert set(row["arguments"].split()) == parameters.keys() - ignored, row["name"]
