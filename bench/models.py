"""The networks that weir and its peers both train."""

from dataclasses import dataclass

TARGET = "median_house_value"
BIKES_TARGET, LOOKBACK, HORIZON = "cnt", 168, 24
WIDTH, HEADS, BLOCKS = 64, 4, 2  # Of the models of sequences.


@dataclass(frozen=True)
class Model:
    spec: str
    optimizer: str
    rate: float
    val_fraction: float
    batch: int = 32
    momentum: float = 0

    @property
    def layers(self) -> list[tuple[str, float]]:
        """Each layer's name and argument, in a network for the table, which has one output."""
        parts = (layer.partition(":") for layer in self.spec.split(","))
        return [(name, float(argument or 1)) for name, _, argument in parts]


MODELS = {
    "lstm": Model(f"lstm:{WIDTH},dense", "adam", 1e-3, 0.1, 64),
    "transformer": Model(
        f"dense:{WIDTH}:pointwise,positions,"
        + f"transformer:{HEADS}:dropout=0," * BLOCKS
        + "layernorm,globalavgpool,dense",
        "adam",
        1e-3,
        0.1,
        64,
    ),
    "loop": Model(
        "dense:128,relu,batchnorm,dropout:0.2,dense:64,relu,batchnorm,dropout:0.2,"
        "dense:32,relu,dense",
        "adam",
        1e-3,
        0.1,
    ),
    "search": Model("dense:128,relu,dense:128,relu,dense:128,relu,dense", "sgd", 1e-2, 0.2),
    "photos": Model(
        "conv:16:3,relu,maxpool:2,conv:32:3,relu,maxpool:2,conv:64:3,relu,maxpool:2,"
        "flatten,dense:64,relu,dense",
        "adam",
        1e-3,
        0.1,
    ),
    "mnist": Model(
        "conv:32:3,relu,conv:64:3,relu,maxpool:2,dropout:0.25,flatten,dense:128,relu,"
        "dropout:0.5,dense",
        "adadelta",
        1.0,
        0.1,
        batch=128,
    ),
    # Widths and batches that fill no vector, to show that the gains do not depend on the shapes.
    "narrow": Model(
        "dense:50,relu,batchnorm,dropout:0.2,dense:20,relu,dense", "adam", 1e-3, 0.1, batch=10
    ),
    "wide": Model(
        "dense:500,relu,dense:300,relu,dense:100,relu,dense", "adam", 1e-3, 0.1, batch=200
    ),
    "lenet": Model(
        "conv:20:5,relu,maxpool:2,conv:50:5,relu,maxpool:2,flatten,dense:500,relu,dense",
        "sgd",
        0.05,
        0.1,
        batch=50,
    ),
    "photos-odd": Model(
        "conv:24:5,relu,maxpool:3,conv:40:3,relu,conv:40:3,relu,maxpool:3,flatten,dense",
        "adam",
        1e-3,
        0.1,
        batch=10,
    ),
    "resnet18": Model("resnet18", "sgd", 1e-3, 0, batch=6, momentum=0.9),
    "resnet50": Model("resnet50", "sgd", 1e-3, 0, batch=16, momentum=0.9),
    "resnet152": Model("resnet152", "sgd", 1e-3, 0, batch=16, momentum=0.9),
}


@dataclass(frozen=True)
class Network:
    """One that is written in Keras, and again in PyTorch. Adam trains it on square images."""

    side: int
    batch: int
    steps: int
    """In an epoch."""


CLASSES = 10
UNET_WIDTHS = 32, 64, 128, 256, 512

NETWORKS = {
    "mobilenet": Network(224, 32, 2),
    "mobilenet-frozen": Network(224, 32, 8),
    "efficientnet": Network(224, 32, 2),
    "unet": Network(256, 8, 2),
}
