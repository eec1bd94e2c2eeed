"""`weir train --model FILE` and `--init FILE`, against the Keras that saved the file."""

import json
import shlex
import shutil
import struct
import zipfile
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from pipeline.conftest import Lab
from pipeline.test_export import Exported

SAVED = Path(__file__).parent
RANDOM = np.random.default_rng(0)


class Files(Lab):
    def arguments(self, *flags, model=None, data="data", out="run"):
        named = ("--model", model) if model else ()
        return ("train", data, *named, "-o", out, "--device", self.device, *flags)

    def arrays(self, x, y, *flags):
        np.save(self.folder / "x.npy", x)
        np.save(self.folder / "y.npy", y)
        self.weir("ingest", "x.npy", "--labels", "y.npy", "-o", "data", "--overwrite", *flags)

    def frame(self, frame, *flags):
        frame.to_csv(self.folder / "data.csv", index=False)
        self.weir("ingest", "data.csv", "-o", "data", "--overwrite", *flags)

    def load(self, file, *flags, **keywords):
        """Makes a run that has the file's weights, and returns its notices."""
        flags = "--init", file, "--lr", 0, "--epochs", 1, "--val", 0, "--overwrite", *flags
        return self.weir(*self.arguments(*flags, **keywords)).stderr

    def outputs(self, source="x.npy", run="run"):
        classifies = self.stored(run)["schema"]["task"] == "classification"
        table = self.predict(source, *["--proba"] * classifies, run=run)
        return (table.filter(like="probability_") if classifies else table).to_numpy()

    def stored(self, run="run"):
        return json.loads((self.folder / run / "run.json").read_text())

    def variables(self, run="run"):
        weights = self.weights(run)
        return {
            f"{each['layer'][-1]}/{each['name']}": weights[each["tensor"]]
            for each in self.stored(run)["keras"]["variables"]
            if "tensor" in each
        }


@pytest.fixture
def lab(weir, monkeypatch):
    monkeypatch.chdir(weir.folder)
    return Files(weir)


@pytest.fixture
def layers(keras):
    keras.utils.set_random_seed(0)
    return keras.layers


def assert_close(actual, expected):
    assert np.ptp(expected) > 1e-4
    np.testing.assert_allclose(actual, expected, rtol=2e-4, atol=2e-5)


def disturbed(model):
    """No weight keeps a value, such as a bias's 0, that would hide its being lost."""
    for weight in model.weights:
        if weight.dtype.startswith(("float", "bfloat")) and len(weight.shape) == 1:
            weight.assign(RANDOM.uniform(0.2, 0.7, weight.shape))
    return model


def stack(keras, shape, *layers, file="model.keras"):
    model = disturbed(keras.Sequential([keras.Input(shape), *layers]))
    model.save(file)
    return model


def predicted(model, x):
    return model.predict(x, verbose=0)


def numbers(lab, rows=40, columns=3, targets=1):
    x = RANDOM.normal(5, 2, (rows, columns)).astype(np.float32)
    lab.arrays(x, (x[:, :targets] * 3 + x[:, -1:] + 100).astype(np.float32))
    return x


def pictures(lab, classes=3, shape=(6, 6, 3)):
    x = RANDOM.integers(0, 256, (24, *shape), np.uint8)
    lab.arrays(x, np.arange(24) % classes)
    return x.astype(np.float32)


