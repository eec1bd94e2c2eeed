"""The arguments, results and errors of fit, evaluate and predict, beside a model's own."""

import copy
import inspect
import os
import re
import signal
import threading
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from keras_models.compare import (
    assert_same_logs,
    assert_same_outputs,
    trains_like_keras,
)
from keras_models.small import QUIET, X, Y, assert_close, assert_same_bits, network

import weir

WEIGHTS = np.linspace(0.5, 2, len(X))


@pytest.mark.parametrize("name", ["fit", "evaluate", "predict"])
def test_the_arguments_are_keras_own(keras, name):
    def arguments(function):
        parameters = list(inspect.signature(function).parameters.values())[1:]
        return [(one.name, one.default) for one in parameters if one.kind != one.VAR_KEYWORD]

    assert arguments(getattr(weir.keras, name)) == arguments(getattr(keras.Model, name))


@pytest.mark.filterwarnings("ignore:Your input ran out")
@pytest.mark.parametrize(
    "arguments",
    [
        {"validation_split": 0.3, "sample_weight": WEIGHTS},
        {"validation_data": (X[:7], Y[:7], WEIGHTS[:7]), "validation_freq": 2, "epochs": 3},
        {"validation_data": [X, Y], "validation_freq": [3], "initial_epoch": 1, "epochs": 3},
        {"validation_data": (X, Y), "validation_steps": 2, "validation_batch_size": 3},
        {"steps_per_epoch": 4, "epochs": 3},
        {"steps_per_epoch": 3, "batch_size": None},
        {"batch_size": 100, "validation_split": 0.9},
    ],
    ids=lambda arguments: "-".join(arguments),
)
def test_fit_takes_the_batches_that_keras_does(keras, arguments):
    def build():
        return network(keras, metrics=["mae"], weighted_metrics=["mse"])

    model, reference = trains_like_keras(build, X, Y, **arguments)
    assert model.history.epoch == reference.history.epoch
    assert model.history.params == reference.history.params
    assert model.optimizer.iterations.numpy() == reference.optimizer.iterations.numpy()


def test_a_summed_loss_is_validated_in_its_own_batches(keras):
    def build():
        return network(keras, loss=keras.losses.MeanSquaredError(reduction="sum"))

    trains_like_keras(build, X, Y, validation_data=(X, Y), validation_batch_size=9)


def test_class_weights_count_only_in_training(keras):
    def build():
        return network(keras, loss="sparse_categorical_crossentropy", last="softmax")

    trains_like_keras(build, X, Y.argmax(1), class_weight={1: 3.0}, validation_split=0.3)


def two_headed(keras, ends):
    b, a = keras.Input((4,), name="b"), keras.Input((1,), name="a", dtype="int32")
    hidden = keras.layers.Dense(3, "tanh")(b)
    up, down = keras.layers.Dense(2, name="up")(hidden), keras.layers.Dense(1, name="down")(a)
    model = keras.Model(ends(b=b, a=a), ends(up=up, down=down))
    weights, metrics = {"up": 0.5, "down": 2.0}, {"up": ["mae"], "down": ["mse"]}
    model.compile("adam", {"up": "mse", "down": "mae"}, weights, metrics)
    return model


@pytest.mark.parametrize("ends", [dict, lambda **named: list(named.values())], ids=["dict", "list"])
def test_several_inputs_and_outputs(keras, ends):
    x, y = {"b": X, "a": X[:, 0] * 3}, {"up": Y, "down": Y[:, :1]}
    _, model = trains_like_keras(lambda: two_headed(keras, ends), x, y, validation_split=0.2)
    for arguments in {}, {"steps": 2, "batch_size": 5}:
        expected = model.evaluate(x, y, verbose=0, **arguments)
        np.testing.assert_allclose(
            weir.keras.evaluate(model, x, y, verbose=0, **arguments), expected, rtol=1e-4
        )
        assert_same_outputs(
            weir.keras.predict(model, x, verbose=0, **arguments),
            model.predict(x, verbose=0, **arguments),
        )
    assert_same_logs(
        weir.keras.evaluate(model, x, y, verbose=0, return_dict=True),
        model.evaluate(x, y, verbose=0, return_dict=True),
    )


def test_integers_that_float32_would_round_are_refused(keras):
    with pytest.raises(weir.InputError, match="below 16,777,216"):
        weir.keras.predict(
            two_headed(keras, dict), {"b": X, "a": np.full(22, 2**24 + 1)}, verbose=0
        )


