"""A real shortage of memory, as `ulimit -v` makes one, and as some schedulers set it."""

import bisect
import re
import shutil
import subprocess

import pytest
from faults import sources
from faults.faulty import MEMORY, spread
from faults.folders import contents

STEP_BYTES = 128 << 10


@pytest.mark.memory
def test_ingest_fails_cleanly_just_below_the_least_limit_that_works(weir):
    """The last to need memory is HDF5, which would crash."""
    sources.write_tables(weir.folder)
    before = contents(weir.folder)
    command = weir.command("ingest", "a.csv", "--target", "kind", "--threads", 1, "-o", "out")

    def run(steps):
        shutil.rmtree(weir.folder / "out", ignore_errors=True)
        limited = ["prlimit", f"--as={steps * STEP_BYTES}", "--core=0", *command]
        return subprocess.run(limited, cwd=weir.folder, capture_output=True, text=True, check=False)

    least = bisect.bisect(range(1 << 13), False, key=lambda steps: run(steps).returncode == 0)
    assert run(least + 1).returncode == 0
    for steps in spread(range(least - 24, least - 1), 12):
        done = run(steps)
        assert done.returncode == 3 and re.search(MEMORY, done.stderr), done.stderr
        assert contents(weir.folder) == before
