"""From a batch's distinct words to one vector each, and from those to sequences."""

import keras
from keras import ops

from qa.backend import Tensor
from qa.kernels.factored import Lookup
from qa.layers.base import Dense, Layer
from qa.layers.dropout import Dropout
from qa.layers.masking import masked_softmax, similarities
from qa.preprocess.features import CATEGORY_SIZES, CHARACTERS

_CATEGORY_WIDTHS = (12, 20, 32)
_CHARACTER_WIDTH, _CHARACTER_WINDOW = 8, 5


class CharacterCNN(Layer):
    """Seo et al.'s word vector from spelling: a convolution over characters, then the maximum."""

    def __init__(self, filters: int) -> None:
        super().__init__()
        self.table = self.weight(CHARACTERS, _CHARACTER_WIDTH, start=keras.initializers.RandomNormal(stddev=0.3))
        self.window = Dense(_CHARACTER_WINDOW * _CHARACTER_WIDTH, filters)

    def call(self, characters: Tensor, drop: Dropout) -> Tensor:
        size = characters.shape[1] - _CHARACTER_WINDOW + 1
        windows = ops.stack([characters[:, k : k + size] for k in range(_CHARACTER_WINDOW)], 2)
        embedded = drop(ops.cast(ops.take(self.table, windows, axis=0), self.compute_dtype))
        filtered = self.window(ops.reshape(embedded, (-1, size, _CHARACTER_WINDOW * _CHARACTER_WIDTH)))
        return ops.relu(ops.max(filtered, axis=1))


class CategoryEmbedding(Layer):
    """Learned vectors for a word's shape, its suffix and, if it is common, the word itself."""

    width = sum(_CATEGORY_WIDTHS)

    def __init__(self) -> None:
        super().__init__()
        self.tables = [
            self.weight(size, width, start=keras.initializers.RandomNormal(stddev=0.1), name=f"embedding_{size}")
            for size, width in zip(CATEGORY_SIZES, _CATEGORY_WIDTHS, strict=True)
        ]

    def call(self, categories: Tensor) -> Tensor:
        parts = [ops.take(table, categories[:, column], axis=0) for column, table in enumerate(self.tables)]
        return ops.cast(ops.concatenate(parts, -1), self.compute_dtype)


class Alignment(Layer):
    """Adds to each passage word the question words that resemble it (Chen et al., 2017)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.key = Dense(width, width)
        self.value = Dense(width, width)

    def call(self, words: Tensor, context: Tensor, question: Tensor) -> Tensor:
        keys = ops.relu(self.key(words)) * words.shape[-1] ** -0.05
        scores = similarities(Lookup(keys, context).whole(), Lookup(keys, question).whole())  # B, T, J
        attention = masked_softmax(scores, ops.expand_dims(question > 0, 1))
        return ops.matmul(attention, self.value(Lookup(words, question).whole()))
