"""A table as people really save it gives its clean form's values, or a message."""

import gzip
import io
import zipfile
from datetime import date

import numpy as np
import pytest

CLEAN = "size,city,price\n1.5,Köln,1200\n2.25,Paris,34000.5\n,Köln,-7\n"
VALUES = {
    "size": [1.5, 2.25, None],
    "city": ["Köln", "Paris", "Köln"],
    "price": [1200, 34000.5, -7],
}
ROWS = CLEAN.splitlines()


def lines(rows):
    return "".join(f"{row}\n" for row in rows)


def column(cells, delimiter="\t"):
    return lines([f"v{delimiter}n", *(f"{cell}{delimiter}1" for cell in cells)])


SAVED = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "byte order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line ending": CLEAN[:-1],
    "spaces": CLEAN.replace(",", " ,\u00a0").replace("\n", " \n"),
    "all quoted": lines(", ".join(f'"{cell}"' for cell in row.split(",")) for row in ROWS),
    "blank rows": "\n" + CLEAN.replace("\n", '\n\n  \n,,\n"","",""\n'),
    "empty last columns": CLEAN.replace("\n", ",,\n"),
    "separator after rows only": lines([ROWS[0], *(f"{row}," for row in ROWS[1:])]),
    "a ruling": lines([ROWS[0], "---,-,", *ROWS[1:]]),
    "accents apart": CLEAN.replace("ö", "o\u0308", 1),
    "comments": "# one, two, three, four\n# five\n" + CLEAN,
    "title": "Prices, as of May\n\n" + CLEAN,
    "padded title": "Prices,,\n,,\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "pandas index": lines(f"{i - 1 if i else ''},{row}" for i, row in enumerate(ROWS)),
    "pandas index, saved thrice": lines(
        f"{i},{i},{i},{row}" if i else f",Unnamed: 0.1,Unnamed: 0,{row}"
        for i, row in enumerate(ROWS)
    ),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip streams": gzip.compress(CLEAN[:20].encode()) + gzip.compress(CLEAN[20:].encode()),
    "files in other orders": [lines(ROWS[:2]), "Price;size;city\n34000.5;2.25;Paris\n-7;;Köln\n"],
}


@pytest.mark.parametrize("way", SAVED)
def test_saved_another_way(ingest, way):
    assert ingest(SAVED[way], "--target", "price").columns() == VALUES


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_an_encoding_is_never_guessed(ingest, encoding):
    assert "--encoding" in ingest.fails(CLEAN.encode(encoding))
    assert ingest(CLEAN.encode(encoding), "--encoding", encoding).columns() == VALUES


def test_japanese_excel(ingest):
    """The second bytes of 表 and ポ are those of a backslash and a pipe."""
    content = '表|ポ\r\n"\\1,200,000"|ソ\r\n\\300|能\r\n'.encode("cp932")
    assert "--encoding cp932" in ingest.fails(content)
    stored = ingest(content, "--encoding", "cp932")
    assert stored.columns() == {"表": [1_200_000, 300], "ポ": ["ソ", "能"]}


def days(*ymd):
    return (date(*ymd) - date(1970, 1, 1)).days


CELLS = [
    (["1,234.5", "12,345,678", "1,23,456", "1,000"], [1234.5, 12345678, 123456, 1000]),
    (["1.234,5", "1.000", "2,5"], [1234.5, 1000, 2.5]),
    (["1\u00a0234,5", "1'000", "1 000 000"], [1234.5, 1000, 1e6]),
    (["$1,200.50", "-$3", "($4.25)", "$ 5"], [1200.5, -3, -4.25, 5]),
    (["12,5 €", "3€", "4,5-"], [12.5, 3, -4.5]),
    (["¥1,200.5", "￥3", "4円", "\\5", "-\\6"], [1200.5, 3, 4, 5, -6]),
    (["R$ 1.200,5", "R$3", "-R$ 4,25"], [1200.5, 3, -4.25]),
    (["US$5", "$6"], [5, 6]),
    (["A$AP", "Ke$ha", "\\a"], ["A$AP", "Ke$ha", "\\a"]),
    (["a\u00a0b", "か\u3099"], ["a b", "が"]),
    (["12.5%", "50 %"], [0.125, 0.5]),
    (["+1", "−2", "１２", ".5", "5.", "1.234E+3", "1e-50"], [1, -2, 12, 0.5, 5, 1234, 0]),
    (["1", "", "NA", "N/A", "NaN", "null", "?", "-", "None", "#N/A"], [1] + [None] * 9),
    (["x", "y", "NA", "?", "-", "None", "Na"], ["x", "y", None, None, "-", "None", "Na"]),
    (["September 1, 2024"], [days(2024, 9, 1)]),
    (["TRUE", "false", "True"], [1, 0, 1]),
    (["TRUE", "maybe", "true", "no", "3.0", "3"], ["true", "maybe", "true", "no", "3", "3"]),
    (["0", "1", "3+", "2", "3+", "3+"], ["0", "1", "3+", "2", "3+", "3+"]),
    (["2024-02-29", "2024/2/29", "29 Feb 2024", "February 29, 2024"], [days(2024, 2, 29)] * 4),
    (["feb 29 24", "29-Feb-24", "29.02.2024", "2024年2月29日"], [days(2024, 2, 29)] * 4),
    (["01/02/1955", "31/12/2099"], [days(1955, 2, 1), days(2099, 12, 31)]),
    (["01/02/1955", "12/31/99"], [days(1955, 1, 2), days(1999, 12, 31)]),
    (["1970-01-02 06:00", "1970-01-02T15:00:00.0+09:00", "1970-01-02 6:00 PM"], [1.25, 1.25, 1.75]),
    (["1970-01-01 00:30-0530", "1970-01-01 20:00+14", "1970-01-01 06:00Z"], [0.25] * 3),
]


