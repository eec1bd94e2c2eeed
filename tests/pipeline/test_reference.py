"""Whole runs, from the CSV to the saved weights, against NumPy and against Keras."""

import re

import numpy as np
import pytest

from pipeline import reference, streams

SEED, EPOCHS, BATCH = 3, 4, 32
ROWS, TRAIN_ROWS = 200, 150  # Five steps an epoch, the last of 22 rows.
SPLIT = ("--seed", SEED, "--split", "tail", "--val", 0.25)

# No batch norm comes straight after a dense layer: that layer's bias would have a gradient of pure
# rounding error, which Adam would blow up to a full step.
DEEP = "dense:33,relu,batchnorm,dense:17,gelu,dense:9,leakyrelu,dense:5,tanh,dense"
PLAIN = "batchnorm,dense:21,sigmoid,flatten,dense"
DROPPING = "dropout:0.1,dense:40,relu,batchnorm,dropout:0.3,tanh,dense:7,tanh,dropout:0.5,dense"
CASES = {
    "adam": ("price", DEEP, {"optimizer": "adam", "lr": 0.003, "loss": "mse"}),
    "adamw": ("price", DEEP, {"optimizer": "adamw", "lr": 0.003, "weight-decay": 0.5}),
    "sgd": ("price", PLAIN, {"optimizer": "sgd", "lr": 0.05, "loss": "mae"}),
    "momentum": ("size", DEEP, {"optimizer": "sgd", "lr": 0.05, "momentum": 0.9}),
    "rmsprop": ("price", DEEP, {"optimizer": "rmsprop", "lr": 0.002, "loss": "huber"}),
    "rmsprop-momentum": ("sold", PLAIN, {"optimizer": "rmsprop", "lr": 0.002, "momentum": 0.5}),
    "adadelta": ("size", DEEP, {"optimizer": "adadelta", "lr": 1.0}),
    "cosine": ("sold", DEEP, {"optimizer": "adam", "lr": 0.003, "schedule": "cosine"}),
    "balanced": ("size", DEEP, {"optimizer": "adam", "lr": 0.003, "class-weight": "balanced"}),
    "weights": ("sold", PLAIN, {"optimizer": "sgd", "lr": 0.1, "class-weight": "yes=3,no=0.5"}),
}
KERAS_CASES = CASES | {  # The reference in NumPy lacks these layers.
    kind: ("price", f"dense:19,{kind},dense:7,{kind},dense", {"optimizer": "adam", "lr": 0.003})
    for kind in ("elu", "selu", "silu", "mish", "softmax", "layernorm", "layernorm:epsilon=1e-05")
}
KERAS_CASES |= {  # And these optimisers.
    optimizer: ("price", DEEP, {"optimizer": optimizer, "lr": 0.003})
    for optimizer in ("nadam", "adamax", "adagrad")
}
DROPOUT_CASES = {"dropout": ("price", DROPPING, {"optimizer": "adam", "lr": 0.003})}


class Case:
    """Trains with weir, and gathers what a reference needs to repeat it."""

    def __init__(self, lab, target, model, flags, batch=BATCH):
        self.model = model
        self.flags = {"loss": "mse" if target == "price" else "crossentropy"} | flags
        table = lab.table(target, ROWS)
        self.x, self.y = reference.prepare(table, target, TRAIN_ROWS)
        self.first = reference.first_weights(lab, model, *SPLIT)
        stored = reference.stored_rows(lab.folder / "data")
        self.epochs = [streams.batches(SEED, e, TRAIN_ROWS, stored, batch) for e in range(EPOCHS)]
        self.row_weights, self.shifts = np.ones(ROWS), 0
        if given := flags.get("class-weight"):
            balanced = 1 / self.y[:TRAIN_ROWS].mean(0) / self.y.shape[1]
            weights = balanced if given == "balanced" else [0.5, 3]
            self.row_weights, self.shifts = self.y @ weights, -np.log(weights)
        words = [word for name, value in self.flags.items() for word in (f"--{name}", value)]
        self.result = lab.train(*SPLIT, "--epochs", EPOCHS, "--batch", batch, *words, model=model)
        self.history, self.weights = lab.history(), lab.weights()

    def check(self, epoch, loss, val_loss, weights):
        assert self.history.loss[epoch] == pytest.approx(loss, rel=2e-5)
        assert self.history.val_loss[epoch] == pytest.approx(val_loss, rel=2e-5)
        if epoch + 1 == self.result["best_epoch"]:
            assert weights.keys() == self.weights.keys()
            for name, values in weights.items():
                np.testing.assert_allclose(self.weights[name], values, atol=2e-5, err_msg=name)

    def check_against_numpy(self):
        network = reference.Network(self.model, self.first, SEED)
        losses = reference.fit(network, self.x, self.y, self.epochs, self.flags, self.row_weights)
        for epoch, loss in enumerate(losses):
            outputs = network(self.x[TRAIN_ROWS:]) + self.shifts
            val_losses, _ = reference.row_losses(self.flags["loss"], outputs, self.y[TRAIN_ROWS:])
            self.check(epoch, loss, val_losses.mean(), network.weights)


