"""IDX files, against the arrays that NumPy wrote into them."""

import gzip
import random
import struct
from pathlib import Path

import numpy as np
import pytest

CODES = {"u1": 8, "i1": 9, "i2": 11, "i4": 12, "f4": 13, "f8": 14}
FASHION = Path("/usr/share/datasets/fashion-mnist")
IMAGES = np.random.default_rng(0).integers(0, 256, (6, 5, 4))


def idx(values, kind="u1"):
    array = np.asarray(values).astype(f">{kind}")
    return (
        struct.pack(f">2xBB{array.ndim}I", CODES[kind], array.ndim, *array.shape) + array.tobytes()
    )


@pytest.mark.parametrize("kind", CODES)
def test_every_type(ingest, kind):
    values = (
        (np.random.default_rng(0).normal(size=(3000, 100)) * 1e5)
        .astype("i8" if kind[0] != "f" else kind)
        .astype(kind)
    )
    stored = ingest(gzip.compress(idx(values, kind), 1))
    np.testing.assert_array_equal(stored.array("x"), values.astype(np.float32))
    assert (stored.schema["kind"], stored.schema["scale"]) == ("array", 1)
    assert ("rounded to float32" in stored.notices) == (kind == "f8")


def test_images_gain_a_channel_and_a_scale(ingest):
    stored = ingest([idx(IMAGES[:2]), idx(IMAGES[2:], "f4")], "--dtype", "uint8")
    np.testing.assert_array_equal(stored.array("x"), IMAGES[..., None].astype("u1"), strict=True)
    assert (stored.schema["kind"], stored.schema["scale"]) == ("image", 1 / 255)
    assert f"from {IMAGES.min()} to {IMAGES.max()}" in stored.notices
    assert ingest(idx(IMAGES / 255, "f4")).schema["scale"] == 1
    assert ingest(idx(IMAGES), "--scale", "0.5").schema["scale"] == 0.5


def test_labels(ingest):
    def labelled(labels, kind, *flags):
        return ingest(idx(IMAGES), "--labels", ingest.file(idx(labels, kind)), *flags)

    labels = [7, 0, 7, 2, 2, 0]
    assert labelled(labels, "f8").classes() == list("707220")
    assert labelled(np.eye(8)[labels], "u1").classes() == list("707220")
    assert labelled(labels, "u1", "--task", "regression").array("y").ravel().tolist() == labels
    pairs = np.arange(12).reshape(6, 2) / 4
    np.testing.assert_array_equal(labelled(pairs, "f4").array("y"), pairs)


def test_like_keeps_classes_and_whiteness(ingest):
    first = ingest(idx(IMAGES), "--labels", ingest.file(idx([7, 0, 7, 2, 2, 0])))
    like = ["--like", first.folder, "--labels", ingest.file(idx([2, 0]))]
    second = ingest(idx(IMAGES[:2] / 255, "f4"), *like)
    assert second.array("y").tolist() == [2, 1] and second.schema["scale"] == pytest.approx(1)
    assert "are 4x5x1, but" in ingest.fails(idx(IMAGES[:2].transpose(0, 2, 1)), *like)


def test_a_row_that_is_not_finite(ingest):
    source = idx([[1, 2], [np.inf, 4], [5, 6], [1e300, 8]], "f8")
    labels = ["--labels", ingest.file(idx([1, 2, 3, 4]))]
    assert "row 2" in ingest.fails(source, *labels)
    stored = ingest(source, *labels, "--skip-bad")
    assert stored.array("x").tolist() == [[1, 2], [5, 6]] and stored.classes() == ["1", "3"]
    assert list(stored.left_out) == ["2 rows"]


def test_refusals_name_their_cause(ingest):
    images = idx(IMAGES)
    assert "ends in row 6 of 6" in ingest.fails(images[:-1])
    assert "goes on after" in ingest.fails(images + images)
    assert "claims" in ingest.fails(struct.pack(">2xBB3I", 8, 3, 1, 1 << 31, 1 << 31))
    assert "2 labels for 6 rows" in ingest.fails(images, "--labels", ingest.file(idx([1, 2])))
    assert "swapped" in ingest.fails(idx(range(6)), "--labels", ingest.file(images))
    assert "not an .npy, .npz, HDF5 or IDX file" in ingest.fails(
        images, "--labels", ingest.file("y\n1\n")
    )
    assert "has 0.5" in ingest.fails(idx([[0.5]], "f4"), "--dtype", "uint8")
    assert "is a table" in ingest.fails([images, "a\n1\n"])
    assert "--labels" in ingest.fails(images, "--target", "1", code=2)


def test_damaged_headers_never_crash(ingest):
    draw = random.Random(2)
    outcomes = set()
    for _ in range(30):
        content = bytearray(idx(IMAGES, "i2"))
        content[draw.randrange(2, 20)] = draw.choice([0, 1, 5, 8, 13, 255])
        outcomes.add(ingest.outcome(bytes(content), "--skip-bad"))
    assert outcomes == {0, 1}


@pytest.mark.skipif(not FASHION.is_dir(), reason="dataset-fashion-mnist is not installed")
def test_fashion_mnist(ingest):
    images, labels = FASHION / "t10k-images-idx3-ubyte.gz", FASHION / "t10k-labels-idx1-ubyte.gz"
    stored = ingest(images, "--labels", labels)
    pixels = np.frombuffer(gzip.decompress(images.read_bytes()), "u1", offset=16)
    np.testing.assert_array_equal(stored.array("x"), pixels.reshape(10000, 28, 28, 1))
    assert stored.classes() == [str(label) for label in gzip.decompress(labels.read_bytes())[8:]]
