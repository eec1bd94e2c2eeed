"""Recurrent layers and their wrappers, beside Keras' own training."""

import itertools

import numpy as np
import pytest
from keras_models.compare import (
    assert_same_change,
    assert_same_logs,
    assert_same_outputs,
    trains_like_keras,
)

import weir

pytestmark = pytest.mark.filterwarnings("ignore:.*does not support masking")
CLASSES = ["LSTM", "GRU", "SimpleRNN"]

# No padding, padding after, before and in the middle, one real step, and none.
REAL = np.array(
    [[1, 1, 1, 1], [1, 1, 0, 0], [0, 0, 1, 1], [1, 0, 0, 1], [0, 1, 0, 0], [0, 0, 0, 0]]
)


def padded(channels=3):
    return np.random.default_rng(1).normal(size=(*REAL.shape, channels)) * REAL[..., None]


def tokens():
    return np.random.default_rng(1).integers(1, 7, REAL.shape) * REAL


def with_masks(layer):
    """From Keras 3.16, a recurrent layer or a wrapper passes a mask on only if it is told to."""
    layer.supports_masking = True
    return layer


def branches(keras, *makers, shape=(4, 3), masked=False):
    """A builder of one model, which joins all that each maker gives for the same sequences."""

    def build():
        layers, x = keras.layers, keras.Input(shape)
        given = layers.Dense(3)(layers.Masking()(x) if masked else x)
        ends = keras.tree.flatten([make(given) for make in makers])
        ends = [keras.ops.reshape(end, (-1, int(np.prod(end.shape[1:])))) for end in ends]
        model = keras.Model(x, keras.ops.concatenate(ends, -1))
        model.compile(keras.optimizers.SGD(0.3), "mse")
        return model

    return build


def agree(build, x=None, **arguments):
    return trains_like_keras(build, x, **{"rows": 6, "epochs": 1, "batch_size": 4} | arguments)


def refusal(keras, *layers, shape=(4, 3), batch=None):
    model = keras.Sequential([keras.Input(shape, batch), *layers])
    with pytest.raises(weir.UsageError) as caught:
        weir.keras.predict(model, np.ones((2, *shape)), verbose=0)
    return str(caught.value)


# The three layers.


@pytest.mark.parametrize("name", CLASSES)
@pytest.mark.parametrize("masked", [False, True])
def test_every_way_along_a_sequence(keras, name, masked):
    def layer(**arguments):
        return lambda x: getattr(keras.layers, name)(2, **arguments)(x)

    makers = [
        layer(),
        layer(return_sequences=True, return_state=True, bias_initializer="random_normal"),
        layer(go_backwards=True, use_bias=False),
        layer(go_backwards=True, return_sequences=True),
        layer(unroll=True, zero_output_for_mask=True, return_state=True),
        layer(go_backwards=True, return_sequences=True, zero_output_for_mask=True),
    ]
    if name == "GRU":
        makers += [layer(reset_after=False), layer(reset_after=False, use_bias=False)]
    agree(branches(keras, *makers, masked=masked), padded(), tight=True, double=True)


def test_the_fused_activations(keras):
    names = ["linear", "relu", "relu6", "elu", "selu", "gelu", "silu", "mish", "softplus"]
    pairs = zip([*names, "hard_silu"], itertools.cycle(["hard_sigmoid", "tanh", "sigmoid"]))
    kinds = itertools.cycle([keras.layers.LSTM, keras.layers.GRU])
    made = list(zip(kinds, pairs, strict=False))
    makers = [lambda x, kind=kind, pair=pair: kind(2, *pair)(x) for kind, pair in made]
    agree(branches(keras, *makers, shape=(3, 3)))


