"""Keras as it is commonly written: a new model and `fit` for each of several trainings, with no
clearing up between them. Each training's first epoch, which traces the step, is not timed.
"""

import json
import math
import time
from statistics import median

import keras

from bench.peers.housing import Task, task_from_command_line
from bench.peers.keras_model import compiled
from bench.process import resident_bytes

TRAININGS = 4


def train(task: Task) -> tuple[list[float], float]:
    """Each later epoch's seconds, without validation, and the best validation loss."""
    model = compiled(task.model, 1, loss="mse")
    began, ended = [], []
    clock = keras.callbacks.LambdaCallback(
        on_epoch_begin=lambda *_: began.append(time.perf_counter()),
        on_test_begin=lambda *_: ended.append(time.perf_counter()),
    )
    fitted = model.fit(
        *task.train, task.model.batch, task.epochs, 0, [clock], validation_data=task.validation
    )
    return [b - a for a, b in zip(began, ended, strict=True)][1:], min(fitted.history["val_loss"])


def main() -> None:
    task = task_from_command_line()
    keras.utils.set_random_seed(task.seed)
    seconds, resident = [], []
    for _ in range(TRAININGS):
        epochs, val_loss = train(task)
        seconds += epochs
        resident.append(resident_bytes())
    result = {
        "train_seconds": median(seconds) * task.epochs,
        "steps": math.ceil(len(task.train[0]) / task.model.batch) * task.epochs,
        "val_loss": val_loss,
        "growth_bytes": (resident[-1] - resident[0]) / (TRAININGS - 1),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
