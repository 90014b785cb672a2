"""CBU-Net: uint8 tiles (count, 1, rows, columns) to crack logits of the same shape."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

from torch import Tensor, nn

from engines.networks.blocks import (
    Bicubic,
    CnnBlock,
    Fspp,
    SqueezeExcitation,
    create_conv_block,
    create_logit_layer,
    normalize_pixels,
)

STEM_CHANNELS = 16  # at stride 2


@dataclass(frozen=True)
class EncoderStage:
    channels: int
    expanded_channels: tuple[int, ...]  # one entry for each CNN-block


DEFAULT_STAGES = (EncoderStage(32, (48,)), EncoderStage(48, (64,)), EncoderStage(64, (128,)))  # strides 4 to 16


def infer_stages(weights: Mapping[str, Tensor]) -> tuple[EncoderStage, ...]:
    """Recover the encoder's sizes from a state dict, so that a model of any size can be fine-tuned."""
    stages = []
    for index in range(1, len(DEFAULT_STAGES) + 1):
        prefix = f"encoder.{index}."
        weight_names = sorted(name for name in weights if name.startswith(prefix) and name.endswith(".expand.0.weight"))
        stages.append(
            EncoderStage(len(weights[f"{prefix}0.0.weight"]), tuple(len(weights[name]) for name in weight_names))
        )
    return tuple(stages)


class DecoderStage(nn.Module):
    """Reduce the channels, upsample, add the skip connection and convolve."""

    def __init__(self, input_channels: int, output_channels: int) -> None:
        super().__init__()
        self.narrow = nn.Conv2d(input_channels, output_channels, 1)
        self.upsample = Bicubic(output_channels)
        self.blend = create_conv_block(output_channels, output_channels)

    def forward(self, features: Tensor, skip_features: Tensor) -> Tensor:
        return self.blend(self.upsample(self.narrow(features)) + skip_features)


class CbuNet(nn.Module):
    def __init__(self, stages: tuple[EncoderStage, ...] = DEFAULT_STAGES) -> None:
        super().__init__()
        channels = [STEM_CHANNELS, *(stage.channels for stage in stages)]
        layers = [create_conv_block(1, STEM_CHANNELS, 6, 2)]
        for input_channels, stage in zip(channels, stages, strict=False):
            blocks = [CnnBlock(stage.channels, expanded) for expanded in stage.expanded_channels]
            layers.append(nn.Sequential(create_conv_block(input_channels, stage.channels, 3, 2), *blocks))
        layers[-1].extend([Fspp(channels[-1]), SqueezeExcitation(channels[-1])])
        self.encoder = nn.ModuleList(layers)
        self.decoder = nn.ModuleList(DecoderStage(*pair) for pair in pairwise(reversed(channels)))
        self.head = nn.Sequential(create_logit_layer(STEM_CHANNELS, 4), nn.PixelShuffle(2))

    def forward(self, pixels: Tensor) -> Tensor:
        features = normalize_pixels(pixels)
        skip_features = []
        for stage in self.encoder:
            features = stage(features)
            skip_features.append(features)
        for stage, skip in zip(self.decoder, skip_features[-2::-1], strict=True):
            features = stage(features, skip)
        return self.head(features)
