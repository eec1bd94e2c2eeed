"""keras.applications under a new head, frozen and not, beside Keras' own training."""

import numpy as np
import pytest
from conftest import THOROUGH
from keras_models.compare import trains_like_keras

# The least size at which each has several cells in its last layer.
COMMON = {"ResNet50": 64, "VGG16": 32, "MobileNetV2": 64, "EfficientNetB0": 64}
OTHERS = {
    "MobileNet": 64,
    "MobileNetV3Small": 64,
    "EfficientNetV2B0": 64,
    "ResNet50V2": 64,
    "DenseNet121": 64,
    "Xception": 71,
    "InceptionV3": 107,
    "NASNetMobile": 64,
    "ConvNeXtTiny": 64,
    "InceptionResNetV2": 107,
}
SIZES = COMMON | (OTHERS if THOROUGH else {})


def without_noise(base):
    for layer in base.layers:
        if hasattr(layer, "rate"):
            layer.rate = 0.0


def calm(base, x):
    """As they start, these networks are chaotic: rounding the pixels differently changes Keras' own
    gradients of ResNet50 by 2%. With few units near a ReLU's kink, that falls to 0.001%."""
    norms = {layer: layer.momentum for layer in base.layers if hasattr(layer, "momentum")}
    for layer in norms:
        layer.momentum = 0.0
        layer.beta.assign(np.full(layer.beta.shape, 0.6 if layer.scale else 3.0))
        if layer.scale:
            layer.gamma.assign(np.full(layer.gamma.shape, 0.2))
    base(x, training=True)
    for layer, momentum in norms.items():
        layer.momentum = momentum
        layer.moving_mean.assign(0.99 * layer.moving_mean)  # So that it has somewhere to move.


def test_the_layers_that_they_define(keras):
    from keras.src.applications import convnext, inception_resnet_v2

    def build():
        x = keras.Input((3, 4))
        scaled = convnext.LayerScale(0.5, 4)(keras.layers.Dense(4, "tanh")(x))
        kept = convnext.StochasticDepth(0.0)(scaled)
        return keras.Model(x, inception_resnet_v2.CustomScaleLayer(0.2)([x, kept]))

    trains_like_keras(build)


@pytest.mark.parametrize("frozen", [True, False], ids=["frozen", "trained"])
@pytest.mark.parametrize("name", SIZES)
def test_an_application(keras, name, frozen):
    draw, shape = np.random.default_rng(0), (SIZES[name], SIZES[name], 3)
    x, y = draw.uniform(0, 255, (8, *shape)).astype(np.float32), draw.integers(0, 3, 8)
    built = []

    def build():
        base = getattr(keras.applications, name)(weights=None, include_top=False, input_shape=shape)
        without_noise(base)
        if not built:  # Later ones are given the first one's weights.
            calm(base, x)
        built.append(name)
        base.trainable = not frozen
        head = [keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(3, "softmax")]
        model = keras.Sequential([keras.Input(shape), base, *head])
        model.compile(keras.optimizers.SGD(1e-3), "sparse_categorical_crossentropy")
        return model

    trains_like_keras(build, x, y, epochs=1)
