"""Pixels against Pillow's: every format and kind, every orientation, and resizing."""

import re
import struct
import zlib

import numpy as np
import pytest
from ingest.pictures import encode, images_of, scene, upright, write
from PIL import Image, ImageOps, TiffImagePlugin

BILINEAR = Image.Resampling.BILINEAR
SCENE = scene(37, 21)
LUCENT = Image.merge("RGBA", [*SCENE.split(), scene(37, 21, seed=1).convert("L")])
KINDS = {
    "1": SCENE.convert("1"),
    "L": SCENE.convert("L"),
    "LA": LUCENT.convert("LA"),
    "P": SCENE.quantize(200),
    "P16": SCENE.quantize(16),
    "RGB": SCENE,
    "RGBA": LUCENT,
    "CMYK": Image.merge("CMYK", LUCENT.split()),
}
FRAMES = {"save_all": True, "append_images": [scene(37, 21, seed=2)]}
SAVED = {
    "JPEG": [
        *[(kind, {}) for kind in ("L", "RGB", "CMYK")],
        ("RGB", {"progressive": True}),
        ("RGB", {"subsampling": 0}),
    ],
    "PNG": [
        *[(kind, {}) for kind in KINDS if kind != "CMYK"],
        ("P", {"transparency": 3}),
        ("RGB", FRAMES),
    ],
    "WEBP": [
        ("RGB", {}),
        ("RGBA", {}),
        ("RGB", {"lossless": True}),
        ("RGBA", {"lossless": True, "exact": True}),
        ("RGB", {"lossless": True} | FRAMES),
    ],
    "TIFF": [
        *[(kind, {}) for kind in KINDS],
        *[("RGB", {"compression": name}) for name in ("tiff_lzw", "tiff_adobe_deflate", "jpeg")],
        ("1", {"compression": "group4"}),
        ("RGB", {"compression": "packbits", "strip_size": 500}),
        ("RGB", FRAMES | {"append_images": [scene(20, 10)]}),  # Pages that are alike are a stack.
    ],
    "BMP": [(kind, {}) for kind in ("1", "L", "P", "RGB", "RGBA")],
    "GIF": [
        ("L", {}),
        ("P", {"interlace": True}),
        ("P16", {"interlace": False}),
        ("P", {"transparency": 3}),
        ("RGB", FRAMES),
    ],
    "PPM": [(kind, {}) for kind in ("1", "L", "RGB")],
}


def assert_like_pillow(stored, files, expect=upright, most=0):
    images = images_of(stored)
    assert images.keys() == files.keys()
    for name, content in files.items():
        np.testing.assert_allclose(images[name], np.asarray(expect(content)), 0, most, err_msg=name)


def turned(image, orientation, form="PNG", **options):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return encode(image, form, exif=exif, **options)


@pytest.mark.parametrize("form", SAVED)
def test_each_kind_is_told_by_content(ingest, tmp_path, form):
    files = {
        f"{number}-{kind}": encode(KINDS[kind], form, **options)
        for number, (kind, options) in enumerate(SAVED[form])
    }
    stored = ingest(write(tmp_path / "in", files))
    inks = {name for name in files if "CMYK" in name}
    for name, image in images_of(stored).items():
        expected = np.array(upright(files[name], "RGB" if form in ("JPEG", "PPM") else "RGBA"))
        if form == "BMP" and "RGBA" in name:  # Pillow writes this alpha, but does not read it.
            expected = LUCENT
        most = int(name in inks)  # Libraries round ink times black their own way.
        np.testing.assert_allclose(image, expected, 0, most, err_msg=name)
    assert stored.manifest["rows"] == len(files)
    assert stored.schema["scale"] == 1 / 255
    assert ("only the first frame" in stored.notices) == (form not in ("JPEG", "BMP", "PPM"))


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_every_orientation(ingest, tmp_path, form):
    tall = scene(21, 37)
    files = {str(n): turned(SCENE if n < 5 else tall, n, form) for n in range(1, 9)}
    assert_like_pillow(ingest(write(tmp_path / "in", files)), files)


