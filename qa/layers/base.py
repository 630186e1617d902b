"""What all our layers share: weights with stable names, and the affine map."""

from collections.abc import Iterator
from typing import Any

import keras
from keras import ops

from qa.backend import Tensor


class Layer(keras.Layer):
    """A layer that makes its weights in `__init__`."""

    def __init__(self) -> None:
        super().__init__(autocast=False)
        self.built = True

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # Masks and types are explicit here, so Keras's inference of both would only slow tracing.
        return self.call(*args, **kwargs)

    def weight(self, *shape: int, start: Any = "glorot_uniform", **options: Any) -> keras.Variable:
        return self.add_weight(shape, start, autocast=False, **options)

    def named_weights(self) -> Iterator[tuple[str, keras.Variable]]:
        """Weights under their attribute paths. These names are the stored format; Keras's own can change."""
        for name, value in vars(self).items():
            if name.startswith("_"):
                continue
            members = {f"{name}.{i}": v for i, v in enumerate(value)} if isinstance(value, list) else {name: value}
            for path, member in members.items():
                if isinstance(member, keras.Variable):
                    yield path, member
                elif isinstance(member, Layer):
                    yield from ((f"{path}.{inner}", weight) for inner, weight in member.named_weights())


def project(x: Any, kernel: Tensor) -> Tensor:
    """x @ kernel over the last axis. Inputs with structure to exploit bring their own `project`."""
    kernel = ops.cast(kernel, x.dtype)
    if hasattr(x, "project"):
        return x.project(kernel)
    if len(x.shape) == 2:
        return ops.matmul(x, kernel)
    # As one product: a broadcast product would compute the kernel's gradient example by example.
    flat = ops.matmul(ops.reshape(x, (-1, kernel.shape[0])), kernel)
    return ops.reshape(flat, (*ops.shape(x)[:-1], kernel.shape[1]))


def whole(x: Any) -> Tensor:
    """A plain tensor, from a tensor or a structured input."""
    return x.whole() if hasattr(x, "whole") else x


class Dense(Layer):
    def __init__(self, inputs: int, outputs: int, *, start: Any = "glorot_uniform", bias: float = 0.0) -> None:
        super().__init__()
        self.kernel = self.weight(inputs, outputs, start=start)
        self.bias = self.weight(outputs, start=keras.initializers.Constant(bias))

    def call(self, x: Any) -> Tensor:
        return project(x, self.kernel) + ops.cast(self.bias, x.dtype)
