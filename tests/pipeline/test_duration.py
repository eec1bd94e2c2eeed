"""How long a training lasts without --epochs, and the starting weights as epoch 0."""

import math
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT

WIDE = "dense:64,relu,dense"


def ingest(lab, **columns):
    pd.DataFrame(columns).to_csv(lab.folder / "data.csv", index=False)
    lab.weir("ingest", "data.csv", "--target", "y", "-o", "data")


def patience_for(rows, batch=32):
    return max(10, math.ceil(500 / math.sqrt(math.ceil(rows / batch))))


def last_gain(costs):
    """The last epoch that bettered the previous such one by 0.2% and 0.00001."""
    level, epoch = math.inf, 0
    for number, cost in enumerate(costs, 1):
        if number == 1 or cost < level - 0.002 * abs(level) - 1e-5:
            level, epoch = cost, number
    return epoch


def scores(lab, run):
    return lab.history(run).drop(columns=["train_seconds", "checksum"])


def test_it_trains_until_validation_stops_improving(lab):
    draw = np.random.default_rng(0)
    x = draw.uniform(-3, 3, 1000)
    ingest(lab, x=x, y=x**2 + draw.normal(0, 0.1, len(x)))
    result = lab.train(model=WIDE)
    assert result["val_rmse"] < 0.14  # The noise alone is 0.1, and ten epochs score over 1.
    assert (result["stopped_early"], result["most_epochs"]) == (True, None)
    assert result["patience"] == patience_for(1000)
    losses = lab.history()["val_loss"]
    assert result["epochs"] == len(losses) == last_gain(losses) + patience_for(1000)
    assert result["best_epoch"] == losses.idxmin() + 1


def test_a_tiny_table_without_noise_is_learnt_and_the_training_ends(lab):
    a, b = np.random.default_rng(0).random((2, 40))
    ingest(lab, a=a, b=b, y=3 * a - b)
    result = lab.train(model="dense")
    assert result["val_rmse"] < 0.02
    assert result["epochs"] == last_gain(lab.history()["val_loss"]) + patience_for(40)


@pytest.mark.parametrize("flags", [(), ("--patience", 20)])
def test_gains_by_a_hair_do_not_keep_it_going(lab, flags):
    x = np.arange(640) % 2 * 10 + np.random.default_rng(0).normal(size=640)
    ingest(lab, x=x, y=np.where(x > 5, "high", "low"))
    result = lab.train(*flags, model=WIDE)
    assert result["stopped_early"] and result["val_loss"] < 1e-4
    assert result["best_epoch"] > last_gain(lab.history()["val_loss"])
    assert result["epochs"] < 1000


def test_patience_alone_can_fire(lab):
    lab.table("price")
    result = lab.train("--patience", 20, "--lr", 0.01)
    assert result["stopped_early"] and result["epochs"] == result["best_epoch"] + 20


def test_a_metric_that_stands_still_does_not_end_it_while_the_loss_falls(lab):
    x = np.random.default_rng(0).normal(size=3200)
    ingest(lab, x=x, y=np.where(x > 2, "rare", "usual"))
    result = lab.train("--metric", "accuracy", "--optimizer", "sgd", "--lr", 0.005, model="dense")
    assert lab.history()["val_accuracy"][10 : 10 + patience_for(3200)].nunique() == 1
    assert result["val_f1"] > 0.5


def test_a_rate_that_is_far_too_low_ends_too(lab):
    x = np.random.default_rng(0).normal(size=3200)
    ingest(lab, x=x, y=x)
    done = lab.weir(*lab.arguments("--optimizer", "sgd", "--lr", 1e-6, model="dense"))
    assert f"still improving after {100 * patience_for(3200)} epochs" in done.stderr


