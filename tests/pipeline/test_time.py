"""Rows that are in order of time are validated on the latest."""

import numpy as np
import pandas as pd
import pytest


def days(rows=400, each=1):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"day": np.repeat(pd.date_range("2021-03-01", periods=rows), each)})
    table["x"] = random.normal(size=len(table)).round(3)
    table["y"] = np.arange(len(table)) + 0.5  # A row's place in time can be read from its target.
    return table


def ingest(lab, table, *flags):
    table.to_csv(lab.folder / "data.csv", index=False)
    lab.weir("ingest", "data.csv", "--target", "y", "-o", "data", "--overwrite", *flags)


def validated(lab, *flags):
    """The places in time of the validation rows."""
    lab.train("--epochs", 1, "--overwrite", *flags, model="dense")
    actual = pd.read_json(lab.folder / "run/run.json", typ="series")["validation"]["actual"]
    return sorted(int(value) for value in actual)


def in_parts(table):
    parts = {name: getattr(table["day"].dt, name) for name in ("year", "month", "day")}
    return table.drop(columns="day").assign(**parts)


def with_month_names(table):
    return in_parts(table).assign(month=table["day"].dt.strftime("%b"))


FORMS = {
    "oldest first": lambda table: table,
    "newest first": lambda table: table[::-1],
    "a few entered late": lambda table: table.iloc[np.r_[0:100, 105:300, 100:105, 300:400]],
    "one shop after another": lambda table: pd.concat([table[n::4] for n in range(4)]),
    "unix seconds": lambda table: table.assign(day=1614556800 + 86400 * table.index),
    "a spreadsheet's days": lambda table: table.assign(day=44256 + table.index),
    "parts": in_parts,
    "month names": with_month_names,
}


@pytest.mark.parametrize("form", FORMS)
def test_a_table_sorted_by_a_date_validates_on_its_latest_rows(lab, form):
    ingest(lab, FORMS[form](days()))
    assert validated(lab) == list(range(360, 400))


def test_the_random_split_overrides_it_and_shuffled_dates_are_no_order(lab):
    ingest(lab, days())
    assert np.median(validated(lab, "--split", "random")) < 300
    ingest(lab, days().sample(frac=1, random_state=0))
    assert np.median(validated(lab)) < 300
    assert "--time" in lab.refused("--split", "time", "--overwrite", code=2)


@pytest.mark.parametrize("columns", ["day", "year,month,day"])
def test_named_time_orders_rows_that_are_not_sorted(lab, columns):
    table = days() if columns == "day" else in_parts(days())
    ingest(lab, table.sample(frac=1, random_state=0), "--time", columns)
    assert validated(lab) == list(range(360, 400))


def test_the_order_of_rows_may_be_the_time(lab):
    ingest(lab, days().drop(columns="day"), "--time", "row")
    assert validated(lab) == list(range(360, 400))
    np.savez(lab.folder / "a.npz", x=days()[["x", "x"]].to_numpy(), y=days()["y"].to_numpy())
    lab.weir("ingest", "a.npz", "--time", "row", "-o", "data", "--overwrite")
    assert validated(lab) == list(range(360, 400))
    assert "--time row" in lab.weir.fails("ingest", "a.npz", "--time", "day", "-o", "other", code=2)


def test_one_day_is_not_cut_in_two_and_a_missing_one_is_not_the_latest(lab):
    table = days(rows=33, each=7)
    table.loc[230, "day"] = pd.NaT
    ingest(lab, table)
    assert validated(lab) == list(range(210, 230))


