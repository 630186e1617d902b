"""BERT's layers (Devlin et al., 2019), for the pretrained encoder."""

from typing import Any

from keras import ops

from qa.backend import Shape, Tensor, take
from qa.kernels.factored import project
from qa.kernels.fused import attend, biased_gelu, normalised_sum
from qa.layers.base import Dense, Layer
from qa.preprocess.pieces import POSITIONS


class PieceEmbedding(Layer):
    """LayerNorm(piece + position + segment). The pieces' table is frozen, and is int8 with a scale for each row."""

    def __init__(self, vocabulary: int, width: int, **options: Any) -> None:
        super().__init__(**options)
        self.table = self.weight("table", vocabulary, width, start="zeros", dtype="int8", trainable=False)
        self.table_scales = self.weight("table_scales", vocabulary, 1, start="ones", trainable=False)
        self.positions = self.weight("position_embeddings", POSITIONS, width)
        self.segments = self.weight("segment_embeddings", 2, width)
        self.scale, self.shift = self.weight("scale", width, start="ones"), self.weight("shift", width, start="zeros")

    def call(self, pieces: Tensor, segments: Tensor) -> Tensor:
        words = ops.cast(take(self.table, pieces), "float32") * take(self.table_scales, pieces)
        placed = words + self.positions[: ops.shape(pieces)[1]]
        later = ops.expand_dims(ops.cast(segments, "float32"), -1) * (self.segments[1] - self.segments[0])
        return ops.cast(normalised_sum(placed, later, self.segments[0], self.scale, self.shift), self.compute_dtype)


class TransformerBlock(Layer):
    """Self-attention, and then a feed-forward network, each added to its input and normalised."""

    def __init__(self, width: int, heads: int, **options: Any) -> None:
        super().__init__(**options)
        self.heads = heads
        # A key's bias cancels in the softmax, and a value's can join the next bias, so neither has one.
        self.query = Dense(width)
        self.key, self.value = self.weight("key", width, width), self.weight("value", width, width)
        self.after_attention = AddAndNormalise(width)
        self.expansion = GeluDense(4 * width)
        self.after_expansion = AddAndNormalise(width)

    def call(self, x: Tensor, real: Tensor) -> Tensor:
        attended = attend(self.query(x), project(x, self.key), project(x, self.value), real, self.heads)  # B, P, w
        x = self.after_attention(attended, x)
        return self.after_expansion(self.expansion(x), x)


class GeluDense(Dense):
    """GELU(x W + b)"""

    def call(self, x: Tensor) -> Tensor:
        return biased_gelu(project(x, self.kernel), self.bias)


class AddAndNormalise(Dense):
    """LayerNorm(x W + b + residual)"""

    def build(self, x_shape: Shape) -> None:
        super().build(x_shape)
        self.scale = self.weight("scale", self.units, start="ones")
        self.shift = self.weight("shift", self.units, start="zeros")

    def call(self, x: Tensor, residual: Tensor) -> Tensor:  # type: ignore[override]
        return normalised_sum(project(x, self.kernel), residual, self.bias, self.scale, self.shift)
