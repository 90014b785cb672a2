"""Comparison of two surveys of a road.

`links` pairs surveys by GNSS. `anchors` and `alignment` register each pair on its cracks and road images. `matching`
matches crack to crack, and `comparison` decides what changed.
"""
