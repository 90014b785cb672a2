"""`crackgauge.measure`: measures the cracks in image files."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from calibration.rig import resolve_rig
from crackgauge.office.grading import load_standard
from crackgauge.office.image_results import ImageResult, build_image_result
from crackgauge.office.overlay import draw_overlay
from crackgauge_core.errors import InputError, SetupError
from crackgauge_core.imaging.file_names import generate_output_names
from crackgauge_core.imaging.image_io import list_images, read_image, read_mask, write_image
from crackgauge_core.parallel import map_in_order
from edge.measure.extraction import render_reported_mask
from edge.measure.pipeline import measure_frame
from edge.survey.frame_quality import detect_quality_defect
from engines.classical import ClassicalSegmenter
from engines.factory import open_segmenter
from engines.segmentation import Segmenter, UserMaskSegmenter

AnyPath = str | PathLike[str]


@dataclass(frozen=True, kw_only=True)
class MeasureOptions:
    """The options of `crackgauge measure`, which docs/measure.md describes."""

    rig_path: Path | None
    laser_spacing_mm: float | None
    mm_per_px: float | None
    is_linear: bool
    method: str
    weights_path: Path | None
    standard: str | None
    input_mask_directory: Path | None
    output_mask_directory: Path | None
    overlay_directory: Path | None
    stage_directory: Path | None

    def __post_init__(self) -> None:
        if self.method not in ("neural", "classical"):
            raise SetupError(f"method must be 'neural' or 'classical', not {self.method!r}")
        if self.stage_directory and (self.method != "classical" or self.input_mask_directory):
            raise SetupError("--stages requires --method classical, and cannot be combined with --use-masks")
        if self.weights_path and not self.uses_networks:
            raise SetupError("--weights cannot be combined with --method classical or --use-masks")

    @property
    def uses_networks(self) -> bool:
        return self.method == "neural" and self.input_mask_directory is None


class MeasureJob:
    """Construction validates the inputs and loads the model. Iteration yields one result per image, in input order."""

    def __init__(self, input_paths: list[Path], options: MeasureOptions) -> None:
        self._options = options
        rig = resolve_rig(options.rig_path, options.laser_spacing_mm, options.mm_per_px)
        self._rig = rig.model_copy(update={"tone": "linear"}) if options.is_linear else rig
        self._image_paths = _list_input_images(input_paths, options.input_mask_directory)
        _check_output_directories(self._image_paths, options)
        self._standard = load_standard(options.standard)
        self._neural_segmenter = open_segmenter(options.weights_path) if options.uses_networks else None

    def __len__(self) -> int:
        return len(self._image_paths)

    def __iter__(self) -> Iterator[ImageResult]:
        tasks = zip(self._image_paths, generate_output_names(self._image_paths), strict=True)
        return map_in_order(self._run_task, tasks)

    def _run_task(self, task: tuple[Path, str]) -> ImageResult:
        """An error in one image becomes that image's result."""
        image_path, output_stem = task
        try:
            return self._measure_image(image_path, output_stem)
        except InputError as error:
            return ImageResult(str(image_path), error=str(error))
        except OSError as error:
            return ImageResult(str(image_path), error=f"the output images could not be written: {error}")

    def _select_segmenter(self, image: np.ndarray, output_stem: str) -> Segmenter:
        options = self._options
        if options.input_mask_directory:
            return UserMaskSegmenter(read_mask(options.input_mask_directory / f"{output_stem}.png", image.shape))
        if self._neural_segmenter:
            return self._neural_segmenter
        return ClassicalSegmenter(options.stage_directory / output_stem if options.stage_directory else None)

    def _measure_image(self, image_path: Path, output_stem: str) -> ImageResult:
        options = self._options
        image = read_image(image_path)
        measurement = measure_frame(image, self._rig, self._select_segmenter(image, output_stem))
        result = build_image_result(str(image_path), measurement, self._rig, self._standard)
        quality_defect = None if options.input_mask_directory else detect_quality_defect(image, self._rig.tone)
        # Blur is not reported, because every magnified image would fail that check.
        if quality_defect not in (None, "blurred"):
            result.warnings.append(f"the photo is {quality_defect}, so cracks may be missed")
        if options.output_mask_directory:
            mask = render_reported_mask(measurement.segmentation, measurement.cracks, measurement.shape)
            write_image(options.output_mask_directory / f"{output_stem}.png", mask)
        if options.overlay_directory:
            write_image(options.overlay_directory / f"{output_stem}.jpg", draw_overlay(image, measurement, result))
        return result


def _list_input_images(input_paths: list[Path], mask_directory: Path | None) -> list[Path]:
    """Exclude the PNG files in `mask_directory`, which may be one of `input_paths` or lie below one."""
    image_paths = list_images(input_paths)
    if mask_directory is None:
        return image_paths
    parent_directories = {path.parent for path in image_paths}
    mask_parents = {directory for directory in parent_directories if directory.resolve() == mask_directory.resolve()}
    image_paths = [path for path in image_paths if path.parent not in mask_parents or path.suffix != ".png"]
    if not image_paths:
        raise SetupError(f"PATH contains only masks from --use-masks {mask_directory}; pass the images as PATH")
    return image_paths


def _check_output_directories(image_paths: list[Path], options: MeasureOptions) -> None:
    """Raise `SetupError` if an output file could overwrite an input file."""
    input_directories = {path.parent for path in image_paths} | {options.input_mask_directory}
    resolved_inputs = {directory.resolve() for directory in input_directories if directory}
    output_directories = {"--masks": options.output_mask_directory, "--overlays": options.overlay_directory}
    for option_name, directory in output_directories.items():
        if directory and directory.resolve() in resolved_inputs:
            raise SetupError(
                f"{option_name} {directory} contains input images, which could be overwritten. "
                "Choose a directory outside PATH, and move any earlier results out of PATH"
            )


def _to_optional_path(path: AnyPath | None) -> Path | None:
    return None if path is None else Path(path)


def measure(
    paths: AnyPath | Iterable[AnyPath],
    *,
    rig: AnyPath | None = None,
    laser_spacing_mm: float | None = None,
    mm_per_px: float | None = None,
    linear: bool = False,
    method: str = "neural",
    weights: AnyPath | None = None,
    standard: AnyPath | None = None,
    use_masks: AnyPath | None = None,
    masks: AnyPath | None = None,
    overlays: AnyPath | None = None,
    stages: AnyPath | None = None,
) -> list[ImageResult]:
    """Return one result for each image in `paths`, which are files or directories, in input order.

    The keywords are the options of `crackgauge measure`. An unreadable image gives a result with `error` set.
    Raises `SetupError` for invalid options, and `InputError` if `paths` contains no image.
    """
    options = MeasureOptions(
        rig_path=_to_optional_path(rig),
        laser_spacing_mm=laser_spacing_mm,
        mm_per_px=mm_per_px,
        is_linear=linear,
        method=method,
        weights_path=_to_optional_path(weights),
        standard=None if standard is None else str(standard),
        input_mask_directory=_to_optional_path(use_masks),
        output_mask_directory=_to_optional_path(masks),
        overlay_directory=_to_optional_path(overlays),
        stage_directory=_to_optional_path(stages),
    )
    input_paths = [Path(paths)] if isinstance(paths, str | PathLike) else [Path(path) for path in paths]
    return list(MeasureJob(input_paths, options))
