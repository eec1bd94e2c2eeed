"""What the planner gives up to fit a budget, and what it says when nothing will do."""

import random
import re
import shlex

import numpy as np
import pytest

from pipeline import images, reference, streams

MIB = 1 << 20
BLOCK = "residual(conv:8:3:same,batchnorm,relu,dropout:0.1,conv:8:3:same,batchnorm),relu,"
DEEP = "conv:8:3," + BLOCK * 4 + "globalavgpool,dense"
SGD = ("--val", 0, "--optimizer", "sgd", "--momentum", 0.9)


@pytest.fixture(autouse=True)
def on_the_cpu(lab):
    if lab.device != "cpu":
        pytest.skip("--mem does not limit a GPU's activations")


def economies(result):
    return [economy["name"] for economy in result["plan"]["economies"]]


def less_by(lab, share, part, *flags, **keywords):
    """A budget that lacks this share of one part of the unconstrained plan."""
    plan = lab.train("--dry-run", *flags, **keywords)["plan"]
    (size,) = (each["bytes"] for each in plan["parts"] if each["name"] == part)
    return "--mem", plan["host_bytes"] - int(share * size)


def test_recomputing_gives_the_same_bytes_and_only_as_much_as_is_needed(lab):
    images.ingest(lab, (60, 60, 1), rows=40)
    flags, costs = (*SGD, "--epochs", 1), []
    assert economies(lab.train(*flags, model=DEEP, out="roomy")) == []
    for share in (0.15, 0.4):
        budget = less_by(lab, share, "activations", *flags, model=DEEP)
        result = lab.train(*flags, *budget, model=DEEP, out=f"run{share}")
        assert result["plan"]["micro_batch"] == 32 and "recomputation" in economies(result)
        assert lab.model_bytes(f"run{share}") == lab.model_bytes("roomy")
        costs.append(int(re.search(r"(\d+)% more time", str(result["plan"]))[1]))
    assert costs[0] < costs[1] <= 34


def test_batch_norm_is_sliced_last_and_with_a_notice(lab):
    pixels, y = images.ingest(lab, (100, 100, 1), rows=8)
    model = "conv:32:3,batchnorm,tanh,globalavgpool,dense"
    flags = ("--val", 0, "--optimizer", "sgd", "--seed", images.SEED)
    first = reference.first_weights(lab, model, *flags)
    budget = less_by(lab, 0.4, "activations", *flags, model=model)
    done = lab.weir(*lab.arguments(*flags, *budget, "--epochs", 1, "--lr", 1, model=model))
    assert "4 of the batch's 8 rows at a time" in done.stderr
    assert "changes the result" in done.stderr

    network, expected = reference.Network(model, first, 0), dict(first)
    (order,) = streams.batches(images.SEED, 0, 8, reference.stored_rows(lab.folder / "data"), 8)
    rows = np.array(order)
    halves, network.batch = [rows[:4], rows[4:]], 4
    for half in halves:
        _, slopes = reference.row_losses("crossentropy", network(pixels[half] / 255, 1), y[half])
        network.backward(slopes / 8)
        expected |= {name: expected[name] - step for name, step in network.gradients.items()}
    weights = lab.weights()
    for name in network.gradients:
        np.testing.assert_allclose(weights[name], expected[name], atol=2e-5, err_msg=name)
    convolved, _ = network.conv(pixels / 255, "conv_1.", "32:3")
    variance = np.mean([convolved[half].var((0, 1, 2)) for half in halves], 0)
    np.testing.assert_allclose(weights["batchnorm_1.moving_variance"], variance, rtol=1e-5)


def test_a_narrower_window_is_announced_and_kept_on_resuming(lab):
    x = np.random.default_rng(0).normal(size=(40000, 200)).astype(np.float32)
    np.savez(lab.folder / "data.npz", x=x, y=x[:, 0])
    lab.weir("ingest", "data.npz", "-o", "data")
    budget = less_by(lab, 0.25, "shuffle window", model="dense")
    done = lab.weir(*lab.arguments("--epochs", 1, *budget, model="dense"))
    assert "shuffle window: 16.0 MiB instead of 64.0 MiB" in done.stderr
    lab.train("--epochs", 2, model="dense")
    lab.train("--epochs", 2, "--window", "16M", model="dense", out="asked")
    assert lab.model_bytes() == lab.model_bytes("asked")


