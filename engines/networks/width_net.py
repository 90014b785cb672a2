"""The width network: a one-dimensional residual network along the crack. See `engines.width_estimator`."""

import torch
from torch import Tensor, nn

from engines.width_estimator import DILATIONS, FEATURE_COUNT, OUTPUT_COUNT

CHANNELS = 64
INITIAL_OUTPUTS = (0.0, 9.0, -1.0, 0.0, 0.0)


class ContextBlock(nn.Module):
    """Mix each profile with its two neighbors at distance `dilation`, and with the mean of the entire span."""

    def __init__(self, channels: int, dilation: int) -> None:
        super().__init__()
        self.dilation = dilation
        self.center = nn.Linear(channels, channels, bias=False)
        self.neighbors = nn.Linear(channels, channels, bias=False)
        self.span = nn.Linear(channels, channels)
        self.project = nn.Linear(channels, channels, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        """(span_count, profile_count, channels) to (span_count, profile_count - 2 * dilation, channels)."""
        activated = features.relu()
        interior = slice(self.dilation, -self.dilation)
        neighbor_sum = activated[:, : -2 * self.dilation] + activated[:, 2 * self.dilation :]
        mixed = self.center(activated[:, interior]) + self.neighbors(neighbor_sum)
        mixed = mixed + self.span(activated.mean(1, keepdim=True))
        return features[:, interior] + self.project(mixed.relu())


class WidthNet(nn.Sequential):
    def __init__(self, channels: int = CHANNELS) -> None:
        head = nn.Linear(channels, OUTPUT_COUNT)
        head.bias.data = torch.tensor(INITIAL_OUTPUTS)
        blocks = [ContextBlock(channels, dilation) for dilation in DILATIONS]
        super().__init__(nn.Linear(FEATURE_COUNT, channels), *blocks, head)
