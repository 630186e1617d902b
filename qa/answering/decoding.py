"""From start and end logits to answers."""

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qa.answering.boundaries import Units
from qa.config import USUAL_MAX_ANSWER, Decoder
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
    units: Units
    logits: np.ndarray  # [2, T]


class Span(NamedTuple):
    start: int  # in characters
    end: int
    logit: float  # the start's plus the end's


class Calibration(NamedTuple):
    temperature: float = 1.0
    ceiling: float = 1.0  # the highest score: even a sure answer can differ from a person's by a word
    power: float = 1.0  # of the best span's probability; under 1, since a doubtful answer is right more than it seems
    threshold: float = 0.0  # the logit that the best span must pass to be `found`; abstaining has the logit 0
    skimmer_temperature: float = 1.0  # for a model with a re-reader that answers without it
    skimmer_ceiling: float = 1.0
    skimmer_power: float = 1.0

    def of_skimmer(self) -> Calibration:
        return Calibration(self.skimmer_temperature, self.skimmer_ceiling, self.skimmer_power)


class SpanDecoder(NamedTuple):
    kind: Decoder = "bounded"
    max_answer: int = USUAL_MAX_ANSWER
    calibration: Calibration = Calibration()
    can_abstain: bool = False

    def answers(self, passage: Passage, count: int) -> list[Answer]:
        """From one to `count` answers, best first. No two overlap or have the same words."""
        answers: list[Answer] = []
        taken: list[Span] = []
        seen = set()
        total = self.log_total(passage)
        for span in self.spans(passage):
            if span.start == span.end or any(span.start < other.end and other.start < span.end for other in taken):
                continue
            text = passage.text[span.start : span.end]
            words = tuple(answer_words(text)) if count > 1 else ()
            taken.append(span)
            if words in seen:
                continue
            seen.add(words)
            found = not self.can_abstain or taken[0].logit > self.calibration.threshold
            answers.append(Answer(text, span.start, span.end, self._score(span, taken[0], total), found))
            if len(answers) == count:
                break
        return answers or [Answer("", 0, 0, 0.0, found=False)]

    def spans(self, passage: Passage) -> Iterator[Span]:
        """Best first. The papers' decoders work on tokens, just as they are printed."""
        if self.kind == "bounded":
            yield from self._bounded_spans(passage)
            return
        start, end = passage.logits
        if self.kind == "swap":  # He, Sun and Chen, section 2.6
            first, last = sorted((int(start.argmax()), int(end.argmax())))
            yield Span(int(passage.starts[first]), int(passage.ends[last]), float(start.max() + end.max()))
            return
        # Miller: for each end, the best start at or before it
        firsts = np.maximum.accumulate(np.where(start == np.maximum.accumulate(start), np.arange(len(start)), 0))
        sums = start[firsts] + end
        for last in np.argsort(-sums, kind="stable"):
            yield Span(int(passage.starts[firsts[last]]), int(passage.ends[last]), float(sums[last]))

    def log_total(self, passage: Passage) -> float:
        """The softmax's denominator, over every span that this decoder allows and over abstaining."""
        logits = passage.units.pooled(passage.logits) if self.kind == "bounded" else passage.logits
        scaled = np.divide(logits, self.calibration.temperature, dtype=np.float64)
        peaks = scaled.max(1, keepdims=True)
        start, end = np.exp(scaled - peaks)
        onward = np.zeros(len(end) + 1)  # the sum of the ends from each position on
        np.add.accumulate(end[::-1], out=onward[-2::-1])
        if self.kind == "bounded":
            units = passage.units
            beyond = np.minimum(np.arange(self.max_answer, self.max_answer + len(end)), units.paragraph_end)
            allowed = np.maximum(onward[units.next_word] - onward[beyond], 0)
        else:
            allowed = onward[:-1] if self.kind == "ordered" else np.full(len(end), onward[0])
        total = np.log(max(start @ allowed, 1e-300)) + peaks.sum()
        return float(np.logaddexp(total, 0) if self.can_abstain else total)

    def probability(self, logit: float, log_total: float) -> float:
        return math.exp(min(0.0, logit / self.calibration.temperature - log_total))

    def _score(self, span: Span, best: Span, log_total: float) -> float:
        """The other spans give up what the power adds to the best one."""
        chance = self.probability(best.logit, log_total)
        share = chance**self.calibration.power
        if span is not best:
            share = self.probability(span.logit, log_total) * (1 - share) / max(1 - chance, 1e-12)
        return self.calibration.ceiling * share

    def _bounded_spans(self, passage: Passage) -> Iterator[Span]:
        """Each start with its best end. Starts are tried only until none that is left can do better."""
        units = passage.units
        start, end = units.pooled(passage.logits)
        best_end = float(end.max())
        waiting: list[tuple[float, Span]] = []
        for first in np.argsort(-start, kind="stable"):
            logit = float(start[first])
            while waiting and waiting[0][1].logit >= logit + best_end:
                yield heapq.heappop(waiting)[1]
            earliest, beyond = units.next_word[first], min(first + self.max_answer, units.paragraph_end[first])
            if earliest < beyond:
                last = earliest + end[earliest:beyond].argmax()
                span = Span(int(units.starts[first]), int(units.ends[last]), logit + float(end[last]))
                heapq.heappush(waiting, (-span.logit, span))
        yield from (span for _, span in sorted(waiting))
