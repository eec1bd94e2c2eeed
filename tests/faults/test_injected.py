"""Each command meets each fault at its first call of that kind, then at its second, and so on."""

import re
import signal
import traceback
from collections import Counter

import pytest
from conftest import READS_ARCHIVES, THOROUGH
from faults import sources
from faults.faulty import MEMORY, Faulty, spread
from faults.folders import contents, restore, steady, steady_output, within
from faults.jobs import JOBS

CAUSES = dict.fromkeys(
    ["read", "write", "close", "fsync", "rename", "create", "remove"], "Input/output error"
) | {"full": "No space left on device", "kill": None, "allocate": MEMORY, "starve": MEMORY}
# These may crash when memory is refused to them; docs/faults.md says where.
FRAGILE = {"libhdf", "libjansson"}
SOMETIMES_HARMLESS = {"read", "close", "create"}
HDF5_GIVES_UP = 255  # Its table of handles calls exit(-1).
NOTES = b"the user's own file"


class Bench:
    """A job's folder as it is before the command, and as the command leaves it without a fault."""

    def __init__(self, server, folder, job):
        self.job, self.weir = job, Faulty(server, folder, job.lacks_exchange)
        self.folder = folder
        job.write_sources(self.folder)
        (server.room / "stdin").write_bytes(sources.table(40))
        for command in job.before:
            self.weir.succeeds(command)
        if (self.folder / "out").exists():
            (self.folder / "out/notes.txt").write_bytes(NOTES)
        self.before = contents(self.folder)
        self.printed = steady_output(self.weir.succeeds(job.command).stdout)
        self.after = steady(contents(self.folder))
        self.mended = []

    def run(self, fault, number):
        restore(self.folder, self.before, contents(self.folder))
        return self.weir(self.job.command, fault, number)

    def numbers(self, fault):
        """A quick run takes calls from different places in the code."""
        stacks = self.run(fault, 0).log.split()
        if THOROUGH:
            return range(1, len(stacks) + 1)
        firsts = {stack: number for number, stack in reversed(list(enumerate(stacks, 1)))}
        return spread(sorted(firsts.values()), 10 if fault in ("allocate", "kill") else 3)

    def check_report(self, fault, outcome):
        if fault == "kill":
            assert outcome.code in (0, -signal.SIGKILL)
        elif outcome.code < 0:
            assert CAUSES[fault] == MEMORY and outcome.crashed_in in FRAGILE
            assert outcome.code in (-signal.SIGSEGV, -signal.SIGABRT)
        elif outcome.code == HDF5_GIVES_UP:
            assert (CAUSES[fault] == MEMORY and "libhdf5" in outcome.log) or fault == "starve"
        elif outcome.code > 0:
            assert outcome.code in ((1, 3) if CAUSES[fault] == MEMORY else (1,))
            assert re.search(CAUSES[fault], outcome.stderr.splitlines()[-1])
            assert not re.search("damaged|--overwrite|--skip-bad", outcome.stderr)
        if outcome.code == 0:
            assert steady_output(outcome.stdout) == self.printed

    def check_left(self, left, done):
        """The old result or the new one is there, whole, and all else is untouched."""
        assert all(left.get(name) == self.before[name] for name in self.before if name[:3] != "out")
        assert (NOTES in left.values()) == (NOTES in self.before.values())
        old, new = within(self.before, "out"), within(self.after, "out")
        found = within(left, "out" if "out" in left else "out.partial.old")
        old.pop("notes.txt", None)
        new.pop("notes.txt", None)
        if not done and self.job.grows_in_place:
            self.check_study(found, old, new)
        elif done or not old.items() <= found.items() or (found and not old):
            assert steady({name: found.get(name) for name in new}) == new

    def check_study(self, found, old, new):
        records = [name for name in new if re.fullmatch(r"trials/\d+\.json", name)]
        assert all(found[name] == old[name] for name in records if name in old)
        assert (
            steady({name: found[name] for name in records if name in found}).items() <= new.items()
        )
        best = within(found, "best")
        best.pop(".weir-unsettled", None)
        assert best == within(old, "best") or steady(best) == within(new, "best")

    def check_mending(self, left):
        if left == self.before or (key := fingerprint(left)) in self.mended:
            return
        self.weir.succeeds(self.job.command)
        assert steady(contents(self.folder)) == self.after
        self.mended.append(key)


def fingerprint(files):
    """Folders that differ only in the names of leases and drafts are mended only once."""
    return {re.sub(r"(lease|turn)/.*|\d+\.draft", "", name): files[name] for name in files}


@pytest.fixture(scope="module", params=JOBS)
def bench(request, server, tmp_path_factory):
    if request.param == "archives" and not READS_ARCHIVES:
        pytest.skip("needs libarchive")
    return Bench(server, tmp_path_factory.mktemp("job"), JOBS[request.param])


@pytest.mark.parametrize("fault", CAUSES)
def test_nothing_is_lost_and_the_next_run_works(bench, fault, record_property):
    tally, failures = Counter(), []
    for number in bench.numbers(fault):
        outcome = bench.run(fault, number)
        left = contents(bench.folder)
        try:
            bench.check_report(fault, outcome)
            bench.check_left(left, done=outcome.code == 0)
            bench.check_mending(left)
        except AssertionError:
            failures.append(f"call {number}: {outcome}\n{traceback.format_exc()}")
        tally[outcome.crashed_in or outcome.code] += bool(outcome.log)
    record_property("outcomes", dict(tally))
    if failures:
        pytest.fail("\n".join(failures), pytrace=False)
    assert tally.total() > 0
    # A sample may hold only calls whose failure is harmless, such as claiming a lease, which is
    # tried again.
    assert tally.keys() - {0} or fault == "remove" or (fault in SOMETIMES_HARMLESS and not THOROUGH)
