"""Describe a dataset: its lengths, what each clipping limit would lose, and its vector coverage."""

from absl import flags as absl_flags
from absl.flags import FlagValues

from qa.commands import flags as shared
from qa.commands.outputs import check_analysis_output
from qa.config import USUAL_MAX_ANSWER, Config
from qa.preprocess.files import STANDARD_STREAM, write_bytes
from qa.presets import PRESETS, preset

_LIMITS = ("long_passages", "max_context", "max_question", "max_answer")


def define(flags: FlagValues) -> None:
    shared.define_settings(flags, Config, ("vectors", *_LIMITS))
    absl_flags.DEFINE_integer("list_unusable", 10, "The most unusable examples to list by id.", 0, None, flags)
    absl_flags.DEFINE_string("figure", None, "Also draw the distributions, in this PNG file.", flags)
    shared.define_sources(flags, ("data_dir", "cache_dir"))


def run(flags: FlagValues, path: str) -> None:
    from qa.analysis.statistics import Limits, describe, lengths
    from qa.preprocess.dataset import load_dataset
    from qa.preprocess.sources import Sources

    if flags.figure == STANDARD_STREAM:
        raise absl_flags.Error("--figure needs a file, since the description goes to standard output.")
    if flags.figure:
        check_analysis_output(flags.figure, inputs=[path])
    sources = Sources(train_file=path, **shared.sources(flags))
    configs = [preset("baseline", **shared.given(flags, _LIMITS)), *map(preset, PRESETS)]
    dataset = load_dataset(sources.training_paths(), sources.folder("cache"), labelled=False)
    fitted = dataset.answer_limit(USUAL_MAX_ANSWER)  # what training takes for a max_answer that is not given
    limits = sorted({Limits(c.long_passages, c.max_context, c.max_question, c.max_answer or fitted) for c in configs})
    print(describe(dataset, sources.vectors(flags.vectors or "bundled"), limits, flags.list_unusable))
    if flags.figure:
        from qa.analysis.figures import length_histograms
        from qa.analysis.pages import png

        write_bytes(flags.figure, png(length_histograms(lengths(dataset))))
