"""Whatever holds the rows, a model ends with the bits that it has from plain float32 arrays."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from keras_models.compare import assert_same_outputs, trains_like_keras
from keras_models.small import QUIET, X, Y, assert_close, assert_same_bits, network
from PIL import Image

import weir


def mapped(values, mode="r", order="C"):
    """In a file that is large enough for its pages to be given back."""
    shape = (len(values) * 20000, values.shape[1])
    name = f"{values.shape[1]}.bin"
    np.memmap(name, np.float64, "w+", shape=shape, order=order)[::-20000] = values * (mode != "c")
    rows = np.memmap(name, np.float64, mode, shape=shape, order=order)[::-20000]
    if mode == "c":
        rows[:] = values
    return rows


def stored(values):
    return h5py.File(f"{values.shape[1]}.h5", "w").create_dataset("values", data=values)


def tensor(values):
    import keras

    return keras.ops.convert_to_tensor(values)


HOLDERS = {
    "float64": lambda values: values.astype(">f8"),
    "strided": lambda values: np.asfortranarray(np.repeat(values, 2, 0))[::2],
    "objects": lambda values: values.astype(object),
    "lists": np.ndarray.tolist,
    "pandas": lambda values: pd.DataFrame(values, index=range(99, 77, -1)).astype({0: "Float64"}),
    "pandas of one type": pd.DataFrame,
    "polars": lambda values: pytest.importorskip("polars").DataFrame(values),
    "sparse": lambda values: pytest.importorskip("scipy.sparse").csr_matrix(values),
    "memmap": mapped,
    "memmap by columns": lambda values: mapped(values, order="F"),
    "memmap with changes": lambda values: mapped(values, mode="c"),
    "h5py": stored,
    "tensor": tensor,
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_arrays_frames_and_files(keras, holder):
    def trained(x, y):
        model = network(keras)
        arguments = QUIET | {"shuffle": True, "epochs": 2, "validation_split": 0.2}
        history = weir.keras.fit(model, x, y, **arguments).history
        return history, weir.keras.predict(model, x, verbose=0).tobytes()

    assert trained(HOLDERS[holder](X), HOLDERS[holder](Y)) == trained(X, Y)


def test_series_and_small_integers(keras):
    def build():
        return network(keras, outputs=1, inputs=(1,))

    x, y = pd.Series((X[:, 0] * 9).astype(np.int8)), pd.Series(Y[:, 0] > 0)
    trains_like_keras(build, x, y, sample_weight=pd.Series(np.arange(22.0)))


def test_rows_that_fill_many_slots(keras):
    draw = np.random.default_rng(0)
    x, y = draw.normal(size=(23, 40000)), draw.normal(size=(23, 2))
    model, _ = trains_like_keras(
        lambda: network(keras, keras.optimizers.SGD(1e-5), inputs=(40000,)), x, y
    )
    shuffled = weir.keras.fit(
        model,
        x,
        y,
        batch_size=23,
        verbose=0,
        callbacks=[keras.callbacks.LearningRateScheduler(lambda _: 0.0)],
    )
    assert shuffled.history["loss"][0] == pytest.approx(model.evaluate(x, y, verbose=0), rel=1e-4)


def test_a_frame_of_text_or_dates_is_refused(keras):
    for cell in "word", pd.Timestamp("2020-01-01"):
        frame = pd.DataFrame(X[:, :3]).assign(odd=cell)
        with pytest.raises(weir.InputError, match=r"x must hold numbers.*('odd'|'word')"):
            weir.keras.predict(network(keras), frame, verbose=0)


def test_batches_that_another_program_makes(keras):
    def batches(sizes=(4, 4, 4, 4, 4, 2)):
        for end, size in zip(np.cumsum(sizes), sizes, strict=True):
            yield X[end - size : end], Y[end - size : end]

    class Listed(keras.utils.PyDataset):
        def __len__(self):
            return 6

        def __getitem__(self, index):
            return list(batches())[index]

    sources = [(listed := Listed(), None), ((one for _ in range(2) for one in batches()), 6)]
    if keras.backend.backend() == "torch":
        sources.append(
            (
                pytest.importorskip("torch").utils.data.DataLoader(list(zip(X, Y, strict=True)), 4),
                None,
            )
        )
    if keras.backend.backend() == "tensorflow":
        rows = pytest.importorskip("tensorflow").data.Dataset.from_tensor_slices((X, Y))
        sources.append((rows.batch(4), None))
    expected = weir.keras.fit(reference := network(keras), X, Y, epochs=2, **QUIET).history
    for source, steps in sources:
        history = weir.keras.fit(
            model := network(keras), source, epochs=2, steps_per_epoch=steps, **QUIET
        )
        assert history.history["loss"] == pytest.approx(expected["loss"])
        assert_same_bits(model, reference)

    uneven, model, reference = (2, 5, 1, 5, 7, 2), network(keras), network(keras)
    weir.keras.fit(model, batches(uneven), verbose=0)
    for x, y in batches(uneven):
        reference.train_on_batch(x, y)
    assert_close(model.weights, reference.weights)
    assert_same_outputs(
        weir.keras.predict(model, batches(uneven), verbose=0), model.predict(X, verbose=0)
    )
    with pytest.raises(weir.UsageError, match="give validation_data"):
        weir.keras.fit(model, listed, validation_split=0.1)
    with pytest.raises(weir.UsageError, match="should not be passed"):
        weir.keras.fit(model, listed, Y)


@pytest.fixture
def frame():
    shades = np.resize(["pale", "dark", "mid"], len(X))
    return pd.DataFrame(
        {"a": X[:, 0] + 50, "shade": shades, "size": Y[:, 0], "kind": np.roll(shades, 1)}
    )


@pytest.mark.filterwarnings("ignore:`shuffle=True` was passed")
@pytest.mark.parametrize(("count", "steps"), [(3, None), (4, 2), (None, 2)])
def test_a_datasets_hooks_follow_the_epochs_and_see_the_weights(keras, count, steps):
    class Mining(keras.utils.PyDataset):
        num_batches = count

        def __init__(self, model):
            super().__init__()
            self.model, self.kernels = model, []

        def on_epoch_begin(self):
            self.first = len(self.kernels)

        def __getitem__(self, index):
            return X[self.first :][:4], Y[self.first :][:4]

        def on_epoch_end(self):
            self.kernels.append(self.model.get_weights()[0])

    ours, theirs = Mining(network(keras)), Mining(network(keras))
    weir.keras.fit(ours.model, ours, epochs=3, steps_per_epoch=steps, verbose=0)
    theirs.model.fit(theirs, epochs=3, steps_per_epoch=steps, verbose=0)
    assert len(ours.kernels) == 4
    if keras.backend.backend() == "torch":  # The others read batches ahead.
        np.testing.assert_allclose(ours.kernels, theirs.kernels, atol=1e-6)


def test_a_late_bad_row_keeps_the_whole_epochs_before_it(keras):
    def build():
        return network(keras, loss="sparse_categorical_crossentropy", last="softmax")

    model, reference, classes = build(), build(), Y.argmax(1)
    batches = ((X, y) for y in (classes, classes, classes + 2))
    with pytest.raises(weir.InputError):
        weir.keras.fit(model, batches, epochs=3, steps_per_epoch=1, verbose=0)
    reference.fit(X, classes, epochs=2, verbose=0)
    assert_close(model.weights, reference.weights)
    assert_close(model.optimizer.variables, reference.optimizer.variables)


def inputs_of(frame):
    return np.hstack([frame[["a"]], pd.get_dummies(frame["shade"])]).astype(np.float32)


@pytest.mark.filterwarnings("ignore:Your input ran out")
@pytest.mark.parametrize(
    "loss", ["mse", "sparse_categorical_crossentropy", "categorical_crossentropy"]
)
def test_a_dataset_gives_its_own_values(keras, frame, loss, capsys):
    hot = pd.get_dummies(frame["kind"]).to_numpy()
    y = frame["size"] if loss == "mse" else hot.argmax(1) if "sparse" in loss else hot
    target, other = ("size", "kind") if loss == "mse" else ("kind", "size")
    dataset = weir.ingest(frame, "table", target=target, drop=other, quiet=True)
    head = {"outputs": 1} if loss == "mse" else {"outputs": 3, "last": "softmax"}
    model, reference = network(keras, loss=loss, **head), network(keras, loss=loss, **head)
    arguments = QUIET | {"epochs": 3, "validation_split": 0.2, "steps_per_epoch": 3}
    history = weir.keras.fit(model, dataset, **arguments, quiet=False).history
    assert "4 inputs from 2 columns, unscaled, with categories one-hot" in capsys.readouterr().err
    assert history == weir.keras.fit(reference, inputs_of(frame), y, **arguments).history
    assert_same_bits(model, reference)
    expected = model.predict(inputs_of(frame), verbose=0)
    assert_same_outputs(weir.keras.predict(model, dataset, verbose=0), expected)
    assert weir.keras.evaluate(model, dataset, verbose=0) == pytest.approx(
        model.evaluate(inputs_of(frame), np.asarray(y, np.float32), verbose=0), rel=1e-4
    )


def test_images_come_from_0_to_255_and_a_loaders_as_it_prepares_them(keras):
    pixels = np.random.default_rng(0).integers(0, 256, (22, 5, 4, 3), np.uint8)
    labels = np.arange(22) % 2
    dataset = weir.ingest((pixels, labels), "pictures", quiet=True)

    def trained(*data):
        keras.utils.set_random_seed(0)
        model = keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(1, "sigmoid")])
        model.compile(keras.optimizers.SGD(1e-5), "binary_crossentropy")
        weir.keras.fit(model, *data, epochs=2, **QUIET)
        return model

    assert_same_bits(trained(dataset), trained(pixels, labels))
    with weir.Loader(dataset, batch=4, shuffle=False) as loader:
        assert_close(trained(loader).weights, trained(pixels / 255, labels).weights)


def test_a_dataset_in_sets_validates_on_its_own(keras):
    for name, count in ("train", 6), ("val", 2):
        for i in range(count):
            Path(f"photos/{name}/{i % 2}").mkdir(parents=True, exist_ok=True)
            Image.new("L", (2, 2), i + 100 * (name == "val")).save(f"photos/{name}/{i % 2}/{i}.png")
    dataset = weir.ingest("photos", "pictures", channels=1, quiet=True)
    mean = keras.layers.Dense(1, kernel_initializer=keras.initializers.Constant(0.25))
    model = keras.Sequential([keras.layers.Flatten(), mean])
    model.compile(keras.optimizers.SGD(0.0), "mae")
    history = weir.keras.fit(
        model, dataset, validation_data=dataset, batch_size=4, verbose=0
    ).history
    assert history == {"loss": [2.0], "val_loss": [100.0]}  # The pixels less the classes.
    with pytest.raises(weir.UsageError, match="came in sets"):
        weir.keras.evaluate(model, dataset, verbose=0)


def test_a_dataset_that_would_mislead_is_refused(keras, frame):
    def ingest(table, name, target="size", drop="kind"):
        return weir.ingest(table, name, target=target, drop=drop, quiet=True)

    model, dataset = network(keras, outputs=1), ingest(frame, "table")
    with pytest.raises(weir.InputError, match=r"missing values in \['a'\]"):
        weir.keras.fit(model, ingest(frame.assign(a=frame["a"].shift()), "gaps"), verbose=0)
    other = ingest(frame.replace("dark", "very dark"), "other")
    with pytest.raises(weir.InputError, match="other columns or categories"):
        weir.keras.fit(model, dataset, validation_data=other, verbose=0)
    binary = network(keras, loss="binary_crossentropy", outputs=1)
    with pytest.raises(weir.InputError, match="3 classes"):
        weir.keras.fit(binary, ingest(frame, "kinds", "kind", "size"), verbose=0)
