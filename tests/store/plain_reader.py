"""A reader that follows docs/format.md and uses neither HDF5 nor any of weir's code."""

import json
import math
import struct

import numpy as np
import zstandard
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest


def seal_of(body):
    return b'{"checksum": "%s",\n' % xxh3_64_hexdigest(body).encode()


def read_manifest(folder):
    text = (folder / "manifest.json").read_bytes()
    assert text[:33] == seal_of(text[33:])
    manifest = json.loads(text)
    assert manifest["format"] == 2
    return manifest


def read_own_manifest(file):
    offset, size, checksum, magic, file_checksum = struct.unpack("<QQQ8sQ", file[-40:])
    assert magic == b"weirshrd"
    assert file_checksum == xxh3_64_intdigest(file[:-8])
    text = file[offset : offset + size]
    assert checksum == xxh3_64_intdigest(text)
    return json.loads(text)


def arrays_of(schema, shard):
    """The name, type and row shape of each array, or None, in the order of the index."""
    y = {
        "none": None,
        "regression": ("y", "<f4", [len(schema["targets"])]),
        "classification": ("y", "<i4", []),
    }[schema["task"]]
    names = ("names", f"S{shard['name_bytes']}", []) if shard["name_bytes"] else None
    return [("x", {"float32": "<f4", "uint8": "u1"}[schema["dtype"]], schema["shape"]), y, names]


def decode_piece(file, description):
    offset, size, mask, checksum = struct.unpack("<QIIQ", description)
    stored = file[offset : offset + size]
    assert checksum == xxh3_64_intdigest(stored)
    plain = zstandard.decompress(stored[:-4])
    assert size <= len(plain) + len(plain) // 128 + 1024
    return plain if mask == 1 else np.frombuffer(plain, "u1").reshape(4, -1).T.tobytes()


def read_index(file, shard, chunk_rows, name="index", size=80):
    key = int(shard[f"{name}_checksum"], 16)
    chunks = math.ceil(shard["rows"] / chunk_rows)
    entries = [file[shard[f"{name}_offset"] + size * n :][:size] for n in range(chunks)]
    assert key == xxh3_64_intdigest(b"".join(entry[:-8] + bytes(8) for entry in entries))
    for n, entry in enumerate(entries):
        seal = xxh3_64_intdigest(entry[:-8], seed=(key + n) % 2**64)
        assert entry[-8:] == struct.pack("<Q", seal)
    return entries


def read_keys(file, manifest, shard):
    shape, chunk_rows = manifest["schema"]["shape"], manifest["chunk_rows"]
    words = 4 if len(shape) > 1 and math.prod(shape) >= 256 else 2
    pieces = [
        decode_piece(file, entry[:24]) if any(entry[:24]) else bytes(4 * words * chunk_rows)
        for entry in read_index(file, shard, chunk_rows, "key_index", 32)
    ]
    return np.frombuffer(b"".join(pieces), "<u4").reshape(-1, words)[: shard["rows"]]


def read_shard(file, manifest, shard):
    entries = read_index(file, shard, manifest["chunk_rows"])
    arrays = {}
    for position, array in enumerate(arrays_of(manifest["schema"], shard)):
        descriptions = [entry[24 * position : 24 * position + 24] for entry in entries]
        if array is None:
            assert set(descriptions) == {bytes(24)}
            continue
        name, dtype, shape = array
        pieces = [
            np.frombuffer(decode_piece(file, each), dtype).reshape(manifest["chunk_rows"], *shape)
            for each in descriptions
        ]
        arrays[name] = np.concatenate(pieces)[: shard["rows"]]
    if "key_index_offset" in shard:
        arrays["keys"] = read_keys(file, manifest, shard)
    return arrays


def join(parts):
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def read_dataset(folder):
    manifest = read_manifest(folder)
    parts = []
    for shard in manifest["shards"]:
        file = (folder / shard["file"]).read_bytes()
        assert (len(file), xxh3_64_hexdigest(file[:-8])) == (shard["bytes"], shard["checksum"])
        parts.append(read_shard(file, manifest, shard))
    return join(parts)
