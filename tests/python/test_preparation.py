"""What a model is fed, as the loader shows it, held against NumPy and pandas."""

import numpy as np
import pandas as pd
import pytest
from pipeline.reference import scaled
from sklearn.preprocessing import StandardScaler

import weir


def fed(source, **keywords):
    """The training rows' inputs in order, and the loader."""
    if isinstance(source, pd.DataFrame):
        dataset = weir.ingest(source, "data", target="y", task="regression", overwrite=True)
    else:
        dataset = weir.ingest(source, "data", task="regression", overwrite=True)
    loader = weir.Loader(dataset, batch=4096, shuffle=False, **keywords)
    return np.concatenate([x for x, _ in loader]), loader


def table_of(**columns):
    table = pd.DataFrame(columns)
    return table if "y" in table else table.assign(y=np.random.default_rng(9).random(len(table)))


def groups_of(loader):
    return {
        (each["column"], each["kind"]): slice(each["first"], each["first"] + each["count"])
        for each in loader.summary["derived"]
    }


def harmonics(turns, count):
    angles = 2 * np.pi * np.outer(turns, range(1, count + 1))
    return np.dstack([np.sin(angles), np.cos(angles)]).reshape(len(angles), -1)


@pytest.mark.parametrize("as_array", [False, True])
def test_a_gap_is_an_input_where_the_training_rows_had_one(as_array):
    a, b, late = np.random.default_rng(0).normal(size=(3, 100))
    a[::7], late[95] = np.nan, np.nan
    table = table_of(a=a, b=b, ticked=np.where(b > 0, 1, np.nan), late=late)
    source = (table.to_numpy()[:, :4], table.y.to_numpy()) if as_array else table
    x, loader = fed(source, val=0.2, split="tail")
    x = np.concatenate([x, *(x for x, _ in loader.validation)])
    numbers = [scaled(a, a[:80]), scaled(b, b[:80]), 0 * b, scaled(late, late[:80])]
    np.testing.assert_allclose(x.T, [*numbers, np.isnan(a), b <= 0, 0 * b], atol=1e-5)
    assert loader.shape == (7,)


@pytest.mark.parametrize("rows", [40, 20000])
@pytest.mark.parametrize("typo", [83252, -1e30])
def test_a_typo_does_not_set_the_scale(rows, typo):
    clean = np.random.default_rng(0).uniform(1, 9, rows)
    x, loader = fed(table_of(a=[typo, *clean]))
    winsorised = np.clip([typo, *clean], clean.min(), clean.max())
    expected = StandardScaler().fit_transform(winsorised[:, None])
    np.testing.assert_allclose(x[1:], expected[1:], atol=1e-5)
    assert 2.5 < abs(x[0, 0] - expected[0, 0]) < 3.0001
    assert loader.summary["far_cells"] == 1


def test_the_loader_s_scaling_tells_what_it_does_to_new_values():
    a = np.r_[np.random.default_rng(0).normal(5, 2, 80), np.geomspace(9, 1e6, 19), -40]
    _, loader = fed(table_of(a=a), val=0.2, split="tail")
    ((x, _),) = loader.validation
    np.testing.assert_allclose(x[:, 0], scaled(a[80:], a[:80]), atol=1e-5)
    mean, std = a[:80].mean(), a[:80].std()
    expected = {"mean": mean, "std": std, "low": a[:80].min() - std, "high": a[:80].max() + std}
    scaling = {key: value for key, (value,) in loader.summary["scaling"].items()}
    assert scaling == pytest.approx(expected, rel=1e-5)


def test_sparse_and_tiny_columns_keep_their_values_and_a_heavy_tail_its_order():
    random = np.random.default_rng(0)
    sparse = np.where(random.random(20000) < 0.01, random.uniform(1, 1000, 20000), 0)
    table = table_of(
        sparse=sparse,
        mostly_999=999 - sparse,
        joules=random.uniform(1, 2, 20000) * 1e-19,
        heavy=random.lognormal(0, 3, 20000),
    )
    x, _ = fed(table)
    for place, name in enumerate(["sparse", "mostly_999", "joules"]):
        assert np.corrcoef(x[:, place], table[name])[0, 1] > 0.99999 and x[:, place].std() > 0.5
    assert np.diff(x[np.argsort(table.heavy), 3]).min() >= 0
    assert np.subtract(*np.percentile(x[:, 3], [75, 25])) > 0.1


def test_a_tail_that_the_target_follows_is_kept_whole():
    people = np.random.default_rng(0).lognormal(0, 3, 2000)
    x, loader = fed(table_of(people=people, y=people / 10))
    assert np.corrcoef(x[:, 0], people)[0, 1] > 0.999999 and loader.summary["far_cells"] == 0


def test_a_date_s_cycles():
    hours = np.random.default_rng(0).integers(0, 24 * 365 * 5, 500)
    when = pd.Series(pd.Timestamp("1967-03-01") + pd.to_timedelta(hours, "h"))
    when[3] = pd.NaT
    x, loader = fed(table_of(when=when))
    days = (when - pd.Timestamp(0)) / pd.Timedelta(days=1)
    expected = {
        "missing": when.isna().to_numpy()[:, None],
        "day": harmonics(when.dt.hour / 24, 4),
        "week": when.dt.day_of_week.to_numpy()[:, None] == np.arange(7),
        "month": harmonics((when.dt.day - 1) / when.dt.days_in_month, 2),
        "year": harmonics(days / 365.2425, 3),
    }
    assert list(groups_of(loader)) == [("when", kind) for kind in expected]
    for (_, kind), places in groups_of(loader).items():  # float32 days are good to five seconds.
        np.testing.assert_allclose(x[:, places], np.nan_to_num(expected[kind]), atol=2e-3)


@pytest.mark.parametrize(
    ("step", "rows", "cycles"),
    [
        ("min", 600, []),
        ("h", 100, ["day"]),
        ("D", 60, ["week"]),
        ("B", 400, ["week", "month", "year"]),
        ("W", 100, ["month", "year"]),
        ("MS", 60, ["year"]),
        ("YS", 60, []),
    ],
)
def test_span_and_resolution_choose_the_cycles(step, rows, cycles):
    _, loader = fed(table_of(when=pd.date_range("2001-01-01", periods=rows, freq=step)))
    assert [kind for _, kind in groups_of(loader)] == cycles


def test_a_cycle_that_the_training_rows_do_not_span_is_not_fed():
    x, loader = fed(table_of(when=pd.date_range("2001-01-01", periods=500)), val=0.5)
    groups = groups_of(loader)
    assert not x[:, groups["when", "year"]].any() and x[:, groups["when", "week"]].sum() == 250


def test_each_channel_of_a_signal_is_standardised():
    random = np.random.default_rng(0)
    signals = random.uniform(-1, 1, (60, 64, 3)) * [1e-3, 1, 500] + [0, -20, 4000]
    x, _ = fed((signals, random.random(60)), val=0.25, split="tail")
    expected = StandardScaler().fit_transform(signals[:45].reshape(-1, 3))
    np.testing.assert_allclose(x.reshape(-1, 3), expected, atol=1e-4)


def test_a_target_with_an_offset_is_float64_in_the_loader_and_in_predictions():
    seconds = np.arange(240) % 60
    table = table_of(a=seconds + np.linspace(0, 0.01, 240), y=1.7e9 + seconds)
    _, loader = fed(table)
    ((_, y),) = loader
    np.testing.assert_array_equal(y[:, 0], table.y)
    run = weir.train("data", "dense", lr=0.05, epochs=60, quiet=True)
    np.testing.assert_allclose(run.predict(table), table.y, rtol=0, atol=0.5)
