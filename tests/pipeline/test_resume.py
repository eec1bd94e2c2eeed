"""The same command on the same -o: it resumes, reports, continues or refuses."""

import glob
import random
import signal
import time

import pytest
from pipeline.seals import change_notes

MODEL = "dense:64,relu,batchnorm,dropout:0.2,dense"


def wait_for_an_epoch(process):
    return any(line.startswith("epoch") for line in process.stderr)


def scores(lab, run):
    return lab.history(run).drop(columns=["train_seconds", "checksum"])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1])
@pytest.mark.parametrize(
    "words",
    [["train"], ["sweep", "--vary", "lr=0.01,0.02"], ["sweep", "--repeats", 4, "--part", "0/2"]],
    ids=["train", "sweep", "part"],
)
def test_each_signal_stops_work_that_would_never_end(lab, words, number):
    lab.table("price")
    arguments = *words, *lab.arguments("--epochs", 10**8, "--checkpoint-every", 0)[1:]
    with lab.start(arguments) as process:
        try:
            while process.poll() is None and not glob.glob("run*/*.csv", root_dir=lab.folder):
                time.sleep(0.002)
            process.send_signal(number)
            message = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == 75 and "the same command resumes it" in message


@pytest.mark.parametrize("window", ["64M", "256K"])
def test_signals_at_random_moments_change_nothing(lab, window):
    lab.table("size", rows=20000)
    flags = ("--epochs", 12, "--window", window, "--schedule", "cosine", "--checkpoint-every", 0)
    lab.train(*flags, model=MODEL, out="calm")
    moments, codes = random.Random(0), []
    for number in [signal.SIGTERM, signal.SIGKILL, signal.SIGUSR1, signal.SIGKILL, signal.SIGINT]:
        with lab.start(lab.arguments(*flags, model=MODEL)) as process:
            wait_for_an_epoch(process)
            time.sleep(moments.random() / 100)
            process.send_signal(number)
            process.stderr.read()
        assert process.returncode in (0, -9 if number == signal.SIGKILL else 75)
        codes.append(process.returncode)
    assert 75 in codes
    lab.train(*flags, model=MODEL)
    assert lab.model_bytes() == lab.model_bytes("calm")
    assert scores(lab, "run").equals(scores(lab, "calm"))
    assert not list(lab.folder.glob("run.*"))


@pytest.mark.parametrize("optimizer", ["nadam", "adamax", "adagrad"])
def test_a_checkpoint_has_all_of_the_optimisers_state(lab, optimizer):
    """After one step, Nadam's product of momenta is still far from 0."""
    lab.table("price")
    flags = ("--optimizer", optimizer, "--batch", 1000, "--val", 0, "--epochs")
    lab.train(*flags, 3, model=MODEL, out="calm")
    lab.train(*flags, 1, model=MODEL)
    lab.train(*flags, 3, model=MODEL)
    assert lab.model_bytes() == lab.model_bytes("calm")


def test_a_stop_within_an_epoch_resumes_there(lab):
    lab.table("price", rows=16000)  # The epoch must outlast two checkpoints, 0.1 s apart.
    flags, model = ("--epochs", 1, "--batch", 2), "dense:400,relu,dropout:0.1,dense:400,relu,dense"
    lab.train(*flags, model=model, out="calm")

    def wait_for_a_checkpoint(process):
        while process.poll() is None and not glob.glob(
            "run*/checkpoint.safetensors", root_dir=lab.folder
        ):
            time.sleep(0.002)
        return process.returncode in (None, 0)

    lab.stop(lab.arguments(*flags, "--checkpoint-every", 0, model=model), wait_for_a_checkpoint)
    assert "not finished" in lab.weir.fails("predict", "run", "data")
    assert "not yet finished: its --batch was 2" in lab.refused("--epochs", 1, model=model)
    assert "after 0 epochs and" in lab.weir(*lab.arguments(*flags, model=model)).stderr
    assert lab.model_bytes() == lab.model_bytes("calm")


def test_more_epochs_continue_a_finished_run(lab):
    lab.table("price")
    lab.train("--epochs", 7, model=MODEL, out="straight")
    lab.train("--epochs", 3, model=MODEL)
    assert "resuming" in lab.weir(*lab.arguments("--epochs", 7, model=MODEL)).stderr
    assert lab.model_bytes() == lab.model_bytes("straight")
    assert scores(lab, "run").equals(scores(lab, "straight"))


