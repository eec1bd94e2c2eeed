"""NETWORK BATCH SEED: PyTorch trains its form of a Keras model, channels last, with a fused Adam.
A first step, which prepares the kernels and grows the heap, is not timed.
"""

import time
from collections.abc import Callable
from itertools import pairwise

import torch
from torch import nn
from torch.fx.experimental.optimization import fuse
from torchvision.models import efficientnet_b0, mobilenet_v2

from bench.models import CLASSES, UNET_WIDTHS
from bench.peers import noise
from bench.process import resident_bytes


def frozen_mobilenet() -> nn.Module:
    """With each batch norm folded into its convolution."""
    network = mobilenet_v2(num_classes=CLASSES, dropout=0)
    network.features = fuse(network.features.eval()).requires_grad_(False)
    return network


def convolve_twice(channels: int, width: int) -> nn.Module:
    first, second = (nn.Conv2d(inputs, width, 3, padding=1) for inputs in (channels, width))
    return nn.Sequential(first, nn.ReLU(inplace=True), second, nn.ReLU(inplace=True))


class UNet(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        rising = list(pairwise(reversed(UNET_WIDTHS)))
        self.down = nn.ModuleList(convolve_twice(*pair) for pair in pairwise((3, *UNET_WIDTHS)))
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(*pair, 2, 2) for pair in rising)
        self.up = nn.ModuleList(convolve_twice(*pair) for pair in rising)
        self.head = nn.Conv2d(UNET_WIDTHS[0], 1, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skips = [self.down[0](x)]
        for block in self.down[1:]:
            skips.append(block(nn.functional.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for enlarge, block in zip(self.enlarge, self.up, strict=True):
            x = block(torch.cat([enlarge(x), skips.pop()], 1))
        return self.head(x)


BUILDERS: dict[str, Callable[[], nn.Module]] = {
    "mobilenet": lambda: mobilenet_v2(num_classes=CLASSES, dropout=0),
    "mobilenet-frozen": frozen_mobilenet,
    "efficientnet": lambda: efficientnet_b0(num_classes=CLASSES, dropout=0),
    "unet": UNet,
}


def main() -> None:
    task = noise.task_from_command_line()
    torch.manual_seed(task.seed)
    network = BUILDERS[task.name]().to(memory_format=torch.channels_last)
    x, y = map(torch.from_numpy, noise.examples(task))
    x, loss = x.permute(0, 3, 1, 2), nn.functional.cross_entropy
    if task.name == "unet":
        y, loss = y.permute(0, 3, 1, 2), nn.functional.binary_cross_entropy_with_logits
    adam = torch.optim.Adam([p for p in network.parameters() if p.requires_grad], fused=True)

    def step(rows: torch.Tensor) -> None:
        adam.zero_grad()
        loss(network(x[rows]), y[rows]).backward()
        adam.step()

    batches, bytes_before = torch.randperm(len(x)).split(task.batch), resident_bytes()
    step(batches[-1])
    began = time.perf_counter()
    for rows in batches:
        step(rows)
    noise.report(task, time.perf_counter() - began, bytes_before)


if __name__ == "__main__":
    main()
