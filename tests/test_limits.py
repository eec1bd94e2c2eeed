"""docs/limits.md: what is just beyond a limit is refused by name in little memory, and memory stays
level below the limits."""

import gzip
import io
import re
import struct

import numpy as np
import pytest
from ingest.pictures import claiming, encode, flat, write

pytestmark = pytest.mark.memory

MIB = 1 << 20
LITTLE_BYTES = 48 * MIB


def assert_refused(weir, words, *args, code=1):
    peak_bytes, done = weir.measured(*args, "-o", "refused", code=code)
    assert words in done.stderr
    assert peak_bytes < LITTLE_BYTES
    assert not list(weir.folder.glob("refused*"))


def put(weir, content, name="source"):
    (weir.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def npy_header(shape, dtype="<f4", fortran_order=False):
    file = io.BytesIO()
    header = {"descr": dtype, "fortran_order": fortran_order, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    return file.getvalue()


@pytest.fixture
def dataset(weir):
    rows = "".join(f"{row}.5,{row % 7}.25\n" for row in range(40))
    weir("ingest", put(weir, "x,y\n" + rows), "--target", "y", "-o", "data")
    return "data"


def test_columns(weir):
    source = put(weir, ("1," * 1_000_000 + "1\n") * 2)
    assert_refused(weir, "1000001 columns, and a table may have 1000000", "ingest", source)


def test_the_length_of_a_row(weir):
    def table(row_bytes):
        return put(weir, gzip.compress(b"a,b\n1,x\n2," + b"x" * (row_bytes - 3) + b"\n3,x\n", 1))

    assert weir.json("ingest", table(16 * MIB - 1), "-o", "data")["rows"] == 3
    words = "line 3: the row is longer than the limit of 16.0 MiB"
    assert_refused(weir, words, "ingest", table(16 * MIB + 1))
    assert_refused(weir, "longer than the limit", "ingest", put(weir, b"x" * (17 * MIB)))


def test_the_length_of_a_category(weir):
    def table(length):
        return put(weir, f"a,b\n1,{'x' * length}\n2,y\n"), "--categorical", "b"

    column = weir.json("ingest", *table(1024), "-o", "data")["columns"][1]
    assert column["categories"] == ["x" * 1024, "y"]
    assert_refused(weir, "one longer than 1024 bytes", "ingest", *table(1025))


def test_categories_in_a_table(weir):
    def table(count):
        return put(weir, "a,b\n" + "".join(f"1,w{code}\n" for code in range(count)))

    summary = weir.json("ingest", table(65_536), "--categorical", "b", "-o", "data")
    assert len(summary["columns"][1]["categories"]) == 65_536
    for flag in ("--categorical", "--target"):
        assert_refused(weir, "more than 65536 distinct", "ingest", table(65_537), flag, "b")


def test_classes_of_an_array(weir):
    np.savez(weir.folder / "a.npz", x=np.zeros(65_537, np.uint8), y=np.arange(65_537))
    assert_refused(weir, "more than 65536 classes", "ingest", "a.npz", "--task", "classification")


@pytest.mark.parametrize(
    ("header", "words"),
    [
        (npy_header((1, 2**27 + 1)), "a row may have 134217728"),
        (npy_header((1, 2**27)), "cut short"),
        (npy_header((10**12, 28, 28)), "cut short"),
        (npy_header((10**6, 200, 200, 3), "<f8", fortran_order=True), "cut short"),
        (npy_header((2, 3, 5000, 5000), "|u1"), "cut short"),
        (npy_header((1,) * 6), "may have 1 to 5"),
        (struct.pack(">HBB3I", 0, 8, 3, 2**32 - 1, 10_000, 10_000), "cut short"),
    ],
    ids=["row", "largest row", "rows", "fortran", "channels first", "dimensions", "idx"],
)
def test_a_tiny_file_that_claims_a_huge_array(weir, header, words):
    assert_refused(weir, words, "ingest", put(weir, header + bytes(64)), "--mem", "64G")


@pytest.mark.parametrize("form", ["PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP"])
def test_a_tiny_file_that_claims_a_huge_image(weir, form):
    """With no --size and no tight budget, which would each hide memory that was set aside."""
    command = "ingest", "source", "--mem", "64G"
    put(weir, claiming(form, 6000))
    assert_refused(weir, "source: it is", *command)
    if form not in ("TIFF", "WEBP"):  # One is still cut short, and one cannot claim so much.
        put(weir, claiming(form, 16_385))
        assert_refused(weir, "65535 a side and 268435456 pixels", *command)


def test_the_depth_of_folders(weir):
    write(weir.folder, {"deep/" * 64 + "a.png": flat(9), "deeper/" * 65 + "a.png": flat(9)})
    assert weir.json("ingest", "deep", "-o", "data")["rows"] == 1
    assert_refused(weir, "nested over 64 deep", "ingest", "deeper")


def test_the_size_of_a_stored_image(weir):
    source = put(weir, encode(flat(9)))
    assert weir.json("ingest", source, "--size", "8192x1", "-o", "data")["shape"] == [1, 8192, 3]
    assert_refused(weir, "1 to 8192", "ingest", source, "--size", "8193x1", code=2)


def test_repeats_of_a_flag(weir):
    source, marks = put(weir, "a\n1\n31\n"), [f"--na={mark}" for mark in range(2, 35)]
    assert weir.json("ingest", source, *marks[:32], "-o", "data")["columns"][0]["missing"] == 1
    assert_refused(weir, "32", "ingest", source, *marks, code=2)


def test_layers_and_nesting(weir, dataset):
    def nested(depth):
        return "residual(" * depth + "tanh" + ")" * depth + ",dense"

    for model, layers in (("relu," * 999 + "dense", 1000), (nested(16), 18)):
        summary = weir.json("train", dataset, "--model", model, "-o", f"run{layers}", "--epochs", 1)
        assert len(summary["layers"]) == layers
    for model, words in (
        ("relu," * 1000 + "dense", "at most 1000 layers"),
        (nested(17), "at most 16 deep"),
        ("@" + put(weir, nested(100_000), "deep"), "at most 16 deep"),
        ("dense:16777217,dense", "1 to 16777216"),
        ("avgpool:16777217,dense", "a size up to 16777216"),
        ("conv:4:4097:dilation=4096,dense", "spans up to 16777216"),
    ):
        assert_refused(weir, words, "train", dataset, "--model", model, code=2)
    model = "@" + put(weir, "dense" + " " * MIB)
    assert_refused(weir, "the limit is 1.0 MiB", "train", dataset, "--model", model)


def test_trials(weir, dataset):
    sweep = "sweep", dataset, "--model", "dense"
    for flags, words in (
        (["--vary", "lr=0.1:1", "--trials", 1_000_001], "1000000"),
        (["--vary", "seed=int:0:1000000"], "1000001 trials, and a study may have 1000000"),
        (["--folds", 2, "--repeats", 501], "at most 1000"),
    ):
        assert_refused(weir, words, *sweep, *flags, code=2)


def test_a_tiny_file_that_claims_a_huge_header_of_weights(weir, dataset):
    for length in (99_999_999, 2**63):
        source = put(weir, struct.pack("<Q", length) + b"{}" + b" " * 100)
        command = "train", dataset, "--model", "dense", "--init", source
        assert_refused(weir, "not a whole safetensors file", *command)


def peaks(weir, name, *ingest_words):
    """Of ingesting, verifying, training and predicting."""
    # The smaller dataset too must fill the window and the ring.
    training = "--model", "dense", "--epochs", 1, "--window", "1M", "--batch", 8
    commands = (
        ("ingest", *ingest_words, "-o", name),
        ("inspect", name, "--verify"),
        ("train", name, *training, "-o", f"{name}.run"),
        ("predict", f"{name}.run", name, "-o", f"{name}.csv"),
    )
    return np.array([weir.measured(*words, "--threads", 1)[0] for words in commands])


def test_memory_is_level_over_ten_times_the_shards(weir):
    def shards(count):
        pixels = np.tri(count, 128 * 128, dtype=np.uint8)  # No two images are the same.
        images = npy_header((count, 128, 128), "|u1") + pixels.tobytes()
        labels = npy_header((count,), "|u1") + b"\0\1" * (count // 2)
        flags = "--labels", put(weir, labels, "labels"), "--shard-size", "64K"
        found = peaks(weir, f"data{count}", put(weir, images), *flags)
        assert len(weir.json("inspect", f"data{count}")["shards"]) == count
        return found

    assert max(shards(300) - shards(30)) < 1.5 * MIB


def test_memory_is_level_over_ten_times_the_files(weir):
    def files(count):
        names = [put(weir, f"x,y\n{n}.5,1.5\n1,{n}.5\n", f"{n}.csv") for n in range(count)]
        found = peaks(weir, f"data{count}", *names, "--target", "y")
        assert weir.json("inspect", f"data{count}")["rows"] == 2 * count
        return found

    assert max(files(500) - files(50)) < 1.5 * MIB


def test_many_sources_count_against_the_budget(weir):
    name = put(weir, npy_header((1,), "|u1") + b"\1", "a")
    command = "ingest", *[name] * 20_000, "-o", "data", "--threads", 1
    advice = int(re.search(r"--mem (\d+)M", weir.fails(*command, "--mem", "4M", code=3))[1])
    assert weir.measured(*command, "--mem", f"{advice}M")[0] <= advice * MIB
