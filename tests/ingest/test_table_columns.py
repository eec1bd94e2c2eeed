"""Which columns are stored, as what, and for which task."""

import random

import pytest


def table(**columns):
    rows = zip(*columns.values(), strict=True)
    return "\n".join(",".join(map(str, row)) for row in [columns, *rows]) + "\n"


def test_what_cannot_be_learnt_from_is_left_out(ingest):
    rows = range(40)
    source = table(
        user_id=[1000 - 7 * i for i in rows],
        shop_id=[i % 3 for i in rows],
        year=[1980 + i for i in rows],
        paid=[3 * i for i in rows],
        USERID=list(rows),
        remark=[f"note {i}" for i in rows],
        nothing=[""] * 40,
        y=["" if i < 2 else i / 2 for i in rows],
    )
    stored = ingest(source, "--target", "y")
    assert stored.features == ["shop_id", "year", "paid"]
    assert stored.columns()["shop_id"][:2] == ["2", "0"]
    assert list(stored.left_out) == ["user_id", "USERID", "remark", "nothing", "2 rows"]
    assert stored.columns()["year"] == list(range(1982, 2020))
    assert all(word in stored.notices for word in ("user_id", "remark", "nothing", "no target"))

    kept = ingest(source, "--categorical", "remark,shop_id", "--drop", "4", "--drop", "year")
    assert kept.features == ["shop_id", "remark", "y"]
    assert kept.columns()["shop_id"][:4] == ["0", "1", "2", "0"]


@pytest.mark.parametrize(
    ("cells", "flags", "task", "values"),
    [
        (["b", "a", "b"], [], "classification", ["b", "a", "b"]),
        (["1.0", "0", "1.000e+00"], [], "classification", ["1", "0", "1"]),
        (["TRUE", "False", "true"], [], "classification", ["true", "false", "true"]),
        ([1, 0, 1], ["--task", "regression"], "regression", [1, 0, 1]),
        ([3, 1, 2], [], "classification", ["3", "1", "2"]),
        (["$3", "$1", "$2"], [], "regression", [3, 1, 2]),
        ([4, 1, 2], [], "regression", [4, 1, 2]),
        ([4, 1, 2], ["--task", "classification"], "classification", ["4", "1", "2"]),
        ([4, 1, 2], ["--categorical", "y"], "classification", ["4", "1", "2"]),
    ],
)
def test_the_task_follows_the_target(ingest, cells, flags, task, values):
    stored = ingest(table(x=[1, 2, 3], y=cells), "--target", "y", *flags)
    assert (stored.schema["task"], stored.columns()["y"]) == (task, values)


def test_a_stray_word_does_not_become_a_class(ingest):
    source = table(x=range(21), y=[0, 1] * 10 + ["o"])
    assert "line 22, column 2 ('y'): 'o'" in ingest.fails(source, "--target", "y")


def test_several_targets_keep_their_order(ingest):
    stored = ingest('x,"p,q",r:s\n1,2,3\n', "--target", r"r\:s,p\,q")
    assert stored.array("y").tolist() == [[3, 2]]
    assert ingest('x,"p,q"\n1,2\n', "--target", "p,q").features == ["x"]


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        (["--target", "z"], 1, "no column 'z'; it has x, y"),
        (["--target", "y", "--task", "regression"], 1, "'a' is not a number"),
        (["--target", "y", "--drop", "x"], 1, "no column left"),
        (["--target", "y", "--drop", "y"], 2, "both --target and --drop"),
        (["--target", "x,y", "--task", "classification"], 2, "one --target"),
        (["--drop", "y", "--categorical", "y"], 2, "both --drop and --categorical"),
        (["--target", "x", "--task", "regression", "--categorical", "x"], 2, "of a regression"),
        (["--task", "regression"], 2, "needs a --target"),
        (["--delimiter", "::"], 2, "--delimiter takes"),
        (["--decimal", "comma"], 2, "--decimal takes"),
        (["--encoding", "runes"], 2, "--encoding runes is not known"),
        (["--size", "8"], 2, "--size is for image files"),
        (["--dtype", "uint8"], 1, "column 'x' has 1.5"),
    ],
)
def test_flags_that_cannot_work(ingest, flags, code, words):
    assert words in ingest.fails("x,y\n1.5,a\n2,b\n", *flags, code=code)


