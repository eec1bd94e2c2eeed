"""Ingests with the real command, and reads the result with h5py alone."""

import itertools
import json
import subprocess
from pathlib import Path

import h5py
import hdf5plugin  # noqa: F401
import numpy as np
import pytest


class Stored:
    def __init__(self, folder, notices):
        self.folder, self.notices = folder, notices
        self.manifest = json.loads((folder / "manifest.json").read_text())
        self.schema = self.manifest["schema"]
        self.features = [column["name"] for column in self.schema["features"]]
        self.left_out = {entry["name"]: entry["reason"] for entry in self.manifest["left_out"]}

    def array(self, name):
        parts = []
        for shard in self.manifest["shards"]:
            with h5py.File(self.folder / shard["file"]) as file:
                parts.append(file[name][:])
        return np.concatenate(parts)

    def columns(self):
        """Each column by name: a list of floats or of categories' names, with None if missing."""
        found = {}
        for key, array in (("features", "x"), ("targets", "y")):
            if self.schema[key]:
                values = self.array(array).reshape(self.manifest["rows"], -1)
                for column, cells in zip(self.schema[key], values.T.tolist(), strict=True):
                    names = column.get("categories")
                    found[column["name"]] = [
                        None if cell != cell else names[int(cell)] if names else cell
                        for cell in cells
                    ]
        return found

    def classes(self):
        return [self.schema["targets"][0]["categories"][code] for code in self.array("y")]

    def assert_same_as(self, other):
        """In all but the division into shards and the record of the sources."""
        assert self.schema | {"reading": None} == other.schema | {"reading": None}
        for name in "xy" if self.schema["targets"] else "x":
            np.testing.assert_array_equal(self.array(name), other.array(name), strict=True)
        for key, values in other.manifest["statistics"].items():
            assert self.manifest["statistics"][key] == pytest.approx(values, rel=1e-9)

    def files(self):
        return {path.name: path.read_bytes() for path in self.folder.iterdir()}


class Ingest:
    """A source is a path, or the text or bytes of a file; a list gives several."""

    def __init__(self, weir):
        self.weir, self.numbers = weir, itertools.count()

    def file(self, content):
        if isinstance(content, Path):
            return content
        path = self.weir.folder / f"source{next(self.numbers)}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def run(self, source, flags, output=None, **keywords):
        sources = source if isinstance(source, list) else [source]
        output = output or self.weir.folder / f"dataset{next(self.numbers)}"
        done = self.weir("ingest", *map(self.file, sources), "-o", output, *flags, **keywords)
        return output, done.stderr

    def __call__(self, source, *flags, **keywords):
        return Stored(*self.run(source, flags, **keywords))

    def append(self, stored, source, *flags, **keywords):
        return self(source, "--append", *flags, output=stored.folder, **keywords)

    def fails(self, source, *flags, code=1, **keywords):
        """The message, once it is clear that nothing was left behind."""
        output, message = self.run(source, flags, code=code, **keywords)
        assert not list(output.parent.glob(f"{output.name}*"))
        return message

    def outcome(self, content, *flags):
        """The exit code of an ingest that may succeed or fail, but not crash."""
        command = self.weir.command("ingest", self.file(content), "-o", "d", "--overwrite", *flags)
        done = subprocess.run(command, cwd=self.weir.folder, capture_output=True, check=False)
        assert b"Sanitizer" not in done.stderr and b"runtime error" not in done.stderr, content
        assert done.returncode in (0, 1), content
        return done.returncode


@pytest.fixture
def ingest(weir):
    return Ingest(weir)