@pytest.mark.parametrize("masked", [False, True])
def test_any_other_activation(keras, masked):
    layers, start = keras.layers, {"bias_initializer": "random_normal"}

    def from_a_state(x):
        state = layers.Dense(2)(x[:, 0])
        mask = keras.ops.any(keras.ops.not_equal(x, 0), -1) if masked else None
        gru = layers.GRU(2, "softsign", return_sequences=True)
        return gru(x, initial_state=state, mask=mask)

    makers = [
        lambda x: layers.LSTM(2, "softsign", return_sequences=True, return_state=True)(x),
        lambda x: layers.GRU(2, "tanh", "softmax", go_backwards=True, **start)(x),
        lambda x: layers.GRU(2, "leaky_relu", reset_after=False, **start)(x),
        lambda x: layers.SimpleRNN(
            2, layers.LeakyReLU(0.1), go_backwards=True, return_sequences=True, use_bias=False
        )(x),
        lambda x: layers.Bidirectional(layers.LSTM(2, "softsign", return_sequences=True))(x),
        from_a_state,
    ]
    agree(branches(keras, *makers, masked=masked), padded(), tight=True)


def test_regularisers_constraints_and_frozen_variables(keras):
    layers, penalty, constraints = keras.layers, keras.regularizers, keras.constraints
    arguments = {
        "kernel_regularizer": penalty.L2(0.1),
        "recurrent_regularizer": penalty.L1(0.05),
        "bias_regularizer": penalty.L2(0.2),
        "kernel_constraint": constraints.MaxNorm(0.5),
        "recurrent_constraint": constraints.UnitNorm(1),
        "bias_constraint": constraints.NonNeg(),
    }

    def changed(x):
        layer = layers.Bidirectional(layers.GRU(2))
        y = layer(x)
        layer.backward_layer.trainable = False
        layer.forward_layer.cell.kernel.trainable = False
        layer.forward_layer.cell.recurrent_kernel.regularizer = penalty.L2(0.3)
        return y

    makers = [
        lambda x: layers.LSTM(2, **arguments, activity_regularizer="l2", return_state=True)(x),
        lambda x: layers.Bidirectional(layers.SimpleRNN(2, activity_regularizer="l1"))(x),
        lambda x: layers.RNN(layers.GRUCell(2, **arguments))(x),
        lambda x: layers.LSTM(2, trainable=False, kernel_regularizer="l2")(x),
        changed,
    ]
    agree(branches(keras, *makers))


def test_weight_decay_leaves_out_a_cell_s_bias(keras):
    def build():
        model = keras.Sequential([keras.Input((3, 2)), keras.layers.LSTM(2)])
        optimizer = keras.optimizers.AdamW(0.01, weight_decay=5)
        optimizer.exclude_from_weight_decay(var_names=["bias"])
        model.compile(optimizer, "mse")
        return model

    agree(build)


@pytest.mark.parametrize("masked", [False, True])
def test_cells_and_stacks_of_them(keras, masked):
    layers = keras.layers

    def stack(**arguments):
        def make(x):
            cells = [layers.LSTMCell(2), layers.GRUCell(3), layers.GRUCell(2)]
            return layers.RNN(cells, **arguments)(x)

        return make

    def shared_cell(x):
        cell = layers.GRUCell(3)
        return layers.RNN(cell)(layers.RNN(cell, return_sequences=True)(x))

    makers = [
        lambda x: layers.RNN(layers.LSTMCell(2), return_state=True)(x),
        lambda x: layers.RNN(layers.SimpleRNNCell(2, "relu"), return_sequences=True)(x),
        stack(),
        stack(go_backwards=True, return_sequences=True),
        lambda x: layers.RNN([layers.LSTMCell(2), layers.LSTMCell(3)], return_state=True)(x),
        shared_cell,
    ]
    agree(branches(keras, *makers, masked=masked), padded())


