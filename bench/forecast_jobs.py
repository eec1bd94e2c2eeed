"""Forecasts by the default model, of the next 24 rows from the last 168."""

import resource
from collections.abc import Callable

import numpy as np
import pandas as pd

from bench.contest import Contest, Sample
from bench.peers.forecasts import HORIZON, LOOKBACK, future_of, test_origins
from bench.process import Finished
from bench.setting import Setting, peer

WINDOW = "--lookback", LOOKBACK, "--horizon", HORIZON, "--device", "cpu"
LONG_ROWS = 10_000_000


def with_cpu_seconds(run: Callable[[], Finished]) -> tuple[Finished, float]:
    def so_far() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = so_far()
    return run(), so_far() - before


def forecast(setting: Setting) -> Contest:
    """Hourly bike rentals, against LightGBM. The times are CPU seconds, on all cores together."""
    source, folder = setting.find("suite/bikes.csv.gz"), setting.scratch
    table = pd.read_csv(source).drop(columns="dteday")
    whole, start, data, run = (folder / f"bikes{end}" for end in (".csv", "-80.csv", "", "-run"))
    table.to_csv(whole, index=False)
    table[: len(table) * 4 // 5].to_csv(start, index=False)
    setting.weir("ingest", start, "--target", "cnt", "--time", "row", "-o", data)
    origins = test_origins(len(table))
    truth = future_of(table["cnt"].to_numpy(float), origins)
    ridge, naive = (peer("forecasts", t, whole, "cnt").output["mae"] for t in ("ridge", "naive"))

    def weir(seed: int) -> Sample:
        done, seconds = with_cpu_seconds(
            lambda: setting.weir("train", data, *WINDOW, "--seed", seed, "-o", run)
        )
        written = folder / "bikes-forecasts.csv"
        _, more = with_cpu_seconds(lambda: setting.predict(run, whole, "-o", written))
        guesses = pd.read_csv(written).filter(like="prediction_").to_numpy()[origins]
        mae = float(np.abs(guesses - truth).mean())
        return Sample(seconds + more, done.peak_bytes, "MAE {:.1f}", score=mae)

    def lightgbm(_seed: int) -> Sample:
        done, seconds = with_cpu_seconds(lambda: peer("forecasts", "lightgbm", whole, "cnt"))
        quality = f"{{:.1f}} (ridge {ridge:.1f}, seasonal naive {naive:.1f})"
        return Sample(seconds, done.peak_bytes, quality, score=done.output["mae"])

    return Contest(weir, {"LightGBM": lightgbm})


def long_series(setting: Setting) -> Contest:
    """An epoch of ten million rows under --mem 256M, against ridge regression summed in blocks."""
    hours = np.arange(round(LONG_ROWS * setting.share))
    is_weekend = hours // 24 % 7 >= 5
    load = 20 + np.where(is_weekend, 3, 8) * np.sin(2 * np.pi * hours / 24)
    load += np.random.default_rng(0).standard_normal(len(hours))
    source, data = setting.scratch / "long.csv", setting.scratch / "long"
    pd.DataFrame({"load": load.round(2)}).to_csv(source, index=False)
    setting.weir("ingest", source, "--target", "load", "--time", "row", "-o", data)

    def weir(seed: int) -> Sample:
        done = setting.weir(
            *("train", data, *WINDOW, "--epochs", 1, "--val", 0.2, "--mem", "256M"),
            *("--seed", seed, "-o", setting.scratch / "long-run"),
        )
        quality = "MAE {:.3f} (the noise has 0.798)"
        return Sample(done.wall_seconds, done.peak_bytes, quality, score=done.output["val_mae"])

    def ridge(_seed: int) -> Sample:
        done = peer("forecasts", "ridge", source, "load")
        return Sample(done.wall_seconds, done.peak_bytes, "{:.3f}", score=done.output["mae"])

    return Contest(weir, {"ridge in NumPy": ridge})
