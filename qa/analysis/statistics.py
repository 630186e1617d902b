"""A dataset's lengths, what clipping would lose, and how many of its words have vectors."""

from collections.abc import Sequence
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


def lengths(dataset: Dataset) -> Lengths:
    sizes = np.diff(dataset.corpus.bounds)
    first, last = dataset.spans[dataset.spans[:, 0] >= 0].T
    return Lengths(sizes[dataset.passage_of], sizes[: len(dataset.examples)], last + 1, last - first + 1)


def describe(dataset: Dataset, vectors: Vectors, limits: Sequence[tuple[int, int]]) -> str:
    sizes = lengths(dataset)
    lines = [f"{len(dataset.examples):,} questions on {len(np.unique(dataset.passage_of)):,} passages"]
    if len(sizes.answer):
        lines.append(f"{dataset.repaired:,} answer offsets repaired, {len(dataset.unusable):,} examples unusable")
        lines += [f"  {dataset.examples[index].id!r}: {reason}" for index, reason in dataset.unusable.items()]
    lines += ["", f"{'tokens':<12}{'mean':>8}{'median':>8}{'90%':>8}{'99%':>8}{'max':>8}"]
    for name, values in sizes.named().items():
        quantiles = np.percentile(values, [50, 90, 99, 100], method="inverted_cdf")
        lines.append(f"{name:<12}{values.mean():>8.1f}" + "".join(f"{value:>8}" for value in quantiles))
    lines += ["", f"{'limits':<12}{'passages cut':>14}{'questions cut':>15}{'answers lost':>14}"]
    for context, question in limits:
        cut = (sizes.passage > context).sum(), (sizes.question > question).sum(), (sizes.answer_end > context).sum()
        lines.append(f"{f'{context}/{question}':<12}{cut[0]:>14,}{cut[1]:>15,}{cut[2]:>14,}")
    known = vectors.lookup(dataset.corpus.words)[1] != UNKNOWN
    by_token, by_word = known[dataset.corpus.ids].mean(), known[1:].mean()
    lines += ["", f"Vectors cover {by_token:.1%} of tokens and {by_word:.1%} of distinct words"]
    return "\n".join(lines)
