"""The answer's start and end: their logits and their loss."""

from typing import Any

import keras
from keras import ops

from qa.backend import Tensor
from qa.layers.base import Dense, Layer, project
from qa.layers.masking import masked_softmax, similarities


class Pointer(Layer):
    """Logits w . [G; M] (He et al., section 2.6), or w . G with no modelling layer (Miller)."""

    def __init__(self, flow_width: int, modelled_width: int) -> None:
        super().__init__()
        self.flow_kernel = self.weight(flow_width, 2)
        if modelled_width:
            self.start_kernel, self.end_kernel = self.weight(modelled_width, 1), self.weight(modelled_width, 1)

    def call(self, flow: Any, for_start: Tensor | None, for_end: Tensor | None) -> Tensor:
        logits = project(flow, self.flow_kernel)  # B, T, 2
        if for_start is None:
            return logits
        if for_end is for_start:
            return logits + project(for_start, ops.concatenate([self.start_kernel, self.end_kernel], -1))
        return logits + ops.concatenate([project(for_start, self.start_kernel), project(for_end, self.end_kernel)], -1)


class QuestionPointer(Layer):
    """Logits M . w(q), where the weights depend on a pooled question vector q."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.pooling = self.weight(width, start="zeros")
        self.conditioning = Dense(width, 2 * width, start=keras.initializers.RandomNormal(stddev=0.02))

    def call(self, question: Tensor, question_mask: Tensor, for_start: Tensor, for_end: Tensor) -> Tensor:
        width = question.shape[-1]
        attention = masked_softmax(ops.sum(question * ops.cast(self.pooling, question.dtype), -1), question_mask)
        pooled = ops.matmul(ops.expand_dims(attention, 1), question)  # B, 1, d
        weights = ops.reshape(self.conditioning(pooled), (-1, 2, width)) * width**-0.25
        if for_end is for_start:
            return similarities(for_start, weights)
        start, end = ops.split(weights, 2, axis=1)
        return ops.concatenate([similarities(for_start, start), similarities(for_end, end)], -1)


def span_loss(logits: Tensor, start: Tensor, end: Tensor, can_abstain: bool) -> Tensor:
    """Each example's summed cross-entropy, from masked [B, 2, T] logits.

    A model that can abstain has one more choice, with the logit 0 and the label -1. That fixed
    point makes logits from different windows comparable.
    """
    labels = ops.stack([start, end], 1)
    if can_abstain:
        logits, labels = ops.pad(logits, [(0, 0), (0, 0), (1, 0)]), labels + 1
    chosen = ops.cast(ops.expand_dims(labels, -1) == ops.arange(ops.shape(logits)[2]), "float32")
    return -ops.sum(ops.log_softmax(logits) * chosen, (1, 2))
