"""The jobs. To add one, write a function that makes its Contest and name it in JOBS."""

from collections.abc import Callable
from functools import partial

import numpy as np

from bench import (
    backbone_jobs,
    feed_jobs,
    forecast_jobs,
    frame_jobs,
    image_jobs,
    keras_jobs,
    resnet_jobs,
    search_jobs,
    sequence_jobs,
)
from bench.arithmetic import core_flops
from bench.contest import Contest, Sample
from bench.models import MODELS
from bench.process import Finished
from bench.setting import Setting, peer, training_flags

EPOCHS = 20
CSV_SHAPE = 715_000, 30  # About 200 MB.


def train_weir(setting: Setting, name: str, epochs: int, cores: int | None, seed: int) -> Finished:
    return setting.weir(
        *("train", setting.housing, *training_flags(name, epochs, seed), "--lr", MODELS[name].rate),
        *("-o", setting.scratch / f"{name}-{epochs}-{seed}"),
        cores=cores,
    )


def train_peer(
    setting: Setting, module: str, name: str, epochs: int, cores: int | None, seed: int
) -> Finished:
    return peer(module, setting.housing_csv, name, epochs, seed, cores=cores)


def step(train: Callable[[int], Finished], seed: int) -> Sample:
    done = train(seed)
    quality = "val_loss {:.3f}"
    if "growth_bytes" in done.output:
        quality += f", {done.output['growth_bytes'] / 2**20:+.1f} MiB a training"
    return Sample(
        done.output["train_seconds"] / done.output["steps"],
        done.peak_bytes,
        quality,
        core_flops(done),
        done.output["val_loss"],
    )


def all_but_steps(train: Callable[[int], Finished], seed: int) -> Sample:
    done = train(seed)
    seconds = done.wall_seconds - done.output["train_seconds"]
    return Sample(seconds, done.peak_bytes, "val_loss {:.3f}", score=done.output["val_loss"])


def against_jax(setting: Setting, name: str) -> Contest:
    jax = partial(train_peer, setting, "jax_mlp", name, EPOCHS)
    return Contest(
        partial(step, partial(train_weir, setting, name, EPOCHS, None)),
        {
            "JAX, one core": partial(step, partial(jax, 1)),
            "JAX, all cores": partial(step, partial(jax, None)),
        },
    )


def loop(setting: Setting) -> Contest:
    """A step of the network with batch norm, dropout and Adam."""
    return against_jax(setting, "loop")


def narrow(setting: Setting) -> Contest:
    """A step of 50 and 20 units, in batches of 10."""
    return against_jax(setting, "narrow")


def wide(setting: Setting) -> Contest:
    """A step of 500, 300 and 100 units, in batches of 200."""
    return against_jax(setting, "wide")


def search_step(setting: Setting) -> Contest:
    """A step of the plain network with SGD, on the one core that a search gives each trial."""
    jax = partial(train_peer, setting, "jax_mlp", "search", EPOCHS, 1)
    return Contest(
        partial(step, partial(train_weir, setting, "search", EPOCHS, 1)),
        {"JAX, one core": partial(step, jax)},
    )


def start(setting: Setting) -> Contest:
    """A short run less its steps, which bounds the time from start to first step."""
    jax = partial(train_peer, setting, "jax_mlp", "loop", 2, None)
    return Contest(
        partial(all_but_steps, partial(train_weir, setting, "loop", 2, None)),
        {"JAX": partial(all_but_steps, jax)},
    )


def loop_keras(setting: Setting) -> Contest:
    """The loop job against Keras as it is commonly written, with its growth in memory."""
    keras = partial(train_peer, setting, "keras_mlp", "loop", 2, None)
    return Contest(
        partial(step, partial(train_weir, setting, "loop", 2, None)),
        {"Keras": partial(step, keras)},
    )


def csv(setting: Setting) -> Contest:
    """weir's whole command, from a 200 MB CSV to finished shards, against polars' parsing alone."""
    path, columns = setting.scratch / "numbers.csv", np.arange(CSV_SHAPE[1])
    table = np.random.default_rng(0).standard_normal(CSV_SHAPE) * 10.0 ** (columns % 4)
    np.savetxt(path, table, "%.7g", ",", header=",".join(f"c{i}" for i in columns), comments="")

    def weir(seed: int) -> Sample:
        done = setting.weir("ingest", path, "--target", "c0", "-o", f"{path}-{seed}")
        return Sample(done.wall_seconds, done.peak_bytes, f"{done.output['rows']:,} rows")

    def polars(dtype: str, _seed: int) -> Sample:
        done = peer("polars_csv", path, dtype)
        return Sample(done.output["seconds"], done.peak_bytes, f"{done.output['rows']:,} rows")

    return Contest(weir, {f"polars, {t}": partial(polars, t) for t in ("Float32", "Float64")})


JOBS: dict[str, Callable[[Setting], Contest]] = {
    "loop": loop,
    "search-step": search_step,
    "start": start,
    "csv": csv,
    "pandas": frame_jobs.pandas,
    "polars": frame_jobs.polars,
    "parquet": frame_jobs.parquet,
    "loop-keras": loop_keras,
    "photos": image_jobs.photos,
    "mnist": image_jobs.mnist,
    "mnist-ranks": image_jobs.mnist_ranks,
    "jpeg": image_jobs.jpeg,
    "loader": feed_jobs.loader,
    "feed": feed_jobs.feed,
    "resnet50": resnet_jobs.resnet50,
    "resnet50-mem": resnet_jobs.resnet50_mem,
    "resnet152-mem": resnet_jobs.resnet152_mem,
    **backbone_jobs.JOBS,
    "mobilenet": keras_jobs.mobilenet,
    "mobilenet-frozen": keras_jobs.mobilenet_frozen,
    "mobilenet-file": keras_jobs.mobilenet_file,
    "efficientnet": keras_jobs.efficientnet,
    "unet": keras_jobs.unet,
    "keras-loop": keras_jobs.loop,
    "keras-loop-plain": keras_jobs.loop_plain,
    "keras-optuna": keras_jobs.optuna,
    "keras-optuna-plain": keras_jobs.optuna_plain,
    "lstm": sequence_jobs.lstm,
    "lstm-keras": sequence_jobs.lstm_keras,
    "transformer": sequence_jobs.transformer,
    "transformer-keras": sequence_jobs.transformer_keras,
    "forecast": forecast_jobs.forecast,
    "long-series": forecast_jobs.long_series,
    "narrow": narrow,
    "wide": wide,
    "lenet": image_jobs.lenet,
    "photos-odd": image_jobs.photos_odd,
    "resnet18": resnet_jobs.resnet18,
    "search": search_jobs.search,
    "halving": search_jobs.halving,
}