@pytest.mark.parametrize("name", CASES | DROPOUT_CASES)
def test_twenty_steps_match_numpy(lab, name):
    case = Case(lab, *(CASES | DROPOUT_CASES)[name])
    assert case.result["steps"] == 20
    case.check_against_numpy()


@pytest.mark.parametrize("batch", [149, 1000], ids=["a last batch of one row", "one batch"])
def test_awkward_batches_match_numpy_under_batch_norm(lab, batch):
    Case(lab, *CASES["momentum"], batch=batch).check_against_numpy()


def test_first_weights_are_glorot_uniform(lab):
    lab.table("price")
    weights = reference.first_weights(lab, "dense:300,dense:200,dense")
    kernel, limit = weights["dense_2.kernel"], np.sqrt(6 / 500)
    assert kernel.shape == (300, 200)
    counts, _ = np.histogram(kernel, bins=10, range=(-limit, limit))
    assert counts.sum() == kernel.size
    np.testing.assert_allclose(counts, kernel.size / 10, rtol=0.05)
    assert not weights["dense_2.bias"].any()


def named_values(argument):
    return {name: float(value) for name, value in re.findall(r"(\w+)=([^:]+)", argument)}


def keras_layer(layers, kind, argument, outputs):
    """A new layer adds a row here and a case to KERAS_CASES. An activation needs no row."""
    special = {
        "batchnorm": layers.BatchNormalization,
        "dense": lambda: layers.Dense(int(argument or outputs)),
        "flatten": layers.Flatten,
        "layernorm": lambda: layers.LayerNormalization(**named_values(argument)),
        "leakyrelu": layers.LeakyReLU,
    }
    return special[kind]() if kind in special else layers.Activation(kind)


def keras_model(keras, case):
    model, variables = keras.Sequential([keras.Input(case.x.shape[1:])]), {}
    for kind, argument, name in reference.named_layers(case.model):
        model.add(keras_layer(keras.layers, kind, argument, case.y.shape[1]))
        variables |= {name + variable.name: variable for variable in model.layers[-1].weights}
    for name, variable in variables.items():
        variable.assign(case.first[name])

    flags, optimizers = case.flags, keras.optimizers
    rate = flags["lr"]
    if flags.get("schedule") == "cosine":
        rate = optimizers.schedules.CosineDecay(rate, case.result["steps"])
    extras = {
        key.replace("-", "_"): flags[key] for key in {"momentum", "weight-decay"} & set(flags)
    }
    optimizer = optimizers.get(
        {"class_name": flags["optimizer"], "config": {"learning_rate": rate} | extras}
    )
    cross_entropy = keras.losses.CategoricalCrossentropy(from_logits=True)
    model.compile(optimizer, cross_entropy if flags["loss"] == "crossentropy" else flags["loss"])
    return model, variables


@pytest.mark.parametrize("name", KERAS_CASES)
def test_twenty_steps_match_keras(lab, keras, name):
    target, layers, flags = KERAS_CASES[name]
    case = Case(lab, target, layers.replace("batchnorm", "batchnorm:keras"), flags)
    model, variables = keras_model(keras, case)
    for epoch, batches in enumerate(case.epochs):
        order = np.concatenate(batches)
        history = model.fit(
            case.x[order],
            case.y[order],
            sample_weight=case.row_weights[order],
            validation_data=(case.x[TRAIN_ROWS:], case.y[TRAIN_ROWS:]),
            batch_size=BATCH,
            shuffle=False,
            verbose=0,
        ).history
        weights = {name: variable.numpy() for name, variable in variables.items()}
        val_loss = history["val_loss"][0]
        if "class-weight" in flags:
            logits = model.predict_on_batch(case.x[TRAIN_ROWS:]) + case.shifts
            val_loss = reference.row_losses("crossentropy", logits, case.y[TRAIN_ROWS:])[0].mean()
        case.check(epoch, history["loss"][0], val_loss, weights)
