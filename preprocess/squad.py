"""Datasets (SQuAD JSON, or JSON Lines in the Hugging Face layout) and prediction files."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import TypeVar

import msgspec

from .errors import InputError
from .files import PathLike, read_text, write_bytes

T = TypeVar("T")
_Offset = int | float | str | None


class Gold(msgspec.Struct, frozen=True, gc=False):
    """A labelled answer. `start` is the file's offset, which may be missing or wrong."""

    text: str
    start: int | None = None


class Example(msgspec.Struct, frozen=True, gc=False):
    id: str
    question: str
    context: str
    answers: tuple[Gold, ...] = ()
    article: str = ""


class _Answer(msgspec.Struct, gc=False):
    text: str | int
    answer_start: _Offset = None


class _AnswerColumns(msgspec.Struct, gc=False):
    text: list[str | int] = []
    answer_start: list[_Offset] | None = None


class _Question(msgspec.Struct, gc=False, kw_only=True):
    id: str | int
    question: str | None
    answers: list[_Answer] | _AnswerColumns | None = None
    is_impossible: bool | None = None


class _Record(_Question, gc=False, kw_only=True):
    context: str | None
    title: str | int | None = None


class _Paragraph(msgspec.Struct, gc=False):
    context: str | None
    qas: list[_Question]


class _Article(msgspec.Struct, gc=False):
    paragraphs: list[_Paragraph]


class _Document(msgspec.Struct):
    data: list[_Article]


def read_examples(path: PathLike, *, labelled: bool = False) -> list[Example]:
    """Read a dataset. With `labelled`, refuse one that cannot be trained on or scored as SQuAD 1.1."""
    text = read_text(path)
    # Quotes inside JSON strings are escaped, so these can only match keys.
    if re.search(r'"paragraphs"\s*:', text):
        questions = _nested_questions(text, path)
    elif re.search(r'"question"\s*:', text):
        questions = _flat_questions(text, path)
    else:
        raise InputError(
            f"{path}: no questions found. Expected SQuAD JSON or JSON Lines; "
            "if this is a prediction file, the arguments are swapped."
        )
    examples: dict[str, Example] = {}
    unanswerable = []
    for question, context, article in questions:
        key = str(question.id)
        if key in examples:
            raise InputError(f"{path}: the question id {key!r} is used twice")
        answers = _gold_answers(question, path)
        examples[key] = Example(key, question.question or "", context or "", answers, article)
        if question.is_impossible or (question.answers is not None and not answers):
            unanswerable.append(key)
    if not examples:
        raise InputError(f"{path}: the dataset has no questions")
    if labelled and not any(example.answers for example in examples.values()):
        raise InputError(f"{path}: no question has an answer, so it can be predicted but not scored or trained on")
    if labelled and unanswerable:
        raise InputError(
            f"{path}: this looks like SQuAD 2.0: {len(unanswerable)} questions have no answer "
            f"(the first is {unanswerable[0]!r}). Training and scoring follow SQuAD 1.1; remove them."
        )
    return list(examples.values())


def read_scorable(path: PathLike) -> list[Example]:
    """Read a dataset in which every question has a gold answer."""
    examples = read_examples(path, labelled=True)
    for example in examples:
        if not example.answers:
            raise InputError(f"{path}: question {example.id!r} has no gold answer to score against")
    return examples


def read_predictions(path: PathLike) -> dict[str, str]:
    """Read a JSON object that maps question ids to answers."""
    text = read_text(path)
    answers = _decode(text, dict[str, str | int], f"{path} (expected {{question id: answer}})")
    # Decoders keep the last of two equal keys, so a repeat shows only in the pairs.
    seen = set()
    for key, _ in json.loads(text, object_pairs_hook=list):
        if key in seen:
            raise InputError(f"{path}: the question id {key!r} is used twice")
        seen.add(key)
    return {key: str(answer) for key, answer in answers.items()}


def write_predictions(path: PathLike, predictions: Mapping[str, object]) -> None:
    """Write JSON in ASCII, which the leaderboard reads the same under any locale."""
    write_bytes(path, json.dumps(predictions).encode() + b"\n")


def _nested_questions(text: str, path: PathLike) -> Iterator[tuple[_Question, str | None, str]]:
    for number, article in enumerate(_decode(text, _Document, str(path)).data):
        for paragraph in article.paragraphs:
            for question in paragraph.qas:
                yield question, paragraph.context, str(number)


def _flat_questions(text: str, path: PathLike) -> Iterator[tuple[_Question, str | None, str]]:
    records: Iterable[_Record]
    if re.match(r"\s*\[", text):
        records = _decode(text, list[_Record], str(path))
    else:
        # Bytes split only at line ends; a str would also split at characters that JSON strings may hold.
        lines = enumerate(text.encode().splitlines(), 1)
        records = (
            _decode(line, _Record, f"{path}, line {n} (read as JSON Lines)") for n, line in lines if line.strip()
        )
    contexts: dict[str | None, str | None] = {}  # one copy of each passage
    for record in records:
        yield record, contexts.setdefault(record.context, record.context), str(record.title or "")


def _gold_answers(question: _Question, path: PathLike) -> tuple[Gold, ...]:
    answers = question.answers or []
    if isinstance(answers, _AnswerColumns):
        starts = answers.answer_start or [None] * len(answers.text)
        if len(starts) != len(answers.text):
            raise InputError(f"{path}: question {question.id!r} has unequal numbers of answers and offsets")
        answers = list(map(_Answer, answers.text, starts))
    return tuple([Gold(str(answer.text), _offset(answer.answer_start)) for answer in answers])


def _offset(value: _Offset) -> int | None:
    if value is None or isinstance(value, int):
        return value
    try:
        return msgspec.convert(value, int, strict=False)
    except msgspec.ValidationError:
        return None


def _decode(text: str | bytes, shape: type[T], place: str) -> T:
    try:
        return msgspec.json.decode(text, type=shape)
    except msgspec.DecodeError as error:
        raise InputError(f"{place}: {error}") from None
    except RecursionError:
        raise InputError(f"{place}: the JSON is nested too deeply") from None
