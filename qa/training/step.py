"""One optimisation step. Only this file knows how backends and tf.distribute strategies run it."""

import contextlib
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from qa.backend import IS_JAX, Tensor, has_gpu, signature, trace
from qa.config import Config, Runtime
from qa.models.bidaf import build_model
from qa.preprocess.batching import Batch
from qa.preprocess.errors import InputError

if IS_JAX:
    import jax
else:
    import tensorflow as tf


class Gradients(NamedTuple):
    loss: Tensor
    values: list[Tensor]  # one for each trainable variable, before clipping
    stop: Tensor  # positive if any worker was asked to stop


class Stepper(ABC):
    """A model, its optimiser and the devices that they run on."""

    replicas = 1
    local_replicas = range(1)  # the ones that this process feeds

    def __init__(self, config: Config, vector_width: int, runtime: Runtime) -> None:
        self.config = config
        self.model = build_model(config, vector_width, runtime)
        self.optimizer = _optimizer(config)
        self.optimizer.build(self.model.trainable_variables)
        self.averages = {
            name: keras.Variable(weight.numpy(), trainable=False, aggregation="only_first_replica")
            for name, weight in self.model.named_weights()
            if config.weight_averaging
        }

    @property
    def is_chief(self) -> bool:
        return self.local_replicas[0] == 0

    @abstractmethod
    def gradients(self, shards: Sequence[Batch], stop: bool = False) -> Gradients:
        """Sums over all replicas, given one shard for each local one. A shard also holds its dropout `seed`."""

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

    def model_arrays(self) -> dict[str, np.ndarray]:
        """The weights to predict with."""
        return {name: average.numpy() for name, average in self.averages.items()} or self.model.get_arrays()

    def start_from(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.model.set_arrays(arrays)
        for name, average in self.averages.items():
            average.assign(np.array(arrays[name]))

    def get_state(self) -> dict[str, np.ndarray]:
        return {name: variable.numpy() for name, variable in self._state().items()}

    def set_state(self, arrays: Mapping[str, np.ndarray]) -> None:
        for name, variable in self._state().items():
            variable.assign(np.array(arrays[name]))

    def _state(self) -> dict[str, keras.Variable]:
        return (
            {f"model.{name}": weight for name, weight in self.model.named_weights()}
            | {f"average.{name}": average for name, average in self.averages.items()}
            | {f"optimizer.{index}": slot for index, slot in enumerate(self.optimizer.variables)}
        )

    def _prepare_update(self, rate: Tensor) -> None:
        """Runs once, not on each replica. Keras's Muon cannot decay weights under a strategy, so it is done here."""
        self.optimizer.learning_rate = rate
        for weight in self.model.trainable_variables if self.config.weight_decay else ():
            if weight.ndim == 2:
                weight.assign(weight * (1 - self.config.weight_decay * rate))

    def _update(self, gradients: list[Tensor]) -> None:
        # Keras would clip each replica's share before it sums them, so clipping is done here.
        scale = 1 / self.replicas  # every replica holds the full sum, and the optimiser sums again
        if self.config.clip_norm:
            norm = ops.sqrt(sum(ops.sum(ops.square(gradient)) for gradient in gradients))
            scale *= self.config.clip_norm / ops.maximum(norm, self.config.clip_norm)
        self.optimizer.apply([gradient * scale for gradient in gradients], self.model.trainable_variables)
        if self.averages:
            steps = ops.cast(self.optimizer.iterations, "float32")
            decay = ops.minimum(self.config.weight_averaging, steps / (9 + steps))  # forgets the random start
            for name, weight in self.model.named_weights():
                self.averages[name].assign(self.averages[name] * decay + weight * (1 - decay))


class TensorFlowStepper(Stepper):
    def __init__(self, config: Config, vector_width: int, runtime: Runtime) -> None:
        self._strategy = _strategy(runtime.strategy, config.batch_size)
        self.replicas = self._strategy.num_replicas_in_sync
        ids = self._strategy.experimental_distribute_values_from_function(lambda c: c.replica_id_in_sync_group)
        local = self._strategy.experimental_local_results(ids)
        self.local_replicas = range(int(local[0]), int(local[-1]) + 1)
        with self._strategy.scope() if self.replicas > 1 else contextlib.nullcontext():
            super().__init__(config, vector_width, runtime)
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
            values = self._strategy.gather(self._strategy.run(lambda: tf.constant([value], tf.int64)), axis=0)
        return bool(np.all(values.numpy() == value))

    def _gradients(self, shards: list[Batch], stop: Tensor) -> Gradients:
        variables = [variable.value for variable in self.model.trainable_variables]

        def on_replica(shard: Batch) -> list[Tensor]:
            with tf.GradientTape() as tape:
                loss = self.model.loss(shard, shard["seed"])
            # ensure_shape stops TensorFlow from merging a replica's own sums with the sum over replicas.
            # The merged sum's order, and so its rounding, would depend on the threads' timing.
            gradients = zip(tape.gradient(loss, variables), variables, strict=True)
            parts = [loss, tf.identity(stop), *(tf.ensure_shape(g, variable.shape) for g, variable in gradients)]
            return tf.distribute.get_replica_context().all_reduce("SUM", parts)

        distributed = self._strategy.experimental_distribute_values_from_function(
            lambda context: shards[context.replica_id_in_sync_group - self.local_replicas[0]]
        )
        loss, stops, *values = self._strategy.experimental_local_results(
            self._strategy.run(on_replica, (distributed,))
        )[0]
        return Gradients(loss, values, stops)

    def _apply(self, gradients: list[Tensor], rate: Tensor) -> None:
        self._prepare_update(rate)
        self._strategy.run(self._update, (gradients,))


class JaxStepper(Stepper):
    def __init__(self, config: Config, vector_width: int, runtime: Runtime) -> None:
        if runtime.strategy not in ("auto", "single"):
            raise InputError(f"strategy={runtime.strategy} needs TensorFlow; JAX trains on one device")
        super().__init__(config, vector_width, runtime)
        self._variables = list(self._state().values())
        self._compiled_gradients = jax.jit(jax.value_and_grad(self._loss, has_aux=True))
        self._compiled_apply = jax.jit(self._apply)

    def gradients(self, shards: Sequence[Batch], stop: bool = False) -> Gradients:
        trained, other = self.model.trainable_variables, self.model.non_trainable_variables
        (loss, updated), values = self._compiled_gradients(_values(trained), _values(other), shards[0])
        for variable, value in zip(other, updated, strict=True):
            variable.assign(value)
        return Gradients(loss, values, np.float32(stop))

    def apply(self, gradients: list[Tensor], rate: float) -> None:
        updated = self._compiled_apply(_values(self._variables), gradients, rate)
        for variable, value in zip(self._variables, updated, strict=True):
            variable.assign(value)

    def _loss(self, trained: list[Tensor], other: list[Tensor], shard: Batch) -> tuple[Tensor, list[Tensor]]:
        variables = self.model.trainable_variables + self.model.non_trainable_variables
        with keras.StatelessScope(list(zip(variables, trained + other, strict=True))) as scope:
            loss = self.model.loss(shard, shard["seed"])
        return loss, [scope.get_current_value(variable) for variable in self.model.non_trainable_variables]

    def _apply(self, values: list[Tensor], gradients: list[Tensor], rate: Tensor) -> list[Tensor]:
        with keras.StatelessScope(list(zip(self._variables, values, strict=True))) as scope:
            self._prepare_update(rate)
            self._update(gradients)
        return [scope.get_current_value(variable) for variable in self._variables]


def make_stepper(config: Config, vector_width: int, runtime: Runtime) -> Stepper:
    return (JaxStepper if IS_JAX else TensorFlowStepper)(config, vector_width, runtime)


def _values(variables: Sequence[keras.Variable]) -> list[Tensor]:
    return [variable.value for variable in variables]


@contextlib.contextmanager
def _explained_failures() -> Iterator[None]:
    try:
        yield
    except tf.errors.ResourceExhaustedError:
        raise InputError("The device ran out of memory. Resume with a higher --accumulate.") from None
    except (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError):
        raise ConnectionError("Lost contact with another worker. Start them all again to resume.") from None


def _strategy(name: str, batch_size: int) -> Any:
    if name == "multi_worker":
        if "TF_CONFIG" not in os.environ:
            raise InputError("strategy=multi_worker needs the environment variable TF_CONFIG")
        try:
            return tf.distribute.MultiWorkerMirroredStrategy()
        except (ValueError, KeyError) as error:
            raise InputError(f"TF_CONFIG does not describe a cluster: {error}") from None
    devices = tf.config.list_logical_devices("GPU" if has_gpu() else "CPU")[:batch_size]
    if name == "single" or len(devices) == 1:
        return tf.distribute.get_strategy()
    if has_gpu():
        return tf.distribute.MirroredStrategy(devices)
    # Cores share their memory, so one copy of the weights serves them all and is updated once.
    return tf.distribute.experimental.CentralStorageStrategy([device.name for device in devices], devices[0].name)


def _optimizer(config: Config) -> keras.Optimizer:
    rate = config.learning_rate
    match config.optimizer:
        case "adam":
            return keras.optimizers.Adam(rate, epsilon=1e-8)
        case "adadelta":
            return keras.optimizers.Adadelta(rate, epsilon=1e-6)
        case "muon":
            return keras.optimizers.Muon(
                rate, adam_beta_2=0.99, adam_lr_ratio=3, momentum=0.9, weight_decay=None, adam_weight_decay=None
            )
