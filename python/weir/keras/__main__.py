"""`python -m weir.keras` prints what is supported, as the manual's page."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from weir import _native
from weir.keras import _metrics

_OPENING = """\
# What weir supports of Keras

`python -m weir.keras` prints this page from the importer's own tables. Any other class is
[refused by name](keras.md#what-is-refused), and so is any other argument, unless it is `None` or
`False`. An argument that is shown with values is supported only at those.
"""


def _table(group: Mapping[str, Any]) -> str:
    """Neighbours that differ only in their names share a row."""
    rows: list[tuple[list[str], str, str]] = []
    for entry in group["classes"]:
        arguments = ", ".join(f"`{word}`" for word in entry["arguments"].split())
        limits = entry.get("limits", "")
        if not rows or rows[-1][1:] != (arguments, limits):
            rows.append(([], arguments, limits))
        rows[-1][0].append(f"`{entry['name']}`")
    columns = 3 if any(limits for *_, limits in rows) else 2
    cells = [("Class", "Arguments", "Limits"), ("---",) * 3]
    cells += [(", ".join(names), *rest) for names, *rest in rows]  # type: ignore[misc]
    lines = "".join(f"| {' | '.join(row[:columns])} |\n" for row in cells)
    return f"## {group['title']}\n\n{lines}"


def page() -> str:
    groups = [*json.loads(_native.keras_supported())["groups"], _metrics.supported()]
    return "\n".join([_OPENING, *(_table(group) for group in groups if group["classes"])])


if __name__ == "__main__":
    print(page(), end="")
