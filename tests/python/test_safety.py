"""Forks, and outputs and messages that could do harm."""

import sys
from pathlib import Path

import pandas as pd
import pytest

import weir

FORKING = """
import os, sys, threading
import numpy as np
import weir

x = np.random.default_rng(0).normal(size=(200, 2))
training, forked, runs = threading.Event(), threading.Event(), []

def train(**more):
    runs.append(weir.train((x, x[:, 0]), model="dense", epochs=2, threads=1, quiet=True, **more))

def pause(epoch):
    training.set()
    forked.wait()

thread = threading.Thread(target=train, kwargs={"callback": pause})
thread.start()
training.wait()
if os.fork() == 0:
    train()
    print(runs[0].val_loss)
    sys.exit()
assert os.wait()[1] == 0
forked.set()
thread.join()
print(runs[0].val_loss)
"""


def test_a_child_trains_and_exits_while_a_thread_of_its_parent_trains(python, scratch):
    childs, parents = python(FORKING).split()
    assert childs == parents
    assert not list(scratch.iterdir())


@pytest.fixture
def run(frame, command):
    frame.to_csv("rows.csv", index=False)
    weir.ingest(frame, "data", target="size", quiet=True)
    command("train", "data", "--model", "dense", "--epochs", 1, "-o", "run")
    return weir.load("run")


def test_no_output_replaces_its_input_or_a_file_of_the_run(run):
    Path("model.onnx").symlink_to("run/model.safetensors")
    Path("page.html").symlink_to("run/run.json")
    before = {path: path.read_bytes() for path in [*Path("run").iterdir(), Path("rows.csv")]}
    for write in (
        lambda: run.export("model.onnx"),
        lambda: run.report("page.html"),
        lambda: run.predict_csv("rows.csv", "run/history.csv"),
        lambda: run.predict_csv("rows.csv", "rows.csv"),
    ):
        with pytest.raises(weir.UsageError, match="choose another file"):
            write()
    assert before == {path: path.read_bytes() for path in before}


def test_kept_cells_are_guarded_aloud_or_written_as_typed(run, frame, capsys):
    frame = frame[:2].assign(id=["-a0", "b1"])
    run.predict_csv(frame, "guarded.csv", keep="id")
    assert "--as-typed" in capsys.readouterr().err
    assert list(pd.read_csv("guarded.csv")["id"]) == ["'-a0", "b1"]
    run.predict_csv(frame, "typed.csv", keep=["id", "b, too"], as_typed=True, name="size")
    typed = pd.read_csv("typed.csv")
    assert list(typed["id"]) == ["-a0", "b1"]
    assert list(typed["size"].astype("float32")) == list(run.predict(frame))


def test_names_cannot_drive_the_terminal(frame, capsys, recwarn):
    name = "a\nb\u202ec\x1b[2J"
    frame[name] = [f"free text {row}" for row in range(len(frame))]
    weir.ingest(frame, "data", target="size")
    with pytest.raises(weir.Error) as refusal:
        weir.ingest(frame, "other", target=f"{name}?")
    print(*(warning.message for warning in recwarn), refusal.value, file=sys.stderr)
    said = capsys.readouterr().err
    assert said.count("a?b???c?[2J") >= 2
    assert not any(text in said for text in ("a\nb", "\u202e", "\x1b"))
