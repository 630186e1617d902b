"""The bidirectional LSTM."""

from typing import Any

import keras
from keras import ops

from qa.backend import Shape, Tensor
from qa.forward_pass import current_pass
from qa.kernels.recurrence import compiled_bilstm, onnx_bilstm
from qa.layers.masking import zero_padding


class BiLSTM(keras.layers.Bidirectional):
    """Keras's bidirectional LSTM, with faster kernels for the CPU: [B, T, inputs] to [B, T, 2d], zero at padding.

    Rows are padded on the right, and none is empty.
    """

    def __init__(self, units: int, **options: Any) -> None:
        # Every other LSTM option stays at its default, as cuDNN requires.
        super().__init__(keras.layers.LSTM(units, return_sequences=True), **options)
        for layer in self, self.forward_layer, self.backward_layer:
            layer.supports_masking = True  # they do; without this, Keras warns that they drop the mask

    def build(self, input_shape: Shape) -> None:
        super().build(input_shape)

    def call(self, sequences: Tensor, mask: Tensor, training: bool = False) -> Tensor:
        cells = self.forward_layer.cell, self.backward_layer.cell
        lengths = ops.sum(ops.cast(mask, "int32"), axis=1)
        match current_pass().kernels:
            case "ours":
                return compiled_bilstm(sequences, cells, lengths, training)
            case "onnx":
                return onnx_bilstm(sequences, cells, lengths)
        return zero_padding(super().call(sequences, mask=mask, training=training), mask)

    def compute_mask(self, inputs: Any, mask: Any) -> None:
        return None
