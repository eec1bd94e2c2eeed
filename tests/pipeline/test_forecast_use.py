"""Using a forecast's run: predict, eval, the report and a study's folds."""

import io
import json
import re
import subprocess

import numpy as np
import pandas as pd
import pytest

from pipeline import series

LOOKBACK, HORIZON = 12, 4
COLUMNS = [f"prediction_{ahead}" for ahead in range(1, HORIZON + 1)]


def train(lab, *flags, model="dense:8,tanh,dense", lookback=LOOKBACK, **keywords):
    window = ("--lookback", lookback, "--horizon", HORIZON)
    return lab.train(*window, "--epochs", 2, *flags, model=model, **keywords)


def written(lab, table, name="input.csv"):
    table.to_csv(lab.folder / name, index=False)
    return name


def predict(lab, table, *flags, **keywords):
    return lab.predict(written(lab, table), *flags, **keywords).set_axis(table.index)


def ahead_of(values):
    """(steps, horizon): what came after each step."""
    return np.stack([pd.Series(values).shift(-ahead) for ahead in range(1, HORIZON + 1)], axis=1)


def with_gaps(table):
    table = table.drop(index=[30, 31, *range(100, 120), 200]).copy()
    table.loc[[50, 51, 120, 270], "sales"] = np.nan
    return table


def test_each_row_gets_the_forecast_that_numpy_makes_of_its_history(lab):
    table = with_gaps(series.hourly().assign(step=range(400))[["step", "sales"]])
    series.ingest(lab, table, time="step")
    train(lab, "--val", 0, model="dense")
    values = table.sales.reindex(range(400)).to_numpy()
    expected = np.full((400, HORIZON), np.nan)
    for at in table.index[LOOKBACK - 1 :]:
        past = values[at + 1 - LOOKBACK : at + 1]
        if not np.isnan(past).all():
            expected[at] = series.forecast_by_hand(
                lab.weights(), past, np.nanmean(values), np.nanstd(values)
            )
    predicted = predict(lab, table)
    assert list(predicted) == COLUMNS
    assert predicted.loc[120].isna().all()
    np.testing.assert_allclose(predicted, expected[table.index], rtol=2e-5)


def test_rows_may_come_in_any_order_and_from_any_source(lab):
    table = with_gaps(series.shops())
    series.ingest(lab, table, "--group", "shop")
    train(lab)
    expected = predict(lab, table)
    assert expected.notna().all(axis=1).sum() == len(table) - 3 * (LOOKBACK - 1) - 1
    for other in table[::-1], table.sort_values("when"), table.sample(frac=1, random_state=0):
        got = predict(lab, other.assign(id=other.index), "--keep", "id,shop")
        assert list(got.id) == list(other.index) and list(got.shop) == list(other.shop)
        pd.testing.assert_frame_equal(got[COLUMNS].sort_index(), expected, check_exact=True)
    table.to_parquet(lab.folder / "input.parquet")
    np.testing.assert_array_equal(lab.predict("data"), expected)
    np.testing.assert_array_equal(lab.predict("input.parquet"), expected)
    piped = subprocess.run(
        lab.weir.command("predict", "run", "-", "--device", lab.device),
        cwd=lab.folder,
        input=table.to_csv(index=False).encode(),
        capture_output=True,
        check=True,
    )
    np.testing.assert_array_equal(pd.read_csv(io.BytesIO(piped.stdout)), expected)


@pytest.mark.parametrize("time", ["when", "row"])
def test_nothing_after_an_origin_moves_its_forecast(lab, time):
    table = series.shops(steps=120).assign(sky=lambda rows: np.where(rows.heat > 20, "sun", "fog"))
    table = table.sort_values("when", kind="stable").reset_index(drop=True)
    series.ingest(lab, table, "--group", "shop", time=time)
    train(lab, "--quantiles", "0.1,0.9", model="forecaster")
    expected = predict(lab, table)
    known, later = table[: 3 * 70], table[3 * 70 :]
    random = np.random.default_rng(0)
    more = series.shops(steps=500)[lambda rows: rows.when > later.when.max()].assign(sky="sun")
    for changed in (
        later[:0],
        later.assign(sales=random.normal(size=len(later)) * 1e6, heat=-500, offer=7, sky="hail"),
        later.assign(sales=np.nan, heat=np.nan),
        later.sample(frac=0.5, random_state=0).sort_index(),
        pd.concat([later, more, more[:50].assign(shop="a new shop")]),
    ):
        got = predict(lab, pd.concat([known, changed], ignore_index=True))
        pd.testing.assert_frame_equal(got[: len(known)], expected[: len(known)], check_exact=True)
    assert expected[len(known) - 3 : len(known)].notna().all(axis=None)


