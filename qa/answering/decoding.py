"""From start and end logits to answers."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qa.config import Decoder
from qa.metrics import answer_words


@dataclass(frozen=True)
class Answer:
    """`context[start:end] == text`, and `score` is the probability that it is the answer."""

    text: str
    start: int
    end: int
    score: float
    found: bool = True  # false when the reader believes that the text does not hold the answer


class Passage(NamedTuple):
    """A passage, read for one question."""

    text: str
    starts: np.ndarray  # [T], each token's character offsets
    ends: np.ndarray
    logits: np.ndarray  # [2, T]


class Calibration(NamedTuple):
    temperature: float = 1.0
    ceiling: float = 1.0  # the highest score: even a sure answer can differ from a person's by a word


class SpanDecoder(NamedTuple):
    kind: Decoder = "bounded"
    max_answer: int = 17
    calibration: Calibration = Calibration()
    can_abstain: bool = False

    def answers(self, passage: Passage, count: int) -> list[Answer]:
        """Up to `count` answers, best first. No two overlap or have the same words."""
        answers: list[Answer] = []
        taken, seen = np.zeros(len(passage.starts), bool), set()
        total = self.log_total(passage.logits)
        for first, last, logit in self.spans(passage.logits):
            if taken[first : last + 1].any():
                continue
            taken[first : last + 1] = True
            start, end = int(passage.starts[first]), int(passage.ends[last])
            text = passage.text[start:end]
            words = tuple(answer_words(text))
            if words not in seen:
                seen.add(words)
                answers.append(Answer(text, start, end, self.probability(logit, total) if text else 0.0))
            if len(answers) == count:
                break
        return answers

    def spans(self, logits: np.ndarray) -> Iterator[tuple[int, int, float]]:
        """(first token, last token, summed logit), best first."""
        start, end = logits
        tokens = np.arange(len(start))
        if self.kind == "swap":  # He, Sun and Chen, section 2.6
            first, last = sorted((int(start.argmax()), int(end.argmax())))
            yield first, last, float(start.max() + end.max())
            return
        if self.kind == "ordered":  # Miller: for each end, the best start at or before it
            firsts = np.maximum.accumulate(np.where(start == np.maximum.accumulate(start), tokens, 0))
            lasts = tokens
        else:
            reach = min(self.max_answer, len(end))
            padded = np.concatenate([end, np.full(reach - 1, -np.inf, end.dtype)])
            ahead = np.ndarray((len(end), reach), end.dtype, padded, strides=2 * padded.strides)  # sliding windows
            firsts, lasts = tokens, tokens + ahead.argmax(1)
        sums = start[firsts] + end[lasts]
        for index in np.argsort(-sums, kind="stable"):
            yield int(firsts[index]), int(lasts[index]), float(sums[index])

    def log_total(self, logits: np.ndarray) -> float:
        """The softmax's denominator, over every span that this decoder allows and over abstaining."""
        scaled = logits.astype(np.float64) / self.calibration.temperature
        peaks = scaled.max(1, keepdims=True)
        start, end = np.exp(scaled - peaks)
        if self.kind == "swap":
            before = np.full(len(start), start.sum())
        elif self.kind == "ordered":
            before = start.cumsum()
        else:
            before = np.convolve(start, np.ones(min(self.max_answer, len(start))))[: len(start)]
        total = np.log(max(before @ end, 1e-300)) + peaks.sum()
        return float(np.logaddexp(total, 0) if self.can_abstain else total)

    def probability(self, logit: float, log_total: float) -> float:
        temperature, ceiling = self.calibration
        return ceiling * float(np.exp(min(0.0, logit / temperature - log_total)))
