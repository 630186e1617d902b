"""The sentences that the re-reader trains on.

The skimmer knows its training questions too well to make realistic mistakes on them. So an excerpt is the answer's
sentence and the others that share most with the question, which are the ones that mislead.
"""

import numpy as np

from qa.config import Config
from qa.preprocess.batching import Batch, Batcher, Padding
from qa.preprocess.pieces import PieceBatcher, padded_pieces
from qa.preprocess.sentences import best_sentences, sentence_edges, sentence_openings
from qa.preprocess.tokens import Corpus
from qa.preprocess.vectors import Vectors

EXCERPT_TOKENS = 28, 92  # each excerpt draws its length from this range
_NOISE, _PRECEDING_BONUS = 0.3, 0.2  # the sentence before the answer's often says who "she" is
_FIRST_RARE_PIECE = 2200  # the vocabulary lists punctuation and the commonest words before this


class ExcerptBatcher(Batcher):
    """A batch for both networks: whole windows for the skimmer, and their excerpts for the re-reader."""

    def __init__(self, corpus: Corpus, vectors: Vectors, config: Config) -> None:
        super().__init__(corpus, vectors, config)
        self._pieces, self._openings = PieceBatcher(corpus, vectors), sentence_openings(corpus)

    def __call__(self, windows: np.ndarray, padding: Padding) -> Batch:
        batch = super().__call__(windows, padding)
        rows, width = batch["context"].shape
        questions, excerpts, places = zip(*map(self._excerpt, windows[np.arange(rows) % len(windows)]), strict=True)
        return batch | padded_pieces(self._pieces(questions, excerpts, places, width), padding.context)

    def sizes(self, windows: np.ndarray) -> np.ndarray:
        """How many pieces the re-reader will read of each window."""
        return np.array([self._pieces.size(*self._excerpt(window)[:2]) for window in windows])

    def _excerpt(self, window: np.void) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The question's tokens, the excerpt's tokens, and the excerpt's places in the window."""
        _, question_first, question_length, first, length, _, start, end, seed = window.tolist()
        random, edges = np.random.default_rng(seed), sentence_edges(self._openings, first, length)
        question = np.arange(question_first, question_first + question_length)
        asked, passage = (self._pieces.stems[ids] for ids in (self._ids[question], self._ids[first : first + length]))
        holds = np.logical_or.reduceat(passage[:, None] == asked, edges[:-1])  # sentences, question tokens
        weights = np.where(asked < _FIRST_RARE_PIECE, 0.2, 1.0)
        scores = holds @ (weights / np.sqrt(np.maximum(holds.sum(0), 1))) / weights.sum()
        scores += _NOISE * random.random(len(scores))
        needed = (
            np.flatnonzero((edges[:-1] <= end) & (edges[1:] > start)) if start >= 0 else scores.argmax(keepdims=True)
        )
        scores[needed] = np.inf
        scores[max(needed[0] - 1, 0)] += _PRECEDING_BONUS
        places = best_sentences(edges, scores, int(random.integers(*EXCERPT_TOKENS)), len(needed))
        return question, first + places, places
