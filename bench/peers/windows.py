"""What the peers of the sequence jobs share. Each takes CSV MODEL SEED.

Windows are views of the standardised columns, so only a batch of them is ever copied.
"""

import csv
import gzip
import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from bench.models import BIKES_TARGET, HORIZON, LOOKBACK, MODELS

WARM_UP_STEPS, STEPS = 5, 60
Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Task:
    name: str
    seed: int
    past: Floats
    """(origins, LOOKBACK, channels)"""
    future: Floats
    """(origins, HORIZON)"""


def task_from_command_line() -> Task:
    path, name, seed = sys.argv[1:]
    with gzip.open(path, "rt") as file:
        names, *rows = (row[1:] for row in csv.reader(file))  # The first column is the date.
    table = np.array(rows, np.float32)
    table = (table - table.mean(0)) / table.std(0)
    past = sliding_window_view(table[:-HORIZON], LOOKBACK, axis=0).transpose(0, 2, 1)
    future = sliding_window_view(table[LOOKBACK:, names.index(BIKES_TARGET)], HORIZON)
    return Task(name, int(seed), past, future)


def report_steps(task: Task, step: Callable[[Floats, Floats], object]) -> None:
    """The first steps, which prepare the kernels and grow the heap, are not timed."""
    shape = WARM_UP_STEPS + STEPS, MODELS[task.name].batch
    ends = []
    for rows in np.random.default_rng(task.seed).integers(len(task.past), size=shape):
        step(np.ascontiguousarray(task.past[rows]), task.future[rows])
        ends.append(time.perf_counter())
    print(json.dumps({"train_seconds": ends[-1] - ends[WARM_UP_STEPS - 1], "steps": STEPS}))
