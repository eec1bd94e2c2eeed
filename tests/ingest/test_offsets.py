"""Columns whose detail float32 would flatten are stored less a float64 offset."""

import numpy as np
import pandas as pd
import pytest
from ingest.arrays import npy
from PIL import Image

DRAW = np.random.default_rng(0)
ROWS = 600
STEPS = DRAW.permutation(ROWS) % 60

FLATTENED = {
    "seconds": (1.7e9 + STEPS, 0),
    "microseconds": (1.7e15 + STEPS, 0),
    "a year of seconds": (1.7e9 + DRAW.integers(0, 31_000_000, ROWS), 0),
    "negative": (-3e8 - STEPS / 4, 1e-6),
    "latitudes": (np.round(37.7749 + STEPS * 1e-6, 6), 1e-11),
    "after a zero": (np.r_[0, 1.7e9 + STEPS[1:]], 0),
    "among zeros": (np.where(STEPS % 3, 0, 1.7e9 + STEPS), 0),
}


def true_values(stored, key="features", column=0):
    values = stored.array("x" if key == "features" else "y")[:, column].astype(np.float64)
    if key == "features" and "offsets" in stored.schema:
        return values + stored.schema["offsets"][column]
    return values + (stored.schema[key][column].get("offset", 0) if stored.schema[key] else 0)


def csv(**columns):
    return pd.DataFrame(columns).to_csv(index=False)


@pytest.mark.parametrize("name", FLATTENED)
def test_tables_and_arrays_keep_their_detail(ingest, name):
    values, error = FLATTENED[name]
    table = ingest(csv(x=values, z=STEPS, y=values[::-1]), "--target", "y")
    labels = ingest.file(npy(values[::-1]))
    array = ingest(npy(np.c_[values, STEPS]), "--labels", labels)
    for stored in (table, array):
        np.testing.assert_allclose(true_values(stored), values, rtol=0, atol=error)
        np.testing.assert_allclose(true_values(stored, "targets"), values[::-1], rtol=0, atol=error)
        np.testing.assert_array_equal(stored.array("x")[:, 1], STEPS)


def test_ordinary_columns_are_stored_as_they_are(ingest):
    columns = {
        "normal": DRAW.normal(100, 1, ROWS),
        "year": 2011 + STEPS % 2,
        "pressure": np.round(DRAW.normal(1013, 0.5, ROWS), 2),
        "people": np.round(DRAW.lognormal(17, 1, ROWS)),
        "constant": np.full(ROWS, 0.1),
        "mostly constant": np.where(STEPS, 0.1, STEPS[::-1]),
        "float64 noise": np.where(STEPS % 2, 0.3, 0.1 + 0.2),
        "float32 noise": np.where(STEPS % 2, 1, 1.0000001),
    }
    values = np.column_stack(list(columns.values()))
    for source in (csv(**columns), npy(values)):
        np.testing.assert_array_equal(ingest(source).array("x"), values.astype(np.float32))


def test_the_offset_is_chosen_from_all_rows(ingest):
    values = 1.7e9 + np.arange(120_000.0) % 60
    values[:30_000] = np.arange(30_000) % 7
    values[50_000] = 1.7e12
    source = ingest.file(csv(x=values, pad=["some words"] * len(values)))
    stored = ingest(source, "--threads", 3)
    np.testing.assert_array_equal(true_values(stored)[60_000:], values[60_000:])
    assert stored.files() == ingest(source, "--threads", 1).files()


def test_int64_beyond_float64s_reach_of_float32(ingest):
    values = 2**50 + STEPS.astype(np.int64)
    stored = ingest(npy(values[:, None]))
    np.testing.assert_array_equal(true_values(stored), values)


@pytest.mark.parametrize(("step", "rows"), [("s", 60), ("h", 5 * 8766), ("50ms", 90)])
def test_times_are_shown_as_they_were_written(ingest, weir, step, rows):
    times = pd.date_range("2021-05-01 12:00", periods=rows, freq=step)
    stored = ingest(csv(at=times))
    seconds = (times - pd.Timestamp(0)).total_seconds()
    error = (times[1] - times[0]).total_seconds() / 500
    np.testing.assert_allclose(true_values(stored) * 86400, seconds, rtol=0, atol=error)
    summary = weir.json("inspect", stored.folder, "--head", 60)
    assert [pd.Timestamp(row["cells"][0]) for row in summary["head"]] == list(times[:60])
    assert pd.Timestamp(summary["columns"][0]["latest"]) == times[-1]


def test_inspect_shows_true_values(ingest, weir):
    latitudes, seconds = FLATTENED["latitudes"][0], FLATTENED["seconds"][0]
    table = ingest(csv(x=latitudes, y=seconds), "--target", "y").folder
    summary = weir.json("inspect", table, "--head", 5)
    assert [row["cells"] for row in summary["head"]] == np.c_[latitudes, seconds][:5].tolist()
    for column, values in zip(summary["columns"], (latitudes, seconds), strict=True):
        assert (column["min"], column["max"]) == (values.min(), values.max())
        assert column["mean"] == pytest.approx(values.mean(), rel=1e-13)
        assert column["std"] == pytest.approx(values.std())
    assert "37.774959" in weir("inspect", table).stdout

    both = np.c_[latitudes, seconds]
    summary = weir.json("inspect", ingest(npy(both)).folder, "--head", 2)
    assert [row["first_values"] for row in summary["head"]] == both[:2].tolist()
    assert (summary["values"]["min"], summary["values"]["max"]) == (both.min(), both.max())
    assert summary["values"]["std"] == pytest.approx(both.std())


@pytest.mark.parametrize("kind", ["table", "array"])
def test_later_rows_take_the_same_offsets(ingest, weir, kind):
    def source(x):
        y = 2e9 + x % 60
        if kind == "table":
            return ingest.file(csv(x=x, y=y)), "--target", "y"
        return ingest.file(npy(x[:, None])), "--labels", ingest.file(npy(y))

    x, later = 1.7e9 + 40 + STEPS, 1.7e9 + 40 + np.array([7.0, 50])
    first = ingest(*source(x))
    like = ingest(*source(later), "--like", first.folder)
    assert like.schema == first.schema
    np.testing.assert_array_equal(true_values(like), later)

    weir("train", first.folder, "--model", "dense", "--lr", 0.05, "--epochs", 20, "-o", "run")
    path, *labels = source(later)
    assert weir.json("eval", "run", path, *labels * (kind == "array"))["rmse"] < 0.5
    if kind == "table":
        kept = weir("predict", "run", like.folder, "--keep", "x").stdout.splitlines()[1:]
        assert [float(line.split(",")[0]) for line in kept] == later.tolist()

    appended = ingest.append(first, *source(later))
    np.testing.assert_array_equal(true_values(appended), np.r_[x, later])
    np.testing.assert_array_equal(true_values(appended, "targets")[-2:], [2e9 + 7, 2e9 + 50])


def test_labels_of_image_files(ingest, tmp_path):
    (tmp_path / "in").mkdir()
    names = [f"{i:02}.png" for i in range(30)]
    for name in names:
        Image.new("L", (2, 2)).save(tmp_path / "in" / name)
    times = 1.7e9 + np.arange(30)
    first = ingest(tmp_path / "in", "--labels", ingest.file(csv(file=names, at=times)))
    np.testing.assert_array_equal(true_values(first, "targets"), times)
    one = ingest.file(csv(file=names[:1], at=[1.7e9 + 1001]))
    like = ingest(tmp_path / "in", "--labels", one, "--like", first.folder)
    assert true_values(like, "targets").tolist() == [1.7e9 + 1001]
