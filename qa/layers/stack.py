"""A stack of sequence layers of the configured kind, with their dropout and residual connections."""

from collections.abc import Callable
from typing import Any

from qa.backend import Tensor
from qa.config import Config
from qa.layers.base import Layer, whole
from qa.layers.convolutional import ConvEncoder, GatedEncoder, PooledEncoder, QuasiRecurrent
from qa.layers.dropout import Dropout
from qa.layers.normalization import unit_rms
from qa.layers.recurrent import BiLSTM

Hook = Callable[[Tensor], Tensor] | None


class Stack(Layer):
    def __init__(self, config: Config, inputs: int, depth: int, lstm_kernel: str) -> None:
        super().__init__()
        self.residual, self.drop_inputs = config.residual, config.dropout_at == "inputs"
        self.width, self.blocks = inputs, []
        for level in range(depth):
            self.blocks.append(_sequence_layer(config, self.width, level, lstm_kernel))
            self.width = self.blocks[-1].width

    def call(
        self, x: Any, mask: Tensor, drop: Dropout, training: bool, last_norm: Hook = None, after_first: Hook = None
    ) -> Tensor:
        for block in self.blocks:
            y = unit_rms(whole(x)) if self.residual else x
            y = block(drop(y) if self.drop_inputs else y, mask, training)
            if last_norm and block is self.blocks[-1]:
                y = last_norm(y)
            y = y if self.drop_inputs else drop(y)
            x = whole(x) + y if self.residual else y
            if after_first and block is self.blocks[0]:
                x = after_first(x)
        return x


def _sequence_layer(config: Config, inputs: int, level: int, lstm_kernel: str) -> Layer:
    hidden, width = config.hidden, config.filter_widths[0]
    match config.encoder:
        case "lstm":
            return BiLSTM(inputs, hidden, lstm_kernel)
        case "conv":
            return ConvEncoder(inputs, hidden, config.filter_widths)
        case "pooled":
            return PooledEncoder(inputs, hidden, width)
        case "gated":
            return GatedEncoder(inputs, hidden, width, dilation=2 ** (level % 4))
        case "qrnn":
            return QuasiRecurrent(inputs, hidden, width, max(config.max_context, config.max_question))
