"""BiDAF, as the two papers have it. The numbers are He, Sun and Chen's sections; Miller's model is the same pass."""

from typing import Any

from qa.backend import Tensor
from qa.config import Config
from qa.layers.attention import AttentionFlow, SelfAttention
from qa.layers.base import Skip
from qa.layers.normalization import BatchNorm
from qa.layers.span import FlowPointer, Pointer
from qa.layers.stack import Residual, Stack
from qa.models import parts
from qa.models.span_model import Inputs, SpanModel


class BiDAF(SpanModel):
    """B examples, T passage tokens, J question tokens, U distinct words, E numbers a word, d units."""

    def call(self, inputs: Inputs, training: bool = False) -> Tensor:
        context, question = inputs["context"], inputs["question"]  # B, T and B, J; 0 is padding
        context_mask, question_mask = context > 0, question > 0
        # 2.1 Word embedding layer
        words = self.embedding(inputs, training=training)  # U, E
        x, q = self.sequences(words, inputs)  # B, T, E and B, J, E
        # 2.2 Filtering layer
        x = self.filter(x, words, context, question)  # B, T, E
        # 2.3 Contextual embedding layer
        h = self.encoder(x, mask=context_mask, training=training)  # B, T, 2d
        u = self.encoder_of_questions(q, mask=question_mask, training=training)  # B, J, 2d
        # Miller's batch normalisation, and dropout
        h = self.context_regulariser(h, mask=context_mask, training=training)
        u = self.question_regulariser(u, mask=question_mask, training=training)
        # 2.4 Attention flow layer: G = [h; ũ; h ∘ ũ; h ∘ h̃]
        g = self.attention(h, u, context_mask, question_mask)  # B, T, 8d
        # 2.5 Modelling layer
        m = self.modelling(g, mask=context_mask, training=training)  # B, T, 2d
        # 2.6 Output layer: softmax(W [G; M]) for the start, and softmax(W [G; M²]) for the end
        m2 = self.end_modelling(m, mask=context_mask, training=training)  # B, T, 2d
        return self.pointer(g, m, m2, context_mask, training=training)  # B, 2, T

    def __init__(self, config: Config, **options: Any) -> None:
        """Every choice is made here. A part that the settings leave out returns its input."""
        super().__init__(config, **options)
        self.embedding = parts.embedding(config)
        self.sequences = parts.sequences(config)
        self.filter = parts.filtering(config)
        self.encoder = _encoder(config)
        self.question_encoder = None if config.shared_encoder else _encoder(config)
        self.context_regulariser = _regulariser(config)
        self.question_regulariser = _regulariser(config)
        self.attention = AttentionFlow(parts.similarity(config))
        self.modelling = _modelling(config)
        self.end_modelling = Stack(parts.block(config, 0)) if config.end_layer else Skip()
        self.pointer = (Pointer if config.modelling_layers else FlowPointer)(parts.dropout(config))


def _encoder(config: Config) -> Stack:
    layers = [layer for level in range(config.encoder_layers) for layer in parts.block(config, level)]
    return Stack(layers[:-1])  # the last dropout is the regulariser's, which comes after its normalisation


def _regulariser(config: Config) -> Stack:
    norm = [BatchNorm(config.batch_norm_decay)] if config.batch_norm else []
    return Stack([*norm, parts.dropout(config, at="outputs")])


def _modelling(config: Config) -> Stack:
    blocks = [parts.block(config, level) for level in range(config.modelling_layers)]
    if config.self_attention:
        blocks[0].append(Residual([parts.dropout(config), SelfAttention()]))
    return Stack([layer for block in blocks for layer in block])
