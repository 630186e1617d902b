"""Answering on Keras: for a GPU, JAX, validation during training, and `explain`."""

import os

import numpy as np

from qa.backend import PADDING, SMALL_BATCH_PADDING, compile_inference, has_gpu
from qa.models.span_model import SpanModel
from qa.preprocess.batching import Batch, Padding, blank_batch, sorted_batches

_SMALL_BATCH = 3
_CPU_BATCH_TOKENS, _GPU_BATCH_TOKENS = 6_000, 64_000


class KerasEngine:
    def __init__(self, model: SpanModel, vector_width: int) -> None:
        self.model = model
        self._run = compile_inference(model, blank_batch(vector_width, model.config))
        self._batch_tokens = _GPU_BATCH_TOKENS if has_gpu() else _CPU_BATCH_TOKENS
        self._process = os.getpid()

    def batches(self, windows: np.ndarray, threads: int) -> list[np.ndarray]:
        return sorted_batches(windows, self._batch_tokens, 1 if has_gpu() else threads)

    def padding(self, rows: int) -> Padding:
        return PADDING if rows > _SMALL_BATCH else SMALL_BATCH_PADDING

    def logits(self, batch: Batch) -> np.ndarray:
        if os.getpid() != self._process:
            raise RuntimeError('The Keras engine would hang in a forked process. Use engine="onnx", or "spawn".')
        return self._run(batch)
