"""Pixels to masks: CFSSE and CBU-Net, their runtimes and training, and the classical method."""
