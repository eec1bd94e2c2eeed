"""weir.train and its run, held against the command."""

import json
import os
import pickle
import signal
import sys
import threading
import typing
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

import weir

pytestmark = pytest.mark.filterwarnings("ignore::weir.SameSeedWarning")

MODEL = "dense:16,relu,dense"


@pytest.fixture
def sizes(frame):
    return weir.ingest(frame, "sizes", target="size", drop="kind")


def test_a_training_is_the_commands(sizes, frame, command):
    run = weir.train(sizes, model=MODEL, lr=0.01, epochs=4, weight_decay=1e-3, patience=None)
    flags = ["--model", MODEL, "--lr", 0.01, "--epochs", 4, "--weight-decay", 0.001]
    assert run.val_loss == command.json("train", "sizes", *flags, "-o", "typed")["val_loss"]
    history = pd.read_csv("typed/history.csv")
    for name in ("epoch", "loss", "val_loss", "val_rmse"):
        assert run.history[name] == pytest.approx(list(history[name]), 1e-14)

    command("predict", "typed", "sizes", "-o", "typed.csv")
    expected = pd.read_csv("typed.csv")["prediction"].astype("f4")
    np.testing.assert_array_equal(run.predict(sizes), expected)
    np.testing.assert_array_equal(run.predict(frame[["shade", "b, too", "a"]]), expected)
    np.testing.assert_array_equal(weir.load("typed").predict(frame), expected)
    scores = run.evaluate((frame.drop(columns="size"), frame["size"].to_numpy()))
    assert scores["rmse"] == pytest.approx(np.sqrt(np.mean((expected - frame["size"]) ** 2)), 1e-5)

    run.save("saved")
    assert (
        Path("saved/model.safetensors").read_bytes() == Path("typed/model.safetensors").read_bytes()
    )
    inputs = 2 + 3 + 1  # Numbers, shades, and where "b, too" is missing.
    assert load_file("saved/model.safetensors")["dense_1.kernel"].shape == (inputs, 16)
    assert command("predict", "saved", "sizes").stdout == Path("typed.csv").read_text()


def test_classes_keep_their_type_and_order(frame, pictures):
    x = frame[["a", "b, too", "shade"]]
    for y in (frame["kind"], (frame["a"] > 0).rename("up"), np.where(frame["a"] > 0, 10, 9)):
        run = weir.train((x, y), MODEL, lr=0.02, task="classification", quiet=True)
        assert list(run.classes) == sorted(set(y))
        probabilities = run.predict_proba(x)
        np.testing.assert_allclose(probabilities.sum(axis=1), 1, 1e-6)
        assert np.mean(run.predict(x) == y) > 0.9
    run = weir.train(pictures, ["conv:4:3", "relu", "dense"], lr=0.01, epochs=40, val_data=pictures)
    np.testing.assert_array_equal(run.predict(pictures[0] / 255), pictures[1])
    assert run.val_accuracy == 1


def test_a_row_of_missing_cells_still_gets_its_prediction(sizes, frame):
    run = weir.train(sizes, MODEL, epochs=1)
    holed = frame[:5].copy()
    holed.iloc[[0, 4]] = np.nan
    predictions = run.predict(holed)
    blank = holed.astype(object).fillna(" ")
    np.testing.assert_array_equal(run.predict(blank), predictions)
    assert predictions.shape == (5,)
    np.testing.assert_array_equal(predictions[1:4], run.predict(frame)[1:4])
    assert run.predict(frame[:0]).shape == (0,)


def test_named_targets_are_matched_by_name(frame):
    x, y = frame[["a", "shade"]], pd.DataFrame({"up": frame["size"], "down": -frame["size"]})
    run = weir.train((x, y), MODEL, lr=0.02)
    assert run.evaluate((x, y[["down", "up"]])) == run.evaluate((x, y.to_numpy()))
    with pytest.raises(weir.InputError, match="takes named columns"):
        run.predict(x.to_numpy())


def test_without_out_nothing_is_left(frame, tmp_path):
    descriptors = len(os.listdir("/proc/self/fd"))
    run = weir.train(frame, MODEL, target="kind", epochs=1, val_data=frame[:50])
    with pytest.raises(weir.DivergedError, match="Try a lower rate"):
        weir.train(frame, MODEL, target="size", optimizer="sgd", lr=1e9)
    copy = pickle.loads(pickle.dumps(run))
    np.testing.assert_array_equal(copy.predict_proba(frame), run.predict_proba(frame))
    tuned = weir.train(frame, target="kind", init=run, lr=0, epochs=1, val=0)
    np.testing.assert_array_equal(tuned.predict_proba(frame), run.predict_proba(frame))
    assert [path.name for path in tmp_path.rglob("*")] == ["scratch"]
    assert len(os.listdir("/proc/self/fd")) == descriptors


