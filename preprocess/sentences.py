"""A corpus's sentences, and the choice of a few of them to re-read."""

import numpy as np

from .tokens import Corpus

_STOPS, _CLOSERS = frozenset(".!?。"), frozenset("\"')]")
_LONGEST_SENTENCE = 80  # tokens; lists and tables have no full stops


def sentence_openings(corpus: Corpus) -> np.ndarray:
    """The tokens that open a sentence, in order, and then the number of tokens."""
    stop, closer, initial = (
        np.array(flags)[corpus.ids]
        for flags in (
            [word in _STOPS for word in corpus.words],
            [word in _CLOSERS for word in corpus.words],
            [len(word) == 1 and word.isupper() for word in corpus.words],
        )
    )
    spaced = corpus.ends[:-1] < corpus.starts[1:]
    stop[1:] &= ~initial[:-1]
    stop[1:] |= stop[:-1] & closer[1:] & ~spaced
    edges = np.union1d(np.flatnonzero(stop[:-1] & spaced) + 1, corpus.bounds)
    sizes = np.diff(edges)
    parts = -(-sizes // _LONGEST_SENTENCE)
    sentence = np.repeat(np.arange(len(sizes)), parts)
    part = np.arange(len(sentence)) - sentence.searchsorted(sentence)
    return np.append(edges[sentence] + part * sizes[sentence] // parts[sentence], edges[-1])


def sentence_edges(openings: np.ndarray, first: int, length: int) -> np.ndarray:
    """Where the sentences of a stretch of the corpus start, counted from its first token, and then its length."""
    inner = openings[openings.searchsorted(first, "right") : openings.searchsorted(first + length)]
    return np.concatenate([[0], inner - first, [length]])


def best_sentences(edges: np.ndarray, scores: np.ndarray, tokens: int, fewest: int = 1) -> np.ndarray:
    """The tokens of the best sentences, in the text's order: as near to `tokens` of them as whole sentences come."""
    order, sizes = np.argsort(-scores, kind="stable"), np.diff(edges)
    middles = sizes[order].cumsum() - sizes[order] / 2
    chosen = np.zeros(len(sizes), bool)
    chosen[order[: max(fewest, middles.searchsorted(tokens, "right"))]] = True
    return np.flatnonzero(np.repeat(chosen, sizes))
