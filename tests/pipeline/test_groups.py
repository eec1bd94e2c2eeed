"""Rows that belong together stay on one side of a split, whether or not a flag says so."""

import h5py
import hdf5plugin  # noqa: F401
import numpy as np
import pandas as pd
import pytest
from PIL import Image

FIT = "--lr", 0.01, "--epochs", 20


def visits(patients=300, each=10, seed=0):
    """Each patient's measurements hardly vary, and have nothing to do with the label."""
    random = np.random.default_rng(seed)
    who = np.repeat(np.arange(patients), each)
    x = random.normal(size=(patients, 8))[who] + 0.05 * random.normal(size=(len(who), 8))
    table = pd.DataFrame(x.round(3), columns=list("abcdefgh"))
    table.insert(0, "patient_id", 1000 + who)
    table["ill"] = random.choice(["no", "yes"], patients)[who]
    return table.sample(frac=1, random_state=seed).reset_index(drop=True)


def ingest(lab, table, *flags, target="ill", code=0):
    table.to_csv(lab.folder / "data.csv", index=False)
    words = "ingest", "data.csv", "--target", target, "-o", "data", "--overwrite", *flags
    return lab.weir.fails(*words, code=code) if code else lab.weir.json(*words)


def features(summary):
    return [column["name"] for column in summary["columns"] if column["role"] == "feature"]


def out_of_fold(lab):
    return pd.read_csv(lab.folder / "study/best/out-of-fold.csv")


def folds_of(lab, *flags):
    lab.sweep("--folds", 5, "--epochs", 1, "--overwrite", *flags, model="dense")
    return out_of_fold(lab)["fold"]


@pytest.mark.parametrize("kind", ["ids", "text", "dropped"])
def test_patients_with_random_labels_score_by_chance(lab, kind):
    table = visits()
    if kind == "text":
        table["patient_id"] = "P" + table["patient_id"].astype(str)
    summary = ingest(lab, table, *(["--drop", "patient_id"] if kind == "dropped" else []))
    assert features(summary) == list("abcdefgh")
    assert summary["left_out"] == [{"name": "patient_id", "reason": "a group"}]
    with h5py.File(lab.folder / "data/shard-00000.h5") as shard:
        np.testing.assert_array_equal(shard["x"], table[list("abcdefgh")].astype("f4"))

    best = lab.sweep("--folds", 5, *FIT, model="dense:64,relu,dense")["best"]
    assert abs(best["val_accuracy"] - 0.5) < 0.1  # 3.5 deviations of 300 tossed coins.
    table["fold"] = out_of_fold(lab)["fold"]
    assert (table.groupby("patient_id")["fold"].nunique() == 1).all()
    counts = pd.crosstab(table["fold"], table["ill"])
    assert (counts.max() - counts.min() <= 10).all()  # Stratified, to within a patient.


def test_a_plain_split_holds_out_whole_groups_unless_told_otherwise(lab):
    ingest(lab, visits())
    honest = lab.train(*FIT, model="dense:64,relu,dense")
    assert (honest["split"], honest["val_rows"]) == ("group", 300)
    assert honest["val_accuracy"] < 0.8
    assert lab.train(*FIT, "--split", "random", "--overwrite")["split"] == "random"


def test_groups_of_two_are_found_among_many(lab):
    table = visits(patients=30000, each=2)
    table.loc[:999, "patient_id"] = 100000 + np.arange(1000)  # So the ids seldom repeat.
    assert ingest(lab, table)["left_out"] == [{"name": "patient_id", "reason": "a group"}]
    table["fold"] = folds_of(lab)
    assert (table.groupby("patient_id")["fold"].nunique() == 1).all()
    np.testing.assert_allclose(table["fold"].value_counts(), 12000, rtol=0.01)


def test_a_patients_noisy_amount_makes_a_group_too(lab):
    table, random = visits(), np.random.default_rng(1)
    table["ill"] = random.normal(size=300)[table["patient_id"] - 1000] + random.normal(0, 0.1, 3000)
    assert ingest(lab, table)["left_out"] == [{"name": "patient_id", "reason": "a group"}]


def products(noise=0):
    random = np.random.default_rng(0)
    which = random.integers(40, size=1000)
    table = pd.DataFrame({"product": [f"sku-{n}" for n in which], "x": random.normal(size=1000)})
    table["price"] = random.uniform(5, 99, 40).round(2)[which] + noise * random.normal(size=1000)
    return table


def test_a_code_that_may_be_the_best_feature_stops_with_both_flags(lab):
    message = ingest(lab, products(), target="price", code=1)
    assert "--group product" in message and "--categorical product" in message
    assert not (lab.folder / "data").exists()
    kept = ingest(lab, products(), "--categorical", "product", target="price")
    assert features(kept) == ["product", "x"]
    assert features(ingest(lab, products(), "--group", "product", target="price")) == ["x"]


