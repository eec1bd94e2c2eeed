"""Runs each job in weir and in its fastest peer, in turn, and prints a Markdown table."""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path

from bench import report
from bench.arithmetic import peak_flops_of_a_core
from bench.contest import hold
from bench.jobs import JOBS
from bench.process import ROOT, BenchError
from bench.setting import Setting

ONLY_AVX2 = {
    "WEIR_ISA": "avx2",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description=__doc__,
        epilog="jobs:\n" + "\n".join(f"  {name:18} {job.__doc__}" for name, job in JOBS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("jobs", nargs="*", default=list(JOBS), metavar="JOB", help="(all)")
    parser.add_argument(
        "--data", type=Path, help="holds tables/housing.csv, suite/bikes.csv.gz and photos/CLASS/"
    )
    parser.add_argument(
        "--photos",
        type=Path,
        help="holds train/ and test/ for the heads (default: --data's photos)",
    )
    parser.add_argument(
        "--mnist", type=Path, default="/usr/share/datasets/fashion-mnist", help="(%(default)s)"
    )
    parser.add_argument(
        "--weir", type=Path, default=ROOT / "build/release/bin/weir", help="(%(default)s)"
    )
    parser.add_argument("--rounds", type=int, default=5, help="runs of each side (%(default)s)")
    parser.add_argument(
        "--share", type=float, default=1, help="of the images, or of a batch of them (%(default)s)"
    )
    parser.add_argument(
        "--trials", type=int, default=200, help="in a search or a loop (%(default)s)"
    )
    parser.add_argument("--epochs", type=int, default=100, help="of each trial (%(default)s)")
    parser.add_argument("--avx2", action="store_true", help="keep both sides from AVX-512")
    args = parser.parse_args()
    if unknown := [job for job in args.jobs if job not in JOBS]:
        parser.error(f"there is no job '{unknown[0]}'; choose from {', '.join(JOBS)}")
    if min(args.rounds, args.trials, args.epochs) < 1:
        parser.error("--rounds, --trials and --epochs must be at least 1")
    if not 0.1 <= args.share <= 1:
        parser.error("--share must be from 0.1 to 1")
    if not args.weir.is_file():
        parser.error(f"{args.weir} is missing; build it, or name the command with --weir")
    if not shutil.which("time"):
        parser.error("GNU time is missing; install the package 'time'")
    return args


def main() -> None:
    args = arguments()
    if args.avx2:
        os.environ.update(ONLY_AVX2)
    with tempfile.TemporaryDirectory(prefix="weir-bench-") as scratch:
        places = args.weir.resolve(), args.data and args.data.resolve(), args.mnist, Path(scratch)
        setting = Setting(*places, args.share, args.trials, args.epochs, args.photos)
        processor = "haswell" if args.avx2 else "native"
        peak = max(peak_flops_of_a_core(setting.scratch, processor) for _ in range(3))
        print(
            f"Cores: {len(os.sched_getaffinity(0))}, each with a peak of {peak / 1e9:.0f} GFLOP/s.",
            end=" ",
        )
        print(f"Rounds: {args.rounds}. Pairs are weir / peer.\n\n{report.heading()}", flush=True)
        for job in args.jobs:
            print(report.row(job, hold(JOBS[job](setting), args.rounds), peak), flush=True)


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        sys.exit(f"bench: {error}")
