"""Cheap clues beyond word vectors: how a word is spelt, and how passage and question overlap."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count

import numpy as np

from .files import text_hash
from .vectors import UNKNOWN

_SHAPES = re.compile(
    r"([a-z]+)|([A-Z])|([A-Z]+)|([A-Z][a-z]+)|([A-Z]\D*)|((?:1\d|20)\d\d)|(\d\d?)|(\d+)|(\d[\d.,:]+)|(\d.*)|(\w+)|(.*)"
)
_INFLECTION = re.compile(r"(?<=...)(?:ies|ied|ing|ed|es|ly|[esy])$")
_STEM_LETTERS = 6
_SUFFIX_BUCKETS = 1024
_COMMON_WORDS = 1000
_RAREST_RANK = 30_000

CATEGORY_SIZES = (_SHAPES.groups + 1, _SUFFIX_BUCKETS, _COMMON_WORDS + 1)  # shape, suffix, common word
MATCH_FEATURES = 10
CHARACTERS = 256
WORD_BYTES = 16


def spellings(words: Sequence[str]) -> np.ndarray:
    """[words, WORD_BYTES]: each word's first UTF-8 bytes, padded with zeros."""
    encoded = np.array([word.encode(errors="replace") for word in words], f"S{WORD_BYTES}")
    return encoded.view(np.uint8).reshape(len(words), WORD_BYTES)


class WordFeatures:
    """Features of a corpus's words. They depend on no training vocabulary, so new words need no new weights."""

    def __init__(self, words: Sequence[str], ranks: np.ndarray) -> None:
        ranks = np.where(ranks == UNKNOWN, _RAREST_RANK, np.minimum(ranks, _RAREST_RANK))
        lowered, stems, shapes, suffixes = zip(*map(_spelling, words), strict=True)
        self.categories = np.array([shapes, suffixes, np.minimum(ranks, _COMMON_WORDS)], np.int32).T
        self._rarity = (np.log1p(ranks / 30) / np.log1p(_RAREST_RANK / 30)).astype(np.float32)
        self._lower = _number(lowered)
        self._stem = _number(stems)
        self._stop = np.array([word in (".", "!", "?", "。") for word in words])
        self._initial = np.array([len(word) == 1 and word.isupper() for word in words])

    def matches(self, context: np.ndarray, question: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[B, T, MATCH_FEATURES] and [B, J, MATCH_FEATURES], from word ids padded with 0."""
        rows = np.arange(len(context))[:, None]
        real = (context > 0)[:, None, :] & (question > 0)[:, :, None]  # B, J, T
        exact, lower, stem = (
            real & (passage[:, None, :] == asked[:, :, None])
            for passage, asked in [
                (context, question),
                (self._lower[context], self._lower[question]),
                (self._stem[context], self._stem[question]),
            ]
        )
        bigram = np.zeros_like(stem)
        bigram[:, 1:, 1:] = stem[:, 1:, 1:] & stem[:, :-1, :-1]
        bigram[:, :-1, :-1] |= bigram[:, 1:, 1:]

        # A question word points to a sentence if it is rare in the language and in the passage.
        occurrences = stem.sum(2, dtype=np.float32)  # B, J
        weight = self._rarity[question] * (question > 0)
        weight /= weight.sum(1, keepdims=True) + 1e-6
        sentence = self._sentences(context)  # B, T
        holds = np.zeros((len(context), sentence.max() + 2, question.shape[1]), np.float32)  # B, S, J
        row, word, token = np.nonzero(stem)
        holds[row, sentence[row, token], word] = 1
        share = (holds * weight[:, None, :]).sum(2)  # B, S
        pointed = (holds * (weight / np.maximum(occurrences, 1))[:, None, :]).sum(2)

        _, inverse, counts = np.unique(rows * len(self._stem) + self._stem[context], False, True, True)
        flags = (exact, lower, stem, bigram)
        context_features = [
            *(flag.any(1) for flag in flags),
            self._rarity[context],
            1 / counts[inverse].reshape(context.shape),
            2 * share[rows, sentence],
            2 * share[rows, sentence - 1],  # the sentence before, for pronouns; the last slot is empty
            (pointed / (pointed.max(1, keepdims=True) + 1e-6))[rows, sentence],
            self._rarity[context] * stem.any(1),
        ]
        question_features = [
            *(flag.any(2) for flag in flags),
            self._rarity[question],
            (occurrences > 0) / np.maximum(occurrences, 1),
            holds[rows[:, 0], share.argmax(1)],
            np.broadcast_to(np.arange(question.shape[1]) == 0, question.shape),
            np.broadcast_to(share.max(1, keepdims=True), question.shape),
            self._rarity[question] * (occurrences > 0),
        ]
        return np.stack(context_features, 2, dtype=np.float32), np.stack(question_features, 2, dtype=np.float32)

    def _sentences(self, context: np.ndarray) -> np.ndarray:
        last = self._stop[context]
        last[:, 1:] &= ~self._initial[context[:, :-1]]
        return last.cumsum(1) - last


@functools.lru_cache(1 << 15)  # most of a lone question's words were in earlier ones
def _spelling(word: str) -> tuple[str, str, int | None, int]:
    """A word's lower case, stem, shape and suffix."""
    lower, shape = word.lower(), _SHAPES.fullmatch(word)
    stem = _INFLECTION.sub("", lower)[:_STEM_LETTERS]
    return lower, stem, shape.lastindex if shape else 0, text_hash(lower[-3:]) % _SUFFIX_BUCKETS


def _number(keys: Iterable[str]) -> np.ndarray:
    numbers: dict[str, int] = defaultdict(count().__next__)
    return np.array([numbers[key] for key in keys], np.int32)
