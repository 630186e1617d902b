"""The one model: embed -> filter -> encode -> attend -> model -> point. Presets are its settings."""

import random
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from qa.backend import IS_JAX, Tensor, has_bfloat16, has_gpu
from qa.config import Config, Runtime
from qa.kernels.factored import Filtered, Flow, Lookup
from qa.layers.attention import AttentionFlow, SecondAttention, SelfAttention
from qa.layers.base import Dense, Layer, whole
from qa.layers.dropout import Dropout
from qa.layers.embedding import Alignment, CategoryEmbedding, CharacterCNN
from qa.layers.filtering import Filter
from qa.layers.highway import Highway
from qa.layers.masking import mask_logits
from qa.layers.normalization import BatchNorm, unit_rms
from qa.layers.span import Pointer, QuestionPointer, span_loss
from qa.layers.stack import Stack
from qa.preprocess.errors import InputError
from qa.preprocess.features import MATCH_FEATURES

Inputs = Mapping[str, Tensor]  # as preprocess.batching.Batcher describes


class Reading(NamedTuple):
    logits: Tensor  # B, 2, T: start and end
    relevancy: Tensor | None  # B, T, 1
    flow: Flow


class Network(Layer):
    """What training and prediction need of a model."""

    @abstractmethod
    def read(self, inputs: Inputs, seed: Tensor | None = None) -> Reading:
        """The forward pass. A seed, of two integers, means training."""

    @abstractmethod
    def loss(self, inputs: Inputs, seed: Tensor) -> Tensor:
        """The loss of each example, summed by `weight`. Over a whole batch the weights add up to 1."""

    def call(self, inputs: Inputs) -> Tensor:
        """Start and end logits, [B, 2, T]."""
        return self.read(inputs).logits

    def get_arrays(self) -> dict[str, np.ndarray]:
        return {name: weight.numpy() for name, weight in self.named_weights()}

    def set_arrays(self, arrays: Mapping[str, np.ndarray]) -> None:
        weights = dict(self.named_weights())
        for name in sorted(weights.keys() | arrays.keys()):
            if name not in weights or name not in arrays or tuple(weights[name].shape) != arrays[name].shape:
                raise InputError(f"The stored weights do not fit the model's settings, starting at {name}")
            weights[name].assign(np.array(arrays[name]))


class BiDAF(Network):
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
        self.modelling = Stack(config, inputs, config.modelling_layers, lstm_kernel)
        if config.second_attention:
            self.question_modelling = Stack(config, width, 1, lstm_kernel)
            self.second_attention = SecondAttention(width)
        if config.self_attention:
            self.self_attention = SelfAttention(self.modelling.width)
        self.end_modelling = Stack(config, self.modelling.width, 1, lstm_kernel) if config.end_layer else None
        modelled_width = self.modelling.width if config.modelling_layers else 0
        self.pointer = QuestionPointer(width) if config.residual else Pointer(4 * width, modelled_width)

    def read(self, inputs: Inputs, seed: Tensor | None = None) -> Reading:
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
        if config.second_attention:
            u = self.question_modelling(u, question_mask, drop, training)
        scaled = unit_rms if config.residual else whole
        u = scaled(u)

        def attend(m: Tensor) -> Tensor:
            if config.second_attention:
                m += self.second_attention(drop(scaled(m)), drop(u), question_mask)
            if config.self_attention:
                m += self.self_attention(drop(scaled(m)), context_mask)
            return m

        m = self.modelling(m, context_mask, drop, training, after_first=attend)  # B, T, 2d
        for_start = drop(scaled(m)) if m is not g else None
        for_end = for_start
        if self.end_modelling:
            for_end = drop(scaled(self.end_modelling(m, context_mask, drop, training)))
        if config.residual:
            logits = self.pointer(u, question_mask, for_start, for_end)
        else:
            logits = self.pointer(drop(g), for_start, for_end)  # B, T, 2
        return Reading(mask_logits(ops.transpose(logits, (0, 2, 1)), ops.expand_dims(context_mask, 1)), relevancy, g)

    def loss(self, inputs: Inputs, seed: Tensor) -> Tensor:
        losses = span_loss(self.read(inputs, seed).logits, inputs["start"], inputs["end"], self.config.distractors > 0)
        if self.config.norm_penalty:  # Miller's equation 4; the constant keeps a zero bias differentiable
            norms = [ops.sqrt(ops.sum(ops.square(weight)) + 1e-16) for weight in self.trainable_variables]
            losses += self.config.norm_penalty * ops.sum(ops.stack(norms))
        return ops.sum(losses * inputs["weight"])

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
        # The questions have fewer tokens than the batch has distinct words, so they gain nothing as a Lookup.
        x, q = Lookup(words, inputs["context"]), Lookup(words, inputs["question"]).whole()
        if not self.config.word_features:
            return x, q
        return (
            x.whole()
            + self.context_matches(ops.cast(inputs["context_features"], words.dtype))
            + self.alignment(words, inputs["context"], inputs["question"]),
            q + self.question_matches(ops.cast(inputs["question_features"], words.dtype)),
        )

    def _norm(self, stream: int, mask: Tensor, inputs: Inputs, training: bool) -> Any:
        if not self.norms:
            return None
        return lambda x: self.norms[stream](x, mask & ops.expand_dims(inputs["weight"] > 0, 1), training)


class Ensemble(Network):
    """Each member learns alone, with its own dropout. Readings have their mean logits and the first one's attention."""

    def __init__(self, members: list[BiDAF]) -> None:
        super().__init__()
        self.members = members

    def read(self, inputs: Inputs, seed: Tensor | None = None) -> Reading:
        readings = [member.read(inputs, seed) for member in self.members]
        return readings[0]._replace(logits=sum(reading.logits for reading in readings) / len(readings))

    def loss(self, inputs: Inputs, seed: Tensor) -> Tensor:
        losses = [
            member.loss(inputs, ops.add(seed, np.array([i, 0], "int32"))) for i, member in enumerate(self.members)
        ]
        return sum(losses) / len(losses)


def build_model(config: Config, vector_width: int, runtime: Runtime) -> Network:
    """A freshly seeded model. Keras's global type policy and Python's random state are left as they were."""
    bfloat16 = has_bfloat16() if runtime.precision == "auto" else runtime.precision == "bfloat16"
    lstm_kernel = runtime.lstm_kernel
    if lstm_kernel == "auto":
        lstm_kernel = "keras" if IS_JAX or has_gpu() else "ours"
    policy, random_state = keras.config.dtype_policy(), random.getstate()
    keras.config.set_dtype_policy("mixed_bfloat16" if bfloat16 else "float32")
    random.seed(config.seed)  # Keras's initialisers draw their seeds from it
    try:
        members = [BiDAF(config, vector_width, lstm_kernel) for _ in range(config.members)]
        return Ensemble(members) if len(members) > 1 else members[0]
    finally:
        keras.config.set_dtype_policy(policy)
        random.setstate(random_state)
