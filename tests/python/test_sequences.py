"""Arrays as sequences: when a model reads them so, their tokens, and their padding."""

import json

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
    weights_of,
)

import weir

CLASSES = np.arange(ROWS) % 3
BRIEFLY = {"epochs": 1, "quiet": True}
WINDOWS = "conv:4:3:causal:dilation=2,tanh,maxpool:3:stride=1:same,avgpool:3:stride=1:pad=1"
SHORTENING = "sequence,conv:4:2,tanh,maxpool:2,conv:3:2:causal:stride=2"


def cross_entropy(torch, outputs):
    return torch.nn.functional.cross_entropy(torch.stack(outputs), torch.tensor(CLASSES))


@pytest.mark.parametrize(
    ("kind", "value", "before", "model"),
    [
        ("signal", 0, False, f"{WINDOWS},globalavgpool,dense"),
        ("signal", np.nan, True, f"{WINDOWS},globalmaxpool,dense"),
        ("signal", np.nan, False, f"{SHORTENING},globalavgpool,dense"),
        ("signal", 0, True, "conv:4:3:causal,batchnorm,tanh,globalavgpool,dense"),
        ("signal", 0, False, "lstm:5,dense"),
        ("numbers", np.nan, False, "conv:4:3,tanh,globalmaxpool,dense"),
        ("numbers", 0, True, "lstm:4:sequences,lstm:3,dense"),
        ("tokens", 0, True, "embedding:4,globalavgpool,dense"),
        ("tokens", -1, False, "embedding:4,conv:3:3:same,lstm:3,dense"),
    ],
)
def test_a_padded_row_trains_and_predicts_as_it_would_alone(kind, value, before, model, keras):
    rows = rows_of(kind)
    if value == -1:
        rows = [row - 1 for row in rows]  # 0 is then a token like any other.
    x = padded(rows, value, before=before)
    fed = rows if kind == "tokens" else standardised(rows)
    run, logits = check_one_step((x, CLASSES), model, fed, cross_entropy)
    expected = np.stack([each.softmax(0) for each in logits])
    np.testing.assert_allclose(run.predict_proba(x), expected, atol=2e-6)
    np.testing.assert_allclose(onnx_outputs(run, x), expected, atol=1e-5)
    np.testing.assert_allclose(keras_outputs(keras, run, x), expected, atol=1e-5)


@pytest.mark.parametrize(
    "body",
    [
        "residual(conv:5:3:causal:stride=2,tanh),concat(conv:2:3|avgpool:3:stride=1)",
        "sequence,convtranspose:4:3:stride=2:same,multiply(identity|globalavgpool,dense:4,sigmoid)",
        "dense:8,transformer:2:dropout=0,gru:4:bidirectional:sequences",
    ],
)
def test_the_amount_of_padding_changes_nothing(body, keras):
    model, results = f"{body},globalavgpool,dense", []
    for steps in 12, 17:
        x = padded(rows_of("signal"), steps=steps)
        run = weir.train((x, CLASSES), model=model, lr=0.3, **ALL_ROWS_AT_ONCE | {"epochs": 3})
        results.append(run.predict_proba(x))
    assert np.ptp(results[0], axis=0).max() > 1e-3
    np.testing.assert_allclose(*results, atol=1e-5)
    np.testing.assert_allclose(onnx_outputs(run, x), results[1], atol=1e-5)
    np.testing.assert_allclose(keras_outputs(keras, run, x), results[1], atol=1e-5)


def test_rows_that_were_taken_for_images_are_masked_too(keras):
    rows = [np.random.default_rng(len(row)).random((len(row), 8)) for row in rows_of("signal")]
    x = padded(rows)
    assert weir.ingest((x, CLASSES), "data", quiet=True).summary["kind"] == "image"
    model = "conv:4:2:causal,tanh,globalavgpool,dense"
    run, logits = check_one_step("data", model, rows, cross_entropy)
    expected = np.stack([each.softmax(0) for each in logits])
    np.testing.assert_allclose(onnx_outputs(run, x), expected, atol=1e-5)
    np.testing.assert_allclose(keras_outputs(keras, run, x), expected, atol=1e-5)
    with_nan = weir.ingest((padded(rows, np.nan), CLASSES), "gaps", quiet=True)
    assert with_nan.summary["kind"] == "signal"


def changed(x, place, value):
    x = x.copy()
    x[place] = value
    return x


TOKENS = padded(rows_of("tokens"))
FULL = np.random.default_rng(0).integers(1, 9, (ROWS, 10))


