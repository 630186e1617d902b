"""The highway layer of Srivastava, Greff and Schmidhuber."""

from keras import ops

from qa.backend import Tensor
from qa.layers.base import Dense, Layer


class Highway(Layer):
    """y = t * relu(W x + b) + (1 - t) * x, with the gate t = sigmoid(W_t x + b_t)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.transform = Dense(width, width)
        self.gate = Dense(width, width, bias=-1.0)  # starts by mostly carrying x

    def call(self, x: Tensor) -> Tensor:
        return x + ops.sigmoid(self.gate(x)) * (ops.relu(self.transform(x)) - x)
