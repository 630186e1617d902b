"""Questions and passages in, answers out."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from qa.answering.decoding import Answer, Calibration, Passage, SpanDecoder
from qa.answering.pipeline import call_pipeline
from qa.config import Config, Decoder, Runtime, changed
from qa.preprocess.batching import Batch, Batcher, Padding, sorted_batches
from qa.preprocess.errors import InputError
from qa.preprocess.files import PathLike
from qa.preprocess.tokens import Corpus, tokenize, tokenize_pairs
from qa.preprocess.vectors import Vectors
from qa.preprocess.windows import covering_windows, stitch
from qa.process import replica_count
from qa.storage import read_model

if TYPE_CHECKING:
    from qa.answering.search import SourcedAnswer
    from qa.documents.collection import Documents

MAX_CHARACTERS = 20_000_000  # of a passage or a question: about three million words
_CHUNK_CHARACTERS = 10_000_000
_SMALL_BATCH = 3
_CPU_BATCH_TOKENS, _GPU_BATCH_TOKENS = 11_000, 64_000

Progress = Callable[[int], object]


@dataclass
class Scorer:
    """One model, as a function from tokenised pairs to logits over each whole passage."""

    config: Config
    vectors: Vectors
    run: Callable[[Batch], np.ndarray]
    padding: Padding
    small_batch_padding: Padding
    batch_tokens: int
    threads: int

    def batcher(self, corpus: Corpus) -> Batcher:
        return make_batcher(self.config, corpus, self.vectors)

    def logits(self, corpus: Corpus, passage_of: np.ndarray, progress: Progress) -> list[np.ndarray]:
        batcher = self.batcher(corpus)
        windows = covering_windows(corpus, passage_of, self.config.max_context, self.config.max_question)
        batches = sorted_batches(windows, self.batch_tokens, self.threads)
        by_window: list[np.ndarray] = [np.empty(0)] * len(windows)

        def score(indices: np.ndarray) -> int:
            padding = self.padding if len(indices) > _SMALL_BATCH else self.small_batch_padding
            logits = self.run(batcher(windows[indices], padding))
            for row, (index, length) in enumerate(zip(indices, windows["length"][indices], strict=True)):
                by_window[index] = logits[row, :, :length].T
            return int(np.count_nonzero(windows["offset"][indices] == 0))

        if len(batches) == 1:
            progress(score(batches[0]))
        else:
            with ThreadPoolExecutor(self.threads) as pool:
                for questions in pool.map(score, batches):
                    progress(questions)
        offsets = windows["offset"].tolist()
        firsts = windows["example"].searchsorted(np.arange(len(passage_of) + 1)).tolist()
        return [stitch(offsets[a:b], by_window[a:b]).T for a, b in zip(firsts, firsts[1:], strict=False)]


class Reader:
    """Answers questions about passages, with one model or the mean logits of several. Threads may share one."""

    def __init__(self, scorers: Sequence[Scorer], decoder: SpanDecoder) -> None:
        self.scorers, self.decoder = scorers, decoder

    def answer(self, question: str, context: str) -> Answer:
        return self.top_answers(question, context, 1)[0]

    def top_answers(self, question: str, context: str, k: int = 5) -> list[Answer]:
        """Up to k distinct answers, best first."""
        return self.top_answers_many([(question, context)], k)[0]

    def answer_many(self, pairs: Iterable[tuple[str, str]]) -> list[Answer]:
        """The answer to each (question, context), in order. Much faster than one at a time."""
        return [answers[0] for answers in self.top_answers_many(pairs, 1)]

    def top_answers_many(
        self, pairs: Iterable[tuple[str, str]], k: int = 5, progress: Progress = int, *, max_answer: int | None = None
    ) -> list[list[Answer]]:
        if k < 1:
            raise InputError(f"k must be at least 1, not {k}")
        decoder = self.decoder if max_answer is None else self.decoder._replace(max_answer=max_answer)
        return [decoder.answers(passage, k) for passage in self.read(pairs, progress)]

    def search(self, question: str, documents: "Documents", k: int = 5) -> list["SourcedAnswer"]:
        """Up to k distinct answers from the documents, best first, each with its source."""
        from qa.answering.search import search

        return search(self, question, documents, k)

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        """Answer as transformers' question-answering pipeline did: `reader(question=..., context=...)`."""
        return call_pipeline(self, *inputs, **options)

    def read(self, pairs: Iterable[tuple[str, str]], progress: Progress = int) -> Iterator[Passage]:
        """Each pair's passage with its logits. `progress` is called with counts of questions read."""
        for chunk in _chunks(pairs):
            corpus, passage_of = tokenize_pairs(chunk)
            share = len(self.scorers)
            by_model = [
                s.logits(corpus, passage_of, progress if i == share - 1 else int) for i, s in enumerate(self.scorers)
            ]
            for (_, context), text, *logits in zip(chunk, passage_of, *by_model, strict=True):
                tokens = slice(corpus.bounds[text], corpus.bounds[text + 1])
                yield Passage(context, corpus.starts[tokens], corpus.ends[tokens], sum(logits[1:], logits[0]) / share)


