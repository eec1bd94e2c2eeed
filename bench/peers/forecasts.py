"""Usual ways to forecast a CSV's column: `forecasts naive|ridge|lightgbm FILE TARGET`.

The last fifth of the rows is the test period. The tenth before it is left out, as weir validates on
that. A model is given the target's lags and the latest value of every other column.
"""

import json
import sys
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

LOOKBACK, HORIZON = 168, 24
BLOCK_ROWS = 20_000
RIDGE_PENALTY = 10

Floats = NDArray[np.float64]
Origins = NDArray[np.int64]
Model = Callable[[Floats], Floats]


def test_origins(rows: int) -> Origins:
    """The last known row of each forecast that lies wholly in the test period."""
    return np.arange(rows * 4 // 5 - 1, rows - HORIZON)


def future_of(target: Floats, origins: Origins) -> Floats:
    return sliding_window_view(target, HORIZON)[origins + 1]


def windows(table: Floats, origins: Origins) -> tuple[Floats, Floats]:
    """Inputs, of which the last is 1, and targets. The table's first column is the target."""
    lags = sliding_window_view(table[:, 0], LOOKBACK)[origins + 1 - LOOKBACK]
    inputs = np.column_stack([lags, table[origins, 1:], np.ones(len(origins))])
    return inputs, future_of(table[:, 0], origins)


def blocks(table: Floats, origins: Origins) -> Iterator[tuple[Floats, Floats]]:
    for first in range(0, len(origins), BLOCK_ROWS):
        yield windows(table, origins[first : first + BLOCK_ROWS])


def naive(_table: Floats, _origins: Origins) -> list[Model]:
    """The last day, and the same day of the last week."""
    return [lambda x: x[:, LOOKBACK - HORIZON : LOOKBACK], lambda x: x[:, :HORIZON]]


def ridge(table: Floats, origins: Origins) -> list[Model]:
    width = LOOKBACK + table.shape[1]
    gram, moments = RIDGE_PENALTY * np.eye(width), np.zeros((width, HORIZON))
    for x, y in blocks(table, origins):
        gram += x.T @ x
        moments += x.T @ y
    weights = np.linalg.solve(gram, moments)
    return [lambda x: x @ weights]


def lightgbm(table: Floats, origins: Origins) -> list[Model]:
    """A model for each step ahead."""
    from lightgbm import Dataset, train

    x, y = windows(table, origins)
    options = {"objective": "l1", "max_bin": 63, "num_threads": 1, "verbose": -1}
    models = [train(options, Dataset(x, np.ascontiguousarray(step))) for step in y.T]
    return [lambda x: np.column_stack([model.predict(x, num_threads=1) for model in models])]


def main(tool: str, path: str, target: str) -> None:
    frame = pd.read_csv(path)
    table = frame[[target, *frame.columns.drop(target)]].to_numpy(float)
    trained_rows = len(table) * 4 // 5 * 9 // 10
    deviations = table[:trained_rows].std(0)
    table = (table - table[:trained_rows].mean(0)) / np.where(deviations > 0, deviations, 1)
    fit = {"naive": naive, "ridge": ridge, "lightgbm": lightgbm}[tool]
    origins = test_origins(len(table))
    error = min(
        sum(np.abs(model(x) - y).sum() for x, y in blocks(table, origins))
        for model in fit(table, np.arange(LOOKBACK - 1, trained_rows - HORIZON))
    )
    print(json.dumps({"mae": error * deviations[0] / (len(origins) * HORIZON)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
