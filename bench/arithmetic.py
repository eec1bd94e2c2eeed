"""The operations that a training needs, and the most that the machine can do."""

import math
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from bench.process import ROOT, Finished, run


def flops_of_a_row(result: dict[str, Any]) -> float:
    """Of the plain products forward and for both gradients, from what `weir train --json` prints.

    The first layer's input takes no gradient.
    """
    products = [
        2 * layer["parameters"] * math.prod(layer["shape"][:-1])
        for layer in result["layers"]
        if "conv" in layer["layer"] or "dense" in layer["layer"]
    ]
    return float(3 * sum(products) - products[0])


def peak_flops_of_a_core(scratch: Path, processor: str) -> float:
    """The mean, with all cores at work. `processor` is as the compiler names it."""
    program, cores = scratch / "peak", len(os.sched_getaffinity(0))
    if not program.exists():
        flags = "-O3", f"-march={processor}", "-ffp-contract=fast"
        subprocess.run(["cc", *flags, ROOT / "bench/peak.c", "-o", program], check=True)
    with ThreadPoolExecutor(cores) as pool:
        rates = pool.map(lambda core: run([program], 1, core).output["flops"], range(cores))
    return float(sum(rates)) / cores


def core_flops(done: Finished) -> float:
    """Of one of weir's trainings. A peer's output has no layers, and gives 0."""
    result = done.output
    if "layers" not in result:
        return 0
    rows = result["train_rows"] * result["epochs"]
    return float(flops_of_a_row(result) * rows / result["train_seconds"] / done.cores)
