"""Folders as dictionaries, and what of them two runs of one command must have in common."""

import csv
import json
import os
import re
import shutil
from functools import lru_cache

from store.plain_reader import seal_of
from xxhash import xxh3_64_intdigest

MEASURED = re.compile(r".*_seconds|.*rss_bytes|plan")


def contents(folder, prefix=""):
    """Each file's bytes, and None for each folder."""
    found = {}
    for entry in os.scandir(folder):
        if entry.is_dir():
            found[prefix + entry.name] = None
            found |= contents(entry.path, f"{prefix}{entry.name}/")
        else:
            with open(entry.path, "rb") as file:
                found[prefix + entry.name] = file.read()
    return found


def restore(folder, wanted, present):
    for name in sorted(present, reverse=True):
        if name not in wanted:
            (shutil.rmtree if present[name] is None else os.unlink)(folder / name)
    for name, content in sorted(wanted.items()):
        if content is None:
            (folder / name).mkdir(exist_ok=True)
        elif present.get(name) != content:
            (folder / name).write_bytes(content)


def within(files, folder):
    start = len(folder) + 1
    return {name[start:]: files[name] for name in files if name.startswith(f"{folder}/")}


def steady_json(text):
    def steady(pairs):
        return {key: value for key, value in pairs if not MEASURED.fullmatch(key)}

    return json.loads(text, object_pairs_hook=steady)


def steady_tensors(content):
    length = int.from_bytes(content[:8], "little")
    header = json.loads(content[8 : 8 + length])
    seal = header["__metadata__"].pop("checksum").encode()
    assert int(seal, 16) == xxh3_64_intdigest(content.replace(seal, b"0" * 16, 1))
    notes = steady_json(header["__metadata__"].pop("weir", "{}"))
    return header, notes, content[8 + length :]


def steady_table(content):
    heading, *lines = content.splitlines(keepends=True)
    for line in lines if heading.startswith(b"epoch,") else []:
        cells, _, checksum = line.rpartition(b",")
        assert int(checksum) == xxh3_64_intdigest(cells, xxh3_64_intdigest(heading)) % 2**32
    return [
        {key: cell for key, cell in row.items() if key != "checksum" and not MEASURED.match(key)}
        for row in csv.DictReader(content.decode().splitlines())
    ]


@lru_cache(maxsize=256)
def steady_file(name, content):
    """Checks the file's seals, and leaves out its times and memory."""
    if name.endswith(".json"):
        assert content[:33] == seal_of(content[33:]), name
        return steady_json(b"{" + content[33:])
    if name.endswith(".safetensors"):
        return steady_tensors(content)
    return steady_table(content) if name.endswith(".csv") else content


def steady(files):
    return {name: content and steady_file(name, content) for name, content in files.items()}


def steady_output(text):
    if text.startswith("{"):
        return steady_json(text)
    return re.sub(r"[\d.,]+ (.?s|MiB|bytes)\b", "", text).split()
