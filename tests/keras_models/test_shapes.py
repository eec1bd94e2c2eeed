"""The layers and operations that move, reduce and multiply tensors, and embeddings."""

import numpy as np
import pytest
from keras_models.compare import on_the_double, trains_like_keras

import weir


def branches(keras, shape, make):
    """A model that gives all that `make(x)` does, for an `x` that has a gradient of its own."""

    def build():
        layers = keras.layers
        source = keras.Input((5,))
        x = layers.Reshape(shape)(layers.Dense(int(np.prod(shape)), "tanh")(source))
        ends = [layers.Flatten()(each) for each in make(x)]
        model = keras.Model(source, layers.Concatenate()(ends))
        model.compile(keras.optimizers.SGD(0.3), "mse")
        return model

    return build


def check(keras, shape, make):
    trains_like_keras(branches(keras, shape, make), rows=7, epochs=1, tight=True, double=True)


def test_layers_on_images(keras):
    layers, first = keras.layers, {"data_format": "channels_first"}
    each = [
        lambda: layers.Flatten(**first),
        lambda: layers.Reshape((-1, 2, 5)),
        lambda: layers.Permute((3, 2, 1)),
        lambda: layers.Permute((2, 3, 1)),
        lambda: layers.ZeroPadding2D(((0, 1), (2, 3))),
        lambda: layers.ZeroPadding2D((1, 0)),
        lambda: layers.ZeroPadding2D(((2, 1), (0, 1)), **first),
        lambda: layers.Cropping2D(((1, 0), (2, 1))),
        lambda: layers.Cropping2D(((0, 2), (1, 0)), **first),
        lambda: layers.UpSampling2D(),
        lambda: layers.UpSampling2D((1, 3), **first),
        lambda: layers.UpSampling2D((3, 2), interpolation="bilinear"),
        lambda: layers.UpSampling2D(interpolation="bilinear", **first),
        lambda: layers.Resizing(7, 2),
        lambda: layers.Resizing(7, 2, antialias=True),
        lambda: layers.Resizing(2, 8, **first),
        lambda: layers.Resizing(8, 15, "nearest"),
    ]
    check(keras, (4, 5, 3), lambda x: [make()(x) for make in each])


def test_layers_on_sequences_and_volumes(keras):
    layers, first = keras.layers, {"data_format": "channels_first"}

    def make(x):
        volume, other = layers.Reshape((2, 3, 2, 2))(x), layers.Cropping1D((3, 1))(x)
        return [
            layers.ZeroPadding1D((2, 1))(x),
            layers.ZeroPadding1D(1, **first)(x),
            layers.UpSampling1D(3)(x),
            layers.RepeatVector(3)(layers.Flatten()(other)),
            layers.Concatenate(axis=1)([x, other, x]),
            layers.Concatenate(axis=-3)([volume, layers.Cropping3D((0, 0, 0))(volume)]),
            layers.ZeroPadding3D(((1, 0), (0, 2), (1, 1)))(volume),
            layers.Cropping3D(((1, 1), (0, 1), (1, 0)), **first)(volume),
            layers.UpSampling3D((2, 1, 3))(volume),
            layers.UpSampling3D((1, 2, 2), **first)(volume),
            layers.Permute((4, 2, 1, 3))(volume),
        ]

    check(keras, (6, 4), make)


def test_indexing(keras):
    def make(x):
        return [
            x[:, 1],
            x[:, -1, 2, 0],
            x[..., 0],
            x[:, 1:3, -4:],
            x[:, ::2, 1::3],
            x[:, None, ..., None, -2],
            x[0:, :100, -100:-1, ...],
            x[..., :, :, :, 1:],
        ]

    check(keras, (4, 5, 3), make)


def test_slices_that_go_backward(keras):
    """PyTorch has none, so NumPy is the reference."""
    keys = np.s_[:, ::-1], np.s_[..., 3:0:-2], np.s_[:, -2::-3, 9:-9:-1], np.s_[:, :1:-1, -1]
    source = keras.Input((6, 5))
    x = np.arange(90, dtype=np.float32).reshape(3, 6, 5)
    outputs = weir.keras.predict(keras.Model(source, [source[key] for key in keys]), x, verbose=0)
    for got, key in zip(outputs, keys, strict=True):
        np.testing.assert_array_equal(got, x[key])


