"""A dataset's lengths, what clipping would lose, and how many of its words have vectors."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from qa.preprocess.dataset import Dataset
from qa.preprocess.vectors import UNKNOWN, Vectors


class Lengths(NamedTuple):
    """In tokens, one value a question. The last two cover the questions whose answer was found."""

    passage: np.ndarray
    question: np.ndarray
    answer_end: np.ndarray
    answer: np.ndarray

    def named(self) -> dict[str, np.ndarray]:
        return {name.replace("_", " "): values for name, values in self._asdict().items() if len(values)}


class Limits(NamedTuple):
    """The settings that decide how much of an example a model sees."""

    long_passages: str
    max_context: int
    max_question: int
    max_answer: int


def lengths(dataset: Dataset) -> Lengths:
    sizes = np.diff(dataset.corpus.bounds)
    first, last = dataset.spans[dataset.spans[:, 0] >= 0].T
    return Lengths(sizes[dataset.passage_of], sizes[: len(dataset.examples)], last + 1, last - first + 1)


def describe(dataset: Dataset, vectors: Vectors, limits: Sequence[Limits], most_listed: int) -> str:
    sizes = lengths(dataset)
    lines = [f"{len(dataset.examples):,} questions on {len(np.unique(dataset.passage_of)):,} passages"]
    if impossible := sum(example.impossible for example in dataset.examples):
        lines.append(f"{impossible:,} questions have no answer in their passage")
    if impossible or any(example.answers for example in dataset.examples):
        lines += _unusable_lines(dataset, most_listed)
    lines += ["", f"{'tokens':<12}{'mean':>8}{'median':>8}{'90%':>8}{'99%':>8}{'max':>8}"]
    for name, values in sizes.named().items():
        quantiles = np.percentile(values, [50, 90, 99, 100], method="inverted_cdf")
        lines.append(f"{name:<12}{values.mean():>8.1f}" + "".join(f"{value:>8}" for value in quantiles))
    lines += ["", *_limit_lines(sizes, limits)]
    known = vectors.lookup(dataset.corpus.words)[1] != UNKNOWN
    by_token, by_word = known[dataset.corpus.ids].mean(), known[1:].mean()
    lines += ["", f"Vectors cover {by_token:.1%} of tokens and {by_word:.1%} of distinct words"]
    return "\n".join(lines)


def _unusable_lines(dataset: Dataset, most_listed: int) -> list[str]:
    unusable = dataset.unusable
    lines = [f"{dataset.repaired:,} answer offsets repaired, {len(unusable):,} examples unusable"]
    lines += [f"  {dataset.examples[index].id!r}: {unusable[index]}" for index in islice(unusable, most_listed)]
    unlisted = Counter(islice(unusable.values(), most_listed, None))
    return lines + [f"  and {count:,} more where {reason}" for reason, count in unlisted.items()]


def _limit_lines(sizes: Lengths, limits: Sequence[Limits]) -> list[str]:
    rows = [[*Limits._fields, "passages over", "questions over", "answers over", "answers lost"]]
    for limit in limits:
        # A window can be put round any answer that fits in it. Clipping keeps only the passage's beginning.
        needed = sizes.answer if limit.long_passages == "window" else sizes.answer_end
        beyond = (
            sizes.passage > limit.max_context,
            sizes.question > limit.max_question,
            sizes.answer > limit.max_answer,
            needed > limit.max_context,
        )
        rows.append([*map(str, limit), *(f"{questions.sum():,}" for questions in beyond)])
    lines = ["  ".join(cell.rjust(len(title)) for cell, title in zip(row, rows[0], strict=True)) for row in rows]
    return [*lines, "Training leaves out the lost answers. An answer over max_answer cannot be predicted whole."]
