"""Tables to train on, and the command bound to the device under test."""

import os
import shutil
import subprocess
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file


def make_table(rows, seed=0):
    """Numbers on several scales, gaps and a category, with three targets that depend on them."""
    random = np.random.default_rng(seed)
    a, b, c = random.normal(size=(3, rows))
    colour = random.choice(["red", "green", "blue"], rows)
    signal = a - b * c + (colour == "red") + 0.3 * random.normal(size=rows)
    table = pd.DataFrame({"a": a, "b": 1000 + 50 * b, "colour": colour, "c": c / 100})
    table.loc[random.random(rows) < 0.05, "a"] = np.nan
    table["price"] = 5000 + 700 * signal
    table["size"] = np.select([signal < -0.5, signal < 1.5], ["small", "medium"], "large")
    table["sold"] = np.where(signal > 1, "yes", "no")
    numbers = table.select_dtypes("number").columns
    table[numbers] = table[numbers].astype(np.float32).astype(np.float64)
    return table


def read_scores(path):
    """To the last bit, which pandas' own parser need not give."""
    exact = dict.fromkeys(["lr", "val_loss", "val_accuracy"], lambda cell: float(cell or "nan"))
    return pd.read_csv(path, converters=exact)


@dataclass
class Lab:
    weir: object
    device: str = os.environ.get("WEIR_TEST_DEVICE", "cpu")

    @property
    def folder(self):
        return self.weir.folder

    def table(self, target, rows=300, seed=0, name="data", change=lambda table: table):
        """Writes NAME.csv and ingests it as NAME."""
        others = {"price", "size", "sold"} - {target}
        table = change(make_table(rows, seed).drop(columns=sorted(others)))
        table.to_csv(self.folder / f"{name}.csv", index=False)
        self.weir("ingest", f"{name}.csv", "--target", target, "-o", name, "--overwrite")
        return table

    def ingest(self, table, *flags, name="data"):
        table.to_csv(self.folder / f"{name}.csv", index=False)
        return self.weir.json("ingest", f"{name}.csv", *flags, "-o", name, "--overwrite")

    def arguments(self, *flags, model="dense:16,relu,dense", data="data", out="run"):
        named = ("--model", model) if model is not None else ()
        return ("train", data, *named, "-o", out, "--device", self.device, *flags)

    def train(self, *flags, **keywords):
        return self.weir.json(*self.arguments(*flags, **keywords))

    def refused(self, *flags, code=1, **keywords):
        return self.weir.fails(*self.arguments(*flags, **keywords), code=code)

    def start(self, arguments, **environment):
        """In the background, with its progress in a pipe."""
        return subprocess.Popen(
            self.weir.command(*arguments),
            cwd=self.folder,
            env=os.environ | environment,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )

    def stop(self, arguments, wait):
        """Stops a training into "run" by SIGTERM, once `wait(process)` has returned true. On a busy
        machine the training may finish first, so there are several tries."""
        for _ in range(5):
            with self.start(arguments) as process:
                assert wait(process)
                process.terminate()
                message = process.stderr.read()
            if process.returncode != 0:
                break
            shutil.rmtree(self.folder / "run")
        assert process.returncode == 75, message

    def sweeping(self, *flags, out="study", **keywords):
        return ("sweep", *self.arguments(*flags, out=out, **keywords)[1:])

    def sweep(self, *flags, **keywords):
        return self.weir.json(*self.sweeping(*flags, **keywords))

    def trials(self, study="study"):
        return read_scores(self.folder / study / "trials.csv")

    def scores(self, study="study"):
        return self.trials(study).drop(columns=["train_seconds", "data_wait_seconds", "rss_bytes"])

    def curve(self, trial, study="study"):
        return read_scores(self.folder / study / f"trials/{trial:06}-0.csv")

    def predict(self, source, *flags, run="run"):
        self.weir("predict", run, source, "-o", "predicted.csv", "--device", self.device, *flags)
        return pd.read_csv(self.folder / "predicted.csv")

    def evaluate(self, source, run="run"):
        return self.weir.json("eval", run, source, "--device", self.device)

    def weights(self, run="run"):
        return load_file(self.folder / run / "model.safetensors")

    def model_bytes(self, run="run"):
        return (self.folder / run / "model.safetensors").read_bytes()

    def history(self, run="run"):
        return pd.read_csv(self.folder / run / "history.csv")


@pytest.fixture
def lab(weir):
    return Lab(weir)
