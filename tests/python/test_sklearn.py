"""The estimators in scikit-learn's own tools."""

import numpy as np
import pytest
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.utils.estimator_checks import check_estimator

import weir

pytestmark = pytest.mark.filterwarnings("ignore::weir.SameSeedWarning")


def test_cross_validation_of_a_frame(frame):
    x, y = frame[["a", "b, too", "shade"]], frame["size"].round()
    scores = cross_val_score(weir.sklearn.Regressor(lr=0.01, epochs=10), x, y, cv=3)
    for score, (fitted, held) in zip(scores, KFold(3).split(x), strict=True):
        run = weir.train((x.iloc[fitted], y[fitted]), lr=0.01, epochs=10)
        errors = run.predict(x.iloc[held]) - y[held]
        assert score == pytest.approx(1 - np.mean(errors**2) / np.var(y[held]))
    assert min(scores) > 0.95


def test_a_grid_search_of_classes(frame):
    x, y = frame[["a", "b, too"]], frame["kind"]
    estimator = weir.sklearn.Classifier(class_weight={"low": 1.5}, epochs=10)
    search = GridSearchCV(estimator, {"lr": [1e-9, 0.01]}, cv=2, scoring="roc_auc").fit(x, y)
    assert search.best_params_ == {"lr": 0.01} and search.best_score_ > 0.97
    assert list(search.classes_) == ["high", "low"]
    assert search.best_estimator_.run_.settings["class-weight"] == "0=1,1=1.5"
    with pytest.warns(UserWarning, match="feature names"):
        np.testing.assert_array_equal(search.predict(x.to_numpy()), search.predict(x))


def test_by_default_they_train_until_there_is_no_gain(frame):
    regressor = weir.sklearn.Regressor("dense", lr=0.05).fit(frame[["b, too"]], frame["size"])
    assert regressor.run_.result["stopped_early"]


def test_each_says_its_own_task(frame):
    x, y = frame[["a"]], np.arange(len(frame)) % 3
    assert weir.sklearn.Regressor(epochs=1).fit(x, y).run_.classes is None
    assert list(weir.sklearn.Classifier(epochs=1).fit(x, 7 * y).classes_) == [0, 7, 14]


@pytest.mark.parametrize("positive", ["high", "low"])
def test_the_positive_class_is_a_label_of_y(frame, positive):
    x, y = frame[["a"]], frame["kind"]
    classifier = weir.sklearn.Classifier(positive=positive, epochs=2, split="tail", val=0.25)
    predicted = classifier.fit(x, y).predict(x[300:])
    expected = f1_score(y[300:], predicted, pos_label=positive)
    assert classifier.run_.result["val_f1"] == pytest.approx(expected)
    with pytest.raises(weir.UsageError, match="positive names 'mid'"):
        classifier.set_params(positive="mid").fit(x, y)


def test_columns_can_be_groups_times_and_categories(frame):
    rows = np.arange(len(frame))
    x, y = frame[["a"]].assign(ward=rows // 10, step=rows, level=rows % 3), frame["size"]
    grouped = weir.sklearn.Regressor(epochs=1, group="ward", categorical="level", drop="step")
    assert grouped.fit(x, y).run_.features == ["a", "level"]
    assert grouped.run_.settings["split"] == "group"
    on_array = weir.sklearn.Regressor(epochs=1, group=2, categorical=[4], drop=3)
    predicted = on_array.fit(x.to_numpy(), y).predict(x.to_numpy())
    np.testing.assert_array_equal(predicted, grouped.predict(x[x.columns[::-1]]))
    assert weir.sklearn.Regressor(epochs=1, time="step").fit(x, y).run_.settings["split"] == "time"


def test_polars_is_read_by_name(frame):
    polars = pytest.importorskip("polars")
    x = polars.DataFrame({name: frame[name].tolist() for name in ("a", "shade")})
    ours = weir.sklearn.Regressor(epochs=2).fit(x, polars.Series(frame["size"].tolist()))
    theirs = weir.sklearn.Regressor(epochs=2).fit(frame[["a", "shade"]], frame["size"])
    assert list(ours.feature_names_in_) == ["a", "shade"]
    np.testing.assert_array_equal(ours.predict(x[["shade", "a"]]), theirs.predict(frame))


def test_a_target_left_in_x_is_left_out_with_a_warning(frame):
    x, labels = frame[["a", "kind"]], np.where(frame["kind"] == "low", 2, 5)
    for y in (frame["kind"], frame["kind"].to_numpy()):
        with pytest.warns(weir.LeftOutWarning, match="'kind'"):
            assert weir.sklearn.Classifier(epochs=1).fit(x, y).run_.features == ["a"]
    with pytest.warns(weir.LeftOutWarning, match="'column2'"):
        classifier = weir.sklearn.Classifier(epochs=1).fit(np.c_[frame["a"], labels], labels)
    np.testing.assert_array_equal(*classifier.predict_proba([[0.5, 2], [0.5, 5]]))


@pytest.mark.filterwarnings("ignore::weir.LeftOutWarning")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("name", ["Regressor", "Classifier"])
def test_scikit_learns_own_checks(name):
    estimator = getattr(weir.sklearn, name)(lr=0.01, val=0, epochs=20)
    excused = {"check_sample_weight_equivalence_on_dense_data": "repeated rows change the batches"}
    results = check_estimator(estimator, on_fail=None, expected_failed_checks=excused)
    assert len(results) > 40
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


def test_a_sentinel_in_y_can_be_settled():
    X = np.random.default_rng(0).normal(size=(200, 2))
    y = np.where(np.arange(200) % 10, 3 * X[:, 0], -9999)
    with pytest.raises(weir.InputError, match="-9999 in 20 rows"):
        weir.sklearn.Regressor().fit(X, y)
    assert weir.sklearn.Regressor(na="-9999").fit(X, y).score(X, 3 * X[:, 0]) > 0.99
    assert weir.sklearn.Regressor(not_na="-9999", epochs=1).fit(X, y).predict(X).shape == (200,)
