"""The jobs that search for a learning rate."""

import csv
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import numpy as np

from bench.arithmetic import flops_of_a_row
from bench.contest import Contest, Sample
from bench.process import Finished
from bench.setting import Setting, peer, training_flags

LOW, HIGH = 1e-5, 1e-1
QUALITY = "val_loss {:.4f}"


@cache
def sweep(setting: Setting, flags: tuple[str, ...], seed: int) -> Sample:
    """Remembered, so that the two jobs share their full searches."""
    study = setting.scratch / "study"
    done = setting.weir(
        *("sweep", setting.housing, *training_flags("search", setting.epochs, seed)),
        *("--vary", f"lr=log:{LOW}:{HIGH}", "--trials", setting.trials, *flags, "-o", study),
    )
    best = json.loads((study / "best/run.json").read_text())["result"]
    with (study / "trials.csv").open() as table:
        epochs = sum(int(trial["trained_epochs"] or 0) for trial in csv.DictReader(table))
    flops = flops_of_a_row(best) * best["train_rows"] * epochs
    shutil.rmtree(study)
    seconds, loss = done.wall_seconds, done.output["best"]["val_loss"]
    return Sample(seconds, done.peak_bytes, QUALITY, flops / seconds / done.cores, loss)


def pinned_jax(setting: Setting, seed: int) -> Sample:
    cores = len(os.sched_getaffinity(0))
    rates = LOW * (HIGH / LOW) ** np.random.default_rng(seed).random(setting.trials)

    def on(core: int) -> Finished:
        task = setting.housing_csv, "search", setting.epochs, seed
        return peer("jax_search", *task, *rates[core::cores], cores=1, skip=core)

    with ThreadPoolExecutor(cores) as pool:
        shares = list(pool.map(on, range(cores)))
    return Sample(
        max(done.output["seconds"] for done in shares),
        sum(done.peak_bytes for done in shares),
        QUALITY,
        score=min(done.output["val_loss"] for done in shares),
    )


def search(setting: Setting) -> Contest:
    """A whole search of the plain network's rate, against a JAX process pinned to each core."""
    return Contest(partial(sweep, setting, ()), {"JAX, pinned": partial(pinned_jax, setting)})


def halving(setting: Setting) -> Contest:
    """That search with `--prune halving`, against weir's own full one."""
    pruned = partial(sweep, setting, ("--prune", "halving"))
    return Contest(pruned, {"weir, unpruned": partial(sweep, setting, ())})
