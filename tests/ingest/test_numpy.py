""".npy and .npz files, against the arrays that NumPy wrote into them."""

import csv
import gzip
import io
import pickle
import random
import zipfile

import numpy as np
import pytest
from ingest.arrays import npy

RANDOM = np.random.default_rng(0)
PIXELS = RANDOM.integers(0, 256, (12, 6, 5, 3), dtype="u1")
LABELS = np.arange(12) % 3
SIZED = ["u2", "u4", "u8", "i2", "i4", "i8", "f2", "f4", "f8", "g"]


def npz(*unnamed, save=np.savez, **named):
    file = io.BytesIO()
    save(file, *unnamed, **named)
    return file.getvalue()


def deflated(**arrays):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for key, array in arrays.items():
            archive.writestr(f"{key}.npy", npy(array))
    return file.getvalue()


def with_header(text, body=b""):
    return b"\x93NUMPY\1\0" + len(text).to_bytes(2, "little") + text.encode() + body


def key(path, name):
    return path.with_name(f"{path.name}:{name}")


def test_every_dtype_in_either_byte_order(ingest):
    def sample(dtype):
        if dtype.kind == "f":
            return (RANDOM.normal(size=(4, 9)) * 100).astype(dtype)
        return np.frombuffer(RANDOM.bytes(36 * dtype.itemsize), dtype).reshape(4, 9)

    arrays = [sample(np.dtype(order + kind)) for kind in ["u1", "i1", *SIZED] for order in "<>"]
    arrays.append(RANDOM.random((4, 9)) < 0.5)
    stored = ingest([npy(array) for array in arrays], "--scale", 1)
    expected = np.concatenate([array.astype("f4") for array in arrays])
    np.testing.assert_array_equal(stored.array("x"), expected, strict=True)
    assert "narrowed float64 to float32, which saves 288 bytes of 576 bytes" in stored.notices


def test_every_float16(ingest):
    halves = np.arange(1 << 16, dtype="u2").view("f2")
    halves = halves[~np.isinf(halves)]
    np.testing.assert_array_equal(ingest(npy(halves)).array("x").ravel(), halves.astype("f4"))
    assert "infinity" in ingest.fails(npy(np.array([1, -np.inf], "f2")))


def test_every_form_of_file_gives_the_same_rows(ingest, weir):
    python2 = "{'shape': (12L, 6L, 5L, 3L), \"fortran_order\":False,'descr':'|u1'}\n"
    forms = [npy(PIXELS, version) for version in [(1, 0), (2, 0), (3, 0)]]
    forms += [with_header(python2, PIXELS.tobytes()), gzip.compress(npy(PIXELS))]
    forms += [npz(PIXELS), npz(any_name=PIXELS, save=np.savez_compressed)]
    first = PIXELS.transpose(0, 3, 1, 2)
    forms += [npy(np.asfortranarray(PIXELS)), npy(first.copy()), npy(np.asfortranarray(first))]
    stored = ingest(forms)
    np.testing.assert_array_equal(stored.array("x"), np.concatenate([PIXELS] * len(forms)))
    assert stored.notices.count("has its channels first, and is read as images of 6x5x3") == 2
    assert weir.json("ingest", "-", "-o", "d", stdin=forms[7])["shape"] == [6, 5, 3]
    assert "from a pipe" in weir.fails("ingest", "-", "-o", "e", stdin=forms[5])
    assert "last axis for channels" in ingest(npy(np.zeros((1, 13, 8, 8)))).notices


@pytest.mark.parametrize("shape", [(300, 7, 11, 13, 9), (1_100_003, 2), (3, 1_100_003)])
def test_fortran_order_beyond_one_band(ingest, shape):
    array = np.arange(np.prod(shape), dtype="f8").reshape(shape)
    stored = ingest(npz(np.asfortranarray(array)))
    np.testing.assert_array_equal(stored.array("x"), array)


