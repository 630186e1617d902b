"""Fit the weights that rank a search's passages and answers. Run it whenever the bundled reader changes.

Usage: python -m scripts.fit_ranking [TRAIN_FILE]

The questions are those of the train articles that the bundled reader was not trained on. They are asked of small
and large collections, with and without their article, so that the score holds for all of these.
"""

import random
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp

import qa
from qa.answering import ranking
from qa.answering.decoding import Answer
from qa.answering.ranking import ANSWER_FEATURES, ANSWERS_A_PASSAGE, PASSAGE_FEATURES, Weights
from qa.answering.search import SourcedAnswer, rank_answers
from qa.documents.collection import Documents
from qa.documents.evidence import Query
from qa.documents.index import Hit
from qa.metrics import score_answer
from qa.preprocess.files import PathLike, write_bytes
from qa.preprocess.sources import Sources
from qa.preprocess.splits import validation_split
from qa.preprocess.squad import Example, read_scorable
from scripts.articles import Article, read_articles, summary

# Of the questions whose article is missing from a large collection. The aim is 85% on other articles too, where the
# share moves by a few points.
NOT_FOUND_SHARE = 0.9
MISSING = "The other train articles"
_PENALTY = 0.05


class Trial(NamedTuple):
    setting: str
    example: Example
    query: Query
    hits: list[Hit]


class Reading(NamedTuple):
    chosen: list[tuple[Hit, float]]
    answers: list[list[Answer]]


def make_trials(train_file: PathLike) -> Iterator[Trial]:
    examples, articles, chance = read_scorable(train_file), read_articles(train_file), random.Random(0)
    questions = [e for e, held_out in zip(examples, validation_split(examples, 0.05), strict=True) if held_out]
    held_out = {example.article: articles[example.article] for example in questions}
    others = [article for key, article in articles.items() if key not in held_out]

    def up_to[Item](count: int, items: Sequence[Item]) -> list[Item]:
        return chance.sample(items, min(count, len(items)))

    def ask(setting: str, asked: Sequence[Example], collection: Sequence[Article]) -> Iterator[Trial]:
        with Documents({f"{article.name}.txt": article.text for article in collection}) as documents:
            yield from (Trial(setting, example, *documents.retrieve(example.question)) for example in asked)

    yield from ask("The held-out articles", questions, list(held_out.values()))
    yield from ask("All train articles", up_to(1000, questions), list(articles.values()))
    yield from ask(MISSING, up_to(1200, questions), others)
    for key, article in held_out.items():
        own = [example for example in questions if example.article == key]
        yield from ask("Its own article", own[::8], [article])
        yield from ask("One other article", own[::32], [chance.choice(others)])
    for example in up_to(600, questions):
        paragraphs = held_out[example.article].paragraphs
        few = [" ".join(example.context.split()), *up_to(2, paragraphs)]
        yield from ask("Three paragraphs", [example], [Article("notes", few)])
        if chance.random() < 0.3 and (wrong := [paragraph for paragraph in few if paragraph != few[0]]):
            yield from ask("Two wrong paragraphs", [example], [Article("notes", wrong)])


def fit_softmax(groups: Sequence[np.ndarray], right: Sequence[Sequence[bool]]) -> np.ndarray:
    """The weights under which a softmax over each group's rows gives its right rows the most probability."""
    features = np.zeros((len(groups), max(map(len, groups)), groups[0].shape[1]))
    is_real, is_right = np.zeros((2, *features.shape[:2]), bool)
    for index, (rows, labels) in enumerate(zip(groups, right, strict=True)):
        features[index, : len(rows)], is_real[index, : len(rows)], is_right[index, : len(rows)] = rows, True, labels

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = _PENALTY * float(weights @ weights), 2 * _PENALTY * weights
        for sign, mask in (1, is_real), (-1, is_right):
            logits = np.where(mask, features @ weights, -np.inf)
            totals = logsumexp(logits, axis=1, keepdims=True)
            value += sign * totals.sum()
            gradient += sign * np.tensordot(np.exp(logits - totals), features)
        return value, gradient

    return minimize(loss, np.zeros(features.shape[2]), jac=True, method="BFGS", tol=1e-2).x.round(3)


def fit_passages(trials: Sequence[Trial]) -> dict[str, float]:
    groups, right = [], []
    for _, example, query, hits in trials:
        gold = example.answers[0]
        near_answer = " ".join(example.context[max(0, (gold.start or 0) - 20) :][:40].split())
        labels = [near_answer in hit.passage.text for hit in hits]
        if any(labels):
            groups.append(ranking.passage_features(query, hits))
            right.append(labels)
    return dict(zip(PASSAGE_FEATURES, fit_softmax(groups, right).tolist(), strict=True))


def read(reader: qa.Reader, trials: Sequence[Trial], weights: Weights) -> list[Reading]:
    chosen = [ranking.worth_reading(trial.query, trial.hits, weights) for trial in trials]
    pairs = [[(t.example.question, hit.passage.text) for hit, _ in few] for t, few in zip(trials, chosen, strict=True)]
    distinct = list(dict.fromkeys(pair for few in pairs for pair in few))
    answers = dict(zip(distinct, reader.top_answers_many(distinct, ANSWERS_A_PASSAGE), strict=True))
    return [Reading(few, [answers[pair] for pair in own]) for few, own in zip(chosen, pairs, strict=True)]


def fit_answers(trials: Sequence[Trial], readings: Sequence[Reading]) -> dict[str, float]:
    groups, right = [], []
    for trial, (chosen, answers) in zip(trials, readings, strict=True):
        rows = [ranking.answer_features(trial.query, *one, own) for one, own in zip(chosen, answers, strict=True)]
        labels = [score_answer(a.text, [trial.example.answers[0].text])[0] == 1 for own in answers for a in own]
        groups.append(np.vstack([*rows, np.zeros(len(ANSWER_FEATURES))]))  # the last row is "none is right"
        right.append([*labels, not any(labels)])
    return dict(zip(ANSWER_FEATURES, fit_softmax(groups, right).tolist(), strict=True))


def best_answers(
    setting: str, trials: Sequence[Trial], readings: Sequence[Reading], weights: Weights
) -> list[SourcedAnswer]:
    pairs = zip(trials, readings, strict=True)
    return [rank_answers(t.query, r.chosen, r.answers, weights)[0] for t, r in pairs if t.setting == setting]


def fit(reader: qa.Reader, trials: Sequence[Trial]) -> Weights:
    weights = Weights(fit_passages(trials), {}, 0)
    readings = read(reader, trials, weights)
    weights.answer = fit_answers(trials, readings)
    scores = [answer.score for answer in best_answers(MISSING, trials, readings, weights)]
    weights.found_above = round(float(np.quantile(scores, NOT_FOUND_SHARE)), 3)
    for setting in dict.fromkeys(trial.setting for trial in trials):
        examples = [trial.example for trial in trials if trial.setting == setting]
        print(f"{setting}: {summary(examples, best_answers(setting, trials, readings, weights))}")
    return weights


def main(train_file: PathLike | None = None) -> None:
    weights = fit(qa.load(), list(make_trials(train_file or Sources().training_path())))
    write_bytes(ranking.WEIGHTS_FILE, msgspec.json.format(msgspec.json.encode(weights)) + b"\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
