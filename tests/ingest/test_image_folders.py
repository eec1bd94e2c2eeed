"""Folders as people have them: their classes, their clutter and their damaged files."""

import os
import unicodedata

import numpy as np
import pytest
from ingest.pictures import claiming, encode, flat, images_of, labels_of, names_of, scene, write
from PIL import Image

FORMS = ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF"]
PETS = {"cat/1.png": flat(1), "cat/2.png": flat(2), "dog/1.png": flat(3)}


def test_a_folder_for_each_class(ingest, tmp_path):
    decomposed = unicodedata.normalize("NFD", "été")
    files = PETS | {"dog/old/9.png": flat(4), f"{decomposed}/1.png": flat(5)}
    stored = ingest(write(tmp_path / "in/unpacked", files).parent)
    assert list(labels_of(stored).values()) == ["cat", "cat", "dog", "dog", "été"]
    assert names_of(stored) == [f"unpacked/{name}" for name in files]
    assert stored.array("x")[:, 0, 0, 0].tolist() == [1, 2, 3, 4, 5]


def test_folders_named_by_numbers(ingest, tmp_path):
    folder = write(tmp_path / "in", {"10/a.png": flat(1), "2.5/a.png": flat(2)})
    assert labels_of(ingest(folder, "--task", "regression")) == {"10/a.png": 10, "2.5/a.png": 2.5}
    assert "not named by one" in ingest.fails(write(folder, PETS), "--task", "regression")


@pytest.mark.parametrize("prefix", ["", "images/"])
def test_a_folder_without_classes(ingest, tmp_path, prefix):
    stored = ingest(write(tmp_path / "in", {f"{prefix}{n}.png": flat(n) for n in range(2)}))
    assert stored.schema["task"] == "none" and "only for prediction" in stored.notices


def test_folders_that_are_not_classes(ingest, tmp_path):
    loose = write(tmp_path / "loose", PETS | {"stray.png": flat(9)})
    assert "stray.png: it is in no class's folder" in ingest.fails(loose)
    assert "holds no JPEG" in ingest.fails(write(tmp_path / "none", {"a.txt": b"text"}))


def test_clutter_is_passed_over_and_counted(ingest, tmp_path):
    clutter = {
        ".DS_Store": b"\0\0\0\1Bud1",
        "cat/._1.png": b"\0\5\x16\7",
        ".ipynb_checkpoints/1.png": flat(9),
        "__MACOSX/cat/1.png": flat(9),
        "cat/Thumbs.db": b"\xd0\xcf\x11\xe0",
        "notes/README.txt": b"BMW photos are elsewhere",
    }
    folder = write(tmp_path / "in", PETS | clutter)
    (folder / "dog/up").symlink_to("..")
    os.mkfifo(folder / "dog/pipe.png")
    stored = ingest(folder)
    assert names_of(stored) == list(PETS)
    assert stored.left_out == {
        "3 files": "not an image",
        "4 items": "hidden",
        "1 link": "leads back to a folder above it",
    }


def test_mixed_sizes_are_listed(ingest, tmp_path):
    files = {"a.png": scene(9, 5), "b.png": scene(6, 7), "c.png": scene(6, 7)}
    message = ingest.fails(write(tmp_path / "in", files))
    assert "--size 6x7" in message
    assert "6x7: 2, such as b.png\n  9x5: 1, such as a.png" in message


