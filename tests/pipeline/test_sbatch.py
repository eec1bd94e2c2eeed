"""The job scripts of --sbatch, in a shell and under a real Slurm."""

import os
import re
import subprocess
from dataclasses import replace

import pytest
from pipeline.slurm import eventually, running

MODEL = "dense:256,relu,batchnorm,dropout:0.2,dense:256,relu,dense"
MIB = 1 << 20


def script_for(lab, arguments, **keywords):
    path = lab.folder / "job.sh"
    path.write_text(lab.weir(*arguments, "--sbatch", **keywords).stdout)
    return path


def requests(script):
    return dict(re.findall(r"^#SBATCH --([\w-]+)=?(.*)", script.read_text(), re.MULTILINE))


def test_awkward_words_reach_weir_as_they_were_typed(lab):
    name, out = "it's $HOME; `false`", '-r "un"\n#SBATCH *'
    lab.table("size", name=name)
    flags, model = (
        ("--epochs", 2, "--class-weight", "small=2", "--threads", 1),
        "residual(dense:4),dense",
    )
    lab.train(*flags, model=model, data=name, out="direct")
    script = script_for(lab, lab.arguments(*flags, model=model, data=name, out=out))
    assert not (lab.folder / out).exists()
    subprocess.run(["bash", script], cwd="/", check=True)
    assert lab.model_bytes(out) == lab.model_bytes("direct")


def test_the_script_pins_what_was_planned(lab):
    lab.table("price")
    arguments = lab.arguments("--device", "auto", "--threads", 3, "--mem", "8G")
    planned = lab.weir.json(*arguments, "--sbatch")
    script = script_for(lab, arguments)
    (budget,) = map(int, re.findall(r"--device cpu --threads 3 --mem (\d+)M", planned["script"]))
    assert planned["plan"]["host_bytes"] < budget * MIB < planned["plan"]["host_bytes"] + 20 * MIB
    asked = requests(script)
    assert 200 < int(asked["mem"].rstrip("M")) - budget < 300
    assert (asked["cpus-per-task"], asked["signal"]) == ("3", "B:USR1@120")
    assert "array" not in asked and "gres" not in asked
    assert "budget is 9.0 MiB" in lab.refused("--sbatch", "--mem", "9M", code=3)


def test_a_login_node_without_a_card_plans_for_one(lab):
    lab.table("price")
    flags = ("--device", "cuda", "--gpu-mem", "4G")
    absent = {"WEIR_CUDA_MODULE": "/missing/weir_cuda.so"}
    assert requests(script_for(lab, lab.arguments(*flags), env=absent))["gres"] == "gpu:1"
    asked = requests(
        script_for(lab, lab.arguments(*flags, "--distributed", "--ranks", 8), env=absent)
    )
    assert (asked["ntasks"], asked["gpus-per-task"]) == ("8", "1") and "mem-per-cpu" in asked
    assert "--gpu-bind=none" in (lab.folder / "job.sh").read_text()


def test_an_array_has_no_idle_parts(lab):
    lab.table("price")
    search = lab.sweeping("--vary", "lr=log:1e-4:1", "--trials", 100, "--parts", 10)
    assert requests(script_for(lab, search))["array"] == "0-9"
    assert requests(script_for(lab, (*search, "--prune", "halving")))["array"] == "0-1"
    assert "remove the study first" in lab.weir.fails(*search, "--sbatch", "--overwrite", code=2)


@pytest.fixture(scope="module")
def slurm():
    if os.environ.get("WEIR_SANITIZED"):
        pytest.skip("a sanitizer's memory would not fit the script's budget")
    with running() as cluster:
        yield cluster


def log(lab):
    path = lab.folder / "job.log"
    return path.read_text() if path.exists() else ""


def test_an_array_runs_a_sweep(lab, slurm):
    lab.table("price")
    flags = ("--vary", "lr=log:1e-4:1e-1", "--trials", 7, "--epochs", 3, "--threads", 1)
    lab.sweep(*flags, out="whole")
    job = slurm.submit(script_for(lab, lab.sweeping(*flags, "--parts", 3)))
    assert slurm.outcome(job) == {"COMPLETED"}, log(lab)
    assert lab.scores().equals(lab.scores("whole"))
    assert lab.model_bytes("study/best") == lab.model_bytes("whole/best")


@pytest.mark.parametrize("ranks", [0, 2])
def test_a_warned_job_is_requeued_and_ends_as_if_it_had_not_been(lab, slurm, request, ranks):
    lab.table("size", rows=20000)
    flags, calm = ("--epochs", 25, "--batch", 1000, "--threads", 1), lab
    if ranks:
        if "pmix" not in slurm("srun", "--mpi=list"):
            pytest.skip("this Slurm has no PMIx")
        flags += ("--distributed", "--ranks", ranks)
        calm = replace(lab, weir=request.getfixturevalue("mpirun")(ranks))
    calm.train(*flags, model=MODEL, out="calm")
    job = slurm.submit(script_for(lab, lab.arguments(*flags, model=MODEL)))
    assert eventually(lambda: "epoch" in log(lab)), log(lab)
    slurm("scancel", "--batch", "--signal=USR1", job)
    assert eventually(lambda: slurm.states(job) not in ({"RUNNING"}, {"COMPLETING"}))
    assert slurm.states(job) == {"PENDING"}, log(lab)
    assert slurm.outcome(job) == {"COMPLETED"}, log(lab) + slurm.log()
    assert log(lab).count("resuming") == 1
    assert lab.model_bytes() == lab.model_bytes("calm")


def test_a_warned_task_of_an_array_requeues_itself_alone(lab, slurm):
    lab.table("price")
    flags = ("--vary", "lr=0.001,0.002", "--epochs", 10**8, "--threads", 1, "--parts", 2)
    job = slurm.submit(script_for(lab, lab.sweeping(*flags)))
    try:
        assert eventually(lambda: len(list(lab.folder.glob("study/trials/*.csv"))) == 2), log(lab)
        first, last = f"{job}_0", f"{job}_1"
        assert f"JobId={job} " in slurm("scontrol", "show", "job", last)  # The array's own id.
        slurm("scancel", "--batch", "--signal=USR1", last)
        assert eventually(lambda: "Restarts=1" in slurm("scontrol", "show", "job", last)), log(lab)
        assert "Restarts=0" in slurm("scontrol", "show", "job", first)
        assert slurm.states(first) == {"RUNNING"}
    finally:
        slurm("scancel", job)
        slurm.outcome(job)


def test_a_cancelled_job_saves_and_stays_cancelled(lab, slurm):
    lab.table("price")
    job = slurm.submit(script_for(lab, lab.arguments("--epochs", 10**8, "--threads", 1)))
    assert eventually(lambda: "epoch" in log(lab))
    slurm("scancel", job)
    assert slurm.outcome(job) == {"CANCELLED"}
    assert "state saved" in log(lab)
