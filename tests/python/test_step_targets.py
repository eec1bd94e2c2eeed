"""A target for each step of a sequence, from ingest to the exports."""

import html
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from python.sequences import (
    ALL_ROWS_AT_ONCE,
    ROWS,
    check_one_step,
    keras_outputs,
    onnx_outputs,
    padded,
    rows_of,
    standardised,
)
from sklearn import metrics

import weir

SIGNALS, TOKENS = rows_of("signal"), rows_of("tokens")
CLASSES = [np.digitize(row[:, 0], [4.5, 5.2]) for row in SIGNALS]
NUMBERS = [row[:, 1:] * [2, 50] + np.arange(len(row))[:, None] for row in SIGNALS]
X = padded(SIGNALS)
REAL = X.any(-1)
BRIEFLY = {"epochs": 2, "quiet": True}
CAUSAL = "conv:4:2:causal,tanh,dense"


def stored_labels(labels, x=X, **flags):
    summary = weir.ingest((x, labels), "data", overwrite=True, quiet=True, **flags).summary
    names = [each["name"] for each in summary["classes"]]
    return summary.get("target_steps"), names or len(summary["columns"])


THREE = 15, ["0", "1", "2"]
ONE_HOT = padded([np.eye(3)[row] for row in CLASSES])
FIRST = [row[:, 0] for row in NUMBERS]


@pytest.mark.parametrize(
    ("labels", "flags", "expected"),
    [
        (padded(CLASSES), {}, (None, 15)),
        (padded(FIRST), {}, (None, 15)),
        (np.eye(15)[np.arange(ROWS) % 2], {}, (None, ["0", "1"])),
        (np.eye(15)[np.arange(ROWS) % 2], {"kind": "signal"}, (None, ["0", "1"])),
        (np.eye(15)[np.arange(ROWS) % 2], {"per_step": True}, (15, ["0", "1"])),
        (padded(CLASSES), {"per_step": True}, THREE),
        (padded(CLASSES), {"kind": "signal"}, THREE),
        (padded(CLASSES), {"task": "classification"}, THREE),
        (padded(CLASSES), {"per_step": True, "task": "regression"}, (15, 1)),
        (padded(CLASSES, -1), {}, THREE),
        (padded(CLASSES, -100), {}, THREE),
        (padded(CLASSES, np.nan), {}, THREE),
        (padded(CLASSES, 7), {"per_step": True, "na": "7"}, THREE),
        (padded(CLASSES, -1), {"not_na": "-1"}, (15, ["-1", "0", "1", "2"])),
        (np.where(padded(CLASSES) > 0, 1, -1), {"per_step": True}, (15, ["-1", "1"])),
        (padded(CLASSES, -1)[..., None], {}, THREE),
        (np.asfortranarray(ONE_HOT), {}, THREE),
        (np.array(["a", "b", "c", ""])[padded(CLASSES, -1)], {}, (15, ["a", "b", "c"])),
        (padded(FIRST, np.nan), {}, (15, 1)),
        (padded(NUMBERS), {}, (15, 2)),
    ],
)
def test_what_labels_that_span_the_steps_are_taken_for(labels, flags, expected):
    assert stored_labels(labels, **flags) == expected


@pytest.mark.parametrize("dtype", ["i1", ">i4", "f2", "f8"])
def test_every_form_of_the_files_gives_the_same_rows(dtype):
    x, y = padded(TOKENS).astype(dtype), padded(CLASSES, -100).astype(dtype)
    np.savez("first.npz", x=x[:9], y=y[:9])
    np.savez_compressed("rest.npz", x=np.asfortranarray(x[9:]), y=np.asfortranarray(y[9:]))
    with h5py.File("all.h5", "w") as file:
        file["x"], file["y"] = x[..., None], y[..., None]
    for sources in ["first.npz", "rest.npz"], "all.h5":
        dataset = weir.ingest(sources, "data", kind="tokens", overwrite=True, quiet=True)
        ((fed, labels),) = weir.Loader(dataset, batch=ROWS, shuffle=False)
        np.testing.assert_array_equal(fed, x)
        np.testing.assert_array_equal(labels, y)


def test_the_store_holds_them_as_plain_arrays(command):
    times = padded([row + np.array([0, 1.7e9]) for row in NUMBERS], np.nan)
    dataset = weir.ingest((X, times), "data", quiet=True)
    (shard,) = dataset.path.glob("*.h5")
    with h5py.File(shard) as file:
        assert (file["y"].shape, file["y"].dtype) == ((ROWS, 15, 2), np.float32)
    assert dataset.summary["columns"][0]["missing"] == (~REAL).sum()
    ((_, y),) = weir.Loader(dataset, batch=ROWS, shuffle=False)
    np.testing.assert_allclose(y, times, rtol=0, atol=1e-4)
    assert command("inspect", "data", "--verify", "--head", 2).stdout


