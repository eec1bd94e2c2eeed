"""Many trainings."""

from __future__ import annotations

import json
import os
import pathlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from weir import _native
from weir._call import calling, check_keywords, escaped, is_list, keywords_of, text_of
from weir._errors import UsageError
from weir._keywords import Path, Sweeping
from weir._run import Run
from weir._train import check_needs_no_folder
from weir._workspace import Workspace, workspace

if TYPE_CHECKING:
    from typing_extensions import Unpack

_NOT_COLUMNS = ("format", "checksum", "settings", "members")


@dataclass(frozen=True, kw_only=True, eq=False)
class Study:
    """A finished sweep. `pandas.DataFrame(study.trials)` is its table."""

    best: Run | None  # None while other parts have trials left.
    summary: dict[str, Any] = field(repr=False)  # What `weir sweep --json` prints.
    trials: list[dict[str, Any]] = field(repr=False)
    path: pathlib.Path | None

    def report(self, path: Path) -> None:
        """Writes one HTML page about the study."""
        if not self.path:
            raise UsageError("a report is drawn from the study's folder; sweep with out=")
        _native.report(os.fsencode(self.path), os.fsencode(path))


def read_trials(folder: pathlib.Path) -> list[dict[str, Any]]:
    records = (json.loads(file.read_bytes()) for file in sorted(folder.glob("trials/*.json")))
    return [
        {"trial": record["trial"], **record["settings"]}
        | {key: value for key, value in record.items() if key not in _NOT_COLUMNS}
        for record in records
    ]


def _vary(name: str, values: Any) -> str:
    flag = name.replace("_", "-") if name in keywords_of("train") else name
    if isinstance(values, tuple) and len(values) == 2:
        low, high = values
        raise UsageError(
            f"to vary {name}, give the list [{low}, {high}] or the range '{low}:{high}'"
        )
    if is_list(values):
        values = ",".join(escaped(text_of(name, value)) for value in values)
    return f"{flag}={values}"


def sweep_in(
    work: Workspace, folder: Path, vary: Mapping[str, Any], keywords: Mapping[str, Any]
) -> Any:
    varied = [_vary(name, values) for name, values in vary.items()]
    with calling(["sweep", "train"], {**keywords, "vary": varied}) as call:
        return json.loads(_native.sweep(call, work.dataset, os.fsencode(folder)))


def sweep(
    dataset: Any,
    model: Path | Sequence[Path] | None = None,
    *,
    vary: Mapping[str, str | Sequence[Any]] | None = None,
    out: Path | None = None,
    **keywords: Unpack[Sweeping],
) -> Study:
    """Runs a search, folds or repeats, as `weir sweep` does.

    A list of models is compared. `vary` gives a keyword, or a `{name}` in the model, a list of
    values or a range such as "log:1e-5:1e-1". `dataset` and `out` are as for `weir.train`.
    """
    if "dry_run" in keywords:
        raise TypeError("`weir sweep --dry-run` plans a study, and weir.plan one training")
    check_keywords(keywords, Sweeping.__annotations__)
    if out is None:
        check_needs_no_folder(keywords)
        if keywords.get("part") is not None:
            raise UsageError("the parts of a study need an out= that they share")
    with workspace(dataset, keywords) as work:
        folder = work.folder / "study" if out is None else pathlib.Path(out).absolute()
        summary = sweep_in(work, folder, vary or {}, {"model": model, **work.keywords})
        best = None if summary["unfinished"] else Run(folder)
        if best and out is None:
            best._hold_in_memory()
        path = None if out is None else folder
        return Study(best=best, summary=summary, trials=read_trials(folder), path=path)
