"""Products with a tensor's factors, where those are cheaper than products with the tensor.

Layers pass plain tensors. A few of those are noted here with the factors that they were made from, for the length of
one forward pass, and `project` and `convolve` then work on the factors. A compiled graph drops a plain tensor that
nothing else reads. Outside a forward pass nothing is noted, and every function here is its plain equation.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from keras import ops

from qa.backend import Tensor, take
from qa.forward_pass import current_pass
from qa.kernels.gathering import summed_rows

_NARROW = 2  # outputs, as the pointer has
_FOLDING_TOKENS = 64  # in a shorter passage, making a wide matrix for each example costs more than it saves


class _Lookup(NamedTuple):
    """table[rows]. A batch has about a third as many distinct words as tokens."""

    table: Tensor  # U, d
    rows: Tensor  # B, T; row 0 is padding

    def project(self, kernel: Tensor) -> Tensor:
        return summed_rows(ops.matmul(self.table, kernel), self.rows)


class _Filtered(NamedTuple):
    """r * x. Kept apart, the relevancy's gradient needs no matrix product."""

    words: Tensor  # B, T, E
    relevancy: Tensor  # B, T, 1

    def project(self, kernel: Tensor) -> Tensor:
        if isinstance(lookup := _factors(self.words), _Lookup):
            return summed_rows(ops.matmul(lookup.table, kernel), lookup.rows, scales=self.relevancy)
        return project(self.words, kernel) * self.relevancy


class _Flow(NamedTuple):
    """G = [h; u~; h * u~; h * h~], with each block times its own scales."""

    context: Tensor  # B, T, d: h
    question: Tensor  # B, J, d: u
    to_question: Tensor  # B, T, J, so that u~ = to_question @ u
    scales: tuple[Tensor, Tensor, Tensor, Tensor]  # each B, 1, d. The last includes h~.

    def project(self, kernel: Tensor) -> Tensor:
        return self._narrow(kernel) if kernel.shape[1] <= _NARROW else self._wide(kernel)

    def _wide(self, kernel: Tensor) -> Tensor:
        h, u, a = self.context, self.question, self.to_question
        first, attended, product, last = ops.split(kernel, 4)
        h_times_u = h * ops.matmul(a, u * self.scales[2])

        def folded() -> Tensor:  # the two blocks that are linear in h, as one matrix for each example
            scales = ops.transpose(ops.concatenate([self.scales[0], self.scales[3]], 1), (2, 0, 1))  # d, B, 2
            matrices = ops.transpose(ops.matmul(scales, ops.stack([first, last], 1)), (1, 0, 2))
            return ops.matmul(h, matrices) + project(h_times_u, product)

        def plain() -> Tensor:
            blocks = ops.concatenate([h * self.scales[0], h_times_u, h * self.scales[3]], -1)
            return project(blocks, ops.concatenate([first, product, last]))

        if h.dtype == "bfloat16" or current_pass().kernels == "onnx":  # products are cheap beside the matrices
            from_context = plain()
        else:
            from_context = ops.cond(ops.shape(h)[1] > _FOLDING_TOKENS, folded, plain)
        return from_context + ops.matmul(a, project(u * self.scales[1], attended))  # J rows, not T

    def _narrow(self, kernel: Tensor) -> Tensor:
        """Each row of `a` adds up to 1, so every block can be worked out for each question word, and then averaged."""
        first, attended, product, last = ops.split(kernel, 4)
        s = [ops.expand_dims(scale, 1) for scale in self.scales]  # B, 1, 1, d
        first, product, last = (ops.expand_dims(ops.transpose(block), 1) for block in (first, product, last))
        weights = ops.expand_dims(self.question, 1) * (s[2] * product) + (s[0] * first + s[3] * last)  # B, K, J, d
        (rows, steps, words), outputs = ops.shape(self.to_question), kernel.shape[1]
        weights = ops.transpose(ops.reshape(weights, (rows, -1, self.context.shape[-1])), (0, 2, 1))
        by_word = ops.reshape(ops.matmul(self.context, weights), (rows, steps, outputs, words))
        from_context = ops.sum(by_word * ops.expand_dims(self.to_question, 2), -1)
        return from_context + ops.matmul(self.to_question, project(self.question * self.scales[1], attended))


_Factors = _Lookup | _Filtered | _Flow


def take_rows(table: Tensor, rows: Tensor) -> Tensor:
    """table[rows]"""
    return _noted(summed_rows(table, rows), _Lookup(table, rows))


def batch_size(x: Tensor) -> Any:
    """x.shape[0]. Asking x itself would keep it in the graph."""
    match _factors(x):
        case _Lookup(_, source) | _Filtered(_, source) | _Flow(source):
            return ops.shape(source)[0]
    return ops.shape(x)[0]


