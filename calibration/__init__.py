"""Conversion from pixels to millimeters: laser spot detection, scale estimation, lens correction and the rig file."""
