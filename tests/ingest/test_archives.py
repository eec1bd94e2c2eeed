"""zip and tar as people pack them, held against the folders that they unpack to."""

import io
import random
import shutil
import subprocess
import tarfile
import unicodedata
import zipfile

import numpy as np
import pytest
import zstandard
from conftest import READS_ARCHIVES
from ingest.arrays import npy
from ingest.pictures import encode, flat, labels_of, names_of, scene, write
from PIL import Image

pytestmark = pytest.mark.skipif(not READS_ARCHIVES, reason="needs libarchive")

FORMS = {"jpg": "JPEG", "png": "PNG", "webp": "WEBP", "tif": "TIFF", "bmp": "BMP", "gif": "GIF"}
PHOTOS = {
    f"{kind}/{name}.{extension}": encode(scene(seed=seed), form)
    for seed, (extension, form) in enumerate(FORMS.items())
    for kind, name in (("cat", 1), ("été", "x" * 120), ("猫", "a b"))
} | {"cat/no-extension": encode(scene()), "cat/notes.txt": b"text"}
CLUTTER = {".DS_Store": b"\0\0\0\1Bud1", "cat/._1.jpg": b"\0\5\x16\7", ".git/1.png": b"1"}
PETS = {"cat/1.png": encode(flat(1)), "cat/2.png": encode(flat(2)), "dog/1.png": encode(flat(3))}
CSV = b"a,b\n" + b"".join(b"%d,%d\n" % (i % 7, i * i % 11) for i in range(30000))


class Unseekable(io.BytesIO):
    """Makes zipfile put each entry's size after its data, as macOS does."""

    def seek(self, *_):
        raise OSError


def zipped(files, method=zipfile.ZIP_DEFLATED, buffer=io.BytesIO, zip64=False):
    file = buffer()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, content in files.items():
            with archive.open(name, "w", force_zip64=zip64) as entry:
                entry.write(content)
    return file.getvalue()


def tarred(files, compression="", form=tarfile.PAX_FORMAT):
    """A content that is a pair is a link's type and target."""
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode=f"w:{compression}", format=form) as archive:
        for name, content in files.items() if isinstance(files, dict) else files:
            info = tarfile.TarInfo(name)
            if isinstance(content, tuple):
                (info.type, info.linkname), content = content, b""
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return file.getvalue()


PACKERS = {
    "zip": zipped,
    "stored zip": lambda files: zipped(files, zipfile.ZIP_STORED),
    "streamed zip": lambda files: zipped(files, buffer=Unseekable),
    "streamed stored zip": lambda files: zipped(files, zipfile.ZIP_STORED, Unseekable),
    "zip64": lambda files: zipped(files, zip64=True),
    "bzip2 zip": lambda files: zipped(files, zipfile.ZIP_BZIP2),
    "tar": tarred,
    "gnu tar": lambda files: tarred(files, form=tarfile.GNU_FORMAT),
    "tgz": lambda files: tarred(files, "gz"),
    "tar.xz": lambda files: tarred(files, "xz"),
    "tar.bz2": lambda files: tarred(files, "bz2"),
    "tar.zst": lambda files: zstandard.compress(tarred(files)),
}
USUAL = ["zip", "tar", "tgz"]


def under(top, files):
    return {top + name: content for name, content in files.items()}


def assert_same(stored, expected):
    stored.assert_same_as(expected)
    assert names_of(stored) == names_of(expected)
    assert stored.manifest["digest"] == expected.manifest["digest"]


@pytest.mark.parametrize("packer", PACKERS)
def test_an_archive_gives_the_dataset_of_its_folder(ingest, tmp_path, packer):
    entries = [*under("photos/", PHOTOS | CLUTTER).items(), ("__MACOSX/photos/._1.jpg", b"\0\5")]
    random.Random(0).shuffle(entries)
    stored = ingest(PACKERS[packer](dict(entries)))
    assert_same(stored, ingest(write(tmp_path / "photos", PHOTOS)))
    assert stored.left_out == {"1 file": "not an image", "4 items": "hidden"}


@pytest.mark.parametrize("top", ["", "./", "/home/", "../photos/"])
def test_however_the_paths_start(ingest, tmp_path, top):
    assert_same(ingest(tarred(under(top, PETS))), ingest(write(tmp_path / "in", PETS)))


@pytest.mark.parametrize(
    "command", ["tar -czf x in", "tar -cf x --format=v7 -C in .", "zip -r x in"]
)
def test_the_usual_programs(ingest, tmp_path, command):
    if not shutil.which(command.split()[0]):
        pytest.skip(f"needs {command.split()[0]}")
    name = "x.zip" if "zip" in command else "x.tar"
    folder = write(tmp_path / "in", PETS | {unicodedata.normalize("NFD", "é/1.png"): flat(4)})
    subprocess.run(command.replace(" x ", f" {name} ").split(), cwd=tmp_path, check=True)
    assert_same(ingest(tmp_path / name), ingest(folder))