@pytest.mark.memory
@pytest.mark.parametrize("form", ["stored", "deflated in Fortran order"])
def test_photos_as_float64_are_never_held_whole(ingest, weir, form):
    photos = np.broadcast_to(RANDOM.integers(0, 256, (100, 1, 200, 3)) / 255, (100, 200, 200, 3))
    if form == "stored":
        content = npz(x=photos, y=np.arange(100) % 2)
    else:
        content = deflated(x=np.asfortranarray(photos), y=np.arange(100) % 2)
    path = ingest.file(content)
    peak_bytes, summary = weir.peak_bytes("ingest", path, "-o", "d", "--mem", "56M")
    path.unlink()
    assert peak_bytes < 56 << 20 < photos.size * 8
    assert summary["rows"] == 100 and summary["values"]["mean"] == pytest.approx(photos.mean())


@pytest.mark.parametrize(
    "names", [("arr_0", "arr_1"), ("X", "y"), ("images", "labels"), ("train_data", "train_target")]
)
def test_the_obvious_pair(ingest, names):
    others = {} if names[0] == "arr_0" else {"label_names": np.array(["a", "b", "c"])}
    stored = ingest(npz(**{names[1]: LABELS, names[0]: PIXELS}, **others))
    np.testing.assert_array_equal(stored.array("x"), PIXELS)
    assert stored.classes() == list("012" * 4) and f"labels in '{names[1]}'" in stored.notices


def test_keys(ingest, weir):
    mnist = ingest.file(npz(x_test=PIXELS[:2], y_test=LABELS[1:3], x_train=PIXELS, y_train=LABELS))
    message = ingest.fails(mnist)
    assert "x_test  uint8 (2, 6, 5, 3)" in message and "y_train  int64 (12,)" in message
    assert f"{mnist}:x_train --labels {mnist}:y_train" in message
    assert "no array 'x'. It holds 4" in ingest.fails(key(mnist, "x"))
    assert "no array 'y'" in ingest.fails(key(mnist, "x_test"), "--labels", ":y")
    for labels in (key(mnist, "y_test"), ":y_test"):
        assert ingest(key(mnist, "x_test"), "--labels", labels).classes() == ["1", "2"]
    bare = ingest(key(mnist, "x_test"))
    assert bare.schema["task"] == "none" and "--labels :y_test" in bare.notices
    for again in (key(mnist, "x_test"), ingest.file(npy(PIXELS[:2]))):
        assert "already made" in weir("ingest", again, "-o", bare.folder).stderr
    assert "is not what" in weir.fails("ingest", key(mnist, "x_train"), "-o", bare.folder)
    assert "is not an .npz" in ingest.fails(npy(PIXELS), "--labels", ":y", code=2)
    assert "no labels of its own" in ingest.fails([npz(PIXELS, LABELS), npy(PIXELS)])
    assert "holds 3 arrays" in ingest.fails(npz(PIXELS, LABELS, LABELS))


def test_labels(ingest):
    def labelled(labels, *flags):
        return ingest(npy(PIXELS[:3]), "--labels", ingest.file(npz(labels)), *flags)

    large = [2**63 + 1, 2**63, 2**63 + 1]
    assert labelled(np.array(large, "u8")).classes() == list(map(str, large))
    assert labelled([[-1.0], [-0.0], [0.0]]).classes() == ["-1", "0", "0"]
    assert labelled(np.asfortranarray(np.eye(4, dtype=bool)[[3, 0, 3]])).classes() == list("303")
    names = ["猫", "caf\u00e9", "cafe\u0301"]
    for text in (np.array(names), np.array(names, ">U9"), np.char.encode(names, "utf-8")):
        assert labelled(text).classes() == ["猫", "caf\u00e9", "caf\u00e9"]
    targets = RANDOM.normal(size=(3, 4))
    np.testing.assert_array_equal(labelled(targets).array("y"), targets.astype("f4"))
    assert labelled(["a", "", "b"], "--skip-bad").classes() == ["a", "b"]
    assert "not UTF-8" in ingest.fails(npz(PIXELS[:1], [b"\xe9"]))
    assert "needs numbers" in ingest.fails(npz(PIXELS[:1], ["a"]), "--task", "regression")


