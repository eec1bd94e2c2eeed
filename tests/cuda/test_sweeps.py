"""Fused trials on a card against the same trainings alone. These also run on a real GPU."""

import csv

import numpy as np
import pytest

MODEL = "dense:12,tanh,dropout:{drop},dense:7,tanh,dense"


def sweep(weir, dataset, device, model, *flags):
    summary = weir.json(
        "sweep", dataset, "--model", model, *flags, "--device", device, "-o", "study"
    )
    with open(weir.folder / "study/trials.csv", newline="") as file:
        trials = list(csv.DictReader(file))
    assert device == "cpu" or summary["plan"]["side_by_side"] == len(trials)
    return trials


def assert_as_if_alone(weir, dataset, device, trial, model, *flags):
    flags = ("--model", model, "--lr", trial["lr"], *flags, "--device", device)
    alone = weir.json("train", dataset, *flags, "-o", f"run{trial['trial']}")
    assert trial["state"] == "done"
    assert (int(trial["trained_epochs"]), int(trial["best_epoch"])) == (
        alone["epochs"],
        alone["best_epoch"],
    )
    assert float(trial["val_loss"]) == pytest.approx(alone["val_loss"], rel=1e-4)


def test_each_fused_trial_has_its_own_rate_dropout_and_stopping(weir, table, card):
    dataset, flags = table("size", rows=200), ("--optimizer", "sgd", "--epochs", 8, "--patience", 1)
    vary = ("--vary", "lr=0.01,1e6,0.3", "--vary", "drop=0,0.4")
    trials = sweep(weir, dataset, card, MODEL, *vary, *flags)
    diverged = [trial for trial in trials if float(trial["lr"]) > 1]
    assert [trial["state"] for trial in diverged] == ["diverged"] * 2
    others = [trial for trial in trials if trial not in diverged]
    assert len({trial["val_loss"] for trial in others}) == 4
    assert len({trial["trained_epochs"] for trial in others}) > 1
    for trial in others:
        assert_as_if_alone(weir, dataset, card, trial, MODEL.format(**trial), *flags)


def test_convolutional_trials_fuse_too(weir, pictures, card):
    dataset, flags = pictures(), ("--optimizer", "sgd", "--epochs", 2)
    model = "conv:5:2:same,batchnorm,tanh,maxpool:2,conv:4:1,tanh,dense"
    for trial in sweep(weir, dataset, card, model, "--vary", "lr=0.01,0.03,0.1", *flags):
        assert_as_if_alone(weir, dataset, card, trial, model, *flags)


def test_fused_fine_tunings_keep_the_statistics_and_have_their_own_heads(weir, pictures, card):
    """The new head is a sigmoid's, and its rate is another multiple of each trial's."""
    dataset, model = pictures(), "conv:5:2:same,batchnorm,tanh,maxpool:2,dense:4,batchnorm,dense"
    weir("train", dataset, "--model", model, "--epochs", 2, "--val", 0, "-o", "earlier")
    noise = np.random.default_rng(1).integers(0, 196, (40, 13, 10, 3))
    labels = np.arange(40) % 2
    pixels = (noise + 50 * labels[:, None, None, None]).astype(np.uint8)
    np.savez(weir.folder / "two.npz", x=pixels, y=labels)
    weir("ingest", "two.npz", "-o", "two")
    flags, model = ("--init", "earlier", "--optimizer", "sgd", "--epochs", 2), f"{model},sigmoid"
    for trial in sweep(weir, "two", card, model, "--vary", "lr=0.001,0.03", *flags):
        assert int(trial["best_epoch"]) > 0
        assert_as_if_alone(weir, "two", "cpu", trial, model, *flags)


def test_recurrent_trials_fuse_with_their_own_rates_and_end_where_the_cpus_do(weir, card):
    x = np.random.default_rng(0).standard_normal((20, 5, 2))
    np.savez(weir.folder / "signals.npz", x=x, y=x[:, 1, 0] > 0)
    weir("ingest", "signals.npz", "-o", "signals")
    flags = "--optimizer", "sgd", "--epochs", 2, "--batch", 8
    model = "gru:3:bidirectional,lstm:4:dropout={a}:recurrentdropout={b},dense"
    vary = "--vary", "a=0.1,0.4", "--vary", "b=0.2,0.5", "--vary", "lr=0.3"
    trials = sweep(weir, "signals", card, model, *vary, *flags)
    assert len({trial["val_loss"] for trial in trials}) == 4
    for trial in trials:
        assert_as_if_alone(weir, "signals", "cpu", trial, model.format(**trial), *flags)
