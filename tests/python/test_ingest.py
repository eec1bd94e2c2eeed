"""What is in memory gives the dataset that its file would."""

import json

import h5py
import hdf5plugin  # noqa: F401
import numpy as np
import pandas as pd
import pytest

import weir

pytestmark = pytest.mark.filterwarnings("ignore::weir.SameSeedWarning")


def stored(dataset, name):
    with h5py.File(dataset.path / "shard-00000.h5") as shard:
        return shard[name][...]


def test_a_frame_is_read_as_its_csv(frame, command):
    frame.to_csv("table.csv", index=False)
    command("ingest", "table.csv", "--target", "size", "--drop", "kind", "-o", "typed")
    dataset = weir.ingest(frame, "held", target="size", drop=["kind"])
    assert (len(dataset), dataset.shape, dataset.task) == (400, (3,), "regression")
    assert dataset.summary["columns"] == command.json("inspect", "typed")["columns"]
    np.testing.assert_array_equal(stored(dataset, "x")[:, :2], frame.iloc[:, :2].astype("f4"))
    np.testing.assert_array_equal(stored(dataset, "y")[:, 0], frame["size"].astype("f4"))
    assert dataset.head(2) == command.json("inspect", "typed", "--head", 2)["head"]
    dataset.verify()


def test_numbers_are_good_names_for_a_frames_columns(capsys):
    dataset = weir.ingest(pd.DataFrame(np.eye(3)), "held")
    assert "--no-header" not in capsys.readouterr().err
    assert (len(dataset), dataset.task) == (3, None)


def test_pandas_types_and_awkward_text():
    rows = 30
    frame = pd.DataFrame(
        {
            0: pd.Categorical(np.arange(rows) % 3),
            "when": pd.date_range("1970-01-02", periods=rows),
            "flag": np.arange(rows) % 2 == 0,
            "count": pd.array([None, *range(rows - 1)], dtype="Int64"),
            'a "b";\nc': ["x;y", 'q"\rr', "line\nbreak"] * 10,
        },
        index=np.arange(rows)[::-1],
    )
    y = pd.Series(np.linspace(0, 1, rows), name="flag")
    dataset = weir.ingest((frame, y), "held")
    columns = dataset.summary["columns"]
    assert [column["kind"] for column in columns] == [
        "category",
        "date",
        "number",
        "number",
        "category",
        "number",
    ]
    assert columns[-1]["name"] == "flag_"
    row = np.arange(rows)
    expected = [row % 3, row + 1, row % 2 == 0, [np.nan, *row[:-1]], row % 3]
    np.testing.assert_array_equal(stored(dataset, "x"), np.transpose(expected))
    np.testing.assert_array_equal(stored(dataset, "y")[:, 0], y.astype("f4"))


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        lambda x: x.astype(">f8"),
        lambda x: x.astype(object),
        np.ndarray.tolist,
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    ],
)
def test_arrays_in_any_form(form):
    x = np.random.default_rng(0).normal(size=(9000, 5))
    labels = pd.Series(["b", "a", "c"] * 3000)
    dataset = weir.ingest(form(x), "held", labels=labels)
    np.testing.assert_array_equal(stored(dataset, "x"), x.astype("f4"))
    np.testing.assert_array_equal(stored(dataset, "y"), np.arange(9000) % 3)
    assert {entry["name"] for entry in dataset.summary["classes"]} == {"a", "b", "c"}


@pytest.mark.parametrize(
    ("y", "task"),
    [
        (np.arange(60) % 3, "classification"),
        (np.arange(60), "regression"),
        (np.arange(60.0) % 3, "classification"),
        (np.arange(60) % 3 + 3, "regression"),
        (np.arange(60.0) % 2, "classification"),
        (pd.Series(np.arange(60) % 30, dtype="category"), "classification"),
        (["1", "5", "9"] * 20, "classification"),
    ],
)
def test_y_alone_decides_the_task(frame, y, task):
    x = frame[["a"]][:60]
    assert weir.ingest((x, y), "frame").task == weir.ingest((x.to_numpy(), y), "array").task == task


def test_a_count_is_an_amount_however_many_rows_there_are(command):
    draw = np.random.default_rng(0)
    x, y = draw.normal(size=(12_000, 1)), draw.negative_binomial(2, 0.02, 12_000)
    table = pd.DataFrame({"x": x[:, 0], "y": y})
    table.to_csv("table.csv", index=False)
    assert command.json("ingest", "table.csv", "--target", "y", "-o", "a")["task"] == "regression"
    assert weir.ingest((x, y), "b").task == weir.ingest((table[["x"]], y), "c").task == "regression"


def table_of(library, columns):
    if library == "dict":
        return columns
    if library == "records":
        return np.rec.fromarrays(list(columns.values()), names=list(columns))
    module = pytest.importorskip(library)
    return module.table(columns) if library == "pyarrow" else module.DataFrame(columns)


