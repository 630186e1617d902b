"""Encoders with no recurrent product: Miller's convolution, and those that he lists as future work."""

from collections.abc import Sequence
from typing import Any

from keras import ops

from qa.backend import Tensor
from qa.kernels.factored import Lookup
from qa.layers.base import Dense, Layer, project, whole
from qa.layers.masking import zero_padding


class Convolution(Layer):
    """Stride 1 and zeros beyond each sequence's ends. An even width reaches one token further right than left."""

    def __init__(self, inputs: int, filters: int, width: int, dilation: int = 1, before: int | None = None) -> None:
        super().__init__()
        self.taps, self.dilation = width, dilation
        reach = (width - 1) * dilation
        self.before = reach // 2 if before is None else before
        self.after = reach - self.before
        self.kernel = self.weight(width * inputs, filters)  # a matrix, so that Muon treats it as one
        self.bias = self.weight(filters, start="zeros")

    def call(self, x: Any, mask: Tensor) -> Tensor:
        kernel = ops.reshape(ops.cast(self.kernel, x.dtype), (self.taps, -1, self.kernel.shape[1]))
        if isinstance(x, Lookup):
            filtered = self._by_word(x, kernel)
        else:
            padded = ops.pad(zero_padding(whole(x), mask), [(0, 0), (self.before, self.after), (0, 0)])
            filtered = ops.conv(padded, kernel, dilation_rate=self.dilation)
        return filtered + ops.cast(self.bias, x.dtype)

    def _by_word(self, x: Lookup, kernel: Tensor) -> Tensor:
        """Each tap multiplies each distinct word once: a batch has about a third as many words as tokens."""
        table = zero_padding(x.table, ops.arange(ops.shape(x.table)[0]) > 0)
        rows = ops.pad(x.rows, [(0, 0), (self.before, self.after)])
        shifted = (ops.slice(rows, (0, tap * self.dilation), ops.shape(x.rows)) for tap in range(self.taps))
        first, *others = (
            project(Lookup(table, ids), matrix) for ids, matrix in zip(shifted, ops.unstack(kernel), strict=True)
        )
        return sum(others, first)


class ConvEncoder(Layer):
    """Miller's encoder: convolution and ReLU. Several widths share the filters equally."""

    def __init__(self, inputs: int, filters: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.width = filters
        self.convolutions = [Convolution(inputs, filters // len(widths), width) for width in widths]

    def call(self, x: Any, mask: Tensor, training: bool) -> Tensor:
        return ops.relu(ops.concatenate([convolution(x, mask) for convolution in self.convolutions], -1))


class PooledEncoder(Layer):
    """Convolve, max-pool by two, convolve again, and add that back through a transposed convolution."""

    def __init__(self, inputs: int, filters: int, width: int) -> None:
        super().__init__()
        self.width = filters
        self.fine = Convolution(inputs, filters, width)
        self.coarse = Convolution(filters, filters, width)
        self.upsample = Dense(filters, 2 * filters)  # a transposed convolution of width 2 and stride 2

    def call(self, x: Any, mask: Tensor, training: bool) -> Tensor:
        rows, steps = ops.shape(mask)
        fine = zero_padding(ops.relu(self.fine(x, mask)), mask)
        pairs = ops.reshape(ops.pad(fine, [(0, 0), (0, steps % 2), (0, 0)]), (rows, -1, 2, self.width))
        coarse = ops.relu(self.coarse(ops.max(pairs, axis=2), mask[:, ::2]))
        return fine + ops.relu(ops.reshape(self.upsample(coarse), (rows, -1, self.width))[:, :steps])


class GatedEncoder(Layer):
    """A dilated convolution with a gated linear unit (Dauphin et al., 2017)."""

    def __init__(self, inputs: int, filters: int, width: int, dilation: int) -> None:
        super().__init__()
        self.width = filters
        self.convolution = Convolution(inputs, 2 * filters, width, dilation)

    def call(self, x: Any, mask: Tensor, training: bool) -> Tensor:
        value, gate = ops.split(self.convolution(x, mask), 2, axis=-1)
        return value * ops.sigmoid(gate)


class QuasiRecurrent(Layer):
    """A bidirectional QRNN with fo-pooling (Bradbury et al., 2016): c_t = f c_(t-1) + (1 - f) z, h = o c."""

    def __init__(self, inputs: int, units: int, width: int, max_length: int) -> None:
        super().__init__()
        self.width, self.max_length = 2 * units, max_length
        self.directions = [Convolution(inputs, 3 * units, width, before=before) for before in (width - 1, 0)]

    def call(self, x: Any, mask: Tensor, training: bool) -> Tensor:
        states = []
        for reverse, convolution in enumerate(self.directions):
            candidate, forget, output = ops.split(convolution(x, mask), 3, axis=-1)
            carry = ops.sigmoid(forget)
            cell = zero_padding((1 - carry) * ops.tanh(candidate), mask)
            # A parallel scan: each round doubles the number of steps that `cell` covers.
            for doubling in range((self.max_length - 1).bit_length()):
                cell += carry * _delayed(cell, 1 << doubling, bool(reverse))
                carry *= _delayed(carry, 1 << doubling, bool(reverse))
            states.append(ops.sigmoid(output) * cell)
        return ops.concatenate(states, -1)


def _delayed(x: Tensor, steps: int, reverse: bool) -> Tensor:
    padded = ops.pad(x, [(0, 0), (0, steps) if reverse else (steps, 0), (0, 0)])
    return ops.slice(padded, (0, steps if reverse else 0, 0), ops.shape(x))