def test_a_model_without_an_input_is_built(keras):
    model, reference = network(keras, inputs=None), network(keras, inputs=None)
    history = weir.keras.fit(model, X, Y, **QUIET)
    assert history is model.history and isinstance(history, keras.callbacks.History)
    assert_same_logs(history.history, reference.fit(X, Y, **QUIET).history)
    assert type(weir.keras.evaluate(model, X, Y, verbose=0)) is float


def test_validation_rows_may_fill_an_open_size_otherwise(keras):
    held_out = X[:20].reshape(4, 5, 4), Y[:20].reshape(4, 5, 2)
    x, y = X.reshape(11, 2, 4), Y.reshape(11, 2, 2)
    trains_like_keras(lambda: network(keras, inputs=(None, 4)), x, y, validation_data=held_out)


def test_a_sequential_model_takes_any_rows_that_fit_its_variables(keras):
    def build():
        layers = keras.layers
        pooled = [layers.Embedding(2, 3), layers.GlobalAveragePooling1D(), layers.Dense(2)]
        return keras.Sequential([keras.Input((6,)), *pooled])

    trains_like_keras(build, (X > 0) * 1, Y, validation_data=((Y > 0) * 1, Y))


def test_an_input_of_half_precision_is_rounded(keras):
    for dtype, rounded in ("float16", 1025), ("bfloat16", 1024):
        model = keras.Sequential([keras.Input((1,), dtype=dtype), keras.layers.Rescaling(1.0)])
        assert weir.keras.predict(model, np.array([[1025.25]]), verbose=0).item() == rounded


def test_variables_that_do_not_follow_from_the_arguments_are_refused(keras):
    model = network(keras)
    model.add_weight(name="unused", shape=(2,))
    weir.keras.fit(model, X, Y, **QUIET)
    model.add_weight(name="penalised", shape=(2,), regularizer="l2")
    model.layers[0].use_bias = False  # Keras goes on adding it.
    with pytest.raises(weir.UsageError, match=r"account for its bias\n.*penalised has a regul"):
        weir.keras.evaluate(model, X, Y, verbose=0)
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(2, use_bias=False)])
    model.layers[0].use_bias = True
    with pytest.raises(weir.UsageError, match="a bias that it lacks"):
        weir.keras.predict(model, X, verbose=0)


@pytest.mark.filterwarnings("ignore:.*rms_scaling")
def test_rms_scaling_counts_where_keras_does_not_store_it(keras):
    norm = keras.layers.LayerNormalization(center=False, rms_scaling=True)
    model, stored = keras.Sequential([keras.Input((4,)), norm]), norm.get_config()
    stored.pop("rms_scaling", None)
    norm.get_config = stored.copy
    assert_same_outputs(weir.keras.predict(model, X, verbose=0), model.predict(X, verbose=0))


def test_a_variable_has_the_last_word_on_its_settings(keras):
    def build():
        model = network(keras)
        first, last = model.layers
        first.trainable, first.bias.trainable, last.bias.trainable = False, True, False
        first.bias_regularizer = keras.regularizers.L2(1.0)  # Too late to have any effect.
        last.kernel.regularizer = keras.regularizers.L1(0.1)
        optimizer = keras.optimizers.AdamW(0.01, weight_decay=5.0)
        optimizer.exclude_from_weight_decay([last.kernel])
        model.compile(optimizer, "mse")
        return model

    trains_like_keras(build, X, Y)


def test_keras_never_runs_the_model(keras, monkeypatch):
    model = network(keras, inputs=None, metrics=["mae"])
    monkeypatch.setattr(keras.layers.Dense, "call", lambda self, inputs: pytest.fail("it ran"))
    weir.keras.fit(model, X, Y, validation_split=0.2, **QUIET)
    weir.keras.evaluate(model, X, Y, verbose=0)
    weir.keras.predict(model, X, verbose=0)
    assert not vars(model.optimizer)["built"]


def test_a_seed_repeats_the_order_and_the_dropout(keras):
    def trained(seed, **arguments):
        keras.utils.set_random_seed(seed)
        layers = [keras.layers.Dropout(0.5), keras.layers.Dense(2, kernel_initializer="ones")]
        model = keras.Sequential([keras.Input((4,)), *layers])
        model.compile("sgd", "mse")
        weir.keras.fit(model, X, Y, epochs=2, **QUIET | arguments)
        return model.get_weights()[0].tobytes()

    assert trained(1, shuffle=True) == trained(1, shuffle=True) != trained(1) != trained(2)


