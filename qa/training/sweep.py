"""A grid or random search. Each trial is an ordinary run in a process of its own, so none can sink the rest."""

import itertools
import math
import os
import random
import signal
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import qa
from qa.config import Config, setting_type
from qa.history import best_record, read_history
from qa.preprocess.errors import InputError
from qa.training.interruption import Interrupted

_MAX_TRIALS = 10_000
_ECHO_SECONDS = 1.0  # `timeout` and some shells send one signal twice


class Outcome(NamedTuple):
    settings: dict[str, str]
    scores: list[float]  # validation F1 of each seed that finished
    failures: int

    @property
    def mean(self) -> float:
        return statistics.fmean(self.scores) if self.scores else -math.inf

    @property
    def spread(self) -> float | None:
        return statistics.stdev(self.scores) if len(self.scores) > 1 else None


def choose_trials(axes: Mapping[str, str], count: int) -> list[dict[str, str]]:
    """The whole grid or, given a count, that many random points. An axis is `a,b,c` or `low..high`."""
    for name, values in axes.items():
        if name not in Config.__struct_fields__ or name == "seed":
            raise InputError(f"Cannot vary {name!r}: it is not a setting (seeds have a flag of their own)")
        if _range(name, values) and not count:
            raise InputError(f"{name}={values} is a range, which needs a number of trials")
    if (count or math.prod(values.count(",") + 1 for values in axes.values())) > _MAX_TRIALS:
        raise InputError(f"The search has more than the limit of {_MAX_TRIALS:,} trials")
    if not count:
        grid = itertools.product(*(values.split(",") for values in axes.values()))
        return [dict(zip(axes, point, strict=True)) for point in grid]
    chance = random.Random(0)  # the same points on resuming, and the same first ones in a longer search
    points = (tuple(_draw(name, values, chance) for name, values in axes.items()) for _ in range(20 * count))
    return [dict(zip(axes, point, strict=True)) for point in list(dict.fromkeys(points))[:count]]


def sweep(trials: Sequence[dict[str, str]], seeds: Sequence[int], common: Sequence[str], folder: Path) -> list[Outcome]:
    """Run or resume every trial with the `common` flags, and rank them on validation."""
    outcomes = []
    for settings in trials:
        scores = []
        for seed in seeds:
            chosen = settings | {"seed": str(seed)}
            run_dir = folder / ",".join(f"{name}={quote(value, '+')}" for name, value in chosen.items())
            flags = [f"--{n}={v.replace('+', ',') if n == 'filter_widths' else v}" for n, v in chosen.items()]
            print(f"Trial {run_dir.name}", file=sys.stderr)
            # With -P, a user's own qa.py in the working folder is not taken for this package.
            if run_trial([sys.executable, "-P", "-m", "qa", "train", *common, *flags, f"--run_dir={run_dir}"]):
                scores.append(best_record(read_history(run_dir))["validation_f1"])
        outcomes.append(Outcome(settings, scores, len(seeds) - len(scores)))
    return sorted(outcomes, key=lambda outcome: (outcome.failures > 0, -outcome.mean))


def run_trial(command: Sequence[str]) -> bool:
    """Whether the trial succeeded. A signal is passed on to it, and stops the sweep once the trial has stopped."""
    search_path = filter(None, [str(Path(qa.__file__).parent.parent), os.environ.get("PYTHONPATH")])
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(search_path)}
    received: list[tuple[int, float]] = []
    trial = None

    def pass_on(number: int, _: object) -> None:
        if received and time.monotonic() - received[-1][1] < _ECHO_SECONDS:
            return
        received.append((number, time.monotonic()))
        if trial:
            trial.send_signal(signal.SIGINT if number == signal.SIGINT else signal.SIGTERM)

    stops = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
    handled = [number for number in stops if signal.getsignal(number) not in (signal.SIG_IGN, None)]  # as under nohup
    in_main_thread = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, pass_on) for number in handled if in_main_thread}
    try:
        # In a session of its own, the trial gets Ctrl-C only from here. A second copy would skip its checkpoint.
        trial = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, env=environment, start_new_session=True
        )
        if received:
            trial.terminate()
        trial.wait()
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    if received:
        raise Interrupted("The sweep is stopped. The same command resumes.", received[0][0])
    return trial.returncode == 0


def _range(name: str, values: str) -> tuple[float, float] | None:
    if ".." not in values or setting_type(name) not in (int, float):
        return None
    try:
        low, high = sorted(map(float, values.split("..")))
    except ValueError:
        raise InputError(f"{name}={values} is not a range of two numbers") from None
    return low, high


def _draw(name: str, values: str, chance: random.Random) -> str:
    bounds = _range(name, values)
    if not bounds:
        return chance.choice(values.split(","))
    value = math.exp(chance.uniform(*map(math.log, bounds))) if bounds[0] > 0 else chance.uniform(*bounds)
    return str(round(value)) if setting_type(name) is int else f"{value:.3g}"
