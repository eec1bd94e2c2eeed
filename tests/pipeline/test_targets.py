"""Labels, counts, quantiles and rare classes, against scikit-learn and known truths."""

import numpy as np
import pandas as pd
import pytest
from pipeline.test_export import Exported, assert_gives_the_probabilities
from scipy.special import expit
from scipy.stats import norm
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegression, PoissonRegressor

EXACTLY = "--val", 0, "--batch", 512, "--epochs", 600, "--lr", 0.05, "--schedule", "cosine"
LABELS = ["red", "round"]


def inputs(rows, seed=0):
    random = np.random.default_rng(seed)
    return pd.DataFrame(random.normal(size=(rows, 2)), columns=["a", "b"]), random


def labelled(lab):
    x, random = inputs(512)
    table = x.assign(
        red=random.random(512) < expit(2 * x.a), round=random.random(512) < expit(x.b - 1)
    )
    lab.ingest(
        table.astype(dict.fromkeys(LABELS, int)), "--target", "red,round", "--task", "multilabel"
    )
    return x, table[LABELS]


def rare(rows, seed=0):
    x, random = inputs(rows, seed)
    return x.assign(y=np.where(random.random(rows) < expit(1.5 * x.a - 5), "fraud", "fine"))


def test_each_label_is_a_logistic_regression(lab):
    x, y = labelled(lab)
    lab.train(*EXACTLY, model="dense")
    predicted = lab.predict("data.csv", "--proba")
    p = predicted[[f"probability_{label}" for label in LABELS]].to_numpy()
    for i, label in enumerate(LABELS):
        expected = LogisticRegression(C=1e9, tol=1e-8).fit(x, y[label]).predict_proba(x)[:, 1]
        np.testing.assert_allclose(p[:, i], expected, atol=1e-3)
        assert list(predicted[f"prediction_{label}"]) == list(p[:, i] > 0.5)
    expected = {
        "loss": metrics.log_loss(y.to_numpy().ravel(), p.ravel()),
        "f1": metrics.f1_score(y, p > 0.5, average="macro"),
        "auc": metrics.roc_auc_score(y, p),
        "pr_auc": metrics.average_precision_score(y, p),
    }
    scores = lab.evaluate("data.csv")
    assert {name: scores[name] for name in expected} == pytest.approx(expected, 1e-5)
    assert_gives_the_probabilities(lab, x, "data.csv")


def test_labels_get_the_default_model_and_a_report(lab):
    labelled(lab)
    result = lab.train("--effort", "fast", "--metric", "f1", model=None)
    assert result["val_loss"] < 0.6
    lab.weir("report", "run")
    assert "round" in (lab.folder / "run/report.html").read_text()


def test_a_label_is_yes_or_no(lab):
    inputs(50)[0].assign(red=1, round=[0, 1] * 24 + [0, 2]).to_csv(
        lab.folder / "x.csv", index=False
    )
    flags = "--target", "red,round", "--task", "multilabel", "-o", "data"
    assert "'round'" in lab.weir.fails("ingest", "x.csv", *flags)


def test_the_poisson_loss_gives_poisson_regression(lab):
    x, random = inputs(512)
    y = random.poisson(np.exp(1 + 0.7 * x.a - 0.3 * x.b))
    lab.ingest(x.assign(y=y), "--target", "y", "--task", "regression")
    lab.train(*EXACTLY, "--loss", "poisson", model="dense")
    expected = PoissonRegressor(alpha=0, tol=1e-9).fit(x, y).predict(x)
    np.testing.assert_allclose(lab.predict("data.csv").prediction, expected, rtol=1e-3)
    np.testing.assert_allclose(Exported(lab)(x).y, expected, rtol=1e-3)


def test_the_poisson_loss_refuses_negative_targets(lab):
    lab.ingest(inputs(50)[0], "--target", "b")
    assert "0 or more" in lab.refused("--loss", "poisson", code=2)


