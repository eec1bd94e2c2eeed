"""Columns keep their types, and give the dataset that their CSV file does."""

import datetime as dt
import decimal
import json
import sys

import h5py
import hdf5plugin  # noqa: F401
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import weir

pytestmark = [
    pytest.mark.filterwarnings("ignore::weir.SameSeedWarning"),
    pytest.mark.filterwarnings("ignore::weir.LeftOutWarning"),
]


def contents(dataset):
    manifest = json.loads((dataset.path / "manifest.json").read_text())
    with h5py.File(dataset.path / "shard-00000.h5") as shard:
        arrays = {name: array[...].tobytes() for name, array in shard.items()}
    return manifest["schema"], manifest["left_out"], arrays


def cells(source, out="held", **keywords):
    """The first column's kind, and its values as they were stored."""
    dataset = weir.ingest(source, out, overwrite=True, quiet=True, **keywords)
    column = contents(dataset)[0]["features"][0]
    with h5py.File(dataset.path / "shard-00000.h5") as shard:
        values = shard["x"][:, 0].astype("f8") + column.get("offset", 0)
    names = column.get("categories")
    return column["kind"], [None if v != v else names[int(v)] if names else v for v in values]


def reader(table, rows=700):
    """A stream that can be read only once."""
    return pa.RecordBatchReader.from_batches(table.schema, iter(table.to_batches(rows)))


