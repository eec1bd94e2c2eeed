"""Gradient boosting on one thread: `boosting catboost|lightgbm FOLDER TARGET TASK`.

It learns FOLDER/train.csv, and writes predicted.csv for test.csv.
"""

import importlib
import json
import sys
import time
from typing import Any

import pandas as pd


def catboost(library: Any, kind: str, x: pd.DataFrame, y: pd.Series) -> Any:
    """Its defaults."""
    categories = list(x.select_dtypes("category"))
    model = getattr(library, f"CatBoost{kind}")(thread_count=1, allow_writing_files=False)
    return model.fit(x, y, cat_features=categories, verbose=0)


def lightgbm(library: Any, kind: str, x: pd.DataFrame, y: pd.Series) -> Any:
    """At a lower rate than its default, and stopped early on a tenth of the shuffled rows."""
    cut = len(x) * 9 // 10
    model = getattr(library, f"LGBM{kind}")(
        n_estimators=2000, learning_rate=0.05, n_jobs=1, verbose=-1
    )
    stop = library.early_stopping(50, verbose=False)
    return model.fit(x[:cut], y[:cut], eval_set=[(x[cut:], y[cut:])], callbacks=[stop])


def main(tool: str, folder: str, target: str, task: str) -> None:
    library = importlib.import_module(tool)
    both = pd.concat({name: pd.read_csv(f"{folder}/{name}.csv") for name in ("train", "test")})
    y = both.pop(target)["train"]
    both = both.astype(dict.fromkeys(both.select_dtypes(exclude=["number", "bool"]), "category"))
    began = time.process_time()
    kind = "Classifier" if task == "classification" else "Regressor"
    model = {"catboost": catboost, "lightgbm": lightgbm}[tool](library, kind, both.loc["train"], y)
    if task == "classification":
        predicted = pd.DataFrame(model.predict_proba(both.loc["test"]), columns=model.classes_)
        predicted = predicted.add_prefix("probability_")
    else:
        predicted = pd.DataFrame({"prediction": model.predict(both.loc["test"])})
    print(json.dumps({"cpu_seconds": time.process_time() - began}))
    predicted.to_csv(f"{folder}/predicted.csv", index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
