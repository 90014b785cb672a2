"""Crack segmentation without a trained network. Equation numbers refer to the paper cited in docs/classical.md."""

from engines.classical.segmenter import ClassicalSegmenter

__all__ = ["ClassicalSegmenter"]
