#!/usr/bin/env python3
"""Checks weir on this machine's first GPU, from the unpacked archive, and ends with one table.

Needs pytest, NumPy and safetensors; PyTorch and compute-sanitizer are used where they are found.
Exits with 1 if any check failed.
"""

import argparse
import json
import os
import shutil
import site
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from commands import CASES, HERE, MIB, REPEAT, WEIR, Figures, Skipped, figures_of, run
from jobs import (
    LOOP,
    MNIST,
    PHOTOS,
    SEARCH,
    SMALL_IMAGES,
    SMALL_TABLE,
    Job,
    command_for,
    dataset_of,
    epochs_on,
    in_torch,
    in_weir,
)

SEARCH_TRIALS, SEARCH_SECONDS = 200, 20

Finding = tuple[bool, str]  # Whether the check passed, and what it found.
Check = Callable[[str], Finding]  # Of a device.


def auto_chooses(device: str) -> Finding:
    run(WEIR, "devices")
    dense, convolutional = (
        figures_of(*command_for(job, "auto", 1)) for job in (SMALL_TABLE, SMALL_IMAGES)
    )
    found = (
        f"{dense['device']} ({dense['device_description']}); {convolutional['device']} to convolve"
    )
    return all(summary["device"].startswith(device) for summary in (dense, convolutional)), found


def operations(_: str) -> Finding:
    return True, f"{run(CASES).count('[       OK ]')} cases"


def one_rank(device: str) -> Finding:
    if device == "cpu" or not (HERE / "lib/weir_nccl.so").exists():
        raise Skipped("needs a GPU, and weir built with NCCL")
    return True, run(HERE / "bin/one_rank").strip()


def sanitized(tool: str, device: str) -> Finding:
    """The cases' shapes are awkward, but too large for the slow tools, which get a training."""
    if device == "cpu":
        raise Skipped("needs a GPU")
    program = shutil.which("compute-sanitizer", path=os.environ["PATH"] + ":/usr/local/cuda/bin")
    if not program:
        raise Skipped("compute-sanitizer is not installed")
    command = [CASES] if tool == "memcheck" else command_for(SMALL_IMAGES, device, 1)
    flags = ["--tool", tool, "--target-processes", "all", "--error-exitcode", 1]
    flags += ["--report-api-errors", "no"]  # weir checks the results of its own calls.
    return True, run(program, *flags, *command).splitlines()[-1].strip("= ")


def tests_in(file: str, _: str) -> Finding:
    flags = ["-q", "-p", "no:cacheprovider", "--basetemp", "pytest"]
    output = run(sys.executable, "-m", "pytest", *flags, HERE / "tests/cuda" / file)
    return True, output.splitlines()[-1]


def growth(device: str, settled: int, *words: object) -> Finding:
    """From training number `settled` to the last."""
    lines: list[Figures] = [json.loads(line) for line in run(REPEAT, *words).splitlines()]
    if device == "cpu":
        raise Skipped(f"{len(lines)} trainings ran, but the CPU has no device memory")
    grown = max(free - lines[-1][key] for key, free in lines[settled - 1].items())
    return grown <= 0, f"grew by {grown} bytes from number {settled} to number {len(lines)}"


def level_trainings(job: Job, count: int, device: str) -> Finding:
    wider = job.model.replace("dense:128", "dense:256").replace("conv:8", "conv:16")
    return growth(device, 2, "train", dataset_of(job), device, count, job.model, wider)


def level_sweep(device: str) -> Finding:
    """Trials fuse by width and seed, so there are some hundreds of groups. cuBLAS loads a kernel
    when a shape first calls for it, so the first 300 trials do not count."""
    model, vary = (
        "dense:{width},relu,dense",
        ("width=16,64,256", "seed=int:0:19", "lr=log:1e-4:1e-2"),
    )
    return growth(device, 300, "sweep", dataset_of(SMALL_TABLE), device, 1000, model, *vary)


