"""Models on awkward columns: what they learn, predict and export."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from PIL import Image
from pipeline.test_export import Exported, assert_gives_the_probabilities

LINEAR = {"model": "dense"}
QUICKLY = "--lr", 0.03, "--epochs", 60, "--schedule", "cosine"


def ingest(lab, name="data", **columns):
    table = pd.DataFrame(columns)
    table.to_csv(lab.folder / f"{name}.csv", index=False)
    lab.weir("ingest", f"{name}.csv", "--target", "y", "-o", name, "--overwrite")
    return table


def predict(lab, **columns):
    """The predictions, and what was said."""
    pd.DataFrame(columns).to_csv(lab.folder / "new.csv", index=False)
    done = lab.weir("predict", "run", "new.csv", "--device", lab.device)
    return np.array(done.stdout.split()[1:], float), done.stderr


@pytest.fixture
def x():
    return np.random.default_rng(0).uniform(-2, 2, 400)


def test_a_column_of_1_or_blank_is_learnt(lab, x):
    ingest(lab, noise=x[::-1], ticked=np.where(x > 0, 1, np.nan), y=np.where(x > 0, 7.5, 2.5))
    lab.train(*QUICKLY, **LINEAR)
    assert predict(lab, noise=0, ticked=[1, None])[0] == pytest.approx([7.5, 2.5], abs=0.02)


@pytest.mark.parametrize(
    ("seen", "later"),
    [
        ([101325], 101000),
        ([0, 5.55e-17], 0.01),
        ([0, 1.8189894035458565e-12, -3.637978807091713e-12], 50),
        ([0.3, 0.30000004, 0.29999998], 0.4),
        ([7] * 399 + [70], 8000),
        (["only"], "another"),
    ],
)
def test_a_column_that_never_varied_is_ignored(lab, x, seen, later):
    ingest(lab, x=x, flat=np.resize(seen, len(x)), y=3 * x)
    lab.train(*QUICKLY, model="dense:16,relu,dense")
    predictions, said = predict(lab, x=1, flat=[seen[0], later])
    assert predictions[0] == predictions[1] == pytest.approx(3, abs=0.1)
    assert ("1 in 'flat' (ignored" in said) == (later != "another")


def test_a_typo_spoils_neither_training_nor_its_own_prediction(lab, x):
    ingest(lab, x=np.r_[83252, x[1:]], y=3 * x)
    said = lab.weir(*lab.arguments(*QUICKLY, "--split", "tail", **LINEAR)).stderr
    assert "1 cell of data lies far outside" in said and "1 in 'x'" in said
    predictions, said = predict(lab, x=[-1.5, 1, 83252, -1e30])
    assert predictions[:2] == pytest.approx([-4.5, 3], abs=0.4)
    assert 6 < predictions[2] < 18 and -18 < predictions[3] < -6
    assert "2 cells of new.csv lie far outside" in said
    assert "1 in 'x'" in lab.weir("eval", "run", "data.csv", "--device", lab.device).stderr
    assert lab.weir.json("predict", "run", "new.csv", "-o", "out.csv")["far_cells"] == 2
    result = json.loads((lab.folder / "run/run.json").read_text())["result"]
    assert result["far_cells"] == lab.evaluate("data")["far_cells"] == 1


def test_a_typo_in_the_target_is_not_learnt_but_is_scored(lab, x):
    table = ingest(lab, x=x, y=np.r_[1e6, 3 * x[1:]])
    said = lab.weir(*lab.arguments(*QUICKLY, "--split", "tail", **LINEAR)).stderr
    assert "1 training row as far out as 1e+06" in said
    predictions = lab.predict("data").prediction
    np.testing.assert_allclose(predictions, 3 * x, atol=0.1)
    rmse = np.sqrt(np.mean((predictions - table.y) ** 2))
    assert lab.evaluate("data")["rmse"] == pytest.approx(rmse, rel=1e-5)


def test_a_heavy_tailed_target_keeps_its_mean(lab):
    y = np.random.default_rng(0).lognormal(0, 2, 5000)
    ingest(lab, x=np.arange(5000) % 7 / 3, y=y)
    lab.train("--epochs", 1, "--val", 0, **LINEAR)
    targets = json.loads((lab.folder / "run/run.json").read_text())["scaling"]["targets"]
    assert targets["mean"] == pytest.approx([y.mean()]) and targets["high"] == [None]


def test_weekends_peaks_and_a_trend_carry_on_beyond_the_training_rows(lab):
    def riders(when):
        peaks = sum(np.exp(3 * np.cos((when.hour - at) * np.pi / 12) - 3) for at in (8, 18))
        return np.array(5 * peaks + 4 * (when.day_of_week >= 5) + (when - when[0]).days / 50)

    when = pd.date_range("2023-01-01", periods=24 * 77, freq="h")
    ingest(lab, when=when[: 24 * 70], y=riders(when)[: 24 * 70])
    lab.train("--lr", 0.03, "--epochs", 20, "--schedule", "cosine", **LINEAR)
    predictions, _ = predict(lab, when=when[24 * 70 :])
    np.testing.assert_allclose(predictions, riders(when)[24 * 70 :], atol=0.15)
    assert predict(lab, when=["2523-01-01 12:00"])[0] < 2 * riders(when).max()


def test_datasets_with_other_offsets_give_the_same_values(lab):
    seconds = np.random.default_rng(0).uniform(0, 60, (2, 200)).round(2)
    seconds[1] = seconds[1] / 2 + 29
    for name, each in zip(("data", "later"), seconds, strict=True):
        table = ingest(lab, name, at=1.6e9 + each, y=1.7e9 + 2 * each)
    result = lab.train(*QUICKLY[2:], "--lr", 0.2, "--val-data", "later", **LINEAR)
    assert result["val_rmse"] < 0.1
    for source in "later", "later.csv":
        np.testing.assert_allclose(lab.predict(source).prediction, table.y, rtol=0, atol=0.2)
    validation = json.loads((lab.folder / "run/run.json").read_text())["validation"]
    np.testing.assert_allclose(validation["actual"], table.y, rtol=0, atol=1e-4)
    lab.train("--init", "run", "--lr", 0, "--epochs", 1, data="later", out="tuned", **LINEAR)
    tuned = lab.predict("later", run="tuned").prediction
    np.testing.assert_allclose(tuned, table.y, rtol=0, atol=0.2)


def test_init_keeps_the_inputs_that_the_weights_expect(lab, x):
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.argsort(x) * 2, "D")
    ingest(lab, x=np.where(x > 1.8, np.nan, x), when=days, y=3 * x + (days.day_of_week == 6))
    lab.train(*QUICKLY, **LINEAR)
    ingest(lab, "few", x=x[:40] / 2, when=np.resize(days.sort_values()[200:203], 40), y=x[:40])
    lab.train("--init", "run", "--lr", 0, "--epochs", 1, data="few", out="tuned", **LINEAR)
    assert lab.weights("tuned")["dense_1.kernel"].shape == (2 + 1 + 7 + 4 + 6, 1)
    np.testing.assert_allclose(lab.predict("data", run="tuned"), lab.predict("data"), atol=1e-5)


def test_fine_tuning_sees_rows_that_have_drifted(lab, x):
    ingest(lab, x=x, y=3 * x)
    lab.train(*QUICKLY, **LINEAR)
    later = ingest(lab, "later", x=x + 20, y=3 * (x + 20))
    lab.train("--init", "run", "--epochs", 1, data="later", out="tuned", **LINEAR)
    np.testing.assert_allclose(lab.predict("later", run="tuned").prediction, later.y, rtol=0.01)


def test_images_that_were_prepared_otherwise_are_refused(lab):
    pixels = np.random.default_rng(0).integers(0, 256, (12, 6, 9, 3), np.uint8)
    for number, image in enumerate(pixels):
        (lab.folder / f"photos/{number % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(lab.folder / f"photos/{number % 2}/{number}.png")
    for name, fit in ("data", "crop"), ("padded", "pad"):
        lab.weir("ingest", "photos", "--size", 4, "--fit", fit, "-o", name)
    np.savez(lab.folder / "deep.npz", x=pixels[:, :4, :4] * np.uint16(16), y=np.arange(12) % 2)
    lab.weir("ingest", "deep.npz", "-o", "deep")
    lab.train("--epochs", 1, "--val", 0)
    for name, cause in ("padded", "--fit pad"), ("deep", "white of 4095"):
        for said in (
            lab.refused("--val-data", name, out="other"),
            lab.weir.fails("predict", "run", name),
            lab.weir.fails("eval", "run", name),
        ):
            assert cause in said and "--like" in said


@pytest.mark.parametrize("folds", [0, 2])
def test_the_manual_s_recipe_gives_what_predict_does(lab, monkeypatch, folds):
    random = np.random.default_rng(0)
    a, second = random.normal(size=300), random.uniform(0, 60, 300).round(2)
    table = ingest(
        lab,
        zip=random.choice(["01234", "00501", "90210"], 300),
        a=np.where(a > 1.5, np.nan, a),
        day=pd.Timestamp("1969-01-01") + pd.to_timedelta(random.integers(0, 900, 300), "D"),
        flat=4,
        at=pd.Timestamp("2024-02-01") + pd.to_timedelta(random.integers(0, 2e7, 300), "s"),
        clock=1.6e9 + second,
        y=1.7e9 + second + a,
    )
    if folds:
        lab.sweep("--folds", folds, "--epochs", 2, out="run")
    else:
        lab.train("--epochs", 2)
    table.loc[:3, "a"], table.loc[4, "flat"] = [1e30, -7, 4, 83252], 9
    table.loc[5, ["zip", "day", "at", "clock"]] = None
    table.loc[6, "day"] = pd.Timestamp("2100-03-01")
    table.to_csv(lab.folder / "new.csv", index=False)
    about = Exported(lab).about
    assert (about["inputs"][0]["type"], about["output"]["type"]) == ("float64", "float64")
    monkeypatch.chdir(lab.folder)
    scope = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/export.md").read_text(), re.S)[1], scope)
    expected = lab.predict("new.csv").prediction
    np.testing.assert_allclose(scope["result"].y, expected, rtol=0, atol=2e-5 * table.y.std())


def test_an_array_with_gaps_and_offsets_is_exported(lab):
    rows = np.random.default_rng(0).normal([0, 1.7e9, 0, 0], size=(200, 4))
    classes = (rows[:, 0] > 0).astype(int)
    rows[::9, 2] = np.nan
    np.savez(lab.folder / "data.npz", x=rows, y=classes)
    lab.weir("ingest", "data.npz", "-o", "data")
    lab.train("--epochs", 2)
    about = assert_gives_the_probabilities(lab, rows).about
    assert about["inputs"][0]["type"] == "float64"


@pytest.mark.parametrize("flags", [(), ("--resize", "3x20", "--augment", "crop:1")])
def test_a_signal_s_faint_channel_is_learnt_and_exported(lab, flags):
    classes = np.arange(200) % 2
    signals = np.random.default_rng(0).normal(size=(200, 40, 3))
    signals[:, :, 0] += 2 * classes[:, None]
    signals = signals * [1e-3, 1, 500] + [0, -20, 4000]
    np.savez(lab.folder / "data.npz", x=signals, y=classes)
    lab.weir("ingest", "data.npz", "-o", "data")
    result = lab.train("--epochs", 15, "--lr", 0.01, *flags, model="conv:4:3,relu,flatten,dense")
    assert result["val_accuracy"] == 1
    assert_gives_the_probabilities(lab, signals)
