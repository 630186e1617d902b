"""Dropout with one mask for each sequence, which is nearly free on a CPU, or one for each element."""

from typing import Any

import keras
from keras import ops

from qa.backend import Tensor, uniform
from qa.forward_pass import current_pass
from qa.kernels.factored import batch_size, scale_features
from qa.layers.base import Layer


class Dropout(Layer):
    """In `qa.train`, the masks follow from the run's seed and the step, so that a resumed run draws the same ones."""

    def __init__(self, rate: float, *, per_element: bool = False, **options: Any) -> None:
        super().__init__(**options)
        self.rate, self.per_element = rate, per_element
        self.seed_generator = keras.random.SeedGenerator()

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        if not (training and self.rate):
            return x
        if self.per_element:
            return x * self._mask(ops.shape(x), x.dtype)
        return scale_features(x, self._mask((batch_size(x), *[1] * (len(x.shape) - 2), x.shape[-1]), x.dtype))

    def _mask(self, shape: tuple[Any, ...], dtype: Any) -> Tensor:
        seeds = current_pass().seeds
        draws = uniform(shape, next(seeds)) if seeds else keras.random.uniform(shape, seed=self.seed_generator)
        return ops.cast(draws >= self.rate, dtype) * (1 / (1 - self.rate))
