"""Post-training quantization of CFSSE and CBU-Net to INT8, for the CPU. It requires `onnx`, but not PyTorch."""
