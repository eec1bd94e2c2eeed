"""weir.Loader, held against the arrays that it was given."""

import gc
import json
import os
import pickle
import random
import runpy
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import tifffile
from ingest.pictures import flat, write
from sklearn.preprocessing import StandardScaler

import weir


@pytest.fixture
def numbered():
    """Images that are larger than the window, and whose target is their row."""
    x = np.random.default_rng(0).integers(0, 256, (150, 40, 40, 3), np.uint8)
    return x, weir.ingest((x, np.arange(150)), "numbered", task="regression", shard_size="1M")


def rows_of(batches):
    return np.concatenate([y[:, 0] for _, y in batches]).astype(int)


@pytest.mark.parametrize("window", ["64M", "400K"])
def test_epochs_hold_every_row_and_kept_batches_stay(numbered, window):
    x, dataset = numbered
    loader = weir.Loader(dataset, batch=16, window=window)
    epochs = [list(loader) for _ in range(3)]
    assert (len(loader), loader.rows, loader.shape) == (10, 150, (40, 40, 3))
    again = loader.read(1, 7)
    loader.close()
    for batches in epochs:
        assert [len(images) for images, _ in batches] == [16] * 9 + [6]
        assert sorted(rows_of(batches)) == list(range(150))
        np.testing.assert_allclose(
            np.concatenate([images for images, _ in batches]), x[rows_of(batches)] / 255, 1e-6
        )
    assert len({tuple(rows_of(batches)) for batches in epochs} | {tuple(range(150))}) == 4
    np.testing.assert_array_equal(again[0], epochs[1][7][0])

    resumed = weir.Loader(dataset, batch=50, window=window, threads=1)
    resumed.epoch = 2
    np.testing.assert_array_equal(rows_of(resumed), rows_of(epochs[2]))
    with pytest.raises(weir.UsageError, match="closed"):
        loader.read(0, 0)


def test_orders_and_splits(numbered):
    _, dataset = numbered
    assert list(rows_of(weir.Loader(dataset, shuffle=False, drop_last=True))) == list(range(128))
    loader = weir.Loader(dataset, val=0.2, batch=8, window="400K", augment="flip", resize=20)
    held = rows_of(loader.validation)
    assert len(held) == 30 and list(held) == sorted(held) == list(rows_of(loader.validation))
    assert list(rows_of([loader.validation.read(5, 2)])) == list(held[16:24])
    assert sorted([*held, *rows_of(loader)]) == list(range(150))
    assert loader.read(0, 0)[0].shape == (8, 20, 20, 3)
    with pytest.raises(weir.UsageError, match="no validation rows"):
        _ = weir.Loader(dataset).validation
    with pytest.raises(weir.UsageError, match="there is no batch 15"):
        loader.read(0, 15)
    with pytest.raises(TypeError, match="lr"):
        weir.Loader(dataset, lr=0.1)


def test_scale_gives_raw_pixels(numbered, frame):
    x, dataset = numbered
    loader = weir.Loader(dataset, scale=1, batch=150, val=0.2)
    held = weir.Loader(dataset, scale=1, batch=150, val_data=dataset).validation
    for images, y in (*loader, *loader.validation, *held):
        np.testing.assert_array_equal(images, x[y[:, 0].astype(int)])
    with pytest.raises(weir.UsageError, match="standardised"):
        weir.Loader(weir.ingest(frame, "kinds", target="kind"), scale=2)


def test_a_scale_of_1_gives_a_table_its_own_values(frame):
    dataset = weir.ingest(frame, "kinds", target="kind")
    ((x, _),) = weir.Loader(dataset, scale=1, batch=400, shuffle=False)
    expected = np.hstack([frame[["a", "b, too"]], pd.get_dummies(frame["shade"]), frame[["size"]]])
    np.testing.assert_allclose(x, expected, rtol=1e-6)


def test_measurements_come_standardised_or_raw():
    x = np.random.default_rng(0).normal([0, 300, 9], [1, 20, 0.1], (6, 5, 7, 3)).astype("f4")
    x[0, 0, 0, 1] = np.nan
    for i, image in enumerate(x):
        Path(f"in/{i // 3}").mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(f"in/{i // 3}/{i}.tif", image, photometric="rgb")
    dataset = weir.ingest("in", "measured")
    ((raw, _),) = weir.Loader(dataset, shuffle=False, scale=1)
    np.testing.assert_array_equal(raw, x)
    ((images, _),) = weir.Loader(dataset, shuffle=False)
    expected = StandardScaler().fit_transform(x.reshape(-1, 3).astype(float)).reshape(x.shape)
    np.testing.assert_allclose(images, np.nan_to_num(expected), atol=1e-4)


@pytest.mark.parametrize("keywords", [{}, {"window": "400K"}, {"window": "400K", "shuffle": False}])
def test_shares_are_disjoint_and_equal(numbered, keywords):
    keywords = {"batch": 4, "val": 0.2, **keywords}
    whole = weir.Loader(numbered[1], **keywords)
    shares = [weir.Loader(numbered[1], rank=rank, world_size=7, **keywords) for rank in range(7)]
    assert {(len(share), share.rows) for share in shares} == {(5, 17)}
    for _ in range(3):
        assert [row for share in shares for row in rows_of(share)] == list(rows_of(whole))[:119]
    assert list(rows_of(shares[3].validation)) == list(rows_of(whole.validation))


