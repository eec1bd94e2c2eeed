"""`weir train --distributed` under real MPI."""

import json
import os
import random
import signal
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from pipeline import images, reference, series, streams

SGD = ("--optimizer", "sgd", "--momentum", 0.9, "--lr", 0.02)
NORMED = "dense:256,relu,batchnorm,dropout:0.2,dense:256,relu,dense"


@pytest.fixture
def ranks(lab, mpirun):
    return lambda count, *flags: replace(lab, weir=mpirun(count, *flags))


def assert_close(weights, expected):
    assert weights.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_allclose(weights[name], values, rtol=0, atol=2e-6, err_msg=name)


@pytest.mark.parametrize(("count", "tail"), [(1, 5), (2, 5), (3, 1), (3, 0)])
def test_ranks_give_one_process_s_weights(lab, ranks, count, tail):
    """A last batch of one row leaves two ranks with none."""
    lab.table("size", rows=160 + tail)
    lab.table("size", rows=45, seed=1, name="held")
    model = "dense:16,tanh,dropout:0.3,dense"
    flags = (*SGD, "--epochs", 3, "--val-data", "held", "--class-weight", "balanced")
    alone = lab.train(*flags, model=model, out="alone")
    shared = ranks(count).train(*flags, "--distributed", model=model)
    assert_close(lab.weights(), lab.weights("alone"))
    assert shared["plan"]["ranks"] == count and shared["steps"] == alone["steps"]
    for score in ("loss", "val_loss", "val_accuracy"):
        np.testing.assert_allclose(lab.history()[score], lab.history("alone")[score], rtol=1e-6)
    assert lab.evaluate("held")["loss"] == pytest.approx(shared["val_loss"], rel=1e-6)


def test_augmented_images_give_one_process_s_weights(lab, ranks):
    images.ingest(lab, (9, 8, 3))
    model = "conv:4:3,tanh,avgpool:2,dropout:0.2,flatten,dense"
    flags = (*SGD, "--epochs", 2, "--batch", 7, "--augment", "flip,crop:1")
    lab.train(*flags, model=model, out="alone")
    ranks(2).train(*flags, "--distributed", model=model)
    assert_close(lab.weights(), lab.weights("alone"))


def test_a_forecast_gives_one_process_s_weights(lab, ranks):
    series.ingest(lab, series.shops(steps=100), "--group", "shop")
    flags = (*SGD, "--epochs", 2, "--lookback", 6, "--horizon", 3, "--known", "offer")
    alone = lab.train(*flags, model="gru:5,dense", out="alone")
    shared = ranks(2).train(*flags, "--distributed", model="gru:5,dense")
    assert_close(lab.weights(), lab.weights("alone"))
    assert shared["val_loss"] == pytest.approx(alone["val_loss"], rel=1e-6)


def test_running_statistics_are_the_ranks_average(lab, ranks):
    """Of one step, which replaces those that the model starts with."""
    pixels, _ = images.ingest(lab, (2, 2, 3), rows=6)
    flags, model = ("--distributed", "--val", 0, "--epochs", 1), "batchnorm,dense"
    assert "--batch 6 or more" in ranks(3).refused(*flags, "--batch", 5, model=model, code=2)
    ranks(3).train(*flags, model=model)
    (order,) = streams.batches(0, 0, 6, reference.stored_rows(lab.folder / "data"), 6)
    shares, weights = pixels[order].reshape(3, 8, 3) / 255, lab.weights()
    np.testing.assert_allclose(weights["batchnorm_1.moving_mean"], shares.mean((0, 1)), 1e-6)
    np.testing.assert_allclose(weights["batchnorm_1.moving_variance"], shares.var(1).mean(0), 1e-5)


def test_ranks_fine_tune_as_one_process_does(lab, ranks):
    """Trained statistics do not depend on the rows at hand, so a rank may have just one."""
    lab.table("size")
    lab.table("sold", name="other")
    model = "dense:8,tanh,batchnorm,dense"
    lab.train("--epochs", 2, model=model, out="earlier")
    flags = ("--init", "earlier", "--optimizer", "sgd", "--batch", 3, "--epochs", 1)
    lab.train(*flags, model=f"{model},sigmoid", data="other", out="alone")
    ranks(2).train(*flags, "--distributed", model=f"{model},sigmoid", data="other")
    assert_close(lab.weights(), lab.weights("alone"))
    for name in ("batchnorm_1.moving_mean", "batchnorm_1.moving_variance"):
        np.testing.assert_array_equal(lab.weights()[name], lab.weights("earlier")[name])


