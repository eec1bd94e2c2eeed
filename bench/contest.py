"""Runs weir and a peer in turn, so that a machine's changing speed falls on both alike."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import median


@dataclass(frozen=True)
class Sample:
    seconds: float
    peak_bytes: int
    quality: str
    """A format for the median of the rounds' scores."""
    core_flops: float = 0
    """What each core that the job may use did in a second, where the job is arithmetic."""
    score: float = 0


Runner = Callable[[int], Sample]
"""Takes the round's number, which serves as a seed."""


@dataclass(frozen=True)
class Contest:
    weir: Runner
    peers: Mapping[str, Runner]
    """Each way of running the peer, by name. Only the fastest is reported."""


@dataclass(frozen=True)
class Outcome:
    peer_name: str
    weir: Sequence[Sample]
    peer: Sequence[Sample]

    @property
    def ratios(self) -> list[float]:
        """How many times as fast weir was, in each round."""
        return [p.seconds / w.seconds for w, p in zip(self.weir, self.peer, strict=True)]


def median_seconds(samples: Sequence[Sample]) -> float:
    return median(sample.seconds for sample in samples)


def hold(contest: Contest, rounds: int) -> Outcome:
    weir: list[Sample] = []
    peers: dict[str, list[Sample]] = {name: [] for name in contest.peers}
    turns = [(contest.weir, weir), *((contest.peers[name], peers[name]) for name in peers)]
    for number in range(rounds):
        for runner, samples in reversed(turns) if number % 2 else turns:
            samples.append(runner(number))
    fastest = min(peers, key=lambda name: median_seconds(peers[name]))
    return Outcome(fastest, weir, peers[fastest])
