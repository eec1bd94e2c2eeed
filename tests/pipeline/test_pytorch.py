"""Every layer's predictions and gradients against PyTorch's. A new layer adds a case here."""

import pytest

from pipeline import images, pytorch, reference, test_convolution, test_residual

ON_TABLES = {kind: f"dense:19,{kind},dense:7,{kind},dense" for kind in reference.ACTIVATIONS} | {
    "batch norm": "batchnorm,dense:6,tanh,batchnorm:torch,dense",
    "residual": "residual(dense:9,tanh,batchnorm),residual(dense:9,gelu),dense",
}
ON_IMAGES = test_convolution.CASES | {
    f"residual, {name}": ((11, 10, 3), model)
    for name, model in test_residual.CASES.items()
    if "dropout" not in model
}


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
