"""Normalisation of each token, and batch normalisation that is blind to padding and spans all replicas."""

from typing import Any

from keras import ops

from qa.backend import Shape, Tensor, onnx_operator, sum_over_replicas
from qa.forward_pass import current_pass
from qa.layers.base import Layer, add_bias

EPSILON = 1e-3
_RMS_EPSILON = 1e-6


class UnitRMS(Layer):
    """Each vector scaled to a root mean square of 1."""

    def call(self, x: Tensor) -> Tensor:
        if current_pass().kernels == "onnx":
            return onnx_operator("RMSNormalization", [x, ops.ones(x.shape[-1:])], x.shape, epsilon=_RMS_EPSILON)
        return x * ops.rsqrt(ops.mean(ops.square(x), -1, keepdims=True) + _RMS_EPSILON)


class BatchNorm(Layer):
    """Normalises [B, T, d]. In training, the statistics come from the real tokens of the real rows."""

    def __init__(self, decay: float, **options: Any) -> None:
        super().__init__(**options)
        self.decay = decay

    def build(self, input_shape: Shape) -> None:
        width, statistic = input_shape[-1], {"trainable": False, "aggregation": "only_first_replica"}
        self.scale = self.weight("scale", width, start="ones")
        self.shift = self.weight("shift", width, start="zeros")
        self.mean = self.weight("mean", width, start="zeros", **statistic)
        self.variance = self.weight("variance", width, start="ones", **statistic)

    def call(self, x: Tensor, mask: Tensor, training: bool = False) -> Tensor:
        mean, variance = self.mean, self.variance
        if training:
            mean, variance = _moments(x, mask)
            self.mean.assign(self.mean * self.decay + mean * (1 - self.decay))
            self.variance.assign(self.variance * self.decay + variance * (1 - self.decay))
        scale = self.scale * ops.rsqrt(variance + EPSILON)
        return add_bias(x * ops.cast(scale, x.dtype), self.shift - mean * scale)


def _moments(x: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    if (real_rows := current_pass().real_rows) is not None:
        mask &= ops.expand_dims(real_rows, 1)
    width = x.shape[-1]
    rows = ops.cast(ops.reshape(x, (-1, width)), "float32")
    weights = ops.cast(ops.reshape(mask, (1, -1)), "float32")
    sums = [ops.matmul(weights, rows)[0], ops.matmul(weights, ops.square(rows))[0], ops.sum(weights, 1)]
    total, squares, count = ops.split(sum_over_replicas(ops.concatenate(sums)), [width, 2 * width])
    mean = total / count
    return mean, ops.maximum(squares / count - ops.square(mean), 0.0)
