"""The budget that a refusal names is accepted, and kept to."""

import re

import numpy as np
import pytest
from ingest.arrays import npy
from PIL import Image

MIB = 1 << 20


def lines(header, row, count):
    return header + "\n" + "".join(row(i) + "\n" for i in range(count))


def wide_text(folder):
    names = ",".join(f"c{i}" for i in range(3000))
    (folder / "in").write_text(lines(names, lambda i: ",".join([f"w{i % 9}"] * 3000), 20))
    return []


def long_categories(folder):
    text = lines("a,b,y", lambda i: f"{'x' * 300}{i % 9000},n{i},{i % 7 / 2}", 27_000)
    (folder / "in").write_text(text)
    return ["--target", "y", "--categorical", "b"]


def a_late_long_row(folder):
    text = lines("x,note", lambda i: f"{i},{'z' * (6 * MIB if i == 40_000 else 3)}", 40_001)
    (folder / "in").write_text(text)
    return []


def many_classes(folder):
    (folder / "in").write_bytes(npy(np.zeros((30_000, 2), np.float32)))
    (folder / "y").write_bytes(npy(np.array([f"class {i}" for i in range(30_000)])))
    return ["--labels", "y"]


def labelled_images(folder):
    (folder / "in").mkdir()
    for i in range(3):
        Image.new("RGB", (2000, 1500)).save(folder / "in" / f"{i}.jpg", progressive=True)
    (folder / "y").write_text(lines("file,label", lambda i: f"{i}.jpg,class {i}", 20_000))
    return ["--labels", "y", "--size", 64]


@pytest.mark.memory
@pytest.mark.parametrize(
    "make", [wide_text, long_categories, a_late_long_row, many_classes, labelled_images]
)
def test_the_budget_that_is_named_is_enough(weir, make):
    command = ["ingest", "in", "-o", "d", "--threads", 8, *make(weir.folder)]
    refusal = weir.fails(*command, "--mem", "4M", code=3)
    named = int(re.search(r"--mem (\d+)M or more", refusal)[1])
    for budget_mib in (named, named + 12):  # The second has room for more workers at first.
        peak_bytes, _ = weir.peak_bytes(*command, "--mem", f"{budget_mib}M", "--overwrite")
        assert peak_bytes <= budget_mib * MIB
    weir.fails(*command, "--mem", f"{named - 5}M", "--overwrite", code=3)
