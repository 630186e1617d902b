"""Write a self-contained folder to upload to CodaLab, and print its size."""

from pathlib import Path

from absl import flags as absl_flags
from absl.flags import FlagValues

from qa.commands import flags as shared


def define(flags: FlagValues) -> None:
    shared.define_models(flags)
    absl_flags.DEFINE_string("out", None, "The folder to write.", flags, required=True)


def run(flags: FlagValues) -> None:
    from qa.submission import write_bundle

    print(f"{flags.out}: {write_bundle(flags.model, Path(flags.out).resolve()) / 1e6:.1f} MB")
