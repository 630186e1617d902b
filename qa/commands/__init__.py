"""The command line: flags in, a library call, printing out.

A command is a module with `define(flags)` and `run(flags, *arguments)`. Its docstring is its help.
It imports TensorFlow only inside `run`, so that help is quick.
"""

import importlib
import io
import os
import sys
from collections.abc import Sequence

from absl import flags as absl_flags

import qa
from qa.preprocess.errors import InputError

# For each command, its positional arguments and its line in the overview.
COMMANDS = {
    "train": ("", "Train a model, or resume a run"),
    "predict": ("INPUT OUTPUT", "Answer every question in a dataset"),
    "evaluate": ("DATASET PREDICTIONS", "Score predictions as the SQuAD leaderboard does"),
    "ask": ("[PATH...]", "Answer questions from your own documents"),
    "presets": ("", "List the presets"),
    "stats": ("DATASET", "Describe a dataset"),
    "explain": ("", "Show how a model read one question"),
    "report": ("RUN...", "Compare runs"),
    "sweep": ("", "Search over settings and seeds"),
    "bundle": ("", "Write a CodaLab submission"),
}
# A setting's last value wins, so that it can be overridden. For these, that would drop an input in silence.
INPUT_FILE_FLAGS = ("train_file", "validation_file", "dev_file", "init_from", "vectors")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run `COMMAND [FLAGS] [ARGUMENTS]` and return the exit status."""
    name, *rest = (sys.argv[1:] if arguments is None else arguments) or [""]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a passage may hold more than the terminal's encoding
    try:
        status = _run(name, rest) if name in COMMANDS else _overview(name)
        print(end="", flush=True)  # so that a closed pipe is met here, and not as Python exits
        return status
    except absl_flags.Error as error:
        print(f"{error}\nSee: bidaf {name} --help", file=sys.stderr)
        return 2
    except InputError as error:
        print(error, file=sys.stderr)
    except BrokenPipeError:  # its reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more
        return 141  # as for SIGPIPE
    except OSError as error:
        print(f"{error.filename}: {error.strerror}" if error.filename else error, file=sys.stderr)
    except MemoryError:
        print(f"bidaf {name} ran out of memory. Give it a smaller input or batch, or more memory.", file=sys.stderr)
    except KeyboardInterrupt as interruption:
        print(str(interruption) or "Interrupted.", file=sys.stderr)
        return 128 + getattr(interruption, "number", 2)
    return 1


def _overview(name: str) -> int:
    if name == "--version":
        print(f"bidaf {qa.__version__}")
        return 0
    asked = name in ("--help", "-h", "help")
    lines = [f"  {command:<10}{summary}" for command, (_, summary) in COMMANDS.items()]
    usage = "Usage: bidaf COMMAND [--help], or bidaf --version"
    print(usage, "", *lines, sep="\n", file=sys.stdout if asked else sys.stderr)
    return 0 if asked else 2


def _run(name: str, words: list[str]) -> int:
    command, expected = importlib.import_module(f"qa.commands.{name}"), COMMANDS[name][0]
    flags = absl_flags.FlagValues()
    command.define(flags)
    if {"--help", "-h", "--helpfull"} & set(words):
        print(f"Usage: bidaf {name} [FLAGS] {expected}\n\n{command.__doc__}\n")
        for flag in flags:
            default = f" Default: {flags[flag].default_as_str}" if flags[flag].default else ""
            print(absl_flags.text_wrap(f"--{flag:<19} {flags[flag].help}{default}", 110, " " * 22, ""))
        return 0
    _, *positional = flags([name, *words])
    _refuse_repeated_inputs(flags, words)
    required = sum(not argument.startswith("[") for argument in expected.split())
    if len(positional) < required or (len(positional) > required and "..." not in expected):
        raise absl_flags.Error(f"Expected {expected or 'only flags'}, but got: {' '.join(positional) or 'nothing'}")
    command.run(flags, *positional)
    return 0


def _refuse_repeated_inputs(flags: absl_flags.FlagValues, words: list[str]) -> None:
    """Only the command line's own words count, so that it can still override a flag file."""
    values: dict[str, str] = {}
    remaining = iter(words)
    for word in remaining:
        if word == "--":
            return
        name, equals, value = word.lstrip("-").partition("=")
        if not word.startswith("-") or name not in flags or flags[name].boolean:
            continue
        value = value if equals else next(remaining, "")
        single = name in INPUT_FILE_FLAGS and not isinstance(flags[name], absl_flags.MultiFlag)
        if single and values.setdefault(name, value) != value:
            raise absl_flags.Error(f"--{name} is given twice, with different values, but it takes only one.")
