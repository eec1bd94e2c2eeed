"""Models that are not a chain, and the graph that a run stores."""

import json

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from pipeline.seals import change_json
from pipeline.test_export import assert_gives_the_probabilities

from pipeline import images, reference

GATED = "conv:4:3,multiply(identity|globalavgpool,dense:4,sigmoid),concat(conv:2:1,mish|elu),dense"
ON_TOKENS = "embedding:9:6,add(dense:6:pointwise,selu|globalavgpool|softmax),globalavgpool,dense"


def ingest_tokens(lab, name="data", change=lambda tokens: tokens):
    """The class says whether a 7 or an 8 is there, which no amount could tell from the others."""
    tokens = np.random.default_rng(0).integers(0, 7, (300, 5))
    labels = np.arange(300) % 3
    tokens[labels > 0, np.arange(200) % 5] = 6 + labels[labels > 0]
    tokens = (tokens * 4) % 9
    np.savez(lab.folder / f"{name}.npz", x=change(tokens), y=labels)
    lab.weir("ingest", f"{name}.npz", "-o", name)
    return tokens, np.eye(3)[labels]


def test_an_embedding_learns_tokens_and_exports(lab):
    tokens, _ = ingest_tokens(lab)
    result = lab.train("--epochs", 40, "--lr", 0.03, model="embedding:9:4,globalavgpool,dense")
    assert result["val_accuracy"] == 1
    odd = tokens.astype(np.float32)
    odd[:4, 2] = 9, -1, 2.5, 1e9
    np.save(lab.folder / "odd.npy", odd)
    assert_gives_the_probabilities(lab, odd, "odd.npy")
    weights = lab.weights()
    known = weights["embedding_1.embeddings"][np.delete(tokens[:4], 2, 1)]
    logits = known.sum(1) / 5 @ weights["dense_1.kernel"] + weights["dense_1.bias"]
    shares = lab.predict("odd.npy", "--proba").iloc[:4, -3:]
    np.testing.assert_allclose(shares, reference.softmax(logits), atol=1e-5)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda tokens: tokens + 1, "such as 9; give it a size above the largest"),
        (lambda tokens: tokens - 1, "such as -1; number the tokens from 0"),
        (lambda tokens: tokens / 2, ".5; number the tokens from 0"),
        (lambda tokens: np.where(tokens == 3, np.nan, tokens), "such as nan; number the tokens"),
    ],
)
def test_what_is_no_token_is_refused(lab, change, words):
    ingest_tokens(lab, change=change)
    assert words in lab.refused(model="masking:none,embedding:9:4,dense", code=(1, 2))


def test_branches_export(lab):
    pixels, _ = images.ingest(lab, (7, 6, 3))
    lab.train("--epochs", 2, "--lr", 0.01, model=GATED.replace("elu", "softmax,silu,batchnorm"))
    assert_gives_the_probabilities(lab, pixels)


def test_element_wise_functions_export(lab):
    """--model offers few of them, so each takes another layer's place in the stored graph."""
    pixels, _ = images.ingest(lab, (7, 6, 3))
    lab.train("--epochs", 2, model="conv:4:3,add(elu,identity|conv:1:1,tanh,relu),dense")
    stored = lab.folder / "run/run.json"
    trained = stored.read_text()
    of_any = (
        "relu6 hardsigmoid hardsilu gelutanh softplus leaky:-2 clip:most=1 clip:least=-1:most=2"
    )
    of_any += " power:3 square abs sin cos floor round logsoftmax stopgradient affine:shift=2"
    of_positive = "sqrt log log1p exp expm1 power:-0.7"
    cases = [{"elu": "affine:scale=9", "identity": layer} for layer in of_any.split()]
    cases += [{"elu": "sigmoid", "identity": layer} for layer in of_positive.split()]
    cases += [
        {"add": layer, "relu": "abs"} for layer in ("subtract", "maximum", "minimum", "greater")
    ]
    cases += [
        {"add": "divide", "relu": "exp"},
        {"add": "equal", "elu": "relu", "relu": "affine:scale=0"},
        {"add": "mask", "tanh": "affine:scale=9", "relu": "round"},
    ]
    for case in cases:

        def replace(run, case=case):
            nodes = run["graph"]["nodes"]
            assert set(case) <= {node["layer"] for node in nodes}
            for node in nodes:
                node["layer"] = case.get(node["layer"], node["layer"])

        stored.write_text(trained)
        change_json(stored, replace)
        assert_gives_the_probabilities(lab, pixels)


def test_sequences_export(lab):
    tokens, _ = ingest_tokens(lab)
    lab.train("--epochs", 9, "--lr", 0.03, model=ON_TOKENS.replace("selu", "selu,batchnorm,elu"))
    assert_gives_the_probabilities(lab, tokens)


