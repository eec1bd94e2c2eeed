"""--init and --freeze."""

import json
import shlex
import shutil

import numpy as np
import pytest
from pipeline.test_residual import MEAN, STD
from safetensors.numpy import save_file

from pipeline import images, reference

BLOCK = "residual(conv:{}:3:pad=1:nobias{},batchnorm:torch),relu,"
SMALL_RESNET = (
    "conv:4:3:nobias,batchnorm:torch,relu,"
    + BLOCK.format(4, "")
    + BLOCK.format(6, ":stride=2")
    + BLOCK.format(6, "")
    + "globalavgpool,dense"
)
# Its layers in order, with their outputs, inputs and window.
CONVOLUTIONS = {
    ("conv1", "bn1"): (4, 3, 3),
    ("layer1.0.conv1", "layer1.0.bn1"): (4, 4, 3),
    ("layer2.0.conv1", "layer2.0.bn1"): (6, 4, 3),
    ("layer2.0.downsample.0", "layer2.0.downsample.1"): (6, 4, 1),
    ("layer2.1.conv1", "layer2.1.bn1"): (6, 6, 3),
}
STATISTICS = {"weight": "gamma", "bias": "beta", "running_mean": "moving_mean"}
STATISTICS["running_var"] = "moving_variance"


def write_torchvision_file(lab, classes=images.CLASSES, prefix="", dtype=np.float32):
    """Returns the same weights under weir's names and in its layouts."""
    random, theirs, ours = np.random.default_rng(0), {}, {}

    def add(their_name, our_name, shape, low=-0.5):
        values = random.uniform(low, 0.5, shape).astype(dtype)
        theirs[prefix + their_name] = values
        ours[our_name] = values.transpose(2, 3, 1, 0) if values.ndim == 4 else values.T

    for number, ((conv, norm), (outputs, inputs, side)) in enumerate(CONVOLUTIONS.items(), 1):
        add(f"{conv}.weight", f"conv_{number}.kernel", (outputs, inputs, side, side))
        for their_part, our_part in STATISTICS.items():
            add(f"{norm}.{their_part}", f"batchnorm_{number}.{our_part}", outputs, low=0.1)
        theirs[f"{prefix}{norm}.num_batches_tracked"] = np.array(9)
    add("fc.weight", "dense_1.kernel", (classes, 6))
    add("fc.bias", "dense_1.bias", classes)
    save_file(theirs, lab.folder / "start.safetensors")
    return ours


def start(lab, *flags, init="start.safetensors", model=SMALL_RESNET, **keywords):
    return lab.train("--init", init, "--epochs", 1, *flags, model=model, **keywords)


def probabilities(lab, run="run"):
    return lab.predict("data", "--proba", run=run).iloc[:, -images.CLASSES :]


@pytest.mark.parametrize(("prefix", "dtype"), [("", np.float32), ("module.", np.float16)])
def test_torchvision_s_weights_see_the_inputs_that_they_expect(lab, prefix, dtype):
    pixels, _ = images.ingest(lab, (9, 8, 3))
    weights = write_torchvision_file(lab, prefix=prefix, dtype=dtype)
    start(lab, "--freeze", "--lr", 0)
    expected = reference.Network(SMALL_RESNET, weights, 0)((pixels / 255 - MEAN) / STD)
    np.testing.assert_allclose(probabilities(lab), reference.softmax(expected), atol=1e-5)
    shutil.copy(lab.folder / "run/model.safetensors", lab.folder / "moved")
    start(lab, "--freeze", "--lr", 0, init="moved", out="second")
    assert probabilities(lab, "second").equals(probabilities(lab))


def test_grey_images_count_as_three_equal_colours(lab):
    pixels, _ = images.ingest(lab, (9, 8, 1))
    weights = write_torchvision_file(lab)
    start(lab, "--freeze", "--lr", 0)
    x = (pixels.repeat(3, -1) / 255 - MEAN.mean()) / STD.mean()
    expected = reference.softmax(reference.Network(SMALL_RESNET, weights, 0)(x))
    np.testing.assert_allclose(probabilities(lab), expected, atol=1e-5)


def test_freezing_trains_a_new_last_layer_and_nothing_else(lab):
    pixels, y = images.ingest(lab, (9, 8, 3))
    weights = write_torchvision_file(lab, classes=1000)
    flags = ("--freeze", "--val", 0, "--batch", 40, "--optimizer", "sgd")
    arguments = lab.arguments("--init", "start.safetensors", *flags, "--lr", 0, model=SMALL_RESNET)
    assert "last layer starts anew" in lab.weir(*arguments).stderr
    first = lab.weights()
    result = start(lab, *flags, "--lr", 0.5, out="stepped")
    stepped = lab.weights("stepped")
    for name in weights.keys() - {"dense_1.kernel", "dense_1.bias"}:
        np.testing.assert_array_equal(stepped[name], weights[name])
    body = reference.Network(SMALL_RESNET.removesuffix(",dense"), weights, 0)
    features = body((pixels / 255 - MEAN) / STD)
    slopes = reference.softmax(features @ first["dense_1.kernel"]) - y
    expected = first["dense_1.kernel"] - 0.5 * features.T @ slopes / 40
    np.testing.assert_allclose(stepped["dense_1.kernel"], expected, atol=1e-5)
    parts = {part["name"]: part["bytes"] for part in result["plan"]["parts"]}
    assert result["trained_parameters"] == 21 and parts["gradients"] <= 1024


