"""Public files, against pandas and against the facts published with them."""

import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest


def assert_equals_pandas(stored, path, **reading):
    numbers = pd.read_csv(path, **reading)
    texts = pd.read_csv(path, dtype=str, **reading)
    columns = stored.columns()
    for column in stored.schema["features"] + stored.schema["targets"]:
        name = column["name"]
        if column["kind"] == "number":
            expected = numbers[name].to_numpy(np.float64).astype(np.float32)
            np.testing.assert_array_equal(np.array(columns[name], np.float32), expected)
        else:
            assert columns[name] == [None if pd.isna(cell) else cell for cell in texts[name]]
    return columns


def mean(cells):
    return np.mean([cell for cell in cells if cell is not None])


def test_housing(ingest, data):
    path = data / "tables/housing.csv"
    stored = ingest(path, "--target", "median_house_value")
    columns = assert_equals_pandas(stored, path)
    assert (stored.manifest["rows"], len(columns)) == (20640, 10)
    assert stored.schema["task"] == "regression"
    assert columns["total_bedrooms"].count(None) == 207
    assert mean(columns["median_house_value"]) == pytest.approx(206855.816909)
    assert mean(columns["total_bedrooms"]) == pytest.approx(537.870553)
    counts = {"<1H OCEAN": 9136, "INLAND": 6551, "NEAR OCEAN": 2658, "NEAR BAY": 2290, "ISLAND": 5}
    assert Counter(columns["ocean_proximity"]) == counts


def test_wine(ingest, data):
    path = data / "tables/winequality-red.csv"
    amounts = ingest(path, "--target", "quality")
    assert amounts.schema["task"] == "regression"
    assert "--task classification" in amounts.notices
    stored = ingest(path, "--target", "12", "--task", "classification")
    columns = assert_equals_pandas(stored, path, sep=";")
    assert len(columns) == 12
    assert mean(columns["alcohol"]) == pytest.approx(10.422983)
    assert Counter(columns["quality"]) == {"3": 10, "4": 53, "5": 681, "6": 638, "7": 199, "8": 18}


def test_titanic(ingest, data):
    path = data / "tables/titanic-train.csv"
    stored = ingest(path, "--target", "Survived")
    columns = assert_equals_pandas(stored, path)
    assert list(stored.left_out) == ["PassengerId", "Name", "Ticket", "Cabin"]
    assert all(name in stored.notices for name in stored.left_out)
    assert Counter(columns["Survived"]) == {"0": 549, "1": 342}
    assert (columns["Age"].count(None), columns["Embarked"].count(None)) == (177, 2)
    assert mean(columns["Age"]) == pytest.approx(29.699113)

    columns = assert_equals_pandas(ingest(path, "--categorical", "Name,Ticket,Cabin"), path)
    distinct = [
        len(set(columns[name]) - {None}) for name in ("Name", "Sex", "Ticket", "Cabin", "Embarked")
    ]
    assert distinct == [891, 2, 681, 147, 3]
    assert columns["Cabin"].count(None) == 687


def test_iris(ingest, data):
    path = data / "tables/iris.csv"
    columns = assert_equals_pandas(ingest(path, "--target", "species"), path)
    assert Counter(columns["species"]) == {"setosa": 50, "versicolor": 50, "virginica": 50}
    assert mean(columns["sepal_length"]) == pytest.approx(5.843333)


def test_census(ingest, data):
    path = data / "tables/jp-census-population-cp932.csv"
    assert "--encoding cp932" in ingest.fails(path)
    stored = ingest(path, "--encoding", "cp932")
    columns = assert_equals_pandas(stored, path, encoding="cp932", na_values="-")
    assert (stored.manifest["rows"], len(columns)) == (980, 9)
    assert (columns["人口（男）"].count(None), columns["注"].count(None)) == (1, 884)
    names = "都道府県コード", "都道府県名", "元号", "注"
    assert [len(set(columns[name]) - {None}) for name in names] == [50, 50, 3, 2]
    assert max(filter(None, columns["人口（総数）"])) == np.float32(128057352)
    assert mean(columns["人口（総数）"]) == pytest.approx(5276466.908069)
    assert "line 483" in stored.notices and "16777216" in stored.notices


def test_holidays(ingest, data):
    path = data / "tables/jp-holidays-cp932.csv"
    days, names = ingest(path, "--encoding", "cp932", "--target", "2").columns().values()
    dates = pd.to_datetime(pd.read_csv(path, encoding="cp932").iloc[:, 0])
    assert days == (dates - pd.Timestamp(0)).dt.days.tolist()
    assert (len(set(days)), len(set(names))) == (1067, 23)


def test_csv_spectrum(ingest, data):
    paths = sorted((data / "csv-spectrum/csvs").glob("*.csv"))
    assert len(paths) == 12
    for path in paths:
        if path.stem == "location_coordinates":  # Its published parse is of another file.
            expected = pd.read_csv(path, dtype=str).to_dict("records")
        else:
            expected = json.loads((data / "csv-spectrum/json" / f"{path.stem}.json").read_text())
        columns = ingest(path, "--categorical", ",".join(expected[0])).columns()
        assert columns == {name: [row[name] or None for row in expected] for name in expected[0]}
