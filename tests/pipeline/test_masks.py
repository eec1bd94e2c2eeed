"""--masks, from ingest to predicted PNGs."""

import json

import h5py
import hdf5plugin  # noqa: F401
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import f1_score, jaccard_score, log_loss

HEIGHT, WIDTH = 24, 32


def save(folder, name, array, **keywords):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(array).save(folder / name, **keywords)


def scenes(rows, scale=1):
    """A red and a green box on noise. Returns the pixels and their classes."""
    draw = np.random.default_rng(rows)
    classes = np.zeros((rows, HEIGHT, WIDTH), np.uint8)
    for mask in classes:
        for value in 1, 2:
            top, left = draw.integers(0, (HEIGHT - 8, WIDTH - 10))
            mask[top : top + 8, left : left + 10] = value
    classes = classes.repeat(scale, 1).repeat(scale, 2)
    colours = np.array([[0, 0, 0], [150, 0, 0], [0, 150, 0]])
    return (colours[classes] + draw.integers(0, 100, (*classes.shape, 3))).astype(np.uint8), classes


def write(lab, rows=24, scale=1, paint=lambda mask: mask, name="masks/{:02}.png"):
    pixels, classes = scenes(rows, scale)
    for row in range(rows):
        save(lab.folder, f"photos/{row:02}.png", pixels[row])
        save(lab.folder, name.format(row), paint(classes[row]))
    return pixels, classes


def ingest(lab, *flags, masks="masks"):
    return lab.weir.json("ingest", "photos", "--masks", masks, "-o", "data", *flags)


def stored(lab, summary):
    """Each pixel's class by name, and "" where it has none."""
    manifest = json.loads((lab.folder / "data/manifest.json").read_text())
    names = np.array([*manifest["schema"]["targets"][0]["categories"], ""])
    with h5py.File(lab.folder / "data/shard-00000.h5") as shard:
        codes = shard["y"][:]
    return names[np.nan_to_num(codes, nan=-1).astype(int)].reshape(-1, *summary["masks"])


PALETTE = np.array([[0, 0, 0], [128, 0, 0], [0, 128, 0]], np.uint8)
FORMS = {
    "numbers": (lambda mask: mask, "masks/{:02}.png", ["0", "1", "2"]),
    "marked": (lambda mask: mask * 100, "masks/{:02}_mask.png", ["0", "100", "200"]),
    "deeper": (lambda mask: mask, "masks/all/{:02}.tif", ["0", "1", "2"]),
    "16 bits": (lambda mask: mask.astype(np.uint16) * 300, "masks/{:02}.png", ["0", "300", "600"]),
    "colours": (lambda mask: PALETTE[mask], "masks/{:02}.png", ["#000000", "#800000", "#008000"]),
    "one bit": (lambda mask: mask > 0, "masks/{:02}.png", ["0", "255", "255"]),
    "unlabelled": (lambda m: np.uint8([0, 1, 255])[m], "masks/{:02}.png", ["0", "1", ""]),
    "beside": (lambda mask: mask, "photos/{:02}_mask.png", ["0", "1", "2"]),
}


@pytest.mark.parametrize("form", FORMS)
def test_masks_as_people_save_them(lab, form):
    paint, name, names = FORMS[form]
    _, classes = write(lab, 6, paint=paint, name=name)
    summary = ingest(lab, masks=name.partition("/")[0])
    np.testing.assert_array_equal(stored(lab, summary), np.array(names)[classes])


def test_masks_are_resized_by_nearest_neighbour_and_take_little_room(lab):
    _, classes = write(lab, 6, scale=3)
    summary = ingest(lab, "--size", "64x48")
    expected = [Image.fromarray(m).resize((64, 48), Image.Resampling.NEAREST) for m in classes]
    np.testing.assert_array_equal(stored(lab, summary), np.array(expected).astype(str))
    with h5py.File(lab.folder / "data/shard-00000.h5") as shard:
        assert shard["y"].id.get_storage_size() < 6 * 64 * 48 / 4


def test_padding_has_no_class(lab):
    _, classes = write(lab, 6)
    found = stored(lab, ingest(lab, "--size", WIDTH, "--fit", "pad"))
    np.testing.assert_array_equal(found[:, 4:-4], classes.astype(str))
    assert (found[:, :4] == "").all() and (found[:, -4:] == "").all()


def test_black_and_white_jpegs_are_thresholded(lab):
    _, classes = write(lab, 6, 4, lambda mask: (mask > 0) * np.uint8(255), "masks/{:02}.jpg")
    np.testing.assert_array_equal(stored(lab, ingest(lab)), np.where(classes > 0, "255", "0"))


