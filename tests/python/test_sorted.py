"""Sorted rows under a window that holds only a few chunks."""

import numpy as np
import pytest

import weir

ROWS, CLASSES, BATCH = 10_000, 100, 64
DUE = CLASSES * (1 - (1 - 1 / CLASSES) ** BATCH)  # The classes in a batch of a full shuffle: 47.4.


def ingest(labels):
    """A row's first value is its number."""
    x = np.zeros((ROWS, 256), "f4")
    x[:, 0] = np.arange(ROWS)
    source = x if labels is None else (x, labels)
    task = None if labels is None else "regression" if labels.dtype == "f4" else "classification"
    weir.ingest(source, "data", task=task, shard_size="1M", quiet=True)


def numbers(loader):
    """The rows of each batch of the next pass, from the order of their first values."""
    batches = [(batch[0] if isinstance(batch, tuple) else batch)[:, 0].copy() for batch in loader]
    distinct, places = np.unique(np.concatenate(batches), return_inverse=True)
    assert len(distinct) == loader.rows
    return np.split(places, range(BATCH, len(places), BATCH))


SORTED = np.arange(ROWS) // (ROWS // CLASSES)


@pytest.mark.parametrize(
    ("labels", "window"),
    [(SORTED, "1M"), (SORTED, "128K"), (SORTED, "6M"), (SORTED.astype("f4"), "1M"), (None, "1M")],
    ids=["classes", "one chunk", "wider", "amounts", "no target"],
)
def test_batches_are_as_mixed_as_in_a_full_shuffle(labels, window):
    ingest(labels)
    batches = numbers(weir.Loader("data", batch=BATCH, window=window))
    assert np.mean([len(set(SORTED[rows])) for rows in batches[:-1]]) > DUE - 2.4


def test_each_row_comes_once_with_its_label_whatever_the_threads():
    ingest(SORTED)
    loaders = [weir.Loader("data", batch=BATCH, window="1M", threads=n) for n in (1, 3)]
    rows = np.concatenate(numbers(loaders[0]))
    labels = np.concatenate([y for _, y in loaders[1]])
    np.testing.assert_array_equal(labels, SORTED[rows])


def test_unsorted_rows_still_come_from_whole_chunks():
    ingest(np.random.default_rng(0).permutation(SORTED))
    first = numbers(weir.Loader("data", batch=BATCH, window="1M"))[0]
    assert np.count_nonzero(np.diff(np.sort(first)) > 64) < 8


def test_a_training_learns_as_with_all_rows_at_hand_and_resumes():
    draw = np.random.default_rng(0)
    x = draw.normal(size=(CLASSES, 256))[SORTED] + 3 * draw.normal(size=(ROWS, 256))
    weir.ingest((x, SORTED), "data", task="classification", quiet=True)
    model, shared = "dense:64,batchnorm,relu,dense", {"lr": 0.003, "batch": BATCH, "quiet": True}
    whole = weir.train("data", model, epochs=2, **shared)
    narrow = weir.train("data", model, epochs=2, window="256K", **shared)
    assert narrow.val_accuracy > whole.val_accuracy - 0.04
    weir.train("data", model, epochs=1, window="256K", out="run", **shared)
    with pytest.warns(weir.SameSeedWarning):
        resumed = weir.train("data", model, epochs=2, window="256K", out="run", **shared)
    assert resumed.val_loss == narrow.val_loss
