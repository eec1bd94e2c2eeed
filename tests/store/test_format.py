"""The stored format, as other programs see it."""

import json
import re
import shutil
import struct
import subprocess
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from xxhash import xxh3_64_intdigest

from store import plain_reader


def read_with_h5py(folder):
    assert h5py.h5z.filter_avail(hdf5plugin.ZSTD_ID)
    parts = []
    for path in sorted(folder.glob("shard-*.h5")):
        with h5py.File(path) as shard:
            assert shard["x"].fletcher32
            parts.append(
                {name: shard[name][:] for name in ("x", "y", "names", "keys") if name in shard}
            )
    return plain_reader.join(parts)


both_readers = pytest.mark.parametrize("read", [read_with_h5py, plain_reader.read_dataset])


def make_houses(weir, rows=20_000):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "noise": random.normal(size=rows),
            "stamp": 1.7e9 + 1000 * random.normal(size=rows),
            "gaps": np.where(random.random(rows) < 0.1, np.nan, random.integers(0, 90, rows)),
            "ward": [f"区{row // 3000}" for row in range(rows)],
            "price": random.lognormal(12, 1, rows),
        }
    )
    table.to_csv(weir.folder / "houses.csv", index=False)
    weir("ingest", "houses.csv", "--target", "price", "--shard-size", "128K", "-o", "houses")
    return table


def rewrite_manifest(folder, change):
    manifest = plain_reader.read_manifest(folder)
    del manifest["checksum"]
    change(manifest)
    body = json.dumps(manifest).encode()[1:]
    (folder / "manifest.json").write_bytes(plain_reader.seal_of(body) + body)


@both_readers
def test_a_table_reads_as_pandas_has_it(weir, read):
    table = make_houses(weir)
    manifest = plain_reader.read_manifest(weir.folder / "houses")
    assert len(manifest["shards"]) > 2
    stored = read(weir.folder / "houses")
    offsets = [column.get("offset", 0) for column in manifest["schema"]["features"][:3]]
    assert offsets == [0, pytest.approx(1.7e9, abs=5000), 0]
    assert_array_equal(stored["x"][:, :3], (table.iloc[:, :3] - offsets).to_numpy(np.float32))
    assert_array_equal(stored["y"], table[["price"]].to_numpy(np.float32))
    wards = np.array(manifest["schema"]["features"][3]["categories"])
    assert list(wards[stored["x"][:, 3].astype(int)]) == list(table["ward"])


@both_readers
def test_images_keep_their_pixels_targets_and_names(weir, read):
    program = Path(weir.command()[0]).with_name("store_write_images")
    subprocess.run([program], cwd=weir.folder, check=True)
    floats, small = read(weir.folder / "float32"), read(weir.folder / "uint8")
    rows = np.arange(400)
    assert (floats["x"].dtype, small["x"].dtype) == (np.float32, np.uint8)
    assert floats["x"].shape == (400, 11, 11, 3)
    assert_array_equal(floats["x"], small["x"])
    ramp = rows[:, None, None, None] + np.arange(121).reshape(11, 11, 1)
    assert set(((floats["x"] - ramp) % 256).flat) == set(range(8))  # The ramp and its noise.
    assert floats["y"].dtype == np.int32
    assert_array_equal(floats["y"], rows % 3)
    assert_array_equal(small["y"], np.stack([rows / 4, rows / 4 - 1], axis=1))
    assert [name.decode() for name in small["names"]] == [f"猫/{row}.jpg" for row in rows]
    values = weir.json("inspect", "uint8")["values"]
    assert_allclose([values["mean"], values["std"]], [small["x"].mean(), small["x"].std()], 1e-12)


@both_readers
def test_keys_trace_rows_to_their_source_and_fingerprint_images(weir, read):
    table = pd.DataFrame({"x": np.arange(30_000) / 8, "y": np.arange(30_000) / 2})
    table.loc[[20_000, 20_001, 29_000], "y"] = np.nan  # The first chunks then have no keys.
    table.to_csv(weir.folder / "gaps.csv", index=False)
    weir("ingest", "gaps.csv", "--target", "y", "-o", "gaps")
    groups, skipped = read(weir.folder / "gaps")["keys"].T
    assert not groups.any()
    assert_array_equal(np.arange(len(skipped)) + skipped, table.dropna().index)

    pixels = np.random.default_rng(0).integers(0, 255, (70, 16, 16, 1), "u1")
    np.save(weir.folder / "pixels.npy", pixels)
    weir("ingest", "pixels.npy", "--dtype", "uint8", "-o", "pixels")
    fingerprints = read(weir.folder / "pixels")["keys"].view("<u8")[:, 1]
    assert fingerprints.tolist() == [xxh3_64_intdigest(row.astype("<f4")) for row in pixels]


def test_each_shard_describes_itself(weir):
    table = make_houses(weir)
    first_row = 0
    for path in sorted((weir.folder / "houses").glob("*.h5")):
        file = path.read_bytes()
        own = plain_reader.read_own_manifest(file)
        with h5py.File(path) as shard:
            assert json.loads(shard["manifest"][()]) == own
        y = plain_reader.read_shard(file, own, own["shards"][0])["y"][:, 0].astype(float)
        assert_array_equal(y, table["price"].to_numpy(np.float32)[first_row:][: own["rows"]])
        statistics = [own["statistics"][key][-1] for key in ("count", "mean", "m2", "min", "max")]
        assert_allclose(statistics, [len(y), y.mean(), y.var() * len(y), y.min(), y.max()], 1e-12)
        first_row += own["rows"]
    assert first_row == len(table)


