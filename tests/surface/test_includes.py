"""Includes point the way that the first table of docs/architecture.md says."""

import re

from conftest import ROOT

SOURCES = ".c", ".h", ".cpp", ".hpp", ".cu", ".cuh"


def test_a_layer_is_named_in_few_files():
    """Batch norm touches the most, so it shows if knowledge of one layer begins to spread."""
    folders = "api", "base", "include", "ingest", "kernels", "pipeline", "python", "store", "tools"
    files = [f for name in folders for f in (ROOT / name).rglob("*") if f.suffix in SOURCES]
    naming = [f.name for f in files if re.search("batch.?norm", f.read_text(), re.IGNORECASE)]
    assert 0 < len(naming) <= 12, naming


def test_each_folder_includes_only_what_it_uses():
    table = (ROOT / "docs/architecture.md").read_text().split("| Folder |")[1].split("\n\n")[0]
    rows = re.findall(r"^\| `(\w+)/.*\|(.*)\|$", table, re.MULTILINE)
    assert {"tools", "api", "base"} < {folder for folder, _ in rows}
    strays = []
    for folder, uses in rows:
        allowed = {folder, "weir.h", *re.findall(r"`(.+?)`", uses)}
        for file in (ROOT / folder).rglob("*"):
            text = file.read_text() if file.suffix in SOURCES else ""
            for header in re.findall(r'^#include "(.+)"', text, re.MULTILINE):
                if not allowed & {header, header.split("/")[0]}:
                    strays.append(f"{file.relative_to(ROOT)} includes {header}")
    assert not strays