def test_a_study_recomputes_but_never_slices_batch_norm(lab):
    images.ingest(lab, (60, 60, 1), rows=40)
    flags = ("--epochs", 1, "--threads", 1, "--optimizer", "sgd")
    budget = less_by(lab, 0.3, "activations", *flags, model=DEEP)
    model = DEEP.replace("conv:8", "conv:{n}")
    lab.sweep(*flags, *budget, "--vary", "n=8,32", model=model)
    assert list(lab.trials().state) == ["done", "too_big"]
    assert lab.trials().val_loss[0] == lab.train(*flags, model=DEEP)["val_loss"]


def suggestions(message):
    return [shlex.split(each) for each in re.findall(r"(?:run|or) with (--\S+ [\w]+)", message)]


def test_a_refusal_names_the_largest_of_each_suggestion(lab):
    images.ingest(lab, (8, 8, 3), rows=400)
    flags = ("--dry-run", "--resize", "800x600", "--batch", 256, "--mem", "1500M")
    named = dict(suggestions(lab.refused(*flags, model="resnet50", code=3)))
    assert list(named) == ["--mem", "--batch", "--resize"]
    width, height = map(int, named["--resize"].split("x"))
    assert width / height == pytest.approx(4 / 3, rel=0.01)
    larger = {
        "--mem": int(named["--mem"][:-1]) * MIB * 98 // 100,
        "--batch": int(named["--batch"]) * 11 // 10 + 1,
        "--resize": f"{width * 11 // 10}x{height * 11 // 10}",
    }
    for flag, value in named.items():
        lab.train(*flags, flag, value, model="resnet50")
        lab.refused(*flags, flag, larger[flag], model="resnet50", code=3)
    small = ("--dry-run", "--resize", 32, "--mem", "700M")
    assert (
        dict(suggestions(lab.refused(*small, model="resnet152", code=3)))["--model"] == "resnet50"
    )


def random_training(dice):
    norm = dice.choice(["", "batchnorm,"])
    layers = [
        dice.choice(
            [
                f"conv:{dice.randint(2, 24)}:3:same,{norm}relu",
                f"residual(conv:{dice.randint(2, 24)}:3:same,{norm}tanh)",
                "maxpool:2:same",
                "dropout:0.2",
            ]
        )
        for _ in range(dice.randint(2, 7))
    ]
    ending = dice.choice(["globalavgpool", f"dense:{dice.randint(1, 30)},{norm}gelu"])
    flags = ("--resize", dice.randint(30, 120), "--batch", dice.randint(4, 40), "--epochs", 1)
    return ",".join([*layers, ending, "dense"]), (*flags, "--threads", dice.randint(1, 3))


@pytest.mark.memory
@pytest.mark.parametrize("seed", range(24))
def test_a_random_training_keeps_to_its_budget_or_is_refused_with_suggestions_that_do(lab, seed):
    dice = random.Random(seed)
    images.ingest(lab, (12, 12, 3))
    model, flags = random_training(dice)
    most = lab.train("--dry-run", *flags, model=model)["plan"]["host_bytes"]
    least = lab.train("--dry-run", model="dense")["plan"]["host_bytes"]
    budget = least + int((most - least) * dice.random() ** 2)
    arguments = lab.arguments(*flags, "--overwrite", "--mem", budget, model=model)
    outcome = lab.weir(*arguments, "--dry-run", code=(0, 3))
    for suggestion in suggestions(outcome.stderr) if outcome.returncode else [[]]:
        peak, result = lab.weir.peak_bytes(*arguments, *suggestion)
        assert peak <= result["plan"]["host_bytes"] <= result["plan"]["host_budget_bytes"]
    assert outcome.returncode == 0 or suggestions(outcome.stderr)


def test_a_study_does_not_blame_the_budget_for_slices_that_suit_the_cache(lab):
    images.ingest(lab, (8, 8, 3))
    arguments = lab.sweeping("--resize", 200, "--dry-run", model="conv:16:3,relu,maxpool:2,dense")
    assert lab.weir.json(*arguments)["plan"]["micro_batch"] < 32
    assert "budget" not in lab.weir(*arguments).stderr