def repack(source, to, method=zipfile.ZIP_STORED, **changes):
    """`changes` are functions of an entry's bytes, by the first word of its name."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(to, "w", method) as new:
        for name in old.namelist():
            new.writestr(name, changes.get(name.split(".")[0], bytes)(old.read(name)))


# Reading.


def test_every_form_of_a_saved_model_predicts_as_keras_does(lab, keras, layers):
    x = numbers(lab, targets=2)
    shared, normalization = layers.Dense(3), layers.Normalization()
    first = keras.Sequential([keras.Input((3,)), layers.BatchNormalization(), shared])
    inner, inputs = keras.Input((3,)), keras.Input((3,))
    second = keras.Model(inner, layers.Dense(3, "tanh")(shared(inner)))
    y = second(first(normalization(inputs)))
    y = layers.ReLU(max_value=np.inf)(y * 2 + second(y))
    model = disturbed(keras.Model(inputs, layers.Dense(2)(y)))
    normalization.adapt(x)
    model.compile("sgd", "mae")
    model.save("model.keras")
    model.save("model.h5")
    model.save("folder", zipped=False)
    model.save_weights("model.weights.h5")
    repack("model.keras", "deflated.keras", zipfile.ZIP_DEFLATED)
    shutil.copy("model.h5", "no ending")
    expected = predicted(model, x)
    for file in "model.keras", "model.h5", "folder", "deflated.keras", "no ending":
        notices = lab.load(file)
        assert "the model is fed the source's own values, unscaled, since it scales" in notices
        assert f"the optimiser and the loss that {file} was compiled with are not" in notices
        assert_close(lab.outputs(), expected)
    lab.load("model.weights.h5", model="model.keras")
    assert_close(lab.outputs(), expected)
    assert lab.stored()["result"]["trained_parameters"] == sum(
        np.prod(weight.shape) for weight in model.trainable_weights
    )


@pytest.mark.parametrize(
    ("weights", "model"),
    [
        ("nested-2.h5", None),
        ("nested-2.keras", None),
        ("nested-3.keras", None),
        ("operations-2.h5", None),
        ("attention-2.h5", None),
        ("attention-2.keras", None),
        ("recurrent-2.h5", None),
        ("recurrent-2.keras", None),
        ("recurrent-3.keras", None),
        ("early_recurrent-2.h5", None),
        ("masks-2.h5", None),
        ("masks-3.keras", None),
        ("convolutions-2.old-weights.h5", "convolutions-2.json"),
    ],
)
def test_files_of_earlier_releases(lab, weights, model):
    expected = np.load(SAVED / f"{weights.split('.')[0]}.npz")
    lab.arrays(expected["x"], expected["y"], "--task", "regression")
    lab.load(SAVED / weights, model=model and SAVED / model)
    assert_close(lab.outputs(), expected["y"])


@pytest.mark.parametrize("file", ["nested-2.h5", "operations-2.h5"])
def test_keras_3_loads_what_a_run_keeps_of_a_keras_2_model(lab, keras, file):
    expected = np.load(SAVED / file.replace(".h5", ".npz"))
    lab.arrays(expected["x"], expected["y"], "--task", "regression")
    lab.load(SAVED / file)
    model = keras.saving.deserialize_keras_object(lab.stored()["keras"]["model"])
    variables = lab.variables()
    for weight in model.weights:
        weight.assign(variables.get("/".join(weight.path.split("/")[-2:]), weight))
    for layer in model.layers:
        getattr(layer, "finalize_state", list)()
    assert_close(predicted(model, expected["x"]), expected["y"])


def test_legacy_weights_without_telling_names_go_by_keras_order(lab):
    expected = np.load(SAVED / "nested-2.npz")
    lab.arrays(expected["x"], expected["y"], "--task", "regression")
    shutil.copy(SAVED / "nested-2.h5", "model.h5")
    with h5py.File("model.h5", "r+") as file:
        group = file["model_weights/first"]
        names = [f"param_{i}" for i in range(len(group.attrs["weight_names"]))]
        for old, new in zip(group.attrs.pop("weight_names"), names, strict=True):
            group.move(old, new)
        # As Keras cuts up a list that is too long for one attribute.
        group.attrs["weight_names0"] = np.array(names[:3], "S")
        group.attrs["weight_names1"] = np.array(names[3:], "S")
    lab.load("model.h5")
    assert_close(lab.outputs(), expected["y"])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64", "mixed_float16"])
def test_weights_of_other_types_are_widened_or_rounded(lab, keras, layers, dtype):
    x = numbers(lab)
    model = stack(keras, (3,), layers.Dense(1, dtype=dtype))
    kernel, bias = (np.asarray(each, np.float64) for each in model.get_weights())
    assert f"compute in {dtype}" in lab.load("model.keras")
    assert_close(lab.outputs(), x @ kernel + bias)


def test_damage_and_the_wrong_file_are_named(lab, keras, layers):
    numbers(lab)
    model = stack(keras, (3,), layers.Dense(4, name="hidden"), layers.Dense(1))
    model.save("model.h5")
    model.save_weights("model.weights.h5")
    Path("model.json").write_text(model.to_json())
    whole = Path("model.keras").read_bytes()
    first = model.get_weights()[0].tobytes()
    Path("cut.keras").write_bytes(whole[:-100])
    Path("flipped.keras").write_bytes(whole.replace(first, first[::-1]))
    Path("cut.h5").write_bytes(Path("model.h5").read_bytes()[:5000])
    Path("text.keras").write_text("<html>Not found</html>")
    Path("other.json").write_text('{"model_type": "bert"}')
    repack(
        "model.keras", "nan.keras", model=lambda h5: h5.replace(first[:4], struct.pack("f", np.nan))
    )
    repack(
        "model.keras", "long.keras", zipfile.ZIP_DEFLATED, config=lambda text: text + b" " * 2**23
    )
    repack(
        "model.keras",
        "no-rate.keras",
        config=lambda text: text.replace(b'"units": 4', b'"units": NaN'),
    )
    stack(keras, (3,), layers.Lambda(lambda x: x, name="own"), layers.Dense(1), file="lambda.keras")
    for file, cause in {
        "cut.keras": "damaged or cut short",
        "flipped.keras": "CRC error",
        "cut.h5": "damaged or cut short",
        "text.keras": "is no .keras, HDF5 or JSON file",
        "other.json": "describes no Keras model",
        "absent.keras": "No such file",
        "nan.keras": "the kernel of 'hidden': it is not finite",
        "long.keras": "the limit is 8.0 MiB",
        "no-rate.keras": "units=NaN is not supported",
        "lambda.keras": "own (Lambda): weir runs no code",
        "model.json": "has no weights; name it with --model",
    }.items():
        message = lab.refused("--init", file)
        assert file in message and cause in message
    assert "name it with --init" in lab.refused(model="model.weights.h5")
    assert "has only weights" in lab.refused("--init", "model.weights.h5", code=2)
    assert "leave out --model" in lab.refused("--init", "model.keras", model="dense")
    assert "--feed is for" in lab.refused("--feed", "raw", model="dense", code=2)
    for other, cause in [
        (layers.Dense(5, name="wide"), "has the kernel of 'wide' as 3x4, where"),
        (layers.Dense(4, use_bias=False), "has further weights"),
    ]:
        stack(keras, (3,), other, layers.Dense(1), file="other.keras")
        assert cause in lab.refused("--init", "model.weights.h5", model="other.keras")
    assert not Path("run").exists()


@pytest.mark.parametrize("kind", ["external link", "soft link", "virtual", "raw file"])
def test_weights_never_come_from_elsewhere(lab, keras, layers, kind):
    numbers(lab)
    model = stack(keras, (3,), layers.Dense(1))
    model.save_weights("model.weights.h5")
    shutil.copy("model.weights.h5", "other.h5")
    key = "layers/dense/vars/0"
    with h5py.File("model.weights.h5", "r+") as file:
        file.move(key, "moved")
        if kind == "external link":
            file[key] = h5py.ExternalLink("other.h5", key)
        elif kind == "soft link":
            file[key] = h5py.SoftLink("/moved")
        elif kind == "virtual":
            layout = h5py.VirtualLayout((3, 1), "f4")
            layout[:] = h5py.VirtualSource("other.h5", key, (3, 1))
            file.create_virtual_dataset(key, layout)
        else:
            file.create_dataset(key, (3, 1), "f4", external=[("other.h5", 0, 12)])
    assert "weir does not follow" in lab.refused("--init", "model.weights.h5", model="model.keras")


# What the model is fed.


def test_pixels_are_scaled_once(lab, keras, layers):
    x = pictures(lab)
    tail = [layers.Conv2D(2, 3), layers.GlobalAveragePooling2D(), layers.Dense(3, "softmax")]
    model = stack(keras, (None, None, 3), layers.Dropout(0.1), layers.Rescaling(1 / 255), *tail)
    fed = "the model is fed the source's own pixels from 0 to 255"
    assert fed in lab.load("model.keras")
    assert_close(lab.outputs(), predicted(model, x))
    assert_close(Exported(lab)(x), predicted(model, x))
    assert lab.train("--epochs", 1, model="model.keras", out="fresh")["fed"] == [fed]

    model = stack(keras, (6, 6, 3), *tail)
    assert "pixels from 0 to 1; if its weights were trained on others" in lab.load("model.keras")
    assert_close(lab.outputs(), predicted(model, x / 255))
    applications = keras.applications
    for choice, values in {
        "raw": x,
        "0..255": x,
        "0..1": x / 255,
        "-1..1": applications.mobilenet_v2.preprocess_input(x.copy()),
        "imagenet": applications.densenet.preprocess_input(x.copy()),
        "caffe": applications.resnet50.preprocess_input(x.copy()),
    }.items():
        lab.load("model.keras", "--feed", choice)
        assert_close(lab.outputs(), predicted(model, values))
    assert_close(Exported(lab)(x), predicted(model, values))
    assert "as in the run of --init" in lab.load("run", out="again")
    assert_close(lab.outputs(run="again"), predicted(model, values))


def test_a_network_of_keras_applications_gets_the_pixels_that_it_expects(lab, keras, layers):
    x = pictures(lab, shape=(32, 32, 3))
    base = keras.applications.MobileNet((32, 32, 3), 0.25, weights=None, include_top=False)
    short = keras.Model(base.input, base.get_layer("conv_pw_1_relu").output)
    model = stack(keras, (32, 32, 3), short, layers.Flatten(), layers.Dense(3, "softmax"))
    assert "pixels from -1 to 1, as keras.applications" in lab.load("model.keras")
    assert_close(lab.outputs(), predicted(model, x / 127.5 - 1))


@pytest.mark.parametrize("form", ["flat", "grey", "channels first", "signal"])
def test_rows_take_the_input_s_shape(lab, keras, layers, form):
    stored = {"channels first": (5, 6, 3), "signal": (20, 2)}.get(form, (5, 6))
    x = RANDOM.uniform(0, 1, (20, *stored)).astype(np.float32) * (50 if form == "signal" else 1)
    lab.arrays(x, RANDOM.normal(size=20))
    given = {"flat": x.reshape(20, -1), "channels first": np.moveaxis(x, -1, 1)}.get(form, x)
    model = stack(keras, given.shape[1:], layers.Dense(2), layers.Flatten(), layers.Dense(1))
    lab.load("model.keras")
    assert_close(lab.outputs(), predicted(model, given))
    rows = (
        x[..., None]
        if form in ("flat", "grey") and lab.stored()["schema"]["kind"] == "image"
        else x
    )
    assert_close(Exported(lab)(rows), predicted(model, given))


def test_trained_weights_see_a_table_as_it_is(lab, keras, layers):
    table = lab.table("price")
    filled = table.drop(columns="price").fillna({"a": table.a.mean()})
    colours = pd.get_dummies(filled.colour)
    one_hot = pd.concat([filled[["a", "b"]], colours, filled.c], axis=1)
    codes = filled.assign(colour=colours.to_numpy().argmax(1))
    for x, words in (one_hot, "one-hot"), (codes, "numbered from 0"):
        model = stack(keras, (x.shape[1],), layers.Dense(4, "relu"), layers.Dense(1))
        assert f"unscaled, with categories {words} in sorted order" in lab.load("model.keras")
        expected = predicted(model, x.to_numpy(np.float32))
        assert_close(lab.outputs("data.csv"), expected)
        assert_close(Exported(lab)(table), expected)


def test_new_weights_see_standardised_values(lab, keras, layers):
    x = numbers(lab)
    ones = {"kernel_initializer": "ones", "bias_initializer": keras.initializers.Constant(0.5)}
    stack(keras, (3,), layers.Normalization(), layers.Dense(1, **ones))
    done = lab.weir(*lab.arguments("--lr", 0, "--epochs", 1, "--val", 0, model="model.keras"))
    assert "fed standardised values, in place of adapting its Normalization" in done.stderr
    y = np.load("y.npy")
    standardised = ((x - x.mean(0)) / x.std(0)).sum(1, keepdims=True) + 0.5
    assert_close(lab.outputs(), standardised * y.std() + y.mean())
    lab.train("--lr", 0, "--epochs", 1, "--val", 0, "--feed", "raw", model="model.keras", out="raw")
    assert_close(lab.outputs(run="raw"), (x.sum(1, keepdims=True) + 0.5) * y.std() + y.mean())


@pytest.mark.parametrize("dtype", [np.uint8, np.int32])
def test_an_embedding_gets_its_codes(lab, keras, layers, dtype):
    x = RANDOM.permutation(256).reshape(32, 8).astype(dtype)
    lab.arrays(x, RANDOM.normal(size=32))
    model = stack(keras, (8,), layers.Embedding(256, 2), layers.Flatten(), layers.Dense(1))
    assert "since it looks them up" in lab.load("model.keras")
    assert_close(lab.outputs(), predicted(model, x.astype(np.int32)))
    assert_close(Exported(lab)(x), predicted(model, x.astype(np.int32)))


def recommender(keras, names=("user", "item", "rest")):
    layers = keras.layers
    user, item = keras.Input((1,), name=names[0]), keras.Input((), name=names[1])
    rest = keras.Input((2,), name=names[2])
    vectors = [layers.Flatten()(layers.Embedding(30, 4)(user)), layers.Embedding(3, 4)(item)]
    hidden = layers.Concatenate()([*vectors, rest])
    outputs = [layers.Dense(1, name=name)(hidden) for name in ("stars", "price")]
    model = disturbed(keras.Model([user, item, rest], outputs))
    model.save("model.keras")
    return model


def test_several_inputs_and_outputs_go_by_the_names_of_columns(lab, keras, layers):
    table = pd.DataFrame(RANDOM.normal(9, 2, (90, 4)), columns=["age", "price", "size", "stars"])
    table.insert(1, "item", RANDOM.choice(["b", "c", "a"], 90))
    table.insert(3, "userNumber", RANDOM.integers(5, 30, 90))
    model = recommender(keras)
    x = [table.userNumber, table["item"].map("abc".index), table[["age", "size"]]]
    stars, price = predicted(model, [each.to_numpy(np.float32) for each in x])
    for flags in (), ("--categorical", "userNumber"):
        lab.frame(table, "--target", "price,stars", *flags)
        notices = lab.load("model.keras")
        assert "the input 'user', of column 'userNumber', is fed the source's own values" in notices
        assert_close(lab.outputs("data.csv"), np.hstack([price, stars]))
    assert_close(Exported(lab)(table.astype({"userNumber": str})), np.hstack([price, stars]))

    lab.frame(table, "--target", "price,stars")
    lab.train("--epochs", 1, model="model.keras", out="fresh")
    means = lab.stored("fresh")["scaling"]["inputs"]["mean"]
    assert [mean > 0 for mean in means] == [True, False, False, False, False, True]
    recommender(keras, ("first", "second", "third"))
    assert "cannot tell which columns are for 'first'" in lab.refused(model="model.keras", out="no")
    recommender(keras)
    lab.frame(table.rename(columns={"price": "p", "stars": "s"}), "--target", "p,s")
    assert "name each output's layer as its target" in lab.refused(model="model.keras", out="no")
    lab.frame(table.assign(userNumber=table.userNumber + 10), "--target", "price,stars")
    assert "embedding" in lab.refused("--epochs", 1, model="model.keras", out="no")


# What it gives.


@pytest.mark.parametrize("ending", ["softmax", "logits", "sigmoid", "logit", "sigmoids", "mean"])
def test_a_last_softmax_or_sigmoid_gives_keras_probabilities(lab, keras, layers, ending):
    classes = 2 if ending in ("sigmoid", "logit") else 3
    x = RANDOM.normal(size=(30, 4)).astype(np.float32)
    lab.arrays(x, np.arange(30) % classes)
    inputs = keras.Input((4,))
    y = layers.Dense(1 if classes == 2 else 3)(inputs)
    if ending == "mean":
        y = layers.Average()([layers.Softmax()(y), layers.Dense(3, "softmax")(inputs)])
    elif not ending.startswith("logit"):
        y = layers.Flatten()(layers.Activation(ending.rstrip("s"))(y))
    model = disturbed(keras.Model(inputs, y))
    model.save("model.keras")
    expected = predicted(model, x)
    if ending.startswith("logit"):
        expected = np.exp(expected) / (1 + np.exp(expected) if classes == 2 else 1)
    if classes == 2:
        expected = np.hstack([1 - expected, expected])
    expected /= expected.sum(1, keepdims=True)
    lab.load("model.keras")
    assert_close(lab.outputs(), expected)
    loss = -np.log(expected[np.arange(30), np.arange(30) % classes]).mean()
    assert lab.evaluate("data")["loss"] == pytest.approx(loss, rel=1e-4)


def test_a_model_for_other_rows_is_refused_with_the_way_out(lab, keras, layers):
    pictures(lab)
    for shape, units, cause in [
        ((8, 10, 3), 3, "takes rows of 8x10x3, but the dataset's are 6x6x3; add --resize 10x8"),
        ((None, None, 1), 3, "takes rows of ?x?x1, but the dataset's are 6x6x3; ingest the"),
        ((6, 6, 3), 5, "gives 5 values for a row, but the dataset has 3 classes"),
    ]:
        stack(keras, shape, layers.GlobalAveragePooling2D(), layers.Dense(units))
        assert cause in lab.refused(model="model.keras")
    numbers(lab, columns=4)
    stack(keras, (3,), layers.Dense(1))
    assert "takes rows of 3, but the dataset has 4 columns" in lab.refused(model="model.keras")
    stack(keras, (4,), layers.Dense(1, trainable=False))
    assert "only frozen layers" in lab.refused(model="model.keras")


@pytest.mark.parametrize("head", ["dense", "sigmoid", "convolution", "none", "nested"])
def test_other_classes_get_a_new_head(lab, keras, layers, head):
    x = pictures(lab)
    body = [layers.Conv2D(5, 3, name="body"), layers.BatchNormalization(name="norm")]
    pooling = layers.GlobalAveragePooling2D(keepdims=head == "convolution")
    tails = {
        "dense": [pooling, layers.Dense(7, "softmax")],
        "sigmoid": [pooling, layers.Dense(1), layers.Activation("sigmoid")],
        "convolution": [pooling, layers.Conv2D(7, 1), layers.Reshape((7,)), layers.Softmax()],
    }
    model = stack(keras, (6, 6, 3), *body, *tails.get(head, []))
    if head == "nested":
        inputs = keras.Input((6, 6, 3))
        keras.Model(inputs, keras.Model(model.inputs, model.outputs[0])(inputs)).save("model.keras")
    done = lab.weir(*lab.arguments("--init", "model.keras", "--freeze", "--epochs", 3, "--json"))
    assert "the last layer starts anew" in done.stderr
    assert json.loads(done.stdout)["trained_parameters"] == 5 * 3 + 3
    variables = lab.variables()
    for weight in body[0].weights + body[1].weights:
        name = "/".join(weight.path.split("/")[-2:])
        np.testing.assert_array_equal(variables[name], weight.numpy())
    # Keras loads the changed architecture, and with the run's weights it predicts the same.
    changed = keras.saving.deserialize_keras_object(lab.stored()["keras"]["model"])
    changed.set_weights(list(variables.values()))
    assert_close(lab.outputs(), predicted(changed, x / 255))


# Training.


def test_training_follows_the_file_s_regularisers_constraints_and_frozen_layers(lab, keras, layers):
    x = numbers(lab) / 5
    y = np.sin(x).sum(1, keepdims=True)
    lab.arrays(x, y)
    model = stack(
        keras,
        (3,),
        layers.Dense(4, "tanh", trainable=False, name="frozen"),
        layers.BatchNormalization(name="norm"),
        layers.Dense(4, kernel_regularizer=keras.regularizers.L2(0.3), name="penalised"),
        layers.Dense(4, activity_regularizer=keras.regularizers.L1(0.01), name="quiet"),
        layers.Dense(1, kernel_constraint=keras.constraints.MaxNorm(0.5), name="bounded"),
    )
    flags = "--optimizer", "sgd", "--lr", 0.05, "--batch", 40, "--epochs", 4, "--val", 0
    lab.train("--init", "model.keras", *flags)
    model.compile(keras.optimizers.SGD(0.05), "mse")
    model.fit(x, y, batch_size=40, epochs=4, verbose=0)
    variables = lab.variables()
    for weight in model.weights:
        name = "/".join(weight.path.split("/")[-2:])
        np.testing.assert_allclose(variables[name], weight.numpy(), atol=2e-5, err_msg=name)
    assert_close(lab.outputs(), predicted(model, x))
    lab.train("--init", "model.keras", "--epochs", 2, out="validated")


def test_a_run_resumes_with_the_same_model_only_and_outlives_its_file(lab, keras, layers):
    x = numbers(lab)
    model = stack(
        keras, (3,), layers.Dense(8, "relu", name="hidden"), layers.Dropout(0.1), layers.Dense(1)
    )
    lab.train("--epochs", 4, model="model.keras", out="whole")
    lab.train("--epochs", 2, model="model.keras")
    lab.train("--epochs", 2, "--init", "model.keras", out="tuned")
    model.layers[0].bias.assign(np.ones(8))
    model.save("moved.keras")
    lab.train("--epochs", 4, model="moved.keras")
    assert lab.model_bytes() == lab.model_bytes("whole")
    changed = lab.refused("--epochs", 3, "--init", "moved.keras", out="tuned")
    assert "its --init was not the same" in changed
    model.layers[1].rate = 0.2
    model.save("moved.keras")
    assert "has since changed" in lab.refused("--epochs", 5, model="moved.keras")

    for file in "model.keras", "moved.keras":
        Path(file).unlink()
    assert_close(Exported(lab)(x), lab.outputs())
    lab.weir("report", "run", "-o", "report.html")
    page = Path("report.html").read_text()
    assert "hidden (Dense)" in page and "The model is fed standardised values." in page
    lab.load("run", out="again")
    assert_close(lab.outputs(run="again"), lab.outputs())


def test_a_dry_run_lists_keras_layers(lab, keras, layers):
    numbers(lab)
    inner = keras.Sequential([keras.Input((3,)), layers.Dense(4, "relu", name="hidden")])
    stack(keras, (3,), inner, layers.Dense(1, name="last"))
    assert lab.train("--dry-run", model="model.keras")["layers"] == [
        {"layer": "  hidden (Dense)", "shape": [4], "parameters": 16},
        {"layer": "last (Dense)", "shape": [1], "parameters": 5},
    ]
    assert "--model model.keras" in lab.train("--sbatch", model="model.keras")["script"]


def test_a_sweep_compares_files_and_its_winner_s_command_repeats_it(lab, keras, layers):
    numbers(lab)
    odd = "a {b} #1, c.keras"
    stack(keras, (3,), layers.Dense(4, "relu"), layers.Dense(1), file=odd)
    stack(keras, (3,), layers.Dense(1))
    flags = "--model", odd, "--model", "model.keras", "--vary", "feed=prepared,raw", "--epochs", 2
    study = lab.sweep(*flags)
    assert len(lab.trials()) == 4 and lab.trials().val_loss.nunique() == 4
    lab.weir(*shlex.split(study["best"]["command"])[1:])
    assert lab.model_bytes("best-run") == lab.model_bytes("study/best")
    stack(keras, (3,), layers.Dense(1, use_bias=False))
    assert "has since changed" in lab.weir.fails(*lab.sweeping(*flags))
    lab.sweep("--init", odd, "--vary", "lr=0,0.01", "--folds", 2, "--epochs", 2, out="tuned")
    assert_close(Exported(lab, "tuned")(np.load("x.npy")), lab.predict("x.npy", run="tuned"))


def test_ranks_give_one_process_s_weights(lab, keras, layers, mpirun):
    numbers(lab)
    stack(keras, (3,), layers.Dense(4, "tanh", kernel_regularizer="l2"), layers.Dense(1))
    flags = "--init", "model.keras", "--epochs", 2, "--optimizer", "sgd", "--threads", 1
    lab.train(*flags)
    replace(lab, weir=mpirun(2)).train(*flags, "--distributed", out="shared")
    for name, weight in lab.weights().items():
        np.testing.assert_allclose(lab.weights("shared")[name], weight, atol=1e-5)


@pytest.mark.memory
def test_weights_are_read_within_the_plan(lab, keras, layers):
    numbers(lab, columns=2000)
    model = stack(keras, (2000,), layers.Dense(3000), layers.Dense(1))
    repack("model.keras", "deflated.keras", zipfile.ZIP_DEFLATED)
    for file in "model.keras", "deflated.keras":
        flags = "--init", file, "--freeze", "--epochs", 1, "--threads", 1
        peak_bytes, summary = lab.weir.peak_bytes(*lab.arguments(*flags, out=f"of-{file}-run"))
        assert peak_bytes <= summary["plan"]["host_bytes"] < 4 * 4 * model.count_params()


@pytest.mark.memory  # A build under sanitizers has no Python package.
def test_python_takes_paths(lab, keras, layers):
    import weir

    x = numbers(lab)
    model = stack(keras, (3,), layers.Dense(1))
    run = weir.train(
        "data", Path("model.keras"), init=Path("model.keras"), lr=0, epochs=1, quiet=True
    )
    assert_close(run.predict(x).reshape(-1, 1), predicted(model, x))


def test_padding_keeps_its_value_for_a_model_that_masks(lab, keras, layers):
    x = RANDOM.normal(5, 2, (24, 6, 3)).astype(np.float32)
    x[np.arange(6) > np.arange(24)[:, None] % 6] = -1
    lab.arrays(x, np.arange(24) % 3)
    head = layers.GlobalAveragePooling1D(), layers.Dense(3, "softmax")
    body = layers.Masking(-1.0), layers.Dense(4), layers.BatchNormalization(momentum=0.0)
    model = stack(keras, (6, 3), *body, *head)
    lab.load("model.keras")
    assert_close(lab.outputs(), predicted(model, x))
    assert_close(Exported(lab)(x), predicted(model, x))

    flags = "--epochs", 1, "--val", 0, "--batch", 24, "--lr", 1e-12, "--overwrite"
    done = lab.weir(*lab.arguments(*flags, model="model.keras"))
    assert "is fed standardised values" in done.stderr
    trained = {name.split("/")[1]: value for name, value in reversed(lab.variables().items())}
    real = x[x[..., 0] != -1]
    steps = (real - real.mean(0)) / real.std(0) @ trained["kernel"]
    np.testing.assert_allclose(trained["moving_mean"], 0, atol=1e-5)
    assert_close(trained["moving_variance"], steps.var(0))

    given = keras.Input((6, 3))
    is_real = keras.ops.cast(keras.ops.not_equal(given, -1), "float32")
    keras.Model(given, layers.Dense(3)(layers.Flatten()(given * is_real))).save("model.keras")
    refusal = lab.weir.fails(
        *lab.arguments(*flags, "--feed", "prepared", model="model.keras"), code=2
    )
    assert "finds padding by its value" in refusal


def test_an_export_says_that_keras_now_merges_masks_otherwise(lab):
    expected = np.load(SAVED / "masks-2.npz")
    lab.arrays(expected["x"], expected["y"], "--task", "regression")
    lab.load(SAVED / "masks-2.h5")
    assert "Keras 3.16 has other rules" in lab.weir("export", "run", "-o", "new.keras").stderr
