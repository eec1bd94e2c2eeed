"""Activations, merges and the arithmetic of keras.ops."""

import numpy as np
import pytest
from keras_models.compare import trains_like_keras

import weir


def with_outputs(keras, x, results):
    """Their names are in the history, so they must be the same each time."""
    return keras.Model(x, [keras.layers.Identity(name=f"y{i}")(y) for i, y in enumerate(results)])


def fan_out(keras, functions, shape=(2, 4)):
    """Each function of two tensors has weights of its own before it, and an output of its own."""

    def build():
        x = keras.Input(shape)
        results = []
        for function in functions:
            a, b = (keras.layers.Dense(shape[-1], bias_initializer="normal")(x) for _ in "ab")
            results.append(function(a, b))
        model = with_outputs(keras, x, results)
        model.compile(keras.optimizers.SGD(0.003), ["mse"] * len(results))
        return model

    return build


def compare_each(keras, functions, shape=(2, 4), **arguments):
    draw = np.random.default_rng(1)
    x = 2 * draw.normal(size=(8, *shape)).astype(np.float32)
    trains_like_keras(fan_out(keras, functions, shape), x, epochs=1, **arguments)


def refusal(keras, function, dtype="float32"):
    x = keras.Input((2, 4), dtype=dtype)
    with pytest.raises(weir.UsageError) as raised:
        weir.keras.predict(keras.Model(x, function(x)), np.zeros((2, 2, 4), dtype), verbose=0)
    return str(raised.value)


def test_every_activation_by_name(keras):
    """Keras misstates the shape after a `glu` that is given by name."""
    left_out = "get", "serialize", "deserialize", "threshold", "sparsemax", "glu"
    names = [name for name in dir(keras.activations) if name[0] != "_" and name not in left_out]
    assert len(names) >= 29
    compare_each(
        keras,
        [lambda a, _, name=name: keras.layers.Activation(name)(a) for name in names],
        double=True,
    )


def test_activation_layers(keras):
    layers, ops = keras.layers, keras.ops
    makers = [
        layers.ReLU,
        lambda: layers.ReLU(6.0),
        lambda: layers.ReLU(1.5),
        lambda: layers.ReLU(negative_slope=0.1),
        lambda: layers.ReLU(threshold=0.4),
        lambda: layers.ReLU(6, 0.2),
        lambda: layers.ReLU(2, 0.2, 0.5),
        layers.LeakyReLU,
        lambda: layers.LeakyReLU(1.7),
        layers.ELU,
        lambda: layers.ELU(0.4),
        lambda: layers.PReLU("uniform"),
        lambda: layers.PReLU("ones", "l2", shared_axes=[1]),
        lambda: layers.PReLU(shared_axes=[1, 3]),
        lambda: layers.PReLU(shared_axes=[1, 2, 3]),
        layers.Softmax,
        lambda: layers.Softmax(1),
        lambda: layers.Softmax([1, 3]),
        lambda: layers.Softmax((2, 1)),
        lambda: layers.Dense(3, layers.LeakyReLU(0.05)),
        lambda: layers.Dense(3, layers.ReLU(2.0)),
        lambda: layers.Dense(3, layers.Softmax(-2)),
        lambda: layers.Dense(3, ops.gelu),
        lambda: layers.Dense(3, ops.sin),
    ]
    functions = [lambda a, _, make=make: make()(a) for make in makers]
    functions.append(lambda a, b: 3 * layers.Softmax()(a, mask=b > -1))
    compare_each(keras, functions, (2, 3, 4), tight=True)


def test_activations_as_operations(keras):
    ops = keras.ops
    compare_each(
        keras,
        [
            lambda a, _: keras.activations.relu(a, 0.1, 2.0, -0.5),
            lambda a, _: ops.relu(a),
            lambda a, _: ops.leaky_relu(a, -0.5),
            lambda a, _: ops.elu(a, 2.0),
            lambda a, _: ops.celu(a, 0.5),
            lambda a, _: ops.gelu(a),
            lambda a, _: ops.gelu(a, approximate=False),
            lambda a, _: ops.glu(a, 1),
            lambda a, _: ops.squareplus(a, 1),
            lambda a, _: ops.soft_shrink(a, 1.0),
            lambda a, _: ops.hard_shrink(a, 1.0),
            lambda a, _: ops.threshold(a, 0.3, -2.0),
            lambda a, _: ops.softmax(a, 1),
            lambda a, _: ops.log_softmax(a, (1, 2)),
        ],
    )


def test_merges_and_rescaling(keras):
    layers = keras.layers
    merges = layers.Add, layers.Multiply, layers.Average, layers.Maximum, layers.Minimum
    each_row = np.linspace(-1, 1, 4, dtype=np.float32)[None]

    def vector(x):
        return layers.Dense(4, "tanh")(layers.Flatten()(x))

    compare_each(
        keras,
        [
            *(
                lambda a, b, merge=merge: merge()([a, vector(b), layers.Dense(1)(b)])
                for merge in merges
            ),
            lambda a, b: layers.Subtract()([vector(b), a]),
            lambda a, b: layers.Subtract()(inputs=[a, b]),
            lambda a, _: layers.Average()([a]),
            lambda a, _: layers.Maximum()([a, each_row]),
            lambda a, _: layers.Rescaling(1 / 3, -1)(a),
            lambda a, _: layers.Rescaling([1, 2, -1, 0.5], 2)(a),
            lambda a, _: layers.Rescaling(0.5, [[1], [2]])(a),
        ],
        tight=True,
        double=True,
    )


