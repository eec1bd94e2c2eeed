"""Image files to ingest, and what Pillow makes of them."""

import io
import struct
import zlib
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image, ImageOps


def scene(width=24, height=16, seed=0):
    """Smooth patches of colour, with no symmetry to hide a wrong turn."""
    patches = np.random.default_rng(seed).integers(0, 256, (7, 9, 3), dtype=np.uint8)
    return Image.fromarray(patches).resize((width, height), Image.Resampling.BICUBIC)


def flat(level):
    """A picture that tells, by any one value, which file it came from."""
    return Image.new("RGB", (4, 3), (level, level, level))


def encode(image, form="PNG", **options):
    file = io.BytesIO()
    image.save(file, form, **options)
    return file.getvalue()


def tiff(array, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, array, **options)
    return file.getvalue()


def claiming(form, side, **options):
    """A file of 24x16 pixels whose header gives both sides as `side`."""
    file = bytearray(encode(scene(), form, **options))
    if form == "PNG":
        struct.pack_into(">II", file, 16, side, side)
        struct.pack_into(">I", file, 29, zlib.crc32(file[12:29]))
    elif form == "JPEG":
        struct.pack_into(">HH", file, file.index(b"\0\x10\0\x18"), side, side)
    elif form == "BMP":
        struct.pack_into("<II", file, 18, side, side)
    elif form == "TIFF":
        for tag, length in ((256, 24), (257, 16), (278, 16)):  # The last is the rows in a strip.
            struct.pack_into(
                "<I", file, file.index(struct.pack("<HHII", tag, 4, 1, length)) + 8, side
            )
    elif form == "WEBP":
        struct.pack_into("<HH", file, file.index(b"\x18\0\x10\0"), side, side)
    else:
        struct.pack_into("<HH", file, file.rindex(b"\x18\0\x10\0"), side, side)
    return bytes(file)


def write(folder, files):
    """Saves bytes as they are, and images as PNG whatever their names."""
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else encode(content))
    return folder


def upright(content, mode="RGB"):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    return image.convert("RGBA").convert(mode)


def names_of(stored):
    return [name.decode() for name in stored.array("names")]


def images_of(stored):
    return dict(zip(names_of(stored), stored.array("x"), strict=True))


def labels_of(stored):
    """Each file's class or number, or a tuple of several."""
    columns = list(stored.columns().values())
    labels = columns[0] if len(columns) == 1 else zip(*columns, strict=True)
    return dict(zip(names_of(stored), labels, strict=True))
