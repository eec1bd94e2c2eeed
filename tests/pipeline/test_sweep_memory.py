"""A study's memory is level, and within its plan."""

import os
import re

import pytest

MIB = 1 << 20
pytestmark = pytest.mark.memory


def test_nothing_grows_over_a_thousand_trials(lab):
    lab.table("price", rows=100)
    flags = ("--vary", "n=int:1:600", "--vary", "m=int:1:600", "--trials", 1000, "--epochs", 1)
    model = "dense:{n},relu,batchnorm,dense:{m},relu,dense"
    threads, descriptors = [], []
    with lab.start(lab.sweeping(*flags, "--threads", 2, model=model)) as process:
        for line in process.stderr:
            if line.startswith("trial") and len(threads) < 980:
                threads.append(len(os.listdir(f"/proc/{process.pid}/task")))
                descriptors.append(len(os.listdir(f"/proc/{process.pid}/fd")))
    assert process.returncode == 0
    resident = lab.trials().rss_bytes
    assert len(resident) == 1000 and resident[20:].max() - resident[19] <= MIB
    assert threads[20] == max(threads[20:])
    # Each of the two trials in progress may have a file or two open just then.
    assert min(descriptors[-50:]) <= max(descriptors[:50]) and max(descriptors) <= 16


@pytest.mark.parametrize(
    "flags",
    [
        ["--threads", 1],
        ["--threads", 4, "--folds", 3, "--metric", "auc"],
        ["--threads", 3, "--window", "128K", "--prune", "halving"],
    ],
)
def test_the_peak_is_under_the_dry_run_s_and_near_it(lab, flags):
    lab.table("size", rows=5000)
    search = ("--vary", "n=8,1200,100", "--vary", "batch=256,1024", "--epochs", 2, *flags)
    arguments = lab.sweeping(*search, model="dense:{n},relu,dense:500,relu,dense")
    planned = lab.weir.json(*arguments, "--dry-run")["plan"]["host_bytes"]
    assert not list(lab.folder.glob("study*"))
    peak, _ = lab.weir.peak_bytes(*arguments)
    assert peak <= planned <= 1.25 * peak + 8 * MIB


def test_a_tight_budget_runs_fewer_at_once_to_the_same_scores(lab):
    lab.table("price")
    flags, model = ("--repeats", 4, "--epochs", 1), "dense:1000,relu,dense:1000,relu,dense"
    roomy = lab.sweep(*flags, "--threads", 4, model=model, out="roomy")["plan"]
    budget = roomy["host_bytes"] * 2 // 3
    arguments = lab.sweeping(*flags, "--threads", 4, "--mem", budget, model=model)
    peak, result = lab.weir.peak_bytes(*arguments)
    assert peak <= budget and result["plan"]["side_by_side"] < roomy["side_by_side"] == 4
    assert lab.trials().val_loss[0] == pytest.approx(lab.trials("roomy").val_loss[0], rel=1e-4)


def test_a_small_trial_does_not_crowd_out_a_large_one(lab):
    lab.table("price", rows=2400)
    flags = ("--batch", 4096, "--epochs", 1, "--threads", 2)
    model = "dense:{n},relu,dense:{n},relu,dense"
    refusal = lab.weir.fails(
        *lab.sweeping("--vary", "n=1024", *flags, "--mem", "1M", model=model), code=3
    )
    budget = (int(re.search(r"run with --mem (\d+)M", refusal)[1]) + 5) * MIB
    arguments = lab.sweeping("--vary", "n=512,1024", *flags, "--mem", budget, model=model)
    assert "trials run in micro-batches" in lab.weir(*arguments, "--dry-run").stderr
    peak, result = lab.weir.peak_bytes(*arguments)
    assert result["states"]["done"] == 2 and peak <= result["plan"]["host_bytes"] <= budget
