"""Trees that are more than a folder for each class: sets, nested classes and masks."""

import pytest
from ingest.pictures import encode, flat, labels_of, names_of, write


def tree(folder, *names):
    return write(folder, {name: flat(level) for level, name in enumerate(names)})


def sets_of(stored):
    """Each file's set, from the manifest's ranges."""
    sets = [each["set"] for each in stored.manifest.get("sets", []) for _ in range(each["rows"])]
    names = names_of(stored)
    return dict(zip(names, sets + ["train"] * (len(names) - len(sets)), strict=True))


@pytest.mark.parametrize(
    "spelling",
    [
        "train/{} val/{} test/{}",
        "Training/{} Validation/{} Testing/{}",
        "data/train/{} data/valid/{} data/test/{}",
        "seg_train/seg_train/{} dev/{} seg_test/seg_test/{}",
        "TrainSet/{} ValSet/{} evaluation/{}",
        "{}/train {}/val {}/test",
    ],
)
def test_sets_in_their_usual_spellings(ingest, tmp_path, spelling):
    expected = {
        f"{folder.format(kind)}/1.png": (name, kind)
        for folder, name in zip(spelling.split(), ["train", "val", "test"], strict=True)
        for kind in ("cat", "dog")
    }
    stored = ingest(tree(tmp_path / "in", *expected))
    sets, labels = sets_of(stored), labels_of(stored)
    assert {name: (sets[name], labels[name]) for name in names_of(stored)} == expected
    assert stored.array("x")[:, 0, 0, 0].tolist() == list(range(6))


TRAIN = "train/cat/1.png", "train/dog/1.png"


@pytest.mark.parametrize("name", ["test/1.png", "test/unknown/1.png", "test/test/1.png"])
def test_test_images_without_labels_are_no_class(ingest, tmp_path, name):
    stored = ingest(tree(tmp_path / "in", *TRAIN, "val/dog/1.png", name, "pred/1.png"))
    assert sets_of(stored) == dict.fromkeys(TRAIN, "train") | {"val/dog/1.png": "val"}
    assert stored.schema["targets"][0]["categories"] == ["cat", "dog"]
    assert stored.left_out == {"2 images": "no label"} and name in stored.notices


def test_classes_beside_the_sets_are_not_guessed_at(ingest, tmp_path):
    folder = tree(tmp_path / "in", *TRAIN, "test/cat/1.png", "extra/cat/1.png")
    assert "extra/cat/1.png: it is in none of the train, val and test" in ingest.fails(folder)
    assert list(sets_of(ingest(folder, "--skip-bad")).values()) == ["train", "train", "test"]


def test_a_class_that_the_train_set_lacks_is_told(ingest, tmp_path):
    stored = ingest(tree(tmp_path / "in", *TRAIN, "test/Cat/1.png", "test/dog/1.png"))
    assert "the train set lacks 1 class, such as that of test/Cat/1.png" in stored.notices


@pytest.mark.parametrize(
    "classes",
    [
        ["bus", "train"],
        ["invalid", "valid"],
        ["a", "b", "bullet train", "c", "d", "e", "test tube"],
        ["mask", "no_mask"],
        ["with_mask", "without_mask"],
        ["paintings", "photos"],
        ["button", "icon", "image", "input", "label", "text"],
    ],
)
def test_classes_that_sound_like_something_else(ingest, tmp_path, classes):
    stored = ingest(tree(tmp_path / "in", *(f"{name}/1.png" for name in classes)))
    assert stored.classes() == classes and "sets" not in stored.manifest


def test_sets_without_classes_need_a_table(ingest, tmp_path):
    folder = tree(tmp_path / "in", "train/a.png", "train/b.png", "test/c.png")
    assert "give --labels" in ingest.fails(folder)
    assert ingest(folder, "--class-depth", 1).classes() == ["test", "train", "train"]
    stored = ingest(folder, "--labels", ingest.file("id,label\nc,x\nb,y\na,x\n"))
    assert labels_of(stored) == {"train/a.png": "x", "train/b.png": "y", "test/c.png": "x"}
    assert list(sets_of(stored).values()) == ["train", "train", "test"]


