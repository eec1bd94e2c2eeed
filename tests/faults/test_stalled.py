"""Each command stands still at a call that would change the disk, until its lease has lapsed and a
successor has been at work. When it goes on, it must change nothing that the successor left."""

import os
import re
import time

import pytest
from faults import sources
from faults.faulty import Faulty, spread
from faults.folders import contents, restore, steady
from faults.jobs import DATA, JOBS, SWEEP, TRAIN, Job

STALLED = JOBS | {
    "part": Job(f"{SWEEP} --trials 2 --part 1/2", (DATA, f"{SWEEP} --trials 2 --part 0/2")),
    "stage": Job(f"train {TRAIN} --epochs 1 --stage node", (DATA,)),
}


def let_leases_lapse(folder):
    claims = list(folder.rglob("*@*"))
    for claim in claims:
        os.utime(claim, (time.time() - 120,) * 2)
    return claims


def without_leases(files):
    return {name: files[name] for name in files if not re.search(r"\.(lease|turn)\b", name)}


class Takeover:
    def __init__(self, servers, folder, job):
        self.folder, self.job = folder, job
        self.stale, self.successor = (Faulty(s, folder, job.lacks_exchange) for s in servers)
        job.write_sources(folder)
        for server in servers:
            (server.room / "stdin").write_bytes(sources.table(40))
        for command in job.before:
            self.stale.succeeds(command)
        self.start = contents(folder)
        self.calls = len(self.stale.succeeds(job.command, "stall", 0).log.split())
        self.end = steady(contents(folder))

    def check(self, stalled_at, killed_at):
        """Whether a lease was lost at that call. The successor finishes if `killed_at` is 0."""
        seen = []

        def take_over():
            if claims := let_leases_lapse(self.folder):
                seen.append(without_leases(contents(self.folder)))
                fault = ("kill", killed_at) if killed_at else ()
                seen.append(self.successor(self.job.command, *fault))
                seen.append(without_leases(contents(self.folder)))
                if all(claim.exists() for claim in claims):  # The successor had no need of them.
                    seen.clear()

        restore(self.folder, self.start, contents(self.folder))
        outcome = self.stale(self.job.command, "stall", stalled_at, take_over)
        if not seen:
            return False
        found, successor, left = seen
        assert successor.code == 0 or (killed_at and successor.code < 0), successor
        assert outcome.code == 0 or "another process took over" in outcome.stderr, outcome
        now = without_leases(contents(self.folder))
        assert now.keys() == left.keys(), outcome
        # A successor that died early has not yet replaced the file that the other has open.
        written = [name for name in left if not killed_at or left[name] != found.get(name)]
        assert [name for name in written if now[name] != left[name]] == [], outcome
        self.successor.succeeds(self.job.command)
        assert steady(contents(self.folder)) == self.end, outcome
        return True


@pytest.mark.parametrize("name", STALLED)
def test_a_holder_that_lost_its_lease_reaches_nothing(server, second_server, tmp_path, name):
    takeover = Takeover((server, second_server), tmp_path, STALLED[name])
    # A job that loses its turn to stage waits for another, and then rightly does what is left.
    deaths = [0] if name == "stage" else [0, takeover.calls * 2 // 3]
    numbers = spread(range(1, takeover.calls + 1), 8)
    assert any([takeover.check(number, death) for number in numbers for death in deaths])
