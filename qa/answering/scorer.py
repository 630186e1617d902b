"""One model, as a function from tokenised questions and passages to logits over each whole passage."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Protocol

import numpy as np

from qa.config import Config
from qa.preprocess.batching import Batch, Batcher, Padding
from qa.preprocess.tokens import Corpus
from qa.preprocess.vectors import Vectors
from qa.preprocess.windows import covering_windows, stitch

Progress = Callable[[int], object]


class Engine(Protocol):
    """Runs a model. Several threads may call it at once."""

    def batches(self, windows: np.ndarray, threads: int) -> list[np.ndarray]:
        """Indices of the windows, in the batches that suit this engine."""

    def padding(self, rows: int) -> Padding: ...

    def logits(self, batch: Batch) -> np.ndarray: ...


class Scorer(NamedTuple):
    config: Config
    vectors: Vectors
    engine: Engine
    threads: int

    def logits(self, corpus: Corpus, passage_of: np.ndarray, progress: Progress) -> list[np.ndarray]:
        batcher = Batcher(corpus, self.vectors, self.config)
        windows = covering_windows(corpus, passage_of, self.config.max_context, self.config.max_question)
        batches = self.engine.batches(windows, self.threads) if len(windows) > 1 else [np.arange(1)]
        by_window: list[np.ndarray] = [np.empty(0)] * len(windows)

        def score(indices: np.ndarray) -> int:
            chosen = windows[indices]
            logits = self.engine.logits(batcher(chosen, self.engine.padding(len(chosen))))
            for row, (index, length) in enumerate(zip(indices.tolist(), chosen["length"].tolist(), strict=True)):
                by_window[index] = logits[row, :, :length].T
            return int(np.count_nonzero(chosen["offset"] == 0))

        for questions in in_threads(score, batches, self.threads):
            progress(questions)
        offsets = windows["offset"].tolist()
        firsts = windows["example"].searchsorted(np.arange(len(passage_of) + 1)).tolist()
        return [stitch(offsets[a:b], by_window[a:b]).T for a, b in zip(firsts, firsts[1:], strict=False)]


def in_threads[Job, Result](work: Callable[[Job], Result], jobs: Sequence[Job], threads: int) -> Iterator[Result]:
    if len(jobs) == 1:
        yield work(jobs[0])
        return
    with ThreadPoolExecutor(threads) as pool:  # made for each call, because a forked process inherits no threads
        yield from pool.map(work, jobs)
