"""What a target is taken for, and a target that is also among the features."""

import numpy as np
import pandas as pd
import pytest
from ingest.arrays import npy

DRAW = np.random.default_rng(0)
CLASSES, AMOUNTS = "classification", "regression"


@pytest.mark.parametrize(
    ("y", "task"),
    [
        (np.tile([-1, 1], 15), CLASSES),
        (np.tile([2, 400], 15), CLASSES),
        (np.tile([1.0, 2.0, 3.0], 10), CLASSES),
        (np.r_[np.zeros(500), np.arange(20)], CLASSES),
        (np.r_[np.zeros(500), np.arange(21)], AMOUNTS),
        (DRAW.integers(0, 100, 2000), CLASSES),
        (np.repeat(np.arange(1, 1501), 40), CLASSES),
        (np.tile([3, 4, 5], 10), AMOUNTS),
        (np.tile([0, 1, 3], 10), AMOUNTS),
        (np.minimum(DRAW.geometric(0.1, 5000), 40), AMOUNTS),
        (np.arange(200), AMOUNTS),
        (np.r_[np.arange(50_000) % 3, np.arange(70_000)], AMOUNTS),
        (np.r_[np.arange(50_000) % 2, np.arange(70_000) / 7], AMOUNTS),
    ],
)
def test_one_rule_for_tables_and_arrays(ingest, y, task):
    x = np.arange(len(y)) % 7 + 0.5
    table = ingest(pd.DataFrame({"x": x, "y": y}).to_csv(index=False), "--target", "y")
    array = ingest(npy(x[:, None]), "--labels", ingest.file(npy(y)))
    for stored in (table, array):
        assert stored.schema["task"] == task
        stored_y = np.array(stored.classes(), float) if task == CLASSES else stored.array("y")[:, 0]
        np.testing.assert_array_equal(stored_y, y.astype(np.float32))
        if np.all(y == np.round(y)):
            assert f"taken as {'classes' if task == CLASSES else 'amounts'}" in stored.notices


@pytest.mark.parametrize(
    ("y", "task"),
    [
        (np.tile([3, 5, 8], 4), CLASSES),
        (np.r_[np.zeros(200, int), np.arange(40)], CLASSES),
        (np.tile(np.arange(30) * 1001, 10), CLASSES),
        (DRAW.integers(18, 90, 200), AMOUNTS),
    ],
)
def test_whole_labels_of_images_are_classes_if_they_recur(ingest, y, task):
    images = npy(np.zeros((len(y), 2, 2), np.uint8))
    assert ingest(images, "--labels", ingest.file(npy(y))).schema["task"] == task


def test_a_target_of_codes_is_classes(ingest):
    stored = ingest("x,y\n" + "1,02134\n2,00501\n3,10001\n" * 4, "--target", "y")
    assert stored.classes()[:3] == ["02134", "00501", "10001"]


@pytest.mark.parametrize("y", [DRAW.normal(size=60), np.arange(60) % 3, np.tile(["a", "b"], 30)])
def test_a_column_that_copies_the_target_is_left_out(ingest, y):
    x = DRAW.normal(size=60)
    nearly = np.append(y[:-1], y[-2])
    copy = y if y.dtype.kind == "U" else y.astype(float)
    table = pd.DataFrame({"x": x, "copy": copy, "y": y, "nearly": nearly, "again": y[::-1]})
    stored = ingest(table.rename(columns={"again": "y"}).to_csv(index=False), "--target", "y")
    assert stored.features == ["x", "nearly"]
    assert stored.left_out == dict.fromkeys(["copy", "y.1"], "a copy of the target")
    if y.dtype.kind == "U":
        return
    source = npy(np.c_[x, y, nearly]), "--labels", ingest.file(npy(y))
    stored = ingest(*source)
    expected = np.c_[x, np.zeros(60), nearly].astype(np.float32)
    np.testing.assert_array_equal(stored.array("x"), expected)
    assert stored.left_out == {"column2": "a copy of the target"}
    np.testing.assert_array_equal(ingest(*source, "--like", stored.folder).array("x"), expected)


def test_a_few_equal_rows_or_a_lone_feature_are_no_copy(ingest):
    assert ingest("a,b,y\n1,5,1\n0,6,0\n1,7,1\n", "--target", "y").features == ["a", "b"]
    lone = "x,y\n" + "".join(f"{i / 2},{i / 2}\n" for i in range(40))
    assert ingest(lone, "--target", "y").features == ["x"]