@pytest.mark.parametrize("model", ["dense:32,silu,dense", None])
def test_quantiles_follow_the_noise(lab, model):
    x, random = inputs(6000)
    spread = 0.5 + expit(2 * x.b)
    table = x.assign(y=3 * x.a + spread * random.normal(size=6000))
    lab.ingest(table[:4000], "--target", "y")
    flags = (
        ("--epochs", 30, "--lr", 0.01, "--schedule", "cosine") if model else ("--effort", "fast")
    )
    lab.train("--quantiles", "0.1,0.5,0.9", *flags, model=model)
    test = table[4000:]
    test.to_csv(lab.folder / "test.csv", index=False)
    given = lab.predict("test.csv").iloc[:, -3:].to_numpy()
    truth = 3 * test[["a"]].to_numpy() + np.outer(spread[4000:], norm.ppf([0.1, 0.5, 0.9]))
    assert np.abs(given - truth).mean() < 0.15 and (np.diff(given) >= 0).all()
    covered = [each["coverage"] for each in lab.evaluate("test.csv")["quantiles"]]
    assert covered == pytest.approx((test[["y"]].to_numpy() <= given).mean(axis=0), abs=1e-3)
    np.testing.assert_allclose(Exported(lab)(test), given, atol=1e-4)


@pytest.mark.parametrize("least", [0, -1e-3])
def test_a_target_that_is_never_negative_is_not_predicted_so(lab, least):
    x, _ = inputs(300)
    lab.ingest(x.assign(y=np.maximum(x.a, least)), "--target", "y")
    lab.train(*EXACTLY, model="dense")
    predicted = lab.predict("data.csv").prediction
    line = np.polyval(np.polyfit(x.a, np.maximum(x.a, least), 1), x.a)
    assert predicted.min() == 0 if least == 0 else predicted.min() < -0.5
    np.testing.assert_allclose(predicted[line > 0.1], line[line > 0.1], atol=0.05)
    np.testing.assert_allclose(Exported(lab)(x).y, predicted, atol=1e-5)


@pytest.mark.parametrize("weights", ["balanced", "fraud=10"])
def test_class_weights_leave_the_probabilities_true(lab, weights):
    table = rare(20000)
    lab.ingest(table, "--target", "y")
    flags = "--batch", 500, "--epochs", 20, "--lr", 0.05, "--schedule", "cosine", "--val", 0
    lab.train(*flags, "--class-weight", weights, model="dense")
    predicted, share = lab.predict("data.csv", "--proba"), (table.y == "fraud").mean()
    assert predicted.probability_fraud.mean() == pytest.approx(share, rel=0.15)
    ratio = (1 - share) / share if weights == "balanced" else 10
    odds = ratio * predicted.probability_fraud / predicted.probability_fine
    assert ((odds > 1) == (predicted.prediction == "fraud"))[abs(odds - 1) > 1e-3].all()
    assert_gives_the_probabilities(lab, table, "data.csv")


def test_f1_gets_the_best_threshold_of_the_held_out_rows(lab):
    lab.ingest(rare(8000), "--target", "y")
    held_out = rare(3000, seed=1)
    lab.ingest(held_out, "--like", "data", name="val")
    flags = "--val-data", "val", "--metric", "f1", "--epochs", 5, "--lr", 0.02
    result = lab.train(*flags, model="dense")
    predicted, truth = lab.predict("val.csv", "--proba"), held_out.y == "fraud"
    precision, recall, _ = metrics.precision_recall_curve(truth, predicted.probability_fraud)
    best = np.max(2 * precision * recall / np.maximum(precision + recall, 1e-9))
    assert metrics.f1_score(truth, predicted.prediction == "fraud") == pytest.approx(best)
    assert best > 2 * metrics.f1_score(truth, predicted.probability_fraud > 0.5)
    assert result["val_f1"] < best  # The rows that chose the threshold do not also praise it.
    scores = lab.evaluate("val.csv")
    assert scores["f1"] == pytest.approx(best) and scores["threshold"] < 0.4


def test_calibration_is_scikit_learn_s(lab):
    table = lab.table("sold", rows=1000)
    lab.train("--epochs", 20, "--lr", 0.01)
    p = lab.predict("data.csv", "--proba").probability_yes
    actual, predicted = calibration_curve(table.sold == "yes", p, n_bins=10)
    scores = lab.evaluate("data.csv")
    bins = pd.DataFrame(scores["calibration"])
    np.testing.assert_allclose(bins[["actual", "predicted"]].T, [actual, predicted], atol=1e-6)
    gap = np.average(abs(actual - predicted), weights=bins.weight)
    assert scores["calibration_error"] == pytest.approx(gap, abs=1e-6)
    lab.weir("report", "run")
    assert "alibration" in (lab.folder / "run/report.html").read_text()
