"""One training."""

from __future__ import annotations

import json
import os
import pathlib
import warnings
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from weir import _native
from weir._call import calling, check_keywords
from weir._errors import SameSeedWarning, UsageError
from weir._keywords import Path, Training
from weir._progress import Epoch
from weir._run import Run
from weir._workspace import workspace

if TYPE_CHECKING:
    from typing_extensions import Unpack

_recent: deque[tuple[int, pathlib.Path | None]] = deque(maxlen=256)


def _warn_if_repeated(run: Run) -> None:
    """The same training in the same folder is no repeat: it is only reported again."""
    key = hash(json.dumps(run.settings))
    folders = [folder for earlier, folder in list(_recent) if earlier == key]
    if folders and not (run.path and run.path in folders):
        warnings.warn(
            f"this training repeats an earlier one with the same data, settings and seed "
            f"({run.settings['seed']}), so it gave the same model; pass another seed= for another",
            SameSeedWarning,
            stacklevel=3,
        )
    _recent.append((key, run.path))


def check_needs_no_folder(keywords: Mapping[str, Any]) -> None:
    """For a call whose result is kept in memory, and so can be neither resumed nor replaced."""
    if keywords.get("checkpoint_every") is not None:
        raise UsageError("checkpoint_every= does nothing without an out= to resume in")
    if keywords.get("overwrite"):
        raise UsageError("overwrite= does nothing without an out= to replace")


def train(
    dataset: Any,
    model: Path | Sequence[str] | None = None,
    *,
    out: Path | None = None,
    callback: Callable[[Epoch], object] | None = None,
    **keywords: Unpack[Training],
) -> Run:
    """Trains a model, as `weir train` does.

    `dataset` and `val_data` are each a dataset's path, `(X, y)`, or a DataFrame with `target=`.
    With `out` the run is kept in that folder, where the same call resumes it; without, it is kept
    in memory and nothing is left on disk. `callback` is called as each epoch ends, and an exception
    that it raises ends the training.
    """
    if "dry_run" in keywords:
        raise TypeError("weir.plan is the dry run of weir.train")
    check_keywords(keywords, Training.__annotations__)
    if keywords.get("distributed") and out is None:
        raise UsageError("a distributed training needs an out= that all of its ranks can read")
    if out is None:
        check_needs_no_folder(keywords)
    with workspace(dataset, keywords) as work:
        folder = work.folder / "run" if out is None else out
        with calling(["train"], {"model": model, **work.keywords}, callback=callback) as call:
            _native.train(call, work.dataset, os.fsencode(folder))
        run = Run(folder)._hold_in_memory() if out is None else Run(folder)
    _warn_if_repeated(run)
    return run


def plan(
    dataset: Any, model: Path | Sequence[str] | None = None, **keywords: Unpack[Training]
) -> dict[str, Any]:
    """What `weir train --dry-run --json` prints: the layers, and the memory that training adds."""
    check_keywords(keywords, Training.__annotations__)
    with (
        workspace(dataset, keywords) as work,
        calling(["train"], {"model": model, **work.keywords, "dry_run": True}) as call,
    ):
        return dict(json.loads(_native.train(call, work.dataset)))
