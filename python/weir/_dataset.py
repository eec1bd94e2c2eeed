"""Making and opening datasets."""

from __future__ import annotations

import contextlib
import json
import os
import pathlib
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from weir import _native
from weir._call import calling, check_keywords
from weir._errors import warn_left_out
from weir._frames import index_columns, is_indexed_by_time
from weir._keywords import Ingesting, Limits, Path
from weir._sources import declares_classes, source_of

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Dataset:
    """A dataset's folder. `summary` is what `weir inspect --json` printed when it was opened."""

    def __init__(self, path: Path) -> None:
        self.path = pathlib.Path(path).absolute()
        self.summary: dict[str, Any] = self._describe(0)
        self.rows: int = self.summary["rows"]
        self.shape: tuple[int, ...] = tuple(self.summary["shape"])
        self.task: str | None = None if self.summary["task"] == "none" else self.summary["task"]

    def _describe(self, head_rows: int) -> Any:
        return json.loads(_native.describe_dataset(os.fsencode(self), head_rows))

    def head(self, rows: int = 5) -> Any:
        """The first rows, decoded, as `weir inspect --head --json` gives them."""
        return self._describe(rows)["head"]

    def verify(self, **keywords: Unpack[Limits]) -> None:
        """Checks every stored byte, and raises DamagedError with the name of a shard that fails."""
        check_keywords(keywords, Limits.__annotations__)
        with calling([], keywords) as call:
            _native.verify(call, os.fsencode(self))

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    def __len__(self) -> int:
        return self.rows

    def __repr__(self) -> str:
        shape = "x".join(map(str, self.shape))
        return (
            f"<weir.Dataset {self.path}: {self.rows:,} rows of {shape}, {self.task or 'no target'}>"
        )


def _left_out_columns(dataset: Dataset, first: int, keywords: Mapping[str, Any]) -> dict[str, str]:
    """From entry `first` on, with the reasons, less those that were asked for."""
    is_grouped = any(keywords.get(name) is not None for name in ("group", "groups"))
    asked = ["--drop", *["a group"] * is_grouped]
    return {
        entry["name"]: entry["reason"]
        for entry in dataset.summary["left_out"][first:]
        if dataset.summary["kind"] != "image"
        and entry["reason"] not in asked
        and not re.fullmatch(r"\d+ rows?", entry["name"])
    }


def _ordering_names(dataset: Path | None, keywords: Mapping[str, Any]) -> set[str]:
    """The columns of time and of groups: those of a dataset that is followed, and the keywords'."""
    reading = {}
    if dataset is not None:
        with (
            contextlib.suppress(
                OSError, ValueError, KeyError, TypeError
            ),  # The library reports it.
            open(os.path.join(os.fsdecode(dataset), "manifest.json"), "rb") as file,
        ):
            reading = json.load(file)["schema"]["reading"]
    names = set()
    for source in (reading, keywords):
        for given in (source.get("time"), source.get("group")):
            for name in given if isinstance(given, list | tuple) else [given] * (given is not None):
                names |= {str(name).removeprefix("index:"), *str(name).split(",")}
    return names


def ingest_as(
    source: Any, out: Path, keywords: Mapping[str, Any], targets: list[str] | None = None
) -> Dataset:
    appends = keywords.get("append") and os.path.exists(os.path.join(out, "manifest.json"))
    known = len(Dataset(out).summary["left_out"]) if appends else 0
    is_pair = isinstance(source, tuple) and len(source) in (2, 3)
    x = source[0] if is_pair else source
    index = index_columns(x)
    if keywords.get("like") is None:
        y = source[1] if is_pair else keywords.get("labels")
        if not keywords.get("task") and not appends and declares_classes(y):
            keywords = {**keywords, "task": "classification"}
        if keywords.get("time") is None and not appends and is_indexed_by_time(x):
            rows = None if "row" in x.columns else "row"
            keywords = {**keywords, "time": f"index:{index[0].name}" if index else rows}
    if index:
        wanted = _ordering_names(out if appends else keywords.get("like"), keywords)
        index = [level for level in index if level.name in wanted]
    read = source_of(source, keywords, targets, index)
    with calling(["source", "ingest"], read.keywords, read.files) as call:
        _native.ingest(call, tuple(read.names), os.fsencode(out))
    dataset = Dataset(out)
    warn_left_out(_left_out_columns(dataset, known, keywords))
    return dataset


def ingest(source: Any, out: Path, **keywords: Unpack[Ingesting]) -> Dataset:
    """Writes a dataset to the folder `out`, as `weir ingest` does.

    `source` is a path or a list of them, an array, a DataFrame, an Arrow stream, or `(X, y)`. What
    is in memory is read a piece at a time, and gives what its .npy or CSV file would.
    """
    check_keywords(keywords, Ingesting.__annotations__)
    return ingest_as(source, out, keywords)
