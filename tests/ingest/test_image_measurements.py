"""TIFFs of any type and any number of channels, against tifffile."""

import io

import numpy as np
import onnxruntime
import pytest
import tifffile
from ingest.pictures import encode, images_of, scene, tiff, write
from PIL import Image

RANDOM = np.random.default_rng(0)


def samples_of(dtype, shape):
    if np.dtype(dtype).kind == "f":
        return (RANDOM.normal(size=shape) * 300).astype(dtype)
    limits = np.iinfo(dtype)
    return RANDOM.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def bands(array, **options):
    return tiff(array, photometric="minisblack", planarconfig="contig", **options)


def no_data(value):
    return {"extratags": [(42113, "s", 0, str(value), True)]}


def in_every_layout(array):
    """`array` is (height, width, 6)."""
    first = np.ascontiguousarray(array.transpose(2, 0, 1))
    planes = {"photometric": "minisblack", "planarconfig": "separate"}
    pages = {"photometric": "minisblack"}
    files = {
        "contiguous": bands(array),
        "strips": bands(array, rowsperstrip=4, compression="zlib", predictor=array.itemsize < 8),
        "tiles": bands(array, tile=(16, 16)),
        "big-endian": bands(array, byteorder=">", bigtiff=True, compression="lzw"),
        "planes": tiff(first, **planes, rowsperstrip=5),
        "tiled planes": tiff(first, **planes, tile=(16, 32), compression="zlib"),
        "rgb and more": tiff(array, photometric="rgb", planarconfig="contig"),
        "rgb planes and more": tiff(first, photometric="rgb", planarconfig="separate"),
        "pages": tiff(first, **pages, metadata=None),
        "shaped pages": tiff(first, **pages),
        "a page for each row": tiff(array, **pages),
        "one directory": tiff(first, **pages, truncate=True, byteorder=">"),
        "rgb pages": tiff(np.stack([array[..., :3], array[..., 3:]]), photometric="rgb"),
        "bare rgb pages": tiff(
            np.stack([array[..., :3], array[..., 3:]]), photometric="rgb", metadata=None
        ),
    }
    if array.dtype.name not in ("float16", "int64", "uint64"):
        files["ome"] = tiff(first.reshape(2, 3, *first.shape[1:]), **pages, ome=True)
    if array.dtype.name in ("uint8", "uint16", "int16", "float32"):
        files["imagej"] = tiff(first, imagej=True, metadata={"axes": "CYX"})
        files["big imagej"] = tiff(first, imagej=True, truncate=True)
    return files


@pytest.mark.parametrize(
    "dtype", ["u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8"]
)
def test_every_type_in_every_layout(ingest, tmp_path, dtype):
    array = samples_of(dtype, (21, 37, 6))
    files = in_every_layout(array)
    stored = ingest(write(tmp_path / "in", files))
    assert images_of(stored).keys() == files.keys()
    for name, image in images_of(stored).items():
        np.testing.assert_array_equal(image, array.astype("f4"), name)
    assert stored.schema["scale"] == 1 and stored.schema["reading"]["measured"]
    assert "only the first" not in stored.notices


@pytest.mark.parametrize("channels", [2, 3, 4, 13, 300])
def test_any_number_of_channels_is_turned_and_resized(ingest, tmp_path, channels):
    array = samples_of("f4", (31, 50, channels))
    turn = {"extratags": [(274, "H", 1, 6, True)]}
    files = {
        "contiguous": bands(array, **turn),
        "pages": tiff(array.transpose(2, 0, 1), imagej=True, metadata={"axes": "CYX"}, **turn),
    }
    planes = [Image.fromarray(np.rot90(plane, -1).copy()) for plane in array.transpose(2, 0, 1)]
    expected = np.stack([plane.resize((40, 13), Image.Resampling.BILINEAR) for plane in planes], -1)
    for image in ingest(write(tmp_path / "in", files), "--size", "40x13").array("x"):
        np.testing.assert_allclose(image, expected, 0, 1e-3)


def test_what_pillow_writes(ingest, tmp_path):
    arrays = {"F": RANDOM.random((8, 9), "f4"), "I": samples_of("i2", (8, 9)).astype("i4")}
    files = {name: encode(Image.fromarray(array), "TIFF") for name, array in arrays.items()}
    for name, image in images_of(ingest(write(tmp_path / "in", files))).items():
        np.testing.assert_array_equal(image[..., 0], Image.open(io.BytesIO(files[name])))


@pytest.mark.parametrize("bits", [2, 4, 10, 12, 14])
def test_packed_samples(ingest, bits):
    white = 2**bits - 1
    array = RANDOM.integers(0, white + 1, (5, 7), "u2" if bits > 8 else "u1")
    for photometric, shares in [("minisblack", array / white), ("miniswhite", 1 - array / white)]:
        stored = ingest(tiff(array, bitspersample=bits, photometric=photometric))
        np.testing.assert_allclose(
            stored.array("x")[0, ..., 0] * stored.schema["scale"], shares, 0, 1e-6
        )


def test_overviews_are_not_channels(ingest):
    array, file = samples_of("f4", (32, 32)), io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        writer.write(array, tile=(16, 16), metadata=None)
        writer.write(array[::2, ::2], subfiletype=1, metadata=None)
    stored = ingest(file.getvalue())
    np.testing.assert_array_equal(stored.array("x")[0, ..., 0], array, strict=True)
    assert "only the first" not in stored.notices


