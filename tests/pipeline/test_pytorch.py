"""Every layer's predictions and gradients against PyTorch's. A new layer adds a case here."""

import pytest

from pipeline import images, pytorch, reference, test_convolution, test_graph, test_residual

ACTIVATIONS = [*reference.ACTIVATIONS, "elu", "selu", "silu", "mish", "softmax"]
ACTIVATIONS += ["relu6", "hardsigmoid", "hardsilu", "gelutanh", "softplus"]
ON_TABLES = {kind: f"dense:19,{kind},dense:7,{kind},dense" for kind in ACTIVATIONS} | {
    "batch norm": "batchnorm,dense:6,tanh,batchnorm:torch,dense",
    "layernorm": "layernorm,dense:70,layernorm:epsilon=1e-05,gelu,dense:6,layernorm,dense",
    "residual": "residual(dense:9,tanh,batchnorm),residual(dense:9,gelu),dense",
}
ON_IMAGES = test_convolution.CASES | {
    f"residual, {name}": ((11, 10, 3), model)
    for name, model in test_residual.CASES.items()
    if "dropout" not in model
}
ON_IMAGES["layernorm"] = (11, 10, 3), "conv:5:3,layernorm,tanh,conv:4:3,layernorm,dense"


@pytest.mark.parametrize("name", ON_TABLES)
def test_on_a_table(lab, name):
    table = lab.table("size", rows=150)
    pytorch.check(lab, ON_TABLES[name], *reference.prepare(table, "size", 150))


@pytest.mark.parametrize("name", ON_IMAGES)
def test_on_images(lab, name):
    shape, model = ON_IMAGES[name]
    pixels, y = images.ingest(lab, shape, rows=9)
    pytorch.check(lab, model, pixels / 255, y)


def test_branches_that_join(lab):
    def forward(layers, x):
        x = layers("conv:4:3,tanh", x)
        x = layers("conv:6:3:same,gelu", x) + layers("conv:6:1", x)
        return layers("dense", x)

    pixels, y = images.ingest(lab, (7, 6, 3), rows=9)
    model = "conv:4:3,tanh,residual(conv:6:3:same,gelu),dense"
    pytorch.check(lab, model, pixels / 255, y, forward)


def test_a_gate_and_a_concatenation(lab):
    def forward(layers, x):
        x = layers("conv:4:3", x)
        x = x * layers("globalavgpool,dense:4,sigmoid", x)[:, None, None]
        x = pytorch.torch.cat([layers("conv:2:1,mish", x), layers("elu", x)], -1)
        return layers("dense", x)

    pixels, y = images.ingest(lab, (7, 6, 3), rows=9)
    pytorch.check(lab, test_graph.GATED, pixels / 255, y, forward)


def test_tokens_and_a_sum_that_broadcasts(lab):
    def forward(layers, tokens):
        x = layers("embedding:9:6", tokens)
        x = layers("dense:6:pointwise,selu", x) + x.mean(1, True) + layers("softmax", x)
        return layers("dense", x.mean(1))

    pytorch.check(lab, test_graph.ON_TOKENS, *test_graph.ingest_tokens(lab), forward)