def tiled_tiff(planar, side):
    """Tiles, which Pillow reads but does not write."""
    padded = np.pad(scene(37, 40), [(0, side), (0, side), (0, 0)])
    planes = padded.transpose(2, 0, 1) if planar else [padded]
    corners = [(y, x) for y in range(0, 40, side) for x in range(0, 37, side)]
    tiles = [p[y : y + side, x : x + side].tobytes() for p in planes for y, x in corners]
    size = len(tiles[0])
    tags = TiffImagePlugin.ImageFileDirectory_v2()
    tags.update({256: 37, 257: 40, 258: (8, 8, 8), 262: 2, 277: 3, 284: 1 + planar})
    tags.update({322: side, 323: side, 325: (size,) * len(tiles)})
    tags[324] = tuple(8 + n * size for n in range(len(tiles)))
    end = 8 + size * len(tiles)
    return b"II*\0" + struct.pack("<I", end) + b"".join(tiles) + tags.tobytes(end)


def top_down_bmp(bits, masks):
    rows = np.random.default_rng(0).bytes(40 * ((37 * bits + 31) // 32 * 4))
    info = struct.pack("<IiiHHI20x", 40, 37, -40, 1, bits, 3 if masks else 0)
    info += struct.pack(f"<{len(masks)}I", *masks)
    return b"BM" + struct.pack("<I4xI", 0, 14 + len(info)) + info + rows


def test_layouts_that_pillow_does_not_write(ingest, tmp_path):
    files = {
        **{f"tiles{side}.tif": tiled_tiff(False, side) for side in (16, 32, 48)},
        **{f"planes{side}.tif": tiled_tiff(True, side) for side in (16, 32, 48)},
        "555.bmp": top_down_bmp(16, []),
        "565.bmp": top_down_bmp(16, [0xF800, 0x7E0, 0x1F]),
        "888.bmp": top_down_bmp(24, []),
    }
    assert_like_pillow(ingest(write(tmp_path / "in", files)), files)


def test_a_gif_whose_frame_is_a_part_of_it(ingest, tmp_path):
    file = bytearray(encode(KINDS["P"], "GIF"))
    struct.pack_into("<HH", file, file.rindex(struct.pack("<HH", 37, 21)) - 4, 5, 2)
    struct.pack_into("<HH", file, 6, 50, 30)
    files = {"a.gif": bytes(file)}
    assert_like_pillow(ingest(write(tmp_path / "in", files)), files)


def png_of_16_bits(samples):
    """Pillow writes 16 bits only as grey."""

    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    height, width, _ = samples.shape
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in samples)
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 16, 2, 0, 0, 0)
    bodies = [header, b"IDAT" + zlib.compress(rows), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, bodies))


def test_16_bits_are_divided_and_not_rounded(ingest, tmp_path):
    samples = np.random.default_rng(0).integers(0, 65536, (5, 7, 3), dtype=np.uint16)
    grey = samples[..., 0]
    big_endian = Image.frombytes("I;16B", (7, 5), grey.astype(">u2").tobytes())
    files = {
        "grey.png": encode(Image.fromarray(grey)),
        "grey.tif": encode(Image.fromarray(grey), "TIFF"),
        "grey-big-endian.tif": encode(big_endian, "TIFF"),
        "colour.png": png_of_16_bits(samples),
    }
    folder = write(tmp_path / "in", files)
    images = images_of(ingest(folder))
    for name in files:
        expected = samples if name == "colour.png" else samples[..., [0, 0, 0]]
        np.testing.assert_allclose(images[name], expected / 257, rtol=1e-6, err_msg=name)
    assert "would round the 16-bit samples" in ingest.fails(folder, "--dtype", "uint8")


def netpbm(kind, samples, white):
    height, width = samples.shape[:2]
    header = f"P{kind} # Made here.\n{width}\t{height}\n#\n{white}\n".encode()
    if kind > 3:
        return header + samples.astype(">u2" if white > 255 else "u1").tobytes()
    return header + " \r\n".join(map(str, samples.ravel())).encode()


