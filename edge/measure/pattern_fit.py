"""Fit the classifiers in pattern.json to synthetic cracks.

Run `python -m edge.measure.pattern_fit`. Requires scikit-learn.
"""

import json
from collections.abc import Sequence
from math import log
from pathlib import Path

import numpy as np

from crackgauge_core.fileio.atomic import write_atomically
from crackgauge_core.simulation.crack_patterns import SyntheticPattern, generate_pattern
from edge.measure.features import compute_features

TRAINING_SEEDS = range(250)  # for each crack type; evaluation uses other seeds
IMAGE_SHAPE = (400, 400)
# At these fragment sizes, the size determines the type regardless of the cell shape.
ALLIGATOR_FRAGMENT_SIZE_MM = 200
BLOCK_FRAGMENT_SIZE_MM = 1000

FeatureValues = dict[str, float]


def extract_polylines_mm(pattern: SyntheticPattern) -> list[np.ndarray]:
    """Return the polylines of a synthetic pattern, in millimeters."""
    return [np.column_stack([branch.centerline_px, branch.width_px]) * pattern.mm_per_px for branch in pattern.branches]


def fit_linear_svm(
    feature_names: Sequence[str], positive_samples: list[FeatureValues], negative_samples: list[FeatureValues]
) -> dict[str, object]:
    """Fit a soft-margin SVM (equations 22 to 27). The returned weights and bias apply to unstandardized features."""
    from sklearn.svm import SVC

    samples = np.array([[sample[name] for name in feature_names] for sample in positive_samples + negative_samples])
    labels = [1] * len(positive_samples) + [0] * len(negative_samples)
    means = samples.mean(axis=0)
    standard_deviations = samples.std(axis=0)
    svm = SVC(kernel="linear", class_weight="balanced").fit((samples - means) / standard_deviations, labels)
    weights = svm.coef_[0] / standard_deviations
    return {
        "weights": dict(zip(feature_names, weights.round(4).tolist(), strict=True)),
        "bias": round(float(svm.intercept_[0] - weights @ means), 4),
    }


def fit_classifiers(seeds: Sequence[int] = TRAINING_SEEDS) -> dict[str, object]:
    """Return the contents of pattern.json."""
    block = [sample for sample in _generate_samples("block", seeds) if sample["cells"]]
    alligator = [sample for sample in _generate_samples("alligator", seeds) if sample["cells"]]
    # Each sample is also used rotated by 90°, so that the classifiers are unbiased between the two axes.
    longitudinal = _generate_samples("longitudinal", seeds) + _rotate_samples(_generate_samples("transverse", seeds))
    transverse = _rotate_samples(longitudinal)
    networks = block + alligator + _rotate_samples(block + alligator)
    small_blocks = [sample | {"fragment": log(ALLIGATOR_FRAGMENT_SIZE_MM)} for sample in block[::3]]
    large_alligator = [sample | {"fragment": log(BLOCK_FRAGMENT_SIZE_MM)} for sample in alligator[::3]]
    return {
        "network": fit_linear_svm(
            ("x_num", "y_num", "t_num", "cells", "enclosure"), networks, transverse + longitudinal
        ),
        "longitudinal": fit_linear_svm(("x_num", "y_num", "lean"), longitudinal, transverse),
        "alligator_in_mm": fit_linear_svm(
            ("fragment", "squareness", "uprightness"), alligator + small_blocks, block + large_alligator
        ),
        "alligator_by_shape": fit_linear_svm(("squareness", "uprightness", "cells"), alligator, block),
    }


def _generate_samples(crack_type: str, seeds: Sequence[int]) -> list[FeatureValues]:
    return [
        compute_features(extract_polylines_mm(generate_pattern(seed, crack_type, IMAGE_SHAPE))).values for seed in seeds
    ]


def _rotate_samples(samples: list[FeatureValues]) -> list[FeatureValues]:
    """Return the features of the same cracks rotated by 90°."""
    return [
        sample | {"x_num": sample["y_num"], "y_num": sample["x_num"], "lean": -sample["lean"]} for sample in samples
    ]


if __name__ == "__main__":
    write_atomically(Path(__file__).with_name("pattern.json"), f"{json.dumps(fit_classifiers(), indent=2)}\n".encode())