@pytest.mark.parametrize(
    "model",
    [
        "conv:6:2x3:same:dilation=3x2:groups=3,tanh,conv:4:3x1:stride=1x2:pad=1x0,maxpool:3x2:same",
        "convtranspose:4:3x2:stride=2x3:extra=1x2,tanh,avgpool:2x3:stride=1x2:same,"
        "convtranspose:3:1x4:stride=2:same:nobias,convtranspose:2:3:dilation=2:pad=1:extra=-1",
    ],
)
def test_windows_export_on_images(lab, model):
    pixels, _ = images.ingest(lab, (7, 6, 3))
    lab.train("--epochs", 3, "--lr", 0.01, model=f"{model},dense")
    assert_gives_the_probabilities(lab, pixels)


def test_windows_export_on_sequences(lab):
    tokens, _ = ingest_tokens(lab)
    model = "embedding:9:4,conv:6:3:causal:dilation=2:groups=2,tanh,convtranspose:5:3:stride=3:same"
    model += ",maxpool:2:same,residual(conv:4:2:stride=2:same:nobias),avgpool:3:stride=1:same,dense"
    lab.train("--epochs", 3, "--lr", 0.01, model=model)
    assert_gives_the_probabilities(lab, tokens)


@pytest.mark.parametrize(
    ("layer", "words"),
    [
        ("conv:4:3x2", "give one number in place of 3x2"),
        ("conv:4:6", "the sequence has only 5 steps by then"),
        ("conv:3:2:groups=3", "its 4 channels do not divide into 3 groups"),
        ("conv:4:2:groups=3", "a divisor of the filters"),
        ("conv:4:2:same:causal", "conv takes"),
        ("convtranspose:4:2:stride=2:extra=2", "less than the stride"),
        ("convtranspose:4:9:pad=8", "its padding leaves no output"),
    ],
)
def test_a_window_that_does_not_suit_is_refused(lab, layer, words):
    ingest_tokens(lab)
    assert words in lab.refused(model=f"embedding:9:4,{layer},dense", code=2)


def test_depthwise_exports_on_images(lab):
    pixels, _ = images.ingest(lab, (7, 6, 3))
    model = "depthwise:3x2:same:multiplier=2,tanh,depthwise:2:stride=2x1:dilation=2:nobias,dense"
    lab.train("--epochs", 3, "--lr", 0.01, model=model)
    assert_gives_the_probabilities(lab, pixels)


def test_depthwise_exports_on_sequences(lab):
    tokens, _ = ingest_tokens(lab)
    lab.train("--epochs", 3, model="embedding:9:4,depthwise:3:causal:multiplier=3,dense")
    assert_gives_the_probabilities(lab, tokens)


def test_layernorm_exports_on_images_and_vectors(lab):
    pixels, _ = images.ingest(lab, (7, 6, 3))
    model = "conv:5:3,layernorm:epsilon=0.1,conv:4:2,layernorm,tanh,dense:8,layernorm,dense"
    lab.train("--epochs", 3, "--lr", 0.01, model=model)
    assert_gives_the_probabilities(lab, pixels)


def test_an_exported_layernorm_keeps_its_digits_under_a_large_mean(lab):
    tokens, _ = ingest_tokens(lab)
    lab.train("--epochs", 3, "--lr", 0.03, model="embedding:9:7,layernorm,dense")
    model = onnx.load(assert_gives_the_probabilities(lab, tokens).path)
    (table,) = (each for each in model.graph.initializer if each.name.endswith(".embeddings"))
    raised = onnx.numpy_helper.to_array(table) + np.float32(1e4)

    def predict_with(values):
        table.CopyFrom(onnx.numpy_helper.from_array(values, table.name))
        session = onnxruntime.InferenceSession(model.SerializeToString())
        return session.run(None, {session.get_inputs()[0].name: tokens.astype(np.float32)})[0]

    lowered = raised - np.float32(1e4)  # This is exact, so the two differ only in their means.
    np.testing.assert_allclose(predict_with(raised), predict_with(lowered), atol=1e-5)


