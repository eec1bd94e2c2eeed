"""Parquet and Feather through the command, which reads them with Apache Arrow's C++ library."""

import gzip
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from conftest import PROGRAM

LIBRARIES = PROGRAM.parents[1] / "lib"
pytestmark = pytest.mark.skipif(
    not (LIBRARIES / "weir_parquet.so").exists(), reason="weir was built without Apache Arrow"
)


def write(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)
    return path


def write_stream(table, path):
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, 900)


@pytest.fixture
def table():
    draw = np.random.default_rng(0)
    rows = 5000
    return pd.DataFrame(
        {
            "at": pd.Timestamp("2024-01-01") + pd.to_timedelta(draw.integers(0, 9e6, rows), "s"),
            "size": np.where(np.arange(rows) % 9, draw.normal(size=rows), np.nan),
            "shade": pd.Categorical(draw.choice(["pale", "dark"], rows)),
            "y": draw.integers(0, 3, rows),
        }
    )


def test_each_format_gives_what_its_csv_does(ingest, table, tmp_path):
    expected = ingest(table.to_csv(index=False), "--target", "y")
    writers = [
        *(lambda t, p, c=c: pq.write_table(t, p, 1300, compression=c) for c in ("snappy", "zstd")),
        lambda t, p: pq.write_table(t, p, flavor="spark"),
        pyarrow.feather.write_feather,
        write_stream,
    ]
    for writer in writers:
        writer(pa.table(table), tmp_path / "table")
        ingest(tmp_path / "table", "--target", "y").assert_same_as(expected)


def test_predict_and_eval(weir, table, tmp_path):
    table.to_csv(tmp_path / "a.csv", index=False)
    table.to_parquet(tmp_path / "a.parquet")
    weir("ingest", "a.parquet", "--target", "y", "-o", "data")
    weir("train", "data", "--model", "dense", "--epochs", 1, "-o", "run")
    for command, *flags in ("predict", "--keep", "at,size,shade", "--proba"), ("eval", "--json"):
        text, typed = (weir(command, "run", name, *flags).stdout for name in ("a.csv", "a.parquet"))
        assert typed.replace("a.parquet", "a.csv") == text


def test_a_folder_of_partitions(ingest, tmp_path):
    root = tmp_path / "kind=root"
    write(root / "month=10/city=S%C3%A3o%20Paulo/part-0.parquet", a=[4], b=["w"])
    write(root / "month=2/city=__HIVE_DEFAULT_PARTITION__/part-10", b=["z"], a=[3.5])
    write(root / "month=2/city=__HIVE_DEFAULT_PARTITION__/part-2", a=[1, 2], b=[None, None])
    write(root / "month=3/city=Oslo/empty.parquet", a=pa.array([], "i4"), b=[], month=[])
    write(root / "_temporary/0/part-0.parquet", a=[9], b=["x"])
    for name in "_SUCCESS", ".part-0.crc", "README.md":
        (root / name).write_text("no rows")
    stored = ingest(root)
    assert stored.columns() == {
        "a": [1, 2, 3.5, 4],
        "b": [None, None, "z", "w"],
        "month": [2, 2, 2, 10],
        "city": [None, None, None, "São Paulo"],
    }
    assert re.search("passed over 1 file .*README.md", stored.notices)


def test_files_are_mixed_with_text_and_appended(ingest, tmp_path):
    first, second = write(tmp_path / "1.parquet", a=[1.5]), write(tmp_path / "2.parquet", a=[3])
    stored = ingest([first, "a\n2\n"])
    assert ingest.append(stored, second).columns() == {"a": [1.5, 2, 3]}
    assert "nothing was appended" in ingest.append(stored, second).notices


def test_images_take_their_labels_from_it(ingest, tmp_path):
    from PIL import Image

    (tmp_path / "photos").mkdir()
    for number in 7, 8:
        Image.new("L", (4, 4), number).save(tmp_path / f"photos/{number}.png")
    labels = write(tmp_path / "photos/metadata.parquet", id=[8, 7], kind=["dog", "cat"])
    assert ingest(tmp_path / "photos", "--labels", labels).classes() == ["cat", "dog"]


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (
            {"1.parquet": "a", "2.parquet": "ab"},
            "2.parquet has a column 'b' that .*1.parquet lacks",
        ),
        (
            {"1.parquet": "ab", "2.parquet": "a"},
            "1.parquet has a column 'b' that .*2.parquet lacks",
        ),
        ({"1.parquet": "a", "2.parquet": None}, "2.parquet cannot be read"),
        ({"1.parquet": "a", "_delta_log/0.json": None}, "Delta or Hudi table"),
        ({"train-0.parquet": "a", "test/0.parquet": "a"}, "must not be trained on the rows that"),
    ],
)
def test_folders_that_are_not_one_table(ingest, tmp_path, files, words):
    for name, columns in files.items():
        path = write(tmp_path / "parts" / name, **{column: [1] for column in columns or "a"})
        if not columns:
            path.write_text("version https://git-lfs.github.com/spec/v1")
    assert re.search(words, ingest.fails(tmp_path / "parts"))


def test_refusals(ingest, tmp_path):
    path = write(tmp_path / "a.parquet", a=np.arange(500.0))
    whole = path.read_bytes()
    assert "if it is damaged" in ingest.fails(whole[:-9])
    assert "give the file itself" in ingest.fails(gzip.compress(whole))
    assert "--delimiter is for text" in ingest.fails(path, "--delimiter", ";", code=2)
    assert "no rows" in ingest.fails(write(tmp_path / "none.parquet", a=pa.array([], "f8")))
    pq.write_table(pq.read_table(path), path, compression="none", write_page_checksum=True)
    flipped = bytearray(path.read_bytes())
    flipped[999] ^= 1
    assert "checksum" in ingest.fails(bytes(flipped))


def test_without_arrow_it_names_what_to_install(tmp_path):
    (tmp_path / "lib").mkdir()
    for library in LIBRARIES.glob("libweir.so*"):
        shutil.copy(library, tmp_path / "lib")
    command = PROGRAM, "ingest", write(tmp_path / "a.parquet", a=[1]), "-o", tmp_path / "data"
    done = subprocess.run(
        command, env={"LD_LIBRARY_PATH": tmp_path / "lib"}, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert "weir-train[parquet]" in done.stderr and "libparquet" in done.stderr


@pytest.mark.memory
def test_memory_is_level_within_a_row_group_and_under_the_budget(weir, tmp_path):
    peaks = []
    for rows in 300_000, 3_000_000:
        draw = np.random.default_rng(0)
        columns = {name: draw.integers(0, 2**20, rows) + 0.5 for name in "abc"}
        pq.write_table(pa.table(columns), tmp_path / "a.parquet", row_group_size=rows)
        words = "ingest", "a.parquet", "-o", rows, "--threads", 2
        mib = int(re.search(r"--mem (\d+)M or", weir.fails(*words, "--mem", "20M", code=3))[1])
        peaks.append(weir.peak_bytes(*words, "--mem", f"{mib}M")[0])
        assert peaks[-1] <= mib << 20
    assert peaks[1] - peaks[0] < 6 << 20  # The rows take 69 MiB.