def test_appended_rows_keep_their_own_sets(ingest, tmp_path):
    stored = ingest(tree(tmp_path / "a", *TRAIN, "test/cat/1.png"), "--shard-size", "1K")
    ingest.append(stored, tree(tmp_path / "b", "cat/2.png", "dog/2.png"))
    stored = ingest.append(stored, tree(tmp_path / "c", "train/dog/3.png", "val/dog/3.png"))
    assert list(sets_of(stored).values()) == [
        "train",
        "train",
        "test",
        "train",
        "train",
        "train",
        "val",
    ]


SHOP = "Fruit/Apple/Fuji", "Fruit/Apple/Gala", "Fruit/Banana", "Veg/Leek"


@pytest.mark.parametrize("depth", [1, 2, 3])
@pytest.mark.parametrize("top", ["", "unpacked/"])
def test_nested_classes(ingest, tmp_path, depth, top):
    folder = tree(tmp_path / "in", *(f"{top}{name}/1.png" for name in SHOP))
    stored = ingest(folder, "--class-depth", depth)
    assert stored.classes() == ["/".join(name.split("/")[:depth]) for name in SHOP]
    assert (f"--class-depth {depth + 1} makes them" in stored.notices) == (depth < 3)


def test_nested_classes_in_a_set_or_a_source_that_has_few_of_them(ingest, tmp_path):
    names = [f"train/{name}/1.png" for name in SHOP] + ["test/Fruit/Apple/Gala/2.png"]
    stored = ingest(tree(tmp_path / "in", *names), "--class-depth", 3)
    assert stored.classes() == [*SHOP, "Fruit/Apple/Gala"]
    more = tree(tmp_path / "more", "Fruit/Apple/Fuji/3.png", "Fruit/Apple/Gala/old/3.png")
    assert ingest(more, "--like", stored.folder).classes() == list(SHOP[:2])


def test_a_depth_that_would_do_nothing_is_refused(ingest, tmp_path):
    folder, table = tree(tmp_path / "in", "1.png"), ingest.file("1.png,cat\n")
    assert "needs a folder" in ingest.fails(folder, "--class-depth", 2, code=2)
    assert "leave one out" in ingest.fails(folder, "--class-depth", 2, "--labels", table, code=2)


@pytest.mark.parametrize(
    ("images", "masks"),
    [
        ("images", "masks"),
        ("images", "labels"),
        ("img", "annotations/trimaps"),
        ("JPEGImages", "SegmentationClass"),
        ("train_images", "train_masks"),
        ("leftImg8bit", "gtFine"),
        ("data/Images", "data/Ground Truth"),
    ],
)
def test_masks_are_not_a_class(ingest, tmp_path, images, masks):
    stored = ingest(tree(tmp_path / "in", f"{images}/1.png", f"{masks}/1.png"))
    assert stored.schema["task"] == "none" and names_of(stored) == [f"{images}/1.png"]
    assert stored.left_out == {"1 file": "a mask or another annotation"}


def test_masks_are_not_samples_of_a_class(ingest, tmp_path):
    kept = "ill/images/1.png", "well/2.png"
    folder = tree(tmp_path / "in", *kept, "ill/masks/1.png", "well/2_mask.png")
    write(folder, {"well/2_mask.jpg": encode(flat(0), "JPEG"), "well/3_mask.png": flat(0)})
    assert names_of(ingest(folder)) == [*kept, "well/2_mask.jpg", "well/3_mask.png"]


@pytest.mark.parametrize(
    "folders", [("scans", "masks"), ("images", "outlines"), ("images", "masks", "z")]
)
def test_what_may_be_masks_is_asked_about(ingest, tmp_path, folders):
    folder = tree(tmp_path / "in", *(f"{name}/1.png" for name in folders))
    assert "look like images and their annotations" in ingest.fails(folder)
    assert ingest(folder, "--class-depth", 1).classes() == sorted(folders)
