"""MODEL TRAIN TEST: PyTorch takes each photo through a frozen backbone once, and scikit-learn fits
a logistic regression. Imports, loading the model and the test photos are not timed.
"""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bench.peers.backbones import Backbone

SIDE, BATCH = 224, 8


def decode(file: Path) -> NDArray[np.uint8]:
    return np.asarray(
        Image.open(file).convert("RGB").resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    )


def features_of(backbone: Backbone, folder: Path) -> tuple[NDArray[np.float32], list[str]]:
    files = sorted(folder.rglob("*.jpg"))
    with ThreadPoolExecutor(torch.get_num_threads()) as pool, torch.inference_mode():
        batches = [
            backbone(np.stack(list(pool.map(decode, files[first : first + BATCH])))).clone()
            for first in range(0, len(files), BATCH)
        ]
    return np.concatenate(batches), [file.parent.name for file in files]


def main() -> None:
    model, train, test = map(Path, sys.argv[1:])
    backbone = Backbone(model)
    began = time.perf_counter()
    head = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    head.fit(*features_of(backbone, train))
    seconds = time.perf_counter() - began
    print(json.dumps({"seconds": seconds, "accuracy": head.score(*features_of(backbone, test))}))


if __name__ == "__main__":
    main()
