"""The benchmark's own bookkeeping, with runners whose times are made up."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from bench import arithmetic, contest, process, report, tables


def test_sides_alternate_and_the_fastest_peer_is_reported():
    order = []

    def runner(name, seconds, mib):
        def run(number):
            order.append(name)
            taken, score = seconds[number], [9, 1, 5][number]
            return contest.Sample(taken, (mib + number) << 20, name + " {}", 10 / taken, score)

        return run

    peers = {"slow": runner("slow", [1, 90, 90], 500), "fast": runner("fast", [8, 3, 24], 300)}
    outcome = contest.hold(contest.Contest(runner("weir", [2, 1, 4], 20), peers), rounds=3)
    assert " ".join(order) == "weir slow fast fast slow weir weir slow fast"
    assert report.row("job", outcome, 20) == (
        "| job | fast | 2.00 s | 8.00 s | 4.00 (3.00 to 6.00) | 22 / 302 | weir 5 / fast 5 | 25% |"
    )


def test_a_program_is_pinned_and_its_own_peak_is_measured():
    ballast = b"x" * (200 << 20)
    code = """
import json, os
held = b"x" * (60 << 20)
print(json.dumps({"cores": len(os.sched_getaffinity(0))}))
"""
    done = process.run([sys.executable, "-c", code], cores=1)
    assert done.output == {"cores": 1}
    assert 60 << 20 < done.peak_bytes < len(ballast) / 2


def test_a_failing_program_is_quoted():
    with pytest.raises(process.BenchError, match="out of luck"):
        process.run([sys.executable, "-c", "raise SystemExit('out of ' + 'luck')"])


def test_resnet50_takes_the_operations_that_torchvision_publishes(weir):
    """4.09e9 multiply-adds going forward, of which 118e6 are in the first layer."""
    np.savez(weir.folder / "x.npz", x=np.zeros((1000, 1, 1, 3), np.uint8), y=np.arange(1000))
    weir("ingest", "x.npz", "-o", "x")
    result = weir.json(
        "train", "x", "--model", "resnet50", "--resize", 224, "--val", 0, "--batch", 2, "--dry-run"
    )
    assert arithmetic.flops_of_a_row(result) == pytest.approx(2 * (3 * 4.09e9 - 118e6), 1e-3)


def test_a_table_s_error_is_scikit_learn_s(tmp_path):
    truth, p = ["c1", "c0", "c1"], np.array([0.9, 0.3, 0.2])
    pd.DataFrame({"y": truth}).to_csv(tmp_path / "test.csv", index=False)
    predicted = {"prediction": "c0", "probability_c0": 1 - p, "probability_c1": p}
    pd.DataFrame(predicted).to_csv(tmp_path / "predicted.csv", index=False)
    error = tables.error_of(tables.Problem(tmp_path, "y", "classification"))
    assert error == pytest.approx(log_loss(truth, p))
