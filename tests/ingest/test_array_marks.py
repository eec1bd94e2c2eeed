"""Numbers that stand for a missing value in an array are treated as those of a table are."""

import json

import h5py
import numpy as np
import pytest


@pytest.fixture
def rows():
    random = np.random.default_rng(0)
    x = random.uniform(1, 9, (400, 3)).round(2)
    return x, 3 * x[:, 0] + x[:, 1] + 0.005


def saved(folder, name, array):
    np.save(folder / name, array)
    return folder / f"{name}.npy"


@pytest.mark.parametrize(("dtype", "mark"), [("f8", -9999), ("f4", -99.9), ("i2", 32767)])
def test_a_feature_agrees_with_its_csv(ingest, tmp_path, rows, dtype, mark):
    x = (10 * rows[0]).round().astype(dtype)
    x[::7, 1] = x[3, 2] = mark
    expected = np.where(x == x[0, 1], np.nan, x).astype("f4")
    stored = ingest(saved(tmp_path, "x", x))
    np.testing.assert_array_equal(stored.array("x"), expected)
    assert stored.schema["sentinels"] == [[], [mark], [mark]]
    assert f"'column2' has {mark} in 58 rows" in stored.notices
    table = ingest("a,b,c\n" + "".join(",".join(map(str, row)) + "\n" for row in x))
    np.testing.assert_array_equal(table.array("x"), expected)
    kept = ingest(tmp_path / "x.npy", f"--not-na={mark}")
    np.testing.assert_array_equal(kept.array("x"), x.astype("f4"))


def test_a_sentinel_does_not_hide_an_offset(ingest, tmp_path):
    x = 1.7e9 + np.arange(200.0)[:, None]
    x[np.arange(200) % 3 > 0] = -9999
    stored = ingest(saved(tmp_path, "x", x))
    values = stored.array("x").astype("f8") + stored.schema["offsets"]
    np.testing.assert_array_equal(values, np.where(x < 0, np.nan, x))


def test_bytes_have_none(ingest, tmp_path, rows):
    x = (4 * rows[0]).astype("u1")
    x[::9] = 255
    np.testing.assert_array_equal(ingest(saved(tmp_path, "x", x)).array("x"), x)


def test_a_label_stops_ingest_and_eval(ingest, weir, tmp_path, rows):
    x, y = saved(tmp_path, "x", rows[0]), rows[1].copy()
    clean = ingest(x, "--labels", saved(tmp_path, "clean", y))
    y[::10] = -200
    labels = ["--labels", saved(tmp_path, "y", y)]
    message = ingest.fails(x, *labels)
    assert "-200 in 40 rows" in message and "--na=-200" in message and "--not-na" in message
    stored = ingest(x, *labels, "--na=-200")
    np.testing.assert_array_equal(stored.array("y").ravel(), y[y > 0].astype("f4"))
    np.testing.assert_array_equal(stored.array("x"), rows[0][y > 0].astype("f4"))
    assert ingest(x, *labels, "--not-na=-200").manifest["rows"] == 400
    assert "takes a number" in ingest.fails(x, "--na", "none", code=2)

    weir("train", clean.folder, "--model", "dense", "--epochs", 1, "-o", "run")
    assert "--na=-200" in weir("eval", "run", x, *labels, code=1).stderr
    scores = [
        json.loads(weir("eval", "run", *source, "--json").stdout)
        for source in ([x, *labels, "--na=-200"], [stored.folder])
    ]
    assert scores[0]["rmse"] == pytest.approx(scores[1]["rmse"])


def test_a_model_takes_its_sentinels_as_missing(ingest, weir, tmp_path, rows):
    onnxruntime = pytest.importorskip("onnxruntime")
    x, y = rows
    x[::7, 2] = -9999
    stored = ingest(saved(tmp_path, "x", x), "--labels", saved(tmp_path, "y", y))
    weir("train", stored.folder, "--model", "dense:8,relu,dense", "--epochs", 2, "-o", "run")
    one = saved(tmp_path, "one", x[:1])
    expected = weir("predict", "run", saved(tmp_path, "gap", np.where(x < 0, np.nan, x)[:1])).stdout
    for source in (one, ingest(one).folder, ingest(one, "--like", "run").folder):
        assert weir("predict", "run", source).stdout == expected
    weir("export", "run", "-o", "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    (exported,) = session.run(None, {session.get_inputs()[0].name: x[:1].astype("f4")})
    assert exported.item() == pytest.approx(float(expected.split()[-1]), rel=1e-5)


@pytest.mark.parametrize("shape", [(60, 3), (60, 40, 2), (60, 8, 8, 1)])
@pytest.mark.parametrize(("dtype", "fill"), [("f4", 9.96921e36), ("i2", 7), ("f8", np.nan)])
def test_a_fill_value_is_missing(ingest, weir, tmp_path, shape, dtype, fill):
    random = np.random.default_rng(1)
    x = random.integers(8, 200, shape).astype(dtype)
    gaps = random.random(shape) < 0.1
    x[gaps], y = fill, np.arange(60, dtype="i4") % 2
    y[:4] = -127
    with h5py.File(tmp_path / "grid.nc", "w") as file:
        file.create_dataset("x", data=x).attrs["_FillValue"] = np.array([fill], dtype)
        file.create_dataset("y", data=y).attrs["_FillValue"] = np.int32(-127)
    stored = ingest(tmp_path / "grid.nc")
    expected = np.where(gaps, np.nan, x)[4:].astype("f4")
    np.testing.assert_array_equal(stored.array("x").reshape(expected.shape), expected)
    assert stored.classes() == ["0", "1"] * 28
    weir("train", stored.folder, "--model", "flatten,dense", "--epochs", 1, "-o", "run")
    predicted = weir("predict", "run", "grid.nc:/x").stdout.splitlines()
    assert len(predicted) == 61 and "nan" not in "".join(predicted)
    assert predicted[5:] == weir("predict", "run", stored.folder).stdout.splitlines()[1:]
