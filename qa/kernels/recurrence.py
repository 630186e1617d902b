"""Keras's bidirectional LSTM, computed by our compiled kernel or traced as ONNX's single LSTM operator."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from keras import ops

from qa.backend import Tensor, call_numpy, onnx_operator
from qa.kernels.factored import project

_ONNX_GATES = [0, 3, 1, 2]  # input, output, forget, candidate


def compiled_bilstm(cells: Sequence[Any], x: Tensor, mask: Tensor, training: bool) -> Tensor:
    """`cells` are the forward and the backward keras.layers.LSTMCell."""
    from qa.kernels import lstm_kernel  # loads Numba, which a GPU does not need

    units, dtype = cells[0].units, x.dtype
    kernels, recurrent_kernels, biases = _weights(cells)
    in_float32 = [ops.cast(ops.stack(both), "float32") for both in (recurrent_kernels, biases)]
    arguments = project(x, ops.concatenate(kernels, -1)), *in_float32, _lengths(mask)
    outputs = [((None, None, 2 * units), dtype), ((2, None, 4 * units), dtype), ((2, None, units), "float32")]
    if not training:
        return call_numpy(partial(lstm_kernel.forward, tape=False), arguments, outputs[:1])[0]

    @ops.custom_gradient
    def recur(inputs: Tensor, kernels: Tensor, biases: Tensor, lengths: Tensor) -> tuple[Tensor, Any]:
        states, *tape = call_numpy(partial(lstm_kernel.forward, tape=True), [inputs, kernels, biases, lengths], outputs)

        def gradient(upstream: Tensor) -> tuple[Tensor, ...]:
            wanted = [((None, None, 8 * units), dtype), ((2, 4 * units), "float32")]
            d_inputs, d_biases = call_numpy(lstm_kernel.backward, [upstream, kernels, lengths, *tape], wanted)
            return d_inputs, _recurrent_gradients(states, d_inputs), d_biases, None

        return states, gradient

    return recur(*arguments)


def onnx_bilstm(cells: Sequence[Any], x: Tensor, mask: Tensor) -> Tensor:
    """For export only: the graph is right once its marker has been renamed."""
    import tensorflow as tf

    units, lengths = cells[0].units, _lengths(mask)
    with tf.init_scope():
        kernels, recurrent_kernels, biases = (
            np.stack(both).reshape(2, -1, 4, units)[:, :, _ONNX_GATES].reshape(2, -1, 4 * units).transpose(0, 2, 1)
            for both in _weights(cells)
        )
    biases = np.pad(biases[..., 0], [(0, 0), (0, 4 * units)])  # ONNX has a second bias, for the recurrent product
    inputs = [ops.transpose(x, (1, 0, 2)), kernels, recurrent_kernels, biases, lengths]
    shape = None, 2, None, units  # T, direction, B, d
    states = onnx_operator("LSTM", inputs, shape, direction="bidirectional", hidden_size=units)
    return ops.reshape(ops.transpose(states, (2, 0, 1, 3)), (*ops.shape(lengths), -1, 2 * units))


def _lengths(mask: Tensor) -> Tensor:
    return ops.sum(ops.cast(mask, "int32"), axis=1)


def _weights(cells: Sequence[Any]) -> list[list[Tensor]]:
    names = "kernel", "recurrent_kernel", "bias"
    return [[getattr(cell, name).value for cell in cells] for name in names]


def _recurrent_gradients(states: Tensor, d_inputs: Tensor) -> Tensor:
    """Each state meets the next step's gradient. The product is the backend's, since NumPy has no bfloat16."""
    units, gradients = states.shape[-1] // 2, []
    earlier = (states[:, :-1, :units], (1, 0)), (states[:, 1:, units:], (0, 1))
    for (some, padding), d_gates in zip(earlier, ops.split(ops.reshape(d_inputs, (-1, 8 * units)), 2, -1), strict=True):
        shifted = ops.reshape(ops.pad(some, [(0, 0), padding, (0, 0)]), (-1, units))
        gradients.append(ops.matmul(ops.transpose(shifted), d_gates))
    return ops.cast(ops.stack(gradients), "float32")
