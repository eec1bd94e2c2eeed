"""What a study tries, how it scores it, and what it leaves in best/."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
from pipeline.terminal import shown_until
from scipy import stats

WIDE = "dense:{n},relu,batchnorm,dropout:{p},dense"


def test_a_grid_is_every_combination_once(lab):
    lab.table("price")
    flags = ("--vary", "n=int:3:4", "--vary", "p=0,0.5", "--vary", "optimizer=sgd,adam")
    result = lab.sweep(*flags, "--model", "dense:{n},dense", "--epochs", 1, model=WIDE)
    trials = lab.trials()
    assert result["trials"] == len(trials) == 16
    assert len(trials.drop_duplicates(["model", "n", "p", "optimizer"])) == 16
    assert list(trials.trial) == list(range(16)) and set(trials.state) == {"done"}
    assert result["best"]["trial"] == trials.val_loss.idxmin()
    assert [row["trial"] for row in result["leaders"]] == list(
        trials.sort_values(["val_loss", "trial"]).trial[:10]
    )


def test_draws_follow_their_distributions_and_only_the_seed(lab):
    lab.table("price", rows=20)
    vary = ["lr=log:1e-5:1e-1", "momentum=0.5:0.9", "n=int:1:4"]
    flags = ("--optimizer", "sgd", "--epochs", 1, *(f"--vary={each}" for each in vary))
    lab.sweep(*flags, "--trials", 200, model="dense:{n},dense")
    trials = lab.trials()
    assert stats.kstest(np.log10(trials.lr), stats.uniform(-5, 4).cdf).pvalue > 0.01
    assert stats.kstest(trials.momentum, stats.uniform(0.5, 0.4).cdf).pvalue > 0.01
    assert stats.chisquare(trials.n.value_counts().loc[[1, 2, 3, 4]]).pvalue > 0.01
    assert abs(stats.spearmanr(trials.lr, trials.momentum).statistic) < 0.2
    lab.sweep(*flags, "--trials", 5, "--threads", 1, model="dense:{n},dense", out="few")
    lab.sweep(*flags, "--trials", 5, "--seed", 1, model="dense:{n},dense", out="other")
    assert lab.scores("few").equals(lab.scores()[:5])
    assert not set(lab.trials("other").lr) & set(trials.lr[:5])


def test_more_trials_than_a_grid_has_run_each_once(lab):
    lab.table("price")
    done = lab.weir(*lab.sweeping("--vary", "batch=8, 16 ,32", "--trials", 9, "--epochs", 1))
    assert "only 3 different trials" in done.stderr
    assert sorted(lab.trials().batch) == [8, 16, 32]


@pytest.mark.parametrize("window", ["64M", "64K"])
def test_each_score_is_that_of_the_same_training_for_any_threads(lab, window):
    lab.table("size", rows=6000)
    shared = ("--epochs", 3, "--patience", 1, "--window", window, "--batch", 100)
    vary = ("--vary", "n=7,40", "--vary", "p=0.3", "--vary", "lr=0.001,0.3")
    for threads in (1, 2, 5):
        lab.sweep(*shared, *vary, "--threads", threads, model=WIDE, out=f"study{threads}")
        assert lab.scores(f"study{threads}").equals(lab.scores("study1"))
    for trial in lab.trials("study2").itertuples():
        flags = (*shared, "--lr", trial.lr, "--threads", 1, "--overwrite")
        alone = lab.train(*flags, model=WIDE.format(n=trial.n, p=trial.p))
        assert alone["val_loss"] == trial.val_loss and alone["val_accuracy"] == trial.val_accuracy
        assert (alone["epochs"], alone["best_epoch"]) == (trial.trained_epochs, trial.best_epoch)


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--repeats", 3, "--val", 0.3, "--metric", "f1", "--schedule", "cosine"],
        ["--val-data", "it's data", "--class-weight", "large=2", "--optimizer", "adamw"],
        ["--folds", 2, "--seed", 7, "--prune", "halving"],
    ],
)
def test_the_printed_command_trains_the_best_again(lab, flags):
    lab.table("size", name="it's data")
    flags = ("--vary", "lr=log:1e-3:1e-1", "--trials", 3, "--epochs", 3, *flags)
    printed = lab.weir(*lab.sweeping(*flags, data="it's data")).stdout.splitlines()[-1]
    program, *arguments = shlex.split(printed)
    assert program == "weir"
    lab.weir(*arguments)
    best = "study/best/fold-0" if "--folds" in flags else "study/best"
    assert lab.model_bytes("best-run") == lab.model_bytes(best)


def test_folds_are_stratified_and_predict_each_row_once(lab):
    table = lab.table("size", rows=403)
    best = lab.sweep("--folds", 4, "--epochs", 3, "--vary", "lr=0.001,0.03")["best"]
    held = pd.read_csv(lab.folder / "study/best/out-of-fold.csv")
    counts = pd.crosstab(held.fold, table["size"])
    assert counts.shape == (4, 3) and (counts.max() - counts.min() <= 1).all()
    columns = [f"probability_{name}" for name in ("large", "medium", "small")]
    each, losses = [], []
    for fold in range(4):
        folder, own = f"study/best/fold-{fold}", held.fold == fold
        each.append(lab.predict("data.csv", "--proba", run=folder)[columns])
        np.testing.assert_allclose(held[columns][own], each[-1][own], rtol=1e-4)
        truth = [each[-1].loc[row, f"probability_{table['size'][row]}"] for row in held.index[own]]
        losses.append(-np.log(truth).mean())
        scaling = json.loads((lab.folder / folder / "run.json").read_text())["scaling"]
        # Of the other folds' rows, a tenth choose the epoch and the rest are fitted on.
        others = table["size"][~own].value_counts().sort_index()
        np.testing.assert_allclose(scaling["class_rows"], 0.9 * others, atol=1)
    assert best["val_loss"] == pytest.approx(np.mean(losses), rel=1e-5)
    assert best["val_loss_std"] == pytest.approx(np.std(losses), rel=1e-3)
    averaged = lab.predict("data.csv", "--proba", run="study")
    np.testing.assert_allclose(averaged[columns], np.mean(each, axis=0), rtol=1e-4)


def test_a_regression_s_folds_are_averaged_in_the_target_s_units(lab):
    table = lab.table("price")
    best = lab.sweep("--folds", 3, "--epochs", 2)["best"]
    each = [lab.predict("data", run=f"study/best/fold-{i}").prediction for i in range(3)]
    np.testing.assert_allclose(lab.predict("data", run="study").prediction, np.mean(each, 0), 1e-6)
    held = pd.read_csv(lab.folder / "study/best/out-of-fold.csv")
    errors = ((held.prediction - table.price) ** 2).groupby(held.fold).mean() ** 0.5
    assert best["val_rmse"] == pytest.approx(errors.mean(), rel=1e-5)
    assert lab.evaluate("data.csv", run="study")["rows"] == len(table)
    lab.weir("ingest", "data.csv", "--like", "study", "-o", "alike")
    assert lab.evaluate("alike", run="study") == lab.evaluate("data", run="study")


def test_repeats_change_the_seed_but_not_the_split(lab):
    lab.table("price")
    best = lab.sweep("--repeats", 3, "--epochs", 2, "--seed", 4, "--threads", 1)["best"]
    flags = ("--epochs", 2, "--split-seed", 4, "--threads", 1, "--overwrite")
    alone = [lab.train(*flags, "--seed", seed)["val_loss"] for seed in (4, 5, 6)]
    assert [training["val_loss"] for training in best["members"]] == alone
    assert best["val_loss"] == pytest.approx(np.mean(alone))
    assert best["best_repeat"] == np.argmin(alone)


def test_a_gain_is_ranked_from_the_top(lab):
    lab.table("sold", rows=1000)
    best = lab.sweep("--vary", "lr=1e-6,0.03,1e-5", "--metric", "auc", "--epochs", 3)["best"]
    assert best["trial"] == lab.trials().val_auc.idxmax() == 1


def test_halving_keeps_the_best_third_of_each_bracket_at_each_rung(lab):
    lab.table("price", rows=60)
    flags = ("--epochs", 100, "--val", 0.3, "--threads", 1)
    lab.sweep(*flags, "--vary", "lr=log:1e-5:1e-1", "--trials", 90, "--prune", "halving")
    curves = [lab.curve(trial).val_loss.cummin() for trial in range(90)]
    expected = {}
    for alive in (list(range(81)), list(range(81, 90))):
        for rung in (4, 11, 33, 100):
            expected |= dict.fromkeys(alive, rung)
            ranked = sorted(alive, key=lambda trial, rung=rung: (curves[trial][rung - 1], trial))
            alive = ranked[: -(-len(alive) // 3)]
    trials = lab.trials()
    assert list(trials.trained_epochs) == [expected[trial] for trial in range(90)]
    assert list(trials.state == "done") == list(trials.trained_epochs == 100)
    assert list(trials.val_loss) == [curves[i][expected[i] - 1] for i in range(90)]
    assert len(list((lab.folder / "study/trials").glob("*.safetensors"))) == 1
    lab.train(*flags, "--lr", trials.lr[trials.val_loss[trials.state == "done"].idxmin()])
    assert lab.model_bytes() == lab.model_bytes("study/best")


@pytest.mark.parametrize("window", ["64M", "64K"])
def test_failed_trials_are_marked_and_disturb_no_other(lab, window):
    lab.table("price", rows=5000)
    flags = ("--optimizer", "sgd", "--epochs", 2, "--window", window, "--threads", 2)
    vary = ("--vary", "lr=1e9,0.01", "--vary", "n=8,3000000", "--mem", "200M")
    result = lab.sweep(*flags, *vary, model="dense:{n},relu,dense")
    assert list(lab.trials().state) == ["diverged", "too_big", "done", "too_big"]
    alone = lab.train(*flags[:-1], 1, "--lr", 0.01, model="dense:8,relu,dense")
    assert (result["best"]["trial"], result["best"]["val_loss"]) == (2, alone["val_loss"])


def test_without_one_success_the_exit_code_says_so(lab):
    lab.table("price")
    diverging = lab.sweeping("--optimizer", "sgd", "--vary", "lr=1e9,1e10")
    assert "no trial succeeded: 2 diverged" in lab.weir.fails(*diverging)
    assert "no best trial" in lab.weir.fails("predict", "study", "data")
    huge = lab.sweeping("--vary", "n=9000000,8000000", model="dense:{n},dense:{n},dense", out="b")
    assert "no trial fits" in lab.weir.fails(*huge, code=3)
    assert not list(lab.folder.glob("b*"))


def test_a_model_file_may_hold_names_and_comments(lab):
    lab.table("price")
    (lab.folder / "net").write_bytes(
        b"\xef\xbb\xbfdense:{n} # {not a name}\r\n{f}\r\n\r\ndense\r\n"
    )
    result = lab.sweep("--vary", "n=5", "--vary", "f=relu,tanh", "--epochs", 1, model="@net")
    assert result["states"]["done"] == 2 and "--model dense:5," in result["best"]["command"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--vary", "lr"], "NAME=a,b,c"),
        (["--vary", "lr=0.1,,1"], "a value is missing"),
        (["--vary", "lr=0.1:1"], "say how many --trials"),
        (["--vary", "lr=1:0.1", "--trials", 2], "LO must be below HI"),
        (["--vary", "lr=log:0:1", "--trials", 2], "above 0"),
        (["--vary", "lr=0.1,fast"], "trial 1: --lr"),
        (["--vary", "lr=1", "--vary", "lr=2"], "twice"),
        (["--vary", "rate=1,2"], "no flag --rate, and no {rate}"),
        (["--vary", "val=0.1,0.2"], "can be compared"),
        (["--vary", "loss=mse,mae"], "--metric rmse"),
        (["--model", "dense:{n},dense"], "no --vary gives it values"),
        (["--model", "dense:{state},dense", "--vary", "state=1,2"], "name of a flag or a result"),
        (["--vary", "epochs=3,9", "--prune", "halving"], "they cannot vary"),
        (["--trials", 5], "--repeats"),
        (["--folds", 1], "--folds"),
        (["--folds", 3, "--val", 0.2], "leave out --val"),
        (["--val", 0], "leave out --val 0"),
    ],
)
def test_a_search_that_cannot_be_meant_is_refused_before_any_trial(lab, flags, words):
    lab.table("price", rows=20)
    assert words in lab.weir.fails(*lab.sweeping(*flags), code=2)
    assert not list(lab.folder.glob("study*"))


def test_class_weights_are_compared_with_none(lab):
    lab.table("size")
    lab.sweep("--vary", "class-weight=none,balanced", "--epochs", 1)
    plain, balanced = lab.trials().val_loss
    assert plain == pytest.approx(lab.train("--epochs", 1)["val_loss"], rel=1e-5)
    assert balanced != pytest.approx(plain, rel=1e-5)


def test_paired_lists_give_a_trial_for_each_place(lab):
    lab.table("price")
    flags = ("--model", "dense:{width},dense", "--epochs", 1, "--paired", "--vary", "width=4,2,4")
    lab.weir("sweep", "data", *flags, "--vary", "lr=0.01,0.02,0.03", "-o", "study")
    trials = pd.read_csv(lab.folder / "study/trials.csv")
    assert trials[["width", "lr"]].to_numpy().tolist() == [[4, 0.01], [2, 0.02], [4, 0.03]]
    for values, words in (("0.1,0.2", "lists of one length"), ("0.1:0.2", "is a range")):
        assert words in lab.weir.fails(
            "sweep", "data", *flags, "--vary", f"lr={values}", "-o", "other", code=2
        )


@pytest.mark.parametrize("flags", [("--folds", 5, "--epochs", 1), ("--repeats", 2), ()])
def test_progress_moves_within_a_trial(lab, flags):
    lab.table("price", rows=3000)
    words = lab.sweeping(*flags, "--batch", 1, "--threads", 1, model="dense:500,dense:500,dense")
    shown = shown_until(lab.weir, words, rb"trial 0|\] +[1-9]\d?%")
    assert b"trial 0" not in shown


def test_losses_in_different_units_are_not_compared(lab):
    lab.table("price")
    flags = ("--model", "dense,relu", "--epochs", 1)
    assert "losses in different units" in lab.weir.fails(*lab.sweeping(*flags), code=2)
    lab.sweep(*flags, "--metric", "rmse")
    alone = lab.train("--epochs", 1, model="dense,relu")
    assert lab.trials()["val_rmse"][1] == pytest.approx(alone["val_rmse"], rel=1e-4)
