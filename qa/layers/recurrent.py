"""The bidirectional LSTM."""

from functools import partial
from typing import Any

import keras

from qa.backend import Shape, Tensor
from qa.forward_pass import current_pass
from qa.kernels.factored import once_for_each_passage
from qa.kernels.recurrence import compiled_bilstm, onnx_bilstm
from qa.layers.masking import zero_padding


class BiLSTM(keras.layers.Bidirectional):
    """Keras's bidirectional LSTM, with faster kernels for the CPU: [B, T, inputs] to [B, T, 2d], zero at padding.

    Rows are padded on the right, and none is empty.
    """

    def __init__(self, units: int, **options: Any) -> None:
        # Every other LSTM option stays at its default, as cuDNN requires.
        super().__init__(keras.layers.LSTM(units, return_sequences=True), **options)

    def build(self, input_shape: Shape) -> None:
        super().build(input_shape)

    def call(self, sequences: Tensor, mask: Tensor, training: bool = False) -> Tensor:
        cells = self.forward_layer.cell, self.backward_layer.cell
        match current_pass().kernels:
            case "ours":
                return compiled_bilstm(cells, sequences, mask, training)
            case "onnx":
                return once_for_each_passage(partial(onnx_bilstm, cells), sequences, mask)
        return zero_padding(super().call(sequences, mask=mask, training=training), mask)

    def compute_mask(self, inputs: Any, mask: Any) -> None:
        return None
