"""Questions and passages in, answers out."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from qa.answering.boundaries import Units, find_units
from qa.answering.decoding import Answer, Passage, SpanDecoder
from qa.answering.pipeline import call_pipeline
from qa.answering.rereading import Rereading
from qa.answering.scorer import Progress, Scorer
from qa.preprocess.errors import InputError
from qa.preprocess.tokens import tokenize_pairs

if TYPE_CHECKING:
    from qa.answering.search import SourcedAnswer
    from qa.documents.collection import Documents

MAX_CHARACTERS = 20_000_000  # of a passage or a question: about three million words
_CHUNK_CHARACTERS = 10_000_000
_LETTER_OR_DIGIT = re.compile(r"[^\W_]")

Pairs = Iterable[tuple[str, str] | Mapping[str, Any]]


class Reader:
    """Answers questions about passages, with one model or the mean logits of several. Threads may share one."""

    def __init__(
        self, scorers: Sequence[Scorer | Rereading], decoder: SpanDecoder, reopen: Callable[[], "Reader"] | None = None
    ) -> None:
        self.scorers, self.decoder, self._reopen = scorers, decoder, reopen

    def __reduce__(self) -> tuple[Callable[[], "Reader"], tuple[()]]:
        if self._reopen is None:
            raise TypeError("only a reader from qa.load() can be pickled")
        return self._reopen, ()

    def answer(self, question: str, context: str) -> Answer:
        return self.top_answers(question, context, 1)[0]

    def top_answers(self, question: str, context: str, k: int = 5) -> list[Answer]:
        """Up to k distinct answers, best first."""
        return self.top_answers_many([(question, context)], k)[0]

    def answer_many(self, pairs: Pairs) -> list[Answer]:
        """The answer to each (question, context), or dictionary with those keys, in order. Faster than one by one."""
        return [answers[0] for answers in self.top_answers_many(pairs, 1)]

    def top_answers_many(
        self, pairs: Pairs, k: int = 5, progress: Progress = int, *, max_answer: int | None = None
    ) -> list[list[Answer]]:
        for name, value in ("k", k), ("max_answer", max_answer):
            if value is not None and value < 1:
                raise InputError(f"{name} must be at least 1, not {value}")
        decoder = self.decoder._replace(max_answer=max_answer or self.decoder.max_answer)
        return [decoder.answers(passage, k) for passage in self.read(pairs, progress)]

    def search(self, question: str, documents: "Documents", k: int = 5) -> list["SourcedAnswer"]:
        """Up to k distinct answers from the documents, best first, each with its source."""
        from qa.answering.search import search

        return search(self, question, documents, k)

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        """Answer as transformers' question-answering pipeline did: `reader(question=..., context=...)`."""
        return call_pipeline(self, *inputs, **options)

    def read(self, pairs: Pairs, progress: Progress = int) -> Iterator[Passage]:
        """Each pair's passage with its logits. `progress` is called with counts of questions read."""
        for chunk in _chunks(pairs):
            corpus, passage_of = tokenize_pairs(chunk)
            share = len(self.scorers)
            by_model = [
                s.logits(corpus, passage_of, progress if i == share - 1 else int) for i, s in enumerate(self.scorers)
            ]
            is_word = np.array([word.isalnum() or bool(_LETTER_OR_DIGIT.search(word)) for word in corpus.words])
            layouts: dict[int, tuple[np.ndarray, np.ndarray, Units]] = {}
            for (_, context), text, first, *others in zip(chunk, passage_of.tolist(), *by_model, strict=True):
                if text not in layouts:
                    tokens = slice(corpus.bounds[text], corpus.bounds[text + 1])
                    starts, ends = corpus.starts[tokens], corpus.ends[tokens]
                    layouts[text] = starts, ends, find_units(context, starts, ends, is_word[corpus.ids[tokens]])
                yield Passage(context, *layouts[text], sum(others, first) / share if others else first)


def _chunks(pairs: Pairs) -> Iterator[list[tuple[str, str]]]:
    """Groups of pairs small enough that memory does not grow with the number of questions."""
    chunk, characters = [], 0
    for question, context in map(_checked, pairs):
        chunk.append((question, context))
        characters += len(question) + len(context) + 100
        if characters > _CHUNK_CHARACTERS:
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk


def _checked(pair: Any) -> tuple[str, str]:
    if hasattr(pair, "keys"):  # a dictionary, or a table's row
        if missing := [key for key in ("question", "context") if key not in pair]:
            raise InputError(f"A dictionary needs the keys question and context, and this one has no {missing[0]}")
        pair = pair["question"], pair["context"]
    if isinstance(pair, str | set | frozenset) or len(pair := tuple(pair)) != 2:
        raise InputError("Expected a list of (question, context) pairs, or of dictionaries with those keys")
    for role, text in zip(("question", "passage"), pair, strict=True):
        if not isinstance(text, str):
            raise TypeError(f"a {role} must be a str, not {type(text).__name__}")
        if len(text) > MAX_CHARACTERS:
            raise InputError(f"A {role} has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}")
    return pair