@pytest.mark.parametrize(
    ("flags", "total"), [(("--schedule", "cosine"), 4000 // 5), (("--val", 0), 100)]
)
def test_a_total_is_chosen_from_the_rows_and_stated(lab, flags, total):
    lab.table("price", rows=800)
    assert lab.train(*flags, "--dry-run")["most_epochs"] == total
    assert f"the total is {total} epochs" in lab.weir(*lab.arguments(*flags)).stderr
    lab.train(*flags, "--epochs", total, out="typed")
    assert scores(lab, "run").equals(scores(lab, "typed"))


def test_large_rows_get_few_epochs(lab):
    x = np.zeros((100, 224, 224, 3), "u1") + np.arange(100, dtype="u1")[:, None, None, None]
    np.savez(lab.folder / "big.npz", x=x, y=np.arange(100) % 2)
    lab.weir("ingest", "big.npz", "-o", "data")
    assert lab.train("--dry-run", model="globalavgpool,dense")["patience"] == 10


def printed(start):
    return lambda process: any(line.startswith(start) for line in process.stderr)


def test_the_same_command_resumes_and_then_reports(lab):
    lab.table("price", rows=3000)
    calm = lab.train(model=WIDE, out="calm")
    lab.stop(lab.arguments(model=WIDE), printed("epoch   5  loss"))
    assert lab.train(model=WIDE)["epochs"] == calm["epochs"]
    assert lab.model_bytes() == lab.model_bytes("calm")
    assert "already trained" in lab.weir(*lab.arguments(model=WIDE)).stderr


def test_a_run_is_continued_with_or_without_a_total(lab):
    lab.table("price")
    end = lab.train("--lr", 0.01, out="straight")["epochs"]
    lab.train("--lr", 0.01, "--epochs", 3)
    assert "after 3 epochs" in lab.weir(*lab.arguments("--lr", 0.01)).stderr
    assert scores(lab, "run").equals(scores(lab, "straight"))
    longer = lab.train("--lr", 0.01, "--epochs", end + 5)
    assert (longer["epochs"], longer["stopped_early"]) == (end + 5, False)
    assert f"without --epochs would end at {end}" in lab.refused("--lr", 0.01)


@pytest.mark.parametrize(
    "flags", [(), ("--epochs", 30), ("--patience", 5), ("--prune", "halving", "--batch", 4)]
)
def test_a_sweep_prints_the_command_that_stops_where_it_did(lab, flags):
    lab.table("price")
    flags = ("--vary", "lr=0.01,0.02,0.03", *flags)
    best = lab.sweep(*flags)["best"]
    again = lab.weir.json(*shlex.split(best["command"])[1:])
    assert again["epochs"] == best["trained_epochs"] > (5 if "--patience" in flags else 10)
    assert again["val_loss"] == pytest.approx(best["val_loss"], rel=1e-4)
    written = (lab.folder / "study/best/run.json").stat().st_mtime_ns
    assert "3 of the 3 trials are already finished" in lab.weir(*lab.sweeping(*flags)).stderr
    assert (lab.folder / "study/best/run.json").stat().st_mtime_ns == written


def test_trials_share_a_total_if_one_needs_it(lab):
    lab.table("price", rows=800)
    summary = lab.sweep("--vary", "schedule=constant,cosine", "--dry-run")
    assert summary["most_epochs"] == 4000 // 5


def test_a_study_without_a_total_is_not_given_one(lab):
    lab.table("price")
    lab.sweep("--lr", 0.03)
    message = lab.weir.fails(*lab.sweeping("--lr", 0.03, "--epochs", 5000))
    assert "its --epochs was not given, and is now 5000" in message


def test_format_1_has_ten_epochs(lab):
    shutil.copytree(ROOT / "tests/formats/1", lab.folder, dirs_exist_ok=True)
    training = lab.arguments(model="dense:3,relu,batchnorm,dense", data="table")
    assert lab.weir.json(*training)["epochs"] == 10
    assert "already trained" in lab.weir(*training).stderr
    flags = ("--vary", "lr=log:0.01:0.1", "--trials", 2, "--folds", 2)
    assert lab.sweep(*flags, model="dense", data="table")["best"]["trained_epochs"] == 10


HARMFUL = ("--init", "first", "--optimizer", "sgd", "--lr", 20, "--epochs", 3)


def test_a_harmful_fine_tuning_keeps_the_starting_weights(lab):
    lab.table("size", rows=1000)
    first = lab.train("--epochs", 30, "--lr", 0.01, out="first")
    result = lab.train(*HARMFUL)
    assert (result["best_epoch"], result["epochs"], result["loss"]) == (0, 3, None)
    assert result["val_loss"] == pytest.approx(first["val_loss"], rel=1e-6)
    np.testing.assert_equal(lab.weights(), lab.weights("first"))
    assert list(lab.history()["epoch"]) == [0, 1, 2, 3]
    assert "0 of 3" in lab.weir("report", "run", "-o", "-").stdout
    assert lab.train(*HARMFUL, "--epochs", 4)["best_epoch"] == 0
    assert list(lab.history()["epoch"]) == [0, 1, 2, 3, 4]

    best = lab.sweep(*HARMFUL, "--repeats", 2)["best"]
    assert (best["best_epoch"], best["val_loss"]) == (0, pytest.approx(first["val_loss"], 1e-6))
    np.testing.assert_equal(lab.weights("study/best"), lab.weights("first"))
    assert list(lab.history("study/best")["epoch"]) == [0, 1, 2, 3]


def test_ranks_agree_on_epoch_0(lab, mpirun):
    lab.table("size", rows=1000)
    lab.train("--epochs", 30, "--lr", 0.01, out="first")
    assert mpirun(2).json(*lab.arguments(*HARMFUL, "--distributed"))["best_epoch"] == 0
    np.testing.assert_equal(lab.weights(), lab.weights("first"))


def test_a_new_last_layer_is_not_kept_untrained(lab):
    lab.table("sold", rows=1000, name="other")
    lab.table("size", rows=1000)
    lab.train("--epochs", 2, data="other", out="first")
    result = lab.train(*HARMFUL)
    assert result["best_epoch"] > 0 and lab.history()["val_loss"][0] < result["val_loss"]


def test_a_stop_after_epoch_0_changes_nothing(lab):
    lab.table("price", rows=12000)  # The epoch must outlast 0.1 s, when a stop is looked for.
    model, flags = (
        "dense:300,relu,dense:300,dense",
        ("--init", "first", "--epochs", 1, "--batch", 2),
    )
    lab.train("--epochs", 1, model=model, out="first")
    lab.train(*flags, model=model, out="calm")
    lab.stop(lab.arguments(*flags, model=model), printed("epoch 0/1"))
    lab.train(*flags, model=model)
    assert lab.model_bytes() == lab.model_bytes("calm")
    assert scores(lab, "run").equals(scores(lab, "calm"))