def four_processes(device: str) -> Finding:
    epochs = epochs_on(device, LOOP)
    commands = [[*command_for(LOOP, device, epochs), "--threads", 1] for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        losses = set(pool.map(lambda command: figures_of(*command)["val_loss"], commands))
    return len(losses) == 1, f"val_loss {sorted(losses)}"


def search(device: str) -> Finding:
    """The whole command is timed, starting CUDA included."""
    trials = 4 if device == "cpu" else SEARCH_TRIALS
    command = command_for(SEARCH, device, epochs_on(device, SEARCH), "sweep")
    began = time.monotonic()
    study = figures_of(*command, "--val", 0.2, "--trials", trials, "--vary", "lr=log:1e-5:1e-1")
    seconds = time.monotonic() - began
    fused, loss = study["plan"]["side_by_side"], study["best"]["val_loss"]
    found = f"{seconds:.1f} s, {fused} at once, best val_loss {loss:.3f}"
    if not any(card in study["device_description"] for card in ("H100", "H200")):
        raise Skipped(f"the bar is for an H100; {trials} trials took {found}")
    return seconds < SEARCH_SECONDS, found


def at_most(device: str, ours: Figures, host_bytes: int, card_bytes: int) -> Finding:
    """Nothing at all means that the measuring failed."""
    pairs = {"host": (ours["peak_rss_bytes"], host_bytes)}
    if device != "cpu":
        pairs["card"] = ours["card_bytes"], card_bytes
    found = "; ".join(
        f"{where} {used / MIB:.0f} MiB against {limit / MIB:.0f}"
        for where, (used, limit) in pairs.items()
    )
    return all(0 < used <= limit for used, limit in pairs.values()), found


def within_plan(job: Job, device: str) -> Finding:
    ours = in_weir(job, device)
    return at_most(device, ours, ours["plan"]["host_bytes"], ours["plan"]["device_bytes"])


def memory_beside_torch(job: Job, device: str) -> Finding:
    theirs = in_torch(job, device)
    return at_most(device, in_weir(job, device), theirs["peak_rss_bytes"], theirs["card_bytes"])


def speed_beside_torch(job: Job, times: int, device: str) -> Finding:
    ours, theirs = (figures(job, device)["step_seconds"] * 1e6 for figures in (in_weir, in_torch))
    return (
        theirs >= times * ours,
        f"{theirs / ours:.1f} times: {ours:.0f} us against {theirs:.0f} us",
    )


def list_checks() -> dict[str, Check]:
    """Those likeliest to run long come last."""
    checks: dict[str, Check] = {
        "--device auto takes the device": auto_chooses,
        "operations against float64": operations,
        "trainings against the CPU": partial(tests_in, "test_training.py"),
        "fused trials against trainings": partial(tests_in, "test_sweeps.py"),
        "NCCL sums over one rank": one_rank,
        f"search: under {SEARCH_SECONDS} s": search,
        "no growth over 200 trainings": partial(level_trainings, SMALL_TABLE, 200),
        "no growth over 30 with cuDNN": partial(level_trainings, SMALL_IMAGES, 30),
        "no growth over 1,000 trials": level_sweep,
        "four processes agree on one card": four_processes,
    }
    for job, times in ((LOOP, 5), (MNIST, 1), (PHOTOS, 1)):
        checks[f"{job.name}: memory within the plan"] = partial(within_plan, job)
        checks[f"{job.name}: memory under PyTorch's"] = partial(memory_beside_torch, job)
        checks[f"{job.name}: speed {times}x PyTorch's or more"] = partial(
            speed_beside_torch, job, times
        )
    for tool in ("racecheck", "synccheck", "memcheck"):
        checks[f"compute-sanitizer {tool}"] = partial(sanitized, tool)
    return checks


def attempt(check: Check, device: str) -> tuple[str, float, str]:
    began = time.monotonic()
    try:
        passed, found = check(device)
        verdict = "pass" if passed else "FAIL"
    except Skipped as reason:
        verdict, found = "skip", str(reason)
    except Exception as failure:  # Whatever went wrong, the other checks still run.
        verdict, found = "FAIL", str(failure)
    return verdict, time.monotonic() - began, found


def set_environment(device: str) -> None:
    """Without a toolkit on the library path, cuBLAS and cuDNN are taken from PyTorch's wheels."""
    wheels = [
        path for packages in site.getsitepackages() for path in Path(packages).glob("nvidia/*/lib")
    ]
    os.environ["WEIR_NVIDIA_PATH"] = ":".join(map(str, ["/usr/local/cuda/lib64", *wheels]))
    os.environ["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"  # As nvidia-smi numbers them.
    os.environ["WEIR_PROGRAM"] = str(WEIR)
    os.environ["WEIR_TEST_DEVICE"] = device


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    device = parser.parse_args().device
    set_environment(device)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        rows = {name: attempt(check, device) for name, check in list_checks().items()}
    print(f"{'check':38}{'result':8}{'seconds':>7}  found")
    for name, (verdict, seconds, found) in rows.items():
        print(f"{name:38}{verdict:8}{seconds:7.0f}  {found}")
    return int(any(verdict == "FAIL" for verdict, _, _ in rows.values()))


if __name__ == "__main__":
    sys.exit(main())
