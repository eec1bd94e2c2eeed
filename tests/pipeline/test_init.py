"""--init and --freeze."""

import json
import shlex
import shutil

import numpy as np
import pytest
from PIL import Image
from pipeline.test_residual import MEAN, STD
from safetensors.numpy import load_file, save_file

from pipeline import images, reference, streams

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


@pytest.mark.parametrize("colours", [1, 3])
def test_the_clear_parts_of_images_count_as_lying_over_grey(lab, colours):
    pixels = np.random.default_rng(0).integers(0, 256, (9, 9, 8, colours + 1), np.uint8)
    pixels[:3, ..., -1] = 255
    for i, image in enumerate(pixels):
        (lab.folder / f"in/{i // 3}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(lab.folder / f"in/{i // 3}/{i}.png")
    lab.weir("ingest", "in", "-o", "data")
    weights = write_torchvision_file(lab)
    start(lab, "--freeze", "--lr", 0, "--val", 0)
    mean, std = (MEAN, STD) if colours == 3 else (MEAN.mean(), STD.mean())
    x = (pixels[..., :-1].repeat(3 // colours, -1) / 255 - mean) / std
    x += (1 - pixels[..., -1:] / 255) / 2 / STD.mean()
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


def pretrain(lab):
    """A run that tells three brightnesses apart, and the same images under other class names."""
    pixels, y = images.ingest(lab, (9, 8, 3), rows=120)
    lab.train("--epochs", 20, "--lr", 0.01, "--val", 0, model=SMALL_RESNET, out="earlier")
    np.savez(lab.folder / "later.npz", x=pixels, y=np.array(list("cab"))[y.argmax(1)])
    lab.weir("ingest", "later.npz", "-o", "later")


@pytest.mark.parametrize("freeze", [("--freeze",), ()], ids=["frozen", "whole"])
def test_a_new_last_layer_learns_at_the_default_rate_of_every_optimiser(lab, freeze):
    pretrain(lab)
    flags = ("--init", "earlier", *freeze, "--val", 0, "--epochs", 10, "--overwrite")
    adaptive = ("adam", "adamw", "nadam", "adamax", "adagrad", "rmsprop", "adadelta")
    for optimizer in ("sgd", "sgd --momentum 0.9", *adaptive):
        lab.train(*flags, "--optimizer", *optimizer.split(), model=SMALL_RESNET, data="later")
        scores = lab.evaluate("later")
        assert scores["accuracy"] > 0.9 and scores["loss"] < 0.7, optimizer


@pytest.mark.parametrize("batch", [40, 1])
def test_fine_tuning_normalises_by_the_trained_statistics_and_keeps_them(lab, batch):
    """SGD on a new head, which learns at 0.1, and on the layers before it."""
    pixels, y = images.ingest(lab, (9, 8, 3))
    weights = write_torchvision_file(lab, classes=1000)
    flags = ("--val", 0, "--batch", batch, "--optimizer", "sgd", "--lr", 0.02, "--epochs", 2)
    lab.train("--init", "start.safetensors", *flags, model=SMALL_RESNET)
    zeros = {"dense_1.kernel": np.zeros((6, 3)), "dense_1.bias": np.zeros(3)}
    network, x = reference.Network(SMALL_RESNET, weights | zeros, 0), (pixels / 255 - MEAN) / STD
    network.fixed = True
    stored = reference.stored_rows(lab.folder / "data")
    for rows in (rows for e in range(2) for rows in streams.batches(0, e, 40, stored, batch)):
        _, slopes = reference.row_losses("crossentropy", network(x[rows], 1), y[rows])
        network.backward(slopes / batch)
        for name, gradient in network.gradients.items():
            network.weights[name] -= (0.1 if name in zeros else 0.02) * gradient
    for name, values in lab.weights().items():
        np.testing.assert_allclose(values, network.weights[name], atol=2e-6, err_msg=name)
        assert np.array_equal(values, weights[name]) == ("moving" in name), name


def test_an_earlier_run_s_statistics_are_kept_too(lab):
    pretrain(lab)
    start(lab, "--val", 0, init="earlier")
    for name, values in lab.weights("earlier").items():
        assert np.array_equal(lab.weights()[name], values) == ("moving" in name), name


def rewrite(lab, path, tensors=(), metadata=None, config=None):
    """start.safetensors with more tensors, at `path`."""
    (lab.folder / path).parent.mkdir(parents=True, exist_ok=True)
    more = {name: np.ones(shape, np.float32) for name, shape in dict(tensors).items()}
    save_file(load_file(lab.folder / "start.safetensors") | more, lab.folder / path, metadata)
    if config:
        (lab.folder / path).with_name("config.json").write_text(json.dumps(config))
    return path


PLAIN = {"architecture": "resnet18", "pretrained_cfg": {"mean": list(MEAN), "std": list(STD)}}
VARIANTS = {  # What the refusal names, and what sets the file apart.
    "resnetblur18": {"config": PLAIN | {"architecture": "resnetblur18"}},
    "resnetaa50": {"metadata": {"architecture": "resnetaa50.a1h_in1k"}},
    "'aa_layer'": {"config": PLAIN | {"model_args": {"aa_layer": "blur"}}},
    "'output_stride'": {"config": PLAIN | {"model_args": {"output_stride": 8}}},
    "'global_pool'": {"config": PLAIN | {"global_pool": "max"}},
    "'mean'": {"config": PLAIN | {"pretrained_cfg": {"mean": [0.5] * 3}}},
    "layer1.0.se.conv.weight": {"tensors": {"layer1.0.se.conv.weight": (1, 1, 3)}},
    "layer2.0.se.fc1.weight": {"tensors": {"layer2.0.se.fc1.weight": (2, 6)}},
    "layer1.0.relu.weight": {"tensors": {"layer1.0.relu.weight": 1}},
    "conv1.bias": {"tensors": {"conv1.bias": 4}},
    "other layers": {"tensors": {"maxpool.1.filt": (4, 1, 3, 3)}},
}


def test_a_variant_is_not_taken_for_the_plain_resnet(lab):
    images.ingest(lab, (9, 8, 3))
    write_torchvision_file(lab)
    for number, (named, difference) in enumerate(VARIANTS.items()):
        path = rewrite(lab, f"{number}/model.safetensors", **difference)
        assert named in lab.refused("--init", path, model=SMALL_RESNET)
    for path in (
        "resnetblur18.safetensors",
        "resnetblur18/model.safetensors",
        "hub/models--timm--resnetblur50.bt_in1k/snapshots/0a1b/model.safetensors",
    ):
        assert "anti-aliased" in lab.refused("--init", rewrite(lab, path), model=SMALL_RESNET)
    excited = {f"layer1.0.se.{number}.weight": (1, 1, 1, 1) for number in range(15)}
    as_many_as_resnet18 = rewrite(lab, "se/model.safetensors", excited)
    assert "another architecture" in lab.refused("--init", as_many_as_resnet18, model="resnet18")
    deep_stem = rewrite(lab, "d/model.safetensors", {"conv1.0.weight": (4, 3, 3, 3)})
    assert "nor a plain resnet18" in lab.weir.fails(
        "train", "data", "--init", deep_stem, "-o", "run", code=2
    )


def test_a_plain_resnet_is_taken_with_whatever_describes_it(lab):
    images.ingest(lab, (9, 8, 3))
    write_torchvision_file(lab)
    harmless = {"num_classes": 3, "drop_path_rate": 0.1, "aa_layer": None, "act_layer": "relu"}
    for path in (
        rewrite(lab, "a/model.safetensors", config=PLAIN | {"model_args": harmless}),
        rewrite(lab, "b/model.safetensors", config={"architecture": "x86_64"}),
        rewrite(lab, "c/model.safetensors", {"fc.1.weight": (3, 6)}, {"format": "pt"}),
        rewrite(lab, "resnetblur18/model.safetensors", config=PLAIN),
    ):
        assert start(lab, "--overwrite", init=path)["epochs"] == 1