def test_an_unseen_series_is_forecast_on_its_own_scale_and_a_short_one_is_named(lab):
    series.ingest(lab, series.shops(), "--group", "shop")
    train(lab)
    new = series.hourly(60, 7, 5e4, 1e4).assign(shop="new")
    table = pd.concat([new, series.hourly(5).assign(shop="tiny")], ignore_index=True)
    message = lab.weir("predict", "run", written(lab, table), "-o", "out.csv").stderr
    assert "no forecast is made for 1 of the 2 series of input.csv, such as 'tiny'" in message
    predicted = pd.read_csv(lab.folder / "out.csv")
    assert predicted[60:].isna().all(axis=None)
    np.testing.assert_allclose(predicted[LOOKBACK - 1 : 60].mean(), new.sales.mean(), rtol=0.2)


def test_too_little_history_is_refused_with_how_much_is_needed(lab):
    table = series.hourly()
    series.ingest(lab, table)
    train(lab)
    for rows, words in [
        (table[:11], "needs the last 12 steps of 1 hour, and it has 11"),
        (table[:0], "12 steps of 1 hour"),
        (table.assign(sales=np.nan), "12 steps of 1 hour"),
        (table.drop(columns="sales"), "12 steps of 1 hour"),
    ]:
        assert words in lab.weir.fails("predict", "run", written(lab, rows), "-o", "out.csv")
        assert not (lab.folder / "out.csv").exists()
    assert predict(lab, table[:12]).notna().all(axis=1).tolist() == [False] * 11 + [True]
    assert "nothing to score" in lab.weir.fails("eval", "run", "input.csv")


def test_later_rows_without_a_target_give_the_known_future(lab):
    table = series.hourly()
    series.ingest(lab, table)
    train(lab, "--known", "offer")
    expected = predict(lab, table).loc[99]
    planned = table[:104].copy()
    planned.loc[100:, ["sales", "heat"]] = np.nan
    assert "lacks" not in lab.weir("predict", "run", written(lab, planned)).stderr
    assert predict(lab, planned).loc[99].equals(expected)
    assert (
        not predict(lab, planned.assign(offer=planned.offer ^ (planned.index > 99)))
        .loc[99]
        .equals(expected)
    )
    message = lab.weir("predict", "run", written(lab, planned[:101])).stderr
    assert "2024-03-05 03:00, lacks the known column 'offer' for 3 of its 4 steps" in message


def test_columns_are_named_by_step_target_and_quantile(lab):
    series.ingest(lab, series.hourly(), target="sales,heat")
    train(lab, "--quantiles", "0.45,0.55")
    predicted = lab.predict("data.csv", "--name", "f").dropna()
    points = [f"f_{ahead}_{name}" for ahead in range(1, 5) for name in ("sales", "heat")]
    assert list(predicted) == points + [f"{a}_q{q}" for a in points for q in (0.45, 0.5, 0.55)]
    quantiles = predicted.iloc[:, 8:].to_numpy().reshape(-1, 8, 3)
    assert (np.diff(quantiles) >= 0).all()
    np.testing.assert_array_equal(quantiles[..., 1], predicted[points])
    np.testing.assert_allclose(predicted[points].mean(), [53, 20] * 4, rtol=0.2)


def test_a_lone_empty_cell_keeps_its_row(lab):
    series.ingest(lab, series.hourly())
    lab.train("--lookback", 12, "--epochs", 1, model="dense")
    assert lab.predict("data.csv").prediction_1.isna().tolist() == [True] * 11 + [False] * 389


def test_a_row_without_a_time_stays_empty(lab):
    table = series.hourly()
    series.ingest(lab, table)
    train(lab)
    expected = predict(lab, table)
    table.loc[50.5] = pd.NaT, 1, 20, np.nan
    got = predict(lab, table.sort_index())
    assert got.loc[50.5].isna().all()
    np.testing.assert_array_equal(got.drop(index=50.5), expected)


def test_far_cells_are_reported_but_a_later_time_is_not(lab):
    series.ingest(lab, series.hourly())
    train(lab)
    later = series.hourly(50, start="2031-01-01")
    assert "far_cells" not in lab.weir.json("predict", "run", written(lab, later), "-o", "out.csv")
    later.loc[20, "heat"] = 1e5
    assert lab.weir.json("predict", "run", written(lab, later), "-o", "out.csv")["far_cells"] == 1


