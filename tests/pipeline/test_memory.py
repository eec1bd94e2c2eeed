"""The plan against the peak that the kernel saw."""

import re
import shutil
import struct
import subprocess

import numpy as np
import pytest
from conftest import THOROUGH

MIB = 1 << 20


def assert_planned(lab, *flags, **keywords):
    peak, result = lab.weir.peak_bytes(*lab.arguments("--overwrite", *flags, **keywords))
    assert peak <= result["plan"]["host_bytes"] <= 1.25 * peak + 8 * MIB
    return peak


@pytest.mark.memory
@pytest.mark.parametrize(
    ("model", "flags"),
    [
        ("dense", []),
        ("dense:128,relu,batchnorm,dropout:0.2,dense:64,relu,dense", ["--metric", "auc"]),
        ("dense:1500,gelu,dense:1500,relu,dense", ["--batch", 512]),
        ("dense:1000,relu,dense:1000,relu,dense", ["--batch", 1000, "--threads", 8]),
        ("dense:4000,tanh,batchnorm,dense", ["--batch", 4000, "--optimizer", "sgd"]),
        ("dense:64,relu,dense", ["--window", "128K", "--val-data", "data"]),
    ],
)
def test_the_peak_is_under_the_plan_and_near_it(lab, model, flags):
    lab.table("size", rows=5000)
    assert_planned(lab, "--epochs", 1, *flags, model=model)


@pytest.mark.memory
def test_a_wide_table_s_description_is_in_the_plan(lab):
    rows = np.random.default_rng(0).normal(size=(50, 10000))
    heading = ",".join(f"gene {number}" for number in range(rows.shape[1]))
    np.savetxt(lab.folder / "wide.csv", rows, "%.3f", ",", header=heading, comments="")
    lab.weir("ingest", "wide.csv", "--target", "gene 0", "-o", "data")
    assert_planned(lab)


def ingest_noise(lab, name, rows):
    """64 columns of floats whose bits are all but random, piped in as an IDX array."""
    random = np.random.default_rng(0)
    labels = random.integers(0, 2, rows, np.uint8).tobytes()
    (lab.folder / "labels").write_bytes(struct.pack(">HBBI", 0, 8, 1, rows) + labels)
    block = random.integers(0, 2**32, (10000, 64), np.uint32) & 0xBFFFFFFF
    command = lab.weir.command("ingest", "-", "--labels", "labels", "--scale", 1, "-o", name, "-q")
    with subprocess.Popen(command, cwd=lab.folder, stdin=subprocess.PIPE) as process:
        process.stdin.write(struct.pack(">HBBII", 0, 13, 2, rows, 64))
        for _ in range(rows // len(block)):
            process.stdin.write(block.astype(">u4").tobytes())
    assert process.returncode == 0
    return sum(path.stat().st_size for path in (lab.folder / name).iterdir())


@pytest.mark.memory
def test_a_large_dataset_trains_at_the_peak_of_a_tenth(lab):
    if lab.device != "cpu":
        pytest.skip("a GPU's libraries alone exceed this budget")
    if shutil.disk_usage(lab.folder).free < 4 << 30:
        pytest.skip("under 4 GiB of free disk")
    rows, budget_mib, window = (8_100_000, 128, "64M") if THOROUGH else (1_000_000, 48, "8M")
    flags = ("--mem", f"{budget_mib}M", "--window", window, "--epochs", 1, "--batch", 256)
    ingest_noise(lab, "tenth", rows // 10)
    assert ingest_noise(lab, "whole", rows) > rows * 247  # Two gigabytes, if thorough.
    tenth, whole = (assert_planned(lab, *flags, data=name) for name in ("tenth", "whole"))
    assert whole <= min(budget_mib * MIB, 1.1 * tenth)


def test_a_dry_run_lists_parts_that_add_up_and_writes_nothing(lab):
    lab.table("price")
    plan = lab.train("--dry-run")["plan"]
    for memory in ("host", "device"):
        parts = [part["bytes"] for part in plan["parts"] if part["memory"] == memory]
        assert sum(parts) == plan[f"{memory}_bytes"]
    text = lab.weir(*lab.arguments("--dry-run")).stdout
    assert all(part["name"] in text for part in plan["parts"])
    assert not list(lab.folder.glob("run*"))


def test_a_budget_too_small_is_refused_with_one_that_works(lab):
    lab.table("price")
    message = lab.refused("--mem", "8M", code=3)
    assert not list(lab.folder.glob("run*"))
    budget_mib = int(re.search(r"run with --mem (\d+)M", message)[1])
    assert budget_mib - 3 < lab.train("--mem", f"{budget_mib}M")["plan"]["host_bytes"] / MIB


def test_a_model_beyond_any_machine_is_refused_before_it_is_allocated(lab):
    lab.table("price")
    assert "TiB" in lab.refused(model="dense:9000000,dense:9000000,dense", code=3)
