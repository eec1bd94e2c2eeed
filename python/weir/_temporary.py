"""Temporary folders that a fork cannot take away."""

from __future__ import annotations

import os
import pathlib
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager


def _remove(folder: pathlib.Path, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def temporary_folder() -> Iterator[pathlib.Path]:
    """A child would remove a tempfile.TemporaryDirectory as it exits, while the parent uses it."""
    folder = pathlib.Path(tempfile.mkdtemp(prefix="weir-"))
    # Also at exit, should a daemon thread still be in here.
    remove = weakref.finalize(temporary_folder, _remove, folder, os.getpid())
    try:
        yield folder
    finally:
        remove()
