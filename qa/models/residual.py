"""Our own reader, behind `fast`, `best` and `conv_deep`: BiDAF's attention in a narrow residual stream."""

from collections.abc import Iterable
from typing import Any

from keras import ops

from qa.backend import Tensor
from qa.config import Config
from qa.layers.attention import AttentionFlow, SecondAttention, SelfAttention
from qa.layers.base import Dense, Layer, Skip
from qa.layers.normalization import BatchNorm, UnitRMS
from qa.layers.span import QuestionPointer
from qa.layers.stack import Residual, Stack
from qa.models import parts
from qa.models.span_model import Inputs, SpanModel


class ResidualReader(SpanModel):
    """B examples, T passage tokens, J question tokens, U distinct words, and a stream of width w."""

    def call(self, inputs: Inputs, training: bool = False) -> Tensor:
        context, question = inputs["context"], inputs["question"]  # B, T and B, J; 0 is padding
        context_mask, question_mask = context > 0, question > 0
        # Embed
        words = self.word_projection(self.embedding(inputs, training=training), training=training)  # U, w
        x, q = self.sequences(words, inputs)  # B, T, w and B, J, w
        x = self.filter(x, words, context, question)
        # Encode
        h = self.encoder(x, mask=context_mask, training=training)  # B, T, w
        u = self.encoder_of_questions(q, mask=question_mask, training=training)  # B, J, w
        # Attend, and fold G back into the stream
        g = self.attention(h, u, context_mask, question_mask)  # B, T, 4w
        m = h + ops.relu(self.flow_projection(g))  # B, T, w
        # Model the question, then the passage, which looks at the question again and at itself
        u = self.question_modelling(u, mask=question_mask, training=training)  # B, J, w
        m = self.first_modelling(m, mask=context_mask, training=training)
        m = self.second_look(m, u, question_mask, training=training)
        m = self.modelling(m, mask=context_mask, training=training)  # B, T, w
        # Point
        m2 = self.end_modelling(m, mask=context_mask, training=training)
        return self.pointer(u, m, m2, context_mask, question_mask, training=training)  # B, 2, T

    def __init__(self, config: Config, **options: Any) -> None:
        """Every choice is made here. A part that the settings leave out returns its input."""
        super().__init__(config, **options)
        width = config.hidden * (2 if config.encoder in ("lstm", "qrnn") else 1)
        self.embedding = parts.embedding(config)
        self.word_projection = Stack([parts.dropout(config), Dense(width)])
        self.sequences = parts.sequences(config)
        self.filter = parts.filtering(config)
        self.encoder, self.question_encoder = _encoders(config)
        self.attention = AttentionFlow(parts.similarity(config, sharpness=2.0))
        self.flow_projection = Dense(width)
        self.question_modelling = Stack([*_blocks(config, [0] if config.second_attention else []), UnitRMS()])
        self.first_modelling = Stack(_blocks(config, range(config.modelling_layers)[:1]))
        self.second_look = SecondLook(config) if config.second_attention else Skip()
        attending = [Residual([UnitRMS(), parts.dropout(config), SelfAttention()])] if config.self_attention else []
        self.modelling = Stack([*attending, *_blocks(config, range(1, config.modelling_layers))])
        self.end_modelling = Stack(_blocks(config, [0])) if config.end_layer else Skip()
        self.pointer = QuestionPointer(Stack([UnitRMS(), parts.dropout(config)]))


class SecondLook(Layer):
    """m + SecondAttention(m, u)"""

    def __init__(self, config: Config, **options: Any) -> None:
        super().__init__(**options)
        self.norm, self.dropout, self.attention = UnitRMS(), parts.dropout(config), SecondAttention()

    def call(self, m: Tensor, u: Tensor, question_mask: Tensor, training: bool = False) -> Tensor:
        passage, question = self.dropout(self.norm(m), training=training), self.dropout(u, training=training)
        return m + self.attention(passage, question, question_mask)


def _blocks(config: Config, levels: Iterable[int]) -> list[Residual]:
    return [Residual([UnitRMS(), *parts.block(config, level)]) for level in levels]


def _encoders(config: Config) -> tuple[Stack, Stack | None]:
    """The passage's encoder, and the question's if it differs."""
    context = _blocks(config, range(config.encoder_layers))
    question = context if config.shared_encoder else _blocks(config, range(config.encoder_layers))
    if not config.batch_norm:
        return Stack(context), None if config.shared_encoder else Stack(question)

    def normalised(blocks: list[Residual]) -> Stack:  # each side keeps its own statistics
        *layers, dropout = blocks[-1].blocks
        return Stack([*blocks[:-1], Residual([*layers, BatchNorm(config.batch_norm_decay), dropout])])

    return normalised(context), normalised(question)
