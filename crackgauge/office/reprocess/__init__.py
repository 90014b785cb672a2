"""Measure the retained frames of stored surveys again, with new weights or a new calibration."""
