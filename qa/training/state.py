"""All that training changes, as named arrays: weights, random states, averages and the optimiser's slots."""

from collections.abc import Mapping

import keras
import numpy as np

from qa.models.weights import assign, get_arrays, named_variables, named_weights
from qa.training.optimizer import Updater


class TrainingState:
    def __init__(self, model: keras.Model, updater: Updater) -> None:
        self._model, self._averages = model, updater.averages
        groups = {"model": named_variables(model), "average": updater.averages, "optimizer": updater.state}
        self.variables = {f"{group}.{name}": v for group, members in groups.items() for name, v in members.items()}
        self._seeds = {f"model.{name}" for name in groups["model"].keys() - named_weights(model).keys()}

    def model_arrays(self) -> dict[str, np.ndarray]:
        """The weights to predict with."""
        return {name: average.numpy() for name, average in self._averages.items()} or get_arrays(self._model)

    def start_from(self, weights: Mapping[str, np.ndarray]) -> None:
        assign(named_weights(self._model), weights)
        if self._averages:
            assign(self._averages, weights)

    def get(self) -> dict[str, np.ndarray]:
        arrays = {name: variable.numpy() for name, variable in self.variables.items()}
        return arrays | {name: arrays[name].astype(np.int64) for name in self._seeds}  # each backend has its own type

    def set(self, arrays: Mapping[str, np.ndarray]) -> None:
        """A random state that the checkpoint lacks stays as it is."""
        absent = self._seeds - arrays.keys()
        assign({name: variable for name, variable in self.variables.items() if name not in absent}, arrays)
