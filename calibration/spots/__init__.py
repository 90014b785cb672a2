"""Laser spot detection, which runs on every frame."""
