"""The input shapes and output type of each TensorRT engine."""

from dataclasses import dataclass

import numpy as np

from engines.runtime import MAX_WIDTH_SAMPLE_COUNT, TILE_PX, VIEW_MAX_PX, VIEW_MULTIPLE_PX, WIDTH_CONTEXT_SAMPLE_COUNT

MAX_BATCH_SIZE = 32
OVERFLOW_BYTE = 255  # A uint8 output has this value only where the network's output is not finite.


@dataclass(frozen=True)
class EngineProfile:
    """The graph defines the size of any input axis that the shapes do not list."""

    output_dtype: type
    min_shape: tuple[int, ...]
    optimal_shape: tuple[int, ...]
    max_shape: tuple[int, ...]

    @property
    def max_batch_size(self) -> int:
        return self.max_shape[0]


ENGINE_PROFILES = {
    "cfsse": EngineProfile(
        output_dtype=np.uint8,
        min_shape=(1, 1, VIEW_MULTIPLE_PX, VIEW_MULTIPLE_PX),
        optimal_shape=(1, 1, 1024, 1280),
        max_shape=(1, 1, VIEW_MAX_PX, VIEW_MAX_PX),
    ),
    "cbunet": EngineProfile(
        output_dtype=np.uint8,
        min_shape=(1, 1, TILE_PX, TILE_PX),
        optimal_shape=(MAX_BATCH_SIZE // 2, 1, TILE_PX, TILE_PX),
        max_shape=(MAX_BATCH_SIZE, 1, TILE_PX, TILE_PX),
    ),
    "width": EngineProfile(
        output_dtype=np.float32,
        min_shape=(1, WIDTH_CONTEXT_SAMPLE_COUNT + 1),
        optimal_shape=(4, MAX_WIDTH_SAMPLE_COUNT),
        max_shape=(MAX_BATCH_SIZE, MAX_WIDTH_SAMPLE_COUNT),
    ),
}
