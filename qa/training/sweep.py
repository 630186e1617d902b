"""A grid or random search. Each trial is an ordinary run in a process of its own, so none can sink the rest."""

import itertools
import json
import math
import random
import statistics
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from qa.config import Config
from qa.preprocess.errors import InputError

_MAX_TRIALS = 10_000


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
            command = [sys.executable, "-m", "qa", "train", *common, *flags, f"--run_dir={run_dir}"]
            finished = subprocess.run(command, stdout=subprocess.PIPE, check=False)
            if finished.returncode == 0:
                scores.append(json.loads(finished.stdout)["validation_f1"])
        outcomes.append(Outcome(settings, scores, len(seeds) - len(scores)))
    return sorted(outcomes, key=lambda outcome: (outcome.failures > 0, -outcome.mean))


def _range(name: str, values: str) -> tuple[float, float] | None:
    if ".." not in values or not isinstance(getattr(Config(), name), int | float):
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
    return str(round(value)) if isinstance(getattr(Config(), name), int) else f"{value:.3g}"