def test_an_earlier_run_brings_its_model_its_scaling_and_a_lower_rate(lab):
    lab.table("price")
    lab.train("--epochs", 2, out="earlier")
    lab.table("price", seed=1, name="later", change=lambda table: table.assign(b=table.b + 500))
    for init in ("earlier", "earlier/model.safetensors"):
        lab.weir("train", "later", "--init", init, "--lr", 0, "-o", "run", "--overwrite")
        assert lab.predict("later").equals(lab.predict("later", run="earlier"))
    lab.weir("train", "later", "--init", "earlier", "-o", "tuned")
    assert json.loads((lab.folder / "tuned/run.json").read_text())["settings"]["lr"] == 1e-4
    assert "its --init was not the same" in lab.weir.fails(
        "train", "later", "--init", "tuned", "--lr", 0, "-o", "run"
    )


def test_as_many_classes_under_other_names_get_a_new_last_layer(lab):
    lab.table("size")
    lab.train("--epochs", 1, out="earlier")
    lab.table("size", name="other", change=lambda table: table.replace({"large": "tiny"}))
    lab.train("--init", "earlier", "--lr", 0, "--epochs", 1, "--seed", 1, data="other")
    earlier, later = lab.weights("earlier"), lab.weights()
    assert (later["dense_1.kernel"] == earlier["dense_1.kernel"]).all()
    assert not later["dense_2.bias"].any() and earlier["dense_2.bias"].all()


def test_a_study_starts_every_trial_from_the_weights(lab):
    images.ingest(lab, (9, 8, 3))
    write_torchvision_file(lab)
    flags = ("--init", "start.safetensors", "--freeze", "--vary", "lr=0.001,1e-9", "--epochs", 2)
    lab.weir(*shlex.split(lab.sweep(*flags, model=SMALL_RESNET)["best"]["command"])[1:])
    assert lab.model_bytes("best-run") == lab.model_bytes("study/best")


def test_weights_that_do_not_suit_are_refused(lab):
    images.ingest(lab, (9, 8, 3))
    write_torchvision_file(lab)
    whole = (lab.folder / "start.safetensors").read_bytes()
    (lab.folder / "cut").write_bytes(whole[:-200])
    (lab.folder / "pickle").write_bytes(b"PK\x03\x04" + bytes(200))

    def refused(init, model=SMALL_RESNET, **keywords):
        return lab.refused("--init", init, model=model, **keywords)

    shallower = SMALL_RESNET.replace(BLOCK.format(6, ""), "")
    assert "it has other layers" in refused("start.safetensors", shallower)
    assert "right shape for conv1.weight" in refused("start.safetensors", "resnet18")
    assert "not a whole safetensors file" in refused("cut")
    assert "save_file" in refused("pickle")
    early = (int.from_bytes(whole[:8], "little") - 16).to_bytes(8, "little") + whole[8:]
    for shifted in (early, whole.replace(b'"F32"', b'"F16"')):  # Each would give wrong weights.
        (lab.folder / "shifted").write_bytes(shifted)
        assert "not a whole safetensors file" in refused("shifted")
    assert "cannot open absent" in refused("absent")
    assert "--init" in lab.refused("--freeze", code=2)
    lab.table("price", name="table")
    assert "expects grey or RGB images" in refused("start.safetensors", "dense", data="table")
    lab.train("--epochs", 1, data="table", out="earlier")
    assert "--model dense:16,relu,dense" in refused("earlier", "dense:8,relu,dense", data="table")
    lab.table("price", name="renamed", change=lambda table: table.rename(columns={"a": "z"}))
    assert "--like" in refused("earlier", "dense:16,relu,dense", data="renamed")
    assert not list(lab.folder.glob("run*"))


def test_a_run_that_was_resized_names_its_size(lab):
    images.ingest(lab, (9, 8, 3))
    shallow, deep = "conv:2:3,flatten,dense", "conv:2:3,flatten,dense:4,dense"
    lab.train("--resize", "6x5", "--epochs", 1, model=shallow, out="shallow")
    lab.train("--resize", "6x5", "--epochs", 1, model=deep, out="deep")
    assert "add --resize 6x5" in lab.refused("--init", "deep", model=deep)
    for command in (lab.arguments, lab.sweeping):
        flags = ("--init", "shallow", "--dry-run")
        assert "--resize 6x5 matches" in lab.weir(*command(*flags, model=shallow)).stderr
        matched = lab.weir(*command(*flags, "--resize", "6x5", model=shallow)).stderr
        assert "--init" not in matched
