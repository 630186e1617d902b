"""Measures of how well a passage's words match a question's."""

import math
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import NamedTuple

from qa.documents.sentences import SENTENCE_BREAK
from qa.documents.terms import terms

_SENTENCE_END = " . "
_SATURATION, _LENGTH_EFFECT, _USUAL_CHARACTERS = 0.9, 0.4, 500  # BM25's k1 and b, and a paragraph's terms
_UNSEEN_PASSAGES = 200  # in a small collection, a word in every passage need not be a common word
_PREFIX = 4


class Evidence(NamedTuple):
    """All but `length` are shares of the question's terms, in which rare terms count for more."""

    bm25: float
    passage: float  # in the passage or its headings
    sentence: float  # in its best sentence, by their first letters
    phrases: float  # side by side, as in the question
    prefixes: float  # anywhere by their first letters, which survive most misspellings and derivations
    headings: float  # in its headings or its file's name
    neighbours: float  # in it or the passages on either side
    missing_names: float  # capitalised or numbers, and in neither it nor its headings
    length: float  # the logarithm of its length


def indexed_form(text: str) -> str:
    """A text's terms, each between spaces, with the ends of its sentences marked."""
    return f" {_SENTENCE_END.join(' '.join(terms(sentence)) for sentence in SENTENCE_BREAK.split(text))} "


class Query:
    """A question's terms, weighted by their rarity in a collection."""

    def __init__(self, question: str, counts: Mapping[str, int], passages: int) -> None:
        words = terms(question)
        rarity = {f" {word} ": math.log((passages + _UNSEEN_PASSAGES) / (counts.get(word, 0) + 1)) for word in words}
        self.total_rarity = sum(rarity.values())
        self._shares = {term: value / self.total_rarity for term, value in rarity.items()}
        self._prefixes = [(term[: 1 + _PREFIX], share) for term, share in self._shares.items()]
        names = terms(" ".join(word for word in question.split()[1:] if not word.islower()))
        self._names = [(term, share) for term, share in self._shares.items() if term.strip() in names]
        self._phrases = [
            (f" {first} {second} ", (self._shares[f" {first} "] + self._shares[f" {second} "]) / 2)
            for first, second in dict.fromkeys(pairwise(words))
        ]

    def share_in(self, text: str) -> float:
        return _share(self._shares.items(), indexed_form(text))

    def evidence(self, body: str, headings: str, neighbours: str) -> Evidence:
        """The arguments are in indexed form."""
        whole = headings + body
        counts = [(term, share, whole.count(term)) for term, share in self._shares.items()]
        present = [(term, share) for term, share, count in counts if count]
        damping = _SATURATION * (1 - _LENGTH_EFFECT + _LENGTH_EFFECT * len(body) / _USUAL_CHARACTERS)
        return Evidence(
            bm25=sum([share * count / (count + damping) for _, share, count in counts]),
            passage=sum([share for _, share in present]),
            sentence=max([_share(self._prefixes, sentence) for sentence in body.split(".")]),
            phrases=_share(self._phrases, whole),
            prefixes=_share(self._prefixes, whole),
            headings=_share(present, headings),
            neighbours=_share(self._shares.items(), whole + neighbours),
            missing_names=sum([share for term, share in self._names if term not in whole]),
            length=math.log(1 + len(body) / _USUAL_CHARACTERS),
        )


def _share(shares: Iterable[tuple[str, float]], text: str) -> float:
    return sum([share for term, share in shares if term in text])
