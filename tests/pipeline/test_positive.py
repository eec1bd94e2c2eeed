"""Of two classes, which one F1 is of."""

import numpy as np
import pandas as pd
import pytest
from pipeline.seals import change_json
from sklearn.metrics import f1_score

FLAGS = ("--epochs", 5, "--lr", 0.02)


def frauds(lab, name="data", seed=0, share=0.05):
    """`fraud` sorts first, and is the rarer below a share of a half."""
    x, noise = np.random.default_rng(seed).normal(size=(2, 1000))
    risk = x + 0.3 * noise
    table = pd.DataFrame(
        {"x": x, "y": np.where(risk > np.quantile(risk, 1 - share), "fraud", "ok")}
    )
    table.to_csv(lab.folder / f"{name}.csv", index=False)
    lab.weir("ingest", f"{name}.csv", "--target", "y", "-o", name)
    return table["y"]


@pytest.mark.parametrize(
    ("share", "flags", "positive"),
    [(0.05, (), "fraud"), (0.95, (), "ok"), (0.5, (), "ok"), (0.05, ("--positive", "ok"), "ok")],
)
def test_train_and_eval_score_the_same_class(lab, share, flags, positive):
    frauds(lab, share=share)
    truth = frauds(lab, "held", seed=1, share=0.3)
    result = lab.train(*FLAGS, *flags, "--val-data", "held")
    expected = f1_score(truth, lab.predict("held")["prediction"], pos_label=positive)
    evaluation = lab.evaluate("held")
    assert result["val_f1"] == evaluation["f1"] == pytest.approx(expected)
    assert result["positive"] == evaluation["positive"] == positive
    for words in ("eval", "run", "held"), ("report", "run", "-o", "-"):
        assert f"The positive class is {positive}." in lab.weir(*words).stdout


def test_a_model_that_catches_nothing_does_not_win_a_sweep(lab):
    frauds(lab)
    flags = ("--vary", "class-weight=fraud=0,none", "--metric", "f1", "--folds", 3, *FLAGS)
    summary = lab.sweep(*flags)
    assert (summary["positive"], summary["best"]["trial"]) == ("fraud", 1)
    assert lab.trials()["val_f1"][0] < 0.2
    assert "Positive class: fraud" in lab.weir(*lab.sweeping(*flags)).stdout
    assert lab.evaluate("data", run="study")["positive"] == "fraud"
    assert "--positive ok" in lab.sweep(*FLAGS, "--positive", "ok", out="other")["best"]["command"]


def test_a_run_that_names_none_has_the_class_that_sorts_last(lab):
    frauds(lab)
    assert "positive class  fraud" in lab.weir(*lab.arguments(*FLAGS)).stdout
    change_json(lab.folder / "run/run.json", lambda run: run["settings"].pop("positive"))
    assert lab.evaluate("data")["positive"] == "ok"


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("sold", "takes the class 'no' or 'yes', not 'maybe'"),
        ("size", "is for two classes"),
        ("price", "is for two classes"),
    ],
)
def test_what_is_refused(lab, target, message):
    lab.table(target)
    assert message in lab.refused("--positive", "maybe", code=2)
