"""NETWORK BATCH SEED SIDE: two epochs of a Keras model, by the `fit` of "keras" or of "weir".
The first, which traces the step and grows the heap, is not timed. If SIDE is a file's name, the
model is only saved there.
"""

import sys
import time
from collections.abc import Callable
from functools import partial

import keras
from keras import layers

from bench.models import CLASSES, UNET_WIDTHS
from bench.peers import noise
from bench.peers.keras_model import fit_of
from bench.process import resident_bytes


def classifier(application: Callable[..., keras.Model], frozen: bool, side: int) -> keras.Model:
    base = application(input_shape=(side, side, 3), include_top=False, weights=None, pooling="avg")
    base.trainable = not frozen
    model = keras.Sequential([keras.Input((side, side, 3)), base, layers.Dense(CLASSES, "softmax")])
    model.compile("adam", "sparse_categorical_crossentropy")
    return model


def unet(side: int) -> keras.Model:
    def convolve_twice(x: keras.KerasTensor, width: int) -> keras.KerasTensor:
        for _ in range(2):
            x = layers.Conv2D(width, 3, padding="same", activation="relu")(x)
        return x

    x = image = keras.Input((side, side, 3))
    skips = []
    for width in UNET_WIDTHS[:-1]:
        skips.append(convolve_twice(x, width))
        x = layers.MaxPooling2D()(skips[-1])
    x = convolve_twice(x, UNET_WIDTHS[-1])
    for width in reversed(UNET_WIDTHS[:-1]):
        x = layers.Conv2DTranspose(width, 2, strides=2)(x)
        x = convolve_twice(layers.Concatenate()([x, skips.pop()]), width)
    model = keras.Model(image, layers.Conv2D(1, 1, activation="sigmoid")(x))
    model.compile("adam", "binary_crossentropy")
    return model


BUILDERS: dict[str, Callable[[int], keras.Model]] = {
    "mobilenet": partial(classifier, keras.applications.MobileNetV2, False),
    "mobilenet-frozen": partial(classifier, keras.applications.MobileNetV2, True),
    "efficientnet": partial(classifier, keras.applications.EfficientNetB0, False),
    "unet": unet,
}


def main() -> None:
    task, side = noise.task_from_command_line(), sys.argv[4]
    keras.utils.set_random_seed(task.seed)
    model = BUILDERS[task.name](task.network.side)
    if side.endswith(".keras"):
        model.save(side)
        print("{}")
        return
    x, y = noise.examples(task)
    began, ended = [], []
    clock = keras.callbacks.LambdaCallback(
        on_epoch_begin=lambda *_: began.append(time.perf_counter()),
        on_epoch_end=lambda *_: ended.append(time.perf_counter()),
    )
    bytes_before = resident_bytes()
    fit_of(side)(model, x, y, batch_size=task.batch, epochs=2, verbose=0, callbacks=[clock])
    noise.report(task, ended[1] - began[1], bytes_before)


if __name__ == "__main__":
    main()
