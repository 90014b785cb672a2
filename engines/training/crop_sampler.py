"""Batches of random, augmented crops of the training examples."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from crackgauge_core.simulation.asphalt import sample_log_uniform
from engines.training.augmentation import augment_image
from engines.training.examples import UNIT_WEIGHT, Example
from engines.training.synthetic_samples import sample_flag

RESAMPLED_FRACTION = 0.68  # The other crops are only flipped and rotated by right angles, which keeps the sensor noise.
ANCHORED_FRACTION = 0.62  # The other crops are placed uniformly.


@dataclass(frozen=True)
class ExampleSet:
    examples: list[Example]
    sampling_weight: float  # of the whole set, relative to the other sets
    zoom_range: tuple[float, float]

    def compute_weights(self) -> np.ndarray:
        """Divide the sampling weight among the examples, in proportion to the square root of their area."""
        side_lengths = np.sqrt([example.layers.size for example in self.examples])
        return self.sampling_weight * side_lengths / side_lengths.sum()


class Batch(NamedTuple):
    """Float tensors of shape (count, 1, rows, columns)."""

    images: Tensor  # gray levels, 0 to 255
    targets: Tensor  # crack probability
    weights: Tensor  # loss weight


def _sample_crop(
    rng: np.random.Generator, example: Example, crop_px: int, zoom_range: tuple[float, float]
) -> np.ndarray:
    """The layers (crop_px, crop_px, 3) of a randomly placed, rotated and scaled square, mirrored at image borders."""
    zoom = 1.0
    aspect_ratio = 1.0
    angle_deg = 90.0 * int(rng.integers(4))
    if sample_flag(rng, RESAMPLED_FRACTION) or not zoom_range[0] <= 1 <= zoom_range[1]:
        zoom = sample_log_uniform(rng, *zoom_range)
        aspect_ratio = rng.lognormal(0, 0.12)
        angle_deg += rng.uniform(0, 90)
    axis_scales = np.array([rng.choice([-1, 1]) * aspect_ratio, 1 / aspect_ratio, 0]) / zoom
    crop_to_image = cv2.getRotationMatrix2D((0, 0), angle_deg, 1) * axis_scales

    image_size = np.array(example.layers.shape[1::-1])
    half_size = np.minimum(crop_px / zoom, image_size) / 2
    if sample_flag(rng, ANCHORED_FRACTION):
        center = example.anchors[rng.integers(len(example.anchors))] + rng.uniform(-0.85, 0.85, 2) * half_size
    else:
        center = rng.uniform(0, image_size)
    center = np.clip(center, half_size, image_size - half_size)
    crop_to_image[:, 2] = np.round(center - crop_to_image[:, :2].sum(axis=1) * (crop_px - 1) / 2)
    flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
    crop = cv2.warpAffine(example.layers, crop_to_image, (crop_px, crop_px), flags=flags, borderMode=cv2.BORDER_REFLECT)
    crop[..., 0] = augment_image(rng, np.ascontiguousarray(crop[..., 0]))
    return crop


class CropSampler:
    def __init__(self, example_sets: list[ExampleSet], device: torch.device) -> None:
        self._device = device
        self._sources = [(example, entry.zoom_range) for entry in example_sets for example in entry.examples]
        weights = np.concatenate([example_set.compute_weights() for example_set in example_sets])
        self._probabilities = weights / weights.sum()

    def sample_batch(self, count: int, crop_px: int) -> Batch:
        """The randomness derives from PyTorch's generator, which the training loop seeds."""
        rng = np.random.default_rng(int(torch.randint(2**62, ())))
        sources = [self._sources[index] for index in rng.choice(len(self._sources), count, p=self._probabilities)]
        crops = np.stack([_sample_crop(rng, example, crop_px, zoom_range) for example, zoom_range in sources])
        images, targets, weights = (torch.from_numpy(crops[:, None, ..., layer]).to(self._device) for layer in range(3))
        return Batch(images.float(), targets / 255, weights / UNIT_WEIGHT)
