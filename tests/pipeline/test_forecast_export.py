"""A forecast as ONNX, beside `weir predict`."""

import json

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from pipeline import series

LOOKBACK, HORIZON = 13, 3
WINDOW = ("--lookback", LOOKBACK, "--horizon", HORIZON, "--epochs", 1)


def cells(table, tensor):
    """One series' rows as an input takes them."""
    days = (table.select_dtypes("datetime") - pd.Timestamp(0)) / pd.Timedelta(days=1)
    if tensor["name"] == "days":
        return days.when.to_numpy()
    columns = table.assign(**days)[tensor["columns"]]
    if tensor["type"] == "str":
        return columns.fillna("").to_numpy(object)
    return columns.to_numpy(tensor["type"])


def check(lab, table, run="run", rtol=1e-4):
    about = lab.weir.json("export", run, "-o", "model.onnx")
    onnx.checker.check_model(lab.folder / "model.onnx", full_check=True)
    session = onnxruntime.InferenceSession(lab.folder / "model.onnx")
    assert (
        json.loads(session.get_modelmeta().custom_metadata_map["weir"])["forecast"]
        == about["forecast"]
    )
    count = len(table) + 1 - LOOKBACK - HORIZON
    inputs = {
        tensor["name"]: np.ascontiguousarray(
            np.moveaxis(sliding_window_view(cells(table, tensor), tensor["shape"][1], 0), -1, 1)[
                :count
            ]
        )
        for tensor in about["inputs"]
    }
    (got,) = session.run(None, inputs)
    assert list(got.shape) == [count, *about["output"]["shape"][1:]]
    table.to_csv(lab.folder / "input.csv", index=False)
    expected = lab.predict("input.csv", run=run)[LOOKBACK - 1 : -HORIZON]
    if about["forecast"]["quantiles"]:
        expected = expected.filter(like="_q")
    assert expected.notna().all(axis=None)
    np.testing.assert_allclose(got.reshape(count, -1), expected, rtol=rtol)
    return {tensor["name"]: tensor.get("columns") for tensor in about["inputs"]}


@pytest.mark.parametrize("model", ["forecaster", "lstm:4,dense"])
def test_columns_gaps_and_the_calendar_are_prepared_inside(lab, model):
    table = series.hourly()
    table["sky"] = np.where(table.heat > 20, "sun", "fog")
    table["paid"] = table.when - pd.to_timedelta(table.index % 5, "D")
    table.loc[[20, 41, 42, 43, 90], ["sales", "heat", "sky"]] = np.nan
    series.ingest(lab, table)
    lab.train(*WINDOW, "--known", "offer,sky", "--quantiles", "0.4,0.6", model=model)
    table.loc[70, "heat"] = 1e4
    assert check(lab, table[:120]) == {
        "targets": ["sales"],
        "numbers": ["offer", "heat", "paid"],
        "categories": ["sky"],
        "days": None,
    }
    assert "it reads only offer, sky." in lab.weir("export", "run", "-o", "model.onnx").stdout


def test_a_target_alone_needs_no_other_input_and_keeps_its_detail(lab):
    table = pd.DataFrame({"step": range(400), "sales": series.hourly().sales.round(2) + 1e9})
    series.ingest(lab, table, time="step")
    lab.train(*WINDOW, model="dense")
    assert check(lab, table[:60], rtol=1e-12) == {"targets": ["sales"]}


def test_a_study_of_many_series_and_targets_gives_its_folds_mean(lab):
    series.ingest(lab, series.shops(), "--group", "shop", target="sales,heat")
    lab.sweep(*WINDOW, "--vary", "lr=0.001,0.01", "--folds", 2, model="dense:8,tanh,dense")
    table = series.hourly(90, 9, 300, 20).assign(shop="new")
    table.loc[20:40, "heat"] = np.nan
    table.loc[50:70, "sales"] = 0.0
    table.loc[50:70, "heat"] = 20.0
    check(lab, table, "study", rtol=1e-3)


def test_keras_format_is_refused_with_the_way_out(lab):
    series.ingest(lab, series.hourly())
    lab.train(*WINDOW, model="dense")
    assert "-o FILE.onnx" in lab.weir.fails("export", "run", "-o", "model.keras", code=2)
    assert not (lab.folder / "model.keras").exists()
