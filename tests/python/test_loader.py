"""weir.Loader, held against the arrays that it was given."""

import gc
import json
import os
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import StandardScaler

weir = pytest.importorskip("weir", reason="a build under sanitizers has no Python package")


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


def test_it_feeds_keras(pictures):
    keras = pytest.importorskip("keras")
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
