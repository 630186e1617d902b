"""From settings to a model with its weights made."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import keras

from qa.backend import has_bfloat16
from qa.config import Config, Runtime, changed
from qa.models.bidaf import BiDAF
from qa.models.pretrained import pretrained_weights
from qa.models.rereader import Rereader, SkimAndReread
from qa.models.residual import ResidualReader
from qa.models.span_model import Ensemble, SpanModel
from qa.models.weights import assign, get_arrays, named_weights
from qa.preprocess.batching import blank_batch
from qa.preprocess.downloads import GLOVE
from qa.preprocess.errors import InputError
from qa.preprocess.files import PathLike
from qa.preprocess.pieces import blank_pieces
from qa.preprocess.sources import Sources
from qa.rounding import in_float32
from qa.storage import StoredModel, part_of

ModelClass = type[SpanModel]


def build_model(
    config: Config, model: ModelClass | None = None, *, runtime: Runtime | None = None, **folders: PathLike | None
) -> SpanModel:
    """A freshly seeded keras.Model with its loss, ready for summary(), compile() and fit().

    `model` is a subclass of BiDAF or ResidualReader. `folders` are data_dir and cache_dir, for the word vectors.
    """
    if config.vectors in GLOVE:  # no need to download it yet
        width = int(config.vectors.rpartition(".")[2].removesuffix("d"))
    else:
        width = Sources(**folders).vectors(config.vectors).width
    built = build_for_vectors(changed(config), width, runtime or Runtime(), model)
    if config.rereader:
        pretrained = pretrained_weights(config, Sources(**folders).vectors(config.vectors))
        assign(named_weights(built.rereader), get_arrays(built.rereader) | pretrained)
    return built


def build_for_vectors(config: Config, width: int, runtime: Runtime, model: ModelClass | None = None) -> SpanModel:
    if model is not None and not (isinstance(model, type) and issubclass(model, SpanModel)):
        raise InputError(f"model must be a subclass of qa.BiDAF or qa.ResidualReader, not {model!r}")
    if model is not None and issubclass(model, BiDAF if config.residual else ResidualReader):
        needed = "ResidualReader" if config.residual else "BiDAF"
        raise InputError(f"These settings (residual={config.residual}) are for a {needed}, and {model.__name__} is not")
    # Stock layers sum some gradients in bfloat16, which loses small terms, so a subclass has to ask for that type.
    safe = subclass_name(model) is None
    bfloat16 = safe and has_bfloat16() if runtime.precision == "auto" else runtime.precision == "bfloat16"
    model = model or (ResidualReader if config.residual else BiDAF)
    with _building(config.seed, "mixed_bfloat16" if bfloat16 else "float32"):
        members = [model(config) for _ in range(config.members)]
        built = Ensemble(members) if len(members) > 1 else members[0]
        built = SkimAndReread(built) if config.rereader else built
        kernels = built.kernels if runtime.lstm_kernel == "auto" else runtime.lstm_kernel
        built.use_kernels("keras")  # the others take longer to load
        built(blank_batch(width, config) | (blank_pieces() if config.rereader else {}))
        built.use_kernels(kernels)
    return built


def restore_model(stored: StoredModel, runtime: Runtime, model: ModelClass | None = None) -> SpanModel:
    check_class(stored, model)
    built = build_for_vectors(stored.config, stored.vectors.width, runtime, model)
    assign(named_weights(built), in_float32(stored.weights))
    return built


def restore_rereader(stored: StoredModel) -> Rereader:
    """The re-reader alone, in float32 and on stock operations."""
    with _building(0, "float32"):
        built = Rereader(stored.config)
        built.use_kernels("keras")
        built(blank_pieces())
    assign(named_weights(built), part_of(in_float32(stored.weights), "rereader"))
    return built


def subclass_name(model: ModelClass | None) -> str | None:
    return None if model is None or model in (BiDAF, ResidualReader) else getattr(model, "__name__", repr(model))


def check_class(stored: StoredModel, model: ModelClass | None) -> None:
    if stored.subclass and not subclass_name(model):
        raise InputError(f"{stored.folder} was trained with the class {stored.subclass}, which only Python can give")


@contextmanager
def _building(seed: int, dtype: str) -> Iterator[None]:
    """Keras's global type policy, and Python's random state that seeds its initialisers, are left as they were."""
    policy, random_state = keras.config.dtype_policy(), random.getstate()
    keras.config.set_dtype_policy(dtype)
    random.seed(seed)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(policy)
        random.setstate(random_state)
