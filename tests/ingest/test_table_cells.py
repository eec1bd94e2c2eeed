"""Cells that are not what they seem: sentinels, NA, lists of codes, months and times of day."""

from datetime import date

import numpy as np
import pytest
from ingest.test_table_columns import table
from ingest.test_table_forms import column, days


def spread(low, high, rows=60, decimals=1):
    values = np.linspace(low, high, rows).round(decimals)
    return np.random.default_rng(0).permutation(values).tolist()


def with_marks(values, *marks):
    return [marks[i // 5 % len(marks)] if i % 5 == 0 else value for i, value in enumerate(values)]


def without(cells, *marks):
    return [None if cell in marks else np.float32(cell) for cell in cells]


@pytest.mark.parametrize(
    ("rest", "marks"),
    [
        ((0.1, 11.9), [-200]),
        ((-2, 45), [-200]),
        ((2, 1479), [-200]),
        ((-30, 40), [-99.9]),
        ((0, 8000), [-9999]),
        ((0, 360), [999]),
        ((0, 25), [99]),
        ((980, 1040), [9999.9]),
        ((-5, 5), [-32768]),
        ((-5, 5), [1e20]),
        ((10, 30), [-273.15]),
        ((10, 30), [1234]),
        ((300, 400), [-1]),
        ((0, 50), [-9999, -8888]),
        ((1, 5), [97, 98, 99]),
        ((-9, 9), [-6999, 6999]),
    ],
    ids=str,
)
def test_sentinels(ingest, rest, marks):
    cells = with_marks(spread(*rest), *marks)
    source = ingest.file(table(v=cells, y=spread(0, 1)))
    stored = ingest(source, "--target", "y")
    assert stored.columns()["v"] == without(cells, *marks)
    assert sorted(stored.schema["features"][0]["sentinels"]) == sorted(marks)
    assert "column 'v' has" in stored.notices and "in 12 rows" in stored.notices

    message = ingest.fails(source, "--target", "v", "--skip-bad")
    assert "--na=" in message and "--not-na=" in message
    gone = ingest(source, "--target", "v", *(f"--na={mark}" for mark in marks))
    assert gone.columns()["v"] == [cell for cell in without(cells, *marks) if cell is not None]
    for target in "vy":
        real = ingest(source, "--target", target, *(f"--not-na={mark}" for mark in marks))
        assert real.columns()["v"] == without(cells)


REAL = {
    "a top code": with_marks(spread(0, 41310, decimals=0), 99999),
    "within the range": with_marks(spread(-300, 300), -200),
    "once": [-9999, *spread(0, 5)],
    "zeros": with_marks(spread(1000, 1010), 0),
    "doses": [0.1, 1, 10, 1000] * 15,
    "prices": [9.99, 19.99, 99.99] * 20,
    "stations": [40.71, 40.72, 34.05] * 20,
    "angles": [-90, 0, 90] * 20,
    "signed bytes": [-128, 0, 127] * 20,
    "never before": with_marks(spread(0, 30), -1),
    "two values": [5, -999] * 30,
    "a pixel that is seldom lit": [0] * 55 + [3, 12, 255, 255, 255],
    "a heavy tail": [round(1.15**i) for i in range(58)] + [9000, 9000],
}


@pytest.mark.parametrize("name", REAL)
def test_what_is_no_sentinel(ingest, name):
    stored = ingest(
        table(v=REAL[name], y=REAL[name][::-1]), "--target", "y", "--task", "regression"
    )
    assert stored.columns() == {"v": without(REAL[name]), "y": without(REAL[name][::-1])}


def test_one_column_s_sentinel_needs_less_evidence_in_another(ingest):
    once, real = [-200, *spread(600, 90_000, 59)], with_marks(spread(-500, 500), -200)
    stored = ingest(table(a=with_marks(spread(0, 9), -200), once=once, real=real))
    assert stored.columns()["once"] == without(once, -200)
    assert stored.columns()["real"] == without(real)


def test_sentinels_are_told_from_all_rows(ingest):
    rows = 60_000
    late, refuted = spread(0, 9, rows), with_marks(spread(0, 9, rows), -999)
    late[-2:], refuted[-2:] = [-9999] * 2, [-1500.5, -700]
    seconds = with_marks([1_700_000_000 + i for i in range(rows)], -9999, -9999)
    source = ingest.file(table(late=late, refuted=refuted, seconds=seconds))
    stored = ingest(source, "--threads", 2)
    found, offset = stored.columns(), stored.schema["features"][2]["offset"]
    assert (found["late"], found["refuted"]) == (without(late, -9999), without(refuted))
    assert [-9999 if cell is None else cell + offset for cell in found["seconds"]] == seconds
    assert stored.files() == ingest(source, "--threads", 1).files()


def test_later_files_follow_the_sentinels(ingest):
    clean, marked = spread(0, 9), with_marks(spread(0, 9), -200)
    stored = ingest(table(a=marked, b=clean))
    like = ingest(table(a=[-200, 1], b=[-200, 1]), "--like", stored.folder)
    assert like.columns() == {"a": [None, 1], "b": [-200, 1]}
    other = with_marks(clean, -9999)
    longer = ingest.append(stored, table(a=clean, b=other))
    assert longer.columns()["b"] == without(clean + other, -9999)
    assert [each["sentinels"] for each in longer.schema["features"]] == [[-200], [-9999]]


def test_a_mark_cannot_be_both(ingest):
    assert "both --na and --not-na" in ingest.fails("a\n1\n", "--na", "x", "--not-na", "x", code=2)


@pytest.mark.parametrize(
    ("cells", "flags", "last"),
    [
        (["EU", "AS", "NA"], [], "NA"),
        (["EMEA", "APAC", "NA"], [], "NA"),
        (['"north"', '"south"', '"NA"'], [], "NA"),
        (['"EU"', '"AS"', "NA"], [], None),
        (["north", "south", "NA"], [], None),
        (["EU", "AS", "Other", "NA"], [], "NA"),
        (["YES", "NO", "NO", "NA"], [], None),
        (["EU", "AS", "NA"], ["--na", "NA"], None),
        (["north", "south", "NA"], ["--not-na", "NA"], "NA"),
        (["north", "south", "null"], ["--not-na", "null"], "null"),
        (["1.5", "2", "NA"], ["--not-na", "NA"], None),
        (["1.5", "2", '"NA"'], [], None),
    ],
)
def test_na_as_a_name(ingest, cells, flags, last):
    stored = ingest(column(cells), *flags)
    assert stored.columns()["v"][-1] == last
    assert ingest(column(cells[-1:]), "--like", stored.folder).columns()["v"] == [last]


def test_quotes_round_every_cell_say_nothing_of_na(ingest):
    assert ingest('"v","n"\n"red","1"\n"blue","2"\n"NA","3"\n').columns()["v"][-1] is None


def test_na_as_a_class_where_it_is_missing_elsewhere(ingest):
    source = table(x=[1.5, "NA", 3, 4], y=["EU", "AS", "NA", "EU"])
    message = ingest.fails(source, "--target", "y")
    assert "line 4, column 2" in message and "--not-na NA" in message and "--na NA" in message
    kept = ingest(source, "--target", "y", "--not-na", "NA")
    assert kept.columns() == {"x": [1.5, None, 3, 4], "y": ["EU", "AS", "NA", "EU"]}
    assert ingest(source, "--target", "y", "--na", "NA").classes() == ["EU", "AS", "EU"]


def quoted(cells):
    return [f'"{cell}"' for cell in cells]


@pytest.mark.parametrize(
    "cells", [["2", "2,4", "0", "3"], ["978", "356,064", "840", "36"], ["1", "2,4", "1,3", "2,3"]]
)
def test_what_could_be_lists_needs_a_flag(ingest, cells):
    assert "line 3, column 1" in ingest.fails(column(cells))
    source = column(quoted(cells), ",")
    message = ingest.fails(source)
    assert "line 3, column 1" in message and "--categorical" in message and "--decimal" in message
    assert ingest(source, "--categorical", "v").columns()["v"] == cells
    numbers = [np.float32(cell.replace(",", ".")) for cell in cells]
    assert ingest(source, "--decimal", ",").columns()["v"] == numbers


@pytest.mark.parametrize(
    "cells", [["2", "2,4", "1,2,4", "3"], ["1;2", "2", "1;3", "2;3"] + ["1"] * 40]
)
def test_lists_are_categories(ingest, cells):
    assert ingest(column(quoted(cells), ",")).columns()["v"] == cells


def test_decimal_commas_between_commas(ingest):
    stored = ingest(table(a=quoted(["12,5", "3,25", "7"]), b=quoted(["2", "2,5", "3"])))
    assert stored.columns() == {"a": [12.5, 3.25, 7], "b": [2, 2.5, 3]}


def test_the_year_first(ingest):
    cells, values = (
        ["23/11/01", "98-02-28", "05.06.07", "24-Jan-31"],
        [(2023, 11, 1), (1998, 2, 28), (2005, 6, 7), (2024, 1, 31)],
    )
    stored = ingest(column(cells), "--date-order", "ymd")
    assert stored.columns()["v"] == [days(*ymd) for ymd in values]
    assert ingest(column(["01/02/03"]), "--like", stored.folder).columns()["v"] == [
        days(2001, 2, 3)
    ]
    for count in (1, 2):
        assert "ymd" in ingest.fails(column(cells[:count]))
    assert "'24/02/30' is not a date" in ingest.fails(
        column(cells * 5 + ["24/02/30"]), "--date-order", "ymd"
    )


APRIL = [
    "2015-04",
    "2015/4",
    "04/2015",
    "Apr 2015",
    "April 2015",
    "2015 Apr",
    "Apr-15",
    "2015M04",
    "2015-M04",
    "2015年4月",
    "2015Q2",
    "2015-Q2",
    "Q2 2015",
]
WEEKS = [(year, week) for year in range(2015, 2023) for week in (1, 52)]


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (APRIL, "date", [days(2015, 4, 1)] * len(APRIL)),
        (
            ["2011-11", "2011-12", "2015-S2"],
            "date",
            [days(2011, 11, 1), days(2011, 12, 1), days(2015, 7, 1)],
        ),
        (
            [f"{y}-W{w:02}" for y, w in WEEKS],
            "date",
            [days(*date.fromisocalendar(y, w, 1).timetuple()[:3]) for y, w in WEEKS],
        ),
        (
            ["06:00", "6:00 PM", "12am", "24:00", "09:00:00.0", "18.00.00", "3:00Z"],
            "time",
            [0.25, 0.75, 0, 1, 0.375, 0.75, 0.125],
        ),
        (["18.00.00", "12.11.15", "06.00.00"], "time", [0.75, np.float32(43875 / 86400), 0.25]),
        (["2009-10", "2010-11", "2011-12"], "category", None),
        (["2011-12", "2012-13", "2013-14"], "category", None),
        (["1234-05", "1234-06"], "category", None),
        (["12:30"] * 40 + ["45:10", "31:05", "26:59"], "category", None),
        (["16:9", "4:3", "16:10"], "category", None),
        (["06:00-07:00", "07:00-08:00"], "category", None),
        (["1.5", "---", "..", ":"], "number", [1.5, None, None, None]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) and isinstance(value[0], str) else "",
)
def test_periods_and_times(ingest, cells, kind, values):
    stored = ingest(column(cells))
    assert (stored.schema["features"][0]["kind"], stored.columns()["v"]) == (kind, values or cells)


def test_a_day_without_a_year_is_no_month(ingest):
    assert "'Jan-30' can be read in two ways" in ingest.fails(
        column(["Jan-28", "Jan-30", "Feb-01"])
    )


def test_inspect_shows_times_of_day(ingest, weir):
    (described, _) = weir.json("inspect", ingest(column(["06:00", "17:50:30"])).folder)["columns"]
    assert (described["earliest"], described["latest"]) == ("06:00", "17:50:30")


def test_flagged_numbers(ingest):
    cells = ["12.5 p", "7.5*", "3 bep", "-2.25 (e)", "4[r]", "8.5#", "6", ":", ": c", "***", "[x]"]
    stored = ingest(
        "geo\t2020 \n" + "".join(f"Land\t{cell} \n" for cell in cells), "--header-line", 1
    )
    assert stored.columns()["2020"] == [12.5, 7.5, 3, -2.25, 4, 8.5, 6, None, None, None, None]
    assert "'12.5 p' is read as a number, without its flag (6 such cells)" in stored.notices


@pytest.mark.parametrize("cell", ["5 k", "1.5 m", "2 bn", "7p"])
def test_a_multiplier_is_no_flag(ingest, cell):
    assert f"'{cell}' is not a number" in ingest.fails(f"a\n1.5\n{cell}\n" + "2.5\n" * 20)


@pytest.mark.parametrize("cells", [["*", "**", "***"], ["3*", "4*", "5"], ["5 b", "5 c", "6 b"]])
def test_labels_that_look_like_flags(ingest, cells):
    source = "a,b\n" + "".join(f"{cell},{i}.5\n" for i, cell in enumerate(cells * 4))
    assert ingest(source).columns()["a"] == cells * 4
    assert ingest(source, "--target", "a").classes() == cells * 4


def test_a_flag_on_a_class(ingest):
    source = "x,y\n" + "0.5,0\n1.5,1\n" * 5 + "2.5,1*\n"
    assert "'1*' can be read in two ways" in ingest.fails(source, "--target", "y")
    assert ingest(source, "--target", "y", "--task", "classification").classes()[-1] == "1*"
    assert ingest(source, "--target", "y", "--task", "regression").columns()["y"][-1] == 1


def test_na_as_the_second_class(ingest):
    assert ingest("x,y\n1,EU\n2,NA\n3,EU\n", "--target", "y").classes() == ["EU", "NA", "EU"]


def test_lists_between_tabs_beside_decimal_points(ingest):
    message = ingest.fails("a\tb\n2,4\t1.5\n3,1\t2.5\n1,3\t0.5\n5\t3.5\n")
    assert "'2,4' can be read in two ways" in message


def test_dates_after_their_weekday(ingest):
    cells = ["Wed, 01 Nov 2023", "Thursday, November 2, 2023", "Fri, 03 Nov 2023 12:00:00 GMT"]
    stored = ingest("day\n" + "".join(f'"{cell}"\n' for cell in cells))
    offset = stored.schema["features"][0].get("offset", 0)
    assert [day + offset for day in stored.columns()["day"]] == [19662, 19663, 19664.5]


def test_dates_without_marks(ingest):
    rows = "20231230,1.5\n20240229,2.5\n,3.5\n"
    stored = ingest("STN_DATE,y\n" + rows, "--target", "y")
    assert stored.schema["features"][0]["kind"] == "date"
    assert stored.columns()["STN_DATE"] == [19721, 19782, None]
    later = ingest("STN_DATE,y\n20240301,1\n", "--like", stored.folder)
    assert later.columns()["STN_DATE"] == [19783]
    assert ingest("people,y\n" + rows).schema["features"][0]["kind"] == "number"
    assert "'20240100' is not a date" in ingest.fails(f"date,y\n{rows}20240100,1\n")
