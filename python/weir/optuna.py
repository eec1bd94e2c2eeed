"""weir under Optuna: pruning within an ordinary objective, and trials that run together."""

from __future__ import annotations

import math
import shutil
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import optuna
from optuna.study import StudyDirection
from optuna.trial import TrialState

from weir._call import check_keywords, text_of
from weir._errors import BudgetError, DivergedError, UsageError
from weir._keywords import Scoring
from weir._progress import Epoch
from weir._run import Run
from weir._study import read_trials, sweep_in
from weir._train import check_needs_no_folder
from weir._workspace import Workspace, workspace

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["optimize", "pruning"]

_Suggest = Callable[[optuna.Trial], Mapping[str, Any]]

_MAXIMISED = ("accuracy", "auc", "f1", "pr_auc")
_MOST_MODELS = 32  # WEIR_LIST_CAPACITY


def pruning(trial: optuna.Trial) -> Callable[[Epoch], None]:
    """A `callback` for weir.train that reports each epoch to the trial, and prunes it when told.

    It reports `val_loss` or, to a study that maximises, the accuracy or the training's `metric`.
    """
    maximises = trial.study.direction == StudyDirection.MAXIMIZE

    def report(epoch: Epoch) -> None:
        if math.isnan(epoch.val_loss):
            raise UsageError("trials are pruned by their validation rows; leave out val=0")
        if maximises and epoch.metric not in _MAXIMISED:
            raise UsageError(
                f"a regression's {epoch.metric} is an error; let the study minimize it"
            )
        trial.report(epoch.val_metric if maximises else epoch.val_loss, epoch.number)
        if trial.should_prune():
            raise optuna.TrialPruned(f"pruned after epoch {epoch.number}")

    return report


class _Search:
    def __init__(self, study: optuna.Study, work: Workspace, model: str | None) -> None:
        self.study, self.work = study, work
        self.shared = {"model": model, "quiet": True, **work.keywords}
        metric = self.shared.get("metric") or "loss"
        self.key, self.sign = f"val_{metric}", -1 if metric in _MAXIMISED else 1
        direction = StudyDirection.MAXIMIZE if self.sign < 0 else StudyDirection.MINIMIZE
        if study.directions != [direction]:
            raise UsageError(
                f"the study must {direction.name.lower()} one value, which is {self.key}"
            )
        self.best: Run | None = None
        self.best_cost = math.inf
        self.refusal: Exception | None = None

    def run(self, trials: Sequence[optuna.Trial], settings: Sequence[Mapping[str, Any]]) -> None:
        """One sweep, of trials that set the same keywords."""
        lists = {name: [text_of(name, own[name]) for own in settings] for name in settings[0]}
        keywords = self.shared | {"model": lists.pop("model", self.shared["model"])}
        # Momentum goes to the optimisers that have it, and these trials may have drawn none.
        if "optimizer" in lists and not {"sgd", "rmsprop"} & set(
            map(str.lower, lists["optimizer"])
        ):
            keywords["momentum"] = None
            lists.pop("momentum", None)
        vary: dict[str, list[Any]] = {}
        for name, values in lists.items():
            if len(set(values)) > 1 or f"{{{name}}}" in str(keywords["model"]):
                vary[name] = values
            else:
                keywords[name] = values[0]
        if not isinstance(keywords["model"], list):
            vary.setdefault("seed", [keywords.get("seed") or 0] * len(trials))
        folder = self.work.folder / "study"
        try:
            sweep_in(self.work, folder, vary, keywords | {"paired": len(trials) > 1})
        except (BudgetError, DivergedError) as error:
            self.refusal = error
        records = read_trials(folder) or [{"state": "too_big"}] * len(trials)
        for trial, record in zip(trials, records, strict=True):
            self.tell(trial, record)
        cost = min(
            (self.sign * r[self.key] for r in records if r["state"] == "done"), default=math.inf
        )
        if cost < self.best_cost:
            self.best, self.best_cost = Run(folder)._hold_in_memory(), cost
        shutil.rmtree(folder, ignore_errors=True)

    def tell(self, trial: optuna.Trial, record: Mapping[str, Any]) -> None:
        trial.set_user_attr("weir_state", record["state"])
        if record["state"] == "pruned":
            trial.report(record[self.key], record["trained_epochs"])
            self.study.tell(trial, state=TrialState.PRUNED)
        elif record["state"] == "done":
            self.study.tell(trial, record[self.key])
        else:  # A sampler learns nothing from a failed trial, and would go there again.
            self.study.tell(trial, self.sign * math.inf)

    def settings_of(self, trial: optuna.Trial, suggest: _Suggest) -> dict[str, Any] | None:
        try:
            own = {name: value for name, value in suggest(trial).items() if value is not None}
        except optuna.TrialPruned:
            self.study.tell(trial, state=TrialState.PRUNED)
            return None
        if "loss" in own and self.key == "val_loss":
            raise UsageError(
                "different losses cannot be compared; rank them with metric='rmse' or 'mae'"
            )
        return own

    def run_batch(self, suggest: _Suggest, count: int) -> None:
        asked: list[optuna.Trial] = []
        groups: dict[frozenset[str], list[tuple[optuna.Trial, Mapping[str, Any]]]] = {}
        try:
            for _ in range(count):
                asked.append(trial := self.study.ask())
                if (own := self.settings_of(trial, suggest)) is not None:
                    groups.setdefault(frozenset(own), []).append((trial, own))
            for names, group in groups.items():
                step = _MOST_MODELS if "model" in names else len(group)
                for first in range(0, len(group), step):
                    self.run(*zip(*group[first : first + step], strict=True))
        except BaseException:
            for trial in asked:  # Left running, they would keep a sampler away for good.
                self.study.tell(trial, state=TrialState.FAIL, skip_if_finished=True)
            raise


def optimize(
    study: optuna.Study,
    suggest: _Suggest,
    dataset: Any,
    model: str | None = None,
    *,
    n_trials: int,
    together: int = 8,
    **keywords: Unpack[Scoring],
) -> Run:
    """Asks `study` for `together` trials at a time, and runs them side by side or fused.

    `suggest` returns a trial's own keywords, its `model`, or values for the `{name}`s in the model.
    Each trial is told its validation `metric`, which is infinitely bad if it diverged or does not
    fit. Returns the best model of these trials.
    """
    check_keywords(keywords, Scoring.__annotations__)
    check_needs_no_folder(keywords)
    if n_trials < 1 or together < 1:
        raise UsageError("n_trials and together must be at least 1")
    with workspace(dataset, keywords) as work:
        search = _Search(study, work, model)
        for done in range(0, n_trials, together):
            search.run_batch(suggest, min(together, n_trials - done))
    if search.best is None:
        raise search.refusal or DivergedError("no trial has a score")
    return search.best