def errors_by_hand(values, predicted, season):
    """Of the model and of both baselines, each (origins, horizon), for a series without gaps."""
    truth = ahead_of(values)
    back = [season * -(-ahead // season) - ahead for ahead in range(1, HORIZON + 1)]
    seasonal = np.stack([pd.Series(values).shift(steps) for steps in back], axis=1)
    scored = ~np.isnan(predicted[:, 0])
    return [(guess - truth)[scored] for guess in (predicted, values[:, None], seasonal)]


@pytest.mark.parametrize("time", ["when", "row"])
def test_eval_scores_every_step_beside_the_baselines(lab, time):
    series.ingest(lab, series.hourly().drop(columns="when" if time == "row" else []), time=time)
    train(lab, "--quantiles", "0.1,0.9", lookback=30)
    table = series.hourly(150, seed=5)
    predicted, scores = predict(lab, table), lab.evaluate("input.csv")
    values = table.sales.to_numpy()
    assert (scores["season"], scores["rows"], scores["rows_left_out"]) == (24, 120, 0)
    errors = errors_by_hand(values, predicted[COLUMNS].to_numpy(), 24)
    for key, error in zip([None, "baseline", "seasonal_baseline"], errors, strict=True):
        own, steps = scores.get(key, scores), [step.get(key, step) for step in scores["steps"]]
        assert own["mae"] == pytest.approx(np.nanmean(abs(error)), rel=1e-5)
        assert own["rmse"] == pytest.approx(np.sqrt(np.nanmean(error**2)), rel=1e-5)
        assert own["mase"] == pytest.approx(own["mae"] / abs(np.diff(values[:30])).mean())
        assert [step["mae"] for step in steps] == pytest.approx(np.nanmean(abs(error), 0), rel=1e-5)
    truth = ahead_of(values)[29:]
    low, high = (
        predicted[[f"{name}_q{level}" for name in COLUMNS]].to_numpy()[29:][~np.isnan(truth)]
        for level in (0.1, 0.9)
    )
    truth = truth[~np.isnan(truth)]
    assert scores["quantiles"][2] == pytest.approx(
        {
            "level": 0.9,
            "coverage": np.mean(truth <= high),
            "pinball": np.maximum(0.9 * (truth - high), 0.1 * (high - truth)).mean(),
        },
        rel=1e-5,
    )
    inside = np.mean((low <= truth) & (truth <= high))
    interval = {"low": 0.1, "high": 0.9, "coverage": inside, "width": np.mean(high - low)}
    assert scores["intervals"] == [pytest.approx(interval, rel=1e-5)]
    text = lab.weir("eval", "run", "input.csv").stdout
    assert "repeats the last 24 steps" in text and re.search(rf"0.1 to 0.9 .* {inside:.4f}", text)


def test_the_seasonal_baseline_takes_the_season_that_suits_the_input(lab):
    random, steps = np.random.default_rng(0), np.arange(600)

    def table(weekly):
        sales = np.sin(steps * np.pi / 3) + weekly * (steps % 42 < 12) + random.normal(0, 0.05, 600)
        return pd.DataFrame({"sales": sales + steps / 200})

    series.ingest(lab, table(0.3), time="row")
    train(lab, lookback=42)
    assert [lab.evaluate(written(lab, table(weekly)))["season"] for weekly in (0, 3)] == [6, 42]


def test_a_series_without_a_season_has_no_seasonal_baseline(lab):
    walk = np.random.default_rng(0).normal(size=2000).cumsum()
    series.ingest(lab, pd.DataFrame({"step": range(2000), "sales": walk}), time="step")
    train(lab, lookback=48)
    assert lab.evaluate("data.csv")["seasonal_baseline"] is None
    assert "seasonal" not in lab.weir("eval", "run", "data.csv").stdout


@pytest.mark.parametrize("time", ["when", "row"])
def test_eval_leaves_out_the_steps_that_were_trained_on(lab, time):
    """Every row of these counts recurs, so no row alone tells where it lies."""
    random = np.random.default_rng(0)
    table = series.shops(steps=400)[["when", "shop"]].assign(sales=random.poisson(1.5, 1200) + 0.5)
    table = table.drop(columns="when" if time == "row" else [])
    series.ingest(lab, table, "--group", "shop", time=time)
    result = train(lab)
    for source in "data", "data.csv", written(lab, table[table.index % 400 >= 250]):
        scores = lab.evaluate(source)
        assert (scores["rows"], scores["rows_trained_on"]) == (result["val_rows"], 0)
        assert scores["mae"] == pytest.approx(result["val_mae"], rel=1e-5)
    assert "scored only the 120 forecasts" in lab.weir("eval", "run", "data").stderr

    trained = lab.weir("eval", "run", written(lab, table[:200]))
    assert "trained on all the steps" in trained.stderr and "was trained on" in trained.stdout
    assert lab.evaluate("input.csv")["rows_trained_on"] == 200 - LOOKBACK
    others = lab.evaluate(written(lab, table.assign(sales=random.poisson(1.5, 1200) + 0.5)))
    assert (others["rows"], others["rows_trained_on"]) == (3 * (400 - LOOKBACK), 0)


def test_a_short_stretch_of_trained_steps_is_left_out_too(lab):
    table = series.hourly().drop(columns="when")
    series.ingest(lab, table, time="row")
    result = train(lab)
    scores = lab.evaluate(written(lab, table[360 - 20 :]))
    assert (scores["rows"], scores["rows_left_out"]) == (result["val_rows"], 20 - LOOKBACK)


@pytest.mark.parametrize("count", [1, 500])
def test_a_sample_of_the_trained_steps_never_lets_one_be_scored(lab, count):
    steps = 60000 // count
    table = pd.DataFrame(
        {
            "shop": np.repeat(np.arange(count), steps),
            "step": np.tile(np.arange(steps), count),
            "sales": np.random.default_rng(0).normal(size=60000),
        }
    )
    series.ingest(lab, table, "--group", "shop", time="step")
    result = lab.train("--lookback", 2, "--epochs", 1, "--batch", 1024, model="dense")
    assert 0.99 * result["val_rows"] <= lab.evaluate("data")["rows"] <= result["val_rows"]


def test_the_report_draws_forecasts_over_what_happened(lab):
    table = series.shops().replace({"shop 1": "<b>"})
    series.ingest(lab, table, "--group", "shop")
    result = train(lab, "--quantiles", "0.1,0.9")
    kept = json.loads((lab.folder / "run/run.json").read_text())["validation"]
    assert kept["mae"] == pytest.approx(result["val_mae"], rel=1e-5)
    assert {example["series"] for example in kept["examples"]} == set(table.shop)
    predicted = predict(lab, table)
    for example in kept["examples"]:
        (at,) = table.index[(table.shop == example["series"]) & (table.when == example["origin"])]
        assert example["past"] == pytest.approx(list(table.sales[at + 1 - LOOKBACK : at + 1]))
        assert example["actual"] == pytest.approx(list(table.sales[at + 1 : at + 1 + HORIZON]))
        assert example["predicted"] == pytest.approx(list(predicted.loc[at, COLUMNS]), rel=1e-4)
    page = lab.weir("report", "run", "-o", "-").stdout
    assert page.count("<polygon class=band") == page.count("what happened") == 6
    assert "Error by step ahead" in page and "a season earlier" in page
    assert "&#60;b&#62;, from 2024" in page and "nan" not in page


def test_a_study_averages_its_folds_and_lists_what_each_forecast(lab):
    table = series.shops()
    series.ingest(lab, table, "--group", "shop")
    window = ("--lookback", LOOKBACK, "--horizon", HORIZON)
    lab.sweep(*window, "--vary", "lr=0.001,0.01", "--folds", 2, "--epochs", 1, model="dense")
    folds = [predict(lab, table, run=f"study/best/fold-{fold}") for fold in range(2)]
    np.testing.assert_allclose(predict(lab, table, run="study"), sum(folds) / 2, rtol=1e-6)
    assert lab.evaluate("data", run="study")["rows"] == 3 * 100

    listed = pd.read_csv(lab.folder / "study/best/out-of-fold.csv", parse_dates=["origin"])
    actual = [name.replace("prediction", "actual") for name in COLUMNS]
    assert list(listed) == ["series", "origin", "fold", *actual, *COLUMNS]
    rows = table.reset_index().set_index(["shop", "when"])["index"]
    for fold, own in listed.groupby("fold"):
        at = rows[list(zip(own.series, own.origin, strict=True))].to_numpy()
        assert sorted(set(at % 300)) == list(range(99 + 100 * fold, 199 + 100 * fold))
        np.testing.assert_allclose(own[COLUMNS], folds[fold].loc[at], rtol=1e-4)
        np.testing.assert_allclose(own.actual_1, table.sales[at + 1], rtol=1e-6)
        assert own.actual_4.isna().sum() == 3 * 3
    page = lab.weir("report", "study", "-o", "-").stdout
    assert "Error by step ahead, out of fold" in page and page.count("what happened") == 6


@pytest.mark.memory
def test_memory_does_not_grow_with_the_rows(lab):
    def table(steps):
        step, shop = np.divmod(np.arange(10 * steps), 10)
        return pd.DataFrame({"step": step, "shop": shop, "sales": np.sin(step) + shop})

    series.ingest(lab, table(100), "--group", "shop", time="step")
    train(lab, model="dense")
    names = [written(lab, table(steps), f"{steps}.csv") for steps in (25000, 50000)]
    for command, *flags in ("predict", "-o", "out.csv", "--keep", "shop"), ("eval",):
        few, many = (
            lab.weir.peak_bytes(command, "run", name, *flags, "--device", lab.device)[0]
            for name in names
        )
        assert many < few + (2 << 20)
