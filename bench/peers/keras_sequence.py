"""CSV MODEL SEED: Keras trains an LSTM or a transformer, a compiled step at a time."""

import keras
from keras import layers

from bench.models import BLOCKS, HEADS, HORIZON, LOOKBACK, MODELS, WIDTH
from bench.peers import windows


class Positions(layers.Layer):  # type: ignore[misc]
    def build(self, _shape: object) -> None:
        self.table = self.add_weight((LOOKBACK, WIDTH), "random_uniform")

    def call(self, x: keras.KerasTensor) -> keras.KerasTensor:
        return x + self.table


def transformer(x: keras.KerasTensor) -> keras.KerasTensor:
    x = Positions()(layers.Dense(WIDTH)(x))
    for _ in range(BLOCKS):
        normal = layers.LayerNormalization()(x)
        x = x + layers.MultiHeadAttention(HEADS, WIDTH // HEADS)(normal, normal)
        hidden = layers.Dense(4 * WIDTH, "gelu")(layers.LayerNormalization()(x))
        x = x + layers.Dense(WIDTH)(hidden)
    return layers.GlobalAveragePooling1D()(layers.LayerNormalization()(x))


def main() -> None:
    task = windows.task_from_command_line()
    keras.utils.set_random_seed(task.seed)
    past = keras.Input(task.past.shape[1:])
    summary = layers.LSTM(WIDTH)(past) if task.name == "lstm" else transformer(past)
    network = keras.Model(past, layers.Dense(HORIZON)(summary))
    network.compile(keras.optimizers.Adam(MODELS[task.name].rate), "mae")
    windows.report_steps(task, network.train_on_batch)


if __name__ == "__main__":
    main()
