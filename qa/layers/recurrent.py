"""The bidirectional LSTM: one weight layout, Keras's, and two kernels."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import keras
from keras import ops

from qa.backend import Tensor, call_numpy
from qa.layers.base import Layer, project, whole
from qa.layers.masking import zero_padding


class BiLSTM(Layer):
    """[B, T, inputs] to [B, T, 2d], zero at padding. Rows are padded on the right, and none is empty."""

    def __init__(self, inputs: int, units: int, kernel: str) -> None:
        super().__init__()
        self.width, self.kernel = 2 * units, kernel
        # Every other LSTM option stays at its default, as cuDNN requires.
        self.stock = keras.layers.Bidirectional(keras.layers.LSTM(units, return_sequences=True))
        for layer in self.stock, self.stock.forward_layer, self.stock.backward_layer:
            layer.supports_masking = True  # they do; without this, Keras warns that they drop the mask
        self.stock.build((None, None, inputs))

    def call(self, x: Any, mask: Tensor, training: bool) -> Tensor:
        if self.kernel == "keras":
            return zero_padding(self.stock(whole(x), mask=mask, training=training), mask)
        lengths = ops.sum(ops.cast(mask, "int32"), axis=1)
        directions = []
        for reverse, cell in enumerate(self._cells()):
            inputs = project(x, cell.kernel)
            kernel, bias = (ops.reshape(w, w.shape) for w in (cell.recurrent_kernel, cell.bias))  # as plain tensors
            directions.append(_recur(inputs, kernel, bias, lengths, bool(reverse), training))
        return ops.cast(ops.concatenate(directions, -1), x.dtype)

    def named_weights(self) -> Iterator[tuple[str, keras.Variable]]:
        for direction, cell in zip(("forward", "backward"), self._cells(), strict=True):
            for name in ("kernel", "recurrent_kernel", "bias"):
                yield f"{direction}.{name}", getattr(cell, name)

    def _cells(self) -> tuple[keras.layers.LSTMCell, keras.layers.LSTMCell]:
        return self.stock.forward_layer.cell, self.stock.backward_layer.cell


def _recur(inputs: Tensor, kernel: Tensor, bias: Tensor, lengths: Tensor, reverse: bool, training: bool) -> Tensor:
    from qa.kernels import lstm_kernel  # loads Numba, which a GPU does not need

    units = kernel.shape[0]
    states_shape = (None, None, units)
    forward = partial(lstm_kernel.forward, reverse=reverse, tape=training)
    if not training:
        return call_numpy(forward, [ops.cast(inputs, "float32"), kernel, bias, lengths], [states_shape])[0]

    @ops.custom_gradient
    def differentiable(inputs: Tensor, kernel: Tensor, bias: Tensor, lengths: Tensor) -> tuple[Tensor, Any]:
        shapes = [states_shape, (None, 4 * units), (None, units)]
        states, *tape = call_numpy(forward, [ops.cast(inputs, "float32"), kernel, bias, lengths], shapes)
        wanted = [(None, None, 4 * units), (4 * units,)]

        def gradient(upstream: Tensor) -> tuple[Tensor, ...]:
            backward = partial(lstm_kernel.backward, reverse=reverse)
            d_inputs, d_bias = call_numpy(backward, [upstream, kernel, lengths, *tape], wanted)
            d_inputs = ops.cast(d_inputs, inputs.dtype)
            d_kernel = _kernel_gradient(ops.cast(states, inputs.dtype), d_inputs, reverse)
            return d_inputs, ops.cast(d_kernel, "float32"), d_bias, None

        return states, gradient

    return differentiable(inputs, kernel, bias, lengths)


def _kernel_gradient(states: Tensor, d_inputs: Tensor, reverse: bool) -> Tensor:
    """Each state meets the next step's gradient. The product is the backend's, since NumPy has no bfloat16."""
    earlier, padding = (states[:, 1:], (0, 1)) if reverse else (states[:, :-1], (1, 0))
    units = states.shape[-1]
    earlier = ops.reshape(ops.pad(earlier, [(0, 0), padding, (0, 0)]), (-1, units))
    return ops.matmul(ops.transpose(earlier), ops.reshape(d_inputs, (-1, 4 * units)))
