"""Dropout with no state: its masks follow from a seed, so a resumed run draws the same ones."""

from typing import Any

from keras import ops

from qa.backend import Tensor, uniform
from qa.kernels.factored import Filtered, Flow
from qa.layers.base import whole


class Dropout:
    """Dropout for one forward pass. Each use draws another mask. With a rate of 0 it does nothing."""

    def __init__(self, rate: float = 0.0, seed: Tensor = None, *, per_element: bool = False) -> None:
        self._rate, self._seed, self._per_element = rate, seed, per_element
        self._draws = 0

    def __call__(self, x: Any) -> Any:
        if not self._rate:
            return x
        if self._per_element:
            x = whole(x)
            return x * self._mask(ops.shape(x), x.dtype)
        if isinstance(x, Filtered):  # kept apart, the relevancy's gradient needs no matrix product
            return x._replace(words=self(x.words))
        if isinstance(x, Flow):
            return x.scaled(self._mask((ops.shape(x.context)[0], 1, x.width), x.dtype))
        x = whole(x)
        return x * self._mask((ops.shape(x)[0], *[1] * (len(x.shape) - 2), x.shape[-1]), x.dtype)

    def _mask(self, shape: tuple[Any, ...], dtype: Any) -> Tensor:
        self._draws += 1
        kept = uniform(shape, self._seed, self._draws) >= self._rate
        return ops.cast(kept, dtype) * (1 / (1 - self._rate))
