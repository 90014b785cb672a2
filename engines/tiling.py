"""CBU-Net on windows that cover the detected cells, and then any crack that continues beyond them.

A window is a tile or, where cracking is dense, a larger block. Its core is the rectangle of cells whose output is used,
and its origin is the (row, column) of the core's first cell.
"""

import numpy as np

from crackgauge_core.jit import compile_kernel
from engines.runtime import CELL_PX, TILE_PX, NetworkImage, Runtime, Windows

MARGIN_PX = CELL_PX // 2  # the minimum context around a core
CORE_CELLS = TILE_PX // CELL_PX - 1  # along one side of a tile's core
CONTINUATION_THRESHOLD = 90  # A probability of at least this, of 255, at a core's edge requests the next cell.
OVERLAP_PENALTY = 0.006  # for each cell that is segmented already, against a gain of about 1 for each pending cell
TILE_COST_RATIO = 1.1  # the time for a pixel of a tile, relative to a pixel of a block

_EDGE_DISTANCES = np.minimum(np.arange(CORE_CELLS), np.arange(CORE_CELLS)[::-1]) + 1
_COVERAGE_GAINS = 1 + 0.04 * np.sqrt(np.outer(_EDGE_DISTANCES, _EDGE_DISTANCES))


@compile_kernel
def _cover_cells_greedily(cell_values: np.ndarray, pending_indices: np.ndarray) -> np.ndarray:
    """For each uncovered (row, column) of `pending_indices`, select the core with the highest sum of `cell_values`.

    Returns the origins (tile_count, 2). `cell_values` must be at least as large as a core, and is zeroed where covered.
    """
    origins = np.empty((len(pending_indices), 2), np.int64)
    tile_count = 0
    for index in range(len(pending_indices)):
        row = pending_indices[index, 0]
        column = pending_indices[index, 1]
        if cell_values[row, column] <= 0:
            continue
        best_score = -np.inf
        for top in range(max(row - CORE_CELLS + 1, 0), min(row, cell_values.shape[0] - CORE_CELLS) + 1):
            for left in range(max(column - CORE_CELLS + 1, 0), min(column, cell_values.shape[1] - CORE_CELLS) + 1):
                score = 0.0
                for y in range(CORE_CELLS):
                    for x in range(CORE_CELLS):
                        score += cell_values[top + y, left + x] * _COVERAGE_GAINS[y, x]
                if score > best_score:
                    best_score = score
                    origins[tile_count, 0] = top
                    origins[tile_count, 1] = left
        top, left = origins[tile_count, 0], origins[tile_count, 1]
        cell_values[top : top + CORE_CELLS, left : left + CORE_CELLS] = 0
        tile_count += 1
    return origins[:tile_count]


