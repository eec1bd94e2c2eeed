"""What publishers put round a table's data is passed over, and no row of data is."""

import numpy as np
import pytest

ROWS = [(2000 + i, 0.25 * i, 40.5 - 1.5 * i + i % 3) for i in range(20)]
VALUES = dict(zip(["year", "rain", "temp"], map(list, zip(*ROWS, strict=True)), strict=True))
HEADER = "year,rain,temp\n"


def body(row="{},{},{}\n", rows=ROWS):
    return "".join(row.format(*cells, i=i + 1) for i, cells in enumerate(rows))


def padded(text, width=3):
    return "".join(line + "," * (width - 1 - line.count(",")) + "\n" for line in text.splitlines())


SITE = "Source,Site,Latitude,Longitude,Elevation\nSurvey,4711,40.5,-108.5,2168\n"
REMARKS = "".join(f'# Remark {i}, "with a quote, and; so on\n' for i in range(9000))
NOTES = "\nrain: in mm\nSource: the weather office, Exeter, UK\n* Provisional\n2 Estimated\n"
PUBLISHED = {
    "a site's details": SITE + HEADER + body(),
    "the same, padded": SITE + padded(HEADER + body(), 5),
    "the same, as wide as the data": "Source,Latitude,Height\nSurvey,40.5,2168\n" + HEADER + body(),
    "a station's line": '690150,"PALMS",CA,-8.0,34.3,-116.167,626\n' + HEADER + body(),
    "keys and values": "Title: Weather\nUnits,mm\nMissing,-999\nHeight,63\n\n" + HEADER + body(),
    "more details than rows": body("key {i},{}\n", ROWS * 4)
    + "data\n"
    + HEADER
    + body()
    + "end data\n",
    "prose": "".join(f"Line {i} of the terms of use\n" for i in range(300)) + HEADER + body(),
    "comments beyond the first stretch": REMARKS + HEADER + body(),
    "comments and semicolons": REMARKS[:4000].rpartition("#")[0]
    + (HEADER + body()).replace(",", ";"),
    "a comment as wide as the header": "# one, two, three\n" + HEADER + body(),
    "a header in a comment": "# Rig 4\n# " + HEADER + body(),
    "comments among the rows": HEADER
    + "# on\n"
    + body().replace("2007", "# reset, 3\n2007")
    + "# off\n",
    "groups above the names": "When,Weather,\n" + HEADER + body(),
    "units": HEADER + "a,mm,°C\n" + body(),
    "units in brackets": HEADER + ",(per day),[tenths]\n" + body(),
    "one unit": HEADER + "-,-,degC\n" + body(),
    "one unit that weir does not know": HEADER + ",tenths,\n" + body(),
    "keys below the header": HEADER
    + "CDID,D7G7,L55O\nPreUnit,,\nUnit,%,Index\nRelease date,17-01-2024,17-01-2024\n"
    + "Next release,14 February 2024,14 February 2024\nImportant notes,,\nSource,MM23,MM23\n"
    + body(),
    "psql's count": HEADER + body() + "(20 rows)\n",
    "a line of stars": HEADER + body() + "*****\nSource: the weather office\n",
    "units and a ruling": HEADER + "---,---,---\nyr,kg/m2,K\n" + body(),
    "a logger's four lines": '"TOA5","Mast","CR1000","1234"\n"year","rain","temp"\n'
    '"TS","mm","Deg C"\n"","Tot","Avg"\n' + body(),
    "widths and types": "# USGS\n#\n" + (HEADER + "4s,14n,14n\n" + body()).replace(",", "\t"),
    "numbers of columns": HEADER + "(1),(2),(3)\n" + body(),
    "numbers of columns since moved": HEADER + "(4),(1),(2)\n" + body(),
    "keys with numbers": "Model,M2,\nGain,1,\nRate,8,\nLength,20,\n" + HEADER + body(),
    "details as wide as the data": body("name,c{i},1\ntype,c{i}\n", ROWS * 3)
    + "data\n"
    + HEADER
    + body(),
    "a fence": "```csv\n" + HEADER + body() + "```\n",
    "units and numbers": HEADER + ",mm,K\n[1],[2],[3]=[1]+[2]\n" + body(),
    "aligned": "Oxford\nLocation: 450900E, Lat 51.761, 63 metres\nEstimated data is marked\n"
    "   year   rain  temp\n           mm  degC\n" + body("   {}  {:5} {:5}\n"),
    "aligned, under comments": "# year rain temp\n#yr mm degC\n" + body("{} {} {}\n"),
    "footnotes": HEADER + body() + NOTES,
    "padded footnotes": padded(HEADER + body() + NOTES),
    "footnotes with a date": HEADER + body() + "Source: ONS\nGenerated,2024-01-31\n",
    "R's row names": '"year","rain","temp"\n' + body('"{i}",{},{},{}\n'),
    "R's own format": '"year" "rain" "temp"\n' + body('"site {i}" {} {} {}\n'),
    "R's row names, unquoted": "rain\tyear\ttemp\n" + body("gene{i}\t{1}\t{0}\t{2}\n"),
}