def test_nothing_is_replaced_unasked(sizes):
    first = weir.train(sizes, MODEL, epochs=1, out="run")
    second = weir.train(sizes, MODEL, epochs=1, seed=1)
    with pytest.raises(weir.ExistsError, match="already holds a run"):
        second.save("run")
    with pytest.raises(weir.ExistsError):
        second.save("sizes", overwrite=True)
    second.save("run", overwrite=True)
    assert weir.load("run").val_loss == second.val_loss != first.val_loss
    with pytest.raises(weir.InputError, match="now holds another model"):
        first.predict(sizes)


def test_the_same_seed_again_is_warned_of(sizes):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        first = weir.train(sizes, MODEL, epochs=1, seed=901, out="run")
        weir.train(sizes, MODEL, epochs=1, seed=901, out="run")
        weir.train(sizes, MODEL, epochs=1, seed=902)
    with pytest.warns(weir.SameSeedWarning, match="same model") as caught:
        assert weir.train(sizes, MODEL, epochs=1, seed=901).val_loss == first.val_loss
    assert caught[0].filename == __file__


def test_ctrl_c_stops_a_training_that_then_resumes(sizes, request):
    """The signal comes from another thread, which runs only if the GIL is free."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell may ignore it.
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    begun = threading.Event()
    main = threading.get_ident()
    thread = threading.Thread(
        target=lambda: begun.wait() and signal.pthread_kill(main, signal.SIGINT)
    )
    thread.start()
    seen = []
    with pytest.raises(KeyboardInterrupt):
        weir.train(
            sizes,
            MODEL,
            epochs=10**5,
            out="run",
            quiet=True,
            callback=lambda epoch: begun.set() or seen.append(epoch),
        )
    thread.join()
    epochs = len(seen) + 3
    resumed = []
    run = weir.train(sizes, MODEL, epochs=epochs, out="run", quiet=True, callback=resumed.append)
    assert 1 < resumed[0].number <= len(seen) + 2
    assert (
        run.history["loss"] == weir.train(sizes, MODEL, epochs=epochs, quiet=True).history["loss"]
    )


def test_a_callbacks_exception_is_raised_even_at_the_last_epoch(sizes, scratch):
    with pytest.raises(ZeroDivisionError):
        weir.train(sizes, MODEL, epochs=1, callback=lambda epoch: 1 / 0)
    assert not list(scratch.iterdir())


def test_progress_in_a_log_and_in_a_notebook(sizes, capsys, monkeypatch):
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    run = weir.train(sizes, MODEL, epochs=3, device="cpu")
    lines = capsys.readouterr().err.splitlines()
    assert [line[:9] for line in lines] == ["epoch 1/3", "epoch 2/3", "epoch 3/3"]
    last = f"val_loss {run.history['val_loss'][-1]:.4f}"
    assert last in lines[-1]

    monkeypatch.setitem(sys.modules, "ipykernel", sys)
    weir.train(sizes, MODEL, epochs=3, device="cpu")
    shown = capsys.readouterr().err
    assert shown.count("\n") == 1 and last in shown.split("\r")[-1]
    weir.train(sizes, MODEL, epochs=3, quiet=True)
    assert capsys.readouterr() == ("", "")


def test_the_plan_and_its_refusal(sizes):
    plan = weir.plan(sizes, "dense:2048,dense:2048,dense")
    assert plan["parameters"] == 7 * 2048 + 2049 * 2048 + 2049
    with pytest.raises(weir.BudgetError, match="It would run with --mem"):
        weir.train(sizes, "dense:2048,dense:2048,dense", mem=plan["plan"]["host_bytes"] // 2)


def test_a_sweep_is_the_commands(sizes, frame, command, scratch):
    model = "dense:{width},relu,dense"
    vary = {"width": [4, 8], "weight_decay": "log:1e-4:1e-2"}
    study = weir.sweep(sizes, model, vary=vary, trials=3, folds=2, epochs=2)
    flags = [
        "--vary",
        "width=4,8",
        "--vary",
        "weight-decay=log:1e-4:1e-2",
        "--trials",
        3,
        "--folds",
        2,
    ]
    best = command.json("sweep", "sizes", "--model", model, *flags, "--epochs", 2, "-o", "typed")[
        "best"
    ]
    table = pd.read_csv("typed/trials.csv")
    columns = ["trial", "width", "weight-decay", "state", "val_loss"]
    pd.testing.assert_frame_equal(pd.DataFrame(study.trials)[columns], table[columns])
    assert study.best.val_loss == pytest.approx(best["val_loss"])
    folds = [fold.predict(frame) for fold in study.best.folds]
    np.testing.assert_allclose(study.best.predict(frame), np.mean(folds, axis=0), 1e-6)
    study.best.save("saved")
    assert (
        command("predict", "saved", "sizes").stdout == command("predict", "typed", "sizes").stdout
    )
    assert not list(scratch.iterdir())


def test_exports_and_reports(sizes, command):
    run = weir.train(sizes, MODEL, epochs=1)
    run.save("run")
    run.export("held.onnx")
    command("export", "run", "-o", "typed.onnx")
    assert Path("held.onnx").read_bytes() == Path("typed.onnx").read_bytes()
    run.report("run.html")
    assert MODEL in Path("run.html").read_text()
    assert (
        weir.devices()["cpu"]["name"]
        == json.loads(command("devices", "--json").stdout)["cpu"]["name"]
    )


def test_keywords_that_would_do_nothing_are_refused(sizes):
    with pytest.raises(TypeError, match="'device'"):
        sizes.verify(device="cuda")
    with pytest.raises(TypeError, match="'append'"):
        weir.train(np.eye(3), MODEL, append=True)
    with pytest.raises(TypeError, match="target= is for"):
        weir.plan(sizes, MODEL, target="size")
    assert weir.plan(sizes, MODEL, target=None)["train_rows"] == 360


def test_held_out_rows_are_read_like_the_others(frame):
    marked = frame.astype({"b, too": object}).fillna({"b, too": "lost"})
    keywords = {"target": "size", "epochs": 1, "quiet": True}
    run = weir.train(marked, MODEL, val_data=marked[:50], na="lost", **keywords)
    assert run.val_loss == weir.train(frame, MODEL, val_data=frame[:50], **keywords).val_loss


def test_the_typed_keywords_are_the_librarys():
    from weir import _call, _keywords

    own, beside = {"model", "vary", "dry_run", "append"}, {"quiet", "sample_weight", "groups"}
    flags = _call.keywords_of("context", "source", "ingest", "train", "sweep").keys() - own
    assert typing.get_type_hints(_keywords.Sweeping).keys() - beside == flags


def test_a_folded_result_is_the_mean_of_the_folds(sizes):
    study = weir.sweep(sizes, MODEL, folds=3, epochs=3, quiet=True)
    for key in "loss", "val_loss", "val_rmse", "val_mae":
        scores = [fold.result[key] for fold in study.best.folds]
        assert len(set(scores)) == 3
        assert study.best.result[key] == pytest.approx(np.mean(scores))
    assert study.best.result["val_rmse"] == study.summary["best"]["val_rmse"]
    old = weir.load(Path(__file__).parents[1] / "formats/1/study")
    assert old.result["val_loss"] == pytest.approx(np.mean([f.val_loss for f in old.folds]))


@pytest.mark.parametrize(("labels", "positive"), [((False, True), False), ((0, 1), 0.0)])
def test_the_positive_class_is_given_as_a_label(frame, labels, positive):
    data = frame[["a"]].to_numpy(), np.where(frame["size"] > 120, labels[1], labels[0])
    rarer = weir.train(data, MODEL, epochs=30, quiet=True)
    named = weir.train(data, MODEL, epochs=30, positive=positive, quiet=True)
    for run, label in (rarer, 1), (named, 0):
        scores = run.evaluate(data)
        assert scores["f1"] == scores["classes"][label]["f1"] != scores["classes"][1 - label]["f1"]


@pytest.mark.parametrize("keywords", [{"checkpoint_every": 1}, {"overwrite": True}])
def test_keywords_that_need_a_folder(sizes, keywords):
    for call in weir.train, weir.sweep:
        with pytest.raises(weir.UsageError, match="does nothing without an out="):
            call(sizes, MODEL, **keywords)


def test_init_takes_a_name_on_the_hub(tmp_path, monkeypatch, pictures):
    from pipeline import hub

    huggingface_hub = pytest.importorskip("huggingface_hub")
    backbone = hub.from_timm(tmp_path / "cached", "resnet10t", 32)

    def download(name, allow_patterns):
        assert sorted(allow_patterns) == sorted(hub.FILES)
        if name != "someone/small.a1":
            raise OSError("404")
        return tmp_path / "cached"

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    x = pictures[0][:, :8].repeat(4, 1).repeat(4, 2)
    run = weir.train((x, pictures[1]), init="someone/small.a1", freeze=True, epochs=2)
    np.testing.assert_allclose(run.predict_features(x), backbone.features(x), atol=1e-4)
    with pytest.raises(weir.InputError, match=r"not a path.*404"):
        weir.train((x, pictures[1]), init="someone/else")
    with pytest.raises(weir.Error, match="cached/mistyped"):
        weir.train((x, pictures[1]), init="cached/mistyped")


def test_masks_are_predicted_as_images(tmp_path):
    from pipeline.test_masks import save, scenes

    pixels, classes = scenes(12)
    for row in range(12):
        save(tmp_path, f"photos/{row:02}.png", pixels[row])
        save(tmp_path, f"masks/{row:02}.png", classes[row])
    dataset = weir.ingest("photos", "data", masks="masks")
    run = weir.train(dataset, "conv:3:1", lr=1, epochs=300)
    np.testing.assert_array_equal(run.predict("photos"), classes)
    assert run.predict_proba(pixels).shape == (*classes.shape, 3)
    assert run.evaluate("photos", masks="masks")["iou"] == 1
