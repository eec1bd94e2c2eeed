"""The `weir` command of a pip install. It stands outside the package, so as not to import NumPy.

It hands over to the compiled program, unless a source is Parquet or Feather. Those are read by
pyarrow, so the same command then runs inside this process.
"""

import os
import signal
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from itertools import islice

_GLANCE_FILES = 32


def _files(path: str) -> Iterator[str]:
    yield path
    for folder, inner, names in os.walk(path, followlinks=True):
        inner[:] = [name for name in inner if not name.startswith(".")]
        yield from (os.path.join(folder, name) for name in names if not name.startswith("."))


def _is_columnar(path: str) -> bool:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        return file.read(4) in (b"PAR1", b"ARRO", b"\xff\xff\xff\xff")


def _needs_pyarrow(arguments: list[str]) -> bool:
    if arguments[:1] not in (["ingest"], ["predict"], ["eval"]):
        return False
    paths = (word.removeprefix("--labels=") for word in arguments[1:])
    return any(_is_columnar(file) for path in paths for file in islice(_files(path), _GLANCE_FILES))


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and that is inherited.
    if _needs_pyarrow(sys.argv[1:]) and find_spec("pyarrow"):
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # It keeps the least.
        import pyarrow.parquet  # noqa: F401 (Now, so that the budget sees what it takes.)

        from weir import _native

        sys.exit(_native.command(tuple(map(os.fsencode, sys.argv))))
    program = os.path.join(os.path.dirname(__file__), "weir", "bin", "weir")
    os.execv(program, [program, *sys.argv[1:]])