def test_shares_follow_torchrun_and_not_slurm(numbered, monkeypatch):
    def share(**keywords):
        loader = weir.Loader(numbered[1], **keywords)
        return loader.rank, loader.world_size, loader.rows

    monkeypatch.setenv("SLURM_PROCID", "1")
    monkeypatch.setenv("SLURM_NTASKS", "2")
    assert share() == (0, 1, 150)
    for keywords in (
        {"rank": 2, "world_size": 2},
        {"world_size": 2},
        {"rank": 0, "world_size": 151},
    ):
        with pytest.raises(weir.UsageError, match=r"world.size"):
            share(**keywords)
    monkeypatch.setenv("RANK", "2")
    monkeypatch.setenv("WORLD_SIZE", "4")
    assert share() == (2, 4, 37)
    assert share(world_size=1) == (0, 1, 150)
    assert share(rank=1, world_size=2) == (1, 2, 75)


@pytest.mark.parametrize("seekable_rows", [1000, 0])
@pytest.mark.parametrize("dealt_by", ["keras", "torch"])
def test_processes_of_keras_read_different_batches(numbered, monkeypatch, dealt_by, seekable_rows):
    """Keras is a stand-in here, which deals out indices as its PyDatasetAdapter does in 3.16."""
    orders = [[], []]
    for rank in range(3):
        monkeypatch.setenv("RANK", str(rank))
        monkeypatch.setenv("WORLD_SIZE", "3")
        shards = SimpleNamespace(auto_shard_dataset=True, data_shard_id=rank, num_data_shards=3)
        shards = shards if dealt_by == "keras" else None
        keras = SimpleNamespace(
            utils=SimpleNamespace(PyDataset=object),
            distribution=SimpleNamespace(distribution=lambda shards=shards: shards),
        )
        group = SimpleNamespace(is_available=lambda: True, is_initialized=lambda: True)
        monkeypatch.setitem(sys.modules, "keras", keras)
        monkeypatch.setitem(sys.modules, "torch.distributed", group)
        kind = runpy.run_path(str(Path(weir.__file__).parent / "keras/_batches.py"))["Batches"]
        kind.__getitem__.__globals__["_MOST_SEEKABLE_ROWS"] = seekable_rows
        batches = kind(weir.Loader(numbered[1], batch=8, window="400K"))
        for epoch, order in enumerate(orders):
            batches.on_epoch_begin()
            indices = random.Random(epoch).sample(range(len(batches)), len(batches))
            order.extend(rows_of(batches[i] for i in (indices[rank::3] if shards else indices)))
    assert orders[0] != orders[1] and sorted(orders[0]) == sorted(orders[1]) == list(range(150))


def test_a_dataset_that_is_replaced_is_not_called_damaged(numbered):
    x, dataset = numbered
    loader = weir.Loader(dataset, window="400K", val=0.2)
    weir.ingest((x[:9], np.arange(9)), "numbered", task="regression", overwrite=True)
    assert len(set(rows_of(loader))) == 120
    with pytest.raises(weir.InputError, match="was replaced"):
        _ = loader.validation

    for i in range(66):  # More shards than are held open.
        weir.ingest((x[9 + i : 10 + i], [i]), "numbered", append=True)
    damaged, replaced, removed = (weir.Loader("numbered", batch=1, window="400K") for _ in range(3))
    os.remove("numbered/shard-00000.h5")
    os.remove("numbered/shard-00066.h5")
    with pytest.raises(weir.DamagedError, match="the file is missing"):
        list(damaged)
    weir.ingest((x, np.arange(150)), "numbered", task="regression", overwrite=True)
    with pytest.raises(weir.InputError, match="numbered was replaced while"):
        list(replaced)
    shutil.rmtree("numbered")
    with pytest.raises(weir.InputError, match="numbered was removed while"):
        list(removed)


def test_a_table_is_prepared_on_its_training_rows(frame):
    dataset = weir.ingest(frame, "kinds", target="kind", drop="size")
    loader = weir.Loader(dataset, batch=400, val=0.25, split="tail", shuffle=False)
    numbers = frame[["a", "b, too"]]
    scaled = np.nan_to_num(StandardScaler().fit(numbers[:300]).transform(numbers))
    expected = np.hstack([scaled, pd.get_dummies(frame["shade"]), frame[["b, too"]].isna()])
    (x, y), (held_x, held_y) = *loader, *loader.validation
    np.testing.assert_allclose(np.vstack([x, held_x]), expected, atol=1e-6)
    assert y.dtype == np.int64 and list(loader.classes[[*y, *held_y]]) == list(frame["kind"])


