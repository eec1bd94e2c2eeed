"""The estimators in scikit-learn's own tools."""

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.utils.estimator_checks import check_estimator

weir = pytest.importorskip("weir", reason="a build under sanitizers has no Python package")
pytestmark = pytest.mark.filterwarnings("ignore::weir.SameSeedWarning")


def test_cross_validation_of_a_frame(frame):
    x, y = frame[["a", "b, too", "shade"]], frame["size"].round()
    scores = cross_val_score(weir.sklearn.Regressor(lr=0.01), x, y, cv=3)
    for score, (fitted, held) in zip(scores, KFold(3).split(x), strict=True):
        run = weir.train((x.iloc[fitted], y[fitted]), "dense:64,relu,dense", lr=0.01)
        errors = run.predict(x.iloc[held]) - y[held]
        assert score == pytest.approx(1 - np.mean(errors**2) / np.var(y[held]))
    assert min(scores) > 0.95


def test_a_grid_search_of_classes(frame):
    x, y = frame[["a", "b, too"]], frame["kind"]
    estimator = weir.sklearn.Classifier(class_weight={"low": 1.5})
    search = GridSearchCV(estimator, {"lr": [1e-9, 0.01]}, cv=2, scoring="roc_auc").fit(x, y)
    assert search.best_params_ == {"lr": 0.01} and search.best_score_ > 0.97
    assert list(search.classes_) == ["high", "low"]
    assert search.best_estimator_.run_.settings["class-weight"] == "0=1,1=1.5"
    with pytest.warns(UserWarning, match="feature names"):
        np.testing.assert_array_equal(search.predict(x.to_numpy()), search.predict(x))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("name", ["Regressor", "Classifier"])
def test_scikit_learns_own_checks(name):
    results = check_estimator(getattr(weir.sklearn, name)(lr=0.01, val=0, epochs=20), on_fail=None)
    assert len(results) > 40
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