def test_initial_states_get_a_mask_only_by_name(keras):
    """Keras 3 hands no mask to a call that has more than one tensor."""
    layers = keras.layers

    def build():
        x, first = keras.Input((4, 3)), keras.Input((2,))
        masked, mask = layers.Masking()(x), keras.ops.any(keras.ops.not_equal(x, 0), -1)
        h, c = layers.Dense(2)(first), layers.Dense(2, "tanh")(first)
        both = layers.Bidirectional(layers.LSTM(2, return_state=True))
        stack = layers.RNN([layers.LSTMCell(2), layers.GRUCell(2)])
        ends = [
            layers.LSTM(2)(masked, initial_state=[h, c]),
            layers.LSTM(2, return_state=True)(x, initial_state=[h, c], mask=mask),
            layers.GRU(2, return_state=True)(x, h, mask),
            layers.SimpleRNN(2)(x, mask=mask),
            both(x, initial_state=[h, c, first, h], mask=mask),
            stack(x, initial_state=[[h, c], [first]]),
        ]
        return keras.Model([x, first], keras.ops.concatenate(keras.tree.flatten(ends), -1))

    agree(build, [padded(), padded()[:, 1, :2] + 0.5], double=True)


@pytest.mark.parametrize("passes", [False, True])
def test_a_mask_goes_on_where_keras_passes_it(keras, passes):
    layers = keras.layers

    def then_pooled(make):
        def maker(x):
            layer = make()
            layer.supports_masking = passes
            ends = keras.tree.flatten(layer(x))
            return [layers.GRU(2)(end) for end in ends if len(end.shape) == 3]

        return maker

    def gru():
        return layers.GRU(2, return_sequences=True)

    makers = [
        lambda: layers.LSTM(2, return_sequences=True, return_state=True, go_backwards=True),
        lambda: layers.Bidirectional(gru()),
        lambda: layers.TimeDistributed(layers.Dense(2, bias_initializer="ones")),
    ]
    agree(branches(keras, *map(then_pooled, makers), masked=True), padded())


# Dropout, whose draws are weir's own.


def changes_by_one_row(keras, layer, x):
    """Each row's own change to each of the cell's variables, which shows what was dropped."""
    model = keras.Sequential([keras.Input(x.shape[1:]), layer])
    model.compile(keras.optimizers.SGD(1.0), "mse")
    start, changes = model.get_weights(), []
    for row in x:
        model.set_weights(start)
        weir.keras.fit(model, row[None], np.full((1, layer.units), 5), verbose=0)
        changes.append([new - old for new, old in zip(model.get_weights(), start, strict=True)])
    return [np.array(each) for each in zip(*changes, strict=True)]


@pytest.mark.parametrize("activation", ["tanh", "softsign"])
@pytest.mark.parametrize(("name", "gates"), [("LSTM", 4), ("GRU", 3), ("SimpleRNN", 1)])
def test_a_draw_holds_for_all_steps(keras, name, gates, activation):
    """A dropped input or state moves no weight of its row in the kernel. As in Keras, each gate
    draws for itself only if there is a recurrent dropout."""
    keras.utils.set_random_seed(0)
    x = np.random.default_rng(0).uniform(0.5, 1, (6, 3, 40))

    def dropped(change):
        return (change.reshape(6, 40, gates, -1) == 0).all(-1)

    make = getattr(keras.layers, name)
    kernel, recurrent, _ = changes_by_one_row(keras, make(40, activation, dropout=0.25), x)
    assert 0.15 < dropped(kernel).mean() < 0.35 and not dropped(recurrent).any()
    assert (dropped(kernel) == dropped(kernel)[..., :1]).all()
    assert (dropped(kernel)[0] != dropped(kernel)[1]).any()
    layer = make(40, activation, dropout=0.25, recurrent_dropout=0.5)
    kernel, recurrent, _ = changes_by_one_row(keras, layer, x)
    assert 0.15 < dropped(kernel).mean() < 0.35 and 0.38 < dropped(recurrent).mean() < 0.62
    for each in dropped(kernel), dropped(recurrent):
        assert gates == 1 or (each != each[..., :1]).any()