def test_refusals_name_the_way_out(ingest):
    whole = npz(RANDOM.random((4000, 9)))
    flipped = whole[:200_000] + bytes([whole[200_000] ^ 1]) + whole[200_001:]
    huge = "{'descr': '<f8', 'fortran_order': True, 'shape': (%s), }"
    for content, cause in [
        (npy(np.array([[1], "a"], object)), "pickled Python objects"),
        (pickle.dumps(PIXELS), "numpy.save"),
        (npy([1j]), "np.abs"),
        (npy(np.zeros(2, [("a", "f4"), ("b", "i4")])), "structured_to_unstructured"),
        (npy(np.zeros(2, "M8[D]")), "holds dates"),
        (npy(["a", "b"]), "holds text"),
        (npy(3.0), "0 dimensions"),
        (npy(np.zeros((1,) * 6)), "6 dimensions"),
        (npy(np.zeros((0, 3))), "no values"),
        (npy(PIXELS)[:-1], "ends in row 12 of 12"),
        (npy(PIXELS) * 2, "goes on after"),
        (npy(PIXELS).replace(b"shape", b"shope"), "damaged .npy header"),
        (with_header(huge % "1000000000000, 9"), "cut short"),
        (with_header(huge % ("9" * 30 + ",")), "claims"),
        (whole[:-30], "cut short"),
        (flipped, "CRC"),
        (npz(), "an empty zip archive"),
        (npy([[1, 2], [3, np.inf]]), "row 2: it holds infinity"),
        (npy([[1, 2], [3, -1e39]]), "beyond float32"),
        (npy(np.full((1, 2, 2), np.nan)), "holds NaN"),
        (npy(np.full((2, 2), np.nan)), "nothing but NaN"),
    ]:
        assert cause in ingest.fails(content)


@pytest.mark.parametrize("flag", ["--size=4", "--fit=crop", "--channels=1"])
def test_a_flag_for_another_kind_of_source_is_not_ignored(ingest, flag):
    assert flag.partition("=")[0] in ingest.fails(npy(PIXELS), flag, code=2)


def test_damaged_files_never_crash(ingest):
    draw, outcomes = random.Random(3), set()
    forms = [npy(np.asfortranarray(PIXELS[:2])), deflated(x=PIXELS[:1, :1], y=["cat"])]
    for trial in range(60):
        content = bytearray(forms[trial % 2])
        content[draw.randrange(6, len(content) if trial % 2 else 80)] = draw.choice(b"\0\xff09,)'U")
        outcomes.add(ingest.outcome(bytes(content)))
    assert outcomes == {0, 1}


def test_plain_rows_may_have_gaps(ingest, weir):
    x = RANDOM.normal(size=(40, 9)).astype("f4")
    x[RANDOM.random(x.shape) < 0.3] = np.nan
    source = ingest.file(npz(x=x, y=RANDOM.normal(size=40)))
    stored = ingest(source)
    np.testing.assert_array_equal(stored.array("x"), x)
    assert f"from {np.nanmin(x)!s} to {np.nanmax(x)!s}; training standardises" in stored.notices
    weir("train", stored.folder, "--model", "dense", "--epochs", 1, "-o", "run")
    assert weir("predict", "run", source).stdout == weir("predict", "run", stored.folder).stdout
    assert "holds NaN" in ingest.fails(source, "--scale", 2)


@pytest.mark.parametrize("shape", [(3, 200, 200), (3, 40_000)])
def test_bytes_from_multiples_of_a_255th(ingest, shape):
    whole = (np.arange(120_000) % 256).reshape(shape)
    whole[0] = 0
    forms = [whole / 255, whole.astype("f4") * np.float32(1 / 255), (whole / 255).astype("f2")]
    stored = ingest([*map(npy, forms), npy(whole * 1.0)], "--dtype", "uint8")
    expected = np.concatenate([whole] * 4).astype("u1")
    np.testing.assert_array_equal(stored.array("x").reshape(expected.shape), expected, strict=True)
    assert stored.schema["scale"] == 1 / 255
    assert "has 0.25;" in ingest.fails(npy(whole / 256), "--dtype", "uint8")


