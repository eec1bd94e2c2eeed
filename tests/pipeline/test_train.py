"""`weir train`: early stopping, schedules, validation, and what it refuses."""

import json
import re
import statistics

import numpy as np
import pytest
from pipeline.terminal import shown_until

LOOP = (
    "dense:128,relu,batchnorm,dropout:0.2,dense:64,relu,batchnorm,dropout:0.2,dense:32,relu,dense"
)


@pytest.mark.memory
def test_housing_reaches_its_loss_in_under_40_mib(lab, data):
    housing = data / "tables/housing.csv"
    lab.weir("ingest", housing, "--target", "median_house_value", "-o", "data")
    flags = ("--epochs", 200, "--patience", 10, "--overwrite")
    results = [lab.train(*flags, "--seed", seed, model=LOOP) for seed in range(5)]
    assert statistics.median(result["val_loss"] for result in results) <= 0.225
    assert results[0]["device"] != "cpu" or results[0]["peak_rss_bytes"] < 40 << 20
    assert len(lab.predict(housing)) == 20640


@pytest.mark.parametrize(
    ("target", "metric", "sign"),
    [
        ("price", "loss", 1),
        ("price", "mae", 1),
        ("price", "rmse", 1),
        ("size", "accuracy", -1),
        ("size", "f1", -1),
        ("sold", "auc", -1),
    ],
)
def test_early_stopping_keeps_the_best_epoch_of_the_metric(lab, target, metric, sign):
    lab.table(target)
    lab.table(target, rows=80, seed=1, name="held")
    flags = ("--val-data", "held", "--epochs", 500, "--patience", 4, "--lr", 0.03)
    result = lab.train(*flags, "--metric", metric)
    scores = lab.history()[f"val_{metric}"]
    assert result["best_epoch"] == np.argmin(sign * scores) + 1
    assert result["epochs"] == len(scores) == result["best_epoch"] + 4
    assert result[f"val_{metric}"] == pytest.approx(scores[result["best_epoch"] - 1], rel=1e-12)
    assert lab.evaluate("held")[metric] == pytest.approx(result[f"val_{metric}"], rel=1e-5)


def test_a_plateau_lowers_the_rate_as_keras_does(lab):
    lab.table("price")
    lab.train("--schedule", "plateau", "--lr", 0.1, "--epochs", 60)
    history = lab.history()
    rate, best, waited = 0.1, np.inf, 0
    for val_loss, used in zip(history.val_loss, history.lr, strict=True):
        assert used == pytest.approx(rate)
        best, waited = (val_loss, 0) if val_loss < best - 1e-4 else (best, waited + 1)
        if waited == 10:
            rate, waited = rate / 10, 0
    assert rate < 0.005
    assert history.val_loss[-5:].std() < history.val_loss[5:10].std() / 10


def test_without_validation_the_last_epoch_is_kept(lab):
    lab.table("size")
    result = lab.train("--val", 0, "--epochs", 3)
    assert (result["train_rows"], result["best_epoch"], result["steps"]) == (300, 3, 30)
    assert result["val_loss"] is None and result["val_accuracy"] is None


def test_scaling_is_fitted_to_the_training_rows_alone(lab):
    def shift_the_tail(table):
        table.loc[200:, ["b", "price"]] *= 100
        table.loc[200:, "colour"] = "zinc"
        return table

    table = lab.table("price", rows=400, change=shift_the_tail)[:200]
    lab.train("--split", "tail", "--val", 0.5, "--epochs", 1)
    scaling = json.loads((lab.folder / "run/run.json").read_text())["scaling"]
    assert scaling["inputs"]["mean"][:2] == pytest.approx([table.a.mean(), table.b.mean()])
    assert scaling["inputs"]["std"][2:6] == [1, 1, 1, None]
    assert scaling["targets"]["std"] == pytest.approx([table.price.std(ddof=0)])


def test_validation_data_is_matched_by_names(lab):
    def shuffle(table):
        return table[table.columns[::-1]].sort_values(["colour", "size"], ascending=False)

    lab.table("size")
    lab.table("size", seed=1, name="held")
    lab.table("size", seed=1, name="shuffled", change=shuffle)
    plain = lab.train("--val-data", "held")
    shuffled = lab.train("--val-data", "shuffled", out="other")
    assert shuffled["val_loss"] == pytest.approx(plain["val_loss"], rel=1e-6)
    assert shuffled["val_accuracy"] == plain["val_accuracy"]


