"""Ingesting a table in Python from where people hold it, against the same values in NumPy."""

from functools import cache
from pathlib import Path

from bench.contest import Contest, Runner, Sample
from bench.setting import Setting, peer

ROWS = 1_000_000


def ingest(kind: str, scratch: Path) -> Runner:
    """Memory is what the call adds to the process, at these rows and at ten times as many."""

    @cache
    def larger_mib() -> float:
        return float(peer("weir_frames", kind, 10 * ROWS, scratch).output["added_bytes"] / 2**20)

    def run(_seed: int) -> Sample:
        done = peer("weir_frames", kind, ROWS, scratch)
        quality = f"adds {{:.0f}} MiB, and {larger_mib():.0f} at ten times the rows"
        added_mib = done.output["added_bytes"] / 2**20
        return Sample(done.output["seconds"], done.peak_bytes, quality, score=added_mib)

    return run


def against_numpy(setting: Setting, kind: str) -> Contest:
    return Contest(ingest(kind, setting.scratch), {"NumPy": ingest("numpy", setting.scratch)})


def pandas(setting: Setting) -> Contest:
    """weir.ingest of a million rows of 20 floats from pandas, against the same from NumPy."""
    return against_numpy(setting, "pandas")


def polars(setting: Setting) -> Contest:
    """The same from polars."""
    return against_numpy(setting, "polars")


def parquet(setting: Setting) -> Contest:
    """The same from a Parquet file, as pyarrow writes it by default."""
    return against_numpy(setting, "parquet")