def test_each_epoch_takes_every_row_in_an_order_of_its_own(keras):
    """With these rows and this rate, a step sets the bias to the row's target."""
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(0.5), "mse")
    rows = []
    note = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda *_: rows.append(round(model.get_weights()[1].item()))
    )
    x, y = np.zeros((25, 1)), np.arange(25)
    arguments = {"batch_size": 1, "steps_per_epoch": 1, "validation_split": 0.2, "verbose": 0}
    weir.keras.fit(model, x, y, epochs=40, callbacks=[note], **arguments)
    assert sorted(rows[:20]) == sorted(rows[20:]) == list(range(20)) != rows[:20] != rows[20:]


@pytest.mark.parametrize("name", ["Adam", "Nadam", "Adagrad"])
def test_the_optimiser_carries_on_between_weir_and_keras(keras, name):
    model, reference = network(keras, name), network(keras, name)
    reference.fit(X, Y, epochs=4, **QUIET)
    weir.keras.fit(model, X, Y, **QUIET)
    weir.keras.fit(model, X, Y, **QUIET)
    assert not vars(model.optimizer)["built"]
    model.fit(X, Y, **QUIET)
    weir.keras.fit(model, X, Y, **QUIET)
    assert type(model.optimizer) is type(reference.optimizer)
    assert_close(model.weights, reference.weights)
    assert_close(model.optimizer.variables, reference.optimizer.variables)


@pytest.mark.parametrize("way", ["m.keras", "m.weights.h5", "deepcopy"])
def test_a_saved_model_holds_the_optimisers_state(keras, way):
    model, reference = network(keras), network(keras)
    reference.fit(X, Y, **QUIET)
    weir.keras.fit(model, X, Y, **QUIET)
    if way == "m.keras":
        model.save(way)
        loaded = keras.saving.load_model(way)
    elif way == "m.weights.h5":
        model.save_weights(way)
        weir.keras.fit(loaded := network(keras), X, -Y, **QUIET)
        loaded.load_weights(way)
    else:
        loaded = copy.deepcopy(model)
    assert_close(loaded.optimizer.variables, reference.optimizer.variables)


def test_a_trained_optimisers_type_makes_a_fresh_one(keras):
    model, reference = network(keras), network(keras, keras.optimizers.Adam(0.1))
    weir.keras.fit(model, X, Y, **QUIET)
    weir.keras.fit(reference, X, Y, **QUIET)
    kind = type(model.optimizer)
    for fresh in kind(0.1), kind.from_config({"learning_rate": 0.1}):
        weir.keras.fit(model := network(keras, fresh), X, Y, **QUIET)
        assert_same_bits(model, reference)


def test_threads_that_share_a_model_leave_it_as_it_was(keras, monkeypatch):
    """The first thread gives the second a chance to start reading the model, and ends before it."""
    model, filters = network(keras), list(warnings.filters)
    expected = model.get_compile_config()
    first_reads, second_reads, first_is_done = (threading.Event() for _ in range(3))
    get_config = keras.Sequential.get_config

    def slowly(self):
        if first_reads.is_set():
            second_reads.set()
            first_is_done.wait(10)
        else:
            first_reads.set()
            second_reads.wait(0.2)
        return get_config(self)

    monkeypatch.setattr(keras.Sequential, "get_config", slowly)
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(weir.keras.predict, model, X, verbose=0)
        first.add_done_callback(lambda _: first_is_done.set())
        first_reads.wait(10)
        second = pool.submit(weir.keras.predict, model, X, verbose=0)
    np.testing.assert_array_equal(first.result(), second.result())
    assert model.get_compile_config() == expected and warnings.filters == filters


def test_initialisers_are_not_read(keras):
    class Own(keras.Initializer):
        def __call__(self, shape, dtype=None):
            return np.ones(shape, dtype)

        def get_config(self):
            raise NotImplementedError

    table = np.random.default_rng(0).normal(size=(4096, 64)).astype(np.float32)
    words = keras.layers.Embedding(*table.shape, keras.initializers.Constant(table))
    model = keras.Sequential([words, keras.layers.Dense(1, kernel_initializer=Own())])
    model.build((None,))
    tracemalloc.start()
    try:
        sums = weir.keras.predict(model, np.arange(5), verbose=0)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    np.testing.assert_allclose(sums[:, 0], table[:5].sum(1), atol=1e-5)
    assert peak_bytes < 2 * table.nbytes
    assert "value" in words.embeddings_initializer.get_config()


