"""--autoencoder: the input is the target."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from pipeline import images


def on_a_plane(rows, seed):
    """Nine columns that two numbers decide."""
    mixing = np.random.default_rng(0).normal(size=(2, 9))
    draw = np.random.default_rng(seed)
    x = draw.normal(size=(rows, 2)) @ mixing + 0.05 * draw.normal(size=(rows, 9))
    return pd.DataFrame(x * 10.0 ** (np.arange(9) % 3), columns=list("abcdefghi")).astype("f")


def test_the_error_and_the_loss_are_numpy_s(lab):
    pixels, _ = images.ingest(lab, (4, 5, 3), 30)
    result = lab.train(
        "--autoencoder", "--epochs", 3, "--split", "tail", model="dense:6,tanh,dense"
    )
    x, w = pixels.reshape(30, -1) / 255, lab.weights()
    code = np.tanh(x @ w["dense_1.kernel"] + w["dense_1.bias"])
    squares = ((code @ w["dense_2.kernel"] + w["dense_2.bias"] - x) ** 2).mean(1)
    np.testing.assert_allclose(lab.predict("data").reconstruction_error, squares**0.5, 1e-5)
    np.testing.assert_allclose(result["val_loss"], squares[-3:].mean(), 1e-5)
    np.testing.assert_allclose(lab.predict("data", "--features"), code, atol=1e-5)
    scores = lab.evaluate("data")
    np.testing.assert_allclose(scores["loss"], squares.mean(), 1e-5)
    assert scores["mistakes"][0]["row"] == squares.argmax() + 1
    lab.weir("export", "run", "-o", "model.onnx")
    session = onnxruntime.InferenceSession(lab.folder / "model.onnx")
    (errors,) = session.run(None, {session.get_inputs()[0].name: pixels.astype(np.float32)})
    np.testing.assert_allclose(errors.ravel(), squares**0.5, 1e-5)


def test_the_default_finds_odd_rows_of_a_table_without_a_target(lab):
    lab.ingest(on_a_plane(1000, 1))
    lab.train("--autoencoder", model=None)
    new = on_a_plane(200, 2)
    new.loc[:19, "c"] = new.c.to_numpy()[20:40]  # Each value is usual, but not in that row.
    new.to_csv(lab.folder / "new.csv", index=False)
    errors = lab.predict("new.csv").reconstruction_error
    assert roc_auc_score(new.index < 20, errors) > 0.85
    lab.weir("ingest", "new.csv", "--like", "run", "-o", "new")
    np.testing.assert_array_equal(lab.predict("new").reconstruction_error, errors)
    lab.train("--init", "run", "--autoencoder", "--epochs", 1, model=None, data="new", out="more")
    assert "is an autoencoder" in lab.weir.fails("explain", "run", "new.csv", code=2)


def test_the_default_for_images_with_folds(lab):
    images.ingest(lab, (18, 22, 3), 30)
    lab.sweep("--autoencoder", "--folds", 2, "--epochs", 8, model=None)
    errors = lab.predict("data", run="study").reconstruction_error
    assert errors.between(0.1, 0.35).all()  # The noise alone has a deviation of 0.22.
    lab.weir("report", "study", "-o", "report.html")
    assert "The largest errors" in (lab.folder / "report.html").read_text()


@pytest.mark.parametrize(
    ("flags", "model", "words"),
    [
        (["--autoencoder"], "dense:3", "its input's 4x5x3"),
        ([], "autoencoder", "needs --autoencoder"),
        (["--autoencoder"], "convnet", "gives its input again"),
    ],
)
def test_a_model_that_does_not_suit_is_refused(lab, flags, model, words):
    images.ingest(lab, (4, 5, 3), 30)
    assert words in lab.refused(*flags, model=model, code=2)


def test_it_is_not_written_for_keras(lab):
    images.ingest(lab, (4, 5, 3), 30)
    lab.train("--autoencoder", "--epochs", 1, model=None)
    assert "export it as ONNX" in lab.weir.fails("export", "run", "-o", "out.keras")
