"""FILE.h5:/path gives what the .npy file of the same array does."""

import gzip
import subprocess
import sys
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import pytest
from ingest.arrays import npy

RANDOM = np.random.default_rng(0)
PIXELS = RANDOM.integers(0, 100, (37, 9, 11, 3), np.uint8)
FEATURES = RANDOM.normal(size=(37, 5))
CODES = np.arange(37) % 3
NAMES = np.array(["cat", "émeu", "ox"])[CODES]


def save(name="f.h5", options=None, **arrays):
    with h5py.File(name, "a") as file:
        for key, array in arrays.items():
            file.create_dataset(key, data=array, **(options or {}))
    return Path(name)


@pytest.fixture(autouse=True)
def in_the_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("dtype", ["?", "i1", ">i2", "u4", ">u8", "f2", ">f2", ">f4", "f8", "g"])
def test_types(ingest, dtype):
    x = (PIXELS[:, 0, :, 0] % (2 if dtype == "?" else 100)).astype(dtype)
    save(x=x, y=x[:, 0][::-1])
    stored = ingest(Path("f.h5:/x"), "--labels", "f.h5:y", "--task", "regression")
    np.testing.assert_array_equal(stored.array("x"), x.astype("f4"))
    np.testing.assert_array_equal(stored.array("y")[:, 0], x[::-1, 0].astype("f4"))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"chunks": (1, 9, 11, 3)},
        {"chunks": (5, 2, 3, 2), "compression": "gzip", "shuffle": True, "fletcher32": True},
        {"chunks": (37, 1, 1, 1), "compression": "gzip"},
        {"chunks": (64, 4, 16, 3), "maxshape": (None,) * 4},
        {"scaleoffset": 0},
    ],
    ids=str,
)
def test_layouts(ingest, options):
    save(options=options, x=PIXELS)
    ingest(Path("f.h5:/x")).assert_same_as(ingest(npy(PIXELS)))


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_a_band_of_chunks_that_is_larger_than_the_window(ingest, compression):
    x = (np.arange(2500 * 1001, dtype="f4") % 8191).reshape(2500, 1001)
    save(options={"chunks": (2300, 90), "compression": compression}, x=x)
    np.testing.assert_array_equal(ingest(Path("f.h5")).array("x"), x)


@pytest.mark.parametrize(
    "labels",
    [
        NAMES.astype(h5py.string_dtype()),
        NAMES.astype(h5py.string_dtype())[:, None],
        np.char.encode(NAMES),
        (CODES * 5).astype(h5py.enum_dtype({"ox": 10, "cat": 0, "émeu": 5}, ">i2")),
    ],
    ids=["variable", "column", "fixed", "enum"],
)
def test_text_labels(ingest, labels):
    save(options={"compression": "gzip"}, x=FEATURES, y=labels)
    assert ingest(Path("f.h5:/x"), "--labels", ":/y").classes() == list(NAMES)


