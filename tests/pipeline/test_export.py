"""`weir export`: onnxruntime against `weir predict`, on values as their files hold them."""

import json
import resource
import shutil
import subprocess

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from conftest import THOROUGH
from pipeline.conftest import make_table
from pipeline.test_init import SMALL_RESNET, write_torchvision_file

from pipeline import images


class Exported:
    def __init__(self, lab, run="run"):
        self.summary = lab.weir.json("export", run, "-o", "model.onnx")
        self.path = lab.folder / "model.onnx"
        assert self.summary["file_bytes"] == self.path.stat().st_size
        onnx.checker.check_model(self.path, full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(self.path, options)
        self.about = json.loads(self.session.get_modelmeta().custom_metadata_map["weir"])
        assert self.about.items() <= self.summary.items()
        described = [*self.about["inputs"], self.about["output"]]
        declared = self.session.get_inputs() + self.session.get_outputs()
        assert [(each["name"], ["rows", *each["shape"][1:]]) for each in described] == [
            (each.name, each.shape) for each in declared
        ]

    def __call__(self, rows):
        """`rows` is a frame or an array, and only the metadata says how to feed it."""
        feeds = {
            each["name"]: np.asarray(
                rows[each["columns"]] if "columns" in each else rows, each["type"]
            )
            for each in self.about["inputs"]
        }
        (values,) = self.session.run(None, feeds)
        return pd.DataFrame(values, columns=self.about["output"]["columns"])


def assert_gives_the_probabilities(lab, rows, source="data", run="run"):
    model = Exported(lab, run)
    expected = lab.predict(source, "--proba", run=run).filter(like="probability_")
    assert np.ptp(expected.to_numpy(), axis=0).max() > 1e-3  # The rows matter to this model.
    actual = model(rows).add_prefix("probability_")
    assert list(actual) == list(expected)
    np.testing.assert_allclose(actual, expected, atol=1e-5, rtol=0)
    np.testing.assert_allclose(model(rows[:1]), expected[:1], atol=1e-5, rtol=0)
    return model


def test_a_table_s_raw_cells_give_targets_in_their_own_units(lab):
    table = make_table(200).drop(columns=["size", "sold"])
    random = np.random.default_rng(1)
    table.insert(1, "floor", random.choice([2, 10, -1, np.nan], 200))
    table.insert(2, "day", pd.Timestamp("2020-01-01") + pd.to_timedelta(range(200), "D"))
    table["lift"], table["garden"] = random.random((2, 200)) < 0.5
    table["町"] = random.choice(["東京", "a,b"], 200)
    table.loc[199, "町"] = "only in validation"
    table["weight"] = table.c * 3
    table.to_csv(lab.folder / "data.csv", index=False)
    flags = "--target", "weight,price", "--categorical", "floor,lift"
    lab.weir("ingest", "data.csv", *flags, "-o", "data")
    model = "dense:12,gelu,batchnorm,dropout:0.2,residual(dense:9,leakyrelu,batchnorm),tanh,"
    lab.train("--epochs", 2, "--split", "tail", model=model + "residual(dense:9,sigmoid),dense")

    table.loc[:9, "colour"] = ["unseen", np.nan] * 5
    table.loc[5:14, ["b", "day"]] = None
    table.iloc[:, ::-1].to_csv(lab.folder / "new.csv", index=False)
    table["day"] = (table.day - pd.Timestamp(0)).dt.days
    exported, expected = Exported(lab), lab.predict("new.csv")
    actual = exported(table).add_prefix("prediction_")
    assert list(actual) == list(expected)
    np.testing.assert_allclose(actual / expected.std(), expected / expected.std(), 0, 2e-5)

    numbers, categories = exported.about["inputs"]
    assert (numbers["columns"], numbers["dates"]) == (["a", "day", "b", "c", "garden"], ["day"])
    assert categories["columns"] == ["floor", "colour", "lift", "町"]
    assert categories["categories"]["floor"] == ["-1", "2", "10"]
    shown = [line.split() for line in lab.weir("export", "run", "-o", "m").stdout.splitlines()]
    for tensor in numbers, categories, exported.about["output"]:
        for place, name in enumerate(tensor["columns"]):
            assert [str(place), name] in [words[:2] for words in shown]


def test_sentinels_are_missing_to_the_model_and_to_its_export(lab):
    table = make_table(300).drop(columns=["size", "sold"])
    table["stamp"] = 1_700_000_000.0 + np.arange(300)
    marks = {"a": [-200], "b": [-9999, -8888], "stamp": [-9999]}
    blank = table.copy()
    for first, (name, values) in enumerate(marks.items()):
        table.loc[first::5, name] = np.resize(values, 60)
        blank.loc[first::5, name] = np.nan
    predicted = {}
    for name, rows in (("blank", blank), ("data", table)):
        rows.to_csv(lab.folder / f"{name}.csv", index=False)
        lab.weir("ingest", f"{name}.csv", "--target", "price", "-o", name)
        lab.train("--epochs", 3, "--split", "tail", data=name, out=f"{name}-run")
        predicted[name] = lab.predict(f"{name}.csv", run=f"{name}-run")
    expected = predicted["blank"]
    np.testing.assert_array_equal(predicted["data"], expected)

    real = [f"--not-na={value}" for value in (-200, -9999, -8888)]
    lab.weir("ingest", "data.csv", "--drop", "price", *real, "-o", "kept")
    for actual in (lab.predict("kept", run="data-run"), Exported(lab, "data-run")(table)):
        np.testing.assert_allclose(actual, expected, 0, 2e-5 * expected.std().item())
    table.loc[:5, "price"] = -9999
    table.to_csv(lab.folder / "new.csv", index=False)
    assert "--na=-9999" in lab.weir.fails("eval", "data-run", "new.csv")


def test_a_time_of_day_has_a_daily_cycle(lab):
    minutes = np.random.default_rng(0).integers(0, 1440, 400)
    table = pd.DataFrame({"at": [f"{m // 60:02}:{m % 60:02}" for m in minutes]})
    table["y"] = np.cos(2 * np.pi * minutes / 720)
    table.to_csv(lab.folder / "data.csv", index=False)
    lab.weir("ingest", "data.csv", "--target", "y", "-o", "data")
    lab.train("--epochs", 60, "--lr", 0.03, model="dense")
    predicted = lab.predict("data.csv").to_numpy()[:, 0]
    np.testing.assert_allclose(predicted, table.y, atol=0.05)  # No straight line comes near.
    exported = Exported(lab)
    assert exported.about["inputs"][0]["times"] == ["at"]
    np.testing.assert_allclose(exported(table.assign(at=minutes / 1440)).y, predicted, atol=1e-4)


@pytest.mark.parametrize("columns", [["a", "b"], ["colour"]])
def test_a_table_of_one_kind_of_column_has_one_input(lab, columns):
    table = lab.table("size", change=lambda table: table[[*columns, "size"]])
    lab.train("--epochs", 1)
    about = assert_gives_the_probabilities(lab, table).about
    assert [each["columns"] for each in about["inputs"]] == [columns]
    assert about["output"]["columns"] == ["large", "medium", "small"]


def test_a_study_s_folds_are_averaged(lab):
    table = lab.table("size")
    lab.sweep("--folds", 3, "--epochs", 1)
    assert assert_gives_the_probabilities(lab, table, run="study").about["folds"] == 3
    table = lab.table("price")
    lab.sweep("--folds", 2, "--epochs", 1, "--overwrite")
    expected = lab.predict("data", run="study")
    np.testing.assert_allclose(Exported(lab, "study")(table), expected, 2e-6)


@pytest.mark.parametrize(
    ("model", "flags"),
    [
        ("conv:4:3,relu,maxpool:2,dropout:0.3,conv:5:2:same,tanh,flatten,dense:7,relu,dense", ()),
        ("conv:4:4:stride=2:same,batchnorm,gelu,avgpool:3:stride=2:same,dense", ()),
        ("conv:3:3:pad=2:nobias,maxpool:3:stride=2:pad=1,avgpool:3:stride=1:pad=2,dense", ()),
        ("conv:3:1:stride=3:same,maxpool:2:same,flatten,flatten,dense", ()),
        ("residual(conv:5:3:stride=2:same,batchnorm,residual(leakyrelu)),globalavgpool,dense", ()),
        ("batchnorm,conv:3:5:stride=9", ("--resize", "6x7")),
        ("dense:5,sigmoid,dense", ("--resize", "23x4", "--augment", "flip")),
    ],
)
def test_every_layer_on_images(lab, model, flags):
    pixels, _ = images.ingest(lab, (11, 14, 3))
    lab.train("--epochs", 2, "--lr", 0.01, *flags, model=model)
    (about,) = assert_gives_the_probabilities(lab, pixels).about["inputs"]
    assert (about["name"], about["shape"], about["white"]) == ("images", [None, 11, 14, 3], 255)


@pytest.mark.parametrize("channels", [1, 3])
def test_imagenet_s_normalisation_is_built_in(lab, channels):
    pixels, _ = images.ingest(lab, (9, 8, channels))
    write_torchvision_file(lab)
    flags = "--init", "start.safetensors", "--freeze", "--resize", 7
    lab.train("--epochs", 1, *flags, model=SMALL_RESNET)
    assert_gives_the_probabilities(lab, pixels)


@pytest.mark.parametrize(
    ("shape", "flags"), [((6,), ()), ((6,), ("--scale", 0.25)), ((2, 3, 2, 2), ()), ((5, 5, 1), ())]
)
def test_arrays_are_fed_as_they_were_ingested(lab, shape, flags):
    x = np.random.default_rng(0).random((40, *shape), np.float32)
    if shape == (6,) and not flags:
        x = x * 50 - 9
        x[::7, 2] = np.nan
    np.savez(lab.folder / "data.npz", x=x, y=np.arange(40) % 3)
    lab.weir("ingest", "data.npz", "-o", "data", *flags)
    lab.train("--epochs", 1)
    assert_gives_the_probabilities(lab, x)


RESNETS = [("resnet18", 33)] + [("resnet18", 224), ("resnet50", 64)] * THOROUGH


@pytest.mark.memory
@pytest.mark.parametrize(("preset", "side"), RESNETS)
def test_a_resnet_is_exported_in_less_memory_than_its_weights(lab, preset, side):
    pixels, _ = images.ingest(lab, (side, side, 3), rows=6)
    lab.train("--epochs", 1, "--val", 0, "--optimizer", "sgd", "--lr", 1e-4, model=preset)
    assert_gives_the_probabilities(lab, pixels)
    idle_bytes, _ = lab.weir.peak_bytes("inspect", "data")
    peak_bytes, summary = lab.weir.peak_bytes("export", "run", "-o", "model.onnx")
    assert peak_bytes < idle_bytes + (6 << 20) < summary["file_bytes"]


def test_the_file_is_whole_or_untouched(lab):
    lab.table("price")
    lab.train("--epochs", 1, model="dense:2000,dense")
    assert "-o FILE.onnx" in lab.weir.fails("export", "run", code=2)
    assert "data is not a run" in lab.weir.fails("export", "data", "-o", "model.onnx")
    assert "not an ONNX model" in lab.weir.fails("export", "run", "-o", "run/model.safetensors")
    first, before = Exported(lab).path.read_bytes(), set(lab.folder.iterdir())
    assert Exported(lab).path.read_bytes() == first
    for most_bytes in 10_000, len(first) - 1:
        done = subprocess.run(
            lab.weir.command("export", "run", "-o", "model.onnx"),
            cwd=lab.folder,
            preexec_fn=lambda most=most_bytes: resource.setrlimit(
                resource.RLIMIT_FSIZE, (most, most)
            ),
            capture_output=True,
            check=False,
        )
        assert done.returncode == 1 and b"File too large" in done.stderr
        assert set(lab.folder.iterdir()) == before
        assert (lab.folder / "model.onnx").read_bytes() == first


@pytest.mark.skipif(not THOROUGH, reason="reads over 2 GiB; set WEIR_THOROUGH=1")
def test_more_than_a_file_can_hold_is_refused(lab):
    lab.table("price")
    lab.sweep("--folds", 40, "--epochs", 1)
    lab.train("--epochs", 1, "--batch", 300, model="dense:3800,dense:3800,dense")
    for fold in lab.folder.glob("study/best/fold-*"):
        shutil.rmtree(fold)
        fold.symlink_to(lab.folder / "run")
    assert "export the folds one by one" in lab.weir.fails("export", "study", "-o", "model.onnx")
    assert not list(lab.folder.glob("model.onnx*"))
    assert Exported(lab, "study/best/fold-0").about["folds"] == 1


def test_titanic_as_pandas_reads_it(lab, data):
    path = data / "tables/titanic-train.csv"
    lab.weir("ingest", path, "--target", "Survived", "--categorical", "Pclass,Cabin", "-o", "data")
    lab.train()
    assert_gives_the_probabilities(lab, pd.read_csv(path), path)