def _select_tile_origins(pending_cells: np.ndarray, segmented_cells: np.ndarray) -> np.ndarray:
    """Cover `pending_cells` with few tiles: greedily, or on a regular grid where cracking is dense."""
    pending_indices = np.argwhere(pending_cells)
    # Sweeping along the crack's longer axis leaves no short gaps between tiles.
    pending_indices = pending_indices[
        np.argsort(pending_indices[:, np.argmax(np.ptp(pending_indices, axis=0))], kind="stable")
    ]
    origins = _cover_cells_greedily(pending_cells - OVERLAP_PENALTY * segmented_cells, pending_indices)
    grid_shape = np.array(pending_cells.shape) // CORE_CELLS + 1
    is_occupied = np.zeros(grid_shape, bool)
    is_occupied[tuple(pending_indices.T // CORE_CELLS)] = True
    grid_origins = np.minimum(np.argwhere(is_occupied) * CORE_CELLS, np.array(pending_cells.shape) - CORE_CELLS)
    return min(origins, grid_origins, key=len)


def _select_dense_blocks(
    tile_origins: np.ndarray, cell_shape: tuple[int, ...], max_window_px: int
) -> tuple[np.ndarray, np.ndarray]:
    """Divide the image into equal blocks, and select those that take less time than the tiles centered in them.

    Returns their origins (block_count, 2), and the shape of a block's core in cells.
    """
    block_counts = -(-np.array(cell_shape) // (max_window_px // CELL_PX - 1))
    core_shape = np.maximum(-(-np.array(cell_shape) // block_counts), CORE_CELLS)
    tile_counts = np.zeros(block_counts, int)
    np.add.at(tile_counts, tuple(((tile_origins + CORE_CELLS // 2) // core_shape).T), 1)
    is_dense = tile_counts * TILE_COST_RATIO * TILE_PX**2 > np.prod((core_shape + 1) * CELL_PX)
    return np.minimum(np.argwhere(is_dense) * core_shape, cell_shape - core_shape), core_shape


@compile_kernel
def _paste_core(
    core: np.ndarray,
    row: int,
    column: int,
    probability: np.ndarray,
    centrality: np.ndarray,
    requested_cells: np.ndarray,
) -> None:
    """Write the uint8 `core` at cell (`row`, `column`), into the cells that it is most central for.

    A crack at the core's edge sets the cell beyond it in `requested_cells`, which has a border of one cell.
    """
    row_count = core.shape[0] // CELL_PX
    column_count = core.shape[1] // CELL_PX
    target = probability[row * CELL_PX :, column * CELL_PX :]
    for cell_y in range(row_count):
        for cell_x in range(column_count):
            cell_centrality = min(cell_y + 1, row_count - cell_y) * min(cell_x + 1, column_count - cell_x)
            if cell_centrality <= centrality[row + cell_y, column + cell_x]:
                continue
            centrality[row + cell_y, column + cell_x] = cell_centrality
            for y in range(cell_y * CELL_PX, (cell_y + 1) * CELL_PX):
                for x in range(cell_x * CELL_PX, (cell_x + 1) * CELL_PX):
                    target[y, x] = core[y, x]
    for x in range(core.shape[1]):
        for y, neighbor_row in ((0, row), (core.shape[0] - 1, row + row_count + 1)):
            requested_cells[neighbor_row, column + 1 + x // CELL_PX] |= target[y, x] >= CONTINUATION_THRESHOLD
    for y in range(core.shape[0]):
        for x, neighbor_column in ((0, column), (core.shape[1] - 1, column + column_count + 1)):
            requested_cells[row + 1 + y // CELL_PX, neighbor_column] |= target[y, x] >= CONTINUATION_THRESHOLD


class _ProbabilityMap:
    """The merged outputs of the windows that have run, and the cells that still need one."""

    def __init__(self, runtime: Runtime, image: NetworkImage, cells: np.ndarray) -> None:
        self._runtime = runtime
        self._image = image
        cell_shape = np.maximum(cells.shape, CORE_CELLS + 1)
        self.probability = np.zeros(cell_shape * CELL_PX, np.uint8)
        self.centrality = np.zeros(cell_shape, np.int64)  # of each cell in the core that it came from; 0 if none
        self._requested_cells = np.zeros(cell_shape + 2, bool)
        self._requested_cells[1 : cells.shape[0] + 1, 1 : cells.shape[1] + 1] = cells

    def select_pending_tiles(self) -> np.ndarray:
        """The origins (tile_count, 2) of tiles that cover the requested cells that are not segmented yet."""
        pending_cells = self._requested_cells[1:-1, 1:-1] & (self.centrality == 0)
        return (
            _select_tile_origins(pending_cells, self.centrality > 0) if pending_cells.any() else np.empty((0, 2), int)
        )

    def segment_cores(self, origins: np.ndarray, core_shape: np.ndarray) -> None:
        core_shape_px = core_shape * CELL_PX
        window_shape = np.minimum(core_shape_px + 2 * MARGIN_PX, self.probability.shape)
        corners_px = np.clip(origins * CELL_PX - MARGIN_PX, 0, self.probability.shape - window_shape)
        outputs = self._runtime.segment_windows(Windows(self._image, corners_px, tuple(window_shape.tolist())))
        height_px, width_px = core_shape_px.tolist()
        core_offsets_px = origins * CELL_PX - corners_px
        for (row, column), (y, x), output in zip(origins.tolist(), core_offsets_px.tolist(), outputs, strict=True):
            core = np.ascontiguousarray(output[y : y + height_px, x : x + width_px])
            _paste_core(core, row, column, self.probability, self.centrality, self._requested_cells)


def segment_cells(runtime: Runtime, image: NetworkImage, cells: np.ndarray) -> np.ndarray:
    """The uint8 crack probability (rows, columns) in and beyond the boolean `cells`; 0 where no window was run."""
    result = _ProbabilityMap(runtime, image, cells)
    tile_origins = result.select_pending_tiles()
    if runtime.max_window_px > TILE_PX:
        block_origins, core_shape = _select_dense_blocks(tile_origins, result.centrality.shape, runtime.max_window_px)
        if len(block_origins):
            result.segment_cores(block_origins, core_shape)
            tile_origins = result.select_pending_tiles()
    while len(tile_origins):
        result.segment_cores(tile_origins, np.array([CORE_CELLS, CORE_CELLS]))
        tile_origins = result.select_pending_tiles()
    return np.ascontiguousarray(result.probability[: image.shape[0], : image.shape[1]])
