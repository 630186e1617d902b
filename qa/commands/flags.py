"""Flags that several commands share, made from the settings' declarations."""

from collections.abc import Collection
from typing import Any, Literal, get_args, get_origin, get_type_hints

from absl import flags as absl_flags
from absl.flags import FlagValues

from qa.config import Decoder, Runtime, changed, setting_type
from qa.process import tune_process

_INFERENCE = ("engine", "precision", "lstm_kernel")
_SOURCES = {
    "train_file": "A dataset, or squad1.1 (the default) or squad2.0, which are downloaded. It may be repeated.",
    "validation_file": "Choose the best model on this file, not on a split of the training file.",
    "dev_file": "Write the best model's answers to this file's questions to dev-prediction.json, and score them.",
    "init_from": "Fine-tune this run folder's model, or `bundled`.",
    "data_dir": "Where SQuAD and GloVe are downloaded.",
    "cache_dir": "Where tokens and parsed vectors are kept.",
}


def define_settings(flags: FlagValues, declaration: type, only: Collection[str] | None = None) -> None:
    """A flag for each setting. It is None unless given, so that the preset's value stands."""
    for name, hint in get_type_hints(declaration, include_extras=True).items():
        if only is not None and name not in only:
            continue
        kind, text = setting_type(name, declaration), get_args(hint)[-1]
        if get_origin(kind) is Literal:
            absl_flags.DEFINE_enum(name, None, get_args(kind), text, flags)
        else:
            definers: dict[type, Any] = {
                bool: absl_flags.DEFINE_boolean,
                int: absl_flags.DEFINE_integer,
                float: absl_flags.DEFINE_float,
                str: absl_flags.DEFINE_string,
                tuple: absl_flags.DEFINE_list,
            }
            definers[get_origin(kind) or kind](name, None, text, flag_values=flags)


def given(flags: FlagValues, names: Collection[str]) -> dict[str, Any]:
    return {name: flags[name].value for name in names if name in flags and flags[name].value is not None}


def runtime(flags: FlagValues) -> Runtime:
    return changed(Runtime(), **given(flags, Runtime.__struct_fields__))


def define_sources(flags: FlagValues, only: Collection[str] = tuple(_SOURCES)) -> None:
    for name in only:
        define = absl_flags.DEFINE_multi_string if name == "train_file" else absl_flags.DEFINE_string
        define(name, None, _SOURCES[name], flags)


def sources(flags: FlagValues) -> dict[str, Any]:
    return given(flags, _SOURCES)


def define_models(flags: FlagValues) -> None:
    absl_flags.DEFINE_multi_string("model", ["bundled"], "A run folder, or `bundled`. It may be repeated.", flags)


def define_reader(flags: FlagValues) -> None:
    define_models(flags)
    absl_flags.DEFINE_boolean("reread", True, "With --noreread, BiDAF answers alone: faster, and less accurate.", flags)
    absl_flags.DEFINE_enum(
        "decoder",
        "bounded",
        get_args(Decoder),
        "The best span of bounded length, He et al.'s argmax and swap, or Miller's best span with start <= end.",
        flags,
    )
    absl_flags.DEFINE_integer("max_answer", None, "The bounded decoder's longest answer, in tokens.", 1, None, flags)
    absl_flags.DEFINE_integer("threads", None, "How many cores to answer on, if not all.", 1, None, flags)
    define_settings(flags, Runtime, _INFERENCE)


def load_reader(flags: FlagValues) -> Any:
    from qa.answering.engines import may_use_keras
    from qa.answering.loading import load

    if may_use_keras(runtime(flags)):
        tune_process(training=False)
    options = {"decoder": flags.decoder, "max_answer": flags.max_answer, "threads": flags.threads}
    return load(flags.model, reread=flags.reread, runtime=runtime(flags), **options)