@pytest.mark.parametrize("way", PUBLISHED)
def test_as_published(ingest, way):
    stored = ingest(PUBLISHED[way], "--target", "temp")
    assert stored.columns() == VALUES
    assert "passed over" in stored.notices or "one cell short" in stored.notices
    assert ingest(PUBLISHED[way]).columns() == VALUES


def test_predict_and_eval_read_them_alike(ingest, weir):
    clean = ingest.file(HEADER + body())
    weir(
        "train",
        ingest(clean, "--target", "temp").folder,
        "--model",
        "dense",
        "--epochs",
        1,
        "-o",
        "run",
    )
    messy = ingest.file(
        SITE + HEADER + "a,mm,°C\n" + body().replace("2007", "# reset\n2007") + NOTES
    )
    for command in (["predict", "--keep", "year"], ["eval"]):
        for source in (messy, ingest.file(PUBLISHED["R's row names"])):
            assert weir(*command, "run", source).stdout == weir(*command, "run", clean).stdout


def test_years_for_names_under_titles(ingest):
    rows = "".join(f'"Land {i % 4}","L{i % 4}","","{i}.5","{2 * i}.5",\n' for i in range(12))
    stored = ingest(
        '\ufeff"Data Source","Indicators",\n\n"Last Updated Date","2024-06-28",\n\n'
        '"Country Name","Country Code","1960","1961","1962",\n' + rows,
        "--target",
        "1962",
    )
    assert stored.features == ["Country Name", "Country Code", "1961"]
    assert stored.columns()["1962"] == [2 * i + 0.5 for i in range(12)]
    assert "--no-header" not in stored.notices


@pytest.mark.parametrize(
    "above", ["# Bench\n# a, b, c\n", "Bench logger\nRig,4\n\n", REMARKS], ids=len
)
def test_no_header_under_comments(ingest, above):
    stored = ingest(above + body(), "--no-header", "--target", 3)
    assert list(stored.columns().values()) == list(VALUES.values())


