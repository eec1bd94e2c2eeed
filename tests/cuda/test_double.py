"""The double is worth trusting only if it finds bugs, so mutants.c puts some in."""

import subprocess
import sys

import pytest
from conftest import THOROUGH

pytestmark = pytest.mark.usefixtures("double")

MODEL = "dense:8,tanh,dense"


def weights(weir, seed, mutant=""):
    """Enough rows that the ring goes round many times."""
    run = f"run-{mutant}{seed}"
    env = {"WEIR_DOUBLE_SEED": str(seed), "WEIR_MUTANT": mutant}
    flags = ("--model", MODEL, "--batch", 256, "--epochs", 2, "--val", 0, "--device", "cuda")
    weir("train", "size", *flags, "-o", run, env=env)
    return (weir.folder / run / "model.safetensors").read_bytes()


@pytest.mark.memory
def test_the_order_in_which_streams_run_changes_nothing(weir, table):
    table("size", rows=60_000)
    assert len({weights(weir, seed) for seed in range(5)}) == 1


@pytest.mark.memory
@pytest.mark.parametrize("mutant", ["no-compute-wait", "no-copy-wait", "no-host-wait"])
def test_a_missing_wait_changes_the_weights(weir, table, mutant):
    table("size", rows=60_000)
    right = weights(weir, 0)
    assert any(weights(weir, seed, mutant) != right for seed in range(20))


@pytest.mark.parametrize(
    ("mutant", "complaint"),
    [("swapped-leading", "a leading dimension is too small"), ("leak", "leaked: device memory")],
)
def test_a_misuse_ends_the_process(weir, table, mutant, complaint):
    command = ("train", table("size"), "--model", MODEL, "--device", "cuda", "--dry-run")
    assert complaint in weir.fails(*command, env={"WEIR_MUTANT": mutant}, code=70)


@pytest.mark.memory
@pytest.mark.parametrize(
    "cases",
    [
        "test_reference.py",
        "test_convolution.py",
        "test_predict.py",
        "test_residual.py::test_training_matches_numpy",
        "test_init.py",
    ],
)
def test_the_pipelines_own_cases_pass(tmp_path, monkeypatch, request, cases):
    """Its other cases pass too, but take minutes on the double; docs/gpu.md has the command."""
    if cases in ("test_predict.py", "test_init.py") and not THOROUGH:
        pytest.skip("slow on the double; set WEIR_THOROUGH=1")
    monkeypatch.setenv("WEIR_TEST_DEVICE", "cuda:1")
    path = request.config.rootpath / "tests/pipeline" / cases
    flags = ["-q", "-p", "no:cacheprovider", "--basetemp", tmp_path / "inner"]
    flags += ["-k", "not keras and not pytorch", "-m", "not memory"]
    subprocess.run([sys.executable, "-m", "pytest", *flags, path], check=True)
