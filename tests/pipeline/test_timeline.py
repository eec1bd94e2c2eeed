"""From a table to its timeline, against what pandas makes of the same rows."""

import json
import os
import resource
import signal
import subprocess

import h5py
import hdf5plugin  # noqa: F401
import numpy as np
import pandas as pd
import pytest
import xxhash
from conftest import PROGRAM, SANITIZED


class Bench:
    def __init__(self, weir):
        self.weir, self.folder = weir, weir.folder

    def write(self, table, name="data.csv"):
        text = table if isinstance(table, str) else table.to_csv(index=False)
        (self.folder / name).write_text(text)
        return name

    def ingest(self, table, *flags):
        return self.weir(
            "ingest", self.write(table), "--target", "y", "-o", "data", "--overwrite", *flags
        )

    def run(self, *inputs, env=None, **keywords):
        command = [PROGRAM.parent / "print_timeline", "data", *inputs]
        return subprocess.run(
            command,
            cwd=self.folder,
            env=os.environ | (env or {}),
            capture_output=True,
            text=True,
            check=False,
            **keywords,
        )

    def timeline(self, *inputs, **keywords):
        """Each series gains its `values`, and its stored targets as `y`."""
        done = self.run(*inputs, **keywords)
        assert done.returncode == 0, done.stderr
        found = json.loads(done.stdout)
        found["values"] = np.fromfile(self.folder / "values", "f4").reshape(-1, found["width"])
        found["places"] = np.fromfile(self.folder / "places", "i8")
        for series in found["series"]:
            series["values"] = found["values"][series["first_place"] :][: series["steps"]]
            series["y"] = series["values"][:, -1]
        return found

    def refusal(self, *inputs, **keywords):
        done = self.run(*inputs, **keywords)
        assert done.returncode == 1 and "Sanitizer" not in done.stderr, done.stderr
        return done.stderr


@pytest.fixture
def bench(weir):
    return Bench(weir)


def same(found, expected):
    np.testing.assert_array_equal(found, np.asarray(expected, "f4"))


def spelt(pattern):
    return lambda t: {"t": t.strftime(pattern)}


def parts(*names):
    return lambda t: {name: getattr(t, name) for name in names}