@pytest.mark.parametrize("activation", ["relu", "leaky_relu"])
def test_dropout_gives_keras_mean_loss(keras, activation):
    layers = keras.layers
    keras.utils.set_random_seed(0)
    rates = {"dropout": 0.4, "recurrent_dropout": 0.3, "kernel_initializer": "ones"}
    layer = layers.SimpleRNN(2, activation, **rates, recurrent_initializer="identity")
    model = keras.Sequential([keras.Input((3, 2)), layer])
    model.compile(keras.optimizers.SGD(0.0), "mse")
    x, y = np.ones((20000, 3, 2)), np.zeros((20000, 2))
    arguments = {"batch_size": 20000, "verbose": 0}
    expected = model.fit(x, y, **arguments).history["loss"]
    assert expected[0] > 1.5 * model.evaluate(x, y, **arguments)
    losses = weir.keras.fit(model, x, y, **arguments).history["loss"]
    np.testing.assert_allclose(losses, expected, rtol=0.06)
    assert_same_outputs(
        weir.keras.predict(model, x[:2], verbose=0), model.predict(x[:2], verbose=0)
    )


# The wrappers.


@pytest.mark.parametrize("masked", [False, True])
def test_bidirectional(keras, masked):
    layers = keras.layers

    def both(kind, mode="concat", backward=None, **arguments):
        return lambda x: layers.Bidirectional(
            kind(2, **arguments), mode, backward_layer=backward and backward()
        )(x)

    steps = {"return_sequences": True}
    makers = [
        both(layers.LSTM),
        both(layers.GRU, "sum", **steps),
        both(layers.SimpleRNN, "mul", **steps),
        both(layers.GRU, "ave", return_state=True),
        both(layers.LSTM, None, return_state=True, **steps),
        both(layers.LSTM, backward=lambda: layers.GRU(3, go_backwards=True, **steps), **steps),
        both(layers.SimpleRNN, backward=lambda: layers.GRU(3, **steps), go_backwards=True, **steps),
        lambda x: layers.Bidirectional(layers.RNN([layers.GRUCell(2) for _ in "ab"], **steps))(x),
    ]
    agree(branches(keras, *makers, masked=masked), padded(), tight=True, double=True)


def test_time_distributed_on_the_last_axis(keras):
    layers, each = keras.layers, keras.layers.TimeDistributed

    def shared(x):
        dense = layers.Dense(3, "tanh")
        return each(dense)(each(dense)(x)), dense(x[:, 0])

    def small_model():
        penalised = layers.Dense(3, "relu", activity_regularizer="l2")
        return keras.Sequential([penalised, layers.LayerNormalization(), layers.Dense(2)])

    makers = [
        lambda x: each(layers.Dense(2, "softmax", kernel_regularizer="l2"))(x),
        lambda x: each(layers.Dense(2, activity_regularizer=keras.regularizers.L2(9)))(x),
        lambda x: each(small_model())(x),
        lambda x: each(layers.PReLU("ones"))(x),
        lambda x: each(layers.LayerNormalization(axis=1))(x),
        shared,
    ]
    agree(branches(keras, *makers), double=True)


def test_time_distributed_on_frames(keras):
    layers, each = keras.layers, keras.layers.TimeDistributed

    def functional():
        x = keras.Input((2, 4, 3))
        y = layers.Conv2D(3, 2, padding="same", activity_regularizer="l2")(x)
        return keras.Model(x, layers.GlobalMaxPooling2D()(layers.BatchNormalization()(y) + x))

    makers = [
        lambda x: each(layers.Flatten())(each(layers.MaxPooling2D())(each(layers.Conv2D(2, 1))(x))),
        lambda x: each(functional())(x),
        lambda x: each(each(layers.Bidirectional(layers.GRU(2))))(x),
        lambda x: each(layers.Softmax(axis=1))(x),
    ]
    agree(branches(keras, *makers, shape=(2, 2, 4, 3)), tight=True, double=True)


