"""From the vectors of a batch's distinct words to its passages and questions."""

from collections.abc import Mapping
from typing import Any

import keras
from keras import ops

from qa.backend import Shape, Tensor
from qa.kernels.factored import take_rows
from qa.kernels.gathering import summed_rows
from qa.layers.base import Dense, Layer
from qa.layers.masking import masked_softmax, similarities


class Sequences(Layer):
    """X and Q: each token's word vector."""

    def call(self, words: Tensor, inputs: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        # The questions have fewer tokens than the batch has distinct words, so they would gain nothing from factors.
        return take_rows(words, inputs["context"]), summed_rows(words, inputs["question"])


class MatchedSequences(Sequences):
    """X and Q, plus clues to how the two overlap: match features, and a soft-aligned question."""

    def build(self, words_shape: Shape) -> None:
        loud = keras.initializers.RandomNormal(stddev=0.4)  # as large as the word vectors that they join
        self.alignment = Alignment(words_shape[-1])
        self.context_matches = Dense(words_shape[-1], start=loud)
        self.question_matches = Dense(words_shape[-1], start=loud)

    def call(self, words: Tensor, inputs: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        x, q = super().call(words, inputs)
        x += self.context_matches(ops.cast(inputs["context_features"], x.dtype))
        q += self.question_matches(ops.cast(inputs["question_features"], q.dtype))
        return x + self.alignment(words, inputs["context"], inputs["question"]), q


class Alignment(Layer):
    """For each passage word, the question words that resemble it (Chen et al., 2017)."""

    def __init__(self, width: int, **options: Any) -> None:
        super().__init__(**options)
        self.key, self.value = Dense(width), Dense(width)

    def call(self, words: Tensor, context: Tensor, question: Tensor) -> Tensor:
        keys = ops.relu(self.key(words)) * words.shape[-1] ** -0.05
        scores = similarities(summed_rows(keys, context), summed_rows(keys, question))  # B, T, J
        attention = masked_softmax(scores, ops.expand_dims(question > 0, 1))
        return ops.matmul(attention, self.value(summed_rows(words, question)))
