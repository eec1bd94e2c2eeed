"""A table with no model named: embeddings, members, bags and the three efforts."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
from pipeline.conftest import make_table
from pipeline.test_export import Exported, assert_gives_the_probabilities
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import root_mean_squared_error

SMALL = "embed:2:bins=4,dense:8,silu,dense"


def shops(rows, names, seed=0):
    """Each shop has its own level, and sales step up and down with the price."""
    random = np.random.default_rng(seed)
    shop, price = random.integers(names, size=rows), random.lognormal(size=rows)
    level = np.random.default_rng(99).normal(size=names)[shop]
    sales = level + np.floor(2 * np.log(price)) % 2 + 0.1 * random.normal(size=rows)
    return pd.DataFrame({"shop": [f"s{i}" for i in shop], "price": price, "sales": sales})


def recipe_of(lab, *flags):
    printed = lab.weir(*lab.arguments("--dry-run", *flags, model=None)).stdout
    return shlex.split(printed.partition("Recipe:")[2].partition("\n\n")[0])


def test_the_default_beats_boosting_on_a_smooth_interaction(lab):
    train = lab.table("price", rows=800)
    test = lab.table("price", rows=1000, seed=1, name="test")
    lab.train(model=None)
    x, test_x = (
        each.drop(columns="price").astype({"colour": "category"}) for each in (train, test)
    )
    boosted = HistGradientBoostingRegressor().fit(x, train.price).predict(test_x)
    error = root_mean_squared_error(test.price, lab.predict("test.csv").prediction)
    assert error < root_mean_squared_error(test.price, boosted)


@pytest.mark.parametrize("effort", ["fast", "normal"])
def test_the_printed_recipe_is_the_whole_of_it(lab, effort):
    lab.table("sold", rows=120)
    lab.train("--effort", effort, model=None)
    lab.train(*recipe_of(lab, "--effort", effort), model=None, out="by-hand")
    assert lab.model_bytes() == lab.model_bytes("by-hand")


def test_a_given_flag_replaces_the_recipe_s(lab):
    lab.table("price")
    flags = recipe_of(lab, "--lr", 0.003, "--members", 3, "--val", 0.2)
    chosen = dict(zip(flags[::2], flags[1::2], strict=True))
    assert (chosen["--lr"], chosen["--members"], chosen["--val"]) == ("0.003", "3", "0.2")
    assert "--bag" not in chosen


def test_rows_in_order_of_time_are_not_bagged(lab):
    table = make_table(300).drop(columns=["size", "sold"])
    lab.ingest(table.assign(day=range(300)), "--target", "price", "--time", "day")
    assert "--bag" not in recipe_of(lab)


def test_embed_and_members_are_what_the_manual_defines(lab):
    table = shops(900, 90).assign(price=np.linspace(1, 2, 900))
    lab.ingest(table, "--target", "sales")
    lab.train("--members", 3, "--epochs", 3, "--lr", 0.01, "--val", 0, model=SMALL)
    weights = {name: values.astype(np.float64) for name, values in lab.weights().items()}
    x = ((table.price - table.price.mean()) / table.price.std(ddof=0)).to_numpy()[:, None]
    ramps = np.clip((x - weights["embed.middles"]) * weights["embed.slopes"], -1, 1)
    assert (abs(ramps) < 1).sum(axis=0) == pytest.approx([900 / 4] * 4, rel=0.1)
    vectors = 4 / np.sqrt(4) * ramps @ weights["embed_bins.kernel"][0]
    names = weights["embed_category_0.embeddings"][np.unique(table.shop, return_inverse=True)[1]]
    outputs = []
    for member in range(3):
        own = slice(2 * member, 2 * member + 2)
        y = np.hstack([vectors[:, own], names[:, own], x * weights["embed.factors"][member]])
        y = y @ weights["dense_1.kernel"][member] + weights["dense_1.bias"][member]
        y = y / (1 + np.exp(-y))
        outputs.append(y @ weights["dense_2.kernel"][member] + weights["dense_2.bias"][member])
    expected = np.mean(outputs, axis=0)[:, 0] * table.sales.std(ddof=0) + table.sales.mean()
    np.testing.assert_allclose(lab.predict("data.csv").prediction, expected, atol=1e-4)


def test_many_names_are_learnt_and_an_unknown_one_is_plain(lab):
    lab.ingest(shops(6000, 300), "--target", "sales")
    lab.train("--effort", "fast", model=None)
    test = shops(1000, 300, seed=1)
    test.to_csv(lab.folder / "test.csv", index=False)
    assert root_mean_squared_error(test.sales, lab.predict("test.csv").prediction) < 0.3
    test.assign(shop="new").to_csv(lab.folder / "test.csv", index=False)
    assert abs(lab.predict("test.csv").prediction.mean() - test.sales.mean()) < 0.3


def test_a_model_that_gets_thousands_of_names_one_hot_is_told_of_embed(lab):
    lab.ingest(shops(6000, 1500), "--target", "sales")
    for model in "dense", SMALL:
        notices = lab.weir(*lab.arguments("--epochs", 1, "--overwrite", model=model)).stderr
        assert ("begin the model with embed" in notices) == (model == "dense")


@pytest.mark.parametrize("grouped", [False, True])
def test_out_of_fold_scores_do_not_flatter(lab, grouped):
    """Nothing can be learnt but by heart. With groups, each row comes five times."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(400, 9)), columns=[*"abcdefgh", "y"])
    if grouped:
        table = pd.concat([table.assign(who=range(400))] * 5)
    lab.ingest(table, "--target", "y", *["--group", "who"] * grouped)
    flags = "--members", 4, "--bag", 4, "--epochs", 200 // (1 + 4 * grouped), "--lr", 0.01
    lab.train(*flags, model="embed:4,dense:64,silu,dense")
    history = lab.history()
    assert history.loss.iloc[-1] < 0.2
    assert history.val_rmse.min() > 0.97 * table.y.std()


