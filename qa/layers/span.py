"""The answer's start and end: their logits and their loss."""

from typing import Any

import keras
from keras import ops

from qa.backend import Shape, Tensor
from qa.kernels.factored import project
from qa.layers.base import Dense, Layer
from qa.layers.masking import mask_logits, masked_softmax, similarities


class Pointer(Layer):
    """Logits w . [G; M] for the start and w . [G; M2] for the end (He et al., section 2.6): [B, 2, T]."""

    def __init__(self, dropout: keras.Layer, **options: Any) -> None:
        super().__init__(**options)
        self.dropout = dropout

    def build(self, g_shape: Shape, m_shape: Shape, m2_shape: Shape) -> None:
        self.flow_kernel = self.weight("flow_kernel", g_shape[-1], 2)
        self.start_kernel = self.weight("start_kernel", m_shape[-1], 1)
        self.end_kernel = self.weight("end_kernel", m2_shape[-1], 1)

    def call(self, g: Tensor, m: Tensor, m2: Tensor, context_mask: Tensor, training: bool = False) -> Tensor:
        if m2 is m:  # one dropout mask, and one product
            kernel = ops.concatenate([self.start_kernel, self.end_kernel], -1)
            modelled = project(self.dropout(m, training=training), kernel)
        else:
            start = project(self.dropout(m, training=training), self.start_kernel)
            modelled = ops.concatenate([start, project(self.dropout(m2, training=training), self.end_kernel)], -1)
        return _masked(project(self.dropout(g, training=training), self.flow_kernel) + modelled, context_mask)


class FlowPointer(Pointer):
    """Logits w . G, for a model with no modelling layer (Miller, section 2)."""

    def build(self, g_shape: Shape, m_shape: Shape, m2_shape: Shape) -> None:
        self.flow_kernel = self.weight("flow_kernel", g_shape[-1], 2)

    def call(self, g: Tensor, m: Tensor, m2: Tensor, context_mask: Tensor, training: bool = False) -> Tensor:
        return _masked(project(self.dropout(g, training=training), self.flow_kernel), context_mask)


class QuestionPointer(Layer):
    """Logits M . w(q), where the weights depend on a pooled question vector q: [B, 2, T]."""

    def __init__(self, prepare: keras.Layer, **options: Any) -> None:
        super().__init__(**options)
        self.prepare = prepare

    def build(self, u_shape: Shape) -> None:
        self.pooling = self.weight("pooling", u_shape[-1], start="zeros")
        self.conditioning = Dense(2 * u_shape[-1], start=keras.initializers.RandomNormal(stddev=0.02))

    def call(
        self, u: Tensor, m: Tensor, m2: Tensor, context_mask: Tensor, question_mask: Tensor, training: bool = False
    ) -> Tensor:
        width = u.shape[-1]
        attention = masked_softmax(ops.sum(u * ops.cast(self.pooling, u.dtype), -1), question_mask)
        pooled = ops.matmul(ops.expand_dims(attention, 1), u)  # B, 1, d
        weights = ops.reshape(self.conditioning(pooled), (-1, 2, width)) * width**-0.25
        if m2 is m:  # one dropout mask, and one product
            return _masked(similarities(self.prepare(m, training=training), weights), context_mask)
        sides = zip((m, m2), ops.split(weights, 2, axis=1), strict=True)
        logits = [similarities(self.prepare(states, training=training), w) for states, w in sides]
        return _masked(ops.concatenate(logits, -1), context_mask)


def span_loss(logits: Tensor, spans: Tensor, can_abstain: bool) -> Tensor:
    """Each example's summed cross-entropy, from masked [B, 2, T] logits and [B, 2] first and last tokens.

    A model that can abstain has one more choice, with the logit 0 and the label -1. That fixed
    point makes logits from different windows comparable.
    """
    if can_abstain:
        logits, spans = ops.pad(logits, [(0, 0), (0, 0), (1, 0)]), spans + 1
    chosen = ops.cast(ops.expand_dims(spans, -1) == ops.arange(ops.shape(logits)[2]), "float32")
    return -ops.sum(ops.log_softmax(logits) * chosen, (1, 2))


def _masked(logits: Tensor, context_mask: Tensor) -> Tensor:
    return mask_logits(ops.transpose(logits, (0, 2, 1)), ops.expand_dims(context_mask, 1))
