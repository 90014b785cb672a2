"""Decode a recipe's images into examples, and render the synthetic ones, on every core."""

import math
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import cv2
import numpy as np
from tqdm import tqdm

from crackgauge_core.errors import InputError
from crackgauge_core.imaging.color import to_gray
from crackgauge_core.imaging.image_io import read_image_shape
from crackgauge_core.parallel import map_in_order
from engines.labels.dataset import LabeledImage
from engines.labels.shapes import CRACK, UNKNOWN
from engines.neural_segmenter import NeuralSegmenter
from engines.runtime import CELL_PX, NetworkImage
from engines.segmentation import MASK_THRESHOLD
from engines.tiling import segment_cells
from engines.training.crop_sampler import ExampleSet
from engines.training.examples import Example, create_example, render_examples
from engines.training.recipe import ImageSet, Recipe
from engines.training.synthetic_samples import IMAGE_SHAPE

MAX_PIXEL_COUNT = 4 * 10**9  # The images are held in memory, at 3 bytes a pixel.
SYNTHETIC_ZOOM_RANGE = (0.85, 1.5)
EXAMPLES_PER_TASK = 40
BACKGROUNDS_PER_TASK = 12
CRACK_FREE_BACKGROUND_WEIGHT = 12  # In labeled images, fine cracks are often left out of the labels.


def _load_example(item: LabeledImage, image_set: ImageSet, segmenter: NeuralSegmenter, from_scratch: bool) -> Example:
    pixels, label, boxes = item.read_arrays()
    gray_image = to_gray(pixels)
    if len(boxes):  # The initial model decides which pixels of a box are crack.
        is_boxed = label == UNKNOWN
        probability = segment_cells(segmenter.runtime, NetworkImage(gray_image), is_boxed[::CELL_PX, ::CELL_PX])
        label[is_boxed & (probability >= MASK_THRESHOLD // 2)] = CRACK
    is_mining = image_set.mine_false_positives and not from_scratch
    prediction = segmenter.segment_image(gray_image).probability if is_mining else None
    predicted_mask = None if prediction is None else prediction >= MASK_THRESHOLD
    return create_example(gray_image, label, image_set.slack_px, image_set.max_label_width_px, predicted_mask)


def _render_synthetic_examples(count: int, backgrounds: list[np.ndarray], weights: np.ndarray) -> list[Example]:
    """Render `count` examples. Each task is sent only a few of `backgrounds`, sampled in proportion to `weights`."""
    rng = np.random.default_rng(0)
    counts = [min(EXAMPLES_PER_TASK, count - start) for start in range(0, count, EXAMPLES_PER_TASK)]
    task_backgrounds: list[list[np.ndarray]] = [[] for _ in counts]
    if backgrounds:
        indices = rng.choice(len(backgrounds), (len(counts), BACKGROUNDS_PER_TASK), p=weights / weights.sum())
        task_backgrounds = [[backgrounds[index] for index in row] for row in indices]
    with ProcessPoolExecutor(initializer=cv2.setNumThreads, initargs=(1,)) as executor:
        results = executor.map(render_examples, range(len(counts)), counts, task_backgrounds)
        return [example for result in tqdm(results, "rendering", len(counts), leave=False) for example in result]


def load_example_sets(
    recipe: Recipe, items_by_set: list[list[LabeledImage]], segmenter: NeuralSegmenter, from_scratch: bool
) -> list[ExampleSet]:
    """One example set for each of `recipe.sets`, then the synthetic one. `segmenter` has the initial model."""
    max_crop_count = recipe.batch_size * (recipe.cfsse_steps + recipe.cbunet_steps)
    synthetic_count = min(recipe.synthetic_count, math.ceil(max_crop_count * recipe.drawn_share))
    pixel_count = sum(math.prod(read_image_shape(item.image_path)) for items in items_by_set for item in items)
    pixel_count += synthetic_count * math.prod(IMAGE_SHAPE)
    if pixel_count > MAX_PIXEL_COUNT:
        raise InputError(
            f"the training images have {pixel_count / 1e9:.1f} Gpx and the limit is {MAX_PIXEL_COUNT / 1e9:g} Gpx; "
            "train on fewer images"
        )
    example_sets = []
    backgrounds = []
    background_weights = []
    for image_set, items in zip(recipe.sets, items_by_set, strict=True):
        load = partial(_load_example, image_set=image_set, segmenter=segmenter, from_scratch=from_scratch)
        examples = list(tqdm(map_in_order(load, items), str(image_set.path), len(items), leave=False))
        example_sets.append(ExampleSet(examples, image_set.share or len(items) ** 0.5, image_set.zoom))
        for background in map_in_order(Example.extract_background, examples):
            if background is not None:
                backgrounds.append(background)
                background_weights.append(background.size * (CRACK_FREE_BACKGROUND_WEIGHT if image_set.sound else 1))
    if synthetic_count:
        examples = _render_synthetic_examples(synthetic_count, backgrounds, np.array(background_weights))
        real_weight = sum(example_set.sampling_weight for example_set in example_sets)
        sampling_weight = real_weight * recipe.drawn_share / (1 - recipe.drawn_share)
        example_sets.append(ExampleSet(examples, sampling_weight, SYNTHETIC_ZOOM_RANGE))
    return example_sets
