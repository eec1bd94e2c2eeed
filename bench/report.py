"""Outcomes as rows of a Markdown table."""

from collections.abc import Sequence
from statistics import median

from bench.contest import Outcome, Sample, median_seconds

COLUMNS = [
    "Job",
    "Peer",
    "weir",
    "Peer's time",
    "Times as fast",
    "Peak RSS, MiB",
    "Quality",
    "Of FMA peak",
]


def line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def heading() -> str:
    return f"{line(COLUMNS)}\n{'|---' * len(COLUMNS)}|"


def duration(seconds: float) -> str:
    if seconds < 1e-3:
        return f"{seconds * 1e6:.1f} µs"
    return f"{seconds * 1e3:.1f} ms" if seconds < 1 else f"{seconds:.2f} s"


def peak_mib(samples: Sequence[Sample]) -> int:
    return round(max(sample.peak_bytes for sample in samples) / 2**20)


def quality(samples: Sequence[Sample]) -> str:
    return samples[0].quality.format(median(sample.score for sample in samples))


def row(job: str, outcome: Outcome, peak_core_flops: float) -> str:
    """Times and scores are medians, and peaks are the highest."""
    ratios = outcome.ratios
    share = median(sample.core_flops for sample in outcome.weir) / peak_core_flops
    return line(
        [
            job,
            outcome.peer_name,
            duration(median_seconds(outcome.weir)),
            duration(median_seconds(outcome.peer)),
            f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})",
            f"{peak_mib(outcome.weir)} / {peak_mib(outcome.peer)}",
            f"{quality(outcome.weir)} / {quality(outcome.peer)}",
            f"{share:.0%}" if share else "",
        ]
    )
