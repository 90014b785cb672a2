"""CFSSE and CBU-Net in PyTorch. Only training imports this package."""
