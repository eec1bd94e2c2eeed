"""Residual models against NumPy, and the presets against torchvision."""

import numpy as np
import pytest
from safetensors.numpy import save_file

from pipeline import images, reference

CASES = {
    "basic": "conv:6:3:pad=1:nobias:he,batchnorm:torch,relu,maxpool:3:stride=2:pad=1,"
    "residual(conv:6:3:pad=1:nobias,batchnorm:torch,relu,conv:6:3:pad=1,batchnorm:torch),relu,"
    "residual(conv:9:3:stride=2:pad=1,batchnorm:torch,relu,conv:9:3:pad=1),relu,globalavgpool,dense",
    "on the input": "residual(conv:3:3:same,tanh),residual(conv:5:2:same),gelu,dense",
    "pre-activation": "conv:4:3,residual(relu,maxpool:2:stride=1:same,batchnorm,dropout:0.3),dense",
    "nested": "conv:4:3,residual(residual(conv:4:1),tanh,residual(conv:7:3:stride=2:same)),"
    "residual(avgpool:2:same),flatten,dense",
    "dense": "flatten,residual(dense:9,batchnorm,relu),residual(dense:9),residual(dropout:0.5),"
    "leakyrelu,dense",
}
# From torchvision's documentation, at 1,000 classes.
PARAMETERS = {18: 11_689_512, 34: 21_797_672, 50: 25_557_032, 101: 44_549_160, 152: 60_192_808}
FROM_FILE = ("--init", "start.safetensors", "--val", 0, "--epochs", 1)
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


@pytest.mark.parametrize("name", CASES)
def test_training_matches_numpy(lab, name):
    pixels, y = images.ingest(lab, (11, 10, 3))
    images.check_training(lab, CASES[name], pixels / 255, y)


def test_presets_have_torchvision_s_parameters(lab):
    np.savez(lab.folder / "data.npz", x=np.zeros((2000, 2, 5, 3)), y=np.arange(2000) % 1000)
    lab.weir("ingest", "data.npz", "-o", "data")
    for depth, count in PARAMETERS.items():
        plan = lab.train("--dry-run", "--resize", 224, "--batch", 2, model=f"resnet{depth}")
        assert plan["parameters"] == count
        assert plan["layers"][-3]["shape"] == [7, 7, 512 if depth < 50 else 2048]


def test_he_starts_a_kernel_as_torchvision_does(lab):
    images.ingest(lab, (5, 5, 3))
    model = "conv:50:1,conv:200:3:he,globalavgpool,dense"
    kernel = reference.first_weights(lab, model)["conv_2.kernel"]
    scaled = kernel / np.sqrt(2 / (3 * 3 * 200))
    assert [scaled.mean(), scaled.var(), (scaled**4).mean()] == pytest.approx([0, 1, 3], abs=0.1)


def test_a_model_may_be_spread_over_lines(lab):
    images.ingest(lab, (5, 5, 3))
    (lab.folder / "net").write_text("Residual (\n  conv:3:1:pad=0\n  relu  # inside\n)\ndense\n")
    lab.train("--epochs", 1, model="@net")
    again = lab.weir(*lab.arguments("--epochs", 1, model="residual(conv:3:1,relu),dense"))
    assert "already trained" in again.stderr


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("residual(relu,dense", "with no )"),
        ("relu),dense", "closes no residual("),
        ("residual(),dense", "needs layers inside"),
        ("residual(relu)relu,dense", "a comma must follow"),
        ("residual(" * 17 + "relu" + ")" * 17, "at most 16 deep"),
        ("residual(conv:3:3),dense", "turns 9x8 into 7x6"),
        ("residual(dense:4),dense", "cannot turn an image into a vector"),
        ("conv:3:3:pad=3,dense", ":pad=P"),
        ("residual(conv:2:1),dense,dense", "layer 2: only the last dense"),
        ("resnet19", "resnet18, resnet34"),
        ("resnet18,dense", "a preset is the whole model"),
    ],
)
def test_a_malformed_model_is_refused(lab, model, words):
    images.ingest(lab, (8, 9, 3))
    assert words in lab.refused(model=model, code=2)


@pytest.fixture
def torch():
    pytest.importorskip("torchvision")
    return pytest.importorskip("torch")


