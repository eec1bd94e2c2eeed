"""`weir sweep --part I/N`: several processes, one study."""

import random
import signal
import time

import pytest

MODEL = "dense:{n},relu,dropout:0.2,dense"
SEARCH = ("--vary", "n=int:4:32", "--vary", "lr=log:1e-4:1", "--threads", 1)


def start(lab, part, *flags):
    return lab.start(lab.sweeping(*SEARCH, *flags, "--part", part, model=MODEL))


def run_together(lab, count, *flags):
    for process in [start(lab, f"{index}/{count}", *flags) for index in range(count)]:
        message = process.communicate()[1]
        assert process.returncode == 0, message


def assert_as_one_process(lab, *flags):
    lab.sweep(*SEARCH, *flags, model=MODEL, out="whole")
    assert lab.scores().equals(lab.scores("whole"))
    ours, theirs = (
        {path.relative_to(folder): path for path in folder.rglob("*")}
        for folder in (lab.folder / "study", lab.folder / "whole")
    )
    assert ours.keys() == theirs.keys() and not list(lab.folder.glob("study.*"))
    models = [name for name in theirs if name.name == "model.safetensors"]
    assert models and all(ours[name].read_bytes() == theirs[name].read_bytes() for name in models)


@pytest.mark.parametrize(
    ("count", "flags"),
    [
        (12, ["--trials", 10, "--epochs", 2]),
        (3, ["--trials", 5, "--epochs", 2, "--folds", 2]),
        (2, ["--trials", 90, "--epochs", 9, "--prune", "halving", "--batch", 128]),
    ],
)
def test_parts_that_start_together_make_one_process_s_study(lab, count, flags):
    lab.table("size")
    run_together(lab, count, *flags)
    assert_as_one_process(lab, *flags)


def test_the_last_part_to_finish_writes_the_best(lab):
    lab.table("price")
    flags = ("--trials", 5, "--epochs", 2)
    first = lab.sweep(*SEARCH, *flags, "--part", "1/2", model=MODEL)
    assert first["unfinished"] == 3 and list(lab.trials().trial) == [1, 3]
    assert "no best trial yet" in lab.weir.fails("predict", "study", "data")
    assert (
        "3 to go" in lab.weir(*lab.sweeping(*SEARCH, *flags, "--part", "1/2", model=MODEL)).stdout
    )
    assert lab.sweep(*SEARCH, *flags, "--part", "0/2", model=MODEL)["unfinished"] == 0
    assert_as_one_process(lab, *flags)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (["--trials", 6, "--epochs", 2], ["--trials", 9, "--epochs", 4]),
        (["--trials", 4, "--prune", "halving"], ["--trials", 9, "--prune", "halving"]),
    ],
)
def test_parts_continue_a_study_in_another_division(lab, before, after):
    lab.table("price")
    run_together(lab, 2, *before)
    run_together(lab, 3, *after)
    assert_as_one_process(lab, *after)


def test_signals_at_random_moments_change_nothing(lab):
    lab.table("size", rows=5000)
    flags, moments, codes = (
        ("--trials", 8, "--epochs", 6, "--checkpoint-every", 0),
        random.Random(0),
        set(),
    )
    for _ in range(5):
        processes = [start(lab, f"{index}/2", *flags) for index in range(2)]
        numbers = moments.choices([signal.SIGKILL, signal.SIGTERM, signal.SIGUSR1], k=2)
        for process, number in zip(processes, numbers, strict=True):
            time.sleep(moments.uniform(0.02, 0.06))
            process.send_signal(number)
        for process, number in zip(processes, numbers, strict=True):
            message = process.communicate()[1]
            assert process.returncode in (0, 75, -number), message
            codes.add(process.returncode)
    assert codes != {0}
    run_together(lab, 2, *flags)
    assert_as_one_process(lab, *flags)


def test_only_other_parts_of_the_same_command_may_join(lab):
    lab.table("price")
    flags = ("--trials", 4, "--epochs", 10**8)
    with start(lab, "0/2", *flags) as process:
        try:
            while process.poll() is None and not (lab.folder / "study/trials.csv").exists():
                time.sleep(0.01)
            for other in (["--part", "0/2"], ["--part", "1/3"], ["--part", "1/2", "--seed", 1], []):
                message = lab.weir.fails(*lab.sweeping(*SEARCH, *flags, *other, model=MODEL))
                assert f"being written by process {process.pid}" in message
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--part", "2/2"], "I from 0 to N - 1"),
        (["--part", "1"], "I from 0 to N - 1"),
        (["--part", "0/2", "--overwrite"], "remove the study first"),
        (["--distributed"], "--part I/N"),
        (["--parts", 2], "goes with --sbatch"),
    ],
)
def test_what_cannot_be_meant_is_refused(lab, flags, words):
    lab.table("price")
    assert words in lab.weir.fails(*lab.sweeping(*flags), code=2)
