"""The default model, weights, labels and explanations from Python."""

import pickle

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import log_loss, mean_absolute_error, root_mean_squared_error

import weir

pytestmark = pytest.mark.filterwarnings("ignore::weir.SameSeedWarning")
EXACTLY = {"val": 0, "batch": 256, "epochs": 300, "optimizer": "sgd", "lr": 0.2, "quiet": True}


def arrays(rows=256, seed=0):
    random = np.random.default_rng(seed)
    x, w = random.uniform(-2, 2, (rows, 2)), random.choice([0, 0.5, 9], rows)
    return x, np.where(w > 1, 2 * x[:, 0] + 1, -3 * x[:, 1]), w


def test_arrays_need_no_model():
    x, test = arrays(500)[0], arrays(seed=1)[0]
    run = weir.train((x, np.sin(2 * x[:, 0]) * x[:, 1]), effort="fast")
    assert root_mean_squared_error(np.sin(2 * test[:, 0]) * test[:, 1], run.predict(test)) < 0.3
    told = run.explain((test, np.sin(2 * test[:, 0]) * test[:, 1]))
    assert [each["importance"] > 0.5 for each in told["columns"]] == [True, True]


def test_sample_weight_gives_weighted_least_squares():
    x, y, w = arrays()
    expected = LinearRegression().fit(x, y, w).predict(x)
    run = weir.train((x, y), "dense", sample_weight=w, **EXACTLY)
    np.testing.assert_allclose(run.predict(x), expected, atol=1e-3)
    mae = mean_absolute_error(y, run.predict(x), sample_weight=w)
    assert run.evaluate((x, y, w))["mae"] == pytest.approx(mae, 1e-5)
    regressor = weir.sklearn.Regressor("dense", **EXACTLY).fit(x, y, sample_weight=w)
    np.testing.assert_allclose(regressor.predict(x), expected, atol=1e-3)
    with pytest.raises(weir.InputError, match="255 values for 256 rows"):
        weir.train((x, y, w[1:]), "dense")


def test_the_loader_gives_the_weights_over_their_mean():
    x, y, w = arrays()
    with weir.Loader(weir.ingest((x, y, w), "data"), batch=256, shuffle=False, val=0) as loader:
        ((_, targets, weights),) = loader
        np.testing.assert_allclose(targets[:, 0], y, atol=1e-5)
        np.testing.assert_allclose(weights, w / w.mean(), rtol=1e-6)


def test_eval_set_is_what_validates(frame):
    x, y = frame[["a", "shade"]], frame["kind"]
    classifier = weir.sklearn.Classifier(epochs=3).fit(
        x[:300], y[:300], eval_set=[(x[300:], y[300:])]
    )
    expected = log_loss(y[300:], classifier.predict_proba(x[300:]))
    assert classifier.run_.result["val_loss"] == pytest.approx(expected, 1e-5)


def test_groups_are_kept_whole_and_are_no_feature():
    x, y, _ = arrays()
    regressor = weir.sklearn.Regressor(epochs=1).fit(x, y, groups=np.arange(256) // 8)
    assert regressor.run_.settings["split"] == "group" and len(regressor.run_.features) == 2
    assert regressor.predict(x).shape == (256,)


def test_random_state_decides_the_model():
    x, y, _ = arrays()
    first, again, other = (
        weir.sklearn.Regressor(epochs=1, random_state=state).fit(x, y).predict(x)
        for state in (5, 5, np.random.RandomState(0))
    )
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_a_matrix_of_labels():
    x = arrays(500)[0]
    y = (x > [0, 0.5]).astype(np.int8)
    classifier = weir.sklearn.Classifier(effort="fast").fit(x, y)
    assert classifier.predict_proba(x).shape == y.shape
    assert classifier.predict(x).dtype == y.dtype and classifier.score(x, y) > 0.95


def test_quantiles_have_a_last_axis():
    x, y, _ = arrays()
    regressor = weir.sklearn.Regressor(quantiles=[0.1, 0.5, 0.9], epochs=5).fit(x, y)
    quantiles = regressor.predict_quantiles(x)
    assert quantiles.shape == (256, 3) and (np.diff(quantiles) >= 0).all()
    np.testing.assert_array_equal(quantiles[:, 1], regressor.predict(x))


def test_the_best_effort_lives_in_memory_too():
    x, y, _ = arrays(150)
    run = weir.train((x, y), effort="best", epochs=5)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(run)).predict(x), run.predict(x))
    run.save("kept")
    np.testing.assert_array_equal(weir.load("kept").predict(x), run.predict(x))
