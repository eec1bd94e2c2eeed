"""What the programs that train on made-up images share: their command line, data and report."""

import json
import sys
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bench.models import CLASSES, NETWORKS, Network


@dataclass(frozen=True)
class Task:
    name: str
    network: Network
    batch: int
    seed: int


def task_from_command_line() -> Task:
    """NETWORK BATCH SEED"""
    name, batch, seed = sys.argv[1:4]
    return Task(name, NETWORKS[name], int(batch), int(seed))


def examples(task: Task) -> tuple[NDArray[np.float32], NDArray[np.float32 | np.int64]]:
    """An epoch of noise, since the time does not depend on the pixels. With a mask or a class."""
    rows, side = task.network.steps * task.batch, task.network.side
    x = np.random.default_rng(task.seed).random((rows, side, side, 3), np.float32)
    if task.name == "unet":
        return x, (x[..., :1] > 0.5).astype(np.float32)
    return x, np.arange(rows) % CLASSES


def report(task: Task, epoch_seconds: float, bytes_before: int) -> None:
    result = {"train_seconds": epoch_seconds, "steps": task.network.steps}
    print(json.dumps(result | {"bytes_before": bytes_before}))
