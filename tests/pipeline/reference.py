"""Training in float64 NumPy, written from Keras' formulas, to hold whole runs against."""

import math
import re
from collections import Counter
from functools import reduce

import h5py
import numpy as np
import pandas as pd

from pipeline import streams, windows

normal_cdf = np.vectorize(lambda x: (1 + math.erf(x / math.sqrt(2))) / 2)
ACTIVATIONS = {  # The function and its slope.
    "relu": (lambda x: np.maximum(x, 0), lambda x: x > 0),
    "leakyrelu": (lambda x: np.where(x > 0, x, 0.3 * x), lambda x: np.where(x > 0, 1, 0.3)),
    "tanh": (np.tanh, lambda x: np.cosh(x) ** -2),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), lambda x: np.cosh(x / 2) ** -2 / 4),
    "gelu": (
        lambda x: x * normal_cdf(x),
        lambda x: normal_cdf(x) + x * np.exp(-x * x / 2) / math.sqrt(2 * math.pi),
    ),
}


def scaled(column, fitted):
    """For a column whose `fitted` rows have no outliers: standardised, and smoothly clipped from
    one standard deviation beyond their range."""
    mean, std = np.nanmean(fitted), np.nanstd(fitted)
    bounded = np.clip(column, np.nanmin(fitted) - std, np.nanmax(fitted) + std)
    excess = (column - bounded) / std
    clipped = (bounded - mean) / std + np.sign(excess) * 2 * (1 - (1 + 2 * abs(excess)) ** -0.25)
    return np.nan_to_num(clipped)


def prepare(table, target, train_rows):
    """Inputs and targets, scaled by the first `train_rows` rows."""
    features, y = table.drop(columns=target), table[target]
    numbers = features.select_dtypes(np.float64)
    x = [
        scaled(column, column[:train_rows]) if name in numbers else pd.get_dummies(column)
        for name, column in features.items()
    ]
    gaps = [column.isna() for _, column in numbers.items() if column.hasnans]
    x += [missing * missing[:train_rows].any() for missing in gaps]
    if y.dtype == np.float64:
        y = pd.DataFrame((y - y[:train_rows].mean()) / y[:train_rows].std(ddof=0))
    else:
        y = pd.get_dummies(y)
    return np.column_stack(x).astype(np.float64), y.to_numpy(np.float64)


