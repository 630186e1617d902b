"""Describe a dataset: its lengths, what each clipping limit would lose, and its vector coverage."""

from absl import flags as absl_flags
from absl.flags import FlagValues

from qa.commands import flags as shared
from qa.commands.outputs import check_analysis_output
from qa.config import Config, changed
from qa.preprocess.files import write_bytes
from qa.presets import PRESETS


def define(flags: FlagValues) -> None:
    shared.define_settings(flags, Config, ("vectors", "max_context", "max_question"))
    absl_flags.DEFINE_string("figure", None, "Also draw the distributions, in this PNG file.", flags)
    shared.define_sources(flags, ("data_dir", "cache_dir"))


def run(flags: FlagValues, path: str) -> None:
    from qa.analysis.statistics import describe, lengths
    from qa.preprocess.dataset import load_dataset
    from qa.preprocess.sources import Sources

    if flags.figure:
        check_analysis_output(flags.figure)
    sources, own = Sources(**shared.sources(flags)), shared.given(flags, ("max_context", "max_question"))
    configs = [changed(Config(), **own), *(preset.config for preset in PRESETS.values())]
    limits = sorted({(config.max_context, config.max_question) for config in configs})
    dataset = load_dataset(path, sources.folder("cache"), labelled=False)
    print(describe(dataset, sources.vectors(flags.vectors or "bundled"), limits))
    if flags.figure:
        from qa.analysis.figures import length_histograms
        from qa.analysis.pages import png

        write_bytes(flags.figure, png(length_histograms(lengths(dataset))))