@pytest.mark.parametrize(("cells", "values"), CELLS, ids=[" ".join(case[0]) for case in CELLS])
def test_cells(ingest, cells, values):
    assert ingest(column(cells)).columns()["v"] == values


def test_numbers_round_as_numpy_rounds_them(ingest):
    random = np.random.default_rng(0)
    numbers = random.normal(size=5000) * 10.0 ** random.integers(-44, 37, 5000)
    cells = [f"{n:.{d}g}" for n, d in zip(numbers, random.integers(1, 20, 5000), strict=True)]
    cells.append("1.00000005960464477539062500001")  # Rounding straight to float32 would go up.
    assert ingest(column(cells, ",")).columns()["v"] == [np.float32(float(c)) for c in cells]


@pytest.mark.parametrize(
    ("cell", "flag", "value"),
    [
        ("1.234", ["--decimal", "."], np.float32(1.234)),
        ("1.234", ["--decimal", ","], 1234),
        ("1,234", ["--decimal", ","], np.float32(1.234)),
        ("01/02/2024", ["--date-order", "dmy"], days(2024, 2, 1)),
        ("01/02/2024", ["--date-order", "mdy"], days(2024, 1, 2)),
        ("24/01/31", ["--date-order", "dmy"], days(2031, 1, 24)),
    ],
)
def test_what_is_ambiguous_needs_a_flag(ingest, cell, flag, value):
    message = ingest.fails(column([cell], ";"))
    assert "line 2, column 1" in message and flag[0] in message
    assert ingest(column([cell], ";"), *flag).columns()["v"] == [value]


