"""The one model: embed -> filter -> encode -> attend -> model -> point. Presets are its settings."""

import random
from collections.abc import Mapping
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from preprocess.errors import InputError
from preprocess.features import MATCH_FEATURES
from qa.backend import IS_JAX, Tensor, has_bfloat16, has_gpu
from qa.config import Config, Runtime
from qa.layers.attention import AttentionFlow, SelfAttention
from qa.layers.base import Dense, Layer, whole
from qa.layers.convolutional import ConvEncoder, GatedEncoder, PooledEncoder, QuasiRecurrent
from qa.layers.dropout import Dropout
from qa.layers.embedding import Alignment, CategoryEmbedding, CharacterCNN
from qa.layers.factored import Filtered, Flow, Lookup
from qa.layers.filtering import Filter
from qa.layers.highway import Highway
from qa.layers.masking import mask_logits
from qa.layers.normalization import BatchNorm
from qa.layers.recurrent import BiLSTM
from qa.layers.span import Pointer, QuestionPointer, span_loss

Inputs = Mapping[str, Tensor]  # as preprocess.batching.Batcher describes


class Reading(NamedTuple):
    logits: Tensor  # B, 2, T: start and end
    relevancy: Tensor | None  # B, T, 1
    flow: Flow


class Stack(Layer):
    """Sequence layers of the configured kind, with their dropout and residual connections."""

    def __init__(self, config: Config, inputs: int, depth: int, lstm_kernel: str, self_attention: bool = False) -> None:
        super().__init__()
        self.residual, self.drop_inputs = config.residual, config.dropout_at == "inputs"
        self.width, self.blocks = inputs, []
        for level in range(depth):
            self.blocks.append(_sequence_layer(config, self.width, level, lstm_kernel))
            self.width = self.blocks[-1].width
        self.self_attention = SelfAttention(self.width) if self_attention else None

    def call(self, x: Any, mask: Tensor, drop: Dropout, training: bool, norm: Any = None) -> Tensor:
        for block in self.blocks:
            y = block(drop(x) if self.drop_inputs else x, mask, training)
            if norm and block is self.blocks[-1]:
                y = norm(y)
            y = y if self.drop_inputs else drop(y)
            x = whole(x) + y if self.residual else y
            if self.self_attention and block is self.blocks[0]:
                x += self.self_attention(drop(x), mask)
        return x


