"""Sequences kept as their factors, because multiplying by the factors is cheaper.

Each has `whole()`, the plain [B, T, width] tensor, and `project(kernel)`, which equals `whole() @ kernel`.
"""

from typing import Any, NamedTuple

from keras import ops

from qa.backend import Tensor
from qa.layers.base import project, whole

_FOLDING_TOKENS = 64  # in a shorter passage, making a wide matrix for each example costs more than it saves


def take_rows(table: Tensor, rows: Tensor) -> Tensor:
    """table[rows]. Its gradient sums over a word's occurrences, which in bfloat16 would round most of them away."""
    return ops.cast(ops.take(ops.cast(table, "float32"), rows, axis=0), table.dtype)


class Lookup(NamedTuple):
    """A sequence held as rows of a table, so that a layer can work once for each distinct word."""

    table: Tensor  # U, d
    rows: Tensor  # B, T; row 0 is padding

    @property
    def dtype(self) -> Any:
        return self.table.dtype

    def whole(self) -> Tensor:
        return take_rows(self.table, self.rows)

    def project(self, kernel: Tensor) -> Tensor:
        return take_rows(ops.matmul(self.table, kernel), self.rows)


class Filtered(NamedTuple):
    """r * x, kept as its factors, so that a product with x is still taken once for each distinct word."""

    words: Any  # B, T, E
    relevancy: Tensor  # B, T, 1

    @property
    def dtype(self) -> Any:
        return self.relevancy.dtype

    def whole(self) -> Tensor:
        return whole(self.words) * self.relevancy

    def project(self, kernel: Tensor) -> Tensor:
        return project(self.words, kernel) * self.relevancy


class Flow(NamedTuple):
    """G = [h; u~; h * u~; h * h~], kept as its factors, which halves the cost of multiplying by it."""

    context: Tensor  # B, T, d: h
    question: Tensor  # B, J, d
    to_question: Tensor  # B, T, J, so that u~ = to_question @ question
    product: Tensor  # B, T, d: h * u~
    scales: Tensor  # B, 2, d: what multiplies h in the first and the last block
    to_context: Tensor  # B, T: the weights of h~

    @property
    def dtype(self) -> Any:
        return self.context.dtype

    @property
    def width(self) -> int:
        return 4 * self.context.shape[-1]

    def whole(self) -> Tensor:
        first, last = ops.split(self.scales, 2, axis=1)
        attended = ops.matmul(self.to_question, self.question)
        return ops.concatenate([self.context * first, attended, self.product, self.context * last], -1)

    def scaled(self, factors: Tensor) -> "Flow":
        """G times [B, 1, 4d] factors."""
        first, attended, product, last = ops.split(factors, 4, axis=-1)
        return self._replace(
            question=self.question * attended,
            product=self.product * product,
            scales=self.scales * ops.concatenate([first, last], 1),
        )

    def project(self, kernel: Tensor) -> Tensor:
        first, attended, product, last = ops.split(kernel, 4)

        def folded() -> Tensor:  # the two blocks that are linear in h, as one matrix for each example
            matrices = ops.matmul(ops.transpose(self.scales, (2, 0, 1)), ops.stack([first, last], 1))  # d, B, outputs
            return ops.matmul(self.context, ops.transpose(matrices, (1, 0, 2)))

        def plain() -> Tensor:
            scaled = [self.context * scale for scale in ops.split(self.scales, 2, axis=1)]
            return project(ops.concatenate(scaled, -1), ops.concatenate([first, last]))

        narrow = kernel.shape[1] < _FOLDING_TOKENS
        linear = folded() if narrow else ops.cond(ops.shape(self.context)[1] > _FOLDING_TOKENS, folded, plain)
        from_question = ops.matmul(self.to_question, project(self.question, attended))  # J rows, not T
        return linear + from_question + project(self.product, product)