@pytest.mark.parametrize(
    ("x", "first", "begins"),
    [
        (TOKENS, "", "masking,embedding:9:2"),
        (np.where(CLASSES[:, None] > 0, TOKENS, TOKENS[:, ::-1]), "", "masking,"),
        (TOKENS - 1, "", "masking:-1,embedding:8:2"),
        (TOKENS, "masking:none,", "masking:none,"),
        (changed(TOKENS, (3, 2), 0), "", "embedding"),  # It is a token.
        (changed(TOKENS, (3, 2), 0), "masking,", "masking,"),
        (changed(FULL, (..., 0), 0), "", "embedding"),  # It marks the start.
        (changed(FULL, (5, 9), 0), "", "embedding"),  # It is at an end by chance.
        (np.eye(ROWS, 10, dtype=int) * 3, "", "embedding"),  # A pulse's place matters.
        (FULL[:, :2] - 1, "", "embedding"),  # Of two columns, each is an end.
    ],
)
def test_what_is_taken_for_padding(x, first, begins):
    run = weir.train((x, CLASSES), model=f"{first}embedding:2,globalavgpool,dense", **BRIEFLY)
    assert run.settings["model"].startswith(begins)


def test_a_doubt_about_padding_is_told(capsys):
    x = changed(TOKENS, (3, 2), 0)
    weir.train((x, CLASSES), model="embedding:2,globalavgpool,dense", epochs=1)
    assert "so it is not masked" in capsys.readouterr().err


SIGNALS = np.random.default_rng(0).normal(size=(ROWS, 20, 3))


@pytest.mark.parametrize(
    ("model", "flags", "shape"),
    [
        ("conv:4:3,dense", {}, (3, 3, 1, 4)),
        ("conv:4:3:same,maxpool:2,dense", {}, (3, 3, 1, 4)),
        ("conv:4:5x1:dilation=2x1,dense", {}, (5, 1, 1, 4)),
        ("conv:4:3:same,sequence,conv:2:2:causal,dense", {}, (3, 3, 1, 4)),
        ("conv:4:3,dense", {"kind": "signal"}, (3, 3, 4)),
        ("sequence,conv:4:3,dense", {}, (3, 3, 4)),
        ("conv:4:5,dense", {}, (5, 3, 4)),
        ("conv:4:3,maxpool:2,dense", {}, (3, 3, 4)),
        ("conv:4:2:same:dilation=2,dense", {}, (2, 3, 4)),
        ("conv:4:3,dense:2:pointwise,dense", {}, (3, 3, 4)),
        ("conv:4:3,gru:2,dense", {}, (3, 3, 4)),
    ],
)
def test_when_a_convolution_slides_along_the_steps_alone(model, flags, shape):
    run = weir.train((SIGNALS, CLASSES), model=model, out="run", **BRIEFLY, **flags)
    assert weights_of(run)["conv_1.kernel"].shape == shape


@pytest.mark.parametrize("shape", [(8, 8), (8,)])
def test_bytes_and_squares_can_be_called_signals(shape):
    x = np.random.default_rng(0).integers(0, 256, (ROWS, *shape), np.uint8)
    dataset = weir.ingest((x, CLASSES), "data", kind="signal", quiet=True)
    ((fed, _),) = weir.Loader(dataset, batch=ROWS, shuffle=False)
    expected = np.stack(standardised(list(x)))[..., None]
    np.testing.assert_allclose(fed, expected, atol=1e-5)
    run = weir.train(dataset, model="conv:2:3,dense", **BRIEFLY)
    np.testing.assert_array_equal(run.predict_proba(x), run.predict_proba(dataset))


def test_a_table_of_numbers_is_a_sequence_in_the_order_of_training():
    rows = rows_of("numbers")
    frame = pd.DataFrame(padded(rows, np.nan, 12)).add_prefix("t").assign(y=CLASSES)
    weir.ingest(frame, "data", target="y", quiet=True)
    model = "conv:3:2,tanh,globalavgpool,dense"
    run, logits = check_one_step("data", model, standardised(rows), cross_entropy)
    expected = np.stack([each.softmax(0) for each in logits])
    np.testing.assert_allclose(run.predict_proba(frame.iloc[:, ::-1]), expected, atol=2e-6)


def test_the_loader_gives_padded_steps_as_zeros_and_tokens_as_they_are():
    rows = rows_of("signal")
    signals = weir.ingest((padded(rows, np.nan), CLASSES), "signals", quiet=True)
    ((x, _),) = weir.Loader(signals, batch=ROWS, shuffle=False)
    np.testing.assert_allclose(x[..., 0], padded(standardised(rows)), atol=1e-5)
    tokens = weir.ingest((TOKENS, CLASSES), "tokens", kind="tokens", quiet=True)
    ((x, _),) = weir.Loader(tokens, batch=ROWS, shuffle=False)
    np.testing.assert_array_equal(x, TOKENS)


