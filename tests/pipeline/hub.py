"""Models of timm and of transformers, in folders as the Hugging Face hub gives them."""

import json
from dataclasses import dataclass

import numpy as np
import pytest
from safetensors.numpy import load_file

from pipeline import images

torch = pytest.importorskip("torch")

SIDE = 64
MEAN, STD = [0.4, 0.5, 0.6], [0.2, 0.3, 0.25]
FILES = ["config.json", "preprocessor_config.json", "model.safetensors"]


def prepare(pixels, mean, std):
    return torch.tensor((pixels / 255 - np.array(mean)) / np.array(std)).permute(0, 3, 1, 2)


@dataclass
class Backbone:
    """In float64, and as in prediction, since weir keeps batch norm's statistics."""

    module: object
    mean: list
    std: list
    pool: object  # From the module's output to its features.

    def __post_init__(self):
        self.module.eval().double()

    def __call__(self, pixels):
        return self.pool(self.module(prepare(pixels, self.mean, self.std))).flatten(1)

    def features(self, pixels):
        with torch.no_grad():
            return self(pixels).numpy()

    def gradients(self, folder):
        """Under the names of the files, which transformers changes as it loads them."""
        found = {key: t.grad for key, t in self.module.named_parameters() if t.grad is not None}
        if not hasattr(self.module, "save_pretrained"):
            return {key: gradient.numpy() for key, gradient in found.items()}
        self.module.save_pretrained(
            folder, state_dict={k: t.contiguous() for k, t in found.items()}
        )
        return load_file(folder / "model.safetensors")


def stir(module, side=SIDE):
    """Scales of 0 or 1 and shifts of 0 could hide a fault, and a deep network fades away without
    statistics of its own."""

    def measure(layer, inputs):
        variance, mean = torch.var_mean(inputs[0], (0, 2, 3))
        layer.running_mean, layer.running_var = mean, variance + variance.mean()

    norms = [layer for layer in module.modules() if isinstance(layer, torch.nn.BatchNorm2d)]
    hooks = [layer.register_forward_pre_hook(measure) for layer in norms]
    with torch.no_grad():
        for name, tensor in module.named_parameters():
            if tensor.ndim == 1:
                tensor.uniform_(*((-0.2, 0.2) if name.endswith("bias") else (0.3, 0.8)))
        module.eval()(prepare(images.make((side, side, 3), 24)[0], MEAN, STD).float())
    for hook in hooks:
        hook.remove()
    return module


def from_timm(folder, name, side=SIDE):
    timm = pytest.importorskip("timm")
    from safetensors.torch import save_file

    torch.manual_seed(0)
    module = stir(timm.create_model(name, num_classes=5), side)
    folder.mkdir()
    inputs = {"input_size": [3, side, side], "mean": MEAN, "std": STD}
    (folder / "config.json").write_text(
        json.dumps({"architecture": name, "pretrained_cfg": inputs})
    )
    save_file(module.state_dict(), folder / "model.safetensors")
    module.reset_classifier(0)
    return Backbone(module, MEAN, STD, lambda y: y)


def pooled(output):
    is_vit = output.last_hidden_state.ndim == 3
    return output.last_hidden_state[:, 0] if is_vit else output.pooler_output


def from_transformers(folder, kind, head=True, side=SIDE, **sizes):
    transformers = pytest.importorskip("transformers")

    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **sizes)
    auto = transformers.AutoModelForImageClassification if head else transformers.AutoModel
    module = stir(auto.from_config(config), side)
    module.save_pretrained(folder)
    inputs = {"size": {"height": side, "width": side}, "image_mean": MEAN, "image_std": STD}
    (folder / "preprocessor_config.json").write_text(json.dumps(inputs))
    return Backbone(module.base_model, MEAN, STD, pooled)


def download(folder, name):
    """The published weights, and their own library's reading of them."""
    huggingface_hub = pytest.importorskip("huggingface_hub")
    try:
        source = huggingface_hub.snapshot_download(name, allow_patterns=FILES)
    except OSError as error:
        pytest.skip(f"the hub does not give {name}: {error}")
    folder.symlink_to(source)
    if name.startswith("timm/"):
        timm = pytest.importorskip("timm")
        module = timm.create_model(f"local-dir:{source}", pretrained=True, num_classes=0)
        return Backbone(module, *map(module.pretrained_cfg.get, ("mean", "std")), lambda y: y)
    transformers = pytest.importorskip("transformers")
    inputs = json.loads((folder / "preprocessor_config.json").read_text())
    module = transformers.AutoModel.from_pretrained(source)
    return Backbone(module, inputs["image_mean"], inputs["image_std"], pooled)


def change(folder, file, **settings):
    path = folder / file
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))
