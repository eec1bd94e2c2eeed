"""The jobs that time a ResNet's step, with memory to spare and without."""

import hashlib
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from bench import pictures
from bench.arithmetic import core_flops
from bench.contest import Contest, Sample
from bench.models import MODELS
from bench.process import Finished
from bench.setting import Setting, peer, training_flags

SIDE, STEPS = 224, 4
# Otherwise glibc hands each large tensor back to the system, and every step faults it in again.
TUNED_MALLOC = "GLIBC_TUNABLES=" + ":".join(
    f"glibc.malloc.{rule}" for rule in ("mmap_max=0", f"trim_threshold={1 << 40}", "hugetlb=1")
)


@cache
def photos(setting: Setting, count: int) -> tuple[Path, Path]:
    """As arrays, and as a dataset."""
    arrays, dataset = setting.scratch / f"crops-{count}.npz", setting.scratch / f"crops-{count}"
    pictures.crop_photos(setting.find("photos"), count, arrays, SIDE)
    setting.weir("ingest", arrays, "-o", dataset)
    return arrays, dataset


@cache
def train(setting: Setting, name: str, budget: str | None, seed: int) -> tuple[Finished, bytes]:
    """With a digest of the weights. Remembered, so that jobs share their unconstrained runs."""
    model, run = MODELS[name], setting.scratch / "resnet"
    done = setting.weir(
        *("train", photos(setting, STEPS * model.batch)[1], *training_flags(name, 1, seed)),
        *("--lr", model.rate, "--momentum", model.momentum, "-o", run),
        *(("--mem", budget) if budget else ()),
    )
    return done, digest_of_tensors(run / "model.safetensors")


def digest_of_tensors(path: Path) -> bytes:
    """Skips the header, whose length comes first."""
    with path.open("rb") as file:
        file.seek(8 + int.from_bytes(file.read(8), "little"))
        return hashlib.sha256(file.read()).digest()


def step(done: Finished) -> Sample:
    seconds = done.output["train_seconds"] / done.output["steps"]
    return Sample(seconds, done.peak_bytes, f"{done.output['steps']} steps", core_flops(done))


def unconstrained(setting: Setting, name: str, seed: int) -> Sample:
    return step(train(setting, name, None, seed)[0])


def against_pytorch(setting: Setting, name: str) -> Contest:
    arrays, _ = photos(setting, STEPS * MODELS[name].batch)

    def pytorch(seed: int) -> Sample:
        return step(peer("torch_resnet", arrays, name, seed, env=[TUNED_MALLOC]))

    return Contest(partial(unconstrained, setting, name), {"PyTorch": pytorch})


def resnet50(setting: Setting) -> Contest:
    """A step of ResNet-50 with SGD, on 16 photos of 224 x 224."""
    return against_pytorch(setting, "resnet50")


def resnet18(setting: Setting) -> Contest:
    """A step of ResNet-18, on 6 of them."""
    return against_pytorch(setting, "resnet18")


def within(setting: Setting, name: str, budget: str) -> Contest:
    def constrained(seed: int) -> Sample:
        done, weights = train(setting, name, budget, seed)
        likeness = "the same" if weights == train(setting, name, None, seed)[1] else "other"
        rows = done.output["plan"]["micro_batch"]
        return replace(step(done), quality=f"micro_batch {rows}, {likeness} weights")

    return Contest(constrained, {"weir, unconstrained": partial(unconstrained, setting, name)})


def resnet50_mem(setting: Setting) -> Contest:
    """That step under `--mem 1200M`, against weir's own without a limit."""
    return within(setting, "resnet50", "1200M")


def resnet152_mem(setting: Setting) -> Contest:
    """The same for ResNet-152 under `--mem 2100M`."""
    return within(setting, "resnet152", "2100M")