def test_other_columns_settle_what_one_leaves_open(ingest):
    assert ingest("a;b\n1.234;0,5\n").columns() == {"a": [1234], "b": [0.5]}
    thousands = ingest('a,b\n"1,234",5\n')
    assert thousands.columns()["a"] == [1234] and "--decimal" in thousands.notices


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("7,oops", "line 22, column 2 ('b'): 'oops' is not a number"),
        ("7,true", "line 22, column 2 ('b'): 'true' is not a number"),
        ("7,-inf", "line 22, column 2 ('b'): '-inf' is too large"),
        ("7,1e39", "line 22, column 2 ('b'): '1e39' is too large"),
        ("7,1e999", "line 22, column 2 ('b'): '1e999' is too large"),
        ('7,"2,5"', "line 22, column 2 ('b'): '2,5' has another decimal mark"),
        ("7", "line 22, column 2 ('b'): the row ends"),
        ("7,8,9", "line 22, column 3: the row has 3 cells"),
        ("Total,190", "line 22: the last row looks like a total"),
    ],
)
def test_a_bad_row_is_placed_or_skipped(ingest, row, words):
    table = lines(["a,b", *(f"{i},{i}.5" for i in range(20)), row])
    message = ingest.fails(table)
    assert words in message and "--skip-bad" in message
    stored = ingest(table, "--skip-bad")
    assert stored.columns() == {"a": list(range(20)), "b": [i + 0.5 for i in range(20)]}
    assert list(stored.left_out) == ["1 row"] and "line 22" in stored.notices


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "is empty"),
        ("\n \n", "only blank lines"),
        ("a,b\n", "a header but no rows"),
        ('a,b\n1,2\n3,"x\n4,5\n', "line 3: a quote is opened"),
        ('a,b\n1,"x\n2,y\n3,"z"\n', "line 2: a quote is opened"),
        (b"a,b\n1,2\n3,\xe9\n", "line 3: not UTF-8"),
        (b"a,b\n1,x\0\n", "line 2: not UTF-8"),
        (column(["HK$5", "$6"]), "several currencies"),
        (b"PK\3\4\x14\0\6\0", "zip archive"),
        (b"\x93NUMPY\1\0", ".npy"),
        (gzip.compress(CLEAN.encode())[:-9], "damaged gzip"),
        (column(["5%", "6"]), "line 2, column 1 ('v'): '5%' has a percent sign"),
        (column(["$5", "€6"]), "several currencies"),
        (column(["1.250", "3.125", '"2,5"'], ","), "'1.250' can be read in two ways"),
        (["a,b\n1.250,1\n", "a;b\n2,5;1\n"], "'1.250' can be read in two ways"),
        (column(["2024-02-28"] * 9 + ["2023-02-29"]), "line 11, column 1 ('v'): '2023-02-29'"),
        (column(["2024-02-28"] * 9 + ["2024-02-28 10:00-18:00"]), "18:00' is not a date"),
        (column(["2024-02-28"] * 9 + ["2024-02-28 10:00-"]), "10:00-' is not a date"),
        ('{"a":1,"b":2}\n{"a":3,"b":4}\n', "is JSON; export"),
        ('[{"a":1,"b":2},\n{"a":3,"b":4}]\n', "is JSON; export"),
        (column(["31/01/2024", "30/01/2024", "01/31/2024"]), "line 4, column 1"),
        (column(["1.5", "2", "3"] + ["unknown"] * 5), "--na"),
        (["a,b\n1,2\n", "a,c\n1,2\n"], "no column 'b'"),
        (["a,b\n1,2\n", "a,b,c\n1,2,3\n"], "a column 'c'"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_refusals_name_their_cause(ingest, content, words):
    assert words in ingest.fails(content)


def test_a_workbook_is_named(ingest):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as workbook:
        workbook.writestr("[Content_Types].xml", "<Types/>")
        workbook.writestr("xl/workbook.xml", "<workbook/>")
    assert "(.xlsx); save the sheet as CSV" in ingest.fails(content.getvalue())


def test_whole_numbers_that_float32_rounds_get_a_notice(ingest):
    assert "rounded" not in ingest(column([2**24, 2**25, 0.1])).notices
    stored = ingest(column([5, 2**24 + 1, "-16,777,219"]))
    assert stored.columns()["v"] == [5, 2**24, -(2**24) - 4]
    assert "line 3, column 1 ('v'): '16777217' is rounded" in stored.notices
    assert "(2 such cells)" in stored.notices


def test_further_missing_marks(ingest):
    stored = ingest(column(["1.5", "gone", "-999", "-999.0"]), "--na", "gone", "--na=-999")
    assert stored.columns()["v"] == [1.5, None, None, None]


@pytest.mark.parametrize("twin", ["MALE", "male.", "ｍａｌｅ"])
def test_categories_that_look_alike_get_a_notice(ingest, twin):
    stored = ingest(column(["female", "male", twin]))
    assert stored.columns()["v"][2] == twin and f"'male' and '{twin}'" in stored.notices


def test_quotes_inside_a_cell_are_text(ingest):
    assert ingest('a,b\n5" disk,1\n"Big" Jim,2\n').columns()["a"] == ['5" disk', '"Big" Jim']


def test_columns_lined_up_with_spaces(ingest):
    stored = ingest('  a   b\n1.5  "x y" \n 12 z\n', "--delimiter", "space")
    assert stored.columns() == {"a": [1.5, 12], "b": ["x y", "z"]}


def test_names(ingest):
    stored = ingest("a,a,,a.1,名前\n1,2,3,4,5\n")
    assert stored.features == ["a", "a.1", "column3", "a.1.1", "名前"]
    assert ingest(f"{'a' * 1024},{'b' * 1025}\n1,2\n").features == ["a" * 1024, "b" * 1024]


def test_a_first_row_of_data_suggests_no_header(ingest):
    table = "5.1,3.5,setosa\n4.9,3.0,virginica\n"
    assert "--no-header" in ingest.fails(table)
    assert "--no-header" in ingest.fails(table, "--target", "species")
    stored = ingest(table, "--no-header", "--target", "3")
    assert stored.columns()["column3"] == ["setosa", "virginica"]
    assert "--no-header" in ingest.fails("5.1,3.5,setosa\n", "--target", "species")


def test_a_first_row_of_categories_suggests_it_too(ingest):
    table = "high,small,bad\nlow,big,good\nhigh,big,bad\n"
    assert "--no-header" in ingest.fails(table)
    assert "--no-header" not in ingest("price,size,verdict\n" + table).notices
