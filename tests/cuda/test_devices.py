"""Choosing a card, planning its memory and surviving its failures, all on the double."""

import json
import os
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.usefixtures("double")

MIB = 1 << 20
TRAIN = ("train", "size", "--model", "dense:16,tanh,dense", "--epochs", 2)
ON_CARD = (*TRAIN, "--device", "cuda")


@pytest.fixture(autouse=True)
def dataset(table):
    table("size")


def test_devices_lists_each_card_and_what_is_free(weir):
    env = {"WEIR_DOUBLE_TAKEN_MIB": "1000"}
    cuda = weir.json("devices", env=env)["cuda"]
    assert cuda["available"]
    assert [(c["device"], c["memory_bytes"], c["free_bytes"]) for c in cuda["cards"]] == [
        (f"cuda:{index}", 4096 * MIB, 2996 * MIB) for index in (0, 1)
    ]
    assert "capability 8.6" in weir("devices", env=env).stdout


def test_auto_takes_the_card_and_says_why(weir):
    done = weir(*TRAIN, "-o", "run", "--json")
    assert json.loads(done.stdout)["device"] == "cuda:0"
    assert "using cuda:0 (CUDA double)" in done.stderr and "agrees with the CPU" in done.stderr


def test_auto_takes_the_cpu_if_the_card_computes_wrongly(weir):
    done = weir(*TRAIN, "-o", "run", "--json", env={"WEIR_MUTANT": "short-sum"})
    assert json.loads(done.stdout)["device"] == "cpu"
    assert "using the CPU: a trial step on cuda:0 (CUDA double) disagrees" in done.stderr


@pytest.mark.parametrize(
    ("variable", "value", "code", "reason"),
    [
        ("WEIR_CUDA_MODULE", "/missing/weir_cuda.so", 1, "/missing/weir_cuda.so is missing"),
        ("WEIR_CUDA_MODULE", "libm.so.6", 1, "is not the CUDA module of this build"),
        ("WEIR_DOUBLE_DRIVER", "12040", 1, "the driver stops at CUDA 12.4"),
        ("WEIR_DOUBLE_CAPABILITY", "61", 1, "capability 6.1, which CUDA 13 dropped"),
        ("WEIR_DOUBLE_FAIL_AT", "30", 1, "cuda:0 failed while"),
        ("WEIR_DOUBLE_TAKEN_MIB", "3985", 3, "another process has taken its memory"),
    ],
)
def test_an_unusable_card_is_an_error_or_for_auto_a_notice(weir, variable, value, code, reason):
    env = {variable: value}
    message = weir.fails(*ON_CARD, "-o", "run", env=env, code=code)
    assert reason in message and "--device cpu" in message
    assert not (weir.folder / "run").exists()
    done = weir(*TRAIN, "-o", "run", "--json", env=env)
    assert json.loads(done.stdout)["device"] == "cpu" and reason in done.stderr


def test_the_real_module_loads_and_asks_for_a_real_driver(weir):
    if not (Path(weir.command()[0]).parents[1] / "lib/weir_cuda.so").exists():
        pytest.skip("the CUDA module was not built")
    cuda = weir.json("devices", env={"WEIR_CUDA_MODULE": ""})["cuda"]
    assert not cuda["available"] and "the driver stops at CUDA 0.0" in cuda["reason"]


def test_a_card_that_is_not_there_is_an_error(weir):
    assert "the last GPU here is cuda:1" in weir.fails(*TRAIN, "--device", "cuda:2", "--dry-run")


def test_tf32_is_used_only_on_request(weir):
    usual, exact, rough = (
        weir.json(*ON_CARD, *flags, "-o", f"run{i}")["val_loss"]
        for i, flags in enumerate([(), ("--precision", "fp32"), ("--precision", "tf32")])
    )
    assert usual == exact != rough


def test_gpu_mem_is_a_ceiling_on_the_plan(weir):
    planned = weir.json(*ON_CARD, "--dry-run")["plan"]["device_bytes"]
    assert 112 * MIB < planned < 200 * MIB  # The double's context, cuBLAS and its workspace.
    assert weir.json(*ON_CARD, "--gpu-mem", planned, "-o", "run")["epochs"] == 2
    thriftier = weir.json(*ON_CARD, "--gpu-mem", planned - 1, "--dry-run")["plan"]["device_bytes"]
    assert thriftier < planned
    assert "--gpu-mem" in weir.fails(*ON_CARD, "--gpu-mem", planned - MIB, "-o", "small", code=3)
    assert not (weir.folder / "small").exists()


