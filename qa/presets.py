"""Named configurations. docs/papers.md traces the papers' values to their sources."""

import os
from typing import Any, NamedTuple

from qa.config import Config, changed, customised
from qa.preprocess.errors import InputError


class Preset(NamedTuple):
    summary: str
    config: Config


_BASELINE = Config()
_FILTERED = changed(_BASELINE, filter="mean")
_CONV = Config(
    vectors="glove.840B.300d",
    max_context=750,
    max_question=75,
    highway_layers=2,
    encoder="conv",
    hidden=128,
    filter_widths=(8,),
    batch_norm=True,
    similarity="trilinear",
    modelling_layers=0,
    norm_penalty=1e-4,
    learning_rate=0.005,
    clip_norm=1.0,
    batch_size=100,
    epochs=5,
)
_FAST = Config(
    vectors="bundled",
    max_context=300,
    max_question=40,
    long_passages="window",
    word_features=True,
    hidden=64,
    similarity="trilinear",
    modelling_layers=2,
    second_attention=True,
    self_attention=True,
    residual=True,
    dropout=0.1,
    dropout_at="inputs",
    optimizer="muon",
    learning_rate=0.002,
    rate_decay=1.0,
    warmup_steps=100,
    cooldown=0.6,
    clip_norm=5.0,
    batch_size=64,
    crop_tokens=56,
    cropped_epochs=3,
    epochs=3,
)
_BEST = changed(
    _FAST,
    members=2,
    abstain=True,
    dropout=0.2,
    distractors=0.08,
    learning_rate=0.0025,
    weight_decay=0.1,
    batch_size=128,
    crop_tokens=64,
    cropped_epochs=10,
    epochs=12,
)

PRESETS = {
    "baseline": Preset("He, Sun and Chen's BiDAF, without the filtering layer.", _BASELINE),
    "filtered": Preset("He, Sun and Chen's BiDAF with the filtering layer.", _FILTERED),
    "hidden150": Preset("Their baseline with 150 hidden units.", changed(_BASELINE, hidden=150)),
    "hidden150_filtered": Preset("Their filtered model with 150 hidden units.", changed(_FILTERED, hidden=150)),
    "glove300": Preset("Their baseline with 300d GloVe.", changed(_BASELINE, vectors="glove.6B.300d")),
    "end_lstm": Preset("Their baseline with an extra BiLSTM for the answer's end.", changed(_BASELINE, end_layer=True)),
    "conv": Preset("Miller's BiDAF with a convolutional encoder.", _CONV),
    "filtered_max": Preset("The filter with a maximum in place of the average.", changed(_FILTERED, filter="max")),
    "conv_multiwidth": Preset("Miller's model with four filter widths.", changed(_CONV, filter_widths=(2, 4, 6, 8))),
    "conv_pooled": Preset(
        "Miller's model with pooling and a transposed convolution.", changed(_CONV, encoder="pooled")
    ),
    "conv_deep": Preset(
        "The fast recipe with dilated, gated convolutions in place of all recurrence.",
        changed(_FAST, encoder="gated", hidden=128, filter_widths=(3,), encoder_layers=2, modelling_layers=4),
    ),
    "qrnn": Preset(
        "Miller's model with a bidirectional quasi-recurrent encoder.",
        changed(_CONV, encoder="qrnn", hidden=64, filter_widths=(3,)),
    ),
    "bidaf": Preset(
        "The original BiDAF of Seo, Kembhavi, Farhadi and Hajishirzi.",
        Config(
            character_filters=100,
            highway_layers=2,
            similarity="trilinear",
            modelling_layers=2,
            end_layer=True,
            dropout_at="inputs",
            optimizer="adadelta",
            learning_rate=0.5,
            rate_decay=1.0,
            clip_norm=0.0,
            weight_averaging=0.999,
            batch_size=60,
        ),
    ),
    "fast": Preset("Ours: the least time to a good score.", _FAST),
    "best": Preset(
        "Ours: two networks like `fast` that train for longer, and learn to abstain on wrong passages.",
        _BEST,
    ),
    "reread": Preset(
        "Ours: the bundled model. One network of `best` skims, and a pretrained MiniLM re-reads a few sentences.",
        changed(
            _BEST,
            members=1,
            rereader="cross-encoder/ms-marco-MiniLM-L12-v2",
            dropout=0.1,
            distractors=0.04,
            optimizer="adam",
            learning_rate=2e-4,
            warmup_steps=200,
            cooldown=0.8,
            weight_decay=0.0,
            clip_norm=2.0,
            batch_size=48,
            cropped_epochs=0,
            epochs=1,
        ),
    ),
}


def preset(name: str, **changes: Any) -> Config:
    """A preset's configuration, with any settings changed."""
    if name not in PRESETS:
        raise InputError(f"No preset named {name!r}. Choose from {', '.join(PRESETS)}.")
    paths = {setting: os.fspath(value) for setting, value in changes.items() if isinstance(value, os.PathLike)}
    return customised(PRESETS[name].config, **changes | paths)


def fine_tuning(model: str | os.PathLike[str], **changes: Any) -> Config:
    """A stored model's configuration, with a short and gentle schedule, and any settings changed."""
    from qa.storage import model_folder, read_description

    config = read_description(model_folder(model)).settings
    gentle = {"learning_rate": config.learning_rate / 4, "batch_size": 16, "max_steps": 0, "seed": 0}
    from_the_data = {"epochs": None, "validation_share": None, "max_answer": None, "abstain": config.abstain or None}
    return customised(changed(config, **gentle, **from_the_data, cropped_epochs=0), **changes)