@pytest.mark.parametrize(
    ("name", "values", "order"),
    [
        ("store_id", [1, 2, 3, 4, 5], "shuffled"),
        ("StoreID", [104, 20_517, 998_877, 31, 5_000_000], "sorted"),
        ("customerid", [2**62 + i for i in range(5)], "shuffled"),
        ("zip", [94110, 10001, 60614], "shuffled"),
        ("area", ["02134", "00501", "10001", "2134"], "shuffled"),
        ("postcode", [f"N{i % 50} {i // 50}AB" for i in range(1500)], "shuffled"),
        ("postcode", [f"N{i % 50} {i // 50}AB" for i in range(1500)], "sorted"),
        ("district", [f"{i:05}" for i in range(0, 9000, 3)], "in turn"),
    ],
)
def test_ids_and_codes_that_repeat_are_categories(ingest, name, values, order):
    cells = [str(value) for value in values] * 12
    if order == "shuffled":
        random.Random(0).shuffle(cells)
    elif order == "sorted":
        cells.sort()
    # So wide that the file's head holds too few rows to show the repeats.
    source = ingest.file(table(**{name: cells}, pad=["x" * 100] * len(cells)))
    stored = ingest(source, "--threads", 2)
    assert stored.columns()[name] == cells
    assert stored.files() == ingest(source, "--threads", 1).files()


def test_ids_and_codes_that_do_not_repeat_are_left_out(ingest):
    rows = range(30_000)
    source = table(
        order_id=[2**60 + 3 * i for i in rows],
        account=[f"{i:07}" for i in rows],
        visit_id=[i // 2 if i < 20_000 else i for i in rows],
        user_id=[i // 2 for i in rows],
        x=[i % 7 for i in rows],
    )
    stored = ingest(source)
    assert stored.features == ["x"]
    assert stored.left_out["order_id"] == stored.left_out["account"] == "an identifier"
    assert "too many" in stored.left_out["user_id"]
    assert ingest(table(id=[7, 3, 5], x=[1, 1, 2])).features == ["x"]


def test_amounts_are_not_taken_for_codes(ingest):
    rows = range(60)
    stored = ingest(
        table(
            minute=[f"{i:02}" for i in rows],
            age=["07" if i == 9 else i % 12 for i in rows],
            price=[f"{i % 5 * 1.5:06.2f}" for i in rows],
            lines_of_code=[i % 4 for i in rows],
            acid=[i % 4 for i in rows],
            row=[i % 4 for i in rows],
        )
    )
    assert [column["kind"] for column in stored.schema["features"]] == ["number"] * 6


def test_categories_are_bounded(ingest):
    source = table(x=range(70_000), name=[f"n{i}" for i in range(70_000)])
    assert ingest(source).features == ["x"]
    assert "more than 65536 distinct" in ingest.fails(source, "--categorical", "name")


def test_like_takes_columns_categories_and_notation(ingest):
    first = ingest("x;c;y\n1,5;red;no\n-1;blue;yes\n", "--target", "y", "--na=-1")
    like = ["--like", first.folder]
    second = ingest("y;extra;c;x\nyes;0;blue;1,250\nno;0;green;-1\n", *like)
    assert second.schema == first.schema
    assert second.columns() == {"x": [1.25, None], "c": ["blue", None], "y": ["yes", "no"]}
    assert "'green' was not seen" in second.notices
    assert ingest("x,c\n1,red\n", *like).schema["targets"] == []
    assert "no column 'c'" in ingest.fails("x,y\n1,no\n", *like)
    assert "'maybe' is not among the classes" in ingest.fails("x,c,y\n1,red,maybe\n", *like)


def test_like_lets_flags_repeat_its_columns_but_not_change_them(ingest):
    source, flags = "x,c,note\n1.5,7,a\n", ["--categorical", "c", "--drop", "note"]
    like = ["--like", ingest(source, *flags).folder]
    assert ingest(source, *like, *flags).columns() == {"x": [1.5], "c": ["7"]}
    for flag in ("--drop", "--categorical"):
        assert f"{flag} 'x' is at odds" in ingest.fails(source, *like, flag, "x", code=2)
