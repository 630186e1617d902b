"""The call that transformers' question-answering pipeline had, with its arguments and its dictionaries."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from qa.answering.decoding import Answer
from qa.preprocess.errors import InputError

if TYPE_CHECKING:
    from qa.answering.reader import Reader

# These say how to cut and batch the text, which the reader decides for itself.
_IGNORED = {"align_to_words", "batch_size", "doc_stride", "max_question_len", "max_seq_len", "num_workers", "padding"}


def call_pipeline(
    reader: Reader,
    question: Any = None,
    context: Any = None,
    *,
    top_k: int | None = None,
    topk: int | None = None,
    max_answer_len: int | None = None,
    handle_impossible_answer: bool = False,
    **others: object,
) -> Any:
    """A dictionary for one question, or a list of them with `top_k` above 1. Several questions give a list of those."""
    if unknown := sorted(others.keys() - _IGNORED):
        raise TypeError(f"unexpected argument {unknown[0]!r}")
    count = next(value for value in (top_k, topk, 1) if value is not None)
    for name, value in ("top_k", count), ("max_answer_len", max_answer_len):
        if value is not None and value < 1:
            raise InputError(f"{name} must be at least 1, not {value}")
    pairs = _pairs(question, context)
    for pair in pairs:
        for role, text in zip(("question", "context"), pair, strict=True):
            if not isinstance(text, str) or not text.strip():
                raise InputError(f"Each {role} must be a string that is not empty")

    results: list[Any] = []
    for answers in reader.top_answers_many(pairs, count, max_answer=max_answer_len):
        if handle_impossible_answer and not answers[0].found:
            answers = [Answer("", 0, 0, 1 - answers[0].score), *answers[: count - 1]]
        entries = [{"score": a.score, "start": a.start, "end": a.end, "answer": a.text} for a in answers]
        results.append(entries if count > 1 else entries[0])
    return results[0] if len(results) == 1 else results  # transformers unwrapped a list of one, too


def _pairs(question: Any, context: Any) -> list[tuple[Any, Any]]:
    if context is None and isinstance(question, Iterable) and not isinstance(question, str):
        records = [question] if isinstance(question, Mapping) else list(question)
        if not all(isinstance(record, Mapping) and {"question", "context"} <= record.keys() for record in records):
            raise InputError('Each input must be a dictionary with the keys "question" and "context"')
        return [(record["question"], record["context"]) for record in records]
    if isinstance(question, str) or not isinstance(question, Iterable):
        return [(question, context)]
    questions = list(question)
    contexts = [context] * len(questions) if isinstance(context, str) else list(context)
    if len(questions) != len(contexts):
        raise InputError(f"There are {len(questions)} questions but {len(contexts)} contexts")
    return list(zip(questions, contexts, strict=True))