def test_appended_rows_bring_their_classes_and_a_row_with_none_is_left_out():
    labels = padded(CLASSES, -100)
    weir.ingest((X, labels), "data", quiet=True)
    more = np.where(labels == 2, 5, labels)
    more[0] = -1
    with pytest.raises(weir.InputError, match="row 2: its label is not one that --like allows"):
        weir.ingest((X, more), "other", like="data", quiet=True)
    dataset = weir.ingest((2 * X, more), "data", append=True, quiet=True)
    every = np.concatenate([labels, more[1:]])
    counts = {each["name"]: each["rows"] for each in dataset.summary["classes"]}
    assert counts == {str(name): (every == name).sum() for name in (0, 1, 2, 5)}
    ((_, y),) = weir.Loader(dataset, batch=2 * ROWS, shuffle=False)
    np.testing.assert_array_equal(y, np.where(every == 5, 3, every))


def test_the_next_token_is_no_copy_of_the_label():
    text = np.random.default_rng(0).integers(1, 9, (40, 11))
    weir.ingest((text[:, :-1], text[:, 1:]), "data", quiet=True)
    ((x, _),) = weir.Loader("data", batch=40, shuffle=False, scale=1)
    np.testing.assert_array_equal(x, text[:, :-1])


@pytest.mark.parametrize(
    ("x", "labels", "flags", "words"),
    [
        (X, padded(CLASSES, steps=14), {"per_step": True}, "does not suit rows of 15x3x1"),
        (X, padded(NUMBERS).swapaxes(1, 2), {}, "has its 15 steps last"),
        (X, np.where(REAL, 0.5, np.inf), {"per_step": True}, "row 1: its label is not a finite"),
        (np.ones((4, 8, 8), np.uint8), np.ones((4, 8, 8)), {}, "looks like images"),
        (X, np.arange(ROWS), {"kind": "tokens"}, r"is for an array of \(rows, steps\)"),
    ],
)
def test_labels_that_are_refused(x, labels, flags, words):
    with pytest.raises(weir.InputError, match=words):
        stored_labels(labels, x, **flags)


@pytest.mark.parametrize(
    ("x", "labels", "model", "flags"),
    [
        (X, padded(CLASSES), CAUSAL, {}),  # The model says that they are classes.
        (X, ONE_HOT, CAUSAL, {"class_weight": "balanced"}),
        (padded(SIGNALS, np.nan, 30), padded(CLASSES, -100, 30), "lstm:4,dense:3,tanh,dense", {}),
        (padded(TOKENS, 0, before=True), padded(CLASSES, -1, before=True), "embedding:3,dense", {}),
    ],
)
def test_classes_are_learnt_from_real_steps_alone(x, labels, model, flags, keras):
    truth = np.concatenate(CLASSES)
    weights = len(truth) / 3 / np.bincount(truth) if flags else np.ones(3)

    def loss_of(torch, outputs):
        each = torch.cat(outputs).log_softmax(1)[range(len(truth)), truth]
        return -(each * torch.tensor(weights[truth])).mean()

    fed = TOKENS if x.ndim == 2 else standardised(SIGNALS)
    spelt_out = model.replace("lstm:4", "lstm:4:sequences")
    run, logits = check_one_step((x, labels), model, fed, loss_of, spelt_out, **flags)
    shares = [(each - each.new_tensor(np.log(weights))).softmax(1).numpy() for each in logits]
    expected = padded(shares, np.nan, x.shape[1], before=x.ndim == 2)
    real = ~np.isnan(expected[..., 0])
    np.testing.assert_allclose(run.predict_proba(x), expected, atol=2e-6)
    np.testing.assert_allclose(onnx_outputs(run, x), expected, atol=1e-5)
    np.testing.assert_allclose(keras_outputs(keras, run, x)[real], expected[real], atol=1e-5)
    predicted = run.predict(x)
    np.testing.assert_array_equal(predicted.mask, ~real)
    np.testing.assert_array_equal(predicted[real], (expected[real] * weights).argmax(1))

    weir.ingest((x, labels), "again", quiet=True)
    for scores in run.evaluate((x, labels), quiet=True), run.evaluate("again", quiet=True):
        assert (scores["rows"], scores["scored_steps"]) == (ROWS, len(truth))
        assert scores["loss"] == pytest.approx(metrics.log_loss(truth, expected[real]), 1e-5)
        f1 = metrics.f1_score(truth, predicted[real], average="macro")
        auc = metrics.roc_auc_score(truth, expected[real], multi_class="ovr")
        assert (scores["f1"], scores["auc"]) == pytest.approx((f1, auc), abs=1e-4)