def lines(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize(
    "source",
    [
        body(),
        "# Bench\n" + body(),
        body("{1},{2},kind\n"),
        "1,2,3\n" + lines(np.random.default_rng(0).integers(1, 6, (19, 3))),
        lines(np.arange(200).reshape(20, 10)),
        "a,x,p\n" + "a,y,p\n" * 19,
        "n.d.,3.1,2.2,5.5\n" + body("{1},{1},{2},{1}\n", ROWS[1:]),
    ],
    ids=range(7),
)
def test_a_first_row_of_data_is_never_taken_for_names(ingest, source):
    line = 1 + source.startswith("#")
    for flags in ([], ["--target", 3]):
        message = ingest.fails(source, *flags)
        assert f"line {line}:" in message and "--no-header" in message
    assert ingest(source, "--no-header", "--na", "n.d.").manifest["rows"] == 20
    assert ingest(source, "--header-line", line).manifest["rows"] == 19


@pytest.mark.parametrize(
    ("names", "highest"),
    [
        ("2019,2020,2021", 3000),
        ("0,1", 1),
        ("0,1,2", 3),
        ("412.5,443,490", 1),
        ("4000,3996.1,3992.3,3988.4,3984.6,3980.7,3976.9,3973", 5000),
        ("10,20,30,40,50", 60),
        ("7,3,total", 10),
        ("1,2,3", 10),
        ("2020", 10),
        ("00:00,00:30", 10),
        ("25%,50%", 1),
        ("2020-01-31", 10),
    ],
)
def test_names_that_are_numbers(ingest, names, highest):
    values = np.random.default_rng(1).uniform(0, highest, (20, names.count(",") + 1)).round(2)
    stored = ingest(f"{names}\n{lines(values)}")
    assert stored.features == names.split(",") and stored.manifest["rows"] == 20


def test_a_pandas_series(ingest):
    assert ingest(",0\n" + body("{i},{2}\n")).columns() == {"0": VALUES["temp"]}


def test_a_target_shows_that_numbers_are_names(ingest):
    assert ingest("877,1043,12\n" + body(), "--target", 1043).features == ["877", "12"]


def test_a_weather_station(ingest):
    stored = ingest(
        "Heathrow\nLocation 507800E 176700N, Lat 51.479 Lon -0.449, 25m amsl\n"
        "Estimated data is marked with a * after the value.\n"
        "   yyyy   rain   temp\n            mm   degC\n"
        + body("   {}  {:5}* {:5}\n", ROWS[:3])
        + body("   {}  {:5}  {:5}\n", ROWS[3:16])
        + body("   {}  {:5}  {:5}#  Provisional\n", ROWS[16:])
    )
    assert list(stored.columns().values()) == list(VALUES.values())


def test_numbers_of_columns_above_small_whole_numbers(ingest):
    source = "a,b,c\n1,2,3\n" + lines(np.random.default_rng(2).integers(40, 90, (20, 3)))
    assert "--data-line 2 to keep it, or --data-line 3" in ingest.fails(source)


def test_several_rows_of_totals_are_left_out(ingest):
    source = "town,rain,temp\n" + body("Town,{1},{2}\n") + "Total,47,540\nAverage,2,27\n"
    assert ingest(source, "--skip-bad").columns()["temp"] == VALUES["temp"]


@pytest.mark.parametrize(
    ("between", "upper_rows"),
    [("Year of record,Rainfall,Air temperature\n", 20), ("1,2.5,3\nfrom,wet,warm\n", None)],
)
def test_two_rows_that_could_be_the_header(ingest, between, upper_rows):
    source, lower = HEADER + between + body(), 1 + between.count("\n")
    assert f"--header-line 1 or --header-line {lower}" in ingest.fails(source)
    names = between.splitlines()[-1].split(",")
    assert ingest(source, "--header-line", lower).features == names
    assert ingest(source, "--target", names[2]).features == names[:2]
    assert ingest(source, "--header-line", 1, "--data-line", lower + 1).columns() == VALUES
    if upper_rows:
        assert ingest(source, "--target", "temp").columns() == VALUES


@pytest.mark.parametrize("numbers", ["1,2,3", "-1,-2,-3"])
def test_bare_numbers_of_columns(ingest, numbers):
    source = f"{HEADER}{numbers}\n{body()}"
    message = ingest.fails(source)
    assert "line 2" in message and "--data-line 2 to keep it, or --data-line 3" in message
    assert ingest(source, "--data-line", 3).columns() == VALUES
    assert ingest(source, "--data-line", 2).manifest["rows"] == 21
    assert ingest(f"state,a,b\n{numbers}\nGoa,5,6\nGoa,7,8\nGoa,9,4\n").columns()["a"] == [5, 7, 9]


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (HEADER + "error,error,error\n" + body(), "line 2, column 1"),
        (HEADER + "1999,mm,K\n" + body(), "line 2, column 2"),
        (HEADER + body(rows=ROWS[:1]) + "x,x,x\n" + body(), "line 3, column 1"),
        (HEADER + body(rows=ROWS[:2]) + HEADER + body(), "line 4, column 1"),
        (HEADER + body() + "Source: ONS\n" + body(), "line 22, column 2"),
        (HEADER + body() + "2020,5", "line 22, column 3"),
        (HEADER + body() + "202", "line 22, column 2"),
        (HEADER + body() + "Total,47.5,540\n" + NOTES, "line 22: the last row looks like a total"),
        ("town,rain,temp\n" + body("Town,{1},{2}\n") + "Total,47,540\nMean,2,27\n", "line 22: the"),
        ("town,rain,temp\n" + body("Town,{1},{2}\n") + "Average,2,27\n", "line 22: the last row"),
        ("town,rain,temp\n" + body("Town,{1},{2}\n") + "New York,5", "line 22, column 3"),
        ("town,rain,temp\n" + body("Town,{1},{2}\n") + "New Yo", "line 22, column 2"),
        ("town,rain,temp\nRome,<0.1,<5\n" + body("Town,{1},{2}\n"), "line 2, column 2"),
        ("rain,temp\n" + body("{1},{2},{0}\n"), "line 2, column 3"),
        ("id,rain\n" + body("{i},{1},{2}\n"), "line 2, column 3"),
    ],
    ids=range(15),
)
def test_faulty_data_is_not_passed_over(ingest, source, words):
    assert words in ingest.fails(source)


