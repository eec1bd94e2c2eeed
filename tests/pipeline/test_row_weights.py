"""`--weight COL`: in the loss, in the scores and nowhere else."""

import numpy as np
import pandas as pd
import pytest
from pipeline.conftest import make_table
from sklearn import metrics
from sklearn.linear_model import LinearRegression

WEIGHTED = "--target", "y", "--weight", "w"


def two_lines(rows=256):
    """Heavy rows lie on one line and light rows on another."""
    random = np.random.default_rng(0)
    x, w = random.normal(size=rows), random.choice([0, 0.5, 9], rows)
    return pd.DataFrame({"x": x, "w": w, "y": np.where(w > 1, 2 * x + 1, -3 * x)})


@pytest.mark.parametrize("members", [1, 3])
def test_a_linear_model_reaches_weighted_least_squares(lab, members):
    table = two_lines()
    lab.ingest(table, *WEIGHTED)
    flags = "--val", 0, "--batch", 256, "--epochs", 300, "--optimizer", "sgd", "--lr", 0.2
    lab.train(*flags, "--members", members, model="dense")
    table[["x"]].to_csv(lab.folder / "new.csv", index=False)
    expected = LinearRegression().fit(table[["x"]], table.y, table.w).predict(table[["x"]])
    np.testing.assert_allclose(lab.predict("new.csv").prediction, expected, atol=1e-3)


def test_scores_of_numbers_are_weighted(lab):
    table = two_lines()
    lab.ingest(table, *WEIGHTED)
    result = lab.train("--epochs", 3, "--split", "tail", "--val", 0.25)
    predicted = lab.predict("data.csv").prediction
    for source in "data", "data.csv":
        scores = lab.evaluate(source)
        assert scores["weighted"]
        assert scores["mae"] == pytest.approx(
            metrics.mean_absolute_error(table.y, predicted, sample_weight=table.w), 1e-5
        )
    tail = table[192:]
    assert result["val_rmse"] == pytest.approx(
        metrics.root_mean_squared_error(tail.y, predicted[192:], sample_weight=tail.w), 1e-5
    )


def test_scores_of_classes_are_weighted(lab):
    table = make_table(400).drop(columns=["price", "size"]).rename(columns={"sold": "y"})
    table["w"] = w = np.random.default_rng(0).exponential(size=400)
    lab.ingest(table, *WEIGHTED)
    lab.train("--epochs", 20, "--lr", 0.01)
    truth, p = table.y == "yes", lab.predict("data.csv", "--proba").probability_yes
    expected = {
        "loss": metrics.log_loss(truth, p, sample_weight=w),
        "accuracy": metrics.accuracy_score(truth, p > 0.5, sample_weight=w),
        "f1": metrics.f1_score(truth, p > 0.5, sample_weight=w),
        "auc": metrics.roc_auc_score(truth, p, sample_weight=w),
        "pr_auc": metrics.average_precision_score(truth, p, sample_weight=w),
        "brier": metrics.brier_score_loss(truth, p, sample_weight=w),
    }
    scores = lab.evaluate("data.csv")
    assert {name: scores[name] for name in expected} == pytest.approx(expected, 1e-5)


def test_the_weights_unit_does_not_matter(lab):
    table = two_lines()
    for name, factor in ("run", 1), ("scaled", 1024):
        lab.ingest(table.assign(w=table.w * factor), *WEIGHTED)
        lab.train("--epochs", 3, "--optimizer", "sgd", out=name)
    assert lab.model_bytes() == lab.model_bytes("scaled")


@pytest.mark.parametrize("cell", [-1, np.nan, "heavy", np.inf])
def test_a_bad_weight_is_named(lab, cell):
    table = two_lines().astype({"w": object})
    table.loc[7, "w"] = cell
    table.to_csv(lab.folder / "data.csv", index=False)
    message = lab.weir.fails("ingest", "data.csv", *WEIGHTED, "-o", "data")
    assert "'w'" in message and ("row 8" in message or "line 9" in message)


def test_weights_that_are_all_zero_are_refused(lab):
    lab.ingest(two_lines().assign(w=0), *WEIGHTED)
    assert "weight" in lab.refused()


def test_appended_rows_keep_their_weights(lab):
    table = two_lines()
    lab.ingest(table[:100], *WEIGHTED)
    table[100:].to_csv(lab.folder / "more.csv", index=False)
    lab.weir("ingest", "more.csv", "--append", "-o", "data")
    lab.train("--epochs", 1)
    predicted = lab.predict("data").prediction
    assert lab.evaluate("data")["mae"] == pytest.approx(
        metrics.mean_absolute_error(table.y, predicted, sample_weight=table.w), 1e-5
    )