def test_numbers_have_one_scale_and_may_be_missing(keras):
    labels = [row.astype(np.float64) for row in NUMBERS]
    for row in labels[::3]:
        row[2, 0] = row[4] = np.nan
    truth = np.concatenate(labels)
    mean, std = np.nanmean(truth, 0), np.nanstd(truth, 0)

    def loss_of(torch, outputs):
        known = ~np.isnan(truth)
        return (
            (torch.cat(outputs)[known] - torch.tensor((truth - mean) / std)[known]).square().mean()
        )

    data = X, padded(labels, 1e6)  # What a padded step's label is does not matter.
    run, outputs = check_one_step(data, CAUSAL, standardised(SIGNALS), loss_of, not_na="1e6")
    expected = padded([each.numpy() * std + mean for each in outputs], np.nan)
    np.testing.assert_allclose(run.predict(X), expected, atol=1e-3)
    np.testing.assert_allclose(onnx_outputs(run, X), expected, atol=1e-3)
    np.testing.assert_allclose(keras_outputs(keras, run, X)[REAL], expected[REAL], atol=1e-3)
    scores = run.evaluate(data, quiet=True)["targets"]
    errors = np.nanmean(abs(expected[REAL] - truth), 0)
    np.testing.assert_allclose([each["mae"] for each in scores], errors, rtol=1e-5)
    assert [each["rows"] for each in scores] == list((~np.isnan(truth)).sum(0))

    run.predict_csv(X, "out.csv")
    table = pd.read_csv("out.csv")
    assert list(table)[1:3] == ["prediction_1_label2", "prediction_2_label1"]
    np.testing.assert_allclose(table, expected.reshape(ROWS, -1), atol=1e-3)


@pytest.mark.parametrize(
    ("model", "x", "steps"),
    [
        ("conv:3:2:causal,dense", X + 1, None),
        ("conv:3:2:causal,dense", X, 15),  # Padded steps could have no targets of their own.
        ("conv:3:2:causal,dense:pointwise", X + 1, 15),
        ("gru:3:sequences,dense", X + 1, 15),
        ("dense", X, None),
    ],
)
def test_as_many_numbers_as_steps_stay_several_targets_unless_the_model_says(model, x, steps):
    run = weir.train((x, padded(FIRST)), model=model, **BRIEFLY)
    assert (run.target_steps, run.predict(X).shape) == (steps, (ROWS, 15))


@pytest.mark.parametrize("model", [f"{CAUSAL},sigmoid", "flatten,dense,sigmoid", "flatten,dense"])
def test_two_classes_and_their_columns(model, keras):
    run = weir.train((X, padded(CLASSES) > 0), per_step=True, model=model, **BRIEFLY)
    shares = run.predict_proba(X)
    np.testing.assert_allclose(shares[REAL].sum(1), 1, 1e-6)
    np.testing.assert_allclose(onnx_outputs(run, X), shares, atol=1e-5)
    given = keras_outputs(keras, run, X)
    np.testing.assert_allclose(given[REAL][:, -1], shares[REAL][:, 1], atol=1e-5)
    run.predict_csv(X, "out.csv", proba=True)
    table = pd.read_csv("out.csv")
    assert list(table)[14:17] == ["prediction_15", "probability_1_0", "probability_1_1"]
    np.testing.assert_array_equal(table.iloc[:, :15], np.where(REAL, shares.argmax(2), np.nan))
    np.testing.assert_allclose(table.iloc[:, 15:], shares.reshape(ROWS, -1), 1e-6)


def test_validation_scores_the_steps_of_whole_rows():
    labels = padded(CLASSES)
    weir.ingest((X[18:], labels[18:]), "held", quiet=True)
    flags = {"model": CAUSAL, "metric": "auc", **BRIEFLY}
    tail = weir.train((X, labels), per_step=True, split="tail", val=0.25, **flags)
    given = weir.train((X[:18], labels[:18]), val_data="held", out="run", **flags)
    truth = np.concatenate(CLASSES[18:])
    for run in tail, given:
        shares = run.predict_proba(X[18:])[REAL[18:]].astype(np.float64)
        assert run.val_loss == pytest.approx(-np.log(shares[range(len(truth)), truth]).mean())
        assert run.val_accuracy == pytest.approx(np.mean(shares.argmax(1) == truth))
    given.report("page.html")
    assert "validation rows' steps" in html.unescape(Path("page.html").read_text())
    weir.ingest((X[18:], labels[18:] + 1), "odd", quiet=True)
    with pytest.raises(weir.InputError, match="has the class '3'"):
        weir.train((X[:18], labels[:18]), val_data="odd", **flags)


