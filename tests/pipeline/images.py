"""Small datasets of images, and whole trainings on them held against NumPy."""

import numpy as np

from pipeline import reference, streams

SEED, CLASSES = 5, 3


def make(shape, rows):
    """Noise whose brightness tells its class."""
    labels = np.arange(rows) % CLASSES
    noise = np.random.default_rng(rows).integers(0, 196, (rows, *shape))
    return (noise + 30 * labels[:, None, None, None]).astype(np.uint8), labels


def ingest(lab, shape, rows=40, name="data"):
    """Returns the pixels and the one-hot classes."""
    pixels, labels = make(shape, rows)
    np.savez(lab.folder / f"{name}.npz", x=pixels, y=labels)
    lab.weir("ingest", f"{name}.npz", "-o", name)
    return pixels, np.eye(CLASSES)[labels]


def check_training(lab, model, x, y, *flags, augment=lambda epoch, position, image: image):
    """Two epochs on three quarters of the rows, in batches of 8, and then a prediction."""
    rows, settings = len(x) * 3 // 4, {"optimizer": "sgd", "lr": 0.02, "momentum": 0.5}
    flags = "--seed", SEED, "--split", "tail", "--val", 0.25, "--batch", 8, *flags
    network = reference.Network(model, reference.first_weights(lab, model, *flags), SEED)
    words = [word for name, value in settings.items() for word in (f"--{name}", value)]
    result = lab.train("--epochs", 2, *flags, *words, model=model)
    history, weights = lab.history(), lab.weights()

    stored = reference.stored_rows(lab.folder / "data")
    epochs = [streams.batches(SEED, epoch, rows, stored, 8) for epoch in range(2)]
    seen = x.copy()

    def show(epoch):
        for position, row in enumerate(np.concatenate(epochs[epoch])):
            seen[row] = augment(epoch, position, x[row])

    losses = reference.fit(
        network, seen, y, epochs, settings | {"loss": "crossentropy"}, np.ones(len(x))
    )
    for epoch in range(2):
        show(epoch)
        np.testing.assert_allclose(history.loss[epoch], next(losses), 2e-5)
        val_losses, _ = reference.row_losses("crossentropy", network(x[rows:]), y[rows:])
        np.testing.assert_allclose(history.val_loss[epoch], val_losses.mean(), 2e-5)
        if epoch + 1 != result["best_epoch"]:
            continue
        assert weights.keys() == network.weights.keys()
        for name, values in network.weights.items():
            np.testing.assert_allclose(weights[name], values, atol=2e-5, err_msg=name)
        shares = lab.predict("data", "--proba").iloc[:, -CLASSES:]
        np.testing.assert_allclose(shares, reference.softmax(network(x)), atol=2e-5)
