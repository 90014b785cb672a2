import json

import pytest

from edge.measure.classification import CLASSIFIERS_PATH
from edge.measure.pattern_fit import fit_classifiers, fit_linear_svm


def list_feature_names(classifiers):
    return {name: list(classifier["weights"]) for name, classifier in classifiers.items()}


def test_bundled_and_fitted_classifiers_use_same_features():
    bundled_classifiers = json.loads(CLASSIFIERS_PATH.read_bytes())
    assert list_feature_names(fit_classifiers(range(8))) == list_feature_names(bundled_classifiers)


def test_decision_boundary_is_in_unstandardized_units():
    positive_samples = [{"size": 5000.0}, {"size": 5200.0}] * 9
    negative_samples = [{"size": 4000.0}, {"size": 3800.0}] * 9
    classifier = fit_linear_svm(["size"], positive_samples, negative_samples)
    assert classifier["weights"]["size"] > 0
    assert -classifier["bias"] / classifier["weights"]["size"] == pytest.approx(4500, rel=0.02)
