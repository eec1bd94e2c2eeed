"""What calls add to a process. Each is measured in one of its own."""

import json
import os
import subprocess
import sys

import pytest
from conftest import PACKAGES

pytestmark = pytest.mark.memory
MIB = 1 << 20

PROGRAM = r"""
import gc, json, re, sys
import numpy as np
import weir

assert "keras" not in sys.modules
fit = weir.keras.fit
import keras
from keras.layers import BatchNormalization, Dense, Dropout


def status(name):
    return 1024 * int(re.search(rf"{name}:\s+(\d+)", open("/proc/self/status").read())[1])


def build(inputs=8):
    model = keras.Sequential([
        keras.Input((inputs,)), Dense(128, "relu"), BatchNormalization(), Dropout(0.2),
        Dense(64, "relu"), BatchNormalization(), Dropout(0.2), Dense(32, "relu"), Dense(1)])
    model.compile("adam", "mse", metrics=["mae"])
    return model


def call():
    stop = keras.callbacks.EarlyStopping(patience=10, restore_best_weights=True)
    fit(build(), x, x[:, 0], epochs=2, validation_split=0.1, callbacks=[stop], verbose=0)


def build_recurrent():
    layers = keras.layers
    model = keras.Sequential([
        keras.Input((None, 8)), layers.Bidirectional(layers.LSTM(16, return_sequences=True)),
        layers.LSTM(16, dropout=0.1), Dense(1)])
    model.compile("adam", "mse")
    return model


def call_recurrent():
    batches = ((x.reshape(-1, steps, 8)[:8], x[:8, 0]) for steps in (5, 20, 10))
    fit(recurrent, batches, verbose=0)


def growth(action, times):
    gc.collect()
    before = status("VmRSS")
    for _ in range(times):
        action()
        gc.collect()
    return status("VmRSS") - before


def peak_in_least_mem(x):
    model, y = build(x.shape[1]), np.ones(len(x))
    try:
        fit(model, x, y, verbose=0, mem="1K")
    except weir.BudgetError as error:
        mem = re.search(r'mem="(\d+)M"', str(error))[1]
    open("/proc/self/clear_refs", "w").write("5")
    before = status("VmRSS")
    fit(model, x, y, verbose=0, mem=f"{mem}M")
    return status("VmHWM") - before, int(mem) << 20


x = np.random.default_rng(0).normal(size=(200, 8))
gc.freeze()
growth(call, 10)
found = {"building": growth(build, 60), "calls": growth(call, 60)}
recurrent = build_recurrent()
growth(call_recurrent, 10)
found["recurrent"] = growth(call_recurrent, 30)
np.ones((20000, 512)).tofile("rows.bin")
found["memmap"] = peak_in_least_mem(np.memmap("rows.bin", float, "r", shape=(20000, 512)))
found["float64"] = peak_in_least_mem(np.fromfile("rows.bin").reshape(512, 20000).T)
print(json.dumps(found))
"""


def test_calls_add_nothing_and_stay_in_their_budget():
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM],
        env=os.environ | {"PYTHONPATH": str(PACKAGES)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert found["calls"] <= max(found["building"], 0) + MIB, found
    assert found["recurrent"] <= MIB, found
    for peak_bytes, budget_bytes in found["memmap"], found["float64"]:  # Of 78 MiB each.
        assert peak_bytes <= budget_bytes <= 24 * MIB, found