def start(lab, *flags, **environment):
    """The launcher and its ranks' process numbers, once an epoch has ended."""
    job = lab.start(lab.arguments("--distributed", *flags, model=NORMED), **environment)
    assert any(line.startswith("epoch") for line in job.stderr)
    tasks = Path(f"/proc/{job.pid}/task").glob("*/children")
    return job, [int(pid) for task in tasks for pid in task.read_text().split()]


def test_a_signalled_or_killed_rank_ends_the_job_and_it_resumes(lab, ranks):
    lab.table("size", rows=6000)
    two, moments = ranks(2), random.Random(0)
    flags = ("--epochs", 25, "--batch", 500, "--checkpoint-every", 0, "--threads", 1)
    two.train("--distributed", *flags, model=NORMED, out="calm")
    for number, rank in [
        (signal.SIGUSR1, 1),
        (signal.SIGKILL, 1),
        (signal.SIGKILL, 0),
        (signal.SIGTERM, 0),
    ]:
        job, pids = start(two, *flags)
        time.sleep(moments.random() / 100)
        os.kill(pids[rank], number)
        said = job.communicate(timeout=60)[1]
        assert job.returncode == (137 if number == signal.SIGKILL else 75), said
        assert said.count("state saved") == (number != signal.SIGKILL)
    said = two.weir(*two.arguments("--distributed", *flags, model=NORMED)).stderr
    assert said.count("resuming") == 1
    assert lab.model_bytes() == lab.model_bytes("calm")
    assert lab.history().val_loss.equals(lab.history("calm").val_loss)
    assert not list(lab.folder.glob("run.*"))


def test_a_silent_rank_ends_the_job(lab, ranks):
    lab.table("size")
    job, pids = start(ranks(2), "--epochs", 10**8, WEIR_RANK_TIMEOUT="2")
    os.kill(pids[1], signal.SIGSTOP)
    assert "has not answered for 2 s" in job.communicate(timeout=60)[1]
    assert job.returncode == 1


def test_a_run_continues_with_other_ranks_and_is_then_reported_once(lab, ranks):
    lab.table("price")
    model = "dense:8,tanh,dense"
    lab.train(*SGD, "--epochs", 4, model=model, out="alone")
    lab.train(*SGD, "--epochs", 2, model=model)
    arguments = lab.arguments(*SGD, "--epochs", 4, "--distributed", "--json", model=model)
    assert "in 2 ranks, so its last digits" in ranks(2).weir(*arguments).stderr
    assert_close(lab.weights(), lab.weights("alone"))
    again = ranks(2).weir(*arguments)
    assert again.stderr.count("already trained") == 1 and json.loads(again.stdout)["epochs"] == 4


def test_mistakes_are_reported_once(lab, ranks):
    lab.table("price")
    two = ranks(2)
    assert two.refused("--distributed", "--batch", 1, code=2).count("for all ranks together") == 1
    assert two.refused("--distributed", "--mem", "9M", code=3).count("budget is 9.0 MiB") == 1
    assert "3 ranks are expected" in two.refused("--distributed", "--ranks", 3, code=2)
    other = (*lab.weir.command(*lab.arguments("--distributed", "--seed", 1)), ":", "-n", 1)
    assert "rank 1: its data or flags differ" in ranks(1, *other).refused("--distributed", code=2)
    assert not list(lab.folder.glob("run*"))


@pytest.mark.memory
def test_each_rank_keeps_to_its_plan(lab, ranks):
    lab.table("price", rows=1000)
    timed = ranks(2, "--bind-to", "none", "time", "-f", "%M", "-a", "-o", "peaks")
    plan = timed.train("--distributed", "--epochs", 2, model="dense:1500,relu,dense:1500,dense")[
        "plan"
    ]
    peaks = [int(kib) * 1024 for kib in (lab.folder / "peaks").read_text().split()]
    assert len(peaks) == 2 and max(peaks) <= plan["host_bytes"]
    assert plan["threads"] <= max(1, len(os.sched_getaffinity(0)) // 2)


def test_ranks_are_planned_for_without_mpi(lab):
    lab.table("price")
    plan = lab.train("--distributed", "--ranks", 4, "--dry-run", "--batch", 30)["plan"]
    assert (plan["ranks"], plan["micro_batch"]) == (4, 8)
    assert "goes with --distributed" in lab.refused("--ranks", 2, code=2)
