"""Includes point one way, between the top folders and at every level within them."""

import re
from collections import defaultdict
from os.path import commonpath
from pathlib import PurePath

from conftest import ROOT

SOURCES = ".c", ".h", ".cpp", ".hpp", ".cu", ".cuh"


def table_in_the_manual(heading):
    """Each row's first cell, as a list of the names in backticks, and the same of its last."""
    text = (ROOT / "docs/architecture.md").read_text().split(f"| {heading} |")[1].split("\n\n")[0]
    rows = [line.strip("|").split("|") for line in text.splitlines() if line.startswith("| `")]
    return [(re.findall("`(.+?)`", row[0]), re.findall("`(.+?)`", row[-1])) for row in rows]


def includes_in(folder):
    for file in sorted((ROOT / folder).rglob("*")):
        text = file.read_text() if file.suffix in SOURCES else ""
        for header in re.findall(r'^#include "(.+)"', text, re.MULTILINE):
            yield file.relative_to(ROOT), PurePath(header)


def top_folders():
    rows = table_in_the_manual("Folder")
    folders = {names[0].split("/")[0]: uses for names, uses in rows}
    assert {"tools", "api", "ingest", "pipeline", "base"} < set(folders)
    return folders


def test_each_top_folder_includes_only_what_it_uses():
    strays = [
        f"{file} includes {header}"
        for folder, uses in top_folders().items()
        for file, header in includes_in(folder)
        if not {folder, "weir.h", *uses} & {str(header), header.parts[0]}
    ]
    assert not strays


def diverging_children(file, header):
    """The two children of the deepest folder that holds both: `a/b/` or, for b.c and b.h, `a/b`."""
    depth = len(PurePath(commonpath([file, header])).parts)
    return [
        "/".join(path.parts[: depth + 1]) + "/"
        if depth + 1 < len(path.parts)
        else str(path.with_suffix(""))
        for path in (file, header)
    ]


def cycles_through_a_folder(includes):
    """Files of one folder may include each other, but no folder may be reached from itself."""
    uses = defaultdict(set)
    for file, header in includes:
        user, used = diverging_children(file, header)
        if user != used:
            uses[user].add(used)
    for folder in [name for name in uses if name.endswith("/")]:
        routes = {folder: [folder]}
        waiting = [folder]
        for user in waiting:
            if folder in uses.get(user, ()):
                yield " > ".join([*routes[user], folder])
                break
            for used in sorted(uses.get(user, set()) - set(routes)):
                routes[used] = [*routes[user], used]
                waiting.append(used)


def test_no_folder_is_in_a_cycle_at_any_level():
    includes = [pair for folder in top_folders() for pair in includes_in(folder)]
    assert not list(cycles_through_a_folder(includes))


def test_a_cycle_through_a_file_beside_the_folder_is_found():
    pairs = ("a/b/x.c", "a/y.h"), ("a/y.c", "a/z.h"), ("a/z.c", "a/b/w.h"), ("a/z.h", "a/y.h")
    includes = [(PurePath(file), PurePath(header)) for file, header in pairs]
    assert list(cycles_through_a_folder(includes)) == ["a/b/ > a/y > a/z > a/b/"]
    assert not list(cycles_through_a_folder(includes[1:]))


def test_the_pipeline_includes_only_the_layers_below():
    """The manual lists them from the bottom up."""
    rows = table_in_the_manual("In `pipeline/`")
    layers = [re.sub(r"\.c$", "", name) for names, _ in rows for name in names]
    level = {f"pipeline/{name}": index for index, name in enumerate(layers)}
    strays = []
    for file, header in includes_in("pipeline"):
        user, used = diverging_children(file, header)
        crosses = header.parts[0] == "pipeline" and file.parts[1] != header.parts[1]
        if crosses and level[used] > level[user]:
            strays.append(f"{file} includes {header}")
    assert not strays


def test_a_layer_is_named_in_few_files():
    """Batch norm touches the most, so it shows if knowledge of one layer begins to spread."""
    folders = "api", "base", "include", "ingest", "kernels", "pipeline", "python", "store", "tools"
    files = [f for name in folders for f in (ROOT / name).rglob("*") if f.suffix in SOURCES]
    naming = [f.name for f in files if re.search("batch.?norm", f.read_text(), re.IGNORECASE)]
    assert 0 < len(naming) <= 12, naming
