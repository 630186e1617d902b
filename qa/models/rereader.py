"""Skim, then re-read: BiDAF picks a few sentences, and a small pretrained encoder reads those closely."""

from typing import Any

import keras
from keras import ops

from qa.backend import Tensor, take_each
from qa.config import Config
from qa.forward_pass import Kernels
from qa.layers.base import Dense
from qa.layers.masking import mask_logits
from qa.layers.span import span_loss
from qa.layers.transformer import PieceEmbedding, TransformerBlock
from qa.models.span_model import Inputs, SpanModel
from qa.preprocess.windows import NO_ANSWER

VOCABULARY = 30_522  # BERT's uncased word pieces, which the bundled vectors have too
_RATE_BY_DEPTH = 0.9  # each layer learns more slowly than the one above it


class Rereader(SpanModel):
    """B examples, P pieces of question and excerpt, T passage tokens, and a stream of width w."""

    def call(self, inputs: Inputs, training: bool = False) -> Tensor:
        first, last = inputs["first_pieces"], inputs["last_pieces"]  # B, T; 0 for a token that is not re-read
        x = ops.cast(self.encode(inputs["pieces"], inputs["segments"]), "float32")  # B, P, w
        # Where is the answer, if there is one?
        by_piece = ops.transpose(self.pointer(x), (0, 2, 1))  # B, 2, P
        by_token = take_each(by_piece, ops.stack([first, last], 1))  # B, 2, T
        where = ops.log_softmax(mask_logits(by_token, ops.expand_dims(first > 0, 1)))  # B, 2, T
        # Is there one? Judge from [CLS] and from the likely start and end.
        likely = ops.softmax(mask_logits(by_piece, ops.expand_dims(inputs["segments"], 1)))  # B, 2, P
        evidence = ops.concatenate([x[:, :1], ops.stop_gradient(likely) @ x], 1)  # B, 3, w
        whether = self.verdict(ops.tanh(self.weighing(ops.reshape(evidence, (-1, 1, 3 * x.shape[-1])))))  # B, 1, 1
        return where + whether if self.config.can_abstain else where  # B, 2, T

    def encode(self, pieces: Tensor, segments: Tensor) -> Tensor:
        """BERT's last hidden states."""
        x = self.embedding(pieces, segments)
        for block in self.blocks:
            x = block(x, pieces > 0)
        return x

    def __init__(self, config: Config, **options: Any) -> None:
        super().__init__(config, **options)
        width, small = config.rereader_width, keras.initializers.RandomNormal(stddev=0.02)
        self.embedding = PieceEmbedding(VOCABULARY, width)
        self.blocks = [TransformerBlock(width, config.rereader_heads) for _ in range(config.rereader_layers)]
        self.pointer, self.weighing, self.verdict = Dense(2, start=small), Dense(128), Dense(1, start=small)


class SkimAndReread(SpanModel):
    """Both networks, for training. Each learns from the labels, and the skimmer from the re-reader too.

    In answering they run one after the other: see qa/answering/rereading.py.
    """

    def __init__(self, skimmer: SpanModel, **options: Any) -> None:
        super().__init__(skimmer.config, **options)
        self.skimmer, self.rereader = skimmer, Rereader(skimmer.config)

    def call(self, inputs: Inputs, training: bool = False) -> Tensor:
        """The skimmer's logits and the re-reader's: [2, B, 2, T]."""
        return ops.stack([self.skimmer(inputs, training=training), self.rereader(inputs, training=training)])

    def compute_loss(
        self, x: Inputs, y: Tensor, y_pred: Tensor, sample_weight: Tensor | None = None, training: bool = True
    ) -> Tensor:
        skimmed, reread = y_pred[0], y_pred[1]
        # NEAR_MISS matches no choice here, so the skimmer is left to find the likeliest place, and not to judge it.
        losses = 0.5 * span_loss(skimmed, y, self.config.can_abstain)
        losses += span_loss(reread, ops.maximum(y, NO_ANSWER), self.config.can_abstain)
        in_excerpt = ops.log_softmax(mask_logits(skimmed, ops.expand_dims(x["first_pieces"] > 0, 1)))
        losses -= 0.5 * ops.sum(ops.stop_gradient(ops.softmax(reread)) * in_excerpt, (1, 2))
        return ops.sum(losses * x["weight"])

    def rate_scales(self) -> dict[int, float]:
        layers = [*reversed(self.rereader.blocks), self.rereader.embedding]
        return {id(w): _RATE_BY_DEPTH**depth for depth, layer in enumerate(layers) for w in layer.trainable_variables}

    def use_kernels(self, kernels: Kernels) -> None:
        self.skimmer.use_kernels(kernels)
        self.rereader.use_kernels(kernels)
