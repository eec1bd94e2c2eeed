"""What a cluster's file systems lack, and --stage."""

import os
import shutil
import subprocess

import pytest


def traced(lab, *arguments):
    """The file calls of a command on a file system without locks, links or an atomic exchange."""
    lacking = "flock,link,linkat,renameat2"
    command = ["strace", "-f", "-o", "trace", "-e", f"trace=openat,fcntl,{lacking}"]
    command += ["-e", f"inject={lacking}:error=ENOSYS", *lab.weir.command(*arguments)]
    env = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}  # The leak checker is a tracer too.
    done = subprocess.run(command, cwd=lab.folder, env=env, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr
    return (lab.folder / "trace").read_text().splitlines()


def test_nothing_needs_locks_links_or_appending_and_datasets_are_only_read(lab):
    if (
        not shutil.which("strace")
        or subprocess.run(["strace", "-o", os.devnull, "true"], check=False).returncode
    ):
        pytest.skip("strace cannot run here")
    lab.table("price")
    calls = traced(lab, "ingest", "data.csv", "--target", "price", "-o", "data", "--overwrite")
    before = {
        path: path.stat().st_mtime_ns for path in [lab.folder / "data", *lab.folder.glob("data/*")]
    }
    for arguments in (
        lab.arguments("--epochs", 1),
        lab.arguments("--epochs", 2, "--stage", "local"),
        lab.sweeping("--vary", "lr=0.1,0.01", "--epochs", 1, "--part", "0/1"),
    ):
        calls += traced(lab, *arguments)
    assert any("shard-00000.h5" in call for call in calls)
    assert not [call for call in calls if "O_APPEND" in call or "SETLK" in call or " link" in call]
    assert before == {path: path.stat().st_mtime_ns for path in before}


def test_jobs_that_start_together_stage_one_copy(lab):
    lab.table("price", rows=3000)
    lab.table("price", seed=1, name="held")
    flags = ("--epochs", 1, "--val-data", "held")
    lab.train(*flags, out="plain")
    jobs = [
        lab.start(lab.arguments(*flags, "--stage", "node/disk", out=f"run{i}")) for i in range(4)
    ]
    said = "".join(job.communicate()[1] for job in jobs)
    assert [job.returncode for job in jobs] == [0] * 4, said
    assert said.count("copying data to") == said.count("copying held to") == 1
    assert {lab.model_bytes(f"run{i}") for i in range(4)} == {lab.model_bytes("plain")}
    assert [copy.stat().st_mode & 0o77 for copy in lab.folder.glob("node/disk/*")] == [0, 0]


def test_the_copy_is_what_is_read_and_is_made_again_when_it_must_be(lab):
    def train():
        return lab.weir(*lab.arguments("--epochs", 1, "--stage", "local", "--overwrite")).stderr

    lab.table("price")
    lab.train("--stage", "local", "--dry-run")
    assert not (lab.folder / "local").exists()
    assert "copying" in train()
    (copy,) = lab.folder.glob("local/*")
    for name in ("shard-00000.h5", "manifest.json"):
        (copy / name).unlink()
        assert "copying" in train()
    shard = lab.folder / "data/shard-00000.h5"
    shard.write_bytes(bytes(shard.stat().st_size))
    assert "copying" not in train()
    lab.table("price", seed=1)
    assert "copying" in train()


def test_the_best_trial_s_command_names_the_original(lab):
    lab.table("price")
    assert lab.sweep("--epochs", 1, "--stage", "local")["best"]["command"].startswith(
        "weir train data "
    )
    assert "is a variable unset" in lab.refused("--stage", "", code=2)
    assert "--stage: cannot" in lab.refused("--stage", "data.csv/local")


def test_the_plan_names_where_its_limits_came_from(lab):
    lab.table("price")
    allocation = {"SLURM_CPUS_PER_TASK": "1", "SLURM_MEM_PER_NODE": "100"}
    shown = lab.weir(*lab.arguments("--dry-run"), env=allocation).stdout
    assert "Threads: 1 (the Slurm allocation)" in shown
    assert "of 100.0 MiB (the Slurm allocation)" in shown
    plan = lab.train("--dry-run", "--threads", 3)["plan"]
    assert (plan["threads"], plan["threads_from"]) == (3, "--threads")
