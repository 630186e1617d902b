"""The step on TensorFlow: two graphs, each traced once, on one device or several."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from qa.backend import Tensor, signature, trace
from qa.config import Config, Runtime
from qa.models.building import ModelClass
from qa.preprocess.batching import Batch
from qa.preprocess.errors import InputError
from qa.training.step import Gradients, Stepper
from qa.training.strategies import choose_strategy


class TensorFlowStepper(Stepper):
    def __init__(self, config: Config, vector_width: int, runtime: Runtime, model: ModelClass | None) -> None:
        self.strategy = choose_strategy(runtime.strategy, config.batch_size)
        self.replicas = self.strategy.num_replicas_in_sync
        ids = self.strategy.experimental_distribute_values_from_function(lambda c: c.replica_id_in_sync_group)
        local = self.strategy.experimental_local_results(ids)
        self.local_replicas = range(int(local[0]), int(local[-1]) + 1)
        with self.strategy.scope() if self.replicas > 1 else contextlib.nullcontext():
            super().__init__(config, vector_width, runtime, model)
        self._traced_gradients: Any = None
        self._traced_apply: Any = None

    def gradients(self, shards: Sequence[Batch], stop: bool = False) -> Gradients:
        if self._traced_gradients is None:
            self._traced_gradients = trace(self._gradients, [signature(shard) for shard in shards], tf.TensorSpec([]))
        with _explained_failures():
            return self._traced_gradients(list(shards), np.float32(stop))

    def apply(self, gradients: list[Tensor], rate: float) -> None:
        if self._traced_apply is None:
            specs = [tf.TensorSpec(variable.shape) for variable in self.model.trainable_variables]
            self._traced_apply = trace(self._apply, specs, tf.TensorSpec([]), xla=self.replicas == 1)
        with _explained_failures():
            self._traced_apply(gradients, np.float32(rate))

    def agree(self, value: int) -> bool:
        if len(self.local_replicas) == self.replicas:
            return True
        with _explained_failures():
            values = self.strategy.gather(self.strategy.run(lambda: tf.constant([value], tf.int64)), axis=0)
        return bool(np.all(values.numpy() == value))

    def _gradients(self, shards: list[Batch], stop: Tensor) -> Gradients:
        variables = [variable.value for variable in self.model.trainable_variables]

        def on_replica(shard: Batch) -> list[Tensor]:
            with tf.GradientTape() as tape:
                loss = self.loss(shard)
            gradients = tape.gradient(loss, variables, unconnected_gradients="zero")
            # ensure_shape stops TensorFlow from merging a replica's own sums with the sum over replicas.
            # The merged sum's order, and so its rounding, would depend on the threads' timing.
            shaped = (tf.ensure_shape(g, variable.shape) for g, variable in zip(gradients, variables, strict=True))
            return tf.distribute.get_replica_context().all_reduce("SUM", [loss, tf.identity(stop), *shaped])

        distributed = self.strategy.experimental_distribute_values_from_function(
            lambda context: shards[context.replica_id_in_sync_group - self.local_replicas[0]]
        )
        loss, stops, *values = self.strategy.experimental_local_results(self.strategy.run(on_replica, (distributed,)))[
            0
        ]
        return Gradients(loss, values, stops)

    def _apply(self, gradients: list[Tensor], rate: Tensor) -> None:
        self.updater.prepare(rate)
        self.strategy.run(lambda: self.updater.update(gradients, self.replicas))


@contextlib.contextmanager
def _explained_failures() -> Iterator[None]:
    try:
        yield
    except tf.errors.ResourceExhaustedError:
        raise InputError("The device ran out of memory. Resume with a higher --accumulate.") from None
    except tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError:
        raise ConnectionError("Lost contact with another worker. Start them all again to resume.") from None
