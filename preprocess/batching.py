"""Windows to padded arrays, in batches of similar length."""

from typing import NamedTuple

import numpy as np

from .features import WordFeatures, spellings
from .tokens import Corpus
from .vectors import Vectors

Batch = dict[str, np.ndarray]

_BUCKET_TOKENS = 4
_QUESTION_BUCKET_TOKENS = 4
_FEWEST_BATCH_TOKENS = 200  # less work does not pay for a thread


class Padding(NamedTuple):
    """The multiples to which each axis is padded."""

    rows: int = 1
    context: int = 1
    question: int = 1
    words: int = 1


class Batcher:
    """Builds the model's input, for training and prediction alike.

    A batch holds each distinct word once, so that work on single words is done once:

        vectors [U, E]   categories [U, 3]   characters [U, 16]     row 0 is padding
        context [B, T]   question [B, J]                            rows of the above
        context_features [B, T, F]   question_features [B, J, F]
        start [B]   end [B]   weight [B]                            filler rows weigh 0
    """

    def __init__(self, corpus: Corpus, vectors: Vectors, *, features: bool = False, characters: bool = False) -> None:
        self._ids = corpus.ids
        table, ranks = vectors.lookup(corpus.words)
        table[0] = 0
        self._by_word = {"vectors": table}
        self._features = WordFeatures(corpus.words, ranks) if features else None
        if self._features:
            self._by_word["categories"] = self._features.categories
        if characters:
            self._by_word["characters"] = spellings(corpus.words).astype(np.int32)

    def __call__(self, windows: np.ndarray, padding: Padding) -> Batch:
        real = len(windows)
        # Filler rows repeat real ones: cuDNN refuses a row that is all padding.
        windows = windows[np.arange(_round_up(real, padding.rows)) % real]
        context = self._padded(windows["first"], windows["length"], padding.context)
        question = self._padded(windows["question_first"], windows["question_length"], padding.question)
        words, rows = np.unique(np.concatenate([[0], context.ravel(), question.ravel()]), return_inverse=True)
        words = np.concatenate([words, np.zeros(-len(words) % padding.words, words.dtype)])
        rows = rows[1:].astype(np.int32)
        batch: Batch = {name: values[words] for name, values in self._by_word.items()}
        batch |= {
            "context": rows[: context.size].reshape(context.shape),
            "question": rows[context.size :].reshape(question.shape),
            "start": windows["start"].astype(np.int32),
            "end": windows["end"].astype(np.int32),
            "weight": (np.arange(len(windows)) < real).astype(np.float32),
        }
        if self._features:
            batch["context_features"], batch["question_features"] = self._features.matches(context, question)
        return batch

    def _padded(self, firsts: np.ndarray, lengths: np.ndarray, multiple: int) -> np.ndarray:
        steps = np.arange(_round_up(int(lengths.max()), multiple))
        return self._ids.take(firsts[:, None] + steps, mode="clip") * (steps < lengths[:, None])


def shuffled_batches(windows: np.ndarray, size: int, random: np.random.Generator) -> list[np.ndarray]:
    """Every window once, in batches drawn from length buckets, in random order."""
    shuffled = windows[random.permutation(len(windows))]
    bucket = (shuffled["length"] + random.integers(_BUCKET_TOKENS)) // _BUCKET_TOKENS
    # Up one bucket and down the next, so that a batch that spans two has similar questions too.
    question = shuffled["question_length"] // _QUESTION_BUCKET_TOKENS * (1 - 2 * (bucket % 2))
    ordered = shuffled[np.lexsort((question, bucket))]
    return [ordered[first : first + size] for first in size * random.permutation(-(-len(ordered) // size))]


def sorted_batches(windows: np.ndarray, tokens: int, threads: int) -> list[np.ndarray]:
    """Indices of windows, longest first, in batches of at most `tokens` padded tokens that threads can share evenly."""
    order = np.lexsort((windows["question_length"], -(windows["length"] // _BUCKET_TOKENS)))
    lengths = windows["length"][order] + _BUCKET_TOKENS
    before = np.concatenate([[0], lengths.cumsum()])
    total = int(before[-1])
    wanted = min(_round_up(-(-total // tokens), threads), total // _FEWEST_BATCH_TOKENS)
    batches: list[np.ndarray] = []
    first = 0
    while first < len(order):
        share = (total - before[first]) / max(1, wanted - len(batches))
        size = max(1, min(before.searchsorted(before[first] + share) - first, tokens // lengths[first]))
        batches.append(order[first : first + size])
        first += size
    return batches


def _round_up(size: int, multiple: int) -> int:
    return size + -size % multiple