def test_folds_move_forward(lab):
    ingest(lab, days(rows=600)[::-1])
    lab.sweep("--folds", 5, "--epochs", 1, model="dense")
    rows = pd.read_csv(lab.folder / "study/best/out-of-fold.csv")
    assert rows["row"].tolist() == list(range(1, 501))
    assert (rows["fold"] == rows["actual"] // 100 - 1).all()
    for fold in range(5):
        run = pd.read_json(lab.folder / f"study/best/fold-{fold}/run.json", typ="series")
        earlier = 100 * (fold + 1)
        assert run["result"]["train_rows"] == earlier - earlier // 10
        assert run["result"]["stopping_rows"] == earlier // 10
        # Only the mean of the very first rows is this low.
        assert run["scaling"]["targets"]["mean"] == pytest.approx([0.45 * earlier])


def test_time_that_cannot_order_the_rows_is_refused(lab):
    days().assign(shift="early").to_csv(lab.folder / "data.csv", index=False)
    command = "ingest", "data.csv", "--target", "y", "-o", "data", "--time"
    assert "holds text" in lab.weir.fails(*command, "shift")
    assert "--time row" in lab.weir.fails(*command, "day", "--drop", "day", code=2)
    assert "no column 'when'" in lab.weir.fails(*command, "when")


def test_bikes_scores_as_its_last_months_do(lab, data):
    table = pd.read_csv(data / "suite/bikes.csv.gz")
    lab.weir("ingest", data / "suite/bikes.csv.gz", "--target", "cnt", "-o", "data")
    result = lab.train("--epochs", 3)
    latest = table[-result["val_rows"] :]
    assert latest["dteday"].min() > table["dteday"].iloc[-result["val_rows"] - 1]
    latest.to_csv(lab.folder / "latest.csv", index=False)
    errors = lab.predict("latest.csv")["prediction"].to_numpy() - latest["cnt"]
    assert result["val_rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-4)


@pytest.mark.parametrize("classes", [False, True])
def test_rows_without_a_target_are_kept_but_change_no_ordinary_training(lab, classes):
    table = days()
    table["y"] = np.where(table.x > 0, "up", "down") if classes else table.y
    table.loc[table.index % 7 == 3, ["x", "y"]] = np.nan
    table.loc[390:, ["x", "y"]] = 1e6, np.nan
    results = []
    for rows in table.dropna(subset="y"), table:
        ingest(lab, rows, "--time", "day", "--not-na", "1e6")
        lab.train("--epochs", 2, "--overwrite", model="dense")
        scores = lab.weir.json("eval", "run", "data")
        results.append(
            (
                (lab.folder / "run/model.safetensors").read_bytes(),
                scores["loss"],
                scores["unscored_rows"],
            )
        )
    assert results[0] == results[1]
    described = lab.weir.json("inspect", "data", "--verify")
    assert (described["rows"], described["columns"][-1]["missing"]) == (400, table.y.isna().sum())
    assert len(lab.weir("predict", "run", "data").stdout.splitlines()) == 401


def test_whole_chunks_without_a_target_are_passed_over(lab):
    table = pd.DataFrame({"t": range(60_000), "x": np.arange(60_000) % 9, "y": np.nan})
    known = np.r_[20_000:20_300, 41_000:41_100]
    table.loc[known, "y"] = known + 0.5
    ingest(lab, table, "--time", "t")
    assert validated(lab, "--window", "128K") == list(known[-40:])
    assert (
        lab.train("--epochs", 1, "--overwrite", "--val-data", "data", model="dense")["val_rows"]
        == 400
    )
    lab.weir(
        "sweep",
        "data",
        "--model",
        "dense",
        "--vary",
        "lr=0.1",
        "--folds",
        3,
        "--epochs",
        1,
        "-o",
        "study",
    )
    assert list(pd.read_csv(lab.folder / "study/best/out-of-fold.csv").row - 1) == list(known[100:])


def test_an_index_orders_the_rows_and_is_no_feature(lab):
    ingest(lab, days().sample(frac=1, random_state=0), "--time", "index:day")
    assert validated(lab) == list(range(360, 400))
    days()[["x"]].to_csv(lab.folder / "new.csv", index=False)
    assert len(lab.weir("predict", "run", "new.csv").stdout.splitlines()) == 401


def test_a_target_alone_can_only_be_forecast(lab):
    ingest(lab, days()[["y"]], "--time", "row")
    assert "--horizon" in lab.refused()
    assert (
        lab.train("--epochs", 1, "--horizon", 2, "--lookback", 4, model="dense")["train_rows"]
        == 356
    )
