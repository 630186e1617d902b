"""Exact match and F1, as SQuAD v1.1 defines them."""

import re
import string
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

from qa.preprocess.squad import Example

_PUNCTUATION = re.compile(f"[{re.escape(string.punctuation)}]")
_ARTICLES = re.compile(r"\b(?:an?|the)\b")


def answer_words(text: str) -> list[str]:
    """The words that are scored: lower case, without ASCII punctuation or articles."""
    composed = unicodedata.normalize("NFC", text)
    return _ARTICLES.sub(" ", _PUNCTUATION.sub("", composed.lower())).split()


def score_answer(prediction: str, golds: Iterable[str]) -> tuple[float, float]:
    """Exact match and F1, each from 0 to 1 and each against its most favourable gold answer."""
    predicted, best = answer_words(prediction), 0.0
    distinct = set(golds)
    if prediction in distinct:
        return 1.0, float(bool(predicted))  # v1.1 gives two empty answers an F1 of 0
    for gold in map(answer_words, distinct):
        if gold == predicted:
            return 1.0, float(bool(predicted))
        shared = sum([min(predicted.count(word), gold.count(word)) for word in set(predicted).intersection(gold)])
        if shared:
            precision, recall = shared / len(predicted), shared / len(gold)
            best = max(best, 2 * precision * recall / (precision + recall))
    return 0.0, best


def score_questions(examples: Sequence[Example], predictions: Mapping[str, str]) -> list[tuple[float, float]]:
    """Each question's exact match and F1. An unanswered question scores 0."""
    return [
        score_answer(predictions[example.id], [gold.text for gold in example.answers])
        if example.id in predictions
        else (0.0, 0.0)
        for example in examples
    ]


def evaluate(examples: Sequence[Example], predictions: Mapping[str, str]) -> dict[str, float]:
    """The leaderboard's two percentages."""
    matches, overlaps = zip(*score_questions(examples, predictions), strict=True)
    return {"exact_match": 100.0 * sum(matches) / len(examples), "f1": 100.0 * sum(overlaps) / len(examples)}
