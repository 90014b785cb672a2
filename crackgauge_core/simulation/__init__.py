"""Synthetic roads, cracks, laser spots and drives with exact ground truth.

Surfaces are float32 linear reflectance, shape (rows, columns). Points are (x, y) in pixels, with y pointing down,
unless a name states another unit. A seed fixes the output only while the order of calls to `rng` is unchanged.
"""
