"""A --model in PyTorch and float64, to hold weir's predictions and gradients against.

Values have their channels last and tensors have weir's names and layouts, so a layer is one row of
LAYERS. An activation that torch.nn.functional has under weir's name needs no row.
"""

from collections import Counter
from functools import partial

import numpy as np
import pytest

from pipeline import reference, windows

torch = pytest.importorskip("torch")
F = torch.nn.functional


def slide(kind, x, argument, function, fill=0.0):
    """Pads `x`, and calls `function(padded, side, stride)` with the channels first."""
    window = windows.parse(kind, argument)
    margins = *window.padding(x.shape[2]), *window.padding(x.shape[1])
    padded = F.pad(x.permute(0, 3, 1, 2), margins, value=fill)
    return function(padded, window.side, window.stride).permute(0, 2, 3, 1)


def dense(x, argument, tensors):
    return (x if "pointwise" in argument else x.flatten(1)) @ tensors["kernel"] + tensors["bias"]


def conv(x, argument, tensors):
    kernel, bias = tensors["kernel"].permute(3, 2, 0, 1).contiguous(), tensors.get("bias")
    return slide("conv", x, argument, lambda x, _, stride: F.conv2d(x, kernel, bias, stride))


def avgpool(x, argument, _):
    """Padding does not count."""
    inside = torch.ones_like(x)
    return torch.div(*(slide("avgpool", part, argument, F.avg_pool2d) for part in (x, inside)))


def batchnorm(x, argument, tensors):
    """By the batch's statistics where gradients are taken, and otherwise by the running ones."""
    training = torch.is_grad_enabled()
    running = (None, None) if training else (tensors["moving_mean"], tensors["moving_variance"])
    epsilon = 1e-5 if argument == "torch" else 1e-3
    flat = x.reshape(-1, x.shape[-1])
    y = F.batch_norm(flat, *running, tensors["gamma"], tensors["beta"], training, eps=epsilon)
    return y.reshape(x.shape)


def layernorm(x, argument, tensors):
    epsilon = float(argument.removeprefix("epsilon=") or 1e-3)
    return F.layer_norm(x, x.shape[-1:], tensors["gamma"], tensors["beta"], epsilon)


def project(x, tensors, name):
    return x @ tensors[f"{name}.kernel"] + tensors[f"{name}.bias"]


def attention(x, argument, tensors):
    heads, *others = argument.split(":")
    q, k, v = (
        project(x, tensors, name).unflatten(-1, (int(heads), -1)).transpose(1, 2)
        for name in ("query", "key", "value")
    )
    lead = torch.arange(x.shape[1]) - torch.arange(x.shape[1])[:, None]
    window = next((int(word[7:]) for word in others if word.startswith("window=")), x.shape[1])
    seen = (lead.abs() < window) & ((lead <= 0) | ("causal" not in others))
    y = F.scaled_dot_product_attention(q, k, v, seen)
    return project(y.transpose(1, 2).flatten(2), tensors, "output")


def transformer(x, argument, tensors):
    def norm(x, name):
        return layernorm(x, "", {part: tensors[f"{name}.{part}"] for part in ("gamma", "beta")})

    x = x + attention(norm(x, "norm_1"), argument, tensors)
    return x + project(F.gelu(project(norm(x, "norm_2"), tensors, "hidden")), tensors, "back")


def positions(x, argument, tensors):
    if not argument:
        return x + tensors["embeddings"]
    steps, width = x.shape[1:]
    angles = np.arange(steps)[:, None] * 1e4 ** (-np.arange(0, width, 2) / width)
    return x + torch.tensor(np.stack([np.sin(angles), np.cos(angles)], 2).reshape(steps, -1))


LAYERS = {  # Each takes the input, the text after the first colon, and its own tensors.
    "attention": attention,
    "avgpool": avgpool,
    "batchnorm": batchnorm,
    "conv": conv,
    "dense": dense,
    "embedding": lambda x, _, tensors: F.embedding(x, tensors["embeddings"]),
    "flatten": lambda x, *_: x.flatten(1),
    "gelutanh": lambda x, *_: F.gelu(x, approximate="tanh"),
    "globalavgpool": lambda x, *_: x.mean((1, 2)),
    "hardsilu": lambda x, *_: F.hardswish(x),
    "layernorm": layernorm,
    "leakyrelu": lambda x, *_: F.leaky_relu(x, 0.3),
    "maxpool": lambda x, argument, _: slide("maxpool", x, argument, F.max_pool2d, -np.inf),
    "positions": positions,
    "softmax": lambda x, *_: x.softmax(-1),
    "transformer": transformer,
}


class Layers:
    """Applies layers that are written as in --model. Each takes the next tensors of its kind."""

    def __init__(self, tensors):
        self.tensors, self.seen = tensors, Counter()

    def __call__(self, model, x):
        return self.chain(reference.nested_layers(model), x)

    def chain(self, layers, x):
        for layer in layers:
            x = self.residual(layer, x) if isinstance(layer, list) else self.apply(*layer, x)
        return x

    def residual(self, body, x):
        y = self.chain(body, x)
        return y + self.chain(reference.shortcut_layers(body, x, y), x)

    def apply(self, kind, argument, x):
        if kind not in LAYERS:
            return getattr(F, kind)(x)
        self.seen[kind] += 1
        stem = f"{kind}_{self.seen[kind]}"
        names = [name for name in self.tensors if name.startswith((f"{stem}.", f"{stem}_"))]
        own = {name[len(stem) + 1 :]: self.tensors[name] for name in names}
        return LAYERS[kind](x, argument, own)


def check(lab, model, x, y, forward=None):
    """Compares the gradients and predictions of `model` on the dataset "data", as one batch.
    `x` is its inputs as prepared, and `y` its one-hot classes.

    A model that is not a chain brings its own `forward(layers, x)`, where `layers` is a Layers.
    """
    forward = forward or (lambda layers, x: layers(model, x))
    x, y = torch.tensor(x), torch.tensor(y)
    step = partial(lab.train, "--val", 0, "--batch", len(y), "--optimizer", "sgd", model=model)

    def tensors_of(weights):
        return {name: torch.tensor(values).double() for name, values in weights.items()}

    first = reference.first_weights(lab, model, "--val", 0)
    rate = 1024  # So that one step dwarfs the weights' own rounding.
    result, stepped = step("--epochs", 1, "--lr", rate, out="stepped"), lab.weights("stepped")
    tensors = tensors_of(first)
    trained = {name: t.requires_grad_() for name, t in tensors.items() if "moving" not in name}
    loss = F.cross_entropy(forward(Layers(tensors), x), y)
    loss.backward()
    np.testing.assert_allclose(result["loss"], loss.item(), 1e-5)
    for tensor in trained.values():
        if tensor.grad is None:  # A fixed table.
            tensor.grad = torch.zeros_like(tensor)
    largest = max(float(tensor.grad.abs().max()) for tensor in trained.values())
    for name, tensor in trained.items():
        gradient = (first[name] - stepped[name]) / rate
        np.testing.assert_allclose(gradient, tensor.grad, 1e-4, 2e-6 * largest, err_msg=name)

    # After a few steps no bias is still 0 and no scale 1, either of which could hide a fault.
    step("--epochs", 3, "--lr", 0.02)
    with torch.no_grad():
        expected = forward(Layers(tensors_of(lab.weights())), x).softmax(1)
    shares = lab.predict("data", "--proba").iloc[:, -y.shape[1] :]
    np.testing.assert_allclose(shares, expected, atol=1e-5)
