"""Skim, then re-read: the skimmer's likeliest sentences go to the encoder, and the two sets of logits are joined."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from qa.answering.scorer import Progress, Scorer, in_threads
from qa.config import Config
from qa.preprocess.batching import Batch
from qa.preprocess.pieces import PieceBatcher
from qa.preprocess.sentences import best_sentences, sentence_edges, sentence_openings
from qa.preprocess.tokens import Corpus
from qa.preprocess.windows import question_tokens

_LEAST_CHANCE = 0.01  # of holding the answer's start or end, for a sentence to be re-read
_NOT_REREAD = -12.0  # the rest of the passage keeps the skimmer's order, behind the shortlist


class Rereading(NamedTuple):
    skimmer: Scorer
    reread: Callable[[Batch, bool], np.ndarray]  # one excerpt's pieces, and whether it comes alone, to its logits

    @property
    def config(self) -> Config:
        return self.skimmer.config

    def logits(self, corpus: Corpus, passage_of: np.ndarray, progress: Progress) -> list[np.ndarray]:
        return [logits for logits, _ in self.logits_and_shortlists(corpus, passage_of, progress)]

    def logits_and_shortlists(
        self, corpus: Corpus, passage_of: np.ndarray, progress: Progress
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each question, [2, T] logits and the tokens that were re-read."""
        config, skimmed = self.config, self.skimmer.logits(corpus, passage_of, int)
        batcher, openings = PieceBatcher(corpus, self.skimmer.vectors), sentence_openings(corpus)
        firsts, lengths = question_tokens(corpus, len(passage_of), config.max_question)

        def read(index: int) -> tuple[np.ndarray, np.ndarray]:
            first, skim = corpus.bounds[passage_of[index]], _normalised(skimmed[index])
            edges = sentence_edges(openings, first, skim.shape[1])
            chances = np.add.reduceat(np.exp(skim), edges[:-1], axis=1).max(0)
            tokens = min(config.reread_tokens, np.diff(edges)[chances > _LEAST_CHANCE].sum())
            places = best_sentences(edges, chances, tokens)[: config.max_context]
            question = firsts[index] + np.arange(lengths[index])
            reread = self.reread(batcher.alone(question, first + places), len(passage_of) == 1)[0]
            joined = config.skimmer_weight * skim + _NOT_REREAD
            joined[:, places] += _normalised(reread) - _NOT_REREAD
            return _normalised(joined) + _log_sum(reread), places  # only the re-reader says whether there is an answer

        results = []
        for result in in_threads(read, range(len(passage_of)), self.skimmer.threads):
            results.append(result)
            progress(1)
        return results


def _log_sum(logits: np.ndarray) -> np.ndarray:
    peak = logits.max(1, keepdims=True)
    return peak + np.log(np.exp(logits - peak).sum(1, keepdims=True))


def _normalised(logits: np.ndarray) -> np.ndarray:
    return logits - _log_sum(logits)
