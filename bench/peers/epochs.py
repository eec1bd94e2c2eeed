"""Times the programs that deliver a dataset."""

import json
import time
from collections.abc import Callable
from statistics import median

BATCH, EPOCHS = 32, 3


def report_median_epoch(deliver: Callable[[], int]) -> None:
    """`deliver` makes one pass, and returns its rows. The first pass warms the caches."""
    rows, seconds = deliver(), []
    for _ in range(EPOCHS):
        began = time.perf_counter()
        deliver()
        seconds.append(time.perf_counter() - began)
    print(json.dumps({"rows": rows, "seconds": median(seconds)}))
