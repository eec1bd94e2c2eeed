"""An Optuna search, first a trial at a time and then several together, in level memory."""

import numpy as np
import optuna

import weir

draw = np.random.default_rng(0)
x = draw.normal(size=(1000, 4))
dataset = weir.ingest((x, x[:, 0] * x[:, 1]), "products")


def objective(trial: optuna.Trial) -> float:
    lr = trial.suggest_float("lr", 1e-4, 1e-1, log=True)
    width = trial.suggest_int("width", 8, 64)
    model = f"dense:{width},relu,dense"
    return weir.train(
        dataset, model, lr=lr, epochs=10, callback=weir.optuna.pruning(trial), quiet=True
    ).val_loss


def suggest(trial: optuna.Trial) -> dict[str, float]:
    return {
        "lr": trial.suggest_float("lr", 1e-4, 1e-1, log=True),
        "width": trial.suggest_int("width", 8, 64),
    }


study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0, constant_liar=True))
study.optimize(objective, n_trials=8)
best = weir.optuna.optimize(study, suggest, dataset, "dense:{width},relu,dense", n_trials=8)
print(f"2 x 1.5 is about {best.predict([[2.0, 1.5, 0.0, 0.0]])[0]:.0f}")
