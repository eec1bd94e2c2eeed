"""A temporary folder for whatever a training is given in memory, since the library takes paths."""

from __future__ import annotations

import os
import pathlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from weir._call import keywords_of
from weir._dataset import Dataset, ingest_as
from weir._hub import download, is_hub_name
from weir._keywords import Limits, Parsing
from weir._run import Run
from weir._sources import BESIDE_ROWS, is_path, with_named_columns
from weir._temporary import temporary_folder


class Workspace(NamedTuple):
    folder: pathlib.Path
    dataset: bytes
    keywords: dict[str, Any]  # Less those of ingesting, and with paths for what was in memory.


def _names(dataset: Any, role: str) -> list[str]:
    columns = Dataset(dataset).summary.get("columns") or []
    return [column["name"] for column in columns if column["role"] == role]


@contextmanager
def workspace(dataset: Any, given: Mapping[str, Any]) -> Iterator[Workspace]:
    of_ingesting = {*keywords_of("source", "ingest"), *BESIDE_ROWS} - {"overwrite"}
    keywords = {name: value for name, value in given.items() if name not in of_ingesting}
    ingesting = {
        name: value for name, value in given.items() if name in of_ingesting and value is not None
    }
    running = {name: given.get(name) for name in Limits.__annotations__}
    with ExitStack() as stack:
        folder = stack.enter_context(temporary_folder())
        if not is_path(dataset):
            dataset = ingest_as(dataset, folder / "X", ingesting | running)
        elif ingesting:
            raise TypeError(f"{next(iter(ingesting))}= is for weir.ingest, which makes a dataset")
        held_out = keywords.get("val_data")
        if held_out is not None and not is_path(held_out):
            parsing = {name: ingesting.get(name) for name in Parsing.__annotations__}
            own = dict.fromkeys(("labels", "masks", "weight", "sample_weight"))
            like = {**parsing, **running, **own, "like": dataset}
            if Dataset(dataset).summary["kind"] == "table":
                held_out = with_named_columns(held_out, _names(dataset, "feature"))
            keywords["val_data"] = ingest_as(
                held_out, folder / "val_data", like, _names(dataset, "target")
            )
        if isinstance(keywords.get("init"), Run):
            keywords["init"] = stack.enter_context(keywords["init"]._folder())
        elif is_hub_name(keywords.get("init")):
            keywords["init"] = download(keywords["init"])
        yield Workspace(folder, os.fsencode(dataset), keywords)