@pytest.mark.parametrize("layout", ["channels_first", "channels_last"])
def test_a_list_of_scales_follows_the_layout_that_keras_is_set_to(keras, layout):
    keras.config.set_image_data_format(layout)
    try:
        compare_each(
            keras, [lambda a, _: keras.layers.Rescaling([1, 2, 3], [0, 1, 5])(a)], (3, 2, 3)
        )
    finally:
        keras.config.set_image_data_format("channels_last")


def test_arithmetic(keras):
    ops = keras.ops
    line, whole = np.arange(1, 5, dtype=np.float32), np.arange(1, 9.0).reshape(1, 2, 4)

    def column(x):
        return 1 + ops.exp(keras.layers.Dense(1, "tanh")(x))

    compare_each(
        keras,
        [
            lambda a, b: (a + b) * 0.5 - (1 - b) * a / 7,
            lambda a, b: 2 + -a - 1.5 + 3 * abs(b),
            lambda a, b: a / column(b) + column(a) / (1 + b**2) - 2 / column(b),
            lambda a, b: ops.subtract(line, a) / whole + ops.multiply(x2=b, x1=whole[0] / 9),
            lambda a, b: ops.maximum(a, 0.5) + ops.minimum(line, b) + ops.maximum(column(a), b),
            lambda a, b: ops.tanh(a) ** 3 + column(b) ** -1.5 + 1.5**b,
            lambda a, b: ops.divide_no_nan(a, ops.floor(b)) + ops.divide_no_nan(b, line - 2),
            lambda a, b: ops.log(column(a)) + ops.log2(column(b)) + ops.log10(column(b)),
            lambda a, b: ops.log1p(ops.square(a)) + ops.expm1(b / 4) + ops.exp2(a / 4),
            lambda a, b: ops.sqrt(column(a)) + ops.rsqrt(column(b)) + ops.reciprocal(column(a)),
            lambda a, b: ops.sin(a) * ops.cos(b) + ops.tan(ops.tanh(a)),
            lambda a, b: ops.clip(a, -1, 2) + ops.clip(b, 0, np.inf),
            lambda a, b: a + ops.stop_gradient(ops.round(a) - a) + ops.copy(b) * ops.sign(a),
            lambda a, b: a * ops.ceil(b) / 4 + b * ops.trunc(a) / 4,
            lambda a, b: a * ops.ones_like(b) + ops.zeros_like(a) + b,
        ],
        tight=True,
        double=True,
    )


@pytest.mark.filterwarnings("ignore:Gradients do not exist")
def test_truth_values(keras):
    ops = keras.ops
    pattern = np.array([True, False, False, True])

    def whole(x):
        return ops.cast(x, "int32")

    tests = [
        lambda a, b: a < b,
        lambda a, b: whole(a) <= whole(b),
        lambda a, b: ops.greater_equal(0, whole(b)),
        lambda a, b: ops.equal(whole(a), 0) | (b > 1),
        lambda a, b: (whole(a) != 0) & ~(b > 1),
        lambda a, b: ops.cast(whole(a), "bool") ^ pattern,
        lambda a, b: ops.isnan(ops.sqrt(ops.stop_gradient(b))),
    ]
    compare_each(
        keras,
        [
            *(lambda a, b, test=test: ops.where(test(a, b), a, b / 2) for test in tests),
            lambda a, b: ops.where(pattern, a, 2.0) + ops.where(b > 0, 1.0, -1.0),
            lambda a, b: ops.where(b > 0, ops.log(ops.stop_gradient(b)), a),
            lambda a, b: a * ops.cast(b > 0, "float32") + b * (a > 0),
        ],
    )


def test_slopes_at_kinks_and_ties(keras):
    """With zero inputs and biases, each function starts exactly on its kink. On a bound of `clip`,
    no two of Keras' back ends agree."""
    layers, ops = keras.layers, keras.ops
    functions = [
        ops.abs,
        ops.relu6,
        ops.celu,
        layers.LeakyReLU(0.1),
        layers.ELU(0.5),
        lambda x: layers.PReLU("ones")(x),
        lambda x: ops.maximum(x, 0),
        lambda x: ops.minimum(2 * x, x),
        lambda x: ops.hard_silu(x + 3) + ops.hard_sigmoid(x - 3),
        lambda x: ops.soft_shrink(x + 0.5) + ops.sparse_plus(x + 1),
    ]

    def build():
        x = keras.Input((1,))
        return with_outputs(keras, x, [function(layers.Dense(2)(x)) for function in functions])

    trains_like_keras(build, np.zeros((4, 1), np.float32), epochs=1)


def test_what_would_differ_from_keras_is_refused(keras):
    layers, ops = keras.layers, keras.ops

    def relu(x):
        return 2 * x

    for function, words in [
        (lambda x: x + layers.Dense(4)(layers.Flatten()(x)), "would mix the rows"),
        (lambda x: x * np.ones((2, 2, 4)), "would differ between the rows"),
        (lambda x: x * np.ones((1, 1, 2, 4)), "more axes than its tensor"),
        (lambda x: x**x, "exponent must be one number"),
        (lambda x: ops.softmax(x, 0), "across the rows"),
        (lambda x: ops.softmax(x, None), "across the rows"),
        (lambda x: ops.round(x, 1), "decimals=1"),
        (lambda x: ops.cast(x, "float16"), "dtype=float16"),
        (lambda x: (x > 0) + (x > 1), "computes in bool"),
        (layers.Activation("sparsemax"), "activation=sparsemax"),
        (layers.Activation(relu), "not one of Keras' own functions"),
        (layers.Dense(2, layers.PReLU()), "a layer of its own"),
    ]:
        assert words in refusal(keras, function)
    assert "computes in uint8" in refusal(keras, lambda x: x - 1, "uint8")
