"""CSV MODEL EPOCHS SEED JOB SIDE CALLS: a function that builds a Keras model and fits it, called
again and again with no clearing up. JOB is "loop", or "optuna" for an objective. SIDE is "weir",
"keras", "tuned" for Keras with a compiled loop of many steps, or "none" to build the models alone.
"""

import gc
import json
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import keras

from bench.models import Model
from bench.peers.housing import Task, task_from_command_line
from bench.peers.keras_model import compiled, fit_of
from bench.process import resident_bytes

TUNED = {"steps_per_execution": 145}  # An epoch's whole batches are four times this.


def train(task: Task, side: str, model: Model, callbacks: list[keras.callbacks.Callback]) -> float:
    """Returns the best validation loss."""
    options = TUNED if side == "tuned" else {}
    network = compiled(model, 1, inputs=task.train[0].shape[1], loss="mse", **options)
    if side == "none":
        return 0
    history = fit_of("weir" if side == "weir" else "keras")(
        network,
        *task.train,
        batch_size=model.batch,
        epochs=task.epochs,
        verbose=0,
        callbacks=callbacks,
        validation_data=task.validation,
    )
    return min(history.history["val_loss"])


def loop(task: Task, side: str) -> Callable[[], float]:
    return lambda: train(task, side, task.model, [])


def search(task: Task, side: str) -> Callable[[], float]:
    """Each call is a trial. They are drawn at random, so that every side gets the same ones."""
    import optuna  # So that the loop does not need it.

    def objective(trial: optuna.Trial) -> float:
        def prune(epoch: int, logs: dict[str, Any]) -> None:
            trial.report(logs["val_loss"], epoch)
            if trial.should_prune():
                raise optuna.TrialPruned

        units, dropout = trial.suggest_int("units", 16, 128), trial.suggest_float("dropout", 0, 0.3)
        spec = f"dense:{units},relu,dropout:{dropout}," * trial.suggest_int("layers", 1, 3)
        optimizer = trial.suggest_categorical("optimizer", ["adam", "rmsprop"])
        rate = trial.suggest_float("rate", 1e-4, 1e-2, log=True)
        model = replace(task.model, spec=spec + "dense", optimizer=optimizer, rate=rate)
        pruning = keras.callbacks.LambdaCallback(on_epoch_end=prune)
        return train(task, side, model, [keras.callbacks.EarlyStopping(patience=3), pruning])

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(task.seed))

    def run_a_trial() -> float:
        study.optimize(objective, 1)
        return study.best_value

    return run_a_trial


def settled_bytes() -> int:
    gc.collect()
    return resident_bytes()


def main() -> None:
    task, (job, side, calls) = task_from_command_line(), sys.argv[5:]
    keras.utils.set_random_seed(task.seed)
    call = {"loop": loop, "optuna": search}[job](task, side)
    call()  # The first loads whatever all the calls share.
    bytes_before, seconds, losses = settled_bytes(), [], []
    for _ in range(int(calls)):
        began = time.perf_counter()
        losses.append(call())
        seconds.append(time.perf_counter() - began)
    growth_bytes = (settled_bytes() - bytes_before) / int(calls)
    print(json.dumps({"seconds": seconds, "val_losses": losses, "growth_bytes": growth_bytes}))


if __name__ == "__main__":
    main()
