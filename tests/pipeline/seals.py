"""Changing a sealed file and sealing it again, as docs/runs.md describes."""

import json

import xxhash


def change_json(path, change):
    document = json.loads(path.read_text())
    del document["checksum"]
    change(document)
    body = json.dumps(document)[1:]
    path.write_text(f'{{"checksum": "{xxhash.xxh3_64_hexdigest(body.encode())}",\n{body}')


def change_notes(path, change):
    checkpoint = path.read_bytes()
    end = 8 + int.from_bytes(checkpoint[:8], "little")
    header = json.loads(checkpoint[8:end])
    notes = json.loads(header["__metadata__"]["weir"])
    change(notes)
    header["__metadata__"] = {"checksum": "0" * 16, "weir": json.dumps(notes)}
    text = json.dumps(header, separators=(",", ":")).encode()
    unsealed = len(text).to_bytes(8, "little") + text + checkpoint[end:]
    path.write_bytes(unsealed.replace(b"0" * 16, xxhash.xxh3_64_hexdigest(unsealed).encode(), 1))
