"""Signals are told from images, and deep images are scaled by the range that they use."""

import numpy as np
import pytest
from ingest.arrays import npy
from PIL import Image

DRAW = np.random.default_rng(0)
UNIT = DRAW.random((20, 12, 12))


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (DRAW.normal(size=(20, 50, 3)) * [0.01, 1, 1000], "signal"),
        (DRAW.random((20, 128, 9)), "signal"),
        (DRAW.integers(0, 4096, (20, 200, 2)), "signal"),
        (DRAW.normal(size=(20, 24, 10)), "signal"),
        (UNIT * np.geomspace(0.01, 200, 12), "signal"),
        (UNIT + 100, "signal"),
        (DRAW.normal(size=(5, 256, 64)) * 1e-5, "signal"),
        (UNIT, "image"),
        (UNIT * 255, "image"),
        (np.pad(UNIT**8, [(0, 0), (3, 3), (2, 2)]), "image"),
        ((UNIT - 0.5) / 0.3, "image"),
        (DRAW.integers(0, 256, (20, 64, 8), np.uint8), "image"),
    ],
)
def test_signals_and_images(ingest, values, kind):
    stored = ingest(npy(values))
    assert (stored.schema["kind"], stored.schema["shape"]) == (kind, [*values.shape[1:], 1])
    assert kind == "image" or stored.schema["scale"] == 1
    np.testing.assert_array_equal(stored.array("x")[..., 0], values.astype(np.float32))
    assert ingest(npy(values[:1] * 0), "--like", stored.folder).schema["kind"] == kind


def test_a_scale_says_that_they_are_images(ingest):
    schema = ingest(npy(DRAW.random((4, 64, 4))), "--scale", 2).schema
    assert (schema["kind"], schema["scale"]) == ("image", 2)


def as_files(folder, images, suffix, labels=None):
    for i, image in enumerate(images):
        place = folder if labels is None else folder / str(labels[i])
        place.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(place / f"{i:03}.{suffix}")
    return folder


def fed(stored):
    return stored.array("x")[..., 0] * stored.schema["scale"]


@pytest.mark.parametrize("bits", [10, 12, 14])
@pytest.mark.parametrize("form", ["npy", "png", "tif"])
def test_deep_images_use_the_range_seen(ingest, tmp_path, form, bits):
    def source(images, name):
        return npy(images) if form == "npy" else as_files(tmp_path / name, images, form)

    white = 2**bits - 1
    images = (UNIT * white * 0.4).astype(np.uint16)
    images[-1, 0, 0] = white * 0.9  # Only the last shows how bright they get.
    stored = ingest(source(images, "in"))
    np.testing.assert_allclose(fed(stored), images / white, rtol=1e-6)

    dark = (UNIT[:2] * 200).astype(np.uint16)
    like = ingest(source(dark, "dark"), "--like", stored.folder)
    np.testing.assert_allclose(fed(like), dark / white, rtol=1e-6)
    ingest.append(stored, source(dark, "dark"))
    appended = ingest.append(stored, source(dark.astype(np.uint8), "bytes"))
    np.testing.assert_allclose(fed(appended)[20:], np.r_[dark / white, dark / 255], rtol=1e-6)


def test_files_of_8_and_of_12_bits_together(ingest, tmp_path):
    images = [(UNIT[0] * 255).astype(np.uint8), (UNIT[1] * 4095).astype(np.uint16)]
    stored = ingest(as_files(tmp_path / "in", images, "png"))
    np.testing.assert_allclose(fed(stored), [images[0] / 255, images[1] / 4095], rtol=1e-6)


def test_images_with_no_white_are_brought_to_about_one(ingest):
    scans = (UNIT * 4000 - 1000).astype(np.int16)
    np.testing.assert_allclose(fed(ingest(npy(scans))), scans / 4095, rtol=1e-6)


@pytest.mark.parametrize("form", ["npy", "png"])
def test_a_model_of_12_bits_predicts_alike_on_every_form(ingest, weir, tmp_path, form):
    labels = np.repeat([0, 1], 10)
    images = (UNIT * np.where(labels, 4095, 250)[:, None, None]).astype(np.uint16)
    if form == "npy":
        stored = ingest(npy(images), "--labels", ingest.file(npy(labels)))
    else:
        stored = ingest(as_files(tmp_path / "in", images, form, labels))
    weir("train", stored.folder, "--model", "dense", "--epochs", 2, "--val", 0, "-o", "run")
    assert weir.json("export", "run", "-o", "m.onnx")["inputs"][0]["white"] == 4095

    def predicted(source):
        lines = weir("predict", "run", source, "--proba").stdout.splitlines()[1:]
        return [float(line.rsplit(",", 1)[1]) for line in lines]

    expected, dark = predicted(stored.folder)[:10], images[:10]
    for source in (npy(dark), npy(dark / 4095), as_files(tmp_path / "new", dark, "tif")):
        assert predicted(ingest.file(source)) == pytest.approx(expected, abs=1e-5)
