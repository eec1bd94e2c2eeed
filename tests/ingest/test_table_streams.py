"""Tables of many blocks: their seams, late surprises, threads, pipes and memory."""

import csv
import gzip
import io
import random
import re
from pathlib import Path

import numpy as np
import pytest

MIB = 1 << 20


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"], ids=repr)
def test_quoted_line_endings_across_blocks(ingest, ending):
    draw = random.Random(0)
    words = [
        "".join(["<", *draw.choices('ab,"\n\r', k=draw.randrange(200)), ">"]) for _ in range(900)
    ]
    rows = [(i, draw.choice(words[: i // 15 + 1])) for i in range(15_000)]
    text = io.StringIO()
    csv.writer(text, lineterminator=ending, quoting=csv.QUOTE_NONNUMERIC).writerows(
        [("n", "w"), *rows]
    )
    source = ingest.file(text.getvalue())
    one, many = (ingest(source, "--threads", n, "--shard-size", "64K") for n in (1, 5))
    assert list(zip(*one.columns().values(), strict=True)) == rows
    assert one.schema["features"][1]["categories"] == list(dict.fromkeys(row[1] for row in rows))
    assert len(one.manifest["shards"]) > 1 and one.files() == many.files()

    line = len(text.getvalue().encode().splitlines()) + 1
    assert f"line {line}, column 1" in ingest.fails(text.getvalue() + "oops,x", "--threads", 3)


@pytest.mark.parametrize("packing", [bytes, gzip.compress])
@pytest.mark.parametrize("piped", [False, True])
def test_late_rows_change_a_column(ingest, packing, piped):
    early = ["1.500;07;;0"] * 40_000
    late = [f"2,5;{word};8;2" for word in ("x", "y")] * 5_000
    content = packing("\n".join(["amount;code;sparse;y", *early, *late]).encode())
    source, stdin = (Path("-"), content) if piped else (content, None)
    stored = ingest(source, "--target", "y", stdin=stdin)
    assert stored.columns() == {
        "amount": [1500] * 40_000 + [2.5] * 10_000,
        "code": ["07"] * 40_000 + ["x", "y"] * 5_000,
        "sparse": [None] * 40_000 + [8] * 10_000,
        "y": ["0"] * 40_000 + ["2"] * 10_000,
    }


def test_characters_that_straddle_blocks(ingest):
    names = [f"都道府県{'名' * (i % 7)}" for i in range(60_000)]
    content = "\n".join(["名前", *names, ""]).encode("cp932")
    assert ingest(content, "--encoding", "cp932").columns() == {"名前": names}
    assert "line 60002: not cp932" in ingest.fails(content + b"\x82\n", "--encoding", "cp932")


def test_rows_longer_than_a_block(ingest):
    essay = '"' + "word,\n" * 200_000 + '"'
    stored = ingest(f"n,text\n1,short\n2,{essay}\n3,{essay}\n4,short\n")
    assert stored.columns() == {"n": [1, 2, 3, 4]}
    assert "line 3: the row is longer" in ingest.fails('n,text\n1,a\n2,"' + "b\n" * (9 * MIB))


def test_a_wide_table(ingest):
    values = np.arange(3 * 30_000).reshape(3, -1) + 0.25
    rows = [[f"gene{i}" for i in range(30_000)], *values.tolist()]
    stored = ingest("\n".join(",".join(map(str, row)) for row in rows))
    np.testing.assert_array_equal(stored.array("x"), values)


def test_damaged_tables_never_crash(ingest):
    draw = random.Random(1)
    sound = (
        b'id,when,"price",tag,y\n' + b'1,31/01/2024 10:00,"$1,200.5",a,0\r\n2,,3e2,"b""",1\n' * 3
    )
    pieces = [
        b'"',
        b",",
        b";",
        b"\n",
        b"\r",
        b" ",
        b"\xff",
        b"-",
        b"%",
        b"e",
        b".",
        b"9" * 500,
        b"",
    ]
    outcomes = set()
    for _ in range(60):
        content = bytearray(sound)
        for _ in range(draw.randint(1, 4)):
            at = draw.randrange(len(content))
            content[at : at + draw.randrange(4)] = draw.choice(pieces)
        flags = draw.choice([[], ["--skip-bad"], ["--no-header"], ["--target", "5", "--skip-bad"]])
        outcomes.add(ingest.outcome(bytes(content), *flags))
    assert outcomes == {0, 1}


@pytest.mark.parametrize("zeros", [1, 70_000])
def test_zeros_after_a_gzip_file_are_padding(ingest, zeros):
    content = gzip.compress(b"a,y\n1,2\n3,4.5\n") + bytes(zeros)
    assert ingest(content, "--target", "y").columns() == {"a": [1, 3], "y": [2, 4.5]}
    assert "damaged gzip" in ingest.fails(content + b"more", "--target", "y")


def repeated_table(path, total_bytes):
    """A small gzip file that inflates to at least `total_bytes`; returns its number of rows."""
    rows = np.random.default_rng(0).normal(size=(50, 20))
    text = "".join(",".join(f"{v:.17g}" for v in row) + ",some words\n" for row in rows) * 400
    streams = -(-total_bytes // len(text))
    header = ",".join(f"c{i}" for i in range(21)) + "\n"
    path.write_bytes(gzip.compress(header.encode()) + gzip.compress(text.encode()) * streams)
    return streams * 400 * len(rows)


@pytest.mark.memory
def test_two_gigabytes_take_little_memory(weir):
    rows = repeated_table(weir.folder / "big.gz", 2 * 10**9)
    peak_bytes, summary = weir.peak_bytes("ingest", "big.gz", "-o", "big", "--threads", 16)
    assert summary["rows"] == rows
    assert peak_bytes < 128 * MIB


@pytest.mark.memory
def test_the_budget_that_a_refusal_names_is_kept(weir):
    rows = repeated_table(weir.folder / "big.gz", 10**8)
    command = ["ingest", "big.gz", "-o", "big", "--threads", 64]
    advice = re.search(r"--mem (\d+)M", weir.fails(*command, "--mem", "4M", code=3))
    for budget_mib in (int(advice[1]), int(advice[1]) + 30):
        peak_bytes, summary = weir.peak_bytes(*command, "--mem", f"{budget_mib}M", "--overwrite")
        assert summary["rows"] == rows
        assert peak_bytes <= budget_mib * MIB


@pytest.mark.memory
def test_categories_count_against_the_budget(weir):
    (weir.folder / "a.csv").write_text(
        "a,b\n" + "".join(f"x{i},y{i}\n" for i in range(10_000, 75_000))
    )
    command = ["ingest", "a.csv", "-o", "d", "--categorical", "a,b"]
    advice = re.search(r"categories.*--mem (\d+)M", weir.fails(*command, "--mem", "64M", code=3))
    peak_bytes, _ = weir.peak_bytes(*command, "--mem", f"{advice[1]}M")
    assert peak_bytes <= int(advice[1]) * MIB
