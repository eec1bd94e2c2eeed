"""What each released format wrote opens whole, and can be carried on with.

The expected values are worked out here from the table and the stored tensors.
"""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file


@pytest.fixture(params=["1"])
def table(request, weir):
    """Copies a format's fixtures into the test's folder."""
    shutil.copytree(Path(__file__).parent / request.param, weir.folder, dirs_exist_ok=True)
    return pd.read_csv(weir.folder / "table.csv")


def forward(run, table):
    scaling, weights = (
        json.loads((run / "run.json").read_text())["scaling"],
        load_file(run / "model.safetensors"),
    )
    x = np.column_stack([table["a"], pd.get_dummies(table["shade"])]).astype(float)
    x = np.nan_to_num((x - scaling["inputs"]["mean"]) / scaling["inputs"]["std"])
    x = x @ weights["dense_1.kernel"] + weights["dense_1.bias"]
    if "dense_2.kernel" in weights:
        gamma, beta, mean, variance = (
            weights[f"batchnorm_1.{name}"]
            for name in ("gamma", "beta", "moving_mean", "moving_variance")
        )
        x = (np.maximum(x, 0) - mean) / np.sqrt(variance + 1e-3) * gamma + beta
        x = x @ weights["dense_2.kernel"] + weights["dense_2.bias"]
    return x[:, 0] * scaling["targets"]["std"] + scaling["targets"]["mean"]


def predictions(weir, *words):
    return pd.read_csv(io.StringIO(weir("predict", *words).stdout))["prediction"]


def test_the_dataset(weir, table):
    summary = weir.json("inspect", "table", "--verify", "--head", 200)
    assert len(summary["shards"]) > 1
    pd.testing.assert_frame_equal(
        pd.DataFrame([row["cells"] for row in summary["head"]], columns=table.columns), table
    )
    table[:5].to_csv(weir.folder / "more.csv", index=False)
    assert weir.json("ingest", "more.csv", "--append", "-o", "table")["rows"] == 205


def test_the_images(weir, table):
    summary = weir.json("inspect", "images", "--verify")
    assert (summary["shape"], summary["dtype"], summary["scale"]) == ([1, 1, 3], "uint8", 1 / 255)
    assert summary["head"] == [
        {"file": f"class{n % 2}/{n}.bmp", "first_values": [16, 8, n], "cells": [f"class{n % 2}"]}
        for n in (2, 1, 3)
    ]


def test_the_run(weir, table):
    expected = forward(weir.folder / "run", table)
    for source in ("table", "table.csv"):
        np.testing.assert_allclose(predictions(weir, "run", source), expected, 1e-5)
    assert "<svg" in weir("report", "run", "-o", "/dev/stdout").stdout
    history = (weir.folder / "run/history.csv").read_text()
    done = weir(
        "train", "table", "--model", "dense:3,relu,batchnorm,dense", "--epochs", 3, "-o", "run"
    )
    assert "after 2 epochs" in done.stderr
    assert (weir.folder / "run/history.csv").read_text().startswith(f"{history}3,")


def test_the_study(weir, table):
    folds = [forward(weir.folder / f"study/best/fold-{fold}", table) for fold in range(2)]
    np.testing.assert_allclose(predictions(weir, "study", "table"), np.mean(folds, axis=0), 1e-5)
    assert "<svg" in weir("report", "study", "-o", "/dev/stdout").stdout
    trials = (weir.folder / "study/trials.csv").read_text()
    flags = ("--model", "dense", "--vary", "lr=log:0.01:0.1", "--folds", 2, "--epochs", 2)
    done = weir("sweep", "table", *flags, "--trials", 3, "-o", "study")
    assert "2 of the 3 trials are already finished" in done.stderr
    assert (weir.folder / "study/trials.csv").read_text().startswith(f"{trials}2,")
