"""The jobs that take images."""

from functools import partial
from pathlib import Path

from bench import pictures
from bench.arithmetic import core_flops
from bench.contest import Contest, Sample
from bench.models import MODELS
from bench.process import BenchError, Finished
from bench.setting import Setting, peer, training_flags

PHOTOS, MNIST_IMAGES, JPEGS = 3_000, 60_000, 1_000
# TensorFlow does so unasked only on newer CPUs, though it is far faster on the others too.
USE_ONEDNN = "TF_ENABLE_ONEDNN_OPTS=1"


def epoch(done: Finished) -> Sample:
    seconds, accuracy = done.output["train_seconds"], done.output["val_accuracy"]
    return Sample(seconds, done.peak_bytes, "accuracy {:.3f}", core_flops(done), accuracy)


def against_keras(setting: Setting, name: str, arrays: Path) -> Contest:
    dataset = setting.scratch / name
    setting.weir("ingest", arrays, "-o", dataset)

    def weir(seed: int) -> Sample:
        flags = *training_flags(name, 1, seed), "--lr", MODELS[name].rate
        return epoch(setting.weir("train", dataset, *flags, "-o", f"{dataset}-{seed}"))

    def keras(seed: int) -> Sample:
        return epoch(peer("keras_cnn", arrays, name, seed, env=[USE_ONEDNN]))

    return Contest(weir, {"Keras": keras})


def photos(setting: Setting) -> Contest:
    """An epoch of three convolutions, each pooled, on 3,000 photos of 200 x 200."""
    return against_keras(setting, "photos", photo_arrays(setting))


def photos_odd(setting: Setting) -> Contest:
    """An epoch of 24, 40 and 40 filters on those photos, in batches of 10."""
    return against_keras(setting, "photos-odd", photo_arrays(setting))


def photo_arrays(setting: Setting) -> Path:
    arrays = setting.scratch / "photos.npz"
    if not arrays.exists():
        pictures.crop_photos(setting.find("photos"), round(PHOTOS * setting.share), arrays)
    return arrays


def mnist_arrays(setting: Setting) -> Path:
    if not setting.mnist.is_dir():
        raise BenchError("this job needs the package dataset-fashion-mnist, or --mnist FOLDER")
    arrays = setting.scratch / "mnist.npz"
    pictures.unpack_mnist(setting.mnist, round(MNIST_IMAGES * setting.share), arrays)
    return arrays


def mnist(setting: Setting) -> Contest:
    """An epoch of the classic two convolutions on Fashion-MNIST."""
    return against_keras(setting, "mnist", mnist_arrays(setting))


def lenet(setting: Setting) -> Contest:
    """An epoch of 20 and 50 filters of 5 x 5 on Fashion-MNIST, in batches of 50."""
    return against_keras(setting, "lenet", mnist_arrays(setting))


def mnist_ranks(setting: Setting) -> Contest:
    """That epoch in two single-threaded MPI ranks, against one."""
    dataset = setting.scratch / "mnist"
    setting.weir("ingest", mnist_arrays(setting), "-o", dataset)

    def train(ranks: int, seed: int) -> Sample:
        launcher = ("mpirun", "-n", ranks, "--bind-to", "core")
        flags = *training_flags("mnist", 1, seed), "--threads", 1, "--distributed"
        return epoch(
            setting.weir(
                "train", dataset, *flags, "-o", f"{dataset}-{ranks}-{seed}", launcher=launcher
            )
        )

    return Contest(partial(train, 2), {"weir, one rank": partial(train, 1)})


def jpeg(setting: Setting) -> Contest:
    """weir's whole command, from 1,000 JPEGs to shards, against Pillow's decoding and resizing."""
    folder, dataset = setting.scratch / "jpegs", setting.scratch / "jpeg"
    pictures.repeat_photos(setting.find("photos"), JPEGS, folder)

    def weir(seed: int) -> Sample:
        size = f"{pictures.SIDE}x{pictures.SIDE}"
        done = setting.weir("ingest", folder, "--size", size, "-o", f"{dataset}-{seed}")
        return Sample(done.wall_seconds, done.peak_bytes, f"{done.output['rows']:,} images")

    def pillow(decoding: str, _seed: int) -> Sample:
        done = peer("pillow_resize", folder, decoding)
        return Sample(done.output["seconds"], done.peak_bytes, f"{done.output['rows']:,} images")

    return Contest(weir, {f"Pillow, {way}": partial(pillow, way) for way in ("draft", "whole")})
