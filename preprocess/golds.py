"""A record's labelled answers, in one form whichever way its file gave them."""

import msgspec

from .errors import InputError
from .records import Answer, AnswerColumns, Answers, DetectedAnswer, Offset, Record, convert


class Gold(msgspec.Struct, frozen=True, gc=False):
    """A labelled answer. `start` is the file's offset, which may be missing or wrong."""

    text: str
    start: int | None = None


def gold_answers(record: Record, context: str, place: str) -> tuple[Gold, ...] | None:
    """None if the question is not labelled, and empty if its list of answers is."""
    answers = record.answers
    if answers is None:
        answers = convert(record.answer if record.answer_text is None else record.answer_text, Answers, place)
    if isinstance(answers, list) and record.answer_start is None:
        golds = tuple(map(_gold, answers))
    elif isinstance(answers, AnswerColumns):
        golds = _paired(answers.text, answers.answer_start, place)
    elif answers is None or answers == "":
        return None
    else:
        beside = convert({"text": answers, "answer_start": record.answer_start}, AnswerColumns, place)
        golds = _paired(beside.text, beside.answer_start, place)
    if record.detected_answers:
        placed = [_placed(one, context) for one in convert(record.detected_answers, list[DetectedAnswer], place)]
        return (*placed, *(gold for gold in golds if all(gold.text != one.text for one in placed)))
    return golds


def _gold(answer: Answer | str | int) -> Gold:
    if not isinstance(answer, Answer):
        return Gold(str(answer))
    start = answer.answer_start
    return Gold(str(answer.text), start if isinstance(start, int) else _offset(start))


def _paired(texts: list[str | int] | str | int, starts: list[Offset] | Offset, place: str) -> tuple[Gold, ...]:
    texts = texts if isinstance(texts, list) else [texts]
    if starts is None or starts == []:
        return tuple(map(_gold, texts))
    starts = starts if isinstance(starts, list) else [starts]
    if len(starts) != len(texts):
        raise InputError(f"{place}: unequal numbers of answers ({len(texts)}) and offsets ({len(starts)})")
    return tuple(map(_gold, map(Answer, texts, starts, strict=True)))


def _placed(answer: DetectedAnswer, context: str) -> Gold:
    if not answer.char_spans:
        return Gold(answer.text)
    first, last = answer.char_spans[0]
    written = context[first : last + 1]  # MRQA finds answers whatever their case
    return Gold(written if written.lower() == answer.text.lower() else answer.text, first)


def _offset(value: Offset) -> int | None:
    if value is None or isinstance(value, int):
        return value
    try:
        return msgspec.convert(value, int, strict=False)
    except msgspec.ValidationError:
        return None