def test_layernorm_starts_plain_and_has_one_spelling(lab):
    lab.table("price", rows=40)
    lab.train(
        "--epochs", 1, "--lr", 0, model="layernorm:epsilon=0.001,layernorm:epsilon=1e-5,dense"
    )
    run = json.loads((lab.folder / "run/run.json").read_text())
    assert run["settings"]["model"] == "layernorm,layernorm:epsilon=1e-05,dense"
    weights = lab.weights()
    assert (weights["layernorm_1.gamma"] == 1).all()
    assert not weights["layernorm_1.beta"].any()
    for wrong in "0.1", "epsilon=0", "epsilon=nan", "epsilon":
        assert "an epsilon from 1e-12 to 1" in lab.refused(model=f"layernorm:{wrong},dense", code=2)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("concat(relu),dense", "concat takes two or more branches"),
        ("add(relu|),dense", "identity is a branch that changes nothing"),
        ("multiply,dense", "multiply takes two or more branches"),
        ("relu|tanh,dense", "a | stands only between the branches"),
        ("residual(relu|tanh),dense", "a | stands only between the branches"),
        ("concat(relu|tanh,dense", "has a concat( with no )"),
        ("add(conv:2:1|identity),dense", "cannot line 7x6x2 up with 7x6x3"),
        ("concat(maxpool:2|identity),dense", "cannot join 3x3x3 to 7x6x3"),
        ("relu,embedding:9:2,dense", "no other layer may come before it"),
        ("embedding:9:2,dense", "needs rows of whole numbers"),
        ("split:3,dense", "no such layer"),
    ],
)
def test_wrong_branches_are_named(lab, model, words):
    images.ingest(lab, (7, 6, 3))
    assert words in lab.refused(model=model, code=2)


def test_branches_may_take_a_line_each(lab):
    images.ingest(lab, (7, 6, 3))
    (lab.folder / "layers").write_text("Concat (\n  relu  # one\n| conv:2:1\n  tanh\n)\ndense\n")
    lab.train("--epochs", 1, model="@layers")
    run = json.loads((lab.folder / "run/run.json").read_text())
    assert run["settings"]["model"] == "concat(relu|conv:2:1,tanh),dense"


def test_a_last_softmax_on_classes_is_the_losses_own(lab):
    lab.table("size")
    lab.train("--epochs", 2, model="dense:8,relu,dense,softmax")
    lab.train("--epochs", 2, model="dense:8,relu,dense", out="plain")
    assert lab.model_bytes() == lab.model_bytes("plain")


def test_a_last_softmax_on_amounts_gives_shares(lab):
    x = np.random.default_rng(0).normal(size=(400, 3))
    shares = reference.softmax(x * [1, -1, 0.5])
    pd.DataFrame(np.c_[x, shares], columns=[*"abcpqr"]).to_csv(lab.folder / "t.csv", index=False)
    lab.weir("ingest", "t.csv", "--target", "p,q,r", "-o", "data")
    lab.train("--epochs", 60, "--lr", 0.03, model="dense,softmax")
    np.testing.assert_allclose(lab.predict("t.csv"), shares, atol=0.01)


def test_branches_resume_and_fuse_as_a_chain_does(lab):
    images.ingest(lab, (7, 6, 3))
    model = GATED.replace("mish", "dropout:{rate}")
    lab.sweep("--vary", "rate=0.1,0.4", "--epochs", 3, "--paired", "--threads", 1, model=model)
    for trial, rate in enumerate([0.1, 0.4]):
        for epochs in 1, 3:
            own = model.format(rate=rate)
            lab.train("--epochs", epochs, "--threads", 1, model=own, out=f"run{trial}")
        assert list(lab.history(f"run{trial}").loss) == list(lab.curve(trial).loss)


def test_ranks_share_branches(lab, mpirun):
    ingest_tokens(lab)
    flags = "--epochs", 2, "--optimizer", "sgd", "--lr", 0.1
    lab.train(*flags, model=ON_TOKENS, out="alone")
    mpirun(2)(*lab.arguments(*flags, "--distributed", model=ON_TOKENS))
    for name, values in lab.weights("alone").items():
        np.testing.assert_allclose(lab.weights()[name], values, atol=1e-6, err_msg=name)


def node(name, layer, *inputs):
    return {"name": name, "layer": layer, "inputs": list(inputs)}


def test_a_run_predicts_by_its_stored_graph(lab):
    """No text could say this: weights that are shared or are data, and a node of two outputs."""
    x = np.random.default_rng(0).normal(size=(60, 8)).astype(np.float32)
    np.savez(lab.folder / "data.npz", x=x, y=np.arange(60) % 3)
    lab.weir("ingest", "data.npz", "-o", "data")
    lab.train("--epochs", 3, "--lr", 0.03, "--val", 0, model="dense:8,dense:4,dense")

    def dense(name, number, source):
        size = {1: 8, 2: 4, 3: 3}[number]
        return node(name, f"dense:{size}", source, f"dense_{number}.kernel", f"dense_{number}.bias")

    def change(run):
        run["graph"]["nodes"] = [
            dense("once", 1, "input"),
            dense("twice", 1, "once"),
            node("halves", "split:2", "twice"),
            node("gated", "multiply", "halves", "dense_2.bias", "halves:1"),
            dense("logits", 3, "gated"),
        ]
        run["graph"]["outputs"][0]["tensor"] = "logits"

    change_json(lab.folder / "run/run.json", change)
    w = lab.weights()
    h = (x - x.mean(0)) / x.std(0)
    for _ in range(2):
        h = h @ w["dense_1.kernel"] + w["dense_1.bias"]
    logits = (h[:, :4] * w["dense_2.bias"] * h[:, 4:]) @ w["dense_3.kernel"] + w["dense_3.bias"]
    shares = lab.predict("data", "--proba").iloc[:, -3:]
    np.testing.assert_allclose(shares, reference.softmax(logits), atol=1e-5)
    assert_gives_the_probabilities(lab, x)


