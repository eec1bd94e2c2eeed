"""The smallest sources that still take each path through ingest."""

import gzip
import shutil

import numpy as np
from PIL import Image


def table(rows, seed=0):
    random = np.random.default_rng(seed)
    lines = ["id,weight,colour,day,kind"]
    for row in range(rows):
        colour, kind = random.choice(["red", "blue", f"shade{seed}"]), "ab"[row % 2]
        lines.append(
            f"r{seed}x{row},{random.normal() + row % 2:.3f},{colour},2020-01-0{row % 9 + 1},{kind}"
        )
    return "\n".join(lines).encode() + b"\n"


def write_tables(folder):
    (folder / "a.csv").write_bytes(table(40))
    (folder / "b.csv.gz").write_bytes(gzip.compress(table(30, seed=1)))


def write_arrays(folder):
    """A chunk holds 4 rows of x, and is large enough to be mapped."""
    random = np.random.default_rng(0)
    for name, rows in [("x", 10), ("more", 6)]:
        x = random.random((rows, 4000), np.float32)
        np.savez(folder / f"{name}.npz", x=x, y=np.arange(rows) % 2)
    np.savez_compressed(folder / "small.npz", x=np.asfortranarray(x[:, :5]), y=x[:, 5])


def write_images(folder):
    random = np.random.default_rng(0)
    for i, suffix in enumerate(["jpg", "png", "webp", "tif", "gif", "bmp"]):
        path = folder / "photos" / "ab"[i % 2] / f"{i}.{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        turned = Image.Exif()
        turned[0x0112] = 6
        pixels = random.integers(0, 256, (8, 12, 3), np.uint8)
        Image.fromarray(pixels).save(path, exif=turned)


def write_archives(folder):
    write_images(folder)
    for form in ("zip", "gztar"):
        shutil.make_archive(folder / "photos", form, folder, "photos")


def write_series(folder):
    """Its counts are taken for classes, and some are missing."""
    rows = [
        f"{shop},{2020 + step // 12},{step % 12 + 1},{step * 7 % 3 if step % 11 else ''}"
        for step in range(36)
        for shop in "abcd"
    ]
    (folder / "series.csv").write_text("\n".join(["shop,year,month,sold", *rows, ""]))
