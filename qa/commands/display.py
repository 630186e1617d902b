"""Answers as a terminal shows them."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from qa.documents.sentences import sentence_around

if TYPE_CHECKING:
    from qa.answering.decoding import Answer
    from qa.answering.search import SourcedAnswer

NOT_FOUND = "No answer was found. The best guess is:"

_SURROUNDINGS = 200  # the most characters shown on each side of an answer
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def describe(answer: Answer, context: str, colour: bool) -> str:
    """The answer and its score, then the answer in its sentence."""
    first, last = sentence_around(context, answer.start, answer.end, _SURROUNDINGS)
    opening, closing = ("\x1b[1;7m", "\x1b[0m") if colour else ("[", "]")
    before, text, after = map(printable, (context[first : answer.start], answer.text, context[answer.end : last]))
    return f"{text}  (score {answer.score:.2f})\n    {before.lstrip()}{opening}{text}{closing}{after.rstrip()}"


def describe_sourced(answer: SourcedAnswer, colour: bool) -> str:
    origin = f"{answer.source}, {answer.place}" + (f" ({answer.heading})" if answer.heading else "")
    return f"{describe(answer, answer.context, colour)}\n    {printable(origin)}"


def listing(descriptions: Sequence[str], found: bool) -> str:
    return "\n".join(descriptions if found else [NOT_FOUND, *descriptions])


def printable(text: str) -> str:
    """One line, with no control character that a terminal would obey."""
    return _CONTROLS.sub("\ufffd", re.sub(r"\s+", " ", text))