FAULTS = {
    "save them as PNG": lambda lab: write(lab, 6, 1, lambda m: m * 100, "masks/{:02}.jpg"),
    "has no mask for any image": lambda lab: write(lab, 6, name="masks/other-{}.png"),
    "but its mask": lambda lab: write(lab, 6, paint=lambda mask: mask.T.copy()),
    "its mask could be": lambda lab: [
        write(lab, 6, name=f"masks/{{:02}}.{e}") for e in ("png", "bmp")
    ],
}


@pytest.mark.parametrize("message", FAULTS)
def test_masks_that_would_mislead_are_refused(lab, message):
    FAULTS[message](lab)
    assert message in lab.weir.fails("ingest", "photos", "--masks", "masks", "-o", "data")
    assert not (lab.folder / "data").exists()


def test_the_default_learns_and_its_scores_and_files_agree(lab):
    pixels, classes = write(lab, 40)
    ingest(lab)
    result = lab.train("--epochs", 6, "--metric", "dice", model=None)
    assert result["val_dice"] > 0.85 and "--model unet" in result["recipe"]
    lab.weir("predict", "run", "photos", "-o", "out")
    table = pd.read_csv(lab.folder / "out/masks.csv")
    found = np.array([Image.open(lab.folder / "out" / name) for name in table["mask"]])
    np.testing.assert_allclose(table.share_1, (found == 1).mean((1, 2)), 1e-6)

    scores = lab.weir.json("eval", "run", "photos", "--masks", "masks")
    truth, chosen = classes.ravel(), found.ravel()
    np.testing.assert_allclose(scores["accuracy"], (truth == chosen).mean())
    for key, score in ("dice", f1_score), ("iou", jaccard_score):
        each = score(truth, chosen, average=None)
        np.testing.assert_allclose([own[key] for own in scores["classes"]], each)
        np.testing.assert_allclose(scores[key], each.mean())
    worst = scores["mistakes"][0]
    wrong = (found != classes).mean((1, 2))
    assert (worst["file"], worst["wrong_share"]) == (f"{wrong.argmax():02}.png", wrong.max())

    lab.weir("export", "run", "-o", "model.onnx")
    session = onnxruntime.InferenceSession(lab.folder / "model.onnx")
    (shares,) = session.run(None, {session.get_inputs()[0].name: pixels.astype(np.float32)})
    assert (shares.argmax(3) == found).mean() > 0.9999
    np.testing.assert_allclose(scores["loss"], log_loss(truth, shares.reshape(-1, 3)), 1e-4)

    lab.weir("report", "run", "-o", "report.html")
    assert (lab.folder / "report.html").read_text().count("<img") == 2 * result["val_rows"]
    assert "new or empty folder" in lab.weir.fails("predict", "run", "photos", "-o", "out")


def test_a_predicted_mask_has_its_photo_s_size_and_its_masks_colours(lab):
    _, classes = write(lab, 24, 2, lambda mask: PALETTE[mask])
    ingest(lab, "--size", WIDTH, "--fit", "pad")
    lab.train("--epochs", 100, "--lr", 0.3, model="conv:3:1")
    lab.weir("predict", "run", "photos", "-o", "out")
    found = np.array([Image.open(lab.folder / f"out/{row:02}.png") for row in range(24)])
    assert (found == PALETTE[classes]).all(3).mean() > 0.99


@pytest.mark.parametrize("family", ["mobilenetv3_small_050", "convnext_atto", "vit"])
def test_a_backbone_gets_a_decoder(lab, family):
    from pipeline import hub

    if family == "vit":
        sizes = {"hidden_size": 24, "num_hidden_layers": 1, "intermediate_size": 24}
        hub.from_transformers(lab.folder / "hub", "vit", image_size=64, patch_size=4, **sizes)
    else:
        hub.from_timm(lab.folder / "hub", family)
    write(lab, 16)
    ingest(lab)
    lab.train(
        "--init",
        "hub",
        "--epochs",
        20,
        "--batch",
        2,
        "--augment",
        "none",
        "--val",
        0.25,
        model=None,
    )
    history = lab.history()
    assert history.loss.iloc[-1] < 0.7 * history.val_loss[0]
    lab.weir("predict", "run", "photos", "-o", "out")
    assert Image.open(lab.folder / "out/00.png").size == (WIDTH, HEIGHT)


def test_folds_and_a_sheet(lab):
    write(lab, 12)
    ingest(lab)
    lab.sweep("--folds", 2, "--epochs", 1, model=None)
    assert lab.evaluate("data", run="study")["scored_steps"] == 12 * HEIGHT * WIDTH
    lab.weir("report", "study", "-o", "report.html")
    assert "out of fold" in (lab.folder / "report.html").read_text()
    lab.weir("inspect", "data", "--sheet", "sheet.png")
    assert Image.open(lab.folder / "sheet.png").width > WIDTH
