"""Convolutional models through the command, against NumPy."""

import numpy as np
import pytest

from pipeline import images, test_memory

PHOTOS = (
    "conv:16:3,relu,maxpool:2,conv:32:3,relu,maxpool:2,conv:64:3,relu,maxpool:2,"
    "flatten,dense:64,relu,dense"
)
MNIST = (
    "conv:32:3,relu,conv:64:3,relu,maxpool:2,dropout:0.25,flatten,dense:128,relu,dropout:0.5,dense"
)
CASES = {
    "photos": ((33, 38, 3), PHOTOS),
    "strides": ((17, 14, 3), "conv:5:3:stride=2,tanh,conv:19:2:stride=3,leakyrelu,dense"),
    "odd padding": (
        (10, 13, 2),
        "conv:7:4:same,gelu,conv:9:3:stride=2:same,sigmoid,conv:3:2:same,flatten,dense",
    ),
    "max pooling": (
        (15, 12, 1),
        "conv:17:5:same,relu,maxpool:3:stride=2:same,conv:6:3:same,tanh,maxpool:2:same,dense",
    ),
    "average pooling": (
        (11, 14, 3),
        "avgpool:2:stride=1,conv:10:3,avgpool:3:stride=2:same,relu,conv:33:1,relu,avgpool:2,dense",
    ),
    "batch norm": (
        (19, 16, 3),
        "conv:13:7:stride=2:same,batchnorm,relu,maxpool:3:stride=2:same,conv:20:3:same,batchnorm,"
        "relu,globalavgpool,dense",
    ),
    "wide": ((6, 5, 3), "conv:90:1,tanh,conv:100:3:same,tanh,conv:3:1,globalavgpool"),
}
DROPOUT_CASES = {
    "mnist": ((12, 13, 1), MNIST),
    "dropout before pooling": ((9, 8, 3), "conv:6:3,dropout:0.2,relu,maxpool:2,dense"),
}


@pytest.mark.parametrize("name", CASES | DROPOUT_CASES)
def test_training_matches_numpy(lab, name):
    shape, model = (CASES | DROPOUT_CASES)[name]
    pixels, y = images.ingest(lab, shape)
    images.check_training(lab, model, pixels / 255, y)


def test_a_batch_in_slices_gives_the_whole_batch_s_weights(lab):
    if lab.device != "cpu":
        pytest.skip("--mem does not limit a GPU's activations")
    images.ingest(lab, (40, 40, 1), rows=30)
    model = "conv:24:3,relu,dropout:0.2,conv:8:3,relu,maxpool:2,dropout:0.5,dense:9,tanh,dense"
    flags = "--val", 0, "--epochs", 2, "--batch", 23, "--optimizer", "sgd", "--lr", 0.02
    whole = lab.train(*flags, model=model, out="whole")["plan"]
    budget = whole["host_bytes"] - (7 << 20)
    sliced = lab.train(*flags, "--mem", f"{budget >> 10}K", model=model)["plan"]
    assert sliced["micro_batch"] < 7 < whole["micro_batch"] == 23
    np.testing.assert_allclose(lab.history().loss, lab.history("whole").loss, rtol=1e-5)
    weights = lab.weights()
    for name, values in lab.weights("whole").items():
        np.testing.assert_allclose(weights[name], values, atol=1e-6, err_msg=name)


@pytest.mark.memory
@pytest.mark.parametrize(
    ("shape", "model", "flags"),
    [
        ((200, 200, 3), PHOTOS, ["--augment", "flip,crop:4"]),
        ((28, 28, 1), MNIST, ["--batch", 128, "--threads", 4]),
        ((32, 32, 3), CASES["batch norm"][1], ["--resize", 150]),
    ],
    ids=["photos", "mnist", "batch norm"],
)
def test_the_peak_is_under_the_plan_and_near_it(lab, shape, model, flags):
    images.ingest(lab, shape, rows=40)
    test_memory.assert_planned(lab, "--epochs", 1, *flags, model=model)
