"""Several labels for an image."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import f1_score

TAGS = ["blue", "green", "red"]
ROWS = 48


@pytest.fixture
def truth(lab):
    """Each tag lights its own colour."""
    tags = (np.arange(ROWS)[:, None] >> np.arange(3)) & 1
    noise = np.random.default_rng(0).integers(0, 100, (ROWS, 8, 8, 3))
    (lab.folder / "photos").mkdir()
    for row, image in enumerate(noise + 150 * tags[:, None, None, ::-1]):
        Image.fromarray(image.astype(np.uint8)).save(lab.folder / f"photos/{row:02}.png")
    return tags


def write(lab, columns):
    pd.DataFrame({"file": [f"{row:02}.png" for row in range(ROWS)], **columns}).to_csv(
        lab.folder / "labels.csv", index=False
    )


def listed(truth, join):
    return {"tags": [join([TAGS[i] for i in row.nonzero()[0][::-1]]) for row in truth]}


FORMS = {
    "spaces": lambda truth: listed(truth, " ".join),
    "commas": lambda truth: listed(truth, ", ".join),
    "bars": lambda truth: listed(truth, "|".join),
    "beside another column": lambda truth: {"taken": "2024"} | listed(truth, ";".join),
    "python": lambda truth: listed(truth, repr),
    "columns": lambda truth: dict(zip(TAGS, truth.T, strict=True)),
}
SOURCE = "photos", "--labels", "labels.csv"


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_tags(lab, truth, form):
    write(lab, FORMS[form](truth))
    lab.weir("ingest", *SOURCE, "--task", "multilabel", "-o", "data")
    lab.train("--epochs", 40, "--lr", 0.1, "--val", 0, model="globalavgpool,dense")
    np.testing.assert_array_equal(lab.predict("photos").filter(regex="^prediction"), truth)
    scores = lab.weir.json("eval", "run", *SOURCE)
    assert [each["name"] for each in scores["labels"]] == TAGS and scores["f1"] == 1


def test_lists_are_not_silently_taken_as_classes(lab, truth):
    write(lab, listed(truth, lambda tags: " ".join(tags) or "none"))
    assert "--task multilabel" in lab.weir.fails("ingest", *SOURCE, "-o", "data", code=(1, 2))
    summary = lab.weir.json("ingest", *SOURCE, "--task", "classification", "-o", "data")
    assert len(summary["classes"]) == 8


def test_tags_that_differ_only_in_case_are_named(lab, truth):
    write(lab, {"tags": ["red", "Red blue"] * (ROWS // 2)})
    done = lab.weir("ingest", *SOURCE, "--task", "multilabel", "-o", "data")
    assert "'red' and 'Red' are two tags" in done.stderr


def test_the_default_network_and_its_mistakes(lab, truth):
    write(lab, FORMS["columns"](truth))
    lab.weir("ingest", *SOURCE, "--target", ",".join(TAGS), "-o", "data")
    lab.train("--epochs", 15, model=None)
    truth[5, 1] = 1
    write(lab, FORMS["spaces"](truth))
    scores = lab.weir.json("eval", "run", *SOURCE)
    chosen = lab.predict("photos").filter(regex="^prediction")
    np.testing.assert_allclose(scores["f1"], f1_score(truth, chosen, average="macro"))
    worst = scores["mistakes"][0]
    assert (worst["file"], worst["label"], worst["prediction"]) == ("05.png", "green", "no green")