def test_an_optimiser_refuses_variables_that_it_has_not_met(keras):
    model = network(keras)
    model.layers[0].trainable = False
    weir.keras.fit(model, X, Y, **QUIET)
    model.layers[0].trainable = True
    with pytest.raises(ValueError, match="Unknown variable"):
        weir.keras.fit(model, X, Y, **QUIET)


def test_ctrl_c_leaves_the_state_of_a_whole_step(keras):
    def batches():
        for first in range(0, 20, 4):
            yield X[first : first + 4], Y[first : first + 4]
        os.kill(os.getpid(), signal.SIGINT)

    model, reference = network(keras), network(keras)
    guard = keras.callbacks.TerminateOnNaN()  # With it, each batch is a slot.
    with pytest.raises(KeyboardInterrupt):
        weir.keras.fit(model, batches(), verbose=0, callbacks=[guard])
    reference.fit(X[:20], Y[:20], **QUIET)
    assert_close(model.weights, reference.weights)
    assert_close(model.optimizer.variables, reference.optimizer.variables)


def test_ctrl_c_waits_until_all_weights_are_written(keras, monkeypatch):
    model, reference = network(keras), network(keras)
    weir.keras.fit(reference, X, Y, **QUIET)
    kernel = model.weights[0]
    assign = kernel.assign
    monkeypatch.setitem(
        vars(kernel), "assign", lambda values: (os.kill(os.getpid(), signal.SIGINT), assign(values))
    )
    with pytest.raises(KeyboardInterrupt):
        weir.keras.fit(model, X, Y, **QUIET)
    assert_same_bits(model, reference)


@pytest.mark.parametrize("verbose", ["auto", 2])
def test_progress_is_printed_as_keras_prints_it(keras, capsys, verbose):
    def printed(fit, evaluate, predict):
        model = network(keras, metrics=["mae"])
        fit(model, X, Y, 4, 2, verbose, validation_split=0.2, shuffle=False)
        evaluate(model, X, Y, 4, verbose)
        predict(model, X, 4, verbose)
        last_drawn = [line.split("\r")[-1] for line in capsys.readouterr().out.split("\n")]
        return [re.sub(r"\d+[mu]?s\b|\.\d+", "", line).strip() for line in last_drawn]

    ours = printed(weir.keras.fit, weir.keras.evaluate, weir.keras.predict)
    assert ours == printed(keras.Model.fit, keras.Model.evaluate, keras.Model.predict)


def test_all_refusals_come_in_one_error_before_training(keras):
    class Dense(keras.layers.Dense):
        def get_config(self):
            raise AssertionError("weir ran the model's code")

    class Adam(keras.optimizers.Adam):
        pass

    layers = keras.layers
    patched = layers.Dense(4, name="patched")
    model = keras.Sequential(
        [
            keras.Input((4,)),
            Dense(4, name="mine"),
            layers.Lambda(lambda x: x, output_shape=(4,), name="code"),
            patched,
            layers.Dense(
                4, name="penalised", kernel_regularizer=type("Odd", (), {"__call__": sum})()
            ),
            layers.Dense(2, name="wide", dtype="float64"),
        ]
    )
    patched.call = lambda x: x
    model.compile(Adam(), lambda truth, output: output, metrics=[lambda truth, output: output])
    start = model.get_weights()
    counter = keras.callbacks.LambdaCallback(on_train_batch_end=print)
    with pytest.raises(weir.UsageError) as refusal:
        weir.keras.fit(model, X, Y, callbacks=[counter], verbose=0)
    for name in [
        "mine",
        "code",
        "patched",
        "penalised",
        "wide",
        "optimizer",
        "loss",
        "LambdaCallback",
    ]:
        assert f"\n- {name}" in str(refusal.value)
    assert str(refusal.value).count("<lambda>") >= 2
    np.testing.assert_equal(model.get_weights(), start)


def test_subclassed_and_patched_models_are_refused(keras):
    class Stepping(keras.Sequential):
        def train_step(self, data):
            raise AssertionError

    class Calling(keras.Model):
        def call(self, x):
            raise AssertionError

    patched = network(keras)
    patched.train_step = lambda data: {}
    for model in Stepping([keras.layers.Dense(2)]), Calling(), patched:
        model.compile("sgd", "mse")
        with pytest.raises(weir.UsageError, match=r"subclass|train_step has been replaced"):
            weir.keras.fit(model, X, Y, verbose=0)


