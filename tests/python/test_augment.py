"""--augment's steps, as a loader gives them, against torchvision's and SciPy's."""

import colorsys

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import weir
from pipeline import streams

SEED, ROWS, HEIGHT, WIDTH = 3, 24, 30, 40
UPTURN, AREA, ASPECT, TOP, LEFT, CHANGES = range(3, 9)  # The streams of an image's key.
EVERY_STEP = "flip,vflip,crop:2,resizedcrop:0.3,rotate:30,jitter:0.4,hue:0.1,erase:0.5"


@pytest.fixture
def pixels():
    """In the order of the first epoch."""
    x = np.random.default_rng(0).integers(0, 256, (ROWS, HEIGHT, WIDTH, 3), np.uint8)
    weir.ingest((x, np.arange(ROWS)), "data", task="regression", quiet=True)
    _, rows = weir.Loader("data", batch=ROWS, seed=SEED, device="cpu").read(0, 0)
    return x[rows[:, 0].astype(int)] / 255


def augmented(steps, epoch=0, **keywords):
    flags = {"batch": ROWS, "seed": SEED, "device": "cpu", "quiet": True}
    return weir.Loader("data", augment=steps, **flags | keywords).read(epoch, 0)[0]


def drawn(least, most, position, *stream):
    bits = streams.branch(SEED, streams.AUGMENT, 0, position, *stream)
    return least + (most - least) * (bits >> 40) / 2**24


def by_hsv(image, change):
    hsv = np.apply_along_axis(lambda rgb: colorsys.rgb_to_hsv(*rgb), 2, image)
    return np.apply_along_axis(lambda own: colorsys.hsv_to_rgb(*change(*own)), 2, hsv)


def test_vflip_turns_about_half_over(pixels):
    turned = [streams.branch(SEED, streams.AUGMENT, 0, row, UPTURN) % 2 for row in range(ROWS)]
    assert 0 < sum(turned) < ROWS
    expected = [image[::-1] if over else image for image, over in zip(pixels, turned, strict=True)]
    np.testing.assert_allclose(augmented("vflip"), expected, atol=1e-6)


def test_a_resized_crop_is_pillow_s(pixels):
    for row, found in enumerate(augmented("resizedcrop:0.2", resize="25x20")):
        area = drawn(0.2, 1, row, AREA)
        aspect = max(0.75, area) ** drawn(-1, 1, row, ASPECT)
        height, width = HEIGHT * (area / aspect) ** 0.5, WIDTH * (area * aspect) ** 0.5
        top, left = drawn(0, HEIGHT - height, row, TOP), drawn(0, WIDTH - width, row, LEFT)
        box = left, top, left + width, top + height
        planes = map(Image.fromarray, pixels[row].transpose(2, 0, 1).astype(np.float32))
        expected = [plane.resize((25, 20), Image.Resampling.BILINEAR, box) for plane in planes]
        np.testing.assert_allclose(found, np.stack(expected, 2), atol=2e-5)


def test_rotation_is_scipy_s(pixels):
    for row, found in enumerate(augmented("rotate:170")):
        degrees = drawn(-170, 170, row, CHANGES, 0, 0)
        expected = ndimage.rotate(pixels[row], degrees, reshape=False, order=1, mode="reflect")
        np.testing.assert_allclose(found, expected, atol=5e-5)


def test_zooming_out_is_scipy_s(pixels):
    middle = np.array([HEIGHT - 1, WIDTH - 1, 0]) / 2
    for row, found in enumerate(augmented("zoomout:1.5")):
        by = np.array([1 + drawn(0, 1.5, row, CHANGES, 0, 0)] * 2 + [1])
        moved = ndimage.affine_transform(
            pixels[row], by, middle * (1 - by), order=1, mode="reflect"
        )
        np.testing.assert_allclose(found, moved, atol=5e-5)


def test_jitter_changes_brightness_contrast_and_saturation(pixels):
    for row, found in enumerate(augmented("jitter:0.5")[:6]):
        gain, contrast = (drawn(0.5, 1.5, row, CHANGES, step, 0) for step in (0, 1))
        share = drawn(0.5 / 1.5, 1.5 / 2.5, row, CHANGES, 2, 0)
        image = np.clip(pixels[row] * gain, 0, 1)
        image = np.clip(image.mean((0, 1)) + contrast * (image - image.mean((0, 1))), 0, 1)
        expected = by_hsv(image, lambda h, s, v, by=share / (1 - share): (h, min(s * by, 1), v))
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_hue_turns_in_hsv(pixels):
    for row, found in enumerate(augmented("hue:0.4")[:6]):
        turns = drawn(0, 0.4, row, CHANGES, 0, 0) * np.sign(0.5 - drawn(0, 1, row, CHANGES, 0, 1))
        expected = by_hsv(pixels[row], lambda h, s, v, by=turns: ((h + by) % 1, s, v))
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_erasing_greys_one_rectangle_of_some_images(pixels):
    found = augmented("erase:0.5")
    erased = (found == 0.5).all(3)
    np.testing.assert_allclose(found[~erased], pixels[~erased], atol=1e-6)
    assert ROWS / 5 < erased.any((1, 2)).sum() < 4 * ROWS / 5
    for cells in erased[erased.any((1, 2))]:
        assert cells[ndimage.find_objects(cells.astype(int))[0]].all()
        assert 0.01 < cells.mean() < 0.36


def test_the_draws_follow_the_epoch_and_not_the_threads(pixels):
    first = augmented(EVERY_STEP, threads=1)
    np.testing.assert_array_equal(augmented(EVERY_STEP, threads=4), first)
    assert not (augmented(EVERY_STEP, epoch=1) == first).all((1, 2, 3)).any()


@pytest.mark.parametrize("resize", [None, "20x24"])
def test_a_mask_moves_with_its_image(tmp_path, resize):
    """An image's colour tells its pixel's class, so the two must agree but at the edges."""
    draw = np.random.default_rng(0)
    for row in range(ROWS):
        classes = draw.integers(0, 3, (2, 2)).repeat(24, 0).repeat(32, 1).astype(np.uint8)
        for folder, image in ("photos", 255 * np.eye(3, dtype=np.uint8)[classes]), ("m", classes):
            (tmp_path / folder).mkdir(exist_ok=True)
            Image.fromarray(image).save(tmp_path / folder / f"{row}.png")
    weir.ingest("photos", "data", masks="m", quiet=True)
    steps = "flip,vflip,crop:3,resizedcrop:0.3,zoomout:0.3,rotate:40"
    x, y = weir.Loader("data", augment=steps, resize=resize, batch=ROWS, device="cpu").read(0, 0)
    assert y.shape == (ROWS, 48, 64)
    seen = ndimage.zoom(
        x, (1, 48 / x.shape[1], 64 / x.shape[2], 1), order=1, grid_mode=True, mode="nearest"
    )
    is_plain = (seen.max(3) > 0.9) & (y >= 0)
    assert is_plain.mean() > 0.6
    assert (seen.argmax(3) == y)[is_plain].mean() > 0.999
    assert (y[seen.sum(3) == 0] < 0).all()  # Padding has no class.
