"""Training a forecast: its windows, its split and its scores."""

import json

import numpy as np
import pandas as pd
import pytest

from pipeline import series

WINDOW = ("--lookback", 12, "--horizon", 4)


def train(lab, *flags, epochs=2, model="dense", **keywords):
    return lab.train(*WINDOW, "--epochs", epochs, *flags, model=model, **keywords)


def with_gaps(table):
    table = table.drop(index=[30, 31, 200, *range(100, 120), 380]).copy()
    table.loc[[50, 51, 370, 399], "sales"] = np.nan
    return table


def first_held_out(values, share=0.1):
    """The latest step that has at most the rest of the targets before it."""
    before = np.concatenate([[0], np.cumsum(~np.isnan(values))])
    return np.flatnonzero(before <= (1 - share) * before[-1] + 1e-6)[-1]


def test_windows_span_missing_steps_and_are_counted_by_their_first_step_ahead(lab):
    table = with_gaps(series.hourly())
    series.ingest(lab, table)
    result = train(lab)
    values = table.sales.reindex(range(400)).to_numpy()
    has_row, cut = np.isin(range(400), table.index), first_held_out(values)
    assert result["train_rows"] == len(series.origins(has_row, values, 12, 4, 0, cut))
    assert result["val_rows"] == len(series.origins(has_row, values, 12, 4, cut, 400))
    assert (result["split"], result["step"]) == ("time", "1 hour")


