"""Measurement of the cracks in one frame, from its mask and scale."""
