"""Commands that write a folder, each with what must be there before it."""

from dataclasses import dataclass

from faults import sources


@dataclass
class Job:
    command: str  # It writes the folder `out`.
    before: tuple = ()
    write_sources: object = sources.write_tables
    lacks_exchange: bool = False
    grows_in_place: bool = False


TABLE = "ingest a.csv --target kind --threads 1"
ARRAY = "--shard-size 1K --threads 1 -o out"
TRAIN = "data --model dense:3,batchnorm,relu,dense --batch 16 --device cpu --threads 1 -o out"
SWEEP = f"sweep {TRAIN} --epochs 2 --vary lr=log:1e-3:1e-1"
SERIES = "ingest series.csv --target sold --time year,month --group shop --threads 1"
DATA = f"{TABLE} -o data"
JOBS = {
    "table": Job("ingest a.csv b.csv.gz --target kind --threads 2 -o out"),
    "piped": Job("ingest - --target kind --threads 1 -o out --json"),
    "images": Job("ingest photos --size 4 --threads 1 -o out", (), sources.write_images),
    "archives": Job(
        "ingest photos.zip photos.tar.gz --size 4 --threads 1 -o out", (), sources.write_archives
    ),
    "array": Job(f"ingest small.npz {ARRAY}", (), sources.write_arrays),
    "append": Job("ingest b.csv.gz --append --threads 1 -o out", (f"{TABLE} -o out",)),
    "append-shards": Job(
        f"ingest more.npz --append {ARRAY}", (f"ingest x.npz {ARRAY}",), sources.write_arrays
    ),
    "overwrite": Job(f"{TABLE} --drop day -o out --overwrite", (f"{TABLE} -o out",)),
    "overwrite-nfs": Job(
        f"{TABLE} --drop day -o out --overwrite", (f"{TABLE} -o out",), lacks_exchange=True
    ),
    "train": Job(f"train {TRAIN} --epochs 2 --checkpoint-every 0", (DATA,)),
    "train-further": Job(
        f"train {TRAIN} --epochs 3 --json", (DATA, f"train {TRAIN} --epochs 2"), lacks_exchange=True
    ),
    "train-over": Job(
        f"train {TRAIN} --epochs 2 --seed 1 --overwrite --json", (DATA, f"train {TRAIN} --epochs 1")
    ),
    "series": Job(f"{SERIES} -o out", (), sources.write_series),
    "forecast": Job(
        "train data --horizon 2 --model dense --epochs 1 --device cpu --threads 1 -o out",
        (f"{SERIES} -o data",),
        sources.write_series,
    ),
    "train-targeted": Job(
        f"train {TRAIN} --epochs 1", (f"{SERIES} -o data",), sources.write_series
    ),
    "sweep": Job(f"{SWEEP} --trials 2 --folds 2 --json", (DATA,), grows_in_place=True),
    "sweep-further": Job(
        f"{SWEEP} --trials 3 --json", (DATA, f"{SWEEP} --trials 1"), grows_in_place=True
    ),
    "sweep-over": Job(
        f"{SWEEP} --trials 2 --seed 1 --overwrite --json", (DATA, f"{SWEEP} --trials 1")
    ),
}