def sales(rows):
    draw = np.random.default_rng(1)
    row = np.arange(rows)
    at = pd.Timestamp("2024-03-30", tz="UTC") + pd.to_timedelta(draw.integers(0, 9e6, rows), "s")
    table = pd.DataFrame(
        {
            "order_id": row + 10**15,
            "store_id": draw.integers(0, 12, rows) + 2**60,
            "patient": [f"p{number}" for number in draw.integers(0, rows // 5, rows)],
            "at": at.tz_convert("Europe/Berlin").where(row > 2),
            "day": pd.Timestamp("1969-12-20") + pd.to_timedelta(row % 40, "D"),
            "epoch": 1_700_000_000 + draw.integers(0, 9000, rows),
            "price": np.where(row % 11, draw.normal(size=rows), np.nan),
            "ozone": np.where(row % 7, draw.uniform(20, 60, rows).round(1), -9999),
            "count": pd.array(np.where(row % 5, row % 9, None), dtype="Int64"),
            "paid": row % 3 == 0,
            "shade": draw.choice(["pale", 'd"ark,\n', " grün ", "?", None], rows),
            "region": draw.choice(["EU", "NA", "AS"], rows),
            "zip": draw.choice(["01234", "98765"], rows),
            "cost": draw.choice(["$1,200.50", "$3"], rows),
            "late": np.where(row < rows - 30, row % 4, row % 4 + 0.5),
            "note": [f"note {number}" for number in row],
            "empty": np.nan,
            "y": np.where(row % 50, draw.integers(0, 3, rows), np.nan),
        }
    )
    return table.assign(again=table["y"])


def saved(table, name):
    table.to_parquet(name, row_group_size=999) if "parquet" in name else table.to_feather(name)
    return name


HOLDERS = {
    "pandas": lambda table: table,
    "objects": lambda table: table.astype(dict.fromkeys(["shade", "zip", "note"], object)),
    "pandas on Arrow": lambda table: pa.table(table).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_pandas,
    "lazy": lambda table: pl.from_pandas(table).lazy(),
    "chunks": lambda table: pa.Table.from_batches(pa.table(table).to_batches(333)),
    "stream": lambda table: reader(pa.table(table)),
    "parquet": lambda table: saved(table, "table.parquet"),
    "feather": lambda table: saved(table, "table.feather"),
}


@pytest.mark.parametrize(
    ("rows", "keywords"), [(200, {}), (6000, {"group": "patient", "time": "day"})]
)
def test_a_frame_its_files_and_its_csv_give_one_dataset(rows, keywords):
    table = sales(rows)
    table.to_csv("table.csv", index=False)
    keywords = keywords | {"target": "y", "quiet": True}
    expected = contents(weir.ingest("table.csv", "csv", **keywords))
    offsets = {column["name"] for column in expected[0]["features"] if column.get("offset")}
    assert offsets == {"at", "epoch"}
    for name, hold in HOLDERS.items():
        assert contents(weir.ingest(hold(table), name, **keywords)) == expected, name


def test_a_model_predicts_and_scores_them_alike(tmp_path):
    table = sales(1500)
    table.to_csv("table.csv", index=False)
    run = weir.train(table, "dense", target="y", epochs=1, quiet=True)
    keep = ["order_id", "day", "price", "paid", "shade", "count", "late"]
    run.predict_csv("table.csv", "expected.csv", keep=keep, proba=True, quiet=True)
    score = run.evaluate("table.csv", quiet=True)
    for name, hold in HOLDERS.items():
        assert run.evaluate(hold(table), quiet=True) == score, name
        run.predict_csv(hold(table[table.columns[::-1]]), "got.csv", keep=keep, proba=True)
        got, expected = (pd.read_csv(f, parse_dates=["day"]) for f in ("got.csv", "expected.csv"))
        pd.testing.assert_frame_equal(got, expected, check_exact=True)
    run.predict_csv(table, "got.csv", keep=keep, proba=True)
    assert (tmp_path / "got.csv").read_text() == (tmp_path / "expected.csv").read_text()


def test_pandas_needs_no_pyarrow(python):
    sales(200).to_csv("table.csv", index=False)
    message = python("""
import sys
sys.modules["pyarrow"] = None
import pandas as pd, weir
table = pd.read_csv("table.csv", dtype={"zip": str, "count": "Int64"}, parse_dates=["day"],
                    keep_default_na=False, na_values=[""], float_precision="round_trip")
table["at"] = pd.to_datetime(table["at"], utc=True)
weir.ingest(table, "held", target="y")
open("a.parquet", "wb").write(b"PAR1\\x15")
try:
    weir.ingest("a.parquet", "none")
except weir.InputError as error:
    print(error)
""")
    assert contents(weir.Dataset("held")) == contents(weir.ingest("table.csv", "csv", target="y"))
    assert "pip install 'weir-train[parquet]'" in message


D = decimal.Decimal
NOON = dt.datetime(1969, 12, 30, 12)
NUMBERS = [
    *((kind, [0, 120, -101], None) for kind in (pa.int8(), pa.int16(), pa.int32(), pa.int64())),
    *((getattr(pa, f"uint{n}")(), [0, 2 ** (n - 1)], None) for n in (8, 16, 32, 64)),
    (pa.float32(), [0.5, -3.25], None),
    (pa.bool_(), [True, False], [1, 0]),
    *(
        (kind(9, 3), [D("-0.125"), D("1234.5"), D(0)], [-0.125, 1234.5, 0])
        for kind in (pa.decimal32, pa.decimal64, pa.decimal128, pa.decimal256)
    ),
    (pa.decimal128(38, 0), [D(-(2**100)), D(3)], [-(2**100), 3]),
    (pa.decimal128(5, -2), [D(-12300), D(0)], [-12300, 0]),
    *(
        (pa.duration(u), [dt.timedelta(minutes=-2), dt.timedelta(0)], [-120, 0])
        for u in ("s", "ns")
    ),
]
DATES = [
    *((kind, [NOON.date(), dt.date(1970, 1, 9)], [-2, 8]) for kind in (pa.date32(), pa.date64())),
    *((pa.timestamp(unit), [NOON], [-1.5]) for unit in ("s", "ms", "us", "ns")),
    (
        pa.timestamp("s", "+06:00"),
        [NOON.replace(tzinfo=dt.timezone(dt.timedelta(hours=6)))],
        [-1.75],
    ),
]
TIMES = [
    (kind, [dt.time(6), dt.time(22, 30)], [0.25, 0.9375])
    for kind in (pa.time32("s"), pa.time32("ms"), pa.time64("us"), pa.time64("ns"))
]
WORDS = ["a", "more than twelve bytes", "日本"]
CATEGORIES = [
    *((kind, WORDS, None) for kind in (pa.string(), pa.large_string(), pa.string_view())),
    (pa.binary(), [word.encode() for word in WORDS], WORDS),
    (pa.binary(2), [b"\xfa\x00", b"\xab\xcd"], ["fa00", "abcd"]),
    (pa.dictionary(pa.uint8(), pa.string()), WORDS, None),
    (pa.dictionary(pa.int64(), pa.int64()), [7, -3], ["7", "-3"]),
]


@pytest.mark.parametrize(
    ("kind", "cases"),
    [("number", NUMBERS), ("date", DATES), ("time", TIMES), ("category", CATEGORIES)],
)
def test_each_arrow_type(kind, cases):
    for arrow_type, values, expected in cases:
        column = pa.array([values[0]] * 3 + [*values, None] * 4, arrow_type)[3:]
        expected = kind, [*(expected or values), None] * 4
        assert cells(reader(pa.table({"a": column}), 3)) == expected, arrow_type


@pytest.mark.parametrize(
    ("column", "names"),
    [
        (pa.array([2**64 - 1, 2**63], pa.uint64()), [str(2**64 - 1), str(2**63)]),
        (pa.array([-(2**63), 2**53 + 1]), [str(-(2**63)), str(2**53 + 1)]),
        (pa.array([D("-0.05"), D(10**33)], pa.decimal128(38, 2)), ["-0.05", f"{10**33}.00"]),
        (pa.array([0.1, 3], pa.float32()), ["0.1", "3"]),
        (pa.array([dt.date(1, 1, 1), dt.date(2000, 2, 29)]), ["0001-01-01", "2000-02-29"]),
        (
            pa.array([NOON.replace(microsecond=500), dt.datetime(2100, 3, 1)]),
            ["1969-12-30 12:00:00.000500", "2100-03-01"],
        ),
    ],
)
def test_a_category_keeps_all_its_digits(column, names):
    assert cells(pa.table({"a": column}), categorical="a") == ("category", names)


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (np.array([1.5, np.nan], ">f2"), ("number", [1.5, None])),
        (np.arange(4, dtype=np.longdouble)[::-2], ("number", [3, 1])),
        (np.array(["1970-03", "NaT"], "M8[M]"), ("date", [59, None])),
        (np.array([90, "NaT"], "m8[m]"), ("number", [5400, None])),
        (np.array([b"a", b"b"]), ("category", ["a", "b"])),
        (pd.array([True, None], "boolean"), ("number", [1, None])),
        (pd.array([None, 2.5], "Float32"), ("number", [None, 2.5])),
        (pd.array(["é", None], "string[python]"), ("category", ["é", None])),
        (pd.arrays.SparseArray([0, 4]), ("number", [0, 4])),
        (pd.period_range("1970-01", periods=2, freq="M"), ("date", [0, 31])),
        (pd.Categorical([10, None, 2]), ("category", ["10", None, "2"])),
        (pd.cut([1, 5], [0, 2, 9]), ("category", ["(0, 2]", "(2, 9]"])),
        (
            pd.Series([D("1.5"), 2, "3", None, pd.NA], dtype=object),
            ("number", [1.5, 2, 3, None, None]),
        ),
        (pl.Series([1, -(2**100)], dtype=pl.Int128), ("number", [1, -(2**100)])),
        (pl.Series(["7", "8"], dtype=pl.Enum(["8", "7"])), ("category", ["7", "8"])),
    ],
)
def test_types_that_arrow_lacks(column, expected):
    is_pandas = type(column).__module__.startswith("pandas")
    assert cells(pd.DataFrame({"a": column}) if is_pandas else {"a": column}) == expected


