"""Answering on ONNX Runtime. Each batch runs on the thread that brings it, so the engine survives a fork."""

import os
import threading

import numpy as np

from qa.preprocess.batching import Batch, Padding, same_shape_batches
from qa.preprocess.errors import InputError

# ONNX Runtime sends usage events to its makers, unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime

if os.environ["ORT_DISABLE_TELEMETRY"] == "1":
    onnxruntime.disable_telemetry_events()  # in case the program had already imported it

_BATCH_TOKENS = 2000  # beyond this, a batch's tensors leave the core's cache
_PADDING = Padding(context=8, question=16)


class OnnxEngine:
    def __init__(self, graph: bytes) -> None:
        self._graph = graph
        # Threads that shared a session would hand each other buffers that lie in another core's cache.
        self._idle = {0: _session(graph)}  # each under the thread that used it last
        self._inputs = [one.name for one in self._idle[0].get_inputs()]

    def batches(self, windows: np.ndarray, threads: int) -> list[np.ndarray]:
        return same_shape_batches(windows, _BATCH_TOKENS, threads, _PADDING)

    def padding(self, rows: int) -> Padding:
        return _PADDING

    def logits(self, batch: Batch) -> np.ndarray:
        return self.run(batch)[0]

    def run(self, batch: Batch) -> list[np.ndarray]:
        thread = threading.get_ident()
        try:
            session = self._idle.pop(thread, None) or self._idle.popitem()[1]
        except KeyError:
            session = _session(self._graph)
        try:
            return session.run(None, {name: batch[name] for name in self._inputs})
        finally:
            self._idle[thread] = session


def _session(graph: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    options.enable_mem_pattern = False  # it would keep a plan for every shape
    # A graph must hold its own weights. Nothing can be found under this folder.
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.devnull)
    try:
        return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    except Exception as error:  # its errors share no other base
        raise InputError(f"ONNX Runtime cannot load the model's graph: {error}") from None
