"""Train a preset, with any of its settings changed. The same command on the same run folder resumes.
Prints the best model's metrics. `bidaf presets` shows each preset's values."""

import json

from absl import flags as absl_flags
from absl.flags import FlagValues

from qa.commands import flags as shared
from qa.config import Config, Runtime
from qa.presets import PRESETS, fine_tuning, preset
from qa.process import tune_process


def define(flags: FlagValues) -> None:
    absl_flags.DEFINE_enum("preset", None, PRESETS, "The settings to start from; not needed with --init_from.", flags)
    absl_flags.DEFINE_string("run_dir", None, "The folder for the model, checkpoint and logs.", flags, required=True)
    shared.define_sources(flags)
    shared.define_settings(flags, Config)
    shared.define_settings(flags, Runtime)


def configuration(flags: FlagValues) -> Config:
    if not (flags.preset or flags.init_from):
        raise absl_flags.Error("Give --preset or --init_from.")
    changes = shared.given(flags, Config.__struct_fields__)
    return preset(flags.preset, **changes) if flags.preset else fine_tuning(flags.init_from, **changes)


def run(flags: FlagValues) -> None:
    config, runtime = configuration(flags), shared.runtime(flags)
    tune_process()
    from qa.training.loop import train

    if record := train(config, flags.run_dir, runtime=runtime, **shared.sources(flags)):
        print(json.dumps(record))