def test_lzf(ingest, weir):
    if not (Path(weir.command()[0]).parents[1] / "lib/weir_lzf.so").exists():
        pytest.skip("weir was built without liblzf")
    options = {"compression": "lzf", "shuffle": True}
    names = np.tile(NAMES, 9)
    x = np.tile(PIXELS // 50, (9, 1, 1, 1))
    x[:100] = RANDOM.integers(0, 256, x[:100].shape)  # Such chunks are stored as they are.
    save(options=options | {"chunks": (50, 4, 11, 3)}, x=x)
    save(options=options, y=names.astype(h5py.string_dtype()))
    stored = ingest(Path("f.h5"))
    np.testing.assert_array_equal(stored.array("x"), x)
    assert stored.classes() == list(names)
    with h5py.File("f.h5", "a") as file:
        file["x"].id.write_direct_chunk((0, 0, 0, 0), b"\xff" * 9)
    assert "damaged" in ingest.fails(Path("f.h5"))


def test_a_filter_from_a_plugin(ingest):
    save(options=dict(hdf5plugin.Zstd()), x=PIXELS)
    assert "HDF5_PLUGIN_PATH" in ingest.fails(Path("f.h5"), env={"HDF5_PLUGIN_PATH": "none"})
    stored = ingest(Path("f.h5"), env={"HDF5_PLUGIN_PATH": hdf5plugin.PLUGIN_PATH})
    np.testing.assert_array_equal(stored.array("x"), PIXELS)


def test_what_is_read_without_a_key(ingest):
    clean = ingest(npy(PIXELS), "--labels", ingest.file(npy(CODES)))
    save("a", **{"data/images": PIXELS, "data/labels": CODES, "classes": [b"a"], "version": 2})
    ingest(Path("a")).assert_same_as(clean)
    save(**{"train/x": PIXELS, "train/y": CODES, "test/x": PIXELS[:5], "test/y": CODES[:5]})
    message = ingest.fails(Path("f.h5"))
    assert "/test/x  uint8 (5, 9, 11, 3)" in message
    assert "f.h5:/train/x --labels f.h5:/train/y" in message
    for group in ("f.h5:/train", "f.h5:train/"):
        ingest(Path(group)).assert_same_as(clean)
    assert "has no array '/val/x'" in ingest.fails(Path("f.h5:/val/x"))
    assert "--labels :/train/y would add them" in ingest(Path("f.h5:train/x")).notices


def test_matlab_matrices_keep_their_rows(ingest):
    with h5py.File("f.mat", "w", userblock_size=512) as file:
        for key, array in {"X": FEATURES, "y": CODES[:, None] * 1.0}.items():
            file.create_dataset(key, data=array.T).attrs["MATLAB_class"] = b"double"
    with open("f.mat", "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    clean = ingest(npy(FEATURES), "--labels", ingest.file(npy(CODES * 1.0)))
    ingest(Path("f.mat")).assert_same_as(clean)


def test_links_and_virtual_datasets_need_their_files(ingest):
    layout = h5py.VirtualLayout(FEATURES.shape, "f8")
    for name, rows in {"a.h5": slice(20), "b.h5": slice(20, 37)}.items():
        save(name, {"compression": "gzip"}, x=FEATURES[rows])
        layout[rows] = h5py.VirtualSource(name, "x", FEATURES[rows].shape)
    with h5py.File("f.h5", "w") as file:
        file.create_virtual_dataset("all", layout)
        file["rest"] = h5py.ExternalLink("b.h5", "x")
    np.testing.assert_array_equal(ingest(Path("f.h5:all")).array("x"), FEATURES.astype("f4"))
    np.testing.assert_array_equal(ingest(Path("f.h5:rest")).array("x"), FEATURES[20:].astype("f4"))
    Path("b.h5").unlink()
    assert "source b.h5:x is missing" in ingest.fails(Path("f.h5:all"))
    assert "link to b.h5:x" in ingest.fails(Path("f.h5:rest"))


def test_refusals_name_their_cause(ingest):
    save(records=np.zeros(3, "i4,f4"), empty=np.zeros((0, 3)), names=np.char.encode(NAMES))
    with h5py.File("f.h5", "a") as file:
        file.create_dataset("ragged", (3,), h5py.vlen_dtype("f4"))
        file.create_dataset("unwritten", (10**12, 100), "f4", chunks=True)
        assert "open for writing" in ingest.fails(Path("f.h5:/records"))
    for key, words in {
        "records": "DataFrame",
        "empty": "no values",
        "names": "only be --labels",
        "ragged": "varying length",
        "unwritten": "no values were ever written",
    }.items():
        assert words in ingest.fails(Path(f"f.h5:/{key}"))
    frame = save("p.h5", **{"df/axis0": CODES, "df/axis1": CODES, "df/block0_values": FEATURES})
    assert "pandas.read_hdf" in ingest.fails(frame)
    whole = save("g.h5", {"compression": "gzip"}, x=PIXELS).read_bytes()
    assert "cut short" in ingest.fails(whole[:-100])
    assert "damaged" in ingest.fails(whole[:-100] + bytes(100))
    assert "give the file itself" in ingest.fails(gzip.compress(whole))
    assert "neither an .npz nor an HDF5" in ingest.fails(Path(f"{ingest.file(npy(CODES))}:/x"))
    assert "is a shard" in ingest.fails(ingest(whole).folder / "shard-00000.h5")


def test_predict_and_eval(ingest, weir):
    np.savez("f.npz", x=FEATURES, y=NAMES)
    save(options={"compression": "gzip"}, x=FEATURES, y=NAMES.astype(h5py.string_dtype()))
    shard = ingest(Path("f.npz")).folder / "shard-00000.h5"
    weir("train", shard.parent, "-o", "run", "--model", "dense", "--epochs", 2, "--val", 0)
    expected = weir("predict", "run", "f.npz").stdout
    for source in ("f.h5", "f.h5:/x", shard):
        assert weir("predict", "run", source).stdout == expected
    scores = weir("eval", "run", "f.npz").stdout
    assert weir("eval", "run", "f.h5").stdout == scores
    assert weir("eval", "run", "f.h5:/x", "--labels", ":/y").stdout == scores
    before = Path("f.h5").read_bytes()
    weir("predict", "run", "f.h5:/x", "-o", "f.h5", code=(1, 2))
    assert Path("f.h5").read_bytes() == before
    assert "`weir ingest` makes" in weir.fails("train", "f.h5", "-o", "other")


@pytest.mark.memory
def test_memory_is_level_and_within_the_budget(weir):
    peaks = []
    for rows in (3000, 24000):
        x = np.tile(RANDOM.integers(0, 4, (100, 32, 32, 3), np.uint8), (rows // 100, 1, 1, 1))
        options = {"compression": "gzip", "compression_opts": 1, "chunks": (rows, 4, 4, 1)}
        save(f"{rows}.h5", options, x=x)
        peaks.append(weir.peak_bytes("ingest", f"{rows}.h5", "-o", rows, "--mem", "64M")[0])
    assert peaks[1] < min(peaks[0] + (4 << 20), 64 << 20)
    save(options=options | {"chunks": x.shape}, x=x)
    assert "--mem" in weir.fails("ingest", "f.h5", "-o", "d", "--mem", "64M", code=(1, 3))


@pytest.mark.parametrize("lone", [False, True])
def test_inspect_prints_lines_that_open_a_shard(ingest, weir, lone):
    folder = ingest(npy(FEATURES), output=Path('it\'s "é" \\n')).folder
    lines = weir("inspect", folder / "shard-00000.h5" if lone else folder).stdout.splitlines()
    (code,) = [line.strip() for line in lines if "import h5py" in line]
    subprocess.run([sys.executable, "-c", f"{code}; import numpy; numpy.save('x', x)"], check=True)
    np.testing.assert_array_equal(np.load("x.npy"), FEATURES.astype("f4"))
