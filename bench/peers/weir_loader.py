"""weir's own side of the jobs that deliver a dataset: weir_loader DATASET SEED"""

import sys

import weir
from bench.peers.epochs import BATCH, report_median_epoch

if __name__ == "__main__":
    loader = weir.Loader(sys.argv[1], batch=BATCH, seed=int(sys.argv[2]), quiet=True)
    report_median_epoch(lambda: sum(len(x) for x, _ in loader))
