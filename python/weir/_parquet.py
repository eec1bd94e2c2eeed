"""Parquet and Feather files for the library, read by pyarrow a batch at a time."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

from weir._arrow import address_in
from weir._errors import InputError

_LIBRARY_BYTES = 12 << 20  # Arrow's code, as far as reading pages it in.
_BUFFER_BYTES = 64 << 10  # For each column, in place of its whole row group.
_BATCH_BYTES = 2 << 20
_FOOTER_COPIES = 8  # Its size in memory, over its size on disk.


def _batch_rows(footer: Any) -> int:
    groups = map(footer.row_group, range(footer.num_row_groups))
    sizes = [group.total_byte_size // max(group.num_rows, 1) for group in groups]
    return int(min(max(_BATCH_BYTES // max(8 * footer.num_columns, 1, *sizes), 16), 8192))


def _open(file: Any) -> tuple[Any, Iterator[Any], int]:
    """The schema, the batches, and the size of a footer."""
    import pyarrow.ipc
    import pyarrow.parquet

    magic = file.read(4)
    file.seek(0)
    options = pyarrow.ipc.IpcReadOptions(use_threads=False)
    if magic == b"ARRO":
        feather = pyarrow.ipc.open_file(file, options=options)
        return feather.schema, map(feather.get_batch, range(feather.num_record_batches)), 0
    if magic == b"\xff\xff\xff\xff":
        stream = pyarrow.ipc.open_stream(file, options=options)
        return stream.schema, iter(stream), 0
    parquet = pyarrow.parquet.ParquetFile(
        file, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
    )
    batches = parquet.iter_batches(_batch_rows(parquet.metadata), use_threads=False)
    return parquet.schema_arrow, batches, parquet.metadata.serialized_size


def _addresses(path: bytes, held_bytes: ctypes.c_int64) -> Iterator[int | bytes]:
    import pyarrow

    before = pyarrow.total_allocated_bytes()
    try:
        with pyarrow.OSFile(path) as file:
            schema, batches, footer_bytes = _open(file)
            capsule = schema.__arrow_c_schema__()
            yield address_in(capsule, b"arrow_schema")
            for batch in batches:
                # Twice as much is for what the allocator keeps between buffers.
                pooled_bytes = 2 * (pyarrow.total_allocated_bytes() - before)
                held_bytes.value = _LIBRARY_BYTES + _FOOTER_COPIES * footer_bytes + pooled_bytes
                batch.validate(full=True)  # Arrow takes a file's offsets on trust.
                capsule = batch.__arrow_c_array__()[1]
                yield address_in(capsule, b"arrow_array")
                del batch, capsule
    except MemoryError:
        raise
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        yield str(error).strip().encode(errors="replace")


def read(path: bytes, held_address: int) -> Iterator[int | bytes]:
    """A weir_file_reader's `open`, as native/stream.c calls it."""
    if not find_spec("pyarrow"):
        raise InputError(
            f"{os.fsdecode(path)} is Parquet or Feather, and reading it needs pyarrow: "
            "pip install 'weir-train[parquet]'"
        )
    return _addresses(path, ctypes.c_int64.from_address(held_address))
