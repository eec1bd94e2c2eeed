"""weir under the real Optuna."""

import json
import math

import optuna
import pytest
from optuna.trial import TrialState

import weir

pytestmark = pytest.mark.filterwarnings("ignore::weir.SameSeedWarning")

MODEL = "dense:{width},relu,dense"


@pytest.fixture
def sizes(frame):
    return weir.ingest(frame, "sizes", target="size", drop="kind")


def test_an_objective_is_pruned_by_its_epochs(sizes, scratch):
    runs = {}

    def objective(trial):
        lr = trial.suggest_float("lr", 1e-6, 1, log=True)
        runs[lr] = weir.train(sizes, "dense", lr=lr, epochs=8, callback=weir.optuna.pruning(trial))
        return runs[lr].val_loss

    study = optuna.create_study(
        pruner=optuna.pruners.MedianPruner(n_startup_trials=1, n_warmup_steps=3)
    )
    study.enqueue_trial({"lr": 0.05})
    study.enqueue_trial({"lr": 1e-6})
    study.optimize(objective, n_trials=2)
    good, bad = study.trials
    assert good.intermediate_values == dict(enumerate(runs[0.05].history["val_loss"], 1))
    assert (bad.state, list(bad.intermediate_values)) == (TrialState.PRUNED, [1, 2, 3])
    assert not list(scratch.iterdir())


def test_a_study_that_maximises_hears_the_accuracy(frame, sizes):
    trial = optuna.create_study(direction="maximize").ask()
    run = weir.train(frame, "dense", target="kind", epochs=2, callback=weir.optuna.pruning(trial))
    assert list(trial.study.trials[0].intermediate_values.values()) == run.history["val_accuracy"]
    with pytest.raises(weir.UsageError, match="minimize"):
        weir.train(sizes, "dense", callback=weir.optuna.pruning(trial))


def test_suggest_may_pass_a_trial_over(sizes):
    def suggest(trial):
        if trial.number == 1:
            raise optuna.TrialPruned
        return {"lr": 0.01 + trial.number / 100}

    study = optuna.create_study()
    weir.optuna.optimize(study, suggest, sizes, "dense", n_trials=3, epochs=1)
    assert [trial.state.name for trial in study.trials] == ["COMPLETE", "PRUNED", "COMPLETE"]
    with pytest.raises(weir.UsageError, match="different losses"):
        weir.optuna.optimize(study, lambda trial: {"loss": "mae"}, sizes, "dense", n_trials=1)


def flat(trial):
    return {
        "lr": trial.suggest_float("lr", 1e-4, 1e-1, log=True),
        "width": trial.suggest_int("width", 2, 9),
    }


def conditional(trial):
    own = {"optimizer": trial.suggest_categorical("optimizer", ["sgd", "adam"]), "patience": 5}
    if own["optimizer"] == "sgd":
        own["momentum"] = trial.suggest_float("momentum", 0, 0.9)
    return own | {"model": "dense:4,relu," * trial.suggest_int("depth", 1, 3) + "dense"}


@pytest.mark.parametrize("suggest", [flat, conditional, lambda trial: {"width": 3}])
def test_trials_together_score_as_they_would_alone(sizes, suggest, scratch):
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    best = weir.optuna.optimize(study, suggest, sizes, MODEL, n_trials=9, together=4, epochs=2)
    assert [trial.state for trial in study.trials] == [TrialState.COMPLETE] * 9
    for trial in study.trials:
        own = suggest(optuna.trial.FixedTrial(trial.params))
        model = own.pop("model", MODEL).format(width=own.pop("width", 0))
        assert trial.value == weir.train(sizes, model, epochs=2, threads=1, **own).val_loss
    assert best.val_loss == study.best_value
    assert not list(scratch.iterdir())


def test_bad_trials_are_told_as_bad(sizes):
    study = optuna.create_study()
    settings = [(1e9, 4), (1e9, 5), (0.01, 10**6), (0.01, 2 * 10**6), (0.01, 4), (1e9, 4)]

    def suggest(trial):
        return dict(zip(("lr", "width"), settings[trial.number], strict=True))

    weir.optuna.optimize(
        study, suggest, sizes, MODEL, n_trials=6, together=2, optimizer="sgd", mem="30M"
    )
    states = [trial.user_attrs["weir_state"] for trial in study.trials]
    assert states == ["diverged", "diverged", "too_big", "too_big", "done", "diverged"]
    assert [trial.value == math.inf for trial in study.trials] == [
        state != "done" for state in states
    ]


def test_halving_and_a_metric_that_is_maximised(frame):
    data = (frame[["a", "b, too"]], frame["kind"])
    keywords = {"n_trials": 9, "together": 9, "epochs": 3, "metric": "accuracy", "prune": "halving"}
    with pytest.raises(weir.UsageError, match="must maximize"):
        weir.optuna.optimize(optuna.create_study(), flat, data, MODEL, **keywords)
    study = optuna.create_study(direction="maximize")
    best = weir.optuna.optimize(study, flat, data, MODEL, **keywords)
    assert len(study.get_trials(states=[TrialState.PRUNED])) == 6
    assert best.val_accuracy == study.best_value


def test_no_trial_is_left_running(sizes):
    study = optuna.create_study()
    with pytest.raises(weir.UsageError, match="--lr takes"):
        weir.optuna.optimize(study, lambda trial: {"lr": -trial.number}, sizes, "dense", n_trials=3)
    assert [trial.state for trial in study.trials] == [TrialState.FAIL] * 3


SEARCH = """
import optuna, weir
optuna.logging.disable_default_handler()
def resident_mib():
    return int(open("/proc/self/status").read().split("VmRSS:")[1].split()[0]) / 1024
def objective(trial):
    lr = trial.suggest_float("lr", 1e-5, 1e-1, log=True)
    model = "dense:128,relu,dense:128,relu,dense:128,relu,dense"
    return %s
study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
study.optimize(objective, n_trials=20)
before = resident_mib()
study.optimize(objective, n_trials=180)
print(resident_mib() - before)
"""


@pytest.mark.memory
def test_two_hundred_trials_stay_level(sizes, python):
    training = 'weir.train("sizes", model, optimizer="sgd", lr=lr, epochs=2, val=0.2, quiet=True)'
    grown, alone = (json.loads(python(SEARCH % value)) for value in (f"{training}.val_loss", "1.0"))
    assert grown - alone < 5


def test_momentum_is_dropped_from_a_batch_that_drew_no_use_for_it(frame):
    study, data = optuna.create_study(), (frame[["a"]].to_numpy(), frame["size"].to_numpy())
    names = ["adam", "adamw", "sgd"]
    run = weir.optuna.optimize(
        study,
        lambda trial: {"optimizer": names[trial.number]},
        data,
        "dense",
        n_trials=3,
        together=2,
        momentum=0.9,
    )
    assert [trial.user_attrs["weir_state"] for trial in study.trials] == ["done"] * 3
    assert run.result["stopped_early"] and run.val_loss == study.best_value