def test_a_zip_from_windows(ingest):
    packed = zipped({name.replace("/", "\\"): content for name, content in PETS.items()})
    assert ingest(packed).classes() == ["cat", "cat", "dog"]


def test_names_in_a_local_encoding(ingest):
    """The second byte of 表 is that of a backslash."""
    packed = zipped({"QQ/1.png": PETS["cat/1.png"], "猫/1.png": PETS["dog/1.png"]})
    packed = packed.replace(b"QQ/", "表/".encode("cp932"))
    assert ingest(packed, "--encoding", "cp932").classes() == ["猫", "表"]
    assert "--encoding says" in ingest(packed).notices
    assert "not in euc-jp" in ingest.fails(
        packed.replace(b"\x95\x5c/", b"\xff\xff/"), "--encoding", "euc-jp"
    )
    assert "iconv -l" in ingest.fails(packed, "--encoding", "unheard-of", code=2)


@pytest.mark.parametrize("compression", ["", "gz"])
def test_links_and_entries_that_were_replaced(ingest, compression):
    entries = [
        ("cat/1.png", encode(flat(9))),
        ("cat/2.png", (tarfile.SYMTYPE, "../.blobs/2")),
        (".blobs/2", encode(flat(2))),
        ("dog/1.png", encode(flat(3))),
        ("dog/2.png", (tarfile.LNKTYPE, "dog/1.png")),
        ("dog/3.png", (tarfile.SYMTYPE, "missing.png")),
        ("dog/up", (tarfile.SYMTYPE, "..")),
        ("cat/1.png", encode(flat(1))),
    ]
    stored = ingest(tarred(entries, compression), "--skip-bad")
    assert stored.array("x")[:, 0, 0, 0].tolist() == [1, 2, 3, 3]
    assert stored.left_out["dog/3.png"] == "it is a link to no image in the archive"
    entries.append(("puppy", (tarfile.SYMTYPE, "dog")))
    assert "a link to a folder, puppy" in ingest.fails(tarred(entries, compression))


@pytest.mark.parametrize("packer", USUAL)
def test_an_image_too_large_to_hold(ingest, tmp_path, packer):
    files = {"a/1.bmp": encode(scene(1500, 1000), "BMP"), "b/1.png": encode(scene())}
    flags = "--size", 8
    assert_same(
        ingest(PACKERS[packer](files), *flags), ingest(write(tmp_path / "in", files), *flags)
    )


@pytest.mark.parametrize("packer", USUAL)
def test_sets_predict_and_eval(ingest, weir, tmp_path, packer):
    files = under("train/", PETS) | under("val/", PETS) | {"test/dog/9.png": encode(flat(4))}
    archive, folder = ingest.file(PACKERS[packer](files)), write(tmp_path / "in", files)
    stored = ingest(archive)
    assert_same(stored, ingest(folder))
    weir("train", stored.folder, "-o", "run", "--model", "flatten,dense", "--epochs", 1)
    assert weir("predict", "run", archive).stdout == weir("predict", "run", folder).stdout
    assert weir.json("eval", "run", archive) == weir.json("eval", "run", folder)
    assert weir.json("eval", "run", f"{archive}:val/") == weir.json("eval", "run", folder / "val")


@pytest.mark.parametrize("packer", USUAL)
def test_a_folder_and_its_labels_in_one_archive(ingest, packer):
    table = b"file,kind\nC:\\x\\train\\1.png,a\nC:\\x\\train\\2.png,b\nC:\\x\\test\\1.png,c\n"
    files = {f"{name}.png": encode(flat(0)) for name in ("train/1", "train/2", "test/1")}
    archive = ingest.file(PACKERS[packer](files | {"train.csv": table}))
    stored = ingest(archive.with_name(f"{archive.name}:train"), "--labels", f"{archive}:train.csv")
    assert labels_of(stored) == {"1.png": "a", "2.png": "b"}


def test_the_same_images_are_known_however_they_are_packed(ingest):
    stored = ingest(zipped(PETS))
    again = ingest(tarred(under("pets/", PETS), "gz"), output=stored.folder)
    assert "already made from these sources" in again.notices
    more = zipped({"cat/3.png": encode(flat(4)), "eel/1.png": encode(flat(5))})
    assert ingest.append(stored, more).classes() == ["cat", "cat", "dog", "cat", "eel"]


