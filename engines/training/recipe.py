"""The datasets and hyperparameters of a training run. Field names are the keys of the recipe file."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from crackgauge_core.fileio.yaml_config import Settings
from engines.labels.dataset import LabeledImage, find_crack_free_images, find_labeled_images
from engines.labels.shapes import CRACK, DISTRACTOR, UNKNOWN

_LABEL_LEVELS = {"crack": CRACK, "unknown": UNKNOWN, "lookalike": DISTRACTOR}
_FROM_SCRATCH_DEFAULTS = {"rate": 6e-3, "cfsse_steps": 8000, "cbunet_steps": 12000, "synthetic_count": 4000}


class ImageSet(Settings):
    path: Path
    sound: bool = False  # images of crack-free road, with no label files
    share: PositiveFloat | None = None  # relative sampling weight; by default the square root of the image count
    slack_px: NonNegativeInt = 0  # tolerance outside the label
    max_label_width_px: PositiveInt | None = None
    mine_false_positives: bool = True  # center some crops on the initial model's false positives
    zoom: tuple[PositiveFloat, PositiveFloat] = (0.7, 1.5)
    crack_classes: tuple[str, ...] = ()
    levels: dict[int, Literal["crack", "unknown", "lookalike"]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _validate_zoom(self) -> "ImageSet":
        if self.zoom[0] > self.zoom[1]:
            raise ValueError(f"zoom is {list(self.zoom)}; give the minimum magnification first")
        return self

    def find_images(self, excluded_directories: tuple[str, ...] = ()) -> list[LabeledImage]:
        if self.sound:
            return find_crack_free_images(self.path, excluded_directories)
        levels = {level: _LABEL_LEVELS[class_name] for level, class_name in self.levels.items()}
        return find_labeled_images(self.path, self.crack_classes, levels, excluded_directories)


class Recipe(Settings):
    """The defaults suit fine-tuning."""

    sets: Annotated[tuple[ImageSet, ...], Field(min_length=1)]
    drawn_share: Annotated[float, Field(ge=0, lt=1)] = 0.2  # fraction of the crops that are synthetic
    synthetic_count: PositiveInt = 800
    rate: PositiveFloat = 6e-4
    batch_size: PositiveInt = 16
    cfsse_steps: NonNegativeInt = 1000
    cbunet_steps: NonNegativeInt = 1500

    def apply_from_scratch_defaults(self) -> "Recipe":
        """Return a copy whose unset keys have the defaults that suit random initial weights."""
        unset_keys = _FROM_SCRATCH_DEFAULTS.keys() - self.model_fields_set
        return self.model_copy(update={key: _FROM_SCRATCH_DEFAULTS[key] for key in unset_keys})

    def resolve_paths(self, directory: Path) -> "Recipe":
        """Return a copy whose sets' paths are under `directory`."""
        sets = tuple(image_set.model_copy(update={"path": directory / image_set.path}) for image_set in self.sets)
        return self.model_copy(update={"sets": sets})