def test_the_example_in_the_manual_runs(weir, monkeypatch, pytestconfig):
    table = make_houses(weir, rows=100)
    manual = (pytestconfig.rootpath / "docs/format.md").read_text(encoding="utf-8")
    monkeypatch.chdir(weir.folder)
    scope = {}
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], scope)
    assert scope["names"] == list(table.columns[:-1])
    assert scope["x"].shape == (100, 4)


def test_shuffle_is_used_only_where_it_helps(weir):
    random = np.random.default_rng(0)
    whole = random.integers(0, 60_000, (4000, 8))
    repeated = random.normal(size=(40, 8))[random.integers(0, 40, 4000)]
    for name, values, mask in (("whole", whole, 0), ("repeated", repeated, 1)):
        pd.DataFrame(values, columns=list("abcdefgh")).to_csv(weir.folder / "t.csv", index=False)
        weir("ingest", "t.csv", "-o", name)
        with h5py.File(weir.folder / name / "shard-00000.h5") as shard:
            assert shard["x"].id.get_chunk_info(0).filter_mask == mask
            assert_array_equal(shard["x"][:], values.astype(np.float32))


def test_a_dataset_grows_by_listing_more_shards(weir):
    """A short chunk then stands in the middle."""
    table = make_houses(weir, rows=100)
    folder = weir.folder / "houses"
    shutil.copy(folder / "shard-00000.h5", folder / "more.h5")

    def double(manifest):
        manifest["shards"].append(manifest["shards"][0] | {"file": "more.h5"})
        manifest["rows"] *= 2
        for key in ("count", "m2"):
            manifest["statistics"][key] = [2 * value for value in manifest["statistics"][key]]

    rewrite_manifest(folder, double)
    head = weir.json("inspect", "houses", "--verify", "--head", 1000)["head"]
    prices = np.float32([row["cells"][-1] for row in head])
    assert_array_equal(prices, np.tile(table["price"].to_numpy(np.float32), 2))


def test_unknown_keys_change_nothing(weir):
    def extend(manifest):
        schema = manifest["schema"]
        objects = [manifest, schema, schema["reading"], manifest["statistics"]]
        for each in objects + schema["features"] + manifest["shards"]:
            each["later"] = [1]

    make_houses(weir, rows=100)
    before = weir.json("inspect", "houses", "--verify")
    rewrite_manifest(weir.folder / "houses", extend)
    assert weir.json("inspect", "houses", "--verify") == before
    weir("train", "houses", "--model", "dense", "--epochs", 1, "--stage", "local", "-o", "run")
    [copy] = weir.folder.glob("local/*")
    assert weir.json("inspect", copy)["digest"] == before["digest"]


def test_a_newer_format_is_named_and_left_alone(weir):
    make_houses(weir, rows=100)
    folder = weir.folder / "houses"
    rewrite_manifest(folder, lambda manifest: manifest.update(format=3, schema=None))
    before = {path: path.read_bytes() for path in folder.iterdir()}
    shard = bytearray(before[folder / "shard-00000.h5"].replace(b'"format":2', b'"format":3'))
    offset, size = struct.unpack("<QQ", shard[-40:-24])
    shard[-24:-16] = struct.pack("<Q", xxh3_64_intdigest(shard[offset : offset + size]))
    (weir.folder / "alone.h5").write_bytes(shard)
    ingest = "ingest", "houses.csv", "-o", "houses"
    for command in ("inspect", "houses"), ("inspect", "alone.h5"), ingest, (*ingest, "--append"):
        message = weir.fails(*command)
        assert message.endswith("is in format 3, and this weir reads up to 2; upgrade weir\n")
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda m: m["schema"].update(dtype="float16"), '"dtype" is not valid'),
        (lambda m: m.update(rows=99), '"rows" is not valid'),
        (lambda m: m.update(chunk_rows=2**30), '"chunk_rows" is not valid'),
        (lambda m: m.update(chunk_rows=1000), "shard-00000.h5 is damaged"),
        (lambda m: m["schema"].update(shape=[5]), '"features" is not valid'),
        (lambda m: m["schema"].update(task="classification"), '"targets" is not valid'),
        (lambda m: m["schema"]["features"][3].update(categories=[]), "'ward' holds a category"),
        (lambda m: m["statistics"].update(count=[1]), "statistics do not match"),
        (lambda m: m["shards"][0].update(file="../houses.csv"), '"file" is not valid'),
        (lambda m: m["shards"][0].update(name_bytes=8), "index of chunk 0 is malformed"),
        (lambda manifest: manifest.update(chunk_rows=2**26), "too small for the chunks"),
    ],
)
def test_a_sealed_manifest_is_still_checked(weir, change, words):
    make_houses(weir, rows=100)
    rewrite_manifest(weir.folder / "houses", change)
    assert words in weir.fails("inspect", "houses")


@pytest.mark.skipif(not shutil.which("h5repack"), reason="h5repack is not installed")
def test_a_repacked_shard_is_refused_by_name(weir):
    make_houses(weir)
    shard, repacked = weir.folder / "houses/shard-00001.h5", weir.folder / "repacked.h5"
    subprocess.run(["h5repack", shard, repacked], check=True)
    assert "repacked.h5 is " in weir.fails("inspect", "repacked.h5", "--verify")
    repacked.replace(shard)
    assert "houses/shard-00001.h5 is damaged" in weir.fails("inspect", "houses")
