"""An h5py dataset gives what the same array does."""

import tracemalloc

import h5py
import numpy as np
import pytest

import weir

CODES = np.arange(60) % 3
NAMES = np.array(["cat", "émeu", "ox"])[CODES]


@pytest.fixture
def file():
    with h5py.File("f.h5", "w") as opened:
        yield opened


def digest(dataset):
    return weir.Loader(dataset).summary["digest"]


@pytest.mark.parametrize(
    "labels",
    [
        NAMES.astype(h5py.string_dtype()),
        np.char.encode(NAMES),
        CODES.astype(h5py.enum_dtype({"cat": 0, "émeu": 1, "ox": 2})),
    ],
    ids=["variable", "fixed", "enum"],
)
def test_datasets_and_their_paths(file, labels):
    x = np.random.default_rng(0).normal(size=(60, 7)).astype(">f4")
    file.create_dataset("x", data=x, chunks=(16, 3), compression="gzip")
    file["y"] = labels
    expected = digest(weir.ingest((x, NAMES), "plain"))
    assert digest(weir.ingest((file["x"], file["y"]), "objects")) == expected
    run = weir.train((file["x"], file["y"]), "dense", epochs=1, seed=labels.itemsize)
    np.testing.assert_array_equal(run.predict(file["x"]), run.predict(x))
    file.close()
    assert digest(weir.ingest("f.h5:/x", "paths", labels=":/y")) == expected
    np.testing.assert_array_equal(run.predict("f.h5:/x"), run.predict(x))


def test_tall_chunks_are_decoded_once_in_little_memory(file, monkeypatch):
    x = (np.arange(7000 * 1001, dtype="f4") % 8191).reshape(7000, 1001)
    dataset = file.create_dataset("x", data=x, chunks=(6500, 30), compression="lzf")
    read, spans = h5py.Dataset.__getitem__, set()
    monkeypatch.setattr(
        h5py.Dataset,
        "__getitem__",
        lambda self, at: spans.add(np.s_[at][0].start) or read(self, at),
    )
    tracemalloc.start()
    stored = weir.ingest(dataset, "tall")
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert spans == {0, 6500} and peak_bytes < x.nbytes * 0.7
    assert digest(stored) == digest(weir.ingest(x, "plain"))


def test_a_fill_value_is_missing(file):
    x = np.random.default_rng(0).normal(size=(60, 7)).astype("f4")
    x[::5, 2] = 0.1
    file.create_dataset("x", data=x).attrs["_FillValue"] = np.float32(0.1)
    expected = weir.ingest((np.where(x == x[0, 2], np.nan, x), NAMES), "gaps")
    assert digest(weir.ingest((file["x"], NAMES), "filled")) == digest(expected)
