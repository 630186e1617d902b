"""The highway layer of Srivastava, Greff and Schmidhuber."""

from keras import ops

from qa.backend import Shape, Tensor
from qa.layers.base import Dense, Layer


class Highway(Layer):
    """y = t * relu(W x + b) + (1 - t) * x, with the gate t = sigmoid(W_t x + b_t)."""

    def build(self, input_shape: Shape) -> None:
        self.transform = Dense(input_shape[-1])
        self.gate = Dense(input_shape[-1], bias=-1.0)  # starts by mostly carrying x

    def call(self, x: Tensor) -> Tensor:
        return x + ops.sigmoid(self.gate(x)) * (ops.relu(self.transform(x)) - x)