def test_the_same_command_gives_the_same_bytes_for_any_threads(lab):
    lab.table("price", rows=20000)
    for threads in (1, 2, 8):
        lab.train("--epochs", 2, "--window", "256K", "--threads", threads, model=LOOP, out=threads)
    assert lab.model_bytes("1") == lab.model_bytes("2") == lab.model_bytes("8")
    lab.train("--epochs", 2, "--window", "256K", "--seed", 1, model=LOOP)
    assert lab.model_bytes() != lab.model_bytes("1")


def test_a_model_file_as_notepad_saves_it_is_the_same_model(lab):
    lab.table("price")
    text = "\ufeff# My model\r\nDense:16, ReLU,\r\n\r\n  dense  # The output.\r\n"
    (lab.folder / "model.txt").write_bytes(text.encode())
    lab.train(model="@model.txt", out="filed")
    lab.train()
    assert lab.model_bytes("filed") == lab.model_bytes()


def test_divergence_ends_the_run_and_leaves_nothing(lab):
    lab.table("price")
    message = lab.refused("--optimizer", "sgd", "--lr", 1000, "--checkpoint-every", 0)
    assert "diverged in epoch" in message and "--lr 100" in message
    assert not list(lab.folder.glob("run*"))


@pytest.mark.parametrize(
    ("model", "flags", "words"),
    [
        ("dense:16,rleu,dense", [], "layer 2, 'rleu'"),
        ("dense:0,dense", [], "whole number of units"),
        ("dense:8,dropout:1,dense", [], "below 1"),
        ("dense:8,relu:2,dense", [], "no argument"),
        ("dense,relu,dense", [], "only the last dense"),
        ("dense:8,relu,dense:1", [], "needs 3, one for each class"),
        ("", [], "nothing to train"),
        ("dense", ["--loss", "mse"], "--loss mse is not for a dataset of classes"),
        ("dense", ["--metric", "rmse"], "--metric rmse"),
        ("dense", ["--momentum", 0.9], "sgd and rmsprop"),
        ("dense", ["--val", 0, "--patience", 2], "needs validation"),
        ("dense", ["--val", 0.2, "--fold", "0/5"], "only one of"),
        ("dense", ["--val", 1], "below 1"),
        ("dense", ["--fold", "5/5"], "I from 0"),
        ("dense", ["--class-weight", "huge=2"], "no class 'huge'"),
        ("dense", ["--class-weight", "small"], "yes=5"),
        ("dense", ["--batch", 0], "--batch takes a whole number"),
        ("dense", ["--epoch", 3], "did you mean --epochs"),
        ("dense", ["--mem", "lots"], "512M"),
    ],
)
def test_wrong_usage_is_named(lab, model, flags, words):
    lab.table("size", rows=30)
    assert words in lab.refused(*flags, model=model, code=2)
    assert not list(lab.folder.glob("run*"))


def test_data_that_cannot_be_trained_on_is_named(lab):
    lab.table("size")
    assert "use --val 0" in lab.refused("--val", 0.999, "--split", "tail")
    assert "nowhere" in lab.refused(data="nowhere")
    lab.table("size", name="narrow", change=lambda table: table.drop(columns="b"))
    assert "narrow has no column 'b'" in lab.refused("--val-data", "narrow")
    lab.table("size", name="novel", change=lambda table: table.replace("large", "huge"))
    assert "class 'huge'" in lab.refused("--val-data", "novel")
    assert not list(lab.folder.glob("run*"))


def test_a_log_gets_plain_lines_and_a_terminal_a_bar(lab):
    lab.table("price", rows=3000)
    log = lab.weir(*lab.arguments("--epochs", 2)).stderr
    assert "epoch 2/2  loss" in log and "\r" not in log and "\x1b" not in log

    slow = lab.arguments("--batch", 1, model="dense:700,dense:700,dense", out="slow")
    shown = shown_until(lab.weir, slow, b" left")
    assert re.search(rb"\repoch +\d+ \[=[= ]*\] +\d+% .*rows/s .* left +[\d.]+ .iB", shown)
