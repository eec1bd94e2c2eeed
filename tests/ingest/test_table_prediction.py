"""`predict` and `eval` take for data only the rows that ingest does."""

import pytest
from ingest.arrays import npy

HEADER = "name,a,b,y\n"
ROWS = "".join(f"n{i},{i},{i % 3},{i / 2 + 0.25}\n" for i in range(30))


@pytest.fixture
def run(ingest, weir):
    stored = ingest(HEADER + ROWS, "--target", "y")
    weir("train", stored.folder, "--model", "dense", "--epochs", 1, "-o", "run")
    return "run"


def test_a_row_of_totals(ingest, weir, run):
    plain, total = ingest.file(HEADER + ROWS), ingest.file(HEADER + ROWS + "Total,435,30,225\n")
    for command in ("predict", "eval"):
        assert "line 32: the last row looks like a total" in weir.fails(command, run, total)
        done = weir(command, run, total, "--skip-bad")
        assert done.stdout == weir(command, run, plain).stdout
        assert "left out 1 row of totals" in done.stderr


@pytest.mark.parametrize("row", ["-,-,-,-\n", "----,---,---,---\n", "-,-,-,mm\n"])
def test_a_row_that_rules_a_line_or_gives_no_units(ingest, weir, run, row):
    plain, ruled = ingest.file(HEADER + ROWS), ingest.file(HEADER + row + "\n,,,\n" + ROWS)
    done = weir("predict", run, ruled, "--keep", "name")
    assert done.stdout == weir("predict", run, plain, "--keep", "name").stdout
    assert ("units" if "mm" in row else "passed over 1 row of dashes") in done.stderr
    assert weir("eval", run, ruled).stdout == weir("eval", run, plain).stdout


def test_a_category_called_sum_is_no_total(ingest, weir):
    stored = ingest("op,y\n" + "sum,1.5\nmean,2.5\n" * 10, "--target", "y")
    weir("train", stored.folder, "--model", "dense", "--epochs", 1, "-o", "run")
    assert len(weir("predict", "run", ingest.file("op\nmean\nsum\n")).stdout.splitlines()) == 3


def test_flags_that_would_do_nothing(ingest, weir):
    x, y = ingest.file(npy([[0.5], [1.5]] * 5)), ingest.file(npy([1.5, 2.5] * 5))
    weir("train", ingest(x, "--labels", y).folder, "--model", "dense", "--epochs", 1, "-o", "run")
    assert "--labels does nothing" in weir.fails("predict", "run", x, "--labels", y, code=2)
    assert "--skip-bad does nothing" in weir.fails("predict", "run", x, "--skip-bad", code=2)

    like = ["--like", ingest(HEADER + ROWS, "--target", "y,b").folder]
    assert ingest(HEADER + ROWS, *like, "--target", "b,4").features == ["a"]
    for targets in ("y", "y,a", "y,absent"):
        assert "at odds" in ingest.fails(HEADER + ROWS, *like, "--target", targets, code=2)