@pytest.mark.parametrize("masked", [False, True])
def test_a_distributed_batch_norm_sees_one_step_at_a_time(keras, masked):
    def make(x):
        return keras.layers.TimeDistributed(keras.layers.BatchNormalization(momentum=0.5))(x)

    agree(branches(keras, make, masked=masked), padded(), batch_size=6, epochs=2, tight=True)


def test_distributed_dropout_draws_for_each_step(keras):
    layers = keras.layers
    for dropout in layers.Dropout(0.5), layers.SpatialDropout1D(0.5):
        scale = layers.PReLU("ones")  # Each of its slopes moves only if its value was kept.
        model = keras.Sequential([keras.Input((30, 2, 10)), scale, layers.TimeDistributed(dropout)])
        model.compile("sgd", "mse")
        weir.keras.fit(model, -np.ones((1, 30, 2, 10)), np.zeros((1, 30, 2, 10)), verbose=0)
        kept = scale.get_weights()[0] != 1
        assert 0.35 < kept.mean() < 0.65 and 0.35 < (kept[1:] == kept[:-1]).mean() < 0.65
        assert (kept[:, 0] == kept[:, 1]).all() == isinstance(dropout, layers.SpatialDropout1D)


def test_more_steps_than_one_split_has_parts(keras):
    layers = keras.layers
    agree(branches(keras, lambda x: layers.TimeDistributed(layers.PReLU())(x), shape=(257, 1)))


def test_what_is_refused(keras):
    layers = keras.layers

    class Cell(layers.LSTMCell):
        pass

    assert "lstm (LSTM): stateful=True is not supported, since weir carries no state" in refusal(
        keras, layers.LSTM(2, stateful=True, name="lstm"), batch=2
    )
    assert "both (GRU): stateful=True" in refusal(
        keras, layers.Bidirectional(layers.GRU(2, stateful=True), name="both"), batch=2
    )
    assert "(ConvLSTM1D): this class is not supported; TimeDistributed conv" in refusal(
        keras, layers.ConvLSTM1D(2, 2), shape=(2, 3, 1)
    )
    assert "own (Cell): it is not one of Keras' own" in refusal(
        keras, layers.RNN(Cell(2), name="own")
    )
    assert "(Lambda): weir runs no code" in refusal(
        keras, layers.TimeDistributed(layers.Lambda(lambda x: x))
    )

    def sigmoid(x):
        return x

    assert "its activation sigmoid is not one of Keras' own" in refusal(
        keras, layers.LSTM(2, recurrent_activation=sigmoid)
    )
    assert "step by step, and the model would then have more than 8192 operations" in refusal(
        keras, layers.LSTM(2, "softsign"), shape=(2000, 1)
    )


# Whole models.


def test_an_encoder_and_a_decoder(keras):
    layers = keras.layers

    def build():
        source, target = keras.Input((None,), dtype="int32"), keras.Input((None,), dtype="int32")
        words = layers.Embedding(7, 3, mask_zero=True)
        _, *states = layers.LSTM(4, return_state=True)(words(source))
        decoder = with_masks(layers.LSTM(4, return_sequences=True))
        y = layers.Dense(7, "softmax")(decoder(words(target), initial_state=states))
        model = keras.Model([source, target], y)
        model.compile("rmsprop", "sparse_categorical_crossentropy", metrics=["accuracy"])
        return model

    x = [tokens(), tokens()[::-1, :3]]
    trains_like_keras(build, x, tokens()[::-1, 1:], tight=True, double=True)


def test_an_autoencoder(keras):
    layers = keras.layers

    def build():
        model = keras.Sequential(
            [
                layers.LSTM(4, "relu", return_sequences=True),
                layers.LSTM(3),
                layers.RepeatVector(4),
                layers.LSTM(4, return_sequences=True),
                layers.TimeDistributed(layers.Dense(3)),
            ]
        )
        model.build((None, 4, 3))
        model.compile(keras.optimizers.Adam(0.01, clipnorm=0.1), "mae")
        return model

    x = padded() + 0.1
    trains_like_keras(build, x, x, validation_split=0.3, tight=True)


