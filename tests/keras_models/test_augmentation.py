"""The Random* layers. Where a range has one value nothing is drawn, so the losses must agree."""

import numpy as np
import pytest

import weir

FIXED = {
    "rotation": lambda k: [k.RandomRotation((0.07, 0.07))],
    "nearest": lambda k: [k.RandomRotation((0.11, 0.11), "wrap", "nearest")],
    "zoom": lambda k: [k.RandomZoom((0.3, 0.3), fill_mode="constant", fill_value=9.0)],
    "two zooms": lambda k: [k.RandomZoom((-0.2, -0.2), (0.4, 0.4), fill_mode="nearest")],
    "translation": lambda k: [k.RandomTranslation((0.15, 0.15), (-0.22, -0.22))],
    "brightness": lambda k: [k.RandomBrightness((0.2, 0.2))],
    "contrast": lambda k: [k.RandomContrast((0.0, 0.0))],
    "saturation": lambda k: [k.RandomSaturation((0.3, 0.3))],
    "after a rescaling": lambda k: [
        k.Rescaling(1 / 255),
        k.RandomBrightness((-0.3, -0.3), (0, 1)),
        k.RandomZoom((0.3, 0.3), fill_mode="constant", fill_value=0.5),
        k.Rescaling(255),
    ],
}


def model_with(keras, layers):
    keras.utils.set_random_seed(0)
    k = keras.layers
    rest = [k.Rescaling(1 / 128, -1), k.Flatten(), k.Dense(4)]
    model = keras.Sequential([keras.Input((12, 16, 3)), *layers, *rest])
    model.compile(keras.optimizers.SGD(0.0), "mse")
    return model


@pytest.fixture
def rows():
    draw = np.random.default_rng(0)
    return draw.uniform(0, 255, (64, 12, 16, 3)).astype(np.float32), draw.normal(size=(64, 4))


def outputs(keras, model, x, training):
    return keras.ops.convert_to_numpy(model(x, training=training))


@pytest.mark.parametrize("name", FIXED)
def test_training_sees_what_keras_would(keras, rows, name):
    x, y = rows
    model = model_with(keras, FIXED[name](keras.layers))
    history = weir.keras.fit(model, x, y, validation_data=(x, y), verbose=0).history
    for key, training in ("loss", True), ("val_loss", False):
        expected = ((outputs(keras, model, x, training) - y) ** 2).mean()
        np.testing.assert_allclose(history[key], [expected], 1e-4)


RANDOM = {
    "flip": lambda k: k.RandomFlip("horizontal"),
    "contrast": lambda k: k.RandomContrast(0.9),
    "hue": lambda k: k.RandomHue(0.6),
    "jitter": lambda k: k.RandomColorJitter((0, 255), 0.3, 0.4, (0.2, 0.6), 0.2),
    "erasing": lambda k: k.RandomErasing(fill_value=0.0),
}


@pytest.mark.parametrize("name", RANDOM)
def test_random_changes_are_as_large_as_keras_s(keras, rows, name):
    """The targets are the outputs for unchanged images, so the loss measures the changes."""
    x = np.tile(rows[0], (32, 1, 1, 1))
    model = model_with(keras, [RANDOM[name](keras.layers)])
    y = outputs(keras, model, x, False)
    expected = ((outputs(keras, model, x, True) - y) ** 2).mean(1)
    (loss,) = weir.keras.fit(model, x, y, verbose=0).history["loss"]
    assert abs(loss - expected.mean()) < 6 * expected.std() / len(x) ** 0.5 < expected.mean() / 2


def test_one_that_does_not_come_first_is_refused(keras, rows):
    model = model_with(keras, [keras.layers.Conv2D(3, 1), keras.layers.RandomFlip(name="late")])
    with pytest.raises(weir.Error, match=r"late.*may come before it"):
        weir.keras.fit(model, *rows, verbose=0)
