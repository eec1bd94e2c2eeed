"""The jobs that forecast a day of hourly bicycle rentals from the week before it."""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path

from bench.contest import Contest, Sample
from bench.models import BIKES_TARGET, HORIZON, LOOKBACK, MODELS
from bench.process import Finished
from bench.resnet_jobs import TUNED_MALLOC
from bench.setting import Setting, peer

BIKES = "suite/bikes.csv.gz"
PYTORCH = {"PyTorch": (), "PyTorch, tuned malloc": (TUNED_MALLOC,)}
KERAS = {"Keras": ("KERAS_BACKEND=tensorflow",), "Keras on JAX": ("KERAS_BACKEND=jax",)}


@cache
def bikes(setting: Setting) -> Path:
    dataset = setting.scratch / "bikes"
    columns = "--target", BIKES_TARGET, "--time", "dteday,hr"
    setting.weir("ingest", setting.find(BIKES), *columns, "-o", dataset)
    return dataset


def step(done: Finished) -> Sample:
    steps = done.output["steps"]
    return Sample(done.output["train_seconds"] / steps, done.peak_bytes, f"{steps} steps")


def against(
    setting: Setting, name: str, module: str, environments: Mapping[str, Sequence[str]]
) -> Contest:
    model = MODELS[name]

    def weir(seed: int) -> Sample:
        done = setting.weir(
            *("train", bikes(setting), "--lookback", LOOKBACK, "--horizon", HORIZON),
            *("--model", model.spec, "--loss", "mae", "--optimizer", model.optimizer),
            *("--lr", model.rate, "--batch", model.batch, "--val", model.val_fraction),
            *("--epochs", 1, "--seed", seed, "--device", "cpu", "-o", setting.scratch / name),
        )
        return step(done)

    def other(environment: Sequence[str], seed: int) -> Sample:
        return step(peer(module, setting.find(BIKES), name, seed, env=environment))

    return Contest(weir, {label: partial(other, env) for label, env in environments.items()})


def lstm(setting: Setting) -> Contest:
    """A step of an LSTM of 64 and a dense layer, on 64 windows of 168 hours."""
    return against(setting, "lstm", "torch_sequence", PYTORCH)


def lstm_keras(setting: Setting) -> Contest:
    """That step against Keras."""
    return against(setting, "lstm", "keras_sequence", KERAS)


def transformer(setting: Setting) -> Contest:
    """A step of two transformer blocks, 64 wide with 4 heads, on those windows."""
    return against(setting, "transformer", "torch_sequence", PYTORCH)


def transformer_keras(setting: Setting) -> Contest:
    """That step against Keras."""
    return against(setting, "transformer", "keras_sequence", KERAS)
