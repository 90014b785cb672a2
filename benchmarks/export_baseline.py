"""Export the YOLO11n-seg network to ONNX, with untrained weights: python export_baseline.py OUTPUT.onnx

Ultralytics is AGPL, so benchmarks/make-baseline runs this script in a separate environment.
"""

import os
import sys
import tempfile

os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=tempfile.mkdtemp())

import torch
from ultralytics.nn.tasks import SegmentationModel

network = SegmentationModel("yolo11n-seg.yaml", verbose=False).eval().fuse(verbose=False)
network.model[-1].export = True
network.model[-1].format = "onnx"
torch.onnx.export(network, (torch.zeros(1, 3, 1024, 1280),), sys.argv[1], dynamo=False, opset_version=17)
