"""Saved recurrent models on the command line: read, trained, and exported again."""

import numpy as np
import pytest
from keras_files import test_files
from keras_files.test_export_to_keras import assert_predicts_alike
from keras_files.test_files import RANDOM, SAVED, assert_close, disturbed, predicted, stack
from pipeline.test_export import Exported

lab, layers = test_files.lab, test_files.layers
pytestmark = pytest.mark.filterwarnings("ignore:.*does not support masking")


def sequences(lab, steps=5):
    x = RANDOM.normal(size=(12, steps, 3)).astype(np.float32)
    x[RANDOM.random(x.shape[:2]) < 0.3] = 0
    lab.arrays(x, x[:, -1, :2] + x[:, 0, :2] + 3, "--task", "regression")
    return x


def saved(lab, name):
    expected = np.load(SAVED / f"{name.split('.')[0]}.npz")
    lab.arrays(expected["x"], expected["y"], "--task", "regression")
    lab.load(SAVED / name)
    return expected["x"], expected["y"]


def assert_same_in_onnx(lab, x, expected):
    exported = Exported(lab)
    rows = x.reshape(-1, *exported.about["inputs"][0]["shape"][1:])
    assert_close(exported(rows).to_numpy(), expected)


def every_part(keras):
    layers, x = keras.layers, keras.Input((None, 3))
    shared = layers.Dense(2)
    step = keras.Sequential([layers.Dense(2), layers.BatchNormalization()])
    y = layers.Bidirectional(layers.GRU(2, return_sequences=True))(layers.Masking()(x))
    y = layers.TimeDistributed(shared)(layers.TimeDistributed(step)(y))
    _, *states = layers.RNN(layers.LSTMCell(2), return_state=True)(y)
    y = layers.LSTM(2, "softsign", return_sequences=True)(y, initial_state=states)
    y = layers.RNN([layers.GRUCell(2), layers.GRUCell(2)])(y)
    return disturbed(keras.Model(x, shared(y)))


def test_every_form_of_file_goes_in_and_comes_out(lab, keras, layers):
    x, model = sequences(lab), every_part(keras)
    model.save("model.keras")
    model.save("model.h5")
    for file in "model.h5", "model.keras":
        lab.load(file)
        assert_close(lab.outputs(), predicted(model, x))
    lab.weir(*lab.arguments("--init", "model.keras", "--epochs", 2, "--val", 0, "--overwrite"))
    trained = lab.outputs()
    assert np.abs(trained - predicted(model, x)).max() > 1e-3
    assert_predicts_alike(lab, keras, x)
    assert_same_in_onnx(lab, x, trained)

    longer = sequences(lab, 7)
    lab.load("run", out="longer")
    assert_close(lab.outputs(run="longer"), predicted(keras.saving.load_model("out.keras"), longer))


def test_a_keras_2_model_goes_out_as_one_of_keras_3(lab, keras):
    x, y = saved(lab, "recurrent-2.h5")
    assert_same_in_onnx(lab, x, y)
    assert "3.16 has other rules" in lab.weir("export", "run", "-o", "out.keras").stderr
    whole = x.any(2).all(1)
    assert_close(predicted(keras.saving.load_model("out.keras"), x[whole]), y[whole])


def test_keras_2_s_hard_sigmoid_goes_out_only_as_onnx(lab):
    assert_same_in_onnx(lab, *saved(lab, "early_recurrent-2.h5"))
    message = lab.weir.fails("export", "run", "-o", "out.keras")
    assert "Keras 2's hard_sigmoid, which differs from Keras 3's; export it as ONNX" in message


def test_tokens_reach_a_distributed_embedding_unscaled(lab, keras, layers):
    x = RANDOM.integers(0, 9, (12, 4, 3)).astype(np.float32)
    lab.arrays(x, np.arange(12) % 2, "--scale", 1)
    words = keras.Sequential([layers.Embedding(9, 2, mask_zero=True), layers.GRU(2)])
    stack(keras, (4, 3), layers.TimeDistributed(words, name="each"), layers.LSTM(2))
    done = lab.weir(*lab.arguments("--dry-run", model="model.keras"))
    assert "since it looks them up" in done.stderr
    assert done.stdout.count("each (TimeDistributed)") == 1 and "(GRU)" not in done.stdout


def test_new_weights_start_as_keras_draws_them(lab, keras, layers):
    sequences(lab)
    starts = keras.initializers
    stack(
        keras,
        (None, 3),
        layers.LSTM(40, return_sequences=True, name="a", bias_initializer=starts.Constant(0.5)),
        layers.Conv1D(7, 3, kernel_initializer=starts.Orthogonal(2), name="b"),
        layers.LSTM(3, return_sequences=True, unit_forget_bias=False, name="c"),
        layers.SimpleRNN(2, recurrent_initializer=starts.Identity(0.5), name="d"),
    )

    def drawn(seed):
        flags = "--lr", 0, "--epochs", 1, "--val", 0, "--seed", seed, "--overwrite"
        lab.weir(*lab.arguments(*flags, model="model.keras"))
        return lab.weights()

    other, weights = drawn(1), drawn(2)
    wide, tall = weights["a.recurrent_kernel"], weights["b.kernel"].reshape(120, 7)
    np.testing.assert_allclose(wide @ wide.T, np.eye(40), atol=1e-5)
    np.testing.assert_allclose(tall.T @ tall, 4 * np.eye(7), atol=1e-5)
    # Where every such matrix is as likely, each part has values that are nearly normal.
    for part in wide[:, :40], np.tril(wide, -1)[np.tril_indices(40, -1)], wide[:, 40:]:
        values = part.ravel() * np.sqrt(160)
        assert abs(values.mean()) < 0.15 and abs(values.std() - 1) < 0.1
    assert 8 < (np.diag(wide) > 0).sum() < 32
    assert np.abs(wide - other["a.recurrent_kernel"]).mean() > 0.05
    np.testing.assert_array_equal(weights["a.bias"], np.repeat([0.5, 1, 0.5, 0.5], 40))
    np.testing.assert_array_equal(weights["c.bias"], 0)
    np.testing.assert_array_equal(weights["d.recurrent_kernel"], np.eye(2) / 2)
