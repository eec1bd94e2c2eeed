"""Whole trainings on a card against the same on the CPU. These also run on a real GPU."""

import io

import numpy as np
import pytest
from safetensors.numpy import load_file

# Smooth, since on ReLU's corner a difference in rounding becomes a difference in direction.
MODEL = "dense:40,tanh,batchnorm,dropout:0.2,dense:24,gelu,dense:9,sigmoid,dense"
# Uneven padding, overlapping windows, a 1x1 convolution, and sums too tall for one block.
CONVOLUTIONAL = {
    "plain": "conv:8:3,tanh,avgpool:2,conv:5:2:same,sigmoid,maxpool:2,dropout:0.2,dense",
    "normalised": "conv:12:7:stride=2:same,batchnorm,gelu,maxpool:3:stride=2:same,conv:6:1,tanh,"
    "conv:9:1:stride=2,batchnorm,globalavgpool,dense",
}


def train(weir, dataset, device, run, *flags, model=MODEL):
    flags = ("--model", model, "--epochs", 3, "--device", device, *flags)
    summary = weir.json("train", dataset, *flags, "-o", run)
    assert summary["device"].startswith(device)
    return summary, load_file(weir.folder / run / "model.safetensors")


def largest_difference(weights, others):
    assert weights.keys() == others.keys()
    return np.max([np.abs(weights[name] - others[name]).max() for name in weights])


@pytest.mark.parametrize(
    ("target", "flags"),
    [
        ("size", "--optimizer sgd"),
        ("size", "--optimizer sgd --momentum 0.9 --loss huber --schedule cosine"),
        ("size", "--optimizer adam --batch 449"),  # Which leaves a last batch of one row.
        ("size", "--optimizer adadelta --batch 7"),
        ("kind", "--optimizer adamw --class-weight balanced"),
        ("kind", "--optimizer rmsprop --momentum 0.5 --metric accuracy"),
    ],
)
def test_a_training_ends_where_the_cpus_does(weir, table, card, target, flags):
    dataset = table(target)
    expected, expected_weights = train(weir, dataset, "cpu", "on-cpu", *flags.split())
    found, weights = train(weir, dataset, card, "on-card", *flags.split())
    assert (found["steps"], found["best_epoch"]) == (expected["steps"], expected["best_epoch"])
    assert found["val_loss"] == pytest.approx(expected["val_loss"], rel=1e-4)
    assert largest_difference(weights, expected_weights) < 1e-4


@pytest.mark.parametrize("name", CONVOLUTIONAL)
def test_a_convolutional_training_ends_where_the_cpus_does_every_time(weir, pictures, card, name):
    dataset, flags = pictures(), ("--optimizer", "sgd", "--lr", 0.1, "--batch", 17)
    (expected, expected_weights), (found, weights), (_, again) = (
        train(weir, dataset, device, f"run{i}", *flags, model=CONVOLUTIONAL[name])
        for i, device in enumerate(("cpu", card, card))
    )
    assert found["val_loss"] == pytest.approx(expected["val_loss"], rel=1e-4)
    assert largest_difference(weights, expected_weights) < 1e-4
    assert largest_difference(weights, again) == 0
    scored = weir.json("eval", "run0", dataset, "--device", card)["loss"]
    assert scored == pytest.approx(
        weir.json("eval", "run0", dataset, "--device", "cpu")["loss"], 1e-4
    )


@pytest.mark.parametrize("model", ["gru:6,dense", "forecaster"])
def test_a_forecast_with_gaps_and_quantiles_ends_where_the_cpus_does(weir, card, model):
    days = np.delete(np.arange(90), [20, 21, 85])
    lines = [f"{np.datetime64('2024-01-01') + day},{np.sin(day):.4f}" for day in days]
    (weir.folder / "days.csv").write_text("\n".join(["date,level", *lines]))
    weir("ingest", "days.csv", "--target", "level", "--time", "date", "-o", "days")
    flags = ("--lookback", 7, "--horizon", 3, "--quantiles", 0.9, "--optimizer", "sgd")
    (expected, expected_weights), (found, weights) = (
        train(weir, "days", device, f"run{i}", *flags, model=model)
        for i, device in enumerate(("cpu", card))
    )
    assert found["val_loss"] == pytest.approx(expected["val_loss"], rel=1e-4)
    assert largest_difference(weights, expected_weights) < 1e-4


@pytest.mark.parametrize(
    ("target", "flags"),
    [("count", "--loss poisson"), ("count", "--quantiles 0.2,0.5"), ("red,round", "--bag 5")],
)
def test_weighted_members_with_embeddings_end_where_the_cpus_do(weir, card, target, flags):
    random = np.random.default_rng(0)
    cells = np.column_stack(
        [random.random((300, 2)), random.integers([90, 5, 2, 2], size=(300, 4))]
    )
    np.savetxt(
        weir.folder / "x.csv", cells, "%g", ",", header="x,w,shop,count,red,round", comments=""
    )
    task = "multilabel" if "," in target else "regression"
    columns = "--target", target, "--task", task, "--weight", "w", "--categorical", "shop"
    weir("ingest", "x.csv", *columns, "-o", "data")
    flags = *flags.split(), "--members", 3, "--average", 0.5, "--optimizer", "sgd"
    (expected, expected_weights), (found, weights) = (
        train(weir, "data", device, f"run{i}", *flags, model="embed:3:bins=5,dense:9,silu,dense")
        for i, device in enumerate(("cpu", card))
    )
    assert found["val_loss"] == pytest.approx(expected["val_loss"], rel=1e-4)
    assert largest_difference(weights, expected_weights) < 1e-4


def test_a_training_repeats_bit_for_bit(weir, table, card):
    dataset, model = table("size"), "dense:64,relu,batchnorm,dropout:0.2,dense:16,leakyrelu,dense"
    _, first = train(weir, dataset, card, "first", model=model)
    _, second = train(weir, dataset, card, "second", model=model)
    assert largest_difference(first, second) == 0


def test_a_run_trained_on_either_device_predicts_on_the_other(weir, table, card):
    dataset = table("size")
    for run, trained_on in (("on-cpu", "cpu"), ("on-card", card)):
        train(weir, dataset, trained_on, run)
        on_cpu, on_card = (
            np.loadtxt(io.StringIO(done.stdout), skiprows=1)
            for done in (weir("predict", run, "table.csv", "--device", d) for d in ("cpu", card))
        )
        assert on_cpu.shape == (500,) and on_cpu.std() > 0.05
        np.testing.assert_allclose(on_card, on_cpu, atol=1e-4)


def test_tf32_stays_close_to_float32(weir, table, card):
    dataset = table("size")
    exact, _ = train(weir, dataset, card, "fp32")
    rough, _ = train(weir, dataset, card, "tf32", "--precision", "tf32")
    assert rough["val_loss"] == pytest.approx(exact["val_loss"], rel=1e-2)
