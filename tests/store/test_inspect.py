"""`weir inspect`."""

import unicodedata

import numpy as np
import pandas as pd
import pytest

SHOPS = """\
面積,city,opened,nothing,種類
10.5,東京,2024-02-29,,b
,Oslo,1969-12-31,,ラーメン
0.1,,2000-01-01,,b
7,\x1b[2JOslo,2000-01-02,,a
"""


@pytest.fixture
def shops(weir):
    (weir.folder / "shops.csv").write_text(SHOPS, encoding="utf-8")
    weir("ingest", "shops.csv", "--target", "種類", "--categorical", "city", "-o", "shops")
    return "shops"


def screen_width(text):
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text)


def test_json_describes_the_dataset(weir, shops):
    found = weir.json("inspect", shops, "--head", 3)
    assert (found["format"], found["rows"], found["shape"]) == (2, 4, [3])
    assert (found["dtype"], found["task"]) == ("float32", "classification")
    assert found["stored_bytes"] == (weir.folder / "shops/shard-00000.h5").stat().st_size
    assert (found["float32_bytes"], found["float64_bytes"]) == (64, 128)
    assert [(c["name"], c["rows"]) for c in found["classes"]] == [
        ("a", 1),
        ("b", 2),
        ("ラーメン", 1),
    ]
    assert [entry["name"] for entry in found["left_out"]] == ["nothing"]
    assert [(c["name"], c["role"], c["kind"], c["missing"]) for c in found["columns"]] == [
        ("面積", "feature", "number", 1),
        ("city", "feature", "category", 1),
        ("opened", "feature", "date", 0),
        ("種類", "target", "category", 0),
    ]
    assert [row["cells"] for row in found["head"]] == [
        [10.5, "東京", "2024-02-29", "b"],
        [None, "Oslo", "1969-12-31", "ラーメン"],
        [0.1, None, "2000-01-01", "b"],
    ]


def test_statistics_match_pandas_on_real_data(weir, data):
    source = data / "tables/housing.csv"
    weir("ingest", source, "--target", "median_house_value", "--shard-size", "256K", "-o", "d")
    table = pd.read_csv(source).select_dtypes("number").astype(np.float32).astype(float)
    columns = {column["name"]: column for column in weir.json("inspect", "d")["columns"]}
    for name, values in table.items():
        found = columns[name]
        assert found["missing"] == values.isna().sum()
        assert found["mean"] == pytest.approx(values.mean(), rel=1e-12)
        assert found["std"] == pytest.approx(values.std(ddof=0), rel=1e-12)
        assert list(np.float32([found["min"], found["max"]])) == [values.min(), values.max()]


def test_tables_align_and_cannot_drive_the_terminal(weir, shops):
    text = weir("inspect", shops, "--verify").stdout
    assert "\x1b" not in text
    _, columns, classes, *_, verdict = (part.splitlines() for part in text.split("\n\n"))
    assert len({screen_width(line) for line in classes}) == 1
    roles = zip(columns, ["role", "feature", "feature", "feature", "target"], strict=True)
    assert len({screen_width(line[: line.index(role)]) for line, role in roles}) == 1
    assert verdict[0].startswith("Verified")


def test_a_wide_table_is_cut_but_shows_its_target(weir):
    table = pd.DataFrame(np.random.default_rng(0).random((3, 500))).add_prefix("c")
    table.to_csv(weir.folder / "wide.csv", index=False)
    weir("ingest", "wide.csv", "--target", "c499", "-o", "wide")
    text = weir("inspect", "wide").stdout
    assert len(text.splitlines()) < 100
    assert text.count("c499") == 2
    assert len(weir.json("inspect", "wide")["columns"]) == 500


def test_a_shard_can_be_inspected_alone(weir, shops):
    whole, alone = weir.json("inspect", shops), weir.json("inspect", "shops/shard-00000.h5")
    for key in ("rows", "columns", "classes", "shards", "head"):
        assert alone[key] == whole[key]


def test_verify_finds_damage_that_reading_never_meets(weir, shops):
    shard = weir.folder / "shops/shard-00000.h5"
    shard.write_bytes(b"\x88" + shard.read_bytes()[1:])  # HDF5's signature starts with 0x89.
    weir("inspect", shops)
    assert "shops/shard-00000.h5 is damaged" in weir.fails("inspect", shops, "--verify")


def test_wrong_arguments_are_explained(weir, shops):
    assert "`weir ingest` makes" in weir.fails("inspect", "shops.csv")
    assert "no manifest.json" in weir.fails("inspect", ".")
    assert "absent: No such file" in weir.fails("inspect", "absent")
    assert "--head takes" in weir.fails("inspect", shops, "--head", "some", code=2)
    assert "needs --mem" in weir.fails("inspect", shops, "--verify", "--mem", "1M", code=3)


def test_overwriting_removes_only_weirs_own_files(weir, shops):
    folder = weir.folder / shops
    for name in ("shard-00007.h5", "shard-00000-copy1.h5", "notes.txt"):
        (folder / name).write_text("x")
    weir("ingest", "shops.csv", "--target", "種類", "-o", "shops/", "--overwrite")
    assert {path.name for path in folder.iterdir()} == {
        "manifest.json",
        "shard-00000.h5",
        "shard-00000-copy1.h5",
        "notes.txt",
    }
