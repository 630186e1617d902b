"""This package beside its peers. Run `make bench`."""

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # for the peers, which import ONNX Runtime themselves
