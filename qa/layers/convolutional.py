"""Encoders with no recurrent product: Miller's convolution, and those that he lists as future work."""

from collections.abc import Sequence
from typing import Any

from keras import ops

from qa.backend import Shape, Tensor
from qa.kernels.factored import convolve
from qa.layers.base import Dense, Layer, add_bias
from qa.layers.masking import zero_padding


class Convolution(Layer):
    """Stride 1 and zeros beyond each sequence's ends. An even width reaches one token further right than left."""

    def __init__(self, filters: int, width: int, dilation: int = 1, before: int | None = None, **options: Any) -> None:
        super().__init__(**options)
        self.filters, self.taps, self.dilation = filters, width, dilation
        reach = (width - 1) * dilation
        self.before = reach // 2 if before is None else before
        self.after = reach - self.before

    def build(self, input_shape: Shape) -> None:
        self.kernel = self.weight("kernel", self.taps * input_shape[-1], self.filters)  # a matrix, for Muon's sake
        self.bias = self.weight("bias", self.filters, start="zeros")

    def call(self, x: Tensor, mask: Tensor) -> Tensor:
        kernel = ops.reshape(ops.cast(self.kernel, x.dtype), (self.taps, x.shape[-1], self.filters))
        return add_bias(convolve(x, mask, kernel, (self.before, self.after), self.dilation), self.bias)


class ConvEncoder(Layer):
    """Miller's encoder: convolution and ReLU. Several widths share the filters equally."""

    def __init__(self, filters: int, widths: Sequence[int], **options: Any) -> None:
        super().__init__(**options)
        self.convolutions = [Convolution(filters // len(widths), width) for width in widths]

    def call(self, x: Tensor, mask: Tensor) -> Tensor:
        return ops.relu(ops.concatenate([convolution(x, mask=mask) for convolution in self.convolutions], -1))


class PooledEncoder(Layer):
    """Convolve, max-pool by two, convolve again, and add that back through a transposed convolution."""

    def __init__(self, filters: int, width: int, **options: Any) -> None:
        super().__init__(**options)
        self.fine = Convolution(filters, width)
        self.coarse = Convolution(filters, width)
        self.upsample = Dense(2 * filters)  # a transposed convolution of width 2 and stride 2

    def call(self, x: Tensor, mask: Tensor) -> Tensor:
        (rows, steps), filters = ops.shape(mask), self.fine.filters
        fine = zero_padding(ops.relu(self.fine(x, mask=mask)), mask)
        pairs = ops.reshape(ops.pad(fine, [(0, 0), (0, steps % 2), (0, 0)]), (rows, -1, 2, filters))
        coarse = ops.relu(self.coarse(ops.max(pairs, axis=2), mask=mask[:, ::2]))
        return fine + ops.relu(ops.reshape(self.upsample(coarse), (rows, -1, filters))[:, :steps])


class GatedEncoder(Layer):
    """A dilated convolution with a gated linear unit (Dauphin et al., 2017)."""

    def __init__(self, filters: int, width: int, dilation: int, **options: Any) -> None:
        super().__init__(**options)
        self.convolution = Convolution(2 * filters, width, dilation)

    def call(self, x: Tensor, mask: Tensor) -> Tensor:
        value, gate = ops.split(self.convolution(x, mask=mask), 2, axis=-1)
        return value * ops.sigmoid(gate)


class QuasiRecurrent(Layer):
    """A bidirectional QRNN with fo-pooling (Bradbury et al., 2016): c_t = f c_(t-1) + (1 - f) z, h = o c."""

    def __init__(self, units: int, width: int, max_length: int, **options: Any) -> None:
        super().__init__(**options)
        self.max_length = max_length
        self.directions = [Convolution(3 * units, width, before=before) for before in (width - 1, 0)]

    def call(self, x: Tensor, mask: Tensor) -> Tensor:
        states = []
        for reverse, convolution in enumerate(self.directions):
            candidate, forget, output = ops.split(convolution(x, mask=mask), 3, axis=-1)
            carry = ops.sigmoid(forget)
            cell = zero_padding((1 - carry) * ops.tanh(candidate), mask)
            # A parallel scan: each round doubles the number of steps that `cell` covers.
            for doubling in range((self.max_length - 1).bit_length()):
                cell += carry * _delayed(cell, 1 << doubling, bool(reverse))
                carry *= _delayed(carry, 1 << doubling, bool(reverse))
            states.append(ops.sigmoid(output) * cell)
        return ops.concatenate(states, -1)


def _delayed(x: Tensor, steps: int, reverse: bool) -> Tensor:
    if reverse:
        return ops.pad(x, [(0, 0), (0, steps), (0, 0)])[:, steps:]
    return ops.pad(x, [(0, 0), (steps, 0), (0, 0)])[:, :-steps]
