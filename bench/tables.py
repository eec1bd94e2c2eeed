"""Each tool's defaults on a folder of tables: `python -m bench.tables FOLDER`.

FOLDER has `NAME.csv.gz` for each row of its `suite.tsv`, whose columns are `name`, `target` and
`task`. docs/tables.md has the method.
"""

import argparse
import csv
import resource
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, geometric_mean

import numpy as np
import pandas as pd

from bench import process

PEERS, EFFORTS = ("catboost", "lightgbm"), ("fast", "normal", "best")
FEW_ROWS, SPLITS_OF_FEW = 5000, 3


@dataclass(frozen=True)
class Problem:
    """Its folder has train.csv and test.csv."""

    folder: Path
    target: str
    task: str


@dataclass(frozen=True)
class Result:
    error: float
    cpu_seconds: float
    peak_bytes: int


def problems(source: Path, target: str, task: str) -> Iterator[Problem]:
    table = pd.read_csv(source)
    if task == "classification":
        table[target] = [f"c{code}" for code in pd.factorize(table[target], sort=True)[0]]
    texts = table.select_dtypes(exclude=["number", "bool"]).columns
    table[texts] = table[texts].fillna("absent")  # CatBoost refuses a missing category.
    for seed in range(SPLITS_OF_FEW if len(table) < FEW_ROWS else 1):
        order = np.random.default_rng(seed).permutation(len(table))
        with tempfile.TemporaryDirectory() as folder:
            for name, rows in zip(
                ("train", "test"), np.split(order, [len(order) * 4 // 5]), strict=True
            ):
                table.iloc[rows].to_csv(f"{folder}/{name}.csv", index=False)
            yield Problem(Path(folder), target, task)


def commands(tool: str, weir: str, problem: Problem) -> list[list[object]]:
    """Together they write predicted.csv, in the form that weir gives it."""
    folder, target, task = problem.folder, problem.target, problem.task
    if tool in PEERS:
        return [[sys.executable, "-m", "bench.peers.boosting", tool, folder, target, task]]
    data, run = folder / f"data-{tool}", folder / tool
    probabilities = ["--proba"] if task == "classification" else []
    steps: list[list[object]] = [
        ["ingest", folder / "train.csv", "--target", target, "--task", task, "-o", data],
        ["train", data, "--effort", tool, "--device", "cpu", "-o", run],
        ["predict", run, folder / "test.csv", *probabilities, "-o", folder / "predicted.csv"],
    ]
    return [[weir, *step, "--threads", 1, "--json"] for step in steps]


def error_of(problem: Problem) -> float:
    """The log loss, or the root of the mean squared error."""
    truth = pd.read_csv(problem.folder / "test.csv")[problem.target]
    predicted = pd.read_csv(problem.folder / "predicted.csv")
    if problem.task == "regression":
        return float(np.sqrt(np.mean((predicted["prediction"] - truth) ** 2)))
    columns = predicted.columns.get_indexer("probability_" + truth)
    given = predicted.to_numpy()[np.arange(len(truth)), columns].astype(float)
    return float(-np.log(np.where(columns < 0, 0, given).clip(1e-15)).mean())


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def attempt(tool: str, weir: str, problem: Problem) -> Result:
    began = children_seconds()
    steps = [process.run(command, cores=1) for command in commands(tool, weir, problem)]
    # A peer times itself, so that importing and reading are not held against it.
    seconds = steps[0].output["cpu_seconds"] if tool in PEERS else children_seconds() - began
    return Result(error_of(problem), seconds, max(step.peak_bytes for step in steps))


def mean_of(results: Sequence[Result]) -> Result:
    errors, seconds = [each.error for each in results], [each.cpu_seconds for each in results]
    return Result(fmean(errors), fmean(seconds), max(each.peak_bytes for each in results))


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--weir", default=str(process.ROOT / "build/release/bin/weir"))
    parser.add_argument("--efforts", nargs="+", choices=EFFORTS, default=EFFORTS)
    given = parser.parse_args()
    tools = (*PEERS, *given.efforts)
    with (given.folder / "suite.tsv").open() as listing:
        tables = [row for row in csv.DictReader(listing, delimiter="\t") if row["task"] != "series"]
    print_row("Table", "CatBoost's error", *tools)
    print_row(*["---"] * (2 + len(tools)))
    columns: list[list[Result]] = [[] for _ in tools]
    for table in tables:
        each = problems(given.folder / f"{table['name']}.csv.gz", table["target"], table["task"])
        splits = [[attempt(tool, given.weir, problem) for tool in tools] for problem in each]
        row = [mean_of(results) for results in zip(*splits, strict=True)]
        for column, result in zip(columns, row, strict=True):
            column.append(
                Result(result.error / row[0].error, result.cpu_seconds, result.peak_bytes)
            )
        cells = [f"{column[-1].error:.3f} in {column[-1].cpu_seconds:.1f} s" for column in columns]
        print_row(table["name"], f"{row[0].error:.5g}", *cells)
    print_row("Geometric mean", "", *(f"{geometric_mean(r.error for r in c):.3f}" for c in columns))
    print_row("CPU seconds", "", *(f"{sum(r.cpu_seconds for r in c):.0f}" for c in columns))
    print_row("Peak MiB", "", *(max(r.peak_bytes for r in c) >> 20 for c in columns))


if __name__ == "__main__":
    main()