def test_convolutions_before_an_lstm(keras):
    layers = keras.layers

    def build():
        frame = [layers.Conv2D(2, 2, activation="relu"), layers.MaxPooling2D(), layers.Flatten()]
        model = keras.Sequential(
            [
                keras.Input((None, 5, 5, 1)),
                layers.TimeDistributed(keras.Sequential(frame)),
                layers.Conv1D(3, 2, padding="causal"),
                layers.LSTM(3),
                layers.Dense(1, "sigmoid"),
            ]
        )
        model.compile("adam", "binary_crossentropy", metrics=["accuracy"])
        return model

    x = np.random.default_rng(0).random((6, 3, 5, 5, 1))
    trains_like_keras(build, x, np.arange(6) % 2, tight=True, double=True)


def tagger(keras, passes=True):
    layers = keras.layers
    steps = [
        layers.Bidirectional(layers.LSTM(2, return_sequences=True)),
        layers.TimeDistributed(layers.Dense(3, "softmax")),
    ]
    steps = map(with_masks, steps) if passes else steps
    model = keras.Sequential([keras.Input((None,)), layers.Embedding(7, 3, mask_zero=True), *steps])
    model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", metrics=["acc"])
    return model


@pytest.mark.parametrize("passes", [False, True])
def test_a_tagger_that_validates_on_another_length(keras, passes):
    x = tokens()
    held_out = x[:, :3], x[:, :3] % 3
    trains_like_keras(lambda: tagger(keras, passes), x, x % 3, validation_data=held_out)


# Batches of their own lengths.


def batches_of(keras, batches):
    class Batches(keras.utils.PyDataset):
        def __len__(self):
            return len(batches)

        def __getitem__(self, index):
            return batches[index]

    return Batches()


@pytest.mark.parametrize("by_step", [False, True])
def test_each_batch_may_have_its_own_length(keras, by_step):
    layers, draw = keras.layers, np.random.default_rng(0)

    def build():
        if by_step:
            return tagger(keras)
        stack = [layers.Embedding(7, 3, mask_zero=True), layers.GRU(2), layers.Dense(3, "softmax")]
        model = keras.Sequential([keras.Input((None,)), *stack])
        model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
        return model

    def batch(rows, steps, weighs=False):
        x = draw.integers(0, 7, (rows, steps))
        y = x % 3 if by_step else x[:, 0] % 3
        return (x, y, draw.random(y.shape)) if weighs else (x, y)

    training = batches_of(keras, [batch(3, 2), batch(3, 4), batch(3, 4), batch(2, 1)])
    held_out = batches_of(keras, [batch(3, 2, True), batch(2, 3, True)])
    arguments = {"epochs": 2, "shuffle": False, "verbose": 0, "validation_data": held_out}
    keras.utils.set_random_seed(0)
    reference, model = build(), build()
    model.set_weights(start := reference.get_weights())
    expected = reference.fit(training, **arguments).history
    assert_same_logs(weir.keras.fit(model, training, **arguments).history, expected)
    assert_same_change(model, start, reference.get_weights())
    assert int(model.optimizer.iterations.numpy()) == 8
    scores = weir.keras.evaluate(reference, training, verbose=0, return_dict=True)
    assert_same_logs(scores, reference.evaluate(training, verbose=0, return_dict=True))
    if by_step:
        with pytest.raises(weir.InputError, match="make no one array; pad the batches to one"):
            weir.keras.predict(model, training, verbose=0)
    else:
        predictions = weir.keras.predict(reference, training, verbose=0)
        assert_same_outputs(predictions, reference.predict(training, verbose=0))
