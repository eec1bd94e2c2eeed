"""lstm, gru and rnn in --model: against PyTorch's own layers, in ONNX, and under a budget."""

import json

import numpy as np
import onnx
import pytest
from pipeline.seals import change_json
from pipeline.test_export import assert_gives_the_probabilities
from pipeline.test_graph import ingest_tokens

BRIEFLY = "--epochs", 3, "--lr", 0.03, "--val", 0, "--overwrite"


def ingest_signals(lab, shape=(24, 7, 3), padded=False):
    """The class says in which of the first three steps the first channel is largest."""
    x = np.random.default_rng(0).standard_normal(shape).astype(np.float32)
    y = x[:, :3, 0].argmax(1)
    for row in range(len(x) * padded):
        x[row, : row % 3] = x[row, shape[1] - row % 2 :] = np.nan
    np.savez(lab.folder / "data.npz", x=x, y=y)
    lab.weir("ingest", "data.npz", "-o", "data")
    return x, y


def torch_layer(torch, tensors, name, x):
    """One direction of PyTorch's layer on weir's weights. Gives every output, and the states."""
    kind, kernel = name.partition("_")[0], tensors[f"{name}.kernel"]
    recurrent, bias = tensors[f"{name}.recurrent_kernel"], tensors[f"{name}.bias"]
    layer = getattr(torch.nn, kind.upper())(len(kernel), len(recurrent), batch_first=True)
    weights = [kernel.T, recurrent.T, *(bias if kind == "gru" else (bias, 0 * bias))]
    if kind == "gru":  # It has the reset gate first.
        weights = [torch.cat([w.chunk(3)[gate] for gate in (1, 0, 2)]) for w in weights]
    names = "weight_ih_l0", "weight_hh_l0", "bias_ih_l0", "bias_hh_l0"
    return torch.func.functional_call(layer.double(), dict(zip(names, weights, strict=True)), x)


@pytest.mark.parametrize("kind", ["lstm", "gru", "rnn"])
def test_a_stack_agrees_with_pytorch(lab, kind):
    pytorch = pytest.importorskip("pipeline.pytorch")
    torch = pytorch.torch

    def forward(layers, tokens):
        def run(name, x):
            return torch_layer(torch, layers.tensors, f"{kind}_{name}", x)

        x = layers("embedding:9:4", tokens)
        x = torch.cat([run("1_forward", x)[0], run("1_backward", x.flip(1))[0].flip(1)], 2)
        x = run("2", x.flip(1))[0].flip(1)
        states = run("3", x)[1]
        both = [
            run(f"4_{way}", z)[0][:, -1] for way, z in (("forward", x), ("backward", x.flip(1)))
        ]
        return layers(
            "dense", torch.cat([*(state.reshape(len(x), -1) for state in states), *both], 1)
        )

    model = f"embedding:9:4,{kind}:5:bidirectional,{kind}:17:backwards,"
    model += f"concat({kind}:3:states|{kind}:2:bidirectional),dense"
    pytorch.check(lab, model, *ingest_tokens(lab), forward)


def test_weights_start_as_in_keras(lab):
    ingest_signals(lab)
    still = "--epochs", 1, "--lr", 1e-20, "--optimizer", "sgd", "--val", 0
    result = lab.train(*still, model="lstm:6:bidirectional,gru:5,dense")
    assert [(each["shape"], each["parameters"]) for each in result["layers"]] == [
        ([7, 12], 2 * 24 * (3 + 6 + 1)),
        ([5], 15 * (12 + 5 + 2)),
        ([3], 18),
    ]
    weights = lab.weights()
    for name in "lstm_1_forward", "lstm_1_backward", "gru_1":
        recurrent = weights[f"{name}.recurrent_kernel"]
        np.testing.assert_allclose(recurrent @ recurrent.T, np.eye(len(recurrent)), atol=1e-6)
    forget_bias = np.repeat([0, 1, 0, 0], 6)
    np.testing.assert_allclose(weights["lstm_1_backward.bias"], forget_bias, atol=1e-9)


def operators(lab, exported):
    return {node.op_type for node in onnx.load(lab.folder / exported.path).graph.node}


def test_onnx_has_its_own_operators_where_they_will_do(lab):
    x, _ = ingest_signals(lab)
    model = "lstm:4:bidirectional:dropout=0.1,gru:5:backwards,gru:4:resetbefore:nobias,"
    model += "rnn:6:activation=relu,concat(lstm:3:states:activation=relu|gru:2:bidirectional),dense"
    lab.train(*BRIEFLY, model=model)
    used = operators(lab, assert_gives_the_probabilities(lab, x))
    assert {"LSTM", "GRU", "RNN"} <= used and "Scan" not in used