@pytest.mark.parametrize(("white", "dtype"), [(255, "float32"), (1, "float32"), (1, "uint8")])
def test_a_model_takes_either_white(ingest, weir, white, dtype):
    pixels = RANDOM.integers(0, 256, (6, 150, 150, 3), dtype="u1")
    pixels[0] //= 128  # A first image that could be on either scale.
    stored = ingest(npz(pixels / (255 / white), LABELS[:6]), "--dtype", dtype)
    model = ["--model", "flatten,dense", "--lr", 1e-6, "--epochs", 1, "--val", 0]
    weir("train", stored.folder, *model, "-o", "run")

    def predicted(source, **keywords):
        rows = csv.reader(weir("predict", "run", source, "--proba", **keywords).stdout.splitlines())
        return np.array(list(rows)[1:], float)

    expected = predicted(stored.folder)
    assert len(np.unique(expected[:, 1])) == 6
    files = [ingest.file(npz(form, LABELS[:6])) for form in (pixels, pixels * 1.0, pixels / 255)]
    for file in files:
        np.testing.assert_array_equal(predicted(file), expected)
    np.testing.assert_array_equal(predicted("-", stdin=npy(pixels / 255)), expected)
    like = ingest(files[2], "--like", "run", "--dtype", "uint8")
    np.testing.assert_allclose(predicted(like.folder), expected, atol=1e-5)
    assert weir.json("eval", "run", files[2]) == weir.json("eval", "run", stored.folder)


@pytest.mark.parametrize(("white", "dtype"), [(255, "float32"), (1, "float32"), (1, "uint8")])
def test_appending_converts_between_whites(ingest, white, dtype):
    labels = np.array(list("aabbabcacbad"))
    whites = [white, 255, 1]
    parts = [npz(PIXELS[i::3] / (255 / whites[i]), labels[i::3]) for i in range(3)]
    stored = ingest(parts[0], "--dtype", dtype)
    for part in parts[1:]:
        stored = ingest.append(stored, part)
    order = np.arange(12).reshape(4, 3).T.ravel()
    expected = PIXELS[order] / 255 if (white, dtype) == (1, "float32") else PIXELS[order]
    np.testing.assert_array_equal(stored.array("x"), expected.astype("f4"))
    assert stored.classes() == list(labels[order])
    stored.assert_same_as(ingest(parts, "--dtype", dtype))


def test_appending_never_mixes(ingest):
    first, wide = npz(PIXELS, LABELS), npz(PIXELS.astype("u2") * 257, LABELS)
    stored = ingest(first)
    files = stored.files()
    for source, cause in [
        (npz(PIXELS / 127.5 - 1, LABELS), "runs from -1 to 1, but"),
        (wide, "--scale"),
        (npz(PIXELS[:, :5], LABELS), "are 5x5x3, but the dataset's are 6x5x3"),
        (npy(PIXELS[::-1]), "have labels"),
        (npz(PIXELS[::-1], LABELS + 0.5), "names no class"),
        (npz(PIXELS, LABELS[::-1]), "already holds the rows of"),
        ("a,label\n1,2\n", "is a table"),
    ]:
        assert cause in ingest.append(stored, source, code=1).notices
    assert "nothing was appended" in ingest.append(stored, deflated(x=PIXELS, y=LABELS)).notices
    assert stored.files() == files
    both = ingest.append(stored, wide, "--scale", 1 / 65535).array("x")
    np.testing.assert_array_equal(both, np.concatenate([PIXELS, PIXELS]))
    assert "--scale" in ingest.fails([first, wide])
    flat = PIXELS.reshape(12, -1)
    assert "--scale" in ingest.append(ingest(npy(flat)), npy(flat / 255), code=1).notices
    assert "a table's" in ingest.append(ingest("a\n1\n"), npy([[2]]), code=1).notices
