"""Layers in a row, with or without a residual connection round them."""

import inspect
from collections.abc import Sequence
from typing import Any

import keras

from qa.backend import Tensor
from qa.layers.base import Layer


class Stack(Layer):
    """Like keras.Sequential, but it gives the mask to each layer that takes one. With no layers it does nothing."""

    def __init__(self, layers: Sequence[keras.Layer], **options: Any) -> None:
        super().__init__(**options)
        self.blocks = list(layers)

    def call(self, x: Tensor, mask: Tensor | None = None, training: bool = False) -> Tensor:
        for block in self.blocks:
            masking = {"mask": mask} if "mask" in inspect.signature(block.call).parameters else {}
            x = block(x, **masking, training=training)
        return x


class Residual(Stack):
    """x + layers(x)"""

    def call(self, x: Tensor, mask: Tensor | None = None, training: bool = False) -> Tensor:
        return x + super().call(x, mask, training)
