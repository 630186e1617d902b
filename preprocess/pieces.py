"""A question and an excerpt of its passage, as the word pieces that the re-reader takes."""

from collections.abc import Sequence

import numpy as np

from .batching import Batch
from .tokens import Corpus
from .vectors import Vectors

POSITIONS = 512  # the most pieces that the encoder can read
_MOST_PIECES_A_WORD = 8


class PieceBatcher:
    """Builds the re-reader's input, for training and prediction alike:

    pieces [B, P]                             [CLS] question [SEP] excerpt [SEP], and 0 for padding
    segments [B, P]                           1 for the excerpt
    first_pieces [B, T]   last_pieces [B, T]  where each of T tokens is among the pieces; 0 if it is not re-read
    """

    def __init__(self, corpus: Corpus, vectors: Vectors) -> None:
        self._ids = corpus.ids
        self._pieces, self._counts = vectors.pieces([*corpus.words, "[CLS]", "[SEP]"])
        self._firsts = self._counts.cumsum() - self._counts
        self._opener, self._separator = [len(corpus.words)], [len(corpus.words) + 1]
        self.stems = self._pieces[self._firsts]  # words that open with the same piece are much the same word

    def __call__(
        self, questions: Sequence[np.ndarray], excerpts: Sequence[np.ndarray], places: Sequence[np.ndarray], width: int
    ) -> Batch:
        """`questions` and `excerpts` are tokens of the corpus, and `places` puts the excerpts' among `width` tokens."""
        laid_out = list(map(self._words, questions, excerpts, strict=True))
        pieces = np.zeros((len(questions), max(counts.sum() for _, counts in laid_out)), np.int32)
        segments = np.zeros_like(pieces)
        first_pieces, last_pieces = np.zeros((2, len(questions), width), np.int32)
        for row, (words, counts) in enumerate(laid_out):
            ends = counts.cumsum()
            starts, excerpt = ends - counts, slice(len(questions[row]) + 2, -1)
            pieces[row, : ends[-1]] = self._pieces[
                np.repeat(self._firsts[words] - starts, counts) + np.arange(ends[-1])
            ]
            segments[row, starts[excerpt.start] : ends[-1]] = 1
            first_pieces[row, places[row]], last_pieces[row, places[row]] = starts[excerpt], ends[excerpt] - 1
        return {"pieces": pieces, "segments": segments, "first_pieces": first_pieces, "last_pieces": last_pieces}

    def alone(self, question: np.ndarray, excerpt: np.ndarray) -> Batch:
        """A batch of one, whose tokens are just the excerpt's."""
        return self([question], [excerpt], [np.arange(len(excerpt))], len(excerpt))

    def size(self, question: np.ndarray, excerpt: np.ndarray) -> int:
        return int(self._words(question, excerpt)[1].sum())

    def _words(self, question: np.ndarray, excerpt: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The words in order, and how many of each one's pieces are read: fewer, if all would be too many."""
        words = np.concatenate(
            [self._opener, self._ids[question], self._separator, self._ids[excerpt], self._separator]
        )
        counts = np.minimum(self._counts[words], _MOST_PIECES_A_WORD)
        while counts.sum() > POSITIONS:
            counts = np.minimum(counts, counts.max() - 1)
        return words, counts


def blank_pieces() -> Batch:
    """A tiny batch, for building and tracing a model."""
    return dict.fromkeys(("pieces", "segments", "first_pieces", "last_pieces"), np.ones((1, 2), np.int32))


def padded_pieces(batch: Batch, multiple: int) -> Batch:
    extra = -batch["pieces"].shape[1] % multiple
    return batch | {name: np.pad(batch[name], [(0, 0), (0, extra)]) for name in ("pieces", "segments")}
