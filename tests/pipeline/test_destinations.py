"""Files that a command writes replace nothing that it, or a result, is made of."""

import json
import os
import subprocess

import numpy as np
import pandas as pd
import pytest
from faults.folders import contents
from PIL import Image

REFUSAL = "choose another file"


@pytest.fixture
def trained(lab):
    lab.table("price", rows=60)
    lab.train("--epochs", 1, model="dense")
    return lab


def refused_in_shell(lab, line):
    """Whether the line fails as a wrong use, and changes nothing."""
    before = contents(lab.folder)
    program = " ".join(lab.weir.command())
    done = subprocess.run(
        line.replace("weir", program), shell=True, cwd=lab.folder, capture_output=True, check=False
    )
    return (
        done.returncode == 2 and REFUSAL.encode() in done.stderr and contents(lab.folder) == before
    )


@pytest.mark.parametrize(
    "line",
    [
        "weir predict run - -o data.csv < data.csv",
        "weir predict run - -o soft.csv < hard.csv",
        "weir predict run /dev/stdin -o data.csv < data.csv",
        "cat data.csv | weir predict run - -o data.csv",
        "weir predict run data.csv >> hard.csv",
        "weir predict run data.csv >> run/history.csv",
    ],
)
def test_predictions_do_not_replace_their_input(trained, line):
    (trained.folder / "soft.csv").symlink_to("data.csv")
    os.link(trained.folder / "data.csv", trained.folder / "hard.csv")
    assert refused_in_shell(trained, line)


def test_piped_rows_replace_earlier_predictions(trained):
    rows = (trained.folder / "data.csv").read_bytes()
    for _ in range(2):
        trained.weir("predict", "run", "-", "--keep", "a", "-o", "run/mine.csv", stdin=rows)
    assert len(pd.read_csv(trained.folder / "run/mine.csv")) == 60


def test_no_file_of_a_result_is_replaced(trained):
    lab = trained
    lab.sweep("--epochs", 1, "--folds", 2, model="dense")
    (lab.folder / "next.partial").mkdir()
    for name in (
        "run/history.csv",
        "study/trials.csv",
        "study/trials/000000-1.csv",
        "study/best/out-of-fold.csv",
        "study/best/fold-1/../fold-0/history.csv",
        "data/shard-00001.h5",
        "next.partial/history.csv",
    ):
        assert refused_in_shell(lab, f"weir predict run data.csv -o {name}"), name
    (lab.folder / "model.onnx").symlink_to("run/model.safetensors")
    (lab.folder / "page.html").symlink_to("data/manifest.json")
    assert refused_in_shell(lab, "weir export run -o model.onnx")
    assert refused_in_shell(lab, "weir report run -o page.html")
    lab.weir("predict", "run", "data.csv", "-o", "history.csv")
    for _ in range(2):
        lab.weir("report", "run")


def test_images_and_their_labels_are_not_replaced(lab):
    (lab.folder / "photos").mkdir()
    for n in range(8):
        Image.fromarray(np.full((4, 4), 30 * n, np.uint8)).save(lab.folder / f"photos/{n}.png")
    labels = "file,kind\n" + "".join(f"{n}.png,{'ab'[n % 2]}\n" for n in range(8))
    (lab.folder / "labels.csv").write_text(labels)
    lab.weir("ingest", "photos", "--labels", "labels.csv", "--target", "kind", "-o", "data")
    lab.train("--epochs", 1, "--val", 0, model="flatten,dense")
    assert refused_in_shell(lab, "weir predict run photos --labels labels.csv -o labels.csv")
    assert refused_in_shell(lab, "weir inspect data --sheet photos/7.png")
    for _ in range(2):
        lab.weir("inspect", "data", "--sheet", "sheet7.png")


def test_an_apostrophe_is_announced_and_can_be_left_out(trained):
    ids = ["-a0", "=1+1", "-3", "b1"]
    table = pd.read_csv(trained.folder / "data.csv")[:4].assign(id=ids)
    table.to_csv(trained.folder / "new.csv", index=False)
    for flags, written in [((), ["'-a0", "'=1+1", "-3", "b1"]), (("--as-typed",), ids)]:
        done = trained.weir("predict", "run", "new.csv", "--keep", "id", *flags)
        assert [line.split(",")[0] for line in done.stdout.splitlines()[1:]] == written
        notice = "before 2 cells that a spreadsheet would run as a formula, such as -a0"
        assert (notice in done.stderr, "--as-typed" in done.stderr) == (not flags, not flags)


def test_names_cannot_drive_the_terminal(lab):
    def name(text):
        return f"{text}\nforged\u202e\u2066\x1b[2J\x85"

    rows = range(120)
    table = {
        name("number"): np.sin(rows),
        name("shade"): [name(f"shade {row % 3}") for row in rows],
        name("text"): [f"free text {row}" for row in rows],
        name("kind"): [name(f"class {int(row % 5 == 0)}") for row in rows],
    }
    source, data, run, study = (name(text) for text in ("source", "data", "run", "study"))
    pd.DataFrame(table).to_csv(lab.folder / source, index=False)
    np.savez(lab.folder / "arrays.npz", **{name("first"): [1], name("second"): [2]})
    training = "--model", "dense", "--epochs", 1, "--class-weight", "balanced"
    commands = [
        ("ingest", source, "--target", name("kind"), "-o", data),
        ("ingest", source, "--target", name("absent"), "-o", "other"),
        ("ingest", "arrays.npz", "-o", "other"),
        ("inspect", data, "--verify"),
        ("inspect", data, "--json"),
        ("inspect", data, name("--flag")),
        ("train", data, *training, "-o", run),
        ("train", data, *training, "-o", run, "--sbatch"),
        ("sweep", data, *training, "--vary", "lr=0.1,0.01", "-o", study),
        ("eval", run, source),
        ("predict", run, source, "-o", name("rows")),
        ("export", run, "-o", name("model")),
        ("report", study),
        (name("command"),),
    ]
    for command in commands:
        fails = "other" in command or command[-1] in (name("--flag"), name("command"))
        done = lab.weir(*command, code=(1, 2) if fails else 0)
        said = done.stdout + done.stderr
        assert not any(text in said for text in ("\nforged", *"\u202e\u2066\x1b\x85")), said
    summary = json.loads(lab.weir("inspect", data, "--json").stdout)
    assert (summary["path"], summary["columns"][0]["name"]) == (data, name("number"))

    screen, terminal = os.openpty()
    command = lab.weir.command("predict", run, "-", "--keep", name("shade"), "--quiet")
    few = pd.DataFrame(table)[:3].to_csv(index=False).encode()
    subprocess.run(command, cwd=lab.folder, input=few, stdout=terminal, check=True)
    assert os.read(screen, 4096).decode().count("?forged???[2J?") == 7
    os.close(screen)
    os.close(terminal)
