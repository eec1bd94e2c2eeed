"""`weir export -o FILE.keras`: what Keras predicts with the file, against `weir predict`."""

import json
import re
import resource
import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import SANITIZED
from keras_files import test_files
from keras_files.test_files import RANDOM, SAVED, assert_close, disturbed, numbers, pictures, stack
from pipeline.conftest import make_table

lab, layers = test_files.lab, test_files.layers
FORMAT_1 = Path(__file__).parents[1] / "formats/1"
BRIEFLY = ("--epochs", 2, "--val", 0, "--batch", 8, "--overwrite")


class Exported:
    def __init__(self, lab, keras, run="run"):
        self.about = lab.weir.json("export", run, "-o", "out.keras")
        assert self.about["file_bytes"] == (lab.folder / "out.keras").stat().st_size
        self.model = keras.saving.load_model("out.keras", safe_mode=True)
        self.names = [layer.name for layer in self.model.layers]

    def feeds(self, rows):
        """`rows` is a frame or an array, and only the summary says how to feed it."""
        feeds = []
        for each in self.about["inputs"]:
            taken = rows
            if isinstance(rows, pd.DataFrame):
                taken = rows[each["columns"]].copy()
                for name, names in each["categories"].items():
                    codes = dict(zip(names, each["codes"][name], strict=True))
                    taken[name] = taken[name].astype(str).map(codes)
                for name in each["dates"]:
                    taken[name] = (taken[name] - pd.Timestamp(0)) / pd.Timedelta(days=1)
                for name, offset in each["offsets"].items():
                    taken[name] -= offset
            feeds.append(np.asarray(taken, each["type"]).reshape(-1, *each["shape"][1:]))
        return feeds if len(feeds) > 1 else feeds[0]

    def __call__(self, rows):
        given = self.model.predict_on_batch(self.feeds(rows))
        described = self.about.get("outputs") or [self.about["output"]]
        given = given if len(described) > 1 else [given]
        assert [list(y.shape[1:]) for y in given] == [each["shape"][1:] for each in described]
        columns = [name for each in described for name in each["columns"]]
        return pd.DataFrame(np.column_stack([y.reshape(len(y), -1) for y in given]), None, columns)


def assert_same(actual, expected):
    spread = np.ptp(expected, axis=0)
    assert np.isfinite(expected).all() and spread.max() > 1e-4  # The rows matter to this model.
    np.testing.assert_allclose(actual, expected, rtol=2e-6, atol=2e-6 + 1e-4 * spread.max())


def assert_predicts_alike(lab, keras, rows, source="x.npy", run="run"):
    exported = Exported(lab, keras, run)
    actual = exported(rows)
    classifies = exported.about.get("output", {}).get("name") == "probabilities"
    expected = lab.predict(source, *["--proba"] * classifies, run=run)
    if expected.shape[1] > 1:
        expected = expected[[("probability_" if classifies else "prediction_") + c for c in actual]]
    assert_same(actual.to_numpy(), expected.to_numpy())
    return exported


def assert_is_read_again(lab, source="x.npy", run="run"):
    lab.load("out.keras", out="again")
    expected = lab.outputs(source) if run == "run" else lab.predict(source, run=run).to_numpy()
    assert_same(lab.outputs(source, "again"), expected)


def assert_trains_further(exported, rows, y, loss):
    before = exported(rows)
    exported.model.compile("sgd", loss)
    assert np.isfinite(exported.model.train_on_batch(exported.feeds(rows), y)).all()
    after = exported(rows)
    assert np.isfinite(after.to_numpy()).all() and not np.allclose(after, before, 0, 1e-7)


# ---- Models from --model ------------------------------------------------------------------------

