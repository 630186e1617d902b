"""List the presets, each with the settings in which it differs from `baseline`."""

from absl import flags as absl_flags
from absl.flags import FlagValues
from msgspec.structs import asdict

from qa.config import Config
from qa.presets import PRESETS


def define(flags: FlagValues) -> None:
    """There are no flags."""


def run(flags: FlagValues) -> None:
    defaults = asdict(Config())
    for name, (summary, config) in PRESETS.items():
        settings = asdict(config)
        shown = {key: value for key, value in settings.items() if value != defaults[key]} or settings
        shown = {key: value for key, value in shown.items() if value is not None}
        words = (f"--{k}={','.join(map(str, v)) if isinstance(v, tuple) else v}" for k, v in shown.items())
        print(f"{name}: {summary}\n{absl_flags.text_wrap(' '.join(words), 110, '    ')}\n")
