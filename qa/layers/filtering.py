"""The filtering layer (He, Sun and Chen, section 2.2)."""

from keras import initializers, ops

from qa.backend import Tensor
from qa.kernels.factored import Lookup
from qa.layers.base import Layer
from qa.layers.masking import mask_logits, similarities

# Mean cosines are well under 1, so weights of 1 would shrink the passage beside the question, which shares its encoder.
_MEAN_START = initializers.Constant(3.0)


class Filter(Layer):
    """The relevancy r_i = W_sim . sim_i of each passage word, from its cosines with the question's words."""

    def __init__(self, pooling: str, max_question: int) -> None:
        super().__init__()
        self.pooling = pooling
        if pooling != "max":
            start = _MEAN_START if pooling == "mean" else "glorot_uniform"
            self.position_weights = self.weight(max_question, start=start)

    def call(self, words: Tensor, context: Tensor, question: Tensor) -> Tensor:
        """[U, E] vectors, and [B, T] and [B, J] rows of them, to [B, T, 1]."""
        exact = ops.cast(words, "float32")
        units = exact * ops.rsqrt(ops.sum(ops.square(exact), -1, keepdims=True) + 1e-12)
        context_units, question_units = Lookup(units, context).whole(), Lookup(units, question).whole()
        mask = ops.expand_dims(question > 0, 1)  # B, 1, J
        if self.pooling == "max":
            cosines = mask_logits(similarities(context_units, question_units), mask)
            return ops.cast(ops.max(cosines, -1, keepdims=True), words.dtype)
        # Padding may reach past max_question; those positions are masked.
        positions = ops.minimum(ops.arange(ops.shape(question)[1]), self.position_weights.shape[0] - 1)
        real = ops.cast(mask, "float32")
        weights = real * ops.take(self.position_weights, positions)
        if self.pooling == "mean":
            weights /= ops.sum(real, -1, keepdims=True)
        # The sum is linear, so the question's words are added before the cosine is taken.
        return ops.cast(similarities(context_units, ops.matmul(weights, question_units)), words.dtype)
