"""Every setting, declared once. Flags, help, validation and config.json all come from here.

A setting of None is chosen from the data when a run starts. A stored run lists every setting, so these defaults say
nothing about old files: migration.py does.
"""

import functools
from typing import Annotated, Any, Literal, get_args, get_type_hints

import msgspec
from msgspec import Meta

from qa.preprocess.errors import InputError
from qa.preprocess.pieces import POSITIONS

Count = Annotated[int, Meta(ge=0, le=2**31 - 1)]
Size = Annotated[int, Meta(ge=1, le=100_000)]
Share = Annotated[float, Meta(ge=0, lt=1)]
Amount = Annotated[float, Meta(ge=0, le=1e9)]
Decoder = Literal["bounded", "swap", "ordered"]
USUAL_MAX_ANSWER = 17  # tokens; 98% of SQuAD's answers fit
REREADING = "rereader", "rereader_layers", "rereader_width", "rereader_heads", "reread_tokens", "skimmer_weight"


class Config(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What is trained, and how. The defaults are He, Sun and Chen's baseline."""

    # Input
    vectors: Annotated[str, "Word vectors: bundled, a GloVe name, a text file, or ARCHIVE.zip/MEMBER."] = (
        "glove.6B.100d"
    )
    max_context: Annotated[Size, "The most passage tokens that the model reads at once."] = 605
    max_question: Annotated[Size, "Questions are clipped to this many tokens."] = 100
    long_passages: Annotated[
        Literal["clip", "window"], "Train on a long passage's beginning, or on the window that holds the answer."
    ] = "clip"
    cropped_epochs: Annotated[Count, "The first epochs read only a random stretch of passage around each answer."] = 0
    crop_tokens: Annotated[Size, "The length of that stretch."] = 64
    validation_share: Annotated[
        Annotated[float, Meta(gt=0, le=0.5)] | None,
        "The share of the training file held out. Unless given: 5%, or up to 20% of a small file.",
    ] = None

    # Model
    character_filters: Annotated[Count, "Filters of the character CNN; 0 leaves it out."] = 0
    word_features: Annotated[bool, "Add spelling features, match features and a soft-aligned question."] = False
    highway_layers: Annotated[Count, "Highway layers over the word vectors."] = 0
    filter: Annotated[Literal["none", "mean", "sum", "max"], "How the filtering layer pools its cosines."] = "none"
    encoder: Annotated[
        Literal["lstm", "conv", "pooled", "gated", "qrnn"], "The kind of every encoding and modelling layer."
    ] = "lstm"
    hidden: Annotated[Size, "Units in each direction of a recurrent layer, or filters of a convolution."] = 100
    filter_widths: Annotated[tuple[Size, ...], Meta(min_length=1), "Convolution widths, which share the filters."] = (
        8,
    )
    encoder_layers: Annotated[Size, "Layers before attention flow."] = 1
    shared_encoder: Annotated[bool, "Encode question and passage with the same weights."] = True
    batch_norm: Annotated[bool, "Batch-normalise the encodings."] = False
    batch_norm_decay: Annotated[Share, "Decay of batch normalisation's running statistics."] = 0.95
    similarity: Annotated[Literal["bilinear", "trilinear"], "Attention flow's similarity function."] = "bilinear"
    modelling_layers: Annotated[Count, "Layers after attention flow."] = 1
    self_attention: Annotated[bool, "Add self-attention after the first modelling layer."] = False
    second_attention: Annotated[bool, "Attend to the question again after the first modelling layer."] = False
    end_layer: Annotated[bool, "Add a layer that only the answer's end reads."] = False
    residual: Annotated[bool, "Train our ResidualReader, not the papers' BiDAF."] = False
    members: Annotated[Size, "Networks that train side by side from different starts, and average their logits."] = 1
    abstain: Annotated[
        bool | None, 'Learn to say "no answer". Unless given: if there are distractors or questions with no answer.'
    ] = None

    # Re-reading
    rereader: Annotated[
        str, "A pretrained BERT encoder, by hub name or folder, that re-reads the likeliest sentences; empty is none."
    ] = ""
    rereader_layers: Annotated[Size, "How many of its layers are kept."] = 12
    rereader_width: Annotated[Size, "Its hidden size."] = 384
    rereader_heads: Annotated[Size, "Its attention heads."] = 12
    reread_tokens: Annotated[Size, "About the most tokens that are re-read for an answer."] = 100
    skimmer_weight: Annotated[Amount, "The weight of BiDAF's logits, beside the re-reader's."] = 0.5

    # Regularisation
    dropout: Annotated[Share, "Dropout rate."] = 0.2
    dropout_at: Annotated[Literal["inputs", "outputs"], "Drop each layer's inputs, or its outputs."] = "outputs"
    dropout_mask: Annotated[Literal["sequence", "element"], "Draw one mask a sequence, or one a token."] = "sequence"
    norm_penalty: Annotated[Amount, "Weight in the loss of the sum of the weights' (unsquared) norms."] = 0.0
    distractors: Annotated[Share, "Share of questions also paired, each epoch, with a passage that has no answer."] = (
        0.0
    )

    # Optimisation
    optimizer: Annotated[Literal["adam", "adadelta", "muon"], "The optimiser."] = "adam"
    learning_rate: Annotated[Amount, "The peak learning rate."] = 0.001
    rate_decay: Annotated[float, Meta(gt=0, le=1), "The rate is multiplied by this after each epoch."] = 0.9
    warmup_steps: Annotated[Count, "Steps over which the rate rises from zero."] = 0
    cooldown: Annotated[float, Meta(ge=0, le=1), "The last share of the run, over which the rate falls to zero."] = 0.0
    weight_decay: Annotated[Amount, "Decoupled weight decay, on matrices."] = 0.0
    clip_norm: Annotated[Amount, "Limit on the gradients' global norm; 0 is no limit."] = 10.0
    weight_averaging: Annotated[Share, "Decay of a moving average of the weights, kept as the model; 0 is none."] = 0.0
    batch_size: Annotated[Size, "Examples in a step, over all devices."] = 150
    epochs: Annotated[
        Size | None, "Passes over the training data. Fine-tuning takes 3, or up to 6 of a small file."
    ] = 12
    max_steps: Annotated[Count, "Stop after this many steps; 0 is no limit."] = 0
    seed: Annotated[Count, "Seeds the weights, the data order and dropout."] = 0

    # Prediction
    max_answer: Annotated[
        Size | None,
        "The bounded decoder's longest answer, in tokens. Unless given: 17, or more if the answers need it.",
    ] = None

    @property
    def can_abstain(self) -> bool:
        return self.distractors > 0 if self.abstain is None else self.abstain

    def __post_init__(self) -> None:
        if (self.self_attention or self.second_attention or self.end_layer) and not self.modelling_layers:
            raise ValueError("self_attention, second_attention and end_layer need modelling_layers of 1 or more")
        if self.second_attention and not self.residual:
            raise ValueError("second_attention needs residual")
        if self.encoder == "conv" and self.hidden % len(self.filter_widths):
            raise ValueError("hidden must be a multiple of the number of filter_widths")
        if self.distractors and not self.can_abstain:
            raise ValueError("distractors need abstain")
        if self.rereader and (self.vectors != "bundled" or self.optimizer != "adam"):
            raise ValueError("rereader needs vectors=bundled and optimizer=adam")
        if self.rereader and self.max_context + self.max_question + 3 > POSITIONS:
            raise ValueError(f"with a rereader, max_context and max_question may add up to {POSITIONS - 3} at most")


class Runtime(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """How this machine does the arithmetic. A run may resume with other values."""

    precision: Annotated[
        Literal["auto", "float32", "bfloat16"],
        "auto is bfloat16 where Keras has it natively, and int8 on ONNX Runtime where that costs a model nothing.",
    ] = "auto"
    engine: Annotated[
        Literal["auto", "onnx", "keras"],
        "What answers. auto is ONNX Runtime, but Keras for a GPU, JAX, bfloat16 or a chosen lstm_kernel.",
    ] = "auto"
    lstm_kernel: Annotated[
        Literal["auto", "ours", "keras"], "auto is Keras's on a GPU (cuDNN) or with JAX, and else ours."
    ] = "auto"
    strategy: Annotated[
        Literal["auto", "single", "mirrored", "multi_worker"],
        "tf.distribute strategy. auto mirrors over all local GPUs, or else over the CPU's cores.",
    ] = "auto"
    accumulate: Annotated[Size, "Split each batch into this many passes, to save memory."] = 1
    checkpoint_minutes: Annotated[Amount, "Time between checkpoints."] = 3.0


_plain_hints = functools.cache(get_type_hints)


def setting_type(name: str, declaration: type = Config) -> Any:
    """A setting's plain type, without its limits, its help or its None."""
    kind = _plain_hints(declaration)[name]
    return get_args(kind)[0] if type(None) in get_args(kind) else kind


def changed[S: msgspec.Struct](settings: S, **changes: Any) -> S:
    """A validated copy with some settings changed."""
    try:
        return msgspec.convert(msgspec.structs.asdict(settings) | changes, type(settings), strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"Bad setting: {str(error).replace('`$.', '`')}") from None


def ignored_settings(config: Config) -> dict[str, str]:
    """The settings whose values, or some of them, make no difference to this model, and what each would need."""
    rules = [
        ("filter_widths", config.encoder != "conv" and len(config.filter_widths) > 1, "one width, or encoder=conv"),
        ("filter_widths", config.encoder == "lstm", "an encoder with convolutions"),
        ("batch_norm_decay", not config.batch_norm, "batch_norm"),
        ("crop_tokens", not config.cropped_epochs, "cropped_epochs of 1 or more"),
        *((name, not config.rereader, "a rereader") for name in REREADING[1:]),
    ]
    return {name: needs for name, ignored, needs in rules if ignored}


def customised(config: Config, **changes: Any) -> Config:
    """`changed`, for what a user asks for: a change that would have no effect is refused."""
    result = changed(config, **changes)
    for name, needs in ignored_settings(result).items():
        if getattr(result, name) != getattr(config, name):
            raise InputError(f"Bad setting: this model would ignore {name}, which needs {needs}")
    return result