IMAGE_MODELS = {
    "convolutions": "conv:4:3x2:pad=1x1:nobias,batchnorm:torch,relu,maxpool:3:stride=1:pad=1,"
    "concat(conv:2:1,tanh,conv:2:3:same:groups=2|conv:3:1|maxpool:2:stride=1:same),"
    "residual(depthwise:3:same:multiplier=2,batchnorm:momentum=0.5:epsilon=0.1),dropout:0.1:spatial,"
    "multiply(identity|globalavgpool,dense:18,sigmoid),"
    "conv:3:2:stride=2:dilation=2:same,flatten,dense",
    "padding": "conv:3:1,add(maxpool:3:stride=2:pad=1|avgpool:3:stride=2:pad=1|avgpool:2:same),"
    "concat(convtranspose:2:3:stride=2:same|convtranspose:2:3:stride=2:pad=1:extra=1|"
    "convtranspose:2:1:stride=2:extra=1),convtranspose:2:2:stride=3x2:extra=0x1,"
    "depthwise:2:stride=2:dilation=2,conv:3:8x6",
}
SEQUENCE_MODEL = (
    "embedding:9:4,conv:4:2:causal:dilation=2,depthwise:2:causal,convtranspose:4:3:pad=1,"
    "avgpool:3:stride=1:pad=1,maxpool:2:pad=1,layernorm,gelutanh,dense:6:pointwise,reshape:2:12,"
    "alphadropout:0.1:spatial,globalavgpool,dense,sigmoid"
)
RECURRENT_MODEL = (
    "embedding:9:4,lstm:3:bidirectional:dropout=0.1:recurrentdropout=0.2,gru:4:backwards,"
    "concat(lstm:2:states:activation=elu|gru:3:resetbefore:recurrentactivation=hardsigmoid|"
    "rnn:2:nobias:bidirectional|gru:2,globalavgpool),dense"
)
ATTENTION_MODEL = (
    "embedding:9:4,positions,transformer:2:causal,positions:sinusoidal,"
    "attention:3:2:window=2:dropout=0.1,globalavgpool,dense"
)
ACTIVATIONS = (
    "leakyrelu elu selu gelu gelutanh silu mish relu6 hardsigmoid hardsilu softplus softmax"
)
VECTOR_MODEL = (
    "gaussiannoise:0.1,dense:5,gaussiandropout:0.1,dropout:0.2,"
    f"concat({ACTIVATIONS.replace(' ', '|')}),dense"
)


PADDED_MODEL = "masking,sequence,conv:4:2,batchnorm,tanh,maxpool:2,avgpool:2,globalmaxpool,dense"


def test_every_layer_that_is_offered_is_tested_here(lab):
    numbers(lab)
    listed = lab.refused(model="nonsense", code=2).partition("there are")[2].splitlines()[0]
    offered = set(re.findall(r"\w+", listed)) - {"and", "embed"}  # That has a test below.
    tested = " ".join(
        [*IMAGE_MODELS.values(), SEQUENCE_MODEL, RECURRENT_MODEL, ATTENTION_MODEL, VECTOR_MODEL]
    )
    assert {"dense", "residual"} < offered <= set(re.findall(r"\w+", f"{tested} {PADDED_MODEL}"))


@pytest.mark.parametrize("name", IMAGE_MODELS)
def test_layers_of_images(lab, keras, name):
    x = pictures(lab)
    lab.train(*BRIEFLY, "--lr", 0.01, model=IMAGE_MODELS[name])
    exported = assert_predicts_alike(lab, keras, x)
    assert exported.about["inputs"][0]["white"] == 255
    assert_trains_further(exported, x, np.arange(24) % 3, "sparse_categorical_crossentropy")
    assert_is_read_again(lab)


def test_padded_signals(lab, keras):
    x = RANDOM.normal(3, 2, (24, 14, 2)).astype(np.float32)
    x[np.arange(14) > 4 + np.arange(24)[:, None] % 10] = 0
    lab.arrays(x, np.arange(24) % 3)
    lab.train(*BRIEFLY, "--lr", 0.03, model=PADDED_MODEL)
    exported = assert_predicts_alike(lab, keras, x)
    assert_trains_further(exported, x, np.arange(24) % 3, "sparse_categorical_crossentropy")
    assert_is_read_again(lab)


def test_layers_of_sequences_and_one_logit(lab, keras):
    x = RANDOM.integers(0, 9, (24, 6))
    lab.arrays(x, np.arange(24) % 2)
    lab.train(*BRIEFLY, model=SEQUENCE_MODEL)
    exported = assert_predicts_alike(lab, keras, x)
    assert exported.about["output"]["columns"] == ["1"]
    assert exported.names[:2] == ["values", "embedding_1"]
    assert exported.model.get_layer("alphadropout_1").noise_shape == [None, 1, 12]
    assert_is_read_again(lab)


