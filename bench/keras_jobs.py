"""The jobs in which weir trains a model that is written in Keras."""

import csv
from dataclasses import replace
from functools import cache, partial
from statistics import mean

import numpy as np

from bench.contest import Contest, Runner, Sample
from bench.image_jobs import USE_ONEDNN
from bench.models import CLASSES, NETWORKS
from bench.process import Finished
from bench.resnet_jobs import TUNED_MALLOC
from bench.setting import Setting, peer

MIB = 2**20
BACKENDS = {
    "TensorFlow": ("KERAS_BACKEND=tensorflow", USE_ONEDNN),
    "JAX": ("KERAS_BACKEND=jax",),
}
WEIRS_BACKEND = BACKENDS["TensorFlow"]  # Keras' default, which takes the most memory to import.
LOOP_EPOCHS, TRIAL_EPOCHS = 20, 10
TIMED_CALLS = {"loop": 2, "optuna": 4}  # All that Keras makes, since its own take so long.


def batch_of(setting: Setting, name: str) -> int:
    return max(2, round(NETWORKS[name].batch * setting.share))


def step(done: Finished) -> Sample:
    """The quality is the part of the peak that the libraries, the model and the images take."""
    seconds = done.output["train_seconds"] / done.output["steps"]
    before = done.output["bytes_before"] / MIB
    return Sample(seconds, done.peak_bytes, "{:.0f} MiB before", score=before)


@cache
def keras_step(setting: Setting, name: str, side: str, env: tuple[str, ...], seed: int) -> Sample:
    """Remembered, as PyTorch's is, so that jobs share their peers."""
    return step(peer("keras_network", name, batch_of(setting, name), seed, side, env=env))


@cache
def torch_step(setting: Setting, name: str, seed: int) -> Sample:
    """The tuned `malloc` makes PyTorch faster but larger, so it gets the better of both."""
    task = "torch_network", name, batch_of(setting, name), seed
    runs = step(peer(*task)), step(peer(*task, env=[TUNED_MALLOC]))
    fastest = min(runs, key=lambda run: run.seconds)
    return replace(fastest, peak_bytes=min(run.peak_bytes for run in runs))


def frameworks(setting: Setting, name: str) -> dict[str, Runner]:
    peers: dict[str, Runner] = {
        f"Keras on {backend}": partial(keras_step, setting, name, "keras", env)
        for backend, env in BACKENDS.items()
    }
    return peers | {"PyTorch": partial(torch_step, setting, name)}


def against_frameworks(setting: Setting, name: str) -> Contest:
    weir = partial(keras_step, setting, name, "weir", WEIRS_BACKEND)
    return Contest(weir, frameworks(setting, name))


def mobilenet(setting: Setting) -> Contest:
    """A step of Keras' MobileNetV2 by `weir.keras.fit`, on 32 images of 224 x 224."""
    return against_frameworks(setting, "mobilenet")


def mobilenet_frozen(setting: Setting) -> Contest:
    """That step where only a new head is trained."""
    return against_frameworks(setting, "mobilenet-frozen")


def efficientnet(setting: Setting) -> Contest:
    """A step of EfficientNetB0 on those images."""
    return against_frameworks(setting, "efficientnet")


def unet(setting: Setting) -> Contest:
    """A step of a U-Net of 32 to 512 filters, on 8 images of 256 x 256."""
    return against_frameworks(setting, "unet")


def mobilenet_file(setting: Setting) -> Contest:
    """MobileNetV2's step by `weir train --model FILE.keras`, without Python or Keras."""
    name, side = "mobilenet", NETWORKS["mobilenet"].side
    batch, stem = batch_of(setting, name), setting.scratch / name
    rows = max(CLASSES, NETWORKS[name].steps * batch)
    peer("keras_network", name, batch, 0, f"{stem}.keras", env=WEIRS_BACKEND)
    x = np.random.default_rng(0).integers(256, size=(rows, side, side, 3), dtype=np.uint8)
    np.savez(f"{stem}.npz", x=x, y=np.arange(rows) % CLASSES)
    setting.weir("ingest", f"{stem}.npz", "-o", stem)

    def weir(seed: int) -> Sample:
        flags = "--optimizer", "adam", "--batch", batch, "--epochs", 2, "--val", 0, "--seed", seed
        model = "--model", f"{stem}.keras", "--device", "cpu"
        done = setting.weir("train", stem, *model, *flags, "-o", setting.scratch / "run")
        with (setting.scratch / "run/history.csv").open() as history:
            first, both = (float(epoch["train_seconds"]) for epoch in csv.DictReader(history))
        return Sample((both - first) * batch / rows, done.peak_bytes, "no Keras")

    return Contest(weir, frameworks(setting, name))


def make_calls(
    setting: Setting, job: str, side: str, env: tuple[str, ...], calls: int, seed: int
) -> Finished:
    epochs = LOOP_EPOCHS if job == "loop" else TRIAL_EPOCHS
    return peer("keras_calls", setting.housing_csv, "loop", epochs, seed, job, side, calls, env=env)


def whole_call(done: Finished, timed: int, remark: str = "") -> Sample:
    growth = f"{done.output['growth_bytes'] / MIB:+.2f} MiB a call"
    seconds, losses = done.output["seconds"][:timed], done.output["val_losses"][:timed]
    return Sample(
        mean(seconds), done.peak_bytes, f"val_loss {{:.3f}}, {growth}{remark}", score=min(losses)
    )


@cache
def weir_calls(setting: Setting, job: str, seed: int) -> Sample:
    """Only the calls that Keras makes too are timed, since trials differ."""
    calls = max(setting.trials, TIMED_CALLS[job])
    fitted, built = (
        make_calls(setting, job, side, WEIRS_BACKEND, calls, seed) for side in ("weir", "none")
    )
    alone = f" ({built.output['growth_bytes'] / MIB:+.2f} without a fit)"
    return whole_call(fitted, TIMED_CALLS[job], alone)


def against_keras(setting: Setting, job: str, side: str) -> Contest:
    """Only JAX gains much from many steps to an execution."""
    backend, manner = ("JAX", ", tuned") if side == "tuned" else ("TensorFlow", "")

    def keras(seed: int) -> Sample:
        timed = TIMED_CALLS[job]
        return whole_call(make_calls(setting, job, side, BACKENDS[backend], timed, seed), timed)

    return Contest(partial(weir_calls, setting, job), {f"Keras on {backend}{manner}": keras})


def loop(setting: Setting) -> Contest:
    """A whole call that builds the loop job in Keras and fits it, against Keras at its best."""
    return against_keras(setting, "loop", "tuned")


def loop_plain(setting: Setting) -> Contest:
    """That call, against the same program with Keras' own `fit`."""
    return against_keras(setting, "loop", "keras")


def optuna(setting: Setting) -> Contest:
    """A trial of an Optuna objective that is written for Keras, against Keras at its best."""
    return against_keras(setting, "optuna", "tuned")


def optuna_plain(setting: Setting) -> Contest:
    """That trial, against the same program with Keras' own `fit`."""
    return against_keras(setting, "optuna", "keras")
