"""The blocks that CFSSE and CBU-Net share (laser-width paper, sections 2 and 3).

Attribute names are the ONNX initializer names of released model archives, so they must not change.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

NEGATIVE_SLOPE = 0.1
BACKGROUND_LOGIT = -3.0
BATCH_NORM_MOMENTUM = 0.01  # At the default of 0.1, the last few batches would determine the running statistics.


def create_conv_block(
    input_channels: int, output_channels: int, kernel_size: int = 3, stride: int = 1
) -> nn.Sequential:
    """Convolution, batch norm and LeakyReLU. An even `kernel_size` at stride 2 keeps pixel centers aligned."""
    return nn.Sequential(
        nn.Conv2d(input_channels, output_channels, kernel_size, stride, (kernel_size - 1) // 2, bias=False),
        nn.BatchNorm2d(output_channels, momentum=BATCH_NORM_MOMENTUM),
        nn.LeakyReLU(NEGATIVE_SLOPE, inplace=True),
    )


def create_logit_layer(input_channels: int, output_channels: int, logit_count: int | None = None) -> nn.Conv2d:
    """An output layer whose first `logit_count` channels (default: all) are biased toward the background class."""
    layer = nn.Conv2d(input_channels, output_channels, 1)
    assert layer.bias is not None
    nn.init.constant_(layer.bias[:logit_count], BACKGROUND_LOGIT)
    return layer


def normalize_pixels(pixels: Tensor) -> Tensor:
    """Map gray levels 0..255 to a logarithmic scale that is 0 at level 128, with a slope of 1/64 there.

    A crack then has the same contrast in shadow as in sunlight. This is part of the graph so that pixels reach a GPU
    as bytes.
    """
    return 2.25 * torch.log(pixels.float() * (1 / 144) + 1 / 9)


class CnnBlock(nn.Module):
    """Inverted residual with dropout and LeakyReLU (Figure 6).

    The 3x3 expansion is dense: at these channel counts a depthwise one is memory-bound and less accurate.
    """

    def __init__(self, channels: int, expanded_channels: int, dropout: float = 0.03) -> None:
        super().__init__()
        self.expand = create_conv_block(channels, expanded_channels)
        self.dropout = nn.Dropout2d(dropout)
        self.project = nn.Conv2d(expanded_channels, channels, 1)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.project(self.dropout(self.expand(features)))


class SqueezeExcitation(nn.Module):
    """Channel attention, Eq 1 and 2."""

    def __init__(self, channels: int, reduction: int = 4) -> None:
        super().__init__()
        self.excite = nn.Sequential(
            nn.Conv2d(channels, channels // reduction, 1),
            nn.ReLU(),
            nn.Conv2d(channels // reduction, channels, 1),
            nn.Sigmoid(),
        )

    def forward(self, features: Tensor) -> Tensor:
        return features * self.excite(features.mean((2, 3), keepdim=True))


class Fspp(nn.Module):
    """Fast spatial pyramid pooling, Figure 2; f2, f4 and f5 are the paper's names."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden_channels = channels // 2
        self.f2 = nn.Sequential(
            create_conv_block(channels, hidden_channels, 1),
            create_conv_block(hidden_channels, hidden_channels),
            create_conv_block(hidden_channels, hidden_channels, 1),
        )
        self.pool = nn.MaxPool2d(3, 1, 1)
        self.f4 = nn.Sequential(
            create_conv_block(4 * hidden_channels, hidden_channels, 1),
            create_conv_block(hidden_channels, hidden_channels),
        )
        self.f5 = create_conv_block(channels, hidden_channels, 1)
        self.merge = create_conv_block(2 * hidden_channels, channels, 1)

    def forward(self, features: Tensor) -> Tensor:
        pyramid = [self.f2(features)]
        for _ in range(3):
            pyramid.append(self.pool(pyramid[-1]))
        return self.merge(torch.cat([self.f4(torch.cat(pyramid, 1)), self.f5(features)], 1))


class Bicubic(nn.Module):
    """Twofold bicubic (Catmull-Rom) upsampling.

    Its kernel factors exactly into [-3, 38, -3] / 32 at the low resolution followed by bilinear upsampling, and
    every runtime executes those two far faster than a cubic Resize.
    """

    sharpen: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channels = channels
        taps = torch.tensor([-3.0, 38.0, -3.0]) / 32
        self.register_buffer("sharpen", torch.outer(taps, taps).repeat(channels, 1, 1, 1))

    def forward(self, features: Tensor) -> Tensor:
        sharpened = functional.conv2d(features, self.sharpen, padding=1, groups=self.channels)
        return functional.interpolate(sharpened, scale_factor=2, mode="bilinear")
