"""Neural networks trained in memory that stays level.

Keywords are the `weir` command's flags, with underscores for dashes. `weir.sklearn`, `weir.optuna`
and `weir.keras` each need the package that they are named for. Only the names in each `__all__`,
and their attributes without a leading underscore, are public.
"""

import importlib
import json
from types import ModuleType
from typing import Any

from weir import _native
from weir._dataset import Dataset, ingest
from weir._errors import (
    BudgetError,
    DamagedError,
    DeviceError,
    DivergedError,
    Error,
    ExistsError,
    FileError,
    InputError,
    LeftOutWarning,
    SameSeedWarning,
    UsageError,
)
from weir._loader import DeviceArray, Loader
from weir._progress import Epoch
from weir._run import Run, load
from weir._study import Study, sweep
from weir._train import plan, train

__version__ = _native.version
__all__ = [
    "BudgetError",
    "DamagedError",
    "Dataset",
    "DeviceArray",
    "DeviceError",
    "DivergedError",
    "Epoch",
    "Error",
    "ExistsError",
    "FileError",
    "InputError",
    "LeftOutWarning",
    "Loader",
    "Run",
    "SameSeedWarning",
    "Study",
    "UsageError",
    "devices",
    "ingest",
    "load",
    "plan",
    "sweep",
    "train",
]


def devices() -> dict[str, Any]:
    """The CPU, each GPU, and why CUDA is unavailable if it is."""
    return dict(json.loads(_native.devices()))


def __getattr__(name: str) -> ModuleType:
    if name in ("keras", "optuna", "sklearn"):
        return importlib.import_module(f"weir.{name}")
    raise AttributeError(f"module 'weir' has no attribute {name!r}")
