"""A plan's windows as arrays: dealt out to a step's replicas, or one batch at a time for Keras's fit()."""

import sys
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any, NamedTuple

import keras
import numpy as np

from qa.backend import IS_JAX, PADDING, signature
from qa.config import Config, changed
from qa.preprocess.batching import Batch, Batcher, Padding, answer_spans
from qa.preprocess.dataset import load_dataset
from qa.preprocess.errors import InputError
from qa.preprocess.files import PathLike
from qa.preprocess.sources import Sources
from qa.training.plan import Plan

_MAX_PASS_TOKENS = 32_000  # a longer batch is taken in several passes, which bounds memory


class Step(NamedTuple):
    number: int  # steps before this one
    examples: int
    passes: list[list[Batch]]  # for each pass, a shard for each local replica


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
        rows = own if len(own) else part[:1]
        shard = self.batcher(rows, self.padding)
        shard["weight"] *= bool(len(own)) / batch_size
        seed = np.random.SeedSequence([self.config.seed, *place, replica]).generate_state(2) >> 2
        return shard | {"spans": answer_spans(rows, len(shard["weight"])), "seed": seed.astype(np.int32)}


def batches(config: Config, train_file: PathLike | Sequence[PathLike] | None = None, **folders: PathLike | None) -> Any:
    """A whole file as (inputs, spans) batches for fit() or evaluate(), in a new order each epoch.

    `folders` are data_dir and cache_dir.
    """
    sources = Sources(train_file, **folders)
    dataset = load_dataset(sources.training_paths(), sources.folder("cache"))
    plan = Plan(changed(config), dataset, np.ones(len(dataset.examples), bool))
    if not len(plan.windows):
        raise InputError(f"No example can be trained on: {plan.reasons()}")
    if plan.left_out:
        print(f"{len(plan.left_out):,} examples are left out ({plan.reasons()})", file=sys.stderr)
    batcher = plan.batcher(sources.vectors(config.vectors))

    def arrays(windows: np.ndarray) -> tuple[Batch, np.ndarray]:
        inputs = batcher(windows, PADDING)
        inputs["weight"] /= len(windows)
        return inputs, answer_spans(windows, len(inputs["weight"]))

    if IS_JAX:
        return _Epochs(plan, arrays)
    import tensorflow as tf

    # Keras would guess the shapes from the first two batches, and fix any length that they happen to share.
    specs = signature(arrays(plan.windows[:1])[0]), tf.TensorSpec((None, 2), tf.int32)
    epochs = count()
    data = tf.data.Dataset.from_generator(lambda: map(arrays, plan.epoch(next(epochs))), output_signature=specs)
    return data.apply(tf.data.experimental.assert_cardinality(plan.steps_per_epoch)).prefetch(2)


class _Epochs(keras.utils.PyDataset):
    def __init__(self, plan: Plan, arrays: Callable[[np.ndarray], tuple[Batch, np.ndarray]]) -> None:
        super().__init__()
        self._arrays, self._epochs = arrays, map(plan.epoch, count())
        self.on_epoch_end()

    def __len__(self) -> int:
        return len(self._windows)

    def __getitem__(self, index: int) -> tuple[Batch, np.ndarray]:
        return self._arrays(self._windows[index])

    def on_epoch_end(self) -> None:
        self._windows = next(self._epochs)
