"""Whatever befalls a stored file, each command that reads it names it or gives the right answer."""

import shutil
import subprocess
from collections import Counter
from dataclasses import dataclass

import pytest
from conftest import THOROUGH
from faults import sources
from faults.faulty import spread
from faults.folders import contents, restore, steady, steady_output

CPU = "--device cpu --threads 1"
INGEST = "ingest a.csv --target kind --threads 1 -o"
TRAIN = f"data --model dense:2,relu,dense {CPU}"
SWEEP = f"sweep {TRAIN} --epochs 2 --vary lr=log:1e-3:1e-1"
ESSENTIAL = (".json", ".h5", "model.safetensors")


@dataclass
class Subject:
    made_by: str  # It writes the folder `out`.
    readers: tuple


SUBJECTS = {
    "dataset": Subject(
        f"{INGEST} out",
        (
            "inspect out --head 3 --threads 1 --json",
            f"train out --model dense --epochs 1 {CPU} -o run --json",
        ),
    ),
    "run": Subject(
        f"train {TRAIN} --epochs 2 -o out",
        (
            f"predict out data --proba {CPU}",
            "report out -o page.html",
            f"train {TRAIN} --epochs 3 -o out --json",
        ),
    ),
    "study": Subject(
        f"{SWEEP} --trials 2 --folds 2 -o out",
        (
            f"predict out data --proba {CPU}",
            "report out -o page.html",
            f"{SWEEP} --trials 2 --folds 2 --epochs 3 -o out --json",
        ),
    ),
}


class Bench:
    def __init__(self, faulty, subject):
        self.weir, self.subject, self.tally = faulty, subject, Counter()
        self.folder = self.weir.folder
        sources.write_tables(self.folder)
        for command in [f"{INGEST} data", subject.made_by]:
            self.weir.succeeds(command)
        self.intact = contents(self.folder)
        self.files = [
            name for name in sorted(self.intact) if name[:4] == "out/" and self.intact[name]
        ]
        self.expected = {}
        for reader in subject.readers:
            self.lay_out(self.intact)
            printed = steady_output(self.weir.succeeds(reader).stdout)
            self.expected[reader] = printed, steady(contents(self.folder))

    def lay_out(self, files):
        restore(self.folder, files, contents(self.folder))

    def check(self, name, files, what, readers, may_differ=()):
        """`files` is the whole folder, in which `name` is damaged. Returns those that noticed."""
        noticed = []
        for reader in readers:
            self.lay_out(files)
            outcome = self.weir(reader)
            context = f"{name}, {what}: {reader}: {outcome}"
            self.tally["harmless" if outcome.code == 0 else "named"] += 1
            if name in outcome.stderr:
                noticed.append(reader)
            if outcome.code != 0:
                assert outcome.code == 1 and name in outcome.stderr.splitlines()[-1], context
                continue
            printed, written = self.expected[reader]
            left = contents(self.folder)
            fresh = {key: left[key] for key in left if left[key] != files.get(key)}
            for key in [key for key in fresh if key.endswith(may_differ)]:
                del fresh[key]
            assert steady_output(outcome.stdout) == printed, context
            assert steady(fresh).items() <= written.items(), context
        return noticed

    def readers_of(self, name):
        """The others are right even with every bit of the file flipped, so they never read it."""
        inverted = bytes(byte ^ 0xFF for byte in self.intact[name])
        readers = self.check(name, self.intact | {name: inverted}, "inverted", self.subject.readers)
        assert readers or not name.endswith(ESSENTIAL), f"no command notices damage to {name}"
        return readers


