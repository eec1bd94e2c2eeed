"""Runs and studies as a later weir might write them."""

import pytest
from pipeline.seals import change_json, change_notes


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("name", "verbs"),
    [
        ("run/run.json", ["train", "predict", "report"]),
        ("run/checkpoint.safetensors", ["train"]),
        ("study/study.json", ["sweep", "report"]),
        ("study/trials/000000.json", ["sweep", "report"]),
        ("study/best/best.json", ["predict", "report"]),
    ],
)
def test_a_newer_format_is_named_and_left_alone(lab, name, verbs):
    lab.table("price", rows=40)
    folder = name.split("/")[0]
    making = lab.arguments if folder == "run" else lab.sweeping
    lab.weir(*making("--epochs", 1))
    change = change_json if name.endswith(".json") else change_notes
    change(lab.folder / name, lambda document: document.update(format=3))
    before = files_in(lab.folder / folder)
    using = {"predict": ("predict", folder, "data"), "report": ("report", folder)}
    for verb in verbs:
        message = lab.weir.fails(*using.get(verb, making("--epochs", 2)))
        assert f"{name} is in format 3, and this weir reads up to 2; upgrade weir" in message
    assert files_in(lab.folder / folder) == before


def test_a_training_with_an_unknown_flag_predicts_but_is_not_continued(lab):
    lab.table("price", rows=40)
    lab.train("--epochs", 1)
    path, expected = lab.folder / "run/run.json", lab.predict("data")
    change_json(path, lambda run: run["settings"].update({"warm-up": 5}))
    assert lab.predict("data").equals(expected)
    assert "it has --warm-up, which needs a later weir" in lab.refused("--epochs", 2)
    change_json(path, lambda run: run["settings"].update({"warm-up": None}))
    assert lab.train("--epochs", 2)["epochs"] == 2
