"""Transparency: kept as a channel by default, and never a blank where there is no room for it."""

import numpy as np
import pytest
from conftest import ROOT
from ingest.pictures import encode, images_of, scene, tiff, upright, write
from PIL import Image, ImageDraw


def drawing(ink="black", clear=(0, 0, 0, 0), shape="ellipse", shift=0):
    image = Image.new("RGBA", (24, 16), clear)
    getattr(ImageDraw.Draw(image), shape)((2 + shift, 2, 19, 13), fill=ink)
    return image


def over(background, image):
    return Image.alpha_composite(Image.new("RGBA", image.size, background), image).convert("RGB")


def in_every_format(image):
    pixels, paletted = np.asarray(image), image.convert("RGB").quantize().convert("PA")
    paletted.putalpha(image.getchannel("A"))
    return {
        "png": encode(image),
        "grey.png": encode(image.convert("LA")),
        "palette.png": encode(image.quantize()),
        "gif": encode(image, "GIF"),
        "bmp": encode(image, "BMP"),
        "webp": encode(image, "WEBP", lossless=True),
        "tif": encode(image, "TIFF"),
        "palette.tif": encode(paletted, "TIFF"),
        "planes.tif": tiff(pixels.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"),
        "deep.tif": tiff(pixels.astype("u2") * 257, photometric="rgb"),
    }


@pytest.mark.parametrize("name", in_every_format(drawing()))
def test_one_drawing_among_photos_keeps_its_alpha(ingest, tmp_path, name):
    photos = {f"{i:02}.jpg": encode(scene(seed=i), "JPEG") for i in range(70)}
    stored = ingest(write(tmp_path / "in", photos | {name: in_every_format(drawing())[name]}))
    images = images_of(stored)
    np.testing.assert_array_equal(images.pop(name), drawing())
    assert images.keys() == photos.keys()
    for photo, content in photos.items():
        np.testing.assert_array_equal(images[photo], upright(content, "RGBA"))
    assert stored.notices.count("has transparency") == 1


def test_starting_again_gives_what_the_flag_gives(ingest, tmp_path):
    folder = write(tmp_path / "in", {"a/1.png": scene(), "b/2.png": scene(), "b/3.png": drawing()})
    found, asked = ingest(folder), ingest(folder, "--channels", 4)
    found.assert_same_as(asked)
    assert found.manifest["sources"][0]["checksum"] == asked.manifest["sources"][0]["checksum"]


def test_an_opaque_alpha_gets_no_channel(ingest, tmp_path):
    files = in_every_format(scene().convert("RGBA"))
    files["unset.bmp"] = encode(
        Image.merge("RGBA", [*scene().split(), Image.new("L", (24, 16))]), "BMP"
    )
    stored = ingest(write(tmp_path / "in", files))
    assert stored.schema["shape"] == [16, 24, 3] and "transparency" not in stored.notices
    for name in ("png", "bmp", "unset.bmp", "webp", "tif", "planes.tif", "deep.tif"):
        np.testing.assert_array_equal(images_of(stored)[name], scene(), name)


@pytest.mark.parametrize(("ink", "background"), [("black", "white"), ("white", "black")])
@pytest.mark.parametrize("clear", [(0, 0, 0, 0), (255, 255, 255, 0)])
def test_without_a_channel_a_drawing_is_blended(ingest, tmp_path, ink, background, clear):
    folder = write(tmp_path / "in", in_every_format(drawing(ink, clear)))
    for channels in (1, 3):
        stored = ingest(folder, "--channels", channels)
        expected = np.asarray(over(background, drawing(ink, clear)))[..., :channels]
        for name, image in images_of(stored).items():
            np.testing.assert_array_equal(image, expected, name)
        assert "no channel for the transparency of 10 files" in stored.notices


def test_when_an_alpha_is_blended_and_when_it_is_dropped(ingest, tmp_path):
    shades = scene(seed=1).convert("L").point(lambda level: max(level, 1))
    cut = Image.composite(shades, Image.new("L", shades.size), drawing().getchannel("A"))
    images = {
        "cut-out": Image.merge("RGBA", [*scene().split(), cut]),
        "wash": Image.merge("RGBA", [*Image.new("RGB", (24, 16), "navy").split(), shades]),
        "infrared": Image.merge("RGBA", [*scene().split(), shades]),
        "hidden": Image.merge("RGBA", [*scene().split(), Image.new("L", (24, 16))]),
    }
    stored = images_of(ingest(write(tmp_path / "in", images), "--channels", 3))
    for name in ("cut-out", "wash"):
        np.testing.assert_allclose(stored[name], over("white", images[name]), 0, 1)
    for name in ("infrared", "hidden"):
        np.testing.assert_array_equal(stored[name], scene())


def test_a_fourth_band_of_12_bits_that_is_called_alpha(ingest):
    samples = np.random.default_rng(0).integers(0, 4096, (9, 7, 4), dtype=np.uint16)
    stored = ingest(tiff(samples, photometric="rgb"))
    np.testing.assert_array_equal(stored.array("x")[0], samples)
    assert stored.schema["scale"] == 1 / 4095


@pytest.mark.parametrize("mode", ["LA", "RGBA"])
def test_each_channel_is_resized_alone(ingest, tmp_path, mode):
    lucent = Image.merge("RGBA", [*scene(50, 31).split(), scene(50, 31, 1).convert("L")])
    folder = write(tmp_path / "in", {"a.png": lucent})
    stored = ingest(folder, "--size", "13x20", "--channels", len(mode))
    bands = [
        band.resize((13, 20), Image.Resampling.BILINEAR) for band in lucent.convert(mode).split()
    ]
    np.testing.assert_allclose(stored.array("x")[0], np.stack(bands, -1), 0, 1)


def test_a_dataset_of_format_1_goes_on_dropping_alpha(ingest, tmp_path):
    folder = write(tmp_path / "in", {"a.png": drawing()})
    stored = ingest(folder, "--like", ROOT / "tests/formats/1/images")
    assert stored.array("x").ravel().tolist() == [0, 0, 0]
    assert "no channel for the transparency of 1 file" in stored.notices


def test_drawings_are_learnt_predicted_and_shown(weir, tmp_path):
    shapes = {
        f"{s}/{i}.png": drawing(shape=s, shift=i) for s in ("ellipse", "line") for i in range(8)
    }
    write(tmp_path / "in", shapes)
    weir("ingest", "in", "-o", "d")
    weir("train", "d", "--model", "flatten,dense", "--epochs", 60, "--val", 0, "-o", "run")
    lines = weir("predict", "run", "in").stdout.splitlines()[1:]
    assert [line.split(",")[1] for line in lines] == ["ellipse"] * 8 + ["line"] * 8
    assert weir.json("export", "run", "-o", "m.onnx")["inputs"][0]["alpha"] == "kept"
    weir("inspect", "d", "--sheet", "sheet.png")
    tile = np.asarray(Image.open(tmp_path / "sheet.png").convert("L"))[:130, :130]
    assert (tile == 0).mean() > 0.15 and (tile == 153).mean() > 0.05


def test_starting_again_keeps_the_groups(ingest, tmp_path):
    folder = write(tmp_path / "in", {"1.png": scene(), "2.png": scene(seed=1), "3.png": drawing()})
    (tmp_path / "labels.csv").write_text("file,label,who\n1.png,a,x\n2.png,b,y\n3.png,a,y\n")
    flags = "--labels", "labels.csv", "--group", "who"
    found, asked = ingest(folder, *flags), ingest(folder, *flags, "--channels", 4)
    assert found.schema["reading"]["group"] == "who"
    np.testing.assert_array_equal(found.array("keys"), asked.array("keys"))
