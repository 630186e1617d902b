"""How a search weighs its evidence: first to choose the passages to read, then to score their answers."""

import functools
import math
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np

from qa.answering.decoding import Answer
from qa.documents.evidence import Evidence, Query
from qa.documents.index import Hit
from qa.documents.sentences import sentence_around

WEIGHTS_FILE = Path(__file__).parent.parent / "bundled" / "ranking.json"  # scripts/fit_ranking.py writes it

PASSAGE_FEATURES = Evidence._fields
ANSWER_FEATURES = (
    "bias",
    "log_score",  # the reader's, for this answer
    "log_best_score",  # the reader's, for the passage's best answer
    "log_chance",  # that this is the right passage, by its words alone
    "chance",
    "around",  # the share of the question in the rest of the answer's sentence
    "repeated",  # the share of the question in the answer itself
    *PASSAGE_FEATURES,
)
ANSWERS_A_PASSAGE = 3
_MOST_READ, _LEAST_CHANCE = 5, 0.01
_SENTENCE_REACH = 400


class Weights(msgspec.Struct):
    passage: dict[str, float]
    answer: dict[str, float]
    found_above: float


@functools.cache
def fitted_weights() -> Weights:
    return msgspec.json.decode(WEIGHTS_FILE.read_bytes(), type=Weights)


def passage_features(query: Query, hits: Sequence[Hit]) -> np.ndarray:
    """[hits, PASSAGE_FEATURES]. The more that a question says, the more a share of it tells."""
    return np.array([hit.evidence for hit in hits]) * math.sqrt(query.total_rarity)


def worth_reading(query: Query, hits: Sequence[Hit], weights: Weights) -> list[tuple[Hit, float]]:
    """The likeliest few passages, each with its chance of being the right one. A clear winner is read alone."""
    distinct: dict[str, Hit] = {}
    for hit in hits:
        distinct.setdefault(hit.passage.text, hit)
    hits = list(distinct.values())
    logits = passage_features(query, hits) @ [weights.passage[name] for name in PASSAGE_FEATURES]
    chances = np.exp(logits - np.logaddexp.reduce(logits))
    count = min(_MOST_READ, np.count_nonzero(chances >= _LEAST_CHANCE))
    return [(hits[index], float(chances[index])) for index in np.argsort(-logits, kind="stable")[:count]]


def answer_features(query: Query, hit: Hit, chance: float, answers: Sequence[Answer]) -> np.ndarray:
    """[answers, ANSWER_FEATURES], for one passage's answers, best first."""
    text, rows = hit.passage.text, []
    for answer in answers:
        first, last = sentence_around(text, answer.start, answer.end, _SENTENCE_REACH)
        around = query.share_in(f"{text[first : answer.start]} {text[answer.end : last]}")
        logs = map(_log, (answer.score, answers[0].score, chance))
        rows.append([1.0, *logs, chance, around, query.share_in(answer.text), *hit.evidence])
    return np.array(rows)


def answer_odds(features: np.ndarray, weights: Weights) -> np.ndarray:
    """Each answer's odds against no answer's being right."""
    # A matrix product would round differently with the number of answers.
    return np.exp((features * [weights.answer[name] for name in ANSWER_FEATURES]).sum(-1))


def _log(value: float) -> float:
    return math.log(max(value, 1e-9))