def test_a_token_that_is_the_label_reaches_only_a_model_of_sequences():
    x = np.random.default_rng(0).integers(0, 4, (200, 6))
    weir.ingest((x, x[:, 2]), "data", quiet=True)
    flags = {"epochs": 30, "lr": 0.03, "quiet": True}
    assert weir.train("data", model="embedding:4,dense", **flags).val_accuracy == 1
    features = weir.train("data", model="dense:8,relu,dense", **flags)
    others = changed(x, (..., 2), 0)
    np.testing.assert_array_equal(features.predict_proba(x), features.predict_proba(others))


def test_no_token_is_taken_for_a_sentinel():
    x = np.random.default_rng(0).integers(1, 1000, (60, 8))
    x[:, -1] = [999, 999, 999, *(np.arange(57) % 20)]
    dataset = weir.ingest((x, np.arange(60) % 2), "data", quiet=True)
    assert dataset.summary["values"]["missing"] == 0
    x[:, :-1] %= 20
    weir.ingest((x, np.arange(60) % 2), "doubt", quiet=True)
    with pytest.raises(weir.InputError, match="ingest again with --not-na 999"):
        weir.train("doubt", model="embedding:2,dense", **BRIEFLY)
    run = weir.train((x, np.arange(60) % 2), kind="tokens", model="embedding:2,dense", **BRIEFLY)
    assert run.settings["model"] == "embedding:1000:2,dense"


def test_a_large_vocabulary_keeps_every_token_apart():
    x = 3_000_000 + FULL
    run = weir.train((x, CLASSES), model="embedding:1,dense", out="run", lr=0, **BRIEFLY)
    weights = weights_of(run)
    logits = weights["embedding_1.embeddings"][x, 0] @ weights["dense_1.kernel"]
    expected = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    np.testing.assert_allclose(run.predict_proba(x), expected, atol=1e-6)


@pytest.mark.parametrize("kind", ["signal", "numbers", "tokens"])
def test_init_takes_rows_of_another_length(kind):
    rows = rows_of(kind)
    model = "embedding:3," * (kind == "tokens") + "conv:3:2:causal,globalavgpool,dense"
    first = weir.train((padded(rows), CLASSES), model=model, out="first", **BRIEFLY)
    longer = padded(rows[:12], steps=30)
    second = weir.train((longer, CLASSES[:12]), init="first", lr=0, val=0, **BRIEFLY)
    expected = first.predict_proba(padded(rows[:12]))
    np.testing.assert_allclose(second.predict_proba(longer), expected, atol=1e-6)


def test_a_sweep_feeds_each_model_as_train_would():
    weir.ingest((padded(rows_of("numbers"), np.nan), CLASSES), "data", quiet=True)
    models = ["dense:3,dense", "conv:3:2,globalavgpool,dense", "masking:none,conv:3:2,dense"]
    study = weir.sweep("data", model=models, out="study", **BRIEFLY)
    alone = [weir.train("data", model=model, **BRIEFLY).val_loss for model in models]
    scores = pd.read_csv(study.path / "trials.csv").sort_values("trial").val_loss
    np.testing.assert_allclose(scores, alone, rtol=1e-5)


def test_a_keras_file_finds_its_padding_among_standardised_steps(keras):
    layers = keras.layers
    model = keras.Sequential(
        [keras.Input((15, 3)), layers.Masking(-7.0), layers.LSTM(3), layers.Dense(3, "softmax")]
    )
    model.save("saved.keras")
    rows = rows_of("signal")
    x = padded(rows, -7)
    flags = {"init": "saved.keras", "feed": "prepared", "lr": 0, "out": "run"}
    run = weir.train((x, CLASSES), **flags, **ALL_ROWS_AT_ONCE)
    expected = model.predict_on_batch(padded(standardised(rows), -7))
    np.testing.assert_allclose(run.predict_proba(x), expected, atol=1e-5)
    np.testing.assert_allclose(onnx_outputs(run, x), expected, atol=1e-5)
    np.testing.assert_allclose(keras_outputs(keras, run, x), expected, atol=1e-5)
    stored = json.loads((run.path / "run.json").read_text())
    assert stored["scaling"]["padding"] == {"value": -7, "fed": -7}


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"model": "conv:2:2:causal,masking,dense"}, "it must be the first layer"),
        ({"model": "masking:1:none,dense"}, "masking takes the number"),
        ({"model": "sequence,conv:2:3:pad=2,dense"}, "a window that lengthens"),
        ({"model": "sequence,convtranspose:2:3,dense"}, "cannot be masked"),
        ({"model": "sequence,dense", "augment": "crop:2"}, "away from their padding"),
        ({"model": "dense", "kind": "signal", "scale": 2}, "leave one out"),
    ],
)
def test_refusals(flags, words):
    with pytest.raises(weir.UsageError, match=words):
        weir.train((padded(rows_of("signal")), CLASSES), **flags, **BRIEFLY)