def scale_tokens(x: Tensor, scales: Tensor) -> Tensor:
    """[B, T, d] times [B, T, 1]."""
    return _noted(x * scales, _Filtered(x, scales))


def scale_features(x: Tensor, scales: Tensor) -> Tensor:
    """[B, T, d] times [B, 1, d]."""
    match _factors(x):
        case _Filtered(words, relevancy):
            return scale_tokens(scale_features(words, scales), relevancy)
        case _Flow() as flow:
            quarters = ops.split(scales, 4, axis=-1)
            first, attended, product, last = map(ops.multiply, flow.scales, quarters, strict=True)
            return _noted(x * scales, flow._replace(scales=(first, attended, product, last)))
    return x * scales


def note_flow(g: Tensor, h: Tensor, u: Tensor, to_question: Tensor, h_tilde: Tensor) -> Tensor:
    """Returns G."""
    ones = ops.ones_like(h_tilde)
    return _noted(g, _Flow(h, u, to_question, (ones, ones, ones, h_tilde)))


def is_flow(merge: Callable[[Tensor, Tensor, Tensor], Tensor]) -> bool:
    """Whether `merge` is still the G that `note_flow` stands for. Someone who changes it must get their own G."""
    h, u, summary = np.random.default_rng(0).standard_normal((3, 1, 1, 4), np.float32)
    merged = ops.convert_to_numpy(merge(*map(ops.convert_to_tensor, (h, u, summary))))
    return np.array_equal(merged, np.concatenate([h, u, h * u, h * summary], -1))


def project(x: Tensor, kernel: Tensor) -> Tensor:
    """x @ kernel, over the last axis."""
    kernel = ops.cast(kernel, x.dtype)
    if factors := _factors(x):
        return factors.project(kernel)
    if len(x.shape) == 2 or current_pass().kernels == "onnx":
        return x @ kernel
    # As one product: a broadcast product would compute the kernel's gradient example by example.
    flat = ops.matmul(ops.reshape(x, (-1, kernel.shape[0])), kernel)
    return ops.reshape(flat, (*ops.shape(x)[:-1], kernel.shape[1]))


def convolve(x: Tensor, mask: Tensor, kernel: Tensor, padding: tuple[int, int], dilation: int) -> Tensor:
    """[B, T, d] with [taps, d, filters], reading zeros at masked tokens and beyond both ends."""
    filtered = partial(_convolve, kernel=kernel, padding=padding, dilation=dilation)
    return once_for_each_passage(filtered, x, mask) if current_pass().kernels == "onnx" else filtered(x, mask)


def _convolve(x: Tensor, mask: Tensor, kernel: Tensor, padding: tuple[int, int], dilation: int) -> Tensor:
    lookup = _factors(x)
    if not isinstance(lookup, _Lookup):
        real = x * ops.expand_dims(ops.cast(mask, x.dtype), -1)
        return ops.conv(ops.pad(real, [(0, 0), padding, (0, 0)]), kernel, dilation_rate=dilation)
    # Each tap multiplies each distinct word once.
    taps, width, filters = kernel.shape
    table = lookup.table * ops.expand_dims(ops.cast(ops.arange(ops.shape(lookup.table)[0]) > 0, x.dtype), -1)
    by_tap = ops.matmul(table, ops.reshape(ops.transpose(kernel, (1, 0, 2)), (width, -1)))  # U, taps * filters
    rows = ops.pad(ops.where(mask, lookup.rows, 0), [(0, 0), padding])
    shifted = [ops.slice(rows, (0, tap * dilation), ops.shape(mask)) * taps + tap for tap in range(taps)]
    return summed_rows(ops.reshape(by_tap, (-1, filters)), *shifted)


def once_for_each_passage(layer: Callable[[Tensor, Tensor], Tensor], x: Tensor, mask: Tensor) -> Tensor:
    """layer(x, mask), for answering. If x is only words, neighbouring examples with the same ones share the work."""
    lookup = _factors(x)
    if not isinstance(lookup, _Lookup):
        return layer(x, mask)
    differs = lookup.rows - ops.pad(lookup.rows, [(1, 0), (0, 0)])[:-1]  # no row is all padding
    is_new = ops.minimum(ops.max(ops.abs(differs), axis=1), 1)  # B
    firsts = ops.nonzero(is_new)[0]
    distinct = layer(take_rows(lookup.table, take(lookup.rows, firsts)), take(mask, firsts))
    return take(distinct, ops.cumsum(is_new) - 1)


def _noted(x: Tensor, factors: _Factors) -> Tensor:
    if (notes := current_pass().factors) is not None:
        notes[id(x)] = x, factors  # holding x keeps its id from being used again
    return x


def _factors(x: Tensor) -> _Factors | None:
    return (current_pass().factors or {}).get(id(x), (None, None))[1]