def test_a_run_without_its_checkpoint_predicts_but_does_not_continue(lab):
    table = lab.table("price")
    lab.train("--epochs", 1)
    (lab.folder / "run/checkpoint.safetensors").unlink()
    assert "start from its weights with --init" in lab.refused("--epochs", 2)
    assert len(lab.predict("data")) == len(table)


def test_a_finished_run_is_reported_and_not_trained_again(lab):
    lab.table("price")
    first = lab.train()
    assert lab.train()["train_seconds"] == first["train_seconds"]


def test_changes_are_refused_without_overwrite(lab):
    lab.table("price")
    lab.train("--schedule", "cosine")
    kept = lab.model_bytes()
    assert "--lr was 0.001, and is now 0.01" in lab.refused("--schedule", "cosine", "--lr", 0.01)
    assert "cosine schedule" in lab.refused("--schedule", "cosine", "--epochs", 20)
    lab.table("price", seed=1)
    assert "dataset was another" in lab.refused("--schedule", "cosine")
    assert lab.model_bytes() == kept


def test_overwrite_keeps_the_old_run_until_the_new_one_is_safe(lab):
    lab.table("price")
    lab.train()
    kept = lab.model_bytes()
    (lab.folder / "run/notes.txt").write_text("mine")
    assert "diverged" in lab.refused("--overwrite", "--optimizer", "sgd", "--lr", 1000)
    assert lab.model_bytes() == kept
    lab.train("--overwrite", "--seed", 1)
    assert lab.model_bytes() != kept
    assert (lab.folder / "run/notes.txt").read_text() == "mine"


def test_a_folder_that_is_no_run_is_never_replaced(lab):
    lab.table("price")
    assert "not a weir run" in lab.refused("--overwrite", out="data")
    lab.weir("inspect", "data", "--verify")


def test_a_second_process_on_the_same_run_is_refused(lab):
    lab.table("price")
    with lab.start(lab.arguments("--epochs", 10**8)) as process:
        assert wait_for_an_epoch(process)
        message = lab.refused("--epochs", 10**8)
        process.kill()
    assert str(process.pid) in message


@pytest.mark.parametrize("name", ["run.json", "model.safetensors", "checkpoint.safetensors"])
def test_a_flipped_bit_is_reported_by_name(lab, name):
    lab.table("price")
    lab.train("--epochs", 1)
    path = lab.folder / "run" / name
    intact, places = path.read_bytes(), random.Random(0)
    for at in [0, 7, 20, 45, len(intact) - 1, *places.sample(range(len(intact)), 8)]:
        damaged = bytearray(intact)
        damaged[at] ^= 1 << places.randrange(8)
        path.write_bytes(damaged)
        assert f"{name} is damaged" in lab.refused("--epochs", 2)


def test_a_sealed_checkpoint_is_still_checked(lab):
    lab.table("price")
    lab.train("--epochs", 1)
    path = lab.folder / "run/checkpoint.safetensors"
    intact = path.read_bytes()
    for change in (
        lambda notes: notes.update(rows=-32),
        lambda notes: notes.update(rows=5),
        lambda notes: notes.update(rows=320),
        lambda notes: notes.update(steps=-1),
        lambda notes: notes.update(micro_batch=-1),
        lambda notes: notes["tracker"].update(best_epoch=2),
        lambda notes: notes["tracker"].update(epochs=-1),
        lambda notes: notes["tracker"].pop("plateau_level"),
    ):
        path.write_bytes(intact)
        change_notes(path, change)
        assert "checkpoint.safetensors is not a checkpoint" in lab.refused("--epochs", 2)
    path.write_bytes(intact)
    change_notes(path, lambda notes: None)
    assert lab.train("--epochs", 2)["epochs"] == 2


def test_another_run_s_model_is_noticed(lab):
    lab.table("price")
    lab.train()
    lab.train("--seed", 1, out="other")
    (lab.folder / "other/model.safetensors").replace(lab.folder / "run/model.safetensors")
    assert "belongs to another run" in lab.weir.fails("predict", "run", "data")
