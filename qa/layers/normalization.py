"""Normalisation of each token, and batch normalisation that is blind to padding and spans all replicas."""

from keras import ops

from qa.backend import Tensor, sum_over_replicas
from qa.layers.base import Layer

EPSILON = 1e-3


def unit_rms(x: Tensor) -> Tensor:
    """Each vector scaled to a root mean square of 1."""
    return x * ops.rsqrt(ops.mean(ops.square(x), -1, keepdims=True) + 1e-6)


class BatchNorm(Layer):
    def __init__(self, width: int, decay: float) -> None:
        super().__init__()
        self.decay = decay
        self.scale = self.weight(width, start="ones")
        self.shift = self.weight(width, start="zeros")
        self.mean = self.weight(width, start="zeros", trainable=False, aggregation="only_first_replica")
        self.variance = self.weight(width, start="ones", trainable=False, aggregation="only_first_replica")

    def call(self, x: Tensor, counted: Tensor, training: bool) -> Tensor:
        """Normalise [B, T, d]. In training, the statistics come from the tokens that `counted` marks."""
        mean, variance, width = self.mean, self.variance, x.shape[-1]
        if training:
            rows = ops.cast(ops.reshape(x, (-1, width)), "float32")
            weights = ops.cast(ops.reshape(counted, (1, -1)), "float32")
            sums = [ops.matmul(weights, rows)[0], ops.matmul(weights, ops.square(rows))[0], ops.sum(weights, 1)]
            total, squares, count = ops.split(sum_over_replicas(ops.concatenate(sums)), [width, 2 * width])
            mean = total / count
            variance = ops.maximum(squares / count - ops.square(mean), 0.0)
            self.mean.assign(self.mean * self.decay + mean * (1 - self.decay))
            self.variance.assign(self.variance * self.decay + variance * (1 - self.decay))
        scale = self.scale * ops.rsqrt(variance + EPSILON)
        return x * ops.cast(scale, x.dtype) + ops.cast(self.shift - mean * scale, x.dtype)