def test_a_stopped_ensemble_resumes_to_the_same_bits(lab):
    lab.ingest(shops(3000, 90), "--target", "sales")
    flags = "--effort", "fast", "--epochs", 40
    lab.train(*flags, model=None, out="whole")
    lab.stop(
        lab.arguments(*flags, model=None),
        lambda process: any(line.startswith("epoch") for line in process.stderr),
    )
    lab.train(*flags, model=None)
    assert lab.model_bytes() == lab.model_bytes("whole")


def test_an_ensemble_is_one_onnx_file(lab):
    table = shops(500, 90).assign(colour=make_table(500).colour)
    table.loc[::17, "price"] = np.nan
    lab.ingest(table.assign(sales=np.digitize(table.sales, [0, 1])), "--target", "sales",
               "--task", "classification")  # fmt: skip
    lab.train("--epochs", 3, model=None)
    table.loc[::5, "shop"] = "new"
    table.drop(columns="sales").to_csv(lab.folder / "new.csv", index=False)
    assert_gives_the_probabilities(lab, table, "new.csv")


@pytest.mark.memory
@pytest.mark.parametrize(("rows", "columns"), [(150, 4), (300, 2000)])
def test_small_and_wide_tables_keep_to_their_plan(lab, rows, columns):
    x = np.random.default_rng(0).normal(size=(rows, columns))
    lab.ingest(pd.DataFrame(x).add_prefix("x").assign(y=x[:, 0] > 0), "--target", "y")
    peak, result = lab.weir.peak_bytes(*lab.arguments("--epochs", 2, model=None))
    assert peak <= result["plan"]["host_bytes"] <= 100 << 20


def test_l1_quietens_the_columns_that_are_noise(lab):
    x = np.random.default_rng(0).normal(size=(500, 31))
    lab.ingest(
        pd.DataFrame(x[:, :30]).add_prefix("x").assign(y=x[:, 0] + x[:, 30] / 3), "--target", "y"
    )
    shares = []
    for l1 in 0, 0.003:
        flags = "--val", 0, "--epochs", 40, "--lr", 0.01, "--schedule", "cosine", "--overwrite"
        lab.train(*flags, model=f"embed:2:bins=4:l1={l1},dense:16,silu,dense")
        sizes = abs(lab.weights()["embed_bins.kernel"]).sum(axis=(1, 2))
        shares.append(np.median(sizes[1:]) / sizes[0])
    assert shares[1] < shares[0] / 3


def test_best_is_a_study_that_ends_in_an_ensemble(lab):
    table = lab.table("price", rows=150)
    result = lab.train("--effort", "best", "--epochs", 8, model=None)
    assert len(lab.trials("run")) == 6
    parts = sorted((lab.folder / "run/best").glob("trial-*")) or [lab.folder / "run/best"]
    assert len(parts) == len(result["ensemble"]["trials"])
    mean = np.mean([lab.predict("data.csv", run=part).prediction for part in parts], axis=0)
    np.testing.assert_allclose(lab.predict("data.csv").prediction, mean, rtol=1e-5)
    np.testing.assert_allclose(Exported(lab)(table).price, mean, rtol=1e-5)


@pytest.mark.parametrize("folds", [(), ("--folds", 3)])
def test_any_sweep_can_end_in_an_ensemble(lab, folds):
    table = lab.table("size", rows=600)
    flags = "--vary", "seed=1,2,3,4", "--split-seed", 0, "--epochs", 15, "--lr", 0.03, *folds
    result = lab.sweep(*flags, "--ensemble", model="dense:64,relu,dense")
    parts = sorted((lab.folder / "study/best").glob("trial-*"))
    assert 1 < len(parts) == len(result["ensemble"]["trials"])
    each = [lab.predict("data.csv", "--proba", run=part).filter(like="prob") for part in parts]
    together = lab.predict("data.csv", "--proba", run="study").filter(like="prob")
    np.testing.assert_allclose(together, np.mean(each, axis=0), atol=1e-6)
    assert_gives_the_probabilities(lab, table, "data.csv", run="study")
    lab.weir("report", "study")
    assert "nsemble" in (lab.folder / "study/report.html").read_text()
    assert (
        lab.sweep(*flags, "--ensemble", model="dense:64,relu,dense")["ensemble"]
        == result["ensemble"]
    )


def test_a_sweep_varies_the_recipe(lab):
    lab.table("price", rows=150)
    lab.sweep("--vary", "members=2,3", "--vary", "lr=0.01,0.02", "--epochs", 2, model=None)
    assert lab.trials().val_loss.nunique() == 4
    assert "embed" in json.dumps(json.loads((lab.folder / "study/best/run.json").read_text()))


@pytest.mark.parametrize(
    ("flags", "model", "words"),
    [
        (("--effort", "fast"), "dense", "--effort"),
        ((), "dense:4,embed:2,dense", "first layer"),
        (("--bag", 5, "--val", 0.2, "--members", 5), SMALL, "--bag"),
    ],
)
def test_what_cannot_be_meant_is_refused(lab, flags, model, words):
    lab.table("price")
    assert words in lab.refused(*flags, model=model, code=2)
