"""Fixtures for the tests that run the real `weir` command."""

import importlib
import json
import os
import shutil
import signal
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PROGRAM = Path(os.environ.get("WEIR_PROGRAM", ROOT / "build/test/bin/weir"))
DATA = Path(os.environ.get("WEIR_DATA", ROOT.parent / "shared/data"))
SANITIZED = bool(os.environ.get("WEIR_SANITIZED"))
THOROUGH = bool(os.environ.get("WEIR_THOROUGH"))  # Tests take all their cases, at full size.

# A shell's background job ignores Ctrl-C, and so would the programs that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
ALL_PACKAGES = bool(os.environ.get("WEIR_ALL_PACKAGES"))  # A missing one fails, and does not skip.
READS_ARCHIVES = (PROGRAM.parents[1] / "lib/weir_libarchive.so").exists()
OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",  # Containers forbid it.
    "OMPI_MCA_mpi_yield_when_idle": "0",
    "OMPI_MCA_plm_rsh_agent": "false",
}

# The package of the build under test. With xdist, the first process too imports it, to report
# the warnings that a test raised.
PACKAGES = PROGRAM.parents[1] / "python"
sys.path.insert(0, str(PACKAGES))


@dataclass
class Weir:
    """Runs the command in a test's own folder."""

    folder: Path
    launcher: tuple = ()

    def command(self, *args):
        return [str(word) for word in (*self.launcher, PROGRAM, *args)]

    def __call__(self, *args, code=0, stdin=None, env=None):
        done = subprocess.run(
            self.command(*args),
            cwd=self.folder,
            input=stdin or b"",
            env=os.environ | (env or {}),
            capture_output=True,
            timeout=600,
            check=False,
        )
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert "Sanitizer" not in done.stderr and "runtime error:" not in done.stderr, done.stderr
        assert done.returncode in (code if isinstance(code, tuple) else [code]), done.stderr
        return done

    def json(self, *args, **keywords):
        return json.loads(self(*args, "--json", **keywords).stdout)

    def fails(self, *args, code=1, **keywords):
        """The message of a command that must fail."""
        return self(*args, code=code, **keywords).stderr

    def measured(self, *args, **keywords):
        """The peak RSS as the kernel saw it, and the finished command.

        GNU time stands between, because a child's peak includes the parent that forked it.
        """
        timer = "time", "--quiet", "-f", "%M", "-o", "peak-kib"
        done = Weir(self.folder, (*timer, *self.launcher))(*args, **keywords)
        return int((self.folder / "peak-kib").read_text()) * 1024, done

    def peak_bytes(self, *args):
        """The same, with what --json printed."""
        peak_bytes, done = self.measured(*args, "--json")
        return peak_bytes, json.loads(done.stdout)


@pytest.fixture
def weir(tmp_path):
    return Weir(tmp_path)


@pytest.fixture(scope="session")
def data():
    """The folder of real public files, which is not part of the project."""
    if not DATA.is_dir():
        pytest.skip("no folder of real data; set WEIR_DATA")
    return DATA


@pytest.fixture(scope="session")
def keras():
    """On PyTorch, which other tests need anyway, unless KERAS_BACKEND names another back end."""
    os.environ["KERAS_TORCH_DEVICE"] = "cpu"  # A card is for weir.
    pytest.importorskip(os.environ.setdefault("KERAS_BACKEND", "torch"))
    return pytest.importorskip("keras")


@pytest.fixture
def mpirun(weir, monkeypatch):
    """Makes a Weir whose commands run in this many ranks of Open MPI, on this machine alone."""
    if not shutil.which("ompi_info") or not (PROGRAM.parents[1] / "lib/weir_mpi.so").exists():
        pytest.skip("needs Open MPI, and weir built with it")
    for name, value in OPEN_MPI.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")  # MPI's libraries leak.
    return lambda ranks, *flags: Weir(
        weir.folder, ("mpirun", "--oversubscribe", "-n", ranks, *flags)
    )


def pytest_addoption(parser):
    parser.addoption(
        "--most-cases", type=int, metavar="N", help="run N cases of each test, evenly spaced"
    )


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if not (most := config.getoption("most_cases")):
        return
    tests = defaultdict(list)
    for item in items:
        tests[item.path, item.originalname].append(item)
    chosen = {cases[i * len(cases) // most] for cases in tests.values() for i in range(most)}
    config.hook.pytest_deselected(items=[item for item in items if item not in chosen])
    items[:] = [item for item in items if item in chosen]


def pytest_configure():
    if ALL_PACKAGES:
        pytest.importorskip = lambda name, **_: importlib.import_module(name)


def pytest_runtest_setup(item):
    if SANITIZED and item.get_closest_marker("memory"):
        pytest.skip("a sanitizer's own memory and time would be measured")
