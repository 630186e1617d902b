"""What all our layers share, the affine map, and the stand-in for a layer that a model leaves out."""

from typing import Any

import keras
from keras import ops

from qa.backend import Shape, Tensor
from qa.kernels.factored import project


class Layer(keras.Layer):
    """An ordinary Keras layer, except that masks and types are always passed and cast explicitly."""

    def __init__(self, **options: Any) -> None:
        super().__init__(autocast=False, **options)
        self.supports_masking = True

    def build(self, *shapes: Any, **named_shapes: Any) -> None:
        """With this defined, Keras lets inner layers build as they are called, and skips a slow symbolic trace."""

    def compute_mask(self, inputs: Any, previous_mask: Any) -> None:
        return None

    def weight(self, name: str, *shape: int, start: Any = "glorot_uniform", **options: Any) -> keras.Variable:
        return self.add_weight(shape, start, name=name, autocast=False, **options)


class Skip(Layer):
    """Returns its first argument."""

    def call(self, x: Tensor, *ignored: Tensor, mask: Tensor | None = None, training: bool = False) -> Tensor:
        return x


class Dense(Layer):
    """x W + b. Unlike Keras's, it uses an input's factors, and its bias has the right gradient in bfloat16."""

    def __init__(self, units: int, *, start: Any = "glorot_uniform", bias: float = 0.0, **options: Any) -> None:
        super().__init__(**options)
        self.units, self.kernel_start, self.bias_start = units, start, bias

    def build(self, input_shape: Shape) -> None:
        self.kernel = self.weight("kernel", input_shape[-1], self.units, start=self.kernel_start)
        self.bias = self.weight("bias", self.units, start=keras.initializers.Constant(self.bias_start))

    def call(self, x: Tensor) -> Tensor:
        return add_bias(project(x, self.kernel), self.bias)


def add_bias(x: Tensor, bias: Tensor) -> Tensor:
    """Not ops.add: that becomes BiasAdd, whose gradient TensorFlow sums in bfloat16, losing the small terms."""
    return x + ops.cast(bias, x.dtype)