def test_a_warning_says_how_far_training_false_reaches(keras):
    def fit(**call):
        x, layers = keras.Input((4,)), keras.layers
        base = keras.Sequential([layers.Dense(3), layers.Dropout(0.5, name="in")], name="base")
        model = keras.Model(x, layers.Dense(2)(layers.Dropout(0.5, name="drop")(base(x, **call))))
        model.compile("sgd", "mse")
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            weir.keras.fit(model, X, Y, **QUIET)
        return [one for one in caught if "training=False" in str(one.message)]

    assert not fit()
    if tuple(map(int, keras.__version__.split(".")[:2])) >= (3, 16):
        (warning,) = fit(training=False)
        assert re.search("of base .* so drop will", str(warning.message))
        assert warning.filename == __file__


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": None}, "needs targets"),
        ({"y": Y[:5]}, "x has 22, y has 5"),
        ({"x": X[:, :3]}, "is given rows of 3"),
        ({"x": [X, X]}, "expects 1 input"),
        ({"x": {"wrong": X}}, "lacks the model's inputs"),
        ({"x": X[:0], "y": Y[:0]}, "no rows"),
        ({"x": "table.csv"}, "Unrecognized data type"),
        ({"x": X.astype(str)}, "must hold real numbers"),
        ({"x": [[1, 2], [3]]}, "x must have rows of numbers, of one shape"),
        ({"validation_data": X}, "validation_data has no targets"),
        ({"validation_split": 0.99}, "too few to split"),
        ({"validation_split": -1}, "between 0 and 1"),
        ({"validation_freq": 0}, "validation_freq"),
        ({"batch_size": 2.5}, "batch_size must be a whole number"),
        ({"class_weight": {0: 2}, "sample_weight": WEIGHTS}, "at the same time"),
        ({"device": "tpu"}, "device"),
    ],
)
def test_bad_arguments(keras, arguments, message):
    with pytest.raises(ValueError, match=message) as error:
        weir.keras.fit(network(keras), **{"x": X, "y": Y, "verbose": 0} | arguments)
    assert isinstance(error.value, weir.Error) and "--" not in str(error.value)


def test_a_model_must_be_compiled_only_for_its_loss(keras):
    model = keras.Sequential([keras.layers.Dense(2)])
    assert_same_outputs(weir.keras.predict(model, X, verbose=0), model.predict(X, verbose=0))
    with pytest.raises(ValueError, match=r"compile\(\)"):
        weir.keras.evaluate(model, X, Y)
    with pytest.raises(TypeError, match="is 'mem' meant"):
        weir.keras.predict(model, X, memo="1G")


def test_the_budget_counts_the_predictions(keras):
    model, x = network(keras, outputs=1024), np.broadcast_to(X[0], (4096, 4))
    with pytest.raises(weir.BudgetError, match="smaller batch_size") as refusal:
        weir.keras.predict(model, x, mem="16M")
    offered = re.search(r'would run with mem="(2\dM)"', str(refusal.value))[1]
    assert weir.keras.predict(model, x, mem=offered, verbose=0).nbytes == 16 << 20


def test_a_bad_row_in_a_later_epoch_leaves_the_earlier_epochs_in_the_model(keras):
    def build():
        keras.utils.set_random_seed(0)
        layers = keras.layers
        stack = layers.Embedding(5, 3), layers.BatchNormalization(), layers.Flatten()
        model = keras.Sequential([keras.Input((2,)), *stack, layers.Dense(1)])
        model.compile("adam", "mse")
        return model

    tokens, y = np.arange(24).reshape(12, 2) % 5, np.arange(12.0)
    tokens[-1] = 5
    arguments = {"batch_size": 2, "steps_per_epoch": 2, "shuffle": False, "verbose": 0}
    model, expected = build(), build()
    weir.keras.fit(expected, tokens, y, epochs=2, **arguments)
    with pytest.raises(weir.InputError):
        weir.keras.fit(model, tokens, y, epochs=3, **arguments)
    for got, wanted in zip(
        *([*m.weights, *m.optimizer.variables] for m in (model, expected)), strict=True
    ):
        np.testing.assert_array_equal(got.numpy(), wanted.numpy(), err_msg=got.path)
    assert model.optimizer.iterations.numpy() == 4