def test_random_chains_move_values_as_numpy_does(keras):
    draw, ops = np.random.default_rng(0), keras.ops
    x = np.arange(2 * 720, dtype=np.float32).reshape(2, 3, 4, 2, 5, 6)
    source, outputs, expected = keras.Input(x.shape[1:]), [], []
    while len(outputs) < 60:
        order = (0, *map(int, 1 + draw.permutation(5)))
        margins = [(0, 0), *(draw.integers(0, 3, (5, 2)) * draw.integers(0, 2, (5, 1))).tolist()]
        bounds = [None, None, None, *range(-4, 8)]
        slices = [slice(*draw.choice(bounds, 2), draw.choice([None, 2, -1, -3])) for _ in range(5)]
        key = (slice(None), *([each, slice(None), -1][draw.integers(3)] for each in slices))
        if (wanted := np.pad(x.transpose(order), margins)[key]).size:
            outputs.append(ops.pad(ops.transpose(source, order), margins)[key])
            expected.append(wanted)
    got = weir.keras.predict(keras.Model(source, outputs), x, verbose=0)
    for values, wanted in zip(got, expected, strict=True):
        np.testing.assert_array_equal(values, wanted)


def test_operations_that_move_values(keras):
    ops = keras.ops

    def make(x):
        wide = ops.expand_dims(x, (1, -1))
        return [
            ops.reshape(x, (-1, 6, 12))[:, 1],
            ops.transpose(x, (0, 3, 1, 2)),
            ops.moveaxis(x, 1, -1),
            ops.swapaxes(x, 1, 3),
            ops.flip(x, (1, 3)),
            ops.squeeze(wide, 1)[:, 2],
            ops.squeeze(wide)[..., 1],
            ops.concatenate([x, x[:, :, :2]], axis=2),
            ops.stack([x[:, 0], x[:, 2]], axis=-1),
            ops.stack([x[:, 0, 0, 0], x[:, 1, 1, 1]], axis=1),
            *ops.split(x, 3, axis=2)[::-2],
            *ops.split(x, [1, 3], axis=1)[1:],
            ops.unstack(x, axis=1)[3],
            ops.pad(x, ((0, 0), (1, 0), (0, 2), (1, 1)), constant_values=0.5),
            ops.repeat(x, 2, axis=-1),
            ops.repeat(x, 3, axis=1),
            ops.tile(x, (1, 2, 1, 3)),
            ops.tile(x, (2, 1)),
        ]

    check(keras, (4, 6, 3), make)


def test_reductions(keras):
    ops = keras.ops

    def make(x):
        tied = ops.concatenate([x, x[:, :2]], axis=1)
        reduced = [
            reduce(tied, axis, keepdims)
            for reduce in (ops.sum, ops.mean, ops.max, ops.min)
            for axis, keepdims in ((-1, False), ((1, 2), True), ((1, 3), False), ((1, 2, 3), False))
        ]
        normalized = ops.normalize(x), ops.normalize(x, (1, 2)), ops.normalize(x, 2, 1, 2.0)
        return [*reduced, ops.amax(x, 2), ops.amin(x, 1, True), *normalized]

    check(keras, (3, 4, 2), make)


def test_ties_share_a_gradient_evenly_across_axes_that_lie_apart(keras):
    def build():
        source = keras.Input((2, 1, 3))
        x = keras.layers.Dense(3, kernel_initializer="identity")(source)
        return keras.Model(source, keras.ops.max(x, axis=(1, 3)))

    x = np.tile(np.float32([[1, 1, 0], [0, 0, 1]]).reshape(1, 2, 1, 3), (4, 1, 1, 1))
    trains_like_keras(build, x, epochs=1)


def test_products(keras):
    layers, ops, draw = keras.layers, keras.ops, np.random.default_rng(0)
    right, left, vector = (
        draw.normal(size=size).astype(np.float32) for size in [(4, 2), (5, 3), 4]
    )

    def make(x):
        a, b, u, v = x[:, 0], x[:, 1], x[:, 0, 0], x[:, 1, 2]
        turned = ops.swapaxes(x, -1, -2)
        return [
            layers.Dot(1)([u, v]),
            layers.Dot(-1, normalize=True)([u, v]),
            layers.Dot(1)([a, b]),
            layers.Dot(2, normalize=True)([a, a]),
            layers.Dot((2, 1))([a, turned[:, 1]]),
            layers.Dot((1, 2))([u, b]),
            layers.Dot((-1, 1))([x, v]),
            layers.Dot((2, 3))([x, turned]),
            x @ turned,
            ops.matmul(x[:, :1], turned),
            x @ right,
            u @ vector,
            ops.matmul(left, x),
            ops.matmul(vector, turned),
        ]

    trains_like_keras(branches(keras, (2, 3, 4), make), rows=7, epochs=1, tight=True, double=True)


