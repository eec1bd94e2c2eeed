"""CSV MODEL SEED: PyTorch trains oneDNN's LSTM, or a transformer on its fused attention."""

import torch
from torch import nn

from bench.models import BLOCKS, HEADS, HORIZON, LOOKBACK, MODELS, WIDTH
from bench.peers import windows

EPSILON = 1e-3


class Lstm(nn.Module):  # type: ignore[misc]
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(channels, WIDTH, batch_first=True)
        self.head = nn.Linear(WIDTH, HORIZON)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        _, (last, _) = self.lstm(x)
        return self.head(last[0])


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(WIDTH, EPSILON), nn.Linear(WIDTH, 3 * WIDTH))
        self.output = nn.Linear(WIDTH, WIDTH)
        hidden = nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        self.mix = nn.Sequential(nn.LayerNorm(WIDTH, EPSILON), *hidden)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        heads = (part.unflatten(2, (HEADS, -1)) for part in self.project(x).chunk(3, 2))
        attended = nn.functional.scaled_dot_product_attention(*(h.transpose(1, 2) for h in heads))
        x = x + self.output(attended.transpose(1, 2).flatten(2))
        return x + self.mix(x)


class Transformer(nn.Module):  # type: ignore[misc]
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.embed = nn.Linear(channels, WIDTH)
        self.positions = nn.Parameter(torch.empty(LOOKBACK, WIDTH).uniform_(-0.05, 0.05))
        self.blocks = nn.Sequential(*(Block() for _ in range(BLOCKS)), nn.LayerNorm(WIDTH, EPSILON))
        self.head = nn.Linear(WIDTH, HORIZON)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(self.blocks(self.embed(x) + self.positions).mean(1))


def main() -> None:
    torch.set_flush_denormal(True)  # As weir does. Gradients vanish along the steps.
    task = windows.task_from_command_line()
    torch.manual_seed(task.seed)
    network = (Lstm if task.name == "lstm" else Transformer)(task.past.shape[2])
    adam = torch.optim.Adam(network.parameters(), MODELS[task.name].rate, fused=True)

    def step(x: windows.Floats, y: windows.Floats) -> None:
        adam.zero_grad()
        nn.functional.l1_loss(network(torch.from_numpy(x)), torch.from_numpy(y)).backward()
        adam.step()

    windows.report_steps(task, step)


if __name__ == "__main__":
    main()