class BiDAF(Layer):
    def __init__(self, config: Config, vector_width: int, lstm_kernel: str) -> None:
        super().__init__()
        self.config = config
        self.characters = CharacterCNN(config.character_filters) if config.character_filters else None
        self.categories = CategoryEmbedding() if config.word_features else None
        width = vector_width + config.character_filters + (CategoryEmbedding.width if config.word_features else 0)
        self.highway = [Highway(width) for _ in range(config.highway_layers)]
        if config.residual:
            stream = config.hidden * (2 if config.encoder in ("lstm", "qrnn") else 1)
            self.word_projection, width = Dense(width, stream), stream
        if config.word_features:
            self.alignment = Alignment(width)
            loud = keras.initializers.RandomNormal(stddev=0.4)  # as large as the word vectors that they join
            self.context_matches = Dense(MATCH_FEATURES, width, start=loud)
            self.question_matches = Dense(MATCH_FEATURES, width, start=loud)
        self.filter = Filter(config.filter, config.max_question) if config.filter != "none" else None

        self.encoder = Stack(config, width, config.encoder_layers, lstm_kernel)
        if not config.shared_encoder:
            self.question_encoder = Stack(config, width, config.encoder_layers, lstm_kernel)
        width = self.encoder.width
        self.norms = [BatchNorm(width, config.batch_norm_decay) for _ in range(2 * config.batch_norm)]

        self.attention = AttentionFlow(width, config.similarity, sharpness=2.0 if config.residual else 1.0)
        if config.residual:
            self.flow_projection = Dense(4 * width, width)
        inputs = width if config.residual else 4 * width
        self.modelling = Stack(config, inputs, config.modelling_layers, lstm_kernel, config.self_attention)
        self.end_modelling = Stack(config, self.modelling.width, 1, lstm_kernel) if config.end_layer else None
        modelled_width = self.modelling.width if config.modelling_layers else 0
        self.pointer = QuestionPointer(width) if config.residual else Pointer(4 * width, modelled_width)

    def call(self, inputs: Inputs) -> Tensor:
        """Start and end logits, [B, 2, T]."""
        return self.read(inputs).logits

    def read(self, inputs: Inputs, seed: Tensor | None = None) -> Reading:
        """The forward pass. A seed, of two integers, means training."""
        config, training = self.config, seed is not None
        drop = Dropout(config.dropout * training, seed, per_element=config.dropout_mask == "element")
        context_mask, question_mask = inputs["context"] > 0, inputs["question"] > 0

        words = self._embed(inputs, drop)  # U, E
        x, q = self._sequences(words, inputs)  # B, T, E and B, J, E
        relevancy = self.filter(words, inputs["context"], inputs["question"]) if self.filter else None
        if relevancy is not None:
            x = Filtered(x, relevancy)
        question_encoder = self.encoder if config.shared_encoder else self.question_encoder
        h = self.encoder(x, context_mask, drop, training, self._norm(0, context_mask, inputs, training))  # B, T, 2d
        u = question_encoder(q, question_mask, drop, training, self._norm(1, question_mask, inputs, training))
        g = self.attention(h, u, context_mask, question_mask)  # B, T, 8d
        m = h + ops.relu(self.flow_projection(g)) if config.residual else g
        m = self.modelling(m, context_mask, drop, training)  # B, T, 2d
        for_start = drop(m) if m is not g else None
        for_end = drop(self.end_modelling(m, context_mask, drop, training)) if self.end_modelling else for_start
        if config.residual:
            logits = self.pointer(u, question_mask, for_start, for_end)
        else:
            logits = self.pointer(drop(g), for_start, for_end)  # B, T, 2
        return Reading(mask_logits(ops.transpose(logits, (0, 2, 1)), ops.expand_dims(context_mask, 1)), relevancy, g)

    def loss(self, inputs: Inputs, seed: Tensor) -> Tensor:
        """The loss of each example, summed by `weight`. Over a whole batch the weights add up to 1."""
        losses = span_loss(self.read(inputs, seed).logits, inputs["start"], inputs["end"], self.config.distractors > 0)
        if self.config.norm_penalty:  # Miller's equation 4; the constant keeps a zero bias differentiable
            norms = [ops.sqrt(ops.sum(ops.square(weight)) + 1e-16) for weight in self.trainable_variables]
            losses += self.config.norm_penalty * ops.sum(ops.stack(norms))
        return ops.sum(losses * inputs["weight"])

    def get_arrays(self) -> dict[str, np.ndarray]:
        return {name: weight.numpy() for name, weight in self.named_weights()}

    def set_arrays(self, arrays: Mapping[str, np.ndarray]) -> None:
        weights = dict(self.named_weights())
        for name in sorted(weights.keys() | arrays.keys()):
            if name not in weights or name not in arrays or tuple(weights[name].shape) != arrays[name].shape:
                raise InputError(f"The stored weights do not fit the model's settings, starting at {name}")
            weights[name].assign(np.array(arrays[name]))

    def _embed(self, inputs: Inputs, drop: Dropout) -> Tensor:
        parts = [ops.cast(inputs["vectors"], self.compute_dtype)]
        if self.characters:
            parts.append(self.characters(inputs["characters"], drop))
        if self.categories:
            parts.append(self.categories(inputs["categories"]))
        words = ops.concatenate(parts, -1)
        for highway in self.highway:
            words = highway(words)
        return self.word_projection(drop(words)) if self.config.residual else words

    def _sequences(self, words: Tensor, inputs: Inputs) -> tuple[Any, Any]:
        x, q = Lookup(words, inputs["context"]), Lookup(words, inputs["question"])
        if not self.config.word_features:
            return x, q
        return (
            x.whole()
            + self.context_matches(ops.cast(inputs["context_features"], words.dtype))
            + self.alignment(words, x.rows, q.rows),
            q.whole() + self.question_matches(ops.cast(inputs["question_features"], words.dtype)),
        )

    def _norm(self, stream: int, mask: Tensor, inputs: Inputs, training: bool) -> Any:
        if not self.norms:
            return None
        return lambda x: self.norms[stream](x, mask & ops.expand_dims(inputs["weight"] > 0, 1), training)


def build_model(config: Config, vector_width: int, runtime: Runtime) -> BiDAF:
    """A freshly seeded model. Keras's global type policy and Python's random state are left as they were."""
    bfloat16 = has_bfloat16() if runtime.precision == "auto" else runtime.precision == "bfloat16"
    lstm_kernel = runtime.lstm_kernel
    if lstm_kernel == "auto":
        lstm_kernel = "keras" if IS_JAX or has_gpu() else "ours"
    policy, random_state = keras.config.dtype_policy(), random.getstate()
    keras.config.set_dtype_policy("mixed_bfloat16" if bfloat16 else "float32")
    random.seed(config.seed)  # Keras's initialisers draw their seeds from it
    try:
        return BiDAF(config, vector_width, lstm_kernel)
    finally:
        keras.config.set_dtype_policy(policy)
        random.setstate(random_state)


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
