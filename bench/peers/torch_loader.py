"""weir's shards through h5py and PyTorch's DataLoader: torch_loader DATASET WORKERS SEED"""

import sys
from functools import cache
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin  # noqa: F401
import torch

from bench.peers.epochs import BATCH, report_median_epoch


@cache
def arrays_of(path: Path) -> tuple[Any, Any]:
    """Opened once in each worker."""
    shard = h5py.File(path)
    return shard["x"], shard["y"][...]


class Shards:
    def __init__(self, folder: Path) -> None:
        self.places: list[tuple[Path, int]] = []
        for path in sorted(folder.glob("shard-*.h5")):
            with h5py.File(path) as shard:
                self.places += [(path, row) for row in range(len(shard["y"]))]

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        path, row = self.places[index]
        x, y = arrays_of(path)
        return torch.from_numpy(x[row]).mul_(1 / 255), y[row]


if __name__ == "__main__":
    workers = int(sys.argv[2])
    torch.manual_seed(int(sys.argv[3]))
    loader = torch.utils.data.DataLoader(
        Shards(Path(sys.argv[1])),
        BATCH,
        shuffle=True,
        num_workers=workers,
        persistent_workers=workers > 0,
    )
    report_median_epoch(lambda: sum(len(x) for x, _ in loader))
