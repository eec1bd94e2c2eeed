"""Optimisers, schedules, regularisers and constraints, against Keras' own training."""

import numpy as np
import pytest
from keras_models.compare import (
    assert_same_change,
    assert_same_logs,
    data_for,
    trains_like_keras,
)

import weir

IN_ORDER = {"batch_size": 4, "shuffle": False, "verbose": 0}
BETAS = {"beta_1": 0.7, "beta_2": 0.6, "epsilon": 0.01}
OPTIMIZERS = [
    ("SGD", {"momentum": 0.8, "clipvalue": 0.1}),
    ("SGD", {"momentum": 0.8, "nesterov": True, "weight_decay": 0.5}),
    ("SGD", {"nesterov": True, "clipnorm": 0.3}),
    ("Adam", {}),
    ("Adam", BETAS | {"amsgrad": True, "global_clipnorm": 0.8}),
    ("AdamW", BETAS | {"weight_decay": 0.5}),
    ("Nadam", {}),
    ("Nadam", BETAS | {"beta_1": 0.99}),
    ("Adamax", BETAS),
    ("Adagrad", {"initial_accumulator_value": 0.5, "epsilon": 0.1}),
    ("RMSprop", {"rho": 0.6, "epsilon": 0.01, "centered": True}),
    ("RMSprop", {"momentum": 0.5, "centered": True}),
    ("Adadelta", {"learning_rate": 1.0, "rho": 0.6, "epsilon": 0.001}),
]
SCHEDULES = [
    ("ExponentialDecay", (0.1, 7, 0.5), {}),
    ("ExponentialDecay", (0.1, 7, 0.5), {"staircase": True}),
    ("InverseTimeDecay", (0.1, 7, 0.5), {}),
    ("InverseTimeDecay", (0.1, 7, 0.5), {"staircase": True}),
    ("PiecewiseConstantDecay", ([0, 5, 260], (0.1, 0.5, 0.02, 0.3)), {}),
    ("PolynomialDecay", (0.1, 100), {}),
    ("PolynomialDecay", (0.1, 9, 0.02), {"power": 2.5, "cycle": True}),
    ("CosineDecay", (0.1, 20), {"alpha": 0.1, "warmup_steps": 5}),
    ("CosineDecay", (0.01, 200), {"warmup_target": 0.1, "warmup_steps": 5}),
    ("CosineDecayRestarts", (0.1, 4), {}),
    ("CosineDecayRestarts", (0.1, 2), {"t_mul": 3.0, "m_mul": 0.8, "alpha": 0.1}),
    ("CosineDecayRestarts", (0.1, 7), {"t_mul": 1.0, "m_mul": 0.9}),
]


def small_model(keras, optimizer, **arguments):
    keras.utils.set_random_seed(0)
    dense = keras.layers.Dense
    model = keras.Sequential([keras.Input((4,)), dense(5, "tanh", **arguments), dense(2)])
    model.compile(optimizer, "mse")
    return model


@pytest.mark.parametrize(("name", "arguments"), OPTIMIZERS)
def test_weir_and_keras_take_turns_with_an_optimizer(keras, name, arguments):
    arguments = {"learning_rate": 0.05} | arguments
    reference, model = (
        small_model(keras, getattr(keras.optimizers, name)(**arguments)) for _ in range(2)
    )
    (x, y), start = data_for(reference), reference.get_weights()
    expected = reference.fit(x, y, epochs=3, **IN_ORDER).history
    turns = weir.keras.fit, type(model).fit, weir.keras.fit
    losses = [fit(model, x, y, **IN_ORDER).history["loss"][0] for fit in turns]
    assert_same_logs({"loss": losses}, expected)
    assert_same_change(model, start, reference.get_weights())
    for got, wanted in zip(model.optimizer.variables, reference.optimizer.variables, strict=True):
        wanted = wanted.numpy()
        np.testing.assert_allclose(got.numpy(), wanted, atol=1e-4 * np.abs(wanted).max())


@pytest.mark.parametrize(("name", "given", "named"), SCHEDULES)
def test_every_step_has_the_rate_of_its_schedule(keras, name, given, named):
    """Row i has only input i, so weight i moves in step i alone, by that step's rate."""
    steps, schedule = 300, getattr(keras.optimizers.schedules, name)(*given, **named)
    layer = keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")
    model = keras.Sequential([keras.Input((steps,)), layer])
    model.compile(keras.optimizers.SGD(schedule), "mse")
    x, y = np.eye(steps, dtype=np.float32), np.full((steps, 1), 0.5, np.float32)
    for rows in slice(0, 20), slice(20, steps):
        weir.keras.fit(model, x[rows], y[rows], **IN_ORDER | {"batch_size": 1})
    checked = [*range(30), *range(30, steps, 11), 80, 124, 242, 252, 260, 261]
    expected = [float(keras.ops.convert_to_numpy(schedule(step))) for step in checked]
    np.testing.assert_allclose(layer.kernel.numpy()[checked, 0], expected, rtol=1e-4, atol=1e-7)


def test_a_schedule_counts_short_batches_and_sets_the_decay_too(keras):
    def build():
        rate = keras.optimizers.schedules.ExponentialDecay(0.1, 1, 0.7)
        optimizer = keras.optimizers.Nadam(rate, weight_decay=0.5, clipnorm=0.3)
        return small_model(keras, optimizer)

    trains_like_keras(build, double=True)