def load(
    model: PathLike | Sequence[PathLike] = "bundled",
    *,
    decoder: Decoder = "bounded",
    max_answer: int | None = None,
    runtime: Runtime | None = None,
) -> Reader:
    """The bundled model, a run folder's best model, or an ensemble of several."""
    if decoder not in get_args(Decoder):
        raise InputError(f"decoder must be one of {', '.join(get_args(Decoder))}, not {decoder!r}")
    stored = [read_model(one) for one in (model if isinstance(model, list | tuple) else [model])]  # type: ignore[arg-type]
    if not stored:
        raise InputError("No model was given")
    config = stored[0].config if max_answer is None else changed(stored[0].config, max_answer=max_answer)
    calibration = Calibration(*np.mean([one.calibration for one in stored], axis=0).tolist())
    can_abstain = all(one.config.distractors for one in stored)
    scorers = [make_scorer(one.config, one.vectors, one.weights, runtime or Runtime()) for one in stored]
    return Reader(scorers, SpanDecoder(decoder, config.max_answer, calibration, can_abstain))


def make_batcher(config: Config, corpus: Corpus, vectors: Vectors) -> Batcher:
    return Batcher(corpus, vectors, features=config.word_features, characters=config.character_filters > 0)


def make_scorer(config: Config, vectors: Vectors, weights: Mapping[str, np.ndarray], runtime: Runtime) -> Scorer:
    from qa.backend import PADDING, SMALL_BATCH_PADDING, compile_inference, has_gpu
    from qa.models.bidaf import build_model

    model = build_model(config, vectors.width, runtime)
    model.set_arrays(weights)
    corpus = tokenize(["", ""])
    example = make_batcher(config, corpus, vectors)(covering_windows(corpus, np.array([1]), 1, 1), PADDING)
    sizes = (_GPU_BATCH_TOKENS, 2) if has_gpu() else (_CPU_BATCH_TOKENS, replica_count())
    return Scorer(config, vectors, compile_inference(model, example), PADDING, SMALL_BATCH_PADDING, *sizes)


def _chunks(pairs: Iterable[tuple[str, str]]) -> Iterator[list[tuple[str, str]]]:
    """Groups of pairs small enough that memory does not grow with the number of questions."""
    chunk, characters = [], 0
    for question, context in pairs:
        for role, text in ("question", question), ("passage", context):
            if not isinstance(text, str):
                raise TypeError(f"a {role} must be a str, not {type(text).__name__}")
            if len(text) > MAX_CHARACTERS:
                raise InputError(f"A {role} has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}")
        chunk.append((question, context))
        characters += len(question) + len(context) + 100
        if characters > _CHUNK_CHARACTERS:
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk
