"""--init FOLDER: backbones against timm and transformers themselves."""

import numpy as np
import onnxruntime
import pytest
from safetensors.numpy import load_file, save_file

from pipeline import hub, images

torch = hub.torch

VIT = {"hidden_size": 48, "num_hidden_layers": 3, "num_attention_heads": 3, "image_size": hub.SIDE}
RESNET = {"depths": [1, 2, 1, 1], "hidden_sizes": [16, 32, 48, 64], "embedding_size": 8}
FAMILIES = {
    "mobilenetv3": lambda at: hub.from_timm(at, "mobilenetv3_small_050"),
    "efficientnet": lambda at: hub.from_timm(at, "efficientnet_b0"),
    "convnext": lambda at: hub.from_timm(at, "convnext_atto"),
    "convnextv2": lambda at: hub.from_timm(at, "convnextv2_atto"),
    "resnet": lambda at: hub.from_timm(at, "resnet10t"),
    "transformers' resnet": lambda at: hub.from_transformers(at, "resnet", **RESNET),
    "vit": lambda at: hub.from_transformers(at, "vit", intermediate_size=80, **VIT),
    "dinov2": lambda at: hub.from_transformers(at, "dinov2", False, patch_size=8, **VIT),
}
TIMM_VARIANTS = [
    "mobilenetv3_large_075",
    "mobilenetv3_small_100",
    "tf_mobilenetv3_small_075",
    "efficientnet_b2",
    "tf_efficientnet_b1",
    "tf_efficientnet_lite1",
    "tf_efficientnetv2_b1",
    "efficientnetv2_rw_t",
    "resnet18d",
    "resnet26",
    "seresnext26d_32x4d",
    "resnet14t",
]
VARIANTS = {name: lambda at, name=name: hub.from_timm(at, name) for name in TIMM_VARIANTS} | {
    "an odd size": lambda at: hub.from_timm(at, "tf_efficientnet_b0", 45),
    "basic blocks": lambda at: hub.from_transformers(
        at, "resnet", False, layer_type="basic", downsample_in_first_stage=True, **RESNET
    ),
    "strides first": lambda at: hub.from_transformers(
        at, "resnet", downsample_in_bottleneck=True, **RESNET
    ),
    "a vit with a pooler": lambda at: hub.from_transformers(at, "vit", False, **VIT),
    "fewer patches": lambda at: hub.from_transformers(at, "dinov2", False, 40, patch_size=8, **VIT),
}
PUBLISHED = [
    "timm/mobilenetv3_large_100.ra_in1k",
    "timm/efficientnet_b0.ra_in1k",
    "timm/convnext_tiny.in12k_ft_in1k",
    "timm/resnet18.a1_in1k",
    "microsoft/resnet-50",
    "google/vit-base-patch16-224",
    "facebook/dinov2-small",
]
HEAD = "--init", "hub", "--freeze", "--val", 0, "--epochs", 2


def features_of(lab):
    return lab.predict("data", "--features").filter(like="feature").to_numpy()


def check_features(lab, backbone, side, rows):
    pixels, _ = images.ingest(lab, (side, side, 3), rows)
    lab.train(*HEAD, model=None)
    expected = backbone.features(pixels)
    assert expected.std(0).mean() > 1e-3 * np.abs(expected).max()  # The rows differ.
    np.testing.assert_allclose(features_of(lab), expected, atol=1e-4 * np.abs(expected).max())
    np.testing.assert_allclose(features_of(lab), expected, atol=1e-3)
    return pixels


@pytest.mark.parametrize("name", FAMILIES | VARIANTS)
def test_features_are_those_of_the_library(lab, name):
    backbone = (FAMILIES | VARIANTS)[name](lab.folder / "hub")
    check_features(lab, backbone, {"an odd size": 45, "fewer patches": 40}.get(name, hub.SIDE), 6)


@pytest.mark.memory
@pytest.mark.parametrize("name", PUBLISHED)
def test_published_weights(lab, name):
    check_features(lab, hub.download(lab.folder / "hub", name), 224, 3)


def as_in_pytorch(weights, name, like):
    """weir keeps a kernel as (cells, inputs, outputs)."""
    stem = name.rpartition(".")[0]
    endings = {"weight": ("kernel", "gamma"), "bias": ("beta",)}.get(name.rpartition(".")[2], ())
    own = next(key for key in (name, *(f"{stem}.{end}" for end in endings)) if key in weights)
    values = weights[own]
    if own.endswith(".kernel"):
        values = values.reshape(-1, like.shape[1], like.shape[0]).T
    return values.reshape(like.shape)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_step_is_pytorch_s(lab, name):
    backbone = FAMILIES[name](lab.folder / "hub")
    pixels, y = images.ingest(lab, (hub.SIDE, hub.SIDE, 3), 6)
    lab.train(*HEAD, "--lr", 0.001, model=None, out="head")
    rate = 64  # So that one step dwarfs the weights' own rounding.
    step = "--init", "head", "--val", 0, "--epochs", 1, "--optimizer", "sgd", "--lr", rate
    result = lab.train(*step, model=None)
    before, after = lab.weights("head"), lab.weights()
    (last,) = {"classifier", "classifier.1", "fc", "head.fc"} & {key[:-5] for key in before}
    kernel, bias = (torch.tensor(before[f"{last}.{end}"]).double() for end in ("kernel", "bias"))
    loss = torch.nn.functional.cross_entropy(backbone(pixels) @ kernel + bias, torch.tensor(y))
    loss.backward()
    np.testing.assert_allclose(result["loss"], loss.item(), 1e-5)
    trained = backbone.gradients(lab.folder / "gradients")
    largest = max(np.abs(gradient).max() for gradient in trained.values())
    found = {key: (before[key].astype(float) - after[key]) / rate for key in before}
    assert len(trained) == sum("moving" not in key for key in before) - 2
    for key, gradient in trained.items():
        own = as_in_pytorch(found, key, gradient)
        np.testing.assert_allclose(own, gradient, 1e-3, 2e-5 * largest, err_msg=key)


@pytest.mark.parametrize("name", FAMILIES)
def test_the_export_predicts_alike(lab, name):
    FAMILIES[name](lab.folder / "hub")
    pixels, _ = images.ingest(lab, (50, 70, 3), 6)
    lab.train(*HEAD, model=None)
    lab.weir("export", "run", "-o", "model.onnx")
    session = onnxruntime.InferenceSession(lab.folder / "model.onnx")
    (shares,) = session.run(None, {session.get_inputs()[0].name: pixels.astype(np.float32)})
    np.testing.assert_allclose(shares, lab.predict("data", "--proba").iloc[:, -3:], atol=1e-4)


def test_grey_images_are_seen_as_three_equal_colours_with_one_scale(lab):
    backbone = FAMILIES["vit"](lab.folder / "hub")
    backbone.mean, backbone.std = [0.5] * 3, [0.25] * 3
    hub.change(lab.folder / "hub", "preprocessor_config.json", image_mean=0.5, image_std=0.25)
    pixels, _ = images.ingest(lab, (hub.SIDE, hub.SIDE, 1), 6)
    lab.train(*HEAD, model=None)
    np.testing.assert_allclose(features_of(lab), backbone.features(pixels.repeat(3, 3)), atol=1e-4)


def test_the_crop_s_size_is_the_input_s(lab):
    FAMILIES["dinov2"](lab.folder / "hub")
    crop = {"size": {"shortest_edge": 56}, "crop_size": {"height": 48, "width": 40}}
    hub.change(lab.folder / "hub", "preprocessor_config.json", **crop)
    images.ingest(lab, (hub.SIDE, hub.SIDE, 3), 6)
    lab.train(*HEAD, model=None)
    assert lab.weights()["embeddings.position_embeddings"].shape == (1 + 6 * 5, 48)


def add_tensor(folder, **tensors):
    weights = load_file(folder / "model.safetensors") | tensors
    save_file({key: t for key, t in weights.items() if t is not None}, folder / "model.safetensors")


def setting(**settings):
    return lambda at: hub.change(at, "config.json", **settings)


REFUSALS = {
    "holds a swin_tiny": ("resnet", setting(architecture="swin_tiny")),
    "holds a resnetblur18": ("resnet", setting(architecture="resnetblur18")),
    "holds a beit": ("vit", setting(model_type="beit")),
    "its own 'output_stride'": ("resnet", setting(model_args={"output_stride": 8})),
    "its own 'global_pool'": ("resnet", setting(global_pool="max")),
    "its own 'hidden_act'": ("vit", setting(hidden_act="relu")),
    "its own 'use_swiglu_ffn'": ("dinov2", setting(use_swiglu_ffn=True)),
    "the tensor embeddings.register_tokens": (
        "dinov2",
        lambda at: add_tensor(at, **{"embeddings.register_tokens": np.ones(4, np.float32)}),
    ),
    "the tensor vit.encoder.layer.2": ("vit", setting(num_hidden_layers=2)),
    "no tensor layer2.0.conv1.weight": (
        "resnet",
        lambda at: add_tensor(at, **{"layer2.0.conv1.weight": None}),
    ),
    "has no preprocessor_config.json": ("vit", lambda at: (at / hub.FILES[1]).unlink()),
    "has no model.safetensors": ("vit", lambda at: (at / hub.FILES[2]).unlink()),
    "not a JSON object": ("vit", lambda at: (at / "config.json").write_text("<html>")),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_what_weir_cannot_follow_is_refused_by_name(lab, message):
    family, spoil = REFUSALS[message]
    FAMILIES[family](lab.folder / "hub")
    spoil(lab.folder / "hub")
    images.ingest(lab, (hub.SIDE, hub.SIDE, 3), 6)
    assert message in lab.refused(*HEAD, model=None)
    assert not (lab.folder / "run").exists()
