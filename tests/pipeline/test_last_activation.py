"""A last activation: in the targets' own units, or as Keras' sigmoid on classes."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pipeline.test_export import Exported

from pipeline import images, reference

FORMAT_1 = Path(__file__).parents[1] / "formats/1"
TRAINING = ("--epochs", 40, "--lr", 0.01)


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def ingest(lab, target_of, rows=400):
    a, b = np.random.default_rng(0).uniform(-2, 2, (2, rows))
    table = pd.DataFrame({"a": a, "b": b, "y": target_of(a - b)})
    table.to_csv(lab.folder / "data.csv", index=False)
    lab.weir("ingest", "data.csv", "--target", "y", "-o", "data")
    return table


@pytest.mark.parametrize(
    ("ending", "target_of", "least", "most"),
    [
        ("sigmoid", sigmoid, 0, 1),
        ("sigmoid,flatten", lambda z: sigmoid(z / 2 - 6), 0, 1),
        ("tanh", lambda z: np.tanh(z / 2 + 0.5), -1, 1),
        ("relu", lambda z: 5e4 * np.maximum(z, 0), 0, np.inf),
        ("relu", lambda z: 290 + 3 * z, 0, np.inf),
        ("leakyrelu", lambda z: 700 * np.maximum(z, 0.3 * z) - 1e-3, -np.inf, np.inf),
        ("gelu", lambda z: 900 + 200 * z, 0, np.inf),
    ],
)
def test_a_last_activation_works_in_the_target_s_units(lab, ending, target_of, least, most):
    table = ingest(lab, target_of)
    lab.train(*TRAINING, model=f"dense:16,tanh,dense,{ending}")
    predicted = lab.predict("data.csv").prediction
    assert np.sqrt(np.mean((predicted - table.y) ** 2)) < 0.1 * table.y.std()
    assert predicted.between(least, most).all()
    np.testing.assert_allclose(
        Exported(lab)(table).iloc[:, 0], predicted, atol=1e-5 * table.y.max()
    )


def test_a_last_relu_learns_from_every_seed(lab):
    """One input of one sign, so that half of all random starts are flat for every row."""
    level = np.linspace(1, 255, 64).astype(np.uint8)
    np.savez(lab.folder / "data.npz", x=level.reshape(-1, 1, 1, 1), y=level * 2.5)
    lab.weir("ingest", "data.npz", "--task", "regression", "-o", "data")
    for seed in range(4):
        flags = ("--seed", seed, "--lr", 0.05, "--epochs", 80, "--overwrite")
        assert lab.train(*flags, model="dense,relu")["val_rmse"] < 0.02 * 2.5 * level.std()


@pytest.mark.parametrize(
    ("ending", "target_of", "reach"),
    [
        ("sigmoid", lambda z: 100 * sigmoid(z), "from 0 to 1"),
        ("sigmoid", np.tanh, "from 0 to 1"),
        ("tanh", lambda z: z, "from -1 to 1"),
        ("relu", lambda z: z + 2, "of 0 or more"),
    ],
)
def test_targets_out_of_reach_are_refused(lab, ending, target_of, reach):
    table = ingest(lab, target_of)
    message = lab.refused(model=f"dense,{ending}", code=2)
    assert reach in message and f"'y' runs from {np.float32(table.y.min()):.7g}" in message


def test_a_relu_is_refused_on_targets_whose_distance_from_zero_would_hide_them(lab):
    ingest(lab, lambda z: 1.7e9 + 10 * z)
    assert "targets that come near 0" in lab.refused(model="dense,relu", code=2)


def two_classes(lab):
    """Pixels, which reach the model as they are but for their scale."""
    labels = np.arange(40) % 2
    noise = np.random.default_rng(0).integers(0, 100, (40, 2, 2, 1))
    pixels = (noise + 150 * labels[:, None, None, None]).astype(np.uint8)
    np.savez(lab.folder / "data.npz", x=pixels, y=labels)
    lab.weir("ingest", "data.npz", "-o", "data")
    return pixels, labels


@pytest.mark.parametrize("model", ["dense:1,sigmoid", "dense,sigmoid", "conv:1:2,sigmoid"])
def test_a_sigmoid_on_two_classes_is_logistic_regression(lab, model):
    pixels, y = two_classes(lab)
    flags = ("--val", 0, "--batch", 40, "--optimizer", "sgd", "--class-weight", "0=0.5,1=2")
    bias, kernel = (
        values.astype(np.float64).ravel()
        for _, values in sorted(reference.first_weights(lab, model, *flags).items())
    )
    lab.train(*flags, "--lr", 2, "--epochs", 200, model=model)
    x, weights, losses = pixels.reshape(40, 4) / 255, np.where(y, 2, 0.5), []
    for _ in range(200):
        p = sigmoid(x @ kernel + bias)
        losses.append(-np.mean(weights * np.log(np.where(y, p, 1 - p))))
        slopes = weights * (p - y) / 40
        kernel, bias = kernel - 2 * x.T @ slopes, bias - 2 * slopes.sum()
    np.testing.assert_allclose(lab.history().loss, losses, rtol=1e-4)

    p = sigmoid(x @ kernel + bias)
    assert p.min() < 0.01 and p.max() > 0.99
    p = sigmoid(x @ kernel + bias - np.log(2 / 0.5))  # The odds are freed of the class weights.
    expected = np.stack([1 - p, p], 1)
    np.testing.assert_allclose(lab.predict("data", "--proba").iloc[:, -2:], expected, atol=1e-5)
    np.testing.assert_allclose(Exported(lab)(pixels), expected, atol=1e-5)
    loss = -np.log(expected[np.arange(40), y]).mean()
    assert lab.evaluate("data")["loss"] == pytest.approx(loss, rel=1e-4)


def test_a_sigmoid_s_folds_are_averaged_and_exported(lab):
    pixels, y = two_classes(lab)
    lab.sweep("--folds", 2, "--lr", 0.5, "--epochs", 60, model="dense:1,sigmoid")
    shares = lab.predict("data", "--proba", run="study").iloc[:, -2:]
    np.testing.assert_allclose(shares.iloc[:, 1], y, atol=0.1)
    np.testing.assert_allclose(Exported(lab, "study")(pixels), shares, atol=1e-5)


def test_a_sigmoid_on_a_logit_for_each_class_leaves_them_to_the_loss(lab):
    images.ingest(lab, (2, 2, 1))
    lab.train("--epochs", 3, model="dense,sigmoid")
    lab.train("--epochs", 3, model="dense", out="plain")
    assert lab.predict("data", "--proba").equals(lab.predict("data", "--proba", run="plain"))


@pytest.mark.parametrize("ending", ["tanh", "relu", "tanh,sigmoid", "sigmoid,dropout:0.1"])
def test_an_activation_that_would_bound_the_logits_is_refused(lab, ending):
    two_classes(lab)
    assert "would bound the logits" in lab.refused(model=f"dense,{ending}", code=2)


def test_a_head_is_not_kept_under_another_activation(lab):
    ingest(lab, lambda z: 10 + z)
    lab.train("--epochs", 1, out="earlier")
    arguments = lab.arguments("--init", "earlier", "--epochs", 1, model="dense:16,relu,dense,relu")
    assert "last layer starts anew" in lab.weir(*arguments).stderr


def test_a_format_1_run_keeps_its_sigmoid_on_standardised_targets(lab):
    shutil.copytree(FORMAT_1, lab.folder, dirs_exist_ok=True)
    model, table = "dense,sigmoid", pd.read_csv(FORMAT_1 / "table.csv")
    scaling = json.loads((lab.folder / "sigmoid/run.json").read_text())["scaling"]
    x = np.column_stack([table.a, pd.get_dummies(table.shade)]).astype(np.float64)
    x = np.nan_to_num((x - scaling["inputs"]["mean"]) / scaling["inputs"]["std"])
    for epochs in (2, 3):
        result = lab.train("--epochs", epochs, model=model, data="table", out="sigmoid")
        assert result["epochs"] == epochs
        y = reference.Network(model, lab.weights("sigmoid"), 0)(x)[:, 0]
        expected = y * scaling["targets"]["std"] + scaling["targets"]["mean"]
        np.testing.assert_allclose(
            lab.predict("table.csv", run="sigmoid").prediction, expected, 1e-5
        )
