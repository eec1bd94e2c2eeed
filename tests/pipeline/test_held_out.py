"""A score comes from rows that had no part in making the model, or says how many did."""

import os
import signal
import time

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score


def noise(lab, rows, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(rows, 10)).round(3), columns=list("abcdefghij"))
    table["y"] = random.permutation(np.arange(rows) % 2)
    table.to_csv(lab.folder / "data.csv", index=False)
    lab.weir("ingest", "data.csv", "--target", "y", "-o", "data", "--overwrite")
    return table


def out_of_fold(lab):
    return pd.read_csv(lab.folder / "study/best/out-of-fold.csv")


def test_folds_of_pure_noise_score_by_chance(lab):
    scores = []
    for seed in range(6):
        noise(lab, 200, seed)
        flags = "--folds", 10, "--epochs", 40, "--lr", 0.02, "--metric", "auc", "--overwrite"
        best = lab.sweep(*flags, model="dense:32,relu,dense")["best"]
        by_fold = [
            roc_auc_score(rows["actual"], rows["probability_1"])
            for _, rows in out_of_fold(lab).groupby("fold")
        ]
        assert best["val_auc"] == pytest.approx(np.mean(by_fold), abs=0.01)
        scores.append(best["val_auc"])
    assert abs(np.mean(scores) - 0.5) < 0.055  # Three deviations of the AUC of 1,200 rows.


def test_a_folds_own_targets_do_not_change_its_model(lab):
    table = lab.table("price")
    flags = "--folds", 3, "--epochs", 30, "--lr", 0.03, "--overwrite"
    lab.sweep(*flags)
    before, own = lab.model_bytes("study/best/fold-0"), out_of_fold(lab)["fold"] == 0
    table.loc[own, "price"] = table.loc[own, "price"].to_numpy()[::-1]
    lab.table("price", change=lambda _: table)
    lab.sweep(*flags)
    assert lab.model_bytes("study/best/fold-0") == before


def test_out_of_fold_rows_lead_back_to_their_sources(lab):
    table = lab.table("price", rows=9000, name="whole")
    table.loc[[0, 1, 4000, 5999, 7000], "price"] = np.nan
    table.loc[4500] = np.nan
    table[:6000].to_csv(lab.folder / "first.csv", index=False)
    table[6000:].to_csv(lab.folder / "second.csv", index=False)
    lab.weir("ingest", "first.csv", "--target", "price", "-o", "data")
    lab.weir("ingest", "second.csv", "--append", "-o", "data")
    lab.sweep("--folds", 2, "--epochs", 1)
    rows, kept = out_of_fold(lab), table["price"].dropna()
    assert list(rows) == ["row", "fold", "actual", "prediction"]
    assert (rows["row"] - 1).tolist() == kept.index.tolist()
    np.testing.assert_allclose(rows["actual"], kept, rtol=1e-7)


def test_an_arrays_rows_keep_their_numbers_past_a_bad_one(lab):
    x, y = np.random.default_rng(0).normal(size=(50, 3)), np.arange(50) + 0.5
    y[[3, 20]] = np.nan
    np.savez(lab.folder / "a.npz", x=x, y=y)
    lab.weir("ingest", "a.npz", "--skip-bad", "-o", "data")
    lab.sweep("--folds", 2, "--epochs", 1)
    rows = out_of_fold(lab)
    assert len(rows) == 48 and (rows["row"] == rows["actual"] + 0.5).all()


def has_out_of_fold_file(lab):
    """Finished or not. os.walk passes over a folder that is renamed meanwhile."""
    return any("out-of-fold.csv" in name for *_, names in os.walk(lab.folder) for name in names)


def test_a_signal_stops_the_writing_of_out_of_fold_rows(lab):
    random = np.random.default_rng(0)
    np.savez(lab.folder / "a.npz", x=random.random((200000, 2), "f4"), y=np.arange(200000) % 40)
    lab.weir("ingest", "a.npz", "-o", "data")
    arguments = lab.sweeping("--folds", 2, "--epochs", 1, "--batch", 4096, model="dense")
    with lab.start(arguments) as process:
        while not has_out_of_fold_file(lab):
            assert process.poll() is None
            time.sleep(0.005)
        process.send_signal(signal.SIGTERM)
        assert "the same command resumes it" in process.stderr.read()
    assert not has_out_of_fold_file(lab)


def validation_rows(lab, run):
    return pd.read_json(lab.folder / run / "run.json", typ="series")["validation"]["actual"]


@pytest.mark.parametrize("split", [("--val", 0.3), ("--fold", "1/3"), ("--split", "tail")])
def test_init_keeps_the_split_whatever_the_seed(lab, split):
    lab.table("price")
    lab.train("--epochs", 1, "--seed", 3, *split, out="first")
    lab.train("--epochs", 1, "--seed", 4, "--init", "first", out="second")
    assert validation_rows(lab, "second") == validation_rows(lab, "first")
    lab.sweep("--epochs", 1, "--repeats", 2, "--init", "second")
    assert validation_rows(lab, "study/best") == validation_rows(lab, "first")


@pytest.mark.parametrize(
    "split", [("--val", 0.3), ("--fold", "0/5"), ("--split", "tail"), ("--split-seed", 1)]
)
def test_init_refuses_another_split(lab, split):
    lab.table("price")
    lab.train("--epochs", 1, out="first")
    assert "would validate on rows that it was trained on" in lab.refused(
        "--init", "first", *split, code=2
    )
    assert not (lab.folder / "run").exists()