def test_a_frames_categories_and_index_are_the_same_in_its_file():
    table = pd.DataFrame({"a": pd.Categorical([5, 7, 5]), "y": pd.Categorical([30, 10, 30])})
    table.index = [9, 2, 4]
    held = weir.ingest(table, "held", target="y")
    assert (held.task, held.summary["columns"][0]["kind"]) == ("classification", "category")
    assert contents(weir.ingest(saved(table, "a.parquet"), "file", target="y")) == contents(held)
    assert weir.ingest(table, "asked", target="y", task="regression").task == "regression"


def test_flags_for_cells_reach_typed_ones():
    assert cells({"a": np.array([-1.1, 2], "f4")}, na="-1.1") == ("number", [None, 2])
    assert cells({"a": [5, 2]}, na="5.0") == ("number", [None, 2])
    days = np.array(["1900-01-01", "1970-01-02"], "M8[ns]")
    assert cells({"a": days}, na="1900-01-01") == ("date", [None, 1])
    assert cells({"a": ["1,250", "2"], "b": [0.5, 1]}, decimal=",") == ("number", [1.25, 2])
    assert cells({"a": [1, np.inf, 3]}, skip_bad=True) == ("number", [1, 3])


def test_long_cells_and_wide_rows():
    notes = ["x" * size for size in (1, 300_000, 100_000, 100_000, 2)]
    assert cells({"a": np.arange(5), "b": pa.array(notes)}) == ("number", [0, 1, 2, 3, 4])
    wide = np.arange(60_000.0).reshape(2, -1) + 0.5
    dataset = weir.ingest(pa.table({f"c{i}": column for i, column in enumerate(wide.T)}), "wide")
    assert contents(dataset)[2]["x"] == wide.astype("f4").tobytes()