@pytest.mark.parametrize("library", ["polars", "pyarrow", "dict", "records"])
def test_any_frame_is_read_by_name(library):
    draw = np.random.default_rng(0)
    columns = {
        "at": 1.7e9 + draw.integers(0, 60, 200),
        "shade": draw.choice(["pale", 'd"ark,\n', "mid"], 200),
        "day": np.datetime64("2024-01-01", "ms") + draw.integers(0, 9, 200) * 86_400_000,
        "gaps": np.where(np.arange(200) % 9, draw.normal(size=200), np.nan),
    }
    y = columns["at"] - 1.7e9 + 20 * (columns["shade"] == "mid") + 0.5
    ours, theirs = table_of(library, columns), pd.DataFrame(columns)
    datasets = weir.ingest((ours, y), "ours"), weir.ingest((theirs, y), "theirs")
    assert datasets[0].summary["columns"] == datasets[1].summary["columns"]
    assert [row["cells"][0] for row in datasets[0].head(9)] == columns["at"][:9].tolist()
    run = weir.train(datasets[0], "dense", epochs=2, quiet=True)
    reversed_columns = table_of(library, dict(reversed(columns.items())))
    np.testing.assert_array_equal(run.predict(reversed_columns), run.predict(theirs))


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("made", [lambda y: y, lambda y: -2 * y, lambda y: y > 120])
def test_a_target_left_in_x_is_not_trained_on(frame, library, made):
    x = table_of(library, {name: frame[name].to_numpy() for name in ("a", "size")})
    with pytest.warns(weir.LeftOutWarning, match="'size'"):
        run = weir.train((x, made(x["size"])), "dense", epochs=1, quiet=True)
    assert (run.features, run.targets) == (["a"], ["size"])
    without = table_of(library, {"a": frame["a"].to_numpy()})
    assert run.evaluate((x, made(x["size"]))) == run.evaluate((without, made(x["size"])))


def test_a_target_without_a_name_is_known_by_its_values(frame):
    x, y = frame[["a", "size"]], frame["size"].to_numpy()
    with pytest.warns(weir.LeftOutWarning, match="'size' .a copy of the target"):
        assert weir.ingest((x, y), "frame").shape == (1,)
    with pytest.warns(weir.LeftOutWarning, match="'column2'"):
        assert not stored(weir.ingest((x.to_numpy(), y), "array"), "x")[:, 1].any()


def test_the_next_value_of_a_feature_is_a_fair_target(frame):
    x = frame[["a", "size"]]
    assert weir.ingest((x, x["size"].shift(-1)), "held").shape == (2,)


@pytest.mark.filterwarnings("error")
def test_a_column_that_is_left_out_warns_even_when_quiet(frame):
    frame = frame[["a", "size"]].assign(note=[f"note {i}" for i in range(len(frame))])
    frame.loc[0, "size"] = np.nan
    keywords = {"target": "size", "quiet": True}
    for call in (
        lambda: weir.ingest(frame, "held", **keywords),
        lambda: weir.ingest(frame, "held", **keywords),
        lambda: weir.train(frame, "dense", epochs=1, **keywords),
        lambda: weir.sweep(frame, "dense", vary={"lr": [0.1]}, epochs=1, **keywords),
    ):
        with pytest.warns(weir.LeftOutWarning, match="column 'note' .free text") as caught:
            call()
        assert [warning.filename for warning in caught] == [__file__]
    weir.ingest(frame, "asked", drop="note", **keywords)
    weir.ingest(frame[1:9], "held", append=True, quiet=True)
    with pytest.warns(weir.LeftOutWarning, match="column 'extra'"):
        weir.ingest(frame.assign(extra=1), "held", append=True, quiet=True)


def test_the_same_call_again_and_another(pictures):
    x, y = pictures
    weir.ingest((x, y), "held")
    assert len(weir.ingest((x.copy(), y), "held")) == 70
    with pytest.raises(FileExistsError, match="the array X is not what it was made from"):
        weir.ingest((x[::-1], y), "held")
    assert len(weir.ingest((x[:9], y[:9]), "held", append=True)) == 79


@pytest.mark.parametrize(
    ("source", "keywords", "error", "words"),
    [
        ((np.ones((3, 2)), [1, 2]), {}, weir.InputError, "2 labels for 3 rows"),
        (
            (np.ones((3, 2)), pd.Series(["a", None, "b"])),
            {},
            weir.InputError,
            "row 2: its label is missing",
        ),
        ((pd.DataFrame({"a": [1, 2]}), [1]), {}, weir.InputError, "1 targets for 2 rows"),
        (np.array([[1, "many"]], object), {}, ValueError, "could not convert string"),
        (np.ma.masked_less(np.eye(3), 1), {}, weir.InputError, "filled"),
        (np.eye(3), {"dtype": "int8"}, weir.UsageError, "--dtype takes float32"),
        (np.eye(3), {"taget": "a"}, TypeError, "is 'target' meant"),
        (np.eye(3), {"device": "cuda"}, TypeError, "unexpected keyword 'device'"),
        (pd.DataFrame({"a": [1, 2]}), {"no_header": True}, weir.UsageError, "not a DataFrame"),
        ("absent.csv", {}, OSError, "cannot open absent.csv"),
    ],
)
def test_refusals_leave_nothing(source, keywords, error, words, tmp_path):
    with pytest.raises(error, match=words):
        weir.ingest(source, "held", **keywords)
    assert [path.name for path in tmp_path.iterdir()] == ["scratch"]


@pytest.mark.memory
def test_nothing_is_copied_whole(python):
    grown_mib = python("""
import json, numpy as np, pandas as pd, weir
def peak():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024
x = np.full((200, 200, 200, 3), 0.5)
frame = pd.DataFrame({"text": ["a" * 1000, "b" * 1000] * 25_000})
before = peak()
weir.ingest(x[:, ::-1], "array", threads=2)
weir.ingest(frame, "frame", threads=2)
print(json.dumps(peak() - before))
""")
    assert json.loads(grown_mib) < 25  # The array is 183 MiB, and the frame's CSV 50.
