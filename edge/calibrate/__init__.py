"""Acquisition of calibration data from the vehicle devices and from image files."""
