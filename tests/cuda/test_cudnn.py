"""When cuDNN is loaded, and what it is asked to do, all on the double."""

import ctypes
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

pytestmark = pytest.mark.usefixtures("double")

MIB = 1 << 20
MODEL = "conv:4:3,tanh,conv:3:2:same,tanh,dense"
TRAIN = ("train", "pictures", "--epochs", 1, "--optimizer", "sgd", "--lr", 0.1, "--model")
ON_CARD = ("--device", "cuda")


@pytest.fixture(autouse=True)
def dataset(pictures):
    pictures()


def test_only_convolutions_need_cudnn(weir):
    env = {"WEIR_CUDA_MODULE": shutil.copy(os.environ["WEIR_CUDA_MODULE"], weir.folder)}
    assert weir.json(*TRAIN, "maxpool:2,dense", "-o", "dense", env=env)["device"] == "cuda:0"
    message = weir.fails(*TRAIN, MODEL, *ON_CARD, "-o", "run", env=env)
    assert "convolutions need cuDNN 9" in message and "--device cpu" in message
    done = weir(*TRAIN, MODEL, "-o", "run", "--json", env=env)
    assert json.loads(done.stdout)["device"] == "cpu" and "need cuDNN 9" in done.stderr


def test_the_real_module_finds_the_real_cudnn(weir):
    module = Path(weir.command()[0]).parents[1] / "lib/weir_cudnn.so"
    if not module.exists():
        pytest.skip("the cuDNN module was not built")
    assert (
        ctypes.c_char_p.in_dll(ctypes.CDLL(module), "weir_cudnn").value.decode()
        in weir("--version").stdout
    )


def test_auto_takes_the_cpu_if_the_card_convolves_wrongly(weir):
    env = {"WEIR_MUTANT": "no-transpose"}
    assert weir.json(*TRAIN, MODEL, "--dry-run")["device"] == "cuda:0"
    assert weir.json(*TRAIN, MODEL, "--dry-run", env=env)["device"] == "cpu"
    assert weir.json(*TRAIN, "dense", "--dry-run", env=env)["device"] == "cuda:0"


def test_the_plan_counts_cudnn_only_where_it_is_used(weir):
    def overhead(model):
        parts = weir.json(*TRAIN, model, *ON_CARD, "--dry-run")["plan"]["parts"]
        return next(part["bytes"] for part in parts if part["name"] == "driver and libraries")

    # The double's handle takes 16 MiB, and 128 are allowed for kernels loaded later. The rest is
    # 10 KiB for each further launch, in each of three graphs.
    launches, rest = divmod(overhead(MODEL) - overhead("dense") - (16 + 128) * MIB, 3 * 10240)
    assert rest == 0 and 0 < launches < 64


def test_cudnns_tf32_is_used_only_on_request(weir):
    """No dense layer, whose products would differ anyway."""
    command = (*TRAIN, "conv:3:3,globalavgpool", *ON_CARD)
    usual, exact, rough = (
        weir.json(*command, *flags, "-o", f"run{i}")["val_loss"]
        for i, flags in enumerate([(), ("--precision", "fp32"), ("--precision", "tf32")])
    )
    assert usual == exact != rough


@pytest.mark.parametrize(
    "env",
    [
        {"WEIR_DOUBLE_IMAGE_KIB": "800"},
        {"WEIR_DOUBLE_IMAGE_KIB": "4000"},
        {"WEIR_DOUBLE_ONLY_TRANSFORMS": "1"},
    ],
)
def test_a_convolution_falls_back_if_no_algorithm_fits_the_workspace(weir, env):
    """The workspace is a little over 4 MiB, which is then enough for five images, or for one."""
    weir(*TRAIN, MODEL, *ON_CARD, "-o", "whole")
    weir(*TRAIN, MODEL, *ON_CARD, "-o", "parts", env=env)
    whole, parts = (
        load_file(weir.folder / run / "model.safetensors") for run in ("whole", "parts")
    )
    for name, values in whole.items():
        np.testing.assert_allclose(parts[name], values, atol=1e-6, err_msg=name)


def test_a_convolution_that_nothing_fits_is_named(weir):
    message = weir.fails(
        *TRAIN, MODEL, *ON_CARD, "-o", "run", env={"WEIR_DOUBLE_IMAGE_KIB": "5000"}
    )
    assert "no repeatable algorithm" in message and "8 filters of 3x3 over 3x7x4" in message
