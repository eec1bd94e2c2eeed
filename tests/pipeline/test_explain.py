"""`weir explain`, against models whose importances and effects are known."""

import html

import numpy as np
import pandas as pd
import pytest

LEVELS = {"<b>low</b>": -1, "mid": 0, "high": 1}


def linear(lab, rows=1000):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(rows, 3)) * [10, 1, 1], columns=["a", "b", "idle"])
    table["grade"] = random.choice(list(LEVELS), rows)
    parts = {"a": 0.3 * table.a, "grade": 2 * table.grade.map(LEVELS), "b": -table.b}
    lab.ingest(table.assign(y=sum(parts.values())), "--target", "y")
    lab.train("--epochs", 100, "--lr", 0.03, "--schedule", "cosine", "--val", 0, model="dense")
    return table, parts


def test_importances_and_effects_of_a_linear_model(lab):
    """Shuffling a term of an exact model adds twice its variance to the squared error."""
    table, parts = linear(lab)
    told = lab.weir.json("explain", "run", "data.csv")
    assert told["metric"] == "rmse"
    columns = {each["name"]: each for each in told["columns"]}
    assert list(columns) == [*parts, "idle"]
    for name, part in parts.items():
        assert columns[name]["importance"] == pytest.approx(np.sqrt(2 * part.var()), rel=0.03)
    assert abs(columns["idle"]["importance"]) < 1e-3
    effects = {each["name"]: each for each in told["effects"]}
    mean = sum(parts.values()).mean()
    expected = mean + 0.3 * (np.array(effects["a"]["values"]) - table.a.mean())
    np.testing.assert_allclose(np.ravel(effects["a"]["predictions"]), expected, atol=0.01)
    expected = [mean - parts["grade"].mean() + 2 * LEVELS[v] for v in effects["grade"]["values"]]
    np.testing.assert_allclose(np.ravel(effects["grade"]["predictions"]), expected, atol=0.01)
    assert told == lab.weir.json("explain", "run", "data")


def test_the_report_draws_it_and_names_stay_text(lab):
    linear(lab, rows=100)
    assert "<b>low</b>" in lab.weir("explain", "run", "data.csv").stdout
    lab.weir("report", "run")
    page = (lab.folder / "run/report.html").read_text()
    assert "<b>low" in html.unescape(page) and "<b>low" not in page


def test_a_study_of_classes_is_explained(lab):
    lab.table("size", rows=600, change=lambda table: table.assign(idle=np.arange(600) % 7))
    lab.sweep("--vary", "lr=0.01,0.02", "--folds", 2, "--epochs", 30)
    assert lab.weir.json("explain", "study", "data.csv")["columns"][-1]["name"] == "idle"


def test_it_needs_targets(lab):
    table, _ = linear(lab, rows=100)
    table.to_csv(lab.folder / "new.csv", index=False)
    assert "'y'" in lab.weir.fails("explain", "run", "new.csv")


def test_it_needs_columns(lab):
    np.save(lab.folder / "x.npy", np.random.default_rng(0).random((20, 4, 4, 1), np.float32))
    np.save(lab.folder / "y.npy", np.arange(20) % 2)
    lab.weir("ingest", "x.npy", "--labels", "y.npy", "-o", "data")
    lab.train("--epochs", 1)
    assert "a table" in lab.weir.fails("explain", "run", "data", code=2)