def stored_rows(dataset):
    with h5py.File(dataset / "shard-00000.h5") as shard:
        rows, chunk_rows = len(shard["x"]), shard["x"].chunks[0]
    return -(-rows // chunk_rows) * chunk_rows


def first_weights(lab, model, *flags):
    """A run's weights before its first step, which a rate of 0 leaves as they are."""
    lab.train("--lr", 0, "--epochs", 1, *flags, model=model, out="untrained")
    weights = lab.weights("untrained")
    for name, values in weights.items():
        if "moving" in name:
            weights[name] = np.full_like(values, name.endswith("variance"))
    return weights


def named_layers(model):
    """(kind, argument, the prefix of its tensors) for each layer."""
    seen = Counter()
    for layer in model.split(","):
        kind, _, argument = layer.partition(":")
        seen[kind] += 1
        yield kind, argument, f"{kind}_{seen[kind]}."


def nested_layers(model):
    """The layers as (kind, argument), with a list for each residual's."""
    open_lists = [[]]
    for word in re.findall(r"residual\(|\)|[^,()]+", model):
        if word == "residual(":
            open_lists.append([])
        else:
            layer = open_lists.pop() if word == ")" else word.partition(":")[::2]
            open_lists[-1].append(layer)
    return open_lists[0]


def main_path(layers):
    for layer in layers:
        yield from main_path(layer) if isinstance(layer, list) else [layer]


def shortcut_layers(body, x, y):
    """Nothing where the shape stays; otherwise a projection, normalised if the body is."""
    sliding = [layer for layer in main_path(body) if layer[0] in ("conv", "maxpool", "avgpool")]
    stride = math.prod(windows.parse(*layer).stride for layer in sliding)
    if x.shape == y.shape and stride == 1:
        return []
    norms = [layer for layer in main_path(body) if layer[0] == "batchnorm"]
    return [("dense", "") if y.ndim == 2 else ("conv", f":1:stride={stride}"), *norms[-1:]]


class Network:
    def __init__(self, model, weights, seed):
        self.layers = nested_layers(model)
        self.weights = {name: values.astype(np.float64) for name, values in weights.items()}
        self.seed = seed
        self.gradients = {}
        self.batch = math.inf  # The rows of a whole one.
        self.least_rows = 2  # That batch norm takes statistics from; more if it sees vectors.
        self.fixed = False  # Whether it keeps its statistics.

    def dense(self, x, name):
        kernel, flat = self.weights[name + "kernel"], x.reshape(len(x), -1)

        def backward(dy):
            self.gradients |= {name + "kernel": flat.T @ dy, name + "bias": dy.sum(0)}
            return (dy @ kernel.T).reshape(x.shape)

        return flat @ kernel + self.weights[name + "bias"], backward

    def conv(self, x, name, argument):
        kernel = self.weights[name + "kernel"]
        cells, scatter = windows.gather(x, windows.parse("conv", argument), padding=0)

        def backward(dy):
            dkernel = np.einsum("nhwcij,nhwf->ijcf", cells, dy, optimize=True)
            self.gradients[name + "kernel"] = dkernel
            if name + "bias" in self.weights:
                self.gradients[name + "bias"] = dy.sum((0, 1, 2))
            return scatter(np.einsum("nhwf,ijcf->nhwcij", dy, kernel, optimize=True))

        y = np.einsum("nhwcij,ijcf->nhwf", cells, kernel, optimize=True)
        return y + self.weights.get(name + "bias", 0), backward

    def batchnorm(self, x, name, argument, step, rows):
        """`x` has a row for each pixel of the batch's `rows`."""
        novelty, epsilon = (0.1, 1e-5) if argument == "torch" else (0.01, 1e-3)
        weights = self.weights
        mean, variance = weights[name + "moving_mean"], weights[name + "moving_variance"]
        enough = argument == "keras" or rows >= min(self.batch, self.least_rows)
        takes = step is not None and not self.fixed and enough
        if takes:
            if argument != "keras":  # The running statistics warm up.
                past, share = min((step - 1) / 20, 1 / novelty - 1), rows / self.batch
                novelty = share / (past + share)
            mean += novelty * (x.mean(0) - mean)
            variance += novelty * (x.var(0) - variance)
            mean, variance = x.mean(0), x.var(0)
        std = np.sqrt(variance + epsilon)
        normal = (x - mean) / std

        def backward(dy):
            self.gradients |= {name + "gamma": (dy * normal).sum(0), name + "beta": dy.sum(0)}
            centred = dy - dy.mean(0) - normal * (dy * normal).mean(0) if takes else dy
            return weights[name + "gamma"] / std * centred

        return normal * weights[name + "gamma"] + weights[name + "beta"], backward

    def residual(self, x, body, step):
        y, back_through_body = self.chain(x, body, step)
        shortcut, back_through_shortcut = self.chain(x, shortcut_layers(body, x, y), step)
        self.seen["add"] += 1
        return y + shortcut, lambda dy: back_through_body(dy) + back_through_shortcut(dy)

    def layer(self, x, layer, step):
        if isinstance(layer, list):
            return self.residual(x, layer, step)
        (kind, argument), number = layer, self.seen.total()
        self.seen[kind] += 1
        name = f"{kind}_{self.seen[kind]}."
        if kind == "dense":
            return self.dense(x, name)
        if kind == "batchnorm":
            self.least_rows = max(self.least_rows, 8 if x.ndim == 2 else 2)
            y, backward = self.batchnorm(x.reshape(-1, x.shape[-1]), name, argument, step, len(x))
            return y.reshape(x.shape), lambda dy: backward(dy.reshape(y.shape)).reshape(x.shape)
        if kind == "conv":
            return self.conv(x, name, argument)
        if kind.endswith("pool"):
            return windows.pool(x, kind, argument)
        if kind in ACTIVATIONS:
            function, slope = ACTIVATIONS[kind]
            return function(x), lambda dy: dy * slope(x)
        factor = 1
        if kind == "dropout" and step is not None:
            rate = float(argument)
            factor = streams.dropout_mask(self.seed, step, number, x.shape, rate) / (1 - rate)
        y = (x * factor).reshape(len(x), -1) if kind == "flatten" else x * factor
        return y, lambda dy: dy.reshape(x.shape) * factor

    def chain(self, x, layers, step):
        backwards = []
        for layer in layers:
            x, backward = self.layer(x, layer, step)
            backwards.append(backward)
        return x, lambda dy: reduce(lambda dy, backward: backward(dy), backwards[::-1], dy)

    def __call__(self, x, step=None):
        self.seen = Counter()
        y, self.backward = self.chain(x, self.layers, step)
        return y


def softmax(logits):
    exponentials = np.exp(logits - logits.max(1, keepdims=True))
    return exponentials / exponentials.sum(1, keepdims=True)


def row_losses(loss, outputs, y):
    """Each row's loss, and its gradient."""
    if loss == "crossentropy":
        return -np.log((softmax(outputs) * y).sum(1)), softmax(outputs) - y
    error = outputs - y
    value, slope = {
        "mse": (error**2, 2 * error),
        "mae": (abs(error), np.sign(error)),
        "huber": (np.where(abs(error) < 1, error**2 / 2, abs(error) - 0.5), error.clip(-1, 1)),
    }[loss]
    return value.mean(1), slope / y.shape[1]


def change(optimizer, gradient, first, second, rate, momentum, step):
    """What is added to the weights. The two moments are updated in place."""
    if optimizer == "sgd":
        first[:] = momentum * first - rate * gradient
        return first
    if optimizer == "rmsprop":
        first += 0.1 * (gradient**2 - first)
        second[:] = momentum * second - rate * gradient / np.sqrt(first + 1e-7)
        return second
    if optimizer == "adadelta":
        first += 0.05 * (gradient**2 - first)
        delta = -gradient * np.sqrt(second + 1e-7) / np.sqrt(first + 1e-7)
        second += 0.05 * (delta**2 - second)
        return rate * delta
    first += 0.1 * (gradient - first)
    second += 0.001 * (gradient**2 - second)
    return -rate * math.sqrt(1 - 0.999**step) / (1 - 0.9**step) * first / (np.sqrt(second) + 1e-7)


def fit(network, x, y, epochs, flags, row_weights):
    """`epochs` lists each epoch's batches. Yields each epoch's mean loss."""
    moments = {name: np.zeros((2, *values.shape)) for name, values in network.weights.items()}
    network.batch = len(epochs[0][0])
    step, steps = 0, sum(map(len, epochs))
    for batches in epochs:
        total = 0
        for rows in batches:
            rate = flags["lr"]
            if flags.get("schedule") == "cosine":
                rate *= (1 + math.cos(math.pi * step / steps)) / 2
            step += 1
            losses, slopes = row_losses(flags["loss"], network(x[rows], step), y[rows])
            total += losses @ row_weights[rows]
            network.backward(slopes * row_weights[rows, None] / len(rows))
            for name, gradient in network.gradients.items():
                network.weights[name] *= 1 - rate * flags.get("weight-decay", 0)
                network.weights[name] += change(
                    flags["optimizer"],
                    gradient,
                    *moments[name],
                    rate,
                    flags.get("momentum", 0),
                    step,
                )
        yield total / sum(map(len, batches))
