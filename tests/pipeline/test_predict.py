"""`weir predict` against NumPy, and `weir eval` against scikit-learn."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from pipeline import reference

MODEL = "dense:16,relu,batchnorm,dropout:0.2,dense"


def outputs_by_numpy(lab, table, target):
    x, _ = reference.prepare(table, target, len(table))
    return reference.Network(MODEL, lab.weights(), seed=0)(x)


def test_a_regression_predicts_in_the_target_s_units(lab):
    table = lab.table("price", rows=12000)
    lab.train("--val", 0, "--epochs", 1, model=MODEL)
    outputs = outputs_by_numpy(lab, table, "price")[:, 0]
    expected = outputs * table.price.std(ddof=0) + table.price.mean()
    for source in ("data.csv", "data"):
        np.testing.assert_allclose(lab.predict(source).prediction, expected, atol=0.05)


def test_classes_come_with_their_probabilities(lab):
    table = lab.table("size")
    lab.train("--val", 0, model=MODEL)
    expected = reference.softmax(outputs_by_numpy(lab, table, "size"))
    predicted = lab.predict("data.csv", "--proba")
    names = ["large", "medium", "small"]
    assert list(predicted) == ["prediction", *(f"probability_{name}" for name in names)]
    np.testing.assert_allclose(predicted.iloc[:, 1:], expected, atol=1e-5)
    assert list(predicted.prediction) == [names[at] for at in expected.argmax(1)]


def test_several_targets_each_get_a_column(lab):
    table = lab.table("price")
    lab.weir("ingest", "data.csv", "--target", "price,b", "-o", "two")
    lab.train("--val", 0, data="two")
    predicted = lab.predict("data.csv")
    assert sorted(predicted) == ["prediction_b", "prediction_price"]
    scores = {target["name"]: target["rmse"] for target in lab.evaluate("data.csv")["targets"]}
    for name in ("price", "b"):
        expected = metrics.root_mean_squared_error(table[name], predicted[f"prediction_{name}"])
        assert scores[name] == pytest.approx(expected, rel=1e-4)


def test_reordered_and_extra_columns_and_no_target_change_nothing(lab):
    table = lab.table("price")
    lab.train()
    other = table.drop(columns="price").assign(note="x")
    other[other.columns[::-1]].to_csv(lab.folder / "other.csv", index=False)
    assert lab.predict("other.csv").equals(lab.predict("data.csv"))


def test_an_unseen_category_counts_as_missing(lab):
    table = lab.table("price")
    lab.train()
    table.assign(colour="violet").to_csv(lab.folder / "unseen.csv", index=False)
    table.assign(colour=None).to_csv(lab.folder / "missing.csv", index=False)
    assert lab.predict("unseen.csv").equals(lab.predict("missing.csv"))


def test_rows_of_empty_cells_do_not_go_unnoticed(lab):
    lab.table("price")
    lab.train("--epochs", 1)
    rows = b'a,b,colour,c\n,,,\n1,2,red,3\n\n  \n"",,,\nNA,,,\n'
    done = lab.weir("predict", "run", "-", stdin=rows)
    assert len(done.stdout.splitlines()) == 3 and "2 rows of empty cells" in done.stderr


def test_a_refused_input_prints_nothing_and_replaces_nothing(lab):
    table = lab.table("price")
    lab.train()
    table.drop(columns="b").to_csv(lab.folder / "narrow.csv", index=False)
    done = lab.weir("predict", "run", "narrow.csv", code=1)
    assert "'b'" in done.stderr and not done.stdout
    (lab.folder / "out.csv").write_text("earlier")
    lab.weir.fails("predict", "run", "narrow.csv", "-o", "out.csv")
    assert (lab.folder / "out.csv").read_text() == "earlier"
    assert "replace the input" in lab.weir.fails(
        "predict", "run", "data.csv", "-o", "data.csv", code=2
    )
    assert "--proba is for classes" in lab.weir.fails("predict", "run", "data", "--proba", code=2)
    assert "not a run" in lab.weir.fails("predict", "data", "data")


def test_text_cannot_become_a_formula(lab):
    table = lab.table("sold", change=lambda table: table.replace({"yes": "=1+1", "no": "@no"}))
    lab.train()
    ids = ["007", "-5", "+1.5", "=cmd|x", "-2+3", 'say "a,b"', "two\nlines", "東京"]
    ids += ["－5", "＝1+1", "＠a", "＋a", "－a", "\t=1"]
    table[: len(ids)].assign(**{"=id": ids}).to_csv(lab.folder / "ids.csv", index=False)
    text = lab.weir("predict", "run", "ids.csv", "--keep", "=id").stdout
    heading, *rows = csv.reader(io.StringIO(text))
    assert heading == ["'=id", "prediction"]
    assert [row[0] for row in rows] == [
        *ids[:3],
        "'=cmd|x",
        "'-2+3",
        *ids[5:9],
        *("'" + text for text in ids[9:]),
    ]
    assert {row[1] for row in rows} <= {"'=1+1", "'@no"}


def test_titanic_becomes_a_submission_file(lab, data):
    titanic = data / "tables/titanic-train.csv"
    lab.weir("ingest", titanic, "--target", "Survived", "-o", "data")
    lab.train("--epochs", 40)
    table = pd.read_csv(titanic)
    table.drop(columns="Survived").to_csv(lab.folder / "test.csv", index=False)
    submission = lab.predict("test.csv", "--keep", "PassengerId", "--name", "Survived")
    assert list(submission) == ["PassengerId", "Survived"]
    assert submission.PassengerId.equals(table.PassengerId)
    assert (submission.Survived == table.Survived).mean() > 0.8


@pytest.mark.parametrize("target", ["sold", "size"])
def test_class_scores_equal_scikit_learn_s(lab, target):
    trained_on = lab.table(target)[target]
    truth = lab.table(target, rows=500, seed=1, name="held")[target]
    lab.train("--val", 0)
    predicted, scores = lab.predict("held.csv", "--proba"), lab.evaluate("held.csv")
    guess, shares = predicted.prediction, predicted.iloc[:, 1:].to_numpy()
    shares = shares / shares.sum(1, keepdims=True)
    binary = target == "sold"
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(truth, guess))
    assert scores["loss"] == pytest.approx(metrics.log_loss(truth, shares), rel=1e-5)
    auc = metrics.roc_auc_score(truth, shares[:, 1] if binary else shares, multi_class="ovr")
    assert scores["auc"] == pytest.approx(auc)
    each_f1 = metrics.f1_score(truth, guess, average=None)
    assert scores["f1"] == pytest.approx(each_f1[1] if binary else each_f1.mean())
    recalls = metrics.recall_score(truth, guess, average=None)
    assert [entry["recall"] for entry in scores["classes"]] == pytest.approx(list(recalls))

    priors = trained_on.value_counts(normalize=True).sort_index()
    baseline = scores["baseline"]
    assert baseline["accuracy"] == pytest.approx((truth == priors.idxmax()).mean())
    assert baseline["loss"] == pytest.approx(-np.log(priors[truth]).mean(), rel=1e-5)
    assert baseline["auc"] == 0.5
    assert lab.evaluate("held") == scores


def test_regression_scores_equal_scikit_learn_s(lab):
    mean = lab.table("price").price.mean()
    truth = lab.table("price", seed=1, name="held").price
    lab.train("--val", 0)
    scores = lab.evaluate("held.csv")
    guesses = (lab.predict("held.csv").prediction, np.full(len(truth), mean))
    for ours, guess in zip((scores, scores["baseline"]), guesses, strict=True):
        assert ours["rmse"] == pytest.approx(
            metrics.root_mean_squared_error(truth, guess), rel=1e-5
        )
        assert ours["mae"] == pytest.approx(metrics.mean_absolute_error(truth, guess), rel=1e-5)
        assert ours["r2"] == pytest.approx(metrics.r2_score(truth, guess), abs=1e-5)


def test_rows_of_an_unknown_class_are_counted_and_not_scored(lab):
    table = lab.table("size")
    lab.train()
    table.replace("large", "huge").to_csv(lab.folder / "novel.csv", index=False)
    scores = lab.evaluate("novel.csv")
    assert scores["unscored_rows"] == (table["size"] == "large").sum()
    assert scores["rows"] + scores["unscored_rows"] == len(table)


def test_skip_bad_is_refused_for_a_dataset(lab):
    lab.table("price")
    lab.train("--epochs", 1)
    for command in "predict", "eval":
        assert "--skip-bad" in lab.weir.fails(command, "run", "data", "--skip-bad", code=2)