def test_variables_may_be_excluded_from_weight_decay(keras):
    def build():
        optimizer = keras.optimizers.AdamW(0.02, weight_decay=5.0)
        model = small_model(keras, optimizer, bias_initializer="ones")
        optimizer.exclude_from_weight_decay([model.layers[1].kernel], ["bias"])
        return model

    trains_like_keras(build)


@pytest.mark.parametrize("clipping", [{}, {"global_clipnorm": 0.5}])
def test_penalties_join_the_gradients_and_both_losses(keras, clipping):
    """A shared layer's penalty counts once, and a frozen one's not at all."""
    layers, regularizers = keras.layers, keras.regularizers

    def build():
        shared = layers.Dense(4, "tanh", kernel_regularizer="l2", bias_regularizer="l1")
        frozen = layers.Dense(4, kernel_regularizer=regularizers.L2(1.0), trainable=False)
        head = layers.Dense(2, kernel_regularizer=regularizers.L1L2(0.05, 0.1))
        x = keras.Input((4,))
        model = keras.Model(x, head(shared(frozen(shared(x)))))
        model.compile(keras.optimizers.SGD(0.1, 0.5, **clipping), "mse")
        return model

    x, y = data_for(build())
    model, reference = trains_like_keras(build, x, y, validation_data=(x[:7], y[:7]), double=True)
    expected = reference.evaluate(x, y, verbose=0)
    assert weir.keras.evaluate(model, x, y, verbose=0) == pytest.approx(expected, rel=1e-4)


def test_constraints_follow_each_step(keras):
    layers, constraints = keras.layers, keras.constraints

    def conv(constraint):
        return layers.Conv2D(3, 2, padding="same", activation="tanh", kernel_constraint=constraint)

    def build():
        return keras.Sequential(
            [
                keras.Input((3, 3, 2)),
                conv(constraints.MaxNorm(0.9, axis=[0, 1, 2])),
                conv(constraints.UnitNorm(axis=(0, 1, -1))),
                conv(constraints.MinMaxNorm(0.5, 0.6, rate=0.25, axis=[0, 2])),
                conv("max_norm"),
                layers.Dense(4, kernel_constraint="non_neg", bias_constraint="non_neg"),
                layers.Dense(3, kernel_constraint=constraints.MaxNorm(1, axis=None)),
                layers.Dense(3, kernel_constraint="unit_norm", trainable=False),
                layers.Dense(2, kernel_constraint=constraints.UnitNorm(axis=1)),
            ]
        )

    trains_like_keras(build, double=True)


@pytest.mark.filterwarnings("ignore:Gradients do not exist")
def test_a_variable_that_no_loss_reaches_is_left_alone_unless_it_has_a_penalty(keras):
    def build():
        x, dense = keras.Input((4,)), keras.layers.Dense
        unused = dense(3, kernel_regularizer="l2", bias_initializer="ones")(
            dense(3, kernel_constraint="unit_norm")(x)
        )
        model = keras.Model(x, [dense(2)(x), unused])
        model.compile(keras.optimizers.AdamW(0.02, weight_decay=1.0), ["mse", None])
        return model

    if keras.backend.backend() == "jax":
        pytest.skip("JAX gives such a variable a gradient of zeros")
    x, y = data_for(build())
    trains_like_keras(build, x, [y[0], None])


def test_what_is_not_honoured_is_refused_by_name(keras):
    optimizers = keras.optimizers

    class Level(optimizers.schedules.LearningRateSchedule):
        def __call__(self, step):
            return 0.1

    class Adam(optimizers.Adam):
        pass

    for optimizer, arguments, named in [
        (optimizers.Adam(use_ema=True), {}, "use_ema"),
        (optimizers.SGD(gradient_accumulation_steps=2), {}, "gradient_accumulation_steps"),
        (optimizers.SGD(loss_scale_factor=8.0), {}, "loss_scale_factor"),
        (optimizers.Lion(), {}, "Lion"),
        (Adam(), {}, "Adam.*not one of Keras' own"),
        (optimizers.SGD(Level()), {}, "Level"),
        (optimizers.SGD(lambda: 0.1), {}, "learning_rate"),
        (
            optimizers.SGD(optimizers.schedules.PiecewiseConstantDecay([5, 2], [1.0] * 3)),
            {},
            "rise",
        ),
        ("sgd", {"kernel_regularizer": "orthogonal_regularizer"}, "kernel_regularizer=Orthogonal"),
        ("sgd", {"bias_constraint": keras.constraints.MaxNorm(axis=1)}, "no axis 1"),
    ]:
        model = small_model(keras, optimizer, **arguments)
        x, y = data_for(model)
        with pytest.raises(weir.UsageError, match=named):
            weir.keras.fit(model, x, y, verbose=0)
        assert weir.keras.predict(model, x, verbose=0).shape == y.shape


def test_norms_are_not_constrained_with_another_epsilon(keras):
    model = small_model(keras, "sgd", kernel_constraint="unit_norm")
    keras.config.set_epsilon(0.001)
    try:
        with pytest.raises(weir.UsageError, match="constraints on norms need"):
            weir.keras.fit(model, *data_for(model), verbose=0)
    finally:
        keras.config.set_epsilon(1e-7)