def test_embeddings(keras):
    layers = keras.layers

    def build():
        single, grid = keras.Input((), dtype="int64"), keras.Input((2, 3), dtype="int32")
        mixed = keras.Input((3,))
        shared = layers.Embedding(7, 4)
        ends = [
            layers.Dot(1)([shared(single), layers.Embedding(9, 4)(mixed[:, 1])]),
            shared(grid),
            layers.Embedding(7, 2, trainable=False)(grid[:, 0]),
            layers.Dense(2)(mixed),
            layers.CategoryEncoding(7, "one_hot")(grid[..., :1]),
            layers.CategoryEncoding(7, "multi_hot")(grid[:, 1]),
            layers.CategoryEncoding(8, "count")(grid[:, 0]),
            keras.ops.one_hot(grid, 4, axis=2),
        ]
        joined = layers.Concatenate()([layers.Flatten()(each) for each in ends])
        return keras.Model([single, grid, mixed], layers.Dense(2)(joined))

    draw = np.random.default_rng(0)
    mixed = draw.uniform(-0.9, 2.9, (10, 3)).astype(np.float32)
    x = [draw.integers(0, 7, 10), draw.integers(0, 7, (10, 2, 3)), mixed]
    trains_like_keras(build, x, tight=True, double=True)


@pytest.mark.parametrize("stray", [5, -1, np.nan])
def test_an_index_out_of_range_is_an_error(keras, stray):
    layers = keras.layers
    model = keras.Sequential([keras.Input((2,)), layers.Embedding(5, 3, name="items")])
    model.compile("sgd", "mse")
    x, y = np.ones((10, 2), np.float32), np.ones((10, 2, 3), np.float32)
    x[9, 1] = stray

    def fails(device):
        words = f"items takes indices from 0 to 4, but was given {stray}"
        for call, data in (weir.keras.fit, (x, y)), (weir.keras.predict, (x,)):
            with pytest.raises(weir.InputError, match=words):
                call(model, *data, batch_size=4, verbose=0, device=device)

    fails("cpu")
    on_the_double(lambda: fails("cuda"))


def test_rows_that_pad_a_batch_are_no_strays(keras):
    """Their zeros become -1 here."""
    less_one = keras.layers.Dense(2)
    model = keras.Sequential([keras.Input((2,)), less_one, keras.layers.Embedding(3, 2)])
    less_one.set_weights([np.eye(2), -np.ones(2)])
    x = np.random.default_rng(0).integers(1, 4, (7, 2))
    got = weir.keras.predict(model, x, batch_size=4, verbose=0)
    np.testing.assert_array_equal(got, model.get_weights()[-1][x - 1])


def test_what_would_mix_rows_or_differ_from_keras_is_refused(keras):
    layers, ops = keras.layers, keras.ops
    image, vector = keras.Input((4, 4, 2)), keras.Input((4,))
    refused = [
        (image[0], "works across the rows"),
        (image[1:, 0], "works across the rows"),
        (image[None, ...], "works across the rows"),
        (ops.transpose(image), "works across the rows"),
        (ops.stack([image, image]), "works across the rows"),
        (ops.tile(vector, (2, 1)), "works across the rows"),
        (ops.pad(vector, ((1, 0), (0, 0))), "works across the rows"),
        (ops.reshape(image, (-1, 4)), "newshape must be -1 and then the shape of one row"),
        (ops.mean(image), "without an axis it runs across the rows"),
        (ops.sum(image, 0), "axis 0 runs across the rows"),
        (ops.concatenate([image, image]), "axis 0 runs across the rows"),
        (ops.repeat(vector, 2), "runs across the rows"),
        (ops.matmul(image, image[:, 0, :2]), "would mix the rows"),
        (ops.max(image, 1, initial=0), "initial=0 is not"),
        (ops.pad(vector, ((0, 0), (1, 1)), "reflect"), "mode=reflect is not"),
        (layers.UpSampling2D(interpolation="bicubic")(image), "interpolation=bicubic is not"),
        (layers.Resizing(3, 3, "nearest")(image), "must grow by a whole factor"),
        (layers.Resizing(3, 3, crop_to_aspect_ratio=True)(image), "crop_to_aspect_ratio=true"),
    ]
    x = [np.zeros((2, *each.shape[1:])) for each in (image, vector)]
    for output, words in refused:
        with pytest.raises(weir.UsageError, match=words):
            weir.keras.predict(keras.Model([image, vector], [output, image, vector]), x, verbose=0)
