"""The step on JAX, on one device."""

from collections.abc import Sequence

import jax
import keras
import numpy as np

from qa.backend import Tensor
from qa.config import Config, Runtime
from qa.models.building import ModelClass
from qa.preprocess.batching import Batch
from qa.preprocess.errors import InputError
from qa.training.step import Gradients, Stepper


class JaxStepper(Stepper):
    def __init__(self, config: Config, vector_width: int, runtime: Runtime, model: ModelClass | None) -> None:
        if runtime.strategy not in ("auto", "single"):
            raise InputError(f"strategy={runtime.strategy} needs TensorFlow; JAX trains on one device")
        super().__init__(config, vector_width, runtime, model)
        self._trained, self._other = self.model.trainable_variables, self.model.non_trainable_variables
        self._variables = list(self.state.variables.values())
        self._compiled_gradients = jax.jit(jax.value_and_grad(self._loss, has_aux=True))
        self._compiled_apply = jax.jit(self._apply)

    def gradients(self, shards: Sequence[Batch], stop: bool = False) -> Gradients:
        (loss, updated), values = self._compiled_gradients(_values(self._trained), _values(self._other), shards[0])
        _assign(self._other, updated)
        return Gradients(loss, values, np.float32(stop))

    def apply(self, gradients: list[Tensor], rate: float) -> None:
        _assign(self._variables, self._compiled_apply(_values(self._variables), gradients, rate))

    def _loss(self, trained: list[Tensor], other: list[Tensor], shard: Batch) -> tuple[Tensor, list[Tensor]]:
        values = list(zip(self._trained + self._other, trained + other, strict=True))
        with keras.StatelessScope(values, collect_losses=True) as scope:
            loss = self.loss(shard)
        return loss, [scope.get_current_value(variable) for variable in self._other]

    def _apply(self, values: list[Tensor], gradients: list[Tensor], rate: Tensor) -> list[Tensor]:
        with keras.StatelessScope(list(zip(self._variables, values, strict=True))) as scope:
            self.updater.prepare(rate)
            self.updater.update(gradients, 1)
        return [scope.get_current_value(variable) for variable in self._variables]


def _values(variables: Sequence[keras.Variable]) -> list[Tensor]:
    return [variable.value for variable in variables]


def _assign(variables: Sequence[keras.Variable], values: Sequence[Tensor]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)
