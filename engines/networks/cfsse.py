"""CFSSE: a gray frame at half size to a confidence and a box for each 16 px cell of the frame.

A cell's box bounds the crack pixels inside it. A crack's box is the union of the boxes of its connected cells.
"""

from torch import Tensor, nn

from engines.networks.blocks import (
    CnnBlock,
    Fspp,
    SqueezeExcitation,
    create_conv_block,
    create_logit_layer,
    normalize_pixels,
)


class Cfsse(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(
            create_conv_block(1, 16, 4, 2),
            create_conv_block(16, 32, 3, 2),
            create_conv_block(32, 32, 3, 2),
            CnnBlock(32, 64),
        )
        self.coarse = nn.Sequential(
            create_conv_block(32, 64, 3, 2),
            CnnBlock(64, 96),
            Fspp(64),
            SqueezeExcitation(64),
            nn.Conv2d(64, 32, 1),
            nn.Upsample(scale_factor=2),
        )
        self.head = nn.Sequential(create_conv_block(32, 32), create_logit_layer(32, 5, 1))

    def forward(self, pixels: Tensor) -> Tensor:
        """Output channels: the confidence logit, then left, top, right and bottom as fractions of the cell."""
        features = self.fine(normalize_pixels(pixels))
        return self.head(features + self.coarse(features))