@pytest.mark.parametrize("levels", [None, (0.2, 0.5, 0.9)])
def test_scores_are_those_of_the_known_targets_in_the_latest_stretch(lab, levels):
    values = series.hourly().sales.to_numpy(copy=True)
    values[[50, 51, 365, 370, 371]] = np.nan
    series.ingest(lab, pd.DataFrame({"step": range(400), "sales": values}), time="step")
    result = train(lab, *(("--quantiles", "0.9,0.2") if levels else ("--loss", "mae")))
    cut, padded = first_held_out(values), np.append(values, [np.nan] * 4)
    mean, std = np.nanmean(values[:cut]), np.nanstd(values[:cut])
    errors = np.array(
        [
            np.sort(
                series.forecast_by_hand(lab.weights(), values[at - 11 : at + 1], mean, std).reshape(
                    4, -1
                )
            )
            - padded[at + 1 : at + 5, None]
            for at in series.origins(np.ones(400), values, 12, 4, cut, 400)
        ]
    )
    median, levels = errors[..., errors.shape[-1] // 2], np.array(levels or [0.5])
    assert result["val_rmse"] == pytest.approx(np.sqrt(np.nanmean(median**2)), rel=1e-4)
    pinball = 2 * np.maximum(-levels * errors, (1 - levels) * errors)
    assert result["val_loss"] == pytest.approx(np.nanmean(pinball) / std, rel=1e-4)


def test_the_training_loss_leaves_missing_targets_out(lab):
    values = series.hourly().sales.to_numpy(copy=True)
    values[1::3] = np.nan
    series.ingest(lab, pd.DataFrame({"step": range(400), "sales": values}), time="step")
    result = train(lab, "--val", 0, "--lr", 0, "--loss", "mse", epochs=1)
    mean, std, padded = np.nanmean(values), np.nanstd(values), np.append(values, [np.nan] * 4)
    errors = [
        series.forecast_by_hand(lab.weights(), values[at - 11 : at + 1], mean, std)
        - padded[at + 1 : at + 5]
        for at in series.origins(np.ones(400), values, 12, 4, 0, 400)
    ]
    assert result["loss"] == pytest.approx(np.nanmean(np.square(errors)) / std**2, rel=1e-4)


@pytest.mark.parametrize("grouped", [False, True])
def test_nothing_that_is_held_out_reaches_the_weights_or_the_scaling(lab, grouped):
    table, flags = (series.shops(), ("--group", "shop")) if grouped else (series.hourly(300), ())
    outcomes = []
    for factor in (1, 37):
        late = table.when >= table.when.min() + pd.Timedelta(hours=270)
        changed = table.copy()
        changed.loc[late, ["sales", "heat"]] *= factor
        series.ingest(lab, changed, *flags)
        train(lab, "--overwrite", epochs=1)
        scaling = json.loads((lab.folder / "run/run.json").read_text())["scaling"]
        outcomes.append((lab.weights()["dense_1.kernel"].tobytes(), scaling))
    assert outcomes[0] == outcomes[1]


def test_the_order_of_the_rows_makes_no_difference(lab):
    table, kernels = series.shops(), []
    for rows in (table, table[::-1], table.sample(frac=1, random_state=0)):
        series.ingest(lab, rows, "--group", "shop")
        train(lab, "--overwrite", "--known", "offer")
        kernels.append(lab.weights()["dense_1.kernel"].tobytes())
    assert len(set(kernels)) == 1


def test_no_window_crosses_series_and_short_ones_are_named(lab):
    table = pd.concat([series.shops(), series.hourly(12, start="2024-03-02").assign(shop="new")])
    series.ingest(lab, table, "--group", "shop")
    done = lab.weir(*lab.arguments(*WINDOW, "--epochs", 1, "--val", 0, "--json", model="dense"))
    assert json.loads(done.stdout)["train_rows"] == 3 * (300 - 12)
    assert "1 of the 4 series is too short for --lookback 12" in done.stderr


def test_a_known_column_tells_of_the_steps_ahead_and_no_other_does(lab):
    series.ingest(lab, series.hourly(1500))
    flags = ("--lr", 0.003, "--overwrite")
    # An offer adds 15 on a fifth of the steps, which is a deviation of 6. The noise has one of 1.
    assert train(lab, *flags, epochs=20)["val_rmse"] > 5
    assert train(lab, *flags, "--known", "offer", epochs=20)["val_rmse"] < 2.5


def test_folds_roll_forward(lab):
    series.ingest(lab, series.hourly())
    for fold in range(3):
        result = train(lab, "--fold", f"{fold}/3", "--overwrite", epochs=1)
        before = 100 * (fold + 1)
        assert (result["stopping_rows"], result["val_rows"]) == (before // 10, 100)
        assert result["train_rows"] == before - before // 10 - 12


def test_a_narrow_window_delivers_the_same_windows(lab):
    series.ingest(lab, series.shops(steps=900), "--group", "shop")
    flags = ("--lr", 0, "--known", "offer", "--overwrite")
    whole, narrow = (train(lab, *flags, "--window", size, epochs=1) for size in ("64M", "90K"))
    assert "stretches" in str(narrow["plan"]) and "stretches" not in str(whole["plan"])
    assert narrow["val_loss"] == whole["val_loss"]
    assert narrow["loss"] == pytest.approx(whole["loss"], rel=1e-6)


@pytest.mark.parametrize("window", ["64M", "200K"])
def test_a_stopped_training_resumes_to_the_same_bytes(lab, window):
    series.ingest(lab, series.hourly(6000))
    flags = (*WINDOW, "--epochs", 6, "--batch", 2, "--window", window)
    lab.train(*flags, out="whole")
    lab.stop(lab.arguments(*flags), lambda process: any("epoch 1" in at for at in process.stderr))
    lab.train(*flags)
    assert lab.model_bytes() == lab.model_bytes("whole")


def test_another_dataset_may_validate(lab):
    table = series.hourly()
    series.ingest(lab, table)
    held_out = train(lab, "--lr", 0, out="held")
    series.ingest(lab, table[:360])
    series.ingest(lab, table[360 - 12 :], name="later")
    result = train(lab, "--lr", 0, "--val-data", "later")
    assert result["val_rows"] == held_out["val_rows"] == 40
    assert result["val_rmse"] == pytest.approx(held_out["val_rmse"], rel=1e-5)


def test_init_keeps_the_window_and_never_validates_on_what_was_trained_on(lab):
    table = series.hourly()
    series.ingest(lab, table)
    first = train(lab, "--known", "offer", "--quantiles", "0.1,0.9", out="first")
    again = lab.weir.json("train", "data", "--init", "first", "--lr", 0, "--epochs", 1, "-o", "run")
    assert (again["lookback"], again["horizon"]) == (12, 4)
    assert again["val_loss"] == first["val_loss"]
    series.ingest(lab, table[:300], name="part")
    assert "was trained on" in lab.weir.fails("train", "part", "--init", "first", "-o", "x", code=2)


def test_a_study_may_vary_the_lookback_and_its_command_gives_the_winner(lab):
    series.ingest(lab, series.hourly())
    flags = ("--horizon", 4, "--known", "offer", "--epochs", 2, "--vary", "lookback=6,24")
    result = lab.sweep(*flags, model="dense")
    assert lab.trials().val_loss.nunique() == 2
    again = lab.weir.json(*result["best"]["command"].split()[1:])
    assert again["val_loss"] == lab.trials().val_loss.min()


def test_lookbacks_that_would_be_scored_on_other_windows_are_not_compared(lab):
    late = series.hourly(40, start="2024-03-11 20:00").assign(shop="new")
    series.ingest(lab, pd.concat([series.shops(), late]), "--group", "shop")
    arguments = lab.sweeping("--horizon", 4, "--vary", "lookback=6,24", model="dense")
    assert "could not be compared" in lab.weir.fails(*arguments, code=2)


@pytest.mark.parametrize(
    ("flags", "code", "message"),
    [
        (("--lookback", 360), 1, "it has 360 steps before those that are held out"),
        (("--horizon", 2, "--split", "random"), 2, "validates on its latest steps"),
        (("--horizon", 2, "--known", "sales"), 2, "names the target 'sales'"),
        (("--horizon", 2, "--known", "price"), 1, "price"),
        (("--known", "offer"), 2, "--known is for a forecast"),
        (("--horizon", 2, "--quantiles", "10,90"), 2, "between 0 and 1"),
        (("--horizon", 2, "--quantiles", "0.1", "--loss", "mse"), 2, "pinball"),
        (("--horizon", 2, "--loss", "pinball"), 2, "--quantiles"),
        (("--horizon", 2, "--model", "dense,relu"), 2, "ends in relu"),
        (("--horizon", 2, "--model", "dense:3"), 2, "the forecast needs 2"),
        (("--model", "forecaster"), 2, "give --horizon"),
    ],
)
def test_what_cannot_be_forecast_is_refused(lab, flags, code, message):
    series.ingest(lab, series.hourly())
    assert message in lab.weir.fails("train", "data", *flags, "-o", "run", code=code)


@pytest.mark.memory
def test_a_long_series_keeps_to_a_small_budget(lab):
    steps = 250_000
    noise = np.random.default_rng(0).integers(100, size=(steps, 4))
    series.ingest(lab, pd.DataFrame(noise, columns=[*"abc", "sales"]) / 4, time="row")
    flags = ("--lookback", 168, "--horizon", 24, "--epochs", 1, "--batch", 256, "--mem", "36M")
    peak, result = lab.weir.peak_bytes(*lab.arguments(*flags, model="globalavgpool,dense"))
    assert result["train_rows"] == steps * 9 // 10 - 168
    assert peak <= result["plan"]["host_bytes"] <= 36 << 20