def start_from_torchvision(lab, torch, depth):
    """The network and a batch, with its weights in start.safetensors."""
    from torchvision import models

    torch.manual_seed(0)
    pixels, y = images.ingest(lab, (67, 64, 3), rows=6)
    network = getattr(models, f"resnet{depth}")(num_classes=images.CLASSES)
    for name, values in network.state_dict().items():
        if values.dim() == 1:
            values.uniform_(*((0.1, 0.5) if name.endswith(("weight", "var")) else (-0.2, 0.2)))
    state = {name: values.numpy() for name, values in network.state_dict().items()}
    save_file(state, lab.folder / "start.safetensors")
    return network, torch.tensor((pixels / 255 - MEAN) / STD).permute(0, 3, 1, 2), torch.tensor(y)


def torch_gradients(torch, network, x, y):
    """The loss, and the gradients under weir's names and in its layouts."""
    network.to(x.dtype).zero_grad()
    loss = torch.nn.functional.cross_entropy(network(x), y.to(x.dtype))
    loss.backward()
    kinds = {"conv": torch.nn.Conv2d, "batchnorm": torch.nn.BatchNorm2d, "dense": torch.nn.Linear}
    gradients = {}
    for kind, form in kinds.items():
        modules = [module for module in network.modules() if isinstance(module, form)]
        for number, module in enumerate(modules, 1):
            parts = ("gamma", "beta") if kind == "batchnorm" else ("kernel", "bias")
            for part, tensor in zip(parts, module.parameters(), strict=False):
                values = tensor.grad.numpy().copy()
                values = values.transpose(2, 3, 1, 0) if values.ndim == 4 else values.T
                gradients[f"{kind}_{number}.{part}"] = values
    return loss.item(), gradients


def weir_gradients(lab, model):
    rate = 1024  # So that one step dwarfs the weights' own rounding.
    lab.train(*FROM_FILE, "--lr", 0, "--freeze", model=model, out="still")
    loss = lab.train(*FROM_FILE, "--optimizer", "sgd", "--lr", rate, model=model)["loss"]
    first, stepped = lab.weights("still"), lab.weights()
    return loss, {name: (first[name] - stepped[name]) / rate for name in first if "mov" not in name}


def worst_error(gradients, expected):
    assert gradients.keys() == expected.keys()
    norm = np.linalg.norm
    return max(norm(gradients[name] - values) / norm(values) for name, values in expected.items())


@pytest.mark.parametrize("depth", [18, 50])
def test_a_preset_gives_pytorch_s_outputs_and_gradients(lab, torch, depth):
    network, x, y = start_from_torchvision(lab, torch, depth)
    loss, gradients = weir_gradients(lab, f"resnet{depth}")
    shares = lab.predict("data", "--proba", run="still").iloc[:, -images.CLASSES :]
    np.testing.assert_allclose(shares, network.double().eval()(x).softmax(1).detach(), atol=1e-5)
    exact_loss, exact = torch_gradients(torch, network, x, y)
    assert loss == pytest.approx(exact_loss, rel=1e-5)
    # In float32 a few ReLUs fall on the other side of zero, so PyTorch's own is the yardstick.
    _, rounded = torch_gradients(torch, network, x.float(), y)
    assert worst_error(gradients, exact) < max(1e-4, 3 * worst_error(rounded, exact))


def spelt_out(layers):
    """The --model that a dry run's list of layers stands for."""
    words, inside = [], False
    for line in (layer["layer"] for layer in layers if not layer["layer"].startswith("  short")):
        words += ["residual("] * (line.startswith(" ") and not inside)
        words.append(line.replace("add the shortcut", ")"))
        inside = line.startswith(" ")
    return ",".join(words)


@pytest.mark.parametrize("depth", [18, 50])
def test_without_its_kinks_a_preset_s_gradients_agree_closely(lab, torch, depth):
    network, x, y = start_from_torchvision(lab, torch, depth)
    network.maxpool = torch.nn.AvgPool2d(3, 2, 1, count_include_pad=False)
    for module in list(network.modules()):
        if hasattr(module, "relu"):
            module.relu = torch.nn.GELU()
        if isinstance(module, torch.nn.BatchNorm2d):
            module.eps = 1e-3
    model = spelt_out(lab.train("--dry-run", model=f"resnet{depth}")["layers"])
    model = model.replace("relu", "gelu").replace("maxpool", "avgpool")
    # Keras' batch norm takes the batch's statistics even under --init, as PyTorch's does here.
    _, gradients = weir_gradients(lab, model.replace(":torch", ":keras"))
    assert worst_error(gradients, torch_gradients(torch, network.train(), x, y)[1]) < 1e-4
