"""What each step trains on, and at what rate. All of it follows from the settings and the step's number."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from qa.config import Config
from qa.preprocess.batching import Batcher, shuffled_batches
from qa.preprocess.dataset import Dataset
from qa.preprocess.vectors import Vectors
from qa.preprocess.windows import NEAR_MISS, NO_ANSWER, answer_windows, covering_windows, cropped
from qa.training.excerpts import ExcerptBatcher


class Plan:
    def __init__(self, config: Config, dataset: Dataset, for_training: np.ndarray) -> None:
        self.config, self._dataset = config, dataset
        self._excerpts: ExcerptBatcher | None = None
        every = covering_windows(dataset.corpus, dataset.passage_of, config.max_context, config.max_question)
        self._first_windows = every[every["offset"] == 0]
        allowed = self._first_windows if config.long_passages == "clip" else every
        self._allowed = allowed[for_training[allowed["example"]]]
        self.windows = answer_windows(self._allowed, dataset.spans)
        impossible = np.array([example.impossible for example in dataset.examples])
        impossible[list(dataset.unusable)] = False
        if config.can_abstain:
            unanswered = self._first_windows[impossible & for_training]
            unanswered["start"] = unanswered["end"] = NEAR_MISS if config.rereader else NO_ANSWER
            self.windows = np.concatenate([self.windows, unanswered])

        unused = np.setdiff1d(np.flatnonzero(for_training), self.windows["example"]).tolist()
        too_far = f"the answer does not fit within max_context ({config.max_context} tokens)"
        reasons = dict.fromkeys(np.flatnonzero(impossible).tolist(), "there is no answer, and abstain is off")
        reasons |= dataset.unusable
        self.left_out = {dataset.examples[index].id: reasons.get(index, too_far) for index in unused}

        self._distractors = self._wrong_passages() if config.distractors else self.windows[:0]
        self._distractors_per_epoch = min(len(self._distractors), round(config.distractors * len(self.windows)))
        self.steps_per_epoch = -(-(len(self.windows) + self._distractors_per_epoch) // config.batch_size)
        self.total_steps = min((config.epochs or 1) * self.steps_per_epoch, config.max_steps or 2**63)

    def batcher(self, vectors: Vectors) -> Batcher:
        """What turns this plan's windows into arrays. With a re-reader, batches then go by its excerpts' lengths."""
        if not self.config.rereader:
            return Batcher(self._dataset.corpus, vectors, self.config)
        self._excerpts = ExcerptBatcher(self._dataset.corpus, vectors, self.config)
        return self._excerpts

    def reasons(self) -> str:
        """Why examples are left out, with a count and an id for each reason."""
        example = {reason: key for key, reason in reversed(self.left_out.items())}
        counts = Counter(self.left_out.values())
        return "; ".join(f"{count:,} where {reason}, such as {example[reason]!r}" for reason, count in counts.items())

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
            for step, windows in enumerate(self.epoch(epoch), epoch * self.steps_per_epoch):
                if first_step <= step < self.total_steps:
                    yield step, windows

    def epoch(self, number: int) -> list[np.ndarray]:
        """The windows of each of an epoch's batches."""
        random = np.random.default_rng([self.config.seed, number])
        distractors = random.permutation(self._distractors)[: self._distractors_per_epoch]
        chosen = np.concatenate([self.windows, distractors])
        if number < self.config.cropped_epochs:
            chosen = cropped(chosen, self.config.crop_tokens, random)
        if not self._excerpts:
            return shuffled_batches(chosen, self.config.batch_size, random)
        chosen["seed"] = random.integers(2**31, size=len(chosen))
        return shuffled_batches(chosen, self.config.batch_size, random, self._excerpts.sizes(chosen))

    def _wrong_passages(self) -> np.ndarray:
        """Each training question with another passage of its article, where that one lacks the answer's text."""
        examples, random = self._dataset.examples, np.random.default_rng(self.config.seed)
        by_article = defaultdict(list)
        for index in self.windows["example"][self.windows["start"] >= 0].tolist():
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
