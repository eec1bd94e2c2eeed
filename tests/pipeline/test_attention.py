"""The layers attention, transformer and positions of --model."""

import numpy as np
import pytest
from pipeline.test_export import assert_gives_the_probabilities
from pipeline.test_graph import ingest_tokens, node, run_with_nodes

BLOCKS = (
    "embedding:9:6,positions,transformer:2:causal:dropout=0,positions:sinusoidal,"
    "attention:4:3:window=2,transformer:3:hidden=5:dropout=0,dense"
)


def ingest(lab, x, y=None, name="data"):
    np.savez(lab.folder / f"{name}.npz", x=x, y=np.arange(len(x)) % 3 if y is None else y)
    lab.weir("ingest", f"{name}.npz", "-o", name)


def test_gradients_and_predictions_are_pytorch_s_and_the_export_s(lab):
    from pipeline import pytorch

    tokens, y = ingest_tokens(lab)
    pytorch.check(lab, BLOCKS, tokens, y)
    assert_gives_the_probabilities(lab, tokens)


def test_a_block_is_the_layers_that_the_manual_gives(lab):
    ingest_tokens(lab)
    parts = (
        "residual(layernorm,attention:2,dropout:0.1),"
        "residual(layernorm,dense:16:pointwise,gelu,dense:4:pointwise,dropout:0.1)"
    )
    results = [
        lab.train("--epochs", 2, model=f"embedding:9:4,{block},dense", out=f"run{i}")
        for i, block in enumerate(["transformer:2", parts])
    ]
    assert results[0]["loss"] == results[1]["loss"]
    assert {"transformer_1_query.kernel", "dense_1.kernel"} < set(lab.weights("run0"))


def test_the_order_of_tokens_is_learnt_only_with_positions(lab):
    draw = np.random.default_rng(0)
    tokens = draw.permuted(np.tile(np.arange(1, 9), (600, 1)), axis=1)
    ingest(lab, tokens, (tokens == 1).argmax(1) < (tokens == 2).argmax(1))
    model, flags = "embedding:9:16,{}transformer:2,globalavgpool,dense", ("--lr", 0.003)
    assert lab.train("--epochs", 15, *flags, model=model.format("positions,"))["val_accuracy"] > 0.9
    assert lab.train("--epochs", 5, *flags, model=model.format(""), out="b")["val_accuracy"] < 0.7


@pytest.mark.parametrize("kind", ["", ":causal"])
def test_no_result_depends_on_where_the_padding_is(lab, kind):
    x = np.random.default_rng(0).normal(size=(30, 9, 2)).astype(np.float32)
    x[::2, 5:] = np.nan
    ingest(lab, x)
    model = f"dense:8,positions,transformer:2{kind},attention:2:window=3,globalavgpool,dense"
    lab.train("--epochs", 3, "--lr", 0.02, model=model)
    expected = lab.predict("data", "--proba").filter(like="probability_")
    x[::2] = np.roll(x[::2], 3, 1)
    np.save(lab.folder / "moved.npy", x)
    moved = lab.predict("moved.npy", "--proba").filter(like="probability_")
    np.testing.assert_allclose(moved, expected, atol=1e-6)
    assert_gives_the_probabilities(lab, x, "moved.npy")


def test_every_mask_exports(lab):
    x = np.random.default_rng(0).normal(size=(30, 32)).astype(np.float32)
    nodes = [
        node("x", "reshape:2:4:4", "input"),
        node("opposite", "affine:scale=-1", "x"),
        node("pairs", "greater", "x", "opposite"),
        node("by_head", "repeat:1:2", "pairs"),
        node("steps", "min:2:3", "pairs"),
        node("keys", "max:1:2", "pairs"),
        node("first", "sdpa:2:averages:causal:keymask:pairmask", "x", "x", "x", "keys", "by_head"),
        node("second", "sdpa:1:unscaled:querymask:pairmask", "x", "first", "x", "steps", "pairs"),
        node("both", "add", "first", "second"),
    ]
    run_with_nodes(lab, x, "dense:32,dense", nodes)
    assert_gives_the_probabilities(lab, x)


def test_fused_trials_and_resumed_runs_drop_alike(lab):
    ingest_tokens(lab)
    model = "embedding:9:4,positions:sinusoidal,attention:2:dropout={rate},transformer:2,dense"
    lab.sweep("--vary", "rate=0.1,0.4", "--epochs", 2, "--paired", "--threads", 1, model=model)
    for trial, rate in enumerate([0.1, 0.4]):
        for epochs in 1, 2:
            own = model.format(rate=rate)
            lab.train("--epochs", epochs, "--threads", 1, model=own, out=f"run{trial}")
        assert list(lab.history(f"run{trial}").loss) == list(lab.curve(trial).loss)


def test_memory_grows_with_the_steps_and_not_with_their_square(lab):
    """The scores of one batch would take 4 GiB."""
    ingest(lab, np.random.default_rng(0).normal(size=(8, 8192, 2)).astype(np.float32))
    model = "dense:4,attention:2:window=40,globalavgpool,dense"
    plain, attending = (
        lab.train("--dry-run", "--batch", 8, "--val", 0, "--threads", 1, model=text)["plan"]
        for text in ("dense:4:pointwise,globalavgpool,dense", model.replace(":window=40", ""))
    )
    assert attending["host_bytes"] - plain["host_bytes"] < 16 << 20
    assert np.isfinite(lab.train("--epochs", 1, "--val", 0, model=model)["loss"])


def test_what_does_not_suit_is_named(lab):
    ingest_tokens(lab)
    for model, words in [
        ("embedding:9:6,attention:4", "4 heads cannot share 6 channels; put dense:32:pointwise"),
        ("transformer:1", "next to nothing of 1 channel; put dense:8:pointwise or an embedding"),
        ("embedding:9:6,globalavgpool,positions", "needs a sequence of vectors, but gets 6"),
        ("embedding:9:6,attention", "attention takes a number of heads"),
        ("embedding:9:6,transformer:2:dropout=1", ":dropout=RATE"),
        ("embedding:9:6,attention:65536:65536", "16777216 is the most"),
    ]:
        assert words in lab.refused(model=f"{model},dense", code=2)