def test_data_that_only_looks_like_margins(ingest):
    source = "#,name,n\n#1 hit,Source: A,1\n# 2,B,2\n#3,Note,3\n* 4,C D E,\n"
    stored = ingest(source.replace("* 4", "A 4"))
    assert stored.columns()["#"] == ["#1 hit", "# 2", "#3", "A 4"]
    assert ingest("# of rooms,price\n1,2\n3,4\n").features == ["# of rooms", "price"]
    assert ingest("% change,2020\n1,2\n3,4\n").features == ["% change", "2020"]
    assert ingest("% of,kind\nx,u\ny,v\n").features == ["% of", "kind"]
    assert ingest("a,b,c\n1,2,3\n4,5,6\n").manifest["rows"] == 2
    assert ingest("m,s,kg\n1,2,4\n4,5,6\n").features == ["m", "s", "kg"]
    assert ingest("when\n2024-01-31 10:00\n2024-02-01 11:00\n").features == ["when"]


@pytest.mark.parametrize("note", ["Figures for 2020 are provisional and may change", "[1] Wales"])
def test_padded_footnotes_below_text(ingest, note):
    source = "town,rain,temp\n" + body("New Town,{1},{2}\n") + "Port of Spain,,\n"
    assert ingest(f"{source}{note},,\n").columns()["town"] == ["New Town"] * 20 + ["Port of Spain"]


def test_columns_that_start_with_words_and_go_on_with_numbers(ingest):
    rows = [f"part {i},bin {i},k{i % 2}\n" for i in range(12)] + [
        f"{i},{i},k1\n" for i in range(30)
    ]
    stored = ingest("a,b,kind\n" + "".join(rows), "--target", "kind", "--categorical", "a,b")
    assert stored.manifest["rows"] == 42


def test_footnotes_wherever_a_stretch_ends(ingest):
    notes = "".join(f"Note {i}: the figures are provisional\n" for i in range(300))
    for size in range(240 << 10, 260 << 10, 5 << 10):
        rows = size // len("1.5,2\n")
        stored = ingest("a,b\n" + "1.5,2\n" * rows + notes)
        np.testing.assert_array_equal(stored.array("x"), [[1.5, 2]] * rows)
        assert "300 lines of footnotes or comments; the first is in" in stored.notices
        assert f"line {rows + 2}" in stored.notices


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        (["--header-line", 40], 1, "ends before line 40"),
        (["--data-line", 40], 1, "ends before line 40"),
        (["--data-line", 1], 1, "no header above line 1"),
        (["--header-line", 2, "--data-line", 2], 2, "must be below"),
        (["--header-line", 2, "--no-header"], 2, "at odds"),
    ],
)
def test_lines_that_cannot_be(ingest, flags, code, words):
    assert words in ingest.fails(HEADER + body(), *flags, code=code)