def test_what_only_tells_much_of_the_target_is_a_feature(lab):
    assert features(ingest(lab, products(noise=1), target="price")) == ["product", "x"]


def test_plain_numbers_and_few_values_are_never_groups(lab):
    assert "dose" in features(ingest(lab, visits().rename(columns={"patient_id": "dose"})))
    assert "patient_id" in features(ingest(lab, visits(patients=19)))
    assert "patient_id" not in features(ingest(lab, visits(patients=20)))


def test_a_rare_class_does_not_make_every_column_a_group(lab):
    table = visits()
    table["ill"] = np.where(np.arange(3000) % 200 == 0, "yes", "no")
    assert "patient_id" in features(ingest(lab, table))


def test_named_groups_last_through_appends_and_spellings(lab):
    table = visits(patients=30).rename(columns={"patient_id": "ward"})
    ingest(lab, table[:150], "--group", "ward")
    later = table[150:].astype({"ward": float})  # 1001.0, as pandas writes a column with gaps.
    later.to_csv(lab.folder / "later.csv", index=False)
    later.drop(columns="ward").to_csv(lab.folder / "lacking.csv", index=False)
    append = "--append", "-o", "data"
    assert "column of groups is missing" in lab.weir.fails("ingest", "lacking.csv", *append)
    assert "at odds" in lab.weir.fails("ingest", "later.csv", "--group", "a", *append, code=2)
    lab.weir("ingest", "later.csv", "--group", "ward", *append)
    assert (folds_of(lab).groupby(table["ward"]).nunique() == 1).all()
    assert len(lab.predict("lacking.csv", run="study")) == 150


def test_groups_come_before_time(lab):
    table = visits()
    table["day"] = pd.date_range("2020-01-01", periods=len(table))
    ingest(lab, table)
    assert lab.train("--dry-run")["split"] == "group"
    assert lab.train("--dry-run", "--split", "time")["split"] == "time"


def test_groups_that_cannot_be_split_are_refused(lab):
    ingest(lab, visits(patients=4), "--group", "patient_id")
    assert "4 groups, too few to make 5 folds" in lab.refused("--fold", "0/5")
    assert "both --target and --group" in ingest(lab, visits(), "--group", "ill", code=2)
    lab.table("sold")
    assert "--group" in lab.refused("--split", "group", code=2)


def save_photos(lab, pixels, classes=None):
    for number, image in enumerate(pixels):
        folder = lab.folder / "photos" / (str(classes[number]) if classes is not None else "")
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{number:03}.png")


@pytest.mark.parametrize("flags", [(), ("--group", "patient")], ids=["found", "named"])
def test_photos_of_one_patient_stay_together(lab, flags):
    random = np.random.default_rng(0)
    save_photos(lab, random.integers(0, 255, (120, 4, 4), "u1"))
    labels = pd.DataFrame({"file": [f"{n:03}.png" for n in range(120)]})
    labels["patient"] = [f"p{n % 40}" for n in range(120)]
    labels["label"] = np.tile(random.choice(["no", "yes"], 40), 3)
    labels.to_csv(lab.folder / "labels.csv", index=False)
    lab.weir("ingest", "photos", "--labels", "labels.csv", "-o", "data", *flags)
    folds_of(lab)
    joined = labels.merge(out_of_fold(lab), on="file", validate="1:1")
    assert len(joined) == 120 and (joined["actual"] == joined["label"]).all()
    assert (joined.groupby("patient")["fold"].nunique() == 1).all()


@pytest.mark.parametrize("side", [6, 20], ids=["decoded", "fingerprinted"])
def test_identical_images_stay_on_one_side(lab, side):
    random = np.random.default_rng(0)
    originals = np.arange(150) % 50
    pixels = random.integers(0, 255, (50, side, side), "u1")[originals]
    save_photos(lab, pixels, random.integers(2, size=50)[originals])
    lab.weir("ingest", "photos", "-o", "data")
    folds = folds_of(lab)
    numbers = out_of_fold(lab)["file"].str[-7:-4].astype(int)
    assert (folds.groupby(numbers % 50).nunique() == 1).all()
    assert folds.value_counts().tolist() == [30] * 5


@pytest.mark.parametrize("rows", [200, 60000], ids=["all", "sampled"])
def test_copied_rows_stay_on_one_side(lab, rows):
    table = visits(patients=rows, each=1).drop(columns="patient_id")
    table = pd.concat([table, table[: rows // 4], table[: rows // 8]])
    ingest(lab, table)
    assert (folds_of(lab).groupby(table.index).nunique() == 1).all()


def test_rows_that_repeat_by_chance_are_split_as_any(lab):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.integers(4, size=(2000, 3)), columns=list("abc"))
    table["ill"] = np.where(table.sum(axis=1) > 4, "yes", "no")
    ingest(lab, table)
    assert folds_of(lab).groupby([table[name] for name in "abc"]).nunique().min() > 1
