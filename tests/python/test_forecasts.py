"""Forecasts from Python, and a loader's windows."""

import numpy as np
import pandas as pd
import pytest

import weir
from pipeline import series

WINDOW = {"lookback": 12, "horizon": 4, "quiet": True}


def test_a_frame_is_forecast_as_the_command_forecasts_its_file(command):
    table = series.hourly().rename(columns={"offer": "offer, planned"})
    run = weir.train(
        table,
        target="sales",
        time="when",
        known=["offer, planned"],
        quantiles=[0.1, 0.9],
        epochs=2,
        out="run",
        **WINDOW,
    )
    assert (run.lookback, run.horizon, run.quantiles) == (12, 4, [0.1, 0.5, 0.9])
    table.to_csv("table.csv", index=False)
    command("predict", "run", "table.csv", "-o", "expected.csv")
    expected = pd.read_csv("expected.csv").to_numpy("float32")
    np.testing.assert_array_equal(run.predict(table, quiet=True), expected[:, :4])
    np.testing.assert_array_equal(run.predict("table.csv", quiet=True), expected[:, :4])
    pair = table.drop(columns="sales")[::-1], table.sales[::-1]
    np.testing.assert_array_equal(run.predict(pair, quiet=True)[::-1], expected[:, :4])
    quantiles = run.predict_quantiles(table, quiet=True)
    np.testing.assert_array_equal(quantiles, expected[:, 4:].reshape(-1, 4, 3))
    assert run.evaluate(table, quiet=True) == command.json("eval", "run", "table.csv")


def test_several_targets_get_an_axis_and_an_offset_keeps_its_detail():
    table = series.hourly().assign(sales=lambda rows: rows.sales.round(2) + 1e9)
    run = weir.train(table, "dense", target=["sales", "heat"], time="when", epochs=1, **WINDOW)
    predicted = run.predict(table)
    assert (predicted.shape, predicted.dtype) == ((400, 4, 2), np.float64)
    assert np.isnan(predicted[:11]).all()
    np.testing.assert_allclose(predicted[11:].mean(axis=(0, 1)), [1e9 + 53, 20], atol=10, rtol=0)
    with pytest.raises(weir.UsageError, match="no quantiles"):
        run.predict_quantiles(table)


def test_a_study_forecasts():
    table = series.hourly()
    study = weir.sweep(
        table, "dense", vary={"lr": [0.001, 0.01]}, target="sales", time="when", epochs=1, **WINDOW
    )
    assert study.best.predict(table).shape == (400, 4)


def test_a_loader_gives_the_windows_that_have_their_whole_horizon():
    table = series.hourly()
    table.loc[50, "sales"] = np.nan
    weir.ingest(table, "data", target="sales", time="when", quiet=True)
    loader = weir.Loader("data", shuffle=False, known="offer", val=0.25, batch=50, **WINDOW)
    pairs, y = zip(*loader, strict=True)
    past, future = map(np.concatenate, zip(*pairs, strict=True))
    origins = np.array([at for at in range(11, 296) if not 46 <= at < 50])
    behind, ahead = origins[:, None] + np.arange(-11, 1), origins[:, None] + np.arange(1, 5)
    trained = table[:300].dropna()
    sales = (table.sales.ffill() - trained.sales.mean()) / trained.sales.std(ddof=0)
    offer = (table.offer - trained.offer.mean()) / trained.offer.std(ddof=0)
    names = [group["name"] for group in loader.summary["forecast"]["channels"]]
    assert names[:5] == ["sales", "sales: missing", "heat", "offer", "calendar: day"]
    whole = behind[:, 0] != 50
    np.testing.assert_allclose(past[whole, :, 0], sales.to_numpy()[behind][whole], atol=1e-5)
    np.testing.assert_array_equal(past[..., 1], behind == 50)
    np.testing.assert_allclose(past[..., 3], offer.to_numpy()[behind], atol=1e-5)
    np.testing.assert_allclose(future[..., 0], offer.to_numpy()[ahead], atol=1e-5)
    np.testing.assert_array_equal(np.concatenate(y)[..., 0], table.sales.to_numpy()[ahead])
    assert loader.validation.rows == 97

    x, y = next(iter(weir.Loader("data", **WINDOW)))
    assert (x.shape, y.shape) == ((32, 12, past.shape[2]), (32, 4, 1))


@pytest.mark.parametrize("known", [None, "offer"])
def test_keras_trains_on_a_loaders_windows(keras, known):
    from weir.keras import Batches, fit

    weir.ingest(series.hourly(level=0), "data", target="sales", time="when", quiet=True)
    loader = weir.Loader("data", known=known, **WINDOW)
    shapes = [loader.shape, (4, loader.summary["forecast"]["future_channels"])][: 1 + bool(known)]
    for train in fit, keras.Model.fit:
        inputs = [keras.Input(shape) for shape in shapes]
        x = keras.ops.concatenate([keras.layers.Flatten()(each) for each in inputs], -1)
        y = keras.layers.Reshape((4, 1))(keras.layers.Dense(4)(x))
        model = keras.Model(inputs if known else inputs[0], y)
        model.compile(keras.optimizers.Adam(0.05), "mse")
        losses = train(model, Batches(loader), epochs=3, verbose=0).history["loss"]
        assert losses[-1] < losses[0] / 1.5
