"""A dataset that came as train, val and test, through training, studies and scoring."""

import io

import numpy as np
import pandas as pd
import pytest
from ingest.pictures import write
from PIL import Image

ROWS = {"train": 40, "val": 10, "test": 14}
MODEL = "flatten,dense"


def pictures(name, seed):
    noise = np.random.default_rng(seed).integers(0, 200, (ROWS[name], 4, 4, 3), np.uint8)
    return {
        f"{name}/{'ab'[i % 2]}/{i}.png": Image.fromarray(pixels + 30 * (i % 2))
        for i, pixels in enumerate(noise)
    }


def divided(lab, name="data", **seeds):
    seeds = {"train": 0, "val": 1, "test": 2} | seeds
    for each, seed in seeds.items():
        if seed is not None:
            write(lab.folder / f"{name}-files", pictures(each, seed))
    return lab.weir.json("ingest", f"{name}-files", "-o", name)


def train(lab, *flags, **keywords):
    return lab.train("--epochs", 3, "--batch", 8, *flags, model=MODEL, **keywords)


def assert_same_weights(lab, *runs):
    one, other = (lab.weights(run) for run in runs)
    np.testing.assert_equal(one, other)


def test_train_validates_on_val_and_eval_scores_test(lab):
    assert divided(lab)["sets"] == ROWS
    result = train(lab)
    assert (result["train_rows"], result["val_rows"], result["split"]) == (40, 10, "given")
    alone = {name: lab.weir.json("eval", "run", f"data-files/{name}") for name in ("val", "test")}
    assert result["val_loss"] == pytest.approx(alone["val"]["loss"], rel=1e-5)
    for source in ("data", "data-files"):
        scores = lab.weir.json("eval", "run", source)
        assert (scores["set"], scores["rows"]) == ("test", 14)
        assert scores["loss"] == pytest.approx(alone["test"]["loss"], rel=1e-6)
        assert len(pd.read_csv(io.StringIO(lab.weir("predict", "run", source).stdout))) == 64


@pytest.mark.parametrize(
    ("flags", "rows"),
    [
        ((), (40, 10)),
        (("--val", 0), (40, 0)),
        (("--val", 0.25), (30, 10)),
        (("--split", "tail"), (36, 4)),
        (("--fold", "1/4"), (27, 10)),
    ],
)
def test_test_rows_never_reach_the_weights(lab, flags, rows):
    for name, seed in (("one", 2), ("other", 3)):
        divided(lab, name, test=seed)
        result = train(lab, *flags, data=name, out=f"{name}-run")
        assert (result["train_rows"], result["val_rows"]) == rows
    assert_same_weights(lab, "one-run", "other-run")
    assert lab.weir.json("eval", "one-run", "one")["rows_trained_on"] == 0


def test_without_val_the_train_set_is_split_and_without_test_val_is_scored(lab):
    divided(lab, val=None)
    result = train(lab)
    assert (result["train_rows"], result["val_rows"], result["split"]) == (36, 4, "random")
    assert "has none" in lab.refused("--split", "given", model=MODEL, out="x", code=2)
    divided(lab, "two", test=None)
    assert lab.weir.json("eval", "run", "two")["set"] == "val"


def test_copies_across_the_sets_are_counted(lab):
    divided(lab, val=0, test=0)
    assert train(lab)["val_rows_trained_on"] == 10
    assert lab.weir.json("eval", "run", "data")["rows_trained_on"] == 14


def test_a_dataset_with_no_train_set_is_not_trained_on(lab):
    divided(lab, train=None)
    assert "has no train set" in lab.refused(model=MODEL)


def test_a_study_uses_the_sets(lab):
    divided(lab)
    flags = "--epochs", 3, "--batch", 8
    alone = train(lab, "--lr", 0.01)
    lab.sweep(*flags, "--vary", "lr=0.01,0.02", model=MODEL)
    trials = lab.trials().set_index("lr")
    assert trials.loc[0.01, "val_loss"] == pytest.approx(alone["val_loss"], rel=1e-5)
    divided(lab, "other", val=4, test=5)
    for name in ("data", "other"):
        lab.sweep(*flags, "--folds", 2, model=MODEL, data=name, out=f"{name}-folds")
    assert list(lab.trials("data-folds")["val_loss"]) == list(lab.trials("other-folds")["val_loss"])


def test_a_training_goes_on_as_if_it_had_not_stopped(lab):
    divided(lab)
    train(lab, "--schedule", "constant", out="whole")
    train(lab, "--schedule", "constant", "--epochs", 1)
    assert train(lab, "--schedule", "constant")["split"] == "given"
    assert_same_weights(lab, "whole", "run")
    assert "divided into sets" in lab.refused("--val-data", "data", model=MODEL, out="x")


def test_init_keeps_the_given_split(lab):
    divided(lab)
    train(lab)
    assert (
        lab.weir.json("train", "data", "--init", "run", "--epochs", 1, "-o", "b")["val_rows"] == 10
    )
    assert "the dataset's val set" in lab.weir.fails(
        "train", "data", "--init", "run", "--val", 0.2, "-o", "c", code=2
    )
