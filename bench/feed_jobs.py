"""The jobs that only deliver the photos' shards, through the Python package."""

from pathlib import Path

from bench.contest import Contest, Runner, Sample
from bench.image_jobs import photo_arrays
from bench.setting import Setting, peer


def photo_shards(setting: Setting) -> Path:
    dataset = setting.scratch / "photo-shards"
    if not dataset.exists():
        setting.weir("ingest", photo_arrays(setting), "-o", dataset)
    return dataset


def epoch(module: str, *words: object, seed: int) -> Sample:
    done = peer(module, *words, seed)
    rows, seconds = done.output["rows"], done.output["seconds"]
    return Sample(seconds, done.peak_bytes, "{:,.0f} images/s", score=rows / seconds)


def timed(module: str, *words: object) -> Runner:
    return lambda seed: epoch(module, *words, seed=seed)


def loader(setting: Setting) -> Contest:
    """A shuffled epoch of weir.Loader, against h5py under PyTorch's DataLoader."""
    shards = photo_shards(setting)
    return Contest(
        timed("weir_loader", shards),
        {f"h5py and DataLoader, {n} workers": timed("torch_loader", shards, n) for n in (0, 2)},
    )


def feed(setting: Setting) -> Contest:
    """That epoch against zstd alone, which neither checks, reorders nor scales the chunks."""
    shards = photo_shards(setting)
    return Contest(timed("weir_loader", shards), {"zstd alone": timed("bare_zstd", shards)})
