"""Batch norm's running statistics, and batches too small to have statistics."""

import numpy as np
import pytest

from pipeline import images, reference, streams

CELLS = "batchnorm{},globalavgpool,dense"


@pytest.mark.parametrize("norm", ["batchnorm", "batchnorm:torch"])
def test_a_short_training_validates_as_well_as_it_trains(lab, norm):
    """Stripes across or down, in fifteen steps."""
    labels = np.arange(200) % 2
    stripes = 25 * (np.indices((16, 16)) % 4 < 2)
    pixels = np.random.default_rng(0).normal(120, 12, (200, 16, 16)) + stripes[labels]
    np.savez(lab.folder / "data.npz", x=pixels.astype(np.uint8)[..., None], y=labels)
    lab.weir("ingest", "data.npz", "-o", "data")
    model = f"conv:16:3,{norm},relu," * 3 + "globalavgpool,dense"
    result = lab.train("--val", 0.2, "--epochs", 3, model=model)
    assert result["val_accuracy"] == 1
    assert result["val_loss"] < 1.5 * lab.history().loss.iloc[-1]


@pytest.mark.parametrize(
    ("kind", "epochs", "momentum"),
    [("", 1, 0.99), ("", 180, 0.99), (":torch", 20, 0.9), (":keras", 2, 0.99)],
)
def test_running_statistics_forget_their_start_and_then_settle(lab, kind, epochs, momentum):
    """Each epoch has 11 batches of 8 images and one of 3, which counts for 3/8 of a batch."""
    pixels, _ = images.ingest(lab, (2, 2, 3), rows=91)
    lab.train("--lr", 0, "--val", 0, "--batch", 8, "--epochs", epochs, model=CELLS.format(kind))
    stored = reference.stored_rows(lab.folder / "data")
    batches = [rows for e in range(epochs) for rows in streams.batches(0, e, 91, stored, 8)]
    mean, variance = np.zeros(3), np.ones(3)
    for step, rows in enumerate(batches):
        past, share = min(step / 20, momentum / (1 - momentum)), len(rows) / 8
        novelty = 1 - momentum if kind == ":keras" else share / (past + share)
        mean += novelty * (pixels[rows].mean((0, 1, 2)) / 255 - mean)
        variance += novelty * (pixels[rows].var((0, 1, 2)) / 255**2 - variance)
    weights = lab.weights()
    np.testing.assert_allclose(weights["batchnorm_1.moving_mean"], mean, rtol=1e-5)
    np.testing.assert_allclose(weights["batchnorm_1.moving_variance"], variance, rtol=1e-5)


def test_a_last_batch_of_one_row_is_normalised_by_the_running_statistics(lab):
    """By its own, it would become all zeros, and pull the running variance towards 0."""
    pixels, y = images.ingest(lab, (1, 1, 3), rows=9)
    lab.train("--lr", 0, "--val", 0, "--batch", 8, "--epochs", 1, model=CELLS.format(""))
    whole, last = streams.batches(0, 0, 9, reference.stored_rows(lab.folder / "data"), 8)
    x, weights = pixels.reshape(9, 3) / 255, lab.weights()
    assert len(last) == 1
    np.testing.assert_allclose(weights["batchnorm_1.moving_variance"], x[whole].var(0), rtol=1e-5)
    normal = (x - x[whole].mean(0)) / np.sqrt(x[whole].var(0) + 1e-3)
    losses, _ = reference.row_losses("crossentropy", normal @ weights["dense_1.kernel"], y)
    assert lab.history().loss[0] == pytest.approx(losses.mean(), rel=1e-5)


@pytest.mark.parametrize(
    ("model", "least"), [("dense:4,batchnorm,dense", 8), ("conv:2:3,batchnorm:torch,dense", 2)]
)
def test_batches_of_one_row_are_refused(lab, model, least):
    images.ingest(lab, (9, 8, 3))
    assert f"--batch {least} or more" in lab.refused("--batch", 1, model=model, code=2)
    sweep = lab.sweeping("--vary", "batch=16,1", "--epochs", 1, model=model)
    assert f"--batch {least} or more" in lab.weir.fails(*sweep, code=2)
    assert not list(lab.folder.glob("run*"))
    lab.train("--batch", least, "--epochs", 1, model=model)