def ticks(per_second):
    return lambda t: {"t": t.as_unit("ms").asi8 * per_second // 1000}


def iso_weeks(t):
    return {name: t.isocalendar()[name].to_numpy() for name in ("year", "week")}


def day_and(name, values):
    return lambda t: {"date": t.strftime("%Y-%m-%d"), name: values(t)}


def hours_ending(t):
    before = t - pd.Timedelta("1h")
    return {"date": before.strftime("%d.%m.%Y"), "Hour": before.hour + 1}


STAMP = spelt("%Y-%m-%d %H:%M:%S.%f")
DATE = spelt("%Y-%m-%d")
FORMS = {
    "seconds": ("s", "1 second", STAMP),
    "milliseconds": ("20ms", "0.02 seconds", STAMP),
    "odd minutes": ("7min", "7 minutes", STAMP),
    "date and hour": ("h", "1 hour", day_and("hr", lambda t: t.hour)),
    "hours from 1 to 24": ("h", "1 hour", hours_ending),
    "date and time": ("10s", "10 seconds", day_and("clock", lambda t: t.strftime("%H:%M:%S"))),
    "date and 1830": ("30min", "30 minutes", day_and("at", lambda t: t.strftime("%H%M"))),
    "half-hours from 1": (
        "30min",
        "30 minutes",
        day_and("period", lambda t: t.hour * 2 + t.minute // 30 + 1),
    ),
    "five parts": ("15min", "15 minutes", parts("year", "month", "day", "hour", "minute")),
    "day of the year": ("D", "1 day", lambda t: {"year": t.year, "doy": t.day_of_year}),
    "year and month": ("MS", "1 month", parts("year", "month")),
    "names of months": ("MS", "1 month", lambda t: {"year": t.year, "month": t.strftime("%b")}),
    "year and quarter": ("QS", "3 months", parts("year", "quarter")),
    "names of quarters": (
        "QS",
        "3 months",
        lambda t: {"a": t.year, "b": "Q" + t.quarter.astype(str)},
    ),
    "year and week": ("W-MON", "1 week", iso_weeks),
    "202452": ("W-MON", "1 week", spelt("%G%V")),
    "2024-01": ("MS", "1 month", spelt("%Y-%m")),
    "202401": ("MS", "1 month", spelt("%Y%m")),
    "20240131": ("D", "1 day", spelt("%Y%m%d")),
    "2024013123": ("h", "1 hour", spelt("%Y%m%d%H")),
    "202401312359": ("min", "1 minute", spelt("%Y%m%d%H%M")),
    "Unix seconds": ("min", "1 minute", ticks(1)),
    "Unix milliseconds": ("100ms", "0.1 seconds", ticks(1000)),
    "serials": (
        "h",
        "1 hour",
        lambda t: {
            "date": ((t - pd.Timestamp("1899-12-30")) / pd.Timedelta("1D")).to_numpy().round(6)
        },
    ),
    "serials of months": (
        "MS",
        "1 month",
        lambda t: {"month": (t - pd.Timestamp("1899-12-30")).days},
    ),
    "weeks": ("W-FRI", "1 week", DATE),
    "four weeks": ("28D", "4 weeks", DATE),
    "thirty days": ("30D", "30 days", DATE),
    "working days": ("B", "1 working day", DATE),
    "month ends": ("ME", "1 month", DATE),
    "quarter ends": ("QE", "3 months", DATE),
    "years": ("YS", "1 year", DATE),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_way_to_write_a_time_gives_pandas_grid(bench, form):
    step, text, columns_of = FORMS[form]
    times = pd.date_range(
        "2019-12-30 22:00" if step[-1] in "hsn" else "2019-12-30", periods=122, freq=step
    )
    columns = columns_of(times[:120])
    table = pd.DataFrame({**columns, "y": np.arange(120) + 0.5}).drop([3, 40, 41, 42, 77])
    bench.ingest(table.sample(frac=1, random_state=0), "--time", ",".join(columns))
    found = bench.timeline()
    (series,) = found["series"]
    assert (found["grid"], found["orders"]) == (text, list(columns))
    same(series["y"], table.y.reindex(range(120)))
    assert list(pd.to_datetime(series["times"], format="ISO8601")) == list(times)
    days = (times - pd.Timestamp(0)) / pd.Timedelta("1D")
    np.testing.assert_allclose(series["days"], days, rtol=0, atol=1e-9)

    few = bench.timeline(bench.write(table.loc[[43, 38, 39]], "few.csv"))
    assert few["series"][0]["times"] == series["times"][38:46]
    assert list(few["places"]) == [5, 0, 1]


@pytest.mark.parametrize(
    ("columns", "text", "last"),
    [
        (lambda n: {"year": 1900 + n}, "1", "1999"),
        (lambda n: {"t": 5 * n - 200}, "5", "295"),
        (lambda n: {"t": n / 10}, "0.1", "9.9"),
        (lambda n: {"t": 10**13 + n}, "1", "10000000000099"),
        (lambda n: {"day": n // 24 + 1, "hour": n % 24}, "1", "5,3"),
        (lambda n: {"run": n // 6, "slot": n % 6 * 10 + 5}, "10", "16,35"),
    ],
)
def test_times_that_are_no_dates(bench, columns, text, last):
    columns = columns(np.arange(100))
    table = pd.DataFrame({**columns, "y": np.arange(100) + 0.5}).drop([23, 24, 60])
    bench.ingest(table[::-1], "--time", ",".join(columns))
    found = bench.timeline()
    same(found["series"][0]["y"], table.y.reindex(range(100)))
    assert (found["grid"], found["series"][0]["times"][99], found["series"][0]["days"]) == (
        text,
        last,
        [],
    )


def test_a_time_of_day_alone(bench):
    bench.ingest("t,y\n10:00,1.5\n10:15,2\n11:00,3\n10:30,4\n", "--time", "t")
    for found in bench.timeline(), bench.timeline("data.csv"):
        assert (found["grid"], found["series"][0]["times"][3]) == ("15 minutes", "10:45")
        same(found["series"][0]["y"], [1.5, 2, 4, np.nan, 3])


def test_weeks_that_start_on_sunday_have_other_long_years(bench):
    weeks = [(2014, week) for week in range(45, 54)] + [(2015, week) for week in range(1, 9)]
    bench.ingest(pd.DataFrame(weeks, columns=["year", "week"]).assign(y=0.5), "--time", "year,week")
    times = bench.timeline()["series"][0]["times"]
    assert times == list(pd.date_range("2014-11-02", periods=19, freq="W-SUN").strftime("%F"))


@pytest.mark.parametrize(
    "zone", ["Europe/Berlin", "Europe/London", "America/New_York", "Australia/Sydney"]
)
@pytest.mark.parametrize(
    ("step", "text"),
    [("h", "1 hour"), ("6h", "6 hours"), ("D", "1 day"), ("B", "1 working day"), ("MS", "1 month")],
)
def test_daylight_saving_moves_no_row(bench, zone, step, text):
    if step == "h":
        times = pd.date_range("2023-10-01", periods=900, freq=step, tz=zone)
    else:
        times = pd.date_range(
            "2023-01-02", periods=1400 if step == "6h" else 340, freq=step
        ).tz_localize(zone)
    y = np.arange(len(times)) + 0.5
    bench.ingest(pd.DataFrame({"t": times, "y": y}), "--time", "t")
    found = bench.timeline()
    assert found["grid"] == text
    same(found["series"][0]["y"], y)


@pytest.mark.parametrize(
    ("step", "jitter", "text"), [(60, 4, "1 minute"), (5, 0.6, "5 seconds"), (3600, 1, "1 hour")]
)
def test_jitter_is_taken_out(bench, step, jitter, text):
    random = np.random.default_rng(0)
    seconds = np.arange(600) * step + random.uniform(-jitter, jitter, 600)
    times = pd.Timestamp("2024-03-01") + pd.to_timedelta(seconds.round(1), "s")
    table = pd.DataFrame({"t": times, "y": np.arange(600) + 0.5}).drop([9, *range(100, 300)])
    bench.ingest(table, "--time", "t")
    found = bench.timeline()
    assert (found["grid"], found["series"][0]["times"][0]) == (text, "2024-03-01")
    same(found["series"][0]["y"], table.y.reindex(range(600)))


@pytest.mark.parametrize(
    ("times", "text"),
    [
        (pd.date_range("2015", periods=60, freq="BME"), "1 month"),
        (pd.date_range("2015", periods=60, freq="WOM-1MON"), "1 month"),
        (pd.date_range("2015", periods=60, freq="BQS"), "3 months"),
        (pd.date_range("2015", periods=3, freq="YE"), "1 year"),
    ],
)
def test_months_on_varying_days(bench, times, text):
    bench.ingest(pd.DataFrame({"t": times, "y": 0.5}), "--time", "t")
    found = bench.timeline()
    assert (found["grid"], found["series"][0]["steps"]) == (text, len(times))


@pytest.mark.parametrize("share", [0.5, 0.1])
def test_mostly_missing_days_are_still_days(bench, share):
    table = pd.DataFrame({"t": pd.date_range("2015", periods=2000), "y": np.arange(2000) + 0.5})
    table = table.sample(frac=share, random_state=1).sort_index()
    bench.ingest(table, "--time", "t")
    found = bench.timeline()
    assert found["grid"] == "1 day"
    same(found["series"][0]["y"], table.y.reindex(range(table.index[0], table.index[-1] + 1)))


def shops(names=("north", "NA", "é" * 30 + "1", "é" * 30 + "2")):
    """Each starts three days after the one before, and lacks a row and a target."""
    tables = []
    for i, name in enumerate(names):
        days = pd.date_range("2024-01-01", periods=30 + i) + pd.Timedelta(days=3 * i)
        table = pd.DataFrame(
            {
                "shop": name,
                "t": days,
                "x": np.arange(30 + i) / 4,
                "y": np.arange(30 + i) + 100.5 * (i + 1),
            }
        )
        table.loc[7 + i, "y"] = np.nan
        tables.append(table.drop(12 + i))
    return pd.concat(tables, ignore_index=True)


def test_series_in_any_order_give_the_same_timeline(bench):
    table, timelines = shops(), []
    for rows in table, table.sort_values("t"), table[::-1], table.sample(frac=1, random_state=0):
        bench.ingest(rows, "--time", "t", "--group", "shop")
        timelines.append(bench.timeline())
        same(timelines[-1]["values"][:, 1:], timelines[0]["values"][:, 1:])
    found = sorted(timelines[-1]["series"], key=lambda series: series["first_step"])
    assert [series["name"] for series in found] == ["north", "NA", *["é" * 15 + "..."] * 2]
    assert [series["first_step"] for series in found] == [0, 3, 6, 9]
    for series, (_, rows) in zip(found, table.groupby("shop", sort=False), strict=True):
        expected = rows.set_index("t")[["x", "y"]].asfreq("D")
        same(series["values"][:, 1:], expected)
        assert series["bits"] == list(expected.notna().sum(axis=1))


def test_many_series_pass_through_the_disk_and_none_merge(bench):
    """Among so many, some share the 31 bits of hash that a split goes by."""
    count = 150_000
    table = pd.DataFrame({"id": np.repeat(np.arange(count), 2), "t": np.tile([7, 8], count)})
    table = table.assign(y=np.arange(2 * count) + 0.5).sample(frac=1, random_state=0)
    bench.ingest(table, "--time", "t", "--group", "id")
    found = bench.timeline("data.csv", env={"BUDGET_BYTES": str(64 << 20)})
    y = found["values"][:, -1]
    assert found["series_count"] == count and np.all(y[1::2] - y[::2] == 1)
    same(y[found["places"]], table.y)
    assert all(series["y"][0] == 2 * int(series["name"]) + 0.5 for series in found["series"])


def test_seconds_stay_exact_over_years_and_appends(bench):
    """float32 would make one time of several, whatever offset it were stored with."""
    starts = {"old": "1995-05-05", "new": "2024-02-29 23:59:30", "later": "2031-01-01"}
    tables = [
        pd.DataFrame(
            {"s": name, "t": pd.date_range(start, periods=50, freq="s"), "y": np.arange(50) + 0.5}
        )
        for name, start in starts.items()
    ]
    bench.ingest(pd.concat(tables[:2]), "--time", "t", "--group", "s")
    bench.weir("ingest", bench.write(tables[2], "more.csv"), "--append", "-o", "data")
    for found in bench.timeline(), bench.timeline("data"):
        assert found["grid"] == "1 second" and len(found["series"]) == 3
        for series in found["series"]:
            assert series["times"][0] == starts[series["name"]]
            same(series["y"], tables[0].y)


def test_rows_to_predict_from_may_be_piped_and_of_new_series(bench):
    bench.ingest(shops(), "--time", "t", "--group", "shop")
    rows = shops(["new", "north"]).sample(frac=1, random_state=0)[["y", "x", "t", "shop"]]
    found = bench.timeline("-", input=rows.to_csv(index=False))
    assert {series["name"] for series in found["series"]} == {"new", "north"}
    same(found["values"][found["places"], 1:], rows[["x", "y"]])

    alone = rows[rows.shop == "new"].drop(columns="shop")
    assert bench.timeline(bench.write(alone, "one.csv"))["series"][0]["steps"] == 30
    assert "add the column 'shop'" in bench.refusal(
        bench.write(rows.drop(columns="shop"), "two.csv")
    )
    weekly = pd.DataFrame({"t": pd.date_range("2024", periods=20, freq="W"), "x": 1, "y": 2})
    assert "only every 7 steps" in bench.refusal(bench.write(weekly, "weekly.csv"))


@pytest.mark.parametrize(
    ("text", "flags", "expected"),
    [
        ('y\n1.5\n""\nNA\n\n2.5\n', [], [1.5, np.nan, np.nan, np.nan, 2.5]),
        ("x,y\n1,1.5\n,\n# reset\n2,\n3,2.5\n", [], [1.5, np.nan, np.nan, 2.5]),
        (
            "x,y\n" + "1,1.5\n" * 20 + "oops,3\n4\n2,2.5\n",
            ["--skip-bad"],
            [1.5] * 20 + [np.nan, np.nan, 2.5],
        ),
        ("y\n" + "1.5\n\n" * 12, [], [1.5] * 12),
    ],
)
def test_rows_as_steps_are_never_closed_up(bench, text, flags, expected):
    bench.ingest(text, "--time", "row", *flags)
    found = bench.timeline()
    assert (found["grid"], found["series"][0]["times"][0]) == ("1 row", "row 1")
    same(found["series"][0]["y"], expected)
    if not flags:
        same(bench.timeline("data.csv")["series"][0]["y"], expected)


def test_each_series_rows_are_its_steps(bench):
    table = shops(["a", "b"]).sort_values("t")[["shop", "y"]]
    bench.ingest(table, "--time", "row", "--group", "shop")
    found = bench.timeline()
    assert found["orders"] == ["(none)"]
    for series in found["series"]:
        same(series["y"], table.y[table.shop == series["name"]])
    assert "column of groups is missing" in bench.refusal(
        bench.write(table[["y"]].dropna(), "y.csv")
    )
    bench.ingest("shop,y\na,1.5\nb,1\n,\nb,2\na,3\n", "--time", "row", "--group", "shop")
    assert "could be a step of any of the series" in bench.refusal()


def test_a_table_that_is_sorted_by_a_date_needs_no_flag(bench):
    times = pd.date_range("2011-01-01", periods=500, freq="h")
    table = pd.DataFrame({"dteday": times.date, "hr": times.hour, "y": np.arange(500) + 0.5})
    table.loc[[30, 31], "y"] = np.nan
    for rows in table, table[::-1], table.assign(dteday=times).drop(columns="hr"):
        bench.ingest(rows)
        for found in bench.timeline(), bench.timeline("data.csv"):
            assert (found["grid"], found["series"][0]["times"][1]) == ("1 hour", "2011-01-01 01:00")
            same(found["series"][0]["y"], table.y)
    bench.ingest(table.sample(frac=1, random_state=0))
    assert "--time COLUMN" in bench.refusal()


def test_counts_that_ingest_takes_for_classes_are_amounts(bench):
    table = pd.DataFrame({"t": range(40), "y": pd.array([2, 0, None, 1, 3] * 8, "Int64")})
    assert "taken as classes" in bench.ingest(table, "--time", "t").stderr
    for inputs in [], ["data"], ["data.csv"]:
        same(bench.timeline(*inputs)["series"][0]["y"], table.y.astype(float))
    bench.ingest(table.assign(y=["up", "down"] * 20), "--time", "t")
    assert "classes such as 'up'" in bench.refusal()


def hours(count=200, start="2024-01-01", **changes):
    table = pd.DataFrame(
        {
            "t": pd.date_range(start, periods=count, freq="h").astype(str),
            "y": np.arange(count) + 0.5,
        }
    )
    for row, time in changes.items():
        table.loc[int(row[1:]), "t"] = time
    return table


def dates_and_hours():
    return hours().assign(hr=np.arange(200) % 24, t=lambda table: table.t.str[:10])


IRREGULAR = pd.Timestamp("2024") + pd.to_timedelta(
    np.random.default_rng(0).exponential(900, 200).cumsum().round(), "s"
)
FAULTS = {
    "repeat": (
        hours(r50="2024-01-01 09:00"),
        "t",
        ["2024-01-01 09:00 is repeated", "rows 10 and 51"],
    ),
    "several series": (shops(["a", "b"]), "t", ["2024-01-04 is repeated", "--group shop"]),
    "within a series": (
        pd.concat([shops(), shops()[5:6]]),
        "t --group shop",
        ["2024-01-06", "'north'", "alike"],
    ),
    "no hour": (dates_and_hours(), "t", ["--time t,hr"]),
    "hour first": (dates_and_hours(), "hr,t", ["largest unit first"]),
    "clocks go back": (
        hours(start="2023-10-28", r27="2023-10-29 02:00"),
        "t",
        ["2023-10-29 02:00", "UTC"],
    ),
    "off the grid": (
        hours(r50="2024-01-03 02:20"),
        "t",
        ["time 2024-01-03 02:20, in row 51", "1 hour"],
    ),
    "first is off": (hours(r0="2024-01-01 00:30"), "t", ["time 2024-01-01 00:30, in row 1 "]),
    "no time": (hours(r50=""), "t", ["row 51", "'t' is missing"]),
    "no group": (shops().replace("north", ""), "t --group shop", ["row 1 ", "'shop' is missing"]),
    "too early": (hours(r50="1970-01-01"), "t", ["1970-01-01, in row 51", "far from the others"]),
    "too late": (hours(r50="9024-01-03 02:00"), "t", ["9024-01-03 02:00, in row 51", "far from"]),
    "irregular": (hours().assign(t=IRREGULAR), "t", ["not evenly spaced", "--time row"]),
    "single rows": (hours().assign(id=range(200)), "t --group id", ["no series", "--group"]),
    "two stretches": (
        pd.DataFrame({"t": [*range(9), *range(10**9, 10**9 + 9)], "y": 0.5}),
        "t",
        ["the limit is", "from 8 to 1000000000"],
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_the_times_is_named(bench, fault):
    table, flags, words = FAULTS[fault]
    bench.ingest(table, "--time", *flags.split())
    message = bench.refusal()
    assert all(word in message for word in words), message


def test_the_temporary_file_is_in_tmpdir_and_leaves_nothing(bench):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    bench.ingest(hours(), "--time", "t")
    room = bench.folder / "room"
    assert f"cannot make a temporary file in {room}" in bench.refusal(env={"TMPDIR": str(room)})
    room.mkdir()
    message = bench.refusal(env={"TMPDIR": str(room)}, preexec_fn=limit_files)
    assert f"cannot write a temporary file in {room}" in message and "set TMPDIR" in message
    bench.timeline(env={"TMPDIR": str(room)})
    assert not list(room.iterdir())


def test_a_row_with_neither_a_time_nor_a_target_has_no_place(bench):
    bench.ingest("t,x,y\n2,1,0.5\n,7,\n1,1,1.5\n3,1,\n", "--time", "t")
    same(bench.timeline()["series"][0]["y"], [1.5, 0.5, np.nan])
    assert list(bench.timeline("data.csv")["places"]) == [1, -1, 0, 2]


def test_the_keys_are_as_the_format_says(bench):
    table = shops(["north", "s" * 50])
    bench.ingest(table, "--time", "t", "--group", "shop")
    with h5py.File(bench.folder / "data/shard-00000.h5") as shard:
        keys = shard["keys"][:].view([("split", "u4", 2), ("time", "f8"), ("name", "S40")])[:, 0]
        assert np.isnan(shard["y"][:]).sum() == 2
    assert list(keys["time"]) == list((table.t - pd.Timestamp(0)).dt.days)
    checksum = xxhash.xxh3_64_intdigest(b"s" * 50) | 1 << 63
    assert set(keys["name"]) == {b"north", b"s" * 31 + b"\0" + checksum.to_bytes(8, "little")}


def test_a_dataset_of_format_1_has_its_rounded_dates_restored(bench):
    """That format had no offsets, so float32 kept a date to about three minutes."""
    times = pd.date_range("2024-01-01", periods=300, freq="15min")
    table = pd.DataFrame({"t": times, "y": np.arange(300) + 0.5}).drop([5, 6])
    first = pd.DataFrame(
        {"t": ["1970-01-02", "2024-01-01"], "y": [0.5, 1.5]}
    )  # It needs no offset.
    bench.weir("ingest", bench.write(first, "first.csv"), "--target", "y", "-o", "first")
    bench.weir("ingest", bench.write(table), "--like", "first", "-o", "data")
    assert "offset" not in bench.weir.json("inspect", "data")["columns"][0]
    (series,) = bench.timeline()["series"]
    same(series["y"], table.y.reindex(range(300)))
    assert list(pd.to_datetime(series["times"][:300], format="ISO8601")) == list(times)


def write_parquet(table):
    table.to_parquet("rows.parquet")
    return "rows.parquet"


needs_package = pytest.mark.skipif(
    SANITIZED, reason="a build under sanitizers has no Python package"
)
SOURCES = {
    "pandas": lambda table: table,
    "polars": lambda table: pytest.importorskip("polars").from_pandas(table),
    "parquet": write_parquet,
    "levels of an index": lambda table: table.set_index(["shop", "t"]),
}


@needs_package
@pytest.mark.parametrize("source", SOURCES)
def test_columns_give_the_timeline_of_their_text(bench, monkeypatch, source):
    import weir

    pytest.importorskip("pyarrow")
    monkeypatch.chdir(bench.folder)
    table = shops([7, 2**40]).sample(frac=1, random_state=0)
    table["t"] = pd.Timestamp("2024") + (table.t - table.t.min()) / 86_400_000
    table.loc[table.shop == 7, "t"] -= pd.Timedelta(days=9000)
    bench.ingest(table, "--time", "t", "--group", "shop")
    expected = bench.timeline()
    weir.ingest(
        SOURCES[source](table[:40]), "data", target="y", time="t", group="shop", overwrite=True
    )
    weir.ingest(SOURCES[source](table[40:]), "data", append=True)
    found = bench.timeline()
    assert found["grid"] == "0.001 seconds"
    for series, twin in zip(found["series"], expected["series"], strict=True):
        assert (series["name"], series["times"]) == (twin["name"], twin["times"])
        same(series["y"], twin["y"])


@needs_package
@pytest.mark.parametrize("name", [None, "when"])
@pytest.mark.parametrize("periods", [False, True])
def test_an_index_of_dates_is_the_time(bench, monkeypatch, name, periods):
    import weir

    monkeypatch.chdir(bench.folder)
    days = pd.date_range("2024", periods=60, name=name)
    full = pd.DataFrame({"y": np.arange(60) + 0.5}, days.to_period() if periods else days)
    frame = full.drop(full.index[[5, 6, 50]])
    weir.ingest(frame[:40], "data", target="y")
    weir.ingest(frame[40:], "data", append=True)
    frame.to_csv("saved.csv")
    for found in bench.timeline(), bench.timeline("saved.csv"):
        assert (found["grid"], found["series"][0]["times"][5]) == ("1 day", "2024-01-06")
        same(found["series"][0]["y"], frame.y.reindex(full.index))