def test_a_stream_is_read_once_though_its_rows_are_read_twice():
    values = [*map(str, np.arange(20_000) % 3), *["low", "high"] * 2000]
    table = pa.table({"a": values})
    assert cells(reader(table)) == ("category", values)
    with pytest.raises(FileExistsError, match="the stream is not what it was made from"):
        weir.ingest(reader(table[1:]), "held")
    assert len(weir.ingest(reader(table, 123), "held")) == len(values)
    assert len(weir.ingest(reader(table, 456), "held", append=True)) == len(values)
    assert len(weir.ingest(reader(table[5:]), "held", append=True)) == 2 * len(values) - 5


def test_a_stream_takes_y_and_serves_the_estimators(frame):
    from weir.sklearn import Classifier

    x, y = frame[["a", "shade"]], frame["kind"]
    streamed = Classifier(epochs=2).fit(reader(pa.table(x), 70), y)
    expected = Classifier(epochs=2).fit(x, y).predict_proba(x)
    np.testing.assert_array_equal(streamed.predict_proba(reader(pa.table(x))), expected)


def test_duckdb():
    duckdb = pytest.importorskip("duckdb")
    query = duckdb.sql(
        "select (range / 4)::decimal(9, 2) as a, sum(range) from range(3) group by a"
    )
    assert sorted(cells(query)[1]) == [0, 0.25, 0.5]


def broken():
    yield pa.record_batch({"a": [1.0]})
    raise ValueError("the server went away")


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: {"a": [1, np.inf]}, r"the DataFrame, row 2, column 1 \('a'\): 'inf' is too large"),
        (lambda: pl.DataFrame({"a": [1], "b": [[1, 2]]}), r"column 2 \('b'\).* --drop"),
        (lambda: pa.table({"a": [b"fine", b"\xff"]}), r"row 2, column 1 .* not text"),
        (lambda: {"a": ["x", "y", "Total"], "b": [1, 2, 3]}, "row 3: the last row looks like a"),
        (lambda: pa.table({"a": ["x" * (16 << 20)]}), "row 1 is longer than the limit of 16"),
        (lambda: pd.DataFrame({"a": []}), "no rows"),
        (pd.DataFrame, "no columns"),
        (lambda: {"a": ["(1)", "5"], "b": ["(2)", "7"]}, "row 1: .* numbers of the columns"),
        (lambda: (reader(pa.table({"a": [1, 2]})), [1]), "1 targets, and the stream has more"),
        (lambda: (reader(pa.table({"a": [1]})), [1, 2]), "2 targets for 1 rows"),
        (lambda: (reader(pa.table({"a": [1]})), pd.Series([2], name="a")), "give drop='a'"),
        (
            lambda: pa.RecordBatchReader.from_batches(pa.schema({"a": "f8"}), broken()),
            "the server went away",
        ),
    ],
)
def test_refusals_name_the_cause_and_leave_nothing(make, words, tmp_path):
    with pytest.raises(weir.InputError, match=words):
        weir.ingest(make(), "held")
    assert [path.name for path in tmp_path.iterdir()] == ["scratch"]


