"""Padded sequences, and --model in PyTorch for one row at a time, at that row's own length."""

from collections import Counter

import numpy as np
import pytest
from safetensors.numpy import load_file

import weir

ROWS, LONGEST = 24, 12
ALL_ROWS_AT_ONCE = {"epochs": 1, "val": 0, "batch": ROWS, "optimizer": "sgd", "quiet": True}


def rows_of(kind, seed=0):
    """Rows of 7 to LONGEST steps. No signal has a 0, and no token is 0."""
    random = np.random.default_rng(seed)
    lengths = [LONGEST, *random.integers(7, LONGEST + 1, ROWS - 1)]
    if kind == "tokens":
        return [random.integers(1, 9, length) for length in lengths]
    signals = [random.uniform(-1, 1, (length, 3)) * [1, 30, 0.1] + [5, -9, 1] for length in lengths]
    return [(x if kind == "signal" else x[:, 0]).astype(np.float32) for x in signals]


def padded(rows, value=0, steps=LONGEST + 3, before=False):
    array = np.full((len(rows), steps, *rows[0].shape[1:]), value, np.result_type(rows[0], value))
    for to, row in zip(array, rows, strict=True):
        to[slice(steps - len(row), None) if before else slice(len(row))] = row
    return array


def standardised(rows):
    steps = np.concatenate(rows).astype(np.float64)
    return [((row - steps.mean(0)) / steps.std(0)).reshape(len(row), -1) for row in rows]


def weights_of(run):
    return load_file(run.path / "model.safetensors")


class Reference:
    """A model without brackets, in float64. Its `dense` layers work along the last axis."""

    def __init__(self, model, run):
        self.torch = pytest.importorskip("torch")
        self.layers = [layer.split(":") for layer in model.split(",")]
        self.weights = {
            name: self.torch.tensor(values, dtype=self.torch.float64, requires_grad=True)
            for name, values in weights_of(run).items()
        }

    def __call__(self, rows):
        rows, counts = [self.torch.tensor(row) for row in rows], Counter()
        for kind, *words in self.layers:
            counts[kind] += 1
            prefix = f"{kind}_{counts[kind]}."
            own = {k.removeprefix(prefix): w for k, w in self.weights.items() if prefix in k}
            if kind == "batchnorm":
                self.statistics = self.torch.var_mean(self.torch.cat(rows), 0, correction=0)
            rows = [self.apply(kind, words, own, x) for x in rows]
        return rows

    def apply(self, kind, words, own, x):
        functional = self.torch.nn.functional
        if kind == "embedding":
            return own["embeddings"][x]
        if kind == "dense":
            return x @ own["kernel"] + own["bias"]
        if kind == "batchnorm":
            variance, mean = self.statistics
            return (x - mean) / (variance + 1e-3).sqrt() * own["gamma"] + own["beta"]
        if kind == "lstm":
            return self.lstm(own, x, "sequences" in words)
        if kind.startswith("global"):
            return x.mean(0) if kind == "globalavgpool" else x.amax(0)
        if kind in ("sequence", "masking"):
            return x
        if kind not in ("conv", "maxpool", "avgpool"):
            return getattr(self.torch, kind)(x)
        named = {k: int(v) for k, _, v in (word.partition("=") for word in words) if v}
        size, dilation = int(words[kind == "conv"]), named.get("dilation", 1)
        stride = named.get("stride", 1 if kind == "conv" else size)
        reach = (size - 1) * dilation
        pad = reach // 2 if "same" in words else named.get("pad", 0)
        x = functional.pad(x.T, (reach * ("causal" in words), 0))[None]
        if kind == "conv":
            kernel = own["kernel"].permute(2, 1, 0)
            return functional.conv1d(x, kernel, own["bias"], stride, pad, dilation)[0].T
        if kind == "maxpool":
            return functional.max_pool1d(x, size, stride, pad)[0].T
        return functional.avg_pool1d(x, size, stride, pad, count_include_pad=False)[0].T

    def lstm(self, own, x, sequences):
        h = c = x.new_zeros(len(own["recurrent_kernel"]))
        steps = []
        for step in x:
            i, f, g, o = (step @ own["kernel"] + h @ own["recurrent_kernel"] + own["bias"]).chunk(4)
            c = f.sigmoid() * c + i.sigmoid() * g.tanh()
            h = o.sigmoid() * c.tanh()
            steps.append(h)
        return self.torch.stack(steps) if sequences else h


def check_one_step(data, model, fed, loss_of, spelt_out=None, **flags):
    """Holds the loss and one step of SGD against the reference on the rows `fed`. Returns the run
    before that step, and the reference's outputs."""
    start = weir.train(data, model=model, lr=0, out="start", **ALL_ROWS_AT_ONCE, **flags)
    moved = weir.train(data, model=model, lr=0.5, out="moved", **ALL_ROWS_AT_ONCE, **flags)
    reference = Reference(spelt_out or model, start)
    outputs = reference(fed)
    loss = loss_of(reference.torch, outputs)
    loss.backward()
    assert moved.history["loss"][0] == pytest.approx(loss.item(), rel=1e-5)
    for name, values in weights_of(moved).items():
        weight = reference.weights[name]
        if "moving" in name:
            expected = reference.statistics["mean" in name]
        else:
            expected = weight - 0.5 * weight.grad
        np.testing.assert_allclose(values, expected.detach(), 1e-4, 2e-6, err_msg=name)
    return start, [each.detach() for each in outputs]


def onnx_outputs(run, x):
    onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    about = run.export("model.onnx", quiet=True)
    onnx.checker.check_model("model.onnx", full_check=True)
    (given,) = about["inputs"]
    feeds = {given["name"]: x.astype(given["type"]).reshape(-1, *given["shape"][1:])}
    (y,) = onnxruntime.InferenceSession("model.onnx").run(None, feeds)
    assert list(y.shape[1:]) == about["output"]["shape"][1:]
    return y


def keras_outputs(keras, run, x):
    about = run.export("model.keras", quiet=True)
    (given,) = about["inputs"]
    x = x.astype(given["type"]).reshape(-1, *given["shape"][1:])
    y = keras.saving.load_model("model.keras").predict_on_batch(x)
    assert list(y.shape[1:]) == about["output"]["shape"][1:]
    return y