def test_init_refuses_folds_and_a_run_that_saw_every_row(lab):
    lab.table("price")
    lab.train("--epochs", 1, out="first")
    assert "--val-data" in lab.weir.fails(*lab.sweeping("--init", "first", "--folds", 3), code=2)
    lab.train("--epochs", 1, "--val", 0, out="all")
    assert "--val 0" in lab.refused("--init", "all", code=2)
    assert lab.train("--epochs", 1, "--init", "all", "--val", 0)["val_rows"] == 0


def test_init_keeps_the_split_of_rows_that_have_moved_or_gained_others(lab):
    old = lab.table("price")
    lab.train("--epochs", 1, out="first")
    table = pd.concat([old, lab.table("price", 200, seed=1, name="new")]).sample(
        frac=1, random_state=0
    )
    table.to_csv(lab.folder / "more.csv", index=False)
    lab.weir("ingest", "more.csv", "--like", "first", "-o", "more")
    lab.train("--epochs", 1, "--init", "first", data="more", out="second")
    held = np.array(validation_rows(lab, "second"))
    is_old = np.isclose(held[:, None], old["price"].to_numpy(), rtol=0, atol=1e-3).any(axis=1)
    np.testing.assert_allclose(sorted(held[is_old]), sorted(validation_rows(lab, "first")), 1e-6)
    assert (~is_old).sum() == 20
    lab.train("--epochs", 1, "--init", "second", "--seed", 9, data="more", out="third")
    assert validation_rows(lab, "third") == validation_rows(lab, "second")
    assert "--val-data" in lab.refused("--init", "first", "--split", "tail", data="more", code=2)


def test_init_refuses_a_large_dataset_that_it_has_partly_seen(lab):
    noise(lab, 50000)[:45000].to_csv(lab.folder / "part.csv", index=False)
    lab.train("--epochs", 1, "--batch", 1024, out="first")
    lab.weir("ingest", "part.csv", "--like", "first", "-o", "part")
    assert "trained on 90% of the rows" in lab.refused("--init", "first", data="part", code=2)


def test_eval_and_val_data_say_how_many_rows_were_trained_on(lab):
    old = lab.table("size")
    mixed = pd.concat([lab.table("size", 60, seed=1, name="new"), old[:40]])
    mixed[mixed.columns[::-1]].to_csv(lab.folder / "mixed.csv", index=False)
    lab.weir("ingest", "mixed.csv", "--target", "size", "-o", "mixed")
    done = lab.weir(*lab.arguments("--epochs", 1, "--val-data", "mixed"))
    assert "40 of the 100 rows of --val-data (40%)" in done.stderr
    assert lab.train("--epochs", 1, "--val-data", "mixed")["val_rows_trained_on"] == 40
    for source in "mixed.csv", "mixed":
        assert lab.evaluate(source)["rows_trained_on"] == 40
    assert "40 of the 100 rows of mixed" in lab.weir("eval", "run", "mixed").stderr
    lab.train("--epochs", 1, "--overwrite")
    assert lab.evaluate("data.csv")["rows_trained_on"] == 270
    lab.sweep("--epochs", 1, "--folds", 2)
    assert lab.evaluate("data.csv", run="study")["rows_trained_on"] == 300


def test_that_share_is_estimated_for_many_rows_and_known_for_images(lab):
    noise(lab, 100000)
    lab.train("--epochs", 1, "--batch", 1024, "--val", 0.3)
    assert lab.evaluate("data")["rows_trained_on"] == pytest.approx(70000, rel=0.02)
    x, y = np.random.default_rng(0).integers(0, 255, (60, 16, 16, 3), "u1"), np.arange(60) % 2
    np.savez(lab.folder / "first.npz", x=x[:40], y=y[:40])
    np.savez(lab.folder / "last.npz", x=x[25:], y=y[25:])
    lab.weir("ingest", "first.npz", "--dtype", "uint8", "-o", "data", "--overwrite")
    lab.train("--epochs", 1, "--val", 0, "--overwrite")
    assert lab.evaluate("last.npz")["rows_trained_on"] == 15


def test_a_class_with_no_training_rows_is_named(lab):
    table = pd.DataFrame({"x": np.arange(100) / 7, "kind": np.repeat(list("abcde"), 20)})
    table.to_csv(lab.folder / "data.csv", index=False)
    lab.weir("ingest", "data.csv", "--target", "kind", "-o", "data")
    assert "class 'e' has no training rows" in lab.refused("--split", "tail", "--val", 0.2)
    table.loc[99, "kind"] = "rare"
    table.to_csv(lab.folder / "data.csv", index=False)
    lab.weir("ingest", "data.csv", "--target", "kind", "-o", "data", "--overwrite")
    done = lab.weir(*lab.sweeping("--folds", 2, "--epochs", 1))
    assert "class 'rare' has no training rows in fold" in done.stderr


@pytest.mark.parametrize(
    "flags",
    [
        ("--split-seed", 1, "--split", "tail"),
        ("--split-seed", 1, "--val-data", "data"),
        ("--split-seed", 1, "--val", 0),
        ("--split", "tail", "--val", 0),
        ("--split", "random", "--val-data", "data"),
    ],
)
def test_a_flag_of_the_split_that_would_do_nothing_is_refused(lab, flags):
    lab.table("price")
    message = lab.refused(*flags, code=2)
    assert f"{flags[0]} " in message and "has no effect" in message
