"""What each step trains on, and at what rate. All of it follows from the settings and the step's number."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from qa.config import Config
from qa.preprocess.batching import Batch, Batcher, Padding, shuffled_batches
from qa.preprocess.dataset import Dataset
from qa.preprocess.windows import answer_windows, covering_windows, cropped

_MAX_PASS_TOKENS = 32_000  # a longer batch is taken in several passes, which bounds memory


class Step(NamedTuple):
    number: int  # steps before this one
    examples: int
    passes: list[list[Batch]]  # for each pass, a shard for each local replica


class Plan:
    def __init__(self, config: Config, dataset: Dataset, for_training: np.ndarray) -> None:
        self.config, self._dataset = config, dataset
        every = covering_windows(dataset.corpus, dataset.passage_of, config.max_context, config.max_question)
        self._first_windows = every[every["offset"] == 0]
        allowed = self._first_windows if config.long_passages == "clip" else every
        self.windows = answer_windows(allowed[for_training[allowed["example"]]], dataset.spans)

        unused = np.setdiff1d(np.flatnonzero(for_training), self.windows["example"]).tolist()
        too_far = f"the answer does not fit within max_context ({config.max_context} tokens)"
        self.left_out = {dataset.examples[index].id: dataset.unusable.get(index, too_far) for index in unused}

        self._distractors = self._wrong_passages() if config.distractors else self.windows[:0]
        self._distractors_per_epoch = min(len(self._distractors), round(config.distractors * len(self.windows)))
        self.steps_per_epoch = -(-(len(self.windows) + self._distractors_per_epoch) // config.batch_size)
        self.total_steps = min(config.epochs * self.steps_per_epoch, config.max_steps or 2**63)

    def rate(self, step: int) -> float:
        config = self.config
        rate = config.learning_rate * config.rate_decay ** (step // self.steps_per_epoch)
        if config.warmup_steps:  # a short run must still reach its rate
            limit = max(1, self.total_steps // 5) if config.cooldown else config.warmup_steps
            rate *= min(1, (step + 1) / min(config.warmup_steps, limit))
        if config.cooldown:
            rate *= min(1, (1 - step / self.total_steps) / config.cooldown)
        return rate

    def batches(self, first_step: int) -> Iterator[tuple[int, np.ndarray]]:
        """Each remaining step's number and windows."""
        for epoch in range(first_step // self.steps_per_epoch, -(-self.total_steps // self.steps_per_epoch)):
            random = np.random.default_rng([self.config.seed, epoch])
            distractors = random.permutation(self._distractors)[: self._distractors_per_epoch]
            chosen = np.concatenate([self.windows, distractors])
            if epoch < self.config.cropped_epochs:
                chosen = cropped(chosen, self.config.crop_tokens, random)
            batches = shuffled_batches(chosen, self.config.batch_size, random)
            for step, windows in enumerate(batches, epoch * self.steps_per_epoch):
                if first_step <= step < self.total_steps:
                    yield step, windows

    def _wrong_passages(self) -> np.ndarray:
        """Each training question with another passage of its article, where that one lacks the answer's text."""
        examples, random = self._dataset.examples, np.random.default_rng(self.config.seed)
        by_article = defaultdict(list)
        for index in self.windows["example"].tolist():
            by_article[examples[index].article].append(index)
        pairs = [
            (asked, other)
            for members in by_article.values()
            for asked, other in zip(members, random.permutation(members).tolist(), strict=True)
            if examples[other].context != examples[asked].context
            and examples[asked].answers[0].text.strip() not in examples[other].context
        ]
        asked, other = np.array(pairs, int).reshape(-1, 2).T
        windows = self._first_windows[asked]
        windows[["first", "length"]] = self._first_windows[other][["first", "length"]]
        return windows


class Sharder(NamedTuple):
    """Deals a batch out to passes and replicas, weighted so that their gradients add up to the batch's."""

    config: Config
    batcher: Batcher
    padding: Padding
    replicas: int
    local_replicas: range
    passes: int

    def __call__(self, number: int, windows: np.ndarray) -> Step:
        passes = self.passes
        if not self.config.batch_norm:  # whose statistics would change with the passes
            passes = max(passes, -(-len(windows) * int(windows["length"].max()) // _MAX_PASS_TOKENS))
        ordered = np.sort(windows, order=["length", "example"])
        parts = np.array_split(ordered, min(passes, len(windows)))
        shards = [
            [self._shard(part, replica, len(windows), (number, index)) for replica in self.local_replicas]
            for index, part in enumerate(parts)
        ]
        return Step(number, len(windows), shards)

    def _shard(self, part: np.ndarray, replica: int, batch_size: int, place: tuple[int, int]) -> Batch:
        own = part[replica :: self.replicas]
        shard = self.batcher(own if len(own) else part[:1], self.padding)
        shard["weight"] *= bool(len(own)) / batch_size
        seed = np.random.SeedSequence([self.config.seed, *place, replica]).generate_state(2) >> 2
        return shard | {"seed": seed.astype(np.int32)}
