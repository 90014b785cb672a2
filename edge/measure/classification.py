"""Classification of a crack's type from its polylines, by linear support vector machines (SVMs)."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edge.measure.features import compute_features
from edge.measure.polylines import Polylines

CLASSIFIERS_PATH = Path(__file__).with_name("pattern.json")  # written by `python -m edge.measure.pattern_fit`
_CLASSIFIERS = json.loads(CLASSIFIERS_PATH.read_bytes())


@dataclass(frozen=True)
class CrackPattern:
    """A crack's type and, for block and alligator cracking only, its dimensions in the unit of its polylines."""

    type: str  # transverse, longitudinal, block or alligator
    outline: np.ndarray | None = None  # (N, 2)
    area: float | None = None
    fragment_size: float | None = None


def classify_crack(polylines: Polylines, in_mm: bool) -> CrackPattern:
    """Classify (right, ahead, width) polylines, which are in millimeters if `in_mm` and otherwise in pixels."""
    features = compute_features(polylines)
    if features.raster is None or not features.fragment_size or not _predict_class("network", features.values):
        return CrackPattern("longitudinal" if _predict_class("longitudinal", features.values) else "transverse")
    is_alligator = _predict_class("alligator_in_mm" if in_mm else "alligator_by_shape", features.values)
    outline, area = features.raster.compute_outline(features.fragment_size)
    return CrackPattern("alligator" if is_alligator else "block", outline, area, features.fragment_size)


def _predict_class(classifier_name: str, feature_values: dict[str, float]) -> bool:
    """Return whether the features are on the positive side of the classifier's hyperplane (equation 28)."""
    classifier = _CLASSIFIERS[classifier_name]
    weighted_sum = sum(weight * feature_values[name] for name, weight in classifier["weights"].items())
    return bool(weighted_sum + classifier["bias"] > 0)
