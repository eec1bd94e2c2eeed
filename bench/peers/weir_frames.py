"""One weir.ingest of 20 features and a target: weir_frames KIND ROWS FOLDER."""

import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

import weir

NAMES = ["y", *(f"c{number}" for number in range(20))]


def status_bytes(key: str) -> int:
    return 1024 * int(Path("/proc/self/status").read_text().split(f"{key}:")[1].split()[0])


def columns_of(rows: int) -> dict[str, Any]:
    draw = np.random.default_rng(0)
    return {name: draw.standard_normal(rows) for name in NAMES}


def source_of(kind: str, rows: int, folder: Path) -> Any:
    if kind == "numpy":
        draw = np.random.default_rng(0)
        return draw.standard_normal((rows, len(NAMES) - 1)), draw.standard_normal(rows)
    if kind == "pandas":
        import pandas

        return pandas.DataFrame(columns_of(rows), copy=False)
    if kind == "polars":
        import polars

        return polars.DataFrame(columns_of(rows))
    import pyarrow.parquet

    path = folder / f"{rows}.parquet"
    if not path.exists():
        pyarrow.parquet.write_table(pyarrow.table(columns_of(rows)), path)
        pyarrow.default_memory_pool().release_unused()
    return path


def main() -> None:
    kind, rows, folder = sys.argv[1], int(sys.argv[2]), Path(sys.argv[3])
    source = source_of(kind, rows, folder)
    target = None if kind == "numpy" else "y"
    Path("/proc/self/clear_refs").write_text("5")  # The peak starts again from here.
    before_bytes, began, cpu_began = status_bytes("VmRSS"), time.perf_counter(), time.process_time()
    dataset = weir.ingest(source, folder / "frame", target=target, overwrite=True, quiet=True)
    figures = {
        "seconds": time.perf_counter() - began,
        "cpu_seconds": time.process_time() - cpu_began,
        "added_bytes": status_bytes("VmHWM") - before_bytes,
    }
    assert (len(dataset), dataset.shape) == (rows, (len(NAMES) - 1,))
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
