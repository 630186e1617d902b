"""Attention flow between passage and question, and the two further attentions of our own reader."""

from typing import Any

import keras
from keras import ops

from qa.backend import Shape, Tensor
from qa.forward_pass import observe
from qa.kernels.factored import is_flow, note_flow, project
from qa.layers.base import Dense, Layer
from qa.layers.masking import mask_logits, masked_softmax, similarities


class Bilinear(Layer):
    """S = h W u (He, Sun and Chen, section 2.4). W starts as the identity, so equal words attend from the start."""

    def build(self, h_shape: Shape, u_shape: Shape) -> None:
        self.kernel = self.weight("kernel", h_shape[-1], u_shape[-1], start="identity")

    def call(self, h: Tensor, u: Tensor) -> Tensor:
        return similarities(h, project(u, ops.transpose(self.kernel)))


class Trilinear(Layer):
    """S = w . [h; u; h * u] (Miller, equation 1), without building the B x T x J x 3d tensor."""

    def __init__(self, sharpness: float = 1.0, **options: Any) -> None:
        super().__init__(**options)
        self.sharpness = sharpness

    def build(self, h_shape: Shape) -> None:
        width = h_shape[-1]
        dot_product = keras.initializers.Constant(self.sharpness * width**-0.5)
        self.context_weights = self.weight("context_weights", width, start="zeros")
        self.question_weights = self.weight("question_weights", width, start="zeros")
        self.product_weights = self.weight("product_weights", width, start=dot_product)

    def call(self, h: Tensor, u: Tensor) -> Tensor:
        weights = self.context_weights, self.question_weights, self.product_weights
        w_h, w_u, w_hu = (ops.cast(w, h.dtype) for w in weights)
        return similarities(h, u * w_hu + w_h) + ops.expand_dims(ops.sum(u * w_u, -1), 1)


class AttentionFlow(Layer):
    """Context-to-query and query-to-context attention (He et al., section 2.4; Miller, equation 2)."""

    def __init__(self, similarity: keras.Layer, **options: Any) -> None:
        super().__init__(**options)
        self.similarity = similarity
        self.can_factor = is_flow(self.merge)

    def merge(self, h: Tensor, u_tilde: Tensor, h_tilde: Tensor) -> Tensor:
        """G = [h; ũ; h ∘ ũ; h ∘ h̃]"""
        return ops.concatenate([h, u_tilde, h * u_tilde, h * h_tilde], -1)

    def call(self, h: Tensor, u: Tensor, context_mask: Tensor, question_mask: Tensor) -> Tensor:
        s = mask_logits(self.similarity(h, u), ops.expand_dims(question_mask, 1))  # B, T, J
        a = ops.cast(ops.softmax(s), h.dtype)  # 2.4.1, over the question: B, T, J
        b = ops.cast(masked_softmax(ops.max(s, -1), context_mask), h.dtype)  # 2.4.2, over the passage: B, T
        u_tilde = ops.matmul(a, u)  # B, T, 2d
        h_tilde = ops.matmul(ops.expand_dims(b, 1), h)  # B, 1, 2d
        g = self.merge(h, u_tilde, h_tilde)  # B, T, 8d
        observe(to_question=a, to_context=b)
        return note_flow(g, h, u, a, h_tilde) if self.can_factor else g


class SecondAttention(Layer):
    """Another look at the question, from passage states that have already been modelled."""

    def build(self, m_shape: Shape) -> None:
        width = m_shape[-1]
        self.key = self.weight("key", width, -(-width // 2))  # for both sides, so that like states attend at once
        self.value = self.weight("value", width, width)
        self.comparison = Dense(width)

    def call(self, m: Tensor, u: Tensor, question_mask: Tensor) -> Tensor:
        keys = project(project(u, self.key), ops.transpose(self.key))  # J rows, not T
        scores = similarities(m, keys * self.key.shape[1] ** -0.5)  # B, T, J
        attention = masked_softmax(scores, ops.expand_dims(question_mask, 1))
        compared = self.comparison(m * ops.matmul(attention, u))
        return ops.relu(compared + ops.matmul(attention, project(u, self.value)))


class SelfAttention(Layer):
    """One scaled dot-product head over the passage, half as wide as its input."""

    def build(self, input_shape: Shape) -> None:
        width, head = input_shape[-1], -(-input_shape[-1] // 2)
        self.query, self.key, self.value = (self.weight(name, width, head) for name in ("query", "key", "value"))
        self.mix = Dense(width)

    def call(self, x: Tensor, mask: Tensor) -> Tensor:
        scores = similarities(project(x, self.query * self.query.shape[1] ** -0.5), project(x, self.key))  # B, T, T
        return self.mix(ops.matmul(masked_softmax(scores, ops.expand_dims(mask, 1)), project(x, self.value)))