def test_a_column_of_lists_can_be_dropped():
    table = pl.DataFrame({"a": [1.5, 2], "b": [[1], [2, 3]], "y": [0.5, 1]})
    assert cells(table, drop="b", target="y") == ("number", [1.5, 2])


def test_batches_are_released():
    before = pa.total_allocated_bytes()
    for hold in HOLDERS["stream"], HOLDERS["chunks"], HOLDERS["parquet"]:
        weir.ingest(hold(sales(1000)), "held", target="y", overwrite=True, quiet=True)
    assert pa.total_allocated_bytes() == before


def test_the_command_of_a_pip_install_reads_through_pyarrow(command, tmp_path):
    from conftest import ROOT, Weir

    class Installed(Weir):
        def command(self, *args):
            start = f"import sys; sys.path.append({str(ROOT / 'python')!r}); import weir_command"
            return [sys.executable, "-c", f"{start}; weir_command.main()", *args]

    table = pa.table({"a": [1.5, 2.5, 4], "site": ["x", "y", "y"]})
    pq.write_to_dataset(table, "parts", partition_cols=["site"])
    assert Installed(tmp_path).json("ingest", "parts", "-o", "read")["rows"] == 3
    assert contents(weir.Dataset("read")) == contents(weir.ingest(table, "held"))
    (tmp_path / "cut.parquet").write_bytes(b"PAR1\x15 and no more")
    message = Installed(tmp_path).fails("ingest", "cut.parquet", "-o", "cut")
    assert message.startswith("weir ingest: cut.parquet cannot be read (")


@pytest.mark.memory
def test_memory_does_not_grow_with_the_rows(python):
    small, large = json.loads(
        python("""
import json, numpy as np, pyarrow as pa, weir
batch = pa.record_batch({f"c{i}": np.arange(5000.0) % 7 for i in range(20)})
def peak_after(count):
    stream = pa.RecordBatchReader.from_batches(batch.schema, (batch for _ in range(count)))
    weir.ingest(stream, str(count), threads=2)
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024
print(json.dumps([peak_after(8), peak_after(80)]))
""")
    )
    assert large - small < 8  # The rows take 61 MiB.


def test_an_index_of_dates_orders_the_rows():
    y = np.arange(100) + 0.5
    frame = pd.DataFrame({"x": np.sin(y), "y": y}, index=pd.date_range("2024", periods=100))
    held_out = weir.Loader(weir.ingest(frame, "dated", target="y"), val=0.2).validation
    assert sorted(np.concatenate([np.ravel(y).copy() for _, y in held_out])) == list(y[80:])
    with pytest.raises(weir.InputError, match=r"newest first; give \.sort_index"):
        weir.ingest(frame[::-1], "reversed", target="y")


def test_whole_numbers_that_are_dates():
    frame = pd.DataFrame({"date": [20231230, 20240229, 20240301], "y": [0.5, 1.5, 2.5]})
    frame.to_csv("dates.csv", index=False)
    digests = {
        weir.Loader(weir.ingest(source, f"d{i}", target="y"), val=0).summary["digest"]
        for i, source in enumerate([frame, frame.astype({"date": str}), "dates.csv"])
    }
    assert len(digests) == 1