@pytest.mark.parametrize("packer", [*USUAL, "tar.xz"])
def test_one_table_is_read_as_that_table(ingest, packer):
    files = {"d/README.txt": b"About", "d/table.csv": CSV, "__MACOSX/d/._table.csv": b"\0\5"}
    ingest(PACKERS[packer](files), "--target", "b").assert_same_as(ingest(CSV, "--target", "b"))


def test_arrays_in_archives(ingest, tmp_path):
    x, y = np.arange(12.0).reshape(6, 2), np.arange(6) / 7
    expected = ingest(npy(x), "--labels", ingest.file(npy(y)))
    files = {"x.npy": npy(x), "y.npy": npy(y)}
    write(tmp_path, {"a.zip": zipped(files), "a.tgz": tarred(files, "gz")})
    ingest(tmp_path / "a.zip").assert_same_as(expected)
    ingest(tmp_path / "a.zip:x", "--labels", ":y").assert_same_as(expected)
    ingest(tmp_path / "a.tgz:x.npy", "--labels", "a.tgz:y.npy").assert_same_as(expected)


@pytest.mark.parametrize("packer", USUAL)
def test_other_contents_are_named(ingest, tmp_path, packer):
    pack = PACKERS[packer]
    two = ingest.file(pack({"train.csv": CSV, "test.csv": b"a\n1\n"}))
    assert f"as in: {two}:train.csv" in ingest.fails(two)
    assert ingest(two.with_name(f"{two.name}:train.csv")).manifest["rows"] == 30000
    assert "holds no 'val.csv'" in ingest.fails(two.with_name(f"{two.name}:val.csv"))
    assert "holds another archive, in.zip" in ingest.fails(pack({"in.zip": zipped(PETS)}))
    assert "no image, table or array" in ingest.fails(pack({"README.md": b"About"}))
    assert "is JSON" in ingest.fails(pack({"rows.json": b'[{"a": 1}]'}))
    assert "from a pipe" in ingest.weir.fails("ingest", "-", "-o", "d", stdin=pack(PETS))


def noise(count, side=40):
    pixels = np.random.default_rng(0).integers(0, 256, (count, side, side, 3), np.uint8)
    return {f"{i % 2}/{i}.bmp": encode(Image.fromarray(x), "BMP") for i, x in enumerate(pixels)}


@pytest.mark.parametrize("packer", [*USUAL, "tar.xz", "tar.zst"])
def test_a_download_that_was_cut_short(ingest, tmp_path, packer):
    whole = PACKERS[packer](noise(40))
    for length in (len(whole) // 2, len(whole) - 5 if packer != "tar" else 4 * 5632):
        write(tmp_path, {f"photos.{packer}": whole[:length]})
        assert "fetch it again" in ingest.fails(tmp_path / f"photos.{packer}", "--skip-bad")


@pytest.mark.parametrize("packer", ["zip", "stored zip", "tgz", "tar.xz"])
def test_a_changed_pixel_is_noticed(ingest, tmp_path, packer):
    packed = bytearray(PACKERS[packer](noise(21)))
    packed[len(packed) // 2] ^= 1
    write(tmp_path, {f"photos.{packer}": bytes(packed)})
    assert "is damaged" in ingest.fails(tmp_path / f"photos.{packer}")
    if "zip" in packer:
        assert ingest(bytes(packed), "--skip-bad").manifest["rows"] == 20


def test_a_password_is_named(ingest):
    packed = bytearray(zipped({"a/1.png": PETS["cat/1.png"]}))
    packed[6] |= 1
    packed[packed.index(b"PK\1\2") + 8] |= 1
    assert "is encrypted" in ingest.fails(bytes(packed))


def test_what_expands_too_far_is_refused(ingest):
    """The second is zeros after the end of a tar, which no entry claims."""
    header = tarfile.TarInfo("a/1.bmp")
    header.size = 300 << 20
    zeros = zstandard.compress(bytes(1 << 20))
    for start in (header.tobuf(), tarred(PETS)):
        assert "expands to over 256" in ingest.fails(zstandard.compress(start) + zeros * 300)


@pytest.mark.memory
@pytest.mark.parametrize("packer", ["stored zip", "tar", "tar.zst"])
def test_the_budget_that_is_named_holds(ingest, weir, packer):
    """The images are larger than that budget."""
    image = encode(scene(256, 256), "BMP")
    archive = ingest.file(PACKERS[packer]({f"{i % 2}/{i}.bmp": image for i in range(400)}))
    command = "ingest", archive, "--size", 8, "-o", "d"
    budget = weir.fails(*command, "--mem", "12M", code=3).split("--mem ")[-1].split()[0]
    peak_bytes, summary = weir.peak_bytes(*command, "--mem", budget)
    assert summary["rows"] == 400 and peak_bytes <= int(budget[:-1]) << 20 < 400 * len(image)
