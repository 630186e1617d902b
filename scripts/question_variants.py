"""Training questions made from SQuAD's by rule: other forms, questions with no answer, and misleading passages."""

import random
import re
from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from qa.preprocess.golds import Gold
from qa.preprocess.questions import QUESTION_WORDS
from qa.preprocess.squad import Example

_SMALL_WORDS = frozenset(
    "a an the is are was were be been do does did has have had of in on at to for by with from as that it its".split()  # noqa: SIM905
)
_OPPOSITES = """first/last largest/smallest most/least more/less highest/lowest higher/lower before/after
    begin/end began/ended start/stop started/stopped increase/decrease increased/decreased win/lose won/lost
    north/south east/west northern/southern eastern/western early/late earliest/latest oldest/youngest new/old
    major/minor large/small high/low long/short best/worst common/rare support/oppose supported/opposed
    accept/reject accepted/rejected include/exclude included/excluded allowed/forbidden public/private open/close
    opened/closed male/female men/women ancient/modern positive/negative maximum/minimum inside/outside
    born/buried father/mother son/daughter bought/sold gain/lose popular/unpopular legal/illegal"""
_OPPOSITE = {a: b for pair in _OPPOSITES.split() for a, b in (pair.split("/"), pair.split("/")[::-1])}
_NAME = re.compile(r"(?<=\s)[A-Z][a-z]{2,}(?: [A-Z][a-z]{2,})*\b")
_NUMBER = re.compile(r"(?<![\d,.])\d{2,4}(?![\d,.]\d|\d)")
_NEGATABLE = re.compile(r"\b(?:is|was|are|were|can|could|will|would|has|have|had)(?= [a-z]+ed\b| an?\b| be\b)")
_NEGATIVE = re.compile(r"\b(?:not|no|never)\b|n't")
_SENTENCE_END = re.compile(r"(?<=[a-z\d)]{2}[.!?]) (?=[A-Z])")


def as_people_type(example: Example, rng: random.Random) -> Example:
    """Sometimes in lower case, or as keywords. Question marks and line breaks need no variants: tokens hide them."""
    draw, words = rng.random(), example.question.lower().split()
    if draw < 0.04:
        dropped = _SMALL_WORDS | ({"what", "which"} if rng.random() < 0.5 else set())
        return replace(example, question=" ".join(word for word in words if word not in dropped) or example.question)
    if draw < 0.06 and example.context.isascii():  # other letters may change their length with their case
        answers = tuple(Gold(gold.text.lower(), gold.start) for gold in example.answers)
        return replace(example, question=" ".join(words), context=example.context.lower(), answers=answers)
    return replace(example, question=" ".join(words)) if draw < 0.22 else example


class Forger:
    """Makes near misses, with names and answers taken from the other questions."""

    def __init__(self, examples: Sequence[Example], rng: random.Random) -> None:
        self._rng = rng
        self._names: dict[str, list[str]] = defaultdict(list)
        self._answers: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for example in examples:
            self._names[example.title] += _NAME.findall(example.question)
            self._answers[_kind(example.question)].append(example.answers[0].text)

    def unanswerable(self, example: Example) -> Example | None:
        """The question with one fact changed, so that the sentence that answered it no longer does."""
        question, (start, end) = example.question, _answer_sentence(example)
        changes = self._changes(example, example.context[start:end])
        options = [_swapped(question, {old: new}) for old, new in changes.items()]
        if _NEGATABLE.search(question) and not _NEGATIVE.search(f"{question} {example.context[start:end]}"):
            options.append(_NEGATABLE.sub(rf"\g<0> {self._rng.choice(['not', 'never'])}", question, 1))
        if not options:
            return None
        return replace(example, id=f"{example.id}-no", question=self._rng.choice(options), answers=(), impossible=True)

    def misleading(self, example: Example) -> Example | None:
        """The passage with one more sentence: the answer's own, about something else and with another answer."""
        context, (first, last), (start, end) = example.context, _answer(example), _answer_sentence(example)
        before, after = context[start:first], context[last:end]
        changes = self._changes(example, f"{before} {after}")
        other_answer = self._rng.choice(self._answers[_kind(example.question)])
        if not changes or other_answer in context:
            return None
        decoy = f"{_swapped(before, changes)}{other_answer}{_swapped(after, changes)}".strip()
        place = self._rng.choice([0, start, end, len(context)])
        added = f"{decoy} " if place in (0, start) else f" {decoy}"
        moved = Gold(context[first:last], first + len(added) * (place <= start))
        return replace(example, context=context[:place] + added + context[place:], answers=(moved,))

    def _changes(self, example: Example, sentence: str) -> dict[str, str]:
        """For each name, number or word with an opposite that question and sentence share, one that neither has."""
        question, names = example.question, self._names[example.title]
        changes = {name: self._rng.choice(names) for name in _NAME.findall(question)}
        changes |= {n: str(int(n) + self._rng.choice([-9, -4, -2, 3, 7, 20])) for n in _NUMBER.findall(question)}
        changes |= {word: _OPPOSITE[word] for word in re.findall(r"[a-z]+", question) if word in _OPPOSITE}
        return {
            old: new
            for old, new in changes.items()
            if re.search(rf"\b{old}\b", sentence) and not any(word in f"{question} {sentence}" for word in new.split())
        }


def _kind(question: str) -> tuple[str, ...]:
    words = question.lower().split()
    first = next((place for place, word in enumerate(words) if word in QUESTION_WORDS), 0)
    return tuple(words[first : first + 2])


def _answer(example: Example) -> tuple[int, int]:
    start = example.answers[0].start or 0  # SQuAD gives every offset
    return start, start + len(example.answers[0].text)


def _answer_sentence(example: Example) -> tuple[int, int]:
    (first, last), gaps = _answer(example), [gap.start() for gap in _SENTENCE_END.finditer(example.context)]
    start = max((gap + 1 for gap in gaps if gap < first), default=0)
    return start, min((gap for gap in gaps if gap >= last), default=len(example.context))


def _swapped(text: str, changes: dict[str, str]) -> str:
    return re.sub(rf"\b(?:{'|'.join(changes)})\b", lambda found: changes[found[0]], text)
