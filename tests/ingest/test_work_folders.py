"""What a user keeps under a name that weir would use for its work is never lost."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from faults.folders import contents

TABLE = "x,y\n" + "".join(f"{n},{n / 2}\n" for n in range(40))
MODEL = "--model dense --epochs 1 --device cpu --threads 1"
COMMANDS = {
    "dataset": "ingest a.csv --target y",
    "run": f"train data {MODEL}",
    "study": f"sweep data {MODEL} --vary lr=0.1,0.01",
}
FORMAT_1 = Path(__file__).parents[1] / "formats/1"


@pytest.fixture
def write(weir):
    (weir.folder / "a.csv").write_text(TABLE)
    weir(*COMMANDS["dataset"].split(), "-o", "data")
    return lambda kind, *words, **keywords: weir(*COMMANDS[kind].split(), "-o", *words, **keywords)


@pytest.mark.parametrize("name", ["y.partial", "y.partial.old"])
@pytest.mark.parametrize("kept", COMMANDS)
def test_a_finished_result(weir, write, kept, name):
    write(kept, name)
    before = contents(weir.folder)
    for kind in COMMANDS:
        assert f"{name} is in the way" in write(kind, "y", "--overwrite", code=1).stderr
    assert contents(weir.folder) == before


@pytest.mark.parametrize(
    "name", ["notes.txt", "history.csv", "model.safetensors", "checkpoint.safetensors"]
)
def test_a_folder_of_ones_own(weir, write, name):
    (weir.folder / "y.partial").mkdir()
    (weir.folder / "y.partial" / name).write_text("epoch,loss\n1,0.5\n")
    before = contents(weir.folder)
    for kind in COMMANDS:
        assert "y.partial is in the way" in write(kind, "y", "--overwrite", code=1).stderr
    assert contents(weir.folder) == before


def test_old_files_under_the_name_of_a_lease_or_a_draft(weir, write):
    write("study", "y")
    mine = [weir.folder / name for name in ("y.partial.lease/logo@2x.png", "y/paper.2.draft")]
    for path in mine:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
        os.utime(path, (0, 0))
    write("study", "y")
    assert [path.read_text() for path in mine] == ["mine", "mine"]


def test_a_source_inside_the_output(weir, write):
    write("dataset", "y")
    for name in ("own.csv", "shard-7.h5"):
        (weir.folder / "y" / name).write_text(TABLE)
    flags = "--target", "y", "-o", "y", "--overwrite"
    assert "which it is made from" in weir.fails("ingest", "y/shard-7.h5", *flags, code=2)
    assert (weir.folder / "y/shard-7.h5").read_text() == TABLE
    weir("ingest", "y/own.csv", *flags)
    assert (weir.folder / "y/own.csv").read_text() == TABLE


def test_a_suspended_ingest_leaves_its_successors_work_alone(weir):
    def start():
        command = weir.command("ingest", "-", "--target", "y", "-o", "d", "--threads", 1)
        process = subprocess.Popen(
            command, cwd=weir.folder, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        process.stdin.write(TABLE + "1,2.5\n" * 1_000_000)
        process.stdin.flush()
        return process

    stale = start()
    stale.send_signal(signal.SIGSTOP)
    for claim in (weir.folder / "d.partial.lease").iterdir():
        os.utime(claim, (time.time() - 120,) * 2)
    successor = start()
    stale.send_signal(signal.SIGCONT)
    assert "another process took over d" in stale.communicate("3,4.5\n")[1]
    assert not (weir.folder / "d.partial/manifest.json").exists()
    successor.communicate()
    assert weir.json("inspect", "d", "--verify")["rows"] == 1_000_040


@pytest.mark.parametrize("words", ["run", "run/", "link", "run --overwrite"])
def test_a_run_that_format_1_left_unfinished_resumes(weir, words):
    shutil.copytree(FORMAT_1 / "table", weir.folder / "table")
    finished = shutil.ignore_patterns("run.json", "model.safetensors")
    shutil.copytree(FORMAT_1 / "run", weir.folder / "run.partial", ignore=finished)
    (weir.folder / "link").symlink_to("run")
    flags = "--model", "dense:3,relu,batchnorm,dense", "--epochs", 3
    assert "after 2 epochs" in weir("train", "table", *flags, "-o", *words.split()).stderr
    assert '"format": 1' in (weir.folder / "run/run.json").read_text()


def test_other_settings_replace_it_in_the_newest_format(weir):
    shutil.copytree(FORMAT_1 / "table", weir.folder / "table")
    finished = shutil.ignore_patterns("run.json", "model.safetensors")
    shutil.copytree(FORMAT_1 / "run", weir.folder / "run.partial", ignore=finished)
    weir("train", "table", *MODEL.split(), "-o", "run", "--overwrite")
    assert '"format": 2' in (weir.folder / "run/run.json").read_text()


def test_a_replacement_that_format_1_left_unfinished_resumes(weir):
    shutil.copytree(FORMAT_1 / "table", weir.folder / "table")
    shutil.copytree(FORMAT_1 / "study", weir.folder / "study")
    finished = shutil.ignore_patterns("best")
    shutil.copytree(FORMAT_1 / "study", weir.folder / "study.partial", ignore=finished)
    flags = "--model dense --vary lr=log:0.01:0.1 --folds 2 --epochs 2 --trials 3 --overwrite"
    done = weir("sweep", "table", *flags.split(), "-o", "study")
    assert "2 of the 3 trials are already finished" in done.stderr
    assert not (weir.folder / "study.partial").exists()
