"""Decompresses a dataset's chunks from memory, a thread to a core: bare_zstd DATASET SEED"""

import ctypes as c
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py

from bench.peers.epochs import report_median_epoch

FLETCHER_BYTES = 4
zstd = c.CDLL("libzstd.so.1")  # The one that weir uses. Calls through ctypes release the GIL.
zstd.ZSTD_createDCtx.restype = c.c_void_p
zstd.ZSTD_decompressDCtx.argtypes = c.c_void_p, c.c_char_p, c.c_size_t, c.c_char_p, c.c_size_t
zstd.ZSTD_decompressDCtx.restype = c.c_size_t


def decompress(frames: list[bytes], row_bytes: int) -> int:
    context, row = zstd.ZSTD_createDCtx(), c.create_string_buffer(row_bytes)
    sizes = (
        zstd.ZSTD_decompressDCtx(context, row, row_bytes, frame, len(frame)) for frame in frames
    )
    return sum(size == row_bytes for size in sizes)


def main() -> None:
    frames = []
    for path in sorted(Path(sys.argv[1]).glob("shard-*.h5")):
        with h5py.File(path) as shard:
            x = shard["x"]  # A chunk is a row.
            row_bytes = x.nbytes // len(x)
            frames += [
                x.id.read_direct_chunk((row, 0, 0, 0))[1][:-FLETCHER_BYTES] for row in range(len(x))
            ]
    cores = len(os.sched_getaffinity(0))
    shares = [frames[core::cores] for core in range(cores)]
    with ThreadPoolExecutor(cores) as pool:
        report_median_epoch(lambda: sum(pool.map(decompress, shares, [row_bytes] * cores)))


if __name__ == "__main__":
    main()
