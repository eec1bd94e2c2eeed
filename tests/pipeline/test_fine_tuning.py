"""Features that are computed once, the recipe for fine-tuning, and the mistakes in view."""

import base64
import io
import re
import shlex

import numpy as np
import onnxruntime
import pytest
from PIL import Image

from pipeline import hub, images

INIT = "--init", "hub"
SIZES = {"depths": [1, 1, 1, 1], "hidden_sizes": [16, 32, 64, 256], "embedding_size": 8}


@pytest.fixture
def pixels(lab):
    hub.from_transformers(lab.folder / "hub", "resnet", side=32, **SIZES)
    return images.ingest(lab, (32, 32, 3), 60)[0]


def parts(result):
    return {part["name"] for part in result["plan"]["parts"]}


def head_of(weights):
    return np.vstack([weights["classifier.1.kernel"], weights["classifier.1.bias"]])


def test_a_head_on_features_is_the_head_that_all_the_layers_would_give(lab, pixels):
    """No image of so small a chance is erased, but its features cannot be kept."""
    flags = *INIT, "--freeze", "--lr", 0.01, "--epochs", 3
    once = lab.train(*flags, model=None)
    always = lab.train(*flags, "--augment", "erase:1e-5", model=None, out="always")
    assert "features" in parts(once) and "features" not in parts(always)
    assert lab.weights().keys() == lab.weights("always").keys()
    np.testing.assert_allclose(head_of(lab.weights()), head_of(lab.weights("always")), atol=1e-4)
    np.testing.assert_allclose(once["val_loss"], always["val_loss"], 1e-4)


def test_a_frozen_training_goes_on_to_the_same_bytes(lab, pixels):
    flags = *INIT, "--freeze", "--lr", 0.01
    for epochs in 2, 4:
        lab.train(*flags, "--epochs", epochs, model=None)
    lab.train(*flags, "--epochs", 4, model=None, out="straight")
    assert lab.model_bytes() == lab.model_bytes("straight")


def test_val_data_has_features_of_its_own(lab, pixels):
    images.ingest(lab, (32, 32, 3), 9, name="held")
    result = lab.train(*INIT, "--freeze", "--val-data", "held", "--epochs", 3, model=None)
    np.testing.assert_allclose(result["val_loss"], lab.evaluate("held")["loss"], 1e-4)


def test_folds_store_and_export_the_backbone_once(lab, pixels):
    flags = *INIT, "--freeze", "--epochs", 3
    lab.train(*flags, model=None)
    lab.sweep(*flags, "--folds", 5, model=None)
    files = {
        file.stat().st_ino: file.stat().st_size
        for file in lab.folder.glob("study/**/*.safetensors")
    }
    assert sum(files.values()) < 1.7 * len(lab.model_bytes())
    folds = [lab.predict("data", "--proba", run=f"study/best/fold-{i}") for i in range(5)]
    shares = lab.predict("data", "--proba", run="study").iloc[:, -3:]
    np.testing.assert_allclose(shares, np.mean([f.iloc[:, -3:] for f in folds], 0), atol=1e-6)
    for run in "run", "study":
        lab.weir("export", run, "-o", f"{run}.onnx")
    one, five = ((lab.folder / f"{run}.onnx").stat().st_size for run in ("run", "study"))
    assert five < 1.1 * one
    session = onnxruntime.InferenceSession(lab.folder / "study.onnx")
    (exported,) = session.run(None, {session.get_inputs()[0].name: pixels.astype(np.float32)})
    np.testing.assert_allclose(exported, shares, atol=1e-5)
    lab.train("--init", "study/best/fold-1", "--lr", 0, "--epochs", 1, model=None, out="again")
    np.testing.assert_allclose(lab.predict("data", "--proba", run="again"), folds[1], atol=1e-6)


def test_trials_share_features_and_equal_their_own_runs(lab, pixels):
    flags = *INIT, "--freeze", "--epochs", 3
    lab.sweep(*flags, "--vary", "lr=0.001,0.01", "--vary", "resize=32,24", model=None)
    for trial in lab.trials().itertuples():
        own = "--lr", trial.lr, "--resize", trial.resize, "--overwrite"
        assert lab.train(*flags, *own, model=None)["val_loss"] == trial.val_loss


def test_fine_tuning_starts_from_the_frozen_head_and_is_never_worse(lab, pixels):
    frozen = lab.train(*INIT, "--freeze", model=None, out="frozen")
    whole = lab.train(*INIT, "--epochs", 3, model=None)
    np.testing.assert_allclose(lab.history().val_loss[0], frozen["val_loss"], 1e-3, 1e-6)
    assert whole["val_loss"] <= frozen["val_loss"] + 1e-6 or whole["val_accuracy"] == 1
    ruined = lab.train(*INIT, "--head-first", "--lr", 0.3, "--epochs", 2, model=None, out="ruined")
    assert ruined["best_epoch"] == 0
    np.testing.assert_allclose(head_of(lab.weights("ruined")), head_of(lab.weights("frozen")))


@pytest.mark.parametrize("flags", [INIT, (*INIT, "--freeze"), ()], ids=["whole", "head", "none"])
def test_the_printed_recipe_gives_the_same_run(lab, pixels, flags):
    recipe = lab.train(*flags, "--epochs", 2, model=None)["recipe"]
    lab.train(*flags, *shlex.split(recipe), model=None, out="spelled")
    assert lab.model_bytes() == lab.model_bytes("spelled")


