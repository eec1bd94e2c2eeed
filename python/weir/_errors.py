"""An exception for each weir_status, and the warnings."""

import inspect
import re
import warnings
from collections.abc import Mapping

_MOST_NAMED = 12


class Error(Exception):
    """Whatever weir refuses or fails at. The message names the cause and the way out."""


class UsageError(Error, ValueError):
    """A keyword is out of range, or at odds with another."""


class InputError(Error, ValueError):
    """A source, dataset or run is not what the call needs."""


class FileError(Error, OSError):
    """The system refused a read or a write."""


class DamagedError(Error):
    """Something that weir stored has since changed."""


class ExistsError(Error, FileExistsError):
    """The output holds something else, or another process is writing it."""


class BudgetError(Error, MemoryError):
    """The plan does not fit the budget, or the memory that is free."""


class DeviceError(Error):
    """The GPU is missing or failed."""


class DivergedError(Error):
    """The loss stopped being finite."""


class SameSeedWarning(UserWarning):
    """A training has repeated an earlier one, and so gave the same model."""


class LeftOutWarning(UserWarning):
    """A column was left out, and so the model will not learn from it."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """The warning points at the first caller outside this package."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").split(".")[0] in ("weir", "contextlib"):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)


def warn_left_out(reasons: Mapping[str, str]) -> None:
    if not reasons:
        return
    named = [f"{name!r} ({reason})" for name, reason in reasons.items()][:_MOST_NAMED]
    more = f", and {len(reasons) - len(named)} more" if len(reasons) > len(named) else ""
    warn(
        f"left out column{'s' * (len(reasons) > 1)} {', '.join(named)}{more}; for a table, "
        "drop= does that without this warning, and categorical= keeps text or ids",
        LeftOutWarning,
    )


def in_keywords(message: str) -> str:
    """The library's advice names the command's flags, and weir.keras has keywords for a few."""
    message = re.sub(r", and (--dry-run|needs less with a smaller --window) .*", "", message)
    message = re.sub(r"--batch (\d+)", r"batch_size=\1", message)
    message = re.sub(r"--(mem|gpu-mem|device) (\w+(?::\d+)?)", r'\1="\2"', message)
    message = re.sub(r"--(mem|gpu-mem|device|threads|precision)\b", r"\1", message)
    return message.replace('" gpu-mem', '" and gpu-mem').replace("gpu-mem", "gpu_mem")


_BY_STATUS: dict[int, type[Error]] = {
    1: UsageError,
    2: InputError,
    3: FileError,
    4: DamagedError,
    5: ExistsError,
    6: BudgetError,
    7: BudgetError,
    8: DeviceError,
    9: DivergedError,
}

for _public in (Error, *_BY_STATUS.values()):
    _public.__module__ = "weir"  # A traceback then shows the name to catch.


def error_of(status: int, message: str) -> Error:
    return _BY_STATUS.get(status, Error)(message)
