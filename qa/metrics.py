"""Exact match and F1, as SQuAD 1.1 and 2.0 define them."""

import re
import string
from collections.abc import Iterable, Mapping, Sequence

from qa.preprocess.squad import Example, is_squad_2
from qa.preprocess.unicode import normalized

_PUNCTUATION = re.compile(f"[{re.escape(string.punctuation)}]")
_ARTICLES = re.compile(r"\b(?:an?|the)\b")


def answer_words(text: str) -> list[str]:
    """The words that are scored: lower case, without ASCII punctuation or articles."""
    if text.isascii() and text.replace(" ", "").isalnum():  # most answers, which need neither pattern
        return [word for word in text.lower().split() if word not in ("a", "an", "the")]
    composed = normalized("NFC", text)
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


def score_answer_or_none(prediction: str, golds: Iterable[str]) -> tuple[float, float]:
    """SQuAD 2.0's scores: gold answers with no words are ignored, and with none left, only no words are right."""
    if not answer_words(prediction):
        right = float(not any(map(answer_words, golds)))
        return right, right
    return score_answer(prediction, golds)


def score_questions(examples: Sequence[Example], predictions: Mapping[str, str]) -> list[tuple[float, float]]:
    """Each question's exact match and F1. A question that `predictions` lacks scores 0."""
    score = score_answer_or_none if is_squad_2(examples) else score_answer
    return [
        score(predictions[example.id], [gold.text for gold in example.answers])
        if example.id in predictions
        else (0.0, 0.0)
        for example in examples
    ]


def percentages(scores: Sequence[tuple[float, float]]) -> tuple[float, float]:
    """The mean exact match and F1 of some questions, out of 100."""
    matches, overlaps = zip(*scores, strict=True)
    return 100.0 * sum(matches) / len(scores), 100.0 * sum(overlaps) / len(scores)


def calibration_error(scores: Sequence[float], right: Sequence[float]) -> float:
    """The expected gap between a score and the share of answers that are right, in 10 equal bins."""
    gaps = [0.0] * 10
    for score, is_right in zip(scores, right, strict=True):
        gaps[max(0, min(int(10 * score), 9))] += score - is_right
    return sum(map(abs, gaps)) / len(scores)


def evaluate(examples: Sequence[Example], predictions: Mapping[str, str]) -> dict[str, float]:
    """What the official script prints: 2.0's if some question has no answer, and otherwise 1.1's."""
    scores = score_questions(examples, predictions)
    if not is_squad_2(examples):
        return dict(zip(("exact_match", "f1"), percentages(scores), strict=True))
    groups = {"": scores, "HasAns_": [], "NoAns_": []}
    for example, score in zip(examples, scores, strict=True):
        groups["NoAns_" if example.impossible else "HasAns_"].append(score)
    result: dict[str, float] = {}
    for prefix, group in groups.items():
        if group:
            exact, f1 = percentages(group)
            result |= {f"{prefix}exact": exact, f"{prefix}f1": f1, f"{prefix}total": len(group)}
    return result
