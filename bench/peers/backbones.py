"""A backbone of timm's or of transformers', from its folder, as a module that gives features."""

import json
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray


class Backbone(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.is_timm = "architecture" in json.loads((folder / "config.json").read_text())
        if self.is_timm:
            import timm

            self.network = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0)
            figures = [self.network.pretrained_cfg[key] for key in ("mean", "std")]
        else:
            import transformers

            self.network = transformers.AutoModel.from_pretrained(folder)
            inputs = json.loads((folder / "preprocessor_config.json").read_text())
            figures = [inputs[key] for key in ("image_mean", "image_std")]
        self.mean, self.std = (255 * torch.tensor(each) for each in figures)
        self.network.eval().to(memory_format=torch.channels_last)

    def forward(self, pixels: NDArray[np.uint8]) -> torch.Tensor:
        y = self.network(((torch.from_numpy(pixels) - self.mean) / self.std).permute(0, 3, 1, 2))
        if self.is_timm:
            return y
        tokens = y.last_hidden_state
        return tokens[:, 0] if tokens.ndim == 3 else y.pooler_output.flatten(1)