@pytest.mark.parametrize("padded", [False, True])
def test_onnx_scans_other_activations_and_masks(lab, padded):
    x, _ = ingest_signals(lab, padded=padded)
    model = "lstm:4:bidirectional:recurrentactivation=oldhardsigmoid,gru:5:activation=elu,"
    model += "gru:4:resetbefore:recurrentactivation=hardsigmoid,rnn:6:activation=linear:nobias,"
    model += "concat(lstm:3:states:activation=silu|gru:2:zeromasked:activation=selu),dense"
    lab.train(*BRIEFLY, model=model)
    assert "Scan" in operators(lab, assert_gives_the_probabilities(lab, x))


def test_onnx_takes_first_states(lab):
    """--model has no way to give them, so the stored graph is changed."""
    x, _ = ingest_signals(lab)
    decoders = "lstm:4|lstm:4:activation=elu|gru:4|gru:4:activation=elu|rnn:4"
    lab.train(*BRIEFLY, model=f"concat(lstm:4:states|{decoders}),dense")
    before = lab.predict("data", "--proba")

    def give_states(run):
        encoder, *others = (n for n in run["graph"]["nodes"] if ":4" in n["layer"])
        for node in others:
            states = [f"{encoder['name']}:{i}" for i in (1, 2)][: 1 + ("lstm" in node["layer"])]
            node["layer"] += ":initial"
            node["inputs"][1:1] = states

    change_json(lab.folder / "run/run.json", give_states)
    assert not lab.predict("data", "--proba").equals(before)
    assert_gives_the_probabilities(lab, x)


def test_padding_changes_no_result(lab):
    x, _ = ingest_signals(lab, padded=True)
    lab.train(*BRIEFLY, model="gru:4:bidirectional,rnn:4:backwards,lstm:3:bidirectional,dense")
    moved = [np.roll(row, -np.isfinite(row[:, 0]).argmax(), 0) for row in x]
    np.save(lab.folder / "moved.npy", moved)
    shares = [
        lab.predict(rows, "--proba").filter(like="probability") for rows in ("data", "moved.npy")
    ]
    np.testing.assert_allclose(*shares, atol=1e-6)


@pytest.mark.memory
def test_a_budget_recomputes_along_time_and_changes_no_bit(lab):
    ingest_signals(lab, (32, 1500, 2))
    model = "lstm:24:dropout=0.1:recurrentdropout=0.1,gru:16,dense"
    flags = "--epochs", 2, "--val", 0, "--batch", 32, "--threads", 2
    free_bytes, _ = lab.weir.peak_bytes(*lab.arguments(*flags, model=model, out="free"))
    budget = free_bytes - (16 << 20)  # The tapes take 41 MiB.
    peak_bytes, result = lab.weir.peak_bytes(*lab.arguments(*flags, "--mem", budget, model=model))
    assert peak_bytes <= budget
    assert "recomputation" in json.dumps(result["plan"]["economies"])
    assert result["plan"]["micro_batch"] == 32
    free = lab.weights("free")
    for name, values in lab.weights().items():
        np.testing.assert_array_equal(values, free[name], name)


def test_a_convolution_before_it_leaves_it_its_rows(lab):
    """On the CPU a convolutional model is otherwise sliced until it fits the cache."""
    ingest_signals(lab, (32, 3000, 2))
    flags = "--val", 0, "--batch", 32, "--dry-run"
    recurrent, plain = (
        lab.train(*flags, model=f"conv:128:3:causal,relu,{layer},dense")["plan"]["micro_batch"]
        for layer in ("gru:8", "globalavgpool")
    )
    assert plain < recurrent == 32


def test_a_sweep_gives_each_trial_its_own_two_rates(lab):
    ingest_signals(lab)
    flags = "--epochs", 2, "--lr", 0.03, "--val", 0.25, "--seed", 1
    model = "lstm:4:dropout={a}:recurrentdropout={b},dense"
    lab.sweep(*flags, "--vary", "a=0,0.2,0.5", "--vary", "b=0,0.1,0.4", "--threads", 1, model=model)
    trials = lab.trials()
    assert len(trials) == 9
    for trial in trials.itertuples():
        alone = lab.train(*flags, "--overwrite", model=model.format(a=trial.a, b=trial.b))
        assert trial.val_loss == pytest.approx(alone["val_loss"], rel=1e-6)
    assert trials["val_loss"].nunique() == 9


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("lstm", "lstm takes a whole number of units"),
        ("gru:4:dropout=1", "below 1"),
        ("lstm:4:resetbefore", "lstm takes"),
        ("rnn:4:activation=softmax", "linear, relu"),
        ("rnn:4:bidirectional:backwards", "rnn takes"),
        ("lstm:4:initial", "initial states come only from a Keras model"),
        ("lstm:4:states,gru:3", "gives one vector"),
        ("flatten,lstm:4", "it needs a sequence"),
    ],
)
def test_what_does_not_suit_is_refused(lab, model, words):
    ingest_signals(lab)
    assert words in lab.refused(model=f"{model},dense", code=2)


def test_a_table_s_rows_are_no_sequences(lab):
    lab.table("size")
    assert "--lookback" in lab.refused(model="lstm:4,dense", code=2)
