"""A flag does what it says, or is refused."""

import numpy as np
import pytest
from conftest import ROOT
from PIL import Image

KEPT = ROOT / "tests/formats/1"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["ingest", "x.npy", "--decimal", ","], "--decimal is for the text of a table"),
        (["ingest", "images", "--no-header"], "--no-header is for the text of a table"),
        (["ingest", "x.npy", "--overwrite=false"], "--overwrite takes no value"),
        (["predict", KEPT / "run", "x.npy", "--decimal", ","], "x.npy is an array"),
        (["predict", KEPT / "run", KEPT / "table", "--date-order", "dmy"], "is a dataset"),
        (["predict", KEPT / "run", KEPT / "table", "--labels", "x.npy"], "is a dataset"),
    ],
)
def test_a_flag_that_would_do_nothing(weir, tmp_path, words, message):
    np.save(tmp_path / "x.npy", np.eye(3))
    (tmp_path / "images").mkdir()
    Image.new("L", (2, 2)).save(tmp_path / "images/black.png")
    assert message in weir.fails(*words, "-o", "made", code=2)
    assert not (tmp_path / "made").exists()


def test_predictions_replace_only_a_table(weir, tmp_path):
    for name in "notes.md", "earlier.csv":
        (tmp_path / name).write_text("precious")
    predict = "predict", KEPT / "run", KEPT / "table", "-o"
    assert "is not a table" in weir.fails(*predict, "notes.md")
    assert (tmp_path / "notes.md").read_text() == "precious"
    assert weir.json(*predict, "earlier.csv") == {"rows": 200, "file": "earlier.csv"}


def test_help_takes_a_command(weir):
    assert weir("help", "eval").stdout == weir("eval", "--help").stdout != weir("help").stdout