def test_a_sweep_follows_the_recipe(lab, pixels):
    lab.sweep(*INIT, "--epochs", 2, "--vary", "unfreeze=1,2", model=None)
    for trial in lab.trials().itertuples():
        own = lab.train(
            *INIT, "--epochs", 2, "--unfreeze", trial.unfreeze, "--overwrite", model=None
        )
        assert own["val_loss"] == trial.val_loss


def test_a_stopped_fine_tuning_resumes_to_the_same_bytes(lab, pixels):
    flags = *INIT, "--epochs", 40
    lab.stop(
        lab.arguments(*flags, model=None),
        lambda process: any(re.match(r"epoch +2/", line) for line in process.stderr),
    )
    lab.train(*flags, model=None)
    lab.train(*flags, model=None, out="straight")
    assert lab.model_bytes() == lab.model_bytes("straight")


def step(lab, *flags):
    """How far one step of SGD moves each tensor."""
    once = "--val", 0, "--batch", 60, "--epochs", 1, "--optimizer", "sgd", "--overwrite"
    lab.train("--init", "head", "--lr", 1, *once, *flags, model=None)
    before, after = lab.weights("head"), lab.weights()
    return {key: after[key].astype(float) - before[key] for key in before}


def later_blocks(key):
    stage = re.match(r"encoder\.stages\.(\d)", key)
    return 3 - int(stage[1]) if stage else 4 if key.startswith("embedder") else 0


def test_unfreeze_layer_decay_and_warm_up_scale_the_step(lab, pixels):
    lab.train(*INIT, "--freeze", "--lr", 0.001, "--epochs", 1, model=None, out="head")
    plain = step(lab)
    for flags, share in [
        (("--unfreeze", 2), lambda key: later_blocks(key) < 2),
        (("--layer-decay", 0.5), lambda key: 0.5 ** later_blocks(key)),
        (("--warmup", 4), lambda _: 1 / 4),
    ]:
        for key, moved in step(lab, *flags).items():
            np.testing.assert_allclose(moved, share(key) * plain[key], 1e-4, 2e-7, err_msg=key)
    assert "the model's 5 blocks" in lab.refused(*INIT, "--unfreeze", 6, model=None, code=2)


def test_images_without_a_model_get_a_network_and_a_hint(lab):
    images.ingest(lab, (12, 12, 1), 90)
    done = lab.weir(*lab.arguments("--epochs", 25, model=None))
    assert "pretrained weights usually do much better" in done.stderr
    assert lab.evaluate("data")["accuracy"] > 0.9


def test_the_report_and_eval_show_the_most_confident_mistakes(lab):
    pixels, labels = images.make((16, 20, 3), 90)
    labels[80:] = (labels[80:] + 1) % 3
    names = [f"{'abc'[label]}/<b>{row}.png" for row, label in enumerate(labels)]
    for name, image in zip(names, pixels, strict=True):
        (lab.folder / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(lab.folder / "photos" / name)
    lab.weir("ingest", "photos", "-o", "data")
    lab.sweep("--folds", 3, "--epochs", 60, "--lr", 0.3, model="globalavgpool,dense")

    table = lab.predict("photos", run="study").set_index("file")
    wrong = table[table.prediction != table.index.str[0]].filter(like="probability").max(axis=1)
    listed = lab.weir.json("eval", "study", "photos")["mistakes"]
    assert [own["file"] for own in listed] == list(wrong.sort_values(ascending=False).index)
    np.testing.assert_allclose([own["confidence"] for own in listed], sorted(wrong)[::-1], 1e-5)
    assert listed[0]["file"] in lab.weir("eval", "study", "photos", "--mistakes").stdout

    lab.weir("report", "study", "-o", "report.html")
    page = (lab.folder / "report.html").read_text()
    shown = re.findall(r"base64,([^']+)'.*?is (.)<.*?for (.),.*?(.)/&#60;b&#62;(\d+)\.png", page)
    assert len(shown) >= 8
    for picture, label, prediction, folder, row in shown:
        assert label == folder != prediction
        image = Image.open(io.BytesIO(base64.b64decode(picture)))
        np.testing.assert_array_equal(image, pixels[int(row)])


def test_a_class_may_lie_at_another_depth_in_the_test_photos(lab):
    pixels, _ = images.make((4, 4, 3), 1)
    for name in [
        "a/Cap",
        "a/Pepper/Red",
        "a/Onion/Red",
        "b/Mushroom/Cap",
        "b/Pepper/Red",
        "c/Cap",
        "c/Red",
    ]:
        (lab.folder / name).mkdir(parents=True)
        Image.fromarray(pixels[0]).save(lab.folder / name / "1.png")
    lab.weir("ingest", "a", "--class-depth", 2, "-o", "data")
    summary = lab.weir.json("ingest", "b", "--like", "data", "-o", "test")
    assert {own["name"] for own in summary["classes"] if own["rows"]} == {"Cap", "Pepper/Red"}
    assert "no class 'Red'" in lab.weir.fails("ingest", "c", "--like", "data", "-o", "unclear")


@pytest.mark.memory
@pytest.mark.parametrize("flags", [("--freeze",), ("--epochs", 1)], ids=["head", "whole"])
def test_the_peak_is_within_the_plan(lab, flags):
    hub.from_timm(lab.folder / "hub", "resnet18", 128)
    images.ingest(lab, (128, 128, 3), 60)
    peak_bytes, result = lab.weir.peak_bytes(*lab.arguments(*INIT, *flags, model=None))
    assert 0.6 * result["plan"]["host_bytes"] < peak_bytes <= result["plan"]["host_bytes"]
