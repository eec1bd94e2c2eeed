"""The flags that each call takes as keywords. The library checks their values."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

Path: TypeAlias = str | os.PathLike[str]
Size: TypeAlias = int | str  # Bytes, or "512M".
Columns: TypeAlias = str | int | Sequence[str | int]


class Limits(TypedDict, total=False):
    mem: Size | None
    threads: int | None
    quiet: bool


class Running(Limits, total=False):
    device: str | None
    gpu_mem: Size | None
    precision: Literal["fp32", "tf32"] | None


class Parsing(TypedDict, total=False):
    delimiter: str | None
    decimal: str | None
    encoding: str | None
    na: str | Sequence[str] | None
    not_na: str | Sequence[str] | None
    date_order: Literal["dmy", "mdy", "ymd"] | None
    no_header: bool
    header_line: int | None
    data_line: int | None
    skip_bad: bool
    labels: Any
    masks: Path | None
    weight: str | int | None
    sample_weight: Any


class Reading(Parsing, Running, total=False):
    pass


class Storing(Parsing, Limits, total=False):
    target: Columns | None
    drop: Columns | None
    categorical: Columns | None
    group: str | int | None
    groups: Any
    time: Columns | None
    size: int | str | None
    fit: Literal["stretch", "crop", "pad"] | None
    channels: int | None
    class_depth: int | None
    kind: Literal["signal", "tokens"] | None
    per_step: bool
    task: Literal["regression", "classification", "multilabel"] | None
    like: Path | None
    dtype: Literal["float32", "uint8"] | None
    scale: float | None
    shard_size: Size | None
    overwrite: bool


class Ingesting(Storing, total=False):
    append: bool


class Feeding(Running, total=False):
    batch: int | None
    seed: int | None
    val: float | None
    val_data: Any
    fold: str | None
    split: Literal["random", "tail", "time", "group", "given"] | None
    split_seed: int | None
    window: Size | None
    augment: str | Sequence[str] | None
    resize: int | str | None
    stage: Path | None
    lookback: int | None
    horizon: int | None
    known: Columns | None


class Training(Feeding, Storing, total=False):
    effort: Literal["fast", "normal", "best"] | None
    members: int | None
    bag: int | None
    average: float | None
    beta2: float | None
    optimizer: str | None
    lr: float | None
    momentum: float | None
    weight_decay: float | None
    schedule: str | None
    loss: str | None
    positive: str | int | bool | None
    class_weight: str | Mapping[Any, float] | None
    epochs: int | None
    patience: int | None
    metric: str | None
    init: Any
    freeze: bool
    unfreeze: int | None
    head_first: bool
    layer_decay: float | None
    warmup: float | None
    autoencoder: bool
    feed: Literal["prepared", "raw", "0..1", "0..255", "-1..1", "imagenet", "caffe"] | None
    checkpoint_every: float | None
    distributed: bool
    ranks: int | None
    quantiles: str | float | Sequence[float] | None


class Scoring(Training, total=False):
    folds: int | None
    repeats: int | None
    prune: Literal["none", "halving"] | None


class Sweeping(Scoring, total=False):
    trials: int | None
    paired: bool
    ensemble: bool
    part: str | None
