"""Answering on Keras: for a GPU, JAX, validation during training, and `explain`."""

import os

import numpy as np

from qa.answering.rereading import Rereading
from qa.answering.scorer import Scorer
from qa.backend import PADDING, SMALL_BATCH_PADDING, compile_inference, has_gpu
from qa.models.rereader import SkimAndReread
from qa.models.span_model import SpanModel
from qa.preprocess.batching import Batch, Padding, blank_batch, sorted_batches
from qa.preprocess.pieces import blank_pieces, padded_pieces
from qa.preprocess.vectors import Vectors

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


def keras_scorer(model: SpanModel, vectors: Vectors, threads: int) -> Scorer | Rereading:
    if not isinstance(model, SkimAndReread):
        return Scorer(model.config, vectors, KerasEngine(model, vectors.width), threads)
    skimmer = Scorer(model.config, vectors, KerasEngine(model.skimmer, vectors.width), threads)
    reread = compile_inference(model.rereader, blank_pieces())
    return Rereading(skimmer, lambda batch, _: reread(padded_pieces(batch, SMALL_BATCH_PADDING.context)))