def test_every_bad_file_is_named_in_one_pass(ingest, tmp_path):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (40, 40, 3), dtype=np.uint8))
    whole = {form: encode(noise, form) for form in FORMS}
    flipped = bytearray(whole["PNG"])
    flipped[200] ^= 1
    bad = {f"cut.{form}": (file[: len(file) // 2], "cut short") for form, file in whole.items()}
    bad |= {
        "flipped.png": (bytes(flipped), "damaged"),
        "empty.jpg": (b"", "empty"),
        "page.jpg": (b"<html>Not found</html>", "is not JPEG"),
        "phone.jpg": (b"\0\0\0\x0cJXL " + bytes(20), "JPEG XL; convert it"),
        "float.tif": (encode(noise.convert("F"), "TIFF"), "floating-point"),
    }
    bad = {f"broken/{name}": value for name, value in bad.items()}
    good = {"cat/good.png": noise, "dog/good.png": noise}
    folder = write(tmp_path / "in", good | {name: file for name, (file, _) in bad.items()})
    (folder / "broken/link.png").symlink_to("gone.png")
    bad["broken/link.png"] = (None, "not there")

    message = ingest.fails(folder)
    stored = ingest(folder, "--skip-bad")
    assert f"{len(bad)} of {len(bad) + 2} images" in message and "--skip-bad" in message
    assert stored.left_out.keys() == bad.keys()
    for name, (_, reason) in bad.items():
        assert reason in stored.left_out[name]
        assert f"{name}: {stored.left_out[name]}" in message
    assert names_of(stored) == list(good)
    assert stored.schema["targets"][0]["categories"] == ["cat", "dog"]


def test_no_damage_crashes_a_decoder(ingest, tmp_path):
    """Each file is then either stored or named."""
    random = np.random.default_rng(0)
    files = {"whole.png": scene()}
    originals = [(form, encode(scene(), form)) for form in FORMS]
    originals += [
        ("JPEG", encode(scene(), "JPEG", progressive=True)),
        ("WEBP", encode(scene(), "WEBP", lossless=True)),
        ("TIFF", encode(scene().quantize(16), "TIFF", compression="tiff_lzw")),
    ]
    for form, whole in originals:
        for trial in range(60):
            content = bytearray(whole)
            if trial % 3 == 0:
                del content[random.integers(len(whole)) :]
            else:
                reach = len(whole) if trial % 3 == 1 else min(160, len(whole))
                content[random.integers(reach)] ^= 1 << random.integers(8)
            files[f"{len(files)}.{form}"] = bytes(content)
    stored = ingest(write(tmp_path / "in", files), "--size", 8, "--skip-bad")
    assert {*names_of(stored), *stored.left_out} == files.keys()
    assert 0 <= stored.array("x").min() <= stored.array("x").max() <= 255


@pytest.mark.memory
def test_a_tiny_file_that_claims_a_huge_image(weir, tmp_path):
    files = {
        f"{side}.{form}": claiming(form, side, progressive=True)
        for side in (16_000, 60_000)
        for form in ("PNG", "JPEG", "BMP", "GIF")
    }
    write(tmp_path / "in", files | {"whole.png": scene()})
    command = "ingest", "in", "--size", 8, "--skip-bad", "--mem", "64M", "-o", "out"
    peak_bytes, summary = weir.peak_bytes(*command)
    reasons = {entry["name"]: entry["reason"] for entry in summary["left_out"]}
    assert reasons.keys() == files.keys() and summary["rows"] == 1
    assert "claims to be 60000x60000" in reasons["60000.PNG"]
    assert peak_bytes < 64 << 20


@pytest.mark.memory
def test_large_images_are_streamed_or_refused_by_name(ingest, weir, tmp_path):
    blank = Image.new("L", (6000, 4000), 77)
    write(tmp_path / "in", {form: encode(blank, form) for form in ("JPEG", "PNG", "GIF")})
    peak_bytes, summary = weir.peak_bytes("ingest", "in", "--size", 8, "--mem", "64M", "-o", "out")
    assert summary["rows"] == 3 and summary["values"]["mean"] == 77 and peak_bytes < 64 << 20
    held = write(
        tmp_path / "held", {"a.jpg": encode(blank, "JPEG", progressive=True, optimize=True)}
    )
    assert "a.jpg (6000x4000)" in ingest.fails(held, "--size", 8, "--mem", "48M", code=3)


def test_the_result_depends_only_on_the_files(ingest, tmp_path):
    folder = write(tmp_path / "in", {f"{n % 3}/{n}.png": scene(seed=n) for n in range(100)})
    stored = ingest(folder, "--threads", 1)
    assert stored.files() == ingest(folder, "--threads", 3).files()
    assert "already made" in ingest(folder, output=stored.folder).notices
    write(folder, {"1/1.png": scene(seed=999)})
    assert "--overwrite" in ingest.run(folder, [], output=stored.folder, code=1)[1]


def test_like_a_dataset(ingest, tmp_path):
    model = ingest(write(tmp_path / "train", PETS), "--size", 6, "--fit", "pad")
    test = write(tmp_path / "test", {"dog/x.png": Image.new("L", (30, 10), 200)})
    stored = ingest(test, "--like", model.folder)
    assert stored.schema == model.schema and labels_of(stored) == {"dog/x.png": "dog"}
    assert stored.array("x")[0, :, 0, 2].tolist() == [0, 0, 200, 200, 0, 0]
    assert "--size is at odds" in ingest.fails(test, "--like", model.folder, "--size", 7, code=2)
    write(test, {"emu/y.png": flat(1)})
    assert "no class 'emu'" in ingest.fails(test, "--like", model.folder)


def test_appending(ingest, tmp_path):
    more = {"dog/big.png": scene(), "emu/a-much-longer-name.png": flat(7)}
    stored = ingest(write(tmp_path / "first", PETS), "--fit", "crop")
    stored = ingest.append(stored, write(tmp_path / "second", more))
    assert "gains 1 class: 'emu'" in stored.notices
    whole = ingest(write(tmp_path / "all", PETS | more), "--size", "4x3", "--fit", "crop")
    stored.assert_same_as(whole)
    assert names_of(stored) == names_of(whole)
    assert "nothing was appended" in ingest.append(stored, tmp_path / "second").notices
    loose = write(tmp_path / "loose", {"a.png": flat(1)})
    assert "has no labels" in ingest.run(loose, ["--append"], output=stored.folder, code=1)[1]


def test_appending_to_a_dataset_without_labels(ingest, tmp_path):
    stored = ingest(write(tmp_path / "first", {"a.png": flat(9)}))
    stored = ingest.append(stored, write(tmp_path / "second", PETS))
    assert [image[0, 0, 0] for image in images_of(stored).values()] == [9, 1, 2, 3]


def test_files_and_arrays_of_fractions_share_a_dataset(ingest, weir, tmp_path):
    np.savez(tmp_path / "a.npz", x=np.full((1, 3, 4, 3), 102 / 255), y=["dog"])
    folder = write(tmp_path / "in", PETS)
    fractions = ingest.append(ingest(tmp_path / "a.npz"), folder)
    assert fractions.array("x")[:, 0, 0, 0] == pytest.approx(np.array([102, 1, 2, 3]) / 255)
    assert fractions.schema["scale"] == 1
    levels = ingest.append(ingest(folder), tmp_path / "a.npz")
    assert levels.array("x")[:, 0, 0, 0].tolist() == [1, 2, 3, 102]
    for stored in fractions, levels:
        assert weir.json("inspect", stored.folder, "--verify")["rows"] == 4
