"""Series to forecast, and a forecast's windows worked out plainly."""

import numpy as np
import pandas as pd


def hourly(steps=400, seed=0, level=50, size=10, start="2024-03-01"):
    """A daily cycle, an offer that is known beforehand, and noise."""
    random = np.random.default_rng(seed)
    offer = (random.random(steps) < 0.2).astype(int)
    cycle = np.sin(2 * np.pi * np.arange(steps) / 24)
    sales = level + size * (cycle + 1.5 * offer + 0.1 * random.normal(size=steps))
    return pd.DataFrame(
        {
            "when": pd.date_range(start, periods=steps, freq="h"),
            "offer": offer,
            "heat": random.normal(20, 5, steps).round(1),
            "sales": sales.astype(np.float32).astype(float),
        }
    )


def shops(sizes=(0.01, 1, 1000), steps=300):
    return pd.concat(
        hourly(steps, seed, 5 * size, size).assign(shop=f"shop {seed}")
        for seed, size in enumerate(sizes)
    ).reset_index(drop=True)


def ingest(lab, table, *flags, name="data", time="when", target="sales"):
    table.to_csv(lab.folder / f"{name}.csv", index=False)
    lab.weir(
        "ingest",
        f"{name}.csv",
        "--target",
        target,
        "--time",
        time,
        *flags,
        "-o",
        name,
        "--overwrite",
    )


def origins(has_row, values, lookback, horizon, begin, end):
    """Of the windows whose first step ahead lies in [begin, end)."""
    known = ~np.isnan(values)
    return [
        at
        for at in range(max(lookback, begin) - 1, end - 1)
        if has_row[at]
        and known[at + 1 - lookback : at + 1].any()
        and known[at + 1 : min(at + 1 + horizon, end)].any()
    ]


def forecast_by_hand(weights, past, mean, std):
    """Of --model dense, on a table that has only its target, with gaps."""
    centre, scale = np.nanmean(past), np.sqrt(np.nanvar(past) + (0.1 * std) ** 2)
    filled = pd.Series(past).ffill().bfill().to_numpy()
    steps = np.column_stack([(filled - centre) / scale, np.isnan(past)])
    level = np.tanh([(centre - mean) / std / 2, np.log(scale / std)])
    outputs = np.concatenate([steps.ravel(), level]) @ weights["dense_1.kernel"]
    return centre + scale * (outputs + weights["dense_1.bias"])
