"""One optimisation step, whichever backend runs it."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from qa.backend import IS_JAX, Tensor
from qa.config import Config, Runtime
from qa.forward_pass import forward_pass
from qa.models.building import ModelClass, build_for_vectors
from qa.preprocess.batching import Batch
from qa.training.optimizer import Updater
from qa.training.state import TrainingState


class Gradients(NamedTuple):
    loss: Tensor
    values: list[Tensor]  # one for each trainable variable, before clipping
    stop: Tensor  # positive if any worker was asked to stop


class Stepper(ABC):
    """A model, its optimiser and the devices that they run on."""

    replicas = 1
    local_replicas = range(1)  # the ones that this process feeds

    def __init__(self, config: Config, vector_width: int, runtime: Runtime, model: ModelClass | None) -> None:
        self.model = build_for_vectors(config, vector_width, runtime, model)
        self.updater = Updater(config, self.model)
        self.state = TrainingState(self.model, self.updater)

    @property
    def is_chief(self) -> bool:
        return self.local_replicas[0] == 0

    @abstractmethod
    def gradients(self, shards: Sequence[Batch], stop: bool = False) -> Gradients:
        """Sums over all replicas, given a shard for each local one: a batch with its `spans` and dropout `seed`."""

    @abstractmethod
    def apply(self, gradients: list[Tensor], rate: float) -> None:
        """Clip the gradients and update the weights."""

    def agree(self, value: int) -> bool:
        """Wait for all workers, and say whether they passed the same value."""
        return True

    def accumulate(self, passes: Sequence[Sequence[Batch]], stop: bool = False) -> Gradients:
        """The sum of `gradients` over a batch's passes."""
        total = self.gradients(passes[0], stop)
        for shards in passes[1:]:
            total = keras.tree.map_structure(ops.add, total, self.gradients(shards))
        return total

    def loss(self, shard: Batch) -> Tensor:
        inputs = {name: array for name, array in shard.items() if name not in ("spans", "seed")}
        with forward_pass(seeds=(shard["seed"] + np.array([0, draw], np.int32) for draw in itertools.count(1))):
            return self.model.training_loss(inputs, shard["spans"])


def make_stepper(config: Config, vector_width: int, runtime: Runtime, model: ModelClass | None = None) -> Stepper:
    if IS_JAX:
        from qa.training.jax_step import JaxStepper

        return JaxStepper(config, vector_width, runtime, model)
    from qa.training.tensorflow_step import TensorFlowStepper

    return TensorFlowStepper(config, vector_width, runtime, model)
