"""Attention flow between passage and question, and self-attention within the passage."""

import keras
from keras import ops

from qa.backend import Tensor
from qa.kernels.factored import Flow
from qa.layers.base import Dense, Layer, project
from qa.layers.masking import mask_logits, masked_softmax, similarities


class Bilinear(Layer):
    """S = h W u (He, Sun and Chen, section 2.4). W starts as the identity, so equal words attend from the start."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.kernel = self.weight(width, width, start="identity")

    def call(self, context: Tensor, question: Tensor) -> Tensor:
        return similarities(context, project(question, ops.transpose(self.kernel)))


class Trilinear(Layer):
    """S = w . [h; u; h * u] (Miller, equation 1), without building the B x T x J x 3d tensor."""

    def __init__(self, width: int, sharpness: float) -> None:
        super().__init__()
        self.context_weights = self.weight(width, start="zeros")
        self.question_weights = self.weight(width, start="zeros")
        self.product_weights = self.weight(width, start=keras.initializers.Constant(sharpness * width**-0.5))

    def call(self, context: Tensor, question: Tensor) -> Tensor:
        w_h, w_u, w_hu = (
            ops.cast(weights, context.dtype)
            for weights in (self.context_weights, self.question_weights, self.product_weights)
        )
        return similarities(context, question * w_hu + w_h) + ops.expand_dims(ops.sum(question * w_u, -1), 1)


class AttentionFlow(Layer):
    """Context-to-query and query-to-context attention (He et al., section 2.4; Miller, equation 2)."""

    def __init__(self, width: int, similarity: str, sharpness: float = 1.0) -> None:
        super().__init__()
        self.similarity = Bilinear(width) if similarity == "bilinear" else Trilinear(width, sharpness)

    def call(self, context: Tensor, question: Tensor, context_mask: Tensor, question_mask: Tensor) -> Flow:
        scores = mask_logits(self.similarity(context, question), ops.expand_dims(question_mask, 1))  # B, T, J
        to_question = ops.cast(ops.softmax(scores), context.dtype)
        to_context = ops.cast(masked_softmax(ops.max(scores, -1), context_mask), context.dtype)  # B, T
        summary = ops.matmul(ops.expand_dims(to_context, 1), context)  # B, 1, d: h~
        product = context * ops.matmul(to_question, question)
        scales = ops.concatenate([ops.ones_like(summary), summary], 1)
        return Flow(context, question, to_question, product, scales, to_context)


class SecondAttention(Layer):
    """Another look at the question, from passage states that have already been modelled."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.key = self.weight(width, -(-width // 2))  # for both sides, so that like states attend from the start
        self.value = self.weight(width, width)
        self.comparison = Dense(width, width)

    def call(self, context: Tensor, question: Tensor, question_mask: Tensor) -> Tensor:
        keys = project(project(question, self.key), ops.transpose(self.key))  # J rows, not T
        scores = similarities(context, keys * self.key.shape[1] ** -0.5)  # B, T, J
        attention = masked_softmax(scores, ops.expand_dims(question_mask, 1))
        compared = self.comparison(context * ops.matmul(attention, question))
        return ops.relu(compared + ops.matmul(attention, project(question, self.value)))


class SelfAttention(Layer):
    """One scaled dot-product head over the passage, half as wide as its input."""

    def __init__(self, width: int) -> None:
        super().__init__()
        head = -(-width // 2)
        self.query, self.key, self.value = (self.weight(width, head) for _ in range(3))
        self.mix = Dense(head, width)

    def call(self, x: Tensor, mask: Tensor) -> Tensor:
        scores = similarities(project(x, self.query * self.query.shape[1] ** -0.5), project(x, self.key))  # B, T, T
        return self.mix(ops.matmul(masked_softmax(scores, ops.expand_dims(mask, 1)), project(x, self.value)))