@pytest.mark.parametrize("labels", [padded(CLASSES), padded(FIRST)])
def test_folds_are_averaged_and_written_step_by_step(labels, keras):
    flags = {"model": CAUSAL, "lr": 0.01, "folds": 2, "per_step": True, **BRIEFLY}
    study = weir.sweep((X, labels), out="study", **flags)
    best, classifies = weir.load("study"), labels.dtype.kind == "i"
    values = weir.Run.predict_proba if classifies else lambda run, x: run.predict(x)[..., None]
    mean = np.mean([values(fold, X) for fold in best.folds], 0)
    np.testing.assert_allclose(values(best, X), mean, 1e-5, 1e-5)
    np.testing.assert_allclose(onnx_outputs(best, X), mean, 1e-4, 1e-4)
    np.testing.assert_allclose(keras_outputs(keras, best, X)[REAL], mean[REAL], 1e-4, 1e-4)
    table = pd.read_csv(next(study.path.rglob("out-of-fold.csv")))
    np.testing.assert_allclose(table.filter(like="actual"), np.where(REAL, labels, np.nan), 1e-6)
    for number, fold in enumerate(best.folds):
        held = table.fold == number
        expected = np.ma.filled(fold.predict(X[held]).astype(float), np.nan)
        np.testing.assert_allclose(table[held].filter(like="prediction"), expected, 1e-5, 1e-5)


def test_init_keeps_a_head_for_steps_and_renews_one_for_rows():
    first = weir.train((X, padded(CLASSES)), model=CAUSAL, out="first", **BRIEFLY)
    longer = padded(SIGNALS, steps=20), padded(CLASSES, steps=20)
    second = weir.train(longer, init="first", lr=0, **ALL_ROWS_AT_ONCE)
    np.testing.assert_allclose(
        second.predict_proba(longer[0])[:, :15], first.predict_proba(X), 1e-5
    )
    model = "conv:4:2:causal,tanh,globalavgpool,dense"
    third = weir.train(
        (X, np.arange(ROWS) % 3), init="first", model=model, lr=0, **ALL_ROWS_AT_ONCE
    )
    np.testing.assert_allclose(third.predict_proba(X), 1 / 3, 1e-6)


@pytest.mark.parametrize(("units", "activation"), [(3, "softmax"), (1, "sigmoid"), (2, None)])
def test_a_keras_file_gives_a_result_for_each_step(units, activation, keras):
    layers = keras.layers
    body = layers.Embedding(9, 3, mask_zero=True), layers.GRU(4, return_sequences=True)
    model = keras.Sequential([keras.Input((15,)), *body, layers.Dense(units, activation)])
    model.save("saved.keras")
    x = padded(TOKENS)
    labels = {3: padded(CLASSES), 1: padded(CLASSES) > 0, 2: padded(NUMBERS)}[units]
    run = weir.train((x, labels), per_step=True, init="saved.keras", lr=0, **ALL_ROWS_AT_ONCE)
    expected = model.predict_on_batch(x)[REAL]
    values = run.predict_proba(x) if activation else run.predict(x)
    for given in values, onnx_outputs(run, x), keras_outputs(keras, run, x):
        np.testing.assert_allclose(given[REAL][:, -units:], expected, atol=1e-5)
    assert run.evaluate((x, labels), quiet=True)["scored_steps"] == REAL.sum()
    five = np.arange(x.size).reshape(x.shape) % 5
    renewed = weir.train((x, five), per_step=True, init="saved.keras", **BRIEFLY)
    assert renewed.predict_proba(x).shape == (ROWS, 15, 5)


@pytest.mark.parametrize(
    ("model", "flags", "words"),
    [
        ("conv:3:3,dense", {"per_step": True}, "gives 13x3, .* needs 15x3; keep the steps"),
        ("dense:4", {"per_step": True}, "end it with a dense that has no size"),
        ("dense:3:pointwise", {"task": "regression"}, "needs 15x1"),
        ("flatten,dense:45", {}, "ingest them with --per-step"),
    ],
)
def test_models_that_are_refused(model, flags, words):
    with pytest.raises(weir.UsageError, match=words):
        weir.train((X, padded(CLASSES)), model=model, **flags, **BRIEFLY)