@pytest.mark.parametrize("masking", ["masking:none", "masking"])
def test_attention_and_positions(lab, keras, masking):
    x = RANDOM.integers(1, 9, (24, 6))
    x[::3, :2] = x[1::3, 3:] = 0
    lab.arrays(x, np.arange(24) % 3)
    lab.train(*BRIEFLY, "--lr", 0.03, model=f"{masking},{ATTENTION_MODEL}")
    exported = assert_predicts_alike(lab, keras, x)
    assert exported.model.get_layer("attention_1_heads").dropout == 0.1
    assert [exported.model.get_layer(f"positions_{n}").trainable for n in (1, 2)] == [True, False]
    assert_is_read_again(lab)


@pytest.mark.parametrize("masking", ["masking:none", "masking"])
def test_recurrent_layers(lab, keras, masking):
    x = RANDOM.integers(1, 9, (24, 6))
    x[::3, :2] = x[1::3, 3:] = 0
    lab.arrays(x, np.arange(24) % 3)
    lab.train(*BRIEFLY, "--lr", 0.03, model=f"{masking},{RECURRENT_MODEL}")
    exported = assert_predicts_alike(lab, keras, x)
    layer = exported.model.get_layer("lstm_1_backward")
    assert (layer.go_backwards, layer.dropout, layer.recurrent_dropout) == (True, 0.1, 0.2)
    assert_is_read_again(lab)
    lab.train(*BRIEFLY, model="embedding:9:4,rnn:2:activation=leakyrelu,dense")
    assert "rnn_1" in lab.weir.fails("export", "run", "-o", "other.keras")


@pytest.mark.parametrize("file", ["model.keras", "model.h5"])
def test_a_saved_model_s_attention_is_trained_and_exported(lab, keras, file):
    from pipeline.test_export import assert_gives_the_probabilities

    layers, given = keras.layers, keras.Input((5, 4))
    x = layers.MultiHeadAttention(2, 3, output_shape=(2, 2), use_gate=True)(given, given)
    x = layers.Reshape((5, 4))(x)
    x = layers.GroupQueryAttention(2, 4, 2)(x, given, use_causal_mask=True)
    model = keras.Model(given, layers.Dense(3, "softmax")(layers.Flatten()(x)))
    disturbed(model).save(file)
    rows = RANDOM.normal(size=(24, 5, 4)).astype(np.float32)
    lab.arrays(rows, np.arange(24) % 3)
    lab.load(file)
    assert_close(lab.outputs(), model.predict_on_batch(rows))
    lab.train(*BRIEFLY, model=file)
    assert_predicts_alike(lab, keras, rows)
    assert_gives_the_probabilities(lab, rows)


def test_activations_and_several_targets(lab, keras):
    x = numbers(lab, targets=2)
    lab.train(*BRIEFLY, model=VECTOR_MODEL)
    assert assert_predicts_alike(lab, keras, x).model.get_layer("dropout_1").rate == 0.2
    assert_is_read_again(lab)


def test_what_keras_lacks_is_refused_by_name(lab):
    pictures(lab)
    for layer in "convtranspose:2:2:stride=2:dilation=2", "gaussiandropout:0.1:spatial":
        lab.train(*BRIEFLY, model=f"{layer},dense")
        assert layer.split(":")[0] + "_1" in lab.weir.fails("export", "run", "-o", "out.keras")
        assert not list(lab.folder.glob("out.keras*"))


@pytest.mark.memory
def test_a_resized_resnet_is_exported_in_less_memory_than_its_weights(lab, keras):
    x = pictures(lab, shape=(40, 24, 3))
    flags = "--epochs", 1, "--val", 0, "--resize", 32, "--optimizer", "sgd", "--lr", 1e-4
    lab.train(*flags, model="resnet18")
    assert_predicts_alike(lab, keras, x)
    idle_bytes, _ = lab.weir.peak_bytes("inspect", "data")
    peak_bytes, summary = lab.weir.peak_bytes("export", "run", "-o", "out.keras")
    assert peak_bytes < idle_bytes + (12 << 20) < summary["file_bytes"]


@pytest.mark.parametrize("size", ["4x9", "9x8"])
def test_resizing(lab, keras, size):
    x = pictures(lab)
    lab.train(*BRIEFLY, "--resize", size, model="dense")
    assert_predicts_alike(lab, keras, x)
    assert_is_read_again(lab)


