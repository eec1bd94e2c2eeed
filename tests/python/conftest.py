"""Folders and data for the tests of the Python package."""

import subprocess
import sys
import tempfile

import numpy as np
import pandas as pd
import pytest
from conftest import PACKAGES, SANITIZED

# A build under sanitizers has no Python package.
collect_ignore_glob = ["test_*.py"] if SANITIZED else []


@pytest.fixture
def command(weir):
    """The tests here need the name `weir` for the package."""
    return weir


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Each test runs in its own folder. This is its temporary one."""
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setenv("PYTHONPATH", str(PACKAGES), prepend=":")
    monkeypatch.setattr(tempfile, "tempdir", None)
    return folder


@pytest.fixture
def python():
    """Runs a program in a Python of its own, and gives what it printed."""

    def run(program):
        done = subprocess.run(
            [sys.executable, "-c", program], capture_output=True, text=True, timeout=600
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture
def frame():
    """`size` follows from the features, and so does `kind`."""
    draw = np.random.default_rng(0)
    rows = 400
    table = pd.DataFrame(draw.normal(size=(rows, 2)), columns=["a", "b, too"])
    table["shade"] = draw.choice(["pale", "dark", "mid"], rows)
    table["size"] = 100 + 10 * (table["a"] + 2 * (table["shade"] == "dark"))
    table["kind"] = np.where(table["a"] + table["b, too"] > 0, "high", "low")
    table.loc[::17, "b, too"] = np.nan
    return table


@pytest.fixture
def pictures():
    """Noisy images of 9x8x3, whose brightness tells their class."""
    labels = np.arange(70) % 3
    noise = np.random.default_rng(0).integers(0, 96, (70, 9, 8, 3))
    return (noise + 80 * labels[:, None, None, None]).astype(np.uint8), labels
