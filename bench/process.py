"""Runs a program that prints JSON, and measures it from outside."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]


class BenchError(Exception):
    """A failure whose message says all that the user needs."""


@dataclass(frozen=True)
class Finished:
    wall_seconds: float
    peak_bytes: int
    output: dict[str, Any]
    cores: int


def run(command: Sequence[object], cores: int | None = None, skip: int = 0) -> Finished:
    """Runs on `cores` of the cores that this process may use, or on all, less the first `skip`.

    GNU time stands between, because a child's peak RSS includes the parent that forked it.
    """
    allowed = ",".join(str(core) for core in sorted(os.sched_getaffinity(0))[skip:][:cores])
    words = [str(word) for word in command]
    with tempfile.NamedTemporaryFile("r") as peak_kib:
        began = time.perf_counter()
        done = subprocess.run(
            ["taskset", "-c", allowed, "time", "-f", "%M", "-o", peak_kib.name, *words],
            cwd=ROOT,
            capture_output=True,
            text=True,
            check=False,
        )
        wall_seconds = time.perf_counter() - began
        if done.returncode != 0:
            raise BenchError(f"{' '.join(words)} failed:\n{done.stderr.strip()}")
        return Finished(
            wall_seconds,
            int(peak_kib.read()) * 1024,
            json.loads(done.stdout),
            allowed.count(",") + 1,
        )


def resident_bytes() -> int:
    """Of this process, now."""
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
