"""Search over settings and seeds, and rank the trials by validation F1. The same command resumes.
Any flag of `train` applies to every trial."""

from pathlib import Path

from absl import flags as absl_flags
from absl.flags import FlagValues

from qa.commands import INPUT_FILE_FLAGS, train
from qa.preprocess.errors import InputError
from qa.preprocess.files import STANDARD_STREAM, as_paths
from qa.training.sweep import choose_trials, sweep

_OWN_FLAGS = ("run_dir", "vary", "trials", "seeds")


def define(flags: FlagValues) -> None:
    absl_flags.DEFINE_multi_string(
        "vary",
        [],
        "SETTING=A,B,C or, with --trials, SETTING=LOW..HIGH (log-uniform unless LOW is 0). Join filter widths with +.",
        flags,
    )
    absl_flags.DEFINE_integer("trials", 0, "Try this many random points, not the whole grid.", 0, None, flags)
    absl_flags.DEFINE_list("seeds", None, "The seeds to run at each point.", flags)
    train.define(flags)


def run(flags: FlagValues) -> None:
    config = train.configuration(flags)
    axes = {name: values for name, _, values in (axis.partition("=") for axis in flags.vary)}
    if len(axes) < len(flags.vary) or not all(axes.values()):
        raise absl_flags.Error("Each --vary is SETTING=VALUES, for a different setting.")
    if not all(seed.isdecimal() for seed in flags.seeds or []):
        raise absl_flags.Error("--seeds is a list of whole numbers.")
    seeds = list(dict.fromkeys(map(int, flags.seeds or [config.seed])))
    _refuse_pipes(flags)
    common = [word for name in flags if name not in (*_OWN_FLAGS, *axes) for word in _words(flags[name])]
    outcomes = sweep(choose_trials(axes, flags.trials), seeds, common, Path(flags.run_dir))
    print("validation F1   s.d.  seeds  settings")
    for outcome in outcomes:
        mean = f"{outcome.mean:.2f}" if outcome.scores else "failed"
        spread = "-" if outcome.spread is None else f"{outcome.spread:.2f}"
        settings = " ".join(f"--{name}={value}" for name, value in outcome.settings.items())
        print(f"{mean:>13}  {spread:>5}  {f'{len(outcome.scores)}/{len(seeds)}':>5}  {settings}")
    if not any(outcome.scores for outcome in outcomes):
        raise InputError("Every trial failed")


def _words(flag: absl_flags.Flag) -> list[str]:
    """The arguments that give a trial this flag's value."""
    if flag.value is None:
        return []
    if isinstance(flag, absl_flags.MultiFlag):
        return [f"--{flag.name}={value}" for value in flag.value]
    return [flag.serialize()]


def _refuse_pipes(flags: FlagValues) -> None:
    for name in filter(flags.__contains__, INPUT_FILE_FLAGS):
        for path in as_paths(flags[name].value or []):
            if path == STANDARD_STREAM or Path(path).is_fifo():
                raise InputError(f"--{name}={path} can be read only once, but every trial reads it. Save it as a file.")