@pytest.mark.parametrize("white", [1, 15, 100, 255, 256, 1023, 65535])
def test_netpbm_of_any_maxval(ingest, tmp_path, white):
    samples = np.random.default_rng(0).integers(0, white + 1, (5, 7, 3))
    arrays = {kind: samples if kind % 3 == 0 else samples[..., :1] for kind in (2, 3, 5, 6)}
    files = {f"P{kind}": netpbm(kind, array, white) for kind, array in arrays.items()}
    stored = ingest(write(tmp_path / "in", files))
    if white <= 255:
        assert_like_pillow(stored, files)
    for kind, array in arrays.items():
        shares = images_of(stored)[f"P{kind}"] * stored.schema["scale"]
        most = 0.501 / 255 if white < 255 else 1e-6
        np.testing.assert_allclose(shares, np.broadcast_to(array / white, shares.shape), 0, most)


def test_netpbm_files_of_different_whites_are_matched(ingest, tmp_path):
    whites = [255, 1000, 4095, 65535]
    files = {f"{w}.pgm": netpbm(5, np.array([[0, w // 5, w]]), w) for w in whites}
    for count in (2, 3, 4):
        some = dict(list(files.items())[4 - count :])
        stored = ingest(write(tmp_path / str(count), some))
        shares = stored.array("x").reshape(count, 3) * stored.schema["scale"]
        np.testing.assert_allclose(shares, [[0, 0.2, 1]] * count, 1e-6)


def test_netpbm_as_it_is_really_saved(ingest, tmp_path):
    files = {
        "packed.pbm": b"P1\n3 1\n010",
        "windows.pgm": b"P5\r\n3 1\r\n255\r\n\xff\0\xff",
        "lines.pgm": b"P2\n3\n1\n9\n9\n0\n9\n",
        "two.pgm": b"P5 3 1 255 \xff\0\xff" * 2,
    }
    stored = ingest(write(tmp_path / "in", files))
    assert stored.array("x").reshape(4, 3).tolist() == [[255, 0, 255]] * 4
    assert "first frame or page of 1 file, such as two.pgm" in stored.notices
    assert ingest(b"P5\n2\n1\n255\n\n\x80").array("x").ravel().tolist() == [10, 128]


@pytest.mark.parametrize("table", ["P1,P2\n1,2\n3,4\n", "P2\n3\n1\n9\n", "P5\n12\n13\n1.5\nNA\n"])
def test_a_table_is_not_taken_for_netpbm(ingest, table):
    assert ingest(table).schema["kind"] == "table"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"P5\n3 2\n255\n12345", "cut short"),
        (b"P2\n3 2\n255\n100 200 250 100", "cut short"),
        (b"P2\n2 1\n9\n1 10", "above its maxval"),
        (b"P2\n2 1\n9\n1 -1", "bad Netpbm number"),
        (b"P5\n1 1\n0\n\0", "maxval is not"),
        (b"P5\n99999999999 1\n255\n\0", "the limits are"),
    ],
)
def test_bad_netpbm(ingest, content, cause):
    assert cause in ingest.fails(content)


def test_channels(ingest, tmp_path):
    opaque = KINDS["L"].convert("LA")
    greys = {"a": encode(KINDS["L"]), "b": encode(opaque), "c": encode(KINDS["L"], "JPEG")}
    colours = {"a": encode(SCENE), "b": encode(KINDS["P"])}

    def luma(content):
        return np.asarray(upright(content).convert("L"))[..., None]

    assert_like_pillow(ingest(write(tmp_path / "grey", greys)), greys, luma)
    assert_like_pillow(ingest(tmp_path / "grey", "--channels", 3), greys)
    stored = ingest(write(tmp_path / "colour", colours), "--channels", 1, "--dtype", "uint8")
    assert_like_pillow(stored, colours, luma)
    assert stored.array("x").dtype == np.uint8


FITS = {
    "stretch": lambda image, size: image.resize(size, BILINEAR),
    "crop": lambda image, size: ImageOps.fit(image, size, BILINEAR),
    "pad": lambda image, size: ImageOps.pad(image, size, BILINEAR),
}


@pytest.mark.parametrize("fit", FITS)
def test_resizing(ingest, tmp_path, fit):
    """Pillow rounds between its two passes, and weir only at the end: hence one level."""
    random = np.random.default_rng(1)
    files = {
        f"{width}x{height}-{orientation}": turned(
            Image.fromarray(random.integers(0, 256, (height, width, 3), dtype=np.uint8)),
            orientation,
        )
        for width, height in [(1, 1), (7, 5), (31, 18), (30, 100), (211, 67), (400, 300)]
        for orientation in (1, 3, 6, 7)
    }
    stored = ingest(write(tmp_path / "in", files), "--size", "31x18", "--fit", fit)
    assert_like_pillow(stored, files, lambda content: FITS[fit](upright(content), (31, 18)), most=1)
    assert np.all(stored.array("x") % 1 == 0)


@pytest.mark.parametrize("fit", FITS)
def test_a_jpeg_that_is_reduced_as_it_is_decoded(ingest, tmp_path, fit):
    """By 2, 4 and 8, against a full decode. Odd sides leave a last block partly filled."""
    files = {
        f"{width}-{orientation}": turned(scene(width, height), orientation, "JPEG", quality=95)
        for width, height in [(203, 197), (405, 391), (803, 777)]
        for orientation in (1, 6)
    }
    stored = ingest(write(tmp_path / "in", files), "--size", "48x40", "--fit", fit)
    for name, image in images_of(stored).items():
        error = np.abs(image - FITS[fit](upright(files[name]), (48, 40)))
        assert error.mean() < 1 and error.max() <= 4, name


@pytest.mark.parametrize("large", [False, pytest.param(True, marks=pytest.mark.memory)])
def test_real_files_give_their_published_means(ingest, data, large):
    rows = re.findall(
        r"^\| `(\w+/[^`]+)` \|([^|]*)\| (\d+) × (\d+) \| ([\d., ]+) \|([\d., ]*)\|$",
        (data / "README.md").read_text(),
        re.MULTILINE,
    )
    folder = data / "images"
    assert {folder / row[0] for row in rows} == set(folder.glob("*/*"))
    for size in {row[2:4] for row in rows if (int(row[2]) > 1000) == large}:
        alike = [row for row in rows if row[2:4] == size]
        dtype = "float32" if any("16" in row[0] for row in alike) else "uint8"  # It is quicker.
        stored = ingest([folder / row[0] for row in alike], "--channels", 4, "--dtype", dtype)
        width, height = map(int, size)
        assert stored.schema["shape"] == [height, width, 4]
        for (name, _, _, _, *means), image in zip(alike, stored.array("x")[..., :3], strict=True):
            rounds_its_own_way = re.search(r"16|lossy|jpg", name)
            for listed, part in zip(
                means, [image, image[: height // 2, : width // 2]], strict=True
            ):
                if listed.strip():
                    assert part.mean(axis=(0, 1), dtype=float) == pytest.approx(
                        [float(mean) for mean in listed.split(",")],
                        abs=1 if rounds_its_own_way else 0.0051,
                    ), name


@pytest.mark.memory
def test_real_photos_give_their_published_classes_and_means(ingest, data):
    rows = re.findall(
        r"^\| `(\w+)` \| (\d+) \|[^|]*×[^|]*\| ([\d., ]+) \|$",
        (data / "README.md").read_text(),
        re.MULTILINE,
    )
    stored = ingest(data / "photos", "--size", 58)
    (labels,) = map(np.array, stored.columns().values())
    assert len(labels) == 250 == sum(int(row[1]) for row in rows)
    means = stored.array("x").mean(axis=(1, 2), dtype=float)
    for name, count, listed in rows:
        assert (labels == name).sum() == int(count)
        expected = [float(mean) for mean in listed.split(",")]
        assert means[labels == name].mean(0) == pytest.approx(expected, abs=1), name


def test_real_photos_take_about_a_byte_a_value(ingest, data):
    stored = ingest(data / "photos" / "Lemon", "--size", 200)
    files = {path.name: path.read_bytes() for path in (data / "photos" / "Lemon").iterdir()}
    assert_like_pillow(stored, files, lambda each: upright(each).resize((200, 200), BILINEAR), 1)
    assert stored.manifest["shards"][0]["bytes"] <= 1.05 * stored.array("x").size
