"""The examples run as they are."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import optuna
import pytest
from optuna.storages.journal import JournalFileBackend, JournalStorage

import weir

pytestmark = pytest.mark.filterwarnings("ignore::weir.SameSeedWarning")

EXAMPLES = Path(__file__).parents[2] / "examples/python"


def test_the_search(capsys):
    runpy.run_path(EXAMPLES / "search.py")
    assert capsys.readouterr().out == "2 x 1.5 is about 3\n"


def test_two_processes_share_a_journal(frame):
    weir.ingest(frame, "sizes", target="size")
    command = [sys.executable, EXAMPLES / "nodes.py", "sizes", "search.log", "24"]
    assert [node.wait() for node in [subprocess.Popen(command), subprocess.Popen(command)]] == [
        0,
        0,
    ]
    study = optuna.load_study(
        study_name="search", storage=JournalStorage(JournalFileBackend("search.log"))
    )
    assert 24 <= len(study.trials) <= 32
    assert {trial.state for trial in study.trials} == {optuna.trial.TrialState.COMPLETE}


def test_the_notebook():
    names = {}
    for cell in json.loads((EXAMPLES / "notebook.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    assert weir.load("best").val_rmse < 0.8 * names["y"].std()
    assert Path("diabetes.onnx").stat().st_size > 3 * 4 * 11 * 32