def run_with_nodes(lab, x, model, nodes):
    """A run whose graph is `nodes`, and then the last dense layer of `model`."""
    np.savez(lab.folder / "data.npz", x=x, y=np.arange(len(x)) % 3)
    lab.weir("ingest", "data.npz", "-o", "data")
    lab.train("--epochs", 1, "--val", 0, model=model)

    def change(run):
        last = node("logits", "dense:3", nodes[-1]["name"], "dense_2.kernel", "dense_2.bias")
        run["graph"]["inputs"][0].pop("type", None)
        run["graph"]["nodes"] = [*nodes, last]
        run["graph"]["outputs"][0]["tensor"] = "logits"

    change_json(lab.folder / "run/run.json", change)


def test_the_layers_that_work_along_axes_export(lab):
    x = np.random.default_rng(0).normal(size=(30, 24)).astype(np.float32)
    text = (
        "reshape:2:3:4 resize:5:4:bilinear pad:1:1:-1:top=-1:bottom=2:value=0.5 transpose:0:2:3 "
        "slice:1:5:3:-2 resize:8:5 resize:8:3:bilinear repeat:2:2 transpose:1:2:3 slice:0:1:3:2 "
        "mean:1:2 pad:2:2:1 slice:2:5:3:-1"
    )
    chain = text.split()
    nodes = [node(f"n{i}", layer, f"n{i - 1}" if i else "input") for i, layer in enumerate(chain)]
    cube, ends = nodes[-1]["name"], ["max:0:2", "min:1:3", "sum:0:3", "mean:0:2"]
    nodes += [node("other", "slice:1:2:3:-1", cube)]
    for end, flags in zip(ends, ["", ":ta", ":tb", ":ta:tb"], strict=True):
        nodes += [node(f"by{end}", f"matmul{flags}", cube, "other"), node(end, end, f"by{end}")]
    nodes += [
        node("some", "slice:0:0:4:1", "input"),
        node("tokens", "tokens:2:lenient", "some"),
        node("hot", "onehot:2", "tokens"),
        node("flat", "flatten", "hot"),
        node("vector", "flatten", "sum:0:3"),
        node("all", "concat", *ends, "flat", "vector"),
        node("bounded", "tanh", "all"),
    ]
    run_with_nodes(lab, x, "dense:19,dense", nodes)
    assert_gives_the_probabilities(lab, x)


def test_a_stray_token_fails_a_prediction_and_its_export(lab):
    x = np.random.default_rng(0).integers(0, 4, (30, 2)).astype(np.float32)
    nodes = [node("kinds", "tokens:4", "input"), node("hot", "onehot:4", "kinds")]
    run_with_nodes(lab, x, "embedding:4:1,dense:8,dense", nodes)  # Its inputs are not scaled.
    x[:2, 0] = -0.9, 3.9
    np.save(lab.folder / "odd.npy", x)
    exported = assert_gives_the_probabilities(lab, x, "odd.npy")
    for stray in 4, -1:
        x[29, 1] = stray
        np.save(lab.folder / "odd.npy", x)
        words = f"kinds takes indices from 0 to 3, but was given {stray}"
        assert words in lab.weir.fails("predict", "run", "odd.npy")
        with pytest.raises(Exception, match="out of data bounds"):
            exported(x)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda graph: graph["nodes"][1].update(layer="hyena:4"), "hyena:4 needs a later weir"),
        (lambda graph: graph["nodes"].reverse(), "entry 1 of the nodes: it is not well formed"),
        (lambda graph: graph["nodes"][1].update(name="dense_1"), "the name dense_1 is taken"),
        (lambda graph: graph["weights"][0].update(shape=[2, 16]), "kernel must be a weight of"),
        (lambda graph: graph["nodes"][1]["inputs"].append("input"), "too many inputs"),
        (lambda graph: graph.clear(), "its graph must have"),
    ],
)
def test_a_graph_that_cannot_be_used_is_named(lab, change, words):
    lab.table("price", rows=40)
    lab.train("--epochs", 1)
    change_json(lab.folder / "run/run.json", lambda run: change(run["graph"]))
    assert words in lab.weir.fails("predict", "run", "data")
