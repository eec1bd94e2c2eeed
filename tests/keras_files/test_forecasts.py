"""A Keras file as a forecast's model."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from pipeline.conftest import Lab

from pipeline import series

WINDOW = ("--lookback", 12, "--horizon", 4)


@pytest.fixture
def lab(weir):
    made = Lab(weir)
    series.ingest(made, series.hourly().drop(columns="when"), time="row")
    return made


def save(lab, keras, *shapes, outputs=4, activation=None):
    inputs = [keras.Input(shape) for shape in shapes]
    parts = [keras.layers.GlobalMaxPooling1D()(keras.layers.Conv1D(5, 2)(x)) for x in inputs]
    x = keras.layers.Concatenate()(parts) if len(parts) > 1 else parts[0]
    model = keras.Model(inputs, keras.layers.Dense(outputs, activation)(x))
    model.save(lab.folder / "model.keras")
    return model


@pytest.mark.parametrize(
    ("shapes", "words"),
    [
        ([(12, 1)], "the targets alone"),
        ([(None, 3)], "sales, offer, heat"),
        ([(12, 3), (4, 1)], "sales, heat, offer"),
    ],
)
def test_it_forecasts_as_keras_does_on_normalised_windows(lab, keras, shapes, words):
    model = save(lab, keras, *shapes)
    known = ("--known", "offer") if len(shapes) > 1 else ()
    flags = "--init", "model.keras", "--lr", 0, "--epochs", 1, "--val", 0
    assert words in lab.weir(*lab.arguments(*WINDOW, *known, *flags, model="model.keras")).stderr
    table = series.hourly()[["sales", "heat", "offer"] if known else ["sales", "offer", "heat"]]
    steps = ((table - table.mean()) / table.std(ddof=0)).to_numpy()
    windows = sliding_window_view(steps, 16, 0).transpose(0, 2, 1)
    past = windows[:, :12].copy()
    centre, scale = past[..., :1].mean(1), np.sqrt(past[..., :1].var(1) + 0.01)
    past[..., 0] = (past[..., 0] - centre) / scale
    inputs = [past[..., : shapes[0][1]], windows[:, 12:, 2:]][: len(shapes)]
    expected = centre + scale * model.predict(inputs, verbose=0)
    got = (lab.predict("data.csv")[11:-4] - table.sales.mean()) / table.sales.std(ddof=0)
    np.testing.assert_allclose(got, expected, atol=1e-4)


def test_it_learns_quantiles(lab, keras):
    save(lab, keras, (12, 3), outputs=12)
    lab.train(*WINDOW, "--quantiles", "0.1,0.9", "--epochs", 5, "--lr", 0.01, model="model.keras")
    losses = lab.history().loss
    assert losses.iloc[-1] < losses.iloc[0] / 1.5


def test_a_model_that_does_not_fit_is_told_what_it_needs(lab, keras):
    for shape, keywords, flags, words in [
        ((10, 3), {}, (), "Input((12, 3)) for sales, offer, heat, or Input((12, 1))"),
        ((12, 3), {}, ("--known", "offer"), "give it a second, Input((4, 1))"),
        ((12, 3), {"outputs": 1}, (), "end it with Dense(4)"),
        ((12, 3), {"activation": "relu"}, (), "end it with a linear layer"),
    ]:
        save(lab, keras, shape, **keywords)
        assert words in lab.refused(*WINDOW, *flags, model="model.keras")