def test_without_targets_it_gives_x_alone(pictures):
    (x,) = weir.Loader(weir.ingest(pictures[0], "bare"), batch=99, shuffle=False)
    np.testing.assert_allclose(x, pictures[0] / 255, 1e-6)


def test_dlpack_keeps_a_batch_alive(numbered):
    x, dataset = numbered
    loader = weir.Loader(dataset, batch=4, shuffle=False)
    lent = loader.read(0, 0)[0].base
    assert isinstance(lent, weir.DeviceArray)
    lent.__dlpack__()  # Dropped unused.
    taken = np.from_dlpack(lent)
    del lent
    gc.collect()
    assert len(rows_of(loader)) == 150
    np.testing.assert_allclose(taken, x[:4] / 255, 1e-6)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_gets_an_error(numbered):
    loader = weir.Loader(numbered[1], window="400K")
    loader.read(0, 0)
    with loader._locks[os.getpid()]:  # As another thread might hold it.
        child = os.fork()
        if child == 0:
            try:
                loader.read(0, 1)
            except weir.UsageError as error:
                loader.close()
                rows = len(rows_of(weir.Loader(numbered[1])))
                Path("said").write_text(f"{error} {rows}")
            finally:
                os._exit(0)
    os.waitpid(child, 0)
    assert "opened before a fork" in Path("said").read_text() and Path("said").read_text().endswith(
        "150"
    )
    assert len(rows_of(loader)) == 150
    with pytest.raises(TypeError, match="another process"):
        pickle.dumps(loader)


def test_a_shard_cut_short_is_an_error(numbered):
    loader = weir.Loader(numbered[1], window="400K", batch=2)
    os.truncate("numbered/shard-00001.h5", 5000)
    with pytest.raises(weir.DamagedError, match=r"shard-00001\.h5"):
        list(loader)


@pytest.mark.memory
def test_memory_is_level_and_planned(numbered, python):
    first, last, planned = json.loads(
        python("""
import weir
def peak():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) << 10
before, loader = peak(), weir.Loader("numbered", batch=50, window="400K")
peaks = [sum(len(x) for x, _ in loader) and peak() - before for _ in range(100)]
print([peaks[9], peaks[-1], loader.summary["plan"]["host_bytes"]])
""")
    )
    assert last <= planned and last - first < 1 << 20


def test_batches_on_the_double_of_cuda(numbered, python, command, monkeypatch):
    """The double's memory faults unless it is copied as a card's would be."""
    folder = Path(command.command()[0]).parents[1] / "double"
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder), prepend=":")
    monkeypatch.setenv("WEIR_CUDA_MODULE", str(folder / "weir_cuda.so"))
    python((Path(__file__).parent / "on_the_double.py").read_text())


def test_it_feeds_pytorch(pictures):
    torch = pytest.importorskip("torch")
    loader = weir.Loader(weir.ingest(pictures, "pictures"), batch=16)
    torch.manual_seed(0)
    nn = torch.nn
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 7 * 6, 3))
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(40):
        for x, y in loader:
            optimizer.zero_grad()
            logits = model(torch.from_numpy(x).permute(0, 3, 1, 2))
            nn.functional.cross_entropy(logits, torch.from_dlpack(y.base)).backward()
            optimizer.step()
    images = torch.tensor(pictures[0] / 255, dtype=torch.float32).permute(0, 3, 1, 2)
    np.testing.assert_array_equal(model(images).argmax(1), pictures[1])


def test_it_feeds_keras(pictures, keras):
    dataset = weir.ingest(pictures, "pictures")
    loader = weir.Loader(dataset, batch=16, val=0.2)
    keras.utils.set_random_seed(0)
    layers = keras.layers
    model = keras.Sequential(
        [
            keras.Input(loader.shape),
            layers.Conv2D(8, 3, activation="relu"),
            layers.Flatten(),
            layers.Dense(3, "softmax"),
        ]
    )
    model.compile(
        keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", metrics=["accuracy"]
    )
    held = weir.keras.Batches(loader.validation)
    asked, read = [], loader.read
    loader.read = lambda *place: asked.append(place) or read(*place)
    history = model.fit(weir.keras.Batches(loader), validation_data=held, epochs=40, verbose=0)
    first = asked[-1][0] - 39
    assert sorted(asked[-160:]) == [(first + epoch, i) for epoch in range(40) for i in range(4)]
    assert history.history["val_accuracy"][-1] == 1
    in_order = weir.keras.Batches(weir.Loader(dataset, batch=16, shuffle=False))
    np.testing.assert_array_equal(model.predict(in_order, verbose=0).argmax(1), pictures[1])


def test_a_loader_follows_the_sets_of_a_tree(tmp_path):
    names = ["train/a", "train/b", "val/a", "val/b", "test/a", "test/b"]
    write(tmp_path / "in", {f"{name}/1.png": flat(level) for level, name in enumerate(names)})
    loader = weir.Loader(weir.ingest("in", "sets"), shuffle=False)
    for each, levels in ((loader, [0, 1]), (loader.validation, [2, 3])):
        assert [round(255 * image[0, 0, 0]) for x, _ in each for image in x] == levels
