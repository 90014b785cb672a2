"""The losses of the segmentation networks and of CFSSE. Each takes the network and the tensors of a `Batch`."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from engines.runtime import CELL_PX

CRACK_PROBABILITY_THRESHOLD = 0.5


def _compute_dice_loss(logits: Tensor, targets: Tensor, weights: Tensor, smoothing: float) -> Tensor:
    """Dice for each crop, so that fine cracks count as much as wide ones, and false positives on empty crops count."""
    probability = logits.sigmoid()
    intersection = (probability * targets * weights).sum((1, 2, 3))
    mask_area_sum = ((probability + targets) * weights).sum((1, 2, 3))
    return 1 - ((2 * intersection + smoothing) / (mask_area_sum + smoothing)).mean()


def compute_mask_loss(network: nn.Module, images: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """Weighted cross-entropy plus Dice loss. The tensors have shape (count, 1, rows, columns)."""
    logits = network(images)
    cross_entropy = functional.binary_cross_entropy_with_logits(logits, targets, weights)
    return 4 * cross_entropy + 0.6 * _compute_dice_loss(logits, targets, weights, smoothing=300)


def _compute_cell_boxes(mask: Tensor) -> Tensor:
    """(count, 4, rows, columns): left, top, right and bottom of `mask`'s pixels in each cell, as fractions of it."""
    cells = mask[:, 0].unflatten(2, (-1, CELL_PX)).unflatten(1, (-1, CELL_PX))
    occupancies = (cells.any(2).int(), cells.any(4).transpose(2, 3).int())
    starts = [occupancy.argmax(3) for occupancy in occupancies]
    stops = [CELL_PX - occupancy.flip(3).argmax(3) for occupancy in occupancies]
    return torch.stack(starts + stops, 1) / CELL_PX


def compute_cell_loss(network: nn.Module, images: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """A cell's target follows the highest crack probability in it. A false negative costs twice a false positive."""
    outputs = network(functional.avg_pool2d(images, 2))
    logits = outputs[:, :1]
    cell_targets = (1.6 * functional.max_pool2d(functional.avg_pool2d(targets, 2), CELL_PX // 2)).clamp(max=1)
    adjacency = functional.max_pool2d(cell_targets, 3, 1, 1) - cell_targets
    cell_weights = (1 + cell_targets - 0.7 * adjacency) * functional.avg_pool2d(weights, CELL_PX).clamp(max=1)
    cross_entropy = functional.binary_cross_entropy_with_logits(logits, cell_targets, cell_weights)
    mask = targets > CRACK_PROBABILITY_THRESHOLD
    has_box = functional.max_pool2d(mask.float(), CELL_PX)
    box_loss = ((outputs[:, 1:] - _compute_cell_boxes(mask)).abs() * has_box).sum() / (4 * has_box.sum() + 1)
    return (
        2 * cross_entropy + 0.3 * _compute_dice_loss(logits, cell_targets, cell_weights, smoothing=10) + 0.3 * box_loss
    )
