"""CPU time and peak memory at one size and at ten times that size, as a Markdown table.

python3 bench/growth.py build/release/bin/weir [CASE...]
"""

import random
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

Commands = dict[str, list[str]]


def write_table(path: Path, names: list[str], rows: int, seed: int = 0) -> None:
    draw = random.Random(seed)
    block = [",".join(f"{draw.random():.4f}" for _ in names) + "\n" for _ in range(min(rows, 997))]
    with path.open("w") as file:
        file.write(",".join(names) + "\n")
        file.writelines(block[row % len(block)] for row in range(rows))


def headings(count: int) -> list[str]:
    return ["y", *(f"c{number}" for number in range(1, count))]


def pipeline(sources: Iterable[str], *flags: str, predicted: str = "data") -> Commands:
    training = "--model", "dense:8,relu,dense", "--epochs", "1", "--window", "4M"
    return {
        "ingest": ["ingest", *sources, *flags, "-o", "data"],
        "inspect": ["inspect", "data", "--verify"],
        "train": ["train", "data", *training, "-o", "run"],
        "predict": ["predict", "run", predicted],
    }


def rows(folder: Path, count: int) -> Commands:
    write_table(folder / "a.csv", headings(10), count)
    return pipeline(["a.csv"], "--target", "y", predicted="a.csv")


def columns(folder: Path, count: int) -> Commands:
    names = headings(count)
    write_table(folder / "a.csv", names, 20)
    write_table(folder / "reversed.csv", names[::-1], 20)
    write_table(folder / "capitals.csv", [name.upper() for name in names], 20)
    write_table(folder / "wider.csv", [*names, *(f"new {name}" for name in names)], 10)
    return pipeline(["a.csv"], "--target", "y", predicted="a.csv") | {
        "ingest, reversed": ["ingest", "reversed.csv", "--target", "y", "-o", "reversed"],
        "predict, reversed": ["predict", "run", "reversed"],
        "predict, in capitals": ["predict", "run", "capitals.csv"],
        "append, with new columns": ["ingest", "wider.csv", "--append", "-o", "data"],
    }


def tables(folder: Path, count: int) -> Commands:
    files = [f"{number}.csv" for number in range(2 * count)]
    for seed, name in enumerate(files):
        write_table(folder / name, headings(4), 10, seed)
    append = ["ingest", *files[count:], "--append", "-o", "data"]
    return pipeline(files[:count], "--target", "y") | {"append": append}


def arrays(folder: Path, count: int) -> Commands:
    files = [f"{number}.idx" for number in range(count)]
    for name in files:
        (folder / name).write_bytes(struct.pack(">HBB3I", 0, 8, 3, 2, 4, 4) + random.randbytes(32))
    labels = struct.pack(">HBBI", 0, 8, 1, 2 * count) + b"\0\1" * count
    (folder / "labels").write_bytes(labels)
    return pipeline(files, "--labels", "labels")


def write_images(folder: Path, count: int, classes: int) -> None:
    header = b"BM" + struct.pack("<6I2H6I", 102, 0, 54, 40, 4, 4, 1, 24, *[0] * 6)
    for number in range(count):
        path = folder / f"images/{number % classes}/{number}.bmp"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(header + random.randbytes(48))


def images(folder: Path, count: int) -> Commands:
    write_images(folder, count, 10)
    labels = "".join(f"{number}.bmp,{number % 7}\n" for number in range(count))
    (folder / "labels.csv").write_text("file,label\n" + labels)
    labelled = ["ingest", "images", "--labels", "labels.csv", "-o", "labelled"]
    return pipeline(["images"], predicted="images") | {"ingest, with --labels": labelled}


def folders(folder: Path, count: int) -> Commands:
    write_images(folder, count, count)
    return {name: pipeline(["images"])[name] for name in ("ingest", "inspect")}


def categories(folder: Path, count: int) -> Commands:
    (folder / "a.csv").write_text("y,c\n" + "".join(f"{n}.5,w{n}\n" for n in range(count)))
    commands = pipeline(["a.csv"], "--target", "y", "--categorical", "c")
    return {name: commands[name] for name in ("ingest", "inspect")}


def shards(folder: Path, count: int) -> Commands:
    header = struct.pack(">HBB3I", 0, 8, 3, count, 128, 128)
    (folder / "a.idx").write_bytes(header + random.randbytes(128 * 128 * count))
    (folder / "labels").write_bytes(struct.pack(">HBBI", 0, 8, 1, count) + b"\0\1" * (count // 2))
    return pipeline(["a.idx"], "--labels", "labels", "--shard-size", "64K")


def small_dataset(folder: Path) -> Commands:
    write_table(folder / "a.csv", headings(4), 200)
    return {"": ["ingest", "a.csv", "--target", "y", "-o", "data"]}


def layers(folder: Path, count: int) -> Commands:
    model = "dense:8,tanh," * (count // 2 - 1) + "dense"
    return small_dataset(folder) | {
        "train": ["train", "data", "--model", model, "--epochs", "1", "-o", "run"],
        "predict": ["predict", "run", "data"],
    }


def trials(folder: Path, count: int) -> Commands:
    sweep = ["sweep", "data", "--model", "dense", "--epochs", "1", "--vary", "lr=log:1e-4:1e-2"]
    return small_dataset(folder) | {
        "sweep": [*sweep, "--trials", str(count), "-o", "study"],
        "report": ["report", "study"],
    }


CASES: dict[Callable[[Path, int], Commands], int] = {
    rows: 400_000,
    columns: 10_000,
    tables: 1_000,
    arrays: 1_000,
    images: 3_000,
    folders: 1_000,
    categories: 6_000,
    shards: 500,
    layers: 100,
    trials: 300,
}


def measure(
    program: Path, case: Callable[[Path, int], Commands], count: int
) -> dict[str, tuple[float, float]]:
    """Seconds and MiB for each command that has a name."""
    figures = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for label, words in case(folder, count).items():
            threads = [] if words[0] == "report" else ["--threads", "1"]
            command = ["time", "-f", "%U %S %M", "-o", "used", str(program), *words, "-q", *threads]
            subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, check=True)
            user, system, peak_kib = map(float, (folder / "used").read_text().split())
            if label:
                figures[label] = user + system, peak_kib / 1024
    return figures


def main() -> None:
    program, wanted = Path(sys.argv[1]).resolve(), sys.argv[2:]
    print("| Ten times the | Command | CPU seconds | Peak MiB |\n|---|---|---|---|")
    for case, count in CASES.items():
        if wanted and case.__name__ not in wanted:
            continue
        small, large = (measure(program, case, size) for size in (count, 10 * count))
        for label, (seconds, mib) in small.items():
            print(
                f"| {case.__name__}, from {count:,} | {label} | {seconds:.2f} to "
                f"{large[label][0]:.2f} | {mib:.0f} to {large[label][1]:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
