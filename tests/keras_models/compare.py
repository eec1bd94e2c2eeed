"""Holds weir.keras to Keras' own methods, from the same weights and batches.

from keras_models.compare import trains_like_keras

def test_a_dense_stack(keras):  # The fixture imports Keras, so no test file does.
    layers = keras.layers
    trains_like_keras(
        lambda: keras.Sequential([keras.Input((4,)), layers.Dense(3, "tanh"), layers.Dense(2)]),
        tight=True,  # Also in the least `mem` that weir accepts.
        double=True,  # Also on the double of CUDA: build weir_cuda_on_double first.
    )
"""

import bisect
import ctypes
import json
import os
import sys
import traceback
from unittest import mock

import numpy as np
from conftest import PROGRAM

import weir
from weir import _native

WEIGHT_TOLERANCE, LOSS_TOLERANCE = 0.005, 0.001


def random_like(tensors, rows, draw):
    """Normal values, or 0 and 1 for a tensor of integers, in the tensors' structure."""
    import keras

    def one(tensor):
        shape = (rows, *tensor.shape[1:])
        if "float" in tensor.dtype:
            return draw.normal(size=shape).astype(np.float32)
        return draw.integers(0, 2, shape).astype(tensor.dtype)

    return keras.tree.map_structure(one, tensors)


def data_for(model, rows=10):
    graph, draw = getattr(model, "_functional", None) or model, np.random.default_rng(0)
    return random_like(graph.input, rows, draw), random_like(graph.output, rows, draw)


def on_the_double(check):
    """Calls `check()`, in which device="cuda" is the double. That is done in a fork, since the
    double would stay this process's driver. Of Keras' back ends only PyTorch survives a fork."""
    import keras

    if keras.backend.backend() != "torch":
        return
    failure, report = os.pipe()
    if (child := os.fork()) == 0:
        try:
            sys.modules["torch"].set_num_threads(1)
            folder = PROGRAM.parents[1] / "double"
            for name in "libcuda.so.1", "weir_cuda.so", "weir_cudnn.so":
                ctypes.CDLL(str(folder / name), os.RTLD_DEEPBIND)  # PyTorch has the real CUDA.
            os.environ["WEIR_CUDA_MODULE"] = str(folder / "weir_cuda.so")
            check()
        except BaseException:
            os.write(report, traceback.format_exc().encode())
        finally:
            os._exit(0)
    os.close(report)
    with open(failure) as stream:
        message = stream.read()
    assert os.waitpid(child, 0)[1] == 0 and not message, f"on the double of CUDA: {message}"


def least_budget(call, request):
    """The fewest bytes in which the library opens the request, and whether it then slices batches.
    A refusal offers a little more, in which a tiny model would need no economy."""

    def summary(budget_bytes):
        settings = (*call[0], ("context", "mem", b"%d" % budget_bytes))
        try:
            return json.loads(_native.keras_open((settings, *call[1:]), request)[1])
        except weir.BudgetError:
            return None

    ample_bytes = summary(1 << 40)["plan"]["host_bytes"]
    least_bytes = bisect.bisect_left(
        range(ample_bytes), True, 1 << 20, key=lambda n: bool(summary(n))
    )
    least = summary(least_bytes)
    return least_bytes, least["slice_rows"] < least["batch"]


def assert_same_change(model, start, expected):
    """Each variable's change is within the tolerance of Keras', in length. Rounding alone moves a
    variable that has no gradient, such as a bias before batch norm, so that much is allowed."""
    changes = [wanted - first for wanted, first in zip(expected, start, strict=True)]
    largest = max((np.sqrt(np.mean(change**2.0)) for change in changes), default=0)
    for variable, wanted, change in zip(model.weights, expected, changes, strict=True):
        error = np.linalg.norm(variable.numpy() - wanted)
        rounding = 1e-7 * np.linalg.norm(wanted) + 1e-5 * largest * np.sqrt(change.size)
        assert error <= WEIGHT_TOLERANCE * np.linalg.norm(change) + rounding, (
            f"{variable.path} is off by {error:.3g} in a change of {np.linalg.norm(change):.3g}"
        )


def assert_same_logs(logs, expected):
    assert list(logs) == list(expected)
    for key, wanted in expected.items():
        np.testing.assert_allclose(logs[key], wanted, rtol=LOSS_TOLERANCE, atol=1e-6, err_msg=key)


def assert_same_outputs(outputs, expected):
    import keras

    keras.tree.assert_same_structure(outputs, expected)
    for got, wanted in zip(*map(keras.tree.flatten, (outputs, expected)), strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5 * np.abs(wanted).max() + 1e-7)


def trains_like_keras(build, x=None, y=None, *, rows=10, tight=False, double=False, **arguments):
    """`build()` makes a new model each time. If that is not compiled, it gets SGD and "mse".

    `x` and `y` default to `rows` random rows. `arguments` go to both `fit`s, which by default take
    two epochs of batches of 4, in order. The histories, the weights' changes and the predictions
    must agree. With `tight`, weir trains again in the least memory that it accepts, and must give
    the same bits, unless it then slices its batches, which reorders the sums. `tight="sliced"`
    insists that it does. With `double`, it trains again on the double of CUDA.

    Returns weir's model and Keras', both trained.
    """
    import keras

    def fresh(weights=None):
        keras.backend.clear_session(free_memory=False)  # So that layers get the same names.
        keras.utils.set_random_seed(0)
        model = build()
        if not model.compiled:
            outputs = getattr(model, "_functional", None) or model
            losses = keras.tree.map_structure(lambda _: "mse", outputs.output)
            model.compile(keras.optimizers.SGD(0.05), losses if len(model.outputs) > 1 else "mse")
        if weights is not None:
            model.set_weights(weights)
        return model

    reference = fresh()
    if x is None or y is None:
        drawn = data_for(reference, rows if x is None else len(keras.tree.flatten(x)[0]))
        x, y = drawn[0] if x is None else x, drawn[1] if y is None else y
    arguments = {"batch_size": 4, "epochs": 2, "shuffle": False, "verbose": 0} | arguments
    start = reference.get_weights()
    history = reference.fit(x, y, **arguments).history
    end = reference.get_weights()
    predictions = reference.predict(x, batch_size=1024, verbose=0)

    def check(**keywords):
        model = fresh(start)
        assert_same_logs(weir.keras.fit(model, x, y, **arguments, **keywords).history, history)
        assert_same_change(model, start, end)
        assert_same_outputs(weir.keras.predict(reference, x, verbose=0, **keywords), predictions)
        return model

    with mock.patch.object(_native, "keras_open", wraps=_native.keras_open) as opened:
        model = check(device="cpu")
    if tight:
        least_bytes, is_sliced = least_budget(*opened.call_args_list[0].args)
        assert is_sliced or tight != "sliced"
        frugal = fresh(start)
        fit = weir.keras.fit(frugal, x, y, **arguments, device="cpu", mem=least_bytes)
        assert_same_logs(fit.history, history)
        assert_same_change(frugal, start, end)
        for got, wanted in () if is_sliced else zip(frugal.weights, model.weights, strict=True):
            np.testing.assert_array_equal(got.numpy(), wanted.numpy(), err_msg=got.path)
    if double:
        on_the_double(lambda: check(device="cuda"))
    return model, reference