def test_a_stack_that_is_cut_short(ingest):
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        for plane in samples_of("u2", (4, 20, 20)):
            writer.write(plane, metadata=None, contiguous=False)
    for share in (0.3, 0.6, 0.95):
        assert "cut short" in ingest.fails(file.getvalue()[: int(share * file.tell())])


@pytest.mark.parametrize(
    ("dtype", "mark", "options"),
    [
        *[("f4", mark, {}) for mark in (np.nan, np.inf, -9999, np.finfo("f4").min)],
        ("f8", np.finfo("f8").min, {}),
        ("f4", -99.9, no_data(-99.9)),
        ("i2", -32768, no_data(-32768)),
        ("u2", 65535, no_data(65535)),
    ],
)
def test_missing_values_are_nan_and_do_not_spread(ingest, dtype, mark, options):
    array, missing = np.full((12, 12), 7, dtype), np.zeros((12, 12), bool)
    missing[:6, :6] = missing[9, 9] = True
    array[missing] = mark
    file = tiff(array, **options)
    stored = ingest(file)
    np.testing.assert_array_equal(stored.array("x")[0, ..., 0], np.where(missing, np.nan, 7))
    assert "as missing in 1 file" in stored.notices
    expected = np.full((8, 6), 7.0)  # The halved image, with a row of padding above and below.
    expected[[0, -1]] = expected[1:3, :2] = np.nan
    small = ingest(file, "--size", "6x8", "--fit", "pad").array("x")[0, ..., 0]
    np.testing.assert_allclose(small, expected, 1e-6)


def test_files_that_do_not_go_together(ingest, tmp_path):
    five, floats = bands(samples_of("u1", (16, 24, 5))), tiff(samples_of("f4", (16, 24)))
    four = tiff(samples_of("u1", (16, 24, 4)), photometric="rgb", extrasamples=["unspecified"])
    grey = encode(scene().convert("L"))
    for name, (most, odd, cause) in {
        "bands": (five, four, "4 channels, where most of the images have 5"),
        "photo": (five, encode(scene()), "3 channels, where most of the images have 5"),
        "infrared": (encode(scene()), four, "have 3; --channels 3 leaves the rest out"),
        "float": (grey, floats, "cannot be matched to pixels"),
        "pixels": (floats, grey, "cannot be matched to measurements"),
    }.items():
        folder = write(tmp_path / name, {"a": most, "b": most, "odd": odd})
        message = ingest.fails(folder)
        assert "odd: " in message and cause in message
        assert list(ingest(folder, "--skip-bad").left_out) == ["odd"]
    stored = ingest(tmp_path / "infrared", "--channels", 3)
    np.testing.assert_array_equal(
        images_of(stored)["odd"], tifffile.imread(io.BytesIO(four))[..., :3]
    )
    assert "no room for the further channels or pages of 1 file" in stored.notices
    assert "would round" in ingest.fails(floats, "--dtype", "uint8")
    assert "complex" in ingest.fails(tiff(np.ones((4, 4), "c8")))


@pytest.mark.parametrize("flags", [(), ("--resize", 6, "--augment", "flip,crop:1")])
def test_a_faint_last_band_is_learnt_by_every_route(weir, ingest, tmp_path, flags):
    arrays = RANDOM.normal(size=(60, 8, 8, 5)).astype("f4") * [900, 1, 30, 5, 1e-3] + [
        5000,
        0,
        280,
        0,
        0,
    ]
    labels = np.arange(60) // 30
    arrays[..., 4] += 3e-3 * labels[:, None, None]
    arrays[RANDOM.random(arrays.shape) < 0.05] = np.nan
    arrays = arrays.astype("f4")
    write(tmp_path / "in", {f"{y}/{i:02}.tif": bands(arrays[i]) for i, y in enumerate(labels)})
    stored = ingest(tmp_path / "in")
    model = "conv:4:3,relu,globalavgpool,dense"
    weir(
        "train", stored.folder, "--model", model, "--epochs", 30, "--lr", 0.02, *flags, "-o", "run"
    )
    assert weir.json("eval", "run", "in")["accuracy"] == 1
    np.save(tmp_path / "x.npy", arrays)
    weir("export", "run", "-o", "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    exported = session.run(None, {"images": arrays})[0][:, -1]
    for source in ("in", "x.npy", stored.folder):
        lines = weir("predict", "run", source, "--proba").stdout.splitlines()[1:]
        np.testing.assert_allclose(
            [float(line.split(",")[-1]) for line in lines], exported, 0, 1e-5
        )
    write(tmp_path / "photo", {"a.png": scene()})
    assert "3 channels, where there must be 5" in weir.fails("predict", "run", "photo")
    assert ingest.append(stored, tmp_path / "in").schema == stored.schema


@pytest.mark.memory
def test_memory_does_not_grow_with_a_stack(weir, tmp_path):
    stack = np.broadcast_to(np.arange(1024, dtype="u2"), (64, 1024, 1024))
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, compression="zlib")
    peak_bytes, _ = weir.peak_bytes("ingest", "a.tif", "--size", 32, "--mem", "48M", "-o", "d")
    assert peak_bytes < 48 << 20 < stack.nbytes
