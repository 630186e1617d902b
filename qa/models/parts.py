"""From settings to the layers that both models are put together from."""

import keras

from qa.config import Config
from qa.layers.attention import Bilinear, Trilinear
from qa.layers.base import Skip
from qa.layers.convolutional import ConvEncoder, GatedEncoder, PooledEncoder, QuasiRecurrent
from qa.layers.dropout import Dropout
from qa.layers.embedding import CategoryEmbedding, CharacterCNN, WordEmbedding
from qa.layers.filtering import Filter
from qa.layers.recurrent import BiLSTM
from qa.layers.sequences import MatchedSequences, Sequences


def embedding(config: Config) -> WordEmbedding:
    learned = {}
    if config.character_filters:
        learned["characters"] = CharacterCNN(config.character_filters, dropout(config))
    if config.word_features:
        learned["categories"] = CategoryEmbedding()
    return WordEmbedding(learned, config.highway_layers)


def sequences(config: Config) -> Sequences:
    return MatchedSequences() if config.word_features else Sequences()


def filtering(config: Config) -> keras.Layer:
    return Skip() if config.filter == "none" else Filter(config.filter, config.max_question)


def similarity(config: Config, sharpness: float = 1.0) -> keras.Layer:
    return Bilinear() if config.similarity == "bilinear" else Trilinear(sharpness)


def dropout(config: Config, at: str | None = None) -> Dropout:
    """Dropout that always applies, or only if the settings put it `at` a layer's inputs or outputs."""
    return Dropout(
        config.dropout if at in (None, config.dropout_at) else 0, per_element=config.dropout_mask == "element"
    )


def block(config: Config, level: int) -> list[keras.Layer]:
    """A sequence layer between the two places for its dropout."""
    return [dropout(config, at="inputs"), sequence_layer(config, level), dropout(config, at="outputs")]


def sequence_layer(config: Config, level: int) -> keras.Layer:
    hidden, width = config.hidden, config.filter_widths[0]
    match config.encoder:
        case "lstm":
            return BiLSTM(hidden)
        case "conv":
            return ConvEncoder(hidden, config.filter_widths)
        case "pooled":
            return PooledEncoder(hidden, width)
        case "gated":
            return GatedEncoder(hidden, width, dilation=2 ** (level % 4))
        case "qrnn":
            return QuasiRecurrent(hidden, width, max(config.max_context, config.max_question))
