"""One vector for each of a batch's distinct words."""

from collections.abc import Mapping
from typing import Any

import keras
from keras import ops

from qa.backend import Shape, Tensor, take
from qa.layers.base import Dense, Layer
from qa.layers.highway import Highway
from qa.preprocess.features import CATEGORY_SIZES, CHARACTERS

_CATEGORY_WIDTHS = (12, 20, 32)
_CHARACTER_WIDTH, _CHARACTER_WINDOW = 8, 5


class WordEmbedding(Layer):
    """The frozen vectors, joined by any learned ones, through any highway layers: [U, E].

    `learned` maps the name of an input, such as "characters", to the layer that embeds it.
    """

    def __init__(self, learned: Mapping[str, keras.Layer], highway_layers: int, **options: Any) -> None:
        super().__init__(**options)
        self.learned, self.input_names = dict(learned), tuple(learned)
        self.highway = [Highway() for _ in range(highway_layers)]

    def call(self, inputs: Mapping[str, Tensor], training: bool = False) -> Tensor:
        learned = [self.learned[name](inputs[name], training=training) for name in self.input_names]
        words = ops.concatenate([ops.cast(part, self.compute_dtype) for part in (inputs["vectors"], *learned)], -1)
        for highway in self.highway:
            words = highway(words)
        return words


class CharacterCNN(Layer):
    """Seo et al.'s word vector from spelling: a convolution over characters, then the maximum."""

    def __init__(self, filters: int, dropout: keras.Layer, **options: Any) -> None:
        super().__init__(**options)
        self.dropout, self.window = dropout, Dense(filters)

    def build(self, input_shape: Shape) -> None:
        start = keras.initializers.RandomNormal(stddev=0.3)
        self.table = self.weight("table", CHARACTERS, _CHARACTER_WIDTH, start=start)

    def call(self, characters: Tensor, training: bool = False) -> Tensor:
        size = characters.shape[1] - _CHARACTER_WINDOW + 1
        windows = ops.stack([characters[:, k : k + size] for k in range(_CHARACTER_WINDOW)], 2)
        embedded = self.dropout(ops.cast(take(self.table, windows), self.compute_dtype), training=training)
        filtered = self.window(ops.reshape(embedded, (-1, size, _CHARACTER_WINDOW * _CHARACTER_WIDTH)))
        return ops.relu(ops.max(filtered, axis=1))


class CategoryEmbedding(Layer):
    """Learned vectors for a word's shape, its suffix and, if it is common, the word itself."""

    def build(self, input_shape: Shape) -> None:
        self.tables = [
            self.weight(f"embeddings_{size}", size, width, start=keras.initializers.RandomNormal(stddev=0.1))
            for size, width in zip(CATEGORY_SIZES, _CATEGORY_WIDTHS, strict=True)
        ]

    def call(self, categories: Tensor) -> Tensor:
        parts = [take(table, categories[:, column]) for column, table in enumerate(self.tables)]
        return ops.concatenate(parts, -1)
