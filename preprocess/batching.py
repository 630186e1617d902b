"""Windows to padded arrays, in batches of similar length."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from .features import CATEGORY_SIZES, MATCH_FEATURES, WordFeatures, spellings
from .tokens import Corpus
from .vectors import Vectors

Batch = dict[str, np.ndarray]
SEQUENCES = "context", "question", "pieces", "segments", "first_pieces", "last_pieces"  # of any length

_BUCKET_TOKENS = 4
_QUESTION_BUCKET_TOKENS = 4
_FEWEST_BATCH_TOKENS = 200  # less work does not pay for a thread


class Padding(NamedTuple):
    """The multiples to which each axis is padded."""

    rows: int = 1
    context: int = 1
    question: int = 1
    words: int = 1


class Needs(Protocol):
    """The settings that decide what a batch holds."""

    @property
    def word_features(self) -> bool: ...

    @property
    def character_filters(self) -> int: ...


class Batcher:
    """Builds the model's input, for training and prediction alike.

    A batch holds each distinct word once, so that work on single words is done once:

        vectors [U, E]   categories [U, 3]   characters [U, 16]     row 0 is padding
        context [B, T]   question [B, J]                            rows of the above
        context_features [B, T, F]   question_features [B, J, F]
        weight [B]                                                  filler rows weigh 0
    """

    def __init__(self, corpus: Corpus, vectors: Vectors, needs: Needs) -> None:
        self._ids = corpus.ids
        table, ranks = vectors.lookup(corpus.words)
        table[0] = 0
        self._by_word = {"vectors": table}
        self._features = WordFeatures(corpus.words, ranks) if needs.word_features else None
        if self._features:
            self._by_word["categories"] = self._features.categories
        if needs.character_filters:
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
            "weight": (np.arange(len(windows)) < real).astype(np.float32),
        }
        if self._features:
            batch["context_features"], batch["question_features"] = self._features.matches(context, question)
        return batch

    def _padded(self, firsts: np.ndarray, lengths: np.ndarray, multiple: int) -> np.ndarray:
        steps = np.arange(_round_up(int(lengths.max()), multiple))
        return self._ids.take(firsts[:, None] + steps, mode="clip") * (steps < lengths[:, None])


def answer_spans(windows: np.ndarray, rows: int) -> np.ndarray:
    """[rows, 2]: the first and last token of each row's answer, or -1 for no answer. Filler rows repeat."""
    return np.stack([windows["start"], windows["end"]], 1).astype(np.int32)[np.arange(rows) % len(windows)]


def blank_batch(vector_width: int, needs: Needs) -> Batch:
    """A tiny batch, for building and tracing a model."""
    token = np.ones((1, 2), np.int32)
    batch = {"vectors": np.zeros((2, vector_width), np.float32), "context": token, "question": token}
    if needs.word_features:
        batch["categories"] = np.zeros((2, len(CATEGORY_SIZES)), np.int32)
        batch["context_features"] = batch["question_features"] = np.zeros((1, 2, MATCH_FEATURES), np.float32)
    if needs.character_filters:
        batch["characters"] = spellings(["", ""]).astype(np.int32)
    return batch | {"weight": np.ones(1, np.float32)}


def shuffled_batches(
    windows: np.ndarray, size: int, random: np.random.Generator, pieces: np.ndarray | None = None
) -> list[np.ndarray]:
    """Every window once, in batches drawn from length buckets, in random order.

    `pieces` holds the lengths of their excerpts, if those are re-read, which then matter most.
    """
    lengths = (windows["length"], windows["question_length"]) if pieces is None else (pieces, windows["length"] // 8)
    order = random.permutation(len(windows))
    bucket = (lengths[0][order] + random.integers(_BUCKET_TOKENS)) // _BUCKET_TOKENS
    # Up one bucket and down the next, so that a batch that spans two is alike in its other length too.
    other = lengths[1][order] // _QUESTION_BUCKET_TOKENS * (1 - 2 * (bucket % 2))
    ordered = windows[order[np.lexsort((other, bucket))]]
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


def same_shape_batches(windows: np.ndarray, tokens: int, threads: int, padding: Padding) -> list[np.ndarray]:
    """Indices of windows, longest first, in batches whose windows are each padded just as they would be alone.

    Sums then run in the same order whatever else is in the batch, so that they round the same.
    """
    lengths = _round_up(windows["length"], padding.context)
    questions = _round_up(windows["question_length"], padding.question)
    order = np.lexsort((windows["first"], -windows["length"], questions, -lengths))  # a passage's questions together
    changes = np.flatnonzero((np.diff(lengths[order]) != 0) | (np.diff(questions[order]) != 0)) + 1
    tokens = min(tokens, max(_FEWEST_BATCH_TOKENS, -(-int(lengths.sum()) // threads)))
    return [
        batch
        for group in np.split(order, changes)
        for batch in np.array_split(group, min(len(group), -(-len(group) * lengths[group[0]] // tokens)))
    ]


def _round_up(size: Any, multiple: int) -> Any:
    return size + -size % multiple
