"""An appended dataset, against one that was ingested from all the sources at once."""

import itertools
import shutil
import signal
import subprocess

import numpy as np
import pytest

OLD = "size,town,note,kind\n1.5,Oslo,,cat\n2.5,Rome,,dog\n,Oslo,,cat\n"
NEW = "kind,size,note,town\nowl,4.5,,Bern\ncat,-8,,Rome\n"


def table(first_row, rows, towns):
    lines = (
        f"{i % 97 / 8},t{i % towns},{i % 97 / 4 + 1}\n" for i in range(first_row, first_row + rows)
    )
    return "a,town,y\n" + "".join(lines)


def test_a_table_reads_as_if_ingested_at_once(ingest, weir):
    before = ingest(OLD, "--target", "kind")
    shard = before.files()["shard-00000.h5"]
    after = ingest.append(before, NEW)
    assert after.columns() == {
        "size": [1.5, 2.5, None, 4.5, -8],
        "town": ["Oslo", "Rome", "Oslo", "Bern", "Rome"],
        "kind": ["cat", "dog", "cat", "owl", "cat"],
    }
    after.assert_same_as(ingest([OLD, NEW], "--target", "kind"))
    assert "gains 1 class: 'owl'" in after.notices and "lacks" not in after.notices
    assert after.files()["shard-00000.h5"] == shard
    assert after.manifest["digest"] != before.manifest["digest"]
    weir("inspect", after.folder, "--verify")
    assert weir.json("inspect", after.folder / "shard-00001.h5")["rows"] == 2


@pytest.mark.parametrize("window", ["64M", "256K"])
def test_training_sees_every_appended_row(ingest, weir, window):
    parts = [table(0, 12_000, 3), table(12_000, 7, 4), table(12_007, 21_993, 5)]
    stored = ingest(parts[0], "--target", "y", "--shard-size", "64K")
    for part in parts[1:]:
        stored = ingest.append(stored, part, "--target", "y", "--shard-size", "64K")
    stored.assert_same_as(ingest(parts, "--target", "y"))
    flags = ["--model", "dense", "--epochs", 2, "--batch", 100, "--lr", 0.05, "--window", window]
    result = weir.json("train", stored.folder, *flags, "--val", 0, "-o", "run")
    assert result["steps"] == 2 * 340
    assert weir.json("eval", "run", stored.folder)["rmse"] < 0.01


def test_a_training_is_not_disturbed(ingest, weir):
    stored = ingest(table(0, 20_000, 3), "--target", "y", "--shard-size", "64K")
    train = ["train", stored.folder, "--model", "dense:8,dense", "--window", "128K", "--epochs", 40]
    weir(*train, "-o", "alone")
    command = weir.command(*train, "-o", "beside")
    with subprocess.Popen(
        command, cwd=weir.folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as training:
        training.stderr.readline()  # It speaks only once it has opened the dataset.
        training.send_signal(signal.SIGSTOP)
        try:
            ingest.append(stored, table(20_000, 100, 5))
        finally:
            training.send_signal(signal.SIGCONT)
        training.communicate()
    assert training.returncode == 0
    models = [(weir.folder / run / "model.safetensors").read_bytes() for run in ("alone", "beside")]
    assert models[0] == models[1]
    assert "--overwrite" in weir.fails(*train, "-o", "beside")


def test_the_same_source_is_not_doubled(ingest):
    stored = ingest.append(ingest(OLD, "--target", "kind"), NEW)
    files = stored.files()
    for again in (OLD, NEW, [NEW, OLD]):
        assert "already holds" in ingest.append(stored, again).notices
    message = ingest.append(stored, [NEW, NEW + "cat,1,,Rome\n"], code=1).notices
    assert "already holds the rows of" in message
    assert stored.files() == files


def test_a_pipe_starts_a_dataset_and_adds_to_it(weir):
    command = ["ingest", "-", "--target", "kind", "-o", "d", "--append"]
    rows = [weir.json(*command, stdin=text.encode())["rows"] for text in (OLD, NEW, NEW, OLD)]
    assert rows == [3, 5, 5, 5]


def test_rows_that_do_not_fit_change_nothing(ingest):
    stored = ingest(OLD, "--target", "kind")
    files = stored.files()
    for source, flags, code, cause in [
        ("size,kind\n1,cat\n", [], 1, "a feature is missing"),
        ("size,town\n1,Oslo\n", [], 1, "the target is missing"),
        (NEW + "cat,1,,Rome\n" * 50_000 + "cat,big,,Rome\n", [], 1, "'big' is not a number"),
        (NEW, ["--target", "size"], 2, "at odds"),
        (NEW, ["--task", "regression"], 2, "at odds"),
        (NEW, ["--dtype", "uint8"], 2, "holds float32"),
        (NEW, ["--overwrite"], 2, "not both"),
        (NEW, ["--like", stored.folder], 2, "leave out --like"),
    ]:
        assert cause in ingest.append(stored, source, *flags, code=code).notices
        assert stored.files() == files
    wider = ingest.append(stored, "size,town,age,kind\n1,Oslo,3,cat\n")
    assert "that the dataset lacks: 'age'" in wider.notices and wider.features == ["size", "town"]


@pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")
@pytest.mark.parametrize("fault", ["signal=KILL", "error=EIO"])
@pytest.mark.parametrize("calls", ["fsync", "?rename,?renameat,?renameat2"])
def test_a_fault_at_any_step_leaves_the_old_rows_or_all(ingest, weir, calls, fault):
    original = ingest(table(0, 10, 2), "--target", "y")
    source = ingest.file(table(10, 6000, 3))
    whole = ingest([table(0, 10, 2), source], "--target", "y")
    outcomes = set()
    for step in itertools.count(1):
        folder = shutil.copytree(original.folder, weir.folder / f"copy{step}")
        command = weir.command("ingest", source, "-o", folder, "--append", "--shard-size", "1K")
        tracer = ["strace", "-o", "trace", "-E", "ASAN_OPTIONS=detect_leaks=0", f"-etrace={calls}"]
        tracer.append(f"-einject={calls}:{fault}:when={step}")
        subprocess.run([*tracer, *command], cwd=weir.folder, capture_output=True, check=False)
        trace = (weir.folder / "trace").read_text()
        if "INJECTED" not in trace and "SIGKILL" not in trace:
            break
        left = type(original)(folder, "")
        outcomes.add(left.manifest["rows"])
        np.testing.assert_array_equal(left.array("y"), whole.array("y")[: left.manifest["rows"]])
        mended = ingest.append(left, source)
        mended.assert_same_as(whole)
        assert len(mended.files()) == len(mended.manifest["shards"]) + 1
        assert not list(weir.folder.glob(f"{folder.name}.*"))
    assert step > 3 and 10 in outcomes and outcomes <= {10, 6010}
