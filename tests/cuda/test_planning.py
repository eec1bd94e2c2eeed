"""Plans for a card that is not there, and economies on the double's."""

import json
import re
import shlex

import numpy as np
import pytest
from safetensors.numpy import load_file

MIB = 1 << 20
NO_CUDA = {"WEIR_CUDA_MODULE": "/missing/weir_cuda.so"}
ON_CARD = ("--device", "cuda")
RESNET = ("pictures", "--model", "resnet50", "--resize", 224, "--batch", 16, *ON_CARD)
SGD = ("--val", 0, "--optimizer", "sgd", "--lr", 0.1, "--momentum", 0.9, "--epochs", 1)
BLOCK = "residual(conv:8:{0}:same,batchnorm,tanh,dropout:0.1,conv:8:{0}:same,batchnorm),tanh,"


@pytest.fixture(autouse=True)
def dataset(pictures):
    pictures(rows=20)


def economies(result):
    return [economy["name"] for economy in result["plan"]["economies"]]


def part_bytes(result, name):
    (size,) = (part["bytes"] for part in result["plan"]["parts"] if part["name"] == name)
    return size


def test_only_a_dry_run_with_a_budget_imagines_a_card(weir):
    for flags in (("--dry-run",), ("--gpu-mem", "4G", "-o", "run")):
        for verb in (("train",), ("sweep", "--vary", "lr=1,2")):
            message = weir.fails(*verb, *RESNET, *flags, env=NO_CUDA)
            assert "cannot use --device cuda" in message and "--dry-run with --gpu-mem" in message
    automatic = ("train", *RESNET, "--device", "auto", "--gpu-mem", "4G", "--dry-run")
    assert weir.json(*automatic, env=NO_CUDA)["device"] == "cpu"


@pytest.mark.parametrize("verb", [("train",), ("sweep", "--vary", "lr=0.1,0.2")])
def test_an_imagined_plan_says_which_figures_are_estimates(weir, verb):
    command = (*verb, *RESNET, "--gpu-mem", "4G", "--dry-run")
    done = weir(*command, env=NO_CUDA)
    assert "planning for an imagined card" in done.stderr
    assert "Device: cuda:0 (an imagined card)" in done.stdout
    plan = weir.json(*command, env=NO_CUDA)["plan"]
    assert 0 < plan["device_bytes"] <= plan["device_budget_bytes"] == 4096 * MIB
    estimates = [part for part in plan["parts"] if part["estimated"]]
    assert [part["memory"] for part in estimates] == ["host", "device"]
    marked = re.findall(r"^ *(\w[a-z ]+\w) .* an estimate", done.stdout, re.MULTILINE)
    assert marked == [part["name"] for part in estimates]


@pytest.mark.usefixtures("double")
@pytest.mark.parametrize(
    "command",
    [
        ("train", *RESNET),
        ("train", "pictures", "--model", "conv:5:2:same,batchnorm,dense", *ON_CARD),
        ("sweep", "pictures", "--model", "dense:9,dense", "--vary", "lr=1,2,3", *ON_CARD),
    ],
)
def test_an_imagined_cards_arena_is_the_doubles(weir, command):
    real, imagined = (
        weir.json(*command, "--gpu-mem", "4G", "--dry-run", env=env)
        for env in ({"WEIR_DOUBLE_CAPABILITY": "90"}, NO_CUDA)
    )
    assert real["device_description"] == "CUDA double" != imagined["device_description"]
    expected, found = (
        [p for p in result["plan"]["parts"] if not p["estimated"] and p["name"] != "program"]
        for result in (real, imagined)
    )
    assert found == expected and any(part["memory"] == "device" for part in found)


def test_each_suggestion_fits_an_imagined_card(weir):
    command = ("train", *RESNET, "--resize", 600, "--batch", 8, "--gpu-mem", "1200M", "--dry-run")
    message = weir.fails(*command, env=NO_CUDA, code=3)
    suggestions = [
        shlex.split(each) for each in re.findall(r"(?:run|or) with (--\S+ \w+)", message)
    ]
    assert {"--gpu-mem", "--resize", "--model"} <= {flag for flag, _ in suggestions}
    for suggestion in suggestions:
        plan = json.loads(weir(*command, *suggestion, "--json", env=NO_CUDA).stdout)["plan"]
        assert plan["device_bytes"] <= plan["device_budget_bytes"]


def train(weir, run, model, *flags):
    result = weir.json("train", "pictures", "--model", model, *SGD, *ON_CARD, *flags, "-o", run)
    return result, load_file(weir.folder / run / "model.safetensors")


def less_by(result, lacking_bytes):
    return "--gpu-mem", result["plan"]["device_bytes"] - int(lacking_bytes)


def assert_close(weights, expected, tolerance):
    assert weights.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_allclose(weights[name], values, rtol=0, atol=tolerance, err_msg=name)


@pytest.mark.usefixtures("double")
def test_a_frugal_workspace_takes_fewer_images_at_a_time(weir):
    """Uneven padding and parts that are not aligned, so both kinds of copy are made."""
    model, flags = "conv:3:2:same,batchnorm,tanh,globalavgpool,dense", ("--resize", 101)
    roomy, expected = train(weir, "roomy", model, *flags)
    lacking = (part_bytes(roomy, "workspace") - 4 * MIB) * 2 / 3
    tight, weights = train(weir, "tight", model, *flags, *less_by(roomy, lacking))
    assert "workspace" in economies(tight) and tight["plan"]["micro_batch"] == 20
    assert part_bytes(tight, "workspace") <= part_bytes(roomy, "workspace") - lacking
    assert_close(weights, expected, 1e-5)


@pytest.mark.usefixtures("double")
def test_recomputing_gives_the_same_bytes(weir):
    """Four images are never divided, so the sums keep their order."""
    model = "conv:8:1," + BLOCK.format(1) + BLOCK.format(2) + "globalavgpool,dense"
    flags = ("--resize", 96, "--batch", 4, "--val", 0.6)
    roomy, expected = train(weir, "roomy", model, *flags)
    budget = less_by(roomy, part_bytes(roomy, "activations") / 5)
    tight, weights = train(weir, "tight", model, *flags, *budget)
    assert "recomputation" in economies(tight) and tight["plan"]["micro_batch"] == 4
    assert_close(weights, expected, 0)


@pytest.mark.usefixtures("double")
def test_batch_norm_in_slices_ends_where_the_cpus_does(weir):
    model, flags = "conv:32:1,batchnorm,tanh,globalavgpool,dense", ("--resize", 64)
    roomy = weir.json("train", "pictures", "--model", model, *SGD, *ON_CARD, *flags, "--dry-run")
    lacking = part_bytes(roomy, "activations") * 0.4
    on_card, weights = train(weir, "card", model, *flags, *less_by(roomy, lacking))
    flags = (*flags, "--device", "cpu")
    whole, unsliced = train(weir, "whole", model, *flags)
    budget = whole["plan"]["host_bytes"] - int(lacking)
    on_cpu, expected = train(weir, "cpu", model, *flags, "--mem", budget)
    assert on_card["plan"]["micro_batch"] == on_cpu["plan"]["micro_batch"] == 10
    assert_close(weights, expected, 1e-5)
    assert max(np.abs(unsliced[name] - expected[name]).max() for name in expected) > 1e-4
