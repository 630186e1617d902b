"""SQuAD's articles as documents, for fitting and measuring searches."""

import json
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qa.answering.search import SourcedAnswer
from qa.metrics import calibration_error, score_answer
from qa.preprocess.files import PathLike, read_text
from qa.preprocess.squad import Example


class Article(NamedTuple):
    title: str
    paragraphs: list[str]

    @property
    def name(self) -> str:
        return self.title.replace("/", "_")

    @property
    def text(self) -> str:
        return "\n\n".join(self.paragraphs) + "\n"


def read_articles(path: PathLike) -> dict[str, Article]:
    """The articles of a SQuAD file, by their examples' `article`."""
    return {
        str(number): Article(article["title"], [" ".join(one["context"].split()) for one in article["paragraphs"]])
        for number, article in enumerate(json.loads(read_text(path))["data"])
    }


def summary(examples: Sequence[Example], answers: Sequence[SourcedAnswer]) -> str:
    pairs = list(zip(examples, answers, strict=True))
    exact, f1 = 100 * np.mean([score_answer(a.text, [gold.text for gold in e.answers]) for e, a in pairs], axis=0)
    # A score is the chance of matching one person's answer.
    right = [score_answer(a.text, [e.answers[0].text])[0] for e, a in pairs]
    error = calibration_error([answer.score for answer in answers], right)
    found = np.mean([answer.found for answer in answers])
    return f"{exact:.1f} EM, {f1:.1f} F1, {found:.1%} found, calibration error {error:.3f}, {len(pairs):,} questions"
