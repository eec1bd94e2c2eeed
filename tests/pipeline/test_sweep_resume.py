"""The same `weir sweep` on the same -o: it resumes, continues or refuses."""

import random
import signal
import time

import pytest

MODEL = "dense:{n},relu,batchnorm,dropout:0.2,dense"
SEARCH = ("--vary", "n=int:4:32", "--vary", "lr=log:1e-4:1")


def files(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


@pytest.mark.parametrize(
    "flags",
    [
        ["--trials", 12, "--epochs", 3, "--window", "64K"],
        ["--trials", 12, "--epochs", 9, "--prune", "halving", "--checkpoint-every", 0],
        ["--trials", 5, "--epochs", 3, "--folds", 2, "--patience", 1],
    ],
)
def test_kills_at_random_moments_change_nothing(lab, flags):
    lab.table("size", rows=5000)
    started = time.monotonic()
    lab.sweep(*SEARCH, *flags, model=MODEL, out="calm")
    seconds, moments, interrupted = time.monotonic() - started, random.Random(0), 0
    for number in [signal.SIGKILL, signal.SIGTERM, signal.SIGKILL, signal.SIGINT] * 3:
        with lab.start(lab.sweeping(*SEARCH, *flags, model=MODEL)) as process:
            while process.poll() is None and not (lab.folder / "study.partial.lease").exists():
                time.sleep(0.001)
            time.sleep(seconds * moments.uniform(0.02, 0.2))
            process.send_signal(number)
            message = process.stderr.read()
        assert process.returncode in (0, 75, -number), message
        interrupted += process.returncode != 0
    assert interrupted > 0
    lab.sweep(*SEARCH, *flags, model=MODEL)
    assert lab.scores().equals(lab.scores("calm"))
    assert files(lab.folder / "study") == files(lab.folder / "calm")
    assert not list(lab.folder.glob("study.*"))
    for path in (lab.folder / "calm/best").rglob("model.safetensors"):
        own = lab.folder / "study" / path.relative_to(lab.folder / "calm")
        assert own.read_bytes() == path.read_bytes()


@pytest.mark.parametrize("prune", ["none", "halving"])
def test_more_trials_end_as_if_they_had_been_asked_for_at_first(lab, prune):
    lab.table("price")
    flags = (*SEARCH, "--epochs", 9, "--prune", prune)
    lab.sweep(*flags, "--trials", 12, model=MODEL, out="whole")
    lab.sweep(*flags, "--trials", 2, model=MODEL)
    lab.sweep(*flags, "--trials", 12, model=MODEL)
    assert lab.scores().equals(lab.scores("whole"))
    assert lab.model_bytes("study/best") == lab.model_bytes("whole/best")
    fewer = lab.sweeping(*flags, "--trials", 3, model=MODEL)
    assert "it has 12 trials" in lab.weir.fails(*fewer)


def test_a_finished_study_is_reported_and_what_was_lost_of_it_is_made_again(lab):
    lab.table("price")
    flags = (*SEARCH, "--trials", 4, "--epochs", 2)
    first, table = lab.sweep(*flags, model=MODEL), lab.trials()
    weights, study = lab.model_bytes("study/best"), lab.folder / "study"
    for path in [study / "trials.csv", study / "best/run.json", *study.glob("trials/*.safe*")]:
        path.unlink()
    assert lab.sweep(*flags, model=MODEL)["best"] == first["best"]
    assert lab.trials().equals(table) and lab.model_bytes("study/best") == weights

    damaged = study / "trials/000002.json"
    damaged.write_text(damaged.read_text().replace("done", "dune"))
    assert "000002.json is damaged" in lab.weir.fails(*lab.sweeping(*flags, model=MODEL))
    scores = lab.scores()
    damaged.unlink()
    lab.sweep(*flags, model=MODEL)
    assert lab.scores().equals(scores)


def test_a_larger_budget_gives_trials_that_were_too_big_their_turn(lab):
    lab.table("price", rows=40)
    flags, model = ("--vary", "n=4,2000", "--epochs", 1), "dense:{n},dense:{n},dense"
    small = lab.sweep("--vary", "n=4", "--dry-run", model=model)["plan"]["host_bytes"]
    lab.sweep(*flags, "--mem", small + (16 << 20), model=model)
    assert list(lab.trials().state) == ["done", "too_big"]
    assert lab.sweep(*flags, model=model)["states"]["done"] == 2


def test_another_study_is_refused_and_overwriting_spares_other_files(lab):
    lab.table("price")
    lab.sweep("--vary", "lr=0.1,0.2,0.3", "--epochs", 1, "--folds", 2)
    lab.weir("report", "study")
    mine = ["notes.txt", "trials/idea.txt", "best/fold-1/plot.png"]
    for name in mine:
        (lab.folder / "study" / name).write_text(name)
    other = ("--vary", "lr=0.1,0.2", "--epochs", 1)
    assert "its --vary was lr=0.1,0.2,0.3" in lab.weir.fails(*lab.sweeping(*other))
    assert "not a weir run" in lab.refused(out="study")
    lab.sweep(*other, "--overwrite")
    lab.sweep(*other, out="fresh")
    assert [(lab.folder / "study" / name).read_text() for name in mine] == mine
    expected = [*files(lab.folder / "fresh"), *mine, "best/fold-1"]
    assert files(lab.folder / "study") == sorted(expected)


def test_a_replacement_that_fails_leaves_the_earlier_study(lab):
    lab.table("price")
    lab.sweep("--epochs", 1)
    weights = lab.model_bytes("study/best")
    lab.weir.fails(*lab.sweeping("--optimizer", "sgd", "--lr", 1e9, "--overwrite"))
    assert lab.model_bytes("study/best") == weights
    assert "already finished" in lab.weir(*lab.sweeping("--epochs", 1)).stderr


@pytest.mark.parametrize("flags", [[], ["--patience", 0], ["--folds", 2, "--patience", 1]])
def test_more_epochs_end_as_if_they_had_been_asked_for_at_first(lab, flags):
    lab.table("price")
    flags = ("--vary", "lr=0.001,0.003,0.3,1", *flags)
    lab.sweep(*flags, "--epochs", 8, out="whole")
    lab.sweep(*flags, "--epochs", 4)
    lab.sweep(*flags, "--epochs", 8)
    assert lab.scores().equals(lab.scores("whole"))
    assert files(lab.folder / "study") == files(lab.folder / "whole")
    best = "best/fold-1" if "--folds" in flags else "best"
    assert lab.model_bytes(f"study/{best}") == lab.model_bytes(f"whole/{best}")
    assert "its --epochs was 8" in lab.weir.fails(*lab.sweeping(*flags, "--epochs", 4))


@pytest.mark.parametrize(
    "flags",
    [["--prune", "halving"], ["--schedule", "cosine"], ["--vary", "schedule=constant,cosine"]],
)
def test_more_epochs_are_refused_where_they_change_the_earlier_ones(lab, flags):
    lab.table("price")
    lab.sweep(*flags, "--epochs", 2)
    assert "its --epochs was 2" in lab.weir.fails(*lab.sweeping(*flags, "--epochs", 3))
