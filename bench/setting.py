"""What every job is given: the programs to run, the data, and how large to be."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bench.models import MODELS, TARGET
from bench.process import BenchError, Finished, run


@dataclass(frozen=True)
class Setting:
    program: Path
    data: Path | None
    mnist: Path
    scratch: Path
    share: float
    """Of the images that the photos and mnist jobs train on, and of a Keras network's batch."""
    trials: int
    epochs: int
    photos: Path | None = None

    def weir(
        self, *words: object, cores: int | None = None, launcher: Sequence[object] = ()
    ) -> Finished:
        return run([*launcher, self.program, *words, "--json", "--quiet", "--overwrite"], cores)

    def predict(self, *words: object) -> Finished:
        return run([self.program, "predict", *words, "--json", "--quiet"])

    def find(self, name: str) -> Path:
        if self.data is None or not (self.data / name).exists():
            raise BenchError(f"this job needs --data FOLDER, with {name} in it")
        return self.data / name

    @property
    def housing_csv(self) -> Path:
        return self.find("tables/housing.csv")

    @cached_property
    def housing(self) -> Path:
        self.weir("ingest", self.housing_csv, "--target", TARGET, "-o", self.scratch / "housing")
        return self.scratch / "housing"


def training_flags(name: str, epochs: int, seed: int) -> tuple[object, ...]:
    """All but the rate, which a search varies."""
    model = MODELS[name]
    return (
        *("--model", model.spec, "--optimizer", model.optimizer, "--val", model.val_fraction),
        *("--batch", model.batch, "--epochs", epochs, "--seed", seed, "--device", "cpu"),
    )


def peer(
    module: str, *words: object, cores: int | None = None, skip: int = 0, env: Sequence[str] = ()
) -> Finished:
    return run(["env", *env, sys.executable, "-m", f"bench.peers.{module}", *words], cores, skip)