def test_a_signal_with_gaps(lab, keras):
    x = RANDOM.normal([0, 500], [1, 30], (24, 20, 2)).astype(np.float32)
    x[::3, 4] = np.nan
    lab.arrays(x, np.arange(24) % 3)
    lab.train(*BRIEFLY, model="conv:3:3x1,dense")
    assert_predicts_alike(lab, keras, x)
    assert_is_read_again(lab)


def test_a_table_s_cells_are_prepared_as_weir_prepares_them(lab, keras):
    table = make_table(200).drop(columns=["size", "sold"])
    table.insert(1, "floor", RANDOM.choice([2, 10, -1], 200))
    table.insert(2, "day", pd.Timestamp("1969-06-01") + pd.to_timedelta(range(0, 1000, 5), "D"))
    table["moment"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(range(0, 19400, 97), "min")
    table["stamp"] = 1_700_000_000.0 + RANDOM.permutation(200)
    table.loc[::5, "b"] = -9999
    table.loc[199, "colour"] = "only in validation"
    table["constant"] = 3
    lab.frame(table, "--target", "price", "--categorical", "floor")
    lab.train("--epochs", 2, "--split", "tail", model="dense:16,tanh,dense")
    assert_predicts_alike(lab, keras, table, "data.csv")

    table.loc[:9, "colour"] = ["unseen", np.nan] * 5
    table.loc[5:14, ["b", "day", "moment"]] = None
    table.loc[20:22, "c"] = 1, -30, 0.05
    table.loc[23, ["floor", "constant"]] = 7
    table.to_csv("new.csv", index=False)
    exported = assert_predicts_alike(lab, keras, table, "new.csv")
    (taken,) = exported.about["inputs"]
    assert taken["codes"] == {"floor": [-1, 2, 10], "colour": [0, 1, 2, 3]}
    assert set(taken["offsets"]) == {"moment", "stamp"}
    assert_trains_further(exported, table, table.price.to_numpy(), "mae")
    shown = lab.weir("export", "run", "-o", "out.keras").stdout
    assert "0 for blue, 1 for green" in shown and "in days since 1970-01-01, less " in shown
    with zipfile.ZipFile("out.keras") as archive:
        assert json.loads(archive.read("metadata.json"))["weir"].items() <= exported.about.items()

    # It comes back with its gaps and its offsets, also by way of a run, and needs nothing more.
    assert_is_read_again(lab, "new.csv")
    lab.load("again", out="third")
    twice = assert_predicts_alike(lab, keras, table, "new.csv", "third")
    assert twice.names == exported.names and twice.about["inputs"] == [taken]
    assert_same(twice(table).to_numpy(), lab.outputs("new.csv"))


def test_a_study_s_folds_are_averaged(lab, keras):
    x = numbers(lab)
    lab.sweep("--folds", 3, "--epochs", 1, model="dense:4,tanh,dense")
    exported = assert_predicts_alike(lab, keras, x, run="study")
    assert exported.names == ["values", "fold_0", "fold_1", "fold_2", "prediction"]
    assert_is_read_again(lab, run="study")


@pytest.mark.parametrize("run", ["run", "study"])
def test_format_1(lab, keras, run):
    shutil.copytree(FORMAT_1, lab.folder, dirs_exist_ok=True)
    assert_predicts_alike(lab, keras, pd.read_csv("table.csv"), "table.csv", run)


def test_the_file_is_whole_or_untouched(lab):
    numbers(lab)
    lab.train("--epochs", 1, model="dense:20000,dense")
    written = []
    for _ in range(2):
        lab.weir("export", "run", "-o", "out.keras")
        written.append(Path("out.keras").read_bytes())
    assert written[0] == written[1]
    before = set(lab.folder.iterdir())
    for most_bytes in 10_000, len(written[0]) - 1:
        done = subprocess.run(
            lab.weir.command("export", "run", "-o", "out.keras"),
            preexec_fn=lambda most=most_bytes: resource.setrlimit(
                resource.RLIMIT_FSIZE, (most, most)
            ),
            capture_output=True,
            check=False,
        )
        assert done.returncode == 1 and b"File too large" in done.stderr
        assert set(lab.folder.iterdir()) == before
        assert Path("out.keras").read_bytes() == written[0]


# ---- Models from Keras' files -------------------------------------------------------------------


def assert_is_the_same_model(exported, model):
    assert type(exported.model) is type(model)
    assert exported.names == [layer.name for layer in model.layers]
    for ours, theirs in zip(exported.model.weights, model.weights, strict=True):
        if theirs.name != "count":
            np.testing.assert_array_equal(ours.numpy(), theirs.numpy())
        assert ours.trainable == theirs.trainable


@pytest.mark.parametrize("last", ["softmax", None])
def test_a_model_that_needs_nothing_comes_back_as_it_was(lab, keras, layers, last):
    x = pictures(lab)
    parts = layers.Rescaling(1 / 255), layers.Normalization(), layers.Conv2D(2, 3, trainable=False)
    model = stack(keras, (6, 6, 3), *parts, layers.Flatten(), layers.Dense(3, last))
    lab.load("model.keras")
    exported = Exported(lab, keras)
    assert_is_the_same_model(exported, model)
    assert exported.about["output"]["name"] == ("probabilities" if last else "logits")
    np.testing.assert_array_equal(exported(x), model.predict_on_batch(x))


@pytest.mark.parametrize(
    ("feed", "units", "last"),
    [("caffe", 3, None), ("imagenet", 3, "sigmoid"), ("-1..1", 5, "softmax")],
)
def test_what_a_model_was_fed_goes_in(lab, keras, layers, feed, units, last):
    x = pictures(lab, shape=(6, 5, 3))
    convolution = layers.Conv2D(2, 3, activation="tanh", data_format="channels_first", name="own")
    parts = layers.Rescaling(0.01), convolution, layers.Flatten(), layers.Dense(units, last)
    stack(keras, (3, 6, 5), *parts)
    lab.weir(*lab.arguments("--init", "model.keras", f"--feed={feed}", *BRIEFLY))
    assert "own" in assert_predicts_alike(lab, keras, x).names
    assert_is_read_again(lab)


def shops(lab, keras, layers):
    """It has several inputs and outputs, a nested model and a shared layer."""
    table = pd.DataFrame(RANDOM.normal(50, 9, (60, 4)), columns=["a", "b", "price", "weight"])
    table.insert(1, "shop", RANDOM.choice(["x", "y", "z"], 60))
    lab.frame(table, "--target", "weight,price")
    shop, rest = keras.Input((1,), dtype="int32", name="shop"), keras.Input((2,), name="rest")
    shared, inner = layers.Dense(2, name="shared"), keras.Input((2,))
    nested = keras.Model(inner, layers.Dense(2, "tanh")(inner), name="nested")
    looked_up = layers.Flatten()(layers.Embedding(3, 2)(shop))
    x = layers.Concatenate()([nested(looked_up), shared(shared(rest)) * 0.1])
    outputs = layers.Dense(1, name="price")(x), layers.Dense(1, name="weight")(layers.Dense(3)(x))
    model = disturbed(keras.Model([shop, rest], list(outputs)))
    model.save("model.keras")
    return table, model


def test_a_functional_model_keeps_its_layers_between_weir_s(lab, keras, layers):
    table, model = shops(lab, keras, layers)
    lab.load("model.keras")
    assert_is_the_same_model(assert_predicts_alike(lab, keras, table, "data.csv"), model)
    lab.train(*BRIEFLY, model="model.keras")
    exported = assert_predicts_alike(lab, keras, table, "data.csv")
    assert {layer.name for layer in model.layers} < set(exported.names)
    assert exported.model.output_names == ["price_output", "weight_output"]
    assert_trains_further(exported, table, [table.price.values, table.weight.values], ["mae"] * 2)
    assert_is_read_again(lab, "data.csv")


def test_the_folds_of_a_keras_model(lab, keras, layers):
    table, _ = shops(lab, keras, layers)
    lab.sweep("--folds", 2, "--epochs", 2, "--lr", 0.05, model="model.keras")
    assert_predicts_alike(lab, keras, table, "data.csv", "study")
    assert_is_read_again(lab, "data.csv", "study")


def test_a_model_that_names_no_input_gets_one(lab, keras, layers):
    x = numbers(lab)
    model = keras.Sequential([layers.Dense(4, "relu"), layers.Dense(1), layers.Rescaling(9.0)])
    Path("model.json").write_text(model.to_json())
    lab.train(*BRIEFLY, "--feed", "raw", model="model.json")
    assert isinstance(assert_predicts_alike(lab, keras, x).model, keras.Sequential)


def test_gaps_are_filled_for_a_model_that_takes_raw_values(lab, keras, layers):
    x = RANDOM.normal(5, 2, (40, 3)).astype(np.float32)
    x[::4, 1] = np.nan
    lab.arrays(x, np.arange(40) % 2)
    stack(keras, (3,), layers.Dense(1, "sigmoid"))
    lab.load("model.keras")
    assert assert_predicts_alike(lab, keras, x).about["inputs"][0]["imputes"]


@pytest.mark.parametrize("file", ["nested-2.h5", "nested-2.keras"])
def test_a_model_of_keras_2_comes_back_for_keras_3(lab, keras, file):
    """Two of its models share a layer, which Keras 3 could not load."""
    expected = np.load(SAVED / f"{Path(file).stem}.npz")
    lab.arrays(expected["x"], expected["y"], "--task", "regression")
    lab.load(SAVED / file)
    assert_close(Exported(lab, keras)(expected["x"]).to_numpy(), expected["y"])
    lab.train(*BRIEFLY, model=SAVED / file)
    assert_predicts_alike(lab, keras, expected["x"])
    assert "'shared' is, so each has" in lab.weir("export", "run", "-o", "out.keras").stderr


@pytest.mark.skipif(SANITIZED, reason="a build under sanitizers has no Python package")
def test_python_exports_by_the_ending(lab, keras):
    import weir

    x = numbers(lab)
    lab.train(*BRIEFLY, model="dense")
    about = weir.load("run").export("python.keras", quiet=True)
    assert about["inputs"] == assert_predicts_alike(lab, keras, x).about["inputs"]
    assert Path("python.keras").read_bytes() == Path("out.keras").read_bytes()


@pytest.mark.parametrize(
    ("target", "flags"),
    [
        ("size", ("--class-weight", "balanced")),
        ("price", ("--members", 1)),
        ("price", ("--loss", "poisson")),
        ("price", ("--quantiles", "0.1,0.5,0.9")),
        ("low,high", ()),
    ],
)
def test_a_table_s_default_model(lab, keras, target, flags):
    table = make_table(300).assign(shop=[f"s{i % 90}" for i in range(300)])
    table = table.assign(low=(table.price < 4500) * 1, high=(table.price > 5500) * 1)
    table = table.drop(
        columns=list({"price", "size", "sold", "low", "high"} - {*target.split(",")})
    )
    table.to_csv("table.csv", index=False)
    task = ["--task", "multilabel"] * ("," in target)
    lab.weir("ingest", "table.csv", "--target", target, *task, "-o", "table")
    lab.weir(
        "train", "table", "--effort", "fast", "--epochs", 3, *flags, "-o", "run", "--overwrite"
    )
    table.loc[::7, "shop"] = "new"
    table.to_csv("table.csv", index=False)
    actual = Exported(lab, keras)(table)
    expected = lab.predict("table.csv", *["--proba"] * (target != "price"))
    assert_same(actual.to_numpy(), expected.iloc[:, -actual.shape[1] :].to_numpy())


@pytest.mark.parametrize("name", [None, "mobilenetv3_small_050", "resnet10t", "convnext_atto"])
def test_the_networks_for_photos(lab, keras, name):
    from pipeline import hub, images

    pixels, _ = images.ingest(lab, (hub.SIDE, hub.SIDE, 3), 12)
    np.save("x.npy", pixels)
    if name:
        hub.from_timm(lab.folder / "hub", name)
    lab.train(*BRIEFLY, *(("--init", "hub", "--freeze") if name else ()), model=None)
    if name == "convnext_atto":
        assert "export it as ONNX" in lab.weir.fails("export", "run", "-o", "out.keras")
    else:
        assert_predicts_alike(lab, keras, pixels)


def test_a_u_net(lab, keras):
    import onnxruntime

    from pipeline import test_masks

    pixels = test_masks.write(lab, 8)[0].astype(np.float32)
    test_masks.ingest(lab)
    lab.train(*BRIEFLY, model=None)
    lab.weir("export", "run", "-o", "out.onnx")
    session = onnxruntime.InferenceSession("out.onnx")
    (expected,) = session.run(None, {session.get_inputs()[0].name: pixels})
    exported = Exported(lab, keras)
    assert exported.about["output"]["shape"][1:] == list(expected.shape[1:])
    np.testing.assert_allclose(exported.model.predict_on_batch(pixels), expected, atol=1e-5)
