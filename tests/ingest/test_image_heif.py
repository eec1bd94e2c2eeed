"""HEIC and AVIF, against pillow-heif and Pillow, which have decoders of their own."""

import io
import re
import shutil

import imagecodecs
import numpy as np
import pillow_heif
import pytest
from conftest import PROGRAM
from ingest.pictures import encode, images_of, scene, write
from PIL import Image, ImageOps

pytestmark = pytest.mark.skipif(
    not (PROGRAM.parents[1] / "lib/weir_heif.so").exists(), reason="weir was built without libheif"
)
pillow_heif.register_heif_opener()
FORMS = {"HEIF": {"quality": 90, "chroma": 444}, "AVIF": {"quality": 90, "subsampling": "4:4:4"}}


def saved(image, form, **options):
    return encode(image, form, **FORMS[form] | options)


def assert_like_theirs(stored, files, mode):
    """Libraries round their own ways from YCbCr."""
    for name, image in images_of(stored).items():
        theirs = ImageOps.exif_transpose(Image.open(io.BytesIO(files[name]))).convert(mode)
        np.testing.assert_allclose(image, theirs, 0, 1, err_msg=name)


@pytest.mark.parametrize("form", FORMS)
def test_every_orientation_is_applied_once(ingest, tmp_path, form):
    files = {}
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation
        image = scene(37, 22) if orientation < 5 else scene(22, 37)
        files[str(orientation)] = saved(image, form, exif=exif.tobytes())
    assert_like_theirs(ingest(write(tmp_path / "in", files)), files, "RGB")


@pytest.mark.parametrize("form", FORMS)
def test_alpha_grey_and_further_images(ingest, tmp_path, form):
    lucent = Image.merge("RGBA", [*scene().split(), scene(seed=1).convert("L")])
    files = {
        "alpha": saved(lucent, form),
        "grey": saved(scene().convert("L"), form),
        "two": saved(scene(), form, save_all=True, append_images=[scene(seed=2)]),
    }
    stored = ingest(write(tmp_path / "in", files))
    assert_like_theirs(stored, files, "RGBA")
    assert "first frame or page of 1 file, such as two" in stored.notices


@pytest.mark.parametrize("bits", [10, 12])
@pytest.mark.parametrize("channels", [3, 4])
def test_depth_is_kept(ingest, bits, channels):
    white = 2**bits - 1
    samples = np.random.default_rng(0).integers(0, white + 1, (16, 24, channels), dtype=np.uint16)
    stored = ingest(imagecodecs.avif_encode(samples, level=100, bitspersample=bits))
    np.testing.assert_array_equal(stored.array("x")[0], samples)
    assert stored.schema["scale"] == 1 / white


def test_a_heic_of_10_bits_beside_a_png(ingest, tmp_path):
    samples = np.asarray(scene(64, 64)).astype(np.uint16) * 257
    file = io.BytesIO()
    pillow_heif.from_bytes("RGB;16", (64, 64), samples.tobytes()).save(file, quality=-1, chroma=444)
    theirs = np.asarray(pillow_heif.open_heif(file, convert_hdr_to_8bit=False, hdr_to_16bit=False))
    stored = ingest(write(tmp_path / "in", {"a.heic": file.getvalue(), "b.png": scene(64, 64)}))
    np.testing.assert_allclose(stored.array("x")[0] * 1023 / 255, theirs, 0, 1.001)
    np.testing.assert_array_equal(stored.array("x")[1], scene(64, 64))


@pytest.mark.parametrize("form", FORMS)
def test_a_file_that_is_cut_short(ingest, form):
    whole = saved(scene(), form)
    for size in (40, len(whole) // 2, len(whole) - 9):
        message = ingest.fails(whole[:size])
        assert "cut short" in message or "damaged" in message


def test_without_the_module_it_names_what_to_install(weir, tmp_path):
    (tmp_path / "lib").mkdir()
    for library in (PROGRAM.parents[1] / "lib").glob("libweir.so*"):
        shutil.copy(library, tmp_path / "lib")
    write(tmp_path / "in", {"a.avif": saved(scene(), "AVIF"), "b.png": scene()})
    elsewhere = {"LD_LIBRARY_PATH": str(tmp_path / "lib")}
    assert "libheif-dev" in weir.fails("ingest", "in", "-o", "d", env=elsewhere)
    assert weir.json("ingest", "in", "-o", "d", "--skip-bad", env=elsewhere)["rows"] == 1


@pytest.mark.memory
def test_the_budget_that_a_refusal_names_is_kept(weir, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # Turning it takes the most copies.
    write(tmp_path, {"a.avif": saved(scene(3000, 2000), "AVIF", exif=exif.tobytes(), speed=10)})
    command = "ingest", "a.avif", "--size", 32, "-o", "d", "--mem"
    (named,) = re.findall(r"give it --mem (\d+)M", weir.fails(*command, "64M", code=3))
    peak_bytes, _ = weir.peak_bytes(*command, f"{named}M")
    assert 64 << 20 < peak_bytes <= int(named) << 20
