"""The one record shape that every dataset format is turned into, and reading it from JSON."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from msgspec import UNSET, UnsetType

from .errors import InputError

Offset = int | float | str | None


class Answer(msgspec.Struct, gc=False):
    text: str | int
    answer_start: Offset = None


class AnswerColumns(msgspec.Struct, gc=False):
    """The Hugging Face layout, or a single answer that is not in a list."""

    text: list[str | int] | str | int
    answer_start: list[Offset] | Offset = None


class DetectedAnswer(msgspec.Struct, gc=False):
    """MRQA's answer with its places. A span includes its last character."""

    text: str
    char_spans: list[tuple[int, int]] = []


Answers = list[Answer | str | int] | AnswerColumns | str | int | None


class Record(msgspec.Struct, gc=False):
    """A question with its passage, or a file, article or paragraph that holds more records."""

    id: str | int | None = None
    question: str | None | UnsetType = UNSET
    answers: Answers = None
    is_impossible: bool | int | None = None
    context: str | None | UnsetType = UNSET
    title: Any = None
    qas: list[Record] | None = None
    paragraphs: list[Record] | None = None
    data: list[Record] | dict[str, Any] | str | int | float | None = None  # only a list means anything here
    # Other layouts' names. Any value passes until it is needed, since a file may use the name for something else.
    qid: Any = None
    answer: Any = None
    answer_text: Any = None
    answer_start: Any = None
    detected_answers: Any = None
    header: Any = None


Placed = tuple[str, Record]  # with its place in the file, for messages


def json_records(text: str, name: str) -> Iterable[Placed]:
    """The outermost records of a JSON object, a JSON array or JSON Lines."""
    if text.startswith("[", _skip_space(text)):
        return [(f"{name}, record {n}", one) for n, one in enumerate(decode(text, list[Record], name), 1)]
    if _is_json_lines(text):
        return _line_records(text, name)
    return [(name, decode(text, Record, name))]


def decode[T](text: str | bytes, shape: type[T], place: str) -> T:
    try:
        return msgspec.json.decode(text, type=shape)
    except msgspec.DecodeError as error:
        raise InputError(f"{place}: {error}") from None
    except RecursionError:
        raise InputError(f"{place}: the JSON is nested too deeply") from None


def convert(value: object, shape: Any, place: str) -> Any:
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise InputError(f"{place}: {error}") from None


def is_json(text: str) -> bool:
    return text.startswith(("{", "["), _skip_space(text))


def _skip_space(text: str, start: int = 0) -> int:
    """Where the next visible character is. Stripping would copy the whole file."""
    while text[start : start + 1].isspace():
        start += 1
    return start


def _is_json_lines(text: str) -> bool:
    """Whether the first line closes an object and the next goes on as no single document could."""
    start = _skip_space(text)
    end = min((found for mark in "\n\r" if (found := text.find(mark, start)) >= 0), default=len(text))
    following = _skip_space(text, end)
    return text[following : following + 1] not in ("", ",", "]", "}") and text[start:end].rstrip().endswith("}")


def _line_records(text: str, name: str) -> Iterator[Placed]:
    # Bytes split only at line ends; a str would also split at characters that JSON strings may hold.
    for number, line in enumerate(text.encode().splitlines(), 1):
        if line.strip():
            place = f"{name}, line {number}"
            yield place, decode(line, Record, place)
