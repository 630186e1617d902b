"""Holding examples out for validation."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from .files import text_hash
from .squad import Example

_LARGEST_VALIDATION_GROUP = 0.25
_ENOUGH_QUESTIONS = 200


def usual_share(questions: int) -> float:
    """5%, or more of a small file, which would otherwise leave too few questions to choose a model by."""
    return round(min(max(0.05, _ENOUGH_QUESTIONS / max(questions, 1)), 0.2), 3)


def validation_split(examples: Sequence[Example], share: float) -> np.ndarray:
    """Which examples to hold out: whole articles, or in a small file whole passages or questions.

    The choice depends on the text alone, so every seed and preset gets the same split.
    """
    levels: list[Callable[[Example], str]] = [lambda e: e.article, lambda e: e.context, lambda e: e.id]
    held_out = np.zeros(len(examples), bool)
    for level in levels:
        groups = defaultdict(list)
        for index, example in enumerate(examples):
            groups[level(example)].append(index)
        largest = max(1, len(examples) * _LARGEST_VALIDATION_GROUP)
        candidates = [group for group in groups.values() if len(group) <= largest]
        if sum(map(len, candidates)) < share * len(examples):
            continue
        missing = share * len(examples)
        for group in sorted(candidates, key=lambda group: text_hash(examples[group[0]].question)):
            if missing <= 0:
                break
            held_out[group] = True
            missing -= len(group)
        break
    return held_out
