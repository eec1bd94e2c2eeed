"""The jobs that start from a backbone of the Hugging Face hub."""

import shutil
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from bench import pictures
from bench.contest import Contest, Sample
from bench.process import Finished, run
from bench.resnet_jobs import SIDE, STEPS, TUNED_MALLOC, photos
from bench.setting import Setting, peer

BACKBONES = {
    "mobilenetv3": "timm/mobilenetv3_large_100.ra_in1k",
    "efficientnet": "timm/efficientnet_b0.ra_in1k",
    "convnext": "timm/convnext_tiny.in12k_ft_in1k",
    "resnet18": "timm/resnet18.a1_in1k",
    "resnet50": "microsoft/resnet-50",
    "vit": "google/vit-base-patch16-224",
    "dinov2": "facebook/dinov2-small",
}
BATCH, ACCURACY = 16, "accuracy {:.3f}"


@cache
def folder_of(name: str) -> Path:
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(BACKBONES[name], allow_patterns=["*.json", "model.safetensors"]))


@cache
def jpegs(setting: Setting) -> tuple[Path, Path]:
    """To train on and to test on. A photo's class is the folder that holds it."""
    if setting.photos:
        sets = [sorted((setting.photos / name).rglob("*.jpg")) for name in ("train", "test")]
    else:
        files = pictures.photos_in(setting.find("photos"))
        sets = [sorted(set(files) - set(files[::5])), files[::5]]
    folders = setting.scratch / "train-jpegs", setting.scratch / "test-jpegs"
    for folder, files in zip(folders, sets, strict=True):
        for file in files:
            (folder / file.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copy(file, folder / file.parent.name)
    return folders


def from_jpegs(setting: Setting, name: str, command: tuple[object, ...], seed: int) -> Sample:
    (train, test), dataset, out = jpegs(setting), setting.scratch / "jpegs", setting.scratch / name
    shutil.rmtree(out, ignore_errors=True)
    init = "--init", folder_of(name), "--seed", seed, "--device", "cpu"
    both = (
        setting.weir("ingest", train, "--size", SIDE, "-o", dataset),
        setting.weir(command[0], dataset, *command[1:], *init, "-o", out),
    )
    scores = run([setting.program, "eval", out, test, "--json", "--quiet"]).output
    seconds, peak_bytes = sum(done.wall_seconds for done in both), max(d.peak_bytes for d in both)
    return Sample(seconds, peak_bytes, ACCURACY, score=scores["accuracy"])


def head(name: str, setting: Setting) -> Contest:
    def pytorch(_seed: int) -> Sample:
        done = peer("torch_head", folder_of(name), *jpegs(setting), env=[TUNED_MALLOC])
        return Sample(done.output["seconds"], done.peak_bytes, ACCURACY, 0, done.output["accuracy"])

    return Contest(partial(from_jpegs, setting, name, ("train", "--freeze")), {"PyTorch": pytorch})


def head_folds(setting: Setting) -> Contest:
    """From JPEGs to five folds' heads on MobileNetV3, against weir's own time for one."""
    weir = partial(from_jpegs, setting, "mobilenetv3")
    return Contest(
        partial(weir, ("sweep", "--freeze", "--folds", 5)),
        {"weir, one head": partial(weir, ("train", "--freeze"))},
    )


def step(done: Finished) -> Sample:
    steps = done.output["steps"]
    return Sample(done.output["train_seconds"] / steps, done.peak_bytes, f"{steps} steps")


def tuning(name: str, budget: tuple[str, ...], setting: Setting) -> Contest:
    arrays, dataset = photos(setting, STEPS * BATCH)
    flags = "--batch", BATCH, "--epochs", 1, "--val", 0, "--optimizer", "adamw", "--lr", 1e-5

    def weir(seed: int) -> Sample:
        init = "--init", folder_of(name), "--seed", seed, "--device", "cpu"
        return step(setting.weir("train", dataset, *init, *flags, *budget, "-o", f"{dataset}-run"))

    def pytorch(_seed: int) -> Sample:
        return step(peer("torch_tuning", folder_of(name), arrays, BATCH, env=[TUNED_MALLOC]))

    return Contest(weir, {"PyTorch": pytorch})


Job = Callable[[Setting], Contest]


def described(job: Job, text: str) -> Job:
    job.__doc__ = text
    return job


JOBS: dict[str, Job] = {
    **{
        f"head-{name}": described(
            partial(head, name), f"From JPEGs to a head on {BACKBONES[name]}."
        )
        for name in ("resnet18", "mobilenetv3", "dinov2")
    },
    "head-folds": head_folds,
    **{
        f"tune-{name}": described(partial(tuning, name, ()), f"A step of {hub}, on {BATCH} photos.")
        for name, hub in BACKBONES.items()
        if name != "resnet18"
    },
    "tune-vit-mem": described(partial(tuning, "vit", ("--mem", "2G")), "ViT's, under `--mem 2G`."),
}
