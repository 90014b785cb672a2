"""Training and scoring the networks. Everything that needs PyTorch is here or in `engines.networks`."""
