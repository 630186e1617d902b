"""Answers from a collection of documents: retrieve passages, read a few, and rank what they say."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from qa.answering.decoding import Answer
from qa.answering.ranking import ANSWERS_A_PASSAGE, Weights, answer_features, answer_odds, fitted_weights, worth_reading
from qa.documents.collection import Documents
from qa.documents.evidence import Query
from qa.documents.index import Hit
from qa.metrics import answer_words
from qa.preprocess.errors import InputError

if TYPE_CHECKING:
    from qa.answering.reader import Reader

MAX_QUESTION_CHARACTERS = 2000


@dataclass(frozen=True, kw_only=True)
class SourcedAnswer(Answer):
    """An answer from a document. `context` is its passage, so `context[start:end] == text`."""

    source: str
    page: int | None  # in a PDF, counted from 1
    line: int | None  # in any other document; a Word document's lines are its paragraphs
    place: str  # the same in words, such as "page 3"
    heading: str  # the nearest one above it, or ""
    context: str


def search(reader: Reader, question: str, documents: Documents, k: int = 5) -> list[SourcedAnswer]:
    """From 1 to k distinct answers, best first. They share one `found`, which the best one's score decides."""
    if not isinstance(documents, Documents):
        raise TypeError(f"documents must be a qa.Documents, not {type(documents).__name__}")
    if k < 1:
        raise InputError(f"k must be at least 1, not {k}")
    if not question.strip():
        raise InputError("The question is empty")
    if len(question) > MAX_QUESTION_CHARACTERS:
        raise InputError(f"The question has {len(question):,} characters; the limit is {MAX_QUESTION_CHARACTERS:,}")
    query, hits = documents.retrieve(question)
    if not hits:
        raise InputError("The documents hold no text to search")
    weights = fitted_weights()
    chosen = worth_reading(query, hits, weights)
    readings = reader.top_answers_many([(question, hit.passage.text) for hit, _ in chosen], max(k, ANSWERS_A_PASSAGE))
    return rank_answers(query, chosen, readings, weights)[:k]


def rank_answers(
    query: Query, chosen: Sequence[tuple[Hit, float]], readings: Sequence[Sequence[Answer]], weights: Weights
) -> list[SourcedAnswer]:
    """Score by a softmax over the answers and "none is right". Answers with the same words pool their scores."""
    leading, trailing = [], []
    for (hit, chance), answers in zip(chosen, readings, strict=True):
        odds = answer_odds(answer_features(query, hit, chance, answers), weights).tolist()
        rows = [(one_odds, answer, hit) for one_odds, answer in zip(odds, answers, strict=True)]
        leading += rows[:ANSWERS_A_PASSAGE]
        trailing += rows[ANSWERS_A_PASSAGE:]

    total = 1 + sum(one_odds for one_odds, _, _ in leading)
    scores: dict[tuple[str, ...], float] = {}
    origins: dict[tuple[str, ...], tuple[Answer, Hit]] = {}
    # Trailing answers only fill a long list, so that no score depends on k.
    for pooled, rows in (True, leading), (False, trailing):
        for one_odds, answer, hit in sorted(rows, key=lambda row: -row[0]):
            words = tuple(answer_words(answer.text))
            if pooled or words not in scores:
                scores[words] = scores.get(words, 0) + one_odds / total
                origins.setdefault(words, (answer, hit))
    found = max(scores.values()) >= weights.found_above
    return [_sourced(*origins[words], scores[words], found) for words in sorted(scores, key=lambda key: -scores[key])]


def _sourced(answer: Answer, hit: Hit, score: float, found: bool) -> SourcedAnswer:
    number = hit.passage.place(answer.start)
    return SourcedAnswer(
        answer.text,
        answer.start,
        answer.end,
        score,
        found,
        source=hit.source,
        page=number if hit.unit == "page" else None,
        line=None if hit.unit == "page" else number,
        place=f"{hit.unit} {number}",
        heading=hit.passage.headings[-1] if hit.passage.headings else "",
        context=hit.passage.text,
    )
