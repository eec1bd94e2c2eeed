"""MODEL NPZ BATCH: PyTorch fine-tunes a whole backbone with AdamW, channels last and with batch
norm's statistics frozen. A first step, which prepares the kernels and grows the heap, is not timed.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import torch

from bench.peers.backbones import Backbone


def main() -> None:
    backbone, batch = Backbone(Path(sys.argv[1])), int(sys.argv[3])
    with np.load(sys.argv[2]) as arrays:
        x, y = arrays["x"], torch.from_numpy(arrays["y"])
    head = torch.nn.Linear(backbone(x[:1]).shape[1], int(y.max()) + 1)
    adamw = torch.optim.AdamW([*backbone.parameters(), *head.parameters()], 1e-5, fused=True)

    def step(first: int) -> None:
        rows = slice(first, first + batch)
        adamw.zero_grad()
        torch.nn.functional.cross_entropy(head(backbone(x[rows])), y[rows]).backward()
        adamw.step()

    step(0)
    began = time.perf_counter()
    for first in range(0, len(x), batch):
        step(first)
    print(json.dumps({"train_seconds": time.perf_counter() - began, "steps": len(x) // batch}))


if __name__ == "__main__":
    main()