def flipped(content, bit):
    changed = bytearray(content)
    changed[bit // 8] ^= 1 << bit % 8
    return bytes(changed)


def bits_of(content):
    """Every bit of the seal's own bytes, and one of each other byte."""
    seal = range(8 * min(64, len(content)))
    return [*seal, *(8 * at + at % 8 for at in range(64, len(content)))]


@pytest.mark.parametrize("subject", SUBJECTS)
def test_a_flipped_bit(faulty, subject, record_property):
    bench = Bench(faulty, SUBJECTS[subject])
    for name in bench.files:
        content, readers = bench.intact[name], bench.readers_of(name)
        for bit in spread(bits_of(content), 5) if readers else []:
            bench.check(name, bench.intact | {name: flipped(content, bit)}, f"bit {bit}", readers)
            bench.tally["bits"] += 1
    record_property("outcomes", dict(bench.tally))
    assert bench.tally["bits"] >= 10


@pytest.mark.parametrize("subject", SUBJECTS)
def test_a_truncated_file(faulty, subject, record_property):
    """A history that is cut at the end of a line only has a shorter curve."""
    bench = Bench(faulty, SUBJECTS[subject])
    for name in bench.files:
        content, readers = bench.intact[name], bench.readers_of(name)
        for size in {0, len(content) - 1, *range(7, len(content), 61 if THOROUGH else 4001)}:
            shorter = name.endswith(".csv") and content[:size][-1:] in (b"", b"\n")
            files = bench.intact | {name: content[:size]}
            bench.check(name, files, f"{size} bytes", readers, (".csv", ".html") if shorter else ())
            bench.tally["cuts"] += bool(readers)
    record_property("outcomes", dict(bench.tally))
    assert bench.tally["cuts"] >= 6


@pytest.mark.parametrize("subject", SUBJECTS)
def test_overwrite_mends_any_damage_as_the_messages_promise(faulty, subject):
    bench = Bench(faulty, SUBJECTS[subject])
    for name in [name for name in bench.files if name.count("/") == 1]:
        for bit in spread(range(0, 8 * 34, 3), 4):
            bench.lay_out(bench.intact | {name: flipped(bench.intact[name], bit)})
            bench.weir.succeeds(f"{bench.subject.made_by} --overwrite")
            assert steady(contents(bench.folder)) == steady(bench.intact), (name, bit)


READERS = [
    "inspect out --verify --threads 2",
    f"train out --model dense --epochs 1 {CPU} -o again",
    f"train out --model dense --epochs 1 {CPU} --window 128K -o again",
    f"sweep out --model dense --epochs 1 --vary lr=0.1,0.2 {CPU} -o study",
    f"predict run out {CPU} -o predicted.csv",
    f"eval run out {CPU}",
]


@pytest.fixture
def shards(faulty):
    """A dataset of three shards whose pieces are mapped, and a run to predict with."""
    sources.write_arrays(faulty.folder)
    faulty.succeeds("ingest x.npz --shard-size 1K -o out")
    faulty.succeeds(f"train out --model dense --epochs 1 {CPU} -o run")
    return faulty


@pytest.mark.parametrize("reader", READERS)
def test_a_shard_that_is_truncated_while_it_is_mapped(shards, reader, record_property):
    intact = contents(shards.folder)
    mappings = len(shards.succeeds(reader, "cut", 0).log.split())
    assert mappings >= 3
    for number in spread(range(1, mappings + 1), 3):
        restore(shards.folder, intact, contents(shards.folder))
        outcome = shards(reader, "cut", number)
        left = contents(shards.folder)
        [name] = [name for name in intact if left[name] != intact[name]]
        assert outcome.code == 1 and f"{name} is damaged: it was truncated" in outcome.stderr
        assert "predicted.csv" not in left and "again" not in left
    record_property("outcomes", {"cuts": mappings})


def remove(first, second):
    second.unlink()


def swap(first, second):
    content = first.read_bytes()
    first.write_bytes(second.read_bytes())
    second.write_bytes(content)
    return [first]


def repack(first, second):
    if not shutil.which("h5repack"):
        pytest.skip("h5repack is not installed")
    subprocess.run(["h5repack", second, "repacked"], cwd=second.parent, check=True)
    (second.parent / "repacked").replace(second)


def repack_to_the_same_size(first, second):
    size = second.stat().st_size
    repack(first, second)
    second.write_bytes(second.read_bytes()[:size].ljust(size, b"\0"))


@pytest.mark.parametrize("mishap", [remove, swap, repack, repack_to_the_same_size])
def test_a_shard_that_is_not_the_one_that_was_written(shards, mishap):
    first, second = (shards.folder / f"out/shard-0000{number}.h5" for number in (0, 1))
    damaged = [second, *(mishap(first, second) or [])]
    for reader in READERS:
        outcome = shards(reader)
        assert outcome.code == 1, f"{reader}: {outcome}"
        assert any(f"out/{path.name} is damaged" in outcome.stderr for path in damaged)
