"""The default model of a forecast, on generated series whose best forecast is known."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

from pipeline import series

NORMAL_MAE = np.sqrt(2 / np.pi)


def train(lab, *flags, out="run"):
    return lab.weir.json("train", "data", "--device", lab.device, "--threads", 1, "-o", out, *flags)


def ingest(lab, *flags, target="y", **columns):
    series.ingest(lab, pd.DataFrame(columns), *flags, time="row", target=target)


def noise(steps, seed=0):
    return np.random.default_rng(seed).normal(size=steps)


def error_of(errors):
    """Over the rows that validate."""
    return np.abs(errors[len(errors) * 9 // 10 :]).mean()


def test_it_starts_as_the_naive_forecast_and_is_no_worse_on_a_random_walk(lab):
    y = noise(2000).cumsum()
    ingest(lab, y=y, other=noise(2000, 1).cumsum())
    naive = np.abs(np.concatenate([y[at + 1 : at + 5] - y[at] for at in range(1799, 1999)])).mean()
    window = "--lookback", 24, "--horizon", 4
    assert train(lab, *window, "--lr", 0, "--epochs", 1)["val_mae"] == pytest.approx(naive, 1e-4)
    assert train(lab, *window, out="trained")["val_mae"] < 1.0001 * naive
    # A checkpoint whose best epoch is 0 can be continued.
    assert train(lab, *window, "--lr", 1, "--epochs", 1, out="wild")["best_epoch"] == 0
    assert train(lab, *window, "--lr", 1, "--epochs", 2, out="wild")["epochs"] == 2


def test_a_cycle_on_a_trend_is_forecast_nearly_down_to_its_noise(lab):
    steps, errors = np.arange(1500), noise(1500)
    ingest(lab, y=0.2 * steps + 10 * np.sin(2 * np.pi * steps / 12) ** 3 + errors)
    assert train(lab, "--horizon", 6)["val_mae"] < 1.2 * error_of(errors)


def test_a_hundred_rows_are_enough_to_beat_the_last_season(lab):
    steps = np.arange(100)
    y = steps + 20 * np.sin(2 * np.pi * steps / 12) + noise(100)
    ingest(lab, y=y)
    assert train(lab, "--horizon", 3)["val_mae"] < 0.4 * error_of(y[12:] - y[:-12])


def test_a_known_column_acts_on_its_own_step(lab):
    series.ingest(lab, series.hourly(1500))
    result = train(lab, "--lookback", 24, "--horizon", 6, "--known", "offer")
    # The noise has a deviation of 1, and without the offers the error would be about 3.6.
    assert result["val_mae"] < 1.5 * NORMAL_MAE


def test_a_column_that_leads_the_target_is_read_at_the_right_lag(lab):
    lead = noise(3006, 1)
    ingest(lab, y=5 * lead[:-6] + noise(3000), lead=lead[6:])
    # Without the column the error would be about 4.
    assert train(lab, "--lookback", 12, "--horizon", 4)["val_mae"] < 1.7 * NORMAL_MAE


def test_targets_keep_their_own_behaviour_and_inform_each_other(lab):
    first = noise(3002, 1)
    ingest(lab, target="a,b,c", a=first[2:], b=first[:-2], c=noise(3000, 2).cumsum() / 20)
    result = train(lab, "--lookback", 8, "--horizon", 2)
    # Only `a` cannot be forecast. Were `b` not read from it, the mean would be twice as large.
    assert result["val_mae"] < 1.5 * NORMAL_MAE / 3


def test_a_lookback_of_one_still_has_the_level_and_the_other_columns(lab):
    push, errors, y = noise(3000, 1), noise(3000), np.zeros(3000)
    for at in range(1, 3000):
        y[at] = 0.5 * y[at - 1] + 3 * push[at - 1] + errors[at]
    ingest(lab, y=y, push=push)
    assert train(lab, "--lookback", 1)["val_mae"] < 1.4 * error_of(errors)


def test_intervals_cover_their_share_of_later_rows(lab):
    steps = np.arange(6000)
    y = 5 * np.sin(2 * np.pi * steps / 24) + noise(6000)
    ingest(lab, y=y[:3000])
    train(lab, "--lookback", 48, "--horizon", 4, "--quantiles", "0.1,0.5,0.9")
    pd.DataFrame({"y": y[3000:]}).to_csv(lab.folder / "later.csv", index=False)
    (interval,) = lab.evaluate("later.csv")["intervals"]
    assert interval["coverage"] == pytest.approx(0.8, abs=0.06)


def test_a_continued_training_has_the_same_bits_and_init_loads_every_weight(lab):
    table = series.hourly()
    series.ingest(lab, table, target="sales,heat")
    flags = "--lookback", 12, "--horizon", 4, "--known", "offer", "--quantiles", "0.1,0.9"
    train(lab, *flags, "--epochs", 4, out="whole")
    train(lab, *flags, "--epochs", 2)
    assert train(lab, *flags, "--epochs", 4)["best_epoch"] > 2
    assert lab.model_bytes() == lab.model_bytes("whole")
    train(lab, "--init", "run", "--lr", 0, "--epochs", 1, out="copy")
    weights, copy = lab.weights(), lab.weights("copy")
    assert (weights["quantiles.scale"] != 1).tolist() == [True, False, True]
    assert all(np.array_equal(weights[name], copy[name]) for name in weights)


def test_the_kept_weights_are_the_moving_average_of_the_steps(lab):
    """With one step to an epoch, the checkpoint shows the weights after every step."""
    ingest(lab, y=noise(60).cumsum())
    average = 0
    for epoch in range(1, 8):
        train(lab, "--lookback", 4, "--val", 0, "--batch", 64, "--epochs", epoch)
        latest = load_file(lab.folder / "run/checkpoint.safetensors")["dense_1.kernel"]
        average += min(1, 4 / epoch) * (latest.astype(float) - average)
    np.testing.assert_allclose(lab.weights()["dense_1.kernel"], average, atol=1e-6)
    assert np.abs(latest - average).max() > 1e-4


def test_a_study_compares_it_with_other_models_and_its_command_gives_the_winner(lab):
    series.ingest(lab, series.hourly())
    flags = "--horizon", 4, "--known", "offer", "--epochs", 8, "--weight-decay", 0, "--threads", 1
    study = lab.sweep(
        *flags, "--model", "forecaster", "--vary", "lr=0.002,0.004", model="dense:1,dense"
    )
    assert "--model forecaster" in study["best"]["command"]
    lab.weir(*shlex.split(study["best"]["command"])[1:])
    assert lab.model_bytes("best-run") == lab.model_bytes("study/best")


def test_flags_win_over_its_defaults(lab):
    ingest(lab, y=noise(7000))
    given = {"batch": 50, "lr": 0.01, "weight-decay": 0, "loss": "mse", "optimizer": "sgd"}
    flags = [word for name, value in given.items() for word in (f"--{name}", value)]
    for out, words, expected in ("own", flags, given), ("run", (), {"batch": 64, "loss": "mae"}):
        train(lab, "--lookback", 4, "--epochs", 1, *words, out=out)
        settings = json.loads((lab.folder / out / "run.json").read_text())["settings"]
        assert {name: settings[name] for name in expected} == expected


@pytest.mark.parametrize(
    ("frequency", "rows", "horizon", "lookback"),
    [
        ("h", 1000, 24, 168),
        ("30min", 2000, 4, 336),
        ("D", 1000, 7, 56),
        ("W", 600, 4, 104),
        ("MS", 200, 3, 36),
        ("MS", 36, 3, 13),
        (None, 1000, 1, 168),
        (None, 100, 12, 25),
        (None, 8000, 720, 1440),
    ],
)
def test_the_lookback_suits_the_grid_the_horizon_and_the_rows(
    lab, frequency, rows, horizon, lookback
):
    when = pd.date_range("2001-01-01", periods=rows, freq=frequency) if frequency else range(rows)
    series.ingest(lab, pd.DataFrame({"when": when, "sales": noise(rows)}))
    assert train(lab, "--horizon", horizon, "--dry-run")["lookback"] == lookback
