"""Quantize the baseline network to INT8, for timing only: python quantize_baseline.py INPUT.onnx OUTPUT.xml"""

import os
import sys

os.environ["NNCF_CI"] = "1"  # disables NNCF's telemetry
sys.modules["openvino.tools.ovc"] = None  # disables OpenVINO's

import nncf  # noqa: E402
import numpy as np  # noqa: E402
import openvino  # noqa: E402

images = nncf.Dataset([np.random.default_rng(0).random((1, 3, 1024, 1280), np.float32)])
parameters = nncf.AdvancedQuantizationParameters(disable_bias_correction=True)
model = nncf.quantize(openvino.Core().read_model(sys.argv[1]), images, subset_size=1, advanced_parameters=parameters)
openvino.save_model(model, sys.argv[2])
