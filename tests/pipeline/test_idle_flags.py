"""A flag that would have no effect is refused or, where the manual allows it, pointed out."""

import numpy as np
import pytest


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--vary", "optimizer=adam,adamw", "--momentum", 0.9), "lists neither"),
        (("--vary", "optimizer=adam,adamw", "--vary", "momentum=0,0.9"), "lists neither"),
        (("--vary", "lr=0.1,0.01", "--prune", "halving"), "cannot divide one epoch"),
        (("--device", "cpu", "--gpu-mem", "1G"), "--gpu-mem is for a GPU"),
        (("--device", "cpu", "--precision", "tf32"), "--precision tf32 is for a GPU"),
    ],
)
def test_refused(lab, flags, message):
    lab.table("price")
    assert message in lab.weir.fails(*lab.sweeping("--epochs", 1, *flags), code=2)
    assert not (lab.folder / "study").exists()


def test_pointed_out(lab):
    lab.table("price")
    flags = ("--epochs", 2, "--vary", "lr=0.1,0.01", "--vary", "batch=8,16", "--dry-run")
    notes = lab.weir(*lab.sweeping(*flags, "--lr", 0.5, "--patience", 2)).stderr
    assert "--lr is ignored" in notes and "--batch" not in notes
    assert "--patience 2 cannot stop a training of 2 epochs" in notes


def test_predict_takes_no_labels_for_an_array(lab):
    np.save(lab.folder / "x.npy", np.random.default_rng(0).random((40, 3)))
    np.save(lab.folder / "y.npy", np.arange(40) % 2)
    lab.weir("ingest", "x.npy", "--labels", "y.npy", "-o", "data")
    lab.train("--epochs", 1)
    assert "--labels" in lab.weir.fails("predict", "run", "x.npy", "--labels", "y.npy", code=2)
