"""The filtering layer (He, Sun and Chen, section 2.2)."""

from typing import Any

from keras import initializers, ops

from qa.backend import Shape, Tensor, take
from qa.forward_pass import observe
from qa.kernels.factored import scale_tokens, take_rows
from qa.layers.base import Layer
from qa.layers.masking import mask_logits, similarities

# Mean cosines are well under 1, so weights of 1 would shrink the passage beside the question, which shares its encoder.
_MEAN_START = initializers.Constant(3.0)


class Filter(Layer):
    """Scales each passage word by its relevancy r_i = W_sim . sim_i, from its cosines with the question's words."""

    def __init__(self, pooling: str, max_question: int, **options: Any) -> None:
        super().__init__(**options)
        self.pooling, self.max_question = pooling, max_question

    def build(self, x_shape: Shape) -> None:
        if self.pooling != "max":
            start = _MEAN_START if self.pooling == "mean" else "glorot_uniform"
            self.position_weights = self.weight("position_weights", self.max_question, start=start)

    def call(self, x: Tensor, words: Tensor, context: Tensor, question: Tensor) -> Tensor:
        """`words` is [U, E]; `context` and `question` are [B, T] and [B, J] rows of it."""
        words = ops.cast(words, "float32")
        units = words * ops.rsqrt(ops.sum(ops.square(words), -1, keepdims=True) + 1e-12)
        relevancy = self._pooled_cosines(take_rows(units, context), take_rows(units, question), question > 0)
        observe(relevancy=relevancy)  # B, T, 1
        return scale_tokens(x, ops.cast(relevancy, x.dtype))

    def _pooled_cosines(self, context_units: Tensor, question_units: Tensor, question_mask: Tensor) -> Tensor:
        mask = ops.expand_dims(question_mask, 1)  # B, 1, J
        if self.pooling == "max":
            return ops.max(mask_logits(similarities(context_units, question_units), mask), -1, keepdims=True)
        # Padding may reach past max_question; those positions are masked.
        positions = ops.minimum(ops.arange(ops.shape(mask)[2]), self.max_question - 1)
        real = ops.cast(mask, "float32")
        weights = real * take(self.position_weights, positions)
        if self.pooling == "mean":
            weights /= ops.sum(real, -1, keepdims=True)
        # The sum is linear, so the question's words are added before the cosine is taken.
        return similarities(context_units, ops.matmul(weights, question_units))