def test_other_processes_do_not_count_as_our_overhead(weir):
    plan = weir.json(*ON_CARD, "-o", "run", env={"WEIR_DOUBLE_TAKEN_MIB": "3000"})["plan"]
    assert plan["device_bytes"] < 300 * MIB


def test_losing_the_race_for_memory_is_said_plainly(weir):
    message = weir.fails(*ON_CARD, "-o", "run", env={"WEIR_MUTANT": "lost-race"}, code=3)
    assert "cuda:0 refused" in message and "another process has taken its memory" in message
    assert weir.json(*ON_CARD, "-o", "run")["epochs"] == 2


@pytest.mark.parametrize("convolves", [False, True])
def test_a_fault_at_any_call_is_reported_and_leaks_nothing(weir, pictures, convolves):
    """The double ends a process that leaks with code 70. The warm-up makes all cuDNN's calls."""
    words = (*ON_CARD, "--batch", 200)
    if convolves:
        words = ("train", pictures(), "--model", "conv:2:2,dense", "--device", "cuda", "--dry-run")
    for call in range(1, 10_000, 3):
        env = {"WEIR_DOUBLE_FAIL_AT": str(call)}
        command = weir.command(*words, "-o", f"run{call}")
        done = subprocess.run(
            command, cwd=weir.folder, env=os.environ | env, capture_output=True, text=True
        )
        if done.returncode == 0:
            break
        assert done.returncode == 1 and "Sanitizer" not in done.stderr, done.stderr
        assert "an injected fault" in done.stderr or "CUBLAS_STATUS" in done.stderr
    assert done.returncode == 0 and call > 100


def test_a_fault_keeps_the_last_checkpoint(weir):
    command = (*ON_CARD, "--epochs", 30, "--checkpoint-every", 1e-9)
    weir(*command, "-o", "whole")
    assert "an injected fault" in weir.fails(
        *command, "-o", "cut", env={"WEIR_DOUBLE_FAIL_AT": "900"}
    )
    assert "resuming" in weir(*command, "-o", "cut").stderr
    whole, cut = (weir.folder / run / "model.safetensors" for run in ("whole", "cut"))
    assert cut.read_bytes() == whole.read_bytes()


def test_the_loop_jobs_step_is_24_launches(weir):
    block = "relu,batchnorm,dropout:0.2"
    model = f"dense:128,{block},dense:64,{block},dense:32,relu,dense"
    command = ("train", "size", "--model", model, "--epochs", 1, "--device", "cuda")
    weir(*command, "-o", "run", env={"WEIR_DOUBLE_MOST_LAUNCHES": "24"})
    weir.fails(*command, "-o", "other", env={"WEIR_DOUBLE_MOST_LAUNCHES": "23"}, code=70)


@pytest.mark.parametrize(
    ("layer", "count"), [("dense:{},relu,batchnorm,dropout:0.2", 200), ("conv:{}:2:stride=4", 20)]
)
def test_device_memory_is_level_over_many_trainings(repeat, pictures, layer, count):
    dataset = pictures() if "conv" in layer else "size"
    models = (f"{layer.format(width)},dense" for width in (32, 64))
    trainings = repeat("train", dataset, "cuda", count, *models)
    assert trainings == trainings[:2] * (count // 2)
    assert all(t["free_during"] < t["free_after"] == (4096 - 100) * MIB for t in trainings)


def test_device_memory_is_level_over_a_thousand_trials(weir, repeat, table):
    """On the double, each allocation, graph, event and stream shows in the free memory."""
    dataset = table("kind", rows=20)
    vary = ("width=int:1:16", "seed=int:0:3", "lr=log:1e-4:1e-2")
    trials = repeat("sweep", dataset, "cuda", 1000, "dense:{width},relu,dense", *vary)
    assert trials == trials[:1] * 1000
    assert 0 < trials[0]["free_after"] < (4096 - 100 - 8) * MIB  # It holds its block throughout.
