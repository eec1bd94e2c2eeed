"""One Optuna study shared by several nodes: run this on each, as in

    srun --nodes 4 python nodes.py /shared/houses /shared/search.log 400

The journal is a file on a shared disk, where SQLite's locks cannot be trusted.
"""

import sys

import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage

import weir

dataset, journal, trials = sys.argv[1], sys.argv[2], int(sys.argv[3])
TOGETHER = 8


def suggest(trial: optuna.Trial) -> dict[str, float]:
    return {"lr": trial.suggest_float("lr", 1e-4, 1e-1, log=True)}


study = optuna.create_study(
    study_name="search",
    storage=JournalStorage(JournalFileBackend(journal)),
    sampler=optuna.samplers.TPESampler(constant_liar=True),  # Steers clear of running trials.
    load_if_exists=True,
)
while (left := trials - len(study.get_trials(deepcopy=False))) > 0:
    weir.optuna.optimize(
        study, suggest, dataset, "dense:64,relu,dense", n_trials=min(left, TOGETHER)
    )
